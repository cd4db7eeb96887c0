"""The rows that held-out text visits, summarised so that trying a discount reads nothing else."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ngram.runtime.arrays import Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import inlined, lean_kernel
from ngram.store.access import ABSENT, row_start, row_stop, word_of
from ngram.store.lookup import find_entries
from ngram.store.tables import KNOTS
from ngram.store.trie import ROOT, Trie
from ngram.tokens.vocabulary import BOS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Entries of one count and nearly one rarity share a *cell*, and are discounted alike while tuning.
_LAST_KNOT, _BINS, _BINS_A_NAT = KNOTS[-1], 180, 4
_CELLS = (_LAST_KNOT + 1) * _BINS


class Visits(NamedTuple):
    """The held-out tokens whose context of one length was seen in training."""

    tokens: Int64s
    rows: Int64s
    """For each token, its place among the distinct contexts."""
    counts: Int64s
    cells: Int64s
    totals: Float64s
    tallies: "csr_array[np.float64]"
    """For each distinct context, how many of its entries fall in each cell."""
    capped: Int64s
    rarity: Float64s
    """Each cell's count and rarity."""


def matches(trie: Trie, ids: Int32s) -> Iterator[tuple[Int64s, Int64s]]:
    """For each order, the row of each token's context and its entry there, or ABSENT."""
    rows = np.full(len(ids), ROOT, np.int64)
    for _ in range(trie.order):
        entries = find_entries(trie, rows, ids)
        trie.release_pages()
        yield np.where(ids == BOS, ABSENT, rows), entries
        rows = np.where(ids == BOS, ABSENT, np.roll(entries, 1))


def visits(trie: Trie, counts: Integers, offset: int, rows: Int64s, entries: Int64s) -> Visits:
    """The count of entry e is counts[e - offset]."""
    from scipy.sparse import csr_array

    tokens = np.flatnonzero((rows != ABSENT) & (trie.row_sizes(np.maximum(rows, ROOT)) > 0))
    distinct, places = np.unique(rows[tokens], return_inverse=True)
    room = np.minimum(trie.row_sizes(distinct), _CELLS).sum()
    totals, starts = np.zeros(len(distinct)), np.zeros(len(distinct) + 1, np.int64)
    cells, tallies = np.empty(room, np.int64), np.empty(room)
    _tally_rows(trie, counts, offset, distinct, totals, starts, cells, tallies, np.full(_CELLS, -1))
    own = np.zeros((2, len(tokens)), np.int64)
    _own_cells(trie, counts, offset, rows[tokens], entries[tokens], own)
    trie.release_pages()
    used = np.union1d(cells[: starts[-1]], own[1])
    matrix = tallies[: starts[-1]], used.searchsorted(cells[: starts[-1]]), starts
    capped, bins = np.divmod(used, _BINS)
    return Visits(
        tokens,
        places,
        own[0],
        used.searchsorted(own[1]),
        totals[places],
        csr_array(matrix, (len(distinct), len(used))),
        capped,
        (bins - _BINS // 2) / _BINS_A_NAT,
    )


def padded_matches(trie: Trie, ids: Int32s) -> Iterator[tuple[Int64s, Int64s]]:
    """`matches` without <s> itself. A context that reaches <s> stands for all longer ones."""
    is_predicted = ids != BOS
    lengths = _lengths(ids)[is_predicted]
    found = np.full((2, len(lengths)), ABSENT)
    for k, level in enumerate(matches(trie, ids), 1):
        found = np.where(lengths >= k, np.array(level)[:, is_predicted], found)
        yield found[0], found[1]


def _lengths(ids: Int32s) -> Int64s:
    """How many tokens its sentence has up to each id, with that one and <s>."""
    places = np.arange(len(ids))
    return places - np.maximum.accumulate(places * (ids == BOS)) + 1


def longest_matches(trie: Trie, ids: Int32s) -> tuple[Int64s, Int64s]:
    """The row and entry of each token after all the context that the order allows."""
    lengths = np.minimum(_lengths(ids), trie.order)
    rows, entries = np.full((2, len(ids)), ABSENT)
    for k, (level_rows, level_entries) in enumerate(matches(trie, ids), 1):
        whole = lengths == k
        rows[whole], entries[whole] = level_rows[whole], level_entries[whole]
    return rows, entries


@inlined
def _cell(trie: Trie, row: int, entry: int, count: int) -> int:
    rarity = math.log((word_of(trie, entry) + 1) / (row_stop(trie, row) - row_start(trie, row)))
    return min(count, _LAST_KNOT) * _BINS + _BINS // 2 + round(rarity * _BINS_A_NAT)


@lean_kernel
def _own_cells(
    trie: Trie, counts: Integers, offset: int, rows: Int64s, entries: Int64s, own: Int64s
) -> None:
    for i in range(len(rows)):
        if entries[i] != ABSENT:
            own[0, i] = counts[entries[i] - offset]
            own[1, i] = _cell(trie, rows[i], entries[i], own[0, i])


@lean_kernel
def _tally_rows(
    trie: Trie,
    counts: Integers,
    offset: int,
    rows: Int64s,
    totals: Float64s,
    starts: Int64s,
    cells: Int64s,
    tallies: Float64s,
    places: Int64s,
) -> None:
    """Fill a CSR matrix with how many entries of each row fall in each cell.

    `places` remembers where each cell was last put in the matrix.
    """
    size = 0
    for i in range(len(rows)):
        for entry in range(row_start(trie, rows[i]), row_stop(trie, rows[i])):
            totals[i] += counts[entry - offset]
            cell = _cell(trie, rows[i], entry, counts[entry - offset])
            if places[cell] < starts[i]:
                places[cell], cells[size], tallies[size] = size, cell, 0
                size += 1
            tallies[places[cell]] += 1
        starts[i + 1] = size
