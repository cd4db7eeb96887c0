"""Smoothers that mix every order: absolute discounting, Witten-Bell and linear interpolation.

    P(w | h) = own(hw) + b(h) P(w | h without its first word)

Chen and Goodman (1998) describe each of them.
"""

from collections.abc import Iterable
from functools import partial
from itertools import accumulate

import numpy as np

from ngram.errors import NgramError, option
from ngram.runtime.arrays import Flags, Float32s, Float64s, Int64s, Integers
from ngram.runtime.jit import at, lean_kernel
from ngram.runtime.workspace import Workspace, chunks
from ngram.smoothing.recursion import Estimate, Recursion, Rule, SmoothingRequest, count_of_counts
from ngram.store.access import ABSENT
from ngram.store.tables import Discounts
from ngram.store.trie import BOS_ENTRY, EOS_ENTRY, ROOT, Counts

_FIXED_DISCOUNT = 0.5


def absolute(counts: Counts, request: SmoothingRequest, space: Workspace) -> Estimate:
    """Take one discount from every count of an order: the given one, or n1 / (n1 + 2 n2)."""
    recursion, used = Recursion(counts, space), []
    for k in range(1, counts.trie.order + 1):
        _, once, twice = count_of_counts(counts.stored, counts.trie.level(k), 2, space).tolist()
        amount = once / (once + 2 * twice) if once and twice else _FIXED_DISCOUNT
        amount, is_estimated = request.discount or amount, not request.discount and once * twice > 0
        used.append(Discounts(amount, amount, amount, is_estimated))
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


# The textbook's linear interpolation: a weighted sum of each order's relative frequency.
#
# With S(k) the sum of the weights up to order k, the orders up to k, rescaled, give
# P(k) = s f(k) + (1 - s) P(k - 1), where f(k) is the frequency and s = weight(k) / S(k). So the sum
# is exactly a back-off model, with no approximation.

# Leaving out more tokens than this adds time and no accuracy.
_MOST_LEFT_OUT = 100_000
# Each order is credited with this much of a token, so that no learned weight is 0.
_PRIOR = 0.01
_MOST_ROUNDS, _SETTLED, _LEAST_WEIGHT = 500, 1e-6, 1e-12


def weighted_sum(counts: Counts, request: SmoothingRequest, space: Workspace) -> Estimate:
    order = counts.trie.order
    used = request.weights or _weights_by_leaving_out(counts, space)
    weights = [0.0, *used][-order - 1 :]
    recursion = Recursion(counts, space)
    for k in range(1, order + 1):
        below = sum(weights[:k])
        # A context that begins a sentence stands for all the longer ones, as if padded with <s>.
        usual, opening = (
            partial(_mix_in, own / (own + below) if below else 1.0, below / (own + below or 1))
            for own in (weights[k], sum(weights[k:]))
        )
        recursion.add_order(k, usual, opening_rule=opening)
    return Estimate(recursion.tables(), weights=used)


def check_weights(request: SmoothingRequest, order: int) -> None:
    if request.weights and len(request.weights) - order not in (0, 1):
        raise NgramError(
            f"{option('weights')} has {len(request.weights)}, and {option('order', order)} needs "
            f"{order}, the unigrams' first; or {order + 1}, the uniform distribution's first"
        )


def learn_weights(
    counts: Counts, matches: Iterable[tuple[Int64s, Int64s]], left_out: int = 0
) -> tuple[float, ...]:
    """The weights that make some tokens likeliest, the uniform distribution's first.

    `matches` has, for each order, the row of each token's context and its entry there, or ABSENT.
    `left_out` is 1 if the tokens are among those that were counted.
    """
    frequencies, is_seen = [], []
    tokens = counts.values[counts.trie.level(1)].sum(dtype=np.int64)
    for rows, entries in matches:
        # A context is followed as often as it occurs, and <s> occurs as often as </s>.
        totals = np.where(
            rows == ROOT, tokens, counts.at(np.where(rows == BOS_ENTRY, EOS_ENTRY, rows))
        )
        totals = np.where(rows == ABSENT, 0, totals - left_out)
        own = np.where(entries == ABSENT, 0, counts.at(entries) - left_out)
        frequencies.append(own / np.maximum(totals, 1))
        is_seen.append(totals > 0)
    uniform = np.full(len(frequencies[0]), 1 / counts.trie.outcomes)
    weights = _maximised(np.array([uniform, *frequencies]), np.array(is_seen))
    return tuple(float(f"{weight:.6g}") for weight in weights)


def _maximised(probs: Float64s, is_seen: Flags) -> Float64s:
    """Expectation-maximisation of each order's share s, over the tokens whose context it saw."""
    weights = np.full(len(probs), 1 / len(probs))
    for _ in range(_MOST_ROUNDS):
        credit = weights[:, None] * probs
        running = credit.cumsum(axis=0)
        scale = 1 / running[-1]
        shares = (credit[1:] @ scale + _PRIOR) / ((running[1:] * is_seen) @ scale + 2 * _PRIOR)
        passed_down = np.append(np.cumprod(1 - shares[::-1])[::-1], 1)
        earlier, weights = weights, np.maximum(np.append(1, shares) * passed_down, _LEAST_WEIGHT)
        if np.abs(weights / earlier - 1).max() < _SETTLED:
            break
    return weights


def _weights_by_leaving_out(counts: Counts, space: Workspace) -> tuple[float, ...]:
    trie, entries, matches = counts.trie, _spaced_tokens(counts, space), []
    for k in range(trie.order, 0, -1):
        entries = np.where(trie.lengths(entries) > k, trie.links_of(entries), entries)
        matches.append((trie.rows_of(entries), entries))
        trie.release_pages()
    return learn_weights(counts, reversed(matches), left_out=1)


def _spaced_tokens(counts: Counts, space: Workspace) -> Int64s:
    """Evenly spaced tokens of the corpus, each as the longest n-gram that ends at it."""
    trie, stored = counts.trie, counts.stored
    spacing = 1 + int(counts.values[trie.level(1)].sum(dtype=np.int64)) // _MOST_LEFT_OUT
    spans = *trie.sentence_openings(), trie.level(trie.order)
    parts = [part for span in spans for part in chunks(span)]
    totals = list(space.map(lambda part: int(stored[part].sum(dtype=np.int64)), parts))

    def pick(task: tuple[slice, int]) -> Int64s:
        part, passed = task
        running = passed + np.cumsum(stored[part], dtype=np.int64)
        picks = np.diff(running // spacing, prepend=passed // spacing)
        return np.arange(part.start, part.stop).repeat(picks)

    tasks = zip(parts, accumulate(totals, initial=0), strict=False)
    return np.concatenate(list(space.map(pick, tasks)))


@lean_kernel
def _mix_in(
    share: float, rest: float, starts: Int64s, counts: Integers, probs: Float32s, backoffs: Float32s
) -> None:
    for row in range(len(backoffs)):
        total = 0
        for entry in range(starts[row], starts[row + 1]):
            total += counts[entry]
        backoffs[row] = rest if total else 1.0
        for entry in range(starts[row], starts[row + 1]):
            probs[entry] = share * counts[entry] / total + rest * probs[entry]
