"""The steps from the contexts that generation has come to, each worked out when first needed.

A row's *record* is a few floats of header and then its entries: their running sum, in which a draw
is looked up, or a heap that ranks them for a search.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ngram.generation.steps import (
    Decoding,
    StepRule,
    StepTable,
    fill_row,
    is_steady,
    rank_row,
    step_table,
)
from ngram.runtime.arrays import Float64s, Int64s
from ngram.runtime.hashing import hash_table, set_default, value_of
from ngram.runtime.jit import inlined, lean_kernel
from ngram.runtime.parallel import thread_count
from ngram.runtime.pinned import Pinned, unpin
from ngram.store.access import link_of, row_start, row_stop
from ngram.store.contents import Contents
from ngram.store.trie import ROOT, Trie

BACKOFF, _LOG_TOTAL, HEAP_SIZE, HEADER = range(4)
_ROWS, _FLOATS = range(2)
_FIRST_ROWS, _FIRST_FLOATS = 1 << 11, 1 << 14
_GROWTH = 4

_Result = TypeVar("_Result")

_INTERPOLATED = ("kneser-ney", "absolute", "witten-bell", "add-epsilon", "mle")
# Rounding can leave a word a little below what backing off gives it, and a power magnifies that.
_MOST_POWER_IF_ROUNDED = 5
# So that trying many temperatures, or sampling for ever, does not fill memory.
_DECODINGS_KEPT, _BYTES_KEPT = 4, 256 << 20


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


class StepCache:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._idle: dict[tuple[Decoding, bool], Pinned[StepRows]] = {}
        self._table: tuple[Decoding, StepTable] | None = None
        self._is_steady: dict[Decoding, bool] = {}

    def with_rows(
        self, decoding: Decoding, is_ranked: bool, work: Callable[[Pinned[StepRows]], _Result]
    ) -> _Result:
        """Run `work` on rows that no other thread has, and again on larger ones if they fill."""
        key = decoding, is_ranked
        rows, is_fresh = self._idle.pop(key, None), False
        if rows is None:
            rows = Pinned(StepRows.of(StepRule.of(self._contents, decoding), is_ranked))
            for oldest in list(self._idle)[: -(_DECODINGS_KEPT - 1)]:
                self._idle.pop(oldest, None)
        while True:
            try:
                result = work(rows)
                break
            except RowsFull:
                rows = Pinned(rows.value.emptied(is_fresh or rows.value.nbytes < _BYTES_KEPT))
                is_fresh = True
        self._idle[key] = rows
        return result

    @cached_property
    def full(self) -> Contents:
        """The model for passes over all of it, which take more memory than unpacking does."""
        return self._contents.unpacked(thread_count(None))

    @property
    def full_trie(self) -> Trie:
        return self.full.full_tables(threads=1).trie

    def table(self, decoding: Decoding) -> StepTable:
        """This takes a pass over the whole model. The latest is kept."""
        latest = self._table
        if latest is None or latest[0] != decoding:
            table = step_table(self.full_trie, StepRule.of(self.full, decoding))
            self._table = latest = decoding, table
        return latest[1]

    def is_steady(self, decoding: Decoding) -> bool:
        """Whether smoothed steps can be drawn a row at a time, with no loss to rounding."""
        smoothing = self._contents.smoothing
        if smoothing.name in _INTERPOLATED and not smoothing.pruned:
            return not self._contents.is_compact or decoding.power <= _MOST_POWER_IF_ROUNDED
        if decoding not in self._is_steady:
            self._is_steady[decoding] = is_steady(self.full_trie, self.table(decoding))
        return self._is_steady[decoding]
