"""From a full model's tables and counts to a compact one's, a slice at a time."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import Flags, Float32s, Float64s, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import AHEAD, at, lean_kernel
from ngram.runtime.parallel import chunks
from ngram.runtime.spill import sliceable
from ngram.runtime.workspace import Workspace
from ngram.store.columns import item, prefetch_item
from ngram.store.packed.integers import PackedIntegers
from ngram.store.packed.packing import pack
from ngram.store.packed.quantised import Quantised, k_means
from ngram.store.packed.tables import PackedTables
from ngram.store.packed.trie import PackedTrie, RowStarts
from ngram.store.tables import Tables
from ngram.store.trie import Trie

FEWEST_BITS, MOST_BITS = 2, 16
# Long n-grams are the most numerous and the least used, so they get fewer bits.
_USUAL_BITS, _TRIGRAM_BITS, _LONGER_BITS = 8, 7, 6
# Fewer bits would save too little on an order with fewer n-grams.
_MANY_NGRAMS = 1_000_000
# Values are first sorted into *bins*: those whose float32s differ only in this many low bits.
_DROPPED = 12
_BINS = 1 << (32 - _DROPPED)
_ENTRIES, _WEIGHT, _WEIGHTED_SUM = range(3)


class _Codebook(NamedTuple):
    """Of one order. The values that most entries have come first, as low codes pack best."""

    values: Float32s
    codes: Int32s
    """The code of each bin."""


def compacted(
    tables: Tables, counts: Integers | None, bits: int | None, space: Workspace
) -> tuple[PackedTables, PackedIntegers | None]:
    trie, source = tables.trie, _Source(tables, counts, space)
    lengths = range(trie.order + 1)
    logprob_bits = [_logprob_bits(trie, k, bits) for k in lengths]
    # Back-offs take few values in most models, so more bits cost little.
    backoff_bits = [max(each, _USUAL_BITS) for each in logprob_bits[:-1]]
    packed = PackedTables(
        source.packed_trie(),
        source.quantised(tables.logprobs, logprob_bits),
        source.quantised(tables.backoffs, backoff_bits),
    )
    return packed, None if counts is None else pack(partial(source.read, counts), trie.size, space)


def _logprob_bits(trie: Trie, k: int, asked: int | None) -> int:
    if k < 2:
        return MOST_BITS
    if asked is not None:
        return asked
    if k == 2 or trie.sizes[k - 1] < _MANY_NGRAMS:
        return _USUAL_BITS
    return _TRIGRAM_BITS if k == 3 else _LONGER_BITS


class _Source:
    """The full model. Past memory it is mapped, and gives back its pages as they are read."""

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
        """The packed row starts are the ones to jump about in, as they fit in memory."""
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
