"""The Markov chain that generation walks on: a model after temperature, top-k and top-p.

In: a model and a `Decoding`. Out: the probability of each step, with 0 for <unk> and <s>.
The chain is again a back-off model over the same trie, so its users need not know the options.
`_fill_row` computes the steps from one context. `StepRows` caches the rows that have been needed,
and a `StepTable` has every row, for the few jobs that pass over the whole model.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ngram.generation.conditions import Decoding
from ngram.runtime import address_space
from ngram.runtime.algorithms import heapify, pop
from ngram.runtime.arrays import Float64s, Int32s
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.runtime.workspace import thread_count
from ngram.store.access import (
    backoff_of,
    link_of,
    logprob_of,
    row_start,
    row_stop,
    shorter_logprob,
    word_of,
)
from ngram.store.building.subsets import by_rows
from ngram.store.contents import Contents
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT, AnyTrie, Column, Trie, item, length_of
from ngram.tokens.vocabulary import BOS, EOS

# So that rounding cannot leave a set of words that holds exactly top_p just short of it.
TOP_P_SLACK = 1e-9
# The most that back-off weights may multiply a probability by. Larger ones magnify rounding errors
# and rejected draws. In an interpolated model they are never above 1.
MAX_GAIN = 1e6
_INTERPOLATED = ("kneser-ney", "absolute", "witten-bell", "add-epsilon", "mle")
# The most that a table of contexts by lengths may take.
MAX_TABLE_BYTES = 2 << 30
# The most rows and floats in a cache, and how many caches a model keeps. So trying many
# temperatures, or sampling for ever, does not fill memory.
CACHED_ROWS, CACHED_FLOATS, _CACHES = 1 << 20, 1 << 25, 4

# The header of a row's record in `StepRows`, and its length. TOTAL is the weight of the row
# together with all those that it backs off to.
_ROW, BACKOFF, TOTAL, _LOG_TOTAL, HEAP_SIZE, HEADER = range(6)


class _StepRule(NamedTuple):
    """A model and a `Decoding`, for kernels."""

    tables: AnyTables
    counts: Column
    """Empty if the model has none."""
    smoothed: bool
    power: float
    top_k: int
    """0 without top-k or top-p. On smoothed steps those span rows, and are not applied here."""
    top_p: float

    @classmethod
    def of(cls, contents: Contents, decoding: Decoding) -> "_StepRule":
        width = len(contents.vocabulary)
        top_k = min(decoding.top_k or width, width) if decoding.cuts else 0
        tables, counts = contents.tables, contents.counts_or_empty
        return cls(tables, counts, decoding.smoothed, decoding.power, top_k, decoding.top_p)


@lean_kernel
def _fill_row(
    rule: _StepRule, row: int, shorter_log_total: float, probs: Float64s, scratch: Float64s
) -> tuple[float, float]:
    """Set the probabilities of a row's entries. Return its back-off weight, and its log-total.

    Smoothed steps need the log-total of the row that this one backs off to, and top-k needs two
    floats of `scratch` for each entry.
    """
    if rule.smoothed:
        return _smoothed_row(rule, row, shorter_log_total, probs)
    if not _observed_row(rule, row, probs):
        return 0.0 if row == ROOT else 1.0, 0.0
    if rule.top_k:
        _cut(probs, rule.top_k, rule.top_p, scratch)
    return 0.0, 0.0


@inlined
def _markers_in(trie: AnyTrie, row: int) -> int:
    """How many of a row's entries are <unk> or <s>. They come first."""
    start = entry = row_start(trie, row)
    while entry < row_stop(trie, row) and word_of(trie, entry) <= BOS:
        entry += 1
    return entry - start


@inlined
def _observed_row(rule: _StepRule, row: int, probs: Float64s) -> bool:
    """Use only the words seen after this context. Return False if there are none."""
    trie, has_counts = rule.tables.trie, length_of(rule.counts) > 0
    start, markers, top, total = row_start(trie, row), _markers_in(trie, row), -np.inf, 0.0
    for i in range(markers, len(probs)):
        entry = start + i
        probs[i] = item(rule.counts, entry) if has_counts else logprob_of(rule.tables, entry)
        top = max(top, probs[i])
    for i in range(len(probs)):  # dividing by the maximum avoids underflow
        if i < markers:
            probs[i] = 0
        elif probs[i] == top:
            probs[i] = 1
        elif not has_counts:
            probs[i] = math.exp(rule.power * (probs[i] - top))
        else:
            probs[i] = probs[i] / top if rule.power == 1 else (probs[i] / top) ** rule.power
        total += probs[i]
    if not total:
        return False
    for i in range(len(probs)):
        probs[i] /= total
    return True


