"""A suffix array and its LCP array: the positions of a text, sorted by the words that start there.

Only a position's *window* counts: its next `order` words, or fewer up to </s>. Positions go into a
bucket for each first word. Then each group that is still tied is sorted by as many further words
as fit in a 64-bit key, until the windows are used up. Random access to the text is what costs
most, so all the keys of a position are made in one visit.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ngram.runtime import workspace
from ngram.runtime.algorithms import sort_rows
from ngram.runtime.arrays import Bytes, Int32s, Int64s, frozen
from ngram.runtime.jit import AHEAD, ahead, at, lean_kernel, prefetch, wide
from ngram.runtime.workspace import parallel_do, row_chunks
from ngram.tokens.vocabulary import EOS


class SuffixArray(NamedTuple):
    """A position's place in this order is its *rank*."""

    positions: Int32s
    """Or, if `preceding` was asked for, the word before each: the Burrows-Wheeler transform."""
    lengths: Bytes
    """How many words each window has."""
    lcp: Bytes
    """The longest common prefix, in words, with the window before; `order` if they are equal."""
    buckets: Int32s
    """The rank at which each first word starts, and the last one ends."""

    def tasks(self) -> list[slice]:
        """Ranges of ranks, each of whole buckets."""
        words = row_chunks(self.buckets, slice(0, len(self.buckets) - 1))
        ranks = (slice(*self.buckets[[part.start, part.stop]].tolist()) for part in words)
        return [part for part in ranks if part.start < part.stop]


class _KeyLayout(NamedTuple):
    """A sort key has up to `step` words in its high bits, and the window's index in its low."""

    order: int
    step: int
    word_bits: int
    place_bits: int


