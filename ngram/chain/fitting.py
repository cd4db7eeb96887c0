"""Estimating a chain from sequences of any states.

`as_rows` checks the sequences, and `number_symbols` turns them into one flat array of ids. `fit`
numbers each window of `order` symbols as a state, counts the steps and adds epsilon. `Weighted`
and `Groups` are what the readers return for weighted and for grouped sequences.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, count, groupby, product
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from ngram.chain.building import Parts, named_states
from ngram.chain.states import Sequences, State, States, listed
from ngram.chain.transitions import (
    MAX_ENTRIES,
    Indices,
    Sparse,
    Transitions,
    among,
    from_entries,
    normalised,
    with_loops,
)
from ngram.errors import NgramError, notify, option, real_number, whole_number
from ngram.runtime.arrays import Float64s, Int32s, Int64s

_Rows = list[Any] | NDArray[Any]
"""A list of sequences, or a matrix of integers with one in each row."""

MAX_ORDER = 32
_MAX_SMOOTHED = 20_000_000  # transitions that add-epsilon may create above order 1
# Sequences that all have the same length, of at least this, come from a fixed observation period.
_FIXED_LENGTH = 10
END_QUESTION = (
    f"If each one ended, as a visit does, fit with a state for that, as in {option('end', 'exit')}"
    f". If you merely stopped watching, fit with {option('end', False)}. The answers differ greatly"
)


@dataclass(eq=False, repr=False)
class Weighted(Sequence[list[str]]):
    """Sequences that each count as often as their weight. Iterating repeats them that often."""

    sequences: list[list[str]]
    weights: Float64s

    @cached_property
    def _repeated(self) -> list[list[str]]:
        return [self.sequences[index] for index in repeats(self.weights).tolist()]

    def __getitem__(self, index: Any) -> Any:
        return self._repeated[index]

    def __len__(self) -> int:
        return len(self._repeated)

    def __repr__(self) -> str:
        return f"<{len(self.sequences):,} sequences, with weights of {self.weights.sum():g} in all>"


def repeats(weights: Float64s) -> Int64s:
    """List each position as often as its weight."""
    if np.any(weights % 1) or weights.sum() > MAX_ENTRIES:
        raise NgramError(
            f"this needs whole weights of up to {MAX_ENTRIES:,} in all. To fit, pass the sequences "
            "as they were read, or take their `.sequences` and `.weights` apart"
        )
    return np.repeat(np.arange(len(weights)), weights.astype(np.int64))


@dataclass(eq=False, repr=False)
class Groups(Mapping[Any, list[list[str]]]):
    """Whole `sequences`, the group of each event in `labels`, and each sequence's id in `owners`.

    As a mapping, it gives each group the stretches of sequences that lie in it. A stretch also
    takes the next state, if there is one, so that the step out of the group is counted.
    """

    sequences: list[list[str]]
    labels: list[str]
    owners: list[str]

    @cached_property
    def _stretches(self) -> dict[str, list[list[str]]]:
        found: dict[str, list[list[str]]] = {name: [] for name in sorted(set(self.labels))}
        labels = iter(self.labels)
        for sequence in self.sequences:
            start = 0
            for name, run in groupby(next(labels) for _ in sequence):
                stop = start + len(list(run))
                found[name].append(sequence[start : stop + 1])
                start = stop
        return found

    def __getitem__(self, name: Any) -> list[list[str]]:
        return self._stretches[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._stretches)

    def __len__(self) -> int:
        return len(self._stretches)

    def __repr__(self) -> str:
        return repr(self._stretches)


class Numbered(NamedTuple):
    """The sequences end to end. None has length 0."""

    symbols: list[State]
    ids: Int32s
    lengths: Int64s

    def steps_taken(self) -> Int64s:
        """Return how many events of its own sequence come before each event."""
        return np.arange(len(self.ids)) - np.repeat(self.starts(), self.lengths)

    def starts(self) -> Int64s:
        return np.cumsum(self.lengths) - self.lengths

    def windows(self, order: int) -> Int32s:
        """Number the last `order` symbols at each event, or all of them early in a sequence."""
        windows = self.ids
        for _ in range(order - 1):
            before = np.roll(windows, 1) + 1
            before[self.starts()] = 0
            windows = pair_ids(before, self.ids)
        return windows

    def listed_as(self, wanted: States, end: State) -> "Numbered":
        """Renumber the symbols in the order of `wanted`, which may leave out `end`."""
        if unknown := [each for each in self.symbols if each not in wanted and each != end]:
            raise NgramError(
                f"the sequences also hold {listed(unknown)}; add to {option('states')}, "
                f"which has {listed(wanted.names)}"
            )
        symbols = [*wanted.names, *(each for each in self.symbols if each not in wanted)]
        places = [wanted.positions.get(each, len(wanted)) for each in self.symbols]
        return Numbered(symbols, np.array(places, np.int32)[self.ids], self.lengths)

    def check_end(self, end: State, order: int = 1, *, repeated: bool = False) -> bool:
        """Raise if it matters whether the sequences ended or were cut short, and `end` is None.

        A single sequence, or several long ones of equal length, are taken as cut short. It does
        not matter if all stop in states that no step leaves; only then is True returned.
        """
        if end is True or not isinstance(end, State) or end == "":
            raise NgramError(f"{option('end')} must name a state, such as 'exit', not {end!r}")
        is_alone = len(self.lengths) == 1 and not repeated
        if end is not None or is_alone or self.lengths.min() == self.lengths.max() >= _FIXED_LENGTH:
            return False
        lasts = self.ids[np.cumsum(self.lengths) - 1]
        goes_on = np.bincount(self.ids)[lasts] > np.bincount(lasts)[lasts]
        is_left_out = (self.lengths < order) & (self.lengths.max() >= order)
        if len(doubtful := lasts[goes_on | is_left_out]):
            raise NgramError(f"a sequence stops at {self.symbols[doubtful[0]]!r}. {END_QUESTION}")
        return True

    def closed_with(self, end: State, times: int) -> "Numbered":
        """Make `end` the last symbol, and end each sequence with it exactly `times` times."""
        symbols, ids, lengths = self
        if end in symbols:
            ended = ids == symbols.index(end)
            if np.any(ended[:-1] & ~ended[1:] & (self.steps_taken()[1:] > 0)):
                raise NgramError(
                    f"a sequence goes on after {end!r}; give {option('end')} another name"
                )
            lengths = lengths - np.add.reduceat(ended, self.starts())
            ids = (ids - (ids > symbols.index(end)))[~ended].astype(np.int32)
            symbols = [symbol for symbol in symbols if symbol != end]
        ids = np.insert(ids, np.repeat(np.cumsum(lengths), times), len(symbols))
        return Numbered([*symbols, end], ids, lengths + times)


def number_symbols(rows: _Rows) -> Numbered:
    """The symbols are sorted if they can be, and otherwise in the order they first appear."""
    if isinstance(rows, np.ndarray):
        events, lengths = rows.ravel(), np.full(len(rows), rows.shape[1])
    else:
        events, lengths = _joined_integers(rows), np.fromiter(map(len, rows), np.int64, len(rows))
    if events is None:
        symbols, ids = _number_objects(rows)
    else:
        distinct, ids = factorize(events)
        symbols = distinct.astype(events.dtype).tolist()
    if not len(ids):
        raise NgramError("there are no events to fit; give at least one sequence of states")
    return Numbered(symbols, ids, lengths[lengths > 0])


def as_rows(sequences: Any) -> _Rows:
    """Check what a user gave as sequences, and turn any iterators into lists."""
    if isinstance(sequences, np.ndarray) and sequences.ndim == 2 and sequences.dtype.kind in "iu":
        return sequences
    if isinstance(sequences, str | PathLike) or hasattr(sequences, "columns"):
        raise NgramError(
            "give a list of sequences, not text, a path or a DataFrame. "
            "ngram.chain.read_sequences reads those; for a single sequence pass [sequence]"
        )
    if isinstance(sequences, Mapping):
        raise NgramError("give a list of sequences, not a mapping; pass its .values()")
    rows = list(sequences) if isinstance(sequences, Iterable) else [sequences]
    kinds = set(map(type, rows))
    if any(issubclass(kind, str | bytes) or not issubclass(kind, Iterable) for kind in kinds):
        raise NgramError(
            "each sequence must be a list of states. For a single one pass [sequence]; "
            "split text first, as in [line.split() for line in lines]"
        )
    if any(issubclass(kind, set | frozenset) for kind in kinds):
        raise NgramError("a set has no order; give each sequence as a list of states")
    if all(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        return rows
    return [row.tolist() if hasattr(row, "tolist") else list(row) for row in rows]


def _joined_integers(rows: list[Any]) -> Any:
    """Concatenate the rows if all are arrays of integers, and otherwise return None."""
    if rows and all(type(r) is np.ndarray and r.dtype.kind in "iu" and r.ndim == 1 for r in rows):
        joined = np.concatenate(rows)
        return joined if joined.dtype.kind in "iu" else None  # int64 with uint64 gives floats
    return None


def _number_objects(rows: _Rows) -> tuple[list[State], Int32s]:
    numbers: defaultdict[Any, int] = defaultdict(count().__next__)
    events = chain.from_iterable(row.tolist() if hasattr(row, "tolist") else row for row in rows)
    try:
        ids = np.fromiter(map(numbers.__getitem__, events), np.int32)
    except TypeError as error:
        raise NgramError(f"a state must be hashable, as text or a tuple is: {error}") from None
    symbols = [symbol.item() if isinstance(symbol, np.generic) else symbol for symbol in numbers]
    # NaN and pandas' NA and NaT are the values that do not equal themselves.
    if any((symbol == symbol) is not True for symbol in symbols):
        raise NgramError("a sequence holds NaN; drop the missing values, or split it at them")
    try:
        order = sorted(range(len(symbols)), key=symbols.__getitem__)
    except TypeError:
        return symbols, ids
    return [symbols[number] for number in order], np.argsort(order).astype(np.int32)[ids]


def factorize(numbers: Indices) -> tuple[Int64s, Int32s]:
    """Return the distinct numbers in order, and each number's index among them."""
    keys = np.asarray(numbers, np.int64)
    if len(keys) and keys.min() >= 0 and keys.max() < len(keys):  # small numbers need no sort
        present = np.zeros(keys.max() + 1, np.bool_)
        present[keys] = True
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[keys]
    distinct, ids = np.unique(keys, return_inverse=True)
    return distinct, ids.astype(np.int32)


