"""Three tools for files too large for memory.

`write_directly` writes past the system's file cache. Through the cache it takes up to three times
as long, and the data is then in memory twice.
`FileWatch` notices that a mapped file has been written over. The mapping would show the new bytes,
and reading past the file's new end would kill the process.
`Spool` keeps a list in a scratch file, for work that must go over a stream twice.
"""

import os
import pickle
import sys
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from operator import attrgetter
from time import perf_counter
from typing import BinaryIO, Generic, Self, TypeVar

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.arrays import Bytes

# The address, the size and the place in the file of a direct write must be multiples of the
# file system's block size, which is 64 KB at most.
_ALIGNMENT = 1 << 16
# Bytes written at a time.
BLOCK = 1 << 22
# Seconds between checks of a mapped file. A check takes a microsecond, so a tight loop of calls
# checks less often. Copying over a large file takes far longer than either.
_INTERVAL, _INTERVAL_IN_A_LOOP = 10e-6, 200e-6
# No program can set the ctime back. A rename, link or chmod also changes it.
_stamp = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")
_Item = TypeVar("_Item")


def write_directly(file: BinaryIO, pieces: Iterable[bytes | memoryview]) -> None:
    """Fill an empty file. One block is gathered from the pieces while the last is being written."""
    with ThreadPoolExecutor(1) as pool:
        writes: deque[Future[None]] = deque()
        for block in _blocks(pieces):
            writes.append(pool.submit(_write_block, file, block.data))
            if len(writes) > 1:
                writes.popleft().result()  # its buffer is filled next
        writes.pop().result()


def _blocks(pieces: Iterable[bytes | memoryview]) -> Iterator[Bytes]:
    """Whole blocks, in two alternating buffers, and then a shorter one, which may be empty."""
    memory = np.empty(2 * BLOCK + _ALIGNMENT, np.uint8)
    aligned = memory[-memory.ctypes.data % _ALIGNMENT :]
    block, spare, size = aligned[:BLOCK], aligned[BLOCK : 2 * BLOCK], 0
    for piece in pieces:
        left = np.frombuffer(piece, np.uint8)
        while len(part := left[: BLOCK - size]):
            block[size : size + len(part)] = part  # NumPy copies without holding the GIL
            left, size = left[len(part) :], size + len(part)
            if size == BLOCK:
                yield block
                block, spare, size = spare, block, 0
    yield block[:size]


def _write_block(file: BinaryIO, block: memoryview) -> None:
    written = 0
    if sys.platform == "linux" and len(block) == BLOCK:
        import fcntl

        flags = fcntl.fcntl(file, fcntl.F_GETFL)
        # Some file systems refuse. If it is the disk that fails, the plain write reports that.
        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_DIRECT)
            written = os.write(file.fileno(), block)
        fcntl.fcntl(file, fcntl.F_SETFL, flags)
    file.write(block[written:])
    file.flush()


class FileWatch:
    """Call `check` before reading the mapping. A hot path may first compare `due` itself."""

    def __init__(self, file: BinaryIO, name: str, is_intact: Callable[[bool], bool]) -> None:
        """`is_intact(read_all)` checks the bytes of a file whose times have changed."""
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._name, self._is_intact = name, is_intact
        self._intact = _stamp(os.fstat(self._descriptor))
        self._damaged: tuple[int, int, int] | None = None
        self.due = 0.0
        """The `perf_counter` from which `check` will look again."""

    def check(self) -> None:
        if (overdue := perf_counter() - self.due) < 0:
            return
        if (stamp := _stamp(os.fstat(self._descriptor))) != self._intact:
            (size, written, _), (old_size, old_written, _) = stamp, self._intact
            may_be_intact = stamp != self._damaged and size == old_size
            if not (may_be_intact and self._is_intact(written != old_written)):
                self._damaged = stamp
                raise NgramError(
                    f"{self._name} was written over while in use; load it again. To replace a "
                    "large model that is in use, rename the new file over it, as save and mv do, "
                    "or on Windows give it a new name"
                )
            self._intact = stamp
        self.due = perf_counter() + (_INTERVAL_IN_A_LOOP if overdue < _INTERVAL else _INTERVAL)


class Spool(Generic[_Item]):
    """Add every item, and then go over them any number of times, one pass at a time."""

    def __enter__(self) -> Self:
        # The file has no name, so nothing but this object's own pickles can be in it.
        self._file, self._size = tempfile.TemporaryFile(), 0
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def add(self, item: _Item) -> None:
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._size += 1

    def __iter__(self) -> Iterator[_Item]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._size))
