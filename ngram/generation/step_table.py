"""Every step of a model at once, for the few jobs that pass over all of its contexts."""

from typing import NamedTuple

import numpy as np

from ngram.generation.steps import StepRule, fill_row
from ngram.runtime.arrays import Flags, Float64s, Int64s, Integers, frozen
from ngram.runtime.jit import inlined, lean_kernel
from ngram.runtime.parallel import thread_count
from ngram.store.access import link_of, row_start, row_stop, word_of
from ngram.store.automaton import state_after
from ngram.store.row_sums import by_rows
from ngram.store.trie import ROOT, Trie
from ngram.tokens.vocabulary import EOS

# The most that backing off may magnify a shorter context's probabilities, and so their rounding
# and the draws that are thrown away. In an interpolated model it never magnifies them.
_MAX_GAIN = 1e6
# The most that a table of contexts by lengths may take.
MAX_TABLE_BYTES = 2 << 30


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
