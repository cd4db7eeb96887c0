"""Reading a whole chain: a saved one, a list of `edges`, or a table laid out as a matrix."""

import logging
import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ngram.chain import building
from ngram.chain.building import Parts
from ngram.chain.formats import edges
from ngram.chain.formats.columns import (
    UNCOMPUTED,
    are_row_numbers,
    best_columns,
    flattened,
    folded,
    is_number,
    read_numbers,
)
from ngram.chain.formats.edges import FROM_WORDS, TO_WORDS
from ngram.chain.formats.events import TIME_WORDS
from ngram.chain.formats.exports import INITIAL, loads, unguarded
from ngram.chain.formats.lines import TOTALS
from ngram.chain.formats.reading import ChainOptions, Reading, TableSource
from ngram.chain.formats.sheets import HEAD, Sheet, Table, TextSheet, squared
from ngram.chain.formats.sources import open_source
from ngram.chain.states import listed
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE
from ngram.runtime.arrays import Float64s

_NOTHING = {"", "-", "–", "—", "."}  # how a matrix may show a zero
_R_COLUMN = re.compile(r"[VX]\d+")
_NO_STATES = {*TOTALS, "id", "year", "date", "n", "count"}  # as columns that have no row
_STARTS = {"start", "(start)", "begin", "entry", "entrance"}  # as rows that have no column


def read_chain(path: TableSource, options: ChainOptions) -> Parts:
    with Reading(path, options, ChainOptions) as reading:
        source = open_source(reading)
        if isinstance(source, Sheet):
            return _read_table(source, reading)
        if source.lstrip().startswith("{"):
            return loads(source)
        if source.lstrip().startswith("[,1]"):  # as R prints it
            source = re.sub(r"\[(\d+),\]", r"\1", re.sub(r"\[,(\d+)\]", r"V\1", source))
        return _read_table(TextSheet(source, reading), reading)


def _read_table(sheet: Sheet, reading: Reading) -> Parts:
    # Only a matrix is held whole, and it is about as wide as it is long.
    may_be_square = 2 * max(map(len, sheet.head)) > HEAD
    rows, lines = (
        sheet.rows() if may_be_square and len(sheet.head) == HEAD else (sheet.head, sheet.lines)
    )
    rows, used = squared(rows, lines)
    grid = Grid(rows, lines)
    labels = None if reading.columns else find_labels(rows)
    header = edges.find_edge_header(sheet, reading)
    if labels and (labels.matched > 1 or header is None):
        return labelled_matrix(grid, labels, reading)
    if header is not None:
        return edges.named_edges(Table(sheet, header), reading)

    first = next((row for row, cells in enumerate(rows) if _is_amount(cells[-1])), None)
    if rows[0] == ["0", "1", "2"] and rows[1:] and not any(map(is_number, rows[1][:2])):
        first = 1  # as pandas heads columns that have no names
    above = rows[first - 1] if first and all(rows[first - 1]) else []
    if first is not None and not best_columns(above, *TIME_WORDS):
        if parts := unlabelled_matrix(grid, first, reading):
            return parts
        is_edge = len(used) == 3 and (is_number(rows[first][0]) or not is_number(rows[first][1]))
        if is_edge and above:
            raise NgramError(
                f"cannot tell which of {listed(above)} is from, which to and which the weight. "
                f"Name them in that order, as in {option('columns', ','.join(above))}"
            )
        if is_edge:
            names = ["column" if column in used else "" for column in range(used[-1] + 1)]
            return edges.read_edges(Table(sheet, first, names), used, reading)
    raise NgramError(
        "found neither a matrix whose rows and columns have the same names nor an edge list with "
        f"the columns from, to and probability or count; {option('columns')} names other ones. "
        "Sequences or an event log must be read for `fit`"
    )


class Grid(NamedTuple):
    """Rows of one width, and each row's line."""

    rows: list[list[str]]
    lines: Sequence[int]


class Labels(NamedTuple):
    """Where a matrix has its names, and how many of them label both a row and a column."""

    matched: int
    header: int
    column: int
    names: list[str]


def _is_amount(cell: str) -> bool:
    """A formula with no value must not make its row or its column pass for a note."""
    return is_number(cell) or cell == UNCOMPUTED


