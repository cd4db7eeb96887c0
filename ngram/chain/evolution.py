"""Following a chain for a finite number of steps.

Distributions and powers come first. They take one step at a time, or square the matrix where that
is cheaper. Then come random walks, and the likeliest paths to a target.
"""

import heapq
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from ngram.chain.transitions import TINY, Indices, Transitions, entry_rows, normalised, pattern
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s
from ngram.runtime.jit import kernel
from ngram.runtime.randomness import accumulate_rows

_DENSE = 3_000  # the most states for which a matrix is squared
# Costs are measured in multiplications of a sparse product.
_CALL = 10_000  # one call to SciPy
_DENSE_TERM = 1 / 30  # one multiplication of a dense product
_MAX_WORK = 30_000_000_000  # the most that a question may take


def _stepper(transitions: Transitions) -> Callable[[Float64s], Float64s]:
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
    step, ended, total = _stepper(transitions), np.flatnonzero(transitions.terminal), amounts.sum()
    while True:
        yield amounts
        kept, amounts = amounts[ended], step(amounts)
        amounts[ended] += kept
        amounts *= total / amounts.sum()


def _should_square(transitions: Transitions, steps: int) -> bool:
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
    if not _should_square(transitions, steps):
        return next(islice(history(transitions, amounts), steps, None))
    for square in _powers(transitions, steps):
        amounts = amounts @ square
    return amounts


def arrivals(transitions: Transitions, start: Float64s, targets: Flags, steps: int) -> Float64s:
    """Return the chance of being in the targets for the first time at each step from 0."""
    _check_steps(transitions, steps)
    step, chances, amounts = _stepper(transitions), np.zeros(steps + 1), start.copy()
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
    return start + discount * _stepper(transitions)(before)


def avoid(transitions: Transitions, start: Float64s, targets: Flags, steps: int) -> float:
    """Sum the chance that is still outside the targets, as 1 - hit would round a small one to 0."""
    if not steps:
        return 1.0
    last = advance(transitions.ending_at(targets), advance(transitions, start, 1), steps - 1)
    return min(1.0, float(last[~targets].sum()))


def power(transitions: Transitions, steps: int) -> Transitions:
    if not steps:
        result = Transitions.plain(csr_array(eye_array(transitions.size)))
    elif transitions.size <= _DENSE and steps * transitions.graph.nnz > transitions.size**2 / 20:
        product = np.eye(transitions.size)
        for square in _powers(transitions, steps):
            product = product @ square
        result = Transitions.plain(normalised(csr_array(product)))
    else:
        result = held = transitions.with_absorbing()
        for bit in f"{steps:b}"[1:]:
            result = _renormalised(result.then(result))
            result = result.then(held) if bit == "1" else result
    return result.ending_at(transitions.terminal)


def compose(first: Transitions, second: Transitions) -> Transitions:
    product = _renormalised(first.with_absorbing().then(second.with_absorbing()))
    return product.ending_at(first.terminal & second.terminal)


def _renormalised(transitions: Transitions) -> Transitions:
    """Multiply the relays into the matrix if it is small, and make the rows sum to 1 again."""
    if transitions.relays and transitions.size > _DENSE:
        return transitions
    return Transitions.plain(normalised(transitions.matrix))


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
        node = columns[low + np.searchsorted(running[low:high], draw * running[high], "right")]
        if node < size:  # a relay takes a draw but no step
            path[length] = node
            length += 1
    return length


class _Tree(NamedTuple):
    """The shortest-path tree to the targets: each node's cost, and its next node."""

    cost: Float64s
    onward: Indices


class _Branch(NamedTuple):
    """The paths that begin with `path[:length]` and do not go on to one of `barred`."""

    cost: float  # of the best of them; a lower bound until `tail` is known
    number: int  # breaks ties, oldest first
    path: list[int]
    length: int
    spent: float  # the cost of `path[:length]`
    barred: tuple[int, ...]
    tail: list[int] | None


