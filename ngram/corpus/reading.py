"""Files, folders and standard input as a source of sentences."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ngram.corpus.fields import Batch, Record
from ngram.corpus.nltk_corpora import PREFIX, NltkFile, named_files
from ngram.corpus.passages import passages
from ngram.corpus.sentences import SPLITTERS, guess_split
from ngram.corpus.sources import Pipe, TextFile, TextSource
from ngram.corpus.text import Text
from ngram.errors import NgramError, one_of, option
from ngram.io.files import STANDARD_INPUT, StrPath, display_name, refuse_mixed_encodings

Block = bytes | list[Text]
"""Some sentences. Bytes are UTF-8 with a sentence on each line, every line ended by "\\n"; blank
lines, and ASCII white space at the ends of a line, count for nothing."""

LazyBlock = Callable[[], Block]
"""Text that has been read, and is split into sentences by whichever thread calls this."""

# The layout is judged within this many bytes of text, however the file is compressed or encoded.
_OPENING = 1 << 23
# Bytes below which splitting is over before a kernel would have loaded.
_WORTH_A_KERNEL = 1 << 16
# Sentences in a block of a corpus that comes in tokens.
_TOKENISED = 1 << 13
# What Windows and macOS hide, though no dot says so.
_HIDDEN = ("Thumbs.db", "desktop.ini", "__MACOSX")


@dataclass(frozen=True)
class CorpusPart:
    """A share of a corpus. Another process can read it by itself, unless it comes from a pipe."""

    source: TextSource
    split: str

    @property
    def size(self) -> int:
        """About how many bytes it reads."""
        return self.source.size

    def blocks(self) -> Iterator[Block]:
        return (block() for block in self.lazy_blocks())

    def lazy_blocks(self) -> Iterator[LazyBlock]:
        if isinstance(self.source, NltkFile) and self.source.is_tokenised:
            sentences = self.source.sentences()
            while block := list[Text](islice(sentences, _TOKENISED)):
                yield block.copy
            return
        for passage in passages(self.source.chunks(), self.split):
            yield partial(split_passage, passage, self.split)


def split_passage(passage: bytes, split: str) -> Block:
    if split == "lines":
        return passage
    if split != "stanzas" and len(passage) >= _WORTH_A_KERNEL:
        from ngram.corpus.fast_sentences import sentence_lines

        return sentence_lines(passage, unwrap=split == "prose")
    sentences = SPLITTERS[split](passage.decode())
    return list(sentences) if split == "stanzas" else "\n".join([*sentences, ""]).encode()


def sentences_in(block: Block) -> list[Text]:
    if isinstance(block, bytes):
        return list(SPLITTERS["lines"](block.decode()))
    return block


class Corpus:
    """The sentences of some files, read a few megabytes at a time and as often as needed."""

    def __init__(
        self, sources: Sequence[TextSource], split: str, files: Sequence[StrPath] = ()
    ) -> None:
        self.files = list(files)
        """The paths that are read."""
        self.split = split
        self.splits: dict[str, str] = {}
        """How each file was split, once it has been read."""
        self._sources = sources
        self._guesses: dict[str, str] = {}

    def __iter__(self) -> Iterator[Text]:
        return self.sentences()

    def __repr__(self) -> str:
        return f"<Corpus of {len(self._sources):,} file(s), split={self.split!r}>"

    @property
    def left_out(self) -> dict[str, list[str]]:
        """Each kind of text that was left out, such as a licence, and the files that had it."""
        found: dict[str, list[str]] = {}
        for source in self._sources:
            for what in sorted(source.left_out):
                found.setdefault(what, []).append(source.name)
        return found

    def note_left_out(self, found: Iterable[tuple[str, str]]) -> None:
        """Record what other processes left out, as pairs of a file's name and a description."""
        sources = {source.name: source for source in self._sources}
        for name, what in found:
            sources[name].left_out.add(what)

    def sentences(self, auto: str | None = None) -> Iterator[Text]:
        """Yield the sentences. `auto` is the split to use, in place of a guess, if none was set."""
        for block in self.lazy_blocks(auto):
            yield from sentences_in(block())

    def parts(self, auto: str | None = None) -> list[CorpusPart]:
        """The corpus in order, in shares of about 32 MB where its files can be cut."""
        return list(self._parts(auto))

    def lazy_blocks(self, auto: str | None = None) -> Iterator[LazyBlock]:
        for part in self._parts(auto):
            yield from part.lazy_blocks()

    def records(self) -> Iterator[Batch]:
        """Every line, blank ones too, or every record of a table. This uses up a pipe."""
        for source in self._sources:
            if isinstance(source, TextFile):
                yield from source.records()
            else:
                sentences = Corpus([source], self.split)
                lines = (text if isinstance(text, str) else " ".join(text) for text in sentences)
                yield Batch([Record(line, line) for line in lines], "text")

    def _parts(self, auto: str | None) -> Iterator[CorpusPart]:
        for source in self._sources:
            if isinstance(source, NltkFile) and source.is_tokenised:
                split = "tokens"
            else:
                split = (auto or self._guess(source)) if self.split == "auto" else self.split
            self.splits[source.name] = split
            yield from (CorpusPart(share, split) for share in source.divided(split))

    def _guess(self, source: TextSource) -> str:
        if source.name not in self._guesses:
            opening = bytearray()
            for chunk in source.chunks():
                opening += chunk
                if len(opening) >= _OPENING:
                    break
            self._guesses[source.name] = guess_split(opening[:_OPENING].decode(errors="ignore"))
        return self._guesses[source.name]


