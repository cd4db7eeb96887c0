"""Keeping a part of a model's tables, and setting back-off weights.

The first functions sum over rows, in memory. They take any back-off tables, which need not be
interpolated or normalised, or have every suffix.

`subset` takes tables and a flag for each entry, and returns the tables of the flagged entries.
Those must include the unigrams, and the prefix of each n-gram. It works a slice at a time, so the
arrays may be on disk: it copies the n-grams, links them, and then fits the back-offs.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.algorithms import gather
from ngram.runtime.arrays import Flags, Float32s, Float64s, Int64s, Integers, frozen
from ngram.runtime.jit import at, double, inlined, lean_kernel, prefetch, wide
from ngram.runtime.workspace import (
    Pass,
    Sliceable,
    Workspace,
    finished,
    parallel_do,
    row_chunks,
    sliceable,
)
from ngram.store.access import shorter_logprob
from ngram.store.building.levels import Unlinked, link_by_windows, link_in_memory
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie, index_type, row_tasks

# Less than this share of a total cannot be told from the rounding of its sum.
_NEGLIGIBLE = 1e-11
# How many rows, or entries of a row, it takes for a prefetch to arrive.
_AHEAD = 16
# What refitting finds for a row: its total probability, its log back-off, and the log of the factor
# that scales its own words up if there is no other word to back off to.
_TOTAL, _BACKOFF, _GAIN = range(3)
_FIT = np.dtype((np.float64, 3))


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
    """Set each row's back-off so that the words it lacks share its `spare` probability.

    If backing off gives them nothing, its own words are scaled up instead. `spare` is overwritten.
    """
    tables = Tables(trie, logprobs, np.zeros(len(spare), np.float32))
    by_rows(trie, lambda rows: _fit_backoffs(tables, rows.start, rows.stop, spare), threads)
    return tables


def backed_off(tables: Tables, threads: int) -> Float32s:
    """The log-probability that each entry's word would get if the entry were not there."""
    lower = np.full(len(tables.logprobs), np.nan, np.float32)
    lower[: tables.trie.level(1).stop] = 0
    fill_gaps(tables, lower, threads)
    return lower


def fill_gaps(tables: Tables, logprobs: Float32s, threads: int) -> None:
    """Replace each NaN in `logprobs`, which may be the tables' own, by what backing off gives."""
    by_rows(tables.trie, lambda rows: _fill(tables, rows.start, rows.stop, logprobs), threads)


@inlined
def _sums(tables: Tables, row: int, totals: Float64s) -> tuple[float, float]:
    """The probability of a row's own words, and of all others in the context it backs off to."""
    own, below = 0.0, 0.0 if row == ROOT else totals[tables.trie.links[row]]
    rest = below
    for entry in range(tables.trie.first[row], tables.trie.first[row + 1]):
        own += math.exp(np.float64(tables.logprobs[entry]))
        rest -= 0.0 if row == ROOT else math.exp(shorter_logprob(tables, row, entry))
    return own, rest if rest > _NEGLIGIBLE * below else 0.0


@lean_kernel
def _total(tables: Tables, start: int, stop: int, totals: Float64s) -> None:
    for row in range(start, stop):
        own, rest = _sums(tables, row, totals)
        totals[row] = own + math.exp(np.float64(tables.backoffs[row])) * rest


@lean_kernel
def _fit_backoffs(tables: Tables, start: int, stop: int, totals: Float64s) -> None:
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
def _fill(tables: Tables, start: int, stop: int, logprobs: Float32s) -> None:
    for row in range(start, stop):
        for entry in range(tables.trie.first[row], tables.trie.first[row + 1]):
            if math.isnan(logprobs[entry]):
                logprobs[entry] = tables.backoffs[row] + shorter_logprob(tables, row, entry)


class _Arrays(NamedTuple):
    words: Sliceable
    links: Sliceable
    first: Sliceable
    logprobs: Sliceable
    backoffs: Sliceable


class _Piece(NamedTuple):
    """Some rows and their entries, and where those of them that are kept go."""

    rows: slice
    entries: slice
    new_rows: slice
    new_entries: slice


class _Rows(NamedTuple):
    """A piece's rows in memory. `kept` and `is_kept` count from the piece's start."""

    kept: Int64s
    first: Integers
    is_kept: Flags
    """For each entry."""


class _Copy(NamedTuple):
    """The arrays that are read, a flag for each of their entries, and those that are written."""

    old: _Arrays
    kept: Sliceable
    new: _Arrays


