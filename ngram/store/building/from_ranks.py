"""Building a trie in memory from a text's suffix array.

A position's *rank* is its place in the suffix array. Each k-gram is an interval of ranks, and its
place in its level is the number of such intervals before it. Its suffix starts one position later,
so `following` gives its link with no search. Searching, as `links` does, would make all of
training at order 5 take about 15% longer.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.arrays import MAX_SIZE, Bytes, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import ahead, at, count_bits, inlined, lean_kernel, prefetch
from ngram.runtime.parallel import parallel_do, parallel_map
from ngram.runtime.sorting import gather
from ngram.store.counts import Counts
from ngram.store.trie import BOS_ENTRY, ROOT, index_type


class Ranks(NamedTuple):
    lcp: Bytes
    """How many first words each rank has in common with the one before."""
    lengths: Bytes
    """How many words it has, up to the order or the end of its sentence."""
    following: Int32s
    """The rank of the next position in the text, or of another with the same first words."""


def counts_from_ranks(
    ranks: Ranks,
    buckets: Int32s,
    tasks: list[slice],
    order: int,
    threads: int,
    on_order: Callable[[int], object],
    running: Int64s | None = None,
) -> Counts:
    """`buckets` has the rank at which each word starts. `tasks` are ranks that cut no bucket.

    If the ranks have weights, `running` is the sum of those before each.
    """
    width = len(buckets) - 1
    indexes = list(parallel_map(partial(_index_starts, ranks), range(1, order + 1), threads))
    levels = np.cumsum([0, 1, width, *(index[-1] >> 32 for index in indexes[1:])], dtype=np.int64)
    if levels[-1] > MAX_SIZE:
        raise NgramError(
            f"this takes {MAX_SIZE:,} n-grams at most; use a lower order, or plain training"
        )
    words, links = np.empty(levels[-1], np.int32), np.empty(levels[-1], np.int32)
    counts = np.empty(levels[-1], np.int32 if running is None else index_type(int(running[-1])))
    first = np.empty(levels[-2] + 1, np.int32)

    unigrams = slice(1, 1 + width)
    words[ROOT], counts[ROOT], links[: unigrams.stop] = 0, 0, ROOT
    words[unigrams] = np.arange(width)
    counts[unigrams] = np.diff(buckets if running is None else running[buckets])
    present = np.flatnonzero(counts[: unigrams.stop]).astype(np.int32)
    counts[BOS_ENTRY] = 0  # never predicted, so that the unigrams' row is a distribution too
    first[ROOT], first[-1] = 1, levels[-1]
    if order > 1:
        _number_rows(indexes[1], buckets[:-1], levels[2], first[unigrams])

    sums = np.empty(0, np.int64) if running is None else running

    def fill(k: int, task: slice) -> None:
        starts = np.empty(task.stop - task.start + 1, np.int32)
        start = levels[k] + _starts_before(indexes[k - 1], task.start)
        size = _find_intervals(ranks, k, task.start, task.stop, sums, starts, counts[start:])
        made, starts = slice(start, start + size), starts[:size]
        if k == 2:  # a word that the text lacks has an entry, but no interval
            _link(indexes[0], ranks.following, starts, 0, links[made])
            links[made] = present[links[made]]
        else:
            _link(indexes[k - 2], ranks.following, starts, levels[k - 1], links[made])
        gather(frozen(words[:]), 0, frozen(links[made]), words[made])
        if k < order:
            _number_rows(indexes[k], starts, levels[k + 1], first[made])

    for k in range(2, order + 1):
        on_order(k)
        parallel_do(partial(fill, k), tasks, threads)
    return Counts(levels, words, links, first, counts)


def _index_starts(ranks: Ranks, k: int) -> Int64s:
    """A bit vector of the ranks at which a k-gram starts, made for counting those before a rank.

    Each item has the bits of 32 ranks in its low half, and the number set earlier in its high half.
    """
    bits = np.zeros(len(ranks.lcp) // 32 + 2, "<u4")
    for start in range(0, len(ranks.lcp), 1 << 18):
        part = slice(start, start + (1 << 18))
        packed = np.packbits((ranks.lcp[part] < k) & (ranks.lengths[part] >= k), bitorder="little")
        bits.view(np.uint8)[start // 8 :][: len(packed)] = packed
    ones = np.bitwise_count(bits)
    index: Int64s = (ones.cumsum(dtype=np.int64) - ones) << 32 | bits
    return index


@inlined
def _starts_before(index: Int64s, rank: int) -> int:
    item = index[at(rank >> 5)]
    return int(item >> 32) + count_bits(item & ((1 << (rank & 31)) - 1))


@lean_kernel
def _find_intervals(
    ranks: Ranks, k: int, low: int, high: int, running: Int64s, starts: Int32s, counts: Integers
) -> int:
    """Fill in where each k-gram's interval starts and its length or weight, and return how many."""
    found = 0
    for rank in range(at(low), at(high)):
        starts[at(found)] = rank
        found += ranks.lcp[rank] < k
    starts[found], size = high, 0
    for i in range(found):
        start, stop = starts[i], starts[at(i + 1)]
        if ranks.lengths[at(start)] >= k:
            weight = running[at(stop)] - running[at(start)] if len(running) else stop - start
            counts[at(size)], starts[at(size)] = weight, start
            size += 1
    return size


@lean_kernel
def _link(index: Int64s, following: Int32s, starts: Int32s, offset: int, links: Int32s) -> None:
    for i in range(len(starts)):
        prefetch(index, following[at(ahead(starts, i))] >> 5)
        links[i] = offset + _starts_before(index, following[at(starts[i])] + 1) - 1


@lean_kernel
def _number_rows(index: Int64s, starts: Int32s, offset: int, first: Int32s) -> None:
    for i in range(len(starts)):
        first[i] = offset + _starts_before(index, starts[i])
