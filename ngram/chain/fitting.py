"""Estimating a chain from sequences."""

import logging
from collections.abc import Iterable
from itertools import compress, product

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ngram.chain.building import Parts, named_states
from ngram.chain.sequences import (
    Numbered,
    Rows,
    Weighted,
    as_rows,
    number_symbols,
    places_of,
    ranked,
)
from ngram.chain.states import Sequences, State, States
from ngram.chain.transitions import (
    Indices,
    Sparse,
    Transitions,
    entry_rows,
    from_entries,
    normalised,
    row_sums,
    with_loops,
    with_values,
)
from ngram.errors import NgramError, notify, option, real_number, whole_number
from ngram.runtime.arrays import Flags, Float64s, Int64s

MAX_ORDER = 32
_MAX_SMOOTHED = 20_000_000  # transitions spelled out by add-epsilon at a higher order


def fit(
    sequences: Sequences,
    epsilon: float,
    order: int,
    end: State,
    states: Iterable[State] | None,
    weights: ArrayLike | None,
) -> Parts:
    epsilon = real_number("epsilon", epsilon, 0, 1e100)
    order = whole_number("order", order, 1, MAX_ORDER)
    if isinstance(sequences, Weighted):
        if weights is not None:
            raise NgramError(f"the sequences have weights already; leave out {option('weights')}")
        weights, sequences = sequences.weights, sequences.sequences
    rows, amounts = _weighed(as_rows(sequences), weights)
    numbered, has_end = number_symbols(rows), end is not None and end is not False
    # Smoothing leads on from the states where sequences stopped, so then it does matter.
    is_unsure = numbered.check_end(end, order, repeated=amounts is not None) and epsilon > 0
    if states is not None:
        numbered = numbered.listed_as(named_states(states), end)
    if has_end:
        numbered = numbered.closed_with(end, order)
    long_enough = numbered.lengths >= order
    if not long_enough.any():
        raise NgramError(f"no sequence has {order} states; choose a lower order")
    if short := np.count_nonzero(~long_enough):
        notify(f"Left out {short:,} sequence(s) shorter than the order.", logging.WARNING)
    walk: Indices
    if order == 1:
        names, walk = numbered.symbols, numbered.ids
    elif epsilon:
        names, walk = _all_windows(numbered, order, has_end)
    else:
        names, walk = _seen_windows(numbered, order)
    lengths = numbered.lengths[long_enough] - order + 1
    firsts, size = np.cumsum(lengths) - lengths, len(names)

    if amounts is None:
        counts = _count_pairs(walk, firsts, size)
    else:
        amounts = amounts[long_enough]
        of_steps = np.repeat(amounts, lengths)[1:]
        of_steps[firsts[1:] - 1] = 0  # from the last of one sequence to the first of the next
        counts = from_entries(walk[:-1], walk[1:], of_steps, size)
    ended = (np.arange(size) == size - 1) & has_end  # the end sorts last, alone or repeated
    starts = np.bincount(walk[firsts], amounts, size)
    initial = starts + np.where(ended, 0.0, epsilon)
    if not epsilon:
        transitions = Transitions.plain(normalised(with_loops(counts, ended)))
    elif order == 1:
        transitions = _smoothed(with_loops(counts, ended), np.where(ended, 0.0, epsilon * size))
    else:
        possible = _successors(len(numbered.symbols), order, has_end)
        transitions = Transitions.plain(normalised(counts + epsilon * possible))
    initial, total = initial / initial.sum(), float(starts.sum())
    return Parts(States(names, order), transitions, initial, counts, total, is_unsure)


def _weighed(rows: Rows, weights: ArrayLike | None) -> tuple[Rows, Float64s | None]:
    """Return the sequences that count, and their weights unless all are 1."""
    if weights is None:
        return rows, None
    try:
        amounts = np.array(weights, np.float64)
    except (TypeError, ValueError):
        amounts = np.zeros((0, 0))
    if amounts.shape != (len(rows),) or not np.all(np.isfinite(amounts) & (amounts >= 0)):
        raise NgramError(
            f"{option('weights')} must be {len(rows):,} numbers of 0 or more, one for each sequence"
        )
    if np.all(amounts == 1):
        return rows, None
    kept = (amounts > 0) & (np.fromiter(map(len, rows), np.int64) > 0)
    return list(compress(rows, kept)), amounts[kept]


def _count_pairs(walk: Indices, firsts: Int64s, size: int) -> Sparse:
    """Sorting each step as one integer takes half the time that SciPy's own sort does."""
    keys = np.left_shift(walk[:-1], 32, dtype=np.int64)
    keys |= walk[1:]
    keys[firsts[1:] - 1] = -1  # from the last of one sequence to the first of the next
    keys.sort()
    keys = keys[len(firsts) - 1 :]
    starts = keys.searchsorted(np.arange(size + 1) << 32).astype(np.int32)
    counts = csr_array((np.ones(len(keys)), keys.astype(np.int32), starts), (size, size))
    counts.sum_duplicates()
    return counts


def _smoothed(counts: Sparse, added: Float64s) -> Transitions:
    totals = row_sums(counts) + added
    direct = with_values(counts, counts.data / totals[entry_rows(counts)])
    return Transitions.smoothed(direct, added / totals)


def _seen_windows(numbered: Numbered, order: int) -> tuple[list[State], Indices]:
    ends = np.flatnonzero(numbered.steps_taken() >= order - 1)
    walk = ranked(numbered.windows(order)[ends])[1]
    symbols, examples = np.fromiter(numbered.symbols, object), ends[places_of(walk)]
    places = [symbols[numbered.ids[examples - back]].tolist() for back in reversed(range(order))]
    return list(zip(*places, strict=True)), walk


def _all_windows(numbered: Numbered, order: int, has_end: bool) -> tuple[list[State], Indices]:
    """Smoothing can lead to any run of symbols, so each is a state."""
    base = len(numbered.symbols)
    if base ** (order + 1) > _MAX_SMOOTHED:
        raise NgramError(
            f"with epsilon at order {order}, {base:,} states make {base ** (order + 1):,} "
            f"transitions, and the limit is {_MAX_SMOOTHED:,}. "
            f"Use {option('epsilon', 0)} or a lower order"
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
