"""Crediting conversions and their value to the channels that journeys touched.

A channel's removal effect is what the walks that touch it bring in, over what all walks do: the
chance of first touching it in each of its states, times what a walk is worth from there.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from ngram.chain import results, uncertainty
from ngram.chain.building import Parts, from_weights, named_states
from ngram.chain.chain import Chain
from ngram.chain.fitting import MAX_ORDER
from ngram.chain.formats.journeys import Journeys, read_journeys
from ngram.chain.formats.reading import JourneyOptions, TableSource
from ngram.chain.sequences import ranked
from ngram.chain.states import State
from ngram.chain.structure import Structure
from ngram.chain.tables import expected_visits
from ngram.chain.transitions import (
    Sparse,
    Transitions,
    entry_rows,
    from_entries,
    normalised,
    row_sums,
    transposed,
    without_diagonal,
)
from ngram.errors import NgramError, option, whole_number
from ngram.runtime.arrays import Float64s, Int32s
from ngram.runtime.seeds import Seed, generator

if TYPE_CHECKING:
    from ngram.chain.pictures.picture import Picture

MAX_CHANNELS = 5_000  # that a walk can come back to; also the most states that are inverted
_MAX_WORK = 20_000_000_000  # multiplications in the sweeps
_DENSE_TERM = 1 / 15  # what each of the states³ of an inverse costs, in those
_UNFINISHED = 1e-13  # the walks that the sweeps may leave out, relative to those that convert
_SMALL = 100  # states, for which sparse arithmetic takes longer and intervals are quick
_BLOCK = 32  # channels swept together
# Each table that is printed. The last is left out if no conversion has a value.
_PRINTED = (
    "removal_effect share conversions first_touch last_touch linear",
    "value_removal_effect value first_touch_value last_touch_value linear_value",
)


class Credit(dict[str, float]):
    """One channel's part in the conversions. Each field is both a key and an attribute."""

    removal_effect: float
    """The share of the chance of a conversion that is lost without the channel."""
    share: float
    """The removal effect over the sum of all of them. It divides the conversions."""
    conversions: float
    value: float
    first_touch: float
    last_touch: float
    linear: float
    first_touch_value: float
    last_touch_value: float
    linear_value: float
    value_removal_effect: float
    """The share of a journey's expected value that is lost without it. It divides the value."""

    def __getattr__(self, name: str) -> float:
        if name not in self:
            raise AttributeError(f"there is no field {name!r}; they are {', '.join(self)}")
        return self[name]


_FIELDS = tuple(Credit.__annotations__)


class Bound(NamedTuple):
    """One end of the intervals for a channel's credit."""

    removal_effect: float
    share: float
    conversions: float
    value: float
    value_removal_effect: float


class _Walks(NamedTuple):
    """The journeys as a chain. After its states come the start, conversion and null."""

    counts: Sparse
    channels: Int32s
    """Each state's latest touch."""
    lasts: Int32s
    """The state in which each journey ends."""


