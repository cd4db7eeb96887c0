"""Iteration for chains too tangled to eliminate, with a proof of the answer or no answer.

The system is `exits * x = source + links @ x`, or M x = source. A small residual proves nothing
by itself. But M has a non-negative inverse, so if the residual is at most `slip * flow` in every
entry and M u >= flow for some u, then the error is at most `slip * u` in every entry.
"""

from collections.abc import Callable

import numpy as np

from ngram.arrays import Float64s, Int32s, Int64s
from ngram.chain.arrays import Sparse, pattern
from ngram.jit import kernel

TOLERANCE = 1e-6  # the relative error that must be proved of every entry
_ROUNDING = 3 * 2.0**-52  # of a compensated sum of products, and of the exit it is compared with
_FLOOR = 1e-280  # added to the source, to keep every entry clear of underflow
_NEGLIGIBLE = 1e-250
_ROUNDS = 8


def exact_row_sums(matrix: Sparse, extra: Float64s) -> Float64s:
    """Return `extra` plus the row sums, with an error that does not grow with a row's length."""
    return _inflow(*pattern(matrix), matrix.data, extra, np.ones(matrix.shape[1]))


class Iteration:
    """BiCGSTAB over Gauss-Seidel sweeps, rescaled each round so that small entries count too."""

    def __init__(self, links: Sparse, exits: Float64s, patience: int) -> None:
        self._links = (*pattern(links), links.data)
        self._exits = exits
        self._patience = patience

    def solve(self, source: Float64s) -> Float64s | None:
        """Return x, or None if its accuracy cannot be proved."""
        unit = source.max()
        source = source / unit + _FLOOR
        with np.errstate(all="ignore"):  # a solve that diverges fails the proof
            x = self._refine(source, self._first_guess(source), 1e-9, lambda flow: 2e-15 * flow)
            flow = self._exits * x
            slip = np.max(np.abs(self._residual(source, x)) / flow) + _ROUNDING
            if not slip < TOLERANCE:
                return None
            u = self._refine(flow, x.copy(), 1e-5, lambda _: flow / 4)
            shortfall = self._residual(flow, u) + _ROUNDING * self._exits * u
            if not (np.all(shortfall <= flow / 2) and np.all(2 * slip * u <= TOLERANCE * x)):
                return None
        return np.where(x < _NEGLIGIBLE, 0.0, x * unit)

    def _first_guess(self, source: Float64s) -> Float64s:
        """Sweep until the source has been felt wherever it will be."""
        x, reached = np.zeros(len(source)), -1
        for _ in range(self._patience):
            before, reached = reached, int(np.count_nonzero(self._sweep(source, x) > _NEGLIGIBLE))
            if reached == before:
                break
        return x

    def _refine(
        self, source: Float64s, x: Float64s, gain: float, allowed: Callable[[Float64s], Float64s]
    ) -> Float64s:
        stalled = 0
        for _ in range(_ROUNDS):
            residual = self._residual(source, x)
            excess = np.max(np.abs(residual) / allowed(self._exits * x))
            if not excess > 1 or stalled == 2:
                break
            correction, converged = self._correction(residual, x, max(gain, 0.01 / excess))
            stalled += not converged
            x = np.maximum(x + correction, 0)
            for _ in range(2):
                self._sweep(source, x)
        return x

    def _correction(
        self, residual: Float64s, scale: Float64s, gain: float
    ) -> tuple[Float64s, bool]:
        from scipy.sparse.linalg import LinearOperator, bicgstab

        size, nothing = len(scale), np.zeros(len(scale))
        wanted = self._sweep(residual, np.zeros(size)) / scale
        unit = np.abs(wanted).max()  # BiCGSTAB's tests for breakdown are absolute

        def unswept(step: Float64s) -> Float64s:
            return step - self._sweep(nothing, step * scale) / scale

        # A start with no pattern keeps the method from breaking down on a sparse residual.
        start = np.random.default_rng(0).random(size)
        operator = LinearOperator((size, size), unswept, dtype=np.float64)
        step, status = bicgstab(operator, wanted / unit, start, rtol=gain, maxiter=self._patience)
        return step * unit * scale, status == 0

    def _sweep(self, source: Float64s, x: Float64s) -> Float64s:
        _gauss_seidel(*self._links, self._exits, source, x)
        return x

    def _residual(self, source: Float64s, x: Float64s) -> Float64s:
        return _inflow(*self._links, source, x) - self._exits * x


@kernel
def _gauss_seidel(
    starts: Int64s,
    columns: Int32s,
    values: Float64s,
    exits: Float64s,
    source: Float64s,
    x: Float64s,
) -> None:
    for row in range(len(x)):
        total = source[row]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[entry] * x[np.uint32(columns[entry])]
        x[row] = total / exits[row]


@kernel
def _inflow(
    starts: Int64s, columns: Int32s, values: Float64s, source: Float64s, x: Float64s
) -> Float64s:
    """Return `source + matrix @ x` by Kahan's compensated summation."""
    result = np.empty(len(source))
    for row in range(len(source)):
        total, lost = source[row], 0.0
        for entry in range(starts[row], starts[row + 1]):
            term = values[entry] * x[columns[entry]] - lost
            grown = total + term
            total, lost = grown, (grown - total) - term
        result[row] = total
    return result
