"""Intervals for the answers of a chain that was made from counts.

Each row is redrawn from the Dirichlet distribution of its counts (Rubin's Bayesian bootstrap,
1981), and the question is asked again. That alone never takes a step that was not seen, and is too
sure of one seen only a few times. A prior on every step would mend that, but drags the answer
away as the states grow in number. So each draw is moved by just one further observation: in half
of the draws the one that raises the answer most, and in the rest the one that lowers it most.
For a single proportion this comes close to the mid-p interval.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import chain
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ngram.chain.building import Parts
from ngram.chain.results import StateValues, Table
from ngram.chain.states import State
from ngram.chain.transitions import (
    MAX_ENTRIES,
    Sparse,
    Transitions,
    entry_rows,
    from_entries,
    row_sums,
)
from ngram.errors import NgramError, option, real_number, whole_number
from ngram.runtime.arrays import Flags, Float64s, Int64s
from ngram.runtime.randomness import Seed, generator

_Question = Callable[[Parts], Any]
_Bounds = tuple[Any, Any]

_TRIED_SINGLY = 1024  # candidates for the further observation; more are screened in batches
_MAX_REDRAWN = 200_000_000  # transitions times draws
_BATCHES = 128
_CERTAIN = 1e12  # observations of a step, which make it all but certain
_MAX_UNSEEN = 1_000_000  # possible steps, past which only those that were seen are tried


def _tail(confidence: float) -> float:
    """Return the chance left out on each side."""
    if not 0 < real_number("confidence", confidence, 0, 1) < 1:
        raise NgramError(f"{option('confidence')} must lie between 0 and 1, as 0.95 does")
    return (1 - confidence) / 2


def _never_left(parts: Parts) -> Flags:
    """Mark the states that were seen to lead nowhere else. No observation is added to those."""
    names, counts = parts.states.names, parts.required_counts()
    symbols = np.arange(len(names))
    if parts.states.order > 1:  # go by the last symbol, whatever came before it
        numbers: dict[State, int] = {}
        symbols = np.array([numbers.setdefault(name[-1], len(numbers)) for name in names])
    sources, targets = symbols[entry_rows(counts)], symbols[counts.indices]
    return np.asarray(np.bincount(sources[sources != targets], minlength=len(names))[symbols] == 0)


def proportions(parts: Parts, sources: Any, targets: Any, confidence: float) -> _Bounds:
    """Return Wilson's (1927) score interval for each step; (0, 1) from a state with no counts."""
    moves, counts = parts.transitions, parts.required_counts()
    seen, trials = Transitions(counts).at(sources, targets), row_sums(counts)[sources]
    z = -NormalDist().inv_cdf(_tail(confidence))
    centre = seen + z * z / 2
    radius = z * np.sqrt(seen * (trials - seen) / np.where(trials, trials, 1) + z * z / 4)
    low = np.where(seen == 0, 0.0, (centre - radius) / (trials + z * z))
    high = np.where(seen == trials, 1.0, (centre + radius) / (trials + z * z))
    is_exact = _never_left(parts)[sources] & (moves.graph.diagonal()[sources] == 1)
    chances = moves.at(sources, targets)
    return np.where(is_exact, chances, low), np.where(is_exact, chances, high)


