"""A table -> a chain, whether it is laid out as a matrix or as a list of edges."""

import logging
import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ngram.chain import building
from ngram.chain.building import Parts
from ngram.chain.formats.events import TIME_WORDS
from ngram.chain.formats.exports import GUARDED, INITIAL
from ngram.chain.formats.numbers import is_number, read_numbers
from ngram.chain.formats.table import Table, best_columns, folded, spellings
from ngram.chain.states import listed
from ngram.errors import NgramError
from ngram.io.tables import PREAMBLE
from ngram.runtime.arrays import Float64s

_FROM = "from source src origin", "prev previous before start old referrer referer"
_TO = "to target dst dest destination", "next after end new tomorrow"
_NOW = "current curr today", "state"  # the end of an edge that the other column leaves
_PROBABILITY = "probability prob p chance percent share"
_COUNT = "count counts n freq frequency transitions"
_WEIGHT = "weight value"
_ANY_WEIGHT = f"{_PROBABILITY} {_COUNT} {_WEIGHT}"
_TOTALS = {"total", "totals", "sum", "row sum", "row total", "grand total", "all"}
_NOTHING = {"", "-", "–", "—", "."}  # how a matrix may show a zero
_WHOLE_PERCENT = re.compile(r"([2-9]|[1-9]\d+)([.,]\d*)?")  # too large for a probability


class _Layout(NamedTuple):
    """Where a matrix has its names, and how many of them label both a row and a column."""

    matched: int
    header: int
    labels: int
    names: list[str]


def read_weights(table: Table, counts: bool | None, case: str | None) -> Parts:
    rows = table.squared().rows
    layout = max(_layouts(rows), key=lambda layout: layout.matched, default=None)
    header = _edge_header(rows)
    if layout and (layout.matched > 1 or header is None):
        return _labelled_matrix(table, layout, bool(counts))
    if header is not None:
        return _named_edges(table, *header, counts, case)
    return _unnamed(table, counts, case)


def _layouts(rows: list[list[str]]) -> list[_Layout]:
    width, found = len(rows[0]), []
    if width < 2 or len(rows) > width + 2 * PREAMBLE:
        return []
    for header, names in enumerate(rows[:PREAMBLE]):
        body = rows[header + 1 :]
        if not names[-1] and names[0] in (row[0] for row in body):
            names = ["", *names[:-1]]  # R writes no cell for the corner
        for labels in sorted({0, 1, width - 2, width - 1}):
            known = {folded(row[labels]) for row in body} - {""}
            matched = sum(
                folded(name) in known and any(is_number(row[column]) for row in body)
                for column, name in enumerate(names)
                if column != labels
            )
            if matched and not is_number(names[labels]):
                found.append(_Layout(matched, header, labels, names))
    return found


def _labelled_matrix(table: Table, layout: _Layout, counts: bool) -> Parts:
    body, lines = table.below(layout.header)
    row_names = {folded(row[layout.labels]) for row in body}
    columns = []
    for column, name in enumerate(layout.names):
        numbered = [line for row, line in zip(body, lines, strict=True) if is_number(row[column])]
        if column == layout.labels:
            continue
        if name and folded(name) in row_names:
            columns.append(column)
        elif numbered and not name:
            raise NgramError(f"line {numbered[0]} has a number in a column with no name; name it")
        elif numbered and folded(name) not in _TOTALS:
            raise NgramError(
                f"{name!r} has a column but no row; the rows are "
                f"{listed([row[layout.labels] for row in body])}. Make the names match"
            )
    headings = [layout.names[column] for column in columns]
    exact = set(headings)
    loose = {folded(name): name for name in headings}

    found: dict[str, int] = {}
    for index, row in enumerate(body):
        label = row[layout.labels]
        name = label if label in exact else loose.get(folded(label), "")
        if not name and folded(label) in (INITIAL, "initial"):
            name = INITIAL
        if name in found:
            raise NgramError(f"line {lines[index]} is a second row for {label!r}; remove one")
        if name:
            found[name] = index
        elif folded(label) not in _TOTALS and any(is_number(row[column]) for column in columns):
            raise NgramError(
                f"line {lines[index]} is a row for {label!r}, which has no column; "
                "make the names of the rows and the columns match"
            )
    building.named_states(headings)  # refuses a repeated column
    if missing := exact - set(found):
        raise NgramError(f"{missing.pop()!r} has a column but no row; add the row")

    order = [name for name in found if name != INITIAL]
    place = dict(zip(headings, columns, strict=True))
    cells = [[body[index][place[name]] for name in order] for index in found.values()]
    values = _grid(table, cells, [lines[index] for index in found.values()], order)
    is_start = np.array([name == INITIAL for name in found])
    kept = np.arange(len(order)) != _margin(order, values[~is_start])
    written = [body[found[name]][layout.labels] for name in compress(order, kept)]
    states = building.named_states(map(_name, written))
    initial = values[is_start][0, kept] if is_start.any() else None
    weights = csr_array(values[~is_start][np.ix_(kept, kept)])
    return building.from_weights(weights, states, initial, counts=counts, terminal=counts)


