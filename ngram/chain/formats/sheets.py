"""The cells of any source, and the table beneath a header among them.

The layout is judged by the first rows, as text. A table's columns are then read whole by Arrow.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from statistics import median_high
from typing import Any

import numpy as np

from ngram.chain.formats.columns import Field, as_text, best_columns, folded
from ngram.chain.formats.reading import NONE, Reading
from ngram.chain.states import listed
from ngram.errors import NgramError, option
from ngram.io.tables import SAMPLE, Layout, find_layout, first_lines, first_rows, not_csv, read_rows
from ngram.runtime.arrays import Flags, Int64s

Batch = tuple[list[list[str]], Sequence[int]]
"""Some rows, and the line of each."""

HEAD = 1000  # rows that a layout is judged by
# Characters parsed at a time. Few rows are then alive together, which spares the garbage collector.
_PIECE = re.compile(r"(?s:.{1,8000}).*\n?")
_MARKDOWN = re.compile(r"\n(?:```.*|\|[-:| ]*-[-:| ]*(?=\n|\Z))")
_OPENING_COMMENTS = re.compile(r"(?:# .*\n|\s*?\n)*# (.*)\n")
_QUOTED = r'"(?:[^"]++|"")*+"'


class Sheet:
    """`head` has the first rows that are not empty, trimmed, and `lines` has the line of each."""

    begins_with_comment = False

    def __init__(self) -> None:
        self.head, self.lines = self.rows(HEAD)
        if not self.head:
            raise NgramError("it is empty; export it again")

    def rows(self, most: int | None = None) -> Batch:
        numbered = list(islice((each for each in self._numbered() if any(each[0])), most))
        return [row for row, _ in numbered], [line for _, line in numbered]

    def _numbered(self) -> Iterator[tuple[list[str], int]]:
        raise NotImplementedError

    def fields(self, table: "Table", wanted: Sequence[int]) -> list[Field]:
        """Read some columns of a table whole, without its blank rows or repeats of its header."""
        raise NotImplementedError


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
        self.sample = [cells + [""] * (len(self.names) - len(cells)) for cells in below]

    def read(self, columns: Sequence[int]) -> list[Field]:
        """Cells under no name, right of the first name, show a row that was split too often."""
        first = next(column for column, name in enumerate(self.names) if name)
        unnamed = [i for i, name in enumerate(self.names) if i > first and not name]
        fields = self.sheet.fields(self, [*columns, *unnamed])
        for column in map(Field.text, fields[len(columns) :]):
            if (filled := ~column.holds({""})).any():
                line = column.lines[filled][0]
                raise NgramError(
                    f"line {line} has more cells than the header; quote a cell with a comma"
                )
        return fields[: len(columns)]

    def named(self, name: object) -> list[int]:
        """Return the column of this name, or those of several names, as in user,session."""
        wanted = str(name)  # a DataFrame's columns may be named by numbers
        known = list(map(folded, self.names))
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


class RowSheet(Sheet):
    """Rows of values of any type, as a workbook or JSON has them."""

    def __init__(self, rows: list[list[Any]]) -> None:
        self._rows = rows
        super().__init__()

    def _numbered(self) -> Iterator[tuple[list[str], int]]:
        return ((list(map(as_text, row)), line) for line, row in enumerate(self._rows, 1))

    def fields(self, table: Table, wanted: Sequence[int]) -> list[Field]:
        rows = enumerate(self._rows[table.first_line - 1 :], table.first_line)
        kept = {line: row for line, row in rows if row != table.header and any(map(as_text, row))}
        columns = list(zip_longest(table.names, *kept.values()))
        wanted = [*wanted, *range(len(table.names), len(columns))]
        return [Field(_as_array(columns[column][1:]), np.array(list(kept))) for column in wanted]


class FrameSheet(Sheet):
    """A DataFrame's names are line 1 and its rows follow, as in the CSV file that it saves."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        super().__init__()

    def _numbered(self) -> Iterator[tuple[list[str], int]]:
        yield list(map(as_text, self._frame.columns)), 1
        for start in range(0, len(self._frame), HEAD):
            parts = self._frame[start : start + HEAD].iter_columns()
            columns = [Field(_arrow(series), np.arange(0)).text() for series in parts]
            cells = [map(column.cells.__getitem__, column.ids.tolist()) for column in columns]
            yield from (
                (list(row), line) for line, row in enumerate(zip(*cells, strict=True), start + 2)
            )

    def fields(self, table: Table, wanted: Sequence[int]) -> list[Field]:
        first = max(table.first_line, 2)
        series = list(self._frame[first - 2 :].iter_columns())
        return [Field(_arrow(series[i]), first + np.arange(len(series[i]))) for i in wanted]


