"""Counting n-grams in memory.

In: the sentences end to end, each between <s> and </s>. Out: the trie, and each entry's count.

Once the positions are sorted by their windows, each k-gram is a stretch of ranks, and its entry
is the number of such stretches before it. Its suffix starts one position later. As in the
Burrows-Wheeler transform, dealing the ranks out by the word *before* each puts them in the order
of those earlier positions, which gives every rank the rank of the position after it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ngram.counting.positions import Sorted, deal, sort_positions
from ngram.errors import NgramError
from ngram.runtime.arrays import Bytes, Int32s, Int64s, frozen
from ngram.runtime.jit import ahead, at, count_bits, inlined, lean_kernel, prefetch
from ngram.runtime.parallel import chunks, parallel_do, parallel_map
from ngram.runtime.sorting import gather
from ngram.store.trie import MAX_SIZE, ROOT, Trie
from ngram.tokens.vocabulary import BOS, EOS


class _Ranks(NamedTuple):
    shared: Bytes
    lengths: Bytes
    following: Int32s
    """The rank of the next position, or of one whose window begins alike."""


def count_ngrams(
    ids: Int32s, width: int, order: int, threads: int, on_order: Callable[[int], None]
) -> tuple[Trie, Int32s]:
    """Count the n-grams of `ids`, which are below `width`. The array is used up as scratch."""
    _check_size(len(ids), "tokens", "less text")
    on_order(1)
    ordered = sort_positions(ids, width, order, threads)
    ranks, tasks, buckets = _rank(ids, ordered, order, threads), ordered.tasks(), ordered.buckets
    del ordered
    indexes = list(parallel_map(partial(_index_starts, ranks), range(1, order + 1), threads))
    levels = np.cumsum([0, 1, width, *(index[-1] >> 32 for index in indexes[1:])], dtype=np.int64)
    _check_size(levels[-1], "n-grams", "a lower order")
    words, links, counts = (np.empty(levels[-1], np.int32) for _ in range(3))
    trie = Trie(levels, words, links, np.empty(levels[-2] + 1, np.int32))

    unigrams = trie.level(1)
    words[ROOT], counts[ROOT], links[: unigrams.stop] = 0, 0, ROOT
    words[unigrams], counts[unigrams] = np.arange(width), np.diff(buckets)
    present = np.flatnonzero(counts[: unigrams.stop]).astype(np.int32)
    counts[1 + BOS] = 0  # never predicted, so that the unigrams' row is a distribution too
    trie.first[ROOT], trie.first[-1] = 1, levels[-1]
    if order > 1:
        _number_rows(indexes[1], buckets[:-1], levels[2], trie.first[unigrams])

    def fill(k: int, task: slice) -> None:
        starts = np.empty(task.stop - task.start + 1, np.int32)
        start = levels[k] + _starts_before(indexes[k - 1], task.start)
        size = _find_stretches(ranks, k, task.start, task.stop, starts, counts[start:])
        made, starts = slice(start, start + size), starts[:size]
        _link(indexes[k - 2], ranks.following, starts, levels[k - 1] * (k > 2), links[made])
        if k == 2:  # a word that the text lacks has an entry, but no stretch
            links[made] = present[links[made]]
        gather(frozen(words[:]), 0, frozen(links[made]), words[made])
        if k < order:
            _number_rows(indexes[k], starts, levels[k + 1], trie.first[made])

    for k in range(2, order + 1):
        on_order(k)
        parallel_do(partial(fill, k), tasks, threads)
    return Trie(frozen(levels), *map(frozen, trie[1:])), frozen(counts)


def _check_size(size: int, what: str, remedy: str) -> None:
    if size > MAX_SIZE:
        raise NgramError(f"this takes {MAX_SIZE:,} {what} at most; use {remedy}, or plain training")


def _rank(ids: Int32s, ordered: Sorted, order: int, threads: int) -> _Ranks:
    """Uses up both `ids` and the positions."""
    places, lengths = ordered.positions, np.empty(len(ids), np.uint8)
    parallel_do(
        lambda part: _look_around(ids, order, places[part], lengths[part]),
        chunks(slice(0, len(ids))),
        threads,
    )
    deal(places, len(ordered.buckets) - 1, ids, threads)
    return _Ranks(ordered.shared, lengths, ids)


def _index_starts(ranks: _Ranks, k: int) -> Int64s:
    """For every 32 ranks, how many k-grams start earlier, above a bit for each that starts one."""
    bits = np.zeros(len(ranks.shared) // 32 + 2, "<u4")
    for start in range(0, len(ranks.shared), 1 << 18):
        part = slice(start, start + (1 << 18))
        packed = np.packbits(
            (ranks.shared[part] < k) & (ranks.lengths[part] >= k), bitorder="little"
        )
        bits.view(np.uint8)[start // 8 :][: len(packed)] = packed
    ones = np.bitwise_count(bits)
    index: Int64s = ones.cumsum(dtype=np.int64) - ones << 32 | bits
    return index


@inlined
def _starts_before(index: Int64s, rank: int) -> int:
    return int(index[at(rank >> 5)] >> 32) + count_bits(
        index[at(rank >> 5)] & ((1 << (rank & 31)) - 1)
    )


@lean_kernel
def _look_around(ids: Int32s, order: int, places: Int32s, lengths: Bytes) -> None:
    """Measure each position's window, and replace the position by the word before it."""
    for i in range(len(places)):
        prefetch(ids, ahead(places, i) - 1)
        prefetch(ids, ahead(places, i) + order - 2)
        position, length = places[i], 1
        while length < order and ids[at(position + length - 1)] != EOS:
            length += 1
        places[i], lengths[i] = ids[position - 1], length


@lean_kernel
def _find_stretches(
    ranks: _Ranks, k: int, low: int, high: int, starts: Int32s, counts: Int32s
) -> int:
    """Fill in where each k-gram's stretch starts and how long it is, and return how many."""
    found = 0
    for rank in range(at(low), at(high)):
        starts[at(found)] = rank
        found += ranks.shared[rank] < k
    starts[found], size = high, 0
    for i in range(found):
        if ranks.lengths[at(starts[i])] >= k:
            counts[at(size)] = starts[at(i + 1)] - starts[i]
            starts[at(size)] = starts[i]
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
