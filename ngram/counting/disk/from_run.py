"""Building a trie on disk from one sorted run, in bounded memory.

In: the run, in batches. Out: the trie and counts that counting the text in memory would give.
"""

from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from ngram.counting.disk.runs import rows_a_batch
from ngram.runtime.arrays import Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import lean_kernel, prefetch
from ngram.runtime.parallel import chunks
from ngram.runtime.spill import Spill
from ngram.runtime.workspace import Rows, Workspace, row_tasks, shifted
from ngram.store.trie import ROOT, Trie, index_type
from ngram.tokens.vocabulary import BOS, EOS

_WORDS, _COUNTS, _SIZES = range(3)
_AHEAD = 16


def assemble(
    run: Iterable[Int32s], width: int, order: int, tokens: int, space: Workspace
) -> tuple[Trie, Integers]:
    found = _split_by_level(run, order, index_type(tokens))
    _fill_in_unigrams(found[0], width)
    levels = np.cumsum([0, 1, *(len(level[_WORDS]) - 1 for level in found)], dtype=np.int64)
    entries, rows = int(levels[-1]), int(levels[-2])
    words, counts = space.empty(entries, np.int32), space.empty(entries, index_type(tokens))
    links, first = (space.empty(size, index_type(entries)) for size in (entries, rows + 1))
    words[:1], counts[:1], links[: 1 + width] = [0], [0], np.full(1 + width, ROOT)
    first[:2] = levels[1:3]
    for k in range(1, order + 1):
        level = found.pop(0)  # so that its files go as soon as they are copied
        items = slice(1, len(level[_WORDS]))
        space.copy(level[_WORDS], items, words, int(levels[k]))
        space.copy(level[_COUNTS], items, counts, int(levels[k]))
        for part in chunks(items) if k < order else []:
            starts = shifted(part, int(levels[k]))
            first[starts] = first[starts.start - 1] + level[_SIZES][part].cumsum(dtype=np.int64)
    counts[1 + BOS : 2 + BOS] = [0]
    trie = Trie(frozen(levels), words, links, first)
    for k in range(2, order + 1):
        for window in _row_windows(trie, trie.level(k - 2), space):
            _link_level(trie, k, window, space)
    return trie, counts


def _split_by_level(run: Iterable[Int32s], order: int, count_type: DTypeLike) -> list[list[Any]]:
    """Each level's words, counts and row sizes, after one slot that stands for nothing."""
    found = [[Spill(np.int32), Spill(count_type), Spill(np.int32)] for _ in range(order)]
    size = rows_a_batch(order)
    made, previous = np.zeros((order, 3, size + 1), np.int64), np.full(order, -1, np.int32)
    last = np.zeros(order, np.int64)

    def write(k: int, stop: int) -> None:
        for field in (_WORDS, _COUNTS, _SIZES)[: 2 + (k < order - 1)]:
            found[k][field].append(made[k, field, :stop])

    for rows in (batch[i : i + size] for batch in run for i in range(0, len(batch), size)):
        _add_rows(frozen(rows), previous, made, last)
        for k in range(order):
            # A level's last entry may go on in the next batch, so it moves to the front.
            write(k, last[k])
            made[k, :, 0], last[k] = made[k, :, last[k]], 0
    for k in range(order):
        write(k, 1)
    return found


def _fill_in_unigrams(level: list[Any], width: int) -> None:
    """Every word has an entry, also one that the text lacks."""
    places = 1 + level[_WORDS][1:]
    for field, sparse in enumerate(level):
        level[field] = np.zeros(1 + width, sparse.dtype)
        level[field][places[: len(sparse[1:])]] = sparse[1:]
    level[_WORDS][1:] = np.arange(width)


def _row_windows(trie: Trie, rows: slice, space: Workspace) -> Iterator[slice]:
    """Ranges of rows whose starts and words fit in memory together."""
    start, size = rows.start, 0
    for task in row_tasks(trie.first, rows):
        more = len(task.starts) * trie.first.dtype.itemsize + 4 * int(task.starts[-1])
        if size and size + more > cast(int, space.room):
            yield slice(start, task.rows.start)
            start, size = task.rows.start, 0
        size += more
    yield slice(start, rows.stop)


def _link_level(trie: Trie, k: int, window: slice, space: Workspace) -> None:
    """The suffix of "h w" is w in the row of h's suffix. Link those whose row is in the window."""
    first = space.load(trie.first, slice(window.start, window.stop + 1))
    known = space.load(trie.words, trie.entries(window))

    def link(task: Rows) -> None:
        links, rows = trie.links[task.entries], trie.links[task.rows] - window.start
        _find_suffixes(first, known, rows, task.starts, trie.words[task.entries], links)
        trie.links[task.entries] = links

    space.do(link, row_tasks(trie.first, trie.level(k - 1)))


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


@lean_kernel
def _find_suffixes(
    first: Integers, known: Int32s, rows: Integers, starts: Int64s, words: Int32s, links: Integers
) -> None:
    for i in range(len(rows)):
        prefetch(first, rows[min(i + 2 * _AHEAD, len(rows) - 1)])
        soon = rows[min(i + _AHEAD, len(rows) - 1)]
        if 0 <= soon < len(first) - 1:
            prefetch(known, first[soon] + (first[soon + 1] - first[soon]) // 2 - first[0])
        if not 0 <= rows[i] < len(first) - 1:
            continue
        low = first[rows[i]] - first[0]
        for entry in range(starts[i], starts[i + 1]):
            size = first[rows[i] + 1] - first[0] - low
            while size > 1:
                half = size >> 1
                low += half * (known[low + half] <= words[entry])
                size -= half
            links[entry] = first[0] + low
