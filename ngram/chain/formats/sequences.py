"""Reading sequences of states from observations in any layout."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Unpack

import numpy as np

from ngram.chain.formats import lines
from ngram.chain.formats.columns import (
    Column,
    folded,
    missing_cells,
    mostly_single,
    placeholders,
    read_numbers,
    spelled_one_way,
)
from ngram.chain.formats.events import STATE_NAMES, Events, find_header, read_events, usual_pause
from ngram.chain.formats.reading import NONE, Reading, SequenceOptions, TableSource
from ngram.chain.formats.sheets import Sheet, Table, TextSheet
from ngram.chain.formats.sources import open_source
from ngram.chain.formats.times import DAY, looks_like_time
from ngram.chain.sequences import Groups, Weighted, number_symbols, repeats
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE, SAMPLE, find_separator
from ngram.runtime.arrays import Flags, Float64s

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SEASONS = ("Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov")
_PERIODS = ("year", "season", "quarter", "month", "weekday")


def read_sequences(path: TableSource, **options: Unpack[SequenceOptions]) -> Sequence[list[str]]:
    """Read an event log or one sequence a line, from a file or a DataFrame, for `Chain.fit`.

    `id`, `time` and `state` name a log's columns. `gap` cuts a sequence at a longer pause, and
    `every` takes the state in force at each period, such as "1y". The result is a list, unless
    `weight` names a column of weights. The other options settle what a file leaves ambiguous; an
    error names those that it needs.

    >>> from ngram import example
    >>> read_sequences(example("sentences.csv"))[0]
    ['i', 'like', 'dogs']
    """
    return read_files([path], options)


def read_files(
    paths: Sequence[TableSource], options: SequenceOptions, *, needs_end: bool = False
) -> Sequence[list[str]]:
    """With `needs_end`, an error that asks for other options also asks how the sequences end."""
    sequences, weights = [], []
    for path in paths:
        with Reading(path, options, SequenceOptions) as reading:
            events = _steps(_events(reading), reading)
            sequences += _runs(events.states, events.firsts)
            weights += [] if reading.weight is None else [_weights(events, reading)]
            if needs_end and reading.questions:
                try:
                    number_symbols(sequences).check_end(None)
                except NgramError as error:
                    reading.ask(error.template)
    return Weighted(sequences, np.concatenate(weights)) if weights else sequences


def read_groups(path: TableSource, by: str, **options: Unpack[SequenceOptions]) -> Groups:
    """Read an event log as the sequences of each group, for `Chain.homogeneity`.

    `by` is a column, or the year, season, quarter, month or weekday of the times. A step belongs
    to the group of the event that it leaves. The options are those of `read_sequences`.

    >>> from ngram import example
    >>> list(read_groups(example("clicks.csv"), by="year"))
    ['2026']
    """
    return group_files([path], by, options)


def group_files(paths: Sequence[TableSource], by: str, options: SequenceOptions) -> Groups:
    groups = Groups([], [], [])
    for path in paths:
        with Reading(path, options, SequenceOptions) as reading:
            events, is_weighted = _steps(_events(reading, by), reading), reading.weight is not None
            has_column = len(events.others) > is_weighted
            labels = (
                events.others[-1].text().take(events.rows) if has_column else _periods(events, by)
            )
            if blank := missing_cells(reading).intersection(labels.cells):
                raise NgramError(f"line {labels.line_of(min(blank))} has no {by!r}; fill it in")
            sequences = _runs(events.states, events.firsts)
            names = _runs(spelled_one_way(labels, reading, "group"), events.firsts)
            owners = events.owners and not is_weighted and _runs(events.owners, events.firsts)
            for index in repeats(_weights(events, reading)) if is_weighted else range(len(names)):
                groups.sequences.append(sequences[index])
                groups.labels += names[index]
                groups.owners.append(owners[index][0] if owners else f"#{len(groups.owners)}")
    return groups


def _weights(events: Events, reading: Reading) -> Float64s:
    amounts = read_numbers(events.others[0], reading)[events.rows]
    if len(odd := np.flatnonzero(~events.firsts[1:] & (np.diff(amounts) != 0))):
        raise NgramError(
            f"line {events.states.lines[odd[0] + 1]} has another {reading.weight!r} than the event "
            "before it; a sequence has one weight"
        )
    if amounts.min() < 0:
        raise NgramError(
            f"line {events.states.lines[amounts.argmin()]} has a negative weight; correct it"
        )
    return amounts[events.firsts]


def _periods(events: Events, by: str) -> Column:
    times = events.times
    if times is None or times.kind == "clock" or not times.per_second:
        raise NgramError(f"grouping by {by} needs dates; give {option('by')} a column instead")
    days, ids = np.unique(
        (times.values // (DAY * times.per_second)).astype(np.int64), return_inverse=True
    )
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


def _events(reading: Reading, by: str | None = None) -> Events:
    """Find the layout. The weights, and then any column `by`, come along as the `others`."""
    source, weights = open_source(reading), [] if reading.weight is None else [reading.weight]
    of_logs = (
        reading.id,
        reading.time,
        reading.state,
        reading.gap,
        reading.every,
        reading.time_format,
    )
    is_table = any(each is not None for each in (*of_logs, reading.weight, by))
    if isinstance(source, str):
        if not source.strip():
            raise NgramError("the file is empty; export it again")
        if not is_table and (records := lines.read_fasta(source, reading)):
            return lines.as_events(records)

    def others(table: Table) -> list[int]:
        is_column = by is not None and (by not in _PERIODS or by in map(folded, table.names))
        return [table.named(name)[0] for name in weights + [by] * is_column]

    may_have_header = is_table or reading.separator is None
    sheet = (
        source
        if isinstance(source, Sheet)
        else _as_sheet(source, reading, is_table)
        if may_have_header
        else None
    )
    if sheet is not None and may_have_header:
        if reading.state is None and (header := lines.find_path_header(sheet)) is not None:
            if not weights and by is None:
                raise NgramError(
                    "the paths are one column of a table. To credit conversions, ask for "
                    f"`attribute`; to fit them, name the column of counts with {option('weight')}, "
                    f"or if each counts once pass {option('separator', '>')} with {option('state')}"
                )
            table = Table(sheet, header)
            return lines.path_events(table, reading, others(table))
        if not is_table and (panel := lines.read_panel(sheet, reading)):
            return lines.as_events(panel)
        if (header := find_header(sheet, reading)) is not None:
            table = Table(sheet, header)
            return _with_cells_split(read_events(table, reading, others(table)), reading)
    if is_table:
        raise NgramError("found no event log; give it a first line such as id,time,state")
    if sheet is None:
        return lines.as_events(
            lines.sequence_rows(lines.split_lines(str(source), reading), None, reading)
        )
    (rows, numbers), first = sheet.rows(), int(sheet.begins_with_comment)
    return lines.as_events(
        lines.sequence_rows((rows[first:], numbers[first:]), reading.delimiter, reading)
    )


def _as_sheet(text: str, reading: Reading, is_table: bool) -> Sheet | None:
    """Return None for states between spaces or arrows, where a quote is only a character."""
    sample = lines.uncommented(text[:SAMPLE])
    separator = find_separator(sample)
    if lines.has_arrows(sample) and not any(map(looks_like_time, sample)):
        if separator == " " or not all(
            separator in line for line in sample if lines.ARROW.search(line)
        ):
            return None
        if lines.find_path_header(sheet := TextSheet(text, reading)) is None and not is_table:
            raise NgramError(
                f"the lines hold both arrows and {separator!r}, so the paths seem to be one column "
                f"of a table. Keep only that column or, if it is not so, pass {option('separator')}"
            )
        return sheet
    if separator != " ":
        return TextSheet(text, reading)
    spaced = [line.split() for line in sample]
    heading = folded(str(reading.state or "state"))
    if any(folded(line.strip().strip('"')) == heading for line in sample[:PREAMBLE]) or (
        set(map(len, spaced)) == {1} and folded(spaced[0][0].strip('"')) in STATE_NAMES.split()
    ):
        return TextSheet(text, reading, "\t")  # a single column
    if re.match(r"# (?=(\S+ +)*state\b)(?=(\S+ +)*time\b)", text):  # as NumPy heads a table
        return TextSheet(text, reading, " ")
    first = {folded(cell.strip('"')) for row in spaced[:1] for cell in row[:9]}
    return TextSheet(text, reading, " ") if is_table or {"time", "state"} <= first else None


def _with_cells_split(events: Events, reading: Reading) -> Events:
    """With a separator, each cell of a log's states is a sequence. Ask if they look like that."""
    states = events.states
    if reading.separator not in (None, NONE):
        steps = lines.split_paths(states.cells, reading)
        split = lines.as_events(
            ([steps[cell] for cell in states.ids.tolist()], states.lines.tolist())
        )
        return events.take(split.rows, split.firsts)._replace(states=split.states, times=None)
    sample = states.cells[:1000]
    is_spelled = (
        len(sample) >= 5
        and np.median(list(map(len, sample))) >= 5
        and len(set("".join(sample))) <= 5
    )
    is_listed = sum(bool(lines.ARROW.search(cell)) for cell in sample) > len(sample) / 2
    if reading.separator is None and (is_spelled or is_listed or mostly_single(states)):
        reading.ask(
            f"{states.at(0)[:40]!r} does not look like one state, or occurs only once. If each cell "
            f"is a whole sequence, pass what stands between its states with {option('separator')}, "
            f"or {option('separator', '')} for letters. Otherwise name another column with "
            f"{option('state')}, or pass {option('separator', NONE)}"
        )
    return events


