"""Opening a file or a DataFrame as text or, where it has cells of its own, as a sheet."""

import ast
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ngram.chain.formats.columns import Column
from ngram.chain.formats.sheets import HEAD, Batch, Sheet, Table
from ngram.chain.states import listed
from ngram.errors import NgramError, notify, option, optional_module
from ngram.io.files import StrPath, TextReader, display_name, open_binary

TableSource: TypeAlias = StrPath | Any
"""A path, or a DataFrame of pandas, Polars or PyArrow."""

_JSON_ROWS = re.compile(r"\s*\[\s*[\[{]")
_ROW_A_LINE = re.compile(r"\s*+[\[{].*[\]}]\s*\n\s*[\[{]")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def source_name(source: TableSource) -> str:
    return display_name(source) if isinstance(source, str | os.PathLike) else "the DataFrame"


def open_source(source: TableSource, encoding: str | None, sheet: str | None) -> Sheet | str:
    if not isinstance(source, str | os.PathLike):
        return _FrameSheet(source)
    if Path(source).is_dir() and any(Path(source).rglob("*.parquet")):
        return _parquet(source, display_name(source))
    with open_binary(source) as file:
        data = file.read()
    name = display_name(source)
    is_workbook = data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) and (
        name.lower().endswith(_WORKBOOKS) or b"xl/workbook" in data
    )
    if sheet is not None and not is_workbook:
        raise NgramError(f"{name} is no workbook; leave out {option('sheet')}")
    if is_workbook:
        try:
            return _workbook(data, sheet)
        except NgramError as error:
            raise NgramError(f"{name}: {error.template}") from None
    if data.startswith(b"PAR1\x15"):
        return _parquet(data, name)
    text = b"".join(TextReader(io.BytesIO(data), name, encoding)).decode()
    if _ROW_A_LINE.match(text):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return _sheet_of_records(list(map(_literal, filter(str.strip, text.split("\n")))), name)
    return _json_rows(text, name) if _JSON_ROWS.match(text) else text


def _literal(line: str) -> Any:
    """Read a line of JSON Lines, or a list as Python prints it."""
    return ast.literal_eval(line.strip()) if line.lstrip().startswith("['") else json.loads(line)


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
    # An id that is merged down several rows, as pandas writes an index, belongs to each of them.
    for (top, left), (bottom, right) in filled[0].merged_cell_ranges if rows and has_merges else ():
        if left == right < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    error_type = calamine.CellError
    return _sheet_of([[c.value if type(c) is error_type else c for c in row] for row in rows])


def _parquet(source: bytes | StrPath, name: str) -> Sheet:
    """Read the bytes of a file, or a folder of parts as Spark and pandas write it."""
    import pyarrow
    from pyarrow import parquet

    try:
        if isinstance(source, bytes):
            table = parquet.ParquetFile(pyarrow.BufferReader(source)).read()
        else:
            table = parquet.read_table(Path(source).resolve())
    except (pyarrow.ArrowException, OSError) as error:
        raise NgramError(f"{name} cannot be read as Parquet ({error}); get a fresh copy") from None
    # pandas stores an index that has no name under this one.
    names = ["" if each == "__index_level_0__" else each for each in table.column_names]
    order = sorted(range(len(names)), key=lambda column: bool(names[column]))
    return _FrameSheet(table.rename_columns(names).select(order))


def _json_rows(text: str, name: str) -> Sheet:
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NgramError(f"{name} is not JSON ({error}); export it again") from None
    return _sheet_of_records(rows, name)


def _sheet_of_records(rows: list[Any], name: str) -> Sheet:
    """Take a list of rows, or of records with the same keys."""
    if all(isinstance(row, dict) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        rows = [keys, *([row.get(key) for key in keys] for row in rows)]
    if not all(isinstance(row, list) for row in rows):
        raise NgramError(f"{name} must hold a list of rows, as in [[0.7, 0.3], [0.1, 0.9]]")
    return _sheet_of([["null" if cell is None else cell for cell in row] for row in rows])


def _sheet_of(rows: list[list[Any]]) -> Sheet:
    batch = [list(map(_text, row)) for row in rows], range(1, len(rows) + 1)
    return Sheet(lambda: [batch])


def _text(value: object) -> str:
    """Write a cell as a CSV file would. A whole number has no decimal point."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value)).strip()


class _FrameSheet(Sheet):
    """A DataFrame's names are line 1 and its rows follow, as in the CSV file that it saves."""

    def __init__(self, frame: Any) -> None:
        import narwhals

        if narwhals.dependencies.is_pandas_dataframe(frame):
            if frame.index.dtype.kind not in "iu" or any(frame.index.names):
                names = [name or "" for name in frame.index.names]
                frame = frame.reset_index(names=names, allow_duplicates=True)
            if not frame.columns.is_unique:
                raise NgramError("the DataFrame has two columns of one name; rename one")
        try:
            self._frame = narwhals.from_native(frame).lazy().collect()
        except (TypeError, AttributeError):
            raise NgramError(f"give a path or a DataFrame, not a {type(frame).__name__}") from None
        super().__init__(self._batches_of_text)

    def _batches_of_text(self) -> Iterator[Batch]:
        yield [list(map(_text, self._frame.columns))], [1]
        for start in range(0, len(self._frame), HEAD):
            part = self._frame[start : start + HEAD]
            columns = [_column(series) for series in part.iter_columns()]
            cells = [map(column.cells.__getitem__, column.ids.tolist()) for column in columns]
            yield list(map(list, zip(*cells, strict=True))), range(start + 2, start + 2 + len(part))

    def columns(self, table: Table, wanted: Sequence[int]) -> list[Column]:
        body = self._frame[max(table.first_line - 2, 0) :]
        series = list(body.iter_columns())
        return [_column(series[column], max(table.first_line, 2)) for column in wanted]


def _column(series: Any, first_line: int = 2) -> Column:
    """Turn each distinct value into text once. A null is a blank."""
    known = ~series.is_null().to_numpy()
    series = series.drop_nulls()
    # A pandas column of objects may hold anything, so only true strings are left to Arrow.
    is_text = (
        len(series) > HEAD
        and str(series.dtype) == "String"
        and str(getattr(series.to_native(), "dtype", "")) != "object"
    )
    if not is_text and (values := series.to_numpy()).dtype.kind in "iufmM":
        if values.dtype.kind == "m":  # the time since some start
            values = values / np.timedelta64(1, "s")
        distinct, numbers = np.unique(values, return_inverse=True)
        if values.dtype.kind == "M":
            cells = np.datetime_as_string(distinct).tolist()
        elif values.dtype == np.float32:  # widened directly, 0.1 would be 0.10000000149
            cells = [_text(float(cell)) for cell in distinct.astype(str).tolist()]
        else:
            cells = list(map(_text, distinct.tolist()))
    else:
        if is_text:
            found = Column.of_arrow(series.to_arrow(), np.arange(0))
        else:
            found = Column.of(map(str, series.to_list()), [])
        found = found.renamed(list(map(_text, found.cells)))
        cells, numbers = found.cells, found.ids.astype(np.intp)
    ids = np.full(len(known), cells.index("") if "" in cells else len(cells), np.int32)
    ids[known] = numbers
    if len(cells) in ids:
        cells.append("")
    return Column(cells, ids, np.arange(len(ids)) + first_line)
