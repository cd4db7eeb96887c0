"""Counting n-grams in memory.

In: the sentences end to end, each between <s> and </s>. Out: their counts.

The suffix array puts equal n-grams side by side. As in the Burrows-Wheeler transform, a stable sort
of its ranks by the word *before* each puts them in the order of those earlier positions, which
gives every rank the rank of the position after it.
"""

from collections.abc import Callable

import numpy as np

from ngram.counting.suffix_array import SuffixArray, counting_sort, sort_suffixes
from ngram.errors import NgramError
from ngram.runtime.arrays import MAX_SIZE, Bytes, Int32s
from ngram.runtime.jit import ahead, at, lean_kernel, prefetch
from ngram.runtime.parallel import chunks, parallel_do
from ngram.store.building.from_ranks import Ranks, counts_from_ranks
from ngram.store.counts import Counts
from ngram.tokens.vocabulary import EOS


def count_ngrams(
    ids: Int32s,
    width: int,
    order: int,
    threads: int,
    on_order: Callable[[int], object] = lambda k: None,
) -> Counts:
    """Count the n-grams of `ids`, which are below `width`. The array is overwritten."""
    if len(ids) > MAX_SIZE:
        raise NgramError(
            f"this takes {MAX_SIZE:,} tokens at most; use less text, or plain training"
        )
    on_order(1)
    suffixes = sort_suffixes(ids, width, order, threads)
    ranks, buckets, tasks = _rank(ids, suffixes, order, threads), suffixes.buckets, suffixes.tasks()
    del suffixes
    return counts_from_ranks(ranks, buckets, tasks, order, threads, on_order)


def _rank(ids: Int32s, suffixes: SuffixArray, order: int, threads: int) -> Ranks:
    """Overwrites both `ids` and the suffix array's positions."""
    places, lengths = suffixes.positions, np.empty(len(ids), np.uint8)
    parallel_do(
        lambda part: _measure_windows(ids, order, places[part], lengths[part]),
        chunks(slice(0, len(ids))),
        threads,
    )
    counting_sort(places, len(suffixes.buckets) - 1, ids, threads)
    return Ranks(suffixes.lcp, lengths, following=ids)


@lean_kernel
def _measure_windows(ids: Int32s, order: int, places: Int32s, lengths: Bytes) -> None:
    """Measure each position's window, and replace the position by the word before it."""
    for i in range(len(places)):
        prefetch(ids, ahead(places, i) - 1)
        prefetch(ids, ahead(places, i) + order - 2)
        position, length = places[i], 1
        while length < order and ids[at(position + length - 1)] != EOS:
            length += 1
        places[i], lengths[i] = ids[position - 1], length
