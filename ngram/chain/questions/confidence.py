"""How far the answers of a fitted chain can be trusted."""

from collections.abc import Callable, Mapping
from typing import Any, Self, overload

import numpy as np
from scipy.sparse import csr_array

from ngram.chain import uncertainty
from ngram.chain.arrays import MAX_ENTRIES, Sparse, entry_rows, row_sums
from ngram.chain.questions.base import ChainBase
from ngram.chain.states import State, StateValues
from ngram.errors import NgramError, option, whole_number
from ngram.runtime.arrays import Float64s
from ngram.runtime.seeds import Seed, generator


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
        row = self._counted()[[self._states.index(source)]].toarray()[0]
        low, high = uncertainty.wilson(row[self._states.index(target)], row.sum(), confidence)
        return float(low), float(high)

    def intervals(self, confidence: float = 0.95) -> dict[tuple[State, State], tuple[float, float]]:
        """Return the Wilson interval of each transition that was seen.

        >>> from ngram import Chain
        >>> chain = Chain.fit([["a", "a", "b", "a", "a", "a"]])
        >>> chain.intervals()["a", "b"]  # doctest: +ELLIPSIS
        (0.045..., 0.699...)
        """
        counts = self._counted()
        rows = entry_rows(counts)
        low, high = uncertainty.wilson(counts.data, row_sums(counts)[rows], confidence)
        steps = zip(self._states.pick(rows), self._states.pick(counts.indices), strict=True)
        return dict(zip(steps, zip(low.tolist(), high.tolist(), strict=True), strict=True))

    @overload
    def uncertainty(
        self,
        question: Callable[[Self], float],
        confidence: float = ...,
        seed: Seed = ...,
        draws: int = ...,
    ) -> tuple[float, float]: ...

    @overload
    def uncertainty(
        self,
        question: Callable[[Self], Any],
        confidence: float = ...,
        seed: Seed = ...,
        draws: int = ...,
    ) -> tuple[Any, Any]: ...

    def uncertainty(
        self,
        question: Callable[[Self], Any],
        confidence: float = 0.95,
        seed: Seed = None,
        draws: int = 1000,
    ) -> tuple[Any, Any]:
        """Return (low, high) for any answer, by asking `draws` chains that also fit the counts.

        The question returns a number, an array or a mapping to numbers. So does each bound.

        >>> from ngram import Chain
        >>> chain = Chain.from_edges([("up", "up", 90), ("up", "down", 10), ("down", "up", 10)])
        >>> low, high = chain.uncertainty(lambda c: c.passage("up", "down"), seed=1)
        >>> 5 < low < 10 < high < 25
        True
        """
        self._counted()
        if not callable(question):
            raise NgramError("the question must be a function, such as lambda c: c.stationary()")
        answer = question(self)
        low, high = uncertainty.bounds(
            self._parts,
            _numbers(answer, answer),
            lambda parts: _numbers(question(self._of(parts)), answer),
            uncertainty.tail(confidence),
            whole_number("draws", draws, 20, 1_000_000),
            generator(seed),
        )
        return _shaped(low, answer), _shaped(high, answer)

    def _seen_chances(self) -> list[float]:
        """Return the probability of each transition in `intervals`, all in one look-up."""
        counts = self._counted()
        return list(self._transitions.at(entry_rows(counts), counts.indices).tolist())

    def _counted(self) -> Sparse:
        if self._parts.counts is None:
            raise NgramError(
                f"intervals need counts; fit the chain, or read a saved fit or {option('counts')}"
            )
        return self._parts.counts


def _numbers(answer: Any, like: Any) -> Float64s:
    """Flatten an answer, taking a mapping's values in the order of `like`."""
    if isinstance(answer, Mapping) and not isinstance(answer, StateValues):
        answer = [answer[key] for key in like]
    if isinstance(answer, csr_array):
        if answer.shape[0] * answer.shape[1] > MAX_ENTRIES:
            raise NgramError("the matrix is too large for that; ask for `intervals`")
        answer = answer.toarray()
    try:
        if answer is not None:
            return np.asarray(answer, np.float64).ravel()
    except (TypeError, ValueError):
        pass
    raise NgramError("the question must return a number, an array or a mapping to numbers")


def _shaped(numbers: Float64s, like: Any) -> Any:
    if isinstance(like, StateValues):
        return like.with_values(numbers)
    if isinstance(like, Mapping):
        return dict(zip(like, numbers.tolist(), strict=True))
    if hasattr(like, "iloc"):  # pandas keeps its labels
        labelled = like.astype(float)
        labelled.iloc[:] = numbers.reshape(like.shape)
        return labelled
    return numbers.reshape(np.shape(like)) if np.ndim(like) else float(numbers[0])
