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
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO, Literal, cast

from ngram.errors import NgramError, option

StrPath = str | os.PathLike[str]
STANDARD_INPUT = "-"
# Bytes read, and then worked on, together.
BLOCK = 1 << 22
DAMAGED = "\ufdd3"
"""A noncharacter, which stands for bytes that are not text if a reader is asked to mark them."""
codecs.register_error("ngram-mark", lambda error: (DAMAGED, getattr(error, "end", 0)))

BadBytes = Literal["refuse", "mark", "keep"]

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

    def replay(self) -> IO[bytes]:
        return io.BufferedReader(_Replay(self))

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


class TextReader:
    """Yields a file as UTF-8 with "\\n" line ends, in chunks of whole characters.

    It reads from where the file stands, and at most `size` bytes: a range of an uncompressed file.
    With `promptly` it yields what has arrived instead of waiting for a full chunk. Bytes that
    are not text are refused, marked as `DAMAGED`, or kept for a format that names its own encoding.
    """

    def __init__(
        self,
        file: IO[bytes],
        name: str,
        encoding: str | None,
        size: int | None = None,
        promptly: bool = False,
        bad_bytes: BadBytes = "refuse",
        keep_returns: bool = False,
    ) -> None:
        self._bad_bytes, self._keep_returns = bad_bytes, keep_returns
        self._file, self._name, self._size, self._prompt = file, name, size, promptly
        self._start = 0 if size is None else file.tell()
        self.encoding = _codec(encoding or "utf-8", name)
        """A byte-order mark replaces it, once reading has begun."""

    def __iter__(self) -> Iterator[bytes]:
        chunks = filter(None, self._chunks())
        first = next(chunks, b"")
        if not self._start:
            _refuse_other_formats(first, self._name)
            marked = (name for marks, name in _BYTE_ORDER_MARKS.items() if first.startswith(marks))
            self.encoding = next(marked, self.encoding)
        lines, after_return, at_start = 0, False, not self._start
        try:
            for text in filter(
                None, _as_utf8(chain([first], chunks), self.encoding, self._bad_bytes)
            ):
                chunk = text.removeprefix(codecs.BOM_UTF8) if at_start else text
                if not self._keep_returns:
                    chunk = unix_line_ends(chunk.removeprefix(b"\n") if after_return else chunk)
                if self._bad_bytes == "mark":
                    chunk = chunk.replace(b"\0", DAMAGED.encode())
                elif self._bad_bytes == "refuse" and (at := chunk.find(b"\0")) >= 0:
                    raise NotDecodable(
                        f"{self._name} has a NUL character on {self._line(lines, chunk[:at])}, so "
                        "it is not plain text. Remove the character or, if the file is UTF-16, "
                        f"say so with {option('encoding', 'utf-16-le')}"
                    )
                lines += _count_lines(chunk)
                after_return, at_start = text.endswith(b"\r"), False
                if chunk:
                    yield chunk
        except UnicodeError as error:
            raise self._undecodable(error, lines, after_return) from None

    def _chunks(self) -> Iterator[bytes]:
        try:
            if self._size is None:
                yield from decompressed(self._file, BLOCK, self._prompt)
            else:
                for left in range(self._size, 0, -BLOCK):
                    yield self._file.read(min(BLOCK, left))
        except MemoryError:
            raise
        except Exception as error:  # each decompressor has its own error types
            raise NgramError(f"{self._name} cannot be read ({error}); get a fresh copy") from error

    def _line(self, lines: int, more: bytes) -> str:
        """Name the line that follows so many lines of the range, and then some more text."""
        return f"line {_lines_before(self._file, self._start) + lines + _count_lines(more) + 1:,}"

    def _undecodable(self, error: UnicodeError, lines: int, after_return: bool) -> NgramError:
        fault = str(error)
        if isinstance(error, UnicodeDecodeError):
            before = error.object[: error.start].decode(error.encoding, "ignore").encode()
            before = before.removeprefix(b"\n") if after_return else before
            near = error.object[max(0, error.start - 20) : error.end + 10]
            fault = f"{self._line(lines, unix_line_ends(before))} has {repr(near)[1:]}"
        example = "cp1252" if self.encoding == "utf-8" else "utf-8"
        return NotDecodable(
            f"{self._name} is not in {self.encoding}: {fault}. Name its encoding, as with "
            f"{option('encoding', example)}, or remove a few stray bytes with iconv -c"
        )


def _as_utf8(chunks: Iterable[bytes], encoding: str, bad_bytes: BadBytes) -> Iterator[bytes]:
    """Yield whole characters. UTF-8 is only checked, in a third of the time of converting it."""
    if bad_bytes == "keep" and not encoding.startswith(("utf-16", "utf-32")):
        yield from chunks
        return
    if encoding != "utf-8" or bad_bytes == "mark":
        errors = "ngram-mark" if bad_bytes == "mark" else "strict"
        yield from map(str.encode, codecs.iterdecode(chunks, encoding, errors))
        return
    held = b""
    for chunk in chunks:
        held += chunk
        _, size = codecs.utf_8_decode(held, "strict", False)
        yield held[:size]
        held = held[size:]
    held.decode()  # raises if the text ends inside a character


def _count_lines(text: bytes) -> int:
    import numpy as np

    # Several times faster than text.count.
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _lines_before(file: IO[bytes], offset: int) -> int:
    """How many lines end within the first `offset` bytes. This moves the file's position."""
    if offset:
        file.seek(0)
    return sum(file.read(min(BLOCK, left)).count(b"\n") for left in range(offset, 0, -BLOCK))


def refuse_mixed_encodings(paths: Iterable[StrPath], encoding: str) -> None:
    """Refuse a Windows code page if any file is in UTF-8, which it would silently garble."""
    for path in paths:
        if _codec(encoding, display_name(path)).startswith("cp125") and Path(path).is_file():
            with Path(path).open("rb") as file:
                head = file.read(BLOCK)
            with suppress(UnicodeDecodeError):
                text = codecs.getincrementaldecoder("utf-8")().decode(head)
                if not text.isascii() and not text.startswith("\ufeff"):
                    raise NgramError(
                        f"{path} is in UTF-8, and {option('encoding', encoding)} is for all the "
                        f"files; convert the others, as iconv -f {encoding} -t utf-8 does"
                    )


def unix_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _codec(encoding: str, name: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise NgramError(
            f"{name} cannot be read as {encoding}, which is no encoding; "
            f"name one, as with {option('encoding', 'cp1252')}"
        ) from None
    return codecs.lookup(encoding).name


def _refuse_other_formats(head: bytes, name: str) -> None:
    for signature, what in _NOT_TEXT.items():
        if re.match(signature, head, re.DOTALL):
            raise NgramError(f"{name} is {what}")
