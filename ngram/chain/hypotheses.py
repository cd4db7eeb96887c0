"""Likelihood-ratio tests of a chain's order, and of whether groups share one chain.

Both ask the same thing (Anderson and Goodman, 1957): among the events that follow one context,
does the next state depend on a further factor? That is an older state, or the group. Where the
chi-squared distribution does not hold, the factor is shuffled instead: a permutation test.
"""

import logging
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ngram.chain.fitting import (
    MAX_ORDER,
    Groups,
    Numbered,
    as_rows,
    factorize,
    number_symbols,
    pair_ids,
    positions_of,
)
from ngram.chain.states import Sequences, State
from ngram.chain.transitions import Indices
from ngram.errors import NgramError, notify, whole_number
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s
from ngram.runtime.jit import kernel

_MIN_EXPECTED = 5  # expected in any cell of a table, for the chi-squared approximation to serve
_SHUFFLED_UNITS = 20_000_000  # the most work for one test: the units times the shuffles
SHUFFLES = 39, 3999  # the fewest and the most for one p-value; fewer are quicker but coarser
_GIVE_UP = 999  # stop after this many shuffles if none has reached the statistic
_ENOUGH = 400  # stop once this many have reached it; the p-value is then known to about 5%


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

    def __init__(self, contexts: Indices, factors: Indices, outcomes: Indices) -> None:
        self.contexts, self.factors = factorize(contexts)[1], factors
        self.rows = pair_ids(self.contexts, factors)
        self.columns = pair_ids(self.contexts, outcomes)
        self.totals = np.bincount(self.contexts)
        heights, shortest, row_terms = self._margin(self.rows)
        widths, narrowest, column_terms = self._margin(self.columns)
        terms = self._margin(pair_ids(self.rows, outcomes))[2] + _n_log_n(self.totals)
        self._widths, self._degrees = widths, (heights - 1) * (widths - 1)
        self.statistics = 2 * np.maximum(terms - row_terms - column_terms, 0) * (self._degrees > 0)
        self._is_sparse = (self._degrees > 0) & (shortest * narrowest < _MIN_EXPECTED * self.totals)
        self.statistic, self.degrees = float(self.statistics.sum()), int(self._degrees.sum())
        self.added_rows = int((heights - 1).sum())

    def _margin(self, parts: Int32s) -> tuple[Int64s, Float64s, Float64s]:
        """For each context: its number of rows or columns, their least total, and sum n log n."""
        sizes = np.bincount(parts)
        owners = self.contexts[positions_of(parts)]
        least = np.full(len(self.totals), np.inf)
        np.minimum.at(least, owners, sizes.astype(np.float64))
        return np.bincount(owners), least, np.asarray(np.bincount(owners, _n_log_n(sizes)), float)

    def p_value(self) -> float:
        """Take each step for an independent observation. Only sparse tables need shuffling."""
        from scipy.special import chdtrc

        dense = int(self._degrees[~self._is_sparse].sum())
        if not self._is_sparse.any():
            return float(chdtrc(dense, self.statistic)) if dense else 1.0
        events = self._is_sparse[self.contexts]
        units = np.arange(np.count_nonzero(events))
        return self._shuffled(events, units, self.contexts[events], np.ones(len(units)), dense)

    def clustered_p_value(self, units: Indices, blocks: Indices) -> float:
        """Shuffle the factor among the `units` of each block. Both are given for each event."""
        # If people differ, the steps of one sequence are correlated. Each sequence gets a design
        # effect (Kish, 1965), so that a group does not seem to differ just for having long ones.
        sizes, rows = np.bincount(units), pair_ids(self.contexts, units)
        cells = pair_ids(rows, self.columns)
        pooled = np.bincount(self.columns)[self.columns] / self.totals[self.contexts]
        steps = np.bincount(rows)[rows]
        free = (self._widths[self.contexts] - 1) / steps
        excess = np.sum(np.bincount(cells)[cells] / (steps * pooled) - 1 - free)  # of Pearson's X²
        correlation = max(float(excess), 0) / max(float(free @ (sizes[units] - 1)), 1)
        if not self.degrees:
            return 1.0
        events, effects = self._widths[self.contexts] > 1, 1 + correlation * (sizes - 1)
        return self._shuffled(events, units[events], blocks[events], effects)

    def _shuffled(
        self, events: Flags, units: Indices, blocks: Indices, effects: Float64s, dense: int = 0
    ) -> float:
        """Return the share of shuffles of these events that reach the statistic.

        The other tables add a chi-squared variable with `dense` degrees of freedom.
        """
        from scipy.special import gammaln

        # Number the units block by block, and list each unit's steps by context and by outcome.
        numbers = pair_ids(blocks, units)
        examples = positions_of(numbers)
        labels = factorize(self.factors[events][examples])[1]
        blocks, effects = blocks[examples], effects[units[examples]]
        firsts = np.searchsorted(blocks, blocks)
        cells, rows = (_tallied(part[events], numbers) for part in (self.columns, self.contexts))
        margins = _n_log_n(np.bincount(self.contexts[events])).sum()
        margins -= _n_log_n(np.bincount(self.columns[events])).sum()
        sizes, kinds, is_uneven = np.bincount(numbers), int(labels.max()) + 1, np.ptp(effects) > 0

        def statistic() -> float:
            found = 2 * (_terms(*cells, labels, kinds) - _terms(*rows, labels, kinds) + margins)
            if is_uneven:
                steps, inflated = np.bincount(labels, sizes), np.bincount(labels, sizes * effects)
                found /= (inflated / steps) @ (1 - steps / steps.sum())
            return float(found)

        # No p-value is below the chance of one arrangement of the labels.
        ways = [gammaln(np.bincount(each) + 1).sum() for each in (blocks, pair_ids(blocks, labels))]
        least = 0.0 if dense else math.exp(ways[1] - ways[0])
        observed = self.statistic if dense else statistic()
        rng = np.random.default_rng(0)  # the same data always gets the same p-value
        most = np.clip(_SHUFFLED_UNITS // len(cells[0]), *SHUFFLES)
        found, reached = list[float](), 0
        while len(found) < most and reached < _ENOUGH and (reached or len(found) < _GIVE_UP):
            _shuffle(labels, firsts, rng.random(len(labels)))
            found.append(statistic() + (rng.chisquare(dense) if dense else 0))
            reached += found[-1] >= observed - 1e-9 * (observed + 1)
        # The count gives the p-value only to within 1 / shuffles. A fitted tail refines it.
        fitted = max(_fitted_tail(np.array(found), observed, sizes.max()), least)
        return float(np.clip(fitted, reached / (len(found) + 1), (reached + 1) / (len(found) + 1)))


def _fitted_tail(sample: Float64s, value: float, most: float) -> float:
    """Return the tail at `value` of a scaled chi-squared with the sample's mean and variance.

    The scale is at most `most`, the steps in a unit, which it reaches if they are all the same.
    """
    from scipy.special import chdtrc

    if sample.var() < 1e-12:
        return float(value <= sample.max() + 1e-6)
    scale = min(float(sample.var(ddof=1) / (2 * sample.mean())), most)
    return float(chdtrc(sample.mean() / scale, max(value, 0) / scale))


def _tallied(parts: Int32s, units: Int32s) -> tuple[Int32s, Int32s, Int64s]:
    """Count the events of each unit in each part, in the order of the parts."""
    pairs = pair_ids(parts, units)
    examples = positions_of(pairs)
    return parts[examples], units[examples], np.bincount(pairs)


@kernel
def _shuffle(labels: Int32s, firsts: Int64s, draws: Float64s) -> None:
    """Fisher and Yates's shuffle within each block, which begins at `firsts`."""
    for unit in range(len(labels)):
        other = firsts[unit] + int(draws[unit] * (unit - firsts[unit] + 1))
        labels[unit], labels[other] = labels[other], labels[unit]


@kernel
def _terms(parts: Int32s, units: Int32s, counts: Int64s, labels: Int32s, kinds: int) -> float:
    """Add up n log n, where n counts the events of one part that have one label."""
    sums, total, first = np.zeros(kinds, np.int64), 0.0, 0
    for entry in range(len(parts)):
        sums[labels[units[entry]]] += counts[entry]
        if entry + 1 == len(parts) or parts[entry + 1] != parts[entry]:
            for earlier in range(first, entry + 1):
                label = labels[units[earlier]]
                if sums[label] > 1:
                    total += sums[label] * math.log(sums[label])
                sums[label] = 0
            first = entry + 1
    return total


def _n_log_n(counts: Int64s) -> Float64s:
    return np.asarray(counts * np.log(np.maximum(counts, 1)))


def score_orders(sequences: Sequences, max_order: int, end: State) -> list[OrderScore]:
    """Score each order as the one below, plus its gain on the events that have enough history."""
    max_order = whole_number("max_order", max_order, 1, MAX_ORDER)
    numbered = number_symbols(as_rows(sequences))
    numbered.check_end(end)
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
        fit, parameters = last.loglikelihood + tables.statistic / 2, last.parameters + added
        aic = last.aic + 2 * added - tables.statistic
        bic = last.bic + math.log(events) * added - tables.statistic
        scores.append(OrderScore(order, fit, parameters, aic, bic, tables.p_value(), events))
        contexts, windows = longer, pair_ids(longer, ids)
    return scores


def homogeneity(groups: Mapping[Any, Sequences], order: int, end: State) -> Homogeneity:
    order = whole_number("order", order, 1, MAX_ORDER)
    if not isinstance(groups, Mapping) or len(groups) < 2:
        raise NgramError("the test needs two or more groups, each a name with its sequences")
    names, (numbered, labels, owners) = list(groups), _pooled(groups, end)
    if end is not None and end is not False:
        closed = numbered.closed_with(end, 1)
        taken = np.minimum(closed.steps_taken(), np.repeat(numbered.lengths - 1, closed.lengths))
        numbered, labels = closed, labels[np.repeat(numbered.starts(), closed.lengths) + taken]
    usable = np.flatnonzero(numbered.steps_taken() >= order)
    factors, outcomes = labels[usable - 1], numbered.ids[usable]
    if len(np.unique(factors)) < 2:
        raise NgramError("fewer than two groups have any steps; give longer sequences")
    tables = _Tables(numbered.windows(order)[usable - 1], factors, outcomes)
    sequences = np.repeat(np.arange(len(owners)), numbered.lengths)[usable]
    p_value = _p_value(tables, sequences, owners[sequences])

    differences = []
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
        window = tuple(numbered.symbols[each] for each in numbered.ids[at - order : at])
        step = window if order > 1 else window[0], numbered.symbols[targets[most]]
        chances = zip([names[i] for i in present], (table / totals)[:, most].tolist(), strict=True)
        differences.append(Difference(*step, dict(chances), float(tables.statistics[context])))
    return Homogeneity(p_value, tables.statistic, tables.degrees, len(usable), differences)


def _pooled(groups: Mapping[Any, Any], end: State) -> tuple[Numbered, Indices, Indices]:
    """Return all the sequences, the group of each event, and the owner of each sequence."""
    if isinstance(groups, Groups):
        numbered = number_symbols(groups.sequences)
        numbered.check_end(end)
        labels, owners = (number_symbols([each]).ids for each in (groups.labels, groups.owners))
        return numbered, labels, owners
    members = [[row for row in as_rows(each) if len(row)] for each in groups.values()]
    numbered = number_symbols([row for each in members for row in each])
    if max(map(len, members)) > 1 or end is not None:
        numbered.check_end(end)
    of_rows = np.repeat(np.arange(len(members)), list(map(len, members)))
    return numbered, np.repeat(of_rows, numbered.lengths), np.arange(len(of_rows))


def _p_value(tables: _Tables, sequences: Indices, owners: Indices) -> float:
    """Shuffle the largest units that lie within one group: people, sequences or single steps.

    A person who spans several groups is compared only with themselves.
    """

    def in_one_group(units: Indices) -> Flags:
        is_odd = tables.factors != tables.factors[positions_of(units)[units]]
        return np.asarray(np.bincount(units, is_odd)[units] == 0)

    people = len(np.unique(owners))
    if len(np.unique(pair_ids(sequences, tables.factors))) == len(np.unique(tables.factors)):
        return tables.p_value()  # no group has a second sequence to show how they vary
    levels = np.select([in_one_group(owners), in_one_group(sequences)], [0, 1], 2)
    units = np.choose(levels, [owners, sequences, np.arange(len(owners))])
    blocks = np.choose(levels, [0, owners, pair_ids(sequences, tables.contexts)])
    if not levels.any() and people < 8:
        notify(f"With only {people} sequences or ids, no p-value can be small.", logging.WARNING)
    return tables.clustered_p_value(pair_ids(levels, units), pair_ids(levels, blocks))
