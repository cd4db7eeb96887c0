"""What counting makes and smoothing reads."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ngram.runtime import parallel
from ngram.runtime.arrays import Int32s, Int64s, Integers, frozen
from ngram.runtime.parallel import chunks, row_chunks
from ngram.runtime.spill import Sliceable, finished, release_pages
from ngram.runtime.workspace import shifted
from ngram.store.trie import Trie


class RowTask(NamedTuple):
    """Some rows of a trie, and their entries."""

    rows: slice
    entries: slice
    first: Sliceable

    @property
    def starts(self) -> Int64s:
        """Read where each row starts, and the last ends, counted from the first of the entries."""
        starts: Int64s = self.first[self.rows.start : self.rows.stop + 1].astype(np.int64)
        starts -= self.entries.start
        return starts


class Counts:
    """A trie, and how often each of its n-grams was seen, in memory or in scratch files.

    With files, `trie` and `values` are mapped, and whatever is read of them stays in memory.
    So a pass over all the n-grams uses `stored` and the methods, which read the files directly.
    """

    def __init__(
        self, levels: Int64s, words: Sliceable, links: Sliceable, first: Sliceable, seen: Sliceable
    ) -> None:
        self.trie = Trie(frozen(levels), finished(words), finished(links), finished(first))
        self.values: Integers = finished(seen)
        self.stored = seen
        self._words, self._links, self._first = words, links, first

    @classmethod
    def of(cls, trie: Trie, values: Integers) -> "Counts":
        return cls(*trie, values)

    def up_to(self, k: int) -> "Counts":
        """What counting at order k would have given."""
        return Counts.of(self.trie.up_to(k), self.values[: self.trie.level(k).stop])

    def at(self, entries: Integers) -> Integers:
        """The counts of scattered entries. What is read of a file does not stay in memory."""
        found: Integers = self.values[entries]
        release_pages(self.values)
        return found

    def words_of(self, entries: slice) -> Int32s:
        return frozen(self._words[entries])

    def links_of(self, entries: slice) -> Integers:
        return frozen(self._links[entries])

    def row_tasks(self, rows: slice) -> Iterator[RowTask]:
        return row_tasks(self._first, rows)


def row_tasks(first: Sliceable, rows: slice) -> Iterator[RowTask]:
    """Cut a range of rows into tasks, of up to a chunk of rows and about two of entries."""
    for block in chunks(rows):
        entries = slice(int(first[block.start]), int(first[block.stop]))
        if entries.stop - entries.start <= 2 * parallel.CHUNK:  # most blocks, which are not read
            yield RowTask(block, entries, first)
            continue
        starts = first[block.start : block.stop + 1]
        for part in row_chunks(starts, slice(0, len(starts) - 1)):
            entries = slice(int(starts[part.start]), int(starts[part.stop]))
            yield RowTask(shifted(part, block.start), entries, first)
