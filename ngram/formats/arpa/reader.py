"""Reading an ARPA file into a model.

`read_arpa` takes the comments, the header and then each section in turn. `TableBuilder` gathers the
n-grams, which come in any order and may lack prefixes, into tables. Memory is allocated for the
lines that arrive, never for the sizes that the header claims.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ngram.errors import NgramError, notify, option
from ngram.formats.arpa.conventions import (
    DEFAULT_TOKENIZER,
    LN_10,
    MAX_BACKOFF,
    SETTINGS,
    Comments,
    unescape,
    without_refunds,
)
from ngram.formats.arpa.lines import BadLine, Entries, LineRange, Sections, Unigrams, parse
from ngram.formats.model_file import MALFORMED
from ngram.io.escapes import printable
from ngram.runtime.arrays import Float32s, Int32s, Int64s
from ngram.runtime.memory import return_freed_pages
from ngram.runtime.workspace import parallel_map
from ngram.smoothing.backoff import charged
from ngram.store.access import ABSENT
from ngram.store.building.levels import MAX_ENTRIES, Level, arrange, stack
from ngram.store.building.subsets import fill_gaps
from ngram.store.contents import Contents
from ngram.store.tables import IMPORTED, STUPID_BACKOFF, Smoothing, Tables
from ngram.store.trie import MAX_ORDER
from ngram.tokens.tokenizer import NEWLINE, Tokenizer
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, Vocabulary, choose_vocabulary

# The most bytes allowed above \data\, not counting our own settings.
MAX_PREAMBLE = 1 << 20
# Scripts that edit a file may write its counts as floats, such as 5.0 or 1.2e+06.
_SIZE = re.compile(r"ngram\s*(\d{1,30})\s*=\s*(\d{1,30}(?:\.\d{0,30})?(?:e\+?\d\d?)?)", re.I | re.A)
# What KenLM gives a marker that the file lacks.
_ABSENT_LOGPROB = -100 * LN_10
# The arrays of a level grow by this factor when they are full.
_GROWTH = 16


class Placed(NamedTuple):
    """Some lines of a section, each with the place of its prefix in the level below."""

    parents: Int32s
    words: Int32s
    logprobs: Float32s
    backoffs: Float32s
    orphans: Int32s
    """The prefixes that are ABSENT, one a column."""
    lines: Sequence[int] | Int64s


class TableBuilder:
    def __init__(self, logprobs: Float32s, backoffs: Float32s, threads: int) -> None:
        self._levels = [Level.of_words(len(logprobs))]
        self._logprobs, self._backoffs = [logprobs], [backoffs]
        self._threads, self._has_gaps = threads, False
        self.listed_bos = float(logprobs[BOS])

    def place(self, entries: Entries) -> Placed:
        """Look up the prefixes of the next level's n-grams. Any thread may call this."""
        words, logprobs, backoffs, lines = entries
        parents = self._locate(words[:-1])
        orphans = words[:-1, np.flatnonzero(parents == ABSENT)]
        return Placed(parents, words[-1], logprobs, backoffs, orphans, lines)

    def add_level(self, parts: Iterable[Placed], claimed: int, is_top: bool) -> None:
        """The parts must hold `claimed` n-grams, or raise an error before they hold more."""
        parents, words = np.empty((2, 0), np.int32)
        logprobs, backoffs = np.empty((2, 0), np.float32)
        unplaced, lines, size = [np.empty((len(self._levels), 0), np.int32)], [], 0
        for part in parts:
            span = slice(size, size := size + len(part.lines))
            if size > len(words):  # grow as lines arrive, since the header may be wrong
                parents, words, logprobs, backoffs = (
                    _grown(array[: span.start], min(claimed, _GROWTH * size))
                    for array in (parents, words, logprobs, backoffs)
                )
            parents[span], words[span], logprobs[span] = part.parents, part.words, part.logprobs
            if not is_top:
                backoffs[span] = part.backoffs
            unplaced.append(part.orphans)
            lines.append(part.lines)
        if len(lines) > 2:  # parsing fragments the heap, by a fifth of the size of the text
            return_freed_pages()
        orphans = np.hstack(unplaced)
        if orphans.size:
            is_orphan = parents == ABSENT
            inserted = self._insert(orphans)
            parents += inserted.searchsorted(parents, side="right")
            parents[is_orphan] = self._locate(orphans)
        level, sources = arrange(parents, words, len(self._levels[-1]), self._threads)
        del parents, words
        if len(repeats := np.flatnonzero(~level.firsts())):
            repeat = repeats[sources[repeats].argmin()]
            first, again = (
                next(islice(chain(*lines), sources[i], None)) for i in (repeat - 1, repeat)
            )
            raise BadLine(again, f"this n-gram was already listed, on line {first}")
        self._levels.append(level)
        self._logprobs.append(logprobs[sources])
        self._backoffs.append(backoffs[:0] if is_top else backoffs[sources])

    def finish(self, may_be_unigram: bool) -> Tables:
        lacks_bigrams = len(self._levels) == 2 and not len(self._levels[1])
        if may_be_unigram and lacks_bigrams and not self._backoffs[0].any():
            del self._levels[1], self._backoffs[1]  # a unigram model, as written for KenLM
        logprobs = np.concatenate([[0], *self._logprobs], dtype=np.float32)
        backoffs = np.concatenate([[0], *self._backoffs[:-1]], dtype=np.float32)
        self._logprobs = self._backoffs = []
        tables = Tables(stack(self._levels, self._threads), logprobs, backoffs)
        logprobs[tables.trie.words_of(slice(None)) == BOS] = -np.inf
        if self._has_gaps:
            fill_gaps(tables, logprobs, self._threads)
        return tables

    def _locate(self, ngrams: Int32s) -> Int32s:
        places: Int32s = ngrams[0].copy()
        for level, words in zip(self._levels[1:], ngrams[1:], strict=False):
            places = level.locate(places, words)
        return places

    def _insert(self, ngrams: Int32s) -> Int64s:
        """Add these n-grams and their prefixes. Return the old places that the longest went before.

        Their probabilities are left as NaN, to be filled in once there are links to back off by.
        """
        self._has_gaps, places = True, ngrams[0]
        for k in range(1, len(ngrams)):
            self._levels[k], before = self._levels[k].with_ngrams(places, ngrams[k])
            places = self._levels[k].locate(places, ngrams[k])
            self._logprobs[k] = np.insert(self._logprobs[k], before, np.nan)
            self._backoffs[k] = np.insert(self._backoffs[k], before, 0)
            if k + 1 < len(self._levels):
                self._levels[k + 1] = self._levels[k + 1].with_empty_rows(before)
        return before


