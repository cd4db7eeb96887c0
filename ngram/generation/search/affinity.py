"""How well the words put in blanks go with the rest of the sentence, however far away it is.

The *affinity* of two terms is

    log((seen + 1) / (expected + 1))

where *seen* counts the training sentences that had both. This is pointwise mutual information,
with the 1s pulling it to 0 where there is little evidence.
"""

from collections.abc import Sequence

import numpy as np

from ngram.runtime.arrays import Float64s, Int32s
from ngram.store.cooccurrences import NO_TERM, Cooccurrences

# What affinities are multiplied by before they are added to a log-probability. A rare choice gets
# more: the n-grams know little about it, and whoever offered it has seen that it fits the grammar.
# In an open blank that weight would bring up words that suit only the topic.
# scripts/benchmark_blanks.py measures both.
WEIGHT, RARE_CHOICE_WEIGHT = 0.25, 3.0
# The extra weight is halved when the choice has the first of these shares of all pairs, and again
# when the other word has the second. So function words are left to the n-grams.
COMMON_CHOICE, COMMON_PARTNER = 2e-4, 7e-3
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
            totals += _with_context(matrix, terms, context, are_choices)
            for others in earlier:
                totals += _of_pairs(matrix, terms, others, are_choices)
        earlier += places
    return totals * MOST_TERMS / max(len(context), MOST_TERMS)


def _with_context(
    matrix: Cooccurrences, terms: Int32s, context: Int32s, are_choices: bool
) -> Float64s:
    distinct, places = np.unique(terms, return_inverse=True)
    pairs = distinct.repeat(len(context)), np.tile(context, len(distinct))
    table = _of_pairs(matrix, *pairs, are_choices).reshape(len(distinct), len(context))
    sums: Float64s = table.sum(axis=1)
    return sums[places]


def _of_pairs(matrix: Cooccurrences, terms: Int32s, others: Int32s, are_choices: bool) -> Float64s:
    """NO_TERM is neither seen nor expected, so it gives 0. So does a term with itself."""
    ratios = (matrix.seen(terms, others) + 1) / (matrix.expected(terms, others) + 1)
    weights = np.full(len(terms), float(WEIGHT))
    if are_choices:
        commonness = 1 + matrix.shares[terms] / COMMON_CHOICE
        commonness *= 1 + matrix.shares[others] / COMMON_PARTNER
        weights += (RARE_CHOICE_WEIGHT - WEIGHT) / commonness
    return np.where(terms == others, 0, weights * np.log(ratios))
