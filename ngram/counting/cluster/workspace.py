"""Running tasks on a Dask cluster, and a workspace whose arrays the workers share.

First come `Tasks`, which turn Dask's failures into plain errors. A worker with another release of
ngram could split or count differently, and may join at any time, so every task checks the release.

Then `workspace_on` checks that every worker can use the client's scratch files, and otherwise keeps
the work on the client. A task is pickled with the names of its arrays in place of their contents,
and the worker opens them by those names.
"""

import ctypes
import io
import logging
import math
import os
import pickle
import platform
import secrets
import subprocess
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module, metadata
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

import cloudpickle
import numpy as np
from numpy.typing import DTypeLike, NDArray
from xxhash import xxh3_64_intdigest

from ngram.errors import NgramError, notify, option
from ngram.io.atomic import remove_abandoned
from ngram.runtime import source
from ngram.runtime.kernel_cache import source_digest
from ngram.runtime.memory import Budget, available_memory
from ngram.runtime.workspace import (
    Sliceable,
    Spill,
    Workspace,
    finished,
    place_in_spill,
    scratch_errors,
    scratch_folder,
    thread_count,
)

Future = Any
_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

# The most tasks that are sent as one: about a second's work, to outweigh Dask's overhead.
_BATCH = 64
# Options of glibc's mallopt.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# How long to wait for a result before checking that the cluster has workers.
PATIENCE_SECONDS = 3.0

_REMEDY = "install the same ngram on every machine, and restart the workers and this program"


def _release() -> str | None:
    """The version, and a digest of the source. None if the files have changed since the import."""
    version = next((each.version for each in metadata.distributions(name="ngram-markov")), "")
    return f"{version}+{source_digest()[:8]}" if source.is_of_one_version() else None


# Taken once, since a worker keeps running its old code after an upgrade.
RELEASE = _release()


