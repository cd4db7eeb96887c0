"""The one structure under every model: a stack of CSR matrices, stored end to end.

Each distinct n-gram is an *entry*. Entries are numbered by length, then by their words' columns,
so the entries that continue entry e form one row, first[e]:first[e + 1]. Entry 0, the root, is
the empty context, and its row holds every word of the vocabulary.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ngram.runtime.arrays import MAX_SIZE, Int32s, Int64s, Integers
from ngram.runtime.spill import release_pages
from ngram.store.columns import Column
from ngram.tokens.vocabulary import BOS, EOS

ROOT = 0
BOS_ENTRY, EOS_ENTRY = ROOT + 1 + BOS, ROOT + 1 + EOS
MAX_ORDER = 64


def unigram_slice(word: int) -> slice:
    """A word's own entry, as a range of one entry or one row."""
    return slice(ROOT + 1 + word, ROOT + 2 + word)


def index_type(largest: int) -> type[np.signedinteger[Any]]:
    return np.int32 if largest <= MAX_SIZE else np.int64


class AnyTrie(ABC):
    """What the two layouts share: `Trie` below, and the `PackedTrie` of a compact model."""

    __slots__ = ()

    @property
    @abstractmethod
    def levels(self) -> Int64s:
        """The k-grams are the entries levels[k]:levels[k + 1]."""

    @property
    @abstractmethod
    def first(self) -> Column:
        """Where each row starts. Entries of the top order have no rows."""

    @property
    @abstractmethod
    def entry_type(self) -> np.dtype[Any]:
        """An integer type that holds any entry."""

    @abstractmethod
    def words_of(self, entries: slice | Integers) -> Int32s:
        """Each entry's last word."""

    @abstractmethod
    def links_of(self, entries: slice | Integers) -> Integers:
        """The entry of the same n-gram without its first word."""

    @abstractmethod
    def rows_of(self, entries: Integers) -> Int64s:
        """The entry of the same n-gram without its last word."""

    @property
    def order(self) -> int:
        return len(self.levels) - 2

    @property
    def size(self) -> int:
        """How many entries there are, the root included."""
        return int(self.levels[-1])

    @property
    def row_count(self) -> int:
        """The entries below this number have a row."""
        return int(self.levels[-2])

    @property
    def width(self) -> int:
        """How many words the vocabulary has."""
        return int(self.levels[2]) - 1

    @property
    def outcomes(self) -> int:
        """How many tokens can be predicted: every word but <s>."""
        return self.width - 1

    @property
    def sizes(self) -> list[int]:
        """How many n-grams there are of each length, from 1 up."""
        sizes: list[int] = np.diff(self.levels[1:]).tolist()
        return sizes

    def level(self, k: int) -> slice:
        return slice(int(self.levels[k]), int(self.levels[k + 1]))

    def entries(self, rows: slice) -> slice:
        """The entries in a range of rows."""
        return slice(int(self.first[rows.start]), int(self.first[rows.stop]))

    def row_starts(self, rows: slice) -> Integers:
        """The entry at which each row starts, and the last one ends."""
        return self.first[rows.start : rows.stop + 1]

    def first_entries(self, rows: Integers) -> Integers:
        return self.first[rows]

    def row_sizes(self, rows: Integers) -> Integers:
        sizes: Integers = self.first[rows + 1] - self.first[rows]
        return sizes

    def parents(self, k: int) -> Integers:
        """`rows_of` for every k-gram."""
        rows = self.level(k - 1)
        numbers = np.arange(rows.start, rows.stop, dtype=self.entry_type)
        return numbers.repeat(np.diff(self.row_starts(rows)))

    def lengths(self, entries: Integers) -> Int64s:
        return np.searchsorted(self.levels, entries, side="right") - 1

    def sentence_openings(self) -> Iterator[slice]:
        """For k = 1, 2 and so on below the top order, the k-grams that begin with <s>."""
        rows = unigram_slice(BOS)
        for _ in range(1, self.order):
            yield rows
            rows = self.entries(rows)

    def ngrams(self, k: int) -> Int32s:
        """The words of every k-gram, one k-gram a row."""
        table = np.empty((1, 0), np.int32)
        for j in range(k):
            prefixes = table.repeat(np.diff(self.row_starts(self.level(j))), axis=0)
            table = np.column_stack([prefixes, self.words_of(self.level(j + 1))])
        return table

    def ngrams_of(self, entries: Integers, k: int) -> Int32s:
        """The words of some k-grams, one k-gram a row."""
        table = np.empty((len(entries), k), np.int32)
        for place in reversed(range(k)):
            table[:, place], entries = self.words_of(entries), self.rows_of(entries)
        return table


class _Arrays(NamedTuple):
    levels: Int64s
    words: Int32s
    links: Integers
    first: Integers


class Trie(_Arrays, AnyTrie):
    __slots__ = ()

    @property
    def entry_type(self) -> np.dtype[Any]:
        return self.links.dtype

    def words_of(self, entries: slice | Integers) -> Int32s:
        return self.words[entries]

    def links_of(self, entries: slice | Integers) -> Integers:
        return self.links[entries]

    def rows_of(self, entries: Integers) -> Int64s:
        return self.first.searchsorted(entries.astype(self.first.dtype), side="right") - 1

    def up_to(self, k: int) -> "Trie":
        """The trie of order k, which shares this one's memory."""
        top = self.level(k)
        words, links = self.words[: top.stop], self.links[: top.stop]
        return Trie(self.levels[: k + 2], words, links, self.first[: top.start + 1])

    def release_pages(self) -> None:
        """Give back the memory that reading took, if the arrays are mapped from files."""
        for array in self:
            release_pages(array)
