"""A transition matrix that stays sparse when smoothing makes every entry positive.

`Transitions` comes first, then small operations on sparse matrices. Last is `Structure`, which
finds the communicating classes and their periods from the graph alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import matmul
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csr_array

from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s

Sparse: TypeAlias = "csr_array[np.float64, tuple[int, int]]"
Indices = NDArray[np.integer[Any]]
Arrays = tuple[Int64s, Int32s, Float64s]  # a sparse matrix's row offsets, columns and values

# The most probabilities that an answer may hold: 400 MB as floats.
MAX_ENTRIES = 50_000_000
# Up to this many states, dense arithmetic takes less time than SciPy's checks on a sparse matrix.
_TINY = 64


@dataclass(frozen=True)
class Transitions:
    """A graph whose nodes are the states and then the *relays*, which a walk crosses in no time.

    Add-epsilon needs one relay, which leads to all states alike. No relay leads to another.
    """

    graph: Sparse
    relays: int = 0

    @staticmethod
    def from_blocks(direct: Sparse, into: Sparse, spread: Sparse) -> "Transitions":
        """Return the matrix `direct + into @ spread`. Each row of `spread` becomes a relay."""
        relays = spread.shape[0]
        blocks = [[direct, into], [spread, csr_array((relays, relays))]]
        return Transitions(sparse.block_array(blocks, format="csr"), relays)

    @cached_property
    def blocks(self) -> tuple[Sparse, Sparse, Sparse]:
        """The steps between states, those into the relays, and those out of them."""
        graph, size = self.graph, self.size
        return graph[:size, :size], graph[:size, size:], graph[size:, :size]

    @property
    def size(self) -> int:
        return self.graph.shape[0] - self.relays

    @cached_property
    def terminal(self) -> Flags:
        return np.asarray(np.diff(self.graph.indptr)[: self.size] == 0)

    @cached_property
    def structure(self) -> "Structure":
        return Structure(self.graph, self.size)

    @cached_property
    def matrix(self) -> Sparse:
        if not self.relays:
            return self.graph
        direct, into, spread = self.blocks
        return csr_array(direct + product(into, spread))

    @cached_property
    def dense(self) -> Float64s:
        """The full matrix. It is kept, so ask for it only if the chain is tiny."""
        return self.matrix.toarray()

    def nodes(self, vector: NDArray[Any]) -> NDArray[Any]:
        """Extend a vector over states with zeros for the relays."""
        return np.append(vector, np.zeros(self.relays, vector.dtype))

    def stepper(self) -> Callable[[Float64s], Float64s]:
        """Return a function that moves amounts on by one step, losing those in terminal states."""
        if self.size <= _TINY:
            return self.dense.T.dot
        if not self.relays:
            return partial(matmul, self.graph.T)
        direct, into, spread = (block.T for block in self.blocks)
        return lambda amounts: np.asarray(direct @ amounts + spread @ (into @ amounts))

    def row(self, state: int) -> Float64s:
        row, size = self.graph[[state]].toarray()[0], self.size
        return np.asarray(row[:size] + row[size:] @ self.graph[size:, :size])

    def at(self, sources: Indices, targets: Indices) -> Float64s:
        """Return the probability of each step from a source to its target."""
        if not len(sources):
            return np.zeros(0)
        if self.size <= _TINY:
            return self.dense[sources, targets]
        result = np.asarray(self.graph[sources, targets], dtype=np.float64)
        for relay in range(self.size, self.size + self.relays):
            into = self.graph[sources, np.full_like(sources, relay)]
            result += into * self.graph[[relay]].toarray()[0, targets]
        return result

    def over_floor(self) -> tuple[Sparse, Float64s]:
        """Return the stored entries, and each row's *floor*: the value of all its other entries."""
        if self.relays == 1:
            direct, into, spread = self.blocks
            if spread.nnz == self.size and not np.ptp(spread.data):
                floor = row_sums(into) / self.size
                return with_values(direct, direct.data + floor[entry_rows(direct)]), floor
        return self.matrix, np.zeros(self.size)

    def reordered(self, states: Indices) -> "Transitions":
        nodes = np.append(states, self.size + np.arange(self.relays))
        return Transitions(self.graph[nodes][:, nodes], self.relays)

    def ending_at(self, states: Flags) -> "Transitions":
        """Make the states terminal."""
        if not states.any():
            return self
        return Transitions(scaled_rows(self.graph, ~self.nodes(states)), self.relays)

    def with_absorbing(self) -> "Transitions":
        """Make each terminal state absorbing."""
        if not self.terminal.any():
            return self
        return Transitions(with_loops(self.graph, self.nodes(self.terminal)), self.relays)


def product(left: Sparse, right: Sparse) -> Sparse:
    terms = np.bincount(entry_rows(left), np.diff(right.indptr)[left.indices])
    if (entries := np.minimum(terms, right.shape[1]).sum()) > MAX_ENTRIES:
        raise NgramError(
            f"this needs a matrix of up to {entries:,.0f} probabilities, and the limit is "
            f"{MAX_ENTRIES:,}. Ask for `transition` or `distribution`, which need none; "
            "to keep a large smoothed chain, save it as .json"
        )
    result = csr_array(left @ right)
    result.sort_indices()
    return result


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


def scaled_rows(matrix: Sparse, factors: Float64s | Flags) -> Sparse:
    return with_values(matrix, matrix.data * np.repeat(factors, np.diff(matrix.indptr)))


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


def arrays(matrix: Sparse) -> Arrays:
    """Return the matrix for a kernel, in fixed types so that the kernel compiles only once."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data


class Structure:
    """The communicating classes of a chain's graph, numbered by their first state."""

    def __init__(self, graph: Sparse, size: int) -> None:
        from scipy.sparse.csgraph import connected_components

        self._graph, self._size = graph, size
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
        classes = self.classes[: self._size]
        return np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1])

    @cached_property
    def _inner(self) -> Sparse:
        """The steps that stay within a class."""
        stays = self.classes[entry_rows(self._graph)] == self.classes[self._graph.indices]
        return with_values(self._graph, stays.astype(np.float64))

    @cached_property
    def levels(self) -> Int64s:
        """The steps to each node from the first state of its class, without leaving the class."""
        from scipy.sparse.csgraph import dijkstra

        return dijkstra(self._inner, indices=self.firsts, min_only=True).astype(np.int64)

    @cached_property
    def periods(self) -> Int64s:
        """The period of each class; 0 where no walk can return."""
        sources, targets = self._inner.nonzero()
        periods = np.zeros(len(self.firsts), np.int64)
        np.gcd.at(periods, self.classes[sources], self.levels[sources] + 1 - self.levels[targets])
        # Relays come from smoothing, which lets a state follow itself.
        periods[self.classes[self._size :]] = 1
        return periods


def reachable(graph: Sparse, sources: Flags) -> Flags:
    """Mark the nodes that can be reached from any source, the sources included."""
    from scipy.sparse.csgraph import breadth_first_order

    # SciPy searches from one node, so a last node is added that leads to all the sources.
    root = graph.shape[0]
    columns = np.concatenate([graph.indices, np.flatnonzero(sources)], dtype=np.int32)
    starts = np.concatenate([graph.indptr, [len(columns)]], dtype=np.int32)
    rooted = csr_array((np.ones(len(columns)), columns, starts), (root + 1, root + 1))
    return breadth_first_order(rooted, root)[1][:-1] >= 0
