"""Counting a text that is larger than memory: a shard at a time, then one merge."""

from collections.abc import Callable, Iterator

import numpy as np

from ngram.counting.disk.runs import count_run, in_step, merge
from ngram.runtime.arrays import Int32s
from ngram.runtime.spill import Sliceable, Spill
from ngram.runtime.workspace import Workspace
from ngram.tokens.vocabulary import EOS


def count_by_shard(
    ids: Sliceable,
    weights: Sliceable | None,
    width: int,
    order: int,
    size: int,
    space: Workspace,
    report: Callable[[str, float], None],
) -> Iterator[Int32s]:
    """Yield the run of the whole text, in batches, counting `size` tokens at a time."""
    rows, runs, start = Spill((np.int32, (order + 1,))), [], 0
    while start < len(ids):
        report("Counting", start / len(ids) / 2)
        stop, before = _sentence_end(ids, min(start + size, len(ids))), len(rows)
        shard = np.empty(stop - start, np.int32)
        space.copy(ids, slice(start, stop), shard, 0)
        own = None if weights is None else space.load(weights, slice(start, stop))
        for batch in count_run(shard, width, order, space.threads, own):
            rows.append(batch)
        runs.append(slice(before, len(rows)))
        start = stop
    del shard, own
    done = 0
    for batch in space.map(merge, in_step(rows, runs)):
        report("Merging", (1 + done / len(rows)) / 2)
        done += len(batch)
        yield batch


def _sentence_end(ids: Sliceable, start: int) -> int:
    """The first place from `start` on that follows a </s>."""
    size = 1 << 10
    while not len(ends := np.flatnonzero(ids[start - 1 : start + size] == EOS)):
        size *= 4
    return start + int(ends[0])
