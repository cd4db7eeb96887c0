"""Gaussian elimination that never subtracts and never underflows.

The matrix is M = diag(leak + row sums of moves) - moves, where `leak` is the chance of leaving the
system. A pivot is the *sum* of what leaves its state (Grassmann, Taksar and Heyman, 1985), so every
result is accurate relative to its own size. Each number is *wide*: a float and a separate power of
two, because two likely regions may be joined by a path whose chance is 1e-400.

The method is multifrontal: it works on one dense block, or *front*, at a time, in the order that
`ordering` planned. The result is M = (I - lower) diag(exits) (I - upper).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ngram.chain.solve.ordering import Fronts
from ngram.chain.transitions import Arrays, Sparse, arrays, transposed
from ngram.runtime.arrays import Float64s, Int64s
from ngram.runtime.jit import inlined, kernel, lean_kernel

_ZERO = -(1 << 60)  # the exponent of 0
_PANEL = 48  # how many pivots are applied to the rest of a front together
_SPREAD = 480  # two floats above 2 ** -_SPREAD have a product that cannot underflow


class Wide(NamedTuple):
    """The numbers `mantissa * 2 ** exponent`."""

    mantissa: Float64s
    exponent: Int64s

    def floats(self) -> Float64s:
        with np.errstate(over="ignore"):
            return np.ldexp(self.mantissa, np.clip(self.exponent, -9999, 9999).astype(np.int32))


def widen(values: Float64s) -> Wide:
    wide = _allocate(len(values))
    np.frexp(values, out=(wide.mantissa, wide.exponent))
    wide.exponent[values == 0] = _ZERO
    return wide


def _allocate(size: int, exponents: DTypeLike = np.int64) -> Wide:
    return Wide(np.empty(size), np.empty(size, exponents))


class Factors:
    """The LU factors of M. With no leak the classes are closed, and only `balance` applies."""

    def __init__(self, moves: Sparse, leak: Float64s, fronts: Fronts) -> None:
        widths = np.diff(fronts.first)
        entries = fronts.pivots * (2 * widths - fronts.pivots - 1) // 2
        self._fronts, self._offsets = fronts, np.append(0, np.cumsum(entries))
        self.entries = int(self._offsets[-1])
        self._exits = widen(leak)
        # Each step of a path lowers an exponent by at most 1,074. That of a 0 is never read.
        exponents = np.int32 if 1100 * len(leak) < 2**31 else np.int64
        self._lower = _allocate(self.entries, exponents)
        self._upper = _allocate(self.entries if leak.any() else 0, exponents)
        schedule, depth = _schedule(fronts.parent, (widths - fronts.pivots) ** 2)
        matrix = arrays(moves), arrays(transposed(moves))
        scratch = _allocate(widths.max() * (widths.max() + 1)), _allocate(depth)
        factors = self._exits, self._lower, self._upper
        _factorise(matrix, fronts, schedule, self._offsets, scratch, factors)

    def solve(self, source: Float64s, *, left: bool) -> Wide:
        """Return x with x M = source if `left`, else with M x = source."""
        first, second = (self._upper, self._lower) if left else (self._lower, self._upper)
        x = widen(source)
        _forward_substitute(self._fronts, self._offsets, first, self._exits, x)
        _back_substitute(self._fronts, self._offsets, second, x)
        return x

    def balance(self) -> Wide:
        """Return x with x M = 0, scaled to 1 at the last state eliminated from each class."""
        x = widen((self._exits.mantissa == 0).astype(np.float64))
        _back_substitute(self._fronts, self._offsets, self._lower, x)
        return x


@kernel
def _power_of_two(exponent: int) -> float:
    """Return 2 ** exponent, or 0 if that underflows, by writing the bits of the float."""
    return np.int64((max(exponent, -1023) + 1023) << 52).view(np.float64)


@kernel
def _plus(one: float, one_power: int, two: float, two_power: int) -> tuple[float, int]:
    top = max(one_power, two_power)
    return one * _power_of_two(one_power - top) + two * _power_of_two(two_power - top), top


@inlined
def _times(one: float, power: int, factor: Wide, entry: int) -> tuple[float, int]:
    two = factor.mantissa[entry]
    return one * two, power + factor.exponent[entry] if two else _ZERO


@kernel
def _normalise(mantissa: float, exponent: int) -> tuple[float, int]:
    """Bring the mantissa between 1 and 2. It must be so before it is multiplied."""
    shift = int(np.float64(mantissa).view(np.int64) >> 52) - 1023
    return mantissa * _power_of_two(-shift), exponent + shift if mantissa else _ZERO


@kernel
def _widened(value: float) -> tuple[float, int]:
    return _normalise(value * 2.0**64, -64)  # scaled up first, in case it is subnormal


@kernel
def _schedule(parent: Int64s, updates: Int64s) -> tuple[Int64s, int]:
    """Return the fronts in postorder, and the size of the stack that their updates need.

    A front's update is the block of steps among the members that it does not eliminate.
    """
    count = len(parent)
    subtree = np.ones(count, np.int64)
    of_children = np.zeros(count, np.int64)
    for front in range(count - 1):
        subtree[parent[front]] += subtree[front]
        of_children[parent[front]] += updates[front]
    schedule = np.full(count, count - 1, np.int64)
    free = np.full(count, count - 2, np.int64)
    for front in range(count - 2, -1, -1):
        place = free[parent[front]]
        free[parent[front]] -= subtree[front]
        schedule[place], free[front] = front, place - 1
    depth = deepest = 0
    for place in range(count):
        depth += updates[schedule[place]] - of_children[schedule[place]]
        deepest = max(deepest, depth)
    return schedule, deepest


@kernel
def _factorise(
    matrix: tuple[Arrays, Arrays],
    fronts: Fronts,
    schedule: Int64s,
    offsets: Int64s,
    scratch: tuple[Wide, Wide],
    factors: tuple[Wide, Wide, Wide],
) -> None:
    """A front has a row for each member, and one more column for the leak, kept in `exits`."""
    members, first, pivots, parent = fronts
    rows, columns = matrix
    (value, power), stack = scratch
    exits, lower, upper = factors
    place = np.empty(len(exits.mantissa), np.int64)  # each state's row in the front, or -1
    waiting = np.empty(len(schedule), np.int64)  # the fronts whose updates are on the stack
    children = top = 0
    for number in schedule:
        begin, size, count = first[number], first[number + 1] - first[number], pivots[number]
        width = size + 1
        for cell in range(size * width):
            value[cell], power[cell] = 0.0, _ZERO
        for i in range(size):
            state, cell = members[begin + i], i * width + size
            place[state] = i
            value[cell], power[cell] = exits.mantissa[state], exits.exponent[state]

        # Copy in the pivots' rows and columns of the matrix, and add the children's updates.
        for i in range(count):
            state = members[begin + i]
            for entry in range(rows[0][state], rows[0][state + 1]):
                j = place[rows[1][entry]]
                if j >= 0:
                    value[i * width + j], power[i * width + j] = _widened(rows[2][entry])
            for entry in range(columns[0][state], columns[0][state + 1]):
                j = place[columns[1][entry]]
                if j >= count:
                    cell = j * width + i
                    value[cell], power[cell] = _widened(columns[2][entry])

        while children and parent[waiting[children - 1]] == number:
            children -= 1
            child = waiting[children]
            for i in range(first[child + 1] - 1, first[child] + pivots[child] - 1, -1):
                row = place[members[i]] * width
                for j in range(first[child + 1] - 1, first[child] + pivots[child] - 1, -1):
                    top -= 1
                    cell = row + place[members[j]]
                    value[cell], power[cell] = _plus(
                        value[cell], power[cell], stack.mantissa[top], stack.exponent[top]
                    )

        _eliminate(value, power, size, count)

        # Store the factors, and push this front's update on the stack.
        entry = offsets[number]
        for i in range(count):
            state, pivot = members[begin + i], i * width + i
            place[state] = -1
            exits.mantissa[state], exits.exponent[state] = value[pivot], power[pivot]
            for j in range(i + 1, size):
                lower.mantissa[entry] = value[j * width + i] / value[pivot]
                lower.exponent[entry] = power[j * width + i] - power[pivot]
                if len(upper.mantissa):
                    upper.mantissa[entry] = value[i * width + j]
                    upper.exponent[entry] = power[i * width + j]
                entry += 1
        for i in range(count, size):
            state, cell = members[begin + i], i * width + size
            exits.mantissa[state], exits.exponent[state] = value[cell], power[cell]
            for cell in range(i * width + count, i * width + size):
                stack.mantissa[top], stack.exponent[top] = value[cell], power[cell]
                top += 1
        waiting[children] = number
        children += 1


@kernel
def _eliminate(value: Float64s, power: Int64s, size: int, count: int) -> None:
    """Eliminate a front's first `count` states. The diagonal receives the pivots."""
    width = size + 1
    for start in range(0, count, _PANEL):
        stop = min(start + _PANEL, count)
        # If much lies beyond this panel of pivots, one matrix product updates all of it.
        split = stop if stop - start >= 4 and size - stop >= 32 else width
        for i in range(start, size):
            _reroute(
                value, power, width, i, start, min(i, stop), start, width if i < stop else split
            )
            if i < stop:
                _take_pivot(value, power, i * width + i, (i + 1) * width)
        if split < width and not _multiply(value, power, size, start, stop):
            for i in range(stop, size):
                _reroute(value, power, width, i, start, stop, split, width)


