"""Smoothers that mix every order: P(w | h) = own(hw) + b(h) P(w | h without its first word).

Chen and Goodman (1998) describe each of them.
"""

from functools import partial

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int64s, Integers
from ngram.runtime.jit import at, lean_kernel
from ngram.runtime.workspace import Workspace
from ngram.smoothing.recursion import Recursion, Rule, count_of_counts
from ngram.smoothing.request import Estimate, SmoothingRequest
from ngram.store.counts import Counts
from ngram.store.tables import Discounts

_FIXED_DISCOUNT = 0.5


def absolute(counts: Counts, request: SmoothingRequest, space: Workspace) -> Estimate:
    """Take one discount, n1 / (n1 + 2 n2), from every count of an order."""
    recursion, used = Recursion(counts, space), []
    for k in range(1, counts.trie.order + 1):
        _, once, twice = count_of_counts(counts.stored, counts.trie.level(k), 2, space).tolist()
        amount = once / (once + 2 * twice) if once and twice else _FIXED_DISCOUNT
        used.append(Discounts(amount, amount, amount, bool(once and twice)))
        recursion.add_order(k, discounting(used[-1]))
    return Estimate(recursion.tables(), discounts=tuple(used))


def witten_bell(counts: Counts, request: SmoothingRequest, space: Workspace) -> Estimate:
    """Give the order below as many counts as the context has distinct followers."""
    recursion = Recursion(counts, space)
    for k in range(1, counts.trie.order + 1):
        recursion.add_order(k, partial(_interpolate, np.array([0.0, 1.0]), 1))
    return Estimate(recursion.tables())


def discounting(discounts: Discounts) -> Rule:
    return partial(_interpolate, discounts.table(), 0)


@lean_kernel
def _interpolate(
    discounts: Float64s,
    added: int,
    starts: Int64s,
    counts: Integers,
    probs: Float32s,
    backoffs: Float32s,
) -> None:
    """Raise each count but 0 by `added`, and pass its discount to the order below."""
    last = len(discounts) - 1
    for row in range(len(backoffs)):
        total, taken = 0, 0.0
        for entry in range(at(starts[row]), at(starts[row + 1])):
            total += counts[entry] + added * (counts[entry] > 0)
            taken += discounts[at(min(counts[entry], last))]
        backoffs[row] = backoff = taken / total if total else 1.0
        for entry in range(at(starts[row]), at(starts[row + 1])):
            count = counts[entry]
            own = (count + added * (count > 0) - discounts[at(min(count, last))]) / total
            probs[entry] = own + backoff * probs[entry]
