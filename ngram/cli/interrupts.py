"""Making Ctrl-C end a command at once, with one word, wherever it lands."""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

# Long enough for a finalizer or a callback to have returned.
_RETRY_SECONDS = 0.02


@contextmanager
def aborting_on_ctrl_c() -> Iterator[None]:
    """Compiled code and imports can turn a KeyboardInterrupt into another error, or drop it."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # the signal is ignored, as in a background job, or is another's to handle
        return
    was_pressed, report_dropped = False, sys.unraisablehook

    def interrupt(number: int, frame: object) -> None:
        nonlocal was_pressed
        was_pressed = True
        raise KeyboardInterrupt

    def interrupt_again(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            retry = threading.Timer(_RETRY_SECONDS, _thread.interrupt_main)
            retry.daemon = True
            retry.start()
        else:
            report_dropped(dropped)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = interrupt_again
    try:
        yield
    except BaseException:
        if not was_pressed:
            raise
        _leave_any_threads()
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.unraisablehook = report_dropped


def _leave_any_threads() -> None:
    """At exit Python would wait for threads whose work nobody wants."""
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        with suppress(OSError):
            click.echo("\nAborted!", err=True)
            sys.stdout.flush()
        os._exit(1)
