"""The distribution over time: a line for each of the leading states."""

from itertools import islice

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ngram.chain.evolution import history
from ngram.chain.pictures.picture import COLOURS, Picture, caption
from ngram.chain.states import States, rounded
from ngram.chain.transitions import Transitions
from ngram.errors import whole_number
from ngram.runtime.arrays import Float64s

_MAX_STEPS = 10_000


def timeline(states: States, transitions: Transitions, start: Float64s, steps: int) -> Picture:
    steps = whole_number("steps", steps, 1, _MAX_STEPS)
    # Two passes, so that only the lines that are drawn are ever held.
    weight = sum(islice(history(transitions, start), steps + 1), np.zeros(len(states)))
    shown = np.zeros(len(states), np.bool_)
    shown[np.argsort(-weight, kind="stable")[: len(COLOURS)]] = True
    rows = islice(history(transitions, start), steps + 1)
    *lines, rest = np.array([[*row[shown], row[~shown].sum()] for row in rows]).T

    drawing = Figure((7, 4))
    axes = drawing.subplots()
    names = [caption(state) for state in states.pick(np.flatnonzero(shown))]
    for line, colour in zip(lines, COLOURS, strict=False):
        axes.plot(line, color=colour, marker="o" if steps <= 40 else "", markersize=3.5)
    if not shown.all():
        axes.plot(rest, color="grey", linestyle="--")
        names, lines = [*names, f"{np.sum(~shown):,} more"], [*lines, rest]
    legend = axes.legend(
        axes.lines,
        [f"{name}: {rounded(line[-1], 4)}" for name, line in zip(names, lines, strict=True)],
        title=f"At step {steps:,}",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        alignment="left",
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set_xlabel("Step")
    axes.set_ylabel("Probability" if np.isclose(start.sum(), 1) else "Expected count")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return Picture(drawing)
