"""Compressed files, read to their very end."""

import bz2
import io
import lzma
import re
from collections.abc import Callable, Iterator
from typing import IO, cast

_Decompressor = bz2.BZ2Decompressor | lzma.LZMADecompressor

_XZ = re.compile(rb"\xfd7zXZ\0")
_BZIP2 = re.compile(rb"BZh[1-9]")
_GZIP_OR_ZSTD = re.compile(rb"\x1f\x8b|\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")


def peek(file: IO[bytes], size: int = 8) -> bytes:
    """The next few bytes, which are left to be read."""
    if not file.seekable():
        return cast(io.BufferedReader, file).peek(size)
    head = file.read(size)
    file.seek(-len(head), io.SEEK_CUR)
    return head


def is_compressed(head: bytes) -> bool:
    return any(signature.match(head) for signature in (_XZ, _BZIP2, _GZIP_OR_ZSTD))


def decompressed(file: IO[bytes], size: int, promptly: bool = False) -> Iterator[bytes]:
    """Yield what a file holds, whether plain, gzip, bzip2, xz or zstd, `size` bytes at a time.

    With `promptly`, a chunk is whatever has arrived.
    """
    head = peek(file)
    if _GZIP_OR_ZSTD.match(head):
        from xopen import xopen

        file = xopen(file, "rb", threads=0, format="gz" if head[0] == 0x1F else "zst")
    read = cast(io.BufferedIOBase, file).read1 if promptly else file.read
    chunks = iter(lambda: read(size), b"")
    if _XZ.match(head):
        return _streams(chunks, lzma.LZMADecompressor, size)
    return _streams(chunks, bz2.BZ2Decompressor, size) if _BZIP2.match(head) else chunks


def _streams(
    chunks: Iterator[bytes], new_decompressor: Callable[[], _Decompressor], size: int
) -> Iterator[bytes]:
    """Read every stream. `lzma.open` and `bz2.open` silently stop at padding or later damage."""
    stream = None
    for data in chunks:
        while data or (stream and not stream.needs_input):
            if stream is None:
                if not (data := data.lstrip(b"\0")):
                    break
                stream = new_decompressor()
            yield stream.decompress(data, size)
            data = b""
            if stream.eof:
                data, stream = stream.unused_data, None
    if stream:
        raise EOFError("it is cut short")
