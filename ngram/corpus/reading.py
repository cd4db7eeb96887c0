"""`ngram.read`: files, folders and standard input as a corpus.

In: paths and options. Out: a `Corpus`, which gives blocks of sentences as often as needed.
Order: `read` makes a source for each file. A `CorpusPart` chooses how to split its source, from
the start of the text, and cuts it into passages that threads split into sentences.
"""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, repeat, tee
from pathlib import Path
from typing import Any

from ngram.corpus.records import Batch, NothingPicked, ReadOptions, Record, listed, parse_count
from ngram.corpus.sentences import (
    ENGLISH_SAMPLE,
    SPLITTERS,
    Usage,
    guess_split,
    in_batches,
    is_english,
    learn_usage,
    opening,
    passages,
    split_text,
)
from ngram.corpus.sources import (
    NLTK_PREFIX,
    LeftOut,
    NltkFile,
    TextFile,
    TextSource,
    named_files,
    paragraphs,
)
from ngram.corpus.text import CountedBlock, Text
from ngram.errors import NgramError, notify, one_of, option
from ngram.io.files import (
    STANDARD_INPUT,
    NotDecodable,
    Pipe,
    StrPath,
    display_name,
    refuse_mixed_encodings,
    unix_line_ends,
)

Block = bytes | list[Text]
"""Some sentences. Bytes are UTF-8 with a sentence on each line, every line ended by "\\n"; blank
lines, and ASCII white space at the ends of a line, count for nothing."""

LazyBlock = Callable[[], Block]
"""Text that has been read, and is split into sentences by whichever thread calls this."""

# The layout is judged within this many bytes of text, however the file is compressed or encoded.
_OPENING = 1 << 23
# A passage with fewer bytes is split in less time than the kernels take to load.
_WORTH_A_KERNEL = 1 << 16
# Hidden files of Windows and macOS whose names do not begin with a dot.
_HIDDEN = ("Thumbs.db", "desktop.ini", "__MACOSX")
# Names of a column that says how often its row came. "word count" and "like_count" do not.
_COUNT_NAME = re.compile(
    r"(?i)\W*(?:(?:total|search|query)[ _]?)?"
    r"(?:counts?|cnt|freq|frequency|hits|searches|occurrences|impressions)\W*"
)


@dataclass
class CorpusPart:
    """A share of a corpus. Another process can read it by itself, unless it comes from a pipe."""

    source: TextSource
    split: str
    """"auto" is replaced by the chosen split once reading begins."""
    cleans: bool
    """Whether to remove what looks like markup or a licence, and to refuse a log."""

    @property
    def size(self) -> int:
        return self.source.size

    def blocks(self) -> Iterator[Block]:
        return (block() for block in self.lazy_blocks())

    def lazy_blocks(self) -> Iterator[LazyBlock]:
        source = self.source
        if isinstance(source, NltkFile) and source.is_tokenised:
            self.split = "tokens"
            yield from (list[Text](block).copy for block in in_batches(source.sentences()))
        elif isinstance(source, TextFile) and source.options.count_column is not None:
            batches, first = tee(source.counted_texts(self.cleans))
            usage = self._choose_split(paragraphs(texts) for texts, _ in first)[0]
            del first  # otherwise `tee` would keep every batch in memory
            yield from (partial(_split_counted, *batch, self.split, usage) for batch in batches)
        else:
            usage, chunks = self._choose_split(source.chunks(self.cleans))
            for passage in passages(chunks, self.split):
                yield partial(_split_passage, passage, self.split, usage)

    def _choose_split(self, chunks: Iterator[bytes]) -> tuple[Usage | None, Iterator[bytes]]:
        """Choose the split and learn abbreviations from the first chunks. Return all chunks."""
        if self.split in ("lines", "stanzas"):
            return None, chunks
        if isinstance(self.source, TextFile) and self.source.span:  # split as the whole file is
            whole = replace(self.source, span=None)
            return learn_usage(opening(whole.chunks(self.cleans), _OPENING)[0]), chunks
        text, chunks = opening(chunks, ENGLISH_SAMPLE)
        if self.split == "auto" or not is_english(text):
            text, chunks = opening(chunks, _OPENING)
        if self.split == "auto":
            self.split = self.source.usual_split or guess_split(text)
        return None if self.split == "lines" else learn_usage(text), chunks


def _split_passage(passage: bytes, split: str, usage: Usage | None) -> Block:
    if split == "lines":
        return passage
    if split != "stanzas" and len(passage) >= _WORTH_A_KERNEL:
        from ngram.corpus.fast_sentences import sentence_lines

        return sentence_lines(passage, split == "prose", usage)
    sentences = split_text(passage.decode(), split, usage)
    return list(sentences) if split == "stanzas" else "\n".join([*sentences, ""]).encode()


