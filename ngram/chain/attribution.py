"""Crediting conversions to the channels that journeys touched, by the removal effect."""

from typing import Any, NamedTuple

import numpy as np

from ngram.chain.arrays import Sparse, from_entries, normalised
from ngram.chain.building import from_weights, named_states
from ngram.chain.chain import Chain
from ngram.chain.fitting import MAX_ORDER
from ngram.chain.formats.journeys import Journeys, read_journeys
from ngram.chain.formats.reading import Gap, Reading
from ngram.chain.formats.sources import TableSource, open_source, source_name
from ngram.chain.numbering import ranked
from ngram.chain.reaching import Reaching
from ngram.chain.solve import Passing
from ngram.chain.states import State
from ngram.chain.transitions import Transitions
from ngram.errors import NgramError, optional_module, whole_number
from ngram.runtime.arrays import Float64s, Int32s
from ngram.runtime.seeds import Seed

# Sweeps are given up for exact solves where journeys are so long that this many are not enough.
_MAX_SWEEPS = 1000
_UNFINISHED = 1e-13  # the walks that the sweeps may leave out, relative to those that convert
_BLOCK = 32  # channels swept together


class Credit(NamedTuple):
    """One channel's part in the conversions."""

    removal_effect: float
    """The share of the chance of a conversion that is lost without the channel."""
    share: float
    """The removal effect over the sum of all of them. It divides `conversions` and `value`."""
    conversions: float
    value: float
    first_touch: float
    last_touch: float
    linear: float
    first_touch_value: float
    last_touch_value: float
    linear_value: float


class Bound(NamedTuple):
    """One end of the intervals for a channel's credit."""

    removal_effect: float
    share: float
    conversions: float
    value: float


