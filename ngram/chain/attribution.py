"""Crediting conversions and their value to the channels that journeys touched.

The journeys become a chain from a start to conversion or null. A channel's removal effect is the
share of conversions that come from walks that touch it. To find it, multiply the chance that each
of the channel's states is a walk's first touch of it by the chance of converting from there.
"""

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ngram.chain import results, transitions, uncertainty
from ngram.chain.building import Parts, from_weights, named_states
from ngram.chain.chain import Chain
from ngram.chain.fitting import MAX_ORDER, positions_of
from ngram.chain.formats.columns import JourneyOptions, TableSource
from ngram.chain.formats.journeys import Journeys, read_journeys
from ngram.chain.longrun import expected_visits
from ngram.chain.transitions import Sparse, Transitions, entry_rows, from_entries
from ngram.errors import NgramError, option, whole_number
from ngram.runtime.arrays import Float64s, Int32s
from ngram.runtime.randomness import Seed, generator

if TYPE_CHECKING:
    from ngram.chain.pictures.picture import Picture

MAX_CHANNELS = 5_000  # that a walk can come back to; also the most states that are inverted
_MAX_WORK = 20_000_000_000  # multiplications in sparse products
_DENSE_TERM = 1 / 15  # a dense inverse costs this many of those, times states³
_UNFINISHED = 1e-13  # iteration stops at this ratio of unfinished walks to converting ones
_SMALL = 100  # up to this many states, the matrix is inverted and `plot` shows intervals
_BLOCK = 32  # channels that are iterated together
_BOUNDED = ("removal_effect", "share", "conversions", "value_removal_effect", "value")
_Pair = tuple[Float64s, Float64s]


class Credit(dict[str, float]):
    """One channel's part in the conversions. Each field is both a key and an attribute."""

    def __getattr__(self, name: str) -> float:
        if name not in self:
            raise AttributeError(f"there is no field {name!r}; they are {', '.join(self)}")
        return self[name]


