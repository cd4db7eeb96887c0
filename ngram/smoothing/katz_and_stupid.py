"""Smoothers that turn to a shorter context only for the words that a longer one never had."""

from functools import partial

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int64s, Integers
from ngram.runtime.jit import lean_kernel
from ngram.runtime.workspace import Workspace
from ngram.smoothing.recursion import Recursion, spectrum
from ngram.store.tables import Tables
from ngram.store.trie import Trie

# Katz's k: counts above it are taken as they are.
_RELIABLE = 5
_STUPID_WEIGHT = 0.4
# What rounding may leave of a distribution whose every word was subtracted.
_NOTHING = 1e-12


def katz(trie: Trie, counts: Integers, space: Workspace) -> Tables:
    """Good-Turing discounts with back-off (Katz, 1987)."""
    # A back-off divides by 1 less a sum of probabilities, which single precision would lose.
    recursion = Recursion(trie, space, np.float64)
    for k in range(1, trie.order + 1):
        discounts = _good_turing(spectrum(counts, trie.level(k), _RELIABLE + 1, space))
        recursion.add_order(k, counts, 0, partial(_katz, discounts, k == 1))
    return recursion.tables()


def stupid_backoff(trie: Trie, counts: Integers, space: Workspace) -> Tables:
    """Relative frequencies and a fixed back-off (Brants and others, 2007). They do not sum to 1."""
    recursion = Recursion(trie, space)
    for k in range(1, trie.order + 1):
        recursion.add_order(k, counts, 0, _stupid)
    return recursion.tables()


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
            backoffs[row], kept = 1.0 if is_root else spare / total / unseen, 1.0 * total
        else:
            backoffs[row], kept = 1.0, total - spare
        for entry in entries:
            own = (counts[entry] - discounts[min(counts[entry], last)]) / kept
            probs[entry] = own + evenly * probs[entry]


@lean_kernel
def _stupid(starts: Int64s, counts: Integers, probs: Float32s, backoffs: Float32s) -> None:
    for row in range(len(backoffs)):
        total = 0
        for entry in range(starts[row], starts[row + 1]):
            total += counts[entry]
        backoffs[row] = _STUPID_WEIGHT if total else 1.0
        for entry in range(starts[row], starts[row + 1]):
            # A word never seen is one step of back-off below a word seen once.
            probs[entry] = max(counts[entry], _STUPID_WEIGHT) / total