@inlined
def _smoothed_row(
    rule: _StepRule, row: int, shorter_log_total: float, probs: Float64s
) -> tuple[float, float]:
    """Raise the smoothed model to a power. Scaling by the row's maximum avoids underflow."""
    tables, trie, power = rule.tables, rule.tables.trie, rule.power
    start, markers, top = row_start(trie, row), _markers_in(trie, row), -np.inf
    lacking = row_stop(trie, ROOT) - row_start(trie, ROOT) - EOS
    for i in range(len(probs)):
        probs[i] = 0
        if i >= markers:
            top = max(top, power * logprob_of(tables, start + i))
            lacking -= 1
    # The back-off of a row that has every word means nothing: Sphinx writes 10^100 there.
    below = power * backoff_of(tables, row) + shorter_log_total if lacking else -np.inf
    top = max(top, below)
    if top == -np.inf:
        return 0.0, top
    own = covered = 0.0
    for entry in range(start + markers, row_stop(trie, row)):
        probs[entry - start] = math.exp(power * logprob_of(tables, entry) - top)
        own += probs[entry - start]
        if below > -np.inf:
            covered += math.exp(power * shorter_logprob(tables, row, entry) - shorter_log_total)
    backoff = math.exp(below - top)
    total = own + backoff * max(1 - covered, 1e-300)
    for i in range(len(probs)):
        probs[i] /= total
    return backoff / total, top + math.log(total)


@lean_kernel
def _rank_row(probs: Float64s, heap: Float64s) -> None:
    """Make a heap of (-probability, place), whose pops come likeliest first, ties by column."""
    for i in range(len(probs)):
        heap[2 * i], heap[2 * i + 1] = -probs[i], i
    heapify(heap, 2, len(probs))


@inlined
def _cut(probs: Float64s, top_k: int, top_p: float, heap: Float64s) -> None:
    size = left = len(probs)
    _rank_row(probs, heap)
    mass = 0.0
    while left and size - left < top_k:
        pop(heap, 2, left)
        left -= 1
        mass -= heap[2 * left]
    enough = np.inf if top_p == 1 else (top_p - TOP_P_SLACK) * mass
    kept, last = -heap[2 * (size - 1)], size - 1
    while last > left and kept < enough:
        last -= 1
        kept -= heap[2 * last]
    for i in range(size):
        probs[int(heap[2 * i + 1])] = -heap[2 * i] / kept if i >= last else 0.0


