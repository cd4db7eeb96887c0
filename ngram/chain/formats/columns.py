"""A column of a table, and how the states in it are spelled."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ngram.chain.formats.reading import Reading
from ngram.chain.numbering import ranked
from ngram.errors import option
from ngram.runtime.arrays import Flags, Int32s, Int64s

# How R, pandas, databases and spreadsheets write a missing value.
_MISSING = {"NA", "N/A", "n/a", "<NA>", "nan", "NaN", "NaT", "None", "null", "NULL", "\\N"}
_MISSING |= {"N/a", "n.a.", "N.A.", "NAN", "-nan", "Null", "(null)", "<null>", "(blank)"}
_MISSING |= {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}
_MISSING |= {"#NA", "#NV", "#N/D", "#N/B", "#Н/Д"}
# These are states among other symbols, and gaps among words: SAS and Stata write a dot.
_PLACEHOLDERS = {".", "-", "–", "—", "--", "?", "na"}


class Column(NamedTuple):
    """Row i holds `cells[ids[i]]`. Each cell is listed once, so that it is parsed only once."""

    cells: list[str]
    ids: Int32s
    lines: Int64s
    """The line of the file that each row is on."""

    @staticmethod
    def of(cells: Iterable[str], lines: Sequence[int] | Int64s) -> "Column":
        numbers = cell_numbers()
        ids = np.fromiter(map(numbers.__getitem__, cells), np.int32)
        return Column(list(numbers), ids, np.asarray(lines, np.int64))

    @staticmethod
    def of_arrow(array: Any, lines: Int64s) -> "Column":
        """Take a PyArrow array of text with no nulls."""
        encoded = array.dictionary_encode()
        if hasattr(encoded, "chunks"):  # these share one dictionary
            encoded = encoded.combine_chunks()
        ids = np.asarray(np.from_dlpack(encoded.indices), np.int32)
        return Column(encoded.dictionary.to_pylist(), ids, lines)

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


def cell_numbers() -> defaultdict[str, int]:
    """Return a mapping that gives each new key the next number."""
    return defaultdict(count().__next__)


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
    return {""} if reading.missing == "keep" else {"", *_MISSING}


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


def best_columns(header: Sequence[str], *ranks: str) -> list[int]:
    """Return the columns named by the first rank of words to name any, whole names first."""
    named = [words(name) for name in header]
    for rank in map(str.split, ranks):
        whole = [column for column, name in enumerate(named) if "".join(name) in rank]
        partly = [column for column, name in enumerate(named) if set(name) & set(rank)]
        if whole or partly:
            return whole or partly
    return []


def without(header: Sequence[str], taken: Iterable[int]) -> list[str]:
    """Blank out the names of columns that already have a role."""
    gone = set(taken)
    return ["" if column in gone else name for column, name in enumerate(header)]
