"""Looking up many words at once, for NumPy code."""

import numpy as np

from ngram.runtime.arrays import Int32s, Int64s, Integers
from ngram.runtime.jit import lean_kernel, wide
from ngram.store.access import ABSENT, find, find_many, prefetch_row
from ngram.store.trie import AnyTrie, Trie

_SEARCHES_AT_ONCE = 256


def find_entries(trie: AnyTrie, rows: Integers, words: Int32s) -> Int64s:
    """The entry of each word in its row; ABSENT if it is not there or the row is ABSENT."""
    entries, words = rows.astype(np.int64), np.array(words, np.int32)
    if isinstance(trie, Trie):  # where words are keys
        _find_in_blocks(trie, words, entries, np.empty((2, _SEARCHES_AT_ONCE), np.int64))
    else:
        _find_each(trie, words, entries)
    return entries


@lean_kernel
def _find_in_blocks(trie: Trie, words: Int32s, places: Int64s, scratch: Int64s) -> None:
    for start in range(0, len(places), _SEARCHES_AT_ONCE):
        block = places[start : start + _SEARCHES_AT_ONCE]
        for row in block:
            prefetch_row(trie, row)
        find_many(trie, words[start : start + _SEARCHES_AT_ONCE], block, scratch)


@lean_kernel
def _find_each(trie: AnyTrie, words: Int32s, places: Int64s) -> None:
    for i in range(len(places)):
        if places[i] != ABSENT:
            places[i] = find(trie, places[i], wide(words[i]))
