"""Spreading work over threads.

Kernels and NumPy release the GIL, so plain threads are enough. A pool lives for only one call,
so a forked child never waits on a thread that it did not inherit.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, pairwise
from typing import TypeVar

import numpy as np

from ngram.errors import whole_number
from ngram.runtime.arrays import Integers

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

# Items in one task: few enough to stay in the processor's cache and to let Ctrl-C through.
CHUNK = 1 << 18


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
        is_interrupted = True  # a task that cannot be cut may take seconds, and ends by itself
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
