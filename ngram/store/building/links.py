"""Linking each n-gram to its suffix: that of "h w" is w, in the row of h's suffix."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Int32s, Int64s, Integers, frozen
from ngram.runtime.spill import Sliceable, finished
from ngram.runtime.workspace import Pass, Workspace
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


class _Loaded(NamedTuple):
    """Some rows to search, and what turns their own numbering into that of the whole trie."""

    trie: Trie
    row_offset: int
    entry_offset: int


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


def link_by_windows(draft: Unlinked, space: Workspace) -> None:
    """The same for counted text, which has every suffix, with a window of rows at a time."""
    unigrams = draft.level(1)
    draft.links[: unigrams.stop] = np.full(unigrams.stop, ROOT)

    def link(step: Pass, loaded: _Loaded, task: RowTask) -> None:
        rows, links = _suffix_rows(draft, task), step.found(task.entries)
        is_here = (rows >= step.window.start) & (rows < step.window.stop)
        rows = np.where(is_here, rows - loaded.row_offset, ABSENT)
        found = find_entries(loaded.trie, rows, draft.words[task.entries])
        np.add(found, loaded.entry_offset, out=links, where=is_here)
        if step.is_last:
            draft.links[task.entries] = links
        else:
            step.keep(task.entries, links)

    for k in range(2, len(draft.levels) - 1):
        windows = list(_row_windows(draft.first, draft.level(k - 2), space.room or math.inf))
        for step in space.passes(windows, draft.level(k), draft.links.dtype):
            tasks = row_tasks(draft.first, draft.level(k - 1))
            space.do(partial(link, step, _load(draft, step.window, space)), tasks)


def _suffix_rows(draft: Unlinked, task: RowTask) -> Integers:
    rows: Integers = draft.links[task.rows].repeat(np.diff(task.starts))
    return rows


def _load(draft: Unlinked, rows: slice, space: Workspace) -> _Loaded:
    if space.is_shared:
        words, first = finished(draft.words), finished(draft.first)
        return _Loaded(Trie(frozen(draft.levels[:]), words, first[:0], first), 0, 0)
    starts = space.load(draft.first, slice(rows.start, rows.stop + 1))
    entries = slice(int(starts[0]), int(starts[-1]))
    starts = starts - starts[0]
    return _Loaded(
        searchable(starts, space.load(draft.words, entries)), rows.start - 1, entries.start
    )


def _row_windows(first: Sliceable, rows: slice, room: float) -> Iterator[slice]:
    """Ranges of rows whose starts, twice over, and words fit in memory together."""
    start, size = rows.start, 0
    for task in row_tasks(first, rows):
        more = 2 * first.dtype.itemsize * (task.rows.stop - task.rows.start)
        more += 4 * (task.entries.stop - task.entries.start)
        if size and size + more > room:
            yield slice(start, task.rows.start)
            start, size = task.rows.start, 0
        size += more
    yield slice(start, rows.stop)
