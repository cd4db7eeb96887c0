"""Opening any source as text or as a sheet of cells, and the table beneath a header in it.

The layout is judged by the first rows, as text. A table's columns are then taken whole, in Arrow.
"""

import ast
import io
import json
import os
import re
import unicodedata
import zipfile
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import chain, compress, islice, starmap
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ngram.chain.formats.columns import NONE, UNCOMPUTED, Field, Reading, as_text, words
from ngram.chain.states import listed
from ngram.errors import NgramError, notify, option, optional_module
from ngram.io import tables
from ngram.io.files import StrPath, TextReader, open_binary
from ngram.io.tables import Rows, find_column

HEAD = 1000  # rows that a layout is judged by
_MARKDOWN = re.compile(r"\n(?:```.*|\|[-:| ]*-[-:| ]*(?=\n|\Z))")
_OPENING_COMMENTS = re.compile(r"(?:# .*\n|\s*?\n)*# (.*)\n")
# Text is parsed a few hundred rows at a time, since more would keep the garbage collector busy.
_PIECE = re.compile(r"(?s).{1,4096}[^\n]*\n?")
_JSON_ROWS = re.compile(r"\s*\[\s*[\[{]")
_ROW_A_LINE = re.compile(r"\s*+[\[{].*[\]}]\s*\n\s*[\[{]")
# A declaration, a tag with an attribute, or one tag inside another. `<s> a b </s>` is none.
_XML = re.compile(r"""\s*<(\?xml|![-dD]|[\w:]+\s+[\w:.-]+=["']|[\w:]{3,}>\s*<[\w:]+[\s>])""")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class Sheet:
    """Rows of cells, of any widths.

    `head` has the first rows that are not empty, as trimmed text, and `lines` the line of each.
    """

    begins_with_comment = False

    def __init__(self, source: Any) -> None:
        self._source = source
        self.head, self.lines, _ = self.rows(HEAD)
        if not self.head:
            raise NgramError("it is empty; export it again")

    def _batches(self, header: Sequence[str] = ()) -> Iterator[Rows]:
        """Yield the rows that are neither empty nor the header."""
        yield Rows(self._source, range(1, len(self._source) + 1)).without(header)

    def rows(self, most: int | None = None) -> Rows:
        batches = (zip(rows.cells, rows.lines, strict=True) for rows in self._batches())
        numbered = list(islice(chain.from_iterable(batches), most))
        return Rows([list(map(str.strip, row)) for row, _ in numbered], [n for _, n in numbered])

    def table(self, score: Callable[[list[str], list[list[str]]], int]) -> "Table | None":
        """Return the table under the row that scores best as a header, given the rows below it.

        A title may use a header's words too, but it fills fewer cells.
        """
        rows = enumerate(self.head[: tables.PREAMBLE])
        best = max((score(row, self.head[i + 1 :]), sum(map(bool, row)), -i) for i, row in rows)
        return Table(self, -best[2]) if best[0] else None

    def fields(self, table: "Table", wanted: Sequence[int]) -> list[Field]:
        """Read some columns of a table whole."""
        pieces, numbers, width = [], [], len(table.names)
        for rows in self._batches(table.header):
            first = bisect_left(rows.lines, table.first_line)
            cells, lines = rows.cells[first:], rows.lines[first:]
            if set(map(len, cells)) != {width}:
                _refuse_unnamed(compress(lines, ("".join(row[width:]).strip() for row in cells)))
                cells = [row + [""] * (width - len(row)) for row in cells]
            pieces.append(["\0".join([row[i] for row in cells] + [""]) for i in wanted])
            numbers.append(np.fromiter(lines, np.int64))
        every_line = np.concatenate(numbers)
        return [Field(_as_array("".join(each)), every_line) for each in zip(*pieces, strict=True)]


class _ValueSheet(Sheet):
    """Values of any type, written as a CSV file would have them. Durations keep their unit."""

    def __init__(self, rows: list[list[Any]], reading: Reading) -> None:
        self._durations: set[int] = set()

        def written(column: int, value: object) -> str:
            if isinstance(value, timedelta):
                self._durations.add(column)
                return as_text(value.total_seconds())
            text = as_text(value).replace("\0", "")
            return text.replace(".", reading.decimal or ".") if isinstance(value, float) else text

        super().__init__([list(starmap(written, enumerate(row))) for row in rows])

    def fields(self, table: "Table", wanted: Sequence[int]) -> list[Field]:
        from pyarrow import ArrowInvalid, compute

        fields = super().fields(table, wanted)
        for i in (i for i, column in enumerate(wanted) if column in self._durations):
            with suppress(ArrowInvalid):  # the column has text too
                ticks = compute.round(compute.multiply(fields[i].array.cast("float64"), 1e6))
                fields[i] = fields[i]._replace(array=ticks.cast("int64").cast("duration[us]"))
        return fields


