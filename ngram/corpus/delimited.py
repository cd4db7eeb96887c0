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
# What a data set has beside its text: an id, a score or a class.
_LABEL = re.compile(
    r"[-+]?\d+(?:\.\d+)?|spam|ham|pos(?:itive)?|neg(?:ative)?|neutral|true|false|__label__\S+",
    re.IGNORECASE,
)
# How many rows are read to recognise a table.
_JUDGED = 50
# With this many rows, a tab at the same place in each is no accident.
_MANY = 20


def looks_delimited(head: str) -> bool:
    """Whether rows of one width have sentences in them, and names above or labels beside."""
    for separator in SEPARATORS:
        if separator not in (top := head.partition("\n")[0]) or _is_punctuation(head, separator):
            continue
        rows = _even_rows(head, find_layout(head, separator=separator))
        if len(rows) > 2 and f"{separator} " not in top and _is_header(rows[0], rows[1:]):
            return True
        if len(rows) > 1 and _is_labelled(rows, separator):
            return True
    return False


def has_column(head: str, field: Field) -> bool:
    """Whether the text is an even table, with the field in its header or among its numbers."""
    if field.column.isdecimal():
        layout = find_layout(head)
        rows = _even_rows(head, layout) if layout.separator != " " else []
        return bool(rows) and not _is_punctuation(head, layout.separator)
    layout = find_layout(head, field.places)
    if len(layout.names) == 1:
        return layout.skipped == 1
    rows = _even_rows(head, layout)
    return bool(rows) and len(rows[0]) == len(layout.names)


def _even_rows(head: str, layout: Layout) -> list[list[str]]:
    """The first rows, if they are all as wide."""
    rows = list(filter(any, first_rows(head, layout).cells))[:_JUDGED]
    if len(rows) > 2 and len(rows[-1]) < len(rows[0]) and not head.endswith("\n"):
        rows.pop()  # the head ends within it
    return rows if len(set(map(len, rows))) == 1 else []


def _is_punctuation(head: str, separator: str) -> bool:
    """In a sentence, a space follows each comma or semicolon."""
    return separator in ",;" and head.count(separator) == head.count(f"{separator} ")


def _is_labelled(rows: list[list[str]], separator: str) -> bool:
    columns = list(zip(*rows, strict=True))
    worded = [any(cell.count(" ") > 1 for cell in column) for column in columns]
    if not any(worded) or all(worded):
        return False
    others = [column for column, has_words in zip(columns, worded, strict=True) if not has_words]
    if any(all(map(_LABEL.fullmatch, column)) for column in others):
        return True
    # A tab may also just indent a line, or follow a speaker's name.
    filled = sum(map(all, others))
    return separator == "\t" and filled >= (1 if len(rows) >= _MANY else 2)


def _is_header(names: list[str], rows: list[list[str]]) -> bool:
    """In chat, a play or a log, the first line is like the rest: a speaker, and what is said."""
    if sum(map(bool, names)) < 2 or not all(map(_NAME.fullmatch, names)):
        return False
    columns = list(zip(names, *(row for row in rows if row != names), strict=False))
    return not any(name and name in cells for name, *cells in columns) and any(
        name.count(" ") < 2 and any(cell.count(" ") > 1 for cell in cells)
        for name, *cells in columns
    )


def read_delimited(chunks: Iterator[bytes], field: Field, whole: bool) -> Iterator[Batch]:
    """With `whole`, a record has all its cells, and not only its text."""
    texts = (passage.decode() for passage in passages(chunks, "lines", promptly=True))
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
            cell = cells[place] if place < len(cells) else ""
            fields = dict(zip(keys, cells, strict=False)) if whole else {}
            records.append(Record(cell or None, raw, fields))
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
