"""Where the states of a diagram go: round a circle or, for a funnel, from left to right.

A place is a complex number, x + iy, so that turning is multiplying.
"""

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import Flags, Float64s, Int64s

Points = NDArray[np.complex128]

_ROW = 0.4  # the height of a row of the grid, in columns. States in a column are two rows apart.
_MOVES = 700  # tried for each state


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
    """Place the states on a grid by simulated annealing, from `start` on the left to the `stops`.

    `flows` has the traffic on each arrow that is drawn.
    """
    size, untidiness = len(flows), _Untidiness(flows, start, stops)
    rng = np.random.default_rng(0)  # the same chain always gets the same picture
    places = np.where(stops, 2, np.arange(size) != start) + 2j * np.arange(size)
    best, cost = places, untidiness(places)
    least = cost
    for heat in np.geomspace(3, 0.03, _MOVES * min(size, 16)):
        moved, (one, other), kind = places.copy(), rng.integers(size, size=2), rng.random()
        if kind < 0.2:
            moved[[one, other]] = places[[other, one]]
        elif kind < 0.3:  # open or close a column
            moved[places.real >= places[one].real] += 1 if other % 2 else -1
        else:
            near = places[other if kind < 0.5 else one]
            moved[one] = near + complex(rng.integers(-1, 2), rng.integers(-2, 3))
        new = untidiness(moved)
        if new < cost - heat * math.log(1 - rng.random()):
            places, cost = moved, new
            if cost < least:
                best, least = places, cost
    return np.asarray(best.real + 1j * _ROW * best.imag)


class _Untidiness:
    """The cost of a layout, taking each pair of linked states to be joined by a straight line."""

    def __init__(self, flows: Float64s, start: int, stops: Flags) -> None:
        self._start, self._stops = start, stops
        both = flows + flows.T
        self._tails, self._heads = np.nonzero(np.triu(both, 1))
        net = (flows - flows.T)[self._tails, self._heads]
        traffic = both[self._tails, self._heads]
        self._strength = np.sqrt(traffic / traffic.max())
        self._direction = net / traffic
        states = np.arange(len(flows))
        self._is_bystander = (states != self._tails[:, None]) & (states != self._heads[:, None])
        self._pairs = np.triu_indices(len(flows), 1)

    def __call__(self, grid: Points) -> float:
        columns, apart = grid.real, grid[self._pairs[0]] - grid[self._pairs[1]]
        if np.any((apart.real == 0) & (np.abs(apart.imag) < 2)):
            return math.inf
        places = columns + 1j * _ROW * grid.imag
        lines = places[self._heads] - places[self._tails]
        lengths = np.abs(lines)
        # Every state as seen from each line: how far along it, and how far to its left.
        seen = (places - places[self._tails, None]) * (lines.conj() / lengths)[:, None]
        is_beside = self._is_bystander & (seen.real > 0) & (seen.real < lengths[:, None])
        in_the_way = np.count_nonzero(is_beside & (np.abs(seen.imag) < 0.36))
        splits = seen.imag[:, self._tails] * seen.imag[:, self._heads] < -1e-9
        crossings = np.count_nonzero(splits & splits.T) / 2
        forward = lines.real * np.sign(self._direction)
        against = np.abs(self._direction) * self._strength * np.clip(1 - forward, 0, 2)
        misplaced = np.count_nonzero(columns <= columns[self._start]) - 1
        misplaced += np.count_nonzero(columns[self._stops] <= columns[~self._stops].max())
        height, width = np.ptp(places.imag), np.ptp(columns)
        return float(
            10 * misplaced
            + 4 * against.sum()
            + 2.5 * in_the_way
            + 3 * np.ptp(columns[self._stops])
            + crossings
            + 0.5 * (self._strength + 0.3) @ (lengths + 0.3 * np.abs(lines.imag))
            + 0.5 * height
            + max(0, width - 6) ** 2
        )