def find_labels(rows: list[list[str]]) -> Labels | None:
    width, found = len(rows[0]), []
    if width < 2 or len(rows) > width + 2 * PREAMBLE:
        return None
    for header, names in enumerate(rows[:PREAMBLE]):
        body = rows[header + 1 :]
        if not names[-1] and names[0] in (row[0] for row in body):
            names = ["", *names[:-1]]  # R writes no cell for the corner
        for side in sorted({0, 1, width - 2, width - 1}):
            known = {folded(row[side]) for row in body} - {""}
            matched = sum(
                folded(name) in known and any(_is_amount(row[column]) for row in body)
                for column, name in enumerate(names)
                if column != side
            )
            if matched and not is_number(names[side]):
                found.append(Labels(matched, header, side, names))
    return max(found, key=lambda labels: labels.matched, default=None)


def labelled_matrix(grid: Grid, labels: Labels, reading: Reading) -> Parts:
    body = Grid(grid.rows[labels.header + 1 :], grid.lines[labels.header + 1 :])
    columns = _state_columns(body, labels)
    rows = _state_rows(body, labels.column, columns)
    order = [name for name in rows if name != INITIAL]
    rowless = [name for name in columns if name not in rows]
    places = [columns.get(name) for name in order + rowless]
    cells = [["" if i is None else body.rows[row][i] for i in places] for row in rows.values()]
    values = _values(Grid(cells, [body.lines[r] for r in rows.values()]), reading)
    is_start = np.array([name == INITIAL for name in rows])
    names = [body.rows[rows[name]][labels.column] for name in order] + rowless
    kept = np.arange(len(names)) != _margin(names, values[~is_start], len(order), reading)
    initial = values[is_start][0, kept] if is_start.any() else None
    weights = values[~is_start][np.ix_(kept[: len(order)], kept)]
    names = list(map(unguarded, compress(names, kept)))
    return _chain(weights, names, initial, labels.names[labels.column], reading)


def _state_columns(body: Grid, labels: Labels) -> dict[str, int]:
    """Return each state's column. Totals and notes are passed over."""
    row_names = {folded(row[labels.column]) for row in body.rows}
    found = []
    for column, name in enumerate(labels.names):
        lines = compress(body.lines, (_is_amount(row[column]) for row in body.rows))
        if column == labels.column:
            continue
        if name and folded(name) in row_names:
            found.append(column)
        elif (line := next(lines, None)) and not name:
            raise NgramError(f"line {line} has a number in a column with no name; name it")
        elif line and folded(name) not in _NO_STATES:
            found.append(column)
    building.named_states([labels.names[column] for column in found])  # refuses a repeat
    return {labels.names[column]: column for column in found}


def _state_rows(body: Grid, side: int, columns: dict[str, int]) -> dict[str, int]:
    """Return the row of each column's name, which may be in another case, and of `INITIAL`."""
    loose = {"initial": INITIAL, INITIAL: INITIAL} | {folded(name): name for name in columns}
    found: dict[str, int] = {}
    for index, (row, line) in enumerate(zip(body.rows, body.lines, strict=True)):
        label = row[side]
        name = label if label in columns else loose.get(folded(label), "")
        if not name and folded(label) in _STARTS:
            name = label
        if name in found:
            raise NgramError(f"line {line} is a second row for {label!r}; remove one")
        if name:
            found[name] = index
        elif folded(label) not in TOTALS and any(_is_amount(row[i]) for i in columns.values()):
            raise NgramError(
                f"line {line} is a row for {label!r}, which has no column; the columns are "
                f"{listed(list(columns))}. Make the names match or, if nothing leads there, add "
                "a column of zeros"
            )
    return found


def _margin(names: list[str], values: Float64s, rows: int, reading: Reading) -> int | None:
    """Return the column that is no state, because it holds the sum of the others."""
    sums = values.sum(axis=1)
    if len(names) <= 2 or np.allclose(sums, 1, 0.02):
        return None
    if not reading.counts and np.allclose(sums, 100, 0.02):
        return None
    for index, name in enumerate(names):
        if folded(name) in TOTALS or index >= rows:
            is_sum = np.isclose(2 * values[:, index], sums, 0.02) | (np.arange(rows) == index)
            if is_sum.all():
                return index
    return None


