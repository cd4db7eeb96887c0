"""What a chain settles into."""

import numpy as np
from scipy import sparse

from ngram.chain.arrays import MAX_ENTRIES, among, entry_rows, from_entries, without_rows
from ngram.chain.solve import Passing, balance
from ngram.chain.structure import Structure, reachable
from ngram.chain.transitions import Transitions
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Flags, Float64s

_USE_AVERAGE = f"For the long-run share of time pass {option('average', True)}"


def shares(transitions: Transitions, structure: Structure, recurrent: Flags) -> Float64s:
    """Return each state's stationary probability within its class, for some closed classes."""
    result = np.zeros(len(recurrent))
    if recurrent.any():
        counted = np.flatnonzero(recurrent) < transitions.size
        graph = among(transitions.graph, recurrent)
        result[recurrent] = balance(graph, structure.classes[recurrent], counted)
    return result[: transitions.size]


def limit(transitions: Transitions, start: Float64s, *, average: bool) -> Float64s:
    held = transitions.holding()
    structure, start = Structure(held), held.on_graph(start)
    reached = reachable(held.graph, start > 0)
    passing, settled = reached & ~structure.recurrent, reached & structure.recurrent
    ends = np.unique(structure.classes[settled])
    if len(ends) == 1:
        masses = np.full(len(structure.closed), start.sum())
    else:
        arrived = start + Passing(held.graph, passing).visits(start) @ held.graph
        masses = np.bincount(structure.classes[settled], arrived[settled], len(structure.closed))
    if not average:
        for period in set(structure.periods[ends].tolist()) - {1}:
            _check_phases(held, structure, start, reached, period)
    return np.asarray(shares(held, structure, settled) * masses[structure.classes[: held.size]])


def _check_phases(
    held: Transitions, structure: Structure, start: Float64s, reached: Flags, period: int
) -> None:
    """A class with a period settles only if it is entered equally in each phase of its cycle."""
    cyclic = reached & structure.recurrent & (structure.periods[structure.classes] == period)
    passing = reached & ~structure.recurrent
    members, phases, amounts = np.flatnonzero(cyclic), structure.levels[cyclic], start[cyclic]
    if passing.any():
        # Follow the walk with a clock beside it, to learn at which times it arrives.
        graph = without_rows(held.graph, ~passing)
        if (graph.nnz + len(start)) * period > MAX_ENTRIES:
            raise NgramError(f"a period of {period:,} is too long to follow. {_USE_AVERAGE}")
        times = np.arange(period)
        tick = from_entries(times, (times + 1) % period, np.ones(period), period)
        timed = sparse.csr_array(sparse.kron(tick, graph, format="csr"))
        begun = np.append(start, np.zeros((period - 1) * len(start)))
        arrived = begun + Passing(timed, np.tile(passing, period)).visits(begun) @ timed
        members, phases = np.tile(members, period), (phases - times[:, None]).ravel()
        amounts = arrived[np.tile(cyclic, period)]
    _, classes = np.unique(structure.classes[members], return_inverse=True)
    bins = (classes.max() + 1) * period
    entered = np.bincount(classes * period + phases % period, amounts, bins).reshape(-1, period)
    if np.any(np.ptp(entered, axis=1) > 1e-9 * entered.max(axis=1)):
        raise NgramError(
            f"there is no limit: the distribution keeps oscillating with period {period}. "
            + _USE_AVERAGE
        )


def row_entropies(transitions: Transitions) -> Float64s:
    from scipy.special import entr

    listed, floor = transitions.over_floor()
    rows, values, size = entry_rows(listed), listed.data, transitions.size
    terms = entr(values)
    # A probability that rounds to 1 still has an entropy, which the rest of its row gives.
    large = values > 0.75
    others = size - np.diff(listed.indptr)
    rest = np.bincount(rows[~large], values[~large], size) + others * floor
    terms[large] = -values[large] * np.log1p(-rest[rows[large]])
    return np.asarray(np.bincount(rows, terms, size) + others * entr(floor))