@lean_kernel
def _reroute(
    value: Float64s, power: Int64s, width: int, i: int, start: int, stop: int, left: int, right: int
) -> None:
    """Replace row i's steps to pivots start..stop by steps onward, in columns left..right."""
    for k in range(start, stop):
        share, scale = _normalise(value[i * width + k], power[i * width + k])
        value[i * width + k], power[i * width + k] = share, scale
        if share:
            column = max(left, k + 1)
            target, source = np.uint64(i * width + column), np.uint64(k * width + column)
            for j in range(np.uint64(right - column)):  # unsigned, or the loop is not vectorised
                to, by = target + np.uint64(j), source + np.uint64(j)
                value[to], power[to] = _plus(
                    value[to], power[to], share * value[by], scale + power[by]
                )


@lean_kernel
def _take_pivot(value: Float64s, power: Int64s, diagonal: int, end: int) -> None:
    """Put the sum of the rest of a row on its diagonal, and divide the rest by it."""
    total, scale = 0.0, _ZERO
    for cell in range(diagonal + 1, end):
        total, scale = _plus(total, scale, value[cell], power[cell])
    total, scale = _normalise(total, scale)
    value[diagonal], power[diagonal] = total, scale
    if total:
        for cell in range(diagonal + 1, end):
            value[cell], power[cell] = _normalise(value[cell] / total, power[cell] - scale)


