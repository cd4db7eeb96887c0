"""Iteration for chains too well connected to eliminate. It gives only answers that it can prove.

The system is `exits * x = source + links @ x`, or M x = source, and `exits * x` is the *flow* out
of each state. A small residual proves nothing by itself. But M has a non-negative inverse, so if
the residual is at most `ratio * flow` in every entry and M u >= flow for some u, then the error
is at most `ratio * u` in every entry.
"""

from collections.abc import Callable

import numpy as np

from ngram.chain.transitions import Arrays, Sparse, arrays
from ngram.runtime.arrays import Float64s
from ngram.runtime.jit import kernel, prefetch

TOLERANCE = 1e-6  # the relative error that must be proved of every entry
_ROUNDING = 3 * 2.0**-52  # the most that rounding adds to a residual, relative to the flow
_FLOOR = 1e-280  # added to the source, to keep every entry clear of underflow
_NEGLIGIBLE = 1e-250  # smaller entries come from that floor, and become 0
_ROUNDS = 8  # of iterative refinement
_AHEAD = 32  # how many entries ahead a sweep prefetches


def exact_row_sums(matrix: Sparse, extra: Float64s) -> Float64s:
    """Return `extra` plus the row sums, with an error that does not grow with a row's length."""
    return _inflow(arrays(matrix), extra, np.ones(matrix.shape[1]))


class Iteration:
    """BiCGSTAB with Gauss-Seidel preconditioning, rescaled so that small entries count too."""

    def __init__(self, links: Sparse, exits: Float64s, max_iterations: int) -> None:
        self._links = arrays(links)
        self._exits = exits
        self._max_iterations = max_iterations

    def solve(self, source: Float64s) -> Float64s | None:
        """Return x, or None if its accuracy cannot be proved."""
        unit = source.max()
        source = source / unit + _FLOOR
        with np.errstate(all="ignore"):  # a solve that diverges fails the proof
            x = self._refine(source, self._first_guess(source), 1e-9, lambda flow: 2e-15 * flow)
            flow = self._exits * x
            ratio = np.max(np.abs(self._residual(source, x)) / flow) + _ROUNDING
            if not ratio < TOLERANCE:
                return None
            # Solve M u = flow roughly. If M u >= flow / 2, then 2 u serves for the bound.
            u = self._refine(flow, x.copy(), 1e-5, lambda _: flow / 4)
            shortfall = self._residual(flow, u) + _ROUNDING * self._exits * u
            if not (np.all(shortfall <= flow / 2) and np.all(2 * ratio * u <= TOLERANCE * x)):
                return None
        return np.where(x < _NEGLIGIBLE, 0.0, x * unit)

    def _first_guess(self, source: Float64s) -> Float64s:
        """Estimate each entry's magnitude: the tiny ones by sweeps, and the rest by one solve."""
        x, reached = np.zeros(len(source)), -1
        for _ in range(self._max_iterations):
            before, reached = reached, int(np.count_nonzero(self._sweep(source, x) > _NEGLIGIBLE))
            if reached == before:
                break
        solved = x + self._correction(self._residual(source, x), np.ones(len(x)), 1e-9)[0]
        return self._sweep(source, np.where(solved > 1e-7 * solved.max(), solved, x))

    def _refine(
        self, source: Float64s, x: Float64s, rtol: float, allowed: Callable[[Float64s], Float64s]
    ) -> Float64s:
        """Correct x until its residual is within `allowed(flow)`, or stops falling."""
        excess, converged = np.inf, True
        for _ in range(_ROUNDS):
            residual = self._residual(source, x)
            before, excess = excess, np.max(np.abs(residual) / allowed(self._exits * x))
            if not excess > 1 or not (converged or excess < before / 10):
                break
            correction, converged = self._correction(residual, x, max(rtol, 0.01 / excess))
            x = np.maximum(x + correction, 0)
            for _ in range(2):
                self._sweep(source, x)
        return x

    def _correction(
        self, residual: Float64s, scale: Float64s, rtol: float
    ) -> tuple[Float64s, bool]:
        """Solve for the error in units of `scale`, and say whether that converged to `rtol`."""
        zeros = np.zeros(len(scale))

        def preconditioned(step: Float64s) -> Float64s:
            swept = self._sweep(zeros, step * scale)
            return np.subtract(step, np.divide(swept, scale, out=swept), out=swept)

        wanted = self._sweep(residual, np.zeros(len(scale))) / scale
        unit = np.abs(wanted).max() or 1.0
        step, converged = _bicgstab(preconditioned, wanted / unit, rtol, self._max_iterations)
        return step * unit * scale, converged

    def _sweep(self, source: Float64s, x: Float64s) -> Float64s:
        _gauss_seidel(self._links, self._exits, source, x)
        return x

    def _residual(self, source: Float64s, x: Float64s) -> Float64s:
        return _inflow(self._links, source, x) - self._exits * x


def _bicgstab(
    apply: Callable[[Float64s], Float64s], residual: Float64s, rtol: float, max_iterations: int
) -> tuple[Float64s, bool]:
    """Van der Vorst's (1992) method. SciPy's wakes BLAS threads, which slow the sweeps by half."""
    shadow = np.random.default_rng(0).random(len(residual))  # random, to avoid a breakdown
    x, direction = np.zeros(len(residual)), residual.copy()
    goal, rho = rtol**2 * _dot(residual, residual), _dot(shadow, residual)
    if not goal > 0:
        return x, True
    for _ in range(max_iterations):
        moved = apply(direction)
        alpha = rho / _dot(shadow, moved)
        _add(x, alpha, direction)
        if not _add(residual, -alpha, moved) > goal:
            return x, True
        smoothed = apply(residual)
        omega = _dot(smoothed, residual) / _dot(smoothed, smoothed)
        _add(x, omega, residual)
        if not _add(residual, -omega, smoothed) > goal:
            return x, True
        before, rho = rho, _dot(shadow, residual)
        _add(direction, -omega, moved)
        direction *= rho / before * alpha / omega
        direction += residual
    return x, False


def _dot(one: Float64s, two: Float64s) -> np.float64:
    return np.float64(np.einsum("i,i", one, two))


@kernel
def _add(total: Float64s, factor: np.float64, vector: Float64s) -> float:
    """Add a multiple of `vector` in place, and return the squared length of the result."""
    length = 0.0
    for i in range(len(total)):
        total[i] += factor * vector[i]
        length += total[i] * total[i]
    return length


@kernel
def _gauss_seidel(links: Arrays, exits: Float64s, source: Float64s, x: Float64s) -> None:
    starts, columns, values = links
    last = len(columns) - 1
    for row in range(len(x)):
        total = source[row]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            prefetch(x, columns[min(int(np.int64(entry)) + _AHEAD, last)])
            total += values[entry] * x[np.uint32(columns[entry])]
        x[row] = total / exits[row]


@kernel
def _inflow(matrix: Arrays, source: Float64s, x: Float64s) -> Float64s:
    """Return `source + matrix @ x` by Kahan's compensated summation."""
    starts, columns, values = matrix
    result = np.empty(len(source))
    for row in range(len(source)):
        total, lost = source[row], 0.0
        for entry in range(starts[row], starts[row + 1]):
            term = values[entry] * x[columns[entry]] - lost
            grown = total + term
            total, lost = grown, (grown - total) - term
        result[row] = total
    return result
