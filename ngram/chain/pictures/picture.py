"""`Picture`, which saves a figure, and three charts: a heat map, lines over time, and bars."""

import io
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ngram.chain.building import Parts
from ngram.chain.evolution import history
from ngram.chain.results import rounded
from ngram.chain.states import Start, label
from ngram.chain.uncertainty import bounds
from ngram.errors import NgramError, one_of, whole_number
from ngram.io.atomic import atomic_write
from ngram.io.escapes import printable
from ngram.io.files import StrPath
from ngram.runtime.arrays import Float64s
from ngram.runtime.randomness import Seed

# Okabe and Ito's colours, which people with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
_LONGEST = 40
_MAX_STATES = 2000
_NUMBERED = 20  # the most states whose cells hold numbers
_NAMED = 100  # the most names along a side
_MAX_STEPS = 10_000
_QUICK_BAND = 100_000  # the most transitions times steps that get intervals by default
_BARS = 15


class Picture:
    """Shows itself in a notebook. `figure` is the Matplotlib figure, for those who want more."""

    def __init__(self, figure: Figure) -> None:
        self.figure = figure

    def save(self, path: StrPath) -> None:
        """Write an .svg or a .png file."""
        kind = one_of(f"the extension of {path}", Path(path).suffix.lower(), (".svg", ".png"))
        data = self._render(kind[1:])
        with atomic_write(path) as file:
            file.write(data)

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

    def _render(self, kind: str) -> bytes:
        buffer = io.BytesIO()
        # SVG keeps text as text, so the viewer's fonts draw what Matplotlib's own lack.
        settings = rc_context({"svg.fonttype": "none", "svg.hashsalt": "ngram"})
        with settings, warnings.catch_warnings():
            if kind == "svg":
                warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(
                buffer, format=kind, dpi=150, bbox_inches="tight", metadata={"Date": None}
            )
        return buffer.getvalue()


def _caption(state: object) -> str:
    """Return a state's name on one line of printable characters, with a long middle cut out."""
    text, half = printable(label(state)), _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[: half - 1]}…{text[-half:]}"


def chance_label(chance: float, percent: bool) -> str:
    """Round to what a picture needs: 0.925, 0.075 and 0.009, or 92.5%, 7.5% and 0.9%."""
    text = rounded(chance, 3 if chance >= 0.1 else 2)
    return f"{float(text) * 100:.10g}%" if percent else text


def set_title(axes: Axes, title: str | None, scale: float = 1, across: float = 0.5) -> None:
    if title:
        text = "\n".join(map(printable, title.split("\n")))
        axes.set_title(text, size=14 * scale, weight="bold", pad=12, x=across, parse_math=False)


