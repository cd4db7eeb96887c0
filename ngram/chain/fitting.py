"""Estimating a chain from sequences, and judging the estimate."""

import logging
import math
from collections.abc import Iterable
from itertools import product
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ngram.chain.arrays import (
    Indices,
    Sparse,
    entry_rows,
    from_entries,
    normalised,
    row_sums,
    with_values,
)
from ngram.chain.building import Parts
from ngram.chain.numbering import Numbered, number_symbols, ranked
from ngram.chain.states import State, States
from ngram.chain.transitions import Transitions
from ngram.errors import NgramError, real_number, whole_number
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s
from ngram.runtime.jit import kernel

MAX_ORDER = 32
_MAX_SMOOTHED = 20_000_000  # transitions spelled out by add-epsilon at a higher order


class Visits(list[list[str]]):
    """Sequences cut from an event log, which does not say whether they ended or were cut short."""


class OrderScore(NamedTuple):
    """How well one order explains the data. Lower `aic` and `bic` are better."""

    order: int
    loglikelihood: float
    parameters: int
    aic: float
    bic: float


def fit(sequences: Iterable[Iterable[State]], epsilon: float, order: int, end: State) -> Parts:
    epsilon = real_number("epsilon", epsilon, 0, 1e100)
    order = whole_number("order", order, 1, MAX_ORDER)
    numbered, has_end = _prepare(sequences, end, order)
    if short := int(np.count_nonzero(numbered.lengths < order)):
        if short == len(numbered.lengths):
            raise NgramError(f"no sequence has {order} states; choose a lower order")
        logging.getLogger("ngram").warning(
            f"Left out {short:,} sequence(s) shorter than the order."
        )
    walk: Indices
    if order == 1:
        names, walk, firsts = numbered.symbols, numbered.ids, numbered.starts()
    else:
        names, walk = (
            _all_windows(numbered, order, has_end) if epsilon else _seen_windows(numbered, order)
        )
        lengths = numbered.lengths[numbered.lengths >= order] - order + 1
        firsts = np.cumsum(lengths) - lengths

    size = len(names)
    counts = _count_pairs(walk, firsts, size)
    ended = (np.arange(size) == size - 1) & has_end  # the end sorts last, alone or repeated
    initial = np.bincount(walk[firsts], minlength=size) + np.where(ended, 0.0, epsilon)
    loop = from_entries(np.flatnonzero(ended), np.flatnonzero(ended), np.ones(int(has_end)), size)
    if not epsilon:
        transitions = Transitions.plain(normalised(counts + loop if has_end else counts))
    elif order == 1:
        transitions = _smoothed(counts + loop, np.where(ended, 0.0, epsilon * size))
    else:
        possible = _successors(len(numbered.symbols), order, has_end)
        transitions = Transitions.plain(normalised(counts + epsilon * possible))
    return Parts(States(names, order), transitions, initial / initial.sum(), counts)


def _prepare(sequences: Iterable[Iterable[State]], end: State, times: int) -> tuple[Numbered, bool]:
    if end is None and isinstance(sequences, Visits) and len(sequences) > 1:
        raise NgramError(
            f"the log holds {len(sequences):,} sequences. If each one ended, as a visit does, "
            'name a state for that with --end NAME (end="exit"). If you merely stopped '
            "watching, pass --no-end (end=False). The answers differ greatly"
        )
    if end is True or not isinstance(end, State) or end == "":
        raise NgramError(f'end must be the name of a state, such as "exit", not {end!r}')
    numbered = number_symbols(sequences)
    return (
        (numbered, False)
        if end is None or end is False
        else (numbered.closed_with(end, times), True)
    )


def _count_pairs(walk: Indices, firsts: Int64s, size: int) -> Sparse:
    keys = np.left_shift(walk[:-1], 32, dtype=np.int64)
    keys |= walk[1:]
    keys[firsts[1:] - 1] = -1  # from the last of one sequence to the first of the next
    keys.sort()
    return csr_array(_tally(keys[len(firsts) - 1 :], size), (size, size))


@kernel
def _tally(keys: Int64s, size: int) -> tuple[Float64s, Int32s, Int32s]:
    """Turn sorted `row << 32 | column` into the three arrays of a CSR matrix of counts."""
    counts, columns = np.zeros(len(keys)), np.empty(len(keys), np.int32)
    starts, found = np.zeros(size + 1, np.int32), 0
    for index, key in enumerate(keys):
        if index == 0 or key != keys[index - 1]:
            columns[found] = key & 0xFFFFFFFF
            starts[(key >> 32) + 1] += 1
            found += 1
        counts[found - 1] += 1
    for row in range(size):
        starts[row + 1] += starts[row]
    return counts[:found], columns[:found], starts


