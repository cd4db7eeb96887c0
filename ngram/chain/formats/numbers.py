"""Numbers as people write them: 0.25, 0,25, 1/4, 25%, 1,200 and 1 200."""

import re
import unicodedata

import numpy as np

from ngram.chain.formats.columns import Column
from ngram.chain.formats.reading import Reading
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Float64s

_SWAP = str.maketrans(".,", ",.")
_NUMBER = r"(?:(?:[1-9]\d{0,2}(?:[, '’]\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_CELL = re.compile(rf"([-+]?{_NUMBER})(?: ?/ ?({_NUMBER}))?( ?%)?")
_GROUPING = str.maketrans("", "", ", '’")
_PLAIN = re.compile(r"(?:\d+|0\.\d+|\d+\.\d{4,})(?:e[-+]\d+)?", re.ASCII)
_NOT_PLAIN = re.compile(r"[^-+.0-9eE\n]")
_MAY_BE_GROUPED = re.compile(r"\n[-+]?[1-9]\d{0,2}\.\d{3}\n")


def is_number(cell: str) -> bool:
    return _readings(cell) != (None, None)


def typed_number(text: str) -> float | None:
    """Return the value of 0.25, 1/4 or 25%. With no file to settle it, a comma is refused."""
    return None if "," in text else _readings(text.strip())[0]


def read_numbers(column: Column, reading: Reading, separator: str) -> Float64s:
    """Return the value in each row. `separator` is the table's, which hints at the decimal mark."""
    if (plain := plain_numbers(column.cells)) is not None:
        return plain[column.ids]
    readings = list(map(_readings, column.cells))
    marks = set()
    for cell, (point, comma) in zip(column.cells, readings, strict=True):
        if point is None and comma is None:
            raise NgramError(
                f"line {column.line_of(cell)} holds {cell!r}; "
                "put a number there, such as 0.25, 1/4 or 25%"
            )
        if point is None or comma is None:
            marks.add("," if point is None else ".")
    mark = reading.decimal or (marks.pop() if len(marks) == 1 else None)
    values = list(map(_smaller, readings))
    if mark is None and max(values) <= 1:  # probabilities, so 1.000 is not a thousand
        return np.array(values)[column.ids]
    for index, (point, comma) in enumerate(readings):
        if point is None or comma is None or point == comma:
            continue
        if mark is None and separator != ",":
            cell = column.cells[index]
            reading.ask(
                f"line {column.line_of(cell)} holds {cell!r}, which may be {point:g} or {comma:g}. "
                f"Name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}"
            )
            break
        values[index] = comma if mark == "," else point
    return np.array(values)[column.ids]


def plain_numbers(cells: list[str]) -> Float64s | None:
    """Return the values at once, if all are written as programs write them and none is like 1.200.

    It makes a column of a million distinct numbers about five times quicker to read.
    """
    text = "\n".join(["", *cells, ""])
    if _NOT_PLAIN.search(text) or ("." in text and _MAY_BE_GROUPED.search(text)):
        return None
    try:
        return np.array(cells, np.float64)
    except ValueError:
        return None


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


def are_row_numbers(cells: list[str]) -> bool:
    """As R and pandas write them, from 1 or from 0."""
    return any(cells == [str(first + row) for row in range(len(cells))] for first in (0, 1))
