"""Building a trie in scratch files from one sorted run, in bounded memory.

A *run* has a row for each window of the text: its words, padded with </s>, then its count. The
result is what counting the text in memory would give.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from ngram.runtime import parallel
from ngram.runtime.arrays import Int32s, Int64s, frozen
from ngram.runtime.jit import lean_kernel
from ngram.runtime.spill import Sliceable, Spill
from ngram.runtime.workspace import Workspace, shifted
from ngram.store.building.links import Unlinked, link_by_windows
from ngram.store.counts import Counts
from ngram.store.trie import index_type, unigram_slice
from ngram.tokens.vocabulary import BOS, EOS

_WORDS, _COUNTS, _SIZES = range(3)


def rows_a_batch(order: int) -> int:
    return max(4 * parallel.CHUNK // (order + 1), 1)


def counts_from_run(
    run: Iterable[Int32s], width: int, order: int, tokens: int, room: int, threads: int
) -> Counts:
    """The run comes in batches, and counts `tokens` in all. `room` is the memory, in bytes."""
    space, count_type = Workspace(threads, room), index_type(tokens)
    found = _split_by_level(run, order, count_type)
    _fill_in_unigrams(found[0], width)
    levels = np.cumsum([0, 1, *(len(level[_WORDS]) - 1 for level in found)], dtype=np.int64)
    entries, rows = int(levels[-1]), int(levels[-2])
    words, counts = Spill(np.int32, entries), Spill(count_type, entries)
    links, first = Spill(index_type(entries), entries), Spill(index_type(entries), rows + 1)
    first[:2] = levels[1:3]
    for k in range(1, order + 1):
        level = found.pop(0)  # so that its files go as soon as they are copied
        items = slice(1, len(level[_WORDS]))
        space.copy(level[_WORDS], items, words, int(levels[k]))
        space.copy(level[_COUNTS], items, counts, int(levels[k]))
        for part in parallel.chunks(items) if k < order else []:
            starts = shifted(part, int(levels[k]))
            first[starts] = first[starts.start - 1] + level[_SIZES][part].cumsum(dtype=np.int64)
    counts[unigram_slice(BOS)] = [0]
    link_by_windows(Unlinked(levels, words, links, first), room, threads)
    return Counts(levels, words, links, first, counts)


def _split_by_level(
    run: Iterable[Int32s], order: int, count_type: DTypeLike
) -> list[list[Sliceable]]:
    """Each level's words, counts and row sizes, after one slot that stands for nothing."""
    found = [[Spill(np.int32), Spill(count_type), Spill(np.int32)] for _ in range(order)]
    size = rows_a_batch(order)
    made, previous = np.zeros((order, 3, size + 1), np.int64), np.full(order, -1, np.int32)
    last = np.zeros(order, np.int64)

    def write(k: int, stop: int) -> None:
        has_rows = k < order - 1
        for field in (_WORDS, _COUNTS, _SIZES) if has_rows else (_WORDS, _COUNTS):
            found[k][field].append(made[k, field, :stop])

    for rows in (batch[i : i + size] for batch in run for i in range(0, len(batch), size)):
        _add_rows(frozen(rows), previous, made, last)
        for k in range(order):
            # A level's last entry may go on in the next batch, so it moves to the front.
            write(k, last[k])
            made[k, :, 0], last[k] = made[k, :, last[k]], 0
    for k in range(order):
        write(k, 1)
    return [list(level) for level in found]


def _fill_in_unigrams(level: list[Sliceable], width: int) -> None:
    """Every word has an entry, also one that the text lacks."""
    places = 1 + level[_WORDS][1:]
    for field, sparse in enumerate(level):
        dense = np.zeros(1 + width, sparse.dtype)
        dense[places[: len(sparse[1:])]] = sparse[1:]  # at order 1 there are no row sizes
        level[field] = dense
    level[_WORDS][1:] = np.arange(width)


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
