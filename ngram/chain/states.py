"""The names of states, and how what a user passes for them becomes positions and vectors."""

import difflib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import compress, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ngram.chain.transitions import Indices
from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Float64s, Int64s

State = Hashable
Amounts = Mapping[Any, float] | ArrayLike
Start = State | Amounts
Targets = State | Iterable[State]
Sequences = Iterable[Iterable[State]]

_SHOWN = 12


class States:
    """The names of a chain's states, in order. At order k > 1 each is k symbols."""

    def __init__(self, names: Sequence[State], order: int = 1) -> None:
        self.names: tuple[Any, ...] = tuple(names)
        self.order = order

    @cached_property
    def positions(self) -> dict[State, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: object) -> bool:
        try:
            return name in self.positions
        except TypeError:  # unhashable
            return False

    def index(self, name: Any) -> int:
        if name not in self:
            raise self.unknown(name)
        return self.positions[name]

    def pick(self, positions: Indices) -> list[State]:
        return [self.names[position] for position in positions.tolist()]

    def marked(self, flags: Flags) -> list[State]:
        return list(compress(self.names, flags.tolist()))

    def subset(self, flags: Flags) -> "States":
        return States(self.marked(flags), self.order)

    def path(self, path: Iterable[State]) -> Int64s:
        """Return the positions along a path. At a higher order it may be given as symbols.

        Known symbols in a combination that is no state get the position -1.
        """
        if isinstance(path, str) or not isinstance(path, Iterable):
            raise NgramError(f"a path is a list of states, such as {list(self.names[:2])!r}")
        steps = path.tolist() if isinstance(path, np.ndarray) else list(path)
        if self.order > 1 and steps and steps[0] not in self:
            for symbol in steps:
                if not self._is_symbol(symbol):
                    raise self.unknown(symbol)
            windows = zip(*(steps[skip:] for skip in range(self.order)), strict=False)
            found = [self.positions.get(window, -1) for window in windows]
        else:
            try:
                found = list(map(self.positions.__getitem__, steps))
            except (KeyError, TypeError):
                raise self.unknown(next(step for step in steps if step not in self)) from None
        if not found:
            raise NgramError(f"the path is too short; give at least {self.order} state(s)")
        return np.array(found, np.int64)

    def mask(self, targets: Any, *, anywhere: bool = False) -> Flags:
        """Mark one state or several. A symbol marks the states that end in it.

        With `anywhere` it marks, at a higher order, all the states that hold it.
        """
        marked, names = np.zeros(len(self), np.bool_), self.names
        wanted = [targets] if self._is_one(targets) else list(targets)
        if not wanted:
            raise NgramError("the set of states is empty; name at least one")
        for target in wanted:
            if target in self or not self._is_symbol(target):
                marked[self.index(target)] = True
            elif anywhere and self.order > 1:
                marked[self._symbols[target]] = True
            else:
                marked[[each for each in self._symbols[target] if names[each][-1] == target]] = True
        if not marked.any():
            raise NgramError(f"no step leads to {listed(wanted)}, which only begins sequences")
        return marked

    def amounts(self, what: str, given: Start) -> Float64s:
        """Return a vector from one state, a mapping of states to amounts, or an array."""
        vector = np.zeros(len(self))
        if self._is_one(given):
            vector[self.index(given)] = 1.0
            return vector
        if hasattr(given, "items"):  # a mapping, or a pandas Series
            pairs = list(given.items())
            where = [self.index(name) for name, _ in pairs]
            vector[where] = _numbers(what, [amount for _, amount in pairs], len(where))
        else:
            vector[:] = _numbers(what, given, len(self))
        if not (np.isfinite(vector).all() and vector.min() >= 0 and vector.any()):
            raise NgramError(f"{what} needs finite amounts, none negative and some positive")
        return vector

    def payoffs(self, given: Amounts) -> Float64s:
        """Return a number of any sign for each state. A symbol stands for those that end in it."""
        if not hasattr(given, "items"):
            vector = _numbers("the rewards", given, len(self))
        else:
            vector, pairs = np.zeros(len(self)), list(given.items())
            amounts = _numbers("the rewards", [amount for _, amount in pairs], len(pairs))
            for (name, _), amount in zip(pairs, amounts, strict=True):
                vector[self.index(name) if name in self else self.mask([name])] += amount
        if not np.isfinite(vector).all():
            raise NgramError("the rewards must be finite numbers")
        return vector

    def _is_one(self, given: object) -> bool:
        """Whether this is a single state, known or not, rather than a collection of states."""
        if isinstance(given, tuple):
            return given in self or isinstance(self.names[0], tuple)
        return given in self or isinstance(given, str) or not isinstance(given, Iterable)

    def _is_symbol(self, name: object) -> bool:
        return isinstance(name, Hashable) and name in self._symbols

    @cached_property
    def _symbols(self) -> dict[State, list[int]]:
        """The states that hold each symbol of a higher order, or each word of a model's chain."""
        holding = defaultdict(list)
        for position, name in enumerate(self.names):
            if isinstance(name, tuple) and name and (self.order > 1 or isinstance(name[-1], str)):
                for symbol in name:
                    holding[symbol].append(position)
        return dict(holding)

    def unknown(self, name: object) -> NgramError:
        names = self.names[:100_000]
        if isinstance(name, str) and name not in self._symbols:
            names += tuple(islice(self._symbols, 100_000))
        known = {label(state).casefold(): state for state in names}
        nearest = [known[text] for text in difflib.get_close_matches(label(name).casefold(), known)]
        if nearest:
            hint = f"Did you mean {' or '.join(map(repr, nearest))}?"
        else:
            hint = f"The states are {listed(self.names)}"
        return NgramError(f"there is no state {name!r}. {hint}")


def _numbers(what: str, given: object, size: int) -> Float64s:
    try:
        numbers = np.asarray(given, dtype=np.float64)
        if numbers.shape == (size,):
            return numbers
    except (TypeError, ValueError):
        pass
    raise NgramError(f"{what} must be a mapping from states to numbers, or {size:,} numbers")


def label(state: object) -> str:
    """Return a state as it is written in tables, files and pictures."""
    return " > ".join(map(label, state)) if isinstance(state, tuple) else str(state)


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(map(repr, names[:_SHOWN])) + more