def _split_counted(texts: list[str], counts: list[int], split: str, usage: Usage | None) -> Block:
    if split == "lines" and not re.search("[\r\n]", "".join(texts)):
        return CountedBlock(texts, counts)
    parts = [list(split_text(unix_line_ends(text), split, usage)) for text in texts]
    each = map(repeat, counts, map(len, parts))
    return CountedBlock(chain.from_iterable(parts), chain.from_iterable(each))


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
        self._options = sources[0].options if sources else ReadOptions()
        self._told: set[str] = set()

    def __iter__(self) -> Iterator[Text]:
        return self.sentences()

    def __repr__(self) -> str:
        return f"<Corpus of {len(self._sources):,} file(s), split={self.split!r}>"

    @property
    def left_out(self) -> dict[str, list[str]]:
        """Each kind of text that was left out, such as a licence, and the files that had it."""
        totals, names = Counter[str](), dict[str, list[str]]()
        for source in self._sources:
            for what, number, _ in sorted(source.left_out):
                totals[what] += number
                if names.setdefault(what, [])[-1:] != [source.name]:
                    names[what].append(source.name)
        return {
            f"{n:,} {what}".replace("{s}", "s" * (n > 1)) if n else what: names[what]
            for what, n in totals.items()
        }

    def counted_by(self, column: str) -> "Corpus":
        """The same files for training, with each record counted as often as its column says."""
        if any(isinstance(source, NltkFile) for source in self._sources):
            raise NgramError(f"an NLTK corpus has no columns; drop {option('counts')}")
        other = copy(self)
        other._sources = [
            replace(source, options=replace(source.options, count_column=column))
            for source in self._sources
        ]
        return other

    def note_unused_counts(self) -> None:
        """Warn if the first table seems to say how often each of its texts came."""
        file = self._sources[0] if self._options.column and self._sources else None
        for name, value in file.first_fields().items() if isinstance(file, TextFile) else ():
            if _COUNT_NAME.fullmatch(name) and parse_count(str(value)) is not None:
                remedy = f"to count it as often as {name!r} says, give {option('counts', name)}"
                notify(f"Each row counts once; {remedy}.", logging.WARNING)
                return

    def note_left_out(self, found: Iterable[tuple[str, LeftOut]]) -> None:
        """Add what other processes left out, and report the numbers of records and files."""
        sources = {source.name: source for source in self._sources}
        for name, what in found:
            sources[name].left_out.add(what)
        for counted, names in self.left_out.items():
            if counted[0].isdigit() and counted not in self._told:
                self._told.add(counted)
                more = f" and {len(names) - 5:,} more" if names[5:] else ""
                is_loss = "damaged" in counted or "unreadable" in counted
                level = logging.WARNING if is_loss else logging.INFO
                notify(f"Left out {counted}: {', '.join(names[:5])}{more}.", level)

    def sentences(self, auto: str | None = None) -> Iterator[Text]:
        """Yield the sentences. `auto` is the split to use, in place of a guess, if none was set."""
        for block in self.lazy_blocks(auto):
            yield from sentences_in(block())

    def parts(self, auto: str | None = None) -> list[CorpusPart]:
        """The corpus in order, in shares of about 32 MB where its files can be cut."""
        shares = []
        for part in self._parts(auto, held_out=False):
            if part.split == "auto":
                next(part.lazy_blocks(), None)
            shares += [replace(part, source=share) for share in part.source.divided(part.split)]
        return shares

    def lazy_blocks(self, auto: str | None = None, held_out: bool = False) -> Iterator[LazyBlock]:
        """`held_out` text is to be scored, so it keeps what only looks like markup."""
        with self._reporting():
            for part in self._parts(auto, held_out):
                yield from part.lazy_blocks()

    def records(self) -> Iterator[Batch]:
        """Every line, blank ones too, or every record of a table. This uses up a pipe."""
        with self._reporting():
            for source in self._usable(TextFile.records):
                if isinstance(source, TextFile):
                    yield from source.records()
                    continue
                for block in map(sentences_in, CorpusPart(source, self.split, False).blocks()):
                    lines = (text if isinstance(text, str) else " ".join(text) for text in block)
                    yield Batch([Record(line, line) for line in lines], "text")

    def _parts(self, auto: str | None, held_out: bool) -> Iterator[CorpusPart]:
        # `auto` is "lines" only under the whitespace tokenizer, whose text is taken as it stands.
        cleans = not (held_out or auto == "lines" or self._options.verbatim)
        split = auto if auto and self.split == "auto" else self.split
        for source in self._usable(lambda file: file.chunks(cleans)):
            yield (part := CorpusPart(source, split, cleans))
            self.splits[source.name] = part.split

    def _usable(self, read: Callable[[TextFile], Iterator[object]]) -> list[TextSource]:
        """The sources to read. Each table's start is tried first, to report mistakes early."""
        options, errors = self._options, dict[str, Exception]()
        is_lenient = options.skip_bad or options.picks_records
        for file in self._regular_files() if options.skip_bad or self._sources[1:] else ():
            try:
                if options.skip_bad:
                    file.check_decodes()
                if is_lenient or file.named_format == "table":
                    next(read(file), None)
            except (NgramError, OSError) as error:
                if not (options.skip_bad or isinstance(error, NothingPicked)):
                    raise
                errors[file.name] = error
                is_other = isinstance(error, NothingPicked) and options.picks_records
                what = "file{s} with no such records" if is_other else "unreadable file{s}"
                file.left_out.add(LeftOut(what, 1))
        usable = [source for source in self._sources if source.name not in errors]
        if errors and not (usable and is_lenient):
            raise max(errors.values(), key=lambda error: getattr(error, "rank", -1))
        return usable

    def _regular_files(self) -> list[TextFile]:
        files = (source for source in self._sources if isinstance(source, TextFile))
        return [file for file in files if isinstance(file.place, Path)]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """After reading, report what was left out. On an encoding error, name every such file."""
        try:
            yield
        except NotDecodable as error:
            names = []
            for file in self._regular_files() if self._sources[1:] else ():
                try:
                    file.check_decodes()
                except (NgramError, OSError) as other:
                    names += [file.name] if isinstance(other, NotDecodable) else []
            if names:
                remedy = f"{option('skip_bad', True)} leaves out such files"
                error.within("", f". {remedy}, which are: {', '.join(names)}")
            raise
        self.note_left_out(())


