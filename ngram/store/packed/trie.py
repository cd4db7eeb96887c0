"""The trie and the tables of a compact model, and their versions of the accessors.

The trie keeps neither words nor links, but one small *key* from which both follow.
What can follow "a b c" is among what can follow "b c". So the key of "a b c d" is the *rank* of
"b c d" in its row. That is mostly near 0, and rises along a row as words do. Bigrams have their
word as their key, and so do the n-grams of any order in which one lacks its suffix.

Entries are numbered as in the full trie. Reading an n-gram's word takes about order² / 2 steps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ngram.runtime.arrays import Bytes, Flags, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import at, inlined, lean_kernel, not_inlined, stack_array, wide
from ngram.runtime.variants import variant_of
from ngram.store import access
from ngram.store.access import ABSENT, find_key, level_start, row_start, unigram_of
from ngram.store.packed.integers import (
    BLOCK,
    BLOCK_BITS,
    PackedIntegers,
    Quantised,
    as_indices,
    integer_at,
    items_of,
    prefetch_integer,
)
from ngram.store.tables import AnyTables
from ngram.store.trie import (
    ROOT,
    AnyTrie,
    Arrays,
    check_array,
    index_type,
    item,
    length_of,
    prefetch_item,
    require,
)

# No row has this key.
_NO_KEY = 2**31 - 1


class _Stored(NamedTuple):
    stored: PackedIntegers


class RowStarts(_Stored):
    """Where each row starts, stored as the start plus the number of rows left in its block.

    Most rows have one entry, so the stored number seldom changes, and packs well.
    """

    __slots__ = ()

    @staticmethod
    def to_store(starts: Integers, rows: slice) -> Int64s:
        return starts + (BLOCK - 1 - (np.arange(rows.start, rows.stop) & (BLOCK - 1)))

    @property
    def size(self) -> int:
        return self.stored.size

    def __getitem__(self, index: Any) -> Any:
        return items_of(self, index, np.int64)


@variant_of(item, RowStarts)
@inlined
def _item(column: RowStarts, index: int) -> int:
    rows_left = BLOCK - 1 - (wide(index) & (BLOCK - 1))
    return wide(integer_at(column.stored, index) - rows_left)


@variant_of(length_of, RowStarts)
@inlined
def _length_of(column: RowStarts) -> int:
    return column.stored.size


@variant_of(prefetch_item, RowStarts)
@inlined
def _prefetch_item(column: RowStarts, index: int) -> None:
    prefetch_integer(column.stored, index)


class _TrieFields(NamedTuple):
    levels: Int64s
    is_ranked: Flags
    """For each length from 0 up, whether its keys are ranks rather than words."""
    keys: PackedIntegers
    first: RowStarts
    block_rows: Integers
    """The row of every 64th entry, and then the last row. A file leaves them out."""


class PackedTrie(_TrieFields, AnyTrie):
    __slots__ = ()

    @classmethod
    def of(cls, levels: Int64s, is_ranked: Flags, keys: Bytes, starts: Bytes) -> "PackedTrie":
        """From packed bytes. Raises Damaged unless they are safe to query."""
        size, row_count = int(levels[-1]), int(levels[-2])
        check_array(is_ranked, len(levels) - 1, "?")
        require(not is_ranked[:3].any())
        first = RowStarts(PackedIntegers.of(starts, row_count + 1))
        packed_keys = PackedIntegers.of(keys, size)
        require(np.array_equal(items_of(first, levels[:-1], np.int64), levels[1:]))
        block_rows = np.full(len(packed_keys.offsets), row_count - 1, index_type(size))
        require(_note_block_rows(first, size, int(levels[2]) - 1, block_rows))
        return cls(levels, frozen(is_ranked), packed_keys, first, frozen(block_rows))

    @property
    def entry_type(self) -> np.dtype[Any]:
        return self.block_rows.dtype

    @property
    def has_suffixes(self) -> bool:
        return bool(self.is_ranked[3:].all())

    def words_of(self, entries: slice | Integers) -> Int32s:
        return self._look_up(_words, entries).astype(np.int32)

    def links_of(self, entries: slice | Integers) -> Integers:
        return self._look_up(_links, entries).astype(self.entry_type)

    def rows_of(self, entries: Integers) -> Int64s:
        return self._look_up(_parents, entries)

    def up_to(self, k: int) -> "PackedTrie":
        top = self.level(k)
        return PackedTrie(
            self.levels[: k + 2],
            self.is_ranked[: k + 1],
            self.keys._replace(size=top.stop),
            RowStarts(self.first.stored._replace(size=top.start + 1)),
            self.block_rows,
        )

    def _look_up(self, kernel: Callable[..., None], entries: slice | Integers) -> Int64s:
        values = as_indices(entries, self.size)
        kernel(self, values)
        return values


@lean_kernel
def _note_block_rows(first: RowStarts, size: int, width: int, block_rows: Integers) -> bool:
    """Fill `block_rows`. False if the rows are out of order, or longer than the vocabulary."""
    start, block = item(first, ROOT), 0
    for row in range(length_of(first) - 1):
        stop = item(first, row + 1)
        if not start <= stop <= min(start + width, size):
            return False
        while block << BLOCK_BITS < stop:
            block_rows[block] = row
            block += 1
        start = stop
    return True


@lean_kernel
def _words(trie: PackedTrie, entries: Int64s) -> None:
    for i in range(len(entries)):
        entries[i] = access.word_of(trie, entries[i])


@lean_kernel
def _links(trie: PackedTrie, entries: Int64s) -> None:
    for i in range(len(entries)):
        entries[i] = access.link_of(trie, entries[i])


@lean_kernel
def _parents(trie: PackedTrie, entries: Int64s) -> None:
    for i in range(len(entries)):
        entries[i] = access.parent_of(trie, entries[i])


@variant_of(access.entry_count, PackedTrie)
@inlined
def _entry_count(trie: PackedTrie) -> int:
    return trie.keys.size


@variant_of(access.key_of, PackedTrie)
@inlined
def _key_of(trie: PackedTrie, entry: int) -> int:
    return integer_at(trie.keys, entry) & _NO_KEY  # a search relies on keys having 31 bits


@variant_of(access.key_for, PackedTrie)
@inlined
def _key_for(trie: PackedTrie, length: int, word: int, suffix: int, suffix_row: int) -> int:
    if not trie.is_ranked[length]:
        return wide(word)
    return _NO_KEY if suffix == ABSENT else suffix - row_start(trie, max(suffix_row, ROOT))


@variant_of(access.parent_of, PackedTrie)
@inlined
def _parent_of(trie: PackedTrie, entry: int) -> int:
    block = wide(entry) >> BLOCK_BITS
    low = wide(trie.block_rows[at(block)])
    size = trie.block_rows[at(block + 1)] - low + 1
    while size > 1:
        half = size >> 1
        # The sign of the difference, since the compiler would turn a comparison into a branch.
        low += half & ((row_start(trie, low + half) - entry - 1) >> 62)
        size -= half
    return low


@variant_of(access.word_of, PackedTrie)
@inlined
def _word_of(trie: PackedTrie, entry: int) -> int:
    if entry < level_start(trie, 2):
        return max(wide(entry) - unigram_of(0), 0)
    suffixes = stack_array()
    _find_suffixes(trie, wide(entry), False, suffixes)
    return wide(suffixes[1] - unigram_of(0))


@variant_of(access.link_of, PackedTrie)
@inlined
def _link_of(trie: PackedTrie, entry: int) -> int:
    if entry < level_start(trie, 2):
        return wide(ROOT)
    suffixes = stack_array()
    length = _find_suffixes(trie, wide(entry), True, suffixes) - 1
    while suffixes[length] == ABSENT:
        length -= 1
    return wide(suffixes[length])


@variant_of(access.find, PackedTrie)
@inlined
def _find(trie: PackedTrie, row: int, word: int) -> int:
    suffixes = stack_array()
    length = _find_suffixes(trie, wide(row), False, suffixes) + 1
    _extend(trie, suffixes, length, wide(word))
    return wide(suffixes[length])


@variant_of(access.prefetch_word, PackedTrie)
@inlined
def _prefetch_word(trie: PackedTrie, entry: int) -> None:
    prefetch_integer(trie.keys, entry)


@variant_of(access.prefetch_link, PackedTrie)
@inlined
def _prefetch_link(trie: PackedTrie, entry: int) -> None:
    prefetch_item(trie.keys, entry)
    prefetch_item(trie.block_rows, wide(entry) >> BLOCK_BITS)


@not_inlined
def _find_suffixes(trie: PackedTrie, entry: int, link_only: bool, suffixes: Int64s) -> int:
    """Set suffixes[k] to the entry of the n-gram's last k words, or ABSENT. Return its length.

    They are worked out for its first two words, then for its first three, and so on. With
    `link_only`, only the longest suffix that the trie has is sure to be set.
    """
    length = 0
    while entry >= level_start(trie, length + 1):
        length += 1
        link_only &= length < 3 or trie.is_ranked[length]
    suffixes[0], suffixes[length] = ROOT, entry
    for k in range(length, 2, -1):
        suffixes[k - 1] = access.parent_of(trie, suffixes[k])
    for prefix in range(2, length + 1):
        # Each rank leads to the suffix one word shorter, until a key is the word itself.
        k, enough = prefix, prefix - 1 if link_only else 0
        while k > enough and trie.is_ranked[k]:
            shorter = row_start(trie, max(suffixes[k - 2], ROOT)) + item(trie.keys, suffixes[k])
            # Keys are clamped here and below, so they need no checking when a file is loaded.
            suffixes[k - 1] = min(shorter, level_start(trie, k) - 1)
            k -= 1
        if k > enough:
            word = min(item(trie.keys, suffixes[k]), level_start(trie, 2) - 1 - unigram_of(0))
            _extend(trie, suffixes, k - 1, word)
    return length


@not_inlined
def _extend(trie: PackedTrie, suffixes: Int64s, longest: int, word: int) -> None:
    """Replace a context's suffixes, up to the length `longest`, by those after one more word."""
    suffix_row, row = wide(ROOT), suffixes[1]
    suffixes[1] = unigram_of(word)
    for k in range(2, longest + 1):
        key = access.key_for(trie, k, word, suffixes[k - 1], suffix_row)
        found = ABSENT if row == ABSENT or key == _NO_KEY else find_key(trie, row, key)
        suffix_row, row, suffixes[k] = row, suffixes[k], found


