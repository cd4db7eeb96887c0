"""A column of a table: its name, its states, and its numbers as people write them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from ngram.chain.formats.reading import Reading
from ngram.chain.sequences import ranked
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s

# How R, pandas, databases and spreadsheets write a missing value.
_MISSING = {"NA", "N/A", "n/a", "<NA>", "nan", "NaN", "NaT", "None", "null", "NULL", "\\N"}
_MISSING |= {"N/a", "n.a.", "N.A.", "NAN", "-nan", "Null", "(null)", "<null>", "(blank)"}
_MISSING |= {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}
_MISSING |= {"#NA", "#NV", "#N/D", "#N/B", "#Н/Д"}
# These are states among other symbols, and gaps among words: SAS and Stata write a dot.
_PLACEHOLDERS = {".", "-", "–", "—", "--", "?", "na"}
# What a workbook's cell is read as, if its formula was never worked out.
UNCOMPUTED = "#FORMULA with no saved value"

_SWAP = str.maketrans(".,", ",.")
_NUMBER = r"(?:(?:[1-9]\d{0,2}(?:[, '’]\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_CELL = re.compile(rf"([-+]?{_NUMBER})(?: ?/ ?({_NUMBER}))?( ?%)?")
_GROUPING = str.maketrans("", "", ", '’")
_PLAIN = re.compile(r"(?:\d+|0\.\d+|\d+\.\d{4,})(?:e[-+]\d+)?", re.ASCII)
_NOT_PLAIN = re.compile(r"[^-+.0-9eE\n]")
_MAY_BE_GROUPED = re.compile(r"\n[-+]?[1-9]\d{0,2}\.\d{3}\n")


class Column(NamedTuple):
    """Row i holds `cells[ids[i]]`. Each cell is listed once, so that it is parsed only once."""

    cells: list[str]
    ids: Int32s
    lines: Int64s
    """The line of the file that each row is on."""

    @staticmethod
    def of(cells: Iterable[str], lines: Sequence[int] | Int64s) -> "Column":
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        ids = np.fromiter(map(numbers.__getitem__, cells), np.int32)
        return Column(list(numbers), ids, np.asarray(lines, np.int64))

    def renamed(self, cells: list[str]) -> "Column":
        """Put a new text in place of each of `self.cells`. Those that become equal are merged."""
        if cells == self.cells:
            return self
        merged = Column.of(cells, self.lines)
        return merged._replace(ids=merged.ids[self.ids])

    def take(self, rows: Flags | Int64s) -> "Column":
        kept, ids = ranked(self.ids[rows].astype(np.int64))
        return Column([self.cells[cell] for cell in kept.tolist()], ids, self.lines[rows])

    def holds(self, cells: set[str]) -> Flags:
        """Mark the rows that hold one of these cells."""
        return np.fromiter(map(cells.__contains__, self.cells), np.bool_)[self.ids]

    def at(self, row: int) -> str:
        return self.cells[int(self.ids[row])]

    def line_of(self, cell: str) -> int:
        """Return the first line that holds the cell."""
        return int(self.lines[self.ids == self.cells.index(cell)].min())


class Field(NamedTuple):
    """A column as Arrow holds it: text from a CSV file, and otherwise of its own type."""

    array: Any
    lines: Int64s

    def text(self) -> Column:
        """Turn each distinct value into text once. A null is a blank."""
        import pyarrow

        encoded = self.array.dictionary_encode(null_encoding="encode")
        values, kind = encoded.dictionary, self.array.type
        if pyarrow.types.is_timestamp(kind):
            values = values.view(pyarrow.timestamp(kind.unit))  # in UTC
        if pyarrow.types.is_timestamp(kind) or kind == pyarrow.float32():
            values = values.cast("string")  # Python would lose nanoseconds, and widen 0.1
        column = Column(values.to_pylist(), np.from_dlpack(encoded.indices), self.lines)
        return column.renamed(list(map(as_text, column.cells)))

    def numbers(self) -> Float64s | None:
        """Return the values if their type is a number's. A null is NaN."""
        from pyarrow import types

        tests = types.is_integer, types.is_float64, types.is_decimal, types.is_boolean
        if not any(test(self.array.type) for test in tests):
            return None
        return np.array(self.array.cast("float64", safe=False).to_numpy(zero_copy_only=False))

    def take(self, rows: Flags) -> "Field":
        return self if rows.all() else Field(self.array.filter(rows), self.lines[rows])


def as_text(value: object) -> str:
    """Write a cell as a CSV file would. A whole number has no decimal point."""
    if type(value) is not str:
        is_whole = isinstance(value, float) and value.is_integer()
        value = "" if value is None else f"{value:.0f}" if is_whole else str(value)
    return unicodedata.normalize("NFC", value).strip()


