"""The long run: hitting probabilities and times, expected visits, and limiting distributions.

Each is a sparse linear system for `solve`. The dense tables of a small chain come last, from
`expected_visits` on. They use block elimination and never subtract, so they are numerically stable.
"""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from ngram.chain.evolution import visits_within
from ngram.chain.solve import Transient, balance
from ngram.chain.transitions import (
    MAX_ENTRIES,
    Transitions,
    among,
    entry_rows,
    from_entries,
    reachable,
    scaled_rows,
    transposed,
)
from ngram.errors import NgramError, option, real_number, whole_number
from ngram.runtime.arrays import Flags, Float64s

_LOWEST_DISCOUNT = 0.25  # anything lower is likelier to be a rate
_USE_AVERAGE = f"For the long-run share of time pass {option('average', True)}"


class Hitting:
    """The hitting probabilities and times of one set of targets, from every state."""

    def __init__(self, transitions: Transitions, targets: Flags) -> None:
        self.targets = targets
        self._transitions = transitions
        self._graph = transitions.ending_at(targets).graph
        self._goal = transitions.nodes(targets)
        # The graph alone says where the chance is exactly 0 or 1, so rounding cannot blur that.
        backward = transposed(self._graph)
        self._possible = reachable(backward, self._goal)
        self._certain = ~reachable(backward, ~self._possible)

    @cached_property
    def chances(self) -> Float64s:
        certain = self._certain.astype(np.float64)
        doubtful = Transient(self._graph, self._possible & ~self._certain)
        chances = np.minimum(doubtful.totals(np.asarray(self._graph @ certain)) + certain, 1)
        return chances[: self._transitions.size]

    @cached_property
    def times(self) -> Float64s:
        a_step = self._transitions.nodes(np.ones(self._transitions.size))
        times = Transient(self._graph, self._certain & ~self._goal).totals(a_step)
        return np.where(self._certain, times, np.inf)[: self._transitions.size]

    def removal_effects(self, start: Float64s, asked: Flags) -> Float64s:
        """Return the share of the chance of arriving that is lost if a walk ends at a state.

        It is P(visit the state) P(arrive from it) / P(arrive), so nothing is subtracted.
        """
        arrival = start @ self.chances
        if not arrival:
            raise NgramError("the target cannot be reached from the start; choose another")
        start = self._transitions.nodes(start)
        inside = reachable(self._graph, start > 0) & self._possible & ~self._goal
        passing = Transient(self._graph, inside)
        visited = passing.visit_chances(start, self._transitions.nodes(asked))
        visited[self._goal] = (start + passing.visits(start) @ self._graph)[self._goal]
        effects = visited[: self._transitions.size] * self.chances / arrival
        return np.asarray(np.minimum(effects, 1))


def visits(transitions: Transitions, start: Float64s, discount: float = 1.0) -> Float64s:
    """Return the expected visits to each state, counting step 0; `inf` where they never end.

    A discount is the same as losing the walk at each step with chance 1 - discount.
    """
    going_on = np.append(np.where(transitions.terminal, 0, discount), np.ones(transitions.relays))
    graph, start = scaled_rows(transitions.graph, going_on), transitions.nodes(start)
    reached = reachable(graph, start > 0)
    endless = reached & transitions.structure.recurrent & (discount == 1)
    result = Transient(graph, reached & ~endless, lost=1 - going_on).visits(start)
    return np.where(endless, np.inf, result)[: transitions.size]


def expectation(start: Float64s, values: Float64s) -> float:
    """Return the mean of the values under a distribution, taking 0 times infinity as 0."""
    return float(start[start > 0] @ values[start > 0])


def shares(transitions: Transitions, recurrent: Flags) -> Float64s:
    """Return each state's stationary probability within its class, for some closed classes."""
    result = np.zeros(len(recurrent))
    if recurrent.any():
        counted = np.flatnonzero(recurrent) < transitions.size
        graph = among(transitions.graph, recurrent)
        result[recurrent] = balance(graph, transitions.structure.classes[recurrent], counted)
    return result[: transitions.size]


def limit(transitions: Transitions, start: Float64s, average: bool) -> Float64s:
    held = transitions.with_absorbing()
    structure, start = held.structure, held.nodes(start)
    reached = reachable(held.graph, start > 0)
    passing, settled = reached & ~structure.recurrent, reached & structure.recurrent
    ends = np.unique(structure.classes[settled])
    if len(ends) == 1:
        masses = np.full(len(structure.closed), start.sum())
    else:
        arrived = start + Transient(held.graph, passing).visits(start) @ held.graph
        masses = np.bincount(structure.classes[settled], arrived[settled], len(structure.closed))
    if not average:
        for period in set(structure.periods[ends].tolist()) - {1}:
            _check_phases(held, start, reached, period)
    return np.asarray(shares(held, settled) * masses[structure.classes[: held.size]])


def _check_phases(held: Transitions, start: Float64s, reached: Flags, period: int) -> None:
    """Raise unless each class of this period is entered equally in every phase of its cycle."""
    structure = held.structure
    cyclic = reached & structure.recurrent & (structure.periods[structure.classes] == period)
    passing = reached & ~structure.recurrent
    members, phases, amounts = np.flatnonzero(cyclic), structure.levels[cyclic], start[cyclic]
    if passing.any():
        # Pair each state with the time modulo the period, to learn in which phase a walk arrives.
        graph = scaled_rows(held.graph, passing)
        if (graph.nnz + len(start)) * period > MAX_ENTRIES:
            raise NgramError(f"a period of {period:,} is too long to follow. {_USE_AVERAGE}")
        times = np.arange(period)
        tick = from_entries(times, (times + 1) % period, np.ones(period), period)
        timed = sparse.csr_array(sparse.kron(tick, graph, format="csr"))
        begun = np.append(start, np.zeros((period - 1) * len(start)))
        arrived = begun + Transient(timed, np.tile(passing, period)).visits(begun) @ timed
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