def _smoothed(counts: Sparse, added: Float64s) -> Transitions:
    totals = row_sums(counts) + added
    return Transitions.smoothed(
        with_values(counts, counts.data / totals[entry_rows(counts)]), added / totals
    )


def _widen(numbered: Numbered, windows: Int32s) -> tuple[Int64s, Int32s]:
    """From numbers for the k symbols up to each event, those for k + 1."""
    return ranked(np.roll(windows, 1).astype(np.int64) * len(numbered.symbols) + numbered.ids)


def _seen_windows(numbered: Numbered, order: int) -> tuple[list[State], Indices]:
    windows, ends = numbered.ids, np.flatnonzero(numbered.steps_taken() >= order - 1)
    for _ in range(order - 1):
        windows = _widen(numbered, windows)[1]
    distinct, walk = ranked(windows[ends].astype(np.int64))
    examples = np.empty(len(distinct), np.int64)
    examples[walk] = ends
    spelled = numbered.ids[examples[:, None] + np.arange(1 - order, 1)].tolist()
    return [tuple(numbered.symbols[each] for each in window) for window in spelled], walk


def _all_windows(numbered: Numbered, order: int, has_end: bool) -> tuple[list[State], Indices]:
    """Smoothing can lead to any run of symbols, so each is a state."""
    base = len(numbered.symbols)
    if base ** (order + 1) > _MAX_SMOOTHED:
        raise NgramError(
            f"with epsilon at order {order}, {base:,} states make {base ** (order + 1):,} "
            f"transitions, and the limit is {_MAX_SMOOTHED:,}. Use epsilon=0 or a lower order"
        )
    ends = np.flatnonzero(numbered.steps_taken() >= order - 1)
    numbers = np.ravel_multi_index(
        [numbered.ids[ends - back] for back in reversed(range(order))], (base,) * order
    )
    valid = _valid_windows(base, order, has_end)
    runs = zip(product(numbered.symbols, repeat=order), valid.tolist(), strict=True)
    return [run for run, kept in runs if kept], (np.cumsum(valid) - 1)[numbers]


def _valid_windows(base: int, length: int, has_end: bool) -> Flags:
    """Mark, among all runs of symbols, those in which nothing follows the end but the end."""
    follows = np.ones((base, base), np.bool_)
    follows[-1, :-1] = not has_end
    valid = np.ones(base, np.bool_)
    for _ in range(length - 1):
        valid = (valid.reshape(-1, base, 1) & follows).ravel()
    return valid


def _successors(base: int, order: int, has_end: bool) -> Sparse:
    places = np.cumsum(_valid_windows(base, order, has_end)) - 1
    steps = np.flatnonzero(_valid_windows(base, order + 1, has_end))
    sources, targets = places[steps // base], places[steps % base**order]
    return from_entries(sources, targets, np.ones(len(steps)), places[-1] + 1)


def score_orders(
    sequences: Iterable[Iterable[State]], max_order: int, end: State
) -> list[OrderScore]:
    """Score every order on the same events: those with `max_order` others before them."""
    max_order = whole_number("max_order", max_order, 1, MAX_ORDER)
    numbered, _ = _prepare(sequences, end, 1)
    scored = numbered.steps_taken() >= max_order
    if not scored.any():
        raise NgramError(f"no sequence has more than {max_order} states; lower max_order")

    def log_terms(numbers: Int32s) -> tuple[float, int]:
        counts = np.bincount(numbers[scored])
        counts = counts[counts > 0]
        return float(counts @ np.log(counts)), len(counts)

    contexts, windows, scores = np.zeros_like(numbered.ids), numbered.ids, []
    for order in range(max_order + 1):
        if order:
            contexts, windows = np.roll(windows, 1), _widen(numbered, windows)[1]
        below, seen = log_terms(contexts)
        loglikelihood, free = log_terms(windows)[0] - below, seen * (len(numbered.symbols) - 1)
        aic, bic = (price * free - 2 * loglikelihood for price in (2, math.log(scored.sum())))
        scores.append(OrderScore(order, loglikelihood, free, aic, bic))
    return scores


def wilson(seen: Float64s, trials: Float64s, confidence: float) -> tuple[Float64s, Float64s]:
    """Return Wilson's (1927) score interval for each proportion; (0, 1) with no trials."""
    if not 0 < real_number("confidence", confidence, 0, 1) < 1:
        raise NgramError("confidence must lie between 0 and 1, as 0.95 does")
    z = -NormalDist().inv_cdf((1 - confidence) / 2)
    centre = seen + z * z / 2
    radius = z * np.sqrt(seen * (trials - seen) / np.where(trials, trials, 1) + z * z / 4)
    low, high = (centre - radius) / (trials + z * z), (centre + radius) / (trials + z * z)
    return np.where(seen == 0, 0.0, low), np.where(seen == trials, 1.0, high)