def _arrow(series: Any) -> Any:
    """Return a column of any library's DataFrame as one plain Arrow array."""
    import pyarrow

    try:
        array = series.to_arrow()
    except (pyarrow.ArrowException, OverflowError):  # pandas lets a column mix types
        return _as_array(
            [None if lacks else each for each, lacks in zip(series, series.is_null(), strict=True)]
        )
    array = array.combine_chunks() if hasattr(array, "chunks") else array
    array = array.dictionary_decode() if hasattr(array, "dictionary") else array
    if array.type.num_fields or isinstance(array.type, pyarrow.BaseExtensionType):
        return _as_array(series.to_list())  # lists, or pandas' periods
    return array


def _as_array(values: Sequence[Any]) -> Any:
    """Keep the type of numbers or times, if the whole column has it. Anything else is text."""
    import pyarrow

    kinds = {type(value).__name__ for value in values} - {"NoneType"}
    if kinds in ({"int"}, {"float"}, {"int", "float"}, {"datetime"}, {"date"}, {"timedelta"}):
        with suppress(pyarrow.ArrowException, OverflowError):
            return pyarrow.array(values)
    return pyarrow.array(list(map(as_text, values)), "large_string")


def tidy(text: str, reading: Reading) -> str:
    """Blank out Markdown's fences and rules, and any `comment` lines. Each line keeps its number."""
    text = _MARKDOWN.sub("\n", "\n" + unicodedata.normalize("NFC", text))
    if reading.comment and reading.comment != NONE:
        text = re.sub(rf"\n{re.escape(reading.comment)}.*", "\n", text)
    return text[1:]


def ask_about_comment(line: int, reading: Reading) -> None:
    if reading.comment is None:
        reading.ask(
            f"line {line} may be a comment, or data that begins with '#'. Pass "
            f"{option('comment', '#')} to leave out such lines, or {option('comment', NONE)}"
        )


class TextSheet(Sheet):
    """CSV or the like. Comments may stand above the rows, and the last may be their header."""

    def __init__(self, text: str, reading: Reading, separator: str | None = None) -> None:
        text = tidy(text, reading)
        comments = None if reading.comment else _OPENING_COMMENTS.match(text[:SAMPLE])
        if comments:
            text = "\n" * comments[0].count("\n") + text[comments.end() :]
        self._text, self._layout = text, find_layout(text, separator=separator)
        if comments and _is_header(comments[1], text, self._layout):
            above = comments[0].count("\n") - 1
            self._text, self.begins_with_comment = text[:above] + comments[1] + text[above:], True
        self.separator = reading.delimiter = self._layout.separator
        super().__init__()
        width = median_high(map(len, self.head))
        for late in re.finditer(r"\n# .*", text):
            if self.separator == " " or late[0].count(self.separator) < max(width - 1, 1):
                ask_about_comment(text.count("\n", 0, late.end()) + 1, reading)
                break

    def _numbered(self) -> Iterator[tuple[list[str], int]]:
        for rows in read_rows((piece[0] for piece in _PIECE.finditer(self._text)), self._layout):
            yield from zip(([*map(str.strip, row)] for row in rows.cells), rows.lines, strict=True)

    def fields(self, table: Table, wanted: Sequence[int]) -> list[Field]:
        import pyarrow
        from pyarrow import csv

        mark, (*above, body) = self.separator, self._text.split("\n", table.first_line - 1)
        body = f"\n{body}\n"
        if above and table.header in self.head:  # the header comes again where files were joined
            body = re.sub(rf"\n\ufeff?{re.escape(above[-1])}(?=\n)", "\n", body)
        body = re.sub(rf'\n(?:""|[\t {re.escape(mark)}])++(?=\n)', "\n", body)[1:]
        data, is_quoted = self._strict(body, table.first_line)
        data, width, lines = _padded(data, ord(mark), len(table.names), is_quoted, table.first_line)
        read = [f"f{column}" for column in (*wanted, *range(len(table.names), width))]
        found = csv.read_csv(
            pyarrow.BufferReader(data),
            csv.ReadOptions(
                autogenerate_column_names=True,
                use_threads=False,
                block_size=min(len(data) + 1, 2**31 - 1),
            ),
            csv.ParseOptions(
                delimiter=mark, quote_char=is_quoted and '"', newlines_in_values=is_quoted
            ),
            csv.ConvertOptions(
                include_columns=list(set(read)), column_types=dict.fromkeys(read, "large_string")
            ),
        )
        return [Field(found[name].combine_chunks(), lines) for name in read]

    def _strict(self, body: str, first_line: int) -> tuple[bytes, bool]:
        """Return CSV in which quotes only enclose whole cells, and whether it has any."""
        mark = re.escape(self.separator)
        if self.separator == " ":
            body = re.sub(rf"(?m)({_QUOTED})|^ +| +$|( ) +", r"\1\2", body)
        data, is_quoted = body.encode(), self._layout.is_quoted is not False and '"' in body
        if not is_quoted or _has_whole_quotes(data, ord(self.separator)):
            return data, is_quoted

        def mended(cell: re.Match[str]) -> str:
            if cell[3]:
                line = first_line + body.count("\n", 0, cell.end())
                raise not_csv(line, "a quote is not closed at the end of its cell")
            return cell[1] or '"' + cell[2].replace('"', '""') + '"'

        other = rf"[^{mark}\n]"
        cells = rf'(?<!{other}) *+(?:({_QUOTED})(?!{other})|((?!"){other}*?"{other}*)|("))'
        try:
            return re.sub(cells, mended, body).encode(), True
        except NgramError:
            if self._layout.is_quoted:
                raise
            return data, False  # TSV that has no quoting