def _grown(array: NDArray[Any], size: int) -> NDArray[Any]:
    grown = np.empty(size, array.dtype)
    grown[: len(array)] = array
    return grown


class _HeaderLine(NamedTuple):
    k: int
    size: int
    line: int


class _Words(NamedTuple):
    spellings: list[bytes]
    values: Float32s
    """The log-probabilities, above the back-offs."""
    lines: Sequence[int] | Int64s


_Part = TypeVar("_Part", _Words, Placed)


def read_arpa(
    chunks: Iterable[bytes],
    name: str,
    named: Tokenizer | None,
    lowercase: bool,
    threads: int,
    as_written: bool,
) -> Contents:
    """Read the file from its chunks, which are UTF-8 with "\\n" line ends.

    `named` and `lowercase` are what the user asked for, in place of what the file records. With
    `as_written`, the numbers of stupid back-off stay as other toolkits take them.
    """
    sections = Sections(chunks)
    preamble = _preamble(sections, name)
    try:
        comments = Comments.read(preamble)
    except MALFORMED:
        raise NgramError(
            f"{name} has damaged `{SETTINGS.strip()}` lines; get a fresh copy, or delete them and "
            f"give {option('tokenizer')}"
        ) from None
    if {"iARPA", "qARPA"}.intersection(preamble):
        raise NgramError(
            f"{name} is one of IRSTLM's own formats, whose numbers are not ARPA's; "
            "convert it with `compile-lm --text=yes`"
        )
    try:
        claims = _header(sections)
        parts = _section(sections, claims[0], _words, threads)
        vocabulary, unigrams, builder = _unigrams(parts, comments.is_escaped, name, threads)

        def place(k: int, run: LineRange) -> Placed:
            return builder.place(parse(run, k, unigrams))

        for claim in claims[1:]:
            placed = _section(sections, claim, partial(place, claim.k), threads)
            builder.add_level(placed, claim.size, is_top=claim.k == len(claims))
        _ending(sections)
    except BadLine as fault:
        raise NgramError(f"{name}, {fault}; correct that, or get a fresh copy") from None
    tables = builder.finish(may_be_unigram=comments.charged_order < 2)
    if tables.ceiling() > MAX_BACKOFF * LN_10:
        raise NgramError(
            f"{name} has back-offs that add up, over its orders, past the limit of {MAX_BACKOFF}; "
            "correct the largest, or get a fresh copy"
        )
    is_stupid = comments.is_stupid_backoff and not as_written
    if is_stupid:
        tables = without_refunds(tables) if comments.charged_order else charged(tables)
    vocabulary.folded = comments.folded
    smoothing = Smoothing(STUPID_BACKOFF if is_stupid else IMPORTED)
    tokenizer = _tokenizer(comments, named, lowercase, vocabulary)
    contents = Contents(tokenizer, vocabulary, smoothing, tables, counts=None, fingerprints=None)
    return replace(contents, listed_bos=builder.listed_bos, blocklist=comments.blocklist)


