"""Answers with labels, and how they print in a terminal and a notebook.

pandas keeps the keys of a `dict` but of no other mapping, which is why these are dicts.
"""

import html
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngram.chain.states import State, States, label
from ngram.errors import NgramError, optional_module, whole_number
from ngram.io.escapes import printable
from ngram.runtime.arrays import Float64s, frozen

MAX_CELLS = 5_000_000  # of a table; each takes about 60 bytes
SHOWN = 12  # states in a summary, and columns in a printed table
_ROWS = 60  # of a printed table
_MAX_COPIED = 50_000  # states, past which filling a dict would cost as much as the answer

Labels = Sequence[State]
Grid = list[list[str]]
"""Rows of cells as they are printed. The first row is the header, and the first cell a label."""


class Printable:
    """Prints as one or more tables."""

    def grids(self) -> list[Grid]:
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n\n".join(map(_as_text, self.grids()))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return "".join(map(_as_html, self.grids()))


class StateValues(Printable, Mapping[State, float]):
    """A number for each state. `np.asarray` gives the numbers in the order of the states."""

    def __init__(self, states: States, values: Float64s, name: str) -> None:
        self._states, self._values, self.name = states, frozen(values), name

    def __getitem__(self, state: State) -> float:
        try:
            return float(self._values[self._states.index(state)])
        except NgramError as error:
            raise UnknownStateError(error.template) from None

    def __contains__(self, state: object) -> bool:
        return state in self._states

    def __iter__(self) -> Iterator[State]:
        return iter(self._states.names)

    def __len__(self) -> int:
        return len(self._values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values, dtype=dtype, copy=copy is not False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._states, self._values, self.name)

    def with_values(self, values: Float64s) -> "StateValues":
        """Return other numbers for the same states."""
        return labelled(self._states, values, self.name)

    def top(self, k: int = 10) -> list[tuple[State, float]]:
        """Return the k states with the largest values, largest first."""
        best = np.argsort(-self._values, kind="stable")[: whole_number("k", k, 0)]
        return list(zip(self._states.pick(best), self._values[best].tolist(), strict=True))

    def grids(self) -> list[Grid]:
        return [grid("state", self._states.names, [self.name], self._values[:, None])]

    def __repr__(self) -> str:
        pairs = islice(zip(self._states.names, self._values, strict=True), SHOWN)
        shown = ", ".join(f"{state!r}: {rounded(value)}" for state, value in pairs)
        return f"{{{shown}{f', ... ({len(self):,} states)' if len(self) > SHOWN else ''}}}"


class _StateDict(StateValues, dict[State, float]):
    def __init__(self, states: States, values: Float64s, name: str) -> None:
        super().__init__(states, values, name)
        dict.__init__(self, zip(states.names, values.tolist(), strict=True))

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a result is read-only; change a copy, such as dict(result)")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse


def labelled(states: States, values: Float64s, name: str) -> StateValues:
    return (_StateDict if len(states) <= _MAX_COPIED else StateValues)(states, values, name)


class Table(Printable, dict[State, StateValues]):
    """Numbers under labels: `table[row, column]` is one, and `table[column]` a whole column."""

    def __init__(self, corner: str, rows: States, columns: States, values: Float64s) -> None:
        self._parts = corner, rows, columns, frozen(values)
        self.corner, self.rows, self.columns = corner, rows.names, columns.names
        for name, column in zip(columns.names, values.T, strict=True):
            self[name] = labelled(rows, column, label(name))

    def __missing__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2:
            return self[key[1]][key[0]]
        raise UnknownStateError(self._parts[2].unknown(key).template)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._parts[3], dtype=dtype, copy=copy is not False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, self._parts

    def with_values(self, values: Float64s) -> "Table":
        """Return other numbers under the same labels."""
        return Table(*self._parts[:3], values.reshape(len(self.rows), -1))

    def to_frame(self) -> Any:
        """Return a pandas DataFrame."""
        return frame(self.corner, self.rows, self.columns, np.array(self))

    def whole(self) -> str:
        """Return all of the table as text. Printing it shows only the start of a large one."""
        return _as_text(grid(self.corner, self.rows, self.columns, self._parts[3], whole=True))

    def grids(self) -> list[Grid]:
        return [grid(self.corner, self.rows, self.columns, self._parts[3])]