def likeliest_paths(transitions: Transitions, start: int, targets: Flags) -> Iterator[list[int]]:
    """Yield the paths that repeat no state and end at their first target, likeliest first.

    This is Yen's k-shortest-paths algorithm, on costs of -log P. A branch is queued under a lower
    bound, and searched only when it comes to the front.
    """
    if targets[start]:
        yield [start]
        return
    search = _Search(transitions, targets)
    branches, made = [_Branch(0.0, 0, [start], 1, 0.0, (), None)], 0
    while branches:
        branch = heapq.heappop(branches)
        root = branch.path[: branch.length]
        if branch.tail is None:
            cost, tail = search.finish(root, branch.barred)
            if tail:
                heapq.heappush(branches, branch._replace(cost=branch.spent + cost, tail=tail))
            continue
        path = root + branch.tail
        yield path
        costs = -np.log(transitions.at(np.array(path[:-1]), np.array(path[1:])))
        spent, barred = branch.spent, branch.barred
        used = np.zeros(transitions.size, np.bool_)
        used[root] = True
        for length in range(branch.length, len(path)):
            barred = (*barred, path[length])
            bound, _ = search.best_step(path[length - 1], used, barred, search.tree)
            if bound < np.inf:
                made += 1
                found = _Branch(spent + bound, made, path, length, spent, barred, None)
                heapq.heappush(branches, found)
            spent, barred, used[path[length]] = spent + costs[length - 1], (), True


class _Search:
    def __init__(self, transitions: Transitions, targets: Flags) -> None:
        self._listed, self._floor = transitions.over_floor()
        self._targets = np.flatnonzero(targets)
        self._size = size = transitions.size
        # Node `size` stands for a step at a row's floor, which can lead to any state.
        floored = np.flatnonzero(self._floor)
        anywhere = np.arange(size if len(floored) else 0)
        self._sources = np.r_[entry_rows(self._listed), floored, np.full_like(anywhere, size)]
        self._ends = np.r_[self._listed.indices, np.full_like(floored, size), anywhere]
        chances = np.r_[self._listed.data, self._floor[floored], np.ones(len(anywhere))]
        self._costs = np.maximum(-np.log(chances), 1e-300)  # a zero would be no edge
        self.tree = self._grow(np.zeros(size, np.bool_))

    def finish(self, root: list[int], barred: tuple[int, ...]) -> tuple[float, list[int]]:
        """Return the cost and the states of the best path from `root` that does not revisit it."""
        used = np.zeros(self._size, np.bool_)
        used[root] = True
        cost, tail = self._follow(root[-1], used, barred, self.tree)
        if used[tail].any():
            return self._follow(root[-1], used, barred, self._grow(used))
        return cost, tail

    def best_step(
        self, state: int, used: Flags, barred: tuple[int, ...], tree: _Tree
    ) -> tuple[float, int]:
        row = slice(*self._listed.indptr[state : state + 2])
        options, chances = self._listed.indices[row], self._listed.data[row]
        if self._floor[state]:
            options = np.append(options, np.arange(self._size))
            chances = np.append(chances, np.full(self._size, self._floor[state]))
        costs = tree.cost[options] - np.log(chances)
        costs[used[options]] = np.inf
        for other in barred:
            costs[options == other] = np.inf
        return (costs.min(), int(options[costs.argmin()])) if len(costs) else (np.inf, -1)

    def _follow(
        self, state: int, used: Flags, barred: tuple[int, ...], tree: _Tree
    ) -> tuple[float, list[int]]:
        cost, node = self.best_step(state, used, barred, tree)
        tail = []
        while cost < np.inf and node >= 0:
            if node < self._size:
                tail.append(node)
            node = int(tree.onward[node])
        return cost, tail

    def _grow(self, used: Flags) -> _Tree:
        from scipy.sparse.csgraph import dijkstra

        kept = ~np.append(used, False)[self._sources]
        edges = self._ends[kept].astype(np.int32), self._sources[kept].astype(np.int32)
        backward = csr_array((self._costs[kept], edges), (self._size + 1, self._size + 1))
        cost, onward, _ = dijkstra(
            backward, indices=self._targets, min_only=True, return_predecessors=True
        )
        return _Tree(cost, onward)
