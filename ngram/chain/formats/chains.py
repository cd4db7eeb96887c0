"""Reading a whole chain from a file or a DataFrame, into `Parts`.

A saved chain goes to `exports`. Any other table is tried as a matrix with names on both sides, as
an edge list with a header, as a matrix with fewer names, and last as an edge list with no header.
"""

import logging
import re
from itertools import compress, zip_longest
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ngram.chain import building
from ngram.chain.building import Parts
from ngram.chain.formats import sheets
from ngram.chain.formats.columns import (
    UNCOMPUTED,
    ChainOptions,
    Column,
    Reading,
    TableSource,
    is_number,
    name_key,
    words,
)
from ngram.chain.formats.events import ID_WORDS, STAMP_WORDS, UNITS
from ngram.chain.formats.exports import INITIAL, loads, unguarded
from ngram.chain.formats.sequences import TOTALS
from ngram.chain.formats.sheets import HEAD, Sheet, Table, columns_named, find_names, without
from ngram.chain.states import listed
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE, Rows
from ngram.runtime.arrays import Float64s

_FROM = "from source src origin", "prev previous before start old referrer referer"
_TO = "to target dst dest destination", "next after end new tomorrow"
_NOW = "current curr today", "state"  # from beside a `next`, and to beside a `previous`
_PROBABILITY = "probability prob p chance percent percentage pct share transitionprobability"
_COUNT = "count counts cnt n freq frequency transitions transitioncount"
_AMOUNT = "weight value total views visits clicks trips moves users sessions customers flow"
_NO_WEIGHT = f"{ID_WORDS} {STAMP_WORDS} {UNITS}".split()
_NUMBER = {"no", "nr", "num", "number"}
_NOTHING = {"", "-", "–", "—", "."}  # how a matrix may show a zero
_R_COLUMN = re.compile(r"[VX]\d+")
_NO_STATES = {*TOTALS, "id", "year", "date", "n", "count"}  # such a column with no row is skipped
_STARTS = {"start", "(start)", "begin", "entry", "entrance"}  # such a row needs no column


def read_chain(path: TableSource, options: ChainOptions) -> Parts:
    with Reading(path, options, ChainOptions) as reading:
        source = sheets.open_source(reading)
        if isinstance(source, Sheet):
            return _read_table(source, reading)
        if source.lstrip().startswith("{"):
            return loads(source)
        if source.lstrip().startswith("[,1]"):  # as R prints it
            source = re.sub(r"\[(\d+),\]", r"\1", re.sub(r"\[,(\d+)\]", r"V\1", source))
        return _read_table(sheets.TextSheet(source, reading), reading)


def _read_table(sheet: Sheet, reading: Reading) -> Parts:
    # Only a matrix is held whole, and it is about as wide as it is long.
    may_be_square = 2 * max(map(len, sheet.head)) > HEAD == len(sheet.head)
    rows, lines, _ = sheet.rows() if may_be_square else Rows(sheet.head, sheet.lines)
    widths = np.array(list(map(len, rows)))
    if widths.max() * len(widths) > 1_000_000 + 10 * widths.sum():  # too vast to pad
        raise NgramError(f"line {lines[int(widths.argmax())]} has far too many cells; mend it")
    columns = list(zip_longest(*rows, fillvalue=""))
    used = [index for index, cells in enumerate(columns) if any(cells)]
    rows = list(map(list, zip(*(columns[index] for index in used), strict=True)))
    grid, labels = Rows(rows, lines), None if reading.columns else _find_labels(rows)
    table = None if labels and labels.matched > 1 else _find_edges(sheet, reading)
    if table:
        return _read_edges(table, _edge_columns(table, reading), reading)
    if labels:
        return _labelled_matrix(grid, labels, reading)

    first = next((row for row, cells in enumerate(rows) if _is_amount(cells[-1])), None)
    if rows[0] == ["0", "1", "2"] and rows[1:] and not any(map(is_number, rows[1][:2])):
        first = 1  # as pandas heads columns that have no names
    above = rows[first - 1] if first and all(rows[first - 1]) else []
    if first is not None and not columns_named(above, STAMP_WORDS, UNITS):
        if parts := _unlabelled_matrix(grid, first, reading):
            return parts
        is_edge = len(used) == 3 and (is_number(rows[first][0]) or not is_number(rows[first][1]))
        if is_edge and above:
            raise NgramError(
                f"cannot tell which of {listed(above)} is from, which to and which the weight. "
                f"Name them in that order, as in {option('columns', ','.join(above))}"
            )
        if is_edge:
            names = ["column" if column in used else "" for column in range(used[-1] + 1)]
            return _read_edges(Table(sheet, first, names), used, reading)
    raise NgramError(
        "found neither a matrix whose rows and columns have the same names nor an edge list with "
        f"the columns from, to and probability or count; {option('columns')} names other ones. "
        "Sequences or an event log must be read for `fit`"
    )


