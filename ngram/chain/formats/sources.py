"""Opening a file or a DataFrame as text or, where it has cells of its own, as a sheet."""

import ast
import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ngram.chain.formats.columns import UNCOMPUTED, as_text
from ngram.chain.formats.reading import Reading
from ngram.chain.formats.sheets import FrameSheet, RowSheet, Sheet
from ngram.chain.states import listed
from ngram.errors import NgramError, notify, option, optional_module
from ngram.io.files import StrPath, TextReader, open_binary

_JSON_ROWS = re.compile(r"\s*\[\s*[\[{]")
_ROW_A_LINE = re.compile(r"\s*+[\[{].*[\]}]\s*\n\s*[\[{]")
# A declaration, a tag with an attribute, or one tag inside another. `<s> a b </s>` is none.
_XML = re.compile(r"""\s*<(\?xml|![-dD]|[\w:]+\s+[\w:.-]+=["']|[\w:]{3,}>\s*<[\w:]+[\s>])""")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_source(reading: Reading) -> Sheet | str:
    source, name = reading.source, reading.name
    if not isinstance(source, str | os.PathLike):
        return _frame(source)
    if Path(source).is_dir() and any(Path(source).rglob("*.parquet")):
        return _parquet(source)
    with open_binary(source) as file:
        data = file.read()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) and (
        name.lower().endswith(_WORKBOOKS) or b"xl/workbook" in data
    ):
        return _workbook(data, reading.sheet)
    if reading.sheet is not None:
        raise NgramError(f"it is no workbook; leave out {option('sheet')}")
    if data.startswith(b"PAR1\x15"):
        return _parquet(data)
    text = b"".join(TextReader(io.BytesIO(data), name, reading.encoding)).decode()
    if _XML.match(text) and not reading.separator:
        raise NgramError("it is XML, such as XES, which is not read; export its events as CSV")
    if _ROW_A_LINE.match(text):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return _records(list(map(_literal, filter(str.strip, text.split("\n")))))
    if not _JSON_ROWS.match(text):
        return text
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NgramError(f"it is not JSON ({error}); export it again") from None
    return _records(rows)


def _literal(line: str) -> Any:
    """Read a line of JSON Lines, or a list as Python prints it."""
    return ast.literal_eval(line.strip()) if line.lstrip().startswith("['") else json.loads(line)


