"""Files, folders and standard input as a source of sentences."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ngram.errors import NgramError, one_of
from ngram.files import STANDARD_INPUT, StrPath, display_name, read_text
from ngram.text.sentences import ASCII_SPACE, SPLITTERS, guess_split


class Corpus:
    """The sentences of some files, read one file at a time and as often as needed."""

    def __init__(self, files: list[StrPath], split: str, encoding: str | None) -> None:
        self.files = files
        self.split = split
        self.encoding = encoding
        self.splits: dict[str, str] = {}
        """How each file was split, once it has been read."""

    def __iter__(self) -> Iterator[str]:
        return self.sentences()

    def __repr__(self) -> str:
        return f"<Corpus of {len(self.files):,} file(s), split={self.split!r}>"

    def sentences(self, auto: str | None = None) -> Iterator[str]:
        """Yield the sentences. `auto` is the split to use, in place of a guess, if none was set."""
        for path, text in self._texts():
            split = (auto or guess_split(text)) if self.split == "auto" else self.split
            self.splits[display_name(path)] = split
            yield from SPLITTERS[split](text)

    def lines(self) -> Iterator[str]:
        """Yield every line, trimmed as a sentence would be, the blank ones too."""
        for _, text in self._texts():
            lines = text.removesuffix("\n").split("\n") if text else []
            yield from (line.strip(ASCII_SPACE) for line in lines)

    def _texts(self) -> Iterator[tuple[StrPath, str]]:
        for path in self.files:
            yield path, self._piped if path == STANDARD_INPUT else read_text(path, self.encoding)

    @cached_property
    def _piped(self) -> str:
        return read_text(STANDARD_INPUT, self.encoding)


def read(
    *paths: StrPath, split: str = "auto", column: str | None = None, encoding: str | None = None
) -> Corpus:
    """Open text files, folders of them, or "-" for standard input, as a corpus.

    `split` says what a sentence is: "lines", "paragraphs", "prose", "stanzas", or "auto" to choose
    among the first three for each file.
    """
    one_of("split", split, ["auto", *SPLITTERS])
    if not paths or not all(isinstance(path, str | os.PathLike) and path != "" for path in paths):
        raise NgramError('read takes one or more paths, as in read("a.txt", "b/") or read(*paths)')
    return Corpus([file for path in paths for file in _files(path)], split, encoding)


def _files(path: StrPath) -> list[StrPath]:
    if path == STANDARD_INPUT:
        return [path]
    Path(path).stat()  # a missing file is reported now, not after the others were read
    if not Path(path).is_dir():
        return [path]
    if files := list(_visible_files(Path(path))):
        return files
    raise NgramError(f"the folder {path} has no files; name one that holds text")


def _visible_files(folder: Path) -> Iterator[StrPath]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.suffix == ".ngram":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from _visible_files(path)
