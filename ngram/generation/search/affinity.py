"""How well the words put in blanks go with the rest of the sentence, however far away it is.

A word's *affinity* is the sum, over the sentence's other terms, of

    log((seen + 1) / (expected + 1))

where *seen* counts the training sentences that had both. This is pointwise mutual information,
with the 1s pulling it to 0 where there is little evidence.
"""

from collections.abc import Sequence

import numpy as np

from ngram.runtime.arrays import Float64s, Int32s
from ngram.store.cooccurrences import NO_TERM, Cooccurrences

# What affinity is multiplied by before it is added to a log-probability. Rare choices get more:
# the n-grams know little about them, and whoever offers them has seen to it that they fit the
# grammar. In an open blank that weight would bring up words that suit only the topic.
# scripts/benchmark_blanks.py measures these.
WEIGHT, RARE_CHOICE_WEIGHT = 0.5, 3.0
# The weight of a choice with this share of all pairs is halfway between the two.
HALFWAY_SHARE = 2e-4
# A text with more terms than this has its affinities scaled down, so that they cannot drown the
# n-grams' score.
MOST_TERMS = 40


def weighted_affinities(
    matrix: Cooccurrences, typed: Int32s, blanks: Sequence[Int32s], are_choices: bool
) -> Float64s:
    """What to add to the score of each way to fill the blanks.

    `typed` is the columns of the words around the blanks. Each of `blanks` has a row of columns
    for each way. A word is weighed against the typed words and those in the blanks before its own.
    """
    context = np.unique(matrix.terms_of(typed))
    context = context[context != NO_TERM]
    totals, earlier = np.zeros(len(blanks[0])), list[Int32s]()
    for blank in blanks:
        places = list(matrix.terms_of(blank).T.copy())
        for terms in places:
            affinities = _with_context(matrix, terms, context)
            for others in earlier:
                affinities += _pairwise(matrix, terms, others)
            totals += affinities * _weights(matrix, terms, are_choices)
        earlier += places
    return totals * MOST_TERMS / max(len(context), MOST_TERMS)


def _weights(matrix: Cooccurrences, terms: Int32s, are_choices: bool) -> Float64s | float:
    if not are_choices:
        return WEIGHT
    rarity = 1 / (1 + matrix.shares[terms].astype(np.float64) / HALFWAY_SHARE)
    return WEIGHT + (RARE_CHOICE_WEIGHT - WEIGHT) * rarity


def _with_context(matrix: Cooccurrences, terms: Int32s, context: Int32s) -> Float64s:
    distinct, places = np.unique(terms, return_inverse=True)
    pairs = _pairwise(matrix, distinct.repeat(len(context)), np.tile(context, len(distinct)))
    sums: Float64s = pairs.reshape(len(distinct), len(context)).sum(axis=1)
    return sums[places]


def _pairwise(matrix: Cooccurrences, first: Int32s, second: Int32s) -> Float64s:
    """NO_TERM is neither seen nor expected, so it gives 0. So does a term with itself."""
    ratios = (matrix.seen(first, second) + 1) / (matrix.expected(first, second) + 1)
    return np.where(first == second, 0, np.log(ratios))