def pair_ids(first: Indices, second: Indices) -> Int32s:
    """Give each pair (first[i], second[i]) an id. The ids follow the pairs' sorted order."""
    return factorize(first.astype(np.int64) * (int(second.max()) + 1) + second)[1]


def positions_of(numbers: Indices) -> Int64s:
    """For each id from 0 to the largest, return one position at which it occurs."""
    places = np.empty(int(numbers.max()) + 1, np.int64)
    places[numbers] = np.arange(len(numbers))
    return places


def fit(
    sequences: Sequences,
    epsilon: float,
    order: int,
    end: State,
    states: Iterable[State] | None,
    weights: ArrayLike | None,
) -> Parts:
    epsilon = real_number("epsilon", epsilon, 0, 1e100)
    order = whole_number("order", order, 1, MAX_ORDER)
    if isinstance(sequences, Weighted):
        if weights is not None:
            raise NgramError(f"the sequences have weights already; leave out {option('weights')}")
        weights, sequences = sequences.weights, sequences.sequences
    rows, amounts = _with_weights(as_rows(sequences), weights)
    numbered, has_end = number_symbols(rows), end is not None and end is not False
    # Smoothing adds steps out of the states where sequences stopped, so then their end matters.
    is_unsure = numbered.check_end(end, order, repeated=amounts is not None) and epsilon > 0
    if states is not None:
        numbered = numbered.listed_as(named_states(states), end)
    if has_end:
        numbered = numbered.closed_with(end, order)
    long_enough = numbered.lengths >= order
    if not long_enough.any():
        raise NgramError(f"no sequence has {order} states; choose a lower order")
    if short := np.count_nonzero(~long_enough):
        notify(f"Left out {short:,} sequence(s) shorter than the order.", logging.WARNING)
    if order == 1:
        names, walk = numbered.symbols, numbered.ids
    elif epsilon:
        names, walk, possible = _all_windows(numbered, order, has_end)
    else:
        names, walk = _seen_windows(numbered, order)
    lengths = numbered.lengths[long_enough] - order + 1
    firsts, size = np.cumsum(lengths) - lengths, len(names)

    if amounts is None:
        counts = _count_pairs(walk, firsts, size)
    else:
        amounts = amounts[long_enough]
        of_steps = np.repeat(amounts, lengths)[1:]
        of_steps[firsts[1:] - 1] = 0  # from the last of one sequence to the first of the next
        counts = from_entries(walk[:-1], walk[1:], of_steps, size)
    ended = (np.arange(size) == size - 1) & has_end  # the end sorts last, alone or repeated
    starts, added = np.bincount(walk[firsts], amounts, size), np.where(ended, 0.0, epsilon)
    if not epsilon:
        transitions = Transitions(normalised(with_loops(counts, ended)))
    elif order == 1:  # what is added goes through a relay, so that the matrix stays sparse
        into, spread = csr_array(added[:, None] * size), csr_array(np.ones((1, size)))
        weighted = Transitions.from_blocks(with_loops(counts, ended), into, spread)
        transitions = Transitions(normalised(weighted.graph), relays=1)
    else:
        transitions = Transitions(normalised(counts + epsilon * possible))
    initial, total = (starts + added) / (starts + added).sum(), float(starts.sum())
    return Parts(States(names, order), transitions, initial, counts, total, is_unsure)


