"""Keeping Ctrl-C safe while Numba works.

LLVM calls back into Python, and Python drops an exception that is raised in such a callback or in a
finalizer. Ctrl-C would be lost there, so it is held until the compiler is between two passes.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event


class _HeldInterrupt(event.Listener):  # type: ignore[misc]
    def __init__(self, handler: Any) -> None:
        self._handler, self._is_waiting = handler, False

    def hold(self, number: int, frame: object) -> None:
        self._is_waiting = True

    def deliver(self) -> None:
        if self._is_waiting and threading.current_thread() is threading.main_thread():
            self._is_waiting = False
            self._handler(signal.SIGINT, None)

    def on_start(self, started: event.Event) -> None:
        self.deliver()

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def interrupts_between_passes() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # no KeyboardInterrupt can be raised here
        return
    held = _HeldInterrupt(handler)
    signal.signal(signal.SIGINT, held.hold)
    try:
        with event.install_listener("numba:run_pass", held):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        held.deliver()