@kernel
def _multiply(value: Float64s, power: Int64s, size: int, start: int, stop: int) -> bool:
    """Reroute everything beyond a panel in plain floats, unless that could underflow."""
    width, rest, panel = size + 1, size - stop, stop - start
    into, into_scale = _to_floats(value, power, stop * width + start, rest, width, panel, 1)
    out, out_scale = _to_floats(value, power, start * width + stop, rest + 1, 1, panel, width)
    if not (len(into) and len(out)):
        return False
    product = np.empty((2, rest + 1))
    for pair in range(0, rest, 2):
        _two_rows(into, pair, out, product)
        for i in range(pair, min(pair + 2, rest)):
            row, scale = np.uint64((stop + i) * width + stop), into_scale[i]
            for j in range(rest + 1):
                to = row + np.uint64(j)
                added, added_power = _normalise(product[i - pair, j], scale + out_scale[j])
                value[to], power[to] = _plus(value[to], power[to], added, added_power)
    return True


@kernel
def _two_rows(into: Float64s, i: int, out: Float64s, product: Float64s) -> None:
    """Rows i and i + 1 of `into.T @ out`. BLAS's threads are slow if a core is busy."""
    product.fill(0.0)
    for k in range(0, len(out), 4):
        a0, a1, a2, a3 = into[k, i], into[k + 1, i], into[k + 2, i], into[k + 3, i]
        b0, b1, b2, b3 = into[k, i + 1], into[k + 1, i + 1], into[k + 2, i + 1], into[k + 3, i + 1]
        for j in range(product.shape[1]):
            c0, c1, c2, c3 = out[k, j], out[k + 1, j], out[k + 2, j], out[k + 3, j]
            product[0, j] += a0 * c0 + a1 * c1 + a2 * c2 + a3 * c3
            product[1, j] += b0 * c0 + b1 * c1 + b2 * c2 + b3 * c3


@kernel
def _to_floats(
    value: Float64s, power: Int64s, corner: int, lines: int, gap: int, length: int, step: int
) -> tuple[Float64s, Int64s]:
    """Convert rows or columns of a front to plain floats, with one exponent for each such line.

    Lines begin `gap` cells apart, from `corner` on, and have a cell at every `step`. Each becomes
    a column of a padded block. If a number would underflow, the block is empty.
    """
    block, scales = np.zeros(((length + 3) // 4 * 4, lines + 1)), np.empty(lines, np.int64)
    for line in range(lines):
        top = _ZERO
        for k in range(length):
            top = max(top, power[corner + line * gap + k * step])
        scales[line] = top
        for k in range(length):
            cell = corner + line * gap + k * step
            if value[cell] and top - power[cell] > _SPREAD:
                return block[:0], scales
            block[k, line] = value[cell] * _power_of_two(power[cell] - top)
    return block, scales


@lean_kernel
def _forward_substitute(
    fronts: Fronts, offsets: Int64s, factor: Wide, exits: Wide, x: Wide
) -> None:
    """Pass each state's amount on to later ones, then divide by its pivot."""
    members, first, pivots, _ = fronts
    value, power = x
    for number in range(len(pivots)):
        entry, end = offsets[number], first[number + 1]
        for i in range(first[number], first[number] + pivots[number]):
            state = members[i]
            share, scale = _normalise(value[state], power[state])
            for j in range(end - i - 1 if share else 0):
                to = members[i + 1 + j]
                term, exponent = _times(share, scale, factor, entry + j)
                value[to], power[to] = _plus(value[to], power[to], term, exponent)
            entry += end - i - 1
            value[state], power[state] = _normalise(
                share / exits.mantissa[state], scale - exits.exponent[state]
            )


@lean_kernel
def _back_substitute(fronts: Fronts, offsets: Int64s, factor: Wide, x: Wide) -> None:
    """Add to each state what comes from those eliminated after it."""
    members, first, pivots, _ = fronts
    value, power = x
    for number in range(len(pivots) - 1, -1, -1):
        entry, end = offsets[number + 1], first[number + 1]
        for i in range(first[number] + pivots[number] - 1, first[number] - 1, -1):
            total, scale = value[members[i]], power[members[i]]
            for j in range(end - 1, i, -1):
                entry -= 1
                term, exponent = _times(value[members[j]], power[members[j]], factor, entry)
                total, scale = _plus(total, scale, term, exponent)
            value[members[i]], power[members[i]] = _normalise(total, scale)
