"""The likeliest paths: Yen's method on costs of -log P, searching only where a bound is unmet."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ngram.chain.transitions import Indices, Transitions, entry_rows
from ngram.runtime.arrays import Flags, Float64s


class _Tree(NamedTuple):
    """The cheapest way from each node to a target: its cost, and its next node."""

    cost: Float64s
    onward: Indices


class _Branch(NamedTuple):
    """The paths that begin with `path[:length]` and do not go on to one of `barred`."""

    cost: float  # of the best of them; a lower bound until `tail` is known
    number: int
    path: list[int]
    length: int
    spent: float
    barred: tuple[int, ...]
    tail: list[int] | None


def likeliest_paths(transitions: Transitions, start: int, targets: Flags) -> Iterator[list[int]]:
    """Yield the paths that repeat no state and end at their first target, likeliest first."""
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
                heapq.heappush(
                    branches, _Branch(spent + bound, made, path, length, spent, barred, None)
                )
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
        """Return the best way on from `root` that keeps off it, and its cost."""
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
