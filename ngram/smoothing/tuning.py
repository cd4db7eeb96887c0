"""Choosing a smoother's values so that held-out text is as likely as it can be.

Only the rows that the held-out text visits are read.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ngram.arrays import Float64s, Int32s, Int64s, Integers
from ngram.counting.trie import ROOT, Trie
from ngram.errors import NgramError
from ngram.jit import lean_kernel
from ngram.smoothing.kneser_ney import estimate_discounts
from ngram.smoothing.tables import KNOTS, Discounts, Smoothing
from ngram.text.encoding import Stream
from ngram.text.vocabulary import BOS, UNK

# More held-out tokens than this add time and no accuracy.
MAX_TOKENS = 250_000
_ABSENT = -1
# How firmly each value is held to its estimate, so that a few sentences cannot lead it far.
_PRIOR = 2.0
# Row c: how the discount of count c is made up from those at the knots.
_BLEND = np.column_stack(
    [np.interp(np.arange(KNOTS[-1] + 1), (0, *KNOTS), unit) for unit in np.eye(len(KNOTS) + 1)[1:]]
)


class _Visits(NamedTuple):
    """The held-out tokens whose context of one length was seen in training."""

    tokens: Int64s
    rows: Int64s
    """For each token, its place among the distinct contexts."""
    counts: Int64s
    totals: Float64s
    tallies: Float64s
    """For each distinct context, how many of its entries take each knot's discount."""


def check_tunable(method: Smoothing) -> None:
    if method.name == "add-epsilon" and method.epsilon is not None:
        raise NgramError("dev would choose epsilon, which is given too; drop one of them")
    if method.name not in ("kneser-ney", "add-epsilon"):
        raise NgramError(
            f"dev tunes kneser-ney and add-epsilon, not {method.name}; drop dev, or use one of them"
        )