def _guarded(work: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `work` so that it first checks the worker's release."""
    # It is unpickled after the check, since a worker that cannot unpickle its task just dies.
    check, pickled = release_check(), pickle.dumps(work)

    def run(*arguments: object) -> Any:
        if fault := check():
            raise NgramError(fault)
        return pickle.loads(pickled)(*arguments)

    run.__name__ = getattr(work, "func", work).__name__  # Dask names and times its tasks by it
    return run


def release_check() -> Callable[[], str | None]:
    """A function that says what is wrong with the process that calls it, if anything is.

    Dask sends a nested function whole, so it runs even where ngram is older or absent.
    """
    ours, module, remedy = RELEASE, __name__, _REMEDY

    def check() -> str | None:
        try:
            theirs = import_module(module).RELEASE
        except (ImportError, AttributeError):
            return f"a worker has an older version of ngram, or none; {remedy}"
        if ours is None or theirs is None:
            return f"ngram was changed while it was running, here or on a worker; {remedy}"
        if theirs != ours:
            return f"a worker has another version of ngram ({theirs} there, {ours} here); {remedy}"
        return None

    return check


class Tasks:
    def __init__(self, client: Any) -> None:
        self._client, self._has_no_workers = client, False
        self.futures: WeakSet[Future] = WeakSet()

    def submit(self, work: Callable[..., object], *arguments: object) -> Future:
        # Not pure: a file may have changed since an earlier call with the same arguments.
        future = self._client.submit(_guarded(work), *arguments, pure=False)
        self.futures.add(future)
        return future

    def result(self, future: Future) -> Any:
        """Waits while there are no workers, since some clusters start them on demand."""
        while not future.done():
            with suppress(TimeoutError):
                future.exception(PATIENCE_SECONDS)
                break
            had_no_workers, self._has_no_workers = self._has_no_workers, not self.threads()
            if self._has_no_workers and not had_no_workers:
                notify(
                    "The cluster has no workers. Waiting for one: "
                    f"run `dask worker {self._client.scheduler.address}`.",
                    logging.WARNING,
                )
        return future.result()

    def results(self, futures: deque[Future]) -> Iterator[Any]:
        """Drop each future once read, so that Dask does not redo it if its worker is lost."""
        while futures:
            yield self.result(futures.popleft())

    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def on_every_worker(self, work: Callable[..., object]) -> list[Any]:
        """`work` is given `dask_worker`. A worker that is lost meanwhile gives no result."""
        checked = _guarded(work)
        results = self._client.run(lambda dask_worker: checked(dask_worker), on_error="ignore")
        return list(results.values())


@contextmanager
def tasks_on(client: Any) -> Iterator[Tasks]:
    """Leaves nothing on the cluster, even while a traceback keeps the futures alive."""
    if not hasattr(client, "scheduler_info"):
        raise NgramError(
            f"{option('client')} must be a dask.distributed.Client, not {client!r:.60}; "
            "make one with Client(address)"
        )
    from distributed import KilledWorker

    tasks = Tasks(client)
    try:
        if fault := next(filter(None, client.run(release_check()).values()), None):
            raise NgramError(fault)
        yield tasks
    except KilledWorker as error:
        raise NgramError(
            "workers kept dying on one task, most likely for lack of memory; "
            "give each more, or cut compressed files and tables into smaller ones"
        ) from error
    except CancelledError as error:
        raise NgramError(
            f"the cluster dropped the work ({getattr(error, 'reason', 'cancelled')}); "
            "check that the scheduler is running, and train again"
        ) from error
    finally:
        for future in list(tasks.futures):
            future.release()


# Removes the files when it reads a line or its input closes, as it does if the client is killed.
_CLEANER = 'trap "" HUP INT TERM; read line; command -p rm -f -- "$0"*'


class SharedFiles:
    """Named scratch files that only their owner can read. A shell unlinks them at the end.

    If that shell is killed along with the client, the next run in the folder removes them.
    """

    def __init__(self) -> None:
        self._folder = Path(scratch_folder()).absolute()
        self._prefix = f".ngram-{secrets.token_hex(8)}-"
        self._spills = weakref.WeakSet[Spill]()

    def __enter__(self) -> "SharedFiles":
        remove_abandoned(self._folder)
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEANER, self._folder / self._prefix],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        return self

    def __exit__(self, *error: object) -> None:
        self._cleaner.communicate(b"\n")

    def create(self, size: int, dtype: DTypeLike) -> Spill:
        with scratch_errors(str(self._folder)):
            spill = Spill(dtype, size, self._new_file())
            weakref.finalize(spill, Path(spill.file.name).unlink, missing_ok=True)
            spill.file.truncate(size * spill.dtype.itemsize)
        self._spills.add(spill)
        return spill

    def _new_file(self) -> io.FileIO:
        while True:
            descriptor, path = tempfile.mkstemp(".partial", self._prefix, self._folder)
            os.close(descriptor)
            with suppress(FileNotFoundError):  # another run cleared it away before it was locked
                return _open(path)

    def synchronise(self) -> None:
        """Open and close each file, which on NFS flushes our writes and shows the workers'."""
        with scratch_errors(str(self._folder)):
            for spill in list(self._spills):
                Path(spill.file.name).open("r+b").close()

    def pickled(self, value: object) -> bytes:
        """Shared arrays, and slices that are mapped from them, go by name. The rest is copied."""
        buffer = io.BytesIO()
        _Pickler(buffer, self._spills).dump(value)
        return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO, shared: Container[Spill]) -> None:
        super().__init__(buffer)
        self._shared = shared

    def persistent_id(self, value: object) -> tuple[object, ...] | None:
        spill, mapped = value, None
        if isinstance(value, np.ndarray) and (place := place_in_spill(value)):
            spill, mapped = place[0], slice(place[1], place[1] + len(value))
        if isinstance(spill, Spill) and spill in self._shared:
            return spill.file.name, spill.dtype, len(spill), mapped
        return None


class _Unpickler(pickle.Unpickler):
    """Undoes `SharedFiles.pickled`. Closing `files` flushes what was written to them."""

    def __init__(self, data: bytes, files: ExitStack) -> None:
        super().__init__(io.BytesIO(data))
        self._files = files
        self._spills: dict[str, Spill] = {}

    def persistent_load(self, reference: Any) -> Any:
        path, dtype, size, mapped = reference
        if path not in self._spills:
            self._spills[path] = Spill(dtype, size, self._files.enter_context(_open(path)))
        return self._spills[path] if mapped is None else self._spills[path].mapped()[mapped]