def sort_suffixes(
    ids: Int32s, width: int, order: int, threads: int, preceding: bool = False
) -> SuffixArray:
    """`ids` are whole sentences, of words below `width`."""
    ids, positions = frozen(ids[:]), np.empty(len(ids), np.int32)
    buckets = counting_sort(ids, width, positions, threads)
    result = SuffixArray(
        positions, np.empty(len(ids), np.uint8), np.empty(len(ids), np.uint8), buckets
    )

    def sort(ranks: slice) -> None:
        size = ranks.stop - ranks.start
        word_bits, place_bits = (width - 1).bit_length(), size.bit_length()
        layout = _KeyLayout(order, (63 - place_bits) // word_bits, word_bits, place_bits)
        depths = range(1, order, layout.step)
        low, high = buckets.searchsorted(np.array([ranks.start, ranks.stop], np.int32))
        bounds = buckets[low : high + 1] - ranks.start
        bounds = bounds[np.diff(bounds, prepend=-1) > 0]  # a word that the text lacks has no bucket
        starts, sizes, lcp = bounds[:-1], np.diff(bounds), result.lcp[ranks]
        sizes[ids[positions[ranks][starts]] == EOS] = 0
        lcp[:] = order
        lcp[starts] = 0

        rounds, lengths = np.empty((max(len(depths), 1), size), np.int64), np.empty(size, np.uint8)
        items, keys = positions[ranks].copy(), rounds[0]
        _pack(ids, layout, preceding, items, lengths, rounds)
        for depth, next_keys in zip(depths, rounds, strict=False):
            members = np.empty(sizes.sum() + 1, np.int32)
            _list_members(starts, sizes, members)
            if depth > 1:
                _load_next_keys(members[:-1], layout, next_keys, keys)
            sort_rows(keys, starts, sizes)
            starts, sizes = np.empty((2, len(members) // 2 + 1), np.int32)
            tied = _split(keys, members[:-1], layout, depth, lcp, starts, sizes)
            starts, sizes = starts[:tied], sizes[:tied]
        _put_in_order(keys, layout, items, lengths, positions[ranks], result.lengths[ranks])

    parallel_do(sort, result.tasks(), threads)
    return result


def counting_sort(words: Int32s, width: int, places: Int32s, threads: int) -> Int32s:
    """Fill `places` with the places of word 0 in rising order, then those of word 1, and so on.

    Return where each word's bucket starts, and the last one ends. Each thread takes a share of the
    words, and fills its own part of every bucket.
    """
    shares = np.array_split(frozen(words[:]), min(threads, 1 + len(words) // width))
    starts, each = [0, *accumulate(map(len, shares))], range(len(shares))
    tallies, size = np.zeros((len(shares), width), np.int32), 64 * workspace.CHUNK
    rounds = [[(i, slice(j, j + size)) for i in each] for j in range(0, len(shares[0]), size)]
    for tasks in rounds:
        parallel_do(lambda task: _tally(shares[task[0]][task[1]], tallies[task[0]]), tasks, threads)
    buckets = np.append(0, tallies.sum(axis=0)).cumsum().astype(np.int32)
    filled = buckets[:-1] + np.cumsum(tallies, axis=0, dtype=np.int32) - tallies

    def scatter_part(task: tuple[int, slice]) -> None:
        i, part = task
        _scatter(shares[i][part], starts[i] + part.start, filled[i], places)

    for tasks in rounds:
        parallel_do(scatter_part, tasks, threads)
    return buckets


@lean_kernel
def _tally(words: Int32s, tallies: Int32s) -> None:
    for word in words:
        tallies[at(word)] += 1


@lean_kernel
def _scatter(words: Int32s, offset: int, filled: Int32s, places: Int32s) -> None:
    for i in range(len(words)):
        prefetch(filled, ahead(words, i + AHEAD))
        prefetch(places, filled[at(ahead(words, i))])
        places[at(filled[at(words[i])])] = offset + i
        filled[at(words[i])] += 1


@lean_kernel
def _list_members(starts: Int32s, sizes: Int32s, members: Int32s) -> None:
    """List the ranks in all the groups. One loop over them is quicker than many short loops."""
    # Write the gap from each member to the next, which is 1 within a group, and then sum the gaps.
    members[:] = 1
    size = end = 0
    for group in range(len(starts)):
        members[size] = starts[group] - end
        end = starts[group] + sizes[group] - 1 if sizes[group] else end
        size += sizes[group]
    for i in range(1, len(members)):
        members[i] += members[i - 1]


@lean_kernel
def _pack(
    ids: Int32s, layout: _KeyLayout, preceding: bool, items: Int32s, lengths: Bytes, rounds: Int64s
) -> None:
    """Measure the window at each position in `items`, and make its keys, padded with </s>."""
    last = len(ids) - 1
    for i in range(len(items)):
        prefetch(ids, ahead(items, i) - 1)
        prefetch(ids, ahead(items, i) + layout.order - 1)
        position = wide(items[i])
        word, place, length = ids[at(position)], position + 1, 1
        for turn in range(len(rounds)):
            key, stop = 0, min(place + layout.step, position + layout.order)
            while place < stop:
                length += word != EOS
                following = ids[at(min(place, last))]
                word = EOS if word == EOS else following
                key, place = key << layout.word_bits | word, place + 1
            rounds[turn, i] = key << layout.place_bits | i
        lengths[i] = length
        if preceding:
            items[i] = ids[position - 1]


@lean_kernel
def _load_next_keys(members: Int32s, layout: _KeyLayout, next_keys: Int64s, keys: Int64s) -> None:
    low = (1 << layout.place_bits) - 1
    for rank in members:
        keys[at(rank)] = next_keys[at(keys[at(rank)] & low)]


@lean_kernel
def _put_in_order(
    keys: Int64s,
    layout: _KeyLayout,
    items: Int32s,
    lengths: Bytes,
    sorted_items: Int32s,
    sorted_lengths: Bytes,
) -> None:
    for rank in range(len(keys)):
        place = at(keys[rank] & ((1 << layout.place_bits) - 1))
        sorted_items[rank], sorted_lengths[rank] = items[place], lengths[place]


@lean_kernel
def _split(
    keys: Int64s,
    members: Int32s,
    layout: _KeyLayout,
    depth: int,
    lcp: Bytes,
    starts: Int32s,
    sizes: Int32s,
) -> int:
    """Note where the keys differ, and list the groups that are still tied. Return how many.

    Comparisons are added and multiplied, since branches on them could not be predicted.
    """
    stop = min(depth + layout.step, layout.order)
    tied = size = before = 0
    for rank in members:
        words = keys[at(rank)] >> layout.place_bits
        common, differences = stop, words ^ before
        for _ in range(depth, stop):
            common -= differences != 0
            differences >>= layout.word_bits
        lcp[at(rank)] = common = min(lcp[at(rank)], layout.order if common == stop else common)
        is_tied = (common == layout.order) & (words & ((1 << layout.word_bits) - 1) != EOS)
        tied += (size > 1) & (not is_tied)
        size = size * is_tied + 1
        starts[at(tied)], sizes[at(tied)], before = rank + 1 - size, size, words
    return tied + (size > 1)
