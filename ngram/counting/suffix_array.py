"""A suffix array and its LCP array: the positions of a text, sorted by the words that start there.

Only a position's *window* counts: its next `order` words, or fewer up to </s>. Positions go into a
bucket for each first word. Then each group that is still tied is sorted by as many further words
as fit beside the position in a 64-bit key, until the windows are used up.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ngram.runtime import parallel
from ngram.runtime.arrays import Bytes, Int32s, Int64s, frozen
from ngram.runtime.jit import AHEAD, ahead, at, lean_kernel, prefetch
from ngram.runtime.parallel import parallel_do, row_chunks
from ngram.runtime.sorting import sort_rows
from ngram.tokens.vocabulary import EOS


class SuffixArray(NamedTuple):
    """A position's place in this order is its *rank*."""

    positions: Int32s
    lcp: Bytes
    """The longest common prefix, in words, with the window before; `order` if they are equal."""
    buckets: Int32s
    """The rank at which each first word starts, and the last one ends."""

    def tasks(self) -> list[slice]:
        """Ranges of ranks that cut no bucket."""
        words = row_chunks(self.buckets, slice(0, len(self.buckets) - 1))
        ranks = (slice(*self.buckets[[part.start, part.stop]].tolist()) for part in words)
        return [part for part in ranks if part.start < part.stop]


class _Layout(NamedTuple):
    """A key is words `depth` up to `stop` of a window, above its position."""

    depth: int
    stop: int
    order: int
    word_bits: int
    position_bits: int


def sort_suffixes(ids: Int32s, width: int, order: int, threads: int) -> SuffixArray:
    """`ids` are whole sentences, of words below `width`."""
    ids, positions = frozen(ids[:]), np.empty(len(ids), np.int32)
    result = SuffixArray(
        positions, np.empty(len(ids), np.uint8), counting_sort(ids, width, positions, threads)
    )
    bits = (width - 1).bit_length(), len(ids).bit_length()
    step = (63 - bits[1]) // bits[0]

    def sort(ranks: slice) -> None:
        keys, lcp = positions[ranks].astype(np.int64), result.lcp[ranks]
        low, high = result.buckets.searchsorted(np.array([ranks.start, ranks.stop], np.int32))
        bounds = result.buckets[low : high + 1] - ranks.start
        bounds = bounds[np.diff(bounds, prepend=-1) > 0]  # a word that the text lacks has no bucket
        lcp[:] = order
        lcp[bounds[:-1]] = 0
        starts, sizes = bounds[:-1], np.diff(bounds)
        sizes[ids[keys[starts]] == EOS] = 0
        for depth in range(1, order, step):
            layout = _Layout(depth, min(depth + step, order), order, *bits)
            members = np.empty(sizes.sum() + 1, np.int32)
            _list_members(starts, sizes, members)
            _pack(ids, members[:-1], layout, keys)
            sort_rows(keys, starts, sizes)
            starts, sizes = np.empty((2, len(members) // 2 + 1), np.int32)
            tied = _split(keys, members[:-1], layout, lcp, starts, sizes)
            starts, sizes = starts[:tied], sizes[:tied]
        np.bitwise_and(keys, (1 << bits[1]) - 1, out=positions[ranks], casting="unsafe")

    parallel_do(sort, result.tasks(), threads)
    return result


def counting_sort(words: Int32s, width: int, places: Int32s, threads: int) -> Int32s:
    """Fill `places` with the places of word 0 in rising order, then those of word 1, and so on.

    Return where each word's bucket starts, and the last one ends. Each thread takes a share of the
    words, and fills its own part of every bucket.
    """
    shares = np.array_split(frozen(words[:]), min(threads, 1 + len(words) // width))
    starts, each = [0, *accumulate(map(len, shares))], range(len(shares))
    tallies, size = np.zeros((len(shares), width), np.int32), 64 * parallel.CHUNK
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
def _pack(ids: Int32s, members: Int32s, layout: _Layout, keys: Int64s) -> None:
    """Put the next words of each member's window into its key, padded with </s>."""
    low, last = (1 << layout.position_bits) - 1, len(ids) - 1
    for i in range(len(members)):
        prefetch(ids, (keys[at(ahead(members, i))] & low) + layout.depth)
        position = keys[at(members[i])] & low
        key = word = 0
        for place in range(position + layout.depth, position + layout.stop):
            following = ids[at(min(place, last))]
            word = EOS if word == EOS else following
            key = key << layout.word_bits | word
        keys[at(members[i])] = key << layout.position_bits | position


@lean_kernel
def _split(
    keys: Int64s, members: Int32s, layout: _Layout, lcp: Bytes, starts: Int32s, sizes: Int32s
) -> int:
    """Note where the keys differ, and list the groups that are still tied. Return how many.

    Comparisons are added and multiplied, since branches on them could not be predicted.
    """
    tied = size = before = 0
    for rank in members:
        words = keys[at(rank)] >> layout.position_bits
        common, differences = layout.stop, words ^ before
        for _ in range(layout.depth, layout.stop):
            common -= differences != 0
            differences >>= layout.word_bits
        lcp[at(rank)] = common = min(
            lcp[at(rank)], layout.order if common == layout.stop else common
        )
        is_tied = (common == layout.order) & (words & ((1 << layout.word_bits) - 1) != EOS)
        tied += (size > 1) & (not is_tied)
        size = size * is_tied + 1
        starts[at(tied)], sizes[at(tied)], before = rank + 1 - size, size, words
    return tied + (size > 1)