class StepRows(NamedTuple):
    """A direct-mapped cache of rows, for one thread at a time. It is emptied when it is full.

    A row's record is a header and then its entries: their cumulative probabilities for sampling
    or, if `is_ranked`, a heap of them for searching. Record 0 stands for no row.
    """

    rule: _StepRule
    is_ranked: bool
    places: Int32s
    """For each slot, where the record of its latest row starts. Last, where the next will."""
    records: Float64s

    @classmethod
    def of(cls, rule: _StepRule, is_ranked: bool) -> "StepRows":
        trie = rule.tables.trie
        places = np.zeros(min(trie.row_count, CACHED_ROWS) + 1, np.int32)
        floats = min(HEADER * trie.row_count + 2 * trie.size, CACHED_FLOATS)
        # Untouched pages take only address space. Under a limit on that, take an eighth of it.
        if (room := address_space.room()) is not None:
            floats = min(floats, max(room, 0) // 64)
        # Adding a row takes up to three floats a word.
        records = np.empty(floats + 2 * HEADER + 3 * trie.width)
        records[[_ROW, TOTAL, _LOG_TOTAL]], places[-1] = (-1, 1, 0), HEADER
        return cls(rule, is_ranked, places, records)


@inlined
def record_of(pinned: Pinned[StepRows], row: int) -> int:
    """Where the row's record starts, until another row is asked for."""
    place = _cached(pinned, row)
    while not place:
        _add_next(pinned, row)
        place = _cached(pinned, row)
    return place


@inlined
def _cached(pinned: Pinned[StepRows], row: int) -> int:
    rows = unpin(pinned)
    place = wide(rows.places[row % (len(rows.places) - 1)])
    return place if rows.records[place + _ROW] == row else 0


@lean_kernel
def _add_next(pinned: Pinned[StepRows], row: int) -> None:
    """Add the row or, since a smoothed one is built on those below it, the shortest one missing."""
    rule, is_ranked, places, records = unpin(pinned)
    trie, shorter = rule.tables.trie, 0
    while rule.smoothed and row != ROOT and not shorter:
        shorter = _cached(pinned, link_of(trie, row))
        row = row if shorter else link_of(trie, row)
    shorter_total, shorter_log_total = records[shorter + TOTAL], records[shorter + _LOG_TOTAL]
    size = row_stop(trie, row) - row_start(trie, row)
    if places[-1] + HEADER + 3 * size > len(records):
        places[:] = 0
        places[-1] = HEADER
    record, body = records[places[-1] :], records[places[-1] + HEADER :]
    places[row % (len(places) - 1)] = places[-1]
    places[-1] += HEADER + (2 * size if is_ranked else size)

    probs = body[2 * size : 3 * size] if is_ranked else body[:size]
    backoff, log_total = _fill_row(rule, row, shorter_log_total, probs, body[size:])
    record[_ROW], record[BACKOFF], record[_LOG_TOTAL] = row, backoff, log_total
    if is_ranked:
        _rank_row(probs, body)
        record[HEAP_SIZE] = size
    else:
        for i in range(1, size):
            probs[i] += probs[i - 1]
        record[TOTAL] = (probs[-1] if size else 0.0) + backoff * shorter_total


class StepTable(NamedTuple):
    """P(w | h) is probs[hw] if hw is an entry, else backoffs[h] * P(w | h's suffix)."""

    probs: Float64s
    backoffs: Float64s


@lean_kernel
def _fill_table(
    rule: _StepRule, rows: tuple[int, int], logs: Float64s, scratch: Float64s, table: StepTable
) -> None:
    """`logs` has the log-totals of the shorter rows, and gets those of this range."""
    trie = rule.tables.trie
    for row in range(rows[0], rows[1]):
        probs = table.probs[row_start(trie, row) : row_stop(trie, row)]
        shorter = logs[link_of(trie, row)] if rule.smoothed else 0.0
        table.backoffs[row], logs[row] = _fill_row(rule, row, shorter, probs, scratch)


class StepCache:
    """A model's steps, for the latest decodings."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._idle: dict[tuple[Decoding, bool], Pinned[StepRows]] = {}
        self._table: tuple[Decoding, StepTable] | None = None
        self._is_stable: dict[Decoding, bool] = {}

    @contextmanager
    def rows(self, decoding: Decoding, is_ranked: bool) -> Iterator[Pinned[StepRows]]:
        """Lend rows that no other thread has. They are pinned, which compiles faster."""
        rows = self._idle.pop((decoding, is_ranked), None)
        rows = rows or Pinned(StepRows.of(_StepRule.of(self._contents, decoding), is_ranked))
        yield rows
        self._idle[decoding, is_ranked] = rows
        for oldest in list(self._idle)[:-_CACHES]:
            self._idle.pop(oldest, None)

    @cached_property
    def full(self) -> Contents:
        """The model, unpacked. A pass over all of it takes more memory than that anyway."""
        return self._contents.unpacked(thread_count(None))

    @property
    def full_trie(self) -> Trie:
        return self.full.full_tables(threads=1).trie

    def table(self, decoding: Decoding) -> StepTable:
        """This takes a pass over the whole model. The latest is kept."""
        if (latest := self._table) and latest[0] == decoding:
            return latest[1]
        trie, rule = self.full_trie, _StepRule.of(self.full, decoding)
        table = StepTable(np.zeros(trie.size), np.zeros(trie.row_count))
        log_totals = np.zeros(trie.row_count)

        def fill(rows: slice) -> None:
            scratch = np.empty(2 * trie.width if rule.top_k else 0)
            _fill_table(rule, (rows.start, rows.stop), log_totals, scratch, table)

        by_rows(trie, fill, thread_count(None))
        self._table = decoding, table
        return table

    def is_stable(self, decoding: Decoding) -> bool:
        """Whether no run of back-offs multiplies by more than MAX_GAIN."""
        smoothing = self._contents.smoothing
        if not decoding.smoothed:
            return True
        if smoothing.name in _INTERPOLATED and not smoothing.pruned:
            return decoding.power <= self._contents.safe_power
        if decoding not in self._is_stable:
            trie, gains = self.full_trie, self.table(decoding).backoffs.copy()
            with np.errstate(all="ignore"):
                for rows in map(trie.level, range(1, trie.order)):
                    gains[rows] *= np.maximum(gains[trie.links_of(rows)], 1)
            self._is_stable[decoding] = bool((gains[1:] <= MAX_GAIN).all())
        return self._is_stable[decoding]
