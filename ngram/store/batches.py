"""The automaton for a batch of states at a time, as a decoder's beam needs it."""

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int64s
from ngram.runtime.jit import at, inlined, lean_kernel
from ngram.store.access import (
    backoff_of,
    link_of,
    prefetch_backoff,
    prefetch_link,
    prefetch_logprob,
    prefetch_row,
    prefetch_word,
    row_start,
    row_stop,
    word_of,
)
from ngram.store.automaton import follow, state_after
from ngram.store.columns import item
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.vocabulary import UNK, UNSEEN

# Single-precision numbers in a line of the processor's cache.
_LINE = 16
# The whole distributions after the commonest words are kept, in up to this many numbers.
_MOST_KEPT = 1 << 21


class Distributions:
    """Writes out the log-probability of every word after each of many states.

    A common word's row has most of a small vocabulary in it, and copying it whole is several times
    faster than placing its entries one by one.
    """

    def __init__(self, tables: AnyTables) -> None:
        trie = tables.trie
        self._tables, self._kept = tables, tables.logprobs[trie.level(1)][None].copy()
        states = np.arange(min(trie.row_count, 1 + trie.width, 1 + _MOST_KEPT // trie.width))
        kept = np.empty((len(states), trie.width), np.float32)
        self.fill(states, kept)
        self._kept = kept

    def fill(self, states: Int64s, out: Float32s) -> None:
        shape = len(states), self._tables.trie.order + 1
        _fill(self._tables, self._kept, states, np.empty(shape, np.int64), np.empty(shape), out)


@lean_kernel
def _fill(
    tables: AnyTables,
    kept: Float32s,
    states: Int64s,
    rows: Int64s,
    backoffs: Float64s,
    out: Float32s,
) -> None:
    """rows[i] becomes the rows that state i backs off through, ending in a kept one."""
    trie, depths = tables.trie, rows.shape[1]
    for i in range(len(states)):
        rows[i, 0], backoffs[i, 0] = states[i], 0.0
    # The states take turns, so that their waits for memory overlap.
    for depth in range(1, depths):
        for i in range(len(states)):
            row = rows[i, depth - 1]
            rows[i, depth], backoffs[i, depth] = row, backoffs[i, depth - 1]
            if row >= len(kept):
                rows[i, depth] = link_of(trie, row)
                backoffs[i, depth] += backoff_of(tables, row)
                prefetch_row(trie, row)
    for i in range(len(states)):
        for row in rows[min(i + 2, len(states) - 1)]:
            if row >= len(kept):
                _prefetch_entries(tables, row)
        whole, target = kept[rows[i, depths - 1]], out[i]
        backoff = np.float32(backoffs[i, depths - 1])
        for word in range(len(target)):
            target[word] = whole[word] + backoff
        for depth in range(depths - 2, -1, -1):
            row, backoff = rows[i, depth], np.float32(backoffs[i, depth])
            if row >= len(kept):
                for entry in range(row_start(trie, row), row_stop(trie, row)):
                    target[at(word_of(trie, entry))] = item(tables.logprobs, entry) + backoff


@inlined
def _prefetch_entries(tables: AnyTables, row: int) -> None:
    """The start of a row. The processor fetches the rest of a long one by itself."""
    start = row_start(tables.trie, row)
    for entry in range(start, min(row_stop(tables.trie, row), start + 8 * _LINE), _LINE):
        prefetch_word(tables.trie, entry)
        prefetch_logprob(tables, entry)


@lean_kernel
def advance_all(
    tables: AnyTables, unseen_share: float, states: Int64s, columns: Int64s, logprobs: Float64s
) -> None:
    """Replace each state by the one after its column, whose log-probability is noted."""
    for state in states:
        if state != ROOT:
            prefetch_row(tables.trie, state)
            prefetch_link(tables.trie, state)
            prefetch_backoff(tables, state)
    for i in range(len(states)):
        logprob, entry = follow(tables, states[i], max(columns[i], UNK))
        logprobs[i] = logprob + (unseen_share if columns[i] == UNSEEN else 0.0)
        states[i] = state_after(tables.trie, entry)
