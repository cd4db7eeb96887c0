"""NLTK's corpora: plain ones as text, and annotated ones as the tokens that they come in."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ngram.corpus.records import ReadOptions
from ngram.corpus.sources import HEAD, TextSource
from ngram.corpus.text import Words
from ngram.errors import NgramError
from ngram.io.files import unix_line_ends

PREFIX = "nltk:"


@dataclass
class NltkFile(TextSource):
    reader: Any
    file: str

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name.startswith(PREFIX):  # NLTK's own corpora cannot be pickled
            return _named_file, (self.name, self.options)
        return NltkFile, (self.name, self.options, self.reader, self.file)

    @property
    def size(self) -> int:
        return int(self.reader.abspath(self.file).file_size())

    @property
    def is_tokenised(self) -> bool:
        return not _is_plain(self.reader) and not hasattr(self.reader, "strings")

    def chunks(self, is_guessing: bool) -> Iterator[bytes]:
        reader, file = self.reader, self.file
        try:
            text = reader.raw(file) if _is_plain(reader) else "\n\n".join(reader.strings(file))
        except UnicodeError as error:
            raise NgramError(f"NLTK cannot decode {self.name} ({error}); leave it out") from None
        chunks = filter(
            None, [unix_line_ends(text.removeprefix("\ufeff").encode(errors="replace"))]
        )
        return self._plain_text(chunks, text[:HEAD]) if is_guessing else chunks

    def sentences(self) -> Iterator[Words]:
        read = self.reader.sents if hasattr(self.reader, "sents") else self.reader.posts
        try:
            yield from map(Words, read(self.file))
        except Exception as error:  # each of NLTK's readers fails in its own way
            cause = " ".join(str(error).replace("*", "").split())
            raise NgramError(f"NLTK cannot read {self.name} ({cause:.150}); leave it out") from None


def is_reader(corpus: object) -> bool:
    kinds = (kind.__name__ for kind in type(corpus).__mro__ if kind.__module__.startswith("nltk."))
    return not {"CorpusReader", "LazyCorpusLoader"}.isdisjoint(kinds)


def named_files(name: str) -> list[NltkFile]:
    """The files of "nltk:brown", or the one of "nltk:gutenberg/austen-emma.txt"."""
    corpus, _, file = name.removeprefix(PREFIX).partition("/")
    found = reader_files(_named_reader(corpus), corpus)
    if not file:
        return found
    if chosen := [each for each in found if f"{each.file}/".startswith(f"{file.rstrip('/')}/")]:
        return chosen
    some = ", ".join(each.file for each in found[:5])
    raise NgramError(f"{PREFIX}{corpus} has no file {file!r}; name one such as {some}")


def reader_files(reader: Any, corpus: str | None = None) -> list[NltkFile]:
    name = corpus or vars(reader).get("__name__")
    try:
        files = reader.fileids()
    except LookupError:
        raise NgramError(
            f"NLTK finds no copy of {name} that it can use; run: python -m nltk.downloader {name}"
        ) from None
    label = f"{PREFIX}{name}" if name else str(reader.root)
    if not (
        _is_plain(reader) or any(hasattr(reader, way) for way in ("sents", "strings", "posts"))
    ):
        raise NgramError(f"{label} has no sentences; pass a list of its texts instead")
    return [NltkFile(f"{label}/{file}", ReadOptions(), reader, file) for file in files]


def _named_reader(corpus: str) -> Any:
    import nltk.corpus

    if is_reader(reader := getattr(nltk.corpus, corpus, None)):
        return reader
    raise NgramError(f"NLTK has no corpus {corpus!r}; try nltk:brown or nltk:gutenberg")


def _named_file(name: str, options: ReadOptions) -> NltkFile:
    corpus, _, file = name.removeprefix(PREFIX).partition("/")
    reader = _named_reader(corpus)
    reader_files(reader, corpus)  # loads it: until then it is not of its real class
    return NltkFile(name, options, reader, file)


def _is_plain(reader: Any) -> bool:
    from nltk.corpus.reader import PlaintextCorpusReader, WordListCorpusReader

    return isinstance(reader, PlaintextCorpusReader | WordListCorpusReader)
