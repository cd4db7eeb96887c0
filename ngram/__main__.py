"""Lets `python -m ngram` stand in for the `ngram` command."""

from ngram.cli.main import main

if __name__ == "__main__":
    main(prog_name="ngram")
