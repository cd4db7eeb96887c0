"""The likeliest tokens after a context: from a back-off model's rows, or from any distribution.

Both keep the best so far in a heap of (score, -column), so that ties go to the earlier column.
"""

import math

import numpy as np

from ngram.generation.predict.alphabet import columns_starting
from ngram.runtime.arrays import Flags, Float32s, Float64s, Int32s, frozen
from ngram.runtime.heap import pop, push
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.store.access import (
    ABSENT,
    backoff_of,
    find,
    link_of,
    logprob_of,
    row_start,
    row_stop,
    word_of,
)
from ngram.store.automaton import follow
from ngram.store.contents import Contents
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.vocabulary import BOS, EOS

_NO_FLAGS = frozen(np.empty(0, np.bool_))
_ALL_WORDS = np.empty(0, np.int32)
# Looking a word up in a row costs about as much as passing over this many of its entries.
_LOOKUP_COST = 64
# Entries are passed over in blocks of 64, and in spans of 16 blocks.
_BLOCK_BITS, _SPAN_BITS = 6, 10


def largest(
    contents: Contents, probs: Float64s, k: int, prefix: str, suggesting: bool
) -> list[tuple[int, float]]:
    """A `Ranking`, given the whole distribution."""
    columns = columns_starting(contents, prefix, suggesting) if prefix else _ALL_WORDS
    if prefix and not len(columns):
        return []
    heap = np.empty(2 * min(k, len(probs)) + 2)
    return _best_first(
        heap, _from_distribution(probs, columns, _skipped(contents, suggesting), heap)
    )


