"""Writing a large file straight to the disk, past the system's file cache.

Through the cache it would take twice as long, and leave a second copy of the data in memory.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

import numpy as np

# The address, the size and the place in the file of a direct write must be multiples of the
# file system's block size, which is 64 KB at most.
_ALIGNMENT = 1 << 16
_BLOCK = 1 << 23


def write_directly(file: BinaryIO, pieces: Iterable[bytes | memoryview]) -> None:
    """Fill an empty file. One block is gathered from the pieces while the last is being written."""
    with ThreadPoolExecutor(1) as pool:
        writing: Future[None] | None = None
        for block in _blocks(pieces):
            if writing:
                writing.result()
            if len(block) == _BLOCK:
                writing = pool.submit(_write_block, file, block)
            else:
                file.write(block)


def _blocks(pieces: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    """Whole blocks, in two buffers by turns, and then a shorter one, which may be empty."""
    memory = np.empty(2 * _BLOCK + _ALIGNMENT, np.uint8)
    aligned = memory[-memory.ctypes.data % _ALIGNMENT :].data
    block, spare, size = aligned[:_BLOCK], aligned[_BLOCK : 2 * _BLOCK], 0
    for piece in pieces:
        left = memoryview(piece)
        while part := left[: _BLOCK - size]:
            block[size : size + len(part)] = part
            left, size = left[len(part) :], size + len(part)
            if size == _BLOCK:
                yield block
                block, spare, size = spare, block, 0
    yield block[:size]


def _write_block(file: BinaryIO, block: memoryview) -> None:
    written = 0
    if sys.platform == "linux":
        import fcntl

        flags = fcntl.fcntl(file, fcntl.F_GETFL)
        # Some file systems refuse. If it is the disk that fails, the plain write reports that.
        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_DIRECT)
            written = os.write(file.fileno(), block)
        fcntl.fcntl(file, fcntl.F_SETFL, flags)
    file.write(block[written:])
    file.flush()
