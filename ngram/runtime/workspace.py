"""Where a stage keeps its arrays, so that one piece of code serves in memory and past it.

Such code touches an array only by slices of a chunk's length. Where it must jump about in one, it
loads a *window* of it at a time, and passes over the other arrays once for each window.

On a cluster the tasks run in other processes, and one may run again at any later time. So a task
writes only to arrays from `empty`, and each place in them is written by one task alone.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngram.runtime.arrays import frozen
from ngram.runtime.parallel import chunks, parallel_map
from ngram.runtime.spill import Sliceable, Spill

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


class Pass(NamedTuple):
    """One window's turn at finding a value for each of some items."""

    window: slice
    first_item: int
    dtype: DTypeLike
    earlier: Sliceable | None
    later: Sliceable | None
    """Where the pass before left its values, and where this one leaves them for the next."""

    @property
    def is_last(self) -> bool:
        return self.later is None

    def found(self, items: slice) -> NDArray[Any]:
        """The values that earlier passes found. The rest are arbitrary."""
        if self.earlier is None:
            return np.empty(items.stop - items.start, self.dtype)
        return self.earlier[shifted(items, -self.first_item)]

    def keep(self, items: slice, values: NDArray[Any]) -> None:
        """Leave the values for the next pass, if there is one."""
        if self.later is not None:
            self.later[shifted(items, -self.first_item)] = values


@dataclass(frozen=True)
class Workspace:
    threads: int
    room: int | None = None
    """The bytes that a window may take, when the arrays are on disk."""
    is_shared: ClassVar[bool] = False
    """Whether other processes run the tasks. They map a window rather than read it."""

    @staticmethod
    def for_job(needed: int, room: int, threads: int) -> "Workspace":
        """In memory if the bytes that are needed fit in the room, and otherwise on disk."""
        return Workspace(threads, room if needed > room else None)

    def empty(self, size: int, dtype: DTypeLike) -> Sliceable:
        return np.empty(size, dtype) if self.room is None else Spill(dtype, size)

    def windows(self, items: slice, itemsize: int) -> list[slice]:
        size = max(items.stop - items.start if self.room is None else self.room // itemsize, 1)
        return [slice(i, min(i + size, items.stop)) for i in range(items.start, items.stop, size)]

    def passes(self, windows: list[slice], items: slice, dtype: DTypeLike) -> Iterator[Pass]:
        later = None
        for window in windows:
            earlier = later
            if window == windows[-1]:
                later = None
            elif later is None or self.is_shared:  # a repeated task must find its input unchanged
                later = self.empty(items.stop - items.start, dtype)
            yield Pass(window, items.start, dtype, earlier, later)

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
        deque(self.map(work, tasks), maxlen=0)

    def do_each(self, work: Callable[[slice], object], windows: list[slice]) -> None:
        """Tasks that each fill a window in memory. They may use this workspace to do so."""
        for window in windows:
            work(window)


def shifted(items: slice, by: int) -> slice:
    return slice(items.start + by, items.stop + by)