def _margin(names: list[str], values: Float64s) -> int | None:
    """Return the state that is none: a pivot table's row and column of totals."""
    sums = values.sum(axis=1)
    for index, name in enumerate(names):
        if folded(name) in _TOTALS and len(names) > 2 and not np.allclose(sums, 1, 0.02):
            twice = np.isclose(2 * values[:, index], sums, 0.02)
            return index if np.delete(twice, index).all() else None
    return None


def _grid(
    table: Table, rows: list[list[str]], lines: list[int], names: Sequence[object]
) -> Float64s:
    cells = ["0" if cell in _NOTHING else cell for row in rows for cell in row]

    def place(cell: int) -> str:
        return f"line {lines[cell // len(names)]}, column {names[cell % len(names)]!r},"

    return read_numbers(table, cells, place).reshape(len(rows), len(names))


def _edge_header(rows: list[list[str]]) -> tuple[int, tuple[int, int]] | None:
    """Return the row that heads an edge list, and the columns of an edge's two ends."""
    found = []
    for header, names in enumerate(rows[:PREAMBLE]):
        body = rows[header + 1 : header + 1000]
        if not (ends := _ends(names, body)):
            continue
        # States may be called start and end too: in an edge with its weight, or above a matrix.
        recurs = any(names[end] in row for end in ends for row in rows[:header] + body)
        square = len(body) == len(names) and all(is_number(c) for row in body for c in row if c)
        plain = best_columns(names, _TO[0], _ANY_WEIGHT)
        if not (recurs and any(map(is_number, names))) and (plain or not square):
            found.append((header, ends))
    # A title may use such words too, but it fills fewer cells.
    return max(found, key=lambda each: sum(map(bool, rows[each[0]])), default=None)


def _ends(names: list[str], body: list[list[str]]) -> tuple[int, int] | None:
    """Return the from and to columns. One known name is enough, as in next_page,page,count."""

    def without(taken: list[int]) -> list[str]:
        return ["" if column in taken else name for column, name in enumerate(names)]

    targets = best_columns(names, *_TO)
    sources = best_columns(without(targets), *_FROM)
    if len(known := sources + targets) == 1:
        rest = without(known + best_columns(without(known), _ANY_WEIGHT))
        states = {row[known[0]] for row in body} - {""}
        shared = [i for i, name in enumerate(rest) if name and states & {row[i] for row in body}]
        now = [column for column in best_columns(rest, *_NOW) if targets or column in shared]
        other = now or (shared if states.isdisjoint(names) else [])
        sources, targets = sources or other, targets or other
    return (sources[0], targets[0]) if len(sources) == len(targets) == 1 else None


def _named_edges(
    table: Table, header: int, ends: tuple[int, int], counts: bool | None, case: str | None
) -> Parts:
    names, (body, lines) = table.rows[header], table.below(header)
    others = ["" if column in ends else name for column, name in enumerate(names)]
    for row, line in zip(body, lines, strict=True):
        if any(cell and not name for cell, name in zip(row, names, strict=True)) and names[0]:
            raise NgramError(
                f"line {line} has more cells than the header; quote a cell with a comma"
            )
    ranks = (_COUNT, _PROBABILITY) if counts else (_PROBABILITY, _COUNT)
    weights = best_columns(others, *ranks, _WEIGHT) or [
        column
        for column, name in enumerate(others)
        if name
        and any(is_number(row[column]) for row in body[:100])
        and not best_columns([name], "id", *TIME_WORDS)
    ]
    if len(weights) > 1:
        raise NgramError(
            f"both {names[weights[0]]!r} and {names[weights[1]]!r} could weigh the edges; "
            "name the right column probability or count"
        )
    if counts is None and weights and best_columns([names[weights[0]]], *ranks):
        counts = not best_columns([names[weights[0]]], _PROBABILITY)
    # With no weights, each row is one step that was seen.
    edges = [[row[ends[0]], row[ends[1]], row[weights[0]] if weights else "1"] for row in body]
    if weights and not counts and re.search("%|per ?cent", names[weights[0]], re.IGNORECASE):
        counts = False
        if any(_WHOLE_PERCENT.fullmatch(edge[2]) for edge in edges):
            edges = [[*edge[:2], edge[2].removesuffix("%") + "%"] for edge in edges]
    return _edges(table, edges, lines, counts, case)