class _Labels(NamedTuple):
    """Where a matrix has its names, and how many of them label both a row and a column."""

    matched: int
    header: int
    column: int
    names: list[str]


def _is_amount(cell: str) -> bool:
    """Whether a cell is a number. A formula with no value counts, so that it is reported later."""
    return is_number(cell) or cell == UNCOMPUTED


def _find_labels(rows: list[list[str]]) -> _Labels | None:
    width, found = len(rows[0]), []
    if width < 2 or len(rows) > width + 2 * PREAMBLE:
        return None
    for header, names in enumerate(rows[:PREAMBLE]):
        body = rows[header + 1 :]
        if not names[-1] and names[0] in (row[0] for row in body):
            names = ["", *names[:-1]]  # R writes no cell for the corner
        for side in sorted({0, 1, width - 2, width - 1}):
            known = {name_key(row[side]) for row in body} - {""}
            matched = sum(
                name_key(name) in known and any(_is_amount(row[column]) for row in body)
                for column, name in enumerate(names)
                if column != side
            )
            if matched and not is_number(names[side]):
                found.append(_Labels(matched, header, side, names))
    return max(found, key=lambda labels: labels.matched, default=None)


def _labelled_matrix(grid: Rows, labels: _Labels, reading: Reading) -> Parts:
    body = Rows(grid.cells[labels.header + 1 :], grid.lines[labels.header + 1 :])
    columns = _state_columns(body, labels)
    rows = _state_rows(body, labels.column, columns)
    order = [name for name in rows if name != INITIAL]
    rowless = [name for name in columns if name not in rows]
    places = [columns.get(name) for name in order + rowless]
    cells = [["" if i is None else body.cells[row][i] for i in places] for row in rows.values()]
    values = _values(Rows(cells, [body.lines[r] for r in rows.values()]), reading)
    is_start = np.array([name == INITIAL for name in rows])
    names = [body.cells[rows[name]][labels.column] for name in order] + rowless
    kept = np.arange(len(names)) != _totals_column(names, values[~is_start], len(order), reading)
    initial = values[is_start][0, kept] if is_start.any() else None
    weights = values[~is_start][np.ix_(kept[: len(order)], kept)]
    names = list(map(unguarded, compress(names, kept)))
    return _chain(weights, names, initial, labels.names[labels.column], reading)


def _state_columns(body: Rows, labels: _Labels) -> dict[str, int]:
    """Return each state's column. Totals and notes are passed over."""
    row_names = {name_key(row[labels.column]) for row in body.cells}
    found = []
    for column, name in enumerate(labels.names):
        lines = compress(body.lines, (_is_amount(row[column]) for row in body.cells))
        if column == labels.column:
            continue
        if name and name_key(name) in row_names:
            found.append(column)
        elif (line := next(lines, None)) and not name:
            raise NgramError(f"line {line} has a number in a column with no name; name it")
        elif line and name_key(name) not in _NO_STATES:
            found.append(column)
    building.named_states([labels.names[column] for column in found])  # refuses a repeat
    return {labels.names[column]: column for column in found}


def _state_rows(body: Rows, side: int, columns: dict[str, int]) -> dict[str, int]:
    """Return the row of each column's name, which may be in another case, and of `INITIAL`."""
    loose = {"initial": INITIAL, INITIAL: INITIAL} | {name_key(name): name for name in columns}
    found: dict[str, int] = {}
    for index, (row, line) in enumerate(zip(body.cells, body.lines, strict=True)):
        label = row[side]
        name = label if label in columns else loose.get(name_key(label), "")
        if not name and name_key(label) in _STARTS:
            name = label
        if name in found:
            raise NgramError(f"line {line} is a second row for {label!r}; remove one")
        if name:
            found[name] = index
        elif name_key(label) not in TOTALS and any(_is_amount(row[i]) for i in columns.values()):
            raise NgramError(
                f"line {line} is a row for {label!r}, which has no column; the columns are "
                f"{listed(list(columns))}. Make the names match or, if nothing leads there, add "
                "a column of zeros"
            )
    return found


def _totals_column(names: list[str], values: Float64s, rows: int, reading: Reading) -> int | None:
    """Return the column of totals, if one holds the sum of the others."""
    sums = values.sum(axis=1)
    if len(names) <= 2 or np.allclose(sums, 1, 0.02):
        return None
    if not reading.counts and np.allclose(sums, 100, 0.02):
        return None
    for index, name in enumerate(names):
        if name_key(name) in TOTALS or index >= rows:
            is_sum = np.isclose(2 * values[:, index], sums, 0.02) | (np.arange(rows) == index)
            if is_sum.all():
                return index
    return None