def _with_weights(rows: _Rows, weights: ArrayLike | None) -> tuple[_Rows, Float64s | None]:
    """Return the sequences that count, and their weights unless all are 1."""
    if weights is None:
        return rows, None
    try:
        amounts = np.array(weights, np.float64)
    except (TypeError, ValueError):
        amounts = np.zeros((0, 0))
    if amounts.shape != (len(rows),) or not np.all(np.isfinite(amounts) & (amounts >= 0)):
        raise NgramError(
            f"{option('weights')} must be {len(rows):,} numbers of 0 or more, one for each sequence"
        )
    if np.all(amounts == 1):
        return rows, None
    kept = (amounts > 0) & (np.fromiter(map(len, rows), np.int64) > 0)
    return list(compress(rows, kept)), amounts[kept]


def _count_pairs(walk: Indices, firsts: Int64s, size: int) -> Sparse:
    """Count the steps by sorting each as one integer, in half the time that SciPy takes."""
    keys = np.left_shift(walk[:-1], 32, dtype=np.int64)
    keys |= walk[1:]
    keys[firsts[1:] - 1] = -1  # from the last of one sequence to the first of the next
    keys.sort()
    keys = keys[len(firsts) - 1 :]
    starts = keys.searchsorted(np.arange(size + 1) << 32).astype(np.int32)
    counts = csr_array((np.ones(len(keys)), keys.astype(np.int32), starts), (size, size))
    counts.sum_duplicates()
    return counts


