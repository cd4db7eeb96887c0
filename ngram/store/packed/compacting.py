"""Converting a full model to a compact one, and back, a slice at a time.

`compacted` packs the row starts and the keys, and quantises each order's probabilities and
back-offs with a codebook from k-means.

The `unpacked_` functions are for jobs that pass over a whole model. They go a level at a time, so
that each link is one step from a shorter n-gram's, which is far quicker than reading every entry by
itself. Probabilities stay as they were rounded.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngram.runtime.arrays import Flags, Float32s, Float64s, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import AHEAD, at, lean_kernel
from ngram.runtime.memory import available_memory
from ngram.runtime.workspace import Sliceable, Workspace, chunks, finished, sliceable
from ngram.store.packed.integers import PackedIntegers, Quantised, k_means, pack
from ngram.store.packed.trie import PackedTables, PackedTrie, RowStarts
from ngram.store.tables import Tables
from ngram.store.trie import (
    AnyTrie,
    Column,
    RowTask,
    Trie,
    index_type,
    item,
    prefetch_item,
    row_tasks,
)
from ngram.tokens.vocabulary import EOS

FEWEST_BITS, MOST_BITS = 2, 16
# Long n-grams are the most numerous and the least used, so they get fewer bits.
_USUAL_BITS, _TRIGRAM_BITS, _LONGER_BITS = 8, 7, 6
# Fewer bits would save too little on an order with fewer n-grams.
_MANY_NGRAMS = 1_000_000
# Values are first sorted into *bins*: those whose float32s differ only in this many low bits.
_DROPPED = 12
_BINS = 1 << (32 - _DROPPED)
_ENTRIES, _WEIGHT, _WEIGHTED_SUM = range(3)
# What each n-gram takes in the full layout.
_UNPACKED_BYTES = 24


class _Codebook(NamedTuple):
    """Of one order. The values that most entries have come first, as low codes pack best."""

    values: Float32s
    codes: Int32s
    """The code of each bin."""


def compacted(
    tables: Tables, counts: Integers | None, bits: int | None, space: Workspace
) -> tuple[PackedTables, PackedIntegers | None]:
    trie, packer = tables.trie, _Packer(tables, counts, space)
    lengths = range(trie.order + 1)
    logprob_bits = [_logprob_bits(trie, k, bits) for k in lengths]
    # Back-offs take few values in most models, so more bits cost little.
    backoff_bits = [max(each, _USUAL_BITS) for each in logprob_bits[:-1]]
    packed = PackedTables(
        packer.packed_trie(),
        packer.quantised(tables.logprobs, logprob_bits),
        packer.quantised(tables.backoffs, backoff_bits),
    )
    return packed, None if counts is None else pack(partial(packer.read, counts), trie.size, space)


def _logprob_bits(trie: Trie, k: int, asked: int | None) -> int:
    if k < 2:
        return MOST_BITS
    if asked is not None:
        return asked
    if k == 2 or trie.sizes[k - 1] < _MANY_NGRAMS:
        return _USUAL_BITS
    return _TRIGRAM_BITS if k == 3 else _LONGER_BITS


class _Packer:
    """Reads a full model. If that is mapped from disk, its pages are released as they are read."""

    def __init__(self, tables: Tables, counts: Integers | None, space: Workspace) -> None:
        self._trie, self._counts, self._space = tables.trie, counts, space

    def read(self, array: NDArray[Any], items: slice) -> NDArray[Any]:
        return frozen((array if self._space.room is None else sliceable(array))[items])

    def packed_trie(self) -> PackedTrie:
        trie, space = self._trie, self._space
        starts = pack(
            lambda rows: RowStarts.to_store(self.read(trie.first, rows), rows),
            trie.row_count + 1,
            space,
        )
        is_ranked = np.array([k > 2 and self._has_suffixes(k) for k in range(trie.order + 1)])
        keys = pack(partial(self._keys, is_ranked, RowStarts(starts)), trie.size, space)
        return PackedTrie.of(trie.levels, is_ranked, keys.data, starts.data)

    def quantised(self, values: Float32s, bits: list[int]) -> Quantised:
        """`bits` has an item for each length that has values."""
        books = list(
            self._space.map(lambda k: self._codebook(values, k, bits[k]), range(len(bits)))
        )
        # The longest n-grams get the lowest codes, which take the shortest bases.
        sizes = [len(book.values) for book in books]
        starts = [sum(sizes[k + 1 :]) for k in range(len(books))]

        def codes_of(entries: slice) -> Int32s:
            parts = [
                starts[k] + books[k].codes[self.read(values, part).view(np.uint32) >> _DROPPED]
                for k, part in self._by_length(entries)
            ]
            return np.concatenate(parts)

        codebook = np.concatenate([book.values for book in reversed(books)])
        return Quantised(pack(codes_of, len(values), self._space), frozen(codebook))

    def _by_length(self, entries: slice) -> list[tuple[int, slice]]:
        bounds = self._trie.levels.clip(entries.start, entries.stop).tolist()
        parts = map(slice, bounds, bounds[1:])
        return [(k, part) for k, part in enumerate(parts) if part.start < part.stop]

    def _has_suffixes(self, k: int) -> bool:
        trie = self._trie
        shortest = trie.level(k - 1).start
        return all(self.read(trie.links, part).min() >= shortest for part in chunks(trie.level(k)))

    def _keys(self, is_ranked: Flags, first: RowStarts, entries: slice) -> Integers:
        trie, parts = self._trie, []
        for k, part in self._by_length(entries):
            if k < 2:  # a unigram's word follows from its entry
                parts.append(np.zeros(part.stop - part.start, np.int64))
            elif is_ranked[k]:
                parts.append(self._ranks(first, part))
            else:
                parts.append(self.read(trie.words, part))
        return np.concatenate(parts)

    def _ranks(self, first: RowStarts, entries: slice) -> Int64s:
        """The rank of each entry's suffix in its row. `first` is packed, so it fits in memory."""
        trie = self._trie
        ranks = self.read(trie.links, entries).astype(np.int64)
        low, high = trie.rows_of(np.array([entries.start, entries.stop - 1])).tolist()
        for rows in chunks(slice(low, high + 1)):
            starts = self.read(trie.first, slice(rows.start, rows.stop + 1))
            within = (starts - np.int64(entries.start)).clip(0, len(ranks))
            _subtract_starts(first, self.read(trie.links, rows), within, ranks)
        return ranks

    def _codebook(self, values: Float32s, k: int, bits: int) -> _Codebook:
        """An n-gram weighs as much as its count, since that is about how often it will be used."""
        bins = np.zeros((_BINS, 3))
        for part in chunks(self._trie.level(k)):
            if self._counts is None:
                weights = frozen(np.ones(part.stop - part.start, np.int32))
            else:
                weights = self.read(self._counts, part)
            own = self.read(values, part)
            _tally(own, own.view(np.uint32), weights, bins)
        used = np.flatnonzero(bins[:, _ENTRIES])
        means = bins[used, _WEIGHTED_SUM] / bins[used, _WEIGHT]
        used = used[means.argsort()]
        groups, centres = k_means(np.sort(means), bins[used, _WEIGHT], 1 << bits)
        by_use = np.argsort(-np.bincount(groups, bins[used, _ENTRIES]), kind="stable")
        codes = np.zeros(_BINS, np.int32)
        codes[used] = by_use.argsort()[groups]
        return _Codebook(centres[by_use].astype(np.float32), codes)


