"""Following a chain for a finite number of steps.

Distributions and powers come first. They take one step at a time, or square the matrix where that
is cheaper. Then come random walks, and the likeliest paths to a target.
"""

import heapq
from collections.abc import Iterator
from functools import reduce
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack, vstack

from ngram.chain.transitions import (
    Arrays,
    Indices,
    Transitions,
    arrays,
    from_entries,
    normalised,
    product,
    transposed,
    with_values,
)
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Flags, Float64s, Int32s
from ngram.runtime.jit import kernel
from ngram.runtime.randomness import accumulate_rows

_DENSE = 3_000  # the most states for which a matrix is squared
# Costs are measured in multiplications of a sparse product.
_CALL = 10_000  # one call to SciPy
_DENSE_TERM = 1 / 30  # one multiplication of a dense product
_MAX_WORK = 30_000_000_000  # the most that a question may take

_Tree = tuple[Float64s, Indices]  # of shortest paths: the cost from each state, and the next state


def history(transitions: Transitions, amounts: Float64s) -> Iterator[Float64s]:
    """Yield the amounts in each state at step 0, 1, 2, ... A terminal state keeps what arrives."""
    step = transitions.stepper()
    ended, total = np.flatnonzero(transitions.terminal), amounts.sum()
    while True:
        yield amounts
        kept, amounts = amounts[ended], step(amounts)
        amounts[ended] += kept
        amounts *= total / amounts.sum()


def _should_square(transitions: Transitions, steps: int) -> bool:
    """Whether squaring the matrix is cheaper than stepping. Refuses if both cost too much."""
    size = transitions.size
    squaring = steps.bit_length() * (size**3 * _DENSE_TERM + 3 * _CALL)
    if size <= _DENSE and steps * (transitions.graph.nnz + size + _CALL) > squaring:
        return True
    _check_steps(transitions, steps)
    return False


