"""Building a trie, level by level, from n-grams that come in any order.

Every prefix must be present, but a suffix need not be. An n-gram's *place* is its number within
its level.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Int32s, Int64s, Integers
from ngram.runtime.jit import lean_kernel, prefetch
from ngram.runtime.parallel import parallel_do, row_chunks
from ngram.runtime.sorting import LOW_HALF, sort_rows
from ngram.store.access import ABSENT
from ngram.store.building.links import Unlinked, link_in_memory, searchable
from ngram.store.lookup import find_entries
from ngram.store.trie import ROOT, Trie

MAX_ENTRIES = 2_000_000_000
_AHEAD = 32


class Level:
    """The k-grams as a CSR matrix, whose rows are the places of the level below."""

    def __init__(self, starts: Integers, words: Int32s) -> None:
        self._matrix = searchable(starts.astype(np.int32, copy=False), words)
        self._starts, self._words = self._matrix.first[1:], self._matrix.words

    @classmethod
    def of_words(cls, width: int) -> "Level":
        return cls(np.array([0, width]), np.arange(width, dtype=np.int32))

    def __len__(self) -> int:
        return len(self._words)

    def locate(self, rows: Int32s, words: Int32s) -> Int32s:
        """The place of each word in its row; ABSENT if it is not there or the row is ABSENT."""
        if not len(self):
            return np.full(len(rows), ABSENT, np.int32)
        return find_entries(self._matrix, rows + (rows != ABSENT), words).astype(np.int32)

    def firsts(self) -> Flags:
        """Which n-grams do not repeat the one before them."""
        differs = np.ones(len(self) + 1, np.bool_)
        np.not_equal(self._words[1:], self._words[:-1], out=differs[1:-1])
        differs[self._starts] = True
        return differs[:-1]

    def select(self, kept: Flags) -> "Level":
        before = np.zeros(len(kept) + 1, np.int32)
        np.cumsum(kept, out=before[1:])
        return Level(before[self._starts], self._words[kept])

    def with_ngrams(self, rows: Int32s, words: Int32s) -> tuple["Level", Int64s]:
        """Add those that are absent. Also return the old place that each new one went before."""
        absent = self.locate(rows, words) == ABSENT
        new = np.unique(rows[absent].astype(np.int64) << 32 | words[absent])
        all_rows = np.arange(len(self._starts))
        before = (all_rows[:-1].repeat(np.diff(self._starts)) << 32 | self._words).searchsorted(new)
        starts = self._starts + (new >> 32).searchsorted(all_rows)
        return Level(starts, np.insert(self._words, before, new & LOW_HALF)), before

    def with_empty_rows(self, before: Int64s) -> "Level":
        return Level(np.insert(self._starts, before, self._starts[before]), self._words)


def check_entries(size: int) -> None:
    if size > MAX_ENTRIES:
        raise NgramError(
            f"this would make {size:,} n-grams, and the limit for importing, merging, mixing or "
            f"pruning is {MAX_ENTRIES:,}; use smaller models"
        )


def arrange(parents: Int32s, words: Int32s, rows: int, threads: int) -> tuple[Level, Int32s]:
    """Sort n-grams into a level, repeats side by side. Also return where each came from."""
    check_entries(len(words))
    starts, keys = np.zeros(rows + 2, np.int32), np.empty(len(words), np.int64)
    _bucket(parents, words, starts, keys)
    in_order, sources = np.empty_like(words), np.empty_like(words)

    def sort(part: slice) -> None:
        bounds = starts[part.start : part.stop + 1]
        sort_rows(keys, bounds[:-1], np.diff(bounds))
        span = slice(bounds[0], bounds[-1])
        in_order[span], sources[span] = keys[span] >> 32, keys[span] & LOW_HALF

    parallel_do(sort, row_chunks(starts, slice(0, rows)), threads)
    keys = keys[:0].copy()  # frees them before the level takes its own memory
    return Level(starts[:-1], in_order), sources


def stack(levels: Sequence[Level], threads: int) -> Trie:
    """Join the levels, from the unigrams up, and link each entry to its suffix."""
    bounds = [0, *accumulate(map(len, levels), initial=1)]
    check_entries(bounds[-1])
    words = np.concatenate([[ROOT], *(level._words for level in levels)], dtype=np.int32)
    first, links = np.empty(bounds[-2] + 1, np.int32), np.empty(len(words), np.int32)
    for k, level in enumerate(levels):
        np.add(level._starts, bounds[k + 1], out=first[bounds[k] : bounds[k + 1] + 1])
    return link_in_memory(Unlinked(np.array(bounds, np.int64), words, links, first), threads)


@lean_kernel
def _bucket(parents: Int32s, words: Int32s, starts: Int32s, keys: Int64s) -> None:
    """A counting sort. starts[row + 1] runs from the row's start to its end as it is filled."""
    last = len(parents) - 1
    for i in range(len(parents)):
        prefetch(starts, parents[min(i + _AHEAD, last)] + 2)
        starts[parents[i] + 2] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    for i in range(len(parents)):
        prefetch(starts, parents[min(i + 2 * _AHEAD, last)] + 1)
        prefetch(keys, starts[parents[min(i + _AHEAD, last)] + 1])
        keys[starts[parents[i] + 1]] = np.int64(words[i]) << 32 | i
        starts[parents[i] + 1] += 1
