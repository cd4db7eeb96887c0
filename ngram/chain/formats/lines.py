"""Layouts with a whole sequence in each row: lines of states, FASTA, a wide table, or paths."""

import logging
import re
from collections.abc import Sequence
from itertools import chain, islice, takewhile

import numpy as np

from ngram.chain.formats.columns import Column, Field, folded, is_number, typed_number
from ngram.chain.formats.events import STAMP_WORDS, Events
from ngram.chain.formats.reading import Reading
from ngram.chain.formats.sheets import Batch, Sheet, Table, ask_about_comment, columns_named, tidy
from ngram.chain.formats.times import looks_like_time, read_times
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE, first_lines

ARROW = re.compile(r" >{1,3} |[-=]{1,3}>|[→⇒⟶➔]|(?<=\w)>{1,3}(?=\w)")
_FASTA = re.compile(r"\s*(;.*\n)*>.*\n\s*[A-Za-z*-]+ *(\n|\Z)")
PATH_WORDS = "path paths", "journey journeys sequence touchpoints channels"
TOTALS = {"total", "totals", "sum", "row sum", "row total", "grand total", "all"}
_BETWEEN = re.compile(r"[-=]?>|→")
# A list as Python, NumPy, JSON or R writes it, and each name in it.
_LIST = re.compile(r"""(?:[\[(]|c\()\s*["'].*[\])]|\[\]""", re.DOTALL)
_LISTED = re.compile(r"""(["'])(.*?)\1( × \d+)?""")
_REPEATED = re.compile(r"(.*\S) × ([1-9]\d?)\s*")


def as_events(batch: Batch, others: Sequence[Field] = ()) -> Events:
    rows = np.repeat(np.arange(len(batch[0])), list(map(len, batch[0])))
    return Events(Column.of_rows(*batch), np.diff(rows, prepend=-1) > 0, rows, others)


def uncommented(text: str) -> list[str]:
    """Return the first lines that are surely data."""
    return [line for line in first_lines(text) if not line.startswith(("# ", "```"))]


def has_arrows(lines: list[str]) -> bool:
    spaced = [line for line in lines if len(line.split()) > 1 or ARROW.search(line)]
    return 2 * sum(bool(ARROW.search(line)) for line in spaced) > len(spaced)


def read_fasta(text: str, reading: Reading) -> Batch | None:
    """Each letter is a state. Lower case only marks repeats, and N, X and - are unknown."""
    if not _FASTA.match(text):
        return None
    if odd := re.search(r"(?m)^(?!\s*[>;]).*[^A-Za-z*\s-]", text):
        line = text.count("\n", 0, odd.end()) + 1
        raise NgramError(f"line {line} of this FASTA file holds more than letters; mend it")
    records = re.split(r"(?m)^ *>.*", re.sub(r"(?m)^ *;.*", "", text))[1:]
    letters = ["".join(record.split()).removesuffix("*") for record in records]
    letters = letters if reading.case == "keep" else list(map(str.upper, letters))
    is_protein = any(re.search("[EFILPQ]", record, re.IGNORECASE) for record in letters)
    marks = "" if reading.missing == "keep" else "Xx-" if is_protein else "Nn-"
    unknown = {mark: "" for mark in marks if any(mark in record for record in letters)}
    if unknown and reading.missing is None:
        raise NgramError(
            f"it has unknown letters or gaps. Pass {option('missing', 'cut')} to part the letters "
            f"around them, {option('missing', 'skip')} to join those, or "
            f"{option('missing', 'keep')} to make states of them"
        )
    rows = [list(map(unknown.get, each, each)) if unknown else list(each) for each in letters]
    return rows, range(1, len(rows) + 1)


def split_lines(text: str, reading: Reading) -> Batch:
    """Split at the separator that was given, at arrows, or else at spaces."""
    lines, given = tidy(text, reading).split("\n"), reading.separator
    if given == "":
        rows = [list("".join(line.split())) for line in lines]
    elif given is None and has_arrows(uncommented(text)):
        rows = [list(map(str.strip, ARROW.split(line))) for line in lines]
    else:
        mark = (given or "").strip(" ") or None
        rows = [list(map(str.strip, line.split(mark))) for line in lines]
    # A mark may fill every second place, as the dash does in "home - cart - exit".
    sample = [row for row in rows[:PREAMBLE] if row and row[0] != "#"]
    marks = {cell for row in sample for cell in row[1::2]}
    is_between = len(marks) == 1 and all(len(row) % 2 for row in sample)
    if given is None and is_between and not re.search(r"\w", mark := marks.pop()):
        reading.ask(
            f"{mark!r} stands between all the other states. Pass {option('separator', mark)} if "
            f"it only separates them, or {option('separator', ' ')} if it is a state"
        )
    hashed = {index for index, line in enumerate(lines) if line.startswith("# ")}
    if hashed and reading.comment is None:
        # Above the data, a line after "# " is a comment if it is not made of the others' states.
        states = {cell for i, row in enumerate(rows) if i not in hashed for cell in row if cell}
        for index in sorted(hashed) if states else ():
            if not states.issuperset(set(rows[index]) - {"#"}) and not any(map(any, rows[:index])):
                rows[index] = []
            elif not states.issuperset(rows[index]):
                ask_about_comment(index + 1, reading)
                break
    return rows, range(1, len(rows) + 1)


