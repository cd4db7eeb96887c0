"""Whatever a user passes as a corpus, as blocks of sentences.

In: a `Corpus`, an NLTK reader, or any iterable of sentences. Out: blocks of a few megabytes.
What is probably a mistake, such as a whole table or a list of file names, is refused.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice
from operator import length_hint
from typing import Any

from ngram.corpus.reading import Block, Corpus, LazyBlock, sentences_in
from ngram.corpus.sources import reader_files
from ngram.corpus.text import MAX_COUNT, MISSING, CountedBlock, Text, is_missing, is_reader
from ngram.errors import NgramError, option, whole_number
from ngram.io import files

# The most sentences in a block that is a list.
SENTENCES = 1 << 15
_FILE_NAME = re.compile(r"(?i)\S+\.(?:txt|csv|tsv|jsonl?|md|html|srt|vtt|parquet|gz|bz2|xz|zst)")
_PLAIN_TYPES = frozenset([str, list, tuple])


@dataclass
class _CountedSentences:
    sentences: Iterable[Text]
    counts: list[int]

    def __iter__(self) -> Iterator[Text]:
        return iter(self.sentences)

    def lazy_blocks(self, auto: str | None) -> Iterator[LazyBlock]:
        total = 0
        for block in (sentences_in(lazy()) for lazy in lazy_blocks(self.sentences, auto)):
            counts, total = self.counts[total : total + len(block)], total + len(block)
            yield partial(CountedBlock, compress(block, counts), filter(None, counts))
        if total != len(self.counts):
            raise NgramError(
                f"{option('counts')} has {len(self.counts):,} numbers for {total:,} sentences; "
                "give one for each"
            )


def with_counts(corpus: Iterable[Text], counts: Iterable[int] | str | None) -> Iterable[Text]:
    """A corpus whose blocks have counts: those listed, or those in the column of that name."""
    if counts is None:
        if isinstance(corpus, Corpus):
            corpus.note_unused_counts()
        return corpus
    if isinstance(counts, str) and isinstance(corpus, Corpus):
        return corpus.counted_by(counts)
    if isinstance(counts, str | bytes | Mapping | Set) or not isinstance(counts, Iterable):
        raise NgramError(
            f"{option('counts')} must be a list with a number for each sentence, or the name of "
            f"a column of ngram.read(...), not {counts!r:.60}"
        )
    return _CountedSentences(corpus, checked_counts(counts))


def checked_counts(counts: Any) -> list[int]:
    # NumPy and pandas have the first method, and Arrow the second.
    as_list = getattr(counts, "tolist", None) or getattr(counts, "to_pylist", None)
    listed = list(as_list() if as_list else counts)
    if {*map(type, listed)} == {int} and min(listed) >= 0 and max(listed) <= MAX_COUNT:
        return listed  # the usual case, kept quick
    return [whole_number("a count", count, 0, MAX_COUNT) for count in listed]


def blocks(corpus: Iterable[Text], auto: str | None = None) -> Iterator[Block]:
    """Check a corpus that is to be scored, and cut it up. No sentence of a list is dropped.

    A missing one, such as None or NaN, becomes `MISSING`.
    """
    return (block() for block in lazy_blocks(corpus, auto, held_out=True))


def lazy_blocks(
    corpus: Iterable[Text], auto: str | None = None, held_out: bool = False
) -> Iterator[LazyBlock]:
    if isinstance(corpus, _CountedSentences):
        return corpus.lazy_blocks(auto)
    if is_reader(corpus):
        corpus = Corpus(reader_files(corpus), "auto")
    if isinstance(corpus, Corpus):
        return corpus.lazy_blocks(auto, held_out)
    gathered = _gathered(checked_sentences(corpus))
    return (partial(list, block) for block in (gathered if held_out else map(not_paths, gathered)))


def not_paths(texts: list[Text]) -> list[Text]:
    """Refuse a list of files in place of their text."""
    if not all(map(_is_path, texts[:100])):
        return texts
    raise NgramError(f"{texts[0]!r:.60} is a file's name, not a sentence; pass ngram.read(*names)")


def _is_path(text: Text) -> bool:
    if not isinstance(text, str):
        return isinstance(text, os.PathLike)
    if text.endswith((".", "?", "!", '"', "'")) and " " in text:
        return False  # looking on the disk takes longer than scoring a sentence
    # A bare word is a sentence, even if some folder has that name.
    is_folder = not {"/", os.sep}.isdisjoint(text[1:]) and os.path.isdir(text)  # noqa: PTH112
    return bool(_FILE_NAME.fullmatch(text) or os.path.isfile(text) or is_folder)  # noqa: PTH113


def checked_sentences(corpus: Any) -> Iterator[Text]:
    if isinstance(corpus, Mapping) or hasattr(corpus, "columns") or hasattr(corpus, "column_names"):
        raise NgramError(
            f"a {type(corpus).__name__} is not a corpus: "
            'pass the column that holds the text, as in table["text"], with any counts as '
            f"{option('counts')}; ngram.from_counts takes a mapping of phrases to counts"
        )
    if isinstance(corpus, str | bytes | os.PathLike) or not isinstance(corpus, Iterable):
        raise NgramError(
            f"expected a corpus, not {corpus!r:.60}: "
            "use ngram.read(path) for a file, or [text] for one sentence"
        )
    if type(corpus).__module__.startswith("nltk.") and _are_single_words(corpus):
        raise NgramError("these are words, not sentences; pass the NLTK corpus, or its sents()")
    if getattr(corpus, "ndim", 1) == 2:  # a table's values, or else rows of tokens
        rows: Any = corpus
        if rows.shape[1] == 1:
            corpus = rows[:, 0]
        elif any(" " in str(cell).strip() for cell in rows[:100].flat):
            raise NgramError("this array has several texts in a row; pass a column, as in a[:, 0]")
    if hasattr(corpus, "to_pylist"):  # an Arrow column
        return (cell.as_py() for cell in corpus)
    if isinstance(corpus, Sequence):
        return iter(corpus)
    # A generator may refill one list for every sentence, so each is copied as it comes.
    return (tuple(text) if isinstance(text, list) else text for text in corpus)


def _are_single_words(view: Iterable[object]) -> bool:
    first = list(islice(view, 50))
    return len(first) > 1 and all(isinstance(text, str) and " " not in text for text in first)


def _gathered(sentences: Iterator[Text]) -> Iterator[list[Text]]:
    block: list[Text] = []
    size = 0
    while some := list(islice(sentences, min(256, SENTENCES))):
        if not _PLAIN_TYPES.issuperset(map(type, some)):
            some = [MISSING if is_missing(text) else text for text in some]
        block += some
        size += sum(map(length_hint, some))
        if len(block) >= SENTENCES or size >= files.BLOCK:
            yield block
            block, size = [], 0
    if block:
        yield block
