"""Reading sequences of states from observations in any layout."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ngram.chain.formats.columns import (
    Column,
    folded,
    missing_cells,
    mostly_single,
    placeholders,
    spelled_one_way,
)
from ngram.chain.formats.events import STATE_WORDS, Events, find_header, read_events
from ngram.chain.formats.lines import ARROW, has_arrows, read_fasta, sequence_rows, split_lines
from ngram.chain.formats.numbers import read_numbers
from ngram.chain.formats.panel import read_panel
from ngram.chain.formats.paths import find_path_header, path_events
from ngram.chain.formats.reading import Gap, Reading
from ngram.chain.formats.sheets import Batch, Sheet, Table, flattened, text_sheet, tidy
from ngram.chain.formats.sources import TableSource, open_source, source_name
from ngram.chain.formats.times import DAY, looks_like_time
from ngram.chain.observations import END_QUESTION, Observed, Stretch, Visit
from ngram.errors import NgramError, option
from ngram.io.tables import PREAMBLE, SAMPLE, find_separator, first_lines
from ngram.runtime.arrays import Flags, Int64s

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SEASONS = ("Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov")
_PERIODS = ("year", "season", "quarter", "month", "weekday")


def read_sequences(
    path: TableSource,
    *,
    id: str | None = None,
    time: str | None = None,
    state: str | None = None,
    weight: str | None = None,
    gap: Gap | None = None,
    dates: str | None = None,
    zones: str | None = None,
    separator: str | None = None,
    missing: str | None = None,
    case: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[list[str]]:
    """Read an event log or one sequence a line, from a file or a DataFrame, for `Chain.fit`.

    `id`, `time` and `state` name a log's columns, and `gap` cuts a sequence at a longer pause.
    `weight` names a column with each sequence's weight, which `Chain.fit` then uses. The other
    options settle what a file leaves ambiguous; an error names those that it needs.

    >>> from ngram import example
    >>> read_sequences(example("sentences.csv"))[0]
    ['i', 'like', 'dogs']
    """
    reading = Reading(
        source_name(path), id, time, state, gap, dates, zones, separator, missing, case, decimal
    )
    return read_observations(open_source(path, encoding, sheet), reading, weight)


def read_groups(path: TableSource, by: str, **options: Any) -> dict[str, list[list[str]]]:
    """Read an event log as the sequences of each group, for `Chain.homogeneity`.

    `by` is a column, or the year, season, quarter, month or weekday of the times. A step belongs
    to the group of the event that it leaves. The options are those of `read_sequences`.

    >>> from ngram import example
    >>> list(read_groups(example("clicks.csv"), by="year"))
    ['2026']
    """
    source = open_source(path, options.pop("encoding", None), options.pop("sheet", None))
    return group_observations(source, Reading(source_name(path), **options), by)


def read_observations(
    source: Sheet | str, reading: Reading, weight: str | None = None, *, needs_end: bool = False
) -> list[list[str]]:
    """With `needs_end`, an error that asks for other options also asks how the sequences end."""
    with reading:
        events, table = _events(source, reading, weight)
        is_log = table is not None and find_path_header(table.sheet) is None
        # One series that is cut at missing values was not seen to end, so it needs no `end`.
        is_several = np.count_nonzero(events.firsts) > 1
        states, firsts, rows = known_states(events, reading)
        if needs_end and is_log and is_several and reading.questions:
            reading.ask(END_QUESTION)
        kind: type[list[str]] = Observed if weight else list
        if is_log and (is_several or firsts.sum() == 1):
            kind = Visit
        sequences = list(map(kind, _runs(states, firsts)))
        if table is not None and weight:
            amounts = read_numbers(events.others[0], reading, table.sheet.separator)[rows]
            if len(odd := np.flatnonzero(~firsts[1:] & (np.diff(amounts) != 0))):
                raise NgramError(
                    f"line {states.lines[odd[0] + 1]} has another {weight!r} than the event "
                    "before it; a sequence has one weight"
                )
            for sequence, amount in zip(sequences, amounts[firsts].tolist(), strict=True):
                assert isinstance(sequence, Observed)
                sequence.weight = amount
    return sequences


def group_observations(
    source: Sheet | str, reading: Reading, by: str
) -> dict[str, list[list[str]]]:
    with reading:
        sheet = source if isinstance(source, Sheet) else text_sheet(source)
        if (header := find_header(sheet, reading)) is None:
            raise NgramError("found no event log; give it a first line such as id,time,state")
        table = Table(sheet, header)
        is_period = by in _PERIODS and by not in map(folded, table.names)
        events = read_events(table, reading, [] if is_period else table.named(by)[:1])
        labels = _periods(events, by) if is_period else events.others[0]
        if blank := missing_cells(reading).intersection(labels.cells):
            raise NgramError(f"line {labels.line_of(min(blank))} has no {by!r}; fill it in")
        labels = spelled_one_way(labels, reading, "group")
        kind = Visit if np.count_nonzero(events.firsts) > 1 else list
        states, firsts, rows = known_states(events, reading)
    labels = labels.take(rows)
    starts = firsts | np.append(True, np.diff(labels.ids) != 0)
    runs, heads = list(_runs(states, starts)), np.flatnonzero(starts).tolist()
    groups: dict[str, list[list[str]]] = {name: [] for name in sorted(labels.cells)}
    for index, (run, head) in enumerate(zip(runs, heads, strict=True)):
        goes_on = index + 1 < len(runs) and not firsts[heads[index + 1]]
        groups[labels.at(head)].append(
            Stretch([*run, runs[index + 1][0]]) if goes_on else kind(run)
        )
    return groups


def _periods(events: Events, by: str) -> Column:
    times = events.times
    if times is None or times.kind == "clock" or (seconds := times.in_seconds()) is None:
        raise NgramError(f"grouping by {by} needs dates; give {option('by')} a column instead")
    days, ids = np.unique((seconds // DAY).astype(np.int64), return_inverse=True)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64).tolist()
    names = {
        "year": [str(1970 + month // 12) for month in months],
        "season": [_SEASONS[(month + 1) % 12 // 3] for month in months],
        "quarter": [f"Q{month % 12 // 3 + 1}" for month in months],
        "month": [f"{month % 12 + 1:02}" for month in months],
        "weekday": [_WEEKDAYS[(day + 3) % 7] for day in days.tolist()],
    }
    labels = Column.of(names[by], events.states.lines)
    return labels._replace(ids=labels.ids[ids])


def _events(
    source: Sheet | str, reading: Reading, weight: str | None
) -> tuple[Events, Table | None]:
    """Find the layout. Return the events, and the table if they were under a header."""
    has_options = any((reading.id, reading.time, reading.state, weight)) or reading.gap is not None
    if isinstance(source, str):
        if not source.strip():
            raise NgramError("the file is empty; export it again")
        if not has_options and (records := read_fasta(source, reading)):
            return _from_rows(records), None
    sheet = source if isinstance(source, Sheet) else _as_sheet(source, reading, has_options)
    if sheet is not None and not (reading.separator and not has_options):
        if (header := find_path_header(sheet)) is not None:
            if not weight:
                raise NgramError(
                    "the paths are one column of a table. To credit conversions, ask for "
                    f"`attribute`; to fit them, name the column of counts with {option('weight')}, "
                    "or keep only the paths. If every line is a sequence, pass "
                    + option("separator")
                )
            table = Table(sheet, header)
            return path_events(table, reading, None, table.named(weight)[:1]), table
        if not has_options and (panel := read_panel(sheet, reading)):
            return _from_rows(panel), None
        if (header := find_header(sheet, reading)) is not None:
            table = Table(sheet, header)
            return read_events(table, reading, table.named(weight)[:1] if weight else []), table
    if has_options:
        raise NgramError("found no event log; give it a first line such as id,time,state")
    if sheet is None:
        return _from_rows(sequence_rows(split_lines(str(source), reading), None, reading)), None
    (rows, lines), first = sheet.all_rows(), int(sheet.begins_with_comment)
    return _from_rows(sequence_rows((rows[first:], lines[first:]), sheet, reading)), None


def _as_sheet(text: str, reading: Reading, has_options: bool) -> Sheet | None:
    """Return None for states between spaces or arrows, where a quote is only a character."""
    if reading.separator and not has_options:
        return None
    sample = first_lines(tidy(text[:SAMPLE]))
    separator = find_separator(sample)
    if has_arrows(sample) and not any(map(looks_like_time, sample)):
        if separator == " " or not all(separator in line for line in sample if ARROW.search(line)):
            return None
        if find_path_header(sheet := text_sheet(text)) is None:
            raise NgramError(
                f"the lines hold both arrows and {separator!r}, so the paths seem to be one column "
                f"of a table. Keep only that column or, if it is not so, pass {option('separator')}"
            )
        return sheet
    if separator != " ":
        return text_sheet(text)
    spaced = [line.split() for line in sample]
    heading = folded(reading.state or "state")
    if any(folded(line.strip().strip('"')) == heading for line in sample[:PREAMBLE]) or (
        set(map(len, spaced)) == {1} and folded(spaced[0][0].strip('"')) in STATE_WORDS[1].split()
    ):
        return text_sheet(text, "\t")  # a single column
    if re.match(r"# (?=(\S+ +)*state\b)(?=(\S+ +)*time\b)", text):  # as NumPy heads a table
        return text_sheet(text, " ")
    first = {folded(cell.strip('"')) for row in spaced[:1] for cell in row[:9]}
    return text_sheet(text, " ") if has_options or {"time", "state"} <= first else None


def _from_rows(batch: Batch) -> Events:
    states = flattened(*batch)
    firsts = np.zeros(len(states.ids) + 1, np.bool_)
    firsts[np.cumsum([0, *map(len, batch[0])])] = True
    return Events(states, firsts[:-1])


def known_states(events: Events, reading: Reading) -> tuple[Column, Flags, Int64s]:
    """Settle missing values and spellings. Return the states, the firsts, and the rows kept."""
    states, firsts = events.states, events.firsts
    rows = np.arange(len(firsts))
    marks = missing_cells(reading).intersection(states.cells)
    if events.times is not None:
        marks |= placeholders(states, reading).intersection(states.cells)
    if marks:
        is_missing = states.holds(marks)
        if reading.missing not in ("skip", "cut"):
            row = int(np.flatnonzero(is_missing)[states.lines[is_missing].argmin()])
            mark = states.at(row)
            reading.ask(
                f"line {states.lines[row]} has {repr(mark) if mark else 'a blank'} where a state "
                f"should be. Pass {option('missing', 'skip')} to join the states around it, or "
                f"{option('missing', 'cut')} to part them"
                + (f"; if it is a state, pass {option('missing', 'keep')}" if mark else "")
            )
        if reading.missing == "cut":
            firsts = firsts | is_missing
        rows = np.flatnonzero(~is_missing)
        states, firsts = states.take(rows), np.diff(np.cumsum(firsts)[rows], prepend=0) > 0
    if not len(rows):
        raise NgramError("there are no states in it; export it again")
    if not (reading.state or reading.separator) and mostly_single(states):
        reading.ask(
            f"nearly every state occurs only once, as {states.at(0)[:40]!r} does, so the file "
            f"seems misread. Name the column of states with {option('state')}, or what stands "
            f"between them with {option('separator')}"
        )
    return spelled_one_way(states, reading), firsts, rows


def _runs(states: Column, firsts: Flags) -> Iterator[list[str]]:
    names = np.array(states.cells, object)[states.ids].tolist()
    bounds = [*np.flatnonzero(firsts).tolist(), len(names)]
    return (names[start:end] for start, end in pairwise(bounds))
