"""Likelihood-ratio tests of a chain's order, and of whether groups share one chain.

Both ask the same thing (Anderson and Goodman, 1957): among the events that follow one context,
does the next state depend on a further factor? That is an older state, or the group.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ngram.chain.fitting import MAX_ORDER
from ngram.chain.numbering import as_rows, number_symbols, ranked
from ngram.chain.observations import Stretch, check_end
from ngram.chain.states import State
from ngram.errors import NgramError, whole_number
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s

_LEAST_EXPECTED = 2  # in any cell of a table, for the chi-squared approximation to serve
_SHUFFLED_EVENTS = 5_000_000
_SHUFFLES = 20, 400  # the fewest and the most


class OrderScore(NamedTuple):
    """How well one order explains the data. Lower `aic` and `bic` are better."""

    order: int
    loglikelihood: float
    parameters: int
    aic: float
    bic: float
    p_value: float
    """Small if this order is better than the one below; NaN for order 0."""
    events: int
    """How many events had enough others before them to test this order."""


class Difference(NamedTuple):
    """The step out of one state that differs most between groups, and its chance in each."""

    source: State
    target: State
    chances: dict[Any, float]
    statistic: float


class Homogeneity(NamedTuple):
    """A small `p_value` says that the groups' transitions differ."""

    p_value: float
    statistic: float
    degrees_of_freedom: int
    events: int
    differences: list[Difference]
    """For the ten states that add most to the statistic."""