def flattened(rows: list[list[str]], lines: Sequence[int] | Int64s) -> Column:
    """Return all the cells, row after row, as one column."""
    return Column.of(chain.from_iterable(rows), np.repeat(lines, list(map(len, rows))))


def joined(columns: Sequence[Column]) -> Column:
    """Make one column of several, with a space between their cells."""
    left, *rest = columns
    for right in rest:
        pairs, ids = ranked(left.ids.astype(np.int64) * len(right.cells) + right.ids)
        firsts, seconds = (part.tolist() for part in np.divmod(pairs, len(right.cells)))
        cells = [f"{left.cells[i]} {right.cells[j]}" for i, j in zip(firsts, seconds, strict=True)]
        left = Column(cells, ids, left.lines)
    return left


def missing_cells(reading: Reading) -> set[str]:
    return {"", UNCOMPUTED} if reading.missing == "keep" else {"", UNCOMPUTED, *_MISSING}


def placeholders(states: Column, reading: Reading) -> set[str]:
    """Return what seems to stand for a missing state in a log's column of words."""
    named = set(states.cells) - _PLACEHOLDERS - {""}
    are_words = all(any(map(str.isalnum, name)) for name in named)
    return _PLACEHOLDERS if len(named) > 1 and are_words and reading.missing != "keep" else set()


def spelled_one_way(column: Column, reading: Reading, kind: str = "state") -> Column:
    """Merge or ask about names that differ only in case or in a last dot."""
    if reading.case == "keep":
        return column
    keys = list(map(folded, column.cells))
    if len(set(keys)) == len(keys):
        return column
    names = list(column.cells)
    usual: dict[str, str] = {}
    for cell in np.argsort(-np.bincount(column.ids, minlength=len(keys)), kind="stable").tolist():
        name = column.cells[cell]
        first = usual.setdefault(keys[cell], name) if keys[cell] else name
        # Short names are told apart by case on purpose, as the genotypes AA, Aa and aa are.
        is_meant = len(name) <= 2 and first.casefold() == name.casefold()
        if reading.case == "fold":
            names[cell] = first
        elif first != name and not is_meant:
            reading.ask(
                f"{first!r} and {name!r} may be one {kind} spelled two ways. Pass "
                f"{option('case', 'fold')} to merge such names, or {option('case', 'keep')} "
                "to tell them apart"
            )
            break
    return column.renamed(names)


def mostly_single(column: Column) -> bool:
    """Whether nearly every state occurs once, which suggests that the wrong column was read."""
    singles = int(np.count_nonzero(np.bincount(column.ids) == 1))
    return len(column.ids) >= 20 and singles > 0.9 * len(column.ids)


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def words(name: str) -> list[str]:
    """Split a column's name, such as userId or "Time (UTC)", into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def exact_columns(header: Sequence[str], names: str) -> list[int]:
    """Return the columns that have one of these names, whatever its case and its spaces."""
    return [column for column, name in enumerate(header) if "".join(words(name)) in names.split()]


def best_columns(header: Sequence[str], *ranks: str) -> list[int]:
    """Return the columns named by the first rank of words to name any, whole names first."""
    for rank in ranks:
        partly = [i for i, name in enumerate(header) if set(words(name)) & set(rank.split())]
        if found := exact_columns(header, rank) or partly:
            return found
    return []


def without(header: Sequence[str], taken: Iterable[int]) -> list[str]:
    """Blank out the names of columns that already have a role."""
    gone = set(taken)
    return ["" if column in gone else name for column, name in enumerate(header)]


def is_number(cell: str) -> bool:
    return _readings(cell) != (None, None)


def typed_number(text: str) -> float | None:
    """Return the value of 0.25, 1/4 or 25%. With no file to settle it, a comma is refused."""
    return None if "," in text else _readings(text.strip())[0]


def read_numbers(column: Column | Field, reading: Reading) -> Float64s:
    """Return the value in each row: of 0.25, 0,25, 1/4, 25%, 1,200 or 1 200."""
    if isinstance(column, Field):
        if (typed := column.numbers()) is not None and not np.isnan(typed).any():
            return typed
        column = column.text()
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
    values = [min(value for value in both if value is not None) for both in readings]
    if mark is None and max(values) <= 1:  # probabilities, so 1.000 is not a thousand
        return np.array(values)[column.ids]
    for index, (point, comma) in enumerate(readings):
        if point is None or comma is None or point == comma:
            continue
        if mark is None and reading.delimiter != ",":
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