def _records(rows: list[Any]) -> Sheet:
    """Take a list of rows, or of records with the same keys."""
    if all(isinstance(row, dict) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        rows = [keys, *([row.get(key) for key in keys] for row in rows)]
    if not all(isinstance(row, list) for row in rows):
        raise NgramError("it must hold a list of rows, as in [[0.7, 0.3], [0.1, 0.9]]")
    return RowSheet([["null" if cell is None else cell for cell in row] for row in rows])


def _workbook(data: bytes, wanted: str | None) -> Sheet:
    calamine = optional_module("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        if wanted is not None and wanted not in book.sheet_names:
            raise NgramError(f"no sheet is named {wanted!r}; they are {listed(book.sheet_names)}")
        visible = calamine.SheetVisibleEnum.Visible
        names = (
            [wanted] if wanted else [s.name for s in book.sheets_metadata if s.visible == visible]
        )
        has_merges = b"META-INF/manifest.xml" not in data  # calamine cannot read those of .ods
        sheets = [book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in names]
        filled = [sheet for sheet in sheets if sheet.height]
    except calamine.CalamineError as error:
        raise NgramError(f"the workbook cannot be read ({error}); save it again") from None
    tables = [sheet for sheet in filled if min(sheet.height, sheet.width) > 1]  # unlike notes
    if len(filled) > len(tables) == 1:
        notify(f"Reading the sheet {tables[0].name!r}.")
        filled = tables
    if len(filled) > 1:
        raise NgramError(
            f"the workbook has the sheets {listed([sheet.name for sheet in filled])}; "
            f"name one, as in {option('sheet', filled[0].name)}"
        )
    # Without `preserve_errors`, #DIV/0! would come as a blank, and a blank in a matrix is 0.
    rows = filled[0].to_python(skip_empty_area=False, preserve_errors=True) if filled else []
    for row, column in _uncomputed(data, filled[0].name) if rows else ():
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = UNCOMPUTED
    # An id that is merged down several rows, as pandas writes an index, belongs to each of them.
    for (top, left), (bottom, right) in filled[0].merged_cell_ranges if rows and has_merges else ():
        if left == right < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    fault = calamine.CellError
    return RowSheet([[c.value if type(c) is fault else c for c in row] for row in rows])


def _uncomputed(data: bytes, name: str) -> Iterator[tuple[int, int]]:
    """Yield the row and the column of each formula of an .xlsx sheet that has no saved value.

    A program that cannot calculate saves none, or saves 0 and asks for a calculation on opening.
    """
    if b"xl/workbook.xml" not in data:
        return
    with zipfile.ZipFile(io.BytesIO(data)) as book, suppress(KeyError, ElementTree.ParseError):
        index = ElementTree.fromstring(book.read("xl/workbook.xml"))
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): link.get("Target", "") for link in links}
        sheets = {sheet.get("name"): sheet.attrib for sheet in index.iterfind(".//{*}sheet")}
        part = parts[next(link for key, link in sheets[name].items() if key.endswith("}id"))]
        cells = book.read(part[1:] if part.startswith("/") else f"xl/{part}")
        is_stale = index.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        if not re.search(rb"[<:]f[ >]", cells):
            return
        formulas = ElementTree.fromstring(cells).findall(".//{*}c[{*}f]")
        values = [cell.findtext("{*}v") or "" for cell in formulas]
        are_zeros_unsaved = is_stale and set(values) <= {"", "0"}
        for cell, value in zip(formulas, values, strict=True):
            if are_zeros_unsaved or (not value and cell.get("t") != "str"):
                letters, row = re.split(r"(?=\d)", cell.attrib["r"], maxsplit=1)
                column = sum((ord(c) - 64) * 26**k for k, c in enumerate(reversed(letters)))
                yield int(row) - 1, column - 1


def _parquet(source: bytes | StrPath) -> Sheet:
    """Read the bytes of a file, or a folder of parts as Spark and pandas write it."""
    import pyarrow
    from pyarrow import parquet

    try:
        if isinstance(source, bytes):
            table = parquet.ParquetFile(pyarrow.BufferReader(source)).read()
        else:
            table = parquet.read_table(Path(source).resolve())
    except (pyarrow.ArrowException, OSError) as error:
        raise NgramError(f"it cannot be read as Parquet ({error}); get a fresh copy") from None
    # pandas stores an index that has no name under this one.
    names = ["" if each == "__index_level_0__" else each for each in table.column_names]
    order = sorted(range(len(names)), key=lambda column: bool(names[column]))
    return _frame(table.rename_columns(names).select(order))


def _frame(frame: Any) -> Sheet:
    import narwhals

    if narwhals.dependencies.is_pandas_dataframe(frame):
        if _has_labels(frame):
            names = [name or "" for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True)
        if not frame.columns.is_unique:
            raise NgramError("it has two columns of one name; rename one")
    try:
        whole = narwhals.from_native(frame).lazy().collect()
    except (TypeError, AttributeError):
        raise NgramError(f"give a path or a DataFrame, not a {type(frame).__name__}") from None
    return FrameSheet(whole)


def _has_labels(frame: Any) -> bool:
    """A pandas index of plain numbers only counts the rows, unless it names a matrix's states."""
    index = frame.index
    if index.dtype.kind not in "iu" or any(index.names):
        return True
    if len(index) > len(frame.columns) + 1:
        return False
    rows, columns = list(map(str, index)), list(map(as_text, frame.columns))
    if list(index) == list(range(len(index))):
        return set(rows) == set(columns) and rows != columns
    return not set(rows).isdisjoint(columns)
