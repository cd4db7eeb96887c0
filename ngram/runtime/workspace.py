"""Where a stage works: its threads, and its arrays in memory or on disk.

First come threads. Kernels and NumPy release the GIL, so plain threads are enough. Then comes
`Spill`, an array on disk. Last is `Workspace`, with which one piece of code runs on both kinds.
Such code touches an array only by slices of a chunk's length. Where it needs random access, it
loads one *window* of that array at a time, and passes over the other arrays once for each window.

On a cluster the tasks run in other processes, and one may run again at any later time. So a task
writes only to arrays from `Workspace.empty`, and each place in them is written by one task alone.
"""

import errno
import math
import mmap
import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ngram.errors import whole_number
from ngram.runtime.arrays import Integers, frozen

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

# Items in one task: few enough to stay in the processor's cache and to let Ctrl-C through.
CHUNK = 1 << 18
# The bytes of a mapped file that one pass over it keeps in memory.
BLOCK = 1 << 23
_REMEDIES: dict[int | None, str] = {
    errno.ENOMEM: "a model is mapped whole, so raise `ulimit -v` past its size",
    errno.EMFILE: "there is a scratch file for each order, so raise `ulimit -n`",
}


def thread_count(threads: int | None) -> int:
    """Check a user's `threads`; None means every core this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def parallel_map(
    work: Callable[[_Task], _Result], tasks: Iterable[_Task], threads: int
) -> Iterator[_Result]:
    """Like `map`, drawing only a few tasks ahead of the results."""
    remaining = iter(tasks)
    head = list(islice(remaining, 2))
    if threads == 1 or len(head) < 2:
        yield from map(work, chain(head, remaining))
        return
    # A pool lasts for one call, so a forked child never waits on a thread that it did not inherit.
    pool, is_interrupted = ThreadPoolExecutor(threads, "ngram"), False
    running: deque[Future[_Result]] = deque()
    try:
        for task in chain(head, remaining):
            running.append(pool.submit(work, task))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except KeyboardInterrupt:
        is_interrupted = True  # do not wait for a running task, which may take seconds
        raise
    finally:
        pool.shutdown(wait=not is_interrupted, cancel_futures=True)


def parallel_do(work: Callable[[_Task], object], tasks: Iterable[_Task], threads: int) -> None:
    deque(parallel_map(work, tasks, threads), maxlen=0)


def chunks(items: slice) -> list[slice]:
    """Cut a range of items into tasks."""
    return [slice(i, min(i + CHUNK, items.stop)) for i in range(items.start, items.stop, CHUNK)]


def row_chunks(starts: Integers, rows: slice) -> list[slice]:
    """Cut a range of rows into tasks of similar size, given where each row's items start."""
    if rows.start == rows.stop:
        return []
    starts = starts[rows]
    marks = np.arange(int(starts[0]) + CHUNK, int(starts[-1]), CHUNK, dtype=starts.dtype)
    cuts = {0, *np.searchsorted(starts, marks).tolist(), len(starts)}
    return [slice(rows.start + low, rows.start + high) for low, high in pairwise(sorted(cuts))]


class _Scratch(mmap.mmap):
    """The mapping of a Spill's file."""

    spill: "Spill"


class Spill:
    """An array that is read and written by the slice, and grows when written at its end.

    Its file has no name, so it goes when the process does, however that ends. A `file` that is
    given instead must be unbuffered, and already as long as the array.
    """

    def __init__(self, dtype: DTypeLike, size: int = 0, file: FileIO | None = None) -> None:
        self.dtype, self._size = np.dtype(dtype), size
        self._lock = threading.Lock()
        self._folder = scratch_folder() if file is None else str(Path(file.name).parent)
        with scratch_errors(self._folder):
            self.file = file or tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
            weakref.finalize(self, self.file.close)
            if file is None:
                self.file.truncate(size * self.dtype.itemsize)

    def __len__(self) -> int:
        return self._size

    @overload
    def __getitem__(self, index: slice) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, index: int) -> Any: ...
    def __getitem__(self, index: slice | int) -> Any:
        if not isinstance(index, slice):
            return self[index : index + 1][0]
        start, stop, _ = index.indices(self._size)
        values = np.empty(max(stop - start, 0), self.dtype)
        self._move(self.file.readinto, start, values)
        return values

    def __setitem__(self, index: slice, values: ArrayLike) -> None:
        self._move(self.file.write, index.start or 0, np.ascontiguousarray(values, self.dtype.base))

    def append(self, values: NDArray[Any]) -> None:
        self[self._size :] = values
        self._size += len(values)

    def mapped(self) -> NDArray[Any]:
        """The whole array, read-only. It takes memory only where it is read."""
        if not self._size:
            return frozen(np.empty(0, self.dtype))
        with scratch_errors(self._folder):
            mapping = _Scratch(self.file.fileno(), 0, access=mmap.ACCESS_READ)
        mapping.spill = self
        return np.frombuffer(mapping, self.dtype)

    def _move(self, transfer: Any, start: int, values: NDArray[Any]) -> None:
        left = values.reshape(-1).view(np.uint8).data
        with self._lock, scratch_errors(self._folder):
            self.file.seek(int(start) * self.dtype.itemsize)
            while left and (moved := transfer(left)):
                left = left[moved:]


