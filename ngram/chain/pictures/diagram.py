"""The state diagram: along a line, round a circle, or in the columns of a funnel.

`diagram` chooses the arrows to show, places the states, routes the arrows and then labels them.
All lengths are in inches. A place is a complex number, x + iy, so that turning is multiplying.
Two opposite arrows each bend to their own right, so they never meet.
"""

import math
import re
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path

from ngram.chain.building import Parts
from ngram.chain.longrun import Hitting
from ngram.chain.pictures.picture import COLOURS, Picture, chance_label, set_title
from ngram.chain.states import label
from ngram.errors import NgramError, option, real_number
from ngram.io.escapes import printable
from ngram.runtime.arrays import Flags, Float64s, Int64s

_MAX_STATES, _MAX_ARROWS = 30, 200
_LETTER = 0.088  # the rough width of a letter
_LINES = 5  # the most lines of a name
_HEAD = 0.13  # the length of an arrowhead
_ROOM = 0.3  # between an arrow and a state that it passes, enough for its number
_THRESHOLDS = (0, 0.001, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
_WIDE = 1.5  # a funnel's least width over its height, to suit a slide
_START_COLOUR = "#444444"
_ROW = 0.4  # the height of a row of the grid, in columns. States in a column are two rows apart.
_MOVES = 400  # steps of simulated annealing for each state

Points = NDArray[np.complex128]


class _Arrow(NamedTuple):
    colour: str
    chance: float
    text: str
    curve: Points


def diagram(
    parts: Parts, start: Float64s | None, title: str | None, percent: bool, threshold: float | None
) -> Picture:
    states, transitions = parts.states, parts.transitions
    if len(states) > _MAX_STATES:
        raise NgramError(
            f"a diagram is legible up to {_MAX_STATES} states. Ask for `heatmap`, or export this "
            "chain to .dot and lay it out with Graphviz"
        )
    matrix, size = transitions.matrix.toarray(), len(states)
    stops = ~np.any((matrix > 0) & ~np.eye(size, dtype=np.bool_), axis=1)
    first, flows = _traffic(matrix, stops, start)
    if threshold is None:
        threshold, shown = _choose_threshold(matrix, flows, stops)
    else:
        shown = (matrix > 0) & (matrix >= real_number("threshold", threshold, 0, 1) - 1e-12)
    if shown.sum() > _MAX_ARROWS:
        raise NgramError(f"{shown.sum()} arrows are too many to read; raise {option('threshold')}")

    names = [_wrapped(printable(label(state))) for state in states.names]
    notes, shares = [], []
    if start is not None and stops.any():  # a funnel
        reach = [start @ Hitting(transitions, each).chances for each in np.eye(size, dtype=bool)]
        shares = [chance_label(float(share), percent=True) for share in reach]
        notes.append("In each circle: the share of walks that reach it.")
    sizes = [(max(map(len, name)) * _LETTER, (len(name) + 1.5 * len(notes)) / 6) for name in names]
    radius = 0.12 + max(0.22, *(np.hypot(*each) / 2 for each in sizes))
    centres = _places(flows, first, shown, stops, radius)
    colours = [COLOURS[state % len(COLOURS)] for state in range(size)]
    arrows = []

    def add(source: int, target: int, curve: Points) -> None:
        chance = matrix[source, target]
        arrows.append(_Arrow(colours[source], chance, chance_label(chance, percent), curve))

    def clearest(state: int, preferred: complex) -> complex:
        obstacles = [np.delete(centres, state), *(arrow.curve[::4] for arrow in arrows)]
        return _clearest(centres[state], radius, np.concatenate(obstacles), preferred)

    for source, target in np.argwhere(shown & ~np.eye(size, dtype=np.bool_)).tolist():
        others = np.delete(centres, [source, target])
        curve = _arc(centres[source], centres[target], others, radius, shown[target, source])
        add(source, target, curve)
    for state in np.flatnonzero(shown.diagonal()).tolist():
        outward = centres[state] - centres.mean() if np.ptp(centres.imag) > 1e-9 else 1j
        add(state, state, _loop(centres[state], clearest(state, outward), radius))
    # Mark the likeliest start, and any others that reach the threshold.
    starts = np.zeros(size) if start is None else start
    is_marked = (starts >= threshold) | (np.arange(size) == starts.argmax())
    for state in np.flatnonzero(is_marked & (starts > 0)).tolist():
        chance = float(starts[state])
        curve = centres[state] + clearest(state, -1) * np.linspace(radius + 0.9, radius, 100)
        text = "start" if chance == 1 else f"start {chance_label(chance, percent)}"
        arrows.append(_Arrow(_START_COLOUR, chance, text, curve))

    rims = [centres + radius * 1j**turn for turn in range(4)]
    axes = _blank_axes(np.concatenate(rims + [arrow.curve for arrow in arrows]))
    # A large, airy picture is shrunk to fit a page, so its text starts larger.
    width, height, crowd = np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim()), max(len(arrows), 1)
    scale = float(np.clip(min(width / 10, np.sqrt(width * height / crowd) / 1.6), 1, 1.7))

    def write(at: complex, text: str, **style: Any) -> None:
        style = dict[str, Any](ha="center", va="center", size=10 * min(scale, 1.2)) | style
        axes.text(at.real, at.imag, text, parse_math=False, **style)

    for centre, name, colour in zip(centres, names, colours, strict=True):
        middle = centre.real, centre.imag
        axes.add_patch(Circle(middle, radius, fc=to_rgba(colour, 0.12), ec=colour, lw=1.5))
        write(centre + 0.1j * len(notes), "\n".join(name))
    for centre, name, share in zip(centres, names, shares, strict=False):
        write(centre - 0.095j * len(name), share, weight="bold")
    for arrow, spot in zip(arrows, _label_spots(arrows, scale), strict=True):
        _draw(axes, arrow, scale)
        box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": arrow.colour, "lw": 0.5}
        write(spot, arrow.text, size=8.5 * scale, bbox=box)
    total = np.count_nonzero(matrix) + np.count_nonzero(starts)
    if hidden := total - len(arrows):
        limit = chance_label(threshold, percent)
        notes.append(f"Left out: {hidden} of {total} arrows, each below {limit}.")
    if notes:
        write(0.5, " ".join(notes), transform=axes.transAxes, va="top", color="dimgrey")
    set_title(axes, title, scale)
    assert isinstance(axes.figure, Figure)
    return Picture(axes.figure)