def _has_whole_quotes(data: bytes, separator: int) -> bool:
    """The data ends in a line feed, which serves as the byte before the first too."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = np.append(codes[quotes[0::2] - 1], codes[quotes[1::2] + 1])
    return len(quotes) % 2 == 0 and bool(np.isin(outside, [separator, *b'"\n']).all())


def _padded(
    data: bytes, separator: int, least: int, is_quoted: bool, first_line: int
) -> tuple[bytes, int, Int64s]:
    """Give short rows the blank cells that Arrow demands. Also return the width, and their lines."""
    codes = np.frombuffer(data, np.uint8)
    breaks, marks = np.flatnonzero(codes == ord("\n")), np.flatnonzero(codes == separator)
    is_end: Flags = np.ones(len(breaks), np.bool_)
    if is_quoted:
        is_inside = np.logical_xor.accumulate(codes == ord('"'))
        is_end, marks = ~is_inside[breaks], marks[~is_inside[marks]]
    ends, lines = breaks[is_end], first_line + np.append(0, np.flatnonzero(is_end)[:-1] + 1)
    is_row = np.diff(ends, prepend=-1) > 1
    widths = np.diff(marks.searchsorted(ends[is_row]), prepend=0) + 1
    width = max(least, _widest(widths, lines[is_row]))
    if np.any(widths < width):
        data = np.insert(codes, np.repeat(ends[is_row], width - widths), separator).tobytes()
    return data, width, lines[is_row]


def _widest(widths: Int64s, lines: Sequence[int] | Int64s) -> int:
    if widths.max() * len(widths) > 1_000_000 + 10 * widths.sum():
        raise NgramError(
            f"line {lines[widths.argmax()]} has {widths.max():,} cells, far more than others; mend it"
        )
    return int(widths.max())


def _is_header(comment: str, body: str, layout: Layout) -> bool:
    """A header is as wide as the first row. Above bare numbers, it must not read as a sentence."""
    sample = "\n".join([comment, *first_lines(body)[:1], ""])
    rows = first_rows(sample, layout._replace(skipped=0)).cells
    if len(rows) != 2 or not len(rows[0]) == len(rows[1]) > 1:
        return False
    has_words = any(re.search(r"[^\W\d_eE]", cell) for cell in rows[1])
    is_sentence = layout.separator == " " or any(" " in cell.strip() for cell in rows[0])
    return has_words or not is_sentence or bool(best_columns(rows[0], "to target state"))


def squared(rows: list[list[str]], lines: Sequence[int]) -> tuple[list[list[str]], list[int]]:
    """Pad the rows to one width, and drop the columns that hold nothing. Also list those kept."""
    _widest(np.array(list(map(len, rows))), lines)
    columns = list(zip_longest(*rows, fillvalue=""))
    used = [index for index, cells in enumerate(columns) if any(cells)]
    return list(map(list, zip(*(columns[index] for index in used), strict=True))), used
