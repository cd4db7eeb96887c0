"""The steps from the contexts that generation has come to, each worked out when first needed.

A row's *record* is a few floats of header and then its entries: their running sum, in which a draw
is looked up, or a heap that ranks them for a search.
"""

from typing import NamedTuple

import numpy as np

from ngram.generation.steps import StepRule, fill_row, rank_row
from ngram.runtime.arrays import Float64s, Int64s
from ngram.runtime.hashing import hash_table, set_default, value_of
from ngram.runtime.jit import inlined, lean_kernel
from ngram.runtime.pinned import Pinned, unpin
from ngram.store.access import link_of, row_start, row_stop
from ngram.store.trie import ROOT

BACKOFF, _LOG_TOTAL, HEAP_SIZE, HEADER = range(4)
_ROWS, _FLOATS = range(2)
_FIRST_ROWS, _FIRST_FLOATS = 1 << 11, 1 << 14
_GROWTH = 4


class RowsFull(Exception):
    """A kernel needs a row for which there is no room. Run it again on `emptied` rows."""


class StepRows(NamedTuple):
    """For one thread at a time. Kernels pass it pinned, as its many arrays are slow to compile."""

    rule: StepRule
    is_ranked: bool
    places: Int64s
    """A hash table from each row to where its record starts."""
    records: Float64s
    used: Int64s

    @classmethod
    def of(cls, rule: StepRule, is_ranked: bool, rows: int = 0, floats: int = 0) -> "StepRows":
        # The root's row alone can take three floats a word. Untouched memory costs nothing.
        floats = max(floats, _FIRST_FLOATS + 4 * rule.tables.trie.width)
        places = hash_table(max(rows, _FIRST_ROWS))
        return cls(rule, is_ranked, places, np.empty(floats), np.array([0, 1], np.int64))

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + self.records.nbytes

    def emptied(self, larger: bool) -> "StepRows":
        rows, floats = len(self.places) // 2, len(self.records)
        if larger:
            rows = max(rows, _GROWTH * int(self.used[_ROWS]))
            floats = max(
                floats, _GROWTH * int(self.used[_FLOATS]) + 4 * self.rule.tables.trie.width
            )
        return StepRows.of(self.rule, self.is_ranked, rows, floats)


@inlined
def record_of(pinned: Pinned[StepRows], row: int) -> int:
    """Where the row's record starts."""
    place = value_of(unpin(pinned).places, row)
    return place if place else _add(pinned, row)


@lean_kernel
def _add(pinned: Pinned[StepRows], wanted: int) -> int:
    """A smoothed row is built on the one that it backs off to, so the shortest are added first."""
    rows = unpin(pinned)
    trie, used = rows.rule.tables.trie, rows.used
    while True:
        row, shorter_log_total = wanted, 0.0
        while rows.rule.smoothed and row != ROOT:
            shorter = value_of(rows.places, link_of(trie, row))
            if shorter:
                shorter_log_total = rows.records[shorter + _LOG_TOTAL]
                break
            row = link_of(trie, row)
        place, size = used[_FLOATS], row_stop(trie, row) - row_start(trie, row)
        if place + HEADER + 3 * size > len(rows.records) or 2 * used[_ROWS] >= len(rows.places):
            raise RowsFull
        body = rows.records[place + HEADER :]
        probs = body[2 * size : 3 * size] if rows.is_ranked else body[:size]
        backoff, log_total = fill_row(rows.rule, row, shorter_log_total, probs, body[size:])
        rows.records[place + BACKOFF], rows.records[place + _LOG_TOTAL] = backoff, log_total
        rows.records[place + HEAP_SIZE] = size
        if rows.is_ranked:
            rank_row(probs, body)
        else:
            for i in range(1, size):
                probs[i] += probs[i - 1]
        set_default(rows.places, row, place)
        used[_ROWS] += 1
        used[_FLOATS] += HEADER + (2 * size if rows.is_ranked else size)
        if row == wanted:
            return int(place)