def subset(tables: Tables, kept: Sliceable, space: Workspace, refit: bool) -> Tables:
    """With `refit`, the back-offs are set so that each context adds up to what it did.

    Refitting, and working on disk, need every n-gram to have its suffix, before and after.
    """
    trie = tables.trie
    old = _Arrays._make(map(sliceable, (*trie[1:], tables.logprobs, tables.backoffs)))
    pieces = _cut(trie, old.first, kept, space)
    levels = np.array([ROOT, ROOT + 1, *(each[-1].new_entries.stop for each in pieces)], np.int64)
    rows, entries = levels[-2:].tolist()
    new = _Arrays(
        words=space.empty(entries, np.int32),
        links=space.empty(entries, index_type(entries)),
        first=space.empty(rows + 1, index_type(entries)),
        logprobs=space.empty(entries, np.float32),
        backoffs=space.empty(rows, np.float32),
    )
    # No piece holds the root, or the end of the last row.
    new.words[:1], new.logprobs[:1] = old.words[:1], old.logprobs[:1]
    new.first[rows:] = [entries]
    copy, draft = _Copy(old, kept, new), Unlinked(levels, new.words, new.links, new.first)
    space.do(partial(_copy_ngrams, copy), chain(*pieces))
    if space.room is None:
        link_in_memory(draft, space.threads)
    else:
        link_by_windows(draft, space)
    if refit:
        space.do(partial(_copy_values, copy), pieces[0])  # the unigrams' do not change
        _refit(trie, draft, copy, pieces, space)
    else:
        space.do(partial(_copy_values, copy), chain(*pieces))
    words, links, first, logprobs, backoffs = map(finished, new)
    return Tables(Trie(frozen(levels), words, links, first), logprobs, backoffs)


def _cut(trie: Trie, first: Sliceable, kept: Sliceable, space: Workspace) -> list[list[_Piece]]:
    """Cut the n-grams of each order into one piece or more."""
    pieces: list[list[_Piece]] = []
    row, entry = ROOT, ROOT + 1
    for k in range(1, trie.order + 1):
        spans = [(task.rows, task.entries) for task in row_tasks(first, trie.level(k - 1))]
        spans = spans or [(trie.level(k - 1), trie.level(k))]  # an order with no rows
        sizes = space.map(partial(_count_kept, kept), spans)
        pieces.append([])
        for span, (rows, entries) in zip(spans, sizes, strict=True):
            pieces[-1].append(_Piece(*span, slice(row, row + rows), slice(entry, entry + entries)))
            row, entry = row + rows, entry + entries
    return pieces


def _count_kept(kept: Sliceable, spans: tuple[slice, slice]) -> list[int]:
    return [int(np.count_nonzero(kept[span])) for span in spans]


def _read(copy: _Copy, piece: _Piece) -> _Rows:
    first = copy.old.first[piece.rows.start : piece.rows.stop + 1]
    kept = np.flatnonzero(copy.kept[piece.rows])
    return _Rows(kept, frozen(first), frozen(copy.kept[piece.entries]))


def _copy_ngrams(copy: _Copy, piece: _Piece) -> None:
    rows = _read(copy, piece)
    entries, starts = np.flatnonzero(rows.is_kept), np.empty_like(rows.kept)
    if _new_starts(rows, entries, starts) != len(entries):
        raise NgramError("this model counts an n-gram more often than its prefix; train it again")
    copy.new.words[piece.new_entries] = copy.old.words[piece.entries].take(entries)
    copy.new.first[piece.new_rows] = piece.new_entries.start + starts


@lean_kernel
def _new_starts(rows: _Rows, entries: Int64s, starts: Int64s) -> int:
    """Count the kept entries before each kept row. The total is short if one has lost its row."""
    passed = 0
    for i in range(len(starts)):
        starts[i] = passed
        start, stop = _span(rows, i)
        while passed < len(entries) and start <= entries[at(passed)] < stop:
            passed += 1
    return passed


@inlined
def _span(rows: _Rows, i: int) -> tuple[int, int]:
    """Where the entries of the i-th kept row start and stop."""
    row, offset = at(rows.kept[i]), rows.first[0]
    return wide(rows.first[row] - offset), wide(rows.first[1:][row] - offset)


def _copy_values(copy: _Copy, piece: _Piece) -> None:
    old, kept, new = copy
    new.logprobs[piece.new_entries] = old.logprobs[piece.entries].compress(kept[piece.entries])
    new.backoffs[piece.new_rows] = old.backoffs[piece.rows].compress(kept[piece.rows])


