"""Where a stage keeps its arrays, so that one piece of code serves in memory and past it.

Such code touches an array only by slices of a chunk's length. Where it must jump about in one, it
loads a *window* of it at a time, and passes over the other arrays once for each window.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngram.runtime.arrays import frozen
from ngram.runtime.parallel import chunks, parallel_do, parallel_map
from ngram.runtime.spill import Sliceable, Spill

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Workspace:
    threads: int
    room: int | None = None
    """The bytes that a window may take, when the arrays are on disk."""

    def empty(self, size: int, dtype: DTypeLike) -> Sliceable:
        return np.empty(size, dtype) if self.room is None else Spill(dtype, size)

    def windows(self, items: slice, itemsize: int) -> list[slice]:
        size = max(items.stop - items.start if self.room is None else self.room // itemsize, 1)
        return [slice(i, min(i + size, items.stop)) for i in range(items.start, items.stop, size)]

    def load(self, array: Sliceable, window: slice) -> NDArray[Any]:
        """A window's values, read in pieces to let Ctrl-C through."""
        if isinstance(array, np.ndarray):
            return frozen(array[window])
        values = np.empty(window.stop - window.start, array.dtype)
        self.copy(array, window, values, 0)
        return frozen(values)

    def copy(self, source: Sliceable, items: slice, target: Sliceable, start: int) -> None:
        def copy_chunk(part: slice) -> None:
            target[shifted(part, start - items.start)] = source[part]

        self.do(copy_chunk, chunks(items))

    def map(self, work: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> Iterator[_Result]:
        return parallel_map(work, tasks, self.threads)

    def do(self, work: Callable[[_Task], object], tasks: Iterable[_Task]) -> None:
        parallel_do(work, tasks, self.threads)


def shifted(items: slice, by: int) -> slice:
    return slice(items.start + by, items.stop + by)
