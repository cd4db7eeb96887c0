"""Reading users' text files, a piece at a time."""

import codecs
import io
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, BinaryIO, cast

from ngram.errors import NgramError

StrPath = str | os.PathLike[str]
STANDARD_INPUT = "-"
# Bytes read, and then worked on, together.
BLOCK = 1 << 22

# In order of preference. Offered every code page, the library reads Spanish as Central European.
_ENCODINGS = ["utf_8", "cp1252"]
_GARBLED = 0.2  # the library's own default
_SAMPLE = 1 << 16
_NOT_TEXT = {
    rb"%PDF-\d": "a PDF; extract its text first, as pdftotext does",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP": "an image; give a text file",
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|word/|xl/|ppt/|mimetype)"
    rb"|\xd0\xcf\x11\xe0|\{\\rtf": "an office document or e-book; save it as plain text or CSV",
    rb"PK\x03\x04|7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0|  \0)": "an archive; unpack it first",
    rb"SQLite format 3\0": "a database; export the text as CSV",
    rb"PAR1\x15": "a Parquet table, to be read from an uncompressed file with --column",
}


def display_name(path: StrPath) -> str:
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


def open_binary(path: StrPath) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else Path(path).open("rb")


def read_text(path: StrPath, encoding: str | None = None) -> str:
    """Return the text of a file, compressed or not, or of standard input, with "\\n" line ends."""
    with open_binary(path) as file:
        return b"".join(TextReader(file, display_name(path), encoding)).decode()


class TextReader:
    """Yields a file as UTF-8 with "\\n" line ends, in chunks of whole characters.

    It reads from where the file stands, and at most `size` bytes: a range of an uncompressed file.
    A `prompt` reader yields what has arrived instead of waiting for a full chunk.
    """

    def __init__(
        self,
        file: IO[bytes],
        name: str,
        encoding: str | None,
        size: int | None = None,
        prompt: bool = False,
    ) -> None:
        self._file, self._name, self._size, self._prompt = file, name, size, prompt
        self._at_start = size is None or file.tell() == 0
        self.encoding = None if encoding is None else _codec(encoding, name)
        """None for as long as the text is ASCII."""
        self.is_compressed = False

    def __iter__(self) -> Iterator[bytes]:
        after_return, at_start = False, self._at_start
        for chunk in filter(None, self._recoded(self._chunks())):
            if b"\0" in chunk:
                raise NgramError(
                    f"{self._name} holds NUL characters, so it is not plain text. "
                    "Save it as text or, if it is UTF-16, say so with --encoding utf-16"
                )
            text = chunk.removeprefix(codecs.BOM_UTF8) if at_start else chunk
            text = unix_line_ends(text.removeprefix(b"\n") if after_return else text)
            after_return, at_start = chunk.endswith(b"\r"), False
            if text:
                yield text

    def _chunks(self) -> Iterator[bytes]:
        from xopen import xopen

        left = sys.maxsize if self._size is None else self._size
        try:
            file = xopen(self._file, "rb", threads=0) if self._size is None else self._file
            self.is_compressed = file is not self._file
            read = cast(io.BufferedIOBase, file).read1 if self._prompt else file.read
            while chunk := read(min(BLOCK, left)):
                left -= len(chunk)
                yield chunk
        except MemoryError:
            raise
        except Exception as error:  # each decompressor has its own error types
            raise NgramError(f"{self._name} cannot be read ({error}); get a fresh copy") from error

    def _recoded(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        decoder, at_start = None, self._at_start
        try:
            for chunk in chunks:
                if at_start:
                    _refuse_other_formats(chunk, self._name)
                    at_start = False
                if self.encoding is None and not chunk.isascii():
                    # Near the chunk's end there is too little to judge by, unless a line ends.
                    while len(chunk) - _ascii_start(chunk) < _SAMPLE and chunk[-1] not in b"\r\n\0":
                        if not (more := next(chunks, b"")):
                            break
                        chunk += more
                    self.encoding = _codec(_guess_encoding(chunk, self._name), self._name)
                if self.encoding is None:
                    yield chunk
                    continue
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                if self.encoding != "utf-8":
                    yield decoder.decode(chunk).encode()
                    continue
                # Already UTF-8: it is only checked, and a character cut in two is held over.
                whole = decoder.getstate()[0] + chunk
                for start in range(0, len(chunk), _SAMPLE):  # ASCII stretches pass quickly
                    decoder.decode(chunk[start : start + _SAMPLE])
                yield whole[: len(whole) - len(decoder.getstate()[0])]
            if decoder:
                yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            raise NgramError(
                f"{self._name} cannot be read as {self.encoding} ({_fault(error)}); "
                "give another --encoding (encoding= in Python), or mend it with iconv -c"
            ) from None


def unix_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _codec(encoding: str, name: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise NgramError(
            f"{name} cannot be read as {encoding}, which is no encoding; give another --encoding"
        ) from None
    return codecs.lookup(encoding).name


def _fault(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return str(error)
    return f"{error.reason} in {error.object[max(0, error.start - 20) : error.end + 10]!r}"


def _refuse_other_formats(head: bytes, name: str) -> None:
    for signature, what in _NOT_TEXT.items():
        if re.match(signature, head, re.DOTALL):
            raise NgramError(f"{name} is {what}")


def _ascii_start(chunk: bytes) -> int:
    """The length of the whole pages of ASCII that the chunk begins with."""
    return next(i for i in range(0, len(chunk), 4096) if not chunk[i : i + 4096].isascii())


def _guess_encoding(chunk: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    sample = chunk[_ascii_start(chunk) :][:_SAMPLE]
    if len(sample) == _SAMPLE:  # it must not end inside a character
        sample = re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,2}\Z", b"", sample)
    mended = sample.decode(errors="replace")
    if 0 < 2 * mended.count("\ufffd") < len(mended) - len(mended.encode("ascii", "ignore")):
        return "utf-8"  # with a few bad bytes, which are then named rather than all being garbled
    # The threshold is lifted so that no oddness of the text can rule out valid UTF-8.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _GARBLED):
        raise NgramError(
            f"{name} does not look like text in UTF-8, UTF-16 or Windows-1252. "
            "If it is text, name its encoding with --encoding (encoding= in Python)"
        )
    return match.encoding
