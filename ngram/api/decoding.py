"""A model's methods for decoders that extend many hypotheses at once."""

import numpy as np
from numpy.typing import ArrayLike

from ngram.api.base import ModelBase
from ngram.errors import NgramError, option
from ngram.generation.predictor import checked_state
from ngram.runtime.arrays import Float32s, Float64s, Int64s
from ngram.tokens.vocabulary import UNSEEN


class DecodingMethods(ModelBase):
    def next_logprobs(self, states: ArrayLike, *, out: Float32s | None = None) -> Float32s:
        """The log-probability of each word of the vocabulary: a float32 row for each state.

        `out` is an array to fill in place of a new one.

        >>> logprobs = model.next_logprobs([model.start("The keeper"), model.start()])
        >>> model.vocabulary[logprobs[0].argmax()]
        'looked'
        """
        predictor, given = self._predictor, self._checked_states(states)
        shape = len(given), len(predictor.vocabulary)
        if out is None:
            out = np.empty(shape, np.float32)
        elif not (
            isinstance(out, np.ndarray)
            and out.shape == shape
            and out.dtype == np.float32
            and out.flags.carray
        ):
            raise NgramError(f"{option('out')} must be a contiguous float32 array of shape {shape}")
        predictor.fill_logprobs(given, out)
        return out

    def advance(self, states: ArrayLike, columns: ArrayLike) -> tuple[Float64s, Int64s]:
        """`step` for many states: each one's log-probability of its column, and the next states.

        A column is a place in the vocabulary, or -1 for an unknown word.

        >>> logprobs, states = model.advance([model.start("The")], [model.vocabulary.index("sea")])
        >>> states.tolist() == [model.start("The sea")]
        True
        """
        predictor, moved = self._predictor, self._checked_states(states)
        vocabulary, logprobs = predictor.vocabulary, np.empty(len(moved))
        remedy = "give places in the vocabulary, or -1 for an unknown word"
        words = _whole_numbers("columns", columns, range(UNSEEN, len(vocabulary)), remedy)
        if len(words) != len(moved):
            raise NgramError(f"give a column for each state, not {len(words)} for {len(moved)}")
        predictor.advance_all(moved, words, logprobs)
        return logprobs, moved

    def _checked_states(self, states: ArrayLike) -> Int64s:
        predictor = self._unchecked
        allowed = range(predictor.state_count)
        if allowed.stop > 2**63:  # some models' states need Python's integers
            listed = np.array(states, object, ndmin=1)
            return np.array([checked_state(predictor, state) for state in listed], object)
        return _whole_numbers("states", states, allowed, "get them from start() and advance()")


def _whole_numbers(name: str, values: ArrayLike, allowed: range, remedy: str) -> Int64s:
    """A copy of the values, which no other thread can change once they have been checked."""
    try:
        given = np.array(values)
    except ValueError:  # rows of unequal length
        given = np.array(None)
    if given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
        raise NgramError(f"{option(name)} must be a flat list or array of whole numbers; {remedy}")
    for extreme in (int(given.min()), int(given.max())) if len(given) else ():
        if extreme not in allowed:
            raise NgramError(f"{extreme} is not among this model's {name}; {remedy}")
    return given.astype(np.int64, copy=False)