class _Evidence:
    """A chain's counts, with any smoothing added. Row `size` is the initial distribution."""

    def __init__(self, parts: Parts) -> None:
        counts, graph = parts.required_counts(), parts.transitions.graph
        self._parts, self._graph, self.size = parts, graph, len(parts.states)
        # Epsilon is not stored, so recover each row's total as a count over its probability.
        totals, seen, rows = np.ones(graph.shape[0]), entry_rows(counts), entry_rows(graph)
        if len(seen):
            totals[seen] = 0
            np.maximum.at(totals, seen, counts.data / graph[seen, counts.indices])
        self._weights = graph.data * totals[rows]
        # The steps between states are redrawn, and then those into a relay, but none out of one.
        self._redrawn = (rows < self.size) & (graph.indices < self.size), graph.indices >= self.size
        self._starts = None
        if parts.initial is not None and parts.sequences and np.count_nonzero(parts.initial) > 1:
            self._starts = parts.initial * parts.sequences

    def redrawn(self, rng: np.random.Generator) -> Parts:
        def draw(weights: Float64s) -> Float64s:
            # A draw for a tiny weight may underflow, which would take the step out of the graph.
            return np.maximum(rng.standard_gamma(weights), 1e-12 * weights)

        starts, weights = None if self._starts is None else draw(self._starts), self._weights.copy()
        for entries in self._redrawn:
            weights[entries] = draw(weights[entries])
        return self._chain(self._graph, weights, starts)._replace(is_drawn=True)

    def with_steps(self, steps: Int64s, weight: float) -> Parts:
        """Return the chain with one more observation of each step, given as row * size + column."""
        rows, columns = np.divmod(steps, self.size)
        is_start, starts = rows == self.size, self._starts
        if starts is not None:
            starts = starts + weight * np.bincount(columns[is_start], minlength=self.size)
        graph = from_entries(
            np.append(entry_rows(self._graph), rows[~is_start]),
            np.append(self._graph.indices, columns[~is_start]),
            np.append(self._weights, np.full(np.count_nonzero(~is_start), weight)),
            self._graph.shape[0],
        )
        return self._chain(graph, graph.data, starts)

    def _chain(self, places: Sparse, weights: Float64s, starts: Float64s | None) -> Parts:
        rows = entry_rows(places)
        chances = weights / np.bincount(rows, weights)[rows]
        graph = csr_array((chances, places.indices, places.indptr), places.shape)
        moves = Transitions(graph, self._parts.transitions.relays)
        initial = self._parts.initial if starts is None else starts / starts.sum()
        return self._parts._replace(transitions=moves, initial=initial)

    def possible_steps(self) -> Int64s:
        """List the steps that one more observation could be."""
        size, counts, states = self.size, self._parts.required_counts(), self._parts.states
        rows = entry_rows(counts).astype(np.int64)
        is_open = (np.diff(counts.indptr) > 0) & ~_never_left(self._parts)
        if states.order > 1:
            after = defaultdict(list)
            for position, name in enumerate(states.names):
                after[name[:-1]].append(position)
            lists = [after[states.names[row][1:]] for row in np.flatnonzero(is_open)]
            sources = np.repeat(np.flatnonzero(is_open), list(map(len, lists)))
            steps = sources * size + np.fromiter(chain.from_iterable(lists), np.int64)
        elif size * size <= _MAX_UNSEEN:
            steps = np.flatnonzero(np.repeat(is_open, size))
        else:
            steps = (rows * size + counts.indices)[is_open[rows]]
        if self._starts is None:
            return steps
        return np.append(steps, size * size + np.flatnonzero(is_open | (self._starts > 0)))