class UnknownStateError(NgramError, KeyError):
    """The usual error for an unknown state, as the KeyError that a mapping must raise."""

    __str__ = NgramError.__str__


def frame(corner: str, rows: Labels, columns: Labels, values: Float64s) -> Any:
    """Return a DataFrame. A corner such as `from \\ to` names its index and its columns."""
    pandas = optional_module("pandas", "pandas")
    side, _, top = corner.partition(" \\ ")
    index = pandas.Index(list(rows), name=side, tupleize_cols=False)
    header = pandas.Index(list(columns), name=top or None, tupleize_cols=False)
    return pandas.DataFrame(values, index, header)


def grid(corner: str, rows: Labels, columns: Labels, values: Float64s, whole: bool = False) -> Grid:
    """Write out the start of a table, and say how much more there is."""
    height, width = values.shape if whole else (_ROWS, SHOWN)
    more = [f"and {len(columns) - width:,} more"] if len(columns) > width else []
    found = [[corner, *map(show, columns[:width]), *more]]
    for row, numbers in zip(rows, values[:height, :width].tolist(), strict=False):
        found.append([show(row), *map(show, numbers)])
    return found + ([[f"and {len(rows) - height:,} more"]] if len(rows) > height else [])


def _as_text(rows: Grid) -> str:
    widths = [0] * max(map(len, rows))
    for row in rows:
        widths[: len(row)] = map(max, widths, map(len, row))
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _as_html(rows: Grid) -> str:
    def cell(text: str, tag: str) -> str:
        # Jupyter would set the text between two dollar signs as mathematics, unless so marked.
        return f'<{tag} class="tex2jax_ignore mathjax_ignore">{html.escape(text)}</{tag}>'

    lines = (
        "".join(cell(text, "td" if i and j else "th") for j, text in enumerate(row))
        for i, row in enumerate(rows)
    )
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def show(value: object) -> str:
    """Return a number, a state or a list of them as text on one line."""
    if isinstance(value, float):
        return "-" if math.isnan(value) else rounded(value)
    if isinstance(value, list):
        return ", ".join(map(show, value))
    return printable(label(value))


def rounded(value: float, digits: int = 6) -> str:
    """Round for display, but never so far that what is nearly certain looks certain."""
    while f"{value:.{digits}g}" == "1" and value < 1 - 1e-12:
        digits += 1
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


class Description(Printable, dict[str, Any]):
    """The facts of `Chain.describe`. `rows` has a record for each of the leading states."""

    matrix: Grid | None = None

    def grids(self) -> list[Grid]:
        size, order, classes, rows = (self[key] for key in ("states", "order", "classes", "rows"))
        facts = [
            ["States", f"{size:,}" + (f", of {order} symbols each" if order > 1 else "")],
            ["Classes", "1 (irreducible)" if classes == 1 else f"{classes:,}"],
            ["Recurrent", f"{self['recurrent']:,} ({self['transient']:,} transient)"],
        ]
        if period := self["period"]:
            facts.append(["Period", "1 (aperiodic)" if period == 1 else f"{period:,}"])
        for kind in ("absorbing", "terminal"):
            if states := self[kind]:
                more = f" and {len(states) - 5:,} more" if len(states) > 5 else ""
                facts.append([kind.capitalize(), show(states[:5]) + more])
        if (rate := self.get("entropy rate")) is not None:
            bits = rate / math.log(2)
            facts.append(["Entropy rate", f"{show(rate)} nats, {show(bits)} bits a step"])
        if "note" in self:
            facts.append(["Note", self["note"]])
        states = [list(rows[0]), *([*map(show, row.values())] for row in rows)]
        states += [[f"and {size - len(rows):,} more"]] if size > len(rows) else []
        return [facts, self.matrix, states] if self.matrix else [facts, states]
