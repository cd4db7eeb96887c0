"""Choosing a smoother's values so that held-out text is as likely as it can be.

Only the rows that the held-out text visits are read.
"""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.arrays import Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import inlined, kernel, lean_kernel
from ngram.smoothing.kneser_ney import estimate_discounts
from ngram.smoothing.sloped import discounted_shares
from ngram.smoothing.tuning.screening import refuse_foreign, without_leaks
from ngram.store.tables import KNOTS, Discounts, Smoothing
from ngram.store.trie import ROOT, Trie
from ngram.tokens.ids import Stream
from ngram.tokens.vocabulary import BOS, UNK

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# More held-out tokens than this add time and no accuracy.
MAX_TOKENS = 250_000
_ABSENT = -1
# How firmly each value is held to its estimate, so that a few sentences cannot lead it far.
_PRIOR = 2.0
# Slopes multiply rarities of several nats, so they are searched for in smaller units.
_SLOPE_SCALE = 0.2
# Entries of one count and nearly one rarity share a *cell*, and are discounted alike while tuning.
_LAST_KNOT, _BINS, _BINS_A_NAT = KNOTS[-1], 180, 4
_CELLS = (_LAST_KNOT + 1) * _BINS
# Row c - 1: how the discount of count c is made up from those at the knots.
_BLEND = np.column_stack(
    [np.interp(np.arange(1, _LAST_KNOT + 1), KNOTS, unit) for unit in np.eye(len(KNOTS))]
)


class _Visits(NamedTuple):
    """The held-out tokens whose context of one length was seen in training."""

    tokens: Int64s
    rows: Int64s
    """For each token, its place among the distinct contexts."""
    counts: Int64s
    cells: Int64s
    totals: Float64s
    tallies: "csr_array[np.float64]"
    """For each distinct context, how many of its entries fall in each cell."""
    capped: Int64s
    rarity: Float64s
    """Each cell's count and rarity."""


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
    return fit(trie, counts, method, screened(trie, counts, held_out(dev)), adjusted)


def screened(trie: Trie, counts: Integers, dev: Stream) -> Stream:
    """A user's dev text, less what was copied from the training text."""
    refuse_foreign(trie, counts, dev)
    entries = _longest_matches(trie, np.maximum(dev.ids, UNK))[1]
    is_seen = entries != _ABSENT
    if trie.order == 1:  # new words are all that shows text to be fresh, even if <unk> has a count
        is_seen &= dev.ids >= UNK
    return without_leaks(trie, counts, dev, np.where(is_seen, counts[entries], 0))


