"""A transition matrix that stays sparse when smoothing makes every entry positive.

`Transitions` comes first, then small operations on sparse matrices. Last is `Structure`, which
finds the communicating classes and their periods from the graph alone.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csr_array

from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s

Sparse: TypeAlias = "csr_array[np.float64, tuple[int, int]]"
Indices = NDArray[np.integer[Any]]

# The most probabilities that an answer may hold: 400 MB as floats.
MAX_ENTRIES = 50_000_000
# Up to this many states, dense arithmetic takes less time than SciPy's checks on a sparse matrix.
TINY = 64


@dataclass(frozen=True)
class Transitions:
    """The matrix `direct + into @ spread`.

    Each row of `spread` is a *relay*: a node that a walk crosses in no time. Add-epsilon needs
    one, which leads to all states alike. An analysis runs on `graph`, where relays are nodes.
    """

    direct: Sparse
    into: Sparse
    spread: Sparse

    @staticmethod
    def plain(matrix: Sparse) -> "Transitions":
        size = matrix.shape[0]
        return Transitions(matrix, *_no_relays(size))

    @staticmethod
    def smoothed(direct: Sparse, share: Float64s) -> "Transitions":
        """Spread `share` of each row evenly over all states."""
        even = np.full((1, len(share)), 1 / len(share))
        return Transitions(direct, csr_array(share[:, None]), csr_array(even))

    @property
    def size(self) -> int:
        return self.direct.shape[0]

    @property
    def relays(self) -> int:
        return self.spread.shape[0]

    @cached_property
    def terminal(self) -> Flags:
        return np.asarray(np.diff(self.direct.indptr) + np.diff(self.into.indptr) == 0)

    @cached_property
    def graph(self) -> Sparse:
        if not self.relays:
            return self.direct
        return sparse.block_array([[self.direct, self.into], [self.spread, None]], format="csr")

    @cached_property
    def matrix(self) -> Sparse:
        if not self.relays:
            return self.direct
        return csr_array(self.direct + _product(self.into, self.spread))

    @cached_property
    def dense(self) -> Float64s:
        """The full matrix. It is kept, so ask for it only if the chain is `TINY`."""
        return self.matrix.toarray()

    def on_graph(self, vector: Float64s) -> Float64s:
        """Extend a vector over states with zeros for the relays."""
        return np.append(vector, np.zeros(self.relays))

    def nodes(self, states: Flags) -> Flags:
        return np.append(states, np.zeros(self.relays, np.bool_))

    def at(self, sources: Indices, targets: Indices) -> Float64s:
        """Return the probability of each step from a source to its target."""
        if not len(sources):
            return np.zeros(0)
        if self.size <= TINY:
            return self.dense[sources, targets]
        result = np.asarray(self.direct[sources, targets], dtype=np.float64)
        if self.relays:
            result += row_sums(self.into[sources].multiply(self.spread.T.tocsr()[targets]).tocsr())
        return result

    def row(self, state: int) -> Float64s:
        return np.asarray((self.direct[[state]] + self.into[[state]] @ self.spread).toarray()[0])

    def over_floor(self) -> tuple[Sparse, Float64s]:
        """Return the stored entries, and each row's *floor*: the value of all its other entries."""
        if self.relays != 1 or self.spread.nnz < self.size or np.ptp(self.spread.data):
            return self.matrix, np.zeros(self.size)
        floor = self.into.toarray()[:, 0] / self.size
        rows = entry_rows(self.direct)
        values = self.direct.data + floor[rows]
        return from_entries(rows, self.direct.indices, values, self.size), floor

    def reordered(self, states: Indices) -> "Transitions":
        return Transitions(
            self.direct[states][:, states], self.into[states], self.spread[:, states]
        )

    def ending_at(self, states: Flags) -> "Transitions":
        """Make the states terminal."""
        into = without_rows(self.into, states) if self.relays else self.into
        return Transitions(without_rows(self.direct, states), into, self.spread)

    def with_absorbing(self) -> "Transitions":
        """Make each terminal state absorbing."""
        if not self.terminal.any():
            return self
        return Transitions(with_loops(self.direct, self.terminal), self.into, self.spread)

    def then(self, second: "Transitions") -> "Transitions":
        """Return one step of this followed by one of `second`."""
        relayed = _product(self.into, _product(self.spread, second.into))
        into = [self.into, _product(self.direct, second.into) + relayed]
        spread = [_product(self.spread, second.direct), second.spread]
        # A relay's row must sum to 1, so normalise it and scale its column of `into` to match.
        kept = row_sums(spread[0])
        used = np.flatnonzero(kept)
        into[0] = csr_array(into[0][:, used].multiply(kept[used]))
        spread[0] = csr_array(spread[0][used].multiply(1 / kept[used, None]))
        return Transitions(
            _product(self.direct, second.direct),
            sparse.hstack(into, format="csr"),
            sparse.vstack(spread, format="csr"),
        )


@lru_cache(maxsize=4)
def _no_relays(size: int) -> tuple[Sparse, Sparse]:
    return csr_array((size, 0)), csr_array((0, size))


def _product(left: Sparse, right: Sparse) -> Sparse:
    terms = np.bincount(entry_rows(left), np.diff(right.indptr)[left.indices])
    if (entries := np.minimum(terms, right.shape[1]).sum()) > MAX_ENTRIES:
        raise NgramError(
            f"this needs a matrix of up to {entries:,.0f} probabilities, and the limit is "
            f"{MAX_ENTRIES:,}. Ask for `transition` or `distribution`, which need none; "
            "to keep a large smoothed chain, save it as .json"
        )
    product = csr_array(left @ right)
    product.sort_indices()
    return product


def from_entries(rows: Indices, columns: Indices, values: Float64s, size: int) -> Sparse:
    """Return a square matrix. Repeated entries are added, and zeros are not stored."""
    matrix = csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), (size, size))
    matrix.eliminate_zeros()
    return matrix


def entry_rows(matrix: Sparse) -> Int32s:
    """Return the row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


def row_sums(matrix: Sparse) -> Float64s:
    return np.asarray(matrix.sum(axis=1), dtype=np.float64)


def with_values(matrix: Sparse, values: Float64s) -> Sparse:
    """Return a matrix with other values at the same places, less those that are zero."""
    result = csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)
    result.eliminate_zeros()
    return result


def normalised(matrix: Sparse) -> Sparse:
    """Divide each row by its sum."""
    return with_values(matrix, matrix.data / np.repeat(row_sums(matrix), np.diff(matrix.indptr)))


def without_rows(matrix: Sparse, rows: Flags) -> Sparse:
    return with_values(matrix, np.where(rows[entry_rows(matrix)], 0.0, matrix.data))


def with_loops(matrix: Sparse, states: Flags) -> Sparse:
    """Add 1 on the diagonal for these states."""
    if not states.any():
        return matrix
    where = np.flatnonzero(states)
    return csr_array(matrix + from_entries(where, where, np.ones(len(where)), len(states)))


def without_diagonal(matrix: Sparse) -> Sparse:
    return with_values(matrix, np.where(entry_rows(matrix) == matrix.indices, 0.0, matrix.data))


def among(matrix: Sparse, kept: Flags) -> Sparse:
    """Return the rows and columns that are kept."""
    return matrix if kept.all() else matrix[np.flatnonzero(kept)][:, np.flatnonzero(kept)]


def transposed(matrix: Sparse) -> Sparse:
    return csr_array(matrix.T)


def pattern(matrix: Sparse) -> tuple[Int64s, Int32s]:
    """Return the row offsets and the columns, in fixed types so that kernels compile only once."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)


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
