"""Tuned discounts, which depend on the word as well as on its count.

A rare word seen once after a context with few followers is less likely to come there again than a
common word seen once among many. So the odds of the share of a count that is discounted are
multiplied by (the word's rank / the context's followers) ** slope.
"""

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int32s, Int64s, Integers
from ngram.store.tables import KNOTS, Discounts

# A bound on the log-odds, so that every context leaves something for the words it has not seen.
_BOUND = 15


def discounted_shares(discounts: Discounts, capped: Int64s, rarity: Float64s) -> Float64s:
    """For counts from 1 to the last knot; `rarity` is log(rank / followers)."""
    plain = discounts.table()[1:] / np.arange(1, KNOTS[-1] + 1)
    slope_once, slope_more = discounts.slopes
    slopes = np.where(capped > 1, slope_more, slope_once)
    odds = np.log(plain / (1 - plain))[capped - 1] + slopes * rarity
    shares: Float64s = 1 / (1 + np.exp(-odds.clip(-_BOUND, _BOUND)))
    return shares


def sloped_rule(
    discounts: Discounts,
    starts: Int64s,
    counts: Integers,
    probs: Float32s,
    backoffs: Float32s,
    words: Int32s,
) -> None:
    """Interpolate some rows. Words are in order of falling count, so a column is a rank."""
    sizes = np.diff(starts)
    rows = np.arange(len(sizes)).repeat(sizes)
    capped = np.minimum(counts, KNOTS[-1], dtype=np.int64)
    rarity = np.log((words + 1) / sizes[rows])
    taken = capped * discounted_shares(discounts, np.maximum(capped, 1), rarity)
    totals, passed = (np.bincount(rows, values, len(sizes)) for values in (counts, taken))
    probs[:] = (counts - taken + passed[rows] * probs) / totals[rows]
    backoffs[:] = np.divide(passed, totals, out=np.ones(len(sizes)), where=totals > 0)
