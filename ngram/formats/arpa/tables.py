"""Gathering an ARPA file's n-grams, which come in any order and may lack prefixes, into tables."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.formats.arpa.lines import Entries
from ngram.formats.arpa.sections import Damage
from ngram.runtime.arrays import Float32s, Int32s, Int64s
from ngram.runtime.memory import return_freed_pages
from ngram.runtime.parallel import chunks, parallel_do
from ngram.store.access import ABSENT
from ngram.store.building.levels import Level, arrange, stack
from ngram.store.row_sums import fill_gaps
from ngram.store.tables import Tables
from ngram.tokens.vocabulary import BOS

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
        if len(lines) > 2:  # the blocks of text leave gaps, a fifth of their size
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
            raise Damage(again, f"this n-gram was already listed, on line {first}")
        self._levels.append(level)
        self._logprobs.append(self._gather(logprobs, sources))
        self._backoffs.append(backoffs[:0] if is_top else self._gather(backoffs, sources))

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
            fill_gaps(tables, self._threads)
        return tables

    def _locate(self, ngrams: Int32s) -> Int32s:
        places: Int32s = ngrams[0].copy()
        for level, words in zip(self._levels[1:], ngrams[1:], strict=False):
            places = level.locate(places, words)
        return places

    def _gather(self, values: Float32s, sources: Int32s) -> Float32s:
        gathered = np.empty_like(values)
        parallel_do(
            lambda part: values.take(sources[part], out=gathered[part], mode="clip"),
            chunks(slice(0, len(values))),
            self._threads,
        )
        return gathered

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
