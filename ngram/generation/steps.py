"""The Markov chain that generation walks on.

Whatever the options, it is again a back-off model over the same trie, so the sampler, the search
and the backward pass need to know none of them. <unk> and <s> have probability 0 in it.

Steps are worked out a row at a time, in `step_rows`. A `StepTable` has them all at once, for the
few jobs that pass over all of a model's contexts.
"""

import math
from typing import NamedTuple

import numpy as np

from ngram.errors import real_number, whole_number
from ngram.runtime.arrays import Flags, Float64s, Int64s, Integers, frozen
from ngram.runtime.heap import heapify, pop
from ngram.runtime.jit import inlined, lean_kernel
from ngram.runtime.parallel import thread_count
from ngram.store.access import (
    backoff_of,
    level_start,
    link_of,
    logprob_of,
    row_start,
    row_stop,
    word_of,
)
from ngram.store.automaton import shorter_logprob, state_after
from ngram.store.columns import Column, item, length_of
from ngram.store.contents import Contents
from ngram.store.row_sums import by_rows
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT, AnyTrie, Trie
from ngram.tokens.vocabulary import BOS, EOS

# So that rounding cannot leave a set of words that holds exactly top_p just short of it.
TOP_P_SLACK = 1e-9
# Below this a temperature counts as 0.
_COLDEST = 1e-6

# The most that backing off may magnify a shorter context's probabilities, and so their rounding
# and the draws that are thrown away. In an interpolated model it never magnifies them.
_MAX_GAIN = 1e6
# The most that a table of contexts by lengths may take.
MAX_TABLE_BYTES = 2 << 30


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
    if temperature < _COLDEST:
        return Decoding(bool(smoothed), 0.0, top_k=1)
    return Decoding(bool(smoothed), temperature, top_k, top_p)


class StepRule(NamedTuple):
    """A model and a `Decoding`, for kernels."""

    tables: AnyTables
    counts: Column
    """Empty if the model has none."""
    smoothed: bool
    power: float
    top_k: int
    """0 if there is no cut. A cut of smoothed steps spans rows, so it is not made here."""
    top_p: float

    @classmethod
    def of(cls, contents: Contents, decoding: Decoding) -> "StepRule":
        width = len(contents.vocabulary)
        top_k = min(decoding.top_k or width, width) if decoding.cuts else 0
        return cls(
            contents.tables,
            contents.counts_or_empty,
            decoding.smoothed,
            decoding.power,
            top_k,
            decoding.top_p,
        )


@lean_kernel
def fill_row(
    rule: StepRule, row: int, shorter_log_total: float, probs: Float64s, scratch: Float64s
) -> tuple[float, float]:
    """Set the probabilities of a row's entries. Return its back-off weight, and its log-total.

    Smoothed steps need the log-total of the row that this one backs off to, and a cut needs two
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
def _observed_row(rule: StepRule, row: int, probs: Float64s) -> bool:
    """Follow the corpus. Return False if no known word follows this context."""
    trie, has_counts = rule.tables.trie, length_of(rule.counts) > 0
    start, markers, top, total = row_start(trie, row), _markers_in(trie, row), -np.inf, 0.0
    for i in range(markers, len(probs)):
        entry = start + i
        probs[i] = item(rule.counts, entry) if has_counts else logprob_of(rule.tables, entry)
        top = max(top, probs[i])
    for i in range(len(probs)):  # each is scaled by the top, against underflow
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
    rule: StepRule, row: int, shorter_log_total: float, probs: Float64s
) -> tuple[float, float]:
    """Raise the smoothed model to a power. The row is scaled by its top, against underflow."""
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
def rank_row(probs: Float64s, heap: Float64s) -> None:
    """Make a heap of (-probability, place), whose pops come likeliest first, ties by column."""
    for i in range(len(probs)):
        heap[2 * i], heap[2 * i + 1] = -probs[i], i
    heapify(heap, 2, len(probs))


@inlined
def _cut(probs: Float64s, top_k: int, top_p: float, heap: Float64s) -> None:
    size = left = len(probs)
    rank_row(probs, heap)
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


def step_table(trie: Trie, rule: StepRule) -> StepTable:
    table = StepTable(np.zeros(trie.size), np.zeros(trie.row_count))
    log_totals = np.zeros(trie.row_count if rule.smoothed else 0)

    def fill(rows: slice) -> None:
        scratch = np.empty(2 * trie.width if rule.top_k else 0)
        _fill(rule, rows.start, rows.stop, log_totals, scratch, table)

    by_rows(trie, fill, thread_count(None))
    return table


def is_steady(trie: Trie, table: StepTable) -> bool:
    """Whether no run of back-offs multiplies by more than _MAX_GAIN."""
    if table.backoffs.max() <= 1:
        return True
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
    rule: StepRule, start: int, stop: int, log_totals: Float64s, scratch: Float64s, table: StepTable
) -> None:
    trie = rule.tables.trie
    for row in range(start, stop):
        probs = table.probs[row_start(trie, row) : row_stop(trie, row)]
        shorter = log_totals[link_of(trie, row)] if rule.smoothed else 0.0
        table.backoffs[row], log_total = fill_row(rule, row, shorter, probs, scratch)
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
