"""A file of observations -> sequences of states, whether it has one a line or is an event log."""

import logging
import re
from datetime import timedelta
from itertools import chain, groupby, islice, takewhile
from operator import methodcaller

from ngram.chain.fitting import Visits
from ngram.chain.formats.events import STATE_WORDS, Columns, find_header, read_events
from ngram.chain.formats.numbers import is_number
from ngram.chain.formats.panel import read_panel
from ngram.chain.formats.table import (
    Table,
    folded,
    spellings,
    tidy,
    unpadded,
)
from ngram.chain.formats.times import looks_like_time
from ngram.errors import NgramError, one_of
from ngram.io.files import StrPath, display_name, read_text
from ngram.io.tables import PREAMBLE, find_separator, first_lines

_ARROW = re.compile(r" > |->|→|(?<=\w)>(?=\w)")
_Lines = tuple[list[list[str]], list[list[int]]]


def read_sequences(
    path: StrPath,
    *,
    id: str | None = None,
    time: str | None = None,
    state: str | None = None,
    gap: str | float | timedelta | None = None,
    dates: str | None = None,
    separator: str | None = None,
    missing: str | None = None,
    case: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> list[list[str]]:
    """Read an event log, or a file with one sequence a line, for `Chain.fit`.

    `id`, `time` and `state` name a log's columns, and `gap` cuts a sequence at a longer pause.
    The other options settle what a file leaves ambiguous; an error names the one it needs.
    """
    text, given = read_text(path, encoding), Columns(time, id, state)
    if missing is not None:
        one_of("missing", missing, ("skip", "cut"))
    try:
        if not text.strip():
            raise NgramError("the file is empty; export it again")
        table = None if separator else _as_table(text, given, decimal)
        panel = table and gap is None and not any(given) and read_panel(table, dates)
        header = None if table is None or panel else find_header(table.rows, given)
        if panel:
            sequences, lines = panel
        elif table is not None and header is not None:
            sequences, lines = read_events(table.squared(), header, given, gap, dates, case)
        elif gap is not None or any(given):
            raise NgramError("found no event log; give it a first line such as id,time,state")
        else:
            sequences, lines = _read_lines(text, table, separator)
        names = spellings(filter(None, chain.from_iterable(sequences)), case)
        cleaned = [[names[name] for name in run] for run in _runs(sequences, lines, missing)]
    except NgramError as error:
        raise NgramError(f"{display_name(path)}: {error}") from None
    return cleaned if header is None else Visits(cleaned)


def _as_table(text: str, given: Columns, decimal: str | None) -> Table | None:
    """Return None for states between spaces or arrows, where a quote is only a character."""
    sample = first_lines(tidy(text))
    separator = find_separator(sample)
    if _has_arrows(sample) and not any(map(looks_like_time, sample)):
        if separator != " " and all(separator in line for line in sample if _ARROW.search(line)):
            raise NgramError(
                f"the lines hold both arrows and {separator!r}, so the paths seem to be one column "
                "of a table. Keep only that column or, if it is not so, pass --separator"
            )
        return None
    if separator != " ":
        return Table(text, separator, decimal)
    heading = folded(given.state or "state")
    if any(folded(line.strip().strip('"')) == heading for line in sample[:PREAMBLE]):
        return Table(text, "\t", decimal)  # a single column
    spaced = [line.split() for line in sample]
    if max(map(len, spaced), default=0) == 1 and folded(spaced[0][0]) in STATE_WORDS[1].split():
        return Table(text, "\t", decimal)
    if any(given) or any({"time", "state"} <= set(map(folded, row[:9])) for row in spaced[:1]):
        return Table(text, " ", decimal)
    return None


def _has_arrows(lines: list[str]) -> bool:
    spaced = [line for line in lines if len(line.split()) > 1 or _ARROW.search(line)]
    return 2 * sum(bool(_ARROW.search(line)) for line in spaced) > len(spaced)


def _read_lines(text: str, table: Table | None, separator: str | None) -> _Lines:
    if table is not None:
        numbered = list(zip(table.lines, table.rows, strict=True))
    else:
        lines = tidy(text).split("\n")
        if not separator and _has_arrows(lines):
            split = map(_ARROW.split, lines)
        else:
            split = map(methodcaller("split", (separator or "").strip(" ") or None), lines)
        numbered = [(n, list(map(str.strip, cells))) for n, cells in enumerate(split, 1)]
    numbered = [(number, unpadded(cells)) for number, cells in numbered if any(cells)]
    if not numbered:
        raise NgramError("there are no states in it; export it again")
    if len(numbered) > 1 and all(len(cells) == 1 for _, cells in numbered):
        raise NgramError(
            "each line holds a single state, so there are no steps to count. If the column is "
            "one sequence, put the header `state` above it or name its header with --state"
        )
    if not separator and (title := _title_lines(numbered)):
        logging.getLogger("ngram").warning(f"Took line(s) 1-{numbered[title - 1][0]} for a title.")
        numbered = numbered[title:]
    rows = [cells for _, cells in numbered]
    if table is not None and _looks_like_prose(rows):
        raise NgramError(
            f"the states may be the words, or the phrases between each {table.separator!r}. "
            f"Pass --separator ' ' or --separator '{table.separator}'"
        )
    if not separator and _looks_like_table(rows, headed=table is not None):
        raise NgramError(
            "this looks like a table, but not one whose columns are known. For an event log, add "
            "a header such as id,time,state or name its columns with --id, --time and --state. "
            "If every line is a sequence, pass --separator. A matrix or an edge list needs no fit"
        )
    if not separator and _begin_with_ids(rows):
        logging.getLogger("ngram").warning(f"Took {rows[0][0]!r} and those under it for ids.")
        numbered = [(number, cells[1:]) for number, cells in numbered if cells[1:]]
    return [cells for _, cells in numbered], [[number] * len(cells) for number, cells in numbered]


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
    """Tell a table by a header that never recurs, or by a column of times or of numbers."""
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


def _looks_like_prose(rows: list[list[str]]) -> bool:
    """States come again and again. Cells of several words that do not are pieces of sentences."""
    cells = list(islice(chain.from_iterable(rows), 2000))
    return 3 * sum(len(cell.split()) > 2 for cell in set(cells)) > len(cells)


def _runs(
    sequences: list[list[str]], lines: list[list[int]], missing: str | None
) -> list[list[str]]:
    runs = []
    for states, places in zip(sequences, lines, strict=True):
        if all(states):
            runs.append(states)
        elif missing == "skip":
            runs.append(list(filter(None, states)))
        elif missing == "cut":
            runs.extend(list(run) for known, run in groupby(states, bool) if known)
        else:
            raise NgramError(
                f"line {places[states.index('')]} has a blank where a state should be. Pass "
                "--missing skip to join the states around it, or --missing cut to part them"
            )
    return runs
