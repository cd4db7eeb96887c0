"""Writing a large file straight to the disk, past the system's file cache.

Through the cache it takes up to three times as long, and the data is then in memory twice.
"""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from ngram.runtime.arrays import Bytes

# The address, the size and the place in the file of a direct write must be multiples of the
# file system's block size, which is 64 KB at most.
_ALIGNMENT = 1 << 16
_BLOCK = 1 << 22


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
    """Whole blocks, in two buffers by turns, and then a shorter one, which may be empty."""
    memory = np.empty(2 * _BLOCK + _ALIGNMENT, np.uint8)
    aligned = memory[-memory.ctypes.data % _ALIGNMENT :]
    block, spare, size = aligned[:_BLOCK], aligned[_BLOCK : 2 * _BLOCK], 0
    for piece in pieces:
        left = np.frombuffer(piece, np.uint8)
        while len(part := left[: _BLOCK - size]):
            block[size : size + len(part)] = part  # NumPy copies without holding the GIL
            left, size = left[len(part) :], size + len(part)
            if size == _BLOCK:
                yield block
                block, spare, size = spare, block, 0
    yield block[:size]


def _write_block(file: BinaryIO, block: memoryview) -> None:
    written = 0
    if sys.platform == "linux" and len(block) == _BLOCK:
        import fcntl

        flags = fcntl.fcntl(file, fcntl.F_GETFL)
        # Some file systems refuse. If it is the disk that fails, the plain write reports that.
        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETFL, flags | os.O_DIRECT)
            written = os.write(file.fileno(), block)
        fcntl.fcntl(file, fcntl.F_SETFL, flags)
    file.write(block[written:])
    file.flush()
