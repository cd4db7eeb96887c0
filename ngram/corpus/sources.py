"""The places that text comes from, each able to give it again and again."""

import io
import shutil
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Protocol

from ngram.corpus.fields import Batch
from ngram.corpus.json_records import is_json_lines
from ngram.corpus.passages import cut_places
from ngram.corpus.records import PARQUET, line_records, parquet_records, plain_text, table_records
from ngram.errors import NgramError
from ngram.io import files
from ngram.io.files import StrPath, TextReader, open_binary

# Bytes of a file that one worker takes.
PART = 1 << 25
# In these a line end is the byte it is in ASCII, and nothing depends on what came before.
_SEEKABLE_ENCODINGS = (None, "utf-8", "ascii", "cp1252", "iso8859-1")


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int:
        """About how many bytes are read."""

    def chunks(self) -> Iterator[bytes]:
        """The text as UTF-8 with "\\n" line ends, in chunks of whole characters."""

    def divided(self, split: str) -> "list[Source]":
        """Shorter sources that have the same sentences between them."""


class Pipe:
    """What can be read only once, set aside on first use: in memory, or in a nameless file."""

    def __init__(self, path: StrPath) -> None:
        self.path, self._lock = path, threading.Lock()
        self._copy: IO[bytes] | None = None
        self._is_whole = False

    def __reduce__(self) -> tuple[Any, ...]:
        raise NgramError("other processes cannot read a pipe; save the text to a file first")

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            if self._copy is None:
                self._copy = SpooledTemporaryFile(2 * files.BLOCK)  # noqa: SIM115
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


@dataclass(frozen=True)
class File:
    """A text or a table, or a range of the bytes of an uncompressed one."""

    name: str
    place: Path | Pipe
    encoding: str | None
    column: str | None
    insisted: bool
    """Whether the user chose a split, and so takes the file for text whatever it looks like."""
    span: tuple[int, int] | None = None

    @property
    def size(self) -> int:
        if self.span:
            return self.span[1] - self.span[0]
        return PART if isinstance(self.place, Pipe) else self.place.stat().st_size

    def chunks(self) -> Iterator[bytes]:
        with self._open() as file:
            if self.column is None:
                yield from self._text(file)
                return
            for batch in self._table(file, self.column, whole=False):
                # With a blank line after each, no split lets a sentence span two records.
                texts = [record.text for record in batch.records if record.text]
                if texts:
                    text = "\n\n".join([*texts, ""]).replace("\r\n", "\n").replace("\r", "\n")
                    yield text.encode(errors="replace")

    def records(self) -> Iterator[Batch]:
        """Each line or record, as soon as it arrives. A pipe is not set aside, and is used up."""
        pipe = self.place if isinstance(self.place, Pipe) else None
        with open_binary(pipe.path) if pipe else self._open() as file:
            if self.column is None:
                yield from line_records(self._text(file, prompt=bool(pipe)))
            else:
                yield from self._table(file, self.column, whole=True, prompt=bool(pipe))

    def divided(self, split: str) -> "list[Any]":
        if isinstance(self.place, Pipe) or self.size <= PART:
            return [self]
        with self._open() as file:
            if _is_parquet(file):
                return [self]
            reader = self._reader(file)
            head = next(iter(reader), b"")
            if reader.is_compressed or reader.encoding not in _SEEKABLE_ENCODINGS:
                return [self]
            if self.column is not None and not is_json_lines(head):
                return [self]  # only from the start can one tell which line ends are quoted
            places = cut_places(file, split if self.column is None else "lines", self.size, PART)
        return [replace(self, encoding=reader.encoding, span=span) for span in pairwise(places)]

    def _open(self) -> IO[bytes]:
        if isinstance(self.place, Pipe):
            return io.BufferedReader(_Replay(self.place))
        file = self.place.open("rb")
        file.seek(self.span[0] if self.span else 0)
        return file

    def _reader(self, file: IO[bytes], prompt: bool = False) -> TextReader:
        return TextReader(file, self.name, self.encoding, self.size if self.span else None, prompt)

    def _text(self, file: IO[bytes], prompt: bool = False) -> Iterator[bytes]:
        chunks = iter(self._reader(file, prompt))
        return (
            chunks if self.span and self.span[0] else plain_text(chunks, self.name, self.insisted)
        )

    def _table(
        self, file: IO[bytes], column: str, whole: bool, prompt: bool = False
    ) -> Iterator[Batch]:
        if isinstance(self.place, Path) and _is_parquet(file):
            return parquet_records(file, self.name, column, whole)
        later = (
            f" (counting lines from byte {self.span[0]:,})" if self.span and self.span[0] else ""
        )
        return table_records(iter(self._reader(file, prompt)), self.name + later, column)


def _is_parquet(file: IO[bytes]) -> bool:
    start = file.tell()
    signature = file.read(len(PARQUET))
    file.seek(start)
    return signature == PARQUET