class Attribution(results.Printable, dict[str, Credit]):
    """Each channel's credit, largest first."""

    conversion_probability: float
    """The share of journeys that convert."""
    chain: Chain
    """The journeys at order 1, from "(start)" to "(conversion)" or "(null)"."""

    def __init__(self, journeys: Journeys, order: int) -> None:
        touches, won, lost, values = self._journeys = journeys
        self._parts, self._channels, self._lasts = _as_chain(journeys, order)
        columns = dict(zip(_BOUNDED, self._credit(self._parts, np.ones(len(won))), strict=True))
        ids, firsts, lengths, size = touches.ids, touches.starts(), touches.lengths, len(touches[0])
        for of, amounts in ("", won), ("_value", values):
            columns[f"first_touch{of}"] = np.bincount(ids[firsts], amounts, size)
            columns[f"last_touch{of}"] = np.bincount(ids[firsts + lengths - 1], amounts, size)
            columns[f"linear{of}"] = np.bincount(ids, np.repeat(amounts / lengths, lengths), size)
        credits = self._named(columns).items()
        self.update(sorted(credits, key=lambda each: (-round(each[1].share, 12), each[0])))
        self.conversion_probability = float(won.sum() / (won.sum() + lost.sum()))
        self.chain = Chain._of(self._parts if order == 1 else _as_chain(journeys, 1)[0])
        # The fields of each printed table: conversions, and then value if there is any.
        of_value = [False, True] if values.any() else [False]
        self._fields = [[name for name in columns if ("value" in name) == of] for of in of_value]

    def _credit(self, parts: Parts, weights: Float64s) -> Float64s:
        """Return a row for each of `_BOUNDED`.

        A conversion is worth the mean of those that came from the same state, by these weights.
        """
        (_, won, _, values), size = self._journeys, len(self._channels)
        sums = np.bincount(self._lasts, weights * values * (won > 0), size)
        numbers = np.bincount(self._lasts, weights * won, size)
        worth = np.full(size, sums.sum() / numbers.sum())
        np.divide(sums, numbers, out=worth, where=numbers > 0)
        effects = _removal_effects(parts.transitions.graph, self._channels, worth)
        shares = effects / np.maximum(effects.sum(axis=1, keepdims=True), 1e-300)
        totals = shares * [[won.sum()], [values.sum()]]
        return np.array([effects[0], shares[0], totals[0], effects[1], totals[1]])

    def _named(self, columns: dict[str, Any]) -> dict[str, Credit]:
        rows = zip(self._journeys.touches.symbols, np.transpose([*columns.values()]), strict=True)
        return {str(name): Credit(zip(columns, row.tolist(), strict=True)) for name, row in rows}

    def uncertainty(
        self, confidence: float = 0.95, seed: Seed = None, draws: int = 1000
    ) -> tuple[dict[str, Credit], dict[str, Credit]]:
        """Return (low, high) for each channel. The totals that the shares divide are held fixed.

        >>> from ngram import example
        >>> credit = attribute(example("journeys.csv"))
        >>> low, high = credit.uncertainty(seed=1, draws=100)
        >>> low["email"].conversions < credit["email"].conversions < high["email"].conversions
        True
        """
        won, rng = np.maximum(self._journeys.conversions, 1e-9), generator(seed)

        def question(parts: Parts) -> Float64s:  # what a conversion is worth is uncertain too
            drawn = np.maximum(rng.standard_gamma(won), 1e-12) if parts.is_drawn else won
            return self._credit(parts, drawn / won)

        bounds = uncertainty.bounds(self._parts, question, confidence, rng, draws)
        low, high = (self._named(dict(zip(_BOUNDED, each, strict=True))) for each in bounds)
        return {name: low[name] for name in self}, {name: high[name] for name in self}

    def plot(
        self, title: str | None = None, interval: bool | None = None, confidence: float = 0.95
    ) -> "Picture":
        """Return bars of each channel's conversions and value. A small model has intervals too.

        >>> from ngram import example
        >>> attribute(example("journeys.csv")).plot(interval=False).save("credit.png")
        """
        from ngram.chain.pictures.picture import bars

        is_bounded = interval or (interval is None and len(self._channels) <= _SMALL)
        credits = [self, *(self.uncertainty(confidence, seed=0) if is_bounded else ())]
        values = {
            field: np.array([[each[channel][field] for channel in self] for each in credits])
            for field in ["conversions", "value"][: len(self._fields)]
        }
        return bars(list(self), values, confidence, title)

    def to_frame(self) -> Any:
        """Return a pandas DataFrame with a row for each channel."""
        fields = list(next(iter(self.values())))
        return results.frame("channel", list(self), fields, _columns(self, fields))

    def grids(self) -> list[results.Grid]:
        return [results.grid("channel", [*self], of, _columns(self, of)) for of in self._fields]


def _columns(credits: dict[str, Credit], fields: list[str]) -> Float64s:
    return np.array([[credit[field] for field in fields] for credit in credits.values()])


def attribute(
    source: TableSource, order: int = 1, **options: Unpack[JourneyOptions]
) -> Attribution:
    """Credit conversions to channels, from a table of paths or a log with a conversion column.

    `source` is a file or a DataFrame. `path`, `conversions`, `value` and `nulls` name columns
    whose headings are unusual. The other options are those of `read_sequences`, except for `every`
    and `weight`.

    >>> from ngram import example
    >>> credit = attribute(example("journeys.csv"))
    >>> round(sum(channel.share for channel in credit.values()), 6)
    1.0
    """
    order = whole_number("order", order, 1, MAX_ORDER)
    return Attribution(read_journeys(source, options), order)