class Attribution(results.Printable, dict[str, Credit]):
    """Each channel's credit, largest first."""

    conversion_probability: float
    """The share of journeys that convert."""
    chain: Chain
    """The journeys at order 1, from "(start)" to "(conversion)" or "(null)"."""

    def __init__(self, journeys: Journeys, order: int) -> None:
        touches, won, lost, values = self._journeys = journeys
        self._walks = _count_steps(journeys, order)
        self._found = self._asking(np.ones(len(won)))(normalised(self._walks.counts))
        columns, size = list(self._found[:4]), len(touches.symbols)
        firsts, lengths = touches.starts(), touches.lengths
        for amounts in won, values:
            columns.append(np.bincount(touches.ids[firsts], amounts, size))
            columns.append(np.bincount(touches.ids[firsts + lengths - 1], amounts, size))
            columns.append(np.bincount(touches.ids, np.repeat(amounts / lengths, lengths), size))
        rows = np.array([*columns, self._found[4]]).T.tolist()
        named = zip(map(str, touches.symbols), rows, strict=True)
        for name, row in sorted(named, key=lambda each: (-round(each[1][1], 12), each[0])):
            self[name] = Credit(zip(_FIELDS, row, strict=True))
        self.conversion_probability = float(won.sum() / (won.sum() + lost.sum()))
        self.chain = Chain._of(_as_chain(_count_steps(journeys, 1).counts, touches.symbols))

    def _asking(self, weights: Float64s) -> Callable[[Sparse], Float64s]:
        """Return a function from the chain to the fields of `Bound`, a row for each.

        A conversion is worth the mean of those that came from the same state, by these weights.
        """
        (_, won, _, values), (_, channels, lasts) = self._journeys, self._walks
        sums, numbers = (
            np.bincount(lasts, weights * each * (won > 0), len(channels)) for each in (values, won)
        )
        worth = np.full(len(channels), sums.sum() / numbers.sum())
        np.divide(sums, numbers, out=worth, where=numbers > 0)

        def question(graph: Sparse) -> Float64s:
            effects = _removal_effects(graph, channels, worth)
            shares = effects / np.maximum(effects.sum(axis=1, keepdims=True), 1e-300)
            totals = shares[0] * won.sum(), shares[1] * values.sum()
            return np.array([effects[0], shares[0], *totals, effects[1]])

        return question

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
        won, rng = self._journeys.conversions, generator(seed)
        fixed = self._asking(np.ones(len(won)))

        def redrawn(parts: Parts) -> Float64s:  # what a conversion is worth is uncertain too
            weights = np.maximum(rng.standard_gamma(won), 1e-12) / np.where(won, won, 1)
            return self._asking(weights)(parts.transitions.direct).ravel()

        def named(bounds: Float64s) -> dict[str, Bound]:
            rows = map(Bound._make, bounds.reshape(self._found.shape).T.tolist())
            found = dict(zip(self._journeys.touches.symbols, rows, strict=True))
            return {channel: found[channel] for channel in self}

        low, high = uncertainty.bounds(
            _as_chain(self._walks.counts, list(range(len(self._walks.channels)))),
            self._found.ravel(),
            lambda parts: fixed(parts.transitions.direct).ravel(),
            uncertainty.tail(confidence),
            draws,
            rng,
            redrawn,
        )
        return named(low), named(high)

    def plot(
        self,
        *,
        title: str | None = None,
        interval: bool | None = None,
        confidence: float = 0.95,
        seed: Seed = 0,
    ) -> "Picture":
        """Return bars of each channel's conversions and value. A small model has intervals too.

        >>> from ngram import example
        >>> attribute(example("journeys.csv")).plot(interval=False).save("credit.png")
        """
        from ngram.chain.pictures.charts import Band, bars

        fields = ["conversions", "value"][: 1 + bool(self._journeys.values.any())]

        def table(rows: Any) -> Float64s:
            return np.array([[getattr(row, field) for row in rows.values()] for field in fields])

        if interval is None:
            interval = len(self._walks.channels) <= _SMALL
        band = (
            Band(confidence, *map(table, self.uncertainty(confidence, seed))) if interval else None
        )
        return bars(list(self), fields, table(self), band, title)

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each channel."""
        return results.frame("channel", list(self), _FIELDS, self._columns(_FIELDS))

    def printed(self) -> list[list[str]]:
        """Return the fields of each table that is printed."""
        return [each.split() for each in _PRINTED[: 1 + bool(self._journeys.values.any())]]

    def grids(self) -> list[results.Grid]:
        return [
            results.grid("channel", list(self), each, self._columns(each))
            for each in self.printed()
        ]

    def _columns(self, fields: Any) -> Float64s:
        return np.array([[credit[field] for field in fields] for credit in self.values()])


def attribute(
    source: TableSource, order: int = 1, **options: Unpack[JourneyOptions]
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
    return Attribution(read_journeys(source, options), order)


def _as_chain(counts: Sparse, names: list[State]) -> Parts:
    added = ["(start)", "(conversion)", "(null)"]
    if taken := set(added).intersection(names):
        raise NgramError(f"{taken.pop()!r} is no channel; take it out of the paths")
    states = named_states([*names, *added])
    ends = np.arange(len(states)) >= len(states) - 2
    return from_weights(counts, states, "(start)", counts=True, terminal=True, absorbing=ends)


def _removal_effects(graph: Sparse, channels: Int32s, worth: Float64s) -> Float64s:
    """Return each channel's effect on the conversions, and in a second row on their value."""
    size = len(channels)
    if size <= _SMALL:
        whole = graph.toarray()
        start, gains = whole[size, :size], whole[:size, size + 1] * [np.ones(size), worth]
        touched, gains = _inverted(whole[:size], start, gains, channels)
    else:
        start, converting = graph[[size], :size].toarray()[0], graph[:size, [size + 1]].toarray()
        touched, gains = _swept(
            graph[:size], start, converting.T * [np.ones(size), worth], channels
        )
    lost = np.array([np.bincount(channels, touched * each) for each in gains])
    return np.asarray(np.minimum(lost / np.maximum(gains @ start, 1e-300)[:, None], 1))


