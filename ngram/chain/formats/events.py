"""Reading an event log, which has a row for each (id, time, state), in any order."""

import logging
import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.chain.formats.columns import (
    Column,
    Field,
    best_columns,
    exact_columns,
    folded,
    is_number,
    joined,
    missing_cells,
    spelled_one_way,
    without,
    words,
)
from ngram.chain.formats.reading import NONE, Reading
from ngram.chain.formats.sheets import Sheet, Table
from ngram.chain.formats.times import (
    DAY,
    Times,
    first_days,
    is_clock,
    looks_like_time,
    read_dates,
    read_times,
)
from ngram.chain.states import listed
from ngram.chain.transitions import Indices
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE
from ngram.runtime.arrays import Flags, Int32s, Int64s

STATE_NAMES = (
    "state status event eventname eventtype page pagename pagepath pageurl url path screen "
    "screenname action activity activityname conceptname channel stage class rating grade category "
    "weather regime condition"
)
ID_WORDS = (
    "id session sessionid visit user userid uid visitor customer client account case "
    "subject patient person player machine device unit policy sequence journey cookie"
)
TIME_WORDS = (
    "time timestamp timetimestamp datetime date ts at when",
    "day week month quarter year period step t seq index order hour",
)
_WORDS = {"time": TIME_WORDS, "id": (ID_WORDS,), "state": (STATE_NAMES,)}
_DURATION = re.compile(r"duration|time (spent|on|in)\b|(dwell|load|response) time")
# Columns that together order the events, coarsest first.
_UNITS = (
    *("year", "quarter", "month", "week", "day", "date", "period", "hour", "time", "minute"),
    *("second", "t", "step", "seq", "order", "index"),
)
_FILLER = {"no", "nr", "num", "number", "event"}
_PLACES = {"step", "seq", "sequence", "index", "position", "pos", "hit"}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
# The values after which a unit may start again.
_CYCLES = {"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24, "minute": 60}
_YEAR = re.compile(r"(19|20)\d\d")
_LONG_HOLE = 4  # regular steps


class Events(NamedTuple):
    """Sequences end to end. A state may still be blank or missing."""

    states: Column
    firsts: Flags
    """Which events begin a sequence."""
    rows: Int64s
    """Each event's row in the `others`, which are any further columns that were asked for."""
    others: Sequence[Field] = ()
    times: Times | None = None
    owners: Column | None = None

    def take(self, kept: Int64s, firsts: Flags) -> "Events":
        times, owners = self.times and self.times.take(kept), self.owners and self.owners.take(kept)
        return Events(self.states.take(kept), firsts, self.rows[kept], self.others, times, owners)


def find_header(sheet: Sheet, reading: Reading) -> int | None:
    """Return the row that names an event log's columns, if this is one."""
    named = [
        str(name) for name in (reading.time, reading.id, reading.state) if name not in (None, NONE)
    ]
    wanted = {folded(part.strip()) for name in named for part in (name, *name.split(","))}
    best, most = None, (0, 0)
    for row, names in enumerate(sheet.head[:PREAMBLE]):
        roles = sum(bool(best_columns(names[:100], *ranks)) for ranks in _WORDS.values())
        roles += 3 * len(wanted & set(map(folded, names)))
        filled = set(names) - {""}
        # A line of states may use such words too, but its states come again.
        around = (cells for cells in sheet.head[row if roles > 1 else 0 :] if cells != names)
        if roles == 1 and len(filled) < sum(map(bool, names)):
            continue
        if roles and (roles, len(filled)) > most:
            recurring = filled.intersection(chain.from_iterable(around))
            if len(recurring) <= (len(filled) // 3 if roles >= 3 else 0):
                best, most = row, (roles, len(filled))
    if best is None and named:
        raise NgramError(
            f"no column is named {named[0]!r}; the first row is {listed(sheet.head[0])}"
        )
    return best


def read_events(
    table: Table, reading: Reading, others: Sequence[int] = (), *, is_series: bool = True
) -> Events:
    """`others` are columns to bring along. A log that `is_series` must have steps, and no holes."""
    roles, spare = _choose(table, reading, others)
    wanted = [*roles["time"], *roles["id"], *roles["state"], *others, *spare]
    fields = dict(zip(wanted, table.read(wanted), strict=True))
    states = joined([fields[index].text() for index in roles["state"]])
    owners, ranks = None, np.zeros(len(states.ids), np.int32)
    if roles["id"]:
        owners, ranks = _owners([fields[index].text() for index in roles["id"]], reading)
        if is_series and ranks.max() + 1 == len(ranks) > 1 and reading.separator is None:
            raise NgramError(
                f"no two rows have the same {table.listed(roles['id'])}, so there are no steps to "
                f"count. Name another column with {option('id')}, or pass {option('id', NONE)} "
                f"for one long sequence. If each cell is a whole sequence, pass {option('separator')}"
            )
    asked, names = len(reading.questions), [table.names[index] for index in roles["time"]]
    keys, times = _read_keys(names, [fields[index] for index in roles["time"]], reading)
    filed = _sorted_by(ranks, np.arange(len(ranks)))
    order, within = _in_order(ranks, keys, filed), np.diff(ranks[filed]) == 0
    times, lines = times and times.take(order), states.lines[order]
    if any(_may_be_ids(fields[index].text(), times) for index in spare):
        _ask_for("id", table, reading)
        reading.stop_if_asked()
    found = (f"{role} in {table.listed(roles[role])}" for role in _WORDS if roles[role])
    notify(f"Reading an event log: {', '.join(found)}.")

    if keys and len(reading.questions) == asked:
        if reading.time is None and _starts_again(keys, filed, order, within, unit_of(names[0])):
            reading.ask(
                f"the times in {listed(names)} seem to start again, so sorting by them may "
                f"shuffle the events. Pass {option('time', NONE)} to keep the order of the file, "
                f"or {option('time', ','.join(names))} to sort all the same"
            )
        elif ties := np.count_nonzero(within & (_step_signs(keys, order) == 0)):
            notify(
                f"{ties:,} event(s) have the time of the one before, so the file's order decides.",
                logging.WARNING,
            )
    has_gap = reading.gap not in (None, NONE)
    if times is None and (has_gap or reading.every is not None):
        raise NgramError(
            f"{option('gap' if has_gap else 'every')} needs one column of times, or a date and a "
            f"clock time; name them with {option('time')}"
        )
    if times is not None and has_gap:
        within &= ~times.pauses_over(reading.gap)
    elif (
        times is not None
        and is_series
        and (reading.gap, reading.every) == (None, None)
        and len(reading.questions) == asked
    ):
        within &= ~_ask_about_holes(times, within, lines, reading)
    states, owners = (
        states._replace(ids=states.ids[order], lines=lines),
        owners and owners._replace(ids=owners.ids[order]),
    )
    return Events(
        states, np.append(True, ~within), order, [fields[i] for i in others], times, owners
    )


def _owners(columns: list[Column], reading: Reading) -> tuple[Column, Int32s]:
    """Return the ids, and their numbers in the order of their names."""
    for column in columns:
        if missing := missing_cells(reading).intersection(column.cells):
            cell = min(missing)
            raise NgramError(
                f"line {column.line_of(cell)} has no id; fill it in or remove the row"
                + (f". If {cell!r} is one, pass {option('missing', 'keep')}" if cell else "")
            )
    names = spelled_one_way(joined(columns), reading, "id")
    ranks = np.empty(len(names.cells), np.int32)
    ranks[sorted(range(len(ranks)), key=names.cells.__getitem__)] = np.arange(len(ranks))
    return names, ranks[names.ids]


def _choose(
    table: Table, reading: Reading, others: Sequence[int]
) -> tuple[dict[str, list[int]], list[int]]:
    """Return the columns of the time, the id and the state, or ask for each that is unclear.

    If no column is named like an id, also return those that might be one.
    """
    chosen: dict[str, list[int]] = {}
    for role in _WORDS:
        if (wanted := getattr(reading, role)) is not None:
            chosen[role] = [] if wanted == NONE and role != "state" else table.named(wanted)
    # A column such as time_on_page says how long, not when.
    durations = [i for i, n in enumerate(table.names) if _DURATION.search(" ".join(words(n)))]
    # A year can both group the events and order them.
    aside = durations + [column for column in others if not unit_of(table.names[column])]

    def free() -> list[str]:
        return without(table.names, [*aside, *chain.from_iterable(chosen.values())])

    if len(clock := chosen.get("time", [])) == 1:
        chosen["time"] = _with_date(clock[0], free(), table)
    for role in [role for role in _WORDS if role not in chosen]:
        if ways := _candidates(role, free(), table.sample[0]):
            chosen[role] = [column for way in ways for column in way]
        if len(ways) > 1:
            reading.ask(
                f"the {role} could be in {table.listed(dict.fromkeys(chosen[role]))}; name one "
                f"with {option(role)}, or several that make it up, with commas between"
            )
    left = [i for i, name in enumerate(free()) if name and not unit_of(name)]
    if "state" not in chosen and len(left) == 1:
        chosen["state"] = [left.pop()]
    if reading.time is None and chosen.get("time"):
        if "id" in chosen:  # a column such as hit_number orders the events of one time
            steps = [i for i in left if is_step(table.names[i])]
            chosen["time"] += [i for i in steps if all(row[i].isdecimal() for row in table.sample)]
        # An `order` beside the time may be a shop's, and so the id.
        left += [i for i in chosen["time"][1:] if unit_of(table.names[i]) == "order"]
    spare = [] if "id" in chosen else left
    for role in [role for role in _WORDS if role not in chosen]:
        chosen[role] = []
        if role == "state" or (left and (role == "time" or reading.questions)):
            _ask_for(role, table, reading)
    reading.stop_if_asked()
    return chosen, spare


def _ask_for(role: str, table: Table, reading: Reading) -> None:
    other = (
        f"{option('separator')} if every line is a sequence"
        if role == "state"
        else f"{option(role, NONE)} if there is none"
    )
    reading.ask(
        f"cannot tell which of the columns {listed(table.names)} holds the {role}. "
        f"Name it with {option(role)}, or pass {other}"
    )


def _may_be_ids(column: Column, times: Times | None) -> bool:
    """Numbers are measurements if they have fractions, or come with one row for each day."""
    cells = [cell for cell in column.cells if any(map(str.isdigit, cell)) or len(cell) > 4]
    if len(column.cells) == 1 or not cells or not all(map(is_number, cells)):
        return len(column.cells) > 1
    is_daily = False
    if times is not None and times.kind == "date":
        days = np.diff(times.values) / (DAY * times.per_second)
        is_daily = days.min() >= 1 and np.mean(days <= 1.15 * days.min()) >= 2 / 3
    return not is_daily and not any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells)


def _with_date(column: int, free: list[str], table: Table) -> list[int]:
    """A clock time alone would shuffle the days together, and a date alone the hours."""
    names = ["time" if index == column else name for index, name in enumerate(free)]
    sample = table.sample[0]
    if is_clock(sample[column]):
        ways = time_columns(names, sample)
        if len(ways) > 1:
            raise NgramError(
                f"the date could be in {table.listed(way[0] for way in ways)}; name it and the "
                f"clock time, as in {option('time', 'DATE,TIME')}"
            )
        return ways[0] if column in ways[0] else [column]
    units = [unit_of(name) for name in free]
    if ":" not in sample[column] and looks_like_time(sample[column]) and "hour" in units:
        return [column, *(units.index(u) for u in ("hour", "minute", "second") if u in units)]
    return [column]


def _candidates(role: str, names: list[str], sample: list[str]) -> list[list[int]]:
    if role == "time":
        return time_columns(names, sample)
    if role == "state":  # process mining's own name settles it
        return [
            [i] for i in exact_columns(names, "conceptname") or exact_columns(names, STATE_NAMES)
        ]
    # `user` and `case:concept:name` are ids, but `user_type` and `case:channel` are not.
    stems = [
        re.sub(
            r"( (concept|name|key|code|no|nr|num|number|hash|uuid))+$", "", " ".join(words(name))
        )
        for name in names
    ]
    found = [i for i, stem in enumerate(stems) if stem.rpartition(" ")[2] in ID_WORDS.split()]
    of_states = [i for i in found if best_columns([names[i]], STATE_NAMES)]  # such as event_id
    return [[i] for i in [i for i in found if i not in of_states] or found]


def unit_of(name: str) -> str | None:
    """Return "step" for a column named step or "Step no.", "date" for order_date, and so on."""
    unit = "".join(word for word in words(name) if word not in _FILLER)
    if unit in _UNITS and (unit != "order" or words(name)[-1] == unit):  # order_no is an id
        return unit
    *before, last = words(name) or [""]
    return last if last in ("date", "day") and not {"of", "per"} & set(before) else None


def is_step(name: str) -> bool:
    """Whether a column only numbers the events, and so measures no time."""
    counted = [word for word in words(name) if word not in _FILLER]
    return unit_of(name) in _UNITS[_UNITS.index("second") + 1 :] or bool(
        set(counted[-1:]) & _PLACES
    )


def time_columns(names: list[str], sample: list[str]) -> list[list[int]]:
    """Return each way to read the time: the columns that make it up, coarsest first."""
    units = {i: unit for i, name in enumerate(names) if (unit := unit_of(name))}
    # A `period` may hold a label such as "winter". A `day` of "Mon" is refused when it is read.
    units = {i: u for i, u in units.items() if re.search(r"\d", sample[i]) or u in ("day", "month")}
    parts = sorted(units, key=lambda column: _UNITS.index(units[column]))
    timelike = [i for i, name in enumerate(names) if name and looks_like_time(sample[i])]
    best = best_columns(names, *TIME_WORDS) or timelike
    clocks = [column for column in best if is_clock(sample[column])]
    dates = [i for i in timelike if not is_clock(sample[i])]
    dates += [
        i for i in parts if units[i] == "date" and i not in timelike and not is_number(sample[i])
    ]
    if len(clocks) == 1 and dates:
        steps = [column for column in parts if is_step(names[column])]
        return [[date, *clocks, *steps] for date in dates]
    if len(best) > len({units[column] for column in best if column in units} or {""}):
        is_date_and_clock = len(best) == 2 and len(clocks) == 1
        return [sorted(best, key=clocks.count)] if is_date_and_clock else [[i] for i in best]
    if best and best[0] not in parts:
        coarser = [i for i in parts if _UNITS.index(units[i]) < _UNITS.index("hour")]
        parts.insert(len(coarser), best[0])
    # A full date or a Unix time needs nothing coarser, and one with a clock time no hour either.
    for column in reversed(parts):
        cell = sample[column]
        if (column in dates and column in best) or re.fullmatch(r"\d{8,}(\.\d+)?", cell):
            finer = parts[parts.index(column) + 1 :]
            has_clock = ":" in cell or (column not in dates and len(cell) > 8)
            return [[column, *(i for i in finer if not has_clock or is_step(names[i]))]]
    return [parts] if best else []


def _read_keys(
    names: list[str], fields: list[Field], reading: Reading
) -> tuple[list[Times], Times | None]:
    """Parse the time's columns into keys to sort by. Also return the times, if they measure any."""
    units = list(map(unit_of, names))
    parts: list[Field | Column] = list(fields)
    keys: list[Times] = []
    if reading.time_format and (
        size := len([name for name in names if not is_step(name)]) or len(names)
    ):
        whole = joined([field.text() for field in fields[:size]])
        keys, parts, units = [read_dates(whole, whole.cells, reading)], parts[size:], units[size:]
    elif len(fields) > 1 and (size := _calendar_size(units, fields)):
        parts[:size], units[:size] = [joined([field.text() for field in fields[:size]])], ["date"]
    for unit, part in zip(units, parts, strict=True):
        times = read_times(part, reading)
        if (
            len(keys) == 1
            and keys[0].kind == "date"
            and (times.kind == "clock" or unit in _SECONDS)
        ):
            day, ticks = keys[0], max(keys[0].per_second, times.per_second, 1000)
            scale = (
                ticks // times.per_second if times.kind == "clock" else ticks * _SECONDS[unit or ""]
            )
            keys[0] = Times(
                day.values * (ticks // day.per_second) + (times.values * scale).astype(np.int64),
                "date",
                ticks,
            )
        else:
            keys.append(times)
    if len(keys) == 2 and units[0] == "year" and (dates := _in_year(*keys, units[1])):
        return keys, dates
    return keys, keys[0] if keys and all(
        map(is_step, names[len(names) + 1 - len(keys) :])
    ) else None


def _in_year(years: Times, numbers: Times, unit: str | None) -> Times | None:
    """Make dates of a year and its quarter, ISO week or day, so that a hole in them shows."""
    if unit not in ("quarter", "week", "day") or years.kind != "number" or numbers.kind != "number":
        return None
    months, counted = (
        12 * (years.values.astype(np.int64) - 1970),
        numbers.values.astype(np.int64) - 1,
    )
    days = first_days(months + 3 * counted * (unit == "quarter")) + counted * (unit == "day")
    if unit == "week":  # week 1 is the one with 4 January in it
        days += 3 - (days + 6) % 7 + 7 * counted
    return Times(days * DAY, "date", 1) if years.values.min() >= 1000 else None


def _calendar_size(units: list[str | None], fields: list[Field]) -> int:
    """Count the leading columns that hold a year, a month and perhaps a day, in any order."""
    cells = []
    for unit, field in zip(units[:3], fields, strict=False):
        column = field.text().cells if unit in (None, "year", "month", "day") else [""]
        if not (column[0].isalpha() or is_number(column[0])):
            break
        cells.append(column)
    others = [each for each in cells if not _YEAR.fullmatch(each[0])]
    has_month = any(all(c.isalpha() or re.fullmatch(r"0?\d|1[012]", c) for c in e) for e in others)
    return len(cells) if has_month and len(others) == len(cells) - 1 else 0


def _in_order(owners: Int32s, keys: list[Times], rows: Int64s) -> Int64s:
    """Sort by id and time. Ties keep the file's order, read upwards if the newest come first."""
    steps = _step_signs(keys, rows)[np.diff(owners[rows]) == 0]
    if not np.any(steps < 0):
        return rows
    if not np.any(steps > 0):
        rows = rows[::-1]
    for key in reversed(keys):
        rows = _sorted_by(np.unique(key.values, return_inverse=True)[1], rows)
    return _sorted_by(owners, rows)


def _sorted_by(ranks: Indices, rows: Int64s) -> Int64s:
    """A stable sort of the rows. Sorting (rank, place) as one integer beats a stable argsort."""
    pairs = ranks[rows].astype(np.int64) << 32 | np.arange(len(rows))
    return np.asarray(rows[np.sort(pairs) & 0xFFFFFFFF])


def _step_signs(keys: list[Times], rows: Int64s) -> Int64s:
    """Return 1, 0 or -1 as each of the rows is earlier than the next, at its time, or later."""
    signs = np.zeros(len(rows) - 1, np.int64)
    for key in keys:
        signs = np.where(signs, signs, np.sign(np.diff(key.values[rows])).astype(np.int64))
    return signs


def _starts_again(
    keys: list[Times], filed: Int64s, order: Int64s, within: Flags, unit: str | None
) -> bool:
    """Whether the file's order and the times disagree in a way that shuffled rows do not explain."""
    first, signs = keys[0], _step_signs(keys, filed)[within]
    rises, falls = np.count_nonzero(signs > 0), np.count_nonzero(signs < 0)
    if not falls or (first.kind == "number" and first.per_second):
        return False
    if first.kind == "date":  # a clock that is put back repeats an hour of a Sunday night
        back = np.flatnonzero(within)[signs == (-1 if rises >= falls else 1)]
        hours = first.values[filed[[back, back + 1]]] / (3600 * first.per_second)
        return len(back) > 0 and bool(
            np.all(((hours + 96) % 168 < 4) & (np.ptp(hours, axis=0) < 1))
        )
    if first.kind == "clock" or first.values.max() <= _CYCLES.get(unit or "", -np.inf):
        return True
    # A counter that restarts meets the same values again, or leaves two runs far apart.
    repeats = np.count_nonzero(_step_signs(keys, order)[within] == 0) - np.count_nonzero(signs == 0)
    hole = np.diff(first.values[order])[within].max()
    return bool(
        4 * repeats > len(signs) or (rises >= 2 * falls and 2 * hole > np.ptp(first.values))
    )


def usual_pause(times: Times, within: Flags) -> tuple[float, float]:
    """Return the median time between events, and the share of steps that take about that."""
    pauses = np.diff(times.values)[within].astype(np.float64)
    usual = float(np.median(pauses)) if len(pauses) else 0.0
    # Months differ by this much.
    return usual, float(np.mean(np.abs(pauses - usual) <= 0.15 * usual)) if usual else 0.0


def _ask_about_holes(times: Times, within: Flags, lines: Int64s, reading: Reading) -> Flags:
    """Mark the long holes in a regular series, and ask about them, as no step crosses one."""
    (usual, regular), pauses = usual_pause(times, within), np.diff(times.values)
    holes = within & (pauses > _LONG_HOLE * usual) & (regular >= 2 / 3 and within.sum() >= 3)
    if holes.any():
        step = np.where(holes, pauses, 0).argmax()
        reading.ask(
            f"the times are regular, but the step from line {lines[step]} to line "
            f"{lines[step + 1]} spans {pauses[step] / usual:,.0f} of the usual ones. Pass "
            f"{option('gap', times.written(_LONG_HOLE * usual))} to cut the sequence at such holes, "
            f"{option('gap', NONE)} to count each as one step, or {option('every')} to fill them"
        )
    return np.asarray(holes)