@lean_kernel
def _tally(values: Float32s, patterns: Integers, weights: Integers, bins: Float64s) -> None:
    for i in range(len(values)):
        place, weight = at(patterns[i] >> _DROPPED), float(max(weights[i], 1))
        bins[place, _ENTRIES] += 1
        bins[place, _WEIGHT] += weight
        bins[place, _WEIGHTED_SUM] += weight * values[i]


@lean_kernel
def _subtract_starts(first: RowStarts, suffixes: Integers, starts: Int64s, links: Int64s) -> None:
    """From the links of each row's entries, take the start of the row of its suffix."""
    for row in range(len(suffixes)):
        prefetch_item(first, suffixes[at(min(row + AHEAD, len(suffixes) - 1))])
        start = item(first, suffixes[row])
        for entry in range(starts[row], starts[row + 1]):
            links[at(entry)] -= start


def unpacked_tables(tables: PackedTables, threads: int) -> Tables:
    trie, space = tables.trie, _space_for(tables.trie, threads)
    return Tables(
        unpacked_trie(trie, threads),
        _unpacked(tables.logprobs, trie.size, np.float32, space),
        _unpacked(tables.backoffs, trie.row_count, np.float32, space),
    )


def unpacked_counts(counts: Column, trie: AnyTrie, threads: int) -> Integers:
    words = counts[trie.level(1)]
    tokens = int(words.sum() + words[EOS])  # each sentence has an <s> too
    return _unpacked(counts, trie.size, index_type(tokens), _space_for(trie, threads))


def _space_for(trie: AnyTrie, threads: int) -> Workspace:
    """Memory if the model would take under half of what is free, and otherwise scratch files."""
    return Workspace.for_job(trie.size * _UNPACKED_BYTES, available_memory() // 2, threads)


def _unpacked(column: Column, size: int, dtype: DTypeLike, space: Workspace) -> NDArray[Any]:
    array = space.empty(size, dtype)

    def copy(part: slice) -> None:
        array[part] = column[part]

    space.do(copy, chunks(slice(0, size)))
    return finished(array)


def unpacked_trie(packed: PackedTrie, threads: int) -> Trie:
    space = _space_for(packed, threads)
    first = _unpacked(packed.first, packed.row_count + 1, packed.entry_type, space)
    words, links = space.empty(packed.size, np.int32), space.empty(packed.size, packed.entry_type)
    trie = Trie(packed.levels, _as_written(words), _as_written(links), first)

    def copy(entries: slice) -> None:
        words[entries], links[entries] = packed.words_of(entries), packed.links_of(entries)

    def follow_ranks(last_shorter: int, task: RowTask) -> None:
        starts = first[trie.links[task.rows]].repeat(np.diff(task.starts))
        found = np.minimum(starts + packed.keys[task.entries], last_shorter)
        words[task.entries], links[task.entries] = trie.words[found], found

    for k in range(trie.order + 1):
        if packed.is_ranked[k]:
            work = partial(follow_ranks, trie.level(k).start - 1)
            space.do(work, row_tasks(first, trie.level(k - 1)))
        else:
            space.do(copy, chunks(trie.level(k)))
    return trie


def _as_written(array: Sliceable) -> NDArray[Any]:
    """A read-only view, which shows what is written to the array later."""
    return finished(array.view() if isinstance(array, np.ndarray) else array)
