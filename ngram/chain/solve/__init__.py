"""The two linear problems behind every question, and the choice of a method for them.

`Transient` solves for expected visits and rewards, and `balance` for stationary distributions.
`elimination` is accurate whatever the probabilities, but fills in on a well-connected graph, even
with a good `ordering`. `iteration` is quick on such a graph, but slow on one of large diameter.
The method that suits the graph is tried first, then the other.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ngram.chain.solve.elimination import Factors, Wide, widen
from ngram.chain.solve.iteration import TOLERANCE, Iteration, exact_row_sums
from ngram.chain.solve.ordering import plan_fronts
from ngram.chain.transitions import Indices, Sparse, among, transposed, without_diagonal
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Flags, Float64s

_ALWAYS_ELIMINATED = 4_000  # states
_SHALLOW = 200  # a graph that fewer steps can cross suits iteration
_FEW = 20  # solves that are allowed whatever they cost
_MAX_SOLVING = 20_000_000_000  # the most entries of the factors that all solves together may read


class Transient:
    """The linear system I - Q for the states `inside`, which a walk is sure to leave in the end.

    `lost` is each state's chance of ending the walk, where the graph's rows sum to less than 1.
    """

    def __init__(self, graph: Sparse, inside: Flags, lost: Float64s | float = 0.0) -> None:
        self._inside = inside
        self._moves = without_diagonal(among(graph, inside))
        self._leak = (graph @ (~inside).astype(np.float64) + lost)[inside]

    def visits(self, start: Float64s) -> Float64s:
        """Return the expected visits to each state, for the walks that start inside."""
        return self._everywhere(self._solve(start[self._inside], left=True).floats())

    def totals(self, reward: Float64s) -> Float64s:
        """Return, from each state, the expected sum of a reward earned at every visit."""
        return self._everywhere(self._solve(reward[self._inside], left=False).floats())

    def visit_chances(self, start: Float64s, asked: Flags) -> Float64s:
        """Return the chance of a visit: the visits from the start over those from the state."""
        states, size = np.flatnonzero(asked[self._inside]), len(self._leak)
        if len(states) > _FEW:
            entries = self._factors.entries if self._factors else _MAX_SOLVING
            if len(states) * (entries + 20 * size) > _MAX_SOLVING:
                raise NgramError(
                    f"{len(states):,} states are too many to try one by one in a chain this "
                    f"large. Name up to {_FEW} with {option('states')}"
                )
        mantissa, exponent = self._solve(start[self._inside], left=True)
        chances = np.zeros(size)
        for state in states:
            own = self._solve((np.arange(size) == state).astype(np.float64), left=True)
            ratio = mantissa[state] / own.mantissa[state]
            chances[state] = math.ldexp(ratio, int(exponent[state] - own.exponent[state]))
        return self._everywhere(chances)

    @cached_property
    def _factors(self) -> Factors | None:
        fronts = plan_fronts(self._moves)
        return Factors(self._moves, self._leak, fronts) if fronts else None

    def _solve(self, source: Float64s, *, left: bool) -> Wide:
        def eliminate() -> Wide | None:
            return self._factors.solve(source, left=left) if self._factors else None

        def iterate(max_iterations: int) -> Wide | None:
            links = transposed(self._moves) if left else self._moves
            exits = exact_row_sums(self._moves, self._leak)
            solved = Iteration(links, exits, max_iterations).solve(source)
            return None if solved is None else widen(solved)

        if not source.any():
            return widen(source)
        already = eliminate() if "_factors" in vars(self) else None
        return already or _answer(self._moves, eliminate, iterate)

    def _everywhere(self, values: Float64s) -> Float64s:
        result = np.zeros(len(self._inside))
        result[self._inside] = values
        return result


def balance(graph: Sparse, classes: Indices, counted: Flags) -> Float64s:
    """Return the stationary weights of closed classes. The counted states of each sum to 1."""
    moves, size = without_diagonal(graph), graph.shape[0]
    if not moves.nnz:  # absorbing states only
        return np.ones(size)

    def eliminate() -> Wide | None:
        fronts = plan_fronts(moves)
        return Factors(moves, np.zeros(size), fronts).balance() if fronts else None

    def iterate(max_iterations: int) -> Wide | None:
        links, exits = transposed(moves), exact_row_sums(moves, np.zeros(size))
        free = ~_busiest(links, exits, classes)
        weights = (~free).astype(np.float64)
        source = np.asarray(links @ weights)[free]
        solved = Iteration(among(links, free), exits[free], max_iterations).solve(source)
        if solved is None:
            return None
        weights[free] = solved
        return widen(weights)

    mantissa, exponent = _answer(moves, eliminate, iterate)
    # Scale each class by its largest weight, so that the weights fit in floats.
    top = np.full(classes.max() + 1, exponent.min())
    np.maximum.at(top, classes, exponent)
    weights = Wide(mantissa, exponent - top[classes]).floats()
    return np.asarray(weights / np.bincount(classes, weights * counted)[classes])


def _busiest(links: Sparse, exits: Float64s, classes: Indices) -> Flags:
    """Pick the state of each class whose weight is fixed at 1. A busy one gives a tighter bound."""
    traffic = np.ones(len(exits))
    for _ in range(10):
        traffic += links @ np.divide(traffic, exits, out=np.zeros(len(exits)), where=exits > 1e-300)
    ranked = np.argsort(-traffic, kind="stable")
    chosen = np.zeros(len(exits), np.bool_)
    chosen[ranked[np.unique(classes[ranked], return_index=True)[1]]] = True
    return chosen


def _depth(moves: Sparse) -> int:
    """Estimate the graph's diameter by one breadth-first search, counting up to `_SHALLOW`."""
    from scipy.sparse.csgraph import breadth_first_order

    source = int(np.argmax(np.diff(moves.indptr)))
    visited, parents = breadth_first_order(moves, source)
    node, steps = visited[-1], 0
    while node != source and steps < _SHALLOW:
        node, steps = parents[node], steps + 1
    return steps


def _answer(
    moves: Sparse, eliminate: Callable[[], Wide | None], iterate: Callable[[int], Wide | None]
) -> Wide:
    size = moves.shape[0]
    depth = _depth(moves) if size > _ALWAYS_ELIMINATED else _SHALLOW
    if depth < _SHALLOW and moves.nnz > size:
        result = iterate(100 + 5 * depth) or eliminate()
    else:
        result = eliminate() or iterate(100 + 5 * depth)
    if result:
        return result
    raise NgramError(
        f"no answer for these {size:,} states can be trusted: they are too interlinked to "
        f"eliminate, and mix too slowly for iteration to be proved right to {TOLERANCE:g}. "
        "Parts of the chain may be almost cut off from each other: analyse them separately, "
        f"merge states, or fit with a larger {option('epsilon')}"
    )
