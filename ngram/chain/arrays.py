"""Array types of this package, and the few operations on them that every stage needs."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s

Sparse: TypeAlias = "csr_array[np.float64, tuple[int, int]]"
Indices = NDArray[np.integer[Any]]

# The most probabilities that an answer may spell out: 400 MB as floats.
MAX_ENTRIES = 50_000_000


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
    """Return the row offsets and the columns, always of one type so that kernels compile once."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