def _check_steps(transitions: Transitions, steps: int) -> None:
    if steps > (most := _MAX_WORK // (transitions.graph.nnz + transitions.size + _CALL)):
        raise NgramError(
            f"this chain can be followed for {most:,} steps, not {steps:,}. "
            f"For the long run ask for `limit`, or for `hit` with no {option('within')}"
        )


def advance(transitions: Transitions, amounts: Float64s, steps: int) -> Float64s:
    if not _should_square(transitions, steps):
        return next(islice(history(transitions, amounts), steps, None))
    for square in _powers(transitions, steps):
        amounts = amounts @ square
    return amounts


def arrivals(transitions: Transitions, start: Float64s, targets: Flags, steps: int) -> Float64s:
    """Return the chance of being in the targets for the first time at each step from 0."""
    _check_steps(transitions, steps)
    step, chances, amounts = transitions.stepper(), np.zeros(steps + 1), start.copy()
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
    if _should_square(transitions, steps):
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
    return start + discount * transitions.stepper()(before)


def avoid(transitions: Transitions, start: Float64s, targets: Flags, steps: int) -> float:
    """Sum the chance that is still outside the targets, as 1 - hit would round a small one to 0."""
    if not steps:
        return 1.0
    last = advance(transitions.ending_at(targets), advance(transitions, start, 1), steps - 1)
    return min(1.0, float(last[~targets].sum()))


def power(transitions: Transitions, steps: int) -> Transitions:
    size = transitions.size
    if size <= _DENSE and steps * transitions.graph.nnz > size**2 / 20:
        result = Transitions(normalised(csr_array(reduce(np.matmul, _powers(transitions, steps)))))
    else:
        result = transitions if steps else Transitions(csr_array(eye_array(size)))
        for bit in f"{steps:b}"[1:]:
            result = compose(result, result)
            result = compose(result, transitions) if bit == "1" else result
    return result.ending_at(transitions.terminal)


def compose(first: Transitions, second: Transitions) -> Transitions:
    """Return one step of `first` followed by one of `second`."""
    direct, into, spread = first.with_absorbing().blocks
    next_direct, next_into, next_spread = second.with_absorbing().blocks
    # The relays of the first step now lead to where a walk is after the second.
    onward = product(spread, next_direct) + product(product(spread, next_into), next_spread)
    both = Transitions.from_blocks(
        product(direct, next_direct),
        hstack([into, product(direct, next_into)], format="csr"),
        vstack([onward, next_spread], format="csr"),
    )
    if both.size <= _DENSE or not both.relays:  # only a large matrix needs its relays
        both = Transitions(normalised(both.matrix))
    return both.ending_at(first.terminal & second.terminal)


def _squares(transitions: Transitions) -> Iterator[Float64s]:
    """Yield the powers 1, 2, 4, ... of the matrix."""
    square = transitions.matrix.toarray() + np.diag(transitions.terminal)
    while True:
        yield square
        square = square @ square
        square /= square.sum(axis=1, keepdims=True)  # or rounding errors double each time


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


def running_sums(transitions: Transitions) -> Arrays:
    """Return the graph with each row accumulated, so that a random number can be looked up."""
    starts, columns, values = arrays(transitions.graph.copy())
    accumulate_rows(starts, values)
    return starts, columns, values


def walk(sums: Arrays, start: Float64s, length: int, rng: np.random.Generator) -> Int32s:
    """Return `length` random states, or fewer if the walk comes to a terminal one."""
    path, has_relays = np.empty(length, np.int32), len(sums[0]) > len(start) + 1
    path[0] = rng.choice(len(start), p=start)
    draws = rng.random((length - 1) * (2 if has_relays else 1))
    return path[: _follow(sums, len(start), draws, path)]


@kernel
def _follow(sums: Arrays, size: int, draws: Float64s, path: Int32s) -> int:
    starts, columns, running = sums
    node, length = path[0], 1
    for draw in draws:
        low, high = starts[node], starts[node + 1] - 1
        if length == len(path) or high < low:
            break
        node = columns[low + np.searchsorted(running[low:high], draw * running[high], "right")]
        if node < size:  # a relay takes a draw but no step
            path[length] = node
            length += 1
    return length


class _Branch(NamedTuple):
    """The paths that begin with `path[:length]` and do not go on to one of `barred`."""

    cost: float  # of the best of them, or a lower bound
    number: int  # breaks ties, oldest first
    path: list[int]
    length: int
    spent: float  # the cost of `path[:length]`
    barred: tuple[int, ...]
    is_solved: bool = False  # whether `path` is the best of them


def likeliest_paths(transitions: Transitions, start: int, targets: Flags) -> Iterator[list[int]]:
    """Yield the paths that repeat no state and end at their first target, likeliest first.

    This is Yen's k-shortest-paths algorithm, on costs of -log P. SciPy's searches the graph from
    every state of every path. Here a branch is queued under a lower bound, and is searched only
    when it comes to the front.
    """
    from scipy.sparse.csgraph import dijkstra

    if targets[start]:
        yield [start]
        return
    (listed, floor), goals = transitions.over_floor(), np.flatnonzero(targets)
    states = np.arange(size := transitions.size)
    # Of the steps at a row's floor, a shortest path needs only one straight to a target.
    jumps = from_entries(states, np.full(size, goals[0]), floor, size)
    backward = transposed(listed.maximum(jumps))
    lengths = np.maximum(-np.log(backward.data), 1e-300)  # a zero would be no edge

    def search(used: Flags) -> _Tree:
        graph = with_values(backward, lengths * ~used[backward.indices])
        return dijkstra(graph, indices=goals, min_only=True, return_predecessors=True)[:2]

    def best_step(
        state: int, used: Flags, barred: tuple[int, ...], tree: _Tree
    ) -> tuple[float, int]:
        row = slice(*listed.indptr[state : state + 2])
        options, chances = listed.indices[row], listed.data[row]
        if floor[state]:
            options, chances = np.r_[options, states], np.r_[chances, np.full(size, floor[state])]
        costs = tree[0][options] - np.log(chances)
        costs[used[options]] = np.inf
        for other in barred:
            costs[options == other] = np.inf
        return (costs.min(), int(options[costs.argmin()])) if len(costs) else (np.inf, -1)

    def best_tail(branch: _Branch, used: Flags, tree: _Tree) -> tuple[float, list[int]]:
        cost, state = best_step(branch.path[branch.length - 1], used, branch.barred, tree)
        tail = []
        while cost < np.inf and state >= 0:
            tail.append(state)
            state = int(tree[1][state])
        return branch.spent + cost, tail

    tree, numbers = search(np.zeros(size, np.bool_)), count()
    branches = [_Branch(0.0, next(numbers), [start], 1, 0.0, ())]
    while branches:
        _, _, path, length, spent, barred, is_solved = branch = heapq.heappop(branches)
        used = np.zeros(size, np.bool_)
        used[path[:length]] = True
        if not is_solved:
            cost, tail = best_tail(branch, used, tree)
            if used[tail].any():
                cost, tail = best_tail(branch, used, search(used))
            if tail:
                solved = branch._replace(cost=cost, path=path[:length] + tail, is_solved=True)
                heapq.heappush(branches, solved)
            continue
        yield path
        costs = -np.log(transitions.at(np.array(path[:-1]), np.array(path[1:])))
        for fork in range(length, len(path)):
            barred = (*barred, path[fork])
            if (bound := spent + best_step(path[fork - 1], used, barred, tree)[0]) < np.inf:
                heapq.heappush(branches, _Branch(bound, next(numbers), path, fork, spent, barred))
            spent, barred, used[path[fork]] = spent + costs[fork - 1], (), True