def _seen_windows(numbered: Numbered, order: int) -> tuple[list[State], Int32s]:
    ends = np.flatnonzero(numbered.steps_taken() >= order - 1)
    walk = factorize(numbered.windows(order)[ends])[1]
    symbols, examples = np.fromiter(numbered.symbols, object), ends[positions_of(walk)]
    places = [symbols[numbered.ids[examples - back]].tolist() for back in reversed(range(order))]
    return list(zip(*places, strict=True)), walk


def _all_windows(
    numbered: Numbered, order: int, has_end: bool
) -> tuple[list[State], Int32s, Sparse]:
    """Make a state of every window, since smoothing can lead to any. Return their links too."""
    base = len(numbered.symbols)
    if base ** (order + 1) > _MAX_SMOOTHED:
        raise NgramError(
            f"with epsilon at order {order}, {base:,} states make {base ** (order + 1):,} "
            f"transitions, and the limit is {_MAX_SMOOTHED:,}. "
            f"Use {option('epsilon', 0)} or a lower order"
        )
    # A window is a number in this base, and so is a step, which has one more digit.
    shape, steps = (base,) * order, np.arange(base ** (order + 1), dtype=np.int32)
    ends = np.flatnonzero(numbered.steps_taken() >= order - 1)
    seen = np.ravel_multi_index([numbered.ids[ends - back] for back in range(order)][::-1], shape)
    links = from_entries(steps // base, steps % base**order, np.ones(len(steps)), base**order)
    is_end = (np.indices(shape, np.int16).reshape(order, -1) == base - 1) & has_end
    valid = ~np.any(is_end[:-1] & ~is_end[1:], axis=0)  # only the end may follow the end
    names: list[State] = list(compress(product(numbered.symbols, repeat=order), valid.tolist()))
    return names, np.cumsum(valid, dtype=np.int32)[seen] - 1, among(links, valid)
