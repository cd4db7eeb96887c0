"""Building a trie from n-grams in any order, or as the union of other tries.

`arrange` sorts the n-grams of one length into a `Level`, and `stack` joins the levels into a trie.
Every prefix must be present, but a suffix need not be. An n-gram's *place* is its number within its
level.

The last step links each n-gram to its suffix: that of "h w" is w, in the row of h's suffix. Pruning
and counting on disk use that step too.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.algorithms import LOW_HALF, sort_rows
from ngram.runtime.arrays import Flags, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import AHEAD, ahead, lean_kernel, prefetch
from ngram.runtime.workspace import (
    Pass,
    Sliceable,
    Spill,
    Workspace,
    finished,
    parallel_do,
    row_chunks,
)
from ngram.store.access import ABSENT, find_entries
from ngram.store.trie import ROOT, RowTask, Trie, row_tasks

MAX_ENTRIES = 2_000_000_000


class Level:
    """The k-grams as a CSR matrix, whose rows are the places of the level below."""

    def __init__(self, starts: Integers, words: Int32s) -> None:
        # Its rows are rows 1, 2 and so on of a trie that has nothing else, for `find_entries`.
        first = np.insert(starts.astype(np.int32, copy=False), 0, 0)
        self._matrix = Trie._make(map(frozen, (np.empty(0, np.int64), words[:], first[:0], first)))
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
    bounds = np.cumsum([0, 1, *map(len, levels)], dtype=np.int64)
    check_entries(int(bounds[-1]))
    words = np.concatenate([[ROOT], *(level._words for level in levels)], dtype=np.int32)
    first, links = np.empty(bounds[-2] + 1, np.int32), np.empty(len(words), np.int32)
    for k, level in enumerate(levels):
        np.add(level._starts, bounds[k + 1], out=first[bounds[k] : bounds[k + 1] + 1])
    link(bounds, words, links, first, Workspace(threads))
    return Trie._make(map(frozen, (bounds, words, links, first)))


@lean_kernel
def _bucket(parents: Int32s, words: Int32s, starts: Int32s, keys: Int64s) -> None:
    """A counting sort. starts[row + 1] runs from the row's start to its end as it is filled."""
    for i in range(len(parents)):
        prefetch(starts, ahead(parents, i) + 2)
        starts[parents[i] + 2] += 1
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    for i in range(len(parents)):
        prefetch(starts, ahead(parents, i + AHEAD) + 1)
        prefetch(keys, starts[ahead(parents, i) + 1])
        keys[starts[parents[i] + 1]] = np.int64(words[i]) << 32 | i
        starts[parents[i] + 1] += 1


def union(
    tries: Sequence[Trie], columns: Sequence[Int32s], width: int, threads: int
) -> tuple[Trie, list[Int32s]]:
    """Return the trie of all their n-grams, and for each of them the new entry of every old one.

    `columns` has, for each trie, the new column of each of its words.
    """
    check_entries(max(trie.size for trie in tries))
    levels = [Level.of_words(width)]
    # Places within a level until the last loop, which makes them entries.
    moved = [np.zeros(trie.size, np.int32) for trie in tries]
    for trie, places, column in zip(tries, moved, columns, strict=True):
        places[trie.level(1)] = column
    for k in range(2, max(trie.order for trie in tries) + 1):
        deep = [each for each in zip(tries, moved, columns, strict=True) if each[0].order >= k]
        parents = [places[trie.parents(k)] for trie, places, _ in deep]
        words = [column[trie.words[trie.level(k)]] for trie, _, column in deep]
        rows = len(levels[-1])
        level, sources = arrange(np.concatenate(parents), np.concatenate(words), rows, threads)
        firsts = level.firsts()
        levels.append(level.select(firsts))
        found = np.empty_like(sources)
        found[sources] = np.cumsum(firsts, dtype=np.int32) - 1
        for (trie, places, _), size in zip(deep, map(len, words), strict=True):
            places[trie.level(k)], found = found[:size], found[size:]
    whole = stack(levels, threads)
    for trie, places in zip(tries, moved, strict=True):
        for k in range(1, trie.order + 1):
            places[trie.level(k)] += whole.level(k).start
    return whole, moved


def link(
    levels: Int64s, words: Sliceable, links: Sliceable, first: Sliceable, space: Workspace
) -> None:
    """Fill in `links`, searching a window of rows at a time.

    Where a suffix is missing, as it may be in an ARPA file, the link is to the longest one there
    is. Only arrays in memory may lack a suffix.
    """
    arrays = (levels, words, first[:0], first)
    trie = Trie._make(finished(each if isinstance(each, Spill) else each[:]) for each in arrays)

    def search(step: Pass, task: RowTask) -> None:
        rows, own = links[task.rows].repeat(np.diff(task.starts)), words[task.entries]
        rows[(rows < step.window.start) | (rows >= step.window.stop)] = ABSENT
        found = find_entries(trie, rows, own)
        while len(missing := np.flatnonzero((found == ABSENT) & (rows != ABSENT))):
            rows[missing] = links[:][rows[missing]]
            found[missing] = find_entries(trie, rows[missing], own[missing])
        if step.earlier is not None:
            np.maximum(found, step.found(task.entries), out=found)
        step.keep(task.entries, found)
        if step.is_last:
            links[task.entries] = found

    links[: 1 + trie.width] = np.full(1 + trie.width, ROOT)
    for k in range(2, trie.order + 1):
        rows = trie.level(k - 2)
        bounds = [ROOT, *_row_cuts(first, rows, space.room or math.inf), rows.stop]
        for step in space.passes(list(map(slice, bounds, bounds[1:])), trie.level(k), links.dtype):
            space.do(partial(search, step), row_tasks(first, trie.level(k - 1)))
            trie.release_pages()


def _row_cuts(first: Sliceable, rows: slice, room: float) -> Iterator[int]:
    """Where to cut the rows so that the starts and words of each range fit in `room`."""
    size = 0
    for task in row_tasks(first, rows):
        more = first.dtype.itemsize * (task.rows.stop - task.rows.start)
        more += 4 * (task.entries.stop - task.entries.start)
        if size and size + more > room:
            yield task.rows.start
            size = 0
        size += more
