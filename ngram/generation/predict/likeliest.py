"""The likeliest tokens after a context: from a back-off model's rows, or from any distribution.

Both keep the best so far in a heap of (score, -column), so that ties go to the earlier column.
"""

import math

import numpy as np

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
from ngram.store.tables import Tables
from ngram.store.trie import ROOT
from ngram.tokens.vocabulary import ALL_WORDS, BOS, EOS, Candidates

_NO_FLAGS = frozen(np.empty(0, np.bool_))
# Looking a word up in a row costs about as much as passing over this many of its entries.
_LOOKUP_COST = 64
_BLOCK_BITS = 6


def candidates_for(contents: Contents, prefix: str) -> Candidates:
    """The words that start with `prefix`, in any letter case."""
    if not prefix:
        return ALL_WORDS
    return contents.vocabulary.alphabet.starting_with(typed_prefix(contents, prefix))


def typed_prefix(contents: Contents, prefix: str) -> str:
    # With a letter after it, the ’ of "don’" is inside a word, and is straightened.
    return contents.tokenizer.normalise(prefix + "x")[:-1]


def largest(
    contents: Contents, probs: Float64s, k: int, prefix: str, words_only: bool
) -> list[tuple[int, float]]:
    """A `Ranking`, given the whole distribution."""
    k = min(k, len(probs))
    heap, skipped = np.empty(2 * k + 2), _skipped(contents, words_only)
    size = _from_distribution(probs, *candidates_for(contents, prefix), skipped, heap)
    return _best_first(heap, size)


class RowRanker:
    """Ranks without reading most of a long row, by the highest score in each block of entries."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        # 0 until a block is first read. Threads that race write the same value.
        peaks = np.zeros((contents.tables.trie.size >> _BLOCK_BITS) + 1, np.float32)
        self._model = Pinned((contents.tables, peaks))

    def likeliest(
        self, state: int, k: int, prefix: str = "", words_only: bool = False
    ) -> list[tuple[int, float]]:
        """A `Ranking`, given the state."""
        contents = self._contents
        heap, skipped = (
            np.empty(2 * min(k, len(contents.vocabulary)) + 2),
            _skipped(contents, words_only),
        )
        size = _from_rows(self._model, state, *candidates_for(contents, prefix), skipped, heap)
        return [(column, math.exp(logprob)) for column, logprob in _best_first(heap, size)]


def _skipped(contents: Contents, words_only: bool) -> Flags:
    return contents.vocabulary.is_punctuation if words_only else _NO_FLAGS


def _best_first(heap: Float64s, size: int) -> list[tuple[int, float]]:
    values = heap[: 2 * size].tolist()
    best = sorted(zip(values[::2], values[1::2], strict=True), reverse=True)
    return [(-int(column), score) for score, column in best]


@lean_kernel
def _from_distribution(
    probs: Float64s, columns: Int32s, places: Int32s, start: int, skipped: Flags, heap: Float64s
) -> int:
    size = 0
    for i in range(len(columns) if len(places) else len(probs)):
        word = wide(columns[i]) if len(places) else i
        if _would_place(heap, size, probs[word], word) and probs[word] and _is_shown(skipped, word):
            size = _place(heap, size, probs[word], word)
    return size


@lean_kernel
def _from_rows(
    model: Pinned[tuple[Tables, Float32s]],
    state: int,
    columns: Int32s,
    places: Int32s,
    start: int,
    skipped: Flags,
    heap: Float64s,
) -> int:
    """Read each row that `state` backs off to."""
    tables, peaks = unpin(model)
    trie, row, backoff, size = tables.trie, state, 0.0, 0
    while True:
        entry, stop = row_start(trie, row), row_stop(trie, row)
        if len(places) and len(columns) * _LOOKUP_COST < stop - entry:
            for word in columns:
                entry = find(trie, row, wide(word))
                if entry != ABSENT:
                    size = _offer(tables, state, entry, backoff, skipped, heap, size)
        else:
            while entry < stop:
                block = entry >> _BLOCK_BITS
                end = min((block + 1) << _BLOCK_BITS, stop)
                is_whole = end - entry == 1 << _BLOCK_BITS
                peak = backoff + _peak(tables, peaks, block) if is_whole else np.inf
                if _would_place(heap, size, peak, word_of(trie, entry) if peak == heap[0] else 0):
                    for each in range(entry, end):
                        if not len(places) or 0 <= places[word_of(trie, each)] - start < len(
                            columns
                        ):
                            size = _offer(tables, state, each, backoff, skipped, heap, size)
                entry = end
        if row == ROOT:
            return size
        backoff, row = backoff + backoff_of(tables, row), link_of(trie, row)


@inlined
def _peak(tables: Tables, peaks: Float32s, block: int) -> float:
    if not peaks[block]:
        peak = -np.inf
        for entry in range(block << _BLOCK_BITS, (block + 1) << _BLOCK_BITS):
            peak = max(peak, logprob_of(tables, entry))
        peaks[block] = peak
    return float(peaks[block])


@inlined
def _offer(
    tables: Tables,
    state: int,
    entry: int,
    backoff: float,
    skipped: Flags,
    heap: Float64s,
    size: int,
) -> int:
    word, logprob = word_of(tables.trie, entry), backoff + logprob_of(tables, entry)
    if not _would_place(heap, size, logprob, word) or not _is_shown(skipped, word):
        return size
    if follow(tables, state, word)[1] != entry:  # a longer context has this word
        return size
    return _place(heap, size, logprob, word)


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
