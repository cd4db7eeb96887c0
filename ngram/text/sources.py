"""The places that text comes from, each able to give it again and again."""

import io
import shutil
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Protocol

from ngram import files
from ngram.errors import NgramError
from ngram.files import StrPath, TextReader, open_binary
from ngram.text.cutting import cut_places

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
        self._path, self._lock = path, threading.Lock()
        self._copy: IO[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        raise NgramError("other processes cannot read a pipe; save the text to a file first")

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            if self._copy is None:
                self._copy = SpooledTemporaryFile(2 * files.BLOCK)  # noqa: SIM115
                weakref.finalize(self, self._copy.close)
                with open_binary(self._path) as pipe:
                    shutil.copyfileobj(pipe, self._copy)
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
    """A file, or a range of the bytes of an uncompressed one."""

    name: str
    place: Path | Pipe
    encoding: str | None = None
    span: tuple[int, int] | None = None

    @property
    def size(self) -> int:
        if self.span:
            return self.span[1] - self.span[0]
        return PART if isinstance(self.place, Pipe) else self.place.stat().st_size

    def open(self) -> IO[bytes]:
        if isinstance(self.place, Pipe):
            return io.BufferedReader(_Replay(self.place))
        return self.place.open("rb")

    def chunks(self) -> Iterator[bytes]:
        with self._reader() as reader:
            yield from reader

    def divided(self, split: str) -> "list[Any]":
        if isinstance(self.place, Pipe) or self.size <= PART:
            return [self]
        with self._reader() as reader:
            next(iter(reader), None)
        if reader.is_compressed or reader.encoding not in _SEEKABLE_ENCODINGS:
            return [self]
        with self.open() as file:
            spans = pairwise(cut_places(file, split, self.size, PART))
        return [replace(self, encoding=reader.encoding, span=span) for span in spans]

    @contextmanager
    def _reader(self) -> Iterator[TextReader]:
        with self.open() as file:
            if self.span:
                file.seek(self.span[0])
            yield TextReader(file, self.name, self.encoding, self.size if self.span else None)