def fit(
    trie: Trie,
    counts: Integers,
    method: Smoothing,
    held: Stream,
    adjusted: Callable[[int], Integers],
) -> Smoothing:
    """`tune`, on text that is known to be held out."""
    ids = np.maximum(held.ids, UNK)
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
    """The count of entry e is counts[e - offset]."""
    from scipy.sparse import csr_array

    tokens = np.flatnonzero((rows != _ABSENT) & (trie.first[rows] < trie.first[rows + 1]))
    distinct, places = np.unique(rows[tokens], return_inverse=True)
    room = np.minimum(trie.first[distinct + 1] - trie.first[distinct], _CELLS).sum()
    totals, starts = np.zeros(len(distinct)), np.zeros(len(distinct) + 1, np.int64)
    cells, tallies = np.empty(room, np.int64), np.empty(room)
    _tally_rows(trie, counts, offset, distinct, totals, starts, cells, tallies)
    own = np.zeros((2, len(tokens)), np.int64)
    _own_cells(trie, counts, offset, rows[tokens], entries[tokens], own)
    used = np.union1d(cells[: starts[-1]], own[1])
    matrix = tallies[: starts[-1]], used.searchsorted(cells[: starts[-1]]), starts
    capped, bins = np.divmod(used, _BINS)
    return _Visits(
        tokens,
        places,
        own[0],
        used.searchsorted(own[1]),
        totals[places],
        csr_array(matrix, (len(distinct), len(used))),
        capped,
        (bins - _BINS // 2) / _BINS_A_NAT,
    )


def _longest_matches(trie: Trie, ids: Int32s) -> tuple[Int64s, Int64s]:
    """The row and entry of each token after all the context that the order allows."""
    places = np.arange(len(ids))
    lengths = np.minimum(places - np.maximum.accumulate(places * (ids == BOS)) + 1, trie.order)
    rows, entries = np.full((2, len(ids)), _ABSENT)
    for k, (level_rows, level_entries) in enumerate(_matches(trie, ids), 1):
        whole = lengths == k
        rows[whole], entries[whole] = level_rows[whole], level_entries[whole]
    return rows, entries


def _best_epsilon(trie: Trie, counts: Integers, ids: Int32s) -> float:
    seen, outcomes = _visits(trie, counts, 0, *_longest_matches(trie, ids)), trie.outcomes

    def likelihood(epsilon: float) -> float:
        return float(np.log((seen.counts + epsilon) / (seen.totals + epsilon * outcomes)).sum())

    coarse = max(np.geomspace(1e-6, 1, 61), key=likelihood)
    fine = np.geomspace(max(coarse / 1.3, 1e-6), min(coarse * 1.3, 1), 61)
    return float(f"{max(fine, key=likelihood):.3g}")


def _best_discounts(
    trie: Trie, counts: Callable[[int], Integers], ids: Int32s
) -> tuple[Discounts, ...]:
    levels, start = [], np.zeros((trie.order, len(KNOTS) + 2))
    for k, matches in enumerate(_matches(trie, ids), 1):
        adjusted = counts(k)
        levels.append(_visits(trie, adjusted, trie.level(k).start, *matches))
        table = estimate_discounts(adjusted).table()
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
    levels: list[_Visits], discounts: list[Discounts], probs: Float64s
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


@lean_kernel
def _find_all(trie: Trie, rows: Int64s, ids: Int32s, entries: Int64s) -> None:
    for i in range(len(ids)):
        entries[i] = _ABSENT
        if rows[i] != _ABSENT:
            start, stop = trie.first[rows[i]], trie.first[rows[i] + 1]
            entry = start + np.searchsorted(trie.words[start:stop], ids[i])
            if entry < stop and trie.words[entry] == ids[i]:
                entries[i] = entry


@inlined
def _cell(trie: Trie, row: int, entry: int, count: int) -> int:
    rarity = math.log((trie.words[entry] + 1) / (trie.first[row + 1] - trie.first[row]))
    return min(count, _LAST_KNOT) * _BINS + _BINS // 2 + round(rarity * _BINS_A_NAT)


@lean_kernel
def _own_cells(
    trie: Trie, counts: Integers, offset: int, rows: Int64s, entries: Int64s, own: Int64s
) -> None:
    for i in range(len(rows)):
        if entries[i] != _ABSENT:
            own[0, i] = counts[entries[i] - offset]
            own[1, i] = _cell(trie, rows[i], entries[i], own[0, i])


@kernel
def _tally_rows(
    trie: Trie,
    counts: Integers,
    offset: int,
    rows: Int64s,
    totals: Float64s,
    starts: Int64s,
    cells: Int64s,
    tallies: Float64s,
) -> None:
    """Fill a CSR matrix with how many entries of each row fall in each cell."""
    places, size = np.full(_CELLS, -1), 0
    for i in range(len(rows)):
        for entry in range(trie.first[rows[i]], trie.first[rows[i] + 1]):
            totals[i] += counts[entry - offset]
            cell = _cell(trie, rows[i], entry, counts[entry - offset])
            if places[cell] < starts[i]:
                places[cell], cells[size], tallies[size] = size, cell, 0
                size += 1
            tallies[places[cell]] += 1
        starts[i + 1] = size