def _inverted(
    rows: Float64s, start: Float64s, gains: Float64s, channels: Int32s
) -> tuple[Float64s, Float64s]:
    """Return the chance that each state is a walk's first of its channel, and the gains to come."""
    visits = expected_visits(rows[:, : len(rows)], rows[:, len(rows) :].sum(axis=1))
    # All visits to a channel's states follow from the first touches, so solve for those.
    reached = start @ visits
    touched = reached / visits.diagonal()
    for channel in np.flatnonzero(np.bincount(channels) > 1):
        own = np.flatnonzero(channels == channel)
        touched[own] = np.linalg.solve(visits[np.ix_(own, own)].T, reached[own])
    return touched, gains @ visits.T


def _swept(
    rows: Sparse, start: Float64s, gains: Float64s, channels: Int32s
) -> tuple[Float64s, Float64s]:
    """The same for many states, by following the walks until hardly any are under way."""
    size = len(channels)
    moves = without_diagonal(rows[:, :size])  # a touch that is repeated at once changes nothing
    exits = row_sums(moves) + row_sums(rows[:, size:])
    moves.data /= exits[entry_rows(moves)]
    gains, forward = gains / exits, transposed(moves)
    sources, targets = channels[entry_rows(moves)], channels[moves.indices]
    links = from_entries(sources, targets, moves.data, int(channels.max()) + 1)
    classes = Structure(Transitions.plain(links)).classes
    recurring = np.flatnonzero(np.bincount(classes)[classes] > 1)

    inverse = size**3 * _DENSE_TERM if size <= MAX_CHANNELS else np.inf
    most = min(inverse, _MAX_WORK) / (max(len(recurring), _BLOCK) * (moves.nnz + size))
    to_come, visits, under_way, sweeps = gains.T, start, start, 0
    while under_way.sum() > _UNFINISHED * (start @ to_come[:, 0]):
        if (sweeps := sweeps + 1) > most and size <= MAX_CHANNELS:
            return _inverted(rows.toarray(), start, gains * exits, channels)
        if sweeps > most or len(recurring) > MAX_CHANNELS:
            raise NgramError(
                f"{len(recurring):,} channels that walks come back to, in {size:,} states, are too "
                f"many to remove one by one. Group the rare ones, to leave {MAX_CHANNELS:,} at "
                f"most, or lower {option('order')}"
            )
        to_come, under_way = gains.T + moves @ to_come, np.asarray(forward @ under_way)
        visits = visits + under_way

    # A channel that no walk comes back to is touched first whenever it is entered.
    entering = visits[entry_rows(moves)] * moves.data * (sources != targets)
    touched = start + np.bincount(moves.indices, entering, size)
    for first in range(0, len(recurring), _BLOCK):
        block = recurring[first : first + _BLOCK]
        own = np.flatnonzero(np.isin(channels, block))
        cells = own, np.searchsorted(block, channels[own])
        # A column for each channel holds the walks that have yet to touch it.
        walks, touched[own] = np.repeat(start[:, None], len(block), axis=1), 0
        for _ in range(sweeps + 1):
            touched[own] += walks[cells]
            walks[cells] = 0
            walks = np.asarray(forward @ walks)
    return touched, to_come.T


def _count_steps(journeys: Journeys, order: int) -> _Walks:
    """A state is the last `order` touches, or all of them early in a journey."""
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
    return _Walks(counts, channels, lasts)
