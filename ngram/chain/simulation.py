"""Random walks. The random numbers are drawn by NumPy, and a kernel follows them."""

import numpy as np

from ngram.chain.arrays import pattern
from ngram.chain.transitions import Transitions
from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.runtime.jit import kernel
from ngram.runtime.seeds import accumulate_rows


class Simulator:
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
