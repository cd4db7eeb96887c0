"""Choosing how to read or write a whole chain."""

import re
from pathlib import Path

from ngram.chain.building import Parts
from ngram.chain.formats import edges, exports, matrices, saved
from ngram.chain.formats.chronology import TIME_WORDS
from ngram.chain.formats.columns import best_columns
from ngram.chain.formats.numbers import is_number
from ngram.chain.formats.reading import Reading
from ngram.chain.formats.sheets import HEAD, Sheet, Table, squared, text_sheet
from ngram.chain.states import listed
from ngram.errors import NgramError, one_of, option
from ngram.io.atomic import atomic_write
from ngram.io.files import StrPath

EXTENSIONS = (".json", ".csv", ".tsv", ".dot", ".cypher")


def read_chain(source: Sheet | str, reading: Reading) -> Parts:
    with reading:
        if isinstance(source, str) and source.lstrip().startswith("{"):
            return saved.loads(source)
        if isinstance(source, str) and source.lstrip().startswith("[,1]"):  # as R prints it
            source = re.sub(r"\[(\d+),\]", r"\1", re.sub(r"\[,(\d+)\]", r"V\1", source))
        return _read_table(text_sheet(source) if isinstance(source, str) else source, reading)


def _read_table(sheet: Sheet, reading: Reading) -> Parts:
    # Only a matrix is held whole, and it is about as wide as it is long.
    may_be_square = 2 * max(map(len, sheet.head)) > HEAD
    rows, lines = sheet.all_rows() if may_be_square else (sheet.head, sheet.lines)
    rows, used = squared(rows, lines)
    grid = matrices.Grid(rows, lines, sheet.separator)
    labels = None if reading.columns else matrices.find_labels(rows)
    header = edges.find_edge_header(sheet, reading)
    if labels and (labels.matched > 1 or header is None):
        return matrices.labelled_matrix(grid, labels, reading)
    if header is not None:
        return edges.named_edges(Table(sheet, header), reading)

    first = next((row for row, cells in enumerate(rows) if is_number(cells[-1])), None)
    if rows[0] == ["0", "1", "2"] and rows[1:] and not any(map(is_number, rows[1][:2])):
        first = 1  # as pandas heads columns that have no names
    above = rows[first - 1] if first and all(rows[first - 1]) else []
    if first is not None and not best_columns(above, *TIME_WORDS):
        if parts := matrices.unlabelled_matrix(grid, first, reading):
            return parts
        if len(used) == 3 and above and not _is_matrix_row(rows[first]):
            raise NgramError(
                f"cannot tell which of {listed(above)} is from, which to and which the weight. "
                f"Name them in that order, as in {option('columns', ','.join(above))}"
            )
        if len(used) == 3 and not _is_matrix_row(rows[first]):
            names = ["column" if column in used else "" for column in range(used[-1] + 1)]
            return edges.read_edges(Table(sheet, first, names), used, reading)
    raise NgramError(
        "found neither a matrix whose rows and columns have the same names nor an edge list with "
        f"the columns from, to and probability or count; {option('columns')} names other ones. "
        "Sequences or an event log must be read for `fit`"
    )


def _is_matrix_row(cells: list[str]) -> bool:
    return not is_number(cells[0]) and is_number(cells[1])


def extension(path: StrPath) -> str:
    return one_of(f"the extension of {path}", Path(path).suffix.lower(), EXTENSIONS)


def write_chain(parts: Parts, path: StrPath, tables: bool) -> None:
    kind = extension(path)
    if kind == ".json":
        lines = iter([saved.dumps(parts)])
    elif kind == ".dot":
        lines = exports.dot(parts)
    elif kind == ".cypher":
        lines = exports.cypher(parts, tables)
    else:
        lines = exports.spreadsheet(parts, "," if kind == ".csv" else "\t")
    with atomic_write(path) as file:
        file.writelines(f"{line}\n".encode(errors="backslashreplace") for line in lines)
