"""CSV and TSV as people save them: `find_layout` judges the start, and `read_rows` streams rows.

All text here has "\\n" line ends, as `ngram.io.files` gives it.
"""

import csv
import io
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple

from ngram.errors import NgramError

SEPARATORS = "\t;|,"  # the comma last, because it may be a decimal mark
# How many rows may come above the header.
PREAMBLE = 30
# Characters that a layout is judged by.
SAMPLE = 1 << 20
# Characters in one cell. Without some limit, a quote that is never closed would take in the file.
_MAX_CELL = 1 << 27

_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[;,\t]*\n')
_PARSING = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must not inherit the lock while it is held
    os.register_at_fork(
        before=_PARSING.acquire, after_in_parent=_PARSING.release, after_in_child=_PARSING.release
    )


class Layout(NamedTuple):
    separator: str
    is_quoted: bool | None = True
    """None for TSV while it is unknown whether quotes enclose cells or are part of them."""
    names: Sequence[str] = ()
    """The header's cells, if one was asked for and found."""
    header: str | None = None
    """The header as it stands in the file."""
    skipped: int = 0
    """How many lines come before the first row: titles and the header."""


class _Rows(NamedTuple):
    """Some consecutive rows. A blank line is a row with no cells."""

    cells: list[list[str]]
    lines: Sequence[int]
    """The line on which each row begins, counted from 1."""
    raw: list[str]
    """Each row as it stands in the file."""


def find_layout(
    text: str, is_header: Callable[[list[str]], object] | None = None, separator: str | None = None
) -> Layout:
    """Judge a table by its start. A separator of " " means that none was found.

    The header is the first row that `is_header` accepts, preferring one as wide as those below.

    >>> find_layout("Survey, 2020\\nid;text\\n1;Yes, sir\\n", lambda row: "text" in row)
    Layout(separator=';', is_quoted=True, names=['id', 'text'], header='id;text', skipped=2)
    """
    sample = text[:SAMPLE]
    if hint := _EXCEL_HINT.match(sample):
        separator = separator or hint[1]
    if is_header:
        separators = [separator] if separator else reversed(SEPARATORS)
        found = [each for mark in separators for each in _headers(sample, mark, is_header)]
        if found:
            return min(found, key=lambda each: each[0])[1]
    separator = separator or find_separator(first_lines(sample))
    return Layout(separator, _find_quoting(sample, separator), skipped=1 if hint else 0)


def _headers(
    sample: str, separator: str, is_header: Callable[[list[str]], object]
) -> Iterator[tuple[tuple[bool, int], Layout]]:
    """Yield (rank, layout) for each row that may be the header. The lowest rank is best."""
    rows = first_rows(sample, Layout(separator, _find_quoting(sample, separator)))
    for number, (names, line, raw) in enumerate(islice(zip(*rows, strict=True), PREAMBLE)):
        if is_header(names):
            below = [len(row) for row in rows.cells[number + 1 :] if any(row)]
            is_usual = len(names) > 1 and below.count(len(names)) > 0.8 * len(below)
            skipped = line + raw.count("\n")
            is_quoted = _find_quoting(sample.split("\n", skipped)[-1], separator)
            yield (not is_usual, number), Layout(separator, is_quoted, names, raw, skipped)


def first_lines(text: str) -> list[str]:
    """Return enough to tell the separator by, without blank lines, and with long ones cut."""
    lines = (match[0] for match in re.finditer(r"[^\n]+", text))
    return [line[:100_000] for line in islice(filter(str.strip, lines), _SAMPLE_ROWS)]


def find_separator(lines: list[str]) -> str:
    """Of the separators in many lines, return the one that gives most rows of one width, or " "."""

    def widths(separator: str) -> Counter[int]:
        split = Counter(len(row) for row in _parse(lines, Layout(separator))[0] if len(row) > 1)
        # Sentences have a comma here and there, but a line of a single word is no evidence.
        spaced = sum(separator not in line and " " in line.strip() for line in lines)
        return split if 2 * split.total() > spaced else Counter()

    found = {separator: widths(separator) for separator in SEPARATORS}
    most = max(split.total() for split in found.values())
    common = [separator for separator, split in found.items() if 2 * split.total() > most]
    return max(common, key=lambda separator: max(found[separator].values()), default=" ")