def line_events(batch: Batch, delimiter: str | None, reading: Reading) -> Events:
    """Drop any title and ids, and refuse rows that are no sequences. `delimiter` split a table."""
    numbered = [(line, _unpadded(cells)) for cells, line in zip(*batch, strict=True) if any(cells)]
    if all(len(cells) == 1 for _, cells in numbered):
        raise NgramError(
            "each line holds a single state, so there are no steps to count. If the column is one "
            f"sequence, put the header `state` above it, or name its header with {option('state')}"
            f". If each letter is a state, pass {option('separator', '')} or use FASTA"
        )
    if reading.separator is None and (title := _title_lines(numbered)):
        notify(f"Took line(s) 1-{numbered[title - 1][0]} for a title.", logging.WARNING)
        numbered = numbered[title:]
    lines, rows = [line for line, _ in numbered], [cells for _, cells in numbered]
    if reading.separator is not None:
        return as_events((rows, lines))
    # Real states recur. Cells of several words that never do are pieces of sentences.
    cells = list(islice(chain.from_iterable(rows), 2000))
    if delimiter and 3 * sum(len(cell.split()) > 2 for cell in set(cells)) > len(cells):
        raise NgramError(
            f"the states may be the words, or the phrases between each {delimiter!r}. "
            f"Pass {option('separator', ' ')} or {option('separator', delimiter)}"
        )
    if _looks_like_table(rows, headed=delimiter is not None):
        raise NgramError(
            "this looks like a table, but not one whose columns are known. For an event log, add "
            f"a header such as id,time,state or name its columns with {option('id')}, "
            f"{option('time')} and {option('state')}. If every line is a sequence, pass "
            f"{option('separator')}. A matrix or an edge list needs no fit"
        )
    if _begin_with_ids(rows):
        notify(f"Took {rows[0][0]!r} and those under it for ids.", logging.WARNING)
        rows = [cells[1:] for cells in rows]
    return as_events((rows, lines))


def _unpadded(cells: list[str]) -> list[str]:
    """Drop the blank cells at both ends."""
    if cells and cells[0] and cells[-1]:
        return cells
    filled = [index for index, cell in enumerate(cells) if cell]
    return cells[filled[0] : filled[-1] + 1] if filled else []


def _begin_with_ids(rows: list[list[str]]) -> bool:
    """An id, such as u17 or `Ann:`, comes once, and has a digit or colon that states lack."""
    marked = re.compile(r"\d|:$").search
    return (
        len({row[0] for row in rows}) == len(rows) > 2
        and all(marked(row[0]) for row in rows)
        and not any(map(marked, {cell for row in rows for cell in row[1:]}))
    )


def _title_lines(numbered: list[tuple[int, list[str]]]) -> int:
    """A title shares no word with what follows, and is one cell or has a blank line under it."""
    numbers = [number for number, _ in numbered[:PREAMBLE]]
    blanks = [row for row in range(1, len(numbers)) if numbers[row] > numbers[row - 1] + 1]
    single = len(list(takewhile(lambda line: len(line[1]) == 1, numbered[:PREAMBLE])))
    count = max(single, blanks[0] if blanks else 0)
    title = {cell for _, cells in numbered[:count] for cell in cells}
    below = numbered[count:]
    if 2 <= len(below) > count and all(title.isdisjoint(cells) for _, cells in below):
        return count
    return 0


def _looks_like_table(rows: list[list[str]], *, headed: bool) -> bool:
    """A table shows itself by a header that never recurs, or a column of times or numbers."""
    body = rows[-min(len(rows) - 1, 200) :]
    if len(rows) < 3:
        return False
    first = set(rows[0])
    if headed and len(first) >= max(map(len, body)) and all(map(first.isdisjoint, rows[1:])):
        return True
    if len(set(map(len, body))) > 1:
        return False
    columns = list(islice(zip(*body, strict=True), 50))
    measured = [all(is_number(c) or looks_like_time(c) for c in column) for column in columns]
    return any(measured) and (not all(measured) or any(map(looks_like_time, body[0][:50])))