def held_out(streams: Iterable[Stream]) -> Stream:
    """Join the streams, keeping evenly spaced sentences if there are more than tuning needs."""
    ids = np.concatenate([np.empty(0, np.int32), *(stream.ids for stream in streams)])
    if not len(ids):
        raise NgramError("dev has nothing to tune on; give text with at least one word")
    ids = ids[(np.cumsum(ids == BOS) - 1) % -(-len(ids) // MAX_TOKENS) == 0]
    return Stream(ids, np.append(np.flatnonzero(ids == BOS), len(ids)))


def tune(
    trie: Trie,
    counts: Integers,
    method: Smoothing,
    dev: Iterable[Stream],
    adjusted: Callable[[int], Integers],
) -> Smoothing:
    """Return the method with its discounts, or its epsilon, fitted to whole sentences.

    `adjusted` gives the adjusted counts of one order.
    """
    check_tunable(method)
    ids = np.maximum(held_out(dev).ids, UNK)
    if method.name == "add-epsilon":
        return Smoothing(method.name, _best_epsilon(trie, counts, ids), tuned=True)
    return Smoothing(method.name, discounts=_best_discounts(trie, adjusted, ids), tuned=True)


def minimise(
    loss: Callable[[Float64s], tuple[float, Float64s]], start: Float64s, steps: int
) -> Float64s:
    """Descend a function that also returns its gradient."""
    from scipy.optimize import minimize

    best: Float64s = minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": 1e-7}
    ).x
    return best


def _matches(trie: Trie, ids: Int32s) -> Iterable[tuple[Int64s, Int64s]]:
    """For each order, the row of each token's context and its entry there, or _ABSENT."""
    rows = np.full(len(ids), ROOT, np.int64)
    for _ in range(trie.order):
        entries = np.empty(len(ids), np.int64)
        _find_all(trie, rows, ids, entries)
        yield np.where(ids == BOS, _ABSENT, rows), entries
        rows = np.where(ids == BOS, _ABSENT, np.roll(entries, 1))


def _visits(trie: Trie, counts: Integers, offset: int, rows: Int64s, entries: Int64s) -> _Visits:
    """`counts` are those of one order, whose first entry is `offset`."""
    tokens = np.flatnonzero((rows != _ABSENT) & (trie.first[rows] < trie.first[rows + 1]))
    distinct, places = np.unique(rows[tokens], return_inverse=True)
    totals, tallies = np.zeros(len(distinct)), np.zeros((len(distinct), len(KNOTS)))
    _tally_rows(trie, counts, offset, distinct, _BLEND, totals, tallies)
    own, found = np.zeros(len(tokens), np.int64), entries[tokens] != _ABSENT
    own[found] = counts[entries[tokens][found] - offset]
    return _Visits(tokens, places, own, totals[places], tallies)


def _best_epsilon(trie: Trie, counts: Integers, ids: Int32s) -> float:
    places = np.arange(len(ids))
    lengths = np.minimum(places - np.maximum.accumulate(places * (ids == BOS)) + 1, trie.order)
    rows, entries = np.full((2, len(ids)), _ABSENT)
    for k, (level_rows, level_entries) in enumerate(_matches(trie, ids), 1):
        whole = lengths == k
        rows[whole], entries[whole] = level_rows[whole], level_entries[whole]
    seen, outcomes = _visits(trie, counts, 0, rows, entries), trie.level(1).stop - 2

    def likelihood(epsilon: float) -> float:
        return float(np.log((seen.counts + epsilon) / (seen.totals + epsilon * outcomes)).sum())

    coarse = max(np.geomspace(1e-6, 1, 61), key=likelihood)
    fine = np.geomspace(max(coarse / 1.3, 1e-6), min(coarse * 1.3, 1), 61)
    return float(f"{max(fine, key=likelihood):.3g}")


def _best_discounts(
    trie: Trie, counts: Callable[[int], Integers], ids: Int32s
) -> tuple[Discounts, ...]:
    levels, estimates = [], []
    for k, matches in enumerate(_matches(trie, ids), 1):
        adjusted = counts(k)
        levels.append(_visits(trie, adjusted, trie.level(k).start, *matches))
        table = estimate_discounts(adjusted).table()
        estimates.append(table[np.minimum(KNOTS, len(table) - 1)])
    # A discount is a share of its count, and the log-odds of that share can take any value.
    shares = np.clip(np.array(estimates) / KNOTS, 1e-3, 1 - 1e-3)
    start, uniform = np.log(shares / (1 - shares)), 1 / (trie.level(1).stop - 2)

    def discounts(odds: Float64s) -> Float64s:
        bounded = np.clip(odds.reshape(start.shape), -8, 8)
        values: Float64s = KNOTS / (1 + np.exp(-bounded))
        return values

    def loss(odds: Float64s) -> tuple[float, Float64s]:
        values, moved = discounts(odds), odds - start.ravel()
        likelihood, slopes = _likelihood(levels, values, np.full(len(ids), uniform))
        slopes *= values * (1 - values / KNOTS)
        return _PRIOR * float(np.square(moved).sum()) / 2 - likelihood, (
            _PRIOR * moved - slopes.ravel()
        )

    best = discounts(minimise(loss, start.ravel(), 60)).round(4).tolist()
    return tuple(Discounts(one, two, more, True, tuple(rest)) for one, two, more, *rest in best)


def _likelihood(levels: list[_Visits], values: Float64s, probs: Float64s) -> tuple[float, Float64s]:
    """The held-out log-likelihood, and its slope along each discount. `probs` start uniform."""
    passed = []
    for level, at_knots in zip(levels, values, strict=True):
        lower, capped = probs[level.tokens], np.minimum(level.counts, KNOTS[-1])
        taken = np.einsum("rk,k->r", level.tallies, at_knots)[level.rows]
        own = level.counts - (_BLEND @ at_knots)[capped]
        probs[level.tokens] = (own + taken * lower) / level.totals
        passed.append((lower, capped, taken))
    slopes, pull = np.empty_like(values), 1 / probs
    for k, level in reversed(list(enumerate(levels))):
        (lower, capped, taken), here = passed[k], pull[level.tokens] / level.totals
        by_row = np.bincount(level.rows, here * lower, len(level.tallies))
        by_count = np.bincount(capped, here, len(_BLEND))
        slopes[k] = np.einsum("r,rk->k", by_row, level.tallies) - by_count @ _BLEND
        pull[level.tokens] = here * taken
    return float(np.log(probs).sum()), slopes


@lean_kernel
def _find_all(trie: Trie, rows: Int64s, ids: Int32s, entries: Int64s) -> None:
    for i in range(len(ids)):
        entries[i] = _ABSENT
        if rows[i] != _ABSENT:
            start, stop = trie.first[rows[i]], trie.first[rows[i] + 1]
            entry = start + np.searchsorted(trie.words[start:stop], ids[i])
            if entry < stop and trie.words[entry] == ids[i]:
                entries[i] = entry


@lean_kernel
def _tally_rows(
    trie: Trie,
    counts: Integers,
    offset: int,
    rows: Int64s,
    blend: Float64s,
    totals: Float64s,
    tallies: Float64s,
) -> None:
    for i in range(len(rows)):
        for entry in range(trie.first[rows[i]], trie.first[rows[i] + 1]):
            totals[i] += counts[entry - offset]
            for knot in range(blend.shape[1]):
                tallies[i, knot] += blend[min(counts[entry - offset], len(blend) - 1), knot]
