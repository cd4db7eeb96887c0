"""The distribution over time: a line for each of the leading states."""

from itertools import islice
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ngram.chain.evolution import history
from ngram.chain.pictures.picture import COLOURS, Picture, caption, set_title
from ngram.chain.states import States, rounded
from ngram.chain.transitions import Transitions
from ngram.errors import whole_number
from ngram.runtime.arrays import Float64s

_MAX_STEPS = 10_000


class Course:
    """The leading states, and how to follow them and the sum of the rest over time."""

    def __init__(self, transitions: Transitions, start: Float64s, steps: int) -> None:
        self.steps = whole_number("steps", steps, 1, _MAX_STEPS)
        # A pass of its own, so that only the lines that are drawn are ever held.
        weight = sum(islice(history(transitions, start), self.steps + 1), np.zeros(len(start)))
        self.shown = np.zeros(len(start), np.bool_)
        self.shown[np.argsort(-weight, kind="stable")[: len(COLOURS)]] = True

    def lines(self, transitions: Transitions, start: Float64s) -> Float64s:
        rows = islice(history(transitions, start), self.steps + 1)
        if self.shown.all():
            return np.array(list(rows)).T
        return np.array([np.append(row[self.shown], row[~self.shown].sum()) for row in rows]).T


class Band(NamedTuple):
    confidence: float
    lows: Float64s
    highs: Float64s


def timeline(
    states: States, course: Course, lines: Float64s, band: Band | None, title: str | None
) -> Picture:
    drawing, steps = Figure((7, 4)), course.steps
    axes = drawing.subplots()
    names = [caption(state) for state in states.pick(np.flatnonzero(course.shown))]
    colours = list(COLOURS[: len(names)])
    for line, colour in zip(lines, colours, strict=False):
        axes.plot(line, color=colour, marker="o" if steps <= 40 else "", markersize=3.5)
    if not course.shown.all():
        axes.plot(lines[-1], color="grey", linestyle="--")
        names, colours = [*names, f"{np.sum(~course.shown):,} more"], [*colours, "grey"]
    heading = f"At step {steps:,}"
    labels = [f"{name}: {rounded(line[-1], 4)}" for name, line in zip(names, lines, strict=True)]
    if band is not None:
        heading += f", with {100 * band.confidence:g}% intervals"
        for index, (low, high) in enumerate(zip(band.lows, band.highs, strict=True)):
            axes.fill_between(range(steps + 1), low, high, color=colours[index], alpha=0.18, lw=0)
            labels[index] += f" ({rounded(low[-1], 3)} to {rounded(high[-1], 3)})"
    legend = axes.legend(
        axes.lines,
        labels,
        title=heading,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        alignment="left",
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    set_title(axes, title)
    axes.set_xlabel("Step")
    axes.set_ylabel("Probability" if np.isclose(lines[:, 0].sum(), 1) else "Expected count")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return Picture(drawing)
