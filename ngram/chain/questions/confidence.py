"""How far the answers of a fitted chain can be trusted."""

from typing import TYPE_CHECKING

from ngram.chain import fitting
from ngram.chain.arrays import Sparse, entry_rows, row_sums
from ngram.chain.questions.base import ChainBase
from ngram.chain.states import State
from ngram.errors import NgramError

if TYPE_CHECKING:
    pass


class ConfidenceQuestions(ChainBase):
    def interval(
        self, source: State, target: State, confidence: float = 0.95
    ) -> tuple[float, float]:
        """Return the Wilson interval for a transition, from the counts before any smoothing.

        >>> from ngram import Chain
        >>> chain = Chain.fit([["a", "a", "b", "a", "a", "a"]])
        >>> chain.interval("a", "b")  # doctest: +ELLIPSIS
        (0.045..., 0.699...)
        """
        row = self._counted[[self._states.index(source)]].toarray()[0]
        low, high = fitting.wilson(row[self._states.index(target)], row.sum(), confidence)
        return float(low), float(high)

    def intervals(self, confidence: float = 0.95) -> dict[tuple[State, State], tuple[float, float]]:
        """Return the Wilson interval of each transition that was seen.

        >>> from ngram import Chain
        >>> chain = Chain.fit([["a", "a", "b", "a", "a", "a"]])
        >>> chain.intervals()["a", "b"]  # doctest: +ELLIPSIS
        (0.045..., 0.699...)
        """
        counts, rows = self._counted, entry_rows(self._counted)
        low, high = fitting.wilson(counts.data, row_sums(counts)[rows], confidence)
        steps = zip(self._states.pick(rows), self._states.pick(counts.indices), strict=True)
        return dict(zip(steps, zip(low.tolist(), high.tolist(), strict=True), strict=True))

    @property
    def _counted(self) -> Sparse:
        if self._parts.counts is None:
            raise NgramError("intervals need counts; fit the chain, or read counts or a saved fit")
        return self._parts.counts
