"""Reading users' text files, compressed or not.

In: a file or a pipe. Out: chunks of UTF-8 with "\\n" line ends.
Order: `decompressed` unpacks, and `TextReader` decodes and refuses what is not text. A `Pipe`
keeps a copy of its input, so that it can be read again.
"""

import bz2
import codecs
import io
import lzma
import os
import re
import shutil
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO, Literal, cast

from ngram.errors import NgramError, option
from ngram.io.escapes import printable

StrPath = str | os.PathLike[str]
STANDARD_INPUT = "-"
# Bytes read, and then worked on, together.
BLOCK = 1 << 22
DAMAGED = "\ufdd3"
"""A noncharacter, which stands for bytes that are not text if a reader is asked to mark them."""
codecs.register_error("ngram-mark", lambda error: (DAMAGED.encode(), getattr(error, "end", 0)))
# "surrogateescape" cannot stand in for a byte below 0x80, which bad UTF-16 may have.
codecs.register_error("ngram-escape", lambda error: _escaped(cast(UnicodeDecodeError, error)))

BadBytes = Literal["refuse", "mark", "keep"]
_HANDLERS = {"refuse": "strict", "mark": "ngram-mark", "keep": "surrogateescape"}

# UTF-32 comes first, because its mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8",
}
_NOT_TEXT = {
    b"mmap lm http": "a KenLM binary file, not text; give it as a model, and not compressed",
    rb"%PDF-\d": "a PDF; extract its text first, as pdftotext does",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP": "an image; give a text file",
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|word/|xl/|ppt/|mimetype)"
    rb"|\xd0\xcf\x11\xe0|\{\\rtf": "an office document or e-book; save it as plain text or CSV",
    rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0|  \0)": "an archive; unpack it first",
    rb"SQLite format 3\0": "a database; export the text as CSV",
    rb"PAR1\x15": f"a Parquet table; read it as an uncompressed file, with {option('column')}",
}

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


class NotDecodable(NgramError):
    """A file is not in the encoding that it was read in."""


def display_name(path: StrPath) -> str:
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


def open_binary(path: StrPath) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else Path(path).open("rb")


def read_text(path: StrPath, encoding: str | None = None, keep_returns: bool = False) -> str:
    """Return the text of a file, compressed or not, or of standard input, with "\\n" line ends.

    With `keep_returns`, the line ends stay as they were.
    """
    with open_binary(path) as file:
        reader = TextReader(file, display_name(path), encoding, keep_returns=keep_returns)
        return b"".join(reader).decode()


class Pipe:
    """Input that can be read only once. On first use it is copied to memory or a scratch file."""

    def __init__(self, path: StrPath) -> None:
        self.path, self._lock = path, threading.Lock()
        self._copy: IO[bytes] | None = None
        self._is_whole = False

    def __reduce__(self) -> tuple[Any, ...]:
        raise NgramError("other processes cannot read a pipe; save the text to a file first")

    def open(self, once: bool) -> AbstractContextManager[BinaryIO]:
        """With `once`, nothing is copied, and the pipe is used up."""
        return open_binary(self.path) if once else io.BufferedReader(_Replay(self))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            if self._copy is None:
                self._copy = SpooledTemporaryFile(2 * BLOCK)  # noqa: SIM115
                weakref.finalize(self, self._copy.close)
                with open_binary(self.path) as pipe:
                    shutil.copyfileobj(pipe, self._copy)
                self._is_whole = True
            if not self._is_whole:
                raise NgramError("reading the pipe was cut short earlier; send the text again")
            self._copy.seek(start)
            return self._copy.read(size)


class _Replay(io.RawIOBase):
    """One reader's place in a pipe's text."""

    def __init__(self, pipe: Pipe) -> None:
        self._pipe, self._place = pipe, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._pipe.read(self._place, len(buffer))
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)


