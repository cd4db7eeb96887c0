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
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ngram.errors import NgramError, option
from ngram.runtime import workspace
from ngram.runtime.algorithms import gather
from ngram.runtime.arrays import MAX_SIZE, Bytes, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import ahead, at, count_bits, inlined, lean_kernel, prefetch
from ngram.runtime.workspace import (
    GrowingArray,
    Sliceable,
    Workspace,
    parallel_do,
    parallel_map,
    shifted,
)
from ngram.store.building.levels import Unlinked, link_by_windows
from ngram.store.trie import BOS_ENTRY, ROOT, Counts, index_type
from ngram.tokens.vocabulary import BOS, EOS

_WORDS, _COUNTS, _SIZES = range(3)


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
"""From the bigrams up, each level's words, counts and, below the top, where its rows end."""


class Outline(NamedTuple):
    """What must be known of every piece before any can be placed."""

    unigrams: Int64s
    """Three rows: words, counts and row sizes. Other pieces may add to those of the same word."""
    sizes: list[int]
    """How many entries each level of the piece has."""


class Place(NamedTuple):
    """Where one array of a piece belongs, and what is added to its values there."""

    array: Sliceable
    start: int
    added: int = 0


def rows_a_batch(order: int) -> int:
    return max(4 * workspace.CHUNK // (order + 1), 1)


def counts_from_run(
    run: Iterable[Int32s], width: int, order: int, tokens: int, space: Workspace
) -> Counts:
    """The run comes in batches, and counts `tokens` in all."""
    outline, piece = split_by_level(run, order, tokens, capacity=0)

    def place_all(places: list[list[Place]]) -> None:
        place_piece(piece, places[0], space)
        piece.clear()  # frees its scratch files before linking

    return counts_from_pieces([outline], place_all, width, tokens, space)


def split_by_level(
    run: Iterable[Int32s], order: int, tokens: int, capacity: int | None
) -> tuple[Outline, Piece]:
    """An array of more than `capacity` entries goes on disk."""
    types: list[DTypeLike] = [np.int32, index_type(tokens), index_type(tokens)] * (order - 1)
    arrays, unigrams = [GrowingArray(dtype, capacity) for dtype in types[:-1]], []
    size = rows_a_batch(order)
    made, previous = np.zeros((order, 3, size + 1), np.int64), np.full(order, -1, np.int32)
    # In `made`, a level's entries are start:last + 1. At first, slot 0 is empty.
    start, last = np.ones(order, np.int64), np.zeros(order, np.int64)
    ends = np.zeros(order, np.int64)

    def write(k: int, stop: int) -> None:
        if stop <= start[k]:
            return
        words, counts, sizes = entries = made[k, :, start[k] : stop]
        start[k] = 0
        if k == 0:
            unigrams.append(entries.copy())
            return
        arrays[3 * k - 3].append(words)
        arrays[3 * k - 2].append(counts)
        if k < order - 1:
            sizes[0] += ends[k]
            arrays[3 * k - 1].append(sizes.cumsum(out=sizes))
            ends[k] = sizes[-1]

    for rows in (batch[i : i + size] for batch in run for i in range(0, len(batch), size)):
        _add_rows(frozen(rows), previous, made, last)
        for k in np.flatnonzero(last).tolist():
            # A level's last entry may go on in the next batch, so it moves to the front.
            write(k, last[k])
            made[k, :, 0], start[k], last[k] = made[k, :, last[k]], 0, 0
    for k in range(order):
        write(k, 1)
    piece = [array.values() for array in arrays]
    joined = np.hstack([np.empty((3, 0), np.int64), *unigrams])
    return Outline(joined, [len(words) for words in piece[::3]]), piece


def counts_from_pieces(
    outlines: Iterable[Outline],
    place_all: Callable[[list[list[Place]]], None],
    width: int,
    tokens: int,
    space: Workspace,
) -> Counts:
    """`place_all` is given the places of each piece, and has `place_piece` put it there."""
    # Every word has an entry, also one that the text lacks.
    unigrams, sizes = np.zeros((3, width), np.int64), []
    for outline in outlines:
        unigrams[:, outline.unigrams[_WORDS]] += outline.unigrams
        sizes.append(outline.sizes)
    unigrams[_WORDS], unigrams[_COUNTS, BOS] = np.arange(width), 0
    levels = np.cumsum([0, 1, width, *np.sum(sizes, axis=0).tolist()], dtype=np.int64)
    size, rows = int(levels[-1]), int(levels[-2])
    words, counts = space.empty(size, np.int32), space.empty(size, index_type(tokens))
    links, first = space.empty(size, index_type(size)), space.empty(rows + 1, index_type(size))
    words[: 1 + width], counts[: 1 + width] = (np.append(0, each) for each in unigrams[:_SIZES])
    first[:2] = levels[1:3]
    if rows > 1:
        first[2 : 2 + width] = levels[2] + unigrams[_SIZES].cumsum()

    def places(starts: list[int]) -> list[Place]:
        found = []
        for start, above in zip_longest(starts, starts[1:]):
            found += [Place(words, start), Place(counts, start)]
            if above is not None:
                found.append(Place(first, start + 1, above))
        return found

    starts = levels[2:-1] + np.cumsum(sizes, axis=0, dtype=np.int64) - sizes
    place_all([places(each) for each in starts.tolist()])
    link_by_windows(Unlinked(levels, words, links, first), space)
    return Counts(levels, words, links, first, counts)


def place_piece(piece: Piece, places: list[Place], space: Workspace) -> None:
    def copy(source: Sliceable, place: Place, part: slice) -> None:
        values = source[part]
        if place.added:
            values = np.add(values, place.added, dtype=place.array.dtype)
        place.array[shifted(part, place.start)] = values

    for source, place in zip(piece, places, strict=True):
        space.do(partial(copy, source, place), workspace.chunks(slice(0, len(source))))


@lean_kernel
def _add_rows(rows: Int32s, previous: Int32s, made: Int64s, last: Int64s) -> None:
    order = len(previous)
    for row in range(len(rows)):
        is_new = False
        for k in range(order):
            word = rows[row, k]
            is_new |= word != previous[k]
            if is_new:
                last[k] += 1
                made[k, _WORDS, last[k]] = previous[k] = word
                made[k, _COUNTS, last[k]] = made[k, _SIZES, last[k]] = 0
                if k:
                    made[k - 1, _SIZES, last[k - 1]] += 1
            made[k, _COUNTS, last[k]] += rows[row, order]
            if word == EOS:
                break
