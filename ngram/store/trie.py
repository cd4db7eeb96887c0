"""The one structure under every model: a stack of CSR matrices, stored end to end.

Each distinct n-gram is an *entry*. Entries are numbered by length, then by their words' columns,
so the entries that continue entry e form one row, first[e]:first[e + 1]. Entry 0, the root, is
the empty context, and its row holds every word of the vocabulary.

`Counts` is a trie with how often each entry was seen: what counting makes and smoothing reads.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, overload

import numpy as np
from numpy.typing import NDArray

from ngram.runtime import workspace
from ngram.runtime.arrays import MAX_SIZE, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import at, inlined, prefetch
from ngram.runtime.workspace import Sliceable, chunks, finished, release_pages, row_chunks, shifted
from ngram.tokens.vocabulary import BOS, EOS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ROOT = 0
BOS_ENTRY, EOS_ENTRY = ROOT + 1 + BOS, ROOT + 1 + EOS
MAX_ORDER = 64

Arrays = Mapping[str, NDArray[Any]]
"""As a file holds them, by name."""


class Damaged(Exception):
    """Stored data is not as it was written.

    Kernels check no bounds, and anyone can give an altered file a true checksum. So no kernel
    follows an index from a file unless it has been checked.
    """


def require(holds: object) -> None:
    if not holds:
        raise Damaged("its parts do not fit together")


def check_array(array: NDArray[Any], size: int, *dtypes: str) -> None:
    require(array.dtype in dtypes and array.size == size and array.flags.aligned)


class Column(Protocol):
    """One number for each entry: a NumPy array, or in a compact model a packed stand-in for one.

    Python code indexes it, and kernels use the functions below.
    """

    @overload
    def __getitem__(self, index: int, /) -> Any: ...
    @overload
    def __getitem__(self, index: slice | Integers, /) -> NDArray[Any]: ...


@inlined
def item(column: Any, index: int) -> Any:
    return column[at(index)]


@inlined
def length_of(column: Any) -> int:
    return len(column)


@inlined
def prefetch_item(column: Any, index: int) -> None:
    """Any index is safe."""
    prefetch(column, index)


def unigram_slice(word: int) -> slice:
    """A word's own entry, as a range of one entry or one row."""
    return slice(ROOT + 1 + word, ROOT + 2 + word)


def index_type(largest: int) -> type[np.signedinteger[Any]]:
    return np.int32 if largest <= MAX_SIZE else np.int64


class AnyTrie(ABC):
    """What the two layouts share: `Trie` below, and the `PackedTrie` of a compact model."""

    __slots__ = ()

    @property
    def stores_links(self) -> bool:
        """Whether a suffix link takes one read, and not a search."""
        return isinstance(self, Trie)

    @property
    def has_suffixes(self) -> bool:
        """Whether the trie itself shows that it has the suffix of every n-gram."""
        return False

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
    """Cut a range of rows into tasks of at most a chunk of rows and about two chunks of entries."""
    for block in chunks(rows):
        entries = slice(int(first[block.start]), int(first[block.stop]))
        if entries.stop - entries.start <= 2 * workspace.CHUNK:  # small enough as it is
            yield RowTask(block, entries, first)
            continue
        starts = first[block.start : block.stop + 1]
        for part in row_chunks(starts, slice(0, len(starts) - 1)):
            entries = slice(int(starts[part.start]), int(starts[part.stop]))
            yield RowTask(shifted(part, block.start), entries, first)


def count_matrix(trie: AnyTrie, counts: Column, k: int) -> "csr_array[np.int64]":
    """Copy out the k-gram counts: a row for each (k-1)-gram, a column for each word."""
    from scipy.sparse import csr_array

    rows, entries = trie.level(k - 1), trie.level(k)
    starts = trie.row_starts(rows) - entries.start
    shape = (rows.stop - rows.start, trie.width)
    return csr_array(
        (counts[entries].astype(np.int64), trie.words_of(entries).copy(), starts), shape
    )