def read(
    *paths: StrPath,
    split: str = "auto",
    column: str | None = None,
    pattern: str | re.Pattern[str] | None = None,
    where: Mapping[str, object] | None = None,
    encoding: str | None = None,
    verbatim: bool = False,
    skip_bad: bool = False,
) -> Corpus:
    """Open files, folders of them, "-" for standard input, or "nltk:brown", as a corpus.

    Args:
        split: What a sentence is: "lines", "paragraphs", "prose", "stanzas", or "auto" to choose
            among the first three for each file.
        column: Where the text is, in CSV, TSV, JSON, Parquet or other records.
        pattern: Each line that matches is a record of the groups, one of which is named "text".
        where: Read only the records whose fields have these values, or one of a list of them.
        encoding: The encoding of files that are not UTF-8 and have no byte-order mark.
        verbatim: Keep markup, licences, and the times in subtitles, chats and logs.
        skip_bad: Leave out damaged records and unreadable files, and count them in `left_out`.

    >>> story = ngram.read(ngram.example("harbour.txt"))
    >>> len(list(story)), list(story.splits.values())
    (437, ['prose'])
    >>> set(ngram.read(ngram.example("harbour.txt"), pattern="The (?P<text>grey) cat"))
    {'grey'}
    """
    one_of("split", split, ["auto", *SPLITTERS])
    if not paths or not all(isinstance(path, str | os.PathLike) and path != "" for path in paths):
        raise NgramError('read takes one or more paths, as in read("a.txt", "b/") or read(*paths)')
    if not isinstance(column, str | int | None):
        raise NgramError(f"{option('column')} must be one name, not {column!r:.60}")
    if not isinstance(where, Mapping | None):
        raise NgramError(f"give fields and values, as in {option('where', {'sender': 'Ann'})}")
    try:
        compiled = None if pattern is None else re.compile(pattern)
    except (re.error, TypeError) as error:
        raise NgramError(f"{option('pattern')} is not a regular expression ({error})") from None
    wanted = {str(name): list(map(str, listed(value))) for name, value in (where or {}).items()}
    field = None if column is None else str(column)
    options = ReadOptions(encoding, field, compiled, wanted, verbatim, skip_bad, split != "auto")
    sources: list[TextSource] = []
    files: list[StrPath] = []
    for path in paths:
        if isinstance(path, str) and path.startswith(NLTK_PREFIX):
            if pattern or where:
                raise NgramError(f"{path} has no records; name its files by their paths")
            sources += (replace(file, options=options) for file in named_files(path))
            continue
        for file in _files(path):
            is_regular = file != STANDARD_INPUT and Path(file).is_file()
            place = Path(file).absolute() if is_regular else Pipe(file)
            sources.append(TextFile(display_name(file), options, place))
            files.append(file)
    if encoding and len(files) > 1:
        refuse_mixed_encodings(files, encoding)
    return Corpus(sources, split, files)


def read_held_out(*paths: StrPath, **options: Any) -> Corpus:
    """Read text under the options of the training files, some of which are only for records."""
    corpus = read(*paths, **options)
    corpus._sources = [
        source.as_text_unless_records() if isinstance(source, TextFile) else source
        for source in corpus._sources
    ]
    return corpus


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
