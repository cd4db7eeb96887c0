"""Whether a walk reaches a set of states, when, and by way of which others."""

from functools import cached_property

import numpy as np

from ngram.chain.arrays import entry_rows, from_entries, transposed
from ngram.chain.solve import Passing
from ngram.chain.structure import Structure, reachable
from ngram.chain.transitions import Transitions
from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Float64s


class Reaching:
    """The answers about one set of targets, from every state at once."""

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
        doubtful = Passing(self._graph, self._possible & ~self._certain)
        chances = np.minimum(doubtful.totals(np.asarray(self._graph @ certain)) + certain, 1)
        return chances[: self._transitions.size]

    @cached_property
    def times(self) -> Float64s:
        a_step = self._transitions.on_graph(np.ones(self._transitions.size))
        times = Passing(self._graph, self._certain & ~self._goal).totals(a_step)
        return np.where(self._certain, times, np.inf)[: self._transitions.size]

    def removal_effects(self, start: Float64s, asked: Flags) -> Float64s:
        """Return the share of the chance of arriving that is lost if a walk ends at a state.

        It is P(visit the state) P(arrive from it) / P(arrive), so nothing is subtracted.
        """
        arrival = start @ self.chances
        if not arrival:
            raise NgramError("the target cannot be reached from the start; choose another")
        start = self._transitions.on_graph(start)
        inside = reachable(self._graph, start > 0) & self._possible & ~self._goal
        passing = Passing(self._graph, inside)
        visited = passing.visit_chances(start, self._transitions.nodes(asked))
        visited[self._goal] = (start + passing.visits(start) @ self._graph)[self._goal]
        effects = visited[: self._transitions.size] * self.chances / arrival
        return np.asarray(np.minimum(effects, 1))


def visits(transitions: Transitions, start: Float64s) -> Float64s:
    """Return the expected visits to each state, counting step 0; `inf` where they never end."""
    graph, start = transitions.graph, transitions.on_graph(start)
    reached, recurrent = reachable(graph, start > 0), Structure(transitions).recurrent
    ended = transitions.nodes(transitions.terminal)
    result = Passing(graph, reached & ~recurrent & ~ended).visits(start)
    result[ended] = (start + result @ graph)[ended]
    result[reached & recurrent] = np.inf
    return result[: transitions.size]


def discounted_visits(transitions: Transitions, start: Float64s, discount: float) -> Float64s:
    """Return the expected visits to each state, each times discount ** step.

    They are the plain visits of a walk that is lost at each step with chance 1 - discount.
    """
    graph = transitions.graph
    nodes, rows = graph.shape[0], entry_rows(graph)
    going_on = np.append(np.where(transitions.terminal, 0, discount), np.ones(transitions.relays))
    with_loss = from_entries(
        np.append(rows, np.arange(nodes)),
        np.append(graph.indices, np.full(nodes, nodes)),
        np.append(graph.data * going_on[rows], 1 - going_on),
        nodes + 1,
    )
    start = np.append(transitions.on_graph(start), 0)
    inside = reachable(with_loss, start > 0) & (np.arange(nodes + 1) < nodes)
    return Passing(with_loss, inside).visits(start)[: transitions.size]


def expectation(start: Float64s, values: Float64s) -> float:
    """Weigh values by a distribution. An infinite value where no walk starts does not count."""
    return float(start[start > 0] @ values[start > 0])
