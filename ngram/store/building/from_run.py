"""Building a trie in scratch files from one sorted run, in bounded memory.

A *run* has a row for each window of the text: its words, padded with </s>, then its count. The
result is what counting the text in memory would give.

The run may be cut into ranges, anywhere that its first two words change. Each range is split by
level into a *piece*. Once the pieces' outlines are known, each can be placed in the trie by itself.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ngram.runtime import parallel
from ngram.runtime.arrays import Int32s, Int64s, frozen
from ngram.runtime.jit import lean_kernel
from ngram.runtime.spill import GrowingArray, Sliceable
from ngram.runtime.workspace import Workspace, shifted
from ngram.store.building.links import Unlinked, link_by_windows
from ngram.store.counts import Counts
from ngram.store.trie import index_type
from ngram.tokens.vocabulary import BOS, EOS

_WORDS, _COUNTS, _SIZES = range(3)

Piece = list[Sliceable]
"""From the bigrams up, each level's words, counts and, below the top, where its rows end."""


class Outline(NamedTuple):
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
    return max(4 * parallel.CHUNK // (order + 1), 1)


def counts_from_run(
    run: Iterable[Int32s], width: int, order: int, tokens: int, space: Workspace
) -> Counts:
    """The run comes in batches, and counts `tokens` in all."""
    outline, piece = split_by_level(run, order, tokens, capacity=0)

    def place_all(places: list[list[Place]]) -> None:
        place_piece(piece, places[0], space)
        piece.clear()  # so that its files go before linking

    return counts_from_pieces([outline], place_all, width, tokens, space)


def split_by_level(
    run: Iterable[Int32s], order: int, tokens: int, capacity: int | None
) -> tuple[Outline, Piece]:
    """An array of more than `capacity` entries goes on disk."""
    types: list[DTypeLike] = [np.int32, index_type(tokens), index_type(tokens)] * (order - 1)
    arrays, unigrams = [GrowingArray(dtype, capacity) for dtype in types[:-1]], []
    size = rows_a_batch(order)
    made, previous = np.zeros((order, 3, size + 1), np.int64), np.full(order, -1, np.int32)
    # Each level starts with one slot that stands for nothing.
    start, last, ends = (
        np.ones(order, np.int64),
        np.zeros(order, np.int64),
        np.zeros(order, np.int64),
    )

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
        space.do(partial(copy, source, place), parallel.chunks(slice(0, len(source))))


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
