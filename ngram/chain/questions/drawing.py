"""Pictures, which need the `plot` extra and import it only when asked for."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

from ngram.chain.questions.confidence import ConfidenceQuestions
from ngram.chain.states import Start
from ngram.runtime.arrays import Float64s
from ngram.runtime.seeds import Seed

if TYPE_CHECKING:
    from ngram.chain.pictures import Picture


# Transitions times steps, up to which `plot` draws a band without being asked.
_QUICK_BAND = 100_000


class PictureQuestions(ConfidenceQuestions):
    """A picture shows itself in a notebook, and has `save(path)` for .svg and .png."""

    def draw(
        self,
        *,
        title: str | None = None,
        percent: bool = False,
        threshold: float | None = None,
        start: Start = None,
    ) -> "Picture":
        """Return the state diagram, without the arrows whose chance is below `threshold`.

        The default threshold keeps it legible. `start`, or else `initial`, is marked.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> "75%" in chain.draw(title="Weather", percent=True)._repr_svg_()
        True
        """
        from ngram.chain.pictures import diagram

        begins = self._parts.initial if start is None else self._chances(start)
        return diagram(self._states, self._transitions, begins, title, percent, threshold)

    def heatmap(self, *, title: str | None = None, percent: bool = False) -> "Picture":
        """Return the matrix as a labelled grid of shades.

        >>> from ngram import Chain
        >>> Chain([[0.5, 0.5], [0.25, 0.75]]).heatmap().figure.axes[0].get_ylabel()
        'From'
        """
        from ngram.chain.pictures import heatmap

        return heatmap(self._states, self._transitions, title, percent)

    def plot(
        self,
        start: Start = None,
        steps: int = 20,
        *,
        title: str | None = None,
        interval: bool | None = None,
        confidence: float = 0.95,
        seed: Seed = 0,
    ) -> "Picture":
        """Return a picture of the distribution at each step from 0 to `steps`.

        `interval` shades each line's uncertainty. A small chain with counts has that by default.

        >>> from ngram import Chain
        >>> len(Chain([[0.5, 0.5], [0.25, 0.75]]).plot(0).figure.axes[0].lines)
        2
        """
        from ngram.chain.pictures.timeline import Band, Course, timeline

        course = Course(self._transitions, self._amounts(start), steps)

        def lines(chain: Self) -> Float64s:
            return course.lines(chain._transitions, chain._amounts(start))

        if interval is None:
            work = max(self._transitions.graph.nnz, 500) * course.steps
            interval = self._parts.counts is not None and work <= _QUICK_BAND
        band = Band(confidence, *self.uncertainty(lines, confidence, seed)) if interval else None
        return timeline(self._states, course, lines(self), band, title)

    def _repr_svg_(self) -> str | None:
        small = len(self._states) <= 12
        return self.draw()._repr_svg_() if small and find_spec("matplotlib") else None
