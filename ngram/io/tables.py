"""CSV and TSV as people save them. Corpora and chains are both read through this.

In: text with "\\n" line ends, as `ngram.io.files` gives it. Out: batches of rows, with their lines.
Order: `find_layout` judges the separator, the quoting and the header by the start of the text, and
`read_rows` parses the rest as it arrives. `find_column` finds a column by its name.
"""

import csv
import importlib.util
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, compress, islice, pairwise
from typing import Any, NamedTuple

from ngram.errors import NgramError

SEPARATORS = "\t;|,"  # the comma last, because it may be a decimal mark
# How many rows may come above the header.
PREAMBLE = 30
# Characters that a layout is judged by.
SAMPLE = 1 << 20

_SAMPLE_ROWS = 200
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[;,\t]*\n')
_OPEN_QUOTE = "a quote is never closed"

# The limit on a cell's size belongs to the whole process, so it is raised in a copy of the parser.
# Without some limit, a quote that is never closed would take in the file.
_spec: Any = importlib.util.find_spec("_csv")
_parser = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_parser)
_parser.field_size_limit(1 << 27)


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


class Rows(NamedTuple):
    cells: list[list[str]]
    lines: Sequence[int]
    """The line on which each row begins, counted from 1."""
    raw: Sequence[str] = ()
    """Each row as it stands in the file, with its line end."""

    def without(self, header: Sequence[str] = ()) -> "Rows":
        """Leave out empty rows, and repeats of the header, as in files that were joined."""
        names = trimmed(header)
        firsts = [row[0].strip() if row else "" for row in self.cells]
        if all(firsts) and not (names and names[0] in firsts):
            return self  # the usual case, kept quick
        kept = [row not in ([], names) for row in map(trimmed, self.cells)]
        return Rows(*(list[Any](compress(each, kept)) for each in self))


def trimmed(row: Sequence[str]) -> list[str]:
    """The cells without spaces around them, and without the empty ones at the end."""
    cells = list(map(str.strip, row))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_column(names: Iterable[str], wanted: str | None) -> list[int]:
    """Return the places of a name: as it is spelled, or else in any letter case and spacing."""
    spelled = list(names)
    if wanted is None or wanted in spelled:
        return [place for place, name in enumerate(spelled) if name == wanted]
    key, *keys = (folded(name.replace("_", " ")).removesuffix(".") for name in (wanted, *spelled))
    return [place for place, each in enumerate(keys) if each == key]


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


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
    return Layout(separator, find_quoting(sample, separator), skipped=1 if hint else 0)


def _headers(
    sample: str, separator: str, is_header: Callable[[list[str]], object]
) -> Iterator[tuple[tuple[bool, int], Layout]]:
    """Yield (rank, layout) for each row that may be the header. The lowest rank is best."""
    rows = first_rows(sample, Layout(separator, find_quoting(sample, separator)))
    for number, (names, line, raw) in enumerate(islice(zip(*rows, strict=True), PREAMBLE)):
        if is_header(names):
            below = list(map(len, rows.cells[number + 1 :]))
            is_usual = len(names) > 1 and below.count(len(names)) > 0.8 * len(below)
            header = raw.removesuffix("\n")
            skipped = line + header.count("\n")
            is_quoted = find_quoting(sample.split("\n", skipped)[-1], separator)
            yield (not is_usual, line), Layout(separator, is_quoted, names, header, skipped)


def first_lines(text: str) -> list[str]:
    """Return enough to tell the separator by, without blank lines, and with long ones cut."""
    lines = (match[0] for match in re.finditer(r"[^\n]+", text))
    return [line[:100_000] for line in islice(filter(str.strip, lines), _SAMPLE_ROWS)]


def find_separator(lines: list[str]) -> str:
    """Of the separators in many lines, return the one that gives most rows of one width, or " "."""

    def widths(separator: str) -> Counter[int]:
        rows = _parse(lines, Layout(separator))[0].cells
        split = Counter(len(row) for row in rows if len(row) > 1)
        # Sentences have a comma here and there, but a line of a single word is no evidence.
        spaced = sum(separator not in line and " " in line.strip() for line in lines)
        return split if 2 * split.total() > spaced else Counter()

    found = {separator: widths(separator) for separator in SEPARATORS}
    most = max(split.total() for split in found.values())
    common = [separator for separator, split in found.items() if 2 * split.total() > most]
    return max(common, key=lambda separator: max(found[separator].values()), default=" ")