class _Tables:
    """A contingency table of factor against outcome for each context."""

    def __init__(self, contexts: Int32s, factors: Int32s, outcomes: Int32s) -> None:
        self.contexts = ranked(contexts.astype(np.int64))[1]
        self.rows, self.columns = _paired(self.contexts, factors), _paired(self.contexts, outcomes)
        self.totals = np.bincount(self.contexts)
        heights, shortest, row_terms = self._margin(self.rows)
        widths, narrowest, column_terms = self._margin(self.columns)
        self._margin_terms = _n_log_n(self.totals) - row_terms - column_terms
        cell_terms = self._margin(_paired(self.rows, outcomes))[2]
        self._degrees = (heights - 1) * (widths - 1)
        self.statistics = np.where(
            self._degrees > 0, 2 * np.maximum(cell_terms + self._margin_terms, 0), 0
        )
        self._is_sparse = (self._degrees > 0) & (
            shortest * narrowest < _LEAST_EXPECTED * self.totals
        )
        self.statistic, self.degrees = float(self.statistics.sum()), int(self._degrees.sum())
        self.added_rows = int((heights - 1).sum())

    def _margin(self, parts: Int32s) -> tuple[Int64s, Float64s, Float64s]:
        """For each context: how many parts it has, the size of its least, and their n log n."""
        sizes = np.bincount(parts)
        owners = np.empty(len(sizes), np.int64)
        owners[parts] = self.contexts
        least = np.full(len(self.totals), np.inf)
        np.minimum.at(least, owners, sizes.astype(np.float64))
        return np.bincount(owners), least, np.asarray(np.bincount(owners, _n_log_n(sizes)), float)

    def p_value(self) -> float:
        """Refer the statistic to a chi-squared distribution with its mean and variance.

        Those are the textbook ones for a full table. In a sparse one they would reject far too
        often or too seldom, so they are measured by shuffling its outcomes.
        """
        from scipy.special import chdtrc

        mean = float(self._degrees[~self._is_sparse].sum())
        variance = 2 * mean
        if self._is_sparse.any():
            shuffled = self._shuffled(self._is_sparse)
            mean, variance = mean + shuffled.mean(), variance + shuffled.var(ddof=1)
        if variance < 1e-12:
            return 1.0
        scale = variance / (2 * mean)
        return float(chdtrc(mean / scale, self.statistic / scale))

    def _shuffled(self, contexts: Flags) -> Float64s:
        """Return the statistic of these tables under random pairings with the same margins."""
        events = np.flatnonzero(contexts[self.contexts])
        # Rows and columns are numbered context by context, so sorting keeps the tables apart.
        rows = np.sort(self.rows[events]).astype(np.int64) << 32
        columns = np.sort(self.columns[events])
        owners = np.sort(self.contexts[events])
        rng = np.random.default_rng(0)  # the same data always gets the same p-value
        terms = []
        for _ in range(int(np.clip(_SHUFFLED_EVENTS // len(events), *_SHUFFLES))):
            cells = np.sort(rows | columns[np.argsort(owners + rng.random(len(events)))])
            ends = np.flatnonzero(np.diff(cells, append=-1))
            terms.append(_n_log_n(np.diff(ends, prepend=-1)).sum())
        return np.asarray(2 * (np.array(terms) + self._margin_terms[contexts].sum()))


def _paired(first: Int32s, second: Int32s) -> Int32s:
    return ranked(first.astype(np.int64) * (int(second.max()) + 1) + second)[1]


def _n_log_n(counts: Int64s) -> Float64s:
    return np.asarray(counts * np.log(np.maximum(counts, 1)))


def score_orders(
    sequences: Iterable[Iterable[State]], max_order: int, end: State
) -> list[OrderScore]:
    """Each order adds to the score below it what it gains on all the events that it can use."""
    max_order = whole_number("max_order", max_order, 1, MAX_ORDER)
    rows = as_rows(sequences)
    check_end(rows, end)
    numbered = number_symbols(rows)
    if end is not None and end is not False:
        numbered = numbered.closed_with(end, 1)
    taken, ids, free = numbered.steps_taken(), numbered.ids, len(numbered.symbols) - 1
    if not taken.any():
        raise NgramError("no sequence has more than one state, so there are no steps to score")

    counts = np.bincount(ids[taken > 0])
    events = int(counts.sum())
    fit = float(_n_log_n(counts).sum()) - events * math.log(events)
    bic = free * math.log(events) - 2 * fit
    scores = [OrderScore(0, fit, free, 2 * free - 2 * fit, bic, math.nan, events)]
    contexts, windows = np.zeros_like(ids), ids
    for order in range(1, min(max_order, int(taken.max())) + 1):
        usable, longer = taken >= order, np.roll(windows, 1)
        tables = _Tables(contexts[usable], longer[usable], ids[usable])
        last, events, added = scores[-1], int(np.count_nonzero(usable)), tables.added_rows * free
        scores.append(
            OrderScore(
                order,
                last.loglikelihood + tables.statistic / 2,
                last.parameters + added,
                last.aic + 2 * added - tables.statistic,
                last.bic + math.log(events) * added - tables.statistic,
                tables.p_value(),
                events,
            )
        )
        contexts, windows = longer, numbered.widened(windows)
    return scores


def homogeneity(
    groups: Mapping[Any, Iterable[Iterable[State]]], order: int, end: State
) -> Homogeneity:
    order = whole_number("order", order, 1, MAX_ORDER)
    if not isinstance(groups, Mapping) or len(groups) < 2:
        raise NgramError("the test needs two or more groups, each a name with its sequences")
    members = [[row for row in as_rows(each) if len(row)] for each in groups.values()]
    rows = [row for each in members for row in each]
    check_end(rows, end)
    if end is not None and end is not False:
        rows = [row if isinstance(row, Stretch) or row[-1] == end else [*row, end] for row in rows]
    numbered = number_symbols(rows)
    usable = np.flatnonzero(numbered.steps_taken() >= order)
    of_rows = np.repeat(np.arange(len(members), dtype=np.int32), list(map(len, members)))
    factors, outcomes = np.repeat(of_rows, numbered.lengths)[usable], numbered.ids[usable]
    if len(np.unique(factors)) < 2:
        raise NgramError("fewer than two groups have any steps; give longer sequences")
    windows = numbered.ids
    for _ in range(order - 1):
        windows = numbered.widened(windows)
    tables = _Tables(windows[usable - 1], factors, outcomes)

    names, differences = list(groups), []
    for context in np.argsort(-tables.statistics, kind="stable")[:10]:
        if not tables.statistics[context]:
            break
        events = np.flatnonzero(tables.contexts == context)
        present, row = np.unique(factors[events], return_inverse=True)
        targets, column = np.unique(outcomes[events], return_inverse=True)
        table = np.zeros((len(present), len(targets)))
        np.add.at(table, (row, column), 1)
        totals = table.sum(axis=1, keepdims=True)
        expected = totals * table.sum(axis=0) / len(events)
        at, excess = usable[events[0]], np.abs(table - expected).sum(axis=0).round(6)
        # Two targets always tie, and then staying is the easier one to read.
        most = int(np.lexsort((targets == numbered.ids[at - 1], excess))[-1])
        source = tuple(numbered.symbols[each] for each in numbered.ids[at - order : at])
        chances = (table / totals)[:, most].tolist()
        differences.append(
            Difference(
                source if order > 1 else source[0],
                numbered.symbols[targets[most]],
                {names[group]: chance for group, chance in zip(present, chances, strict=True)},
                float(tables.statistics[context]),
            )
        )
    return Homogeneity(tables.p_value(), tables.statistic, tables.degrees, len(usable), differences)
