"""Linking each n-gram to its suffix: that of "h w" is w, in the row of h's suffix."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Int32s, Int64s, Integers, frozen
from ngram.runtime.spill import Sliceable
from ngram.runtime.workspace import Workspace
from ngram.store.access import ABSENT
from ngram.store.counts import RowTask, row_tasks
from ngram.store.lookup import find_entries
from ngram.store.trie import ROOT, Trie


class Unlinked(NamedTuple):
    """A trie's arrays, in memory or in scratch files, while `links` is being filled in."""

    levels: Int64s
    words: Sliceable
    links: Sliceable
    first: Sliceable

    def level(self, k: int) -> slice:
        return slice(int(self.levels[k]), int(self.levels[k + 1]))


def searchable(starts: Integers, words: Int32s) -> Trie:
    """A CSR matrix as rows 1, 2 and so on of a trie that has nothing else, for `find_entries`."""
    first = np.insert(starts, 0, 0)
    return Trie._make(map(frozen, (np.empty(0, np.int64), words[:], first[:0], first)))


def link_in_memory(draft: Unlinked, threads: int) -> Trie:
    """Where a suffix is missing, as it may be in an ARPA file, link to the longest one there is."""
    trie = Trie._make(frozen(array[:]) for array in draft)

    def link(task: RowTask) -> None:
        rows, words = _suffix_rows(draft, task), trie.words[task.entries]
        found = find_entries(trie, rows, words)
        pending = np.flatnonzero(found == ABSENT)
        while len(pending):
            rows[pending] = trie.links[rows[pending]]
            found[pending] = find_entries(trie, rows[pending], words[pending])
            pending = pending[found[pending] == ABSENT]
        draft.links[task.entries] = found

    draft.links[: trie.level(1).stop] = ROOT
    for k in range(2, trie.order + 1):
        Workspace(threads).do(link, row_tasks(trie.first, trie.level(k - 1)))
    return trie


def link_by_windows(draft: Unlinked, room: int, threads: int) -> None:
    """The same for counted text, which has every suffix, with `room` bytes of rows at a time."""
    space, unigrams = Workspace(threads, room), draft.level(1)
    draft.links[: unigrams.stop] = np.full(unigrams.stop, ROOT)

    def link(window: slice, loaded: Trie, offset: int, task: RowTask) -> None:
        rows = _suffix_rows(draft, task)
        rows = np.where(
            (rows >= window.start) & (rows < window.stop), rows - window.start + 1, ABSENT
        )
        found = find_entries(loaded, rows, draft.words[task.entries])
        earlier = draft.links[task.entries]
        draft.links[task.entries] = np.where(found == ABSENT, earlier, found + offset)

    for k in range(2, len(draft.levels) - 1):
        for window in _row_windows(draft.first, draft.level(k - 2), room):
            loaded, offset = _load(draft, window, space)
            space.do(
                partial(link, window, loaded, offset), row_tasks(draft.first, draft.level(k - 1))
            )
            del loaded  # before the next is read


def _suffix_rows(draft: Unlinked, task: RowTask) -> Integers:
    rows: Integers = draft.links[task.rows].repeat(np.diff(task.starts))
    return rows


def _load(draft: Unlinked, rows: slice, space: Workspace) -> tuple[Trie, int]:
    """Read some rows into memory. Also return the entry at which they start."""
    starts = space.load(draft.first, slice(rows.start, rows.stop + 1))
    entries = slice(int(starts[0]), int(starts[-1]))
    starts = starts - starts[0]
    return searchable(starts, space.load(draft.words, entries)), entries.start


def _row_windows(first: Sliceable, rows: slice, room: int) -> Iterator[slice]:
    """Ranges of rows whose starts, twice over, and words fit in memory together."""
    start, size = rows.start, 0
    for task in row_tasks(first, rows):
        more = 2 * len(task.starts) * first.dtype.itemsize + 4 * int(task.starts[-1])
        if size and size + more > room:
            yield slice(start, task.rows.start)
            start, size = task.rows.start, 0
        size += more
    yield slice(start, rows.stop)
