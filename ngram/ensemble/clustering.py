"""Word classes by the exchange algorithm (Kneser and Ney, 1993).

Each word in turn moves to the class under which the class bigram model finds the text likeliest.
Up to a constant, that log-likelihood is the sum of n log n over the pairs of classes, less twice
the same sum over the classes.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Float64s, Int32s, Int64s, frozen
from ngram.runtime.jit import inlined, kernel
from ngram.store.trie import Counts, count_matrix
from ngram.tokens.vocabulary import MARKERS, UNK

# A word seen fewer times has too few neighbours to be placed, and shares the class of <unk>.
_LEAST_COUNT = 3
_FIRST_FREE = len(MARKERS)
# Words in one call of the kernel, so that Ctrl-C gets through.
_WORDS_AT_ONCE = 512
_N_LOG_N: Float64s = frozen(np.arange(2.0**16) * np.log(np.maximum(np.arange(1 << 16), 1)))


class _Neighbours(NamedTuple):
    """The words on one side of each word, as a CSR matrix of counts."""

    starts: Int64s
    words: Int32s
    counts: Int64s


class Bigrams(NamedTuple):
    totals: Int64s
    """How often each word occurred."""
    after: _Neighbours
    before: _Neighbours

    @property
    def movable(self) -> Int64s:
        """The words to be clustered, commonest first."""
        words = _FIRST_FREE + np.flatnonzero(self.totals[_FIRST_FREE:] >= _LEAST_COUNT)
        return words[np.argsort(-self.totals[words], kind="stable")]


def read_bigrams(counts: Counts) -> Bigrams:
    """The counts must be of order 2 or more."""
    matrix = count_matrix(counts.trie, counts.values, 2)
    after, before = (
        _Neighbours(side.indptr.astype(np.int64), side.indices.astype(np.int32), side.data)
        for side in (matrix, matrix.tocsc())
    )
    return Bigrams(counts.values[counts.trie.level(1)].astype(np.int64), after, before)


class Clustering:
    """Up to `size` classes, of which the first three belong to the markers."""

    def __init__(self, size: int, width: int) -> None:
        self.size = size
        self._classes = np.full(width, UNK, np.int32)
        self._classes[:_FIRST_FREE] = np.arange(_FIRST_FREE)

    def classes(self, bigrams: Bigrams) -> Int32s:
        """Each word's class, numbered as words are: the markers, then by falling count."""
        totals = np.bincount(self._classes, bigrams.totals, self.size)
        totals[:_FIRST_FREE] = np.inf
        ranks = np.argsort(np.argsort(-totals, kind="stable"))
        return frozen(np.array(ranks[self._classes], np.int32))

    def renumber(self, old_columns: Int32s) -> None:
        self._classes = self._classes[old_columns]

    def improve(self, bigrams: Bigrams) -> Iterator[bool]:
        """Move each word once to its best class, yielding after every few words."""
        words, classes, after = bigrams.movable, self._classes, bigrams.after
        if classes.max() < _FIRST_FREE:
            seeds = words[: self.size - _FIRST_FREE]
            classes[seeds] = _FIRST_FREE + np.arange(len(seeds))
        cells = classes.repeat(np.diff(after.starts)) * self.size + classes[after.words]
        pairs = np.bincount(cells, after.counts, self.size**2).astype(np.int64)
        pairs = pairs.reshape(self.size, self.size)
        totals = np.bincount(classes, bigrams.totals, self.size).astype(np.int64)
        tallies = pairs, pairs.T.copy(), totals
        for start in range(0, len(words), _WORDS_AT_ONCE):
            _exchange(bigrams, words[start : start + _WORDS_AT_ONCE], _N_LOG_N, classes, *tallies)
            yield True


@kernel
def _exchange(
    bigrams: Bigrams,
    words: Int64s,
    table: Float64s,
    classes: Int32s,
    pairs: Int64s,
    reversed_pairs: Int64s,
    totals: Int64s,
) -> None:
    size = len(totals)
    after, before, gains = np.zeros(size, np.int64), np.zeros(size, np.int64), np.zeros(size)
    for word in words:
        count, best = bigrams.totals[word], classes[word]
        self_count = _count_by_class(bigrams.after, word, classes, after)
        _count_by_class(bigrams.before, word, classes, before)
        _add_word(pairs, reversed_pairs, best, after, before, self_count, -1)
        totals[best] -= count
        for k in range(size):
            # The two sums below both add to the cell (k, k), so correct for their joint effect.
            own = pairs[k, k]
            gains[k] = (
                _growth(table, own + after[k], before[k] + self_count)
                - _growth(table, own, before[k])
                - 2 * _growth(table, totals[k], count)
            )
        for other in range(size):
            _add_growths(table, reversed_pairs[other], after[other], gains)
            _add_growths(table, pairs[other], before[other], gains)
        best = max(best, _FIRST_FREE)
        for k in range(_FIRST_FREE, size):
            if gains[k] > gains[best] + 1e-6:
                best = k
        _add_word(pairs, reversed_pairs, best, after, before, self_count, 1)
        totals[best] += count
        classes[word] = best


@inlined
def _count_by_class(side: _Neighbours, word: int, classes: Int32s, tallies: Int64s) -> int:
    """Tally a word's neighbours by class, and return how often it is its own neighbour."""
    self_count = 0
    for k in range(len(tallies)):
        tallies[k] = 0
    for i in range(side.starts[word], side.starts[word + 1]):
        if side.words[i] == word:
            self_count = side.counts[i]
        else:
            tallies[classes[side.words[i]]] += side.counts[i]
    return self_count


@inlined
def _add_word(
    pairs: Int64s,
    reversed_pairs: Int64s,
    own: int,
    after: Int64s,
    before: Int64s,
    self_count: int,
    sign: int,
) -> None:
    """Add a word's bigrams to those of its `own` class, or take them away."""
    for k in range(len(after)):
        if after[k] or before[k] or k == own:
            pairs[own, k] += sign * (after[k] + self_count * (k == own))
            pairs[k, own] += sign * before[k]
            reversed_pairs[k, own], reversed_pairs[own, k] = pairs[own, k], pairs[k, own]


@inlined
def _add_growths(table: Float64s, cells: Int64s, added: int, gains: Float64s) -> None:
    for k in range(len(gains) if added else 0):
        gains[k] += _growth(table, cells[k], added)


@inlined
def _growth(table: Float64s, count: int, added: int) -> float:
    """How much n log n grows when n goes from `count` to `count + added`."""
    more = count + added
    if more < len(table):
        return float(table[np.uint64(more)] - table[np.uint64(count)])
    return more * math.log(more) - count * math.log(max(count, 1))
