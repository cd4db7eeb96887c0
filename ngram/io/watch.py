"""Noticing that a file which is mapped into memory has been written over.

Its mapping would show the new bytes, and reading past its new end would kill the process.
"""

import os
import weakref
from collections.abc import Callable
from time import perf_counter
from typing import BinaryIO, NamedTuple

from ngram.errors import NgramError

# How long a look at the file is trusted, in seconds: longer in a tight loop of calls, to which the
# microsecond that looking takes would matter. Copying over a large file takes far longer than both.
_TRUSTED, _TRUSTED_IN_A_LOOP = 10e-6, 200e-6


class _Stamp(NamedTuple):
    size: int
    written: int
    touched: int
    """The ctime, which no program can set back. A rename, link or chmod also changes it."""


class FileWatch:
    """Call `check` before reading the mapping. A hot path may first compare `due` itself."""

    def __init__(self, file: BinaryIO, name: str, is_intact: Callable[[bool], bool]) -> None:
        """`is_intact(read_all)` checks the bytes of a file whose times have changed."""
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._name, self._is_intact = name, is_intact
        self._sound = self._stamp()
        self._unsound: _Stamp | None = None
        self.due = 0.0
        """The `perf_counter` from which `check` will look again."""

    def check(self) -> None:
        if (overdue := perf_counter() - self.due) < 0:
            return
        status = os.fstat(self._descriptor)
        if (status.st_size, status.st_mtime_ns, status.st_ctime_ns) != self._sound:
            self._examine(self._stamp())
        self.due = perf_counter() + (_TRUSTED_IN_A_LOOP if overdue < _TRUSTED else _TRUSTED)

    def _stamp(self) -> _Stamp:
        status = os.fstat(self._descriptor)
        return _Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def _examine(self, stamp: _Stamp) -> None:
        may_be_intact = stamp != self._unsound and stamp.size == self._sound.size
        if not (may_be_intact and self._is_intact(stamp.written != self._sound.written)):
            self._unsound = stamp
            raise NgramError(
                f"{self._name} was written over while in use; load it again. To replace a large "
                "model that is in use, rename the new file over it, as save and mv do, or on "
                "Windows give it a new name"
            )
        self._sound = stamp