def _edges(
    table: Table, rows: list[list[str]], lines: list[int], counts: bool | None, case: str | None
) -> Parts:
    if len(rows) > 1 and not (rows[0][0] or rows[0][1] or is_number(rows[0][2])):  # units
        rows, lines = rows[1:], lines[1:]
    if folded(rows[-1][0] + rows[-1][1]) in _TOTALS and not all(rows[-1][:2]):
        rows, lines = rows[:-1], lines[:-1]
    for row, line in zip(rows, lines, strict=False):
        if not (row[0] and row[1]):
            raise NgramError(f"line {line} lacks a from or a to state; complete it or remove it")
    values = read_numbers(table, [row[2] for row in rows], lambda row: f"line {lines[row]}")
    written = [name for row in rows for name in row[:2] if name != INITIAL]
    sources = {row[1] if row[0] == INITIAL else row[0] for row in rows}
    if case is None and counts is False and sources.issuperset(written):
        case = "keep"  # each spelling has its own row or start, so it is meant
    state = {name: _name(spelled) for name, spelled in spellings(written, case).items()}
    edges, initial = [], {}
    for (source, target, _), value in zip(rows, values.tolist(), strict=True):
        if source == INITIAL:
            initial[state[target]] = value
        else:
            edges.append((state[source], state[target], value))
    names = dict.fromkeys(map(state.__getitem__, written))
    return building.from_edges(edges, names, initial or None, counts)


def _unnamed(table: Table, counts: bool | None, case: str | None) -> Parts:
    """Read numbers with names on one side or none at all, or edges with no known header."""
    width = len(table.rows[0])
    first = next((row for row, cells in enumerate(table.rows) if is_number(cells[-1])), None)
    above = table.rows[first - 1] if first and all(table.rows[first - 1]) else []
    if first is not None and not best_columns(above, *TIME_WORDS):
        rows, lines = table.rows[first:], table.lines[first:]
        numeric = all(is_number(cell) or cell in _NOTHING for row in rows for cell in row[1:])
        labelled = [not (is_number(row[0]) or row[0] in _NOTHING) for row in rows]
        headed, names = any(row[1] for row in table.rows[:first] if width > 1), []
        if numeric and all(labelled) and len(rows) == width - 1 and not headed:
            names, rows = [row[0] for row in rows], [row[1:] for row in rows]
        elif numeric and not any(labelled) and len(rows) == width + 1 and not above:
            names, rows, lines = rows[0], rows[1:], lines[1:]
        elif numeric and not any(labelled) and len(rows) == width:
            names = above or [str(number) for number in range(width)]
        if names:
            values = _grid(table, rows, lines, names)
            if width != 3 or all(labelled) or _is_matrix(values, table.rows[first:], counts):
                states, weights = building.named_states(names), csr_array(values)
                return building.from_weights(
                    weights, states, None, counts=bool(counts), terminal=False
                )
        if width == 3 and not (numeric and all(labelled)):
            if above:
                logging.getLogger("ngram").warning(
                    f"Took the columns {listed(above)} for from, to and weight, in that order."
                )
            return _edges(table, table.rows[first:], table.lines[first:], counts, case)
    raise NgramError(
        "found neither a matrix whose rows and columns have the same names nor an edge list with "
        "the columns from, to and probability or count. For sequences or an event log use "
        "`ngram chain fit` (Chain.fit(read_sequences(path)) in Python)"
    )


def _is_matrix(values: Float64s, rows: list[list[str]], counts: bool | None) -> bool:
    """Tell a 3 x 3 matrix, perhaps under numbers for names, from edges between numbered states."""
    if np.any(values[:, :2] % 1) or np.allclose(values.sum(axis=1), 1):
        return True
    if len(rows) == 4:
        as_matrix, as_edges = bool(counts) and rows[0] in (["0", "1", "2"], ["1", "2", "3"]), True
    else:
        as_matrix, as_edges = bool(counts), len(np.unique(values[:, :2])) <= 3
    if np.any(values % 1) and not counts:
        return False
    if as_matrix == as_edges:
        raise NgramError(
            "these numbers may be a matrix of counts or a list of edges. For a matrix, name its "
            "rows and columns and pass --counts; for edges, add the header from,to,count"
        )
    return as_matrix


def _name(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and GUARDED.match(cell[1:]) else cell
