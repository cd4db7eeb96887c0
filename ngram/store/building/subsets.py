"""A part of a model's tables, made a slice at a time, in memory or past it.

In: tables, and a flag for each entry that says whether it is kept. What is kept must include the
unigrams, and the prefix of each n-gram. Out: the tables of those entries.
"""

import math
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Float32s, Float64s, Int64s, Integers, frozen
from ngram.runtime.jit import at, double, lean_kernel, prefetch
from ngram.runtime.sorting import gather
from ngram.runtime.spill import Sliceable, finished, sliceable
from ngram.runtime.workspace import Pass, Workspace
from ngram.store.building.links import Unlinked, link_by_windows, link_in_memory
from ngram.store.counts import row_tasks
from ngram.store.row_sums import NOTHING
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie, index_type

_ROWS_AHEAD = 16
# What refitting finds for a row: its total probability, its back-off, and what scales its own
# words up where backing off reaches no other. The last two are logarithms.
_TOTAL, _BACKOFF, _GAIN = range(3)
_FIT = np.dtype((np.float64, 3))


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


class _Move(NamedTuple):
    """What every task works on."""

    old: _Arrays
    kept: Sliceable
    new: _Arrays


def subset(tables: Tables, kept: Sliceable, space: Workspace, refit: bool) -> Tables:
    """With `refit`, the back-offs are set so that each context adds up to what it did.

    That needs the suffix of every n-gram, before and after, as does working past memory.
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
    move, draft = _Move(old, kept, new), Unlinked(levels, new.words, new.links, new.first)
    space.do(partial(_copy_ngrams, move), chain(*pieces))
    if space.room is None:
        link_in_memory(draft, space.threads)
    else:
        link_by_windows(draft, space)
    if refit:
        space.do(partial(_copy_values, move), pieces[0])  # the unigrams' do not change
        _refit(trie, draft, move, pieces, space)
    else:
        space.do(partial(_copy_values, move), chain(*pieces))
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


def _kept_rows(move: _Move, piece: _Piece) -> tuple[Int64s, Int64s, Int64s]:
    """Each kept row, and where its entries start and stop, all counted from the piece's start."""
    rows, offset = np.flatnonzero(move.kept[piece.rows]), piece.entries.start
    first = move.old.first[piece.rows.start : piece.rows.stop + 1]
    return rows, first[rows].astype(np.int64) - offset, first[rows + 1].astype(np.int64) - offset


def _copy_ngrams(move: _Move, piece: _Piece) -> None:
    entries = np.flatnonzero(move.kept[piece.entries])
    _, starts, stops = _kept_rows(move, piece)
    new_starts = entries.searchsorted(starts)
    if (entries.searchsorted(stops) - new_starts).sum() != len(entries):
        raise NgramError("this model counts an n-gram more often than its prefix; train it again")
    move.new.words[piece.new_entries] = move.old.words[piece.entries][entries]
    move.new.first[piece.new_rows] = piece.new_entries.start + new_starts


def _copy_values(move: _Move, piece: _Piece) -> None:
    old, kept, new = move
    new.logprobs[piece.new_entries] = old.logprobs[piece.entries].compress(kept[piece.entries])
    new.backoffs[piece.new_rows] = old.backoffs[piece.rows].compress(kept[piece.rows])


def _refit(
    trie: Trie, draft: Unlinked, move: _Move, pieces: list[list[_Piece]], space: Workspace
) -> None:
    """Write the values of the bigrams and up. A row needs the total of the one it backs off to."""
    logprobs = move.old.logprobs
    totals, inherited = (space.empty(len(move.new.backoffs), np.float64) for _ in range(2))
    totals[:1] = [np.exp(logprobs[trie.level(1)], dtype=np.float64).sum()]

    def inherit(step: Pass, shorter: Float64s, piece: _Piece) -> None:
        found = step.found(piece.new_rows)
        gather(shorter, step.window.start, frozen(move.new.links[piece.new_rows]), found)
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
            work = partial(_refit_piece, move, inherited, totals, step, space.load(logprobs, reach))
            space.do(work, pieces[k - 1])
            del work  # before the next window is read


def _refit_piece(
    move: _Move, inherited: Sliceable, totals: Sliceable, step: Pass, lower: Float32s, piece: _Piece
) -> None:
    """Fit the rows whose first suffix is in the window. `lower` starts where the window does."""
    old, new = move.old, move.new
    kept, logprobs, links = (frozen(a[piece.entries]) for a in (move.kept, old.logprobs, old.links))
    old_rows, starts, stops = _kept_rows(move, piece)
    sizes = np.diff(new.first[piece.new_rows.start : piece.new_rows.stop + 1])
    rows = np.flatnonzero(sizes)
    suffixes = links[starts[rows]]
    rows = rows[(step.window.start <= suffixes) & (suffixes < step.window.stop)]
    fits = step.found(piece.new_rows)
    if step.earlier is None:
        # A row that is left empty stays so: it passes everything on to the shorter context.
        fits[:, _TOTAL], fits[:, _BACKOFF:] = inherited[piece.new_rows], 0
    fits[rows, _BACKOFF] = old.backoffs[piece.rows][old_rows[rows]]
    _fit(rows, starts, stops, kept, logprobs, links, lower, step.window.start, fits)
    step.keep(piece.new_rows, fits)
    if step.is_last:
        totals[piece.new_rows], new.backoffs[piece.new_rows] = fits[:, _TOTAL], fits[:, _BACKOFF]
        new.logprobs[piece.new_entries] = logprobs.compress(kept) + fits[:, _GAIN].repeat(sizes)


@lean_kernel
def _fit(
    rows: Int64s,
    starts: Int64s,
    stops: Int64s,
    kept: Flags,
    logprobs: Float32s,
    links: Integers,
    lower: Float32s,
    offset: int,
    fits: Float64s,
) -> None:
    """Each row comes with its old back-off, and the total of the row that it backs off to."""
    for i in range(len(rows)):
        prefetch(lower, links[starts[rows[min(i + _ROWS_AHEAD, len(rows) - 1)]]] - offset)
        row = rows[i]
        own = dropped = dropped_below = 0.0
        rest = fits[row, _TOTAL]
        for entry in range(at(starts[row]), at(stops[row])):
            prob = math.exp(double(logprobs[entry]))
            # Only a damaged file could reach past the end.
            below = math.exp(double(lower[min(at(links[entry] - offset), at(len(lower) - 1))]))
            rest -= below
            if kept[entry]:
                own += prob
            else:
                dropped += prob
                dropped_below += below
        rest = rest if rest > NOTHING * fits[row, _TOTAL] else 0.0
        # A sum of what is not kept stays exact where 1 - own would be mostly rounding.
        spare = dropped + math.exp(fits[row, _BACKOFF]) * rest
        fits[row, _TOTAL] = own + spare
        if rest + dropped_below:
            fits[row, _BACKOFF] = math.log(spare / (rest + dropped_below))
        elif own:
            fits[row, _GAIN] = math.log1p(spare / own)
