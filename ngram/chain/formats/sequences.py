"""Reading sequences of states from observations in any layout."""

import re
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from ngram.chain.formats import lines
from ngram.chain.formats.columns import Column, folded
from ngram.chain.formats.events import STATE_NAMES, Events, find_log, read_events
from ngram.chain.formats.reading import NONE, Reading, SequenceOptions, TableSource
from ngram.chain.formats.sheets import Sheet, Table, TextSheet, open_source
from ngram.chain.formats.times import DAY, looks_like_time
from ngram.chain.sequences import Groups, Weighted, number_symbols, repeats
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE, SAMPLE, find_separator
from ngram.runtime.arrays import Float64s

_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SEASONS = ("Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov")
_PERIODS = ("year", "season", "quarter", "month", "weekday")
_OF_TABLES = ("id", "time", "state", "gap", "every", "time_format", "weight", "by")  # options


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
            events = _steps(reading)
            sequences += events.states.runs(events.firsts)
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
            reading.options["by"] = by
            events, is_weighted = _steps(reading), reading.weight is not None
            column = events.others[is_weighted:]
            labels = column[0].text().take(events.rows) if column else _periods(events, by)
            if blank := reading.blanks.intersection(labels.cells):
                raise NgramError(f"line {labels.line_of(min(blank))} has no {by!r}; fill it in")
            sequences = events.states.runs(events.firsts)
            names = labels.spelled_one_way(reading, "group").runs(events.firsts)
            owners = events.owners.runs(events.firsts) if events.owners and not is_weighted else []
            for index in repeats(_weights(events, reading)) if is_weighted else range(len(names)):
                groups.sequences.append(sequences[index])
                groups.labels += names[index]
                groups.owners.append(owners[index][0] if owners else f"#{len(groups.owners)}")
    return groups


def _weights(events: Events, reading: Reading) -> Float64s:
    amounts = events.others[0].numbers(reading)[events.rows]
    if np.any(odd := (~events.firsts & (amounts != np.roll(amounts, 1))) | (amounts < 0)):
        fault = f"line {events.states.lines[odd][0]} has another {reading.weight!r}"
        raise NgramError(f"{fault} than it may; a sequence has one weight, of 0 or more")
    return amounts[events.firsts]