def unlabelled_matrix(grid: Grid, first: int, reading: Reading) -> Parts | None:
    """Read the numbers from row `first` on, with names on one side or none, if they are square."""
    width, rows, lines = len(grid.rows[0]), grid.rows[first:], grid.lines[first:]
    above = grid.rows[first - 1] if first else []
    if not all(_is_amount(cell) or cell in _NOTHING for row in rows for cell in set(row[1:])):
        return None
    side = [row[0] for row in rows]
    worded = [not (_is_amount(cell) or cell in _NOTHING) for cell in side]
    headings = [name for name in above if name]
    is_settled = len(rows) == width - 1
    if len(rows) == len(headings) == width - 1 and all(map(_R_COLUMN.fullmatch, headings)):
        names = side
    elif len(rows) == len(headings) == width - 1 and are_row_numbers(side):
        names = headings
    elif len(rows) == width - 1 and all(worded) and not any(above[1:]):
        names = side
    elif len(rows) == width + 1 and not any(worded) and len(headings) < width:
        names, rows, lines = rows[0], rows[1:], lines[1:]
    elif len(rows) == width and not any(worded):
        names = headings if len(headings) == width else [str(number) for number in range(width)]
        is_settled = all(map(_R_COLUMN.fullmatch, names))
    else:
        return None
    values = _values(Grid([row[-len(names) :] for row in rows], lines), reading)
    if width == 3 and not is_settled and not _is_matrix(values, grid.rows[first:], reading):
        return None
    return _chain(values, names, None, "", reading)


def _is_matrix(values: Float64s, rows: list[list[str]], reading: Reading) -> bool:
    """Tell a 3 x 3 matrix, perhaps under numbers for names, from edges between numbered states."""
    sums = values.sum(axis=1)
    if np.any(values[:, :2] % 1) or np.allclose(sums, 1) or np.allclose(sums, 100):
        return True
    if np.any(values % 1) and not reading.counts:
        return False
    if len(rows) == 4:
        as_matrix = bool(reading.counts) and are_row_numbers(rows[0])
        as_edges = True
    else:
        as_matrix, as_edges = bool(reading.counts), len(np.unique(values[:, :2])) <= 3
    if as_matrix == as_edges:
        raise NgramError(
            "these numbers may be a matrix of counts or a list of edges. For a matrix, name its "
            f"rows and columns and pass {option('counts', True)}; for edges, add the header "
            "from,to,count"
        )
    return as_matrix


def _values(grid: Grid, reading: Reading) -> Float64s:
    cells = flattened(grid.rows, grid.lines)
    cells = cells.renamed(["0" if cell in _NOTHING else cell for cell in cells.cells])
    return read_numbers(cells, reading).reshape(len(grid.rows), -1)


def _chain(
    values: Float64s, names: list[str], initial: Float64s | None, corner: str, reading: Reading
) -> Parts:
    """`values` may lack the last rows, whose states then absorb."""
    if _rows_are_targets(values, corner, reading):
        if len(values) < len(names):
            raise NgramError(f"{names[-1]!r} has a column but no row; add the row")
        values = values.T
    counts = bool(reading.counts)
    absorbing = np.arange(len(names)) >= len(values)
    weights = csr_array(np.pad(values, ((0, len(names) - len(values)), (0, 0))))
    states = building.named_states(names)
    if not counts:
        weights, initial = building.from_percent(weights, initial)
    parts = building.from_weights(
        weights, states, initial, counts=counts, terminal=counts, absorbing=absorbing
    )
    if absorbing.any():
        rowless = listed(names[len(values) :])
        notify(f"Took the states with no row for absorbing: {rowless}.", logging.WARNING)
    return parts


def _rows_are_targets(values: Float64s, corner: str, reading: Reading) -> bool:
    """The sums of probabilities show which way a matrix runs; for counts, only its corner can."""
    if reading.rows:
        return reading.rows == "to"
    side, *top = re.split(r"[\\/]", corner)
    if not best_columns([side], TO_WORDS[0] + " next") or best_columns([side], *FROM_WORDS):
        return False
    if not reading.counts:
        by_row, by_column = (building.are_whole(values.sum(axis=axis)) for axis in (1, 0))
        if by_row != by_column:
            return by_column
    if top and "\\" in corner:
        return True
    reading.ask(
        f"the corner says {corner!r}. If each row is where steps go, pass {option('rows', 'to')}; "
        f"if it is where they come from, {option('rows', 'from')}"
    )
    return False
