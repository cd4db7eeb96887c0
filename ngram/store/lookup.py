"""Looking up many words at once, for NumPy code."""

import numpy as np

from ngram.runtime.arrays import Int32s, Int64s, Integers
from ngram.runtime.jit import lean_kernel
from ngram.store.access import find_many, prefetch_row
from ngram.store.trie import AnyTrie

_SEARCHES_AT_ONCE = 256


def find_entries(trie: AnyTrie, rows: Integers, words: Int32s) -> Int64s:
    """The entry of each word in its row; ABSENT if it is not there or the row is ABSENT."""
    entries, scratch = rows.astype(np.int64), np.empty((2, _SEARCHES_AT_ONCE), np.int64)
    _find_in_blocks(trie, np.array(words, np.int32), entries, scratch)
    return entries


@lean_kernel
def _find_in_blocks(trie: AnyTrie, words: Int32s, places: Int64s, scratch: Int64s) -> None:
    for start in range(0, len(places), _SEARCHES_AT_ONCE):
        block = places[start : start + _SEARCHES_AT_ONCE]
        for row in block:
            prefetch_row(trie, row)
        find_many(trie, words[start : start + _SEARCHES_AT_ONCE], block, scratch)
