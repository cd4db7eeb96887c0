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
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.errors import NgramError
from ngram.runtime.algorithms import gather
from ngram.runtime.arrays import Flags, Float32s, Float64s, Int64s, frozen
from ngram.runtime.jit import double, inlined, lean_kernel
from ngram.runtime.workspace import Pass, Sliceable, Workspace, chunks, finished, sliceable
from ngram.store.access import shorter_logprob
from ngram.store.building.levels import link
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, RowTask, Trie, index_type, row_tasks

# Less than this share of a total cannot be told from the rounding of its sum.
_NEGLIGIBLE = 1e-11

_LookUp = Callable[[slice], NDArray[Any]]


def by_rows(trie: Trie, work: Callable[[slice], object], threads: int) -> None:
    """Do `work` on every range of rows, each after those that it backs off to."""
    for k in range(trie.order):
        Workspace(threads).do(work, (task.rows for task in row_tasks(trie.first, trie.level(k))))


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


class _Piece(NamedTuple):
    """Some rows and their entries, and where those of them that are kept go."""

    old: RowTask
    rows: slice
    entries: slice


def subset(tables: Tables, kept: Sliceable, space: Workspace, refit: bool) -> Tables:
    """With `refit`, the back-offs are set so that each context adds up to what it did.

    Refitting, and working on disk, need every n-gram to have its suffix, before and after.
    """
    trie = tables.trie
    old_words, old_links, old_first = map(sliceable, trie[1:])
    old_logprobs, old_backoffs = sliceable(tables.logprobs), sliceable(tables.backoffs)
    pieces = _cut(trie, old_first, kept, space)
    levels = np.array([ROOT, ROOT + 1, *(each[-1].entries.stop for each in pieces)], np.int64)
    row_count, size = levels[-2:].tolist()
    words, links = space.empty(size, np.int32), space.empty(size, index_type(size))
    first = space.empty(row_count + 1, index_type(size))
    logprobs, backoffs = space.empty(size, np.float32), space.empty(row_count, np.float32)
    totals, inherited = (space.empty(row_count, np.float64) for _ in range(2))

    def copy_ngrams(piece: _Piece) -> None:
        rows, entries = (np.flatnonzero(kept[each]) for each in (piece.old.rows, piece.old.entries))
        starts, stops = entries.searchsorted(piece.old.starts[[rows, rows + 1]])
        if (stops - starts).sum() != len(entries):
            raise NgramError(
                "this model counts an n-gram more often than its prefix; train it again"
            )
        words[piece.entries] = old_words[piece.old.entries].take(entries)
        first[piece.rows] = piece.entries.start + starts

    def copy_values(piece: _Piece) -> None:
        logprobs[piece.entries] = old_logprobs[piece.old.entries].compress(kept[piece.old.entries])
        backoffs[piece.rows] = old_backoffs[piece.old.rows].compress(kept[piece.old.rows])

    def inherit(totals_below: _LookUp, piece: _Piece) -> None:
        inherited[piece.rows] = totals_below(piece.rows)

    def fit(logprobs_below: _LookUp, piece: _Piece) -> None:
        old, rows = piece.old, np.flatnonzero(kept[piece.old.rows])
        values, is_kept = frozen(old_logprobs[old.entries]), frozen(kept[old.entries])
        sizes = np.diff(first[piece.rows.start : piece.rows.stop + 1])
        # A row that is left empty passes everything on to the shorter context.
        weights = np.where(sizes, old_backoffs[old.rows].take(rows), 0)
        sums, gains, lower = inherited[piece.rows], np.zeros(len(rows)), logprobs_below(old.entries)
        _refit(
            np.flatnonzero(sizes), rows, old.starts, is_kept, values, lower, weights, sums, gains
        )
        values = values.compress(is_kept)
        logprobs[piece.entries] = values + gains.repeat(sizes) if gains.any() else values
        backoffs[piece.rows], totals[piece.rows] = weights, sums

    # No piece holds the root, or the end of the last row.
    words[:1], logprobs[:1], first[row_count:] = old_words[:1], old_logprobs[:1], [size]
    totals[:1] = [np.exp(old_logprobs[trie.level(1)], dtype=np.float64).sum()]
    space.do(copy_ngrams, chain(*pieces))
    link(levels, words, links, first, space)
    new = Trie(frozen(levels), finished(words), finished(links), finished(first))
    for k, level in enumerate(pieces, 1):
        if k == 1 or not refit:
            space.do(copy_values, level)
            continue
        # A row needs the total of the row that it backs off to, and its own words' values there.
        spans = new.level(k - 2), new.level(k - 1)
        space.do(partial(inherit, _following(links, totals, *spans, space)), level)
        spans = trie.level(k - 1), trie.level(k)
        space.do(partial(fit, _following(old_links, old_logprobs, *spans, space)), level)
    return Tables(new, finished(logprobs), finished(backoffs))