def discount_factor(discount: float, rate: float | None) -> float:
    discount = real_number("discount", discount, 0, 1)
    if rate is not None:
        if discount != 1:
            raise NgramError(f"give either {option('discount')} or {option('rate')}, not both")
        return 1 / (1 + real_number("rate", rate, 0))
    if 0 < discount < _LOWEST_DISCOUNT:
        raise NgramError(
            f"{option('discount', discount)} keeps only {100 * discount:g}% of the worth at "
            f"each step. For a rate of {100 * discount:g}%, pass {option('rate', discount)}; "
            f"if the factor is meant, pass {option('rate', 1 / discount - 1)}"
        )
    return discount


def reward(
    transitions: Transitions, start: Float64s, pay: Float64s, steps: int | None, discount: float
) -> float:
    """Return the sum of visits times pay. If infinite, it has the sign of the long-run average."""
    if steps is not None:
        steps = whole_number("steps", steps, 0, 10**300)
        return float(visits_within(transitions, start, steps, discount) @ pay)
    visited = visits(transitions, start, discount)
    endless = np.where(np.isinf(visited), pay, 0.0)
    if not endless.any():
        return float(visited[pay != 0] @ pay[pay != 0])
    if endless.min() < 0 < endless.max():
        endless *= limit(transitions, start, average=True)
        if abs(endless.sum()) <= 1e-9 * np.abs(endless).sum():
            raise NgramError(
                "gains and losses go on for ever and cancel on average, so there is no total; "
                f"give {option('steps')} or {option('rate')}"
            )
    return math.copysign(math.inf, endless.sum())


def expected_visits(moves: Float64s, leak: Float64s) -> Float64s:
    """Return (I - moves)^-1, where `leak` is each row's chance of leaving these states."""
    if len(leak) <= 1:
        return np.diag(1 / leak)
    a, b = slice(len(leak) // 2), slice(len(leak) // 2, None)
    first = expected_visits(moves[a, a], leak[a] + moves[a, b].sum(axis=1))
    into, out = moves[b, a] @ first, first @ moves[a, b]
    visits = np.empty(moves.shape)
    visits[b, b] = expected_visits(moves[b, b] + into @ moves[a, b], leak[b] + into @ leak[a])
    visits[a, b], visits[b, a] = out @ visits[b, b], visits[b, b] @ into
    visits[a, a] = first + out @ visits[b, a]
    return visits


def _absorbed_from(matrix: Float64s, inside: Flags) -> tuple[Float64s, Float64s]:
    """Return the fundamental matrix of the states inside, and the chance of each exit from each."""
    exits = matrix[np.ix_(inside, ~inside)]
    with np.errstate(all="ignore"):
        visits = expected_visits(matrix[np.ix_(inside, inside)], exits.sum(axis=1))
    if not np.isfinite(visits).all():
        raise NgramError("a time overflows in the table; ask for `hits`, `visits` or `passages`")
    return visits, np.minimum(visits @ exits, 1)


def absorption(transitions: Transitions) -> tuple[Flags, Float64s, Float64s]:
    """Mark the transient states that are not terminal, and return `_absorbed_from` for them."""
    passing = ~transitions.structure.recurrent[: transitions.size] & ~transitions.terminal
    if not passing.any():
        raise NgramError(
            "no state is transient, so none is absorbed. Make a state absorbing with "
            "`changed`, or ask for `passage_times` or `stationaries`"
        )
    return passing, *_absorbed_from(transitions.matrix.toarray(), passing)


def passage_times(transitions: Transitions) -> Float64s:
    matrix = transitions.matrix.toarray()
    recurrent = transitions.structure.recurrent[: transitions.size]
    passing = ~recurrent & ~transitions.terminal
    visits, entries = _absorbed_from(matrix, passing)
    times = np.full(matrix.shape, np.inf)
    for members in transitions.structure.members():
        if not recurrent[members[0]]:
            for state in members:
                times[:, state] = Hitting(transitions, np.arange(len(matrix)) == state).times
            continue
        within = _times_within(matrix[np.ix_(members, members)], np.ones(len(members)))
        times[np.ix_(members, members)] = within
        # From outside, the wait is finite only where no walk can end up elsewhere.
        ours = np.isin(np.flatnonzero(~passing), members)
        sure = ~entries[:, ~ours].any(axis=1)
        waits = visits[sure].sum(axis=1, keepdims=True) + entries[np.ix_(sure, ours)] @ within
        times[np.ix_(np.flatnonzero(passing)[sure], members)] = waits
    return times


def _times_within(matrix: Float64s, durations: Float64s) -> Float64s:
    """Return the passage times in a closed class, where a step from i takes `durations[i]`."""
    times = np.zeros(matrix.shape)
    half = np.arange(len(matrix)) < len(matrix) // 2
    for kept in (half, ~half) if half.any() else ():
        # Censor the chain to the kept half. A step's duration includes any time in the other.
        visits, entries = _absorbed_from(matrix, ~kept)
        away, leaving = visits @ durations[~kept], matrix[np.ix_(kept, ~kept)]
        watched = matrix[np.ix_(kept, kept)] + leaving @ entries
        within = _times_within(watched, durations[kept] + leaving @ away)
        times[np.ix_(kept, kept)] = within
        times[np.ix_(~kept, kept)] = away[:, None] + entries @ within
    return times
