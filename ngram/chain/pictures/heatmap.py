"""The matrix as a grid of shades, with the numbers in it while they fit."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from ngram.chain.pictures.picture import Picture, caption, chance_label, set_title
from ngram.chain.states import States
from ngram.chain.transitions import Transitions
from ngram.errors import NgramError

MAX_STATES = 2000
_NUMBERED = 20  # the most states whose cells hold numbers
_NAMED = 100  # the most names along a side


def heatmap(states: States, transitions: Transitions, title: str | None, percent: bool) -> Picture:
    size = len(states)
    if size > MAX_STATES:
        raise NgramError(
            f"a heat map shows up to {MAX_STATES:,} states, not {size:,}; plot the distribution"
        )
    matrix = transitions.matrix.toarray()
    side = max(3, 0.62 * size) if size <= _NUMBERED else min(14, max(7, 0.17 * size))
    drawing = Figure((side, side))
    axes = drawing.add_axes((0, 0, 1, 1))
    # Shading by the square root lets small chances show beside large ones. Zeros stay white.
    shade = PowerNorm(0.5, 0, matrix.max() or 1)
    image = axes.imshow(
        np.ma.masked_equal(matrix, 0),
        cmap=colormaps["Blues"].with_extremes(bad="white"),
        norm=shade,
        interpolation="nearest",
    )
    shown = range(0, size, -(-size // _NAMED))
    names = [caption(states.names[state]) for state in shown]
    is_level = size <= _NUMBERED and max(map(len, names)) * 0.085 <= side / size
    font = 10 if size <= _NUMBERED else 8
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.set_xticks(shown, names, rotation=0 if is_level else 90, size=font, parse_math=False)
    axes.set_yticks(shown, names, size=font, parse_math=False)
    axes.set(xlabel="To", ylabel="From")
    axes.tick_params(length=0)
    axes.spines[:].set_color("lightgrey")
    if size <= _NUMBERED:
        for source, target in np.argwhere(matrix).tolist():
            chance = matrix[source, target]
            colour = "white" if shade(chance) > 0.62 else "black"
            text = chance_label(chance, percent)
            axes.text(target, source, text, ha="center", va="center", size=9, color=colour)
    else:
        bar = drawing.colorbar(image, cax=axes.inset_axes((1.03, 0.25, 0.025, 0.5)))
        bar.ax.yaxis.set_major_formatter(lambda chance, _: chance_label(chance, percent))
    set_title(axes, title)
    return Picture(drawing)