def _cut(trie: Trie, first: Sliceable, kept: Sliceable, space: Workspace) -> list[list[_Piece]]:
    """Cut the n-grams of each order into one piece or more."""

    def count_kept(task: RowTask) -> list[int]:
        return [int(np.count_nonzero(kept[span])) for span in (task.rows, task.entries)]

    pieces: list[list[_Piece]] = []
    row, entry = ROOT, ROOT + 1
    for k in range(1, trie.order + 1):
        whole = RowTask(trie.level(k - 1), trie.level(k), first)
        tasks = list(row_tasks(first, whole.rows)) or [whole]  # an order may have no rows
        pieces.append([])
        for task, (rows, entries) in zip(tasks, space.map(count_kept, tasks), strict=True):
            pieces[-1].append(_Piece(task, slice(row, row + rows), slice(entry, entry + entries)))
            row, entry = row + rows, entry + entries
    return pieces


def _following(
    links: Sliceable, values: Sliceable, targets: slice, entries: slice, space: Workspace
) -> _LookUp:
    """A function that gives values[links[part]] for any part of `entries`, which link to `targets`.

    It holds the last window of the values. The other windows are looked up beforehand.
    """

    def look_up(step: Pass, window: NDArray[Any], part: slice) -> NDArray[Any]:
        found = step.found(part)
        gather(window, step.window.start, frozen(links[part]), found)
        step.keep(part, found)
        return found

    windows = space.windows(targets, values.dtype.itemsize) or [targets]
    for step in space.passes(windows, entries, values.dtype):
        if not step.is_last:
            space.do(partial(look_up, step, space.load(values, step.window)), chunks(entries))
    return partial(look_up, step, space.load(values, step.window))


@lean_kernel
def _refit(
    chosen: Int64s,
    rows: Int64s,
    starts: Int64s,
    is_kept: Flags,
    logprobs: Float32s,
    lower: Float32s,
    backoffs: Float32s,
    totals: Float64s,
    gains: Float64s,
) -> None:
    """Refit the chosen rows. `totals` comes with that of the row below each, and gets its own."""
    for i in chosen:
        own = dropped = dropped_below = 0.0
        rest = totals[i]
        for entry in range(starts[rows[i]], starts[rows[i] + 1]):
            prob, below = math.exp(double(logprobs[entry])), math.exp(double(lower[entry]))
            rest -= below
            stays = double(is_kept[entry])  # a branch on it could not be predicted
            own += prob * stays
            dropped += prob * (1 - stays)
            dropped_below += below * (1 - stays)
        rest = rest if rest > _NEGLIGIBLE * totals[i] else 0.0
        # Summing what is dropped is numerically stable, where 1 - own would cancel.
        spare = dropped + math.exp(double(backoffs[i])) * rest
        totals[i] = own + spare
        if rest + dropped_below:
            backoffs[i] = math.log(spare / (rest + dropped_below))
        elif own:  # there is no other word to back off to, so its own are scaled up
            gains[i] = math.log1p(spare / own)
