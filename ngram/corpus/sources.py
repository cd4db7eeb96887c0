"""The places that text comes from, each able to give it again and again."""

import io
import re
import shutil
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Protocol, Self

from ngram.corpus import cleaning, gutenberg
from ngram.corpus.fields import Batch
from ngram.corpus.json_records import is_json_lines
from ngram.corpus.parquet import is_parquet
from ngram.corpus.passages import cut_places
from ngram.corpus.records import is_table, line_records, parquet_records, plain_text, table_records
from ngram.errors import NgramError
from ngram.io import files
from ngram.io.compression import is_compressed, peek
from ngram.io.files import StrPath, TextReader, open_binary

# Bytes of a file that one worker takes.
PART = 1 << 25
# In these a line end is the byte it is in ASCII, and nothing depends on what came before.
_SEEKABLE_ENCODINGS = re.compile(r"utf-8|ascii|cp125\d|iso8859-\d+")


class TextSource(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def size(self) -> int:
        """About how many bytes are read."""

    @property
    def left_out(self) -> set[str]:
        """What `chunks` has left out so far, such as a licence, in words for the user."""

    def chunks(self) -> Iterator[bytes]:
        """The text as UTF-8 with "\\n" line ends, in chunks of whole characters."""

    def divided(self, split: str) -> Sequence[Self]:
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
class TextFile:
    """A text or a table, or a range of the bytes of an uncompressed one."""

    name: str
    place: Path | Pipe
    encoding: str | None
    column: str | None
    is_split_given: bool
    """If the user chose a split, the file is read as text even if it looks like a table."""
    verbatim: bool = False
    span: tuple[int, int] | None = None
    left_out: set[str] = field(default_factory=set, compare=False)
    """Shared with the ranges that the file is divided into."""

    @property
    def size(self) -> int:
        if self.span:
            return self.span[1] - self.span[0]
        return PART if isinstance(self.place, Pipe) else self.place.stat().st_size

    def chunks(self) -> Iterator[bytes]:
        with self._open() as file:
            if self.column is not None:
                batches = self._table(file, self.column, whole=False)
                yield from cleaning.column_text(batches, self.verbatim, self.left_out.add)
            elif self.verbatim:
                yield from self._text(file)
            else:
                clean = gutenberg.without_licences if self.span else cleaning.cleaned
                yield from clean(self._text(file), self.left_out.add)

    def records(self) -> Iterator[Batch]:
        """Each line or record, as soon as it arrives. A pipe is not set aside, and is used up."""
        pipe = self.place if isinstance(self.place, Pipe) else None
        with open_binary(pipe.path) if pipe else self._open() as file:
            if self.column is None:
                yield from line_records(self._text(file, promptly=bool(pipe)))
            else:
                yield from self._table(file, self.column, whole=True, promptly=bool(pipe))

    def as_text_unless_table(self) -> Self:
        """The file without its `column`, if it is plain text."""
        with self._open() as file:
            if self.column is None or is_parquet(file):
                return self
            head = cleaning.head_text(next(iter(self._reader(file)), b""))
        return self if is_table(self.name, head, self.column) else replace(self, column=None)

    def divided(self, split: str) -> Sequence[Self]:
        if isinstance(self.place, Pipe) or self.size <= PART:
            return [self]
        with self._open() as file:
            if is_parquet(file) or is_compressed(peek(file)):
                return [self]
            reader = self._reader(file)
            head = next(iter(reader), b"")
            if not _SEEKABLE_ENCODINGS.fullmatch(reader.encoding):
                return [self]
            if self.column is not None and not is_json_lines(head):
                return [self]  # only from the start can one tell which line ends are quoted
            places = cut_places(file, split if self.column is None else "lines", self.size, PART)
            if self.column is None and not self.verbatim:
                if cleaning.is_transcript(cleaning.head_text(head)):
                    return [self]
                places[1:-1] = [at for at in places[1:-1] if not _is_near_licence(file, at)]
        return [replace(self, encoding=reader.encoding, span=span) for span in pairwise(places)]

    def _open(self) -> IO[bytes]:
        if isinstance(self.place, Pipe):
            return io.BufferedReader(_Replay(self.place))
        file = self.place.open("rb")
        file.seek(self.span[0] if self.span else 0)
        return file

    def _reader(self, file: IO[bytes], promptly: bool = False) -> TextReader:
        return TextReader(
            file, self.name, self.encoding, self.size if self.span else None, promptly
        )

    def _text(self, file: IO[bytes], promptly: bool = False) -> Iterator[bytes]:
        chunks = iter(self._reader(file, promptly))
        is_start = not self.span or self.span[0] == 0
        return plain_text(chunks, self.name, self.is_split_given) if is_start else chunks

    def _table(
        self, file: IO[bytes], column: str, whole: bool, promptly: bool = False
    ) -> Iterator[Batch]:
        if isinstance(self.place, Path) and is_parquet(file):
            return parquet_records(file, self.name, column, whole)
        later = (
            f" (counting lines from byte {self.span[0]:,})" if self.span and self.span[0] else ""
        )
        return table_records(iter(self._reader(file, promptly)), self.name + later, column, whole)


def _is_near_licence(file: IO[bytes], offset: int) -> bool:
    """A cut there might part a header or a licence from the line that marks it."""
    file.seek(start := max(0, offset - 2 * gutenberg.REACH))
    return gutenberg.may_have_marker(file.read(offset + 2 * gutenberg.REACH - start))