class _FrameSheet(Sheet):
    """A DataFrame's names are line 1 and its rows follow, as in the CSV file that it saves."""

    def _batches(self, header: Sequence[str] = ()) -> Iterator[Rows]:
        yield Rows([list(map(as_text, self._source.columns))], [1]).without()
        for start in range(0, len(self._source), HEAD):
            part = self._source[start : start + HEAD]
            texts = [_field(series, start + 2).text() for series in part.iter_columns()]
            cells = [map(column.cells.__getitem__, column.ids.tolist()) for column in texts]
            yield Rows(list(map(list, zip(*cells, strict=True))), texts[0].lines.tolist()).without()

    def fields(self, table: "Table", wanted: Sequence[int]) -> list[Field]:
        first = max(table.first_line, 2)
        return [_field(self._source[first - 2 :, column], first) for column in wanted]


class TextSheet(Sheet):
    """CSV or the like. Lines of `# ` comments may come first, and the last may be the header."""

    def __init__(self, text: str, reading: Reading, separator: str | None = None) -> None:
        text = tidy(text, reading)
        comments = None if reading.comment else _OPENING_COMMENTS.match(text[: tables.SAMPLE])
        above = "\n" * (comments[0].count("\n") - 1) if comments else ""
        body = f"{above}\n{text[comments.end() :]}" if comments else text
        self._layout = tables.find_layout(body, separator=separator)
        mark = reading.delimiter = self._layout.separator
        if self._layout.is_quoted is None:  # one rule for the whole file, or a state could split
            self._layout = self._layout._replace(is_quoted=tables.find_quoting(body, mark))
        body = re.sub(r"(?m) +$", "", body) if mark == " " else body
        super().__init__(body)
        width = int(np.median(list(map(len, self.head))))
        if comments and _is_header(comments[1].split(mark.strip(" ") or None), self.head[0], mark):
            super().__init__(above + comments[1].strip(" ") + body[len(above) :])
            self.begins_with_comment = True
        for late in re.finditer(r"\n# .*", body):
            if mark == " " or late[0].count(mark) < max(width - 1, 1):
                ask_about_comment(body.count("\n", 0, late.end()) + 1, reading)
                break

    def _batches(self, header: Sequence[str] = ()) -> Iterator[Rows]:
        pieces = (piece[0] for piece in _PIECE.finditer(self._source))
        return tables.read_rows(pieces, self._layout._replace(names=header))


class Table:
    """The rows of a sheet below `sheet.head[row]`. `sample` has the first of them, padded.

    For a table with no header, give `names`; `row` is then its first row.
    """

    def __init__(self, sheet: Sheet, row: int, names: list[str] | None = None) -> None:
        self.sheet, self.header = sheet, names or sheet.head[row]
        header = tables.trimmed(self.header)
        below = [cells for cells in sheet.head[row:] if tables.trimmed(cells) != header]
        if not below:
            raise NgramError("there are no rows below the header; export the data again")
        self.first_line = sheet.lines[row] + (names is None)
        self.names = self.header
        if all(len(cells) == len(self.names) + 1 and cells[-1] for cells in below):
            labels = {cells[0] for cells in below}
            if len(labels) == len(below) > 1 and all(map(str.isdecimal, labels)):
                self.names = ["", *self.names]  # R's write.table gives its row numbers no heading
        self.sample = [cells + [""] * (len(self.names) - len(cells)) for cells in below]

    def read(self, columns: Sequence[int]) -> list[Field]:
        """Read these columns whole. Refuse a row that has a cell under no heading."""
        first = next(column for column, name in enumerate(self.names) if name)
        unnamed = [i for i, name in enumerate(self.names) if i > first and not name]
        fields = self.sheet.fields(self, [*columns, *unnamed])
        for column in map(Field.text, fields[len(columns) :]):
            _refuse_unnamed(column.lines[~column.holds({""})])
        return fields[: len(columns)]

    def named(self, name: object) -> list[int]:
        """Return the column of this name, or those of several names, as in user,session."""
        found = find_names(self.names, name)
        if absent := [part for part, columns in found if not columns]:
            raise NgramError(f"no column is named {absent[0]!r}; they are {listed(self.names)}")
        return [columns[0] for _, columns in found]

    def listed(self, columns: Iterable[int]) -> str:
        return listed([self.names[column] for column in columns])