def read(
    *paths: StrPath,
    split: str = "auto",
    column: str | None = None,
    encoding: str | None = None,
    verbatim: bool = False,
) -> Corpus:
    """Open files, folders of them, "-" for standard input, or "nltk:brown", as a corpus.

    `split` says what a sentence is: "lines", "paragraphs", "prose", "stanzas", or "auto" to choose
    among the first three for each file. `column` names the text in CSV, TSV, JSON or Parquet.
    `encoding` is that of files that are not UTF-8 and have no byte-order mark. Project Gutenberg's
    licence, the times in subtitles and the stamps in a chat export are left out, unless `verbatim`.

    >>> story = ngram.read(ngram.example("harbour.txt"))
    >>> len(list(story)), list(story.splits.values())
    (437, ['prose'])
    """
    one_of("split", split, ["auto", *SPLITTERS])
    if not paths or not all(isinstance(path, str | os.PathLike) and path != "" for path in paths):
        raise NgramError('read takes one or more paths, as in read("a.txt", "b/") or read(*paths)')
    if not isinstance(column, str | int | None):
        raise NgramError(f"{option('column')} must be one name, not {column!r:.60}")
    field = None if column is None else str(column)
    sources: list[TextSource] = []
    files: list[StrPath] = []
    for path in paths:
        if isinstance(path, str) and path.startswith(PREFIX):
            sources += (replace(file, verbatim=verbatim) for file in named_files(path))
            continue
        for file in _files(path):
            is_regular = file != STANDARD_INPUT and Path(file).is_file()
            place = Path(file).absolute() if is_regular else Pipe(file)
            is_split_given = split != "auto"
            sources.append(
                TextFile(display_name(file), place, encoding, field, is_split_given, verbatim)
            )
            files.append(file)
    if encoding and len(files) > 1:
        refuse_mixed_encodings(files, encoding)
    return Corpus(sources, split, files)


def read_held_out(*paths: StrPath, **options: Any) -> Corpus:
    """Read text under the options of the training files, whose `column` is only for a table."""
    corpus = read(*paths, **options)
    sources = [
        source.as_text_unless_table() if isinstance(source, TextFile) else source
        for source in corpus._sources
    ]
    return Corpus(sources, corpus.split, corpus.files)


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
        if path.name.startswith((".", "~$")) or path.suffix == ".ngram" or path.name in _HIDDEN:
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from _visible_files(path)
