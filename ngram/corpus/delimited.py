"""The rows of a CSV or TSV file, as records."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from ngram.corpus.fields import Batch, Field, Record
from ngram.corpus.passages import passages
from ngram.errors import NgramError
from ngram.io import tables
from ngram.io.tables import PREAMBLE, SEPARATORS, Layout, find_layout, first_rows, read_rows

_NAME = re.compile(r"(?:[^\W\d][\w ./-]{0,29}(?<!\.))?")


def looks_delimited(head: str) -> bool:
    """Whether there are short names above rows of as many cells, some with sentences in them."""
    for separator in SEPARATORS:
        if separator not in (top := head.partition("\n")[0]) or f"{separator} " in top:
            continue
        rows = list(filter(any, first_rows(head, Layout(separator)).cells))[:50]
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
        if len(sample) >= tables.SAMPLE:
            break
        # A slow pipe is answered once it has given a header, unless its quoting is in doubt.
        if "\t" not in sample and field.places(re.split('[;|,"\n]', sample)):
            break
    layout, keys, place = _find_column(sample, field)
    width = len(keys)
    yield Batch([], "delimited", layout.header)
    for rows in read_rows(chain([sample], texts), layout):
        records = []
        for cells, line, raw in zip(*rows, strict=True):
            if cells == layout.names or not any(map(str.strip, cells)):
                continue
            if width == 1 and any(cells[1:]):  # with one column, a comma is only a comma
                cells = [raw]
            elif any(map(str.strip, cells[width:])):
                raise NgramError(
                    f"line {line:,} has {len(cells)} cells in a table of {width} columns; "
                    "check its quotes"
                )
            cell = cells[place] if place < len(cells) else None
            records.append(Record(cell, raw, dict(zip(keys, cells, strict=False))))
        yield Batch(records, "delimited", layout.header)


def _find_column(sample: str, field: Field) -> tuple[Layout, list[str], int]:
    """Return the layout, a key for each column, and the place of the field among them."""
    is_number = field.column.isdecimal()
    layout = find_layout(sample, None if is_number else field.places)
    if layout.names:
        place, *others = field.places(layout.names)
        if others:
            raise NgramError(f"several columns are named {field.column!r}; rename all but one")
        return layout, _distinct(layout.names), place
    if layout.separator == " ":
        layout = layout._replace(separator=",")
    rows = first_rows(sample, layout).cells
    widest = max(rows[:PREAMBLE], key=len, default=[])
    if not is_number or not 1 <= int(field.column[:9]) <= len(widest):
        raise field.not_among(widest, ", or its number if there is no header")
    usual = Counter(len(row) for row in rows if row).most_common(1)[0][0]
    numbers = range(1, max(usual, int(field.column)) + 1)
    return layout, list(map(str, numbers)), int(field.column) - 1


def _distinct(names: Sequence[str]) -> list[str]:
    """A name that comes again gains its column's number, so that no cell is lost under it."""
    firsts: dict[str, int] = {}
    return [
        name if firsts.setdefault(name, number) == number else f"{name}.{number}"
        for number, name in enumerate(names, 1)
    ]
