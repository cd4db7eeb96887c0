"""Named arrays in one file, in the safetensors layout, closed by a checksum.

The layout is 8 bytes of header length, a JSON header, then the arrays, little-endian and end to
end. The last array, "checksum", is the XXH3-128 digest of every byte before it.
"""

import json
import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

from ngram.io.atomic import atomic_write
from ngram.io.files import StrPath
from ngram.io.large_files import FileWatch, write_directly
from ngram.runtime.workspace import in_blocks
from ngram.store.trie import Arrays, Damaged

MAX_READ = 256 << 20

_DTYPES = {"I64": "<i8", "I32": "<i4", "F64": "<f8", "F32": "<f4", "U16": "<u2", "U8": "|u1"}
_DIGEST_SIZE = 16
_MAX_HEADER = 1 << 26
_LARGE_PAGE = 1 << 21


def write_container(
    path: StrPath, metadata: Mapping[str, str], arrays: Arrays, private: bool = False
) -> None:
    def with_checksum() -> Iterator[bytes | memoryview]:
        digest = xxhash.xxh3_128()
        for piece in _pieces(metadata, arrays):
            digest.update(piece)
            yield piece
        yield digest.digest()

    with atomic_write(path, private) as file:
        write_directly(file, with_checksum())


def _digest(data: memoryview) -> bytes:
    digest = xxhash.xxh3_128()
    for block in in_blocks(np.frombuffer(data, np.uint8)):
        digest.update(block.data)
    return digest.digest()


def _pieces(metadata: Mapping[str, str], arrays: Arrays) -> Iterator[bytes | memoryview]:
    # The layout allows no padding between arrays, so the widest go first to keep all aligned.
    ordered = dict(sorted(arrays.items(), key=lambda item: -item[1].itemsize))
    codes = {dtype: code for code, dtype in _DTYPES.items()}
    header: dict[str, object] = {"__metadata__": metadata}
    offset = 0
    for name, array in (ordered | {"checksum": np.zeros(_DIGEST_SIZE, np.uint8)}).items():
        span = [offset, offset := offset + array.nbytes]
        header[name] = {
            "dtype": codes[array.dtype.str],
            "shape": [len(array)],
            "data_offsets": span,
        }
    encoded = json.dumps(header, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % 8)
    yield len(encoded).to_bytes(8, "little") + encoded
    for array in ordered.values():
        for block in in_blocks(array):
            yield block.data.cast("B")


def _mapped(file: BinaryIO) -> memoryview:
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    # Queries read it at random, so huge pages save TLB misses. Recent Linux can give them.
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
        # Reading the header set off a read-ahead in small pages, which would run to the file's end.
        os.posix_fadvise(file.fileno(), 0, file.tell() + _LARGE_PAGE, os.POSIX_FADV_DONTNEED)
    return memoryview(mapping)


class Container:
    """An open file. Its metadata can be read before the rest is verified.

    A small file is read into memory, so that nothing done to it afterwards matters. A large one is
    mapped, which lets processes share it and lets it be larger than memory, and has a `watch`.
    """

    def __init__(self, path: StrPath) -> None:
        with Path(path).open("rb") as file:
            if not file.seekable():
                raise Damaged("it is a pipe, not a file")
            self._start = 8 + int.from_bytes(file.read(8), "little")
            if not 8 < self._start <= _MAX_HEADER:
                raise Damaged("it has no header")
            try:
                self._header = json.loads(file.read(self._start - 8))
                self.metadata: dict[str, Any] = dict(self._header.pop("__metadata__"))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise Damaged("its header cannot be read") from None
            self.watch: FileWatch | None = None
            if (size := os.fstat(file.fileno()).st_size) <= MAX_READ:
                # NumPy aligns its arrays, and asks for large pages, which make look-ups quicker.
                buffer = np.empty(size, np.uint8)
                file.seek(0)
                self._data = buffer.data[: file.readinto(buffer.data)].toreadonly()
            else:
                self._data = _mapped(file)
                is_intact = partial(_is_intact, self._data, bytes(self._data[-_DIGEST_SIZE:]))
                self.watch = FileWatch(file, os.fspath(path), is_intact)

    def arrays(self) -> Arrays:
        """Verify the file, and return its arrays without copying them."""
        spans = {name: entry["data_offsets"] for name, entry in self._header.items()}
        if len(self._data) < self._start + spans["checksum"][1]:
            raise Damaged("it is cut short")
        if _digest(self._data[:-_DIGEST_SIZE]) != self._data[-_DIGEST_SIZE:]:
            raise Damaged("its checksum does not match")
        body = self._data[self._start :]
        return {
            name: np.frombuffer(body[start:stop], _DTYPES[self._header[name]["dtype"]])
            for name, (start, stop) in spans.items()
        }


def _is_intact(data: memoryview, checksum: bytes, read_all: bool) -> bool:
    """Whether the file still ends in this checksum and, with `read_all`, still matches it."""
    if data[-_DIGEST_SIZE:] != checksum:
        return False
    return not read_all or _digest(data[:-_DIGEST_SIZE]) == checksum
