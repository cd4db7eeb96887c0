"""The levels of a trie as SciPy matrices."""

from typing import TYPE_CHECKING

import numpy as np

from ngram.runtime.arrays import Integers
from ngram.store.trie import Trie

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def count_matrix(trie: Trie, counts: Integers, k: int) -> "csr_array[np.int64]":
    """Copy out the k-gram counts: a row for each (k-1)-gram, a column for each word."""
    from scipy.sparse import csr_array

    rows, entries = trie.level(k - 1), trie.level(k)
    starts = trie.row_starts(rows) - entries.start
    shape = (rows.stop - rows.start, trie.width)
    return csr_array((counts[entries].astype(np.int64), trie.words[entries].copy(), starts), shape)
