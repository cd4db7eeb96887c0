"""Where text comes from: files, standard input and NLTK's corpora.

In: one file and the options of `read`. Out: its text as chunks of UTF-8, or its records.
Order: a `TextFile` decodes its start, detects the format, and hands the rest to that format's
reader. An `NltkFile` leaves the reading to NLTK. Each can be read any number of times.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, NamedTuple, Self, cast

from ngram.corpus import chats, markup, tables
from ngram.corpus.frames import refuse_frame
from ngram.corpus.records import Batch, Fields, Lines, NothingPicked, Picker, ReadOptions
from ngram.corpus.sentences import in_batches, lines_of, opening, passages
from ngram.corpus.text import Words, is_reader
from ngram.errors import NgramError, option
from ngram.io.files import (
    BadBytes,
    Pipe,
    TextReader,
    encoding_of,
    is_compressed,
    peek,
    unix_line_ends,
)

NLTK_PREFIX = "nltk:"
# Bytes of a file that one worker takes.
PART = 1 << 25
# Bytes that a file's format is judged by.
HEAD = 1 << 16
# Files in these can be cut at any line end, which is the same byte as in ASCII.
_SEEKABLE_ENCODINGS = re.compile(r"utf-8|ascii|cp125\d|iso8859-\d+")
_LINE_END, _BLANK_LINE = re.compile(rb"\n"), re.compile(rb"\n[ \t\r]*\n")
_NAMED = re.compile(
    r"(?i)\.(?:(?P<table>[ct]sv|jsonl?|ndjson)|(?P<html>x?html?)|(?P<markdown>md|markdown)"
    r"|(?P<mail>eml|mbox))(?:\.(?:gz|bz2|xz|zst))?\Z"
)
_SIGNATURES: dict[str, Callable[[str], object]] = {
    "whatsapp": chats.is_whatsapp,
    "irc": chats.is_irc,
    "mail": chats.MAIL.match,
    "subtitles": chats.are_subtitles,
    "html": markup.HTML_PAGE.match,
}
_NO_TEXT = {
    r"(?s)(?><!--.*?-->\s*)*(<\?xml|<svg\s)": "is XML; extract its text first",
    r"\\data\\\s+ngram": "is an ARPA model; give it where a model is asked for",
}
_OTHERWISE = f" (or, if it is text after all, give {option('split', 'lines')})"
# What each format leaves out, in words for the user, and the split that it implies.
_FORMATS = {
    "subtitles": ("the subtitles' times, tags and sounds", None),
    "whatsapp": ("the chat's times, senders and notices", None),
    "irc": ("the chat's times, senders and notices", None),
    "mail": ("the mail's headers, quotations and attachments", "prose"),
    "html": ("the HTML tags", "paragraphs"),
    "markdown": ("Markdown's marks and code", "paragraphs"),
}
_PAGES: dict[str, Callable[[str], str]] = {
    "html": markup.html_prose,
    "markdown": markup.markdown_prose,
}

_Counted = tuple[list[str], list[int]]


class LeftOut(NamedTuple):
    what: str
    number: int = 0
    """How many, or 0 if they are not counted. {s} in `what` marks the plural."""
    start: int = 0
    """The first byte of the range that they were counted in."""


@dataclass
class TextSource:
    name: str
    options: ReadOptions
    left_out: set[LeftOut] = field(default_factory=set, kw_only=True)
    usual_split: str | None = field(default=None, kw_only=True)
    """The split that its format implies, once it has been opened."""

    @property
    def size(self) -> int:
        """About how many bytes are read."""
        raise NotImplementedError

    def chunks(self, cleans: bool) -> Iterator[bytes]:
        """The text as UTF-8 with "\\n" line ends, in chunks of whole characters.

        With `cleans`, licences and markup are removed from plain text, and a log is refused.
        """
        raise NotImplementedError

    def divided(self, split: str) -> Sequence[Self]:
        """Shorter sources that have the same sentences between them."""
        return [self]

    def note(self, what: str) -> None:
        self.left_out.add(LeftOut(what))

    def _plain_text(self, chunks: Iterator[bytes], head: str) -> Iterator[bytes]:
        if kinds := markup.marks_in(head):
            self.usual_split = markup.MARKS[kinds[0]].split
            texts = map(bytes.decode, passages(chunks, "lines"))
            chunks = (markup.without_marks(text, kinds, self.note).encode() for text in texts)
        refuse_frame(self.name, markup.without_marks(head, kinds, self.note))
        return markup.without_licences(filter(None, chunks), self.note)


@dataclass
class TextFile(TextSource):
    """A text or a table, or a range of the bytes of an uncompressed one."""

    place: Path | Pipe
    span: tuple[int, int] | None = None

    @property
    def size(self) -> int:
        if self.span:
            return self.span[1] - self.span[0]
        return PART if isinstance(self.place, Pipe) else self.place.stat().st_size

    @property
    def named_format(self) -> str | None:
        return found.lastgroup if (found := _NAMED.search(self.name)) else None

    def chunks(self, cleans: bool) -> Iterator[bytes]:
        with self._opened() as (kind, head, chunks):
            if kind == "text" and cleans and markup.HTML_FRAGMENT.match(head):
                kind = "html"
            if kind in _FORMATS:
                self.note(_FORMATS[kind][0])
                self.usual_split = _FORMATS[kind][1]
            if kind in _PAGES:
                chunks, head = iter([paragraphs([_PAGES[kind](b"".join(chunks).decode())])]), ""
            if kind in ("text", *_PAGES):
                yield from self._plain_text(chunks, head) if cleans else chunks
            elif kind == "subtitles":
                yield from map(paragraphs, in_batches(chats.speech(lines_of(chunks), head)))
            else:
                batches = self._texts(kind, head, chunks, cleans)
                yield from (paragraphs(texts) for texts, _ in batches if texts)

    def counted_texts(self, cleans: bool) -> Iterator[_Counted]:
        """The texts of the records, in batches, and what the `count_column` has for each."""
        with self._opened() as (kind, head, chunks):
            if kind not in ("table", "parquet", "pattern"):
                raise NgramError(
                    f"{self.name} has no columns for {option('counts')}; say where its text is "
                    f"with {option('column')}, or name groups in a {option('pattern')}"
                )
            yield from self._texts(kind, head, chunks, cleans)

    def first_fields(self) -> Fields:
        """The fields of a table's first record. Errors are left for the full reading to report."""
        with suppress(NgramError, OSError), self._opened() as (kind, head, _):
            lines = iter([head[: head.rfind("\n") + 1].encode()])
            if kind in ("table", "parquet"):
                for batch in replace(self, left_out=set())._batches(kind, head, lines, whole=True):
                    for record in batch.records:
                        return record.fields
        return {}

    def records(self) -> Iterator[Batch]:
        """Each line or record, as soon as it arrives. A pipe can be read this way only once."""
        with self._opened(promptly=isinstance(self.place, Pipe)) as (kind, head, chunks):
            if kind == "html":
                raise NgramError(f"{self.name} is HTML, so its lines are not text; use evaluate")
            if self.options.picks_records or kind in ("table", "parquet", "mail"):
                yield from self._batches(kind, head, chunks, whole=True)
            else:
                yield from (Batch(Lines(each), "text") for each in passages(chunks, "lines", True))

    def lines(self) -> Iterator[str]:
        """The lines as they stand, whatever the format. Parquet has none."""
        with self._opened() as (_, _, chunks):
            yield from lines_of(chunks)

    def check_decodes(self) -> None:
        with self._opened() as (_, _, chunks):
            deque(chunks, maxlen=0)

    def as_text_unless_records(self) -> Self:
        """The file without the options that pick records, if it is plain text."""
        options = self.options
        with replace(self, options=ReadOptions(options.encoding))._opened() as (kind, head, _):
            has_records = (
                kind in ("table", "parquet", *chats.READERS)
                or (options.pattern and any(map(options.pattern.search, head.split("\n"))))
                or (options.column and tables.has_column(head, options.column))
            )
        plain = replace(options, column=None, pattern=None, where={})
        return self if has_records else replace(self, options=plain)

    def divided(self, split: str) -> Sequence[Self]:
        if isinstance(self.place, Pipe) or self.size <= PART:
            return [self]
        with self._opened() as (kind, head, _), self.place.open("rb") as file:
            encoding = encoding_of(start := peek(file), self.options.encoding, self.name)
            # In other formats, where a record ends depends on all that came before.
            has_lines = kind in ("text", "pattern") or tables.JSON_LINES.match(head)
            if is_compressed(start) or not (has_lines and _SEEKABLE_ENCODINGS.fullmatch(encoding)):
                return [self]
            mark = _BLANK_LINE if kind == "text" and split in ("prose", "stanzas") else _LINE_END
            cuts = {_cut_after(file, offset, mark) for offset in range(PART, self.size, PART)}
        options = replace(self.options, encoding=encoding)
        spans = pairwise(sorted({0, *cuts, self.size}))
        return [replace(self, options=options, span=span) for span in spans]

    @property
    def _label(self) -> str:
        """Its name in an error that has a line's number."""
        start = self.span[0] if self.span else 0
        return f"{self.name} (counting lines from byte {start:,})" if start else self.name

    @contextmanager
    def _opened(self, promptly: bool = False) -> Iterator[tuple[str, str, Iterator[bytes]]]:
        """Give the format, the start of the file, and the chunks of this source's range."""
        options, place = self.options, self.place
        with place.open(once=promptly) if isinstance(place, Pipe) else place.open("rb") as file:
            raw = peek(file, HEAD // 4)
            if isinstance(place, Path) and raw.startswith(tables.PARQUET):
                yield "parquet", "", iter(())
                return
            bad: BadBytes = "mark" if options.skip_bad and options.picks_records else "refuse"
            is_mail = self.named_format == "mail" or chats.MAIL.match(raw.decode("latin-1"))
            if is_mail and not (options.verbatim or options.pattern):
                bad = "keep"  # each message names its own encoding
            chunks = iter(TextReader(file, self.name, options.encoding, promptly, bad))
            head, chunks = opening(chunks, HEAD, promptly)
            head = head.lstrip()
            if self.span:
                file.seek(self.span[0])
                part = TextReader(file, self._label, options.encoding, False, bad, size=self.size)
                chunks = iter(part)
            yield "mail" if bad == "keep" else self._format(head), head, chunks

    def _format(self, head: str) -> str:
        options, kind = self.options, self.named_format
        kind = kind or next((kind for kind, fits in _SIGNATURES.items() if fits(head)), None)
        if options.pattern:
            return "pattern"
        if options.picks_records and (options.column or kind in (*chats.READERS, "table")):
            return str(kind) if kind in chats.READERS else "table"
        if options.where and not tables.looks_like_table(head):
            remedy = f"make records of its lines with {option('pattern')}"
            raise NothingPicked(f"{self.name} has no fields for {option('where')}; {remedy}")
        if kind or options.is_split_given:
            return kind if kind and (kind == "table" or not options.verbatim) else "text"
        for signature, fault in _NO_TEXT.items():
            if re.match(signature, head):
                raise NgramError(f"{self.name} {fault}{_OTHERWISE}")
        return "table" if tables.looks_like_table(head) else "text"

    def _batches(
        self, kind: str, head: str, chunks: Iterator[bytes], whole: bool
    ) -> Iterator[Batch]:
        options, start = self.options, self.span[0] if self.span else 0
        picker = Picker(options, options.column or ("text" if kind in chats.READERS else None))
        if kind == "parquet":
            batches = tables.read_parquet(cast(Path, self.place), picker, whole)
        elif kind == "table":
            batches = tables.read_table(chunks, head, picker, whole)
        else:
            batches = (Batch(each, "delimited") for each in chats.READERS[kind](chunks, picker))
        try:
            yield from picker.checked(batches)
        except NgramError as error:
            if not error.template.startswith(self.name):
                is_guessed = kind == "table" and not (self.named_format or options.picks_records)
                error.within(f"{self._label}: ", _OTHERWISE if is_guessed else "")
            if not (self.span and isinstance(error, NothingPicked)):  # other ranges may have some
                raise
        self.left_out.update(LeftOut(*each, start) for each in picker.left_out.items())

    def _texts(
        self, kind: str, head: str, chunks: Iterator[bytes], cleans: bool
    ) -> Iterator[_Counted]:
        """What people wrote in the records, and how often each counts."""
        for batch in self._batches(kind, head, chunks, self.options.count_column is not None):
            records = written = [record for record in batch.records if record.text]
            if batch.kind == "json" and not self.options.verbatim:
                written = [record for record in records if not chats.is_app_notice(record.fields)]
            if len(written) < len(records):
                self.note("the chat's notices")
            texts = [record.text or "" for record in written]
            if cleans and kind not in chats.READERS:
                texts = [markup.cell_prose(text, self.note) for text in texts]
            yield texts, [record.times for record in written]


def paragraphs(texts: list[str]) -> bytes:
    """With a blank line after each text, no split lets a sentence span two."""
    return unix_line_ends("\n\n".join([*texts, ""])).encode(errors="replace")


def _cut_after(file: IO[bytes], offset: int, mark: re.Pattern[bytes]) -> int:
    """The offset of a line end soon after `offset` at which the file can be cut, or else 0.

    The next range begins with that line end, so it cannot be taken for a file of another format.
    """
    file.seek(start := max(0, offset - 2 * markup.REACH))
    text = file.read(6 * markup.REACH)
    match = mark.search(text, offset - start, 4 * markup.REACH)
    if not match:
        return 0
    # A cut might separate a header or a licence from the line that marks it.
    near = text[: match.end() + 2 * markup.REACH]
    return 0 if any(sign in near for sign in markup.LICENCE_SIGNS) else start + match.end() - 1


@dataclass
class NltkFile(TextSource):
    """A file of a plain corpus is read as text, and one of an annotated corpus as its tokens."""

    reader: Any
    file: str

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name.startswith(NLTK_PREFIX):  # NLTK's own corpora cannot be pickled
            return _named_file, (self.name, self.options)
        return NltkFile, (self.name, self.options, self.reader, self.file)

    @property
    def size(self) -> int:
        return int(self.reader.abspath(self.file).file_size())

    @property
    def is_tokenised(self) -> bool:
        return not _is_plain(self.reader) and not hasattr(self.reader, "strings")

    def chunks(self, cleans: bool) -> Iterator[bytes]:
        reader, file = self.reader, self.file
        try:
            text = reader.raw(file) if _is_plain(reader) else "\n\n".join(reader.strings(file))
        except UnicodeError as error:
            raise NgramError(f"NLTK cannot decode {self.name} ({error}); leave it out") from None
        text = unix_line_ends(text.removeprefix("\ufeff"))
        chunks = filter(None, [text.encode(errors="replace")])
        return self._plain_text(chunks, text[:HEAD]) if cleans else chunks

    def sentences(self) -> Iterator[Words]:
        read = self.reader.sents if hasattr(self.reader, "sents") else self.reader.posts
        try:
            yield from map(Words, read(self.file))
        except Exception as error:  # each of NLTK's readers fails in its own way
            cause = " ".join(str(error).replace("*", "").split())
            raise NgramError(f"NLTK cannot read {self.name} ({cause:.150}); leave it out") from None


def named_files(name: str) -> list[NltkFile]:
    """The files of "nltk:brown", or the one of "nltk:gutenberg/austen-emma.txt"."""
    corpus, _, file = name.removeprefix(NLTK_PREFIX).partition("/")
    found = reader_files(_named_reader(corpus), corpus)
    if not file:
        return found
    if chosen := [each for each in found if f"{each.file}/".startswith(f"{file.rstrip('/')}/")]:
        return chosen
    some = ", ".join(each.file for each in found[:5])
    raise NgramError(f"{NLTK_PREFIX}{corpus} has no file {file!r}; name one such as {some}")


def reader_files(reader: Any, corpus: str | None = None) -> list[NltkFile]:
    name = corpus or vars(reader).get("__name__")
    try:
        files = reader.fileids()
    except LookupError:
        raise NgramError(
            f"NLTK finds no copy of {name} that it can use; run: python -m nltk.downloader {name}"
        ) from None
    label = f"{NLTK_PREFIX}{name}" if name else str(reader.root)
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
    corpus, _, file = name.removeprefix(NLTK_PREFIX).partition("/")
    reader = _named_reader(corpus)
    reader_files(reader, corpus)  # loads it: until then it is not of its real class
    return NltkFile(name, options, reader, file)


def _is_plain(reader: Any) -> bool:
    from nltk.corpus.reader import PlaintextCorpusReader, WordListCorpusReader

    return isinstance(reader, PlaintextCorpusReader | WordListCorpusReader)