def _find_quoting(text: str, separator: str) -> bool | None:
    """Many programs write TSV without quoting, and a sentence in it may begin with a quote."""
    if separator != "\t":
        return True
    if '"' not in text:
        return None
    lines = io.StringIO(text).readlines()
    tabs = [line.count("\t") for line in lines if line.endswith("\n") and line != "\n"] or [0]
    # If each line below the titles is a whole row, a quote is closed on a later line by chance.
    are_rows = tabs[-1] > 0 and set(tabs[min(tabs.index(tabs[-1]), PREAMBLE) :]) == {tabs[-1]}
    cells = chain.from_iterable(_parse(lines, Layout(separator))[0])
    if are_rows and any("\n" in cell and "\t" in cell for cell in cells):
        return False
    rows, _, error = _parse(lines, Layout(separator), strict=True)
    if error and not _is_cut_short(error):
        return False
    return any("\n" in cell or "\t" in cell for cell in chain.from_iterable(rows)) or None


def first_rows(text: str, layout: Layout) -> _Rows:
    """The first few hundred rows below the header, to judge a table by. Bad quotes are ignored."""
    lines = io.StringIO(text[:SAMPLE]).readlines()[layout.skipped :]
    cells, ends, _ = _parse(lines, layout, most=_SAMPLE_ROWS)
    return _rows(cells, ends, lines, layout.skipped + 1)


def _refuse(damage: str) -> None:
    raise NgramError(damage)


def read_rows(
    texts: Iterable[str], layout: Layout, on_damage: Callable[[str], None] = _refuse
) -> Iterator[_Rows]:
    """Yield the rows below the header, a batch for each of `texts`, which are whole lines.

    If `on_damage` returns, the line with bad quotes counts as blank.

    >>> [rows.cells for rows in read_rows(['a,"b\\n', 'c"\\nd,e\\n'], Layout(","))]
    [[['a', 'b\\nc'], ['d', 'e']]]
    """
    to_skip, number = layout.skipped, layout.skipped + 1
    held: list[str] = []  # the lines of a row that a quote has left open
    size = tried = 0
    for text in chain(filter(None, texts), [""]):
        lines = io.StringIO(text).readlines()
        held += lines[to_skip:]
        to_skip, size = max(0, to_skip - len(lines)), size + len(text)
        if text and SAMPLE < size < 2 * tried:  # a long cell is not parsed again for every text
            continue
        if layout.is_quoted is None:
            layout = layout._replace(is_quoted=_find_quoting("".join(held), layout.separator))
        is_last = not text and layout.is_quoted is not None
        rows, used = _whole_rows(held, layout, number, on_damage, is_last)
        if used < len(held) and layout.is_quoted is None and (not text or tried > SAMPLE):
            layout = layout._replace(is_quoted=False)  # this TSV's quote is never closed
            rows, used = _whole_rows(held, layout, number, on_damage, False)
        held, number = held[used:], number + used
        size = tried = sum(map(len, held))
        if rows.cells:
            yield rows


def _whole_rows(
    lines: list[str], layout: Layout, number: int, on_damage: Callable[[str], None], is_last: bool
) -> tuple[_Rows, int]:
    """Return the rows that end within `lines`, and how many lines they take."""
    cells, ends, error = _parse(lines, layout, strict=True)
    while error and (is_last or not _is_cut_short(error)):
        cause = "a quote is never closed" if _is_cut_short(error) else error
        on_damage(not_csv(number + ends[-1], cause).template)
        start = ends[-1] + 1
        more, stops, error = _parse(lines[start:], layout, strict=True)
        cells += [[], *more]
        ends += (start + stop for stop in stops)
    return _rows(cells, ends, lines, number), ends[-1]


def _rows(cells: list[list[str]], ends: list[int], lines: list[str], number: int) -> _Rows:
    if len(cells) == ends[-1]:  # a line for each row
        raw = [line.removesuffix("\n") for line in lines[: len(cells)]]
        return _Rows(cells, range(number, number + len(cells)), raw)
    raw = ["".join(lines[start:end]).removesuffix("\n") for start, end in pairwise(ends)]
    return _Rows(cells, [number + start for start in ends[:-1]], raw)


def _parse(
    lines: list[str], layout: Layout, strict: bool = False, most: int | None = None
) -> tuple[list[list[str]], list[int], csv.Error | None]:
    """Return the rows, how many lines come before each and after the last, and any error."""
    reader = csv.reader(
        lines,
        delimiter=layout.separator,
        quoting=csv.QUOTE_NONE if layout.is_quoted is False else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=strict,
    )
    cells, ends = [], [0]
    # The limit on a cell belongs to the whole process, so it is raised only while parsing.
    with _PARSING:
        limit = csv.field_size_limit(_MAX_CELL)
        try:
            for row in islice(reader, most):
                cells.append(row)
                ends.append(reader.line_num)
        except csv.Error as error:
            return cells, ends, error
        finally:
            csv.field_size_limit(limit)
    return cells, ends, None


def _is_cut_short(error: csv.Error) -> bool:
    return "end of data" in str(error)


def not_csv(line: int, cause: object) -> NgramError:
    return NgramError(f"line {line:,} is not CSV ({cause}); check its quotes")
