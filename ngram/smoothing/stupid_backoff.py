"""Stupid back-off (Brants and others, 2007): relative frequencies, times 0.4 for each step down.

A step down from a context that was never seen has no row to hold its cost. So each k-gram's own
score is *charged* for all the steps from the top order down to k, and every back-off is 1. That is
too much only where the context is shorter than the order allows, as at the start of a sentence,
and there the scorer adds a `refund`.
"""

import math
from functools import partial

import numpy as np

from ngram.runtime.arrays import Float32s, Int64s, Integers, frozen
from ngram.runtime.jit import lean_kernel
from ngram.runtime.workspace import Workspace
from ngram.smoothing.recursion import Recursion
from ngram.smoothing.request import Estimate, SmoothingRequest
from ngram.store.counts import Counts
from ngram.store.tables import Tables

_STEP = 0.4


def stupid_backoff(counts: Counts, request: SmoothingRequest, space: Workspace) -> Estimate:
    recursion, order = Recursion(counts, space), counts.trie.order
    for k in range(1, order + 1):
        recursion.add_order(k, partial(_frequencies, _STEP ** (order - k)))
    return Estimate(recursion.tables())


def refund(order: int, context: int) -> float:
    """What to add to the tables' log-score of a word that has `context` tokens before it."""
    return -math.log(_STEP) * max(order - 1 - context, 0)


def charged(tables: Tables) -> Tables:
    """Convert tables that hold plain frequencies, as files written by version 0.2 do."""
    trie, logprobs = tables.trie, tables.logprobs_of(slice(None)).copy()
    for k in range(1, trie.order):
        logprobs[trie.level(k)] -= refund(trie.order, k - 1)
    return Tables(trie, frozen(logprobs), frozen(np.zeros(trie.row_count, np.float32)))


@lean_kernel
def _frequencies(
    charge: float, starts: Int64s, counts: Integers, probs: Float32s, backoffs: Float32s
) -> None:
    for row in range(len(backoffs)):
        total, backoffs[row] = 0, 1.0
        for entry in range(starts[row], starts[row + 1]):
            total += counts[entry]
        for entry in range(starts[row], starts[row + 1]):
            # A word never seen is one step of back-off below a word seen once.
            probs[entry] = charge * max(counts[entry], _STEP) / total