def _periods(events: Events, by: str) -> Column:
    times = events.times
    if times is None or times.kind == "clock" or not times.per_second:
        raise NgramError(f"grouping by {by} needs dates; give {option('by')} a column instead")
    days, ids = np.unique(times.values // (DAY * times.per_second), return_inverse=True)
    months = times.months(days * DAY * times.per_second).tolist()
    names = {
        "year": [str(1970 + month // 12) for month in months],
        "season": [_SEASONS[(month + 1) % 12 // 3] for month in months],
        "quarter": [f"Q{month % 12 // 3 + 1}" for month in months],
        "month": [f"{month % 12 + 1:02}" for month in months],
        "weekday": [_WEEKDAYS[int(day + 3) % 7] for day in days.tolist()],
    }
    labels = Column.of(names[by], events.states.lines)
    return labels._replace(ids=labels.ids[ids])


def _steps(reading: Reading) -> Events:
    """Read the events, take one for each period if there is an `every`, and say what a step is."""
    events = _events(reading)
    _check_states(events.states, reading)
    # What is cut is unknown until the next row, so there the blanks hold for their periods too.
    if reading.every is None or reading.missing != "cut":
        events = events.settled(reading)
    ids, firsts, times = events.states.ids, events.firsts, events.times
    if times and reading.every is not None:
        is_final = ~np.isin(ids, ids[:-1][~firsts[1:] & (ids[:-1] != ids[1:])])
        rows, times = times.periods(reading.every, firsts, is_final)
        notify(f"A step is {reading.every}, and takes the state in force at its end.")
        return events.take(rows)._replace(times=times).settled(reading)
    if reading.every is not None:
        raise NgramError(f"{option('every')} needs a log with a time for each state")
    if times and not reading.questions:
        usual, regular = times.usual_pause(~firsts[1:])
        length = f"{times.written(usual)}{'' if times.per_second else ' in the units of the time'}"
        other = f"one event, however long it takes. For equal steps, pass {option('every')}"
        notify(f"A step is {length if regular == 1 else other}.")
    return events


def _events(reading: Reading) -> Events:
    """Find the layout. The weights, and then any column `by`, come along as the `others`."""
    source, weights = open_source(reading), [] if reading.weight is None else [reading.weight]
    is_table = any(getattr(reading, name) is not None for name in _OF_TABLES)
    has_header, by = is_table or reading.separator is None, reading.by
    if isinstance(source, str):
        if not source.strip():
            raise NgramError("the file is empty; export it again")
        if not is_table and (records := lines.read_fasta(source, reading)):
            return lines.as_events(records)
        if not (sheet := has_header and _as_sheet(source, reading, is_table)):
            return lines.line_events(lines.split_lines(source, reading), None, reading)
    else:
        sheet = source

    def others(table: Table) -> list[int]:
        is_column = by is not None and (by not in _PERIODS or by in map(folded, table.names))
        return [table.named(name)[0] for name in weights + [by] * is_column]

    if has_header and reading.state is None and (table := lines.find_paths(sheet)):
        if not weights and by is None:
            raise NgramError(
                "the paths are one column of a table. To credit conversions, ask for `attribute`. "
                f"To fit them, name the column of counts with {option('weight')} or, if each "
                f"counts once, theirs with {option('state')}, and pass {option('separator', '>')}"
            )
        return lines.path_events(table, reading, others(table))
    if has_header and not is_table and (panel := lines.read_panel(sheet, reading)):
        return lines.as_events(panel)
    if has_header and (table := find_log(sheet, reading)):
        events = read_events(table, reading, others(table), is_series=True)
        if reading.separator in (None, NONE):
            return events
        split = lines.as_events(lines.split_paths(events.states, reading))  # a sequence a cell
        return split._replace(rows=events.rows[split.rows], others=events.others)
    if is_table:
        raise NgramError("found no event log; give it a first line such as id,time,state")
    (rows, numbers), first = sheet.rows(), int(sheet.begins_with_comment)
    return lines.line_events((rows[first:], numbers[first:]), reading.delimiter, reading)


def _as_sheet(text: str, reading: Reading, is_table: bool) -> Sheet | None:
    """Return None for states between spaces or arrows, where a quote is only a character."""
    sample = lines.uncommented(text[:SAMPLE])
    mark = find_separator(sample)
    if lines.has_arrows(sample) and not any(map(looks_like_time, sample)) and not is_table:
        if mark == " " or not all(mark in line for line in sample if lines.ARROW.search(line)):
            return None
        if not lines.find_paths(TextSheet(text, reading)):
            raise NgramError(
                f"the lines hold both arrows and {mark!r}, so the paths seem to be one column "
                f"of a table. Keep only that column or, if it is not so, pass {option('separator')}"
            )
    if mark != " ":
        return TextSheet(text, reading)
    spaced = [[folded(cell.strip('"')) for cell in line.split()] for line in sample] or [[""]]
    is_headed = folded(str(reading.state or "state")).split() in spaced[:PREAMBLE]
    if is_headed or (max(map(len, spaced)) == 1 and spaced[0][0] in STATE_NAMES.split()):
        return TextSheet(text, reading, "\t")  # a single column
    is_numpy = re.match(r"# (?=(\S+ +)*state\b)(?=(\S+ +)*time\b)", text)  # as it heads a table
    is_log = is_table or is_numpy or {"time", "state"} <= set(spaced[0][:9])
    return TextSheet(text, reading, " ") if is_log else None


def _check_states(states: Column, reading: Reading) -> None:
    """Ask if the states do not recur, or look like sequences: of few letters, or with arrows."""
    sample = states.cells[:1000]
    is_long = len(sample) >= 5 and np.median(list(map(len, sample))) >= 5
    is_spelled = is_long and len(set("".join(sample))) <= 5
    is_listed = sum(bool(lines.ARROW.search(cell)) for cell in sample) > len(sample) / 2
    if reading.separator is None and (is_spelled or is_listed or states.is_mostly_single()):
        reading.ask(
            f"{states.at(0)[:40]!r} does not look like one state, or occurs only once. Name the "
            f"column of states with {option('state')}, or what stands between them with "
            f"{option('separator')}: {option('separator', '')} for letters, or "
            f"{option('separator', NONE)} if each cell of a log is one state after all"
        )