def _unlabelled_matrix(grid: Rows, first: int, reading: Reading) -> Parts | None:
    """Read the numbers from row `first` on, with names on one side or none, if they are square."""
    width, rows, lines = len(grid.cells[0]), grid.cells[first:], grid.lines[first:]
    above = grid.cells[first - 1] if first else []
    if not all(_is_amount(cell) or cell in _NOTHING for row in rows for cell in set(row[1:])):
        return None
    side = [row[0] for row in rows]
    worded = [not (_is_amount(cell) or cell in _NOTHING) for cell in side]
    headings = [name for name in above if name]
    is_settled = len(rows) == width - 1
    if len(rows) == len(headings) == width - 1 and all(map(_R_COLUMN.fullmatch, headings)):
        names = side
    elif len(rows) == len(headings) == width - 1 and _are_row_numbers(side):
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
    values = _values(Rows([row[-len(names) :] for row in rows], lines), reading)
    if width == 3 and not is_settled and not _is_matrix(values, grid.cells[first:], reading):
        return None
    return _chain(values, names, None, "", reading)


def _is_matrix(values: Float64s, rows: list[list[str]], reading: Reading) -> bool:
    """Whether three columns of numbers are a 3 x 3 matrix, and not edges of numbered states."""
    sums = values.sum(axis=1)
    if np.any(values[:, :2] % 1) or np.allclose(sums, 1) or np.allclose(sums, 100):
        return True
    if np.any(values % 1) and not reading.counts:
        return False
    if len(rows) == 4:
        as_matrix = bool(reading.counts) and _are_row_numbers(rows[0])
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


def _values(grid: Rows, reading: Reading) -> Float64s:
    cells = Column.of_rows(grid)
    cells = cells.renamed(["0" if cell in _NOTHING else cell for cell in cells.cells])
    return cells.numbers(reading).reshape(len(grid.cells), -1)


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
    """Whether the matrix is transposed, as a corner such as `to\\from` and the sums may show."""
    if reading.rows:
        return bool(reading.rows == "to")
    side, *top = re.split(r"[\\/]", corner)
    if not columns_named([side], _TO[0] + " next") or columns_named([side], *_FROM):
        return False
    if not reading.counts:
        by_row, by_column = (building.sum_to_one_or_100(values.sum(axis=axis)) for axis in (1, 0))
        if by_row != by_column:
            return by_column
    if top and "\\" in corner:
        return True
    reading.ask(
        f"the corner says {corner!r}. If each row is where steps go, pass {option('rows', 'to')}; "
        f"if it is where they come from, {option('rows', 'from')}"
    )
    return False


def _are_row_numbers(cells: list[str]) -> bool:
    """Whether the cells count up from 1 or from 0, as the row labels of R and pandas do."""
    return any(cells == [str(first + row) for row in range(len(cells))] for first in (0, 1))


def _find_edges(sheet: Sheet, reading: Reading) -> Table | None:
    def is_header(names: list[str], body: list[list[str]]) -> bool:
        if reading.columns:
            return all(found for _, found in find_names(names, reading.columns))
        if len(names) > 100 or not (ends := _ends(names, body)):
            return False
        # States may be called start and end too: in an edge, or above a matrix.
        recurs = any(names[end] in row for end in ends for row in sheet.head if row is not names)
        square = len(body) == len(names) and all(is_number(c) for row in body for c in row if c)
        plain = columns_named(names, _TO[0], _PROBABILITY, _COUNT, "weight value")
        return not (recurs and any(map(is_number, names))) and bool(plain or not square)

    return sheet.table(is_header) or (Table(sheet, 0) if reading.columns else None)


def _ends(names: list[str], body: list[list[str]]) -> list[int]:
    """Return the from and to columns. One known name is enough, as in next_page,page,count."""

    def cells(column: int) -> set[str]:
        return {row[column] for row in body if column < len(row)} - {""}

    # Columns such as start_time and end_date hold times, not the ends of an edge.
    names = ["" if columns_named([name], "time timestamp date") else name for name in names]
    targets = columns_named(names, *_TO)
    sources = columns_named(without(names, targets), *_FROM)
    if len(known := sources + targets) == 1:
        weights = columns_named(without(names, known), f"{_PROBABILITY} {_COUNT} {_AMOUNT}")
        rest, states = without(names, known + weights), cells(known[0])
        shared = [column for column, name in enumerate(rest) if name and states & cells(column)]
        now = [column for column in columns_named(rest, *_NOW) if targets or column in shared]
        other = now or (shared if states.isdisjoint(names) else [])
        sources, targets = sources or other, targets or other
    return sources + targets if len(sources) == len(targets) == 1 else []