class _TableFields(NamedTuple):
    trie: PackedTrie
    logprobs: Quantised
    backoffs: Quantised


class PackedTables(_TableFields, AnyTables):
    __slots__ = ()
    kind = "compact, with rounded probabilities"

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Int64s) -> "PackedTables":
        """Raises Damaged unless they are safe to query. `levels` has been checked."""

        def quantised(name: str, size: int) -> Quantised:
            codebook = arrays[f"{name}.codebook"]
            check_array(codebook, len(codebook), "f4")
            require(codebook.max() < np.inf)  # which a NaN fails too
            return Quantised(PackedIntegers.of(arrays[f"{name}.codes"], size), codebook)

        trie = PackedTrie.of(levels, arrays["ranked"] != 0, arrays["keys"], arrays["starts"])
        return cls(trie, quantised("logprobs", trie.size), quantised("backoffs", trie.row_count))

    def to_arrays(self) -> Arrays:
        return {
            "levels": self.trie.levels,
            "ranked": self.trie.is_ranked.view(np.uint8),
            "keys": self.trie.keys.data,
            "starts": self.trie.first.stored.data,
            "logprobs.codes": self.logprobs.codes.data,
            "logprobs.codebook": self.logprobs.codebook,
            "backoffs.codes": self.backoffs.codes.data,
            "backoffs.codebook": self.backoffs.codebook,
        }

    def up_to(self, k: int) -> "PackedTables":
        trie = self.trie.up_to(k)
        return PackedTables(
            trie, self.logprobs.up_to(trie.size), self.backoffs.up_to(trie.row_count)
        )

    def ceiling(self) -> float:
        # Most models have nothing above 0, and then no code need be read.
        if max(self.logprobs.codebook.max(), self.backoffs.codebook.max()) <= 0:
            return 0.0
        return super().ceiling()
