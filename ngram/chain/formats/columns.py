"""What every reader shares.

`Reading` holds the options of one call, and collects the questions that an ambiguous file raises.
A table's column arrives as a `Field`, in Arrow, and becomes a `Column` of text or an array of
numbers. The functions at the end parse single names and numbers.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import chain, count, pairwise
from typing import Any, NamedTuple, Self, TypeAlias, TypedDict

import numpy as np

from ngram.chain.fitting import factorize
from ngram.errors import NgramError, one_of, option
from ngram.io.files import StrPath, display_name
from ngram.io.tables import Rows
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s

TableSource: TypeAlias = StrPath | Any
"""A path, or a DataFrame of pandas, Polars or PyArrow."""
Duration = str | float | timedelta
NONE = "none"  # as an option's value: there is no such column, or no gap
# What a workbook's cell is read as, if its formula was never worked out.
UNCOMPUTED = "#FORMULA with no saved value"
# How R, pandas, databases and spreadsheets write a missing value.
_MISSING = {"NA", "N/A", "n/a", "<NA>", "nan", "NaN", "NaT", "None", "null", "NULL", "\\N"}
_MISSING |= {"N/a", "n.a.", "N.A.", "NAN", "-nan", "Null", "(null)", "<null>", "(blank)"}
_MISSING |= {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}
_MISSING |= {"#NA", "#NV", "#N/D", "#N/B", "#Н/Д"}
_CHOICES = {
    "dates": ("dmy", "mdy", "ymd"),
    "missing": ("skip", "cut", "keep"),
    "case": ("keep", "fold"),
    "decimal": (".", ","),
    "rows": ("from", "to"),
    "totals": ("skip", "keep"),
}
# Numbers as people write them, such as 1,200.5, 1/4 or 25%, and as programs do.
_NUMBER = r"(?:(?:[1-9]\d{0,2}(?:[, '’]\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_CELL = re.compile(rf"([-+]?{_NUMBER})(?: ?/ ?({_NUMBER}))?( ?%)?")
_SWAP = str.maketrans(".,", ",.")
_GROUPING = str.maketrans("", "", ", '’")
_PLAIN = re.compile(r"(?:\d+|0\.\d+|\d+\.\d{4,})(?:e[-+]\d+)?", re.ASCII)  # has only one reading
_NOT_PLAIN = re.compile(r"[^-+.0-9eE\n]")
_MAY_BE_GROUPED = re.compile(r"\n[-+]?[1-9]\d{0,2}\.\d{3}\n")


class _FileOptions(TypedDict, total=False):
    missing: str | None
    case: str | None
    decimal: str | None
    comment: str | None
    encoding: str | None
    sheet: str | None


class ChainOptions(_FileOptions, total=False):
    counts: bool | None
    columns: str | None
    rows: str | None


class _LogOptions(_FileOptions, total=False):
    id: str | None
    time: str | None
    state: str | None
    gap: Duration | None
    dates: str | None
    time_format: str | None
    zones: str | None
    separator: str | None
    totals: str | None


class SequenceOptions(_LogOptions, total=False):
    weight: str | None
    every: Duration | None


class JourneyOptions(_LogOptions, total=False):
    path: str | None
    conversions: str | None
    value: str | None
    nulls: str | None


class Reading:
    """Has each option as an attribute. Its `with` block puts the source's name before any error.

    A reader that meets an ambiguity calls `ask` and goes on with a guess. The block then ends
    in one error that names every option needed.
    """

    def __init__(self, source: TableSource, options: Mapping[str, Any], known: Any) -> None:
        if unknown := sorted(set(options) - known.__optional_keys__):
            names = ", ".join(sorted(known.__optional_keys__))
            raise TypeError(f"there is no option {unknown[0]!r}; they are {names}")
        self.source, self.options = source, dict(options)
        is_file = isinstance(source, str | os.PathLike)
        self.name = display_name(source) if is_file else "the DataFrame"
        self.questions: list[str] = []
        self.delimiter = ","  # between the table's cells; it hints at the decimal mark
        self.blanks = {"", UNCOMPUTED, *(() if self.missing == "keep" else _MISSING)}
        for name, choices in _CHOICES.items():
            if options.get(name) is not None:
                one_of(name, options[name], choices)

    def __getattr__(self, name: str) -> Any:
        return self.options.get(name)

    def ask(self, question: str) -> None:
        if question not in self.questions:
            self.questions.append(question)

    def stop_if_asked(self) -> None:
        """Give up here if there are questions, because what follows depends on the answers."""
        if self.questions:
            raise NgramError(self.questions[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and not isinstance(error, NgramError):
            return
        # Reading went on with a guessed answer, which may have caused the error. So ask first.
        if message := ". Also, ".join(self.questions or ([error.template] if error else [])):
            is_named = re.match(f"{re.escape(self.name)} (is|has|cannot) ", message)
            raise NgramError(message if is_named else f"{self.name}: {message}") from None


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

    @staticmethod
    def of_rows(rows: Rows) -> "Column":
        """Return all the cells, row after row."""
        lines = np.repeat(rows.lines, list(map(len, rows.cells)))
        return Column.of(chain.from_iterable(rows.cells), lines)

    def renamed(self, cells: list[str]) -> "Column":
        """Put a new text in place of each of `self.cells`. Those that become equal are merged."""
        if cells == self.cells:
            return self
        merged = Column.of(cells, self.lines)
        return merged._replace(ids=merged.ids[self.ids])

    def take(self, rows: Flags | Int64s) -> "Column":
        kept, ids = factorize(self.ids[rows])
        return Column([self.cells[cell] for cell in kept.tolist()], ids, self.lines[rows])

    def holds(self, cells: set[str]) -> Flags:
        """Mark the rows that hold one of these cells."""
        return np.fromiter(map(cells.__contains__, self.cells), np.bool_)[self.ids]

    def at(self, row: int) -> str:
        return self.cells[int(self.ids[row])]

    def line_of(self, cell: str) -> int:
        """Return the first line that holds the cell."""
        return int(self.lines[self.ids == self.cells.index(cell)].min())

    def runs(self, firsts: Flags) -> list[list[str]]:
        """Split the cells into lists. A new list begins at each row that `firsts` marks."""
        cells = np.array(self.cells, object)[self.ids].tolist()
        return [cells[i:j] for i, j in pairwise([*np.flatnonzero(firsts).tolist(), len(cells)])]

    def is_mostly_single(self) -> bool:
        """Whether nearly every cell occurs once, which suggests that these are not the states."""
        return int(np.sum(np.bincount(self.ids) == 1)) > 0.9 * len(self.ids) >= 18

    def spelled_one_way(self, reading: Reading, kind: str = "state") -> "Column":
        """Merge or ask about names that differ only in case or in a last dot."""
        keys = list(map(name_key, self.cells))
        if reading.case == "keep" or len(set(keys)) == len(keys):
            return self
        names, uses = list(self.cells), np.bincount(self.ids, minlength=len(keys))
        usual: dict[str, str] = {}
        for cell in np.argsort(-uses, kind="stable").tolist():
            name = self.cells[cell]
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
        return self.renamed(names)

    def numbers(self, reading: Reading) -> Float64s:
        """Return the value in each row: of 0.25, 0,25, 1/4, 25%, 1,200 or 1 200."""
        if (plain := plain_numbers(self.cells)) is not None:
            return plain[self.ids]
        points, commas = np.array(list(map(_both_values, self.cells)), np.float64).T  # None is NaN
        values = np.fmin(points, commas)
        if np.isnan(values).any():
            cell = self.cells[np.isnan(values).argmax()]
            fault = f"line {self.line_of(cell)} holds {cell!r}"
            raise NgramError(f"{fault}; put a number there, such as 0.25, 1/4 or 25%")
        marks = "," * bool(np.isnan(points).any()) + "." * bool(np.isnan(commas).any())
        mark, doubtful = reading.decimal or marks, np.abs(points - commas) > 0
        if len(mark) != 1 and values.max() <= 1:  # probabilities, so 1.000 is not a thousand
            return np.asarray(values[self.ids])
        if len(mark) != 1 and reading.delimiter != "," and doubtful.any():
            cell, point, comma = (each[doubtful.argmax()] for each in (self.cells, points, commas))
            reading.ask(
                f"line {self.line_of(cell)} holds {cell!r}, which may be {point:g} or {comma:g}. "
                f"Name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}"
            )
        return np.asarray(np.where(doubtful, commas if mark == "," else points, values)[self.ids])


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
        ids = np.asarray(np.from_dlpack(encoded.indices), np.int32)
        column = Column(values.to_pylist(), ids, self.lines)
        is_plain = set(map(type, column.cells)) == {str} and all(map(str.isascii, column.cells))
        return column.renamed(list(map(str.strip if is_plain else as_text, column.cells)))

    def alternating(self, other: "Field") -> "Field":
        """Return the first cell of each, then the second of each, and so on."""
        import pyarrow

        arrays, size = [self.array, other.array], len(self.array)
        if self.array.type != other.array.type:
            texts = self.text(), other.text()
            arrays = [pyarrow.array(each.cells).take(each.ids) for each in texts]
        order = pyarrow.py_buffer(np.arange(2 * size, dtype=np.int64).reshape(2, -1).T.ravel())
        places = pyarrow.Array.from_buffers(pyarrow.int64(), 2 * size, [None, order])
        return Field(pyarrow.concat_arrays(arrays).take(places), np.repeat(self.lines, 2))

    def typed(self) -> Float64s | None:
        """Return the values if the column has a numeric type. A null is NaN."""
        from pyarrow import types

        tests = types.is_integer, types.is_float64, types.is_decimal, types.is_boolean
        if not any(test(self.array.type) for test in tests):
            return None
        return np.array(self.array.cast("float64", safe=False).to_numpy(zero_copy_only=False))

    def numbers(self, reading: Reading) -> Float64s:
        typed = self.typed()
        return self.text().numbers(reading) if typed is None or np.isnan(typed).any() else typed

    def take(self, rows: Flags) -> "Field":
        return self if rows.all() else Field(self.array.filter(rows), self.lines[rows])


def as_text(value: object) -> str:
    """Write a cell as a CSV file would. A whole number has no decimal point."""
    if type(value) is not str:
        is_whole = isinstance(value, float) and value.is_integer()
        value = "" if value is None else f"{value:.0f}" if is_whole else str(value)
    return unicodedata.normalize("NFC", value).strip()


def joined(columns: Sequence[Column]) -> Column:
    """Make one column of several, with a space between their cells."""
    left, *rest = columns
    for right in rest:
        pairs, ids = factorize(left.ids.astype(np.int64) * len(right.cells) + right.ids)
        firsts, seconds = (part.tolist() for part in np.divmod(pairs, len(right.cells)))
        cells = [f"{left.cells[i]} {right.cells[j]}" for i, j in zip(firsts, seconds, strict=True)]
        left = Column(cells, ids, left.lines)
    return left


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def words(name: str) -> list[str]:
    """Split a column's name, such as userId or "Time (UTC)", into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_number(cell: str) -> bool:
    return _both_values(cell) != (None, None)


def typed_number(text: str) -> float | None:
    """Return the value of 0.25, 1/4 or 25%. A comma is ambiguous, so it gives None."""
    return None if "," in text else _both_values(text.strip())[0]


def plain_numbers(cells: list[str]) -> Float64s | None:
    """Parse all cells in one fast call, if each is a plain number and none is like 1.200."""
    text = "\n".join(["", *cells, ""])
    if _NOT_PLAIN.search(text) or ("." in text and _MAY_BE_GROUPED.search(text)):
        return None
    try:
        return np.array(cells, np.float64)
    except ValueError:
        return None


def _both_values(cell: str) -> tuple[float | None, float | None]:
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