def _tokenizer(
    comments: Comments, named: Tokenizer | None, lowercase: bool, vocabulary: Vocabulary
) -> Tokenizer:
    """The file's own tokenizer and settings, unless the user names a different one."""
    recorded = comments.tokenizer
    if recorded is not None and (named is None or named.name == recorded.name):
        definition = (named or recorded).definition
        return replace(recorded, lowercase=recorded.lowercase or lowercase, definition=definition)
    chosen = foreign_tokenizer(named, lowercase)
    # Version 0.2 recorded no tokenizer, but only a model of stanzas has a line break as a token.
    has_stanzas = chosen.name == "words" and comments.is_escaped and NEWLINE in vocabulary
    return replace(chosen, newlines=has_stanzas)


def foreign_tokenizer(named: Tokenizer | None, lowercase: bool) -> Tokenizer:
    """For a file that records none."""
    chosen = named or DEFAULT_TOKENIZER
    if chosen.name == "sp":  # another toolkit counted the pieces just as spm_encode wrote them
        chosen = replace(chosen, revision=1)
    return replace(chosen, lowercase=lowercase)


def _preamble(sections: Sections, name: str) -> list[str]:
    """The lines above \\data\\."""
    lines: list[str] = []
    size = 0
    try:
        while sections.heading != "\\data\\":
            for run in sections.body():
                found = [text for _, text in run.lines()]
                size += run.stop - run.start + 100
                size -= sum(len(text) + 1 for text in found if text.startswith(SETTINGS))
                if size > MAX_PREAMBLE:
                    raise _not_arpa(name, "it has no \\data\\ line in its first megabyte")
                lines += found
            if sections.heading is None:
                raise _not_arpa(name, "it has no \\data\\ line")
    except BadLine as fault:
        raise _not_arpa(name, str(fault)) from None
    return lines


def _not_arpa(name: str, fault: str) -> NgramError:
    return NgramError(
        f"{name} is not an ngram model or an ARPA file, or is damaged ({fault}); "
        "make a model with `ngram train`"
    )


def _header(sections: Sections) -> list[_HeaderLine]:
    claims: list[_HeaderLine] = []
    for line, text in _without_comments(sections):
        k = len(claims) + 1
        if not (found := _SIZE.fullmatch(text)) or int(found[1]) != k or float(found[2]) % 1:
            raise BadLine(line, f"expected `ngram {k}=COUNT` or `\\1-grams:`, not {text!r:.60}")
        claims.append(_HeaderLine(k, int(float(found[2])), line))
        if k > MAX_ORDER:
            raise BadLine(line, f"the order is over the limit of {MAX_ORDER}")
        if sum(claim.size for claim in claims) > MAX_ENTRIES:
            raise BadLine(line, f"the header claims more than the limit of {MAX_ENTRIES:,} n-grams")
    if not claims or not claims[0].size:
        raise BadLine(claims[0].line if claims else sections.line, "the header lists no 1-grams")
    return claims