def bounds(parts: Parts, ask: _Question, confidence: float, seed: Seed, draws: int) -> _Bounds:
    """Return the lower and the upper bounds of the answer, each in the answer's own form."""
    outside, draws = _tail(confidence), whole_number("draws", draws, 20, 1_000_000)
    evidence, rng = _Evidence(parts), generator(seed)
    answer = _flattened(like := ask(parts), like)

    def question(drawn: Parts) -> Float64s:
        return _flattened(ask(drawn), like)

    if draws * len(answer) > MAX_ENTRIES:
        raise NgramError(
            f"{len(answer):,} numbers are too many for intervals; ask about "
            f"{MAX_ENTRIES // draws:,} or fewer"
        )
    if draws * (steps := parts.transitions.graph.nnz) > _MAX_REDRAWN:
        raise NgramError(
            f"{steps:,} transitions are too many to redraw {draws:,} times; "
            f"lower {option('draws')} to {_MAX_REDRAWN // steps:,}, or merge states"
        )
    lowest, highest, far = _extremes(evidence, answer, question)
    values = np.array([question(evidence.redrawn(rng)) for _ in range(draws)])
    least, most = np.vstack([values, far]).min(axis=0), np.vstack([values, far]).max(axis=0)
    # The further observation has a random weight too, as each of the others has.
    weights = rng.standard_exponential((draws, 1))
    down, up = slice(draws // 2), slice(draws // 2, None)
    with np.errstate(all="ignore"):  # `_shift` computes values that it then discards
        values[down] += _shift(values[down], weights[down], answer, lowest, 0, least >= 0)
        is_chance = (least >= 0) & (most <= 1 + 1e-9)
        values[up] += _shift(values[up], weights[up], answer, highest, 1, is_chance)
        # If the observation makes an infinite time finite, that time is inverse to its weight.
        opened = np.isinf(answer) & np.isfinite(lowest)
        values[down, opened] = lowest[opened] / weights[down]
    values.sort(axis=0)
    left_out = int(outside * (draws - 1))
    # The shifts extrapolate, so hold the bounds within answers that real chains gave.
    low, high = values[left_out].clip(least, answer), values[-1 - left_out].clip(answer, most)
    return _shaped(low, like), _shaped(high, like)


def _shift(
    values: Float64s, weights: Any, answer: Float64s, moved: Float64s, limit: int, bounded: Flags
) -> Float64s:
    """Return how far each value moves, if one observation takes the answer to `moved`.

    A value that is `bounded` moves a share of its distance to `limit`, so it never passes that.
    """
    share = np.clip((moved - answer) / (limit - answer), 0, 1)
    closed = -np.expm1(weights * np.log1p(-share)) * (limit - values)
    shift = np.where(bounded, closed, weights * (moved - answer))
    return np.where(np.isfinite(shift), shift, 0.0)


def _extremes(evidence: _Evidence, answer: Float64s, question: _Question) -> tuple[Float64s, ...]:
    """Return the least and the greatest that one more observation makes of each number.

    The third result holds those two, and the answer when each step that gave one is made certain.
    """

    def asked(steps: Int64s, weight: float = 1.0) -> Float64s:
        try:
            found = question(evidence.with_steps(steps, weight))
        except NgramError:  # the step changed which questions have an answer
            return answer
        return np.where(np.isfinite(found), found, answer)

    steps = evidence.possible_steps()
    while len(steps) > _TRIED_SINGLY:
        batches = np.array_split(steps, _BATCHES)
        with np.errstate(invalid="ignore"):
            changes = [np.nansum(np.abs(asked(batch) - answer)) for batch in batches]
        kept = np.argsort(changes)[-max(4, _TRIED_SINGLY // len(batches[0])) :]
        steps = np.concatenate([batches[batch] for batch in kept])
    lowest = highest = answer
    lowering, raising = np.full((2, len(answer)), -1)
    for step in steps[:, None]:
        found = asked(step)
        lowering[found < lowest], raising[found > highest] = step[0], step[0]
        lowest, highest = np.minimum(lowest, found), np.maximum(highest, found)
    chosen = np.setdiff1d([lowering, raising], [-1])
    far = [asked(step, _CERTAIN) for step in chosen[:, None]]
    return lowest, highest, np.array([lowest, highest, *far])


def _flattened(answer: Any, like: Any) -> Float64s:
    """Flatten an answer, taking a mapping's values in the order of `like`."""
    if isinstance(answer, Mapping) and not isinstance(answer, StateValues | Table):
        answer = [answer[key] for key in like]
    if isinstance(answer, csr_array):
        if answer.shape[0] * answer.shape[1] > MAX_ENTRIES:
            raise NgramError("the matrix is too large for that; ask for `intervals`")
        answer = answer.toarray()
    try:
        if answer is not None:
            return np.asarray(answer, np.float64).ravel()
    except (TypeError, ValueError):
        pass
    raise NgramError("the question must return a number, an array or a mapping to numbers")


def _shaped(numbers: Float64s, like: Any) -> Any:
    if isinstance(like, StateValues | Table):
        return like.with_values(numbers)
    if isinstance(like, Mapping):
        return dict(zip(like, numbers.tolist(), strict=True))
    if hasattr(like, "iloc"):  # pandas keeps its labels
        labelled = like.astype(float)
        labelled.iloc[:] = numbers.reshape(like.shape)
        return labelled
    return numbers.reshape(np.shape(like)) if np.ndim(like) else float(numbers[0])