def _wrapped(name: str) -> list[str]:
    """Break a name into short lines at spaces and after _, - or /. A word has up to 30 letters."""
    lines = [""]
    for word in re.findall(r"[-_/ ]*[^-_/ ]{1,30}[-_/ ]*", name) or [name]:
        if lines[-1] and len(lines[-1] + word.rstrip()) > 12:
            lines.append("")
        lines[-1] += word
    return [line.strip() for line in lines[:_LINES]] + ["…"] * (len(lines) > _LINES)


def _choose_threshold(matrix: Float64s, flows: Float64s, stops: Flags) -> tuple[float, Flags]:
    """Choose the lowest round threshold that leaves about two arrows a state, and those to draw.

    Some are drawn whatever their size: each state's busiest way out and in, so that none looks
    cut off, and any chance of 1% or more into one of two or three final states.
    """
    size, states = len(matrix), np.arange(len(matrix))
    moves = matrix - np.diag(matrix.diagonal())
    kept = (moves >= 0.01) & stops if 1 < stops.sum() <= 3 else np.zeros((size, size), np.bool_)
    kept[states, moves.argmax(axis=1)] = kept[flows.argmax(axis=0), states] = True
    most = max(15, 2 * size, int(np.count_nonzero(kept & (moves > 0))) + size // 2)
    for threshold in _THRESHOLDS:
        shown = (matrix > 0) & (kept | (matrix >= threshold))
        if np.count_nonzero(shown & (moves > 0)) <= most:
            break
    largest = np.max(matrix[~shown], initial=0)
    return min(each for each in _THRESHOLDS if each > largest or each == threshold), shown


def _traffic(matrix: Float64s, stops: Flags, start: Float64s | None) -> tuple[int, Float64s]:
    """Return where most walks begin, and roughly how much each step to another state is taken."""
    size = len(matrix)
    moves = matrix - np.diag(matrix.diagonal())
    if start is None or stops[start.argmax()]:  # prefer a state with no arrow into it
        start = (np.arange(size) == np.lexsort((moves.any(axis=0), stops))[0]).astype(np.float64)
    visits = np.linalg.solve(np.eye(size) - 0.999 * matrix.T, start + 0.001)
    return int(start.argmax()), visits[:, None] * moves


def _places(flows: Float64s, first: int, shown: Flags, stops: Flags, radius: float) -> Points:
    """Place the states in a row if they form a line, in a funnel if walks stop, or in a circle."""
    if (along := _line(shown, first)) is not None:
        return np.asarray((2 * radius + 1.1) * along + 0j)
    if not stops.any() or not np.any(flows[shown]):
        crowding = 0.035 * np.count_nonzero(shown) * min(1, 6 / len(flows)) ** 2
        return np.asarray((2 * radius + 1.15 + crowding) * _circle(shown))
    places = _funnel(flows * shown, first, stops)
    places *= 2 * radius + 1.25
    stretch = max(1.0, _WIDE * float(np.ptp(places.imag) / max(np.ptp(places.real), 1)))
    return np.asarray(stretch * places.real + 1j * places.imag)


def _blank_axes(points: Points) -> Axes:
    """Make axes that hold the points, at one unit to the inch."""
    low = complex(points.real.min(), points.imag.min()) - (0.5 + 0.2j)
    high = complex(points.real.max(), points.imag.max()) + (0.5 + 0.2j)
    drawing = Figure(((high - low).real, (high - low).imag))
    axes = drawing.add_axes((0, 0, 1, 1), xlim=(low.real, high.real), ylim=(low.imag, high.imag))
    axes.set_axis_off()
    return axes


def _arc(source: complex, target: complex, others: Points, radius: float, paired: bool) -> Points:
    """Return the flattest curve that, like its opposite arrow, keeps clear of the other states."""
    along = np.linspace(0, 1, 400)
    line, bow = source + (target - source) * along, 4 * along * (1 - along)
    right = -1j * (target - source) / abs(target - source)
    bulge = min(0.26, 0.1 * abs(target - source)) * right if paired else 0
    upward = right if (right.imag, right.real) > (0, 0) else -right
    for sag in np.outer(np.arange(0, 4 * radius + 2, 0.05), [1, -1]).ravel():
        both = line + bow * (sag * upward + np.array([[bulge], [-bulge]]))
        if np.all(abs(both[:, ::4, None] - others) > radius + _ROOM):
            break
    curve = both[0]
    return np.asarray(curve[(abs(curve - source) > radius) & (abs(curve - target) > radius)])


def _clearest(centre: complex, radius: float, obstacles: Points, preferred: complex) -> complex:
    """Return a direction in which there is room beside a state, near the one preferred."""
    turns = np.exp(2j * np.pi * np.arange(24) / 24)
    directions = turns * (preferred / abs(preferred) if abs(preferred) > 1e-9 else 1j)
    spots = centre + directions * (radius + 0.4)
    room = abs(spots[:, None] - obstacles).min(axis=1, initial=0.7)
    return complex(directions[np.argmax(room + 0.05 * turns.real)])


def _loop(centre: complex, outward: complex, radius: float) -> Points:
    curve = centre + outward * (radius + 0.17 - 0.3 * np.exp(2j * np.pi * np.linspace(0, 1, 400)))
    return np.asarray(curve[abs(curve - centre) > radius])


def _label_spots(arrows: list[_Arrow], scale: float) -> list[complex]:
    """Put each number on its own arrow, near the middle but clear of other arrows and numbers."""
    spots: list[complex] = []
    for arrow in arrows:
        if arrow.colour == _START_COLOUR:
            spots.append(arrow.curve[0])
            continue
        fractions = np.linspace(0.2, 0.72, 27)
        options = arrow.curve[(fractions * len(arrow.curve)).astype(int)]
        lines = np.concatenate([[99j], *(each.curve[::4] for each in arrows if each is not arrow)])
        cost = 0.3 * abs(fractions - 0.5)
        for obstacles, room, price in ((lines, 1.0, 1), (np.array([99j, *spots]), 2.0, 10)):
            apart = (options[:, None] - obstacles) / scale
            boxes = np.maximum(abs(apart.real) / 0.27, abs(apart.imag) / 0.11).min(axis=1)
            cost += price * np.maximum(room - boxes, 0)
        spots.append(options[cost.argmin()])
    return spots


def _draw(axes: Axes, arrow: _Arrow, scale: float) -> None:
    colour, tip = arrow.colour, arrow.curve[-1]
    shaft = arrow.curve[: np.flatnonzero(abs(arrow.curve - tip) > _HEAD)[-1] + 1]
    side = (tip - shaft[-1]) * 0.38j
    head = np.array([tip, shaft[-1] + side, shaft[-1] - side])
    axes.plot(shaft.real, shaft.imag, color=colour, lw=scale * (0.7 + 2 * arrow.chance))
    axes.add_patch(Polygon(np.c_[head.real, head.imag], fc=colour, lw=0))


def _line(linked: Flags, start: int) -> Float64s | None:
    """Return each state's place in a row, if each is linked only to its neighbours there."""
    distances = shortest_path(linked, directed=False, unweighted=True)
    ends = np.flatnonzero(distances.max(axis=1) == len(linked) - 1).tolist()
    # Longer branches that only lead away from the start read better as a funnel.
    is_fork = len(linked) > 3 and start not in ends and not np.triu(linked & linked.T, 1).any()
    if len(ends) != 2 or is_fork:
        return None
    leads_on = start in ends and np.delete(linked[start], start).any()
    return np.asarray(distances[start if leads_on else ends[0]])


def _circle(linked: Flags) -> Points:
    """Place the states one unit apart on a circle, in an order that keeps the arrows short."""
    size = len(linked)
    top = np.pi / 2 if size > 2 else np.pi
    radius = 1 / (2 * np.sin(np.pi / size)) if size > 1 else 0
    places = radius * np.exp(1j * (top - 2 * np.pi * np.arange(size) / size))

    def length(seats: Int64s) -> float:
        return float(abs(places[seats, None] - places[seats])[linked].sum())

    # Swap two states, or reverse a run of them, for as long as that shortens the arrows.
    seats, before = np.arange(size), np.inf
    while length(seats) < before:
        before = length(seats)
        for one, other in combinations(range(1, size), 2):
            mirrored = one + other - seats
            for moved in (seats == one) | (seats == other), (one <= seats) & (seats <= other):
                if length(np.where(moved, mirrored, seats)) < length(seats) - 1e-9:
                    seats = np.where(moved, mirrored, seats)
                    break
    return np.asarray(places[seats])


def _funnel(flows: Float64s, start: int, stops: Flags) -> Points:
    """Place the states in columns, from `start` on the left to the `stops` on the right.

    `flows` has the traffic on each arrow that is drawn. The rows are found by simulated annealing.
    """
    size, columns, both = len(flows), _columns(flows, start, stops), flows + flows.T
    tails, heads = np.nonzero(np.triu(both, 1))
    strength = np.sqrt(both[tails, heads] / both.max())
    is_bystander = (np.arange(size) != tails[:, None]) & (np.arange(size) != heads[:, None])
    above, below = np.nonzero(np.triu(columns == columns[:, None], 1))

    def layout_cost(rows: Int64s) -> float:
        """Take linked states to be joined by a straight line."""
        if np.any(np.abs(rows[above] - rows[below]) < 2):
            return math.inf
        places = columns + 1j * _ROW * rows
        lines = places[heads] - places[tails]
        lengths = np.abs(lines)
        # Every state as seen from each line: how far along it, and how far to its left.
        seen = (places - places[tails, None]) * (lines.conj() / lengths)[:, None]
        is_beside = is_bystander & (seen.real > 0) & (seen.real < lengths[:, None])
        in_the_way = np.any(is_beside & (np.abs(seen.imag) < 0.3), axis=1)
        splits = seen.imag[:, tails] * seen.imag[:, heads] < -1e-9
        crossings = np.count_nonzero(splits & splits.T) / 2
        slopes = (strength + 0.3) @ (lengths + 0.5 * np.abs(lines.imag))
        return float(in_the_way @ (1 + 3 * strength) + crossings + slopes / 2 + np.ptp(places.imag))

    rng = np.random.default_rng(0)  # the same chain always gets the same picture
    best = rows = 2 * np.arange(size)
    least = cost = layout_cost(rows)
    for heat in np.geomspace(3, 0.03, _MOVES * min(size, 16)):
        moved, (one, other), kind = rows.copy(), rng.integers(size, size=2), rng.random()
        if kind < 0.2:
            moved[[one, other]] = rows[[other, one]]
        elif kind < 0.4:  # a state and all those to its right
            moved[columns >= columns[one]] += rng.choice([-1, 1])
        else:
            moved[one] = rows[other if kind < 0.6 else one] + rng.integers(-2, 3)
        new = layout_cost(moved)
        if new < cost - heat * math.log(1 - rng.random()):
            rows, cost = moved, new
            if cost < least:
                best, least = rows, cost
    return np.asarray(columns + 1j * _ROW * best)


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