def heatmap(parts: Parts, title: str | None, percent: bool) -> Picture:
    size = len(parts.states)
    if size > _MAX_STATES:
        raise NgramError(f"a heat map shows up to {_MAX_STATES:,} states; plot the distribution")
    matrix = parts.transitions.matrix.toarray()
    side = max(3, 0.62 * size) if size <= _NUMBERED else min(14, max(7, 0.17 * size))
    drawing = Figure((side, side))
    axes = drawing.add_axes((0, 0, 1, 1))
    # Shading by the square root lets small chances show beside large ones. Zeros stay white.
    shade = PowerNorm(0.5, 0, matrix.max() or 1)
    colours, cells = colormaps["Blues"].with_extremes(bad="white"), np.ma.masked_equal(matrix, 0)
    image = axes.imshow(cells, cmap=colours, norm=shade, interpolation="nearest")
    shown = range(0, size, -(-size // _NAMED))
    names = [_caption(parts.states.names[state]) for state in shown]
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


def timeline(
    parts: Parts,
    start: Start,
    steps: int,
    title: str | None,
    interval: bool | None,
    confidence: float,
    seed: Seed,
) -> Picture:
    """Draw a line over time for each of the likeliest states, and one for the rest."""
    steps = whole_number("steps", steps, 1, _MAX_STEPS)

    def distributions(chain: Parts) -> Iterator[Float64s]:
        return islice(history(chain.transitions, chain.amounts(start)), steps + 1)

    # Choosing in a separate pass means that only the lines to be drawn are ever stored.
    shown = np.zeros(len(parts.states), np.bool_)
    shown[np.argsort(-sum(distributions(parts)), kind="stable")[: len(COLOURS)]] = True

    def lines_of(chain: Parts) -> Float64s:
        if shown.all():
            return np.array(list(distributions(chain))).T
        return np.array([[*row[shown], row[~shown].sum()] for row in distributions(chain)]).T

    lines, drawing = lines_of(parts), Figure((7, 4))
    axes = drawing.subplots()
    names = [_caption(state) for state in parts.states.marked(shown)]
    colours = list(COLOURS[: len(names)])
    for line, colour in zip(lines, colours, strict=False):
        axes.plot(line, color=colour, marker="o" if steps <= 40 else "", markersize=3.5)
    if not shown.all():
        axes.plot(lines[-1], color="grey", linestyle="--")
        names, colours = [*names, f"{np.sum(~shown):,} more"], [*colours, "grey"]
    heading = f"At step {steps:,}"
    labels = [f"{name}: {rounded(line[-1], 4)}" for name, line in zip(names, lines, strict=True)]
    is_quick = max(parts.transitions.graph.nnz, 500) * steps <= _QUICK_BAND
    if interval or (interval is None and parts.counts is not None and is_quick):
        lows, highs = bounds(parts, lines_of, confidence, seed, draws=1000)
        heading += f", with {100 * confidence:g}% intervals"
        for index, (low, high) in enumerate(zip(lows, highs, strict=True)):
            axes.fill_between(range(steps + 1), low, high, color=colours[index], alpha=0.18, lw=0)
            labels[index] += f" ({rounded(low[-1], 3)} to {rounded(high[-1], 3)})"
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}
    legend = axes.legend(axes.lines, labels, title=heading, frameon=False, **beside)
    for text in legend.get_texts():
        text.set_parse_math(False)
    set_title(axes, title)
    axes.set_xlabel("Step")
    axes.set_ylabel("Probability" if np.isclose(lines[:, 0].sum(), 1) else "Expected count")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return Picture(drawing)


def bars(
    names: list[str], values: dict[str, Float64s], confidence: float, title: str | None
) -> Picture:
    """Draw a panel for each field. It has a row of numbers, and perhaps their lows and highs."""
    shown = np.arange(min(len(names), _BARS))
    drawing = Figure((4.5 * len(values), 1 + 0.4 * len(shown)))
    panels = drawing.subplots(1, len(values), sharey=True, squeeze=False)[0]
    for axes, colour, (field, rows) in zip(panels, COLOURS, values.items(), strict=False):
        lengths, ends, level = rows[0, shown], rows[-1, shown], ""
        axes.barh(shown, lengths, 0.65, color=colour, alpha=0.75)
        if len(rows) > 1:
            errors, level = (
                abs(rows[1:, shown] - lengths),
                f", with {100 * confidence:g}% intervals",
            )
            axes.errorbar(lengths, shown, xerr=errors, fmt="none", color="black", capsize=3)
        for place, end, length in zip(shown, ends, lengths, strict=True):
            axes.text(end, place, f"  {rounded(length, 3)}", va="center")
        axes.set_xlabel(field.capitalize() + level)
        axes.set_xlim(0, 1.2 * ends.max())
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(lambda number, _: rounded(number, 3))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(shown, map(_caption, names[:_BARS]), parse_math=False)
    panels[0].set_ylabel(f"The first {_BARS} of {len(names):,}" if len(names) > _BARS else "")
    panels[0].invert_yaxis()
    set_title(panels[0], title, across=len(values) * 0.55)
    return Picture(drawing)
