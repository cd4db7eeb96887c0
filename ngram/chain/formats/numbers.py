"""Numbers as people write them: 0.25, 0,25, 1/4, 25%, 1,200 and 1 200."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from ngram.chain.formats.table import Table
from ngram.errors import NgramError
from ngram.runtime.arrays import Float64s

_SWAP = str.maketrans(".,", ",.")
_NUMBER = r"(?:(?:[1-9]\d{0,2}(?:[, '’]\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_CELL = re.compile(rf"([-+]?{_NUMBER})(?: ?/ ?({_NUMBER}))?( ?%)?")
_GROUPING = str.maketrans("", "", ", '’")
_PLAIN = re.compile(r"(?:\d+|0\.\d+|\d+\.\d{4,})(?:e[-+]\d+)?", re.ASCII)


def is_number(cell: str) -> bool:
    return _readings(cell) != (None, None)


def typed_number(text: str) -> float | None:
    """Return the value of 0.25, 1/4 or 25%. With no file to settle it, a comma is refused."""
    return None if "," in text else _readings(text.strip())[0]


def read_numbers(table: Table, cells: Sequence[str], place: Callable[[int], str]) -> Float64s:
    """Return the cells' values. `place(i)` says where cell i is, for a message."""
    readings = {cell: _readings(cell) for cell in cells}
    marks = set()
    for cell, (point, comma) in readings.items():
        if point is None and comma is None:
            raise NgramError(
                f"{place(cells.index(cell))} holds {cell!r}; "
                "put a number there, such as 0.25, 1/4 or 25%"
            )
        if point is None or comma is None:
            marks.add("," if point is None else ".")
    mark = table.decimal or (marks.pop() if len(marks) == 1 else None)
    certain = all(value <= 1 for value in map(_smaller, readings.values()))

    values = {}
    for cell, (point, comma) in readings.items():
        if point is None or comma is None or point == comma or (certain and not mark):
            values[cell] = _smaller((point, comma))
        elif mark or table.separator == ",":
            values[cell] = comma if mark == "," else point
        else:
            raise NgramError(
                f"{place(cells.index(cell))} holds {cell!r}, which may be {point:g} or {comma:g}. "
                "Name the decimal mark with --decimal . or --decimal ,"
            )
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))


def _smaller(readings: tuple[float | None, float | None]) -> float:
    return min(value for value in readings if value is not None)


def _readings(cell: str) -> tuple[float | None, float | None]:
    """Return the value if the decimal mark is a point, and if it is a comma."""
    if _PLAIN.fullmatch(cell):
        return float(cell), None if "." in cell else float(cell)
    text = unicodedata.normalize("NFKC", cell).replace("⁄", "/").replace("−", "-")
    return _value(text), _value(text.translate(_SWAP))


def _value(text: str) -> float | None:
    if not (match := _CELL.fullmatch(text)):
        return None
    above, below = (float(part.translate(_GROUPING)) for part in match.groups("1")[:2])
    return above / below / (100 if match[3] else 1) if below else None