def _refuse_unnamed(lines: Iterable[int]) -> None:
    for line in lines:
        raise NgramError(f"line {line} has more cells than the header; quote a cell with a comma")


def find_names(header: Sequence[str], names: object) -> list[tuple[str, list[int]]]:
    """Pair each name with its columns. `names` is a name, a number, or names between commas."""
    parts = [str(names)] if find_column(header, str(names)) else str(names).split(",")
    return [(part, find_column(header, part)) for part in map(str.strip, parts)]


def columns_named(header: Sequence[str], *ranks: str, exactly: bool = False) -> list[int]:
    """Find columns by name. Each rank is a string of words; the first with a match is used.

    A name that is one of the words beats a name that contains one, which `exactly` rules out.
    """
    named = [words(name) for name in header]
    for rank in map(str.split, ranks):
        whole = [column for column, name in enumerate(named) if "".join(name) in rank]
        partly = [column for column, name in enumerate(named) if set(name) & set(rank)]
        if whole or (partly and not exactly):
            return whole or partly
    return []


def without(header: Sequence[str], taken: Iterable[int]) -> list[str]:
    """Blank out the names of columns that already have a role."""
    gone = set(taken)
    return ["" if column in gone else name for column, name in enumerate(header)]


def tidy(text: str, reading: Reading) -> str:
    """Blank out Markdown's fences and rules, and any `comment`. Every line keeps its number."""
    text = _MARKDOWN.sub("\n", "\n" + unicodedata.normalize("NFC", text))
    text = text.replace("\n\ufeff", "\n")  # the byte-order mark of a file that was joined on
    if reading.comment and reading.comment != NONE:
        text = re.sub(rf"\n{re.escape(reading.comment)}.*", "\n", text)
    return text[1:]


def ask_about_comment(line: int, reading: Reading) -> None:
    if reading.comment is None:
        reading.ask(
            f"line {line} may be a comment, or data that begins with '#'. Pass "
            f"{option('comment', '#')} to leave out such lines, or {option('comment', NONE)}"
        )


def _is_header(comment: list[str], below: list[str], mark: str) -> bool:
    """Whether a comment is a header: as wide as the row below, and not prose above bare numbers."""
    has_words = any(re.search(r"[^\W\d_eE]", cell) for cell in below)
    is_sentence = mark == " " or any(" " in cell.strip() for cell in comment)
    is_plausible = has_words or not is_sentence or columns_named(comment, "to target state")
    return len(comment) == len(below) > 1 and bool(is_plausible)


def _field(series: Any, first_line: int) -> Field:
    """Take a column of any library's DataFrame as one plain Arrow array."""
    import pyarrow

    lines = first_line + np.arange(len(series))
    with suppress(pyarrow.ArrowException, OverflowError):  # pandas lets a column mix types
        array = pyarrow.table([series.to_arrow()], [""])[0].combine_chunks()
        array = array.dictionary_decode() if hasattr(array, "dictionary") else array
        if not array.type.num_fields and not isinstance(array.type, pyarrow.BaseExtensionType):
            return Field(array, lines)
    values = zip(series.to_list(), series.is_null(), strict=True)
    texts = ["" if is_null else as_text(value) for value, is_null in values]
    return Field(pyarrow.array(texts, "large_string"), lines)


def _as_array(cells: str) -> Any:
    """An Arrow array of cells that each end with a NUL. `pyarrow.array` would import pandas."""
    from pyarrow import LargeStringArray, compute, py_buffer

    data = np.frombuffer(cells.encode(errors="replace"), np.uint8)
    ends = np.flatnonzero(data == 0)
    array = LargeStringArray.from_buffers(len(ends), py_buffer(np.r_[0, ends + 1]), py_buffer(data))
    return compute.ascii_rtrim(array, "\0 ")


