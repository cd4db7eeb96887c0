"""The union of several tries."""

from collections.abc import Sequence

import numpy as np

from ngram.runtime.arrays import Int32s
from ngram.store.building.levels import Level, arrange, check_entries, stack
from ngram.store.trie import Trie


def union(
    tries: Sequence[Trie], columns: Sequence[Int32s], width: int, threads: int
) -> tuple[Trie, list[Int32s]]:
    """Return the trie of all their n-grams, and for each of them the new entry of every old one.

    `columns` has, for each trie, the new column of each of its words.
    """
    check_entries(max(trie.size for trie in tries))
    levels = [Level.of_words(width)]
    # Places within a level until the last loop, which makes them entries.
    moved = [np.zeros(trie.size, np.int32) for trie in tries]
    for trie, places, column in zip(tries, moved, columns, strict=True):
        places[trie.level(1)] = column
    for k in range(2, max(trie.order for trie in tries) + 1):
        deep = [each for each in zip(tries, moved, columns, strict=True) if each[0].order >= k]
        parents = [places[trie.parents(k)] for trie, places, _ in deep]
        words = [column[trie.words[trie.level(k)]] for trie, _, column in deep]
        rows = len(levels[-1])
        level, sources = arrange(np.concatenate(parents), np.concatenate(words), rows, threads)
        firsts = level.firsts()
        levels.append(level.select(firsts))
        found = np.empty_like(sources)
        found[sources] = np.cumsum(firsts, dtype=np.int32) - 1
        for (trie, places, _), size in zip(deep, map(len, words), strict=True):
            places[trie.level(k)], found = found[:size], found[size:]
    whole = stack(levels, threads)
    for trie, places in zip(tries, moved, strict=True):
        for k in range(1, trie.order + 1):
            places[trie.level(k)] += whole.level(k).start
    return whole, moved
