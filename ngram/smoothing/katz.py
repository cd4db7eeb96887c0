"""Katz back-off (1987): Good-Turing discounts, and a shorter context only for unseen words."""

from functools import partial

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int64s, Integers
from ngram.runtime.jit import lean_kernel
from ngram.runtime.workspace import Workspace
from ngram.smoothing.recursion import Recursion, count_of_counts
from ngram.smoothing.request import Estimate, SmoothingRequest
from ngram.store.counts import Counts

# Katz's k: counts above it are taken as they are.
_RELIABLE = 5
# What rounding may leave of a distribution whose every word was subtracted.
_NOTHING = 1e-12


def katz(counts: Counts, request: SmoothingRequest, space: Workspace) -> Estimate:
    # A back-off divides by 1 less a sum of probabilities, which single precision would lose.
    recursion = Recursion(counts, space, np.float64)
    for k in range(1, counts.trie.order + 1):
        n = count_of_counts(counts.stored, counts.trie.level(k), _RELIABLE + 1, space)
        recursion.add_order(k, partial(_katz, _good_turing(n), k == 1))
    return Estimate(recursion.tables())


def _good_turing(n: Int64s) -> Float64s:
    """What is taken from each count, up to the highest k at which every amount makes sense."""
    for k in range(_RELIABLE, 1, -1):
        if n[1 : k + 2].all() and n[1] > (k + 1) * n[k + 1]:
            r, common = np.arange(1, k + 1), (k + 1) * n[k + 1] / n[1]
            taken = (r - (r + 1) * n[r + 1] / n[r]) / (1 - common)
            if ((taken > 1e-9) & (taken < r - 1e-9)).all():
                return np.array([0, *taken, 0])
    return np.array([0, 0.5])


@lean_kernel
def _katz(
    discounts: Float64s,
    is_root: bool,
    starts: Int64s,
    counts: Integers,
    probs: Float64s,
    backoffs: Float32s,
) -> None:
    last = len(discounts) - 1
    for row in range(len(backoffs)):
        entries = range(starts[row], starts[row + 1])
        total, taken, unseen = 0, 0.0, 1.0
        for entry in entries:
            total += counts[entry]
            taken += discounts[min(counts[entry], last)]
            unseen -= probs[entry]
        # Where no count is low enough to discount, the unseen words get one more.
        spare, total = (taken, total) if taken else (1.0, total + 1)
        # Words share the root's spare evenly: given all of it, <unk> would outscore real words.
        evenly = spare / total if is_root else 0.0
        if is_root or unseen > _NOTHING:
            backoffs[row] = 1.0 if is_root else spare / total / unseen
            kept = float(total)
        else:
            backoffs[row], kept = 1.0, total - spare
        for entry in entries:
            own = (counts[entry] - discounts[min(counts[entry], last)]) / kept
            probs[entry] = own + evenly * probs[entry]
