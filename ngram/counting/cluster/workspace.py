"""A workspace whose tasks run on the workers, over scratch files that all of them can open."""

import ctypes
import math
import os
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xxhash import xxh3_64_intdigest

from ngram.counting.cluster.shared_files import SharedFiles, Unpickler
from ngram.counting.cluster.tasks import Future, Tasks
from ngram.errors import notify
from ngram.runtime.memory import Budget, available_memory
from ngram.runtime.parallel import thread_count
from ngram.runtime.spill import Sliceable, Spill, finished
from ngram.runtime.workspace import Workspace

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

# The most tasks that are sent as one: about a second's work, which repays what Dask takes.
_BATCH = 64
# Options of glibc's mallopt.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@dataclass(frozen=True, kw_only=True)
class ClusterWorkspace(Workspace):
    tasks: Tasks
    files: SharedFiles
    is_shared = True

    def __reduce__(self) -> tuple[Any, ...]:
        """Inside a task it is a workspace of that one thread."""
        return Workspace, (1, self.room)

    def empty(self, size: int, dtype: DTypeLike) -> Spill:
        return self.files.create(size, dtype)

    def load(self, array: Sliceable, window: slice) -> NDArray[Any]:
        return finished(array)[window]

    def map(self, work: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> Iterator[_Result]:
        remaining = iter(tasks)
        head = list(islice(remaining, 2))
        if len(head) < 2:  # too little to be worth sending
            return map(work, head)
        return self._map_batches(work, chain(head, remaining), _BATCH)

    def do_each(self, work: Callable[[slice], object], windows: list[slice]) -> None:
        deque(self._map_batches(work, iter(windows), 1), maxlen=0)

    def submit(self, work: Callable[..., object], *arguments: Future) -> Future:
        """The result is a list of what `work` returns, or None if the worker declined it."""
        sent = partial(_run_if_able, self.files.pickled(work), _rounding())
        return self.tasks.submit(sent, *arguments)

    def _map_batches(
        self, work: Callable[[_Task], _Result], tasks: Iterator[_Task], most: int
    ) -> Iterator[_Result]:
        # Two batches for each thread, so that one that is slow holds the others up less.
        slots = 2 * max(self.tasks.threads(), 1)
        running: deque[tuple[Callable[[], list[_Result]], Future]] = deque()

        def oldest() -> list[_Result]:
            batch, future = running.popleft()
            if (done := self.tasks.result(future)) is None:
                # A worker that joined late declined it, so it runs here as it would have there.
                with ExitStack() as opened:
                    done = [Unpickler(self.files.pickled(batch), opened).load()()]
            results: list[_Result] = done[0]
            return results

        self.files.synchronise()
        while group := list(islice(tasks, slots * most)):
            size = math.ceil(len(group) / slots)
            for start in range(0, len(group), size):
                batch = partial(_each, work, group[start : start + size])
                running.append((batch, self.submit(batch)))
            while len(running) > 2 * slots:
                yield from oldest()
        while running:
            yield from oldest()
        self.files.synchronise()


@contextmanager
def workspace_on(tasks: Tasks, tokens: int, threads: int, room: int) -> Iterator[Workspace]:
    """The workers' workspace, if every one of them is able to use it; otherwise the client's."""
    remedy = (
        "set TMPDIR to a shared folder, "
        "and run them as the same user, with the same NumPy and kind of processor"
    )
    with ExitStack() as stack:
        files = _private_files(stack)
        if files and (window := _room_on_workers(tasks, files, room)):
            # Smaller windows mean more passes. The workers may take up to twice the client's time.
            if _work(tokens, window) / max(tasks.threads(), 1) <= 2 * _work(tokens, room):
                yield ClusterWorkspace(threads, window, tasks=tasks, files=files)
                return
            remedy = "give each of their threads more memory"
    notify(f"Smoothing on this machine. To have the workers do it, {remedy}.")
    yield Workspace(threads, room)


def _work(tokens: int, room: int) -> float:
    """Roughly what passing once for each window multiplies the work by, as measured at order 5."""
    return 1 + tokens / room


def _private_files(stack: ExitStack) -> SharedFiles | None:
    """None without a shell, or if the file system has no locks or lets others read the files."""
    if os.name != "posix":
        return None
    try:
        files = stack.enter_context(SharedFiles())
        probe = files.create(1, np.uint8)
    except OSError:  # any other fault will show again
        return None
    return None if os.fstat(probe.file.fileno()).st_mode & 0o077 else files


def _room_on_workers(tasks: Tasks, files: SharedFiles, room: int) -> int:
    """The room that every worker has for a window, or 0 if one is unable to use the files.

    That is no more than the client's `room`, since the client runs what a worker declines.
    """
    probe = files.create(1, np.uint8)
    sent = files.pickled(partial(len, probe))
    rooms: list[int] = tasks.on_every_worker(partial(_room_if_able, sent, _rounding()))
    return min(room, *rooms) if rooms else 0


def _room_if_able(sent: bytes, rounding: int, dask_worker: Any) -> int:
    if _run_if_able(sent, rounding) is None:
        return 0
    limit = dask_worker.memory_manager.memory_limit
    each = (
        limit // dask_worker.state.nthreads if limit else available_memory() // thread_count(None)
    )
    # Dask counts a mapped window as memory in use, and pauses a worker at 80% of its limit.
    return Budget(each // 2, 1).room()


def _run_if_able(sent: bytes, rounding: int, *arguments: object) -> list[Any] | None:
    """A worker declines if it rounds otherwise than the client, or cannot open the files."""
    if rounding != _rounding():
        return None
    with _reusing_memory(), ExitStack() as opened:
        try:
            work = Unpickler(sent, opened).load()
        except OSError:
            return None
        return [work(*arguments)]


def _each(work: Callable[[_Task], _Result], tasks: list[_Task]) -> list[_Result]:
    return list(map(work, tasks))


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Dask has glibc give freed memory back at once, so each chunk would take fresh pages."""
    setting = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not setting.isdecimal() or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 64 << 20)
    mallopt(_M_MMAP_THRESHOLD, 16 << 20)
    try:
        yield
    finally:
        mallopt(_M_TRIM_THRESHOLD, int(setting))
        mallopt(_M_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", 128 << 10)))


@cache
def _rounding() -> int:
    """A digest of NumPy's logarithms and powers, whose last bit can depend on the processor."""
    samples = (np.linspace(0.001, 4, 1 << 14).astype(dtype) for dtype in (np.float32, np.float64))
    return xxh3_64_intdigest(b"".join(f(x).tobytes() for x in samples for f in (np.log, np.exp)))
