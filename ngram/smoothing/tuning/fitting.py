"""Choosing a smoother's values so that held-out text is as likely as it can be."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from ngram.errors import NgramError, option
from ngram.runtime.arrays import Float64s, Int32s
from ngram.runtime.spill import finished
from ngram.runtime.workspace import Workspace
from ngram.smoothing.kneser_ney import adjusted_counts, estimate_discounts
from ngram.smoothing.request import SmoothingRequest
from ngram.smoothing.sloped import discounted_shares
from ngram.smoothing.tuning.screening import screened
from ngram.smoothing.tuning.visits import Visits, longest_matches, matches, padded_matches, visits
from ngram.smoothing.weighted import learn_weights
from ngram.store.counts import Counts
from ngram.store.tables import INTERPOLATED, KNOTS, Discounts
from ngram.tokens.ids import IdStream
from ngram.tokens.vocabulary import BOS, UNK

# More held-out tokens than this add time and no accuracy.
MAX_TOKENS = 250_000
# How firmly each value is held to its estimate, so that a few sentences cannot lead it far.
_PRIOR = 2.0
# Slopes multiply rarities of several nats, so they are searched for in smaller units.
_SLOPE_SCALE = 0.2
# Row c - 1: how the discount of count c is made up from those at the knots.
_BLEND = np.column_stack(
    [np.interp(np.arange(1, KNOTS[-1] + 1), KNOTS, unit) for unit in np.eye(len(KNOTS))]
)


def check_tunable(request: SmoothingRequest) -> None:
    dev = option("dev")
    if request.name == "add-epsilon" and request.epsilon is not None:
        raise NgramError(
            f"{dev} would choose {option('epsilon')}, which is given too; drop one of them"
        )
    if request.weights:
        raise NgramError(
            f"{dev} would choose {option('weights')}, which are given too; drop one of them"
        )
    if request.name not in ("kneser-ney", "add-epsilon", INTERPOLATED):
        raise NgramError(
            f"{dev} tunes kneser-ney, add-epsilon and interpolated, not {request.name}; "
            f"drop {dev}, or use one of them"
        )


def held_out(streams: Iterable[IdStream]) -> IdStream:
    """Join the streams, keeping evenly spaced sentences if there are more than tuning needs."""
    ids = np.concatenate([np.empty(0, np.int32), *(stream.ids for stream in streams)])
    if not len(ids):
        raise NgramError(
            f"{option('dev')} has nothing to tune on; give text with at least one word"
        )
    sentences, spacing = np.cumsum(ids == BOS) - 1, math.ceil(len(ids) / MAX_TOKENS)
    ids = ids[sentences % spacing == 0]
    return IdStream(ids, np.append(np.flatnonzero(ids == BOS), len(ids)))


def tune(
    counts: Counts, request: SmoothingRequest, dev: Iterable[IdStream], space: Workspace
) -> SmoothingRequest:
    """Return the request with its discounts, epsilon or weights fitted to a user's dev text."""
    return fit(counts, request, screened(counts, held_out(dev)), space)


def fit(
    counts: Counts, request: SmoothingRequest, held: IdStream, space: Workspace
) -> SmoothingRequest:
    """`tune`, on whole sentences that are known to be held out."""
    ids = np.maximum(held.ids, UNK)
    if request.name == "add-epsilon":
        return SmoothingRequest(request.name, _best_epsilon(counts, ids), tuned=True)
    if request.name == INTERPOLATED:
        weights = learn_weights(counts, padded_matches(counts.trie, ids))
        return SmoothingRequest(request.name, weights=weights, tuned=True)
    return SmoothingRequest(request.name, discounts=_best_discounts(counts, ids, space), tuned=True)


def minimise(
    loss: Callable[[Float64s], tuple[float, Float64s]], start: Float64s, steps: int
) -> Float64s:
    """Descend a function that also returns its gradient."""
    from scipy.optimize import minimize

    best: Float64s = minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": 1e-7}
    ).x
    return best


