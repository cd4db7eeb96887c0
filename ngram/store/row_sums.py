"""Sums over back-off tables that need not be interpolated, normalised, or have every suffix."""

import math
from collections.abc import Callable

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s
from ngram.runtime.jit import inlined, lean_kernel
from ngram.runtime.parallel import parallel_do, row_chunks
from ngram.store.automaton import shorter_logprob
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie

# Less than this share of a total cannot be told from the rounding of its sum.
NOTHING = 1e-11


def by_rows(trie: Trie, work: Callable[[slice], object], threads: int) -> None:
    """Do `work` on every range of rows, each after those that it backs off to."""
    for k in range(trie.order):
        parallel_do(work, row_chunks(trie.first, trie.level(k)), threads)


def row_totals(tables: Tables, threads: int) -> Float64s:
    """What the probabilities of all words add up to, after each context."""
    totals = np.empty(len(tables.backoffs))
    by_rows(tables.trie, lambda rows: _total(tables, rows.start, rows.stop, totals), threads)
    return totals


def fit_backoffs(trie: Trie, logprobs: Float32s, spare: Float64s, threads: int) -> Tables:
    """Weight each row's back-off so that the words it lacks share its `spare` probability.

    Where those words can take none, the row's own are scaled up in place. `spare` is overwritten.
    """
    tables = Tables(trie, logprobs, np.zeros(len(spare), np.float32))
    by_rows(trie, lambda rows: _fit(tables, rows.start, rows.stop, spare), threads)
    return tables


def backed_off(tables: Tables, threads: int) -> Float32s:
    """The log-probability that each entry's word would get if the entry were not there."""
    lower = np.zeros(len(tables.logprobs), np.float32)
    by_rows(tables.trie, lambda rows: _back_off(tables, rows.start, rows.stop, lower), threads)
    return lower


def fill_gaps(tables: Tables, threads: int) -> None:
    """Replace each log-probability that is NaN by what backing off gives."""
    by_rows(tables.trie, lambda rows: _fill(tables, rows.start, rows.stop), threads)


@inlined
def _sums(tables: Tables, row: int, totals: Float64s) -> tuple[float, float]:
    """The probability of a row's own words, and of all others in the context it backs off to."""
    own, below = 0.0, 0.0 if row == ROOT else totals[tables.trie.links[row]]
    rest = below
    for entry in range(tables.trie.first[row], tables.trie.first[row + 1]):
        own += math.exp(np.float64(tables.logprobs[entry]))
        rest -= 0.0 if row == ROOT else math.exp(shorter_logprob(tables, row, entry))
    return own, rest if rest > NOTHING * below else 0.0


@lean_kernel
def _total(tables: Tables, start: int, stop: int, totals: Float64s) -> None:
    for row in range(start, stop):
        own, rest = _sums(tables, row, totals)
        totals[row] = own + math.exp(np.float64(tables.backoffs[row])) * rest


@lean_kernel
def _fit(tables: Tables, start: int, stop: int, totals: Float64s) -> None:
    """A row's place in `totals` holds its spare probability until the row is done."""
    for row in range(start, stop):
        entries = range(tables.trie.first[row], tables.trie.first[row + 1])
        own, rest = _sums(tables, row, totals)
        spare = max(totals[row], 0.0)
        if rest and len(entries):
            tables.backoffs[row] = math.log(spare / rest)
        elif own:
            for entry in entries:
                tables.logprobs[entry] += math.log1p(spare / own)
            own, _ = _sums(tables, row, totals)
        totals[row] = own + math.exp(np.float64(tables.backoffs[row])) * rest


@lean_kernel
def _back_off(tables: Tables, start: int, stop: int, lower: Float32s) -> None:
    for row in range(max(start, ROOT + 1), stop):
        for entry in range(tables.trie.first[row], tables.trie.first[row + 1]):
            lower[entry] = tables.backoffs[row] + shorter_logprob(tables, row, entry)


@lean_kernel
def _fill(tables: Tables, start: int, stop: int) -> None:
    for row in range(start, stop):
        for entry in range(tables.trie.first[row], tables.trie.first[row + 1]):
            if math.isnan(tables.logprobs[entry]):
                tables.logprobs[entry] = tables.backoffs[row] + shorter_logprob(tables, row, entry)
