"""Building a trie, level by level, from n-grams that come in any order.

Every prefix must be present, but a suffix need not be: a link leads to the longest one that is.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Int32s, Int64s, frozen
from ngram.runtime.jit import lean_kernel, prefetch
from ngram.runtime.parallel import parallel_do, row_chunks
from ngram.runtime.sorting import LOW_HALF, sort_rows
from ngram.store.trie import ROOT, Trie

MAX_ENTRIES = 2_000_000_000
MISSING = -1
_LANES, _AHEAD = 256, 32


class Level(NamedTuple):
    """The k-grams as a CSR matrix, whose rows are the places of the level below."""

    starts: Int32s
    words: Int32s

    @classmethod
    def of_words(cls, width: int) -> "Level":
        return cls(np.array([0, width], np.int32), np.arange(width, dtype=np.int32))

    @classmethod
    def of_trie(cls, trie: Trie, k: int) -> "Level":
        rows, entries = trie.level(k - 1), trie.level(k)
        return cls(trie.first[rows.start : rows.stop + 1] - entries.start, trie.words[entries])

    def parents(self) -> Int32s:
        return np.arange(len(self.starts) - 1, dtype=np.int32).repeat(np.diff(self.starts))

    def locate(self, rows: Int32s, words: Int32s) -> Int32s:
        """The place of each word in its row, or MISSING, as it is for a row that is MISSING."""
        places = rows.astype(np.int32)
        _locate(self.starts, self.words, words, places, np.empty((2, _LANES), np.int64))
        return places

    def firsts(self) -> Flags:
        """Which entries do not repeat the one before them."""
        differs = np.ones(len(self.words) + 1, np.bool_)
        np.not_equal(self.words[1:], self.words[:-1], out=differs[1:-1])
        differs[self.starts] = True
        return differs[:-1]

    def select(self, kept: Flags) -> "Level":
        before = np.zeros(len(kept) + 1, np.int32)
        np.cumsum(kept, out=before[1:])
        return Level(before[self.starts], self.words[kept])


def check_entries(size: int) -> None:
    if size > MAX_ENTRIES:
        raise NgramError(
            f"this would make {size:,} n-grams, and the limit for importing, merging, mixing or "
            f"pruning is {MAX_ENTRIES:,}; use smaller models"
        )


def arrange(parents: Int32s, words: Int32s, rows: int, threads: int) -> tuple[Level, Int32s]:
    """Sort n-grams into a level, repeats side by side. Also return where each entry came from."""
    check_entries(len(words))
    starts, keys = np.zeros(rows + 2, np.int32), np.empty(len(words), np.int64)
    _bucket(parents, words, starts, keys)
    level, sources = Level(starts[:-1], np.empty_like(words)), np.empty_like(words)

    def sort(part: slice) -> None:
        bounds = starts[part.start : part.stop + 1]
        sort_rows(keys, bounds[:-1], np.diff(bounds))
        span = slice(bounds[0], bounds[-1])
        level.words[span], sources[span] = keys[span] >> 32, keys[span] & LOW_HALF

    parallel_do(sort, row_chunks(starts, slice(0, rows)), threads)
    return level, sources


def stack(levels: Sequence[Level], threads: int) -> Trie:
    """Join the levels, from the unigrams up, and link each entry to its suffix."""
    bounds = [0, *accumulate((len(level.words) for level in levels), initial=1)]
    check_entries(bounds[-1])
    words = np.concatenate([[ROOT], *(level.words for level in levels)], dtype=np.int32)
    first, links = np.empty(bounds[-2] + 1, np.int32), np.zeros(len(words), np.int32)
    for k, level in enumerate(levels):
        np.add(level.starts, bounds[k + 1], out=first[bounds[k] : bounds[k + 1] + 1])
    trie = Trie(np.array(bounds, np.int64), words, links, first)
    whole = Level(first, words)

    def link(rows: slice) -> None:
        entries = trie.entries(rows)
        shorter = links[rows].repeat(np.diff(first[rows.start : rows.stop + 1]))
        wanted, found = words[entries], links[entries]
        found[:] = whole.locate(shorter, wanted)
        pending = np.flatnonzero(found == MISSING)
        while len(pending):
            shorter[pending] = links[shorter[pending]]
            found[pending] = whole.locate(shorter[pending], wanted[pending])
            pending = pending[found[pending] == MISSING]

    for k in range(1, trie.order):
        parallel_do(link, row_chunks(first, trie.level(k)), threads)
    return Trie._make(map(frozen, trie))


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


@lean_kernel
def _locate(starts: Int32s, words: Int32s, wanted: Int32s, places: Int32s, scratch: Int64s) -> None:
    """Turn rows into places. Many searches advance together, so their reads from memory overlap."""
    size, queue = scratch[0], scratch[1]
    for base in range(0, len(places), _LANES):
        low, word = places[base : base + _LANES], wanted[base : base + _LANES]
        for row in low:
            prefetch(starts, row)
        searching = 0
        for lane in range(len(low)):
            row = low[lane]
            size[lane] = 0 if row == MISSING else starts[row + 1] - starts[row]
            low[lane] = starts[max(row, 0)]
            prefetch(words, low[lane] + (size[lane] >> 1))
            queue[searching] = lane
            searching += size[lane] > 1
        while searching:
            waiting, searching = searching, 0
            for i in range(waiting):
                at = np.uint64(queue[i])
                half = size[at] >> 1
                low[at] += half * (words[np.uint64(low[at] + half)] <= word[at])
                size[at] -= half
                prefetch(words, low[at] + (size[at] >> 1))
                queue[searching] = at
                searching += size[at] > 1
        for lane in range(len(low)):
            if not size[lane] or words[low[lane]] != word[lane]:
                low[lane] = MISSING