def open_source(reading: Reading) -> Sheet | str:
    source, name = reading.source, reading.name
    if not isinstance(source, str | os.PathLike):
        return _frame(source)
    if Path(source).is_dir() and any(Path(source).rglob("*.parquet")):
        return _parquet(source)
    with open_binary(source) as file:
        data = file.read()
    is_archive = data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
    if is_archive and (name.lower().endswith(_WORKBOOKS) or b"xl/workbook" in data):
        return _ValueSheet(_workbook(data, reading.sheet), reading)
    if reading.sheet is not None:
        raise NgramError(f"it is not a workbook; leave out {option('sheet')}")
    if data.startswith(b"PAR1\x15"):
        return _parquet(data)
    text = b"".join(TextReader(io.BytesIO(data), name, reading.encoding)).decode()
    if _XML.match(text) and not reading.separator:
        raise NgramError("it is XML, such as XES, which is not read; export its events as CSV")
    if _ROW_A_LINE.match(text):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return _records(list(map(_literal, filter(str.strip, text.split("\n")))), reading)
    if not _JSON_ROWS.match(text):
        return text
    try:
        rows = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NgramError(f"it is not JSON ({error}); export it again") from None
    return _records(rows, reading)


def _literal(line: str) -> Any:
    """Read a line of JSON Lines, or a list as Python prints it."""
    return ast.literal_eval(line.strip()) if line.lstrip().startswith("['") else json.loads(line)


def _records(rows: list[Any], reading: Reading) -> Sheet:
    """Take a list of rows, or of records with the same keys."""
    if all(isinstance(row, dict) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        rows = [keys, *([row.get(key) for key in keys] for row in rows)]
    if not all(isinstance(row, list) for row in rows):
        raise NgramError("it must hold a list of rows, as in [[0.7, 0.3], [0.1, 0.9]]")
    return _ValueSheet(
        [["null" if cell is None else cell for cell in row] for row in rows], reading
    )


def _workbook(data: bytes, wanted: str | None) -> list[list[Any]]:
    calamine = optional_module("python_calamine", "excel")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        if wanted is not None and wanted not in book.sheet_names:
            raise NgramError(f"no sheet is named {wanted!r}; they are {listed(book.sheet_names)}")
        visible = calamine.SheetVisibleEnum.Visible
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        names = [wanted] if wanted else shown
        has_merges = b"META-INF/manifest.xml" not in data  # calamine cannot read those of .ods
        sheets = [book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in names]
        filled = [sheet for sheet in sheets if sheet.height]
    except calamine.CalamineError as error:
        raise NgramError(f"the workbook cannot be read ({error}); save it again") from None
    large = [sheet for sheet in filled if min(sheet.height, sheet.width) > 1]  # not mere notes
    if len(filled) > len(large) == 1:
        notify(f"Reading the sheet {large[0].name!r}.")
        filled = large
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
    return [[c.value if type(c) is calamine.CellError else c for c in row] for row in rows]


def _uncomputed(data: bytes, name: str) -> Iterator[tuple[int, int]]:
    """Yield the row and the column of each formula of an .xlsx sheet that has no saved value.

    A program that cannot calculate saves none, or saves 0 and asks for a calculation on opening.
    """
    with suppress(KeyError, zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as book:
        index = ElementTree.fromstring(book.read("xl/workbook.xml"))
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): link.get("Target", "") for link in links}
        sheets = {sheet.get("name"): sheet.attrib for sheet in index.iterfind(".//{*}sheet")}
        part = parts[next(link for key, link in sheets[name].items() if key.endswith("}id"))]
        cells = book.read(part[1:] if part.startswith("/") else f"xl/{part}")
        has_formulas = re.search(rb"[<:]f[ >]", cells)
        formulas = ElementTree.fromstring(cells).findall(".//{*}c[{*}f]") if has_formulas else []
        values = [cell.findtext("{*}v") or "" for cell in formulas]
        is_stale = set(values) <= {"", "0"} and index.findall("{*}calcPr[@fullCalcOnLoad='1']")
        for cell, value in zip(formulas, values, strict=True):
            if is_stale or (not value and cell.get("t") != "str"):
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
        # An index of plain numbers only counts the rows, unless it names a matrix's states.
        index, columns = frame.index, list(map(as_text, frame.columns))
        rows = list(map(str, index)) if len(index) <= len(columns) + 1 else []
        is_count = rows == list(map(str, range(len(rows)))) and set(rows) != set(columns)
        are_states = rows != columns and not is_count and set(rows) & set(columns)
        if are_states or index.dtype.kind not in "iu" or any(index.names):
            names = [name or "" for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True)
        if not frame.columns.is_unique:
            raise NgramError("it has two columns of one name; rename one")
    try:
        whole = narwhals.from_native(frame).lazy().collect()
    except (TypeError, AttributeError):
        raise NgramError(f"give a path or a DataFrame, not a {type(frame).__name__}") from None
    return _FrameSheet(whole)
