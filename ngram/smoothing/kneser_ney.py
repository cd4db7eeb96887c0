"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998), as KenLM estimates it.

    P(w | h) = (a(hw) - D(a(hw))) / a(h·) + b(h) P(w | h without its first word)

a is the adjusted count, D its order's discount, and b(h) the share of a(h·) that was discounted.
The recursion ends in the uniform distribution over every word but <s>.
"""

import numpy as np

from ngram.arrays import Float32s, Float64s, Int32s, Int64s, frozen
from ngram.counting.rows import tally
from ngram.counting.trie import ROOT, Trie
from ngram.jit import lean_kernel, prefetch
from ngram.parallel import chunks, parallel_do, parallel_map, row_chunks
from ngram.smoothing.tables import Discounts, Tables
from ngram.text.vocabulary import BOS

FIXED_DISCOUNTS = Discounts(0.5, 1.0, 1.5, estimated=False)
_AHEAD = 32


def kneser_ney(
    trie: Trie, counts: Int32s, given: tuple[Discounts, ...], threads: int
) -> tuple[Tables, tuple[Discounts, ...]]:
    probs = np.empty(len(counts), np.float32)
    backoffs = np.empty(len(trie.first) - 1, np.float32)
    probs[ROOT] = 1 / (trie.levels[2] - trie.levels[1] - 1)

    def adjust(k: int) -> tuple[Int32s, Discounts]:
        adjusted = adjusted_counts(trie, counts, k)
        return adjusted, given[k - 1] if given else estimate_discounts(adjusted)

    def interpolate(k: int, adjusted: Int32s, discounts: Discounts) -> None:
        taken, offset = discounts.table(), trie.level(k).start
        parallel_do(
            lambda rows: _interpolate(
                trie, rows.start, rows.stop, adjusted, offset, taken, probs, backoffs
            ),
            row_chunks(trie.first, trie.level(k - 1)),
            threads,
        )

    used = []
    for k, level in enumerate(parallel_map(adjust, range(1, trie.order + 1), threads), 1):
        interpolate(k, *level)
        used.append(level[1])

    for table in probs, backoffs:
        parts = [table[part] for part in chunks(slice(0, len(table)))]
        parallel_do(lambda part: np.log(part, out=part), parts, threads)
    probs[1 + BOS] = -np.inf
    return Tables(trie, frozen(probs), frozen(backoffs)), tuple(used)


def adjusted_counts(trie: Trie, counts: Int32s, k: int) -> Int32s:
    """Below the top order, count the distinct words that an n-gram follows, where any can."""
    level = trie.level(k)
    if k == trie.order:
        return counts[level]
    adjusted = np.zeros(level.stop - level.start, np.int32)
    tally(trie.links[trie.level(k + 1)], level.start, adjusted)
    opening = list(trie.sentence_openings())[k - 1]
    adjusted[opening.start - level.start : opening.stop - level.start] = counts[opening]
    return frozen(adjusted)


def estimate_discounts(adjusted: Int32s) -> Discounts:
    """Chen and Goodman's equation 26, from how many n-grams have each count from 1 to 4."""
    n: Int64s = np.array([np.count_nonzero(adjusted == count) for count in range(5)])
    if not n[1:4].all():
        return FIXED_DISCOUNTS
    y = n[1] / (n[1] + 2 * n[2])
    one, two, more = (float(c - (c + 1) * y * n[c + 1] / n[c]) for c in (1, 2, 3))
    # A discount of zero or less would leave nothing for the words not seen in a context.
    return Discounts(one, two, more, True) if min(one, two, more) > 1e-9 else FIXED_DISCOUNTS


@lean_kernel
def _interpolate(
    trie: Trie,
    start: int,
    stop: int,
    adjusted: Int32s,
    offset: int,
    discounts: Float64s,
    probs: Float32s,
    backoffs: Float32s,
) -> None:
    first, links = trie.first, trie.links
    for row in range(start, stop):
        total, taken = 0, 0.0
        for entry in range(first[row], first[row + 1]):
            total += adjusted[entry - offset]
            taken += discounts[min(adjusted[entry - offset], len(discounts) - 1)]
        backoffs[row] = backoff = taken / total if total else 1.0
        for entry in range(first[row], first[row + 1]):
            prefetch(probs, links[min(entry + _AHEAD, len(links) - 1)])
            count = adjusted[entry - offset]
            own = (count - discounts[min(count, len(discounts) - 1)]) / total
            probs[entry] = own + backoff * probs[links[entry]]