def find_quoting(text: str, separator: str) -> bool | None:
    """Many programs write TSV without quoting, and a sentence in it may begin with a quote."""
    if separator != "\t":
        return True
    if '"' not in text:
        return None
    lines = io.StringIO(text).readlines()
    rows, _, fault = _parse(lines, Layout(separator), strict=True)
    if fault and fault != _OPEN_QUOTE:
        return False
    tabs = [line.count("\t") for line in lines if line.endswith("\n") and line != "\n"] or [0]
    # If each line below the titles is a whole row, a quote is closed on a later line by chance.
    are_rows = tabs[-1] > 0 and set(tabs[min(tabs.index(tabs[-1]), PREAMBLE) :]) == {tabs[-1]}
    cells = chain.from_iterable(_parse(lines, Layout(separator))[0].cells)
    if are_rows and any("\n" in cell and "\t" in cell for cell in cells):
        return False
    return any("\n" in cell or "\t" in cell for cell in chain.from_iterable(rows.cells)) or None


def first_rows(text: str, layout: Layout) -> Rows:
    """The first few hundred rows below the header, to judge a table by. Bad quotes are ignored."""
    lines = io.StringIO(text[:SAMPLE]).readlines()[layout.skipped :]
    return _parse(lines, layout, most=_SAMPLE_ROWS)[0].without()


def _refuse(damage: str) -> None:
    raise NgramError(damage)


def read_rows(
    texts: Iterable[str], layout: Layout, on_damage: Callable[[str], None] = _refuse
) -> Iterator[Rows]:
    """Yield the rows below the header, a batch for each of `texts`, which are whole lines.

    If `on_damage` returns, the line with bad quotes is left out.

    >>> [rows.cells for rows in read_rows(['a,"b\\n', 'c"\\nd,e\\n'], Layout(",")) if rows.cells]
    [[['a', 'b\\nc'], ['d', 'e']]]
    """
    held: list[str] = []  # the lines of a row that a quote has left open
    to_skip, size, tried = layout.skipped, 0, 0
    for text in chain(filter(None, texts), [""]):
        lines = io.StringIO(text).readlines()
        held += lines[to_skip:]
        to_skip, size = max(0, to_skip - len(lines)), size + len(text)
        if text and SAMPLE < size < 2 * tried:  # a long cell is not parsed again for every text
            continue
        while held:
            rows, used, fault = _parse(held, layout, strict=True)
            if layout.is_quoted is None and (fault or used > len(rows.cells)):
                is_quoted = find_quoting("".join(held), layout.separator)
                if is_quoted is not None or not text or tried > SAMPLE:
                    layout = layout._replace(is_quoted=bool(is_quoted))
                    continue
            yield rows.without(layout.names)
            if is_damaged := bool(fault and (fault != _OPEN_QUOTE or not text)):
                line = layout.skipped + used + 1
                on_damage(f"line {line:,} is not CSV ({fault}); check its quotes")
                used += 1
            held, layout = held[used:], layout._replace(skipped=layout.skipped + used)
            if not is_damaged:
                break
        size = tried = sum(map(len, held))


def _parse(
    lines: list[str], layout: Layout, strict: bool = False, most: int | None = None
) -> tuple[Rows, int, str | None]:
    """Return the rows up to any fault, how many lines they take, and that fault."""
    reader = _parser.reader(
        lines,
        delimiter=layout.separator,
        quoting=csv.QUOTE_NONE if layout.is_quoted is False else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
        strict=strict,
    )
    cells: list[list[str]] = []
    fault, first = None, layout.skipped + 1
    try:
        cells += islice(reader, most)
    except _parser.Error as error:
        fault = _OPEN_QUOTE if "end of data" in str(error) else str(error)
    if len(cells) == reader.line_num:  # a line for each row
        return Rows(cells, range(first, first + len(cells)), lines[: len(cells)]), len(cells), fault
    ends = [0, *accumulate(1 + "".join(row).count("\n") for row in cells)]
    raw = ["".join(lines[start:end]) for start, end in pairwise(ends)]
    return Rows(cells, [first + start for start in ends[:-1]], raw), ends[-1], fault