def _open(path: str) -> io.FileIO:
    """The lock tells `remove_abandoned` that the file is in use.

    It also stops Linux from widening a write over NFS to a whole page, which would undo what
    another machine wrote beside it.
    """
    import fcntl

    file = io.FileIO(path, "r+")
    try:
        fcntl.flock(file, fcntl.LOCK_SH)
        Path(path).stat()  # it may have been removed just before
    except OSError:
        file.close()
        raise
    return file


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
        listed = list(tasks)
        if len(listed) < 2:  # too little to be worth sending
            return map(work, listed)
        # Two batches for each thread, so that one that is slow holds the others up less.
        size = min(math.ceil(len(listed) / max(2 * self.tasks.threads(), 1)), _BATCH)
        batches = (listed[i : i + size] for i in range(0, len(listed), size))
        return chain.from_iterable(self._run([partial(_each, work, some) for some in batches]))

    def do_each(self, work: Callable[[slice], object], windows: list[slice]) -> None:
        self._run([partial(work, window) for window in windows])

    def submit(self, work: Callable[..., object], *arguments: Future) -> Future:
        """The result is a list of what `work` returns, or None if the worker declined it."""
        sent = partial(_run_if_able, self.files.pickled(work), _rounding())
        return self.tasks.submit(sent, *arguments)

    def _run(self, calls: list[Callable[[], _Result]]) -> list[_Result]:
        self.files.synchronise()
        futures, results = deque(map(self.submit, calls)), list[_Result]()
        for call, done in zip(calls, self.tasks.results(futures), strict=True):
            # If a worker that joined late declined it, it runs here as it would have there.
            with ExitStack() as files:
                results += done or [_Unpickler(self.files.pickled(call), files).load()()]
        self.files.synchronise()
        return results


@contextmanager
def workspace_on(tasks: Tasks, tokens: int, threads: int, room: int) -> Iterator[Workspace]:
    """The workers' workspace, if every one of them is able to use it; otherwise the client's."""
    remedy = (
        "set TMPDIR to a shared folder, "
        "and run them as the same user, with the same NumPy and kind of processor"
    )
    with ExitStack() as stack:
        files = SharedFiles()
        # The client runs what a worker declines, so a window must fit there too.
        if window := min(_room_on_workers(tasks, files, stack), room):
            # At order 5, the extra passes over small windows multiply the work by about this.
            on_workers, on_client = 1 + tokens / window, 1 + tokens / room
            if on_workers / max(tasks.threads(), 1) <= 2 * on_client:  # at most twice as slow
                yield ClusterWorkspace(threads, window, tasks=tasks, files=files)
                return
            remedy = "give each of their threads more memory"
    notify(f"Smoothing on this machine. To have the workers do it, {remedy}.")
    yield Workspace(threads, room)


def _room_on_workers(tasks: Tasks, files: SharedFiles, stack: ExitStack) -> int:
    """The room that every worker has for a window, or 0 if one is unable to use the files.

    It is also 0 without a shell, or if the file system has no locks or lets others read the files.
    """
    if os.name != "posix":
        return 0
    try:
        probe = stack.enter_context(files).create(1, np.uint8)
    except OSError:  # a fault such as a full disk is reported when the client meets it
        return 0
    if os.fstat(probe.file.fileno()).st_mode & 0o077:
        return 0
    check = partial(_room_if_able, files.pickled(partial(len, probe)), _rounding())
    return int(min(tasks.on_every_worker(check), default=0))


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
    """None if this worker rounds differently from the client, or cannot open the files."""
    if rounding != _rounding():
        return None
    with _reusing_memory(), ExitStack() as opened:
        try:
            work = _Unpickler(sent, opened).load()
        except OSError:
            return None
        return [work(*arguments)]


def _each(work: Callable[[_Task], _Result], tasks: list[_Task]) -> list[_Result]:
    return list(map(work, tasks))


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Have glibc reuse freed memory. Under Dask it returns it at once, which costs page faults."""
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