class Attribution(dict[str, Credit]):
    """Each channel's credit, largest first."""

    conversion_probability: float
    """The share of journeys that convert."""
    chain: Chain
    """The journeys at order 1, from "(start)" to "(conversion)" or "(null)"."""
    _journeys: Journeys
    _order: int

    def uncertainty(
        self, confidence: float = 0.95, seed: Seed = None, draws: int = 1000
    ) -> tuple[dict[str, Bound], dict[str, Bound]]:
        """Return (low, high) for each channel. The totals that the shares divide are held fixed.

        >>> from ngram import example
        >>> credit = attribute(example("journeys.csv"))
        >>> low, high = credit.uncertainty(seed=1, draws=100)
        >>> low["email"].conversions < credit["email"].conversions < high["email"].conversions
        True
        """
        touches, won, _, values = self._journeys
        counts, channels = _count_steps(self._journeys, self._order)

        def question(chain: Chain) -> Float64s:
            effects = _removal_effects(chain._transitions.direct, channels)
            return np.array([effects, effects / effects.sum()])

        def named(bounds: Float64s) -> dict[str, Bound]:
            rows = np.vstack([bounds, np.outer([won.sum(), values.sum()], bounds[1])]).T.tolist()
            found = dict(zip(touches.symbols, map(Bound._make, rows), strict=True))
            return {channel: found[channel] for channel in self}

        chain = _as_chain(counts, list(range(len(channels))))
        low, high = chain.uncertainty(question, confidence, seed, draws)
        return named(low), named(high)

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each channel."""
        pandas = optional_module("pandas", "pandas")
        return pandas.DataFrame(list(self.values()), pandas.Index(list(self), name="channel"))


def attribute(
    source: TableSource,
    order: int = 1,
    *,
    path: str | None = None,
    conversions: str | None = None,
    value: str | None = None,
    nulls: str | None = None,
    id: str | None = None,
    time: str | None = None,
    state: str | None = None,
    gap: Gap | None = None,
    dates: str | None = None,
    zones: str | None = None,
    separator: str | None = None,
    missing: str | None = None,
    case: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Attribution:
    """Credit conversions to channels, from a table of paths or a log with a conversion column.

    `source` is a file or a DataFrame. `path`, `conversions`, `value` and `nulls` name columns
    whose headings are unusual, and the other options are those of `read_sequences`.

    >>> from ngram import example
    >>> credit = attribute(example("journeys.csv"))
    >>> round(sum(channel.share for channel in credit.values()), 6)
    1.0
    """
    order = whole_number("order", order, 1, MAX_ORDER)
    reading = Reading(
        source_name(source), id, time, state, gap, dates, zones, separator, missing, case, decimal
    )
    named = {"path": path, "conversions": conversions, "value": value, "nulls": nulls}
    return _credit(read_journeys(open_source(source, encoding, sheet), reading, named), order)


def _credit(journeys: Journeys, order: int) -> Attribution:
    touches, won, lost, values = journeys
    counts, channels = _count_steps(journeys, order)
    effects = _removal_effects(normalised(counts), channels)
    shares, size = effects / effects.sum(), len(touches.symbols)
    columns = [effects, shares, shares * won.sum(), shares * values.sum()]
    firsts, lengths = touches.starts(), touches.lengths
    for amounts in won, values:
        columns.append(np.bincount(touches.ids[firsts], amounts, size))
        columns.append(np.bincount(touches.ids[firsts + lengths - 1], amounts, size))
        columns.append(np.bincount(touches.ids, np.repeat(amounts / lengths, lengths), size))
    rows = zip(
        map(str, touches.symbols), map(Credit._make, np.array(columns).T.tolist()), strict=True
    )
    result = Attribution(sorted(rows, key=lambda row: (-round(row[1].share, 12), row[0])))
    result.conversion_probability = float(won.sum() / (won.sum() + lost.sum()))
    result.chain = _as_chain(_count_steps(journeys, 1)[0], touches.symbols)
    result._journeys, result._order = journeys, order
    return result


def _as_chain(counts: Sparse, names: list[State]) -> Chain:
    added = ["(start)", "(conversion)", "(null)"]
    if taken := set(added).intersection(names):
        raise NgramError(f"{taken.pop()!r} is no channel; take it out of the paths")
    states = named_states([*names, *added])
    ends = np.arange(len(states)) >= len(states) - 2
    return Chain._of(
        from_weights(counts, states, "(start)", counts=True, terminal=True, absorbing=ends)
    )


def _removal_effects(graph: Sparse, channels: Int32s) -> Float64s:
    """Return, for each channel, the share of the converting walks that touch it."""
    size, states = int(channels.max()) + 1, len(channels)
    moves, start = graph[:states, :states], graph[[states], :states].toarray()[0]
    converting = graph[:states, [states + 1]].toarray()[:, 0]

    chances, unfinished = converting, np.ones(states)
    sweeps = 0
    while start @ unfinished > _UNFINISHED * (start @ chances):
        if (sweeps := sweeps + 1) > _MAX_SWEEPS:
            return _solved_effects(graph, channels, size)
        chances, unfinished = converting + moves @ chances, np.asarray(moves @ unfinished)

    effects = np.empty(size)
    for first in range(0, size, _BLOCK):
        width = min(_BLOCK, size - first)
        rows = np.flatnonzero((channels >= first) & (channels < first + width))
        # The chance, from each state, of touching each channel and then converting.
        touching = np.zeros((states, width))
        for _ in range(sweeps + 1):
            touching = np.asarray(moves @ touching)
            touching[rows, channels[rows] - first] = chances[rows]
        effects[first : first + width] = start @ touching
    return np.asarray(np.minimum(effects / (start @ chances), 1))


def _solved_effects(graph: Sparse, channels: Int32s, size: int) -> Float64s:
    nodes = np.arange(graph.shape[0])
    start = len(channels)
    chances = Reaching(Transitions.plain(graph), nodes == start + 1).chances
    effects = np.empty(size)
    for channel in range(size):
        removed = np.append(channels == channel, [False] * 3)
        before = Passing(graph, ~removed & (nodes <= start))
        effects[channel] = before.totals(np.asarray(graph @ (chances * removed)))[start]
    return np.asarray(np.minimum(effects / chances[start], 1))


def _count_steps(journeys: Journeys, order: int) -> tuple[Sparse, Int32s]:
    """Return the counts of the steps, and each state's latest channel.

    A state is the last `order` touches, or all of them early in a journey. After those states
    come three more: the start, conversion and null.
    """
    touches, won, lost, _ = journeys
    taken, walk = touches.steps_taken(), touches.ids
    for _ in range(order - 1):
        before = np.where(taken > 0, np.roll(walk, 1).astype(np.int64) + 1, 0)
        walk = ranked(before * len(touches.symbols) + touches.ids)[1]
    size = int(walk.max()) + 1
    channels = np.empty(size, np.int32)
    channels[walk] = touches.ids
    lasts = walk[touches.starts() + touches.lengths - 1]
    counts = from_entries(
        np.concatenate([np.where(taken > 0, np.roll(walk, 1), size), lasts, lasts]),
        np.concatenate([walk, np.full(len(lasts), size + 1), np.full(len(lasts), size + 2)]),
        np.concatenate([np.repeat(won + lost, touches.lengths), won, lost]),
        size + 3,
    )
    return counts, channels
