"""Tables and counts as the named arrays that a file holds, in either layout.

Whatever is read from a file is checked here, and raises `Damaged` unless it is safe to query.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import Int64s, frozen
from ngram.runtime.workspace import in_blocks
from ngram.store.packed.integers import PackedIntegers
from ngram.store.packed.trie import PackedTables
from ngram.store.tables import AnyTables, Tables
from ngram.store.trie import MAX_ORDER, Arrays, Column, Trie, check_array, require

_WHOLE_TYPES = "i4", "i8"
# The exponential of more than this overflows.
LARGEST_LOG = 700


def to_arrays(tables: AnyTables, prefix: str = "") -> Arrays:
    if isinstance(tables, PackedTables):
        return tables.to_arrays()
    assert isinstance(tables, Tables)
    named = {**tables.trie._asdict(), "logprobs": tables.logprobs, "backoffs": tables.backoffs}
    return {prefix + name: array for name, array in named.items()}


def counts_array(counts: Column) -> NDArray[Any]:
    return counts.data if isinstance(counts, PackedIntegers) else counts[:]


def tables_and_counts(arrays: Arrays) -> tuple[AnyTables, Column | None]:
    counts = arrays.get("counts")
    if "keys" in arrays:
        packed = PackedTables.from_arrays(arrays, _levels(arrays, ""))
        require(packed.ceiling() <= LARGEST_LOG)
        return packed, None if counts is None else PackedIntegers.of(counts, packed.trie.size)
    tables = from_arrays(arrays)
    if counts is not None:
        check_array(counts, tables.trie.size, *_WHOLE_TYPES)
        require(all(block.min() >= 0 for block in in_blocks(counts)))
    return tables, counts


def from_arrays(arrays: Arrays, prefix: str = "") -> Tables:
    """Tables in the full layout."""
    levels = _levels(arrays, prefix)
    trie = Trie(levels, *(arrays[prefix + name] for name in Trie._fields[1:]))
    tables = Tables(trie, arrays[prefix + "logprobs"], arrays[prefix + "backoffs"])
    check_array(trie.words, levels[-1], "i4")
    check_array(trie.links, levels[-1], *_WHOLE_TYPES)
    check_array(trie.first, levels[-2] + 1, trie.links.dtype.str)
    check_array(tables.logprobs, levels[-1], "f4")
    check_array(tables.backoffs, levels[-2], "f4")
    require(tables.ceiling() <= LARGEST_LOG)  # which a NaN fails too
    _check_indices(trie)
    return tables


def _levels(arrays: Arrays, prefix: str) -> Int64s:
    # With its own copy of the levels, a trie can tell its sizes without reading a mapped file.
    levels = frozen(arrays[prefix + "levels"].copy())
    check_array(levels, len(levels), "i8")
    require(3 <= len(levels) <= MAX_ORDER + 2 and levels[:2].tolist() == [0, 1])
    require((levels[:-1] <= levels[1:]).all())
    return levels


def _check_indices(trie: Trie) -> None:
    width = trie.width
    # Read as unsigned, a negative index is too large.
    words, links = trie.words.view(np.uint32), trie.links.view(f"u{trie.links.itemsize}")
    require(np.array_equal(trie.first[trie.levels[:-1]], trie.levels[1:]))
    require(np.array_equal(trie.words[1 : 1 + width], np.arange(width)))
    require(links[0] == 0 and all(block.max() < width for block in in_blocks(words)))
    for k in range(1, trie.order + 1):
        require(all(block.max() < trie.levels[k] for block in in_blocks(links[trie.level(k)])))
    require(all((block[:-1] <= block[1:]).all() for block in in_blocks(trie.first, overlap=1)))
