"""Building the trie of a text's counts. Both ways give the same `Counts`.

In memory, `counts_from_ranks` reads it off the suffix array. A position's *rank* is its place in
that array. Each k-gram is an interval of ranks, and its place in its level is the number of such
intervals before it. Its suffix starts one position later in the text, which gives its suffix link
with no search. Searching would make training at order 5 take about 15% longer.

On disk, `counts_from_run` reads a sorted run (see `counting/disk.py`) in bounded memory. A cluster
cuts the run into ranges, anywhere that its first two words change. Each range is split by level
into a `Piece`. Once the sizes of all the pieces are known, each is copied into the trie by itself.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.errors import NgramError, option
from ngram.runtime import workspace
from ngram.runtime.algorithms import gather
from ngram.runtime.arrays import MAX_SIZE, Bytes, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import ahead, at, count_bits, inlined, lean_kernel, prefetch
from ngram.runtime.workspace import (
    GrowingArray,
    Sliceable,
    Workspace,
    chunks,
    parallel_do,
    parallel_map,
    shifted,
)
from ngram.store.building.levels import link
from ngram.store.trie import BOS_ENTRY, ROOT, Counts, index_type
from ngram.tokens.vocabulary import BOS, EOS

_WORD, _COUNT, _ROW = range(3)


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
    """`buckets` has the rank at which each word starts. `tasks` are ranges of whole buckets.

    If the ranks have weights, `running` is the sum of those before each.
    """
    width = len(buckets) - 1
    indexes = list(parallel_map(partial(_index_starts, ranks), range(1, order + 1), threads))
    levels = np.cumsum([0, 1, width, *(index[-1] >> 32 for index in indexes[1:])], dtype=np.int64)
    if levels[-1] > MAX_SIZE:
        raise NgramError(
            f"at most {MAX_SIZE:,} n-grams can be counted in memory; "
            f"use a lower order, or train without {option('ensemble')}"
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


Piece = list[Sliceable]
"""For each length from 1, the n-grams of a range: each one's last word, count and row's start.

Those three numbers are one item of raw bytes, which NumPy copies faster than a record.
"""


class Outline(NamedTuple):
    """What must be known of every piece before any can be placed."""

    unigrams: NDArray[np.void]
    """The first and the last of them may also occur in the neighbouring pieces."""
    sizes: list[int]
    """How many n-grams it has of each length from 2, and then a 0."""


class Place(NamedTuple):
    """Where a piece's n-grams of one length go in the trie's arrays, and where their rows start."""

    words: Sliceable
    counts: Sliceable
    first: Sliceable
    start: int
    first_longer: int

    def fill(self, ngrams: Sliceable, space: Workspace, skipped: int = 0) -> None:
        def copy(part: slice) -> None:
            words, counts, rows = _columns(ngrams[part])
            entries = shifted(part, self.start + skipped)
            self.words[entries], self.counts[entries] = words, counts
            if entries.stop < len(self.first):
                self.first[entries] = rows.astype(np.int64) + self.first_longer

        space.do(copy, chunks(slice(0, len(ngrams))))


def _columns(ngrams: NDArray[np.void]) -> Integers:
    return ngrams.view(f"i{ngrams.itemsize // 3}").reshape(-1, 3).T


def rows_a_batch(order: int) -> int:
    return max(4 * workspace.CHUNK // (order + 1), 1)


def counts_from_run(
    run: Iterable[Int32s], width: int, order: int, tokens: int, space: Workspace
) -> Counts:
    """The run comes in batches, and counts `tokens` in all."""
    outline, piece = split_by_level(run, order, tokens, capacity=0)

    def fill_all(places: list[list[Place]]) -> None:
        for place in places[0]:
            place.fill(piece.pop(1), space)  # which frees its scratch file

    return counts_from_pieces([outline], fill_all, width, tokens, space)


def split_by_level(
    run: Iterable[Int32s], order: int, tokens: int, capacity: int | None
) -> tuple[Outline, Piece]:
    """An array of more than `capacity` n-grams goes on disk."""
    size = rows_a_batch(order)
    made, previous = np.zeros((order, size + 1, 3), index_type(tokens)), np.full(order, -1)
    item = np.dtype(f"V{3 * made.itemsize}")
    arrays = [GrowingArray(item, capacity) for _ in range(order)]
    # For each length, how many n-grams there have been, and how many of them are in `made`.
    totals, held = np.zeros((2, order + 1), np.int64)

    def write(kept: int) -> None:
        for k in np.flatnonzero(held > kept).tolist():
            arrays[k].append(made[k, : held[k] - kept].view(item).ravel())
            made[k, 0], held[k] = made[k, held[k] - 1], kept

    for rows in (batch[i : i + size] for batch in run for i in range(0, len(batch), size)):
        _add_rows(frozen(rows), previous, made, held, totals)
        write(kept=1)  # the last n-gram of each length may go on in the next batch
    write(kept=0)
    piece = [array.values() for array in arrays]
    return Outline(piece[0][:], totals[1:].tolist()), piece


def counts_from_pieces(
    outlines: list[Outline],
    fill_all: Callable[[list[list[Place]]], None],
    width: int,
    tokens: int,
    space: Workspace,
) -> Counts:
    """`fill_all` is given each piece's places, from the bigrams up, and fills them."""
    # Every word has an entry, also one that the text lacks.
    word_counts, row_sizes = np.zeros((2, width), np.int64)
    for unigrams, own_sizes in outlines:
        own_words, own_counts, own_rows = _columns(unigrams)
        word_counts[own_words] += own_counts
        row_sizes[own_words] += np.diff(own_rows, append=own_sizes[0])
    word_counts[BOS] = 0
    sizes = np.array([outline.sizes for outline in outlines], np.int64)
    levels = np.cumsum([0, 1, width, *sizes.sum(axis=0)[:-1]], dtype=np.int64)
    rows, size = levels[-2:].tolist()
    words, counts = space.empty(size, np.int32), space.empty(size, index_type(tokens))
    links, first = space.empty(size, index_type(size)), space.empty(rows + 1, index_type(size))
    words[: 1 + width], counts[: 1 + width] = np.r_[0, :width], np.append(0, word_counts)
    first[:1], first[rows:] = [1], [size]
    if rows > 1:
        first[1 : 1 + width] = levels[2] + row_sizes.cumsum() - row_sizes
    starts = (levels[2:] + sizes.cumsum(axis=0) - sizes).tolist()
    fill_all([[Place(words, counts, first, *pair) for pair in pairwise(own)] for own in starts])
    link(levels, words, links, first, space)
    return Counts(levels, words, links, first, counts)


@lean_kernel
def _add_rows(rows: Int32s, previous: Int64s, made: Integers, held: Int64s, totals: Int64s) -> None:
    order = len(previous)
    for row in range(len(rows)):
        is_new = False
        for k in range(order):
            word = rows[row, k]
            is_new |= word != previous[k]
            if is_new:
                made[k, held[k], _WORD] = previous[k] = word
                made[k, held[k], _COUNT], made[k, held[k], _ROW] = 0, totals[k + 1]
                held[k], totals[k] = held[k] + 1, totals[k] + 1
            made[k, held[k] - 1, _COUNT] += rows[row, order]
            if word == EOS:
                break
