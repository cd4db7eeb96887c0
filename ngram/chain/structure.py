"""What follows from which transitions exist, whatever their probabilities."""

from functools import cached_property

import numpy as np

from ngram.chain.arrays import Indices, Sparse, entry_rows, pattern
from ngram.chain.transitions import Transitions
from ngram.runtime.arrays import Flags, Int32s, Int64s
from ngram.runtime.jit import kernel


class Structure:
    """The communicating classes of a chain's graph, numbered by their first state."""

    def __init__(self, transitions: Transitions) -> None:
        from scipy.sparse.csgraph import connected_components

        self._transitions = transitions
        graph = transitions.graph
        count, found = connected_components(graph, connection="strong")
        firsts = np.full(count, len(found))
        np.minimum.at(firsts, found, np.arange(len(found)))
        self.firsts: Indices = np.sort(firsts)
        self.classes: Indices = np.searchsorted(self.firsts, firsts)[found]
        # A terminal state is not closed: a walk visits it once and is over.
        self.closed: Flags = np.diff(graph.indptr)[self.firsts] > 0
        if count > 1:
            sources = self.classes[entry_rows(graph)]
            self.closed[sources[sources != self.classes[graph.indices]]] = False
        self.recurrent: Flags = self.closed[self.classes]

    def members(self) -> list[Indices]:
        """Return the states of each class."""
        classes = self.classes[: self._transitions.size]
        return np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1])

    @cached_property
    def levels(self) -> Int64s:
        """The steps to each node from the first state of its class, without leaving the class."""
        graph = self._transitions.graph
        return _search(*pattern(graph), self.firsts, self.classes, graph.shape[0])

    @cached_property
    def periods(self) -> Int64s:
        """The period of each class; 0 where no walk can return."""
        graph = self._transitions.graph
        rows = entry_rows(graph)
        inner = self.classes[rows] == self.classes[graph.indices]
        detours = self.levels[rows[inner]] + 1 - self.levels[graph.indices[inner]]
        periods = np.zeros(len(self.firsts), np.int64)
        np.gcd.at(periods, self.classes[rows[inner]], detours)
        # Relays come from smoothing, which lets a state follow itself.
        periods[self.classes[self._transitions.size :]] = 1
        return periods


def distances(graph: Sparse, sources: Flags, most: int) -> Int64s:
    """Return the fewest steps from any source to each node, or -1 if more than `most`."""
    groups = np.zeros(len(sources), np.int64)
    return _search(*pattern(graph), np.flatnonzero(sources), groups, most)


def reachable(graph: Sparse, sources: Flags) -> Flags:
    return distances(graph, sources, len(sources)) >= 0


@kernel
def _search(
    starts: Int64s, columns: Int32s, sources: Indices, groups: Indices, most: int
) -> Int64s:
    """Breadth-first search, along the edges that stay within a group."""
    steps = np.full(len(groups), -1, np.int64)
    queue = np.empty(len(groups), np.int64)
    head = tail = 0
    for source in sources:
        steps[source], queue[tail] = 0, source
        tail += 1
    while head < tail and steps[queue[head]] < most:
        node = queue[head]
        head += 1
        for entry in range(starts[node], starts[node + 1]):
            other = columns[entry]
            if steps[other] < 0 and groups[other] == groups[node]:
                steps[other], queue[tail] = steps[node] + 1, other
                tail += 1
    return steps