def _best_epsilon(counts: Counts, ids: Int32s) -> float:
    trie = counts.trie
    seen, outcomes = visits(trie, counts.values, 0, *longest_matches(trie, ids)), trie.outcomes

    def likelihood(epsilon: float) -> float:
        return float(np.log((seen.counts + epsilon) / (seen.totals + epsilon * outcomes)).sum())

    coarse = max(np.geomspace(1e-6, 1, 61), key=likelihood)
    fine = np.geomspace(max(coarse / 1.3, 1e-6), min(coarse * 1.3, 1), 61)
    return float(f"{max(fine, key=likelihood):.3g}")


def _best_discounts(counts: Counts, ids: Int32s, space: Workspace) -> tuple[Discounts, ...]:
    trie = counts.trie
    levels, start = [], np.zeros((trie.order, len(KNOTS) + 2))
    for k, (rows, entries) in enumerate(matches(trie, ids), 1):
        adjusted = adjusted_counts(counts, k, space)
        levels.append(visits(trie, finished(adjusted), trie.level(k).start, rows, entries))
        table = estimate_discounts(adjusted, space).table()
        # A discount is a share of its count, and the log-odds of that share can take any value.
        shares = np.clip(table[np.minimum(KNOTS, len(table) - 1)] / KNOTS, 1e-3, 1 - 1e-3)
        start[k - 1, :-2] = np.log(shares / (1 - shares))

    def discounts(values: Float64s, digits: int = 15) -> list[Discounts]:
        bounded = values.reshape(start.shape).clip(-8, 8)
        amounts = (KNOTS / (1 + np.exp(-bounded[:, :-2]))).round(digits).tolist()
        slopes = (bounded[:, -2:] * _SLOPE_SCALE).round(digits).tolist()
        return [
            Discounts(one, two, more, True, tuple(higher), tuple(pair))
            for (one, two, more, *higher), pair in zip(amounts, slopes, strict=True)
        ]

    def loss(values: Float64s) -> tuple[float, Float64s]:
        moved, uniform = values - start.ravel(), np.full(len(ids), 1 / trie.outcomes)
        likelihood, gradient = _likelihood(levels, discounts(values), uniform)
        return _PRIOR * np.square(moved).sum() / 2 - likelihood, _PRIOR * moved - gradient.ravel()

    return tuple(discounts(minimise(loss, start.ravel(), 60), 4))


def _likelihood(
    levels: list[Visits], discounts: list[Discounts], probs: Float64s
) -> tuple[float, Float64s]:
    """The held-out log-likelihood, and its gradient along each log-odds and each slope."""
    passed = []
    for level, order in zip(levels, discounts, strict=True):
        shares = discounted_shares(order, np.maximum(level.capped, 1), level.rarity)
        amounts, lower = level.capped * shares, probs[level.tokens]
        taken = np.asarray(level.tallies @ amounts)[level.rows]
        probs[level.tokens] = (level.counts - amounts[level.cells] + taken * lower) / level.totals
        passed.append((amounts * (1 - shares), lower, taken))
    gradient, pull = np.empty((len(levels), len(KNOTS) + 2)), 1 / probs
    for k, level in reversed(list(enumerate(levels))):
        (rise, lower, taken), here = passed[k], pull[level.tokens] / level.totals
        pull[level.tokens] = here * taken
        by_row = np.bincount(level.rows, here * lower, level.tallies.shape[0])
        by_cell = rise * (by_row @ level.tallies - np.bincount(level.cells, here, len(rise)))
        gradient[k, -2:] = np.bincount(level.capped > 1, by_cell * level.rarity, 2) * _SLOPE_SCALE
        # From each count's log-odds to its discount, to those at the knots, to their log-odds.
        table, whole = discounts[k].table()[1:], np.arange(1, KNOTS[-1] + 1)
        spread = table * (1 - table / whole)
        by_count = np.bincount(level.capped, by_cell, len(whole) + 1)[1:] / spread
        gradient[k, :-2] = by_count @ _BLEND * spread[np.subtract(KNOTS, 1)]
    return float(np.log(probs).sum()), gradient
