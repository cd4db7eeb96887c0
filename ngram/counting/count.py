"""Counting n-grams by sorting the positions of the text, one word deeper for each order.

In: the sentences end to end, each between <s> and </s>. Out: the trie, and each entry's count.

The positions where a k-gram occurs form a bucket. Sorting a bucket by the k-gram that starts one
position later splits it into the buckets of its (k+1)-grams, in column order, and that sort key
is each new entry's suffix link.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ngram.arrays import Int32s, Int64s, frozen
from ngram.counting.rows import LOW_HALF, sort_rows, tally
from ngram.counting.trie import MAX_SIZE, ROOT, Trie
from ngram.errors import NgramError
from ngram.jit import lean_kernel, prefetch
from ngram.parallel import parallel_do, row_chunks
from ngram.text.vocabulary import BOS, EOS

_AHEAD = 48


class _Level(NamedTuple):
    """The k-grams. Links are to positions within the level below."""

    words: Int32s
    links: Int32s
    counts: Int32s
    buckets: Int32s
    """Where each k-gram's positions start, in the sorted keys."""


def count_ngrams(
    ids: Int32s, width: int, order: int, threads: int, on_order: Callable[[int], None]
) -> tuple[Trie, Int32s]:
    """Count the n-grams of `ids`, which are below `width`. The array is used up as scratch."""
    _check_size(len(ids), "tokens", "less text")
    keys = np.empty(len(ids), np.int64)
    level = _unigrams(ids, width, keys, threads)
    root = np.full(1, ROOT, np.int32)
    words, links, counts = [root, level.words], [root, level.links], [root, level.counts]
    first, levels = [root + 1], [0, 1, 1 + width]
    for k in range(2, order + 1):
        on_order(k)
        level, row_starts = _deepen(level, keys, ids, k == order, threads)
        levels.append(levels[-1] + len(level.words))
        _check_size(levels[-1], "n-grams", "a lower order")
        words.append(level.words)
        counts.append(level.counts)
        links.append(np.add(level.links, levels[k - 1], out=level.links))
        first.append(np.add(row_starts, levels[k], out=row_starts))
    first.append(root + levels[-1])
    counts[1][BOS] = 0  # never predicted, so that the unigrams' row is a distribution too
    del keys, level
    trie = Trie(
        frozen(np.array(levels, np.int64)),
        *(_join(parts, threads) for parts in (words, links, first)),
    )
    return trie, _join(counts, threads)


def _check_size(size: int, what: str, remedy: str) -> None:
    if size > MAX_SIZE:
        raise NgramError(f"a model can hold {MAX_SIZE:,} {what} at most; use {remedy}")


def _join(parts: list[Int32s], threads: int) -> Int32s:
    joined = np.empty(sum(map(len, parts)), np.int32)
    places = np.split(joined, list(accumulate(map(len, parts[:-1]))))
    parallel_do(lambda pair: np.copyto(*pair), zip(places, parts, strict=True), threads)
    parts.clear()  # lets the memory go before the next array is joined
    return frozen(joined)


def _unigrams(ids: Int32s, width: int, keys: Int64s, threads: int) -> _Level:
    """A counting sort. Each thread fills its own stretch of every bucket."""
    shares = np.array_split(ids, min(threads, 1 + len(ids) // width))
    starts = [0, *accumulate(map(len, shares))]
    tallies = np.zeros((len(shares), width), np.int32)
    parallel_do(lambda i: tally(frozen(shares[i]), 0, tallies[i]), range(len(shares)), threads)
    counts = tallies.sum(axis=0, dtype=np.int32)
    buckets = np.cumsum(counts, dtype=np.int32) - counts
    filled = buckets + np.cumsum(tallies, axis=0, dtype=np.int32) - tallies
    parallel_do(
        lambda i: _distribute(shares[i], starts[i], filled[i], keys), range(len(shares)), threads
    )
    return _Level(np.arange(width, dtype=np.int32), np.zeros(width, np.int32), counts, buckets)


def _deepen(
    level: _Level, keys: Int64s, ngram_at: Int32s, is_last: bool, threads: int
) -> tuple[_Level, Int32s]:
    """Return the next level and where its rows start, and ready `ngram_at` for another."""
    tasks = row_chunks(level.buckets, slice(0, len(level.words)))
    row_starts = np.zeros(len(level.words) + 1, np.int32)

    def open_sizes(rows: slice) -> Int32s:
        sizes: Int32s = level.counts[rows] * (level.words[rows] != EOS)
        return sizes

    def sort(rows: slice) -> None:
        buckets, sizes = level.buckets[rows], open_sizes(rows)
        _key_by_suffix(keys[buckets[0] : buckets[-1] + sizes[-1]], ngram_at)
        sort_rows(keys, buckets, sizes)
        _count_distinct(keys, buckets, sizes, row_starts[1:][rows])

    parallel_do(sort, tasks, threads)
    np.cumsum(row_starts, out=row_starts)
    deeper = _Level(*(np.empty(row_starts[-1], np.int32) for _ in _Level._fields))

    def split(rows: slice) -> None:
        made = slice(row_starts[rows.start], row_starts[rows.stop])
        _split(
            keys,
            level.buckets[rows],
            open_sizes(rows),
            int(made.start),
            deeper,
            ngram_at[:0] if is_last else ngram_at,
        )
        level.words.take(deeper.links[made], out=deeper.words[made], mode="clip")

    parallel_do(split, tasks, threads)
    return deeper, row_starts[:-1]


@lean_kernel
def _distribute(ids: Int32s, offset: int, filled: Int32s, keys: Int64s) -> None:
    for i in range(len(ids)):
        prefetch(keys, filled[ids[min(i + _AHEAD, len(ids) - 1)]])
        keys[filled[ids[i]]] = offset + i
        filled[ids[i]] += 1


@lean_kernel
def _key_by_suffix(keys: Int64s, ngram_at: Int32s) -> None:
    """Finished buckets get keys too, which nothing reads: a plain loop is faster than skipping."""
    last = len(ngram_at) - 1
    for i in range(len(keys)):
        prefetch(ngram_at, keys[min(i + _AHEAD, len(keys) - 1)] & LOW_HALF)
        position = keys[i] & LOW_HALF
        keys[i] = np.int64(ngram_at[min(position + 1, last)]) << 32 | position


@lean_kernel
def _count_distinct(keys: Int64s, buckets: Int32s, sizes: Int32s, distinct: Int32s) -> None:
    for row in range(len(buckets)):
        found = min(sizes[row], 1)
        for i in range(buckets[row] + 1, buckets[row] + sizes[row]):
            found += keys[i] >> 32 != keys[i - 1] >> 32
        distinct[row] = found


@lean_kernel
def _split(
    keys: Int64s, buckets: Int32s, sizes: Int32s, start: int, deeper: _Level, ngram_at: Int32s
) -> None:
    """Make an entry of each run of equal suffixes, numbered from `start`."""
    entry, last = start - 1, len(keys) - 1
    for row in range(len(buckets)):
        previous, run = -1, 0
        for i in range(buckets[row], buckets[row] + sizes[row]):
            suffix = keys[i] >> 32
            entry += suffix != previous
            run = i if suffix != previous else run
            deeper.links[entry] = previous = suffix
            deeper.counts[entry] = i - run + 1
            if len(ngram_at):  # only a further level needs these
                prefetch(ngram_at, keys[min(i + _AHEAD, last)] & LOW_HALF)
                deeper.buckets[entry], ngram_at[keys[i] & LOW_HALF] = run, entry
