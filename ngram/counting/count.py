"""Counting n-grams in memory.

In: the sentences end to end, each between <s> and </s>. Out: their counts.

The suffix array puts equal n-grams side by side. As in the Burrows-Wheeler transform, a stable sort
of its ranks by the word *before* each puts them in the order of those earlier positions, which
gives every rank the rank of the position after it.
"""

from collections.abc import Callable

from ngram.counting.suffix_array import counting_sort, sort_suffixes
from ngram.errors import NgramError
from ngram.runtime.arrays import MAX_SIZE, Int32s, Int64s
from ngram.runtime.memory import return_freed_pages
from ngram.store.building.from_ranks import Ranks, counts_from_ranks
from ngram.store.counts import Counts

# Tokens in a text whose reading and sorting leave tens of megabytes unused.
_WORTH_TRIMMING = 1 << 22


def count_ngrams(
    ids: Int32s,
    width: int,
    order: int,
    threads: int,
    on_order: Callable[[int], object] = lambda k: None,
    weights: Int64s | None = None,
) -> Counts:
    """Count the n-grams of `ids`, which are below `width`. The array is overwritten.

    An n-gram counts as many times as the weight of its first id.
    """
    if len(ids) > MAX_SIZE:
        raise NgramError(
            f"this takes {MAX_SIZE:,} tokens at most; use less text, or plain training"
        )
    on_order(1)
    suffixes = sort_suffixes(ids, width, order, threads, preceding=weights is None)
    running = None if weights is None else suffixes.running_weights(weights)
    if weights is not None:  # they needed the positions themselves
        suffixes = suffixes._replace(positions=ids.take(suffixes.positions - 1))
    counting_sort(suffixes.positions, width, ids, threads)
    ranks = Ranks(suffixes.lcp, suffixes.lengths, following=ids)
    buckets, tasks = suffixes.buckets, suffixes.tasks()
    del suffixes
    if len(ids) > _WORTH_TRIMMING:
        return_freed_pages()
    return counts_from_ranks(ranks, buckets, tasks, order, threads, on_order, running)