def _refit(
    trie: Trie, draft: Unlinked, copy: _Copy, pieces: list[list[_Piece]], space: Workspace
) -> None:
    """Write the values of the bigrams and up. A row needs the total of the one it backs off to."""
    logprobs = copy.old.logprobs
    totals, inherited = (space.empty(len(copy.new.backoffs), np.float64) for _ in range(2))
    totals[:1] = [np.exp(logprobs[trie.level(1)], dtype=np.float64).sum()]

    def inherit(step: Pass, shorter: Float64s, piece: _Piece) -> None:
        found = step.found(piece.new_rows)
        gather(shorter, step.window.start, frozen(copy.new.links[piece.new_rows]), found)
        step.keep(piece.new_rows, found)
        if step.is_last:
            inherited[piece.new_rows] = found

    for k in range(2, trie.order + 1):
        rows, suffixes = draft.level(k - 1), trie.level(k - 1)
        for step in space.passes(space.windows(draft.level(k - 2), 8), rows, np.float64):
            space.do(partial(inherit, step, space.load(totals, step.window)), pieces[k - 1])
        for step in space.passes(space.windows(suffixes, 4), rows, _FIT):
            # A row's suffixes lie in one row, and so within a vocabulary of the first.
            reach = slice(step.window.start, min(step.window.stop + trie.width, suffixes.stop))
            work = partial(_refit_piece, copy, inherited, totals, step, space.load(logprobs, reach))
            space.do(work, pieces[k - 1])
            del work  # before the next window is read


def _refit_piece(
    copy: _Copy, inherited: Sliceable, totals: Sliceable, step: Pass, lower: Float32s, piece: _Piece
) -> None:
    """Fit the rows whose first suffix is in the window. `lower` starts where the window does."""
    old, new, rows = copy.old, copy.new, _read(copy, piece)
    logprobs, links = (frozen(array[piece.entries]) for array in (old.logprobs, old.links))
    backoffs = old.backoffs[piece.rows].take(rows.kept)
    sizes = np.diff(new.first[piece.new_rows.start : piece.new_rows.stop + 1])
    fits = step.found(piece.new_rows)
    if step.earlier is None:
        # A row that is left empty stays so: it passes everything on to the shorter context.
        fits[:, _TOTAL], fits[:, _BACKOFF], fits[:, _GAIN] = inherited[piece.new_rows], 0, 0
    window = step.window.start, step.window.stop
    _fit(np.flatnonzero(sizes > 0), rows, backoffs, logprobs, links, lower, window, fits)
    step.keep(piece.new_rows, fits)
    if step.is_last:
        totals[piece.new_rows], new.backoffs[piece.new_rows] = fits[:, _TOTAL], fits[:, _BACKOFF]
        values, gains = logprobs.compress(rows.is_kept), fits[:, _GAIN]
        new.logprobs[piece.new_entries] = values + gains.repeat(sizes) if gains.any() else values


@lean_kernel
def _fit(
    chosen: Int64s,
    rows: _Rows,
    backoffs: Float32s,
    logprobs: Float32s,
    links: Integers,
    lower: Float32s,
    window: tuple[int, int],
    fits: Float64s,
) -> None:
    """On entry, `fits` has for each chosen row the total of the row that it backs off to."""
    offset, last = window[0], len(chosen) - 1
    for i in range(len(chosen)):
        # A later row's links are prefetched first, and then the suffixes that they lead to.
        start, stop = _span(rows, chosen[min(i + 2 * _AHEAD, last)])
        prefetch(links, start)
        prefetch(logprobs, start)
        start, stop = _span(rows, chosen[min(i + _AHEAD, last)])
        prefetch(lower, links[at(start)] - offset)
        prefetch(lower, links[at(stop - 1)] - offset)
        row = at(chosen[i])
        start, stop = _span(rows, chosen[i])
        if not offset <= links[at(start)] < window[1]:
            continue
        own = dropped = dropped_below = 0.0
        rest = fits[row, _TOTAL]
        for entry in range(start, stop):
            prefetch(lower, links[at(min(entry + _AHEAD, stop - 1))] - offset)
            prob = math.exp(double(logprobs[at(entry)]))
            # Only a damaged file could reach past the end.
            below = math.exp(double(lower[min(at(links[at(entry)] - offset), at(len(lower) - 1))]))
            rest -= below
            is_kept = double(rows.is_kept[at(entry)])  # a branch on it could not be predicted
            own += prob * is_kept
            dropped += prob * (1 - is_kept)
            dropped_below += below * (1 - is_kept)
        rest = rest if rest > _NEGLIGIBLE * fits[row, _TOTAL] else 0.0
        # Summing what is dropped is numerically stable, where 1 - own would cancel.
        spare = dropped + math.exp(double(backoffs[row])) * rest
        fits[row, _TOTAL] = own + spare
        if rest + dropped_below:
            fits[row, _BACKOFF] = math.log(spare / (rest + dropped_below))
        else:
            fits[row, _BACKOFF] = backoffs[row]
            fits[row, _GAIN] = math.log1p(spare / own) if own else 0.0