def _without_comments(sections: Sections) -> Iterator[tuple[int, str]]:
    for run in sections.body():
        yield from ((line, text) for line, text in run.lines() if not text.startswith("#"))


def _expect(sections: Sections, heading: str) -> None:
    if sections.heading is None:
        raise BadLine(sections.line, f"the file ends before {heading}, so it was cut short")
    if sections.heading != heading:
        shown = printable(sections.heading[:60])
        raise BadLine(sections.line, f"expected {heading}, not {shown}")


def _section(
    sections: Sections, claim: _HeaderLine, work: Callable[[LineRange], _Part], threads: int
) -> Iterator[_Part]:
    heading = f"\\{claim.k}-grams:"
    if not claim.size and sections.heading != heading:
        return
    _expect(sections, heading)
    size, promise = 0, f"the {claim.size:,} that the header gives on line {claim.line}"
    for part in parallel_map(work, sections.body(), threads):
        if size + len(part.lines) > claim.size:
            raise BadLine(
                part.lines[claim.size - size], f"there are more {claim.k}-grams than {promise}"
            )
        size += len(part.lines)
        yield part
    if size < claim.size:
        what = "the section ends" if sections.heading else "the file is cut short"
        raise BadLine(sections.line, f"{what} after {size:,} {claim.k}-grams of {promise}")


def _ending(sections: Sections) -> None:
    _expect(sections, "\\end\\")
    # Reading to the end also verifies a compressed file's checksum.
    line, _ = next(_without_comments(sections), (0, ""))
    if line or sections.heading is not None:
        raise BadLine(line or sections.line, "the file goes on after \\end\\")


def _words(run: LineRange) -> _Words:
    entries = parse(run, 1, Unigrams.of({}))
    spans = zip(*entries.words.tolist(), strict=True)
    spellings = [run.block[start:stop] for start, stop in spans]
    return _Words(spellings, np.array([entries.logprobs, entries.backoffs]), entries.lines)


def _unigrams(
    section: Iterable[_Words], is_escaped: bool, name: str, threads: int
) -> tuple[Vocabulary, Unigrams, TableBuilder]:
    """Put the words in order of probability, which is as near as ARPA comes to their counts."""
    parts = list(section)
    spellings = [spelling for part in parts for spelling in part.spellings]
    tokens = list(map(bytes.decode, spellings))
    if is_escaped:
        tokens = list(map(unescape, tokens))
    lines: dict[str, int] = {}
    for token, line in zip(tokens, (line for part in parts for line in part.lines), strict=True):
        if lines.setdefault(token, line) != line and token not in MARKERS[BOS:]:
            raise BadLine(line, f"{token!r:.60} was already listed, on line {lines[token]}")

    # Some toolkits write the markers in capitals.
    spelled = [marker if marker in lines else marker.upper() for marker in MARKERS]
    numbers = {marker: column for column, marker in enumerate(spelled)}
    if spelled[EOS] not in lines:
        notify(f"{name} has no </s>, so score with {option('eos', False)}.", logging.WARNING)
    listed = [numbers.setdefault(token, len(numbers)) for token in tokens]
    values = np.zeros((2, len(numbers)), np.float32)
    values[0] = _ABSENT_LOGPROB
    # A popular script adds a second </s> to ARPA files. As in KenLM, the first one counts.
    distinct, firsts = np.unique(listed, return_index=True)
    values[:, distinct] = np.hstack([part.values for part in parts])[:, firsts]

    words = [*MARKERS, *list(numbers)[len(MARKERS) :]]
    ranks = np.unique(values[0], return_inverse=True)[1]
    vocabulary, columns = choose_vocabulary(words, ranks, np.ones(len(words), np.bool_))
    logprobs, backoffs = values[:, columns.argsort()]
    markers = {marker.encode(): column for column, marker in enumerate(MARKERS)}
    unigrams = Unigrams.of(markers | dict(zip(spellings, columns[listed].tolist(), strict=True)))
    return vocabulary, unigrams, TableBuilder(logprobs, backoffs, threads)
