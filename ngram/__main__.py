"""Where the `ngram` command starts. `python -m ngram` does the same."""

import signal
import sys


def run() -> None:
    try:
        from ngram.cli.main import main

        main(prog_name="ngram")
    except KeyboardInterrupt:  # it came before click was ready for it
        sys.exit("\nAborted!")
    finally:
        # Python reports an interrupt of its own shutdown with a traceback.
        signal.signal(signal.SIGINT, signal.SIG_IGN)


if __name__ == "__main__":
    run()
