"""What follows from which transitions exist, whatever their probabilities."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ngram.chain.transitions import Indices, Sparse, Transitions, entry_rows, with_values
from ngram.runtime.arrays import Flags, Int64s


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
        inner = self.classes[entry_rows(graph)] == self.classes[graph.indices]
        above = _search(with_values(graph, inner.astype(np.float64)), self.firsts)[1][:-1]
        above[self.firsts] = self.firsts
        levels = (above != np.arange(len(above))).astype(np.int64)
        # Pointer jumping: each pass doubles how far up the search tree `above` points.
        while (further := levels[above]).any():
            levels, above = levels + further, above[above]
        return np.asarray(levels)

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


def reachable(graph: Sparse, sources: Flags) -> Flags:
    """Mark the nodes that can be reached from any source, the sources included."""
    return _search(graph, np.flatnonzero(sources))[1][:-1] >= 0


def depth(graph: Sparse, source: int, most: int) -> int:
    """Return the steps to the farthest node that can be reached, counting no more than `most`."""
    visited, parents = _search(graph, np.array([source]))
    node, steps = visited[-1], 0
    while node != source and steps < most:
        node, steps = parents[node], steps + 1
    return steps


def _search(graph: Sparse, sources: Indices) -> tuple[Indices, Indices]:
    """Search breadth first. Return the nodes as visited, and each node's parent or a negative.

    SciPy searches from one node, so a last node is added that leads to all the sources.
    """
    from scipy.sparse.csgraph import breadth_first_order

    root = graph.shape[0]
    columns = np.concatenate([graph.indices, sources], dtype=np.int32)
    starts = np.concatenate([graph.indptr, [len(columns)]], dtype=np.int32)
    rooted = csr_array((np.ones(len(columns)), columns, starts), (root + 1, root + 1))
    return breadth_first_order(rooted, root)