def _edge_columns(table: Table, reading: Reading) -> list[int]:
    """Return from, to and any weight. Numbers are weights only under an exact name."""
    if reading.columns:
        columns = table.named(reading.columns)
        if len(set(columns)) != len(columns) or len(columns) not in (2, 3):
            raise NgramError(f"{option('columns')} must be FROM,TO or FROM,TO,WEIGHT")
        return columns
    ends = _ends(table.names, table.sample)
    names = [re.sub(r"(?i)^\W*(%|per cent)\W*$", "pct", n) for n in without(table.names, ends)]
    ranks = (_COUNT, _PROBABILITY) if reading.counts else (_PROBABILITY, _COUNT)
    found = columns_named(names, *ranks, exactly=True)
    numeric = [i for i, name in enumerate(names) if name and _may_be_weights(table, i)]
    # A sum of money or a weight in kilograms is known by the other words in its name.
    plain = {*_AMOUNT.split(), "num", "number", "of"}
    amounts = [i for i in numeric if words(names[i]) and set(words(names[i])) <= plain]
    if len(found) == 1 or (not found and len(amounts) == len(numeric) <= 1):
        return ends + (found or amounts)
    both, first = ",".join(table.names[end] for end in ends), table.names[(found or numeric)[0]]
    raise NgramError(
        f"cannot tell whether {table.listed(found or numeric)} holds the weights. Pass "
        f"{option('columns', f'{both},{first}')} if it does, or "
        f"{option('columns', both)} if each row is one step that was seen"
    )


def _may_be_weights(table: Table, column: int) -> bool:
    name, cells = words(table.names[column]), [row[column] for row in table.sample[:100]]
    if set(name) <= _NUMBER:  # "#" and "No." may number the rows or count the steps
        return any(map(is_number, cells)) and not (column == 0 and _are_row_numbers(cells))
    is_id_or_time = set(name) <= _NUMBER.union(_NO_WEIGHT) or name[-1] == "id"
    return any(map(is_number, cells)) and not is_id_or_time


def _read_edges(table: Table, columns: list[int], reading: Reading) -> Parts:
    """`columns` are from, to and any weight. With no weight, each row is one step."""
    counts, (sources, targets, *weights) = reading.counts, table.read(columns)
    ends = sources.alternating(targets).text()  # the states are in the order of first mention
    if counts is None and weights:  # the column's name may say what its numbers are
        name = [table.names[columns[2]].replace("%", " pct ")]
        is_chance, is_count = columns_named(name, _PROBABILITY), columns_named(name, _COUNT)
        counts = False if is_chance else True if is_count else None
    # Among probabilities, which must sum to 1, NA can only be a state.
    marks = {""} if counts is False else reading.blanks
    is_blank = ends.holds(marks)
    kept = ~(is_blank[0::2] | is_blank[1::2])
    # A first row with neither end is a line of units.
    lacking = np.flatnonzero(is_blank)[0 if ends.at(0) or ends.at(1) else 2 :]
    if len(lacking) and reading.missing not in ("skip", "cut"):
        mark = ends.at(lacking[0])
        raise NgramError(
            f"line {ends.lines[lacking[0]]} lacks a from or a to state. Pass "
            f"{option('missing', 'skip')} to leave out such rows"
            + (f" or, if {mark!r} is a state, {option('missing', 'keep')}" if mark else "")
        )
    if not kept.any():
        raise NgramError("there are no edges in it; export it again")
    values = weights[0].take(kept).numbers(reading) if weights else np.ones(kept.sum())

    is_start = ends.holds({INITIAL})[0::2][kept]
    if is_start.any() or not kept.all():
        rows = np.flatnonzero(kept)
        places = np.c_[2 * rows + is_start, 2 * rows + 1].ravel()  # a start has its target twice
        ends = Column.of(np.array(ends.cells, object)[ends.ids[places]], ends.lines[places])
    pairs = ends.ids.reshape(-1, 2)
    # Two spellings are two states if each has its own probabilities, or its own start.
    if reading.case or counts is not False or not np.isin(pairs, pairs[:, 0]).all():
        ends = ends.spelled_one_way(reading)
    if not (weights or reading.columns) and ends.is_mostly_single():
        reading.ask(
            f"nearly every state occurs only once, as {ends.at(0)[:40]!r} does, so the file seems "
            f"misread. Name the columns with {option('columns', 'FROM,TO')}"
        )
    reading.stop_if_asked()

    names, pairs = list(map(unguarded, ends.cells)), ends.ids.reshape(-1, 2)
    initial = None
    if is_start.any():
        starts, amounts = pairs[is_start, 0], values[is_start]
        if counts is False and len(set(starts.tolist())) < len(starts):
            raise NgramError(f"a state has two edges from {INITIAL}; remove one")
        initial = np.bincount(starts, amounts, len(names))
    edges = pairs[~is_start, 0], pairs[~is_start, 1], values[~is_start]
    states = building.named_states(names)
    return building.from_positions(edges, states, initial, counts, percent=True)
