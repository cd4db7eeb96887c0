"""Counting a text that is larger than memory: an external merge sort.

In: token ids. Out: one sorted *run*, from which `store/building/from_text.py` builds the trie.
Each shard of the text is counted into a run on disk, and then the runs are merged.

A run has a row for each distinct *window*: the `order` words from some position, padded with </s>
past the sentence's end. The last column is the count. Equal windows may take several rows. Every
n-gram is a prefix of some windows, so a run holds the counts of all the orders.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ngram.counting.suffix_array import sort_suffixes
from ngram.runtime.arrays import Bytes, Int32s, Int64s, frozen
from ngram.runtime.jit import ahead, lean_kernel, prefetch
from ngram.runtime.workspace import Sliceable, Spill, Workspace, parallel_map
from ngram.store.building.from_text import rows_a_batch
from ngram.tokens.vocabulary import EOS

# A window with a higher count takes several rows.
_MAX_COUNT = np.iinfo(np.int32).max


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
    for batch in space.map(merge, _side_by_side(rows, runs)):
        report("Merging", (1 + done / len(rows)) / 2)
        done += len(batch)
        yield batch


def _sentence_end(ids: Sliceable, start: int) -> int:
    """The first place from `start` on that follows a </s>."""
    size = 1 << 10
    while not len(ends := np.flatnonzero(ids[start - 1 : start + size] == EOS)):
        size *= 4
    return start + int(ends[0])


def count_run(
    ids: Int32s, width: int, order: int, threads: int, weights: Int64s | None = None
) -> Iterator[Int32s]:
    """Count whole sentences, and yield their run a batch at a time."""
    positions, _, lcp, _ = sort_suffixes(ids, width, order, threads)
    size = rows_a_batch(order)
    batches = (slice(start, start + size) for start in range(0, len(ids), size))
    return parallel_map(
        lambda ranks: _rows(ids, positions[ranks], lcp[ranks], order, weights), batches, threads
    )


def count_whole_run(ids: Int32s, columns: Int32s, order: int, weights: Int64s | None) -> Int32s:
    """The run as one array, with `columns[id]` for each id. The columns must be in rising order."""
    positions, _, lcp, _ = sort_suffixes(ids, len(columns), order, 1)
    return _rows(columns.take(ids), positions, lcp, order, weights)


def _rows(ids: Int32s, positions: Int32s, lcp: Bytes, order: int, weights: Int64s | None) -> Int32s:
    """The run of a part of the suffix array. With `weights`, a count is a sum of those."""
    rows = np.empty((np.count_nonzero(lcp[1:] < order) + min(len(lcp), 1), order + 1), np.int32)
    _write_windows(frozen(ids[:]), positions, lcp, rows)
    if weights is None:
        return rows
    counts = np.add.reduceat(weights.take(positions), rows[:, -1].cumsum() - rows[:, -1])
    full_rows, rest = np.divmod(counts - 1, _MAX_COUNT)
    rows = rows.repeat(full_rows + 1, axis=0)
    rows[:, -1] = _MAX_COUNT
    rows[(full_rows + 1).cumsum() - 1, -1] = rest + 1
    return rows


def between(run: Int32s, low: list[int], high: list[int]) -> Int32s:
    """The rows that begin with `low` or later, and sort before `high`."""
    start, stop = (bisect_left(run, bound, key=np.ndarray.tolist) for bound in (low, high))
    return run[start:stop].copy()


def merge(runs: Sequence[Int32s]) -> Int32s:
    """Big-endian rows compare as strings do, and a stable sort merges sorted stretches."""
    rows = np.concatenate(runs, dtype=">i4")
    rows.view(f"S{4 * rows.shape[1]}").sort(axis=0, kind="stable")
    return rows.astype(np.int32)


def _side_by_side(rows: Spill, runs: list[slice]) -> Iterator[list[Int32s]]:
    """Yield a batch from each run at a time. No row sorts after any row of the next yield."""
    order = rows.dtype.shape[0] - 1
    # With many runs, still read enough rows of each to be worth the seek.
    size = max(rows_a_batch(order) // len(runs), rows_a_batch(order) // 256, 1)
    while runs:
        heads = [rows[run.start : min(run.start + size, run.stop)] for run in runs]
        bound = min(head[-1, :-1].tolist() for head in heads)
        taken = [bisect_right(head, bound, key=lambda row: row[:-1].tolist()) for head in heads]
        yield [head[:n] for head, n in zip(heads, taken, strict=True) if n]
        rest = (slice(run.start + n, run.stop) for run, n in zip(runs, taken, strict=True))
        runs = [run for run in rest if run.start < run.stop]


@lean_kernel
def _write_windows(ids: Int32s, positions: Int32s, lcp: Bytes, rows: Int32s) -> None:
    order, size = rows.shape[1] - 1, 0
    for i in range(len(positions)):
        prefetch(ids, ahead(positions, i))
        if i == 0 or lcp[i] < order:
            place = positions[i]
            for k in range(order):
                rows[size, k] = ids[place]
                place += ids[place] != EOS  # stay on </s>, which pads the window
            rows[size, order] = 0
            size += 1
        rows[size - 1, order] += 1
