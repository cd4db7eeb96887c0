"""Tables as the named arrays that a file holds, and the checks on those read from one.

Kernels check no bounds, and anyone can give an altered file a true checksum. So every index is
checked before a kernel follows it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import frozen
from ngram.runtime.parallel import chunks
from ngram.store.tables import Tables
from ngram.store.trie import MAX_ORDER, Trie

Arrays = Mapping[str, NDArray[Any]]

WHOLE_TYPES = "i4", "i8"
# The exponential of more than this overflows.
LARGEST_LOG = 700


class Damaged(Exception):
    """Stored data is not as it was written."""


def to_arrays(tables: Tables, prefix: str = "") -> Arrays:
    named = {**tables.trie._asdict(), "logprobs": tables.logprobs, "backoffs": tables.backoffs}
    return {prefix + name: array for name, array in named.items()}


def from_arrays(arrays: Arrays, prefix: str = "") -> Tables:
    """The tables, once they are known to be sound."""
    levels, words, links, first = (arrays[prefix + name] for name in Trie._fields)
    # With its own copy of the levels, a trie can tell its sizes without reading a mapped file.
    trie = Trie(frozen(levels.copy()), words, links, first)
    tables = Tables(trie, arrays[prefix + "logprobs"], arrays[prefix + "backoffs"])
    _check_tables(tables)
    return tables


def require(holds: object) -> None:
    if not holds:
        raise Damaged("its parts do not fit together")


def check_array(array: NDArray[Any], size: int, *dtypes: str) -> None:
    require(array.dtype in dtypes and array.size == size and array.flags.aligned)


def _check_tables(tables: Tables) -> None:
    trie, logprobs, backoffs = tables
    levels = trie.levels
    check_array(levels, len(levels), "i8")
    require(1 <= trie.order <= MAX_ORDER and levels[:2].tolist() == [0, 1])
    require((levels[:-1] <= levels[1:]).all())
    check_array(trie.words, levels[-1], "i4")
    check_array(trie.links, levels[-1], *WHOLE_TYPES)
    check_array(trie.first, levels[-2] + 1, trie.links.dtype.str)
    check_array(logprobs, levels[-1], "f4")
    check_array(backoffs, levels[-2], "f4")
    require(tables.ceiling() <= LARGEST_LOG)  # which a NaN fails too
    _check_indices(trie)


def _check_indices(trie: Trie) -> None:
    width = trie.width
    # Read as unsigned, a negative index is too large.
    words, links = trie.words.view(np.uint32), trie.links.view(f"u{trie.links.itemsize}")
    require(np.array_equal(trie.first[trie.levels[:-1]], trie.levels[1:]))
    require(np.array_equal(trie.words[1 : 1 + width], np.arange(width)))
    require(links[0] == 0 and words.max() < width)
    for k in range(1, trie.order + 1):
        require(links[trie.level(k)].max(initial=0) < trie.levels[k])
    for rows in chunks(slice(0, len(trie.first) - 1)):
        require((trie.first[rows] <= trie.first[1:][rows]).all())
