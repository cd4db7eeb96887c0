"""Where the states of a diagram go: along a line, round a circle, or in the columns of a funnel.

A place is a complex number, x + iy, so that turning is multiplying.
"""

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import Flags, Float64s, Int64s

Points = NDArray[np.complex128]

_ROW = 0.4  # the height of a row of the grid, in columns. States in a column are two rows apart.
_MOVES = 400  # tried for each state


def line(linked: Flags, start: int) -> Int64s | None:
    """Return each state's place in a row, if each is linked only to its neighbours there."""
    both = (linked | linked.T) & ~np.eye(len(linked), dtype=np.bool_)
    ends = np.flatnonzero(both.sum(axis=1) == 1).tolist()
    if len(ends) != 2 or both.sum(axis=1).max() > 2:
        return None
    row = [start if start in ends and both[start, linked[start]].any() else ends[0]]
    while onward := set(np.flatnonzero(both[row[-1]]).tolist()) - set(row):
        row.append(onward.pop())
    return np.argsort(row) if len(row) == len(linked) else None


def circle(linked: Flags) -> Points:
    """Seat the states one unit apart, so that the arrows between them are short."""
    size = len(linked)
    top = np.pi / 2 if size > 2 else np.pi
    radius = 1 / (2 * np.sin(np.pi / size)) if size > 1 else 0
    places = radius * np.exp(1j * (top - 2 * np.pi * np.arange(size) / size))
    return np.asarray(places[_seats(linked, places)])


def _seats(linked: Flags, places: Points) -> Int64s:
    """Swap two seats, or reverse a run of them, for as long as that shortens the arrows."""

    def length(seats: Int64s) -> float:
        return float(abs(places[seats, None] - places[seats])[linked].sum())

    seats, before = np.arange(len(places)), np.inf
    while length(seats) < before:
        before = length(seats)
        for one, other in combinations(range(1, len(places)), 2):
            mirrored = one + other - seats
            for moved in (seats == one) | (seats == other), (one <= seats) & (seats <= other):
                if length(np.where(moved, mirrored, seats)) < length(seats) - 1e-9:
                    seats = np.where(moved, mirrored, seats)
                    break
    return seats


def funnel(flows: Float64s, start: int, stops: Flags) -> Points:
    """Place the states in columns, from `start` on the left to the `stops` on the right.

    `flows` has the traffic on each arrow that is drawn. The rows are found by simulated annealing.
    """
    size, untidiness = len(flows), _Untidiness(flows, _columns(flows, start, stops))
    rng = np.random.default_rng(0)  # the same chain always gets the same picture
    best = rows = 2 * np.arange(size)
    least = cost = untidiness(rows)
    for heat in np.geomspace(3, 0.03, _MOVES * min(size, 16)):
        moved, (one, other), kind = rows.copy(), rng.integers(size, size=2), rng.random()
        if kind < 0.2:
            moved[[one, other]] = rows[[other, one]]
        elif kind < 0.4:  # a state and all those to its right
            moved[untidiness.columns >= untidiness.columns[one]] += rng.choice([-1, 1])
        else:
            moved[one] = rows[other if kind < 0.6 else one] + rng.integers(-2, 3)
        new = untidiness(moved)
        if new < cost - heat * math.log(1 - rng.random()):
            rows, cost = moved, new
            if cost < least:
                best, least = rows, cost
    return np.asarray(untidiness.columns + 1j * _ROW * best)


def _columns(flows: Float64s, start: int, stops: Flags) -> Int64s:
    """Grow a tree from the start along the busiest arrows. A state's column is its depth."""
    columns, placed = np.zeros(len(flows), np.int64), np.arange(len(flows)) == start
    while not np.all(placed | stops):
        onward = np.where(placed[:, None] & ~placed & ~stops, flows, -1)
        source, target = np.unravel_index(onward.argmax(), onward.shape)
        if onward[source, target]:
            columns[target] = columns[source] + 1
        else:  # nothing placed leads on, so the state with the least coming in is another start
            target = np.where(placed | stops, np.inf, flows.sum(axis=0)).argmin()
        placed[target] = True
    columns[stops] = columns.max() + 1
    return columns


class _Untidiness:
    """The cost of a choice of rows, taking linked states to be joined by a straight line."""

    def __init__(self, flows: Float64s, columns: Int64s) -> None:
        self.columns = columns
        both = flows + flows.T
        self._tails, self._heads = np.nonzero(np.triu(both, 1))
        self._strength = np.sqrt(both[self._tails, self._heads] / both.max())
        states = np.arange(len(flows))
        self._is_bystander = (states != self._tails[:, None]) & (states != self._heads[:, None])
        self._stacked = np.nonzero(np.triu(columns == columns[:, None], 1))

    def __call__(self, rows: Int64s) -> float:
        if np.any(np.abs(rows[self._stacked[0]] - rows[self._stacked[1]]) < 2):
            return math.inf
        places = self.columns + 1j * _ROW * rows
        lines = places[self._heads] - places[self._tails]
        lengths = np.abs(lines)
        # Every state as seen from each line: how far along it, and how far to its left.
        seen = (places - places[self._tails, None]) * (lines.conj() / lengths)[:, None]
        is_beside = self._is_bystander & (seen.real > 0) & (seen.real < lengths[:, None])
        in_the_way = np.any(is_beside & (np.abs(seen.imag) < 0.3), axis=1)
        splits = seen.imag[:, self._tails] * seen.imag[:, self._heads] < -1e-9
        crossings = np.count_nonzero(splits & splits.T) / 2
        slopes = (self._strength + 0.3) @ (lengths + 0.5 * np.abs(lines.imag))
        return float(
            in_the_way @ (1 + 3 * self._strength) + crossings + slopes / 2 + np.ptp(places.imag)
        )