def known_states(events: Events, reading: Reading) -> Events:
    """Settle missing values and spellings."""
    states, firsts = events.states, events.firsts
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
        kept = np.flatnonzero(~is_missing)
        events = events.take(kept, np.diff(np.cumsum(firsts)[kept], prepend=0) > 0)
    if not len(events.firsts):
        raise NgramError("there are no states in it; export it again")
    return events._replace(states=spelled_one_way(events.states, reading))


def _steps(events: Events, reading: Reading) -> Events:
    """Settle the states, take one for each period if there is an `every`, and say what a step is."""
    if reading.separator is None and not reading.questions and mostly_single(events.states):
        reading.ask(
            f"nearly every state occurs only once, as {events.states.at(0)[:40]!r} does, so the "
            f"file seems misread. Name the column of states with {option('state')}, or what stands "
            f"between them with {option('separator')}"
        )
    if (
        reading.every is not None and reading.missing == "cut"
    ):  # the state is unknown until the next
        return known_states(_each_period(events, reading), reading)
    events = known_states(events, reading)
    if reading.every is not None:
        return _each_period(events, reading)
    if events.times is not None and not reading.questions:
        usual, regular = usual_pause(events.times, ~events.firsts[1:])
        if regular == 1:
            notify(f"A step is {events.times.written(usual)}, the time between events.")
        else:
            notify(
                f"A step is one event, however long it takes. For equal steps, pass {option('every')}."
            )
    return events


def _each_period(events: Events, reading: Reading) -> Events:
    if events.times is None:
        raise NgramError(f"{option('every')} needs a log with a time for each state")
    ids, firsts = events.states.ids, events.firsts
    left = np.bincount(ids[:-1][~firsts[1:] & (ids[:-1] != ids[1:])], minlength=ids.max() + 1)
    rows, times = events.times.periods(reading.every, firsts, left[ids] == 0)
    notify(f"A step is {reading.every}, and takes the state in force at its end.")
    return events.take(rows, np.diff(np.cumsum(firsts)[rows], prepend=0) > 0)._replace(times=times)


def _runs(column: Column, firsts: Flags) -> list[list[str]]:
    names = np.array(column.cells, object)[column.ids].tolist()
    return [
        names[start:end] for start, end in pairwise([*np.flatnonzero(firsts).tolist(), len(names)])
    ]
