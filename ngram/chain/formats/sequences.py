"""Reading observed sequences of states from a file or a DataFrame.

`read_sequences` and `read_groups` come first. `_events` recognises the layout, and hands an event
log to `events`. The layouts with a whole sequence in each row follow: FASTA, lines of states, a
wide table, and a column of paths.
"""

import logging
import re
from collections.abc import Callable, Sequence
from datetime import date
from itertools import chain, islice, takewhile
from typing import Unpack

import numpy as np

from ngram.chain.fitting import Groups, Weighted, number_symbols, repeats
from ngram.chain.formats.columns import (
    NONE,
    Column,
    Field,
    Reading,
    SequenceOptions,
    TableSource,
    is_number,
    name_key,
    typed_number,
)
from ngram.chain.formats.events import STAMP_WORDS, STATE_NAMES, Events, find_log, read_events
from ngram.chain.formats.sheets import (
    Sheet,
    Table,
    TextSheet,
    ask_about_comment,
    columns_named,
    open_source,
    tidy,
)
from ngram.chain.formats.times import DAY, looks_like_time, read_times
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE, SAMPLE, Rows, find_column, find_separator, first_lines
from ngram.runtime.arrays import Float64s

_ARROW = re.compile(r" >{1,3} |[-=]{1,3}>|[→⇒⟶➔]|(?<=\w)>{1,3}(?=\w)")
_FASTA = re.compile(r"\s*(;.*\n)*>.*\n\s*[A-Za-z*-]+ *(\n|\Z)")
PATH_WORDS = "path paths", "journey journeys sequence touchpoints channels"
TOTALS = {"total", "totals", "sum", "row sum", "row total", "grand total", "all"}
_BETWEEN = re.compile(r"[-=]?>|→")
# A list as Python, NumPy, JSON or R writes it, and each name in it.
_LIST = re.compile(r"""(?:[\[(]|c\()\s*["'].*[\])]|\[\]""", re.DOTALL)
_LISTED = re.compile(r"""(["'])(.*?)\1( × \d+)?""")
_REPEATED = re.compile(r"(.*\S) × ([1-9]\d?)\s*")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_SEASONS = ("Dec-Feb", "Mar-May", "Jun-Aug", "Sep-Nov")
_PERIODS: dict[str, Callable[[date], str]] = {
    "year": lambda day: str(day.year),
    "season": lambda day: _SEASONS[day.month % 12 // 3],
    "quarter": lambda day: f"Q{(day.month + 2) // 3}",
    "month": lambda day: f"{day.month:02}",
    "weekday": lambda day: _WEEKDAYS[day.weekday()],
}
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
        fault = f"line {events.states.lines[odd][0]} has a bad {reading.weight!r}"
        raise NgramError(f"{fault}; give all rows of a sequence the same weight, of 0 or more")
    return amounts[events.firsts]


def _periods(events: Events, by: str) -> Column:
    times = events.times
    if times is None or times.kind == "clock" or not times.per_second:
        raise NgramError(f"grouping by {by} needs dates; give {option('by')} a column instead")
    days, ids = np.unique(times.values // (DAY * times.per_second), return_inverse=True)
    dates = days.astype(np.int64).astype("datetime64[D]").tolist()
    labels = Column.of(map(_PERIODS[by], dates), events.states.lines)
    return labels._replace(ids=labels.ids[ids])


def _steps(reading: Reading) -> Events:
    """Read the events, take one for each period if there is an `every`, and say what a step is."""
    events = _events(reading)
    _check_states(events.states, reading)
    # With missing="cut", a blank lasts until the next row, so it is dropped only after `every`.
    if reading.every is None or reading.missing != "cut":
        events = events.cleaned(reading)
    ids, firsts, times = events.states.ids, events.firsts, events.times
    if times and reading.every is not None:
        is_final = ~np.isin(ids, ids[:-1][~firsts[1:] & (ids[:-1] != ids[1:])])
        rows, times = times.periods(reading.every, firsts, is_final)
        notify(f"A step is {reading.every}, and takes the state in force at its end.")
        return events.take(rows)._replace(times=times).cleaned(reading)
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
        if not is_table and (records := _read_fasta(source, reading)):
            return _as_events(records)
        if not (sheet := has_header and _as_sheet(source, reading, is_table)):
            return _line_events(_split_lines(source, reading), None, reading)
    else:
        sheet = source

    def others(table: Table) -> list[int]:
        is_column = by is not None and (by not in _PERIODS or bool(find_column(table.names, by)))
        return [table.named(name)[0] for name in weights + [by] * is_column]

    if has_header and reading.state is None and (table := find_paths(sheet)):
        if not weights and by is None:
            raise NgramError(
                "the paths are one column of a table. To credit conversions, ask for `attribute`. "
                f"To fit them, name the column of counts with {option('weight')}. If each counts "
                f"once, name the paths with {option('state')} and pass {option('separator', '>')}"
            )
        return path_events(table, reading, others(table))
    if has_header and not is_table and (panel := _read_panel(sheet, reading)):
        return _as_events(panel)
    if has_header and (table := find_log(sheet, reading)):
        events = read_events(table, reading, others(table), is_series=True)
        if reading.separator in (None, NONE):
            return events
        split = _as_events(_split_paths(events.states, reading))  # a sequence a cell
        return split._replace(rows=events.rows[split.rows], others=events.others)
    if is_table:
        raise NgramError("found no event log; give it a first line such as id,time,state")
    rows, first = sheet.rows(), int(sheet.begins_with_comment)
    return _line_events(Rows(rows.cells[first:], rows.lines[first:]), reading.delimiter, reading)


def _as_sheet(text: str, reading: Reading, is_table: bool) -> Sheet | None:
    """Open text as a table. Return None if it is lines of states between spaces or arrows."""
    sample = _uncommented(text[:SAMPLE])
    mark = find_separator(sample)
    if _has_arrows(sample) and not any(map(looks_like_time, sample)) and not is_table:
        if mark == " " or not all(mark in line for line in sample if _ARROW.search(line)):
            return None
        if not find_paths(TextSheet(text, reading)):
            raise NgramError(
                f"the lines hold both arrows and {mark!r}, so the paths seem to be one column "
                f"of a table. Keep only that column or, if it is not so, pass {option('separator')}"
            )
    if mark != " ":
        return TextSheet(text, reading)
    spaced = [[name_key(cell.strip('"')) for cell in line.split()] for line in sample] or [[""]]
    is_headed = name_key(str(reading.state or "state")).split() in spaced[:PREAMBLE]
    if is_headed or (max(map(len, spaced)) == 1 and spaced[0][0] in STATE_NAMES.split()):
        return TextSheet(text, reading, "\t")  # a single column
    is_numpy = re.match(r"# (?=(\S+ +)*state\b)(?=(\S+ +)*time\b)", text)  # savetxt's header
    is_log = is_table or is_numpy or {"time", "state"} <= set(spaced[0][:9])
    return TextSheet(text, reading, " ") if is_log else None


def _check_states(states: Column, reading: Reading) -> None:
    """Ask if the states do not recur, or look like sequences: of few letters, or with arrows."""
    sample = states.cells[:1000]
    is_long = len(sample) >= 5 and np.median(list(map(len, sample))) >= 5
    is_spelled = is_long and len(set("".join(sample))) <= 5
    is_listed = sum(bool(_ARROW.search(cell)) for cell in sample) > len(sample) / 2
    if reading.separator is None and (is_spelled or is_listed or states.is_mostly_single()):
        reading.ask(
            f"{states.at(0)[:40]!r} does not look like one state, or occurs only once. Name the "
            f"column of states with {option('state')}, or what stands between them with "
            f"{option('separator')}: {option('separator', '')} for letters, or "
            f"{option('separator', NONE)} if each cell of a log is one state after all"
        )


def _as_events(sequences: Rows, others: Sequence[Field] = ()) -> Events:
    rows = np.repeat(np.arange(len(sequences.cells)), list(map(len, sequences.cells)))
    return Events(Column.of_rows(sequences), np.diff(rows, prepend=-1) > 0, rows, others)


def _uncommented(text: str) -> list[str]:
    """Return the first lines that are surely data."""
    return [line for line in first_lines(text) if not line.startswith(("# ", "```"))]


def _has_arrows(lines: list[str]) -> bool:
    spaced = [line for line in lines if len(line.split()) > 1 or _ARROW.search(line)]
    return 2 * sum(bool(_ARROW.search(line)) for line in spaced) > len(spaced)


def _read_fasta(text: str, reading: Reading) -> Rows | None:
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
    return Rows(rows, range(1, len(rows) + 1))


def _split_lines(text: str, reading: Reading) -> Rows:
    """Split at the separator that was given, at arrows, or else at spaces."""
    lines, given = tidy(text, reading).split("\n"), reading.separator
    if given == "":
        rows = [list("".join(line.split())) for line in lines]
    elif given is None and _has_arrows(_uncommented(text)):
        rows = [list(map(str.strip, _ARROW.split(line))) for line in lines]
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
    return Rows(rows, range(1, len(rows) + 1))


def _line_events(batch: Rows, delimiter: str | None, reading: Reading) -> Events:
    """Take each row as a sequence, without any title or ids. `delimiter` is a table's, or None."""
    padded, lines, _ = batch.without()
    rows = list(map(_unpadded, padded))
    if all(len(cells) == 1 for cells in rows):
        raise NgramError(
            "each line holds a single state, so there are no steps to count. If the column is one "
            f"sequence, put the header `state` above it, or name its header with {option('state')}"
            f". If each letter is a state, pass {option('separator', '')} or use FASTA"
        )
    if reading.separator is None and (title := _title_lines(rows, lines)):
        notify(f"Took line(s) 1-{lines[title - 1]} for a title.", logging.WARNING)
        rows, lines = rows[title:], lines[title:]
    if reading.separator is not None:
        return _as_events(Rows(rows, lines))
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
            f"{option('separator')}. A matrix or an edge list needs no fitting"
        )
    if _begin_with_ids(rows):
        notify(f"Took {rows[0][0]!r} and those under it for ids.", logging.WARNING)
        rows = [cells[1:] for cells in rows]
    return _as_events(Rows(rows, lines))


def _unpadded(cells: list[str]) -> list[str]:
    """Drop the blank cells at both ends."""
    if cells and cells[0] and cells[-1]:
        return cells
    filled = [index for index, cell in enumerate(cells) if cell]
    return cells[filled[0] : filled[-1] + 1] if filled else []


def _begin_with_ids(rows: list[list[str]]) -> bool:
    """Whether each row has its own id, such as u17 or `Ann:`, with a digit or colon to show it."""
    marked = re.compile(r"\d|:$").search
    return (
        len({row[0] for row in rows}) == len(rows) > 2
        and all(marked(row[0]) for row in rows)
        and not any(map(marked, {cell for row in rows for cell in row[1:]}))
    )


def _title_lines(rows: list[list[str]], lines: Sequence[int]) -> int:
    """Count the lines of a title: single cells or a paragraph, with no word that occurs below."""
    blanks = [row for row, step in enumerate(np.diff(lines[:PREAMBLE]), 1) if step > 1]
    single = len(list(takewhile(lambda cells: len(cells) == 1, rows[:PREAMBLE])))
    count = max(single, blanks[0] if blanks else 0)
    title, below = set(chain.from_iterable(rows[:count])), rows[count:]
    return count if 2 <= len(below) > count and all(map(title.isdisjoint, below)) else 0


def _looks_like_table(rows: list[list[str]], *, headed: bool) -> bool:
    """Whether there is a header whose words never recur, or a column of times or numbers."""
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


def _read_panel(sheet: Sheet, reading: Reading) -> Rows | None:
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
            rows, lines, _ = sheet.rows()
            padded = (row + [""] * (len(names) - len(row)) for row in rows[header + 1 :])
            states = [_unpadded([row[columns[index]] for index in order]) for row in padded]
            return Rows(states, lines[header + 1 :])
    return None


def _in_time_order(names: list[str], line: int, reading: Reading) -> list[int]:
    """Return the order of headings that are dates or are numbered, like `week 1`; otherwise []."""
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
            return bool(find_column(names, name))
        if columns_named(names, STAMP_WORDS) or any(map(_ARROW.search, names)):
            return False
        cells = (cell for row in below for cell in row[: len(names)])
        has_paths = (_ARROW.search(cell) or _LIST.fullmatch(cell) for cell in cells)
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
    is_total = paths.holds({cell for cell in paths.cells if name_key(cell) in TOTALS})
    if reading.totals == "skip":
        paths, fields = paths.take(~is_total), [field.take(~is_total) for field in fields]
    for column in map(Field.text, fields) if reading.totals is None and is_total.any() else ():
        values = np.array([typed_number(cell) or 0 for cell in column.cells])[column.ids]
        if values[is_total].sum() >= 0.99 * values[~is_total].sum() > 0:
            reading.ask(
                f"line {paths.lines[is_total][0]} may hold totals, or be a path. Pass "
                f"{option('totals', 'skip')} to leave it out, or {option('totals', 'keep')}"
            )
    return _as_events(_split_paths(paths, reading), fields)


def _split_paths(paths: Column, reading: Reading) -> Rows:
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
    return Rows([split[cell] for cell in paths.ids.tolist()], paths.lines.tolist())