def read_panel(sheet: Sheet, reading: Reading) -> Batch | None:
    """Return each subject's states in order, if a header such as id,2024,2025 is there."""
    for header, names in enumerate(sheet.head[:PREAMBLE]):
        columns = [column for column, name in enumerate(names) if re.search(r"\d", name)]
        times = [names[column] for column in columns]
        distinct = set(times)
        if not len(distinct) == len(times) >= max(2, len(_unpadded(names)) - 1):
            continue
        body = sheet.head[header + 1 :]
        if (
            len(body) >= 2
            and all(len(row) <= len(names) and distinct.isdisjoint(row) for row in body)
            and all(map(distinct.isdisjoint, sheet.head[:header]))
            and not any(len(_unpadded(row)) >= len(_unpadded(names)) for row in sheet.head[:header])
            and (order := _in_time_order(times, sheet.lines[header], reading))
        ):
            notify(f"Took line {sheet.lines[header]} for the times.")
            rows, lines = sheet.rows()
            padded = (row + [""] * (len(names) - len(row)) for row in rows[header + 1 :])
            states = [_unpadded([row[columns[index]] for index in order]) for row in padded]
            return states, lines[header + 1 :]
    return None


def _in_time_order(names: list[str], line: int, reading: Reading) -> list[int]:
    """Sort names that are dates or that count, as week 1 and week 2 do. Others give no order."""
    stems = {re.sub(r"\d+", "0", name) for name in names}
    if len(stems) == 1 and stems.pop().count("0") == 1:
        return list(np.argsort([float(re.findall(r"\d+", name)[0]) for name in names]))
    try:
        times = read_times(Column.of(names, [line] * len(names)), reading)
    except NgramError:
        if all(map(looks_like_time, names)):
            raise
        return []
    return [] if times.kind == "number" else list(np.argsort(times.values))


def find_paths(sheet: Sheet, name: str | None = None) -> Table | None:
    """Return the table with a column of paths that have arrows in them, or the column `name`."""

    def is_header(names: list[str], below: list[list[str]]) -> bool:
        if name is not None:
            return folded(name) in map(folded, names)
        if columns_named(names, STAMP_WORDS) or any(map(ARROW.search, names)):
            return False
        cells = (cell for row in below for cell in row[: len(names)])
        has_paths = (ARROW.search(cell) or _LIST.fullmatch(cell) for cell in cells)
        return bool(columns_named(names, *PATH_WORDS)) and any(has_paths)

    return sheet.table(is_header)


def path_events(table: Table, reading: Reading, others: Sequence[int]) -> Events:
    """Split the paths of a table. `others` are columns to bring along."""
    found = table.named(reading.path) if reading.path else columns_named(table.names, *PATH_WORDS)
    arrowed = [i for i in found if any(_BETWEEN.search(row[i]) for row in table.sample)]
    if len(found := arrowed or found) != 1:
        raise NgramError(f"cannot tell which column holds the paths; name it with {option('path')}")
    first, *fields = table.read([*found, *others])
    paths = first.text()
    is_total = paths.holds({cell for cell in paths.cells if folded(cell) in TOTALS})
    if reading.totals == "skip":
        paths, fields = paths.take(~is_total), [field.take(~is_total) for field in fields]
    for column in map(Field.text, fields) if reading.totals is None and is_total.any() else ():
        values = np.array([typed_number(cell) or 0 for cell in column.cells])[column.ids]
        if values[is_total].sum() >= 0.99 * values[~is_total].sum() > 0:
            reading.ask(
                f"line {paths.lines[is_total][0]} may hold totals, or be a path. Pass "
                f"{option('totals', 'skip')} to leave it out, or {option('totals', 'keep')}"
            )
    return as_events(split_paths(paths, reading), fields)


def split_paths(paths: Column, reading: Reading) -> Batch:
    """Split each at its arrows or at the separator, which is "" between letters."""
    between = re.compile(re.escape(reading.separator)) if reading.separator else _BETWEEN
    text = "".join(path for path in paths.cells if not _LIST.fullmatch(path))
    mark = None if between.search(text) else re.search("[,;|]", text)
    if mark and reading.separator is None:
        reading.ask(
            f"the paths have no arrows. If {mark[0]!r} stands between their steps, pass "
            f"{option('separator', mark[0])}; if it is part of a name, {option('separator', '>')}"
        )

    def steps(path: str) -> list[str]:
        if _LIST.fullmatch(path):
            found = [name + times for _, name, times in _LISTED.findall(path)] or [""]
        else:
            found = list(path or " ") if reading.separator == "" else between.split(path)
        if "×" in path:  # reports of web analytics shorten `Direct > Direct` to `Direct × 2`
            matches = [(step, _REPEATED.fullmatch(step)) for step in found]
            found = [name for step, m in matches for name in ([m[1]] * int(m[2]) if m else [step])]
        return list(map(str.strip, found))

    split = list(map(steps, paths.cells))
    return [split[cell] for cell in paths.ids.tolist()], paths.lines.tolist()
