"""Rows of text, whatever they came from, and the table beneath a header among them."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, islice, zip_longest

import numpy as np

from ngram.chain.formats.columns import Column, best_columns, cell_numbers, folded
from ngram.chain.states import listed
from ngram.errors import NgramError
from ngram.io.tables import SAMPLE, Layout, find_layout, first_lines, first_rows, read_rows
from ngram.runtime.arrays import Int64s

Batch = tuple[list[list[str]], Sequence[int]]
"""Some rows, and the line of each."""

HEAD = 1000  # rows that a layout is judged by
# Characters parsed at a time. Few rows are then alive together, which spares the garbage collector.
_PIECE = 8000
_LONG = 1_000_000  # characters, from which Arrow repays the time that it takes to import
_MARKDOWN = re.compile(r"\n(?:```.*|\|[-:| ]*-[-:| ]*(?=\n|\Z))")
_COMMENT = re.compile(r"\n# .*")
_LAST_OPENING_COMMENT = re.compile(r"(?:# .*\n|\s*?\n)*# (.*)\n")


class Sheet:
    """`head` has the first rows that are not empty, trimmed, and `lines` has the line of each."""

    begins_with_comment = False

    def __init__(self, batches: Callable[[], Iterable[Batch]], separator: str = ",") -> None:
        self._batches, self.separator = batches, separator
        numbered = list(islice(self._numbered(), HEAD))
        if not numbered:
            raise NgramError("it is empty; export it again")
        self.head, self.lines = [row for row, _ in numbered], [line for _, line in numbered]

    def _numbered(self) -> Iterator[tuple[list[str], int]]:
        for rows, lines in self._batches():
            for row, line in zip(rows, lines, strict=True):
                if any(cells := list(map(str.strip, row))):
                    yield cells, line

    def all_rows(self) -> Batch:
        if len(self.head) < HEAD:
            return self.head, self.lines
        numbered = list(self._numbered())
        return [row for row, _ in numbered], [line for _, line in numbered]

    def columns(self, table: "Table", wanted: Sequence[int]) -> list[Column]:
        """Read some columns of a table whole, in one pass."""
        numbers = {column: cell_numbers() for column in wanted}
        ids: dict[int, list[int]] = {column: [] for column in wanted}
        all_lines: list[int] = []
        for rows, lines in self._batches():
            if lines[0] < table.first_line or table.header in rows or not all(map(any, rows)):
                kept = [
                    line >= table.first_line and any(row) and row != table.header
                    for row, line in zip(rows, lines, strict=True)
                ]
                rows, lines = list(compress(rows, kept)), list(compress(lines, kept))
            cells = list(zip_longest(*rows, fillvalue=""))
            for column in range(table.first_named, len(cells)):
                if not any(table.names[column : column + 1]) and "".join(cells[column]).strip():
                    line = next(compress(lines, map(str.strip, cells[column])))
                    raise NgramError(
                        f"line {line} has more cells than the header; quote a cell with a comma"
                    )
            for column, number in numbers.items():
                found = cells[column] if column < len(cells) else [""] * len(rows)
                ids[column] += map(number.__getitem__, found)
            all_lines += lines
        places = np.array(all_lines)
        read = [Column(list(numbers[c]), np.array(ids[c], np.int32), places) for c in wanted]
        return [column.renamed(list(map(str.strip, column.cells))) for column in read]


class Table:
    """The rows of a sheet below `sheet.head[row]`. `sample` has the first of them, padded.

    For a table with no header, give `names`; `row` is then its first row.
    """

    def __init__(self, sheet: Sheet, row: int, names: list[str] | None = None) -> None:
        self.sheet, self.header = sheet, names or sheet.head[row]
        below = [cells for cells in sheet.head[row:] if cells != self.header]
        if not below:
            raise NgramError("there are no rows below the header; export the data again")
        self.first_line = sheet.lines[row] + (names is None)
        self.names = self.header
        if all(len(cells) == len(self.names) + 1 and cells[-1] for cells in below):
            labels = {cells[0] for cells in below}
            if len(labels) == len(below) > 1 and all(map(str.isdecimal, labels)):
                self.names = ["", *self.names]  # R's write.table gives its row numbers no heading
        self.first_named = next(column for column, name in enumerate(self.names) if name)
        self.sample = [cells + [""] * (len(self.names) - len(cells)) for cells in below]

    def read(self, columns: Sequence[int]) -> dict[int, Column]:
        return dict(zip(columns, self.sheet.columns(self, columns), strict=True))

    def named(self, wanted: str) -> list[int]:
        """Return the column of this name, or those of several names, as in user,session."""
        known = [folded(name) for name in self.names]
        parts = [wanted] if folded(wanted) in known else map(str.strip, wanted.split(","))
        found = []
        for part in parts:
            if folded(part) not in known:
                raise NgramError(f"no column is named {part!r}; they are {listed(self.names)}")
            found.append(
                self.names.index(part) if part in self.names else known.index(folded(part))
            )
        return found

    def listed(self, columns: Iterable[int]) -> str:
        return listed([self.names[column] for column in columns])


def tidy(text: str, *, comments: bool = True) -> str:
    """Blank out Markdown's fences and rules, and any `comments`. Every line keeps its number."""
    text = _MARKDOWN.sub("\n", "\n" + unicodedata.normalize("NFC", text))
    return (_COMMENT.sub("\n", text) if comments else text)[1:]