@dataclass
class TextReader:
    """Yields a file as UTF-8 with "\\n" line ends, in chunks of whole characters."""

    file: IO[bytes]
    name: str
    encoding: str | None
    promptly: bool = False
    """Whether to yield what has arrived, instead of waiting for a full chunk."""
    bad_bytes: BadBytes = "refuse"
    """Bytes that are not text are refused, marked as `DAMAGED`, or kept for a format that names
    its own encoding."""
    keep_returns: bool = False
    size: int | None = None
    """How many bytes to read from where the file stands, for a range of an uncompressed one."""

    def __iter__(self) -> Iterator[bytes]:
        chunks, line, last = filter(None, self._chunks()), 1, ""
        first = next(chunks, b"")
        for signature, what in _NOT_TEXT.items():
            if re.match(signature, first, re.DOTALL):
                raise NgramError(f"{self.name} is {what}")
        encoding = encoding_of(first, self.encoding, self.name)
        if self.bad_bytes == "keep" and not encoding.startswith(("utf-16", "utf-32")):
            encoding = "utf-8"
        # A bad byte becomes a surrogate, and is dealt with when the text is encoded again.
        decoder = codecs.getincrementaldecoder(encoding)("ngram-escape")
        for data in chain([first.removeprefix(codecs.BOM_UTF8)], chunks, [None]):
            try:
                text = decoder.decode(data or b"", final=data is None)
                if text and not self.keep_returns:  # "\r\n" may be cut between two chunks
                    fresh = text.removeprefix("\n") if last == "\r" else text
                    text, last = unix_line_ends(fresh), text[-1]
                chunk = text.encode(errors=_HANDLERS[self.bad_bytes])
            except UnicodeError as error:
                raise self._undecodable(error, encoding, line) from None
            if self.bad_bytes == "mark":
                chunk = chunk.replace(b"\0", DAMAGED.encode())
            elif self.bad_bytes == "refuse" and (at := chunk.find(b"\0")) >= 0:
                line += chunk.count(b"\n", 0, at)
                raise NotDecodable(
                    f"{self.name} has a NUL character on line {line:,}, so it is not plain text. "
                    "Remove the character or, if the file is UTF-16, say so with "
                    f"{option('encoding', 'utf-16-le')}"
                )
            line += _count_lines(chunk)
            if chunk:
                yield chunk

    def _chunks(self) -> Iterator[bytes]:
        if self.size is not None:
            yield from (self.file.read(min(left, BLOCK)) for left in range(self.size, 0, -BLOCK))
            return
        try:
            yield from decompressed(self.file, BLOCK, self.promptly)
        except MemoryError:
            raise
        except Exception as error:  # each decompressor has its own error types
            raise NgramError(f"{self.name} cannot be read ({error}); get a fresh copy") from error

    def _undecodable(self, error: UnicodeError, encoding: str, line: int) -> NgramError:
        fault, example = str(error), "cp1252" if encoding == "utf-8" else "utf-8"
        if isinstance(error, UnicodeEncodeError):
            line += error.object.count("\n", 0, error.start)
            near = error.object[max(0, error.start - 20) : error.start + 10]
            near = near.encode(errors="surrogateescape").decode(errors="backslashreplace")
            fault = f"line {line:,} has '{printable(near)}'"
        return NotDecodable(
            f"{self.name} is not in {encoding}: {fault}. Name its encoding, as with "
            f"{option('encoding', example)}, or remove a few stray bytes with iconv -c"
        )


def _escaped(error: UnicodeDecodeError) -> tuple[str, int]:
    return "".join(chr(0xDC80 | byte) for byte in error.object[error.start : error.end]), error.end


def _count_lines(text: bytes) -> int:
    import numpy as np

    # Several times faster than text.count.
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def encoding_of(head: bytes, given: str | None, name: str) -> str:
    """The encoding that a file's byte-order mark shows, or else the given one, or else UTF-8."""
    try:
        "".encode(given := given or "utf-8")
    except (LookupError, TypeError, ValueError):
        raise NgramError(
            f"{name} cannot be read as {given}, which is no encoding; "
            f"name one, as with {option('encoding', 'cp1252')}"
        ) from None
    marked = (each for marks, each in _BYTE_ORDER_MARKS.items() if head.startswith(marks))
    return next(marked, codecs.lookup(given).name)


def refuse_mixed_encodings(paths: Iterable[StrPath], encoding: str) -> None:
    """Refuse a Windows code page if any file is in UTF-8, which it would silently garble."""
    for path in filter(os.path.isfile, paths):
        with Path(path).open("rb") as file, suppress(UnicodeDecodeError):
            if encoding_of(peek(file), encoding, str(path)).startswith("cp125"):
                text = codecs.getincrementaldecoder("utf-8")().decode(file.read(BLOCK))
                if not text.isascii():
                    raise NgramError(
                        f"{path} is in UTF-8, and {option('encoding', encoding)} is for all the "
                        f"files; convert the others, as iconv -f {encoding} -t utf-8 does"
                    )


def unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
