"""The state diagram: states on a circle, with every arrow bent to its own right.

So two opposite arrows never meet. Both sag towards the middle where a state is in their way.
All lengths are in inches.
"""

import textwrap
from itertools import combinations
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon
from numpy.typing import NDArray

from ngram.chain.arrays import entry_rows
from ngram.chain.pictures.picture import COLOURS, Picture, caption
from ngram.chain.states import States, rounded
from ngram.chain.transitions import Transitions
from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Int64s

MAX_STATES, MAX_ARROWS = 30, 200
_LETTER = 0.088  # the width of one, roughly
_HEAD = 0.13
_ROOM = 0.3  # between an arrow and a state that it passes, enough for its number

Points = NDArray[np.complex128]  # x + iy, so that turning is multiplying


class _Arrow(NamedTuple):
    source: int
    chance: float
    curve: Points


def diagram(states: States, transitions: Transitions) -> Picture:
    if len(states) > MAX_STATES or transitions.matrix.nnz > MAX_ARROWS:
        raise NgramError(
            f"a diagram is legible up to {MAX_STATES} states and {MAX_ARROWS} arrows. "
            "Export this chain to .dot and lay it out with Graphviz, or plot its distribution"
        )
    matrix, size = transitions.matrix, len(states)
    names = [textwrap.wrap(caption(state), 12) or [""] for state in states.names]
    radius = 0.12 + max(
        0.22, *(np.hypot(max(map(len, n)) * _LETTER, len(n) / 6) / 2 for n in names)
    )
    spacing = 2 * radius + 1.15 + 0.035 * matrix.nnz * min(1, 6 / size) ** 2
    ring = spacing / (2 * np.sin(np.pi / size)) if size > 1 else 0
    outward = np.exp(1j * (np.pi / (2 if size > 2 else 1) - 2 * np.pi * np.arange(size) / size))
    outward = outward[_seats(matrix.toarray() > 0, outward)]
    centres = ring * outward

    arrows = []
    for source, target, chance in zip(entry_rows(matrix), matrix.indices, matrix.data, strict=True):
        if source == target:
            curve = _loop(centres[source], outward[source], radius)
        else:
            curve = _arc(
                centres[source], centres[target], np.delete(centres, [source, target]), radius
            )
        arrows.append(_Arrow(source, chance, curve))

    everything = np.concatenate(
        [centres + radius * 1j**turn for turn in range(4)] + [a.curve for a in arrows]
    )
    low = complex(everything.real.min(), everything.imag.min()) - (0.4 + 0.2j)
    high = complex(everything.real.max(), everything.imag.max()) + (0.4 + 0.2j)
    drawing = Figure(((high - low).real, (high - low).imag))
    axes = drawing.add_axes((0, 0, 1, 1), xlim=(low.real, high.real), ylim=(low.imag, high.imag))
    axes.set_axis_off()
    for state, (centre, name) in enumerate(zip(centres, names, strict=True)):
        colour, middle = COLOURS[state % len(COLOURS)], (centre.real, centre.imag)
        axes.add_patch(Circle(middle, radius, fc=to_rgba(colour, 0.12), ec=colour, lw=1.5))
        axes.text(*middle, "\n".join(name), ha="center", va="center", size=10, parse_math=False)
    for arrow, spot in zip(arrows, _label_spots(arrows), strict=True):
        _draw(axes, arrow, spot)
    return Picture(drawing)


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


def _arc(source: complex, target: complex, others: Points, radius: float) -> Points:
    along = np.linspace(0, 1, 400)
    line, bow = source + (target - source) * along, 4 * along * (1 - along)
    right = -1j * (target - source) / abs(target - source)
    bulge = min(0.26, 0.1 * abs(target - source)) * right
    inward = -right * np.sign(((source + target) / right).real)
    for sag in np.arange(0, 4 * radius + 1, 0.05):
        both = line + bow * (sag * inward + np.array([[bulge], [-bulge]]))
        if np.all(abs(both[..., None] - others) > radius + _ROOM):
            break
    curve = both[0]
    return np.asarray(curve[(abs(curve - source) > radius) & (abs(curve - target) > radius)])


def _loop(centre: complex, outward: complex, radius: float) -> Points:
    curve = centre + outward * (radius + 0.17 - 0.3 * np.exp(2j * np.pi * np.linspace(0, 1, 400)))
    return np.asarray(curve[abs(curve - centre) > radius])


def _label_spots(arrows: list[_Arrow]) -> list[complex]:
    """Put each number on its own arrow, near the middle but clear of other arrows and numbers."""
    spots: list[complex] = []
    for arrow in arrows:
        fractions = np.linspace(0.2, 0.72, 27)
        options = arrow.curve[(fractions * len(arrow.curve)).astype(int)]
        lines = np.concatenate(
            [[99j], *(other.curve[::4] for other in arrows if other is not arrow)]
        )
        cost = 0.3 * abs(fractions - 0.5)
        for obstacles, room, price in ((lines, 1.0, 1), (np.array([99j, *spots]), 2.0, 10)):
            apart = options[:, None] - obstacles
            boxes = np.maximum(abs(apart.real) / 0.27, abs(apart.imag) / 0.11).min(axis=1)
            cost += price * np.maximum(room - boxes, 0)
        spots.append(options[cost.argmin()])
    return spots


def _draw(axes: Axes, arrow: _Arrow, spot: complex) -> None:
    colour, tip = COLOURS[arrow.source % len(COLOURS)], arrow.curve[-1]
    shaft = arrow.curve[: np.flatnonzero(abs(arrow.curve - tip) > _HEAD)[-1] + 1]
    side = (tip - shaft[-1]) * 0.38j
    head = np.array([tip, shaft[-1] + side, shaft[-1] - side])
    axes.plot(shaft.real, shaft.imag, color=colour, lw=0.7 + 2 * arrow.chance)
    axes.add_patch(Polygon(np.c_[head.real, head.imag], fc=colour, lw=0))
    box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colour, "lw": 0.5}
    text = rounded(arrow.chance, 4)
    axes.text(spot.real, spot.imag, text, ha="center", va="center", size=8.5, bbox=box)
