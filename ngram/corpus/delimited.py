"""The rows of a CSV or TSV file as people save it, in a stream."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from ngram.corpus.fields import Batch, Field, Record
from ngram.corpus.passages import passages
from ngram.errors import NgramError
from ngram.io.separators import PREAMBLE, SEPARATORS, find_separator, first_lines

# Characters in one cell. Without some limit, a quote that is never closed would take in the file.
MAX_CELL = 1 << 27
# Characters that the layout is judged by.
_SAMPLE = 1 << 20
_NAME = re.compile(r"(?:[^\W\d][\w ./-]{0,29}(?<!\.))?")


class _Layout(NamedTuple):
    separator: str
    is_quoted: bool = True
    header: int = -1
    """Which row has the names; -1 if none does."""
    width: int = 0
    """How many cells most rows have, where there are no names to say."""

    def rows(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )


def looks_delimited(head: str) -> bool:
    """Whether there are short names above rows of as many cells, some with sentences in them."""
    for separator in SEPARATORS:
        if separator not in (top := head.partition("\n")[0]) or f"{separator} " in top:
            continue
        rows = list(islice(filter(any, _Layout(separator).rows(io.StringIO(head))), 50))
        if len(rows) > 2 and _is_header(rows[0], rows[1:], is_cut=not head.endswith("\n")):
            return True
    return False


def _is_header(names: list[str], rows: list[list[str]], is_cut: bool) -> bool:
    """In chat, a play or a log, the first line is like the rest: a speaker, and what is said."""
    if sum(map(bool, names)) < 2 or not all(map(_NAME.fullmatch, names)):
        return False
    if any(len(row) != len(names) for row in rows[: -1 if is_cut else None]):
        return False
    columns = list(zip(names, *(row for row in rows if row != names), strict=False))
    return not any(name and name in cells for name, *cells in columns) and any(
        name.count(" ") < 2 and any(cell.count(" ") > 1 for cell in cells)
        for name, *cells in columns
    )


def read_delimited(chunks: Iterator[bytes], field: Field) -> Iterator[Batch]:
    texts = (passage.decode() for passage in passages(chunks, "lines", prompt=True))
    sample = ""
    for text in texts:
        sample += text
        if len(sample) >= _SAMPLE:
            break
        # A slow pipe is answered once it has given a header, unless its quoting is in doubt.
        if "\t" not in sample and field.places(re.split('[;|,"\n]', sample)):
            break
    layout = _find_layout(sample[:_SAMPLE], field)
    lines = _Lines(chain([sample], texts))
    rows = layout.rows(lines, strict=True)
    records: list[Record] = []
    try:
        if layout.header < 0:
            names, header, place = [], None, int(field.column) - 1
        else:
            # A title above the header need not be well quoted.
            for names in islice(layout.rows(lines), layout.header + 1):  # noqa: B007
                header = lines.take()
            place, *others = field.places(names)
            if others:
                raise NgramError(f"several columns are named {field.column!r}; rename all but one")
        width = len(names) or layout.width
        keys = _distinct(names) or [str(number) for number in range(1, width + 1)]
        for cells in rows:
            raw = lines.take()
            if cells != names and any(map(str.strip, cells)):
                if width == 1 and any(cells[1:]):  # with one column, a comma is only a comma
                    cells = [raw]
                elif any(map(str.strip, cells[width:])):
                    raise csv.Error(f"{len(cells)} cells in a table of {width} columns")
                text_or_none = cells[place] if place < len(cells) else None
                records.append(Record(text_or_none, raw, dict(zip(keys, cells, strict=False))))
            if lines.has_run_dry:
                yield Batch(records, "delimited", header)
                records = []
    except csv.Error as error:
        raise NgramError(f"line {lines.number:,} is not CSV ({error}); check its quotes") from None
    yield Batch(records, "delimited", header)


def _distinct(names: list[str]) -> list[str]:
    """A name that comes again gains its column's number, so that no cell is lost under it."""
    firsts: dict[str, int] = {}
    return [
        name if firsts.setdefault(name, number) == number else f"{name}.{number}"
        for number, name in enumerate(names, 1)
    ]


class _Lines:
    """Feeds `csv`, and remembers the lines that each row was made of."""

    def __init__(self, texts: Iterator[str]) -> None:
        self._texts = texts
        self._waiting: list[str] = []
        self._given: list[str] = []
        self._next_number = 1
        self.number = 1
        """The line on which the latest row began."""
        self.has_run_dry = False
        """Whether the latest row reached the end of what had arrived."""

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        if not self._given:
            self.number, self.has_run_dry = self._next_number, False
        if not self._waiting:
            self._waiting = io.StringIO(next(self._texts)).readlines()[::-1]
        self._given.append(self._waiting.pop())
        self._next_number += 1
        self.has_run_dry |= not self._waiting
        return self._given[-1]

    def take(self) -> str:
        raw, self._given = "".join(self._given), []
        return raw.removesuffix("\n")


def _find_layout(sample: str, field: Field) -> _Layout:
    """The header is the row that names the column; of several, the one as wide as those below."""
    found: list[tuple[bool, int, int, _Layout]] = []
    for separator in () if field.column.isdecimal() else reversed(SEPARATORS):
        layout = _Layout(separator, _is_quoted(sample, separator))
        rows = list(islice(layout.rows(io.StringIO(sample)), 200))
        for number, row in enumerate(rows[:PREAMBLE]):
            if field.places(row):
                below = [len(each) for each in rows[number + 1 :] if any(each)]
                is_usual = len(row) > 1 and below.count(len(row)) > 0.8 * len(below)
                found.append((not is_usual, number, len(found), layout._replace(header=number)))
    if found:
        return min(found)[-1]
    separator = find_separator(first_lines(sample)).replace(" ", ",")
    layout = _Layout(separator, _is_quoted(sample, separator))
    rows = list(islice(layout.rows(io.StringIO(sample)), 200))
    widest = max(rows[:PREAMBLE], key=len)
    if field.column.isdecimal() and 1 <= int(field.column[:9]) <= len(widest):
        usual = Counter(len(row) for row in rows if row).most_common(1)[0][0]
        return layout._replace(width=max(usual, int(field.column)))
    raise field.not_among(widest, ", or its number if there is no header")


def _is_quoted(sample: str, separator: str) -> bool:
    """Many programs write TSV without quoting, and a sentence in it may begin with a quote."""
    if separator != "\t":
        return True
    # If each line is a whole row, a quote that is closed on a later line only happens to be.
    tabs = {line.count("\t") for line in sample.split("\n")[:-1] if line}
    are_rows = len(tabs) == 1 and tabs != {0}
    try:
        rows = _Layout(separator).rows(io.StringIO(sample), strict=True)
        return not any(are_rows and "\n" in cell and "\t" in cell for row in rows for cell in row)
    except csv.Error as error:
        return len(sample) == _SAMPLE and "end of data" in str(error)
