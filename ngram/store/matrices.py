"""The levels of a trie as SciPy matrices."""

from typing import TYPE_CHECKING

import numpy as np

from ngram.store.columns import Column
from ngram.store.trie import AnyTrie

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def count_matrix(trie: AnyTrie, counts: Column, k: int) -> "csr_array[np.int64]":
    """Copy out the k-gram counts: a row for each (k-1)-gram, a column for each word."""
    from scipy.sparse import csr_array

    rows, entries = trie.level(k - 1), trie.level(k)
    starts = trie.row_starts(rows) - entries.start
    shape = (rows.stop - rows.start, trie.width)
    return csr_array(
        (counts[entries].astype(np.int64), trie.words_of(entries).copy(), starts), shape
    )
