"""The Markov chain that generation walks on: a model after temperature, top-k and top-p.

In: a model and a `Decoding`. Out: the probability of each step, with 0 for <unk> and <s>.
The chain is again a back-off model over the same trie, so its users need not know the options.
`_fill_row` computes the steps from one context. `StepRows` caches the rows that have been needed,
and a `StepTable` has every row, for the few jobs that pass over the whole model.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ngram.errors import real_number, whole_number
from ngram.runtime.algorithms import hash_table, heapify, pop, set_default, value_of
from ngram.runtime.arrays import Flags, Float64s, Int64s, Integers, frozen
from ngram.runtime.jit import inlined, lean_kernel
from ngram.runtime.pinned import Pinned, unpin
from ngram.runtime.workspace import thread_count
from ngram.store.access import (
    backoff_of,
    level_start,
    link_of,
    logprob_of,
    row_start,
    row_stop,
    shorter_logprob,
    state_after,
    word_of,
)
from ngram.store.building.subsets import by_rows
from ngram.store.contents import Contents
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT, AnyTrie, Column, Trie, item, length_of
from ngram.tokens.vocabulary import BOS, EOS

# So that rounding cannot leave a set of words that holds exactly top_p just short of it.
TOP_P_SLACK = 1e-9
# Below this a temperature counts as 0.
_LEAST_TEMPERATURE = 1e-6

# The most that back-off weights may multiply a probability by. Larger ones magnify rounding errors
# and rejected draws. In an interpolated model they are never above 1.
_MAX_GAIN = 1e6
# The most that a table of contexts by lengths may take.
MAX_TABLE_BYTES = 2 << 30

# The header of a row's record in `StepRows`, and its length.
BACKOFF, _LOG_TOTAL, HEAP_SIZE, HEADER = range(4)
_ROWS, _FLOATS = range(2)
_FIRST_ROWS, _FIRST_FLOATS = 1 << 11, 1 << 14
_GROWTH = 4

_Result = TypeVar("_Result")

_INTERPOLATED = ("kneser-ney", "absolute", "witten-bell", "add-epsilon", "mle")
# Quantisation can put a word below its backed-off probability, and a high power magnifies that.
_MOST_POWER_IF_ROUNDED = 5
# So that trying many temperatures, or sampling for ever, does not fill memory.
_DECODINGS_KEPT, _BYTES_KEPT = 4, 256 << 20


class Decoding(NamedTuple):
    """How each step is drawn: temperature first, then top-k, then top-p of what is left."""

    smoothed: bool = False
    temperature: float = 1.0
    """At 0, top_k is 1."""
    top_k: int | None = None
    top_p: float = 1.0

    @property
    def cuts(self) -> bool:
        return self.top_k is not None or self.top_p < 1

    @property
    def power(self) -> float:
        """What the probabilities are raised to."""
        return 1 / self.temperature if self.temperature else 1.0


def choose_decoding(
    smoothed: bool, temperature: float, top_k: int | None, top_p: float | None
) -> Decoding:
    temperature = real_number("temperature", temperature, 0)
    top_k = None if top_k is None else whole_number("top_k", top_k, 1)
    top_p = 1.0 if top_p is None else real_number("top_p", top_p, 0, 1)
    if temperature < _LEAST_TEMPERATURE:
        return Decoding(bool(smoothed), 0.0, top_k=1)
    return Decoding(bool(smoothed), temperature, top_k, top_p)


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
    lacking = level_start(trie, 2) - level_start(trie, 1) - EOS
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


class StepTable(NamedTuple):
    """P(w | h) is probs[hw] if hw is an entry, else backoffs[h] * P(w | h's suffix)."""

    probs: Float64s
    backoffs: Float64s


def _step_table(trie: Trie, rule: _StepRule) -> StepTable:
    table = StepTable(np.zeros(trie.size), np.zeros(trie.row_count))
    log_totals = np.zeros(trie.row_count if rule.smoothed else 0)

    def fill(rows: slice) -> None:
        scratch = np.empty(2 * trie.width if rule.top_k else 0)
        _fill(rule, rows.start, rows.stop, log_totals, scratch, table)

    by_rows(trie, fill, thread_count(None))
    return table


def _has_small_backoffs(trie: Trie, table: StepTable) -> bool:
    """Whether no run of back-offs multiplies by more than _MAX_GAIN."""
    gains = table.backoffs.copy()
    for k in range(1, trie.order):
        rows = trie.level(k)
        gains[rows] *= np.maximum(gains[trie.links_of(rows)], 1)
        if not (gains[rows] <= _MAX_GAIN).all():
            return False
    return True


def reachable_states(trie: Trie, table: StepTable, start: int) -> Integers:
    """The states that a walk from `start` can be in or back off to, shortest first."""
    is_reached = np.zeros(trie.row_count, np.bool_)
    _reach(trie, table, start, is_reached, np.empty(trie.row_count, np.int64))
    return frozen(np.flatnonzero(is_reached).astype(trie.entry_type))


@inlined
def shorter_prob(trie: Trie, table: StepTable, row: int, entry: int) -> float:
    """The probability of an entry's word in the context that its row backs off to."""
    link, lower = link_of(trie, entry), link_of(trie, row)
    prob = table.probs[link]
    while link < row_start(trie, lower) and lower != ROOT:  # the suffix was pruned
        prob *= table.backoffs[lower]
        lower = link_of(trie, lower)
    return float(prob)


@lean_kernel
def _fill(
    rule: _StepRule,
    start: int,
    stop: int,
    log_totals: Float64s,
    scratch: Float64s,
    table: StepTable,
) -> None:
    trie = rule.tables.trie
    for row in range(start, stop):
        probs = table.probs[row_start(trie, row) : row_stop(trie, row)]
        shorter = log_totals[link_of(trie, row)] if rule.smoothed else 0.0
        table.backoffs[row], log_total = _fill_row(rule, row, shorter, probs, scratch)
        if rule.smoothed:
            log_totals[row] = log_total


@lean_kernel
def _reach(trie: Trie, table: StepTable, start: int, is_reached: Flags, pending: Int64s) -> None:
    is_reached[start], pending[0], size = True, start, 1
    while size:
        size -= 1
        row = pending[size]
        shorter = link_of(trie, row)
        if table.backoffs[row] and not is_reached[shorter]:
            is_reached[shorter], pending[size] = True, shorter
            size += 1
        for entry in range(row_start(trie, row), row_stop(trie, row)):
            state = state_after(trie, entry)
            if table.probs[entry] and word_of(trie, entry) != EOS and not is_reached[state]:
                is_reached[state], pending[size] = True, state
                size += 1


class _RowsFull(Exception):
    """A kernel needs a row for which there is no room. Run it again on `emptied` rows."""


class StepRows(NamedTuple):
    """A cache of rows, for one thread at a time. Kernels take it pinned, which compiles faster.

    A row's record is a header and then its entries: their cumulative probabilities for sampling
    or, if `is_ranked`, a heap of them for searching.
    """

    rule: _StepRule
    is_ranked: bool
    places: Int64s
    """A hash table from each row to where its record starts."""
    records: Float64s
    used: Int64s

    @classmethod
    def of(cls, rule: _StepRule, is_ranked: bool, rows: int = 0, floats: int = 0) -> "StepRows":
        # The root's row alone can take three floats a word. Untouched memory costs nothing.
        floats = max(floats, _FIRST_FLOATS + 4 * rule.tables.trie.width)
        places = hash_table(max(rows, _FIRST_ROWS))
        return cls(rule, is_ranked, places, np.empty(floats), np.array([0, 1], np.int64))

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + self.records.nbytes

    def emptied(self, larger: bool) -> "StepRows":
        used_rows, used_floats = self.used.tolist() if larger else (0, 0)
        rows = max(len(self.places) // 2, _GROWTH * used_rows)
        floats = max(len(self.records), _GROWTH * used_floats + 4 * self.rule.tables.trie.width)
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
            raise _RowsFull
        body = rows.records[place + HEADER :]
        probs = body[2 * size : 3 * size] if rows.is_ranked else body[:size]
        backoff, log_total = _fill_row(rows.rule, row, shorter_log_total, probs, body[size:])
        rows.records[place + BACKOFF], rows.records[place + _LOG_TOTAL] = backoff, log_total
        rows.records[place + HEAP_SIZE] = size
        if rows.is_ranked:
            _rank_row(probs, body)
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
        self._is_stable: dict[Decoding, bool] = {}

    def with_rows(
        self, decoding: Decoding, is_ranked: bool, work: Callable[[Pinned[StepRows]], _Result]
    ) -> _Result:
        """Run `work` on rows that no other thread has, and again on larger ones if they fill."""
        key = decoding, is_ranked
        rows, is_fresh = self._idle.pop(key, None), False
        if rows is None:
            rows = Pinned(StepRows.of(_StepRule.of(self._contents, decoding), is_ranked))
            for oldest in list(self._idle)[: -(_DECODINGS_KEPT - 1)]:
                self._idle.pop(oldest, None)
        while True:
            try:
                result = work(rows)
                break
            except _RowsFull:
                rows = Pinned(rows.value.emptied(is_fresh or rows.value.nbytes < _BYTES_KEPT))
                is_fresh = True
        self._idle[key] = rows
        return result

    @cached_property
    def full(self) -> Contents:
        """The model, unpacked. A pass over all of it takes more memory than that anyway."""
        return self._contents.unpacked(thread_count(None))

    @property
    def full_trie(self) -> Trie:
        return self.full.full_tables(threads=1).trie

    def table(self, decoding: Decoding) -> StepTable:
        """This takes a pass over the whole model. The latest is kept."""
        latest = self._table
        if latest is None or latest[0] != decoding:
            table = _step_table(self.full_trie, _StepRule.of(self.full, decoding))
            self._table = latest = decoding, table
        return latest[1]

    def is_stable(self, decoding: Decoding) -> bool:
        """Whether drawing smoothed steps a row at a time is numerically stable."""
        smoothing = self._contents.smoothing
        if smoothing.name in _INTERPOLATED and not smoothing.pruned:
            return not self._contents.is_compact or decoding.power <= _MOST_POWER_IF_ROUNDED
        if decoding not in self._is_stable:
            self._is_stable[decoding] = _has_small_backoffs(self.full_trie, self.table(decoding))
        return self._is_stable[decoding]
