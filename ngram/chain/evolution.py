"""Where a chain is after a given number of steps."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.sparse import csr_array, eye_array

from ngram.chain.arrays import normalised
from ngram.chain.transitions import Transitions
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Flags, Float64s

_DENSE = 3_000  # the most states for which a matrix is squared
# Costs, in the time of one sparse multiplication.
_CALL = 10_000
_DENSE_TERM = 1 / 30
_MAX_WORK = 30_000_000_000


def history(transitions: Transitions, amounts: Float64s) -> Iterator[Float64s]:
    """Yield the amounts in each state at step 0, 1, 2, ..."""
    held, total = transitions.holding(), amounts.sum()
    direct, into, spread = held.direct.T, held.into.T, held.spread.T
    while True:
        yield amounts
        relayed = spread @ (into @ amounts) if held.relays else 0.0
        amounts = np.asarray(direct @ amounts) + np.asarray(relayed)
        amounts *= total / amounts.sum()


def advance(transitions: Transitions, amounts: Float64s, steps: int) -> Float64s:
    size = transitions.size
    step = transitions.graph.nnz + size + _CALL
    if size <= _DENSE and steps * step > steps.bit_length() * (size**3 * _DENSE_TERM + _CALL):
        for square in _squares(transitions, steps):
            amounts = amounts @ square
        return amounts
    if steps * step > _MAX_WORK:
        raise NgramError(
            f"a chain this large can be followed for {_MAX_WORK // step:,} steps, not {steps:,}. "
            f"For the long run ask for `limit`, or for `hit` with no {option('within')}"
        )
    return next(islice(history(transitions, amounts), steps, None))


def hit_within(transitions: Transitions, start: Float64s, targets: Flags, steps: int) -> float:
    return min(1.0, float(advance(transitions.ending_at(targets), start, steps)[targets].sum()))


def avoid(transitions: Transitions, start: Float64s, targets: Flags, steps: int) -> float:
    """Add up what stayed out, since 1 - hit would lose a small answer."""
    if not steps:
        return 1.0
    first = advance(transitions, start, 1)
    return min(
        1.0, float(advance(transitions.ending_at(targets), first, steps - 1)[~targets].sum())
    )


def power(transitions: Transitions, steps: int) -> Transitions:
    if not steps:
        result = Transitions.plain(csr_array(eye_array(transitions.size)))
    elif transitions.size <= _DENSE and steps * transitions.graph.nnz > transitions.size**2 / 20:
        product = np.eye(transitions.size)
        for square in _squares(transitions, steps):
            product = product @ square
        result = Transitions.plain(normalised(csr_array(product)))
    else:
        result = held = transitions.holding()
        for bit in f"{steps:b}"[1:]:
            result = _tidied(result.then(result))
            result = result.then(held) if bit == "1" else result
    return result.ending_at(transitions.terminal)


def compose(first: Transitions, second: Transitions) -> Transitions:
    product = _tidied(first.holding().then(second.holding()))
    return product.ending_at(first.terminal & second.terminal)


def _tidied(transitions: Transitions) -> Transitions:
    """Spell the relays out where that is cheap, and undo the drift of the row sums."""
    if transitions.relays and transitions.size > _DENSE:
        return transitions
    return Transitions.plain(normalised(transitions.matrix))


def _squares(transitions: Transitions, steps: int) -> Iterator[Float64s]:
    """Yield the powers 1, 2, 4, ... of the matrix whose product is the power `steps`."""
    square = transitions.holding().matrix.toarray()
    while True:
        if steps & 1:
            yield square
        if not (steps := steps >> 1):
            return
        before, square = square, square @ square
        square /= square.sum(axis=1, keepdims=True)  # or the rounding would double each time
        if np.allclose(square, before, rtol=1e-14, atol=0):  # every further power is the same
            steps = 1
