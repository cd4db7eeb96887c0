"""Pictures, which need the `plot` extra and import it only when asked for."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from ngram.chain.questions.base import ChainBase
from ngram.chain.states import Start

if TYPE_CHECKING:
    from ngram.chain.pictures import Picture


class PictureQuestions(ChainBase):
    def draw(self) -> "Picture":
        """Return the state diagram. It shows in a notebook, and has `save(path)`."""
        from ngram.chain.pictures import diagram

        return diagram(self._states, self._transitions)

    def plot(self, start: Start = None, steps: int = 20) -> "Picture":
        """Return a picture of the distribution at each step from 0 to `steps`."""
        from ngram.chain.pictures import timeline

        return timeline(self._states, self._transitions, self._amounts(start), steps)

    def _repr_svg_(self) -> str | None:
        small = len(self._states) <= 12
        return self.draw()._repr_svg_() if small and find_spec("matplotlib") else None
