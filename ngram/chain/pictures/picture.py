"""A finished figure, and how it is saved and shown."""

import io
import warnings
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ngram.chain.results import rounded
from ngram.chain.states import label
from ngram.errors import one_of
from ngram.io.atomic import atomic_write
from ngram.io.escapes import printable
from ngram.io.files import StrPath

# Okabe and Ito's colours, which people with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
_LONGEST = 40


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
        with (
            rc_context({"svg.fonttype": "none", "svg.hashsalt": "ngram"}),
            warnings.catch_warnings(),
        ):
            if kind == "svg":
                warnings.filterwarnings("ignore", "Glyph .* missing")
            self.figure.savefig(
                buffer, format=kind, dpi=150, bbox_inches="tight", metadata={"Date": None}
            )
        return buffer.getvalue()


def caption(state: object) -> str:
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