class RowRanker:
    """Ranks without reading most of a long row, by the highest score in each block of entries."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        # 0 until a block is first read. Threads that race write the same value.
        peaks = np.zeros((contents.tables.trie.size >> _BLOCK_BITS) + 1, np.float32)
        span_peaks = np.zeros((contents.tables.trie.size >> _SPAN_BITS) + 1, np.float32)
        self._model = Pinned((contents.tables, peaks, span_peaks))

    def likeliest(
        self, state: int, k: int, prefix: str = "", suggesting: bool = False
    ) -> list[tuple[int, float]]:
        """A `Ranking`, given the state."""
        contents = self._contents
        columns = columns_starting(contents, prefix, suggesting) if prefix else _ALL_WORDS
        if prefix and not len(columns):
            return []
        heap = np.empty(2 * min(k, len(contents.vocabulary)) + 2)
        size = _from_rows(self._model, state, columns, _skipped(contents, suggesting), heap)
        return [(column, math.exp(logprob)) for column, logprob in _best_first(heap, size)]


def _skipped(contents: Contents, suggesting: bool) -> Flags:
    return contents.vocabulary.is_punctuation if suggesting else _NO_FLAGS


def _best_first(heap: Float64s, size: int) -> list[tuple[int, float]]:
    values = heap[: 2 * size].tolist()
    best = sorted(zip(values[::2], values[1::2], strict=True), reverse=True)
    return [(-int(column), score) for score, column in best]


@lean_kernel
def _from_distribution(probs: Float64s, columns: Int32s, skipped: Flags, heap: Float64s) -> int:
    size = 0
    for i in range(len(columns) if len(columns) else len(probs)):
        word = wide(columns[i]) if len(columns) else i
        if _would_place(heap, size, probs[word], word) and probs[word] and _is_shown(skipped, word):
            size = _place(heap, size, probs[word], word)
    return size


@lean_kernel
def _from_rows(
    model: Pinned[tuple[AnyTables, Float32s, Float32s]],
    state: int,
    columns: Int32s,
    skipped: Flags,
    heap: Float64s,
) -> int:
    """Read each row that `state` backs off to, a span at a time. No `columns` means any word."""
    tables, peaks, span_peaks = unpin(model)
    trie, row, backoff, size = tables.trie, state, 0.0, 0
    while True:
        end, stop = row_start(trie, row), row_stop(trie, row)
        has_few_columns = 0 < len(columns) << _SPAN_BITS < stop - end
        while end < stop:
            entry, span = end, end >> _SPAN_BITS
            end = stop if has_few_columns else min((span + 1) << _SPAN_BITS, stop)
            if end - entry == 1 << _SPAN_BITS:
                peak = backoff + _span_peak(tables, peaks, span_peaks, span)
                if not _could_place(tables, entry, heap, size, peak):
                    continue
            first = _count_below(columns, word_of(trie, entry))
            wanted = columns[first : _count_below(columns, word_of(trie, end - 1) + 1)]
            if len(columns) and len(wanted) * _LOOKUP_COST < end - entry:
                for word in wanted:
                    entry = find(trie, row, wide(word))
                    if entry != ABSENT:
                        size = _offer(tables, state, entry, backoff, wanted, skipped, heap, size)
                continue
            while entry < end:
                block = entry >> _BLOCK_BITS
                block_end = min((block + 1) << _BLOCK_BITS, end)
                is_whole = block_end - entry == 1 << _BLOCK_BITS
                peak = backoff + _peak(tables, peaks, block) if is_whole else np.inf
                if _could_place(tables, entry, heap, size, peak):
                    for each in range(entry, block_end):
                        size = _offer(tables, state, each, backoff, wanted, skipped, heap, size)
                entry = block_end
        if row == ROOT:
            return size
        backoff, row = backoff + backoff_of(tables, row), link_of(trie, row)


@inlined
def _could_place(tables: AnyTables, first: int, heap: Float64s, size: int, peak: float) -> bool:
    """Whether entries from `first` on, whose highest score is `peak`, are worth reading."""
    return _would_place(heap, size, peak, word_of(tables.trie, first) if peak == heap[0] else 0)


@inlined
def _span_peak(tables: AnyTables, peaks: Float32s, span_peaks: Float32s, span: int) -> float:
    if not span_peaks[span]:
        peak, blocks = -np.inf, 1 << (_SPAN_BITS - _BLOCK_BITS)
        for block in range(span * blocks, (span + 1) * blocks):
            peak = max(peak, _peak(tables, peaks, block))
        span_peaks[span] = peak
    return float(span_peaks[span])


@inlined
def _peak(tables: AnyTables, peaks: Float32s, block: int) -> float:
    if not peaks[block]:
        peak = -np.inf
        for entry in range(block << _BLOCK_BITS, (block + 1) << _BLOCK_BITS):
            peak = max(peak, logprob_of(tables, entry))
        peaks[block] = peak
    return float(peaks[block])


@inlined
def _offer(
    tables: AnyTables,
    state: int,
    entry: int,
    backoff: float,
    columns: Int32s,
    skipped: Flags,
    heap: Float64s,
    size: int,
) -> int:
    logprob = backoff + logprob_of(tables, entry)
    if not _would_place(heap, size, logprob, 0):  # a compact model's words are slow to read
        return size
    word = word_of(tables.trie, entry)
    if not _would_place(heap, size, logprob, word) or not _is_shown(skipped, word):
        return size
    if len(columns) and not _is_among(columns, word):
        return size
    if follow(tables, state, word)[1] != entry:  # a longer context has this word
        return size
    return _place(heap, size, logprob, word)


@inlined
def _is_among(columns: Int32s, word: int) -> bool:
    place = _count_below(columns, word)
    return place < len(columns) and bool(columns[place] == word)


@inlined
def _count_below(columns: Int32s, word: int) -> int:
    low, size = 0, len(columns) + 1
    while size > 1:
        if columns[low + (size >> 1) - 1] < word:
            low += size >> 1
        size -= size >> 1
    return low


@inlined
def _is_shown(skipped: Flags, word: int) -> bool:
    return word > EOS and not skipped[word] if len(skipped) else word > BOS


@inlined
def _would_place(heap: Float64s, size: int, score: float, word: int) -> bool:
    if 2 * size + 2 < len(heap):
        return score > -np.inf
    return bool(score > heap[0] or (score == heap[0] and -word > heap[1]))


@inlined
def _place(heap: Float64s, size: int, score: float, word: int) -> int:
    """Add to the heap, and drop its worst if it is then over k."""
    heap[2 * size], heap[2 * size + 1] = score, -word
    push(heap, 2, size)
    if 2 * size + 2 < len(heap):
        return size + 1
    pop(heap, 2, size + 1)
    return size
