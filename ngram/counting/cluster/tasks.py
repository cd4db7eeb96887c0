"""Running tasks on a Dask cluster, and turning its failures into plain errors.

A worker with another release of ngram could split or count differently. Workers can join at any
time, so every task first checks the release of the worker that runs it.
"""

import logging
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib import import_module, metadata
from typing import Any
from weakref import WeakSet

from ngram.errors import NgramError, notify, option
from ngram.runtime import source
from ngram.runtime.kernel_cache import source_digest

Future = Any
_PATIENCE_SECONDS = 3.0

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
        except ImportError:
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
                future.exception(_PATIENCE_SECONDS)
                break
            had_no_workers, self._has_no_workers = self._has_no_workers, not self.threads()
            if self._has_no_workers and not had_no_workers:
                notify(
                    "The cluster has no workers. Waiting for one: "
                    f"run `dask worker {self._client.scheduler.address}`.",
                    logging.WARNING,
                )
        return future.result()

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