Sliceable = NDArray[Any] | Spill
"""An array in memory or on disk. Code that takes one touches it only by slices."""


def finished(array: Sliceable) -> NDArray[Any]:
    """The read-only NumPy array that a model holds, whether it was made in memory or on disk."""
    return array.mapped() if isinstance(array, Spill) else frozen(array)


class _Paged(Spill):
    """A mapped array, which is read by the slice and so never stays in memory.

    It does not read the file itself, since forked processes share their position in that.
    """

    def __init__(self, array: NDArray[Any]) -> None:
        self.dtype, self._size, self._array = array.dtype, len(array), array

    def __getitem__(self, index: slice | int) -> Any:
        values = self._array[index].copy()
        release_pages(self._array)
        return values

    def mapped(self) -> NDArray[Any]:
        return self._array


def sliceable(array: NDArray[Any]) -> Sliceable:
    """Undo `finished`: an array that is mapped from any file is then read as a Spill is."""
    return array if _mapping_of(array) is None else _Paged(array)


def place_in_spill(array: NDArray[Any]) -> tuple[Spill, int] | None:
    """If the array is a slice of a mapped Spill, that Spill and the item at which it starts."""
    mapping = _mapping_of(array)
    if not isinstance(mapping, _Scratch):
        return None
    if array.dtype != mapping.spill.dtype or array.strides != (array.itemsize,):
        return None
    offset = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    return mapping.spill, offset // array.itemsize


class GrowingArray:
    """An array that is put together part by part: in memory, or on disk once past `capacity`."""

    def __init__(self, dtype: DTypeLike, capacity: int | None) -> None:
        self._capacity, self._size = math.inf if capacity is None else capacity, 0
        self._values: Sliceable = np.empty(0, dtype)
        self.parts: list[slice] = []

    def append(self, values: NDArray[Any]) -> None:
        part = slice(self._size, self._size + len(values))
        if isinstance(self._values, np.ndarray) and part.stop > len(self._values):
            held = self._values[: self._size]
            if part.stop > self._capacity:
                self._values = Spill(held.dtype)
                self._values.append(held)
            else:  # grow fast at first, since memory that is never touched costs nothing
                size = min(max(2 * part.stop, min(32 * part.stop, 1 << 25)), self._capacity)
                self._values = np.empty(int(size), held.dtype)
                self._values[: self._size] = held
        if isinstance(self._values, Spill):
            self._values.append(values)
        else:
            self._values[part] = values
        self.parts.append(part)
        self._size = part.stop

    def values(self) -> Sliceable:
        return self._values if isinstance(self._values, Spill) else self._values[: self._size]


def in_blocks(array: NDArray[Any], overlap: int = 0) -> Iterator[NDArray[Any]]:
    """For one pass over an array that may be mapped, and larger than memory."""
    size = BLOCK // array.itemsize
    for start in range(0, len(array) - overlap, size):
        yield array[start : start + size + overlap]
        release_pages(array)


def release_pages(array: NDArray[Any]) -> None:
    """If the array is mapped from a file, give back the memory that reading it took."""
    if (mapping := _mapping_of(array)) is not None and hasattr(mapping, "madvise"):
        mapping.madvise(mmap.MADV_DONTNEED)


def _mapping_of(array: NDArray[Any]) -> mmap.mmap | None:
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    # A writable mapping may have no file behind it, and would lose its values if released.
    return owner if isinstance(owner, mmap.mmap) and memoryview(owner).readonly else None


def scratch_folder() -> str:
    # /tmp is often memory, and gettempdir would turn to it in silence were TMPDIR mistyped.
    return os.environ.get("TMPDIR") or (
        "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    )


@contextmanager
def scratch_errors(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno, "set TMPDIR to a folder with room for scratch files")
        raise OSError(error.errno, f"{error.strerror}; {remedy}", folder) from error


class Pass(NamedTuple):
    """One pass over some items, which finds the values of those that fall in its window."""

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
