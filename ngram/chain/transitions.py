"""A transition matrix that stays sparse when smoothing makes every entry positive."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from ngram.chain.arrays import (
    MAX_ENTRIES,
    Indices,
    Sparse,
    entry_rows,
    from_entries,
    row_sums,
    with_loops,
    without_rows,
)
from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Float64s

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
        return Transitions(direct, sparse.csr_array(share[:, None]), sparse.csr_array(even))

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
        return sparse.csr_array(self.direct + _product(self.into, self.spread))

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

    def leaving(self, state: int) -> float:
        """Return the chance of a step to another state: a sum, as 1 - P[i, i] would lose it."""
        row = (self.direct[[state]] + self.into[[state]] @ self.spread).toarray()[0]
        return float(np.delete(row, state).sum())

    def over_floor(self) -> tuple[Sparse, Float64s]:
        """Return the listed entries, and each row's *floor*: the value of its unlisted ones."""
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

    def holding(self) -> "Transitions":
        """Let a terminal state keep what reaches it."""
        if not self.terminal.any():
            return self
        return Transitions(with_loops(self.direct, self.terminal), self.into, self.spread)

    def then(self, second: "Transitions") -> "Transitions":
        """Return one step of this followed by one of `second`."""
        relayed = _product(self.into, _product(self.spread, second.into))
        into = [self.into, _product(self.direct, second.into) + relayed]
        spread = [_product(self.spread, second.direct), second.spread]
        # A relay's row must sum to 1, so what it lost to the other's relays moves to `into`.
        kept = row_sums(spread[0])
        used = np.flatnonzero(kept)
        into[0] = sparse.csr_array(into[0][:, used].multiply(kept[used]))
        spread[0] = sparse.csr_array(spread[0][used].multiply(1 / kept[used, None]))
        return Transitions(
            _product(self.direct, second.direct),
            sparse.hstack(into, format="csr"),
            sparse.vstack(spread, format="csr"),
        )


@lru_cache(maxsize=4)
def _no_relays(size: int) -> tuple[Sparse, Sparse]:
    return sparse.csr_array((size, 0)), sparse.csr_array((0, size))


def _product(left: Sparse, right: Sparse) -> Sparse:
    terms = np.bincount(entry_rows(left), np.diff(right.indptr)[left.indices])
    if (entries := np.minimum(terms, right.shape[1]).sum()) > MAX_ENTRIES:
        raise NgramError(
            f"this needs a matrix of up to {entries:,.0f} probabilities, and the limit is "
            f"{MAX_ENTRIES:,}. Ask for `transition` or `distribution`, which need none; "
            "to keep a large smoothed chain, save it as .json"
        )
    product = sparse.csr_array(left @ right)
    product.sort_indices()
    return product
