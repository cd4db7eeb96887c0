"""Where a chain is after a given number of steps, on average or in one random walk."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy.sparse import csr_array, eye_array

from ngram.chain.transitions import TINY, Transitions, normalised, pattern
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s
from ngram.runtime.jit import kernel
from ngram.runtime.seeds import accumulate_rows

_DENSE = 3_000  # the most states for which a matrix is squared
# Costs, in multiplications of a sparse product: of a call to SciPy, of one multiplication in a
# dense product, and the most that a question may take.
_CALL = 10_000
_DENSE_TERM = 1 / 30
_MAX_WORK = 30_000_000_000


def stepper(transitions: Transitions) -> Callable[[Float64s], Float64s]:
    """Return a function that moves amounts on by one step. What is in a terminal state is lost."""
    if transitions.size <= TINY:
        return transitions.dense.T.dot
    direct = transitions.direct.T
    if not transitions.relays:
        return lambda amounts: np.asarray(direct @ amounts)
    into, spread = transitions.into.T, transitions.spread.T
    return lambda amounts: np.asarray(direct @ amounts + spread @ (into @ amounts))


def history(transitions: Transitions, amounts: Float64s) -> Iterator[Float64s]:
    """Yield the amounts in each state at step 0, 1, 2, ..."""
    step, ended, total = stepper(transitions), np.flatnonzero(transitions.terminal), amounts.sum()
    while True:
        yield amounts
        kept, amounts = amounts[ended], step(amounts)
        amounts[ended] += kept
        amounts *= total / amounts.sum()


def _is_squared(transitions: Transitions, steps: int) -> bool:
    """Whether squaring the matrix is cheaper than stepping. Refuses if both cost too much."""
    size = transitions.size
    squaring = steps.bit_length() * (size**3 * _DENSE_TERM + 3 * _CALL)
    if size <= _DENSE and steps * _step_cost(transitions) > squaring:
        return True
    _check_steps(transitions, steps)
    return False


def _step_cost(transitions: Transitions) -> int:
    return transitions.graph.nnz + transitions.size + _CALL


def _check_steps(transitions: Transitions, steps: int) -> None:
    if steps > (most := _MAX_WORK // _step_cost(transitions)):
        raise NgramError(
            f"this chain can be followed for {most:,} steps, not {steps:,}. "
            f"For the long run ask for `limit`, or for `hit` with no {option('within')}"
        )


def advance(transitions: Transitions, amounts: Float64s, steps: int) -> Float64s:
    if not _is_squared(transitions, steps):
        return next(islice(history(transitions, amounts), steps, None))
    for square in _powers(transitions, steps):
        amounts = amounts @ square
    return amounts


def arrivals(transitions: Transitions, start: Float64s, targets: Flags, steps: int) -> Float64s:
    """Return the chance of being in the targets for the first time at each step from 0."""
    _check_steps(transitions, steps)
    step, chances, amounts = stepper(transitions), np.zeros(steps + 1), start.copy()
    where = np.flatnonzero(targets)
    for time in range(steps + 1):
        chances[time] = amounts[where].sum()
        amounts[where] = 0
        amounts = step(amounts)
    return chances


def visits_within(
    transitions: Transitions, start: Float64s, steps: int, discount: float
) -> Float64s:
    """Return the expected visits to each state up to `steps`, each times discount ** step."""
    before = np.zeros(len(start))  # the same up to `steps - 1`, with terminal states holding
    if _is_squared(transitions, steps):
        block, squares = start, _squares(transitions)
        for bit in range(steps.bit_length()):  # `block` covers the first 2 ** bit steps
            square, factor = next(squares), discount ** (1 << bit)
            if steps >> bit & 1:
                before = block + factor * (before @ square)
            block = block + factor * (block @ square)
    else:
        for time, amounts in enumerate(islice(history(transitions, start), steps)):
            before += discount**time * amounts
    # Taking the last step apart counts a terminal state once, on arrival.
    return start + discount * stepper(transitions)(before)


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
        for square in _powers(transitions, steps):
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


def _squares(transitions: Transitions) -> Iterator[Float64s]:
    """Yield the powers 1, 2, 4, ... of the matrix."""
    square = transitions.matrix.toarray() + np.diag(transitions.terminal)
    while True:
        yield square
        square = square @ square
        square /= square.sum(axis=1, keepdims=True)  # or the rounding would double each time


def _powers(transitions: Transitions, steps: int) -> Iterator[Float64s]:
    """Yield those of the squares whose product is the power `steps`."""
    before = None
    for bit, square in zip(range(steps.bit_length()), _squares(transitions), strict=False):
        has_settled = before is not None and np.all(np.abs(square - before) <= 1e-14 * before)
        if has_settled or steps >> bit & 1:
            yield square
        if has_settled:  # every further power is the same
            return
        before = square


class Simulator:
    """Random walks. NumPy draws the random numbers, and a kernel follows them."""

    def __init__(self, transitions: Transitions) -> None:
        self._size, self._draws = transitions.size, 2 if transitions.relays else 1
        self._starts, self._columns = pattern(transitions.graph)
        self._running = transitions.graph.data.copy()
        accumulate_rows(self._starts, self._running)

    def walk(self, start: Float64s, length: int, rng: np.random.Generator) -> Int32s:
        """Return `length` states, or fewer if the walk comes to a terminal one."""
        path = np.empty(length, np.int32)
        path[0] = rng.choice(self._size, p=start)
        draws = rng.random((length - 1) * self._draws)
        return path[: _follow(self._starts, self._columns, self._running, self._size, draws, path)]


@kernel
def _follow(
    starts: Int64s, columns: Int32s, running: Float64s, size: int, draws: Float64s, path: Int32s
) -> int:
    node, length = path[0], 1
    for draw in draws:
        low, high = starts[node], starts[node + 1] - 1
        if length == len(path) or high < low:
            break
        draw *= running[high]
        while low < high:
            middle = (low + high) >> 1
            if running[middle] > draw:
                high = middle
            else:
                low = middle + 1
        node = columns[low]
        if node < size:  # a relay takes a draw but no step
            path[length] = node
            length += 1
    return length
