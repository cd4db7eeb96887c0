"""Running tasks on a Dask cluster, and putting what goes wrong there into plain words."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

from ngram.counting.cluster.releases import guarded, release_check
from ngram.errors import NgramError, notify, option

Future = Any
_PATIENCE_SECONDS = 3.0


class Tasks:
    def __init__(self, client: Any) -> None:
        self._client, self._has_no_workers = client, False
        self._futures: WeakSet[Future] = WeakSet()

    def submit(self, work: Callable[..., object], *arguments: object) -> Future:
        # Not pure: a file may have changed since an earlier call with the same arguments.
        future = self._client.submit(guarded(work), *arguments, pure=False)
        self._futures.add(future)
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
        checked = guarded(work)
        results = self._client.run(lambda dask_worker: checked(dask_worker), on_error="ignore")
        return list(results.values())

    def release(self) -> None:
        for future in list(self._futures):
            future.release()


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
        tasks.release()