def _as_chain(journeys: Journeys, order: int) -> tuple[Parts, Int32s, Int32s]:
    """Return the chain, each state's latest touch, and the state in which each journey ends.

    A state is the last `order` touches, or all of them early in a journey. After those states
    come three more: the start, conversion and null.
    """
    (touches, won, lost, _), added = journeys, ["(start)", "(conversion)", "(null)"]
    if clash := set(added).intersection(touches.symbols):
        raise NgramError(f"{clash.pop()!r} is not a channel; take it out of the paths")
    taken, walk = touches.steps_taken(), touches.windows(order)
    channels, size = touches.ids[positions_of(walk)], int(walk.max()) + 1
    lasts = walk[touches.starts() + touches.lengths - 1]
    counts = from_entries(
        np.concatenate([np.where(taken > 0, np.roll(walk, 1), size), lasts, lasts]),
        np.concatenate([walk, np.full(len(lasts), size + 1), np.full(len(lasts), size + 2)]),
        np.concatenate([np.repeat(won + lost, touches.lengths), won, lost]),
        size + 3,
    )
    states = named_states([*(touches.symbols if order == 1 else range(size)), *added])
    ends = np.arange(size + 3) > size
    parts = from_weights(counts, states, "(start)", counts=True, terminal=True, absorbing=ends)
    return parts, channels, lasts


def _removal_effects(graph: Sparse, channels: Int32s, worth: Float64s) -> Float64s:
    """Return each channel's effect on the conversions, and in a second row on their value."""
    size = len(channels)
    rows: Any = graph.toarray() if size <= _SMALL else graph
    nodes = np.arange(size + 3)
    start, converting = ((nodes == size) @ rows)[:size], (rows @ (nodes == size + 1))[:size]
    solve = _by_inversion if size <= _SMALL else _by_iteration
    touched, gains = solve(rows[:size], start, np.array([converting, converting * worth]), channels)
    lost = np.array([np.bincount(channels, touched * each) for each in gains])
    return np.asarray(np.minimum(lost / np.maximum(gains @ start, 1e-300)[:, None], 1))


def _by_inversion(rows: Any, start: Float64s, gains: Float64s, channels: Int32s) -> _Pair:
    """Return each state's chance of being its channel's first touch, and the gains from there."""
    visits = expected_visits(rows[:, : len(rows)], rows[:, len(rows) :].sum(axis=1))
    # All visits to a channel's states follow from the first touches, so solve for those.
    reached = start @ visits
    touched = reached / visits.diagonal()
    for channel in np.flatnonzero(np.bincount(channels) > 1):
        own = np.flatnonzero(channels == channel)
        touched[own] = np.linalg.solve(visits[np.ix_(own, own)].T, reached[own])
    return touched, gains @ visits.T


def _by_iteration(rows: Any, start: Float64s, gains: Float64s, channels: Int32s) -> _Pair:
    """Return the same for a large chain, by stepping until almost every walk has ended."""
    size = len(channels)
    # A touch that is repeated at once changes nothing, and would only make the walks longer.
    rows = transitions.without_diagonal(rows)
    rows, gains = transitions.normalised(rows), gains / transitions.row_sums(rows)
    moves, forward = rows[:, :size], transitions.transposed(rows[:, :size])
    sources, targets = channels[entry_rows(moves)], channels[moves.indices]
    links = from_entries(sources, targets, moves.data, int(channels.max()) + 1)
    classes = Transitions(links).structure.classes
    recurring = np.flatnonzero(np.bincount(classes)[classes] > 1)

    inverse = size**3 * _DENSE_TERM if size <= MAX_CHANNELS else np.inf
    most = min(inverse, _MAX_WORK) / (max(len(recurring), _BLOCK) * (moves.nnz + size))
    to_come, visits, under_way, sweeps = gains.T, start, start, 0
    while under_way.sum() > _UNFINISHED * (start @ to_come[:, 0]):
        if (sweeps := sweeps + 1) > most and size <= MAX_CHANNELS:
            return _by_inversion(rows.toarray(), start, gains, channels)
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