def text_sheet(text: str, separator: str | None = None) -> Sheet:
    """Split CSV or the like. A comment right above the rows may be their header."""
    body = tidy(text)
    layout = find_layout(body, separator=separator)
    comment = _LAST_OPENING_COMMENT.match(text[:SAMPLE])
    if not comment or not _is_header(comment[1], body, layout):
        return _TextSheet(body, layout)
    *above, below = body.split("\n", comment[0].count("\n"))
    heading = unicodedata.normalize("NFC", comment[1])
    sheet = _TextSheet("\n".join([*above[:-1], heading, below]), layout)
    sheet.begins_with_comment = True
    return sheet


def _is_header(comment: str, body: str, layout: Layout) -> bool:
    """A header is as wide as the first row. Above bare numbers, it must not read as a sentence."""
    sample = "\n".join([comment, *first_lines(body)[:1], ""])
    rows = first_rows(sample, layout._replace(skipped=0)).cells
    if len(rows) != 2 or not len(rows[0]) == len(rows[1]) > 1:
        return False
    has_words = any(re.search(r"[^\W\d_eE]", cell) for cell in rows[1])
    is_sentence = layout.separator == " " or any(" " in cell.strip() for cell in rows[0])
    return has_words or not is_sentence or bool(best_columns(rows[0], "to target state"))


class _TextSheet(Sheet):
    def __init__(self, text: str, layout: Layout) -> None:
        self._text, self._is_quoted = text, layout.is_quoted is not False

        def batches() -> Iterator[Batch]:
            return ((rows.cells, rows.lines) for rows in read_rows(_pieces(text), layout))

        super().__init__(batches, layout.separator)

    def columns(self, table: Table, wanted: Sequence[int]) -> list[Column]:
        is_long = len(self._text) > _LONG
        return (is_long and self._regular_columns(table, wanted)) or super().columns(table, wanted)

    def _regular_columns(self, table: Table, wanted: Sequence[int]) -> list[Column] | None:
        """Read with Arrow, which is three times quicker, if no row spans several lines."""
        import pyarrow
        from pyarrow import csv

        *_, text = self._text.split("\n", table.first_line - 1)
        data, mark = text.rstrip("\n").encode(), self.separator.encode()
        if (
            mark == b" "
            or len(mark) > 1
            or not all(table.names[table.first_named :])
            or b' "' in data
        ):
            return None
        data, ends = _padded(data + b"\n", ord(mark), len(table.names))
        names = [str(column) for column in range(len(table.names))]
        read = [names[column] for column in dict.fromkeys(wanted)]
        try:
            found = csv.read_csv(
                pyarrow.BufferReader(data),
                csv.ReadOptions(column_names=names, use_threads=False),
                csv.ParseOptions(
                    delimiter=self.separator, quote_char='"' if self._is_quoted else False
                ),
                csv.ConvertOptions(
                    include_columns=read, column_types=dict.fromkeys(read, "large_string")
                ),
            )
        except (pyarrow.ArrowInvalid, ValueError):
            return None
        if len(found) != len(ends):
            return None
        lines = table.first_line + np.arange(len(found))
        columns = [Column.of_arrow(found[names[c]], lines) for c in wanted]
        columns = [column.renamed(list(map(str.strip, column.cells))) for column in columns]
        is_no_row = np.ones(len(lines), np.bool_)  # blank, or the header again
        for index, column in zip(wanted, columns, strict=True):
            if is_no_row.any():
                is_no_row &= column.holds({"", table.names[index]})
        for row in np.flatnonzero(is_no_row).tolist():
            line = data[ends[row - 1] + 1 if row else 0 : ends[row]].decode()
            cells = [cell.strip('"') for cell in line.split(self.separator)]
            if any(cells) and cells != table.header:
                return None
        return [column.take(~is_no_row) for column in columns] if is_no_row.any() else columns


def _padded(data: bytes, separator: int, width: int) -> tuple[bytes, Int64s]:
    """Give short lines the blank cells that Arrow demands. Also return where each line ends."""
    codes = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    marks = np.diff(np.flatnonzero(codes == separator).searchsorted(ends), prepend=0)
    lacking = np.maximum(width - 1 - marks, 0)
    if lacking.any():
        data = np.insert(codes, np.repeat(ends, lacking), separator).tobytes()
    return data, ends + np.cumsum(lacking)


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start + _PIECE) + 1 or len(text)
        yield text[start:end]
        start = end


def squared(rows: list[list[str]], lines: Sequence[int]) -> tuple[list[list[str]], list[int]]:
    """Pad the rows to one width, and drop the columns that hold nothing. Also list those kept."""
    widths = list(map(len, rows))
    if max(widths) * len(rows) > 1_000_000 + 4 * sum(widths):
        line = lines[widths.index(max(widths))]
        raise NgramError(f"line {line} has {max(widths):,} cells, far more than others; mend it")
    columns = list(zip_longest(*rows, fillvalue=""))
    used = [index for index, cells in enumerate(columns) if any(cells)]
    return list(map(list, zip(*(columns[index] for index in used), strict=True))), used


def unpadded(cells: list[str]) -> list[str]:
    """Drop the blank cells at both ends."""
    if cells and cells[0] and cells[-1]:
        return cells
    filled = [index for index, cell in enumerate(cells) if cell]
    return cells[filled[0] : filled[-1] + 1] if filled else []


def flattened(rows: list[list[str]], lines: Sequence[int] | Int64s) -> Column:
    """Return all the cells, row after row, as one column."""
    return Column.of(chain.from_iterable(rows), np.repeat(lines, list(map(len, rows))))
