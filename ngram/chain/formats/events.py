"""Reading an event log, which has a row for each (id, time, state), in any order.

`find_log` finds the header. `read_events` chooses the columns, parses the times, sorts the rows by
id and time, and cuts the sequences at gaps. It asks wherever a guess could give a wrong order.
"""

import logging
import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.chain.formats.columns import NONE, Column, Field, Reading, is_number, joined, words
from ngram.chain.formats.sheets import Sheet, Table, columns_named, find_names, without
from ngram.chain.formats.times import (
    DAY,
    Times,
    first_days,
    is_clock,
    looks_like_time,
    read_times,
    without_zone,
)
from ngram.chain.states import listed
from ngram.errors import NgramError, notify, option
from ngram.io.tables import trimmed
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
STAMP_WORDS = "time timestamp datetime date ts at when"
# The parts that a time may have, coarsest first. `_STEPS` order events but measure no time.
_STEPS = "t step seq index position hit order"
UNITS = f"year quarter month week day period date hour clock time minute second {_STEPS}"
_TIME_WORDS = f"{STAMP_WORDS} year quarter month week day period hour t step seq index order"
_WORDS = {"time": _TIME_WORDS, "id": ID_WORDS, "state": STATE_NAMES}
_DURATION = re.compile(r"duration|time (spent|on|in)\b|(dwell|load|response) time")
_NUMBERING = r"( (concept|name|key|code|no|nr|num|number|hash|uuid))+$"
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
# The largest value of each unit, after which it wraps around.
_CYCLES = {"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24, "minute": 60}
_LONG_HOLE = 4  # regular steps
# These mean "missing" if the other states are words; SAS and Stata write a dot, for example.
_PLACEHOLDERS = {".", "-", "–", "—", "--", "?", "na"}

_Roles = dict[str, list[int]]
_Keys = tuple[list[Times], Times | None]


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

    def take(self, kept: Int64s) -> "Events":
        firsts = np.diff(np.cumsum(self.firsts)[kept], prepend=-1) != 0
        times, owners = self.times and self.times.take(kept), self.owners and self.owners.take(kept)
        return Events(self.states.take(kept), firsts, self.rows[kept], self.others, times, owners)

    def cleaned(self, reading: Reading) -> "Events":
        """Drop missing states and merge different spellings, as the options say; or ask."""
        events, states, marks = self, self.states, reading.blanks
        named = set(states.cells) - _PLACEHOLDERS - {""}
        are_words = len(named) > 1 and all(any(map(str.isalnum, name)) for name in named)
        if self.times and are_words and reading.missing != "keep":
            marks = marks | _PLACEHOLDERS
        if (is_missing := states.holds(marks)).all():
            raise NgramError("there are no states in it; export it again")
        if is_missing.any():
            if reading.missing not in ("skip", "cut"):
                row = int(np.flatnonzero(is_missing)[states.lines[is_missing].argmin()])
                mark, keep = states.at(row), f"; if it is a state, pass {option('missing', 'keep')}"
                reading.ask(
                    f"line {states.lines[row]} has {repr(mark) if mark else 'a blank'} where a "
                    f"state should be. Pass {option('missing', 'skip')} to join the states around "
                    f"it, or {option('missing', 'cut')} to part them{keep if mark else ''}"
                )
            firsts = self.firsts | (is_missing & (reading.missing == "cut"))
            events = self._replace(firsts=firsts).take(np.flatnonzero(~is_missing))
        return events._replace(states=events.states.spelled_one_way(reading))


def find_log(sheet: Sheet, reading: Reading) -> Table | None:
    """Return the table under a row that names an event log's columns, if there is one."""
    given = [str(n) for n in (reading.time, reading.id, reading.state) if n not in (None, NONE)]

    def score(names: list[str], below: list[list[str]]) -> int:
        roles = sum(bool(columns_named(names[:100], each)) for each in _WORDS.values())
        roles += 3 * sum(bool(found) for name in given for _, found in find_names(names, name))
        # A line of states may use such words too, but then they also occur on other lines.
        filled, header = [name for name in names if name], trimmed(names)
        around = (row for row in (below if roles > 1 else sheet.head) if trimmed(row) != header)
        recurring = len(set(filled).intersection(chain.from_iterable(around))) if roles else 0
        recurring += roles == 1 and len(set(filled)) < len(filled)
        return roles if recurring <= (len(filled) // 3 if roles >= 3 else 0) else 0

    if (table := sheet.table(score)) is None and given:
        raise NgramError(f"no column is named {given[0]!r}; they are {listed(sheet.head[0])}")
    return table


def read_events(table: Table, reading: Reading, others: Sequence[int], is_series: bool) -> Events:
    """Read a log, and any `others` among its columns. If `is_series`, check for steps and holes."""
    roles, spare = _find_roles(table, reading, others)
    wanted = [*chain.from_iterable(roles.values()), *others, *spare]
    fields = dict(zip(wanted, table.read(wanted), strict=True))
    states = joined([fields[index].text() for index in roles["state"]])
    owners, ranks = None, np.zeros(len(states.ids), np.int32)
    if roles["id"]:
        owners, ranks = _owners([fields[index].text() for index in roles["id"]], reading)
        if is_series and ranks.max() + 1 == len(ranks) > 1 and reading.separator is None:
            raise NgramError(
                f"no two rows have the same {table.listed(roles['id'])}, so there are no steps. "
                f"Name another column with {option('id')}, or pass {option('id', NONE)} for one "
                f"long sequence. If each cell is a whole sequence, pass its {option('separator')}"
            )
    asked, units = len(reading.questions), [_unit(table, index) for index in roles["time"]]
    stamps = [fields[index] for index in roles["time"]]
    keys, times = _read_keys(units, stamps, reading)
    filed = np.argsort(ranks, kind="stable")  # by id, and otherwise in the file's order
    within = np.diff(ranks[filed]) == 0
    signs = _step_signs(keys, filed)[within]
    # Sort by id and time. Ties keep the file's order, read upwards if the newest come first.
    order = filed[::-1] if np.any(signs < 0) and not np.any(signs > 0) else filed
    if np.any(signs < 0):
        order = order[np.lexsort([*(key.values[order] for key in reversed(keys)), ranks[order]])]
    times, lines = times and times.take(order), states.lines[order]
    if any(_may_be_ids(fields[index].text(), times) for index in spare):
        _ask_for("id", table, reading)
        reading.stop_if_asked()
    is_fixed = within.any() and not np.diff(states.ids[order])[within].any()
    if is_fixed and reading.state is None and any(without(table.names, wanted)):
        reading.ask(
            f"{table.listed(roles['state'])} never changes, so it may only describe each id. "
            f"Name the column of states with {option('state')}"
        )
    found = (f"{role} in {table.listed(roles[role])}" for role in _WORDS if roles[role])
    notify(f"Reading an event log: {', '.join(found)}.")

    if keys and len(reading.questions) == asked:
        ties = int(np.sum(_step_signs(keys, order)[within] == 0))
        if reading.time is None and _wraps_around(keys[0], units[0], filed, within, signs, ties):
            names = ",".join(table.names[index] for index in roles["time"])
            reading.ask(
                f"the times in {names!r} may start again, so that sorting by them would shuffle "
                f"the events. Pass {option('time', NONE)} to keep the order of the file, or "
                f"{option('time', names)} to sort"
            )
        elif ties:
            message = f"{ties:,} event(s) have the time of the one before"
            notify(f"{message}, so the file's order decides.", logging.WARNING)
    has_gap, has_every = reading.gap not in (None, NONE), reading.every is not None
    if times is None and (has_gap or has_every):
        needs = f"{option('gap' if has_gap else 'every')} needs one column of times"
        raise NgramError(f"{needs}, or a date and a clock time; name them with {option('time')}")
    if times and has_gap:
        within &= ~times.pauses_over(reading.gap)
    elif times and is_series and not (reading.gap or has_every or reading.questions[asked:]):
        within &= ~_ask_about_holes(times, within, lines, reading)
    if times and times.kind == "date" and _follows_calendar(times, reading):
        local = _read_keys(units, list(map(without_zone, stamps)), reading)[1]
        if local and np.all(np.diff(local.values[order])[within] >= 0):  # or the zones are mixed
            times = local.take(order)
    states = states._replace(ids=states.ids[order], lines=lines)
    owners = owners and owners._replace(ids=owners.ids[order])
    return Events(states, np.r_[True, ~within], order, [fields[i] for i in others], times, owners)


def _follows_calendar(times: Times, reading: Reading) -> bool:
    """Whether to count in local time, as for days and months, which summer time shifts in UTC."""
    length, in_months = times.length("every", reading.every or "1d")
    is_asked = (reading.every or reading.by) and "%z" not in (reading.time_format or "").lower()
    return bool(is_asked and (in_months or length >= DAY * times.per_second))


def _owners(columns: list[Column], reading: Reading) -> tuple[Column, Int32s]:
    """Return the ids, and their numbers in the order of their names."""
    for column in columns:
        if missing := reading.blanks.intersection(column.cells):
            cell = min(missing)
            raise NgramError(
                f"line {column.line_of(cell)} has no id; fill it in or remove the row"
                + (f". If {cell!r} is one, pass {option('missing', 'keep')}" if cell else "")
            )
    names = joined(columns).spelled_one_way(reading, "id")
    ranks = np.empty(len(names.cells), np.int32)
    ranks[sorted(range(len(ranks)), key=names.cells.__getitem__)] = np.arange(len(ranks))
    return names, ranks[names.ids]


def _find_roles(table: Table, reading: Reading, others: Sequence[int]) -> tuple[_Roles, list[int]]:
    """Return the columns of the time, the id and the state, or ask for each that is unclear.

    If no column is named like an id, also return those that might be one.
    """
    given = {role: name for role in _WORDS if (name := getattr(reading, role)) is not None}
    chosen = {r: [] if n == NONE and r != "state" else table.named(n) for r, n in given.items()}
    # A column such as time_on_page says how long, not when. A year can both group and order.
    aside = [i for i, name in enumerate(table.names) if _DURATION.search(" ".join(words(name)))]
    aside += [column for column in others if not _unit(table, column)]

    def free() -> list[str]:
        return without(table.names, [*aside, *chain.from_iterable(chosen.values())])

    for role in _WORDS:
        if role == "time":
            found, is_clear = _time_columns(table, free(), chosen.get(role))
        elif role in given:
            continue
        else:  # process mining's concept:name comes before any other name for a state
            states = columns_named(free(), "conceptname", STATE_NAMES, exactly=True)
            found = _id_columns(free()) if role == "id" else states
            is_clear = len(found) < 2
        chosen |= {role: found} if found else {}
        if not is_clear:
            reading.ask(
                f"the {role} could be in {table.listed(found)}; name one with {option(role)}, or "
                "several that make it up, with commas between"
            )
    left = [i for i, name in enumerate(free()) if name and not _unit(table, i)]
    finer = [] if "time" in given else chosen.get("time", [])[1:]
    # Beside another time column, `checkout_step` may be the state, and `order` may be the id.
    steps = [i for i in finer if _unit(table, i) in _STEPS.split() and _is_qualified(table, i)]
    if "state" not in chosen and len(left + steps) == 1:
        chosen["state"], left = left + steps, []
    left += [column for column in finer if _unit(table, column) == "order"]
    for role in [role for role in _WORDS if role not in chosen]:
        if role == "state" or (left and (role == "time" or reading.questions)):
            _ask_for(role, table, reading)
    reading.stop_if_asked()
    return {role: chosen.get(role, []) for role in _WORDS}, [] if "id" in chosen else left


def _ask_for(role: str, table: Table, reading: Reading) -> None:
    lines = f"{option('separator')} if every line is a sequence"
    reading.ask(
        f"cannot tell which of the columns {listed(table.names)} holds the {role}. Name it with "
        f"{option(role)}, or pass {lines if role == 'state' else option(role, NONE)}"
    )


def _id_columns(names: list[str]) -> list[int]:
    """`user` and `case:concept:name` are ids, but `user_type` and `case:channel` are not."""
    stems = [re.sub(_NUMBERING, "", " ".join(words(name))).rpartition(" ")[2] for name in names]
    found = columns_named(stems, ID_WORDS)
    return [i for i in found if not columns_named([names[i]], STATE_NAMES)] or found  # event_id


def _may_be_ids(column: Column, times: Times | None) -> bool:
    """Whether a spare column could hold ids. Fractions and daily numbers are measurements."""
    # A short word among numbers, such as NA or T, marks a measurement that is missing.
    cells = [cell for cell in column.cells if any(map(str.isdigit, cell)) or len(cell) > 4]
    if len(column.cells) == 1 or not cells or not all(map(is_number, cells)):
        return len(column.cells) > 1
    days = np.diff(times.values) / DAY / times.per_second if times and times.kind == "date" else [0]
    is_daily = min(days) >= 1 and np.median(days) <= 1.15 * min(days)
    return not is_daily and not any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells)


def _unit(table: Table, column: int, *, unnamed: bool = False) -> str:
    """Return which part of a time a column holds, if its name says that it holds one."""
    name, cell = " ".join(words(table.names[column])), table.sample[0][column]
    # A unit may end the name, as in study_week. `order_no` and `sequence` are ids, though.
    *before, unit = re.sub(_NUMBERING, "", name).split(" ")
    unit = "seq" if unit in ("sequence", "pos") and unit != name else unit
    is_other = {"of", "per"} & set(before) or name.startswith("order ")
    # A `period` may hold a label such as "winter". A `day` of "Mon" is refused when it is read.
    is_counted = re.search(r"\d", cell) or name in ("day", "month")
    is_counted = cell.isdecimal() if before and unit in _STEPS.split() else is_counted
    if unit not in UNITS.split() or is_other or not is_counted:
        unit = ("date" if "date" in name else "time") if columns_named([name], STAMP_WORDS) else ""
    if (unit or unnamed) and looks_like_time(cell):
        return "clock" if is_clock(cell) else "date"
    return "date" if unit == "time" and re.fullmatch(r"\d{9,}(\.\d+)?", cell) else unit


def _time_columns(table: Table, free: list[str], given: list[int] | None) -> tuple[list[int], bool]:
    """Return the columns that make up the time, coarsest first, and whether that is clear."""
    own = [_unit(table, column, unnamed=True) for column in given or ()]
    if given is not None and own not in (["clock"], ["date"]):
        return given, True
    # If the user named only a clock time or only a date, look for the other half too.
    passed = own + _STEPS.split() if own else []
    for unnamed in False, True:  # with no name to go by, a column's first cell may show a date
        units = {i: _unit(table, i, unnamed=unnamed) for i, name in enumerate(free) if name}
        units = {i: unit for i, unit in units.items() if unit and unit not in passed}
        units |= zip(given or (), own, strict=True)
        if set(units.values()) - {"clock"}:
            break
    found = sorted(units, key=lambda column: UNITS.split().index(units[column]))
    if dates := [column for column in found if units[column] == "date"]:
        # A full date needs nothing coarser, and one with a time of day no hour either.
        has_clock = re.search(r":|\d{9}", table.sample[0][dates[0]])
        finer = found[found.index(dates[-1]) + 1 :]
        found = dates + [i for i in finer if not has_clock or units[i] in _STEPS.split()]
    # Beside another time column, a model_year or a due_month may be unrelated to it.
    is_odd = any(_is_qualified(table, i) and units[i] in {"year", *_CYCLES} for i in found)
    return found, len({units[i] for i in found}) == len(found) and not (is_odd and found[1:])


def _is_qualified(table: Table, column: int) -> bool:
    """Whether a column's name has several words, as due_month has."""
    return " " in re.sub(_NUMBERING, "", " ".join(words(table.names[column])))


def _read_keys(units: list[str], fields: list[Field], reading: Reading) -> _Keys:
    """Parse the time's columns into keys to sort by. Also return the times, if they measure any."""
    if reading.time_format:
        size = len([unit for unit in units if unit not in _STEPS.split()]) or len(units)
    else:
        size = _calendar_size(units, fields) if len(fields) > 1 else len(fields)
    first = joined([field.text() for field in fields[:size]]) if size > 1 else None
    keys = [read_times(first or field, reading, reading.time_format) for field in fields[:1]]
    rest: list[str] = []
    for unit, field in zip(units[size:], fields[size:], strict=True):
        day, times = keys[0], read_times(field, reading)
        if len(keys) == 1 and day.kind == "date" and (times.kind == "clock" or unit in _SECONDS):
            ticks = max(day.per_second, times.per_second, 10**6)
            scale = ticks // times.per_second if times.kind == "clock" else ticks * _SECONDS[unit]
            past = (times.values * scale).astype(np.int64)
            keys[0] = Times(day.values * (ticks // day.per_second) + past, "date", ticks)
        else:
            keys, rest = [*keys, times], [*rest, unit]
    if rest in (["quarter"], ["week"], ["day"]) and (units[0], size) == ("year", 1):
        # Make dates of these, so that a hole in them shows. Week 1 is the one with 4 January.
        years, counted = (key.values.astype(np.int64) - 1 for key in keys)
        days = first_days(12 * (years - 1969) + 3 * counted * (rest == ["quarter"]))
        days += {"week": 3 - (days + 6) % 7 + 7 * counted, "day": counted}.get(rest[0], 0)
        return keys, Times(days * DAY, "date", 1)
    is_measured = keys and set(rest) <= set(_STEPS.split())
    return keys, keys[0]._replace(unit=units[0]) if is_measured else None


def _calendar_size(units: list[str], fields: list[Field]) -> int:
    """Count the leading columns that hold a year, a month and perhaps a day; or else 1."""
    kinds = ""
    for unit, field in zip(units[:3], fields, strict=False):
        text = " ".join([*field.text().cells, ""]) if unit in ("", "year", "month", "day") else ""
        patterns = {"y": r"((19|20)\d\d )+", "m": r"((0?\d|1[012]|[^\W\d]+) )+", "d": r"(\d\d? )+"}
        kinds += next((kind for kind, each in patterns.items() if re.fullmatch(each, text)), "-")
    kinds = kinds.partition("-")[0]
    return len(kinds) if kinds.count("y") == 1 and "m" in kinds else 1


def _step_signs(keys: list[Times], rows: Int64s) -> Int64s:
    """Return 1, 0 or -1 as each of the rows is earlier than the next, at its time, or later."""
    signs = np.zeros(len(rows) - 1, np.int64)
    for key in keys:
        signs = np.where(signs, signs, np.sign(np.diff(key.values[rows])).astype(np.int64))
    return signs


def _wraps_around(
    first: Times, unit: str, filed: Int64s, within: Flags, signs: Int64s, ties: int
) -> bool:
    """Whether the times seem to wrap around, as a clock does, rather than be merely unsorted."""
    rises, falls = np.count_nonzero(signs > 0), np.count_nonzero(signs < 0)
    if not falls or (first.kind == "number" and first.per_second):
        return False
    if first.kind == "date":  # when summer time ends, an hour early on a Sunday is repeated
        back = np.flatnonzero(within)[signs == (-1 if rises >= falls else 1)]
        hours = first.values[filed[[back, back + 1]]] / (3600 * first.per_second)
        return len(back) > 0 and bool(np.all(((hours + 96) % 168 < 4) & (np.ptp(hours, 0) < 1)))
    if first.kind == "clock" or first.values.max() <= _CYCLES.get(unit, -np.inf):
        return True
    # A counter that restarts meets the same values again, or leaves two runs far apart.
    has_hole = 2 * np.diff(np.unique(first.values)).max(initial=0) > np.ptp(first.values)
    return bool(4 * (ties - np.sum(signs == 0)) > len(signs) or (rises >= 2 * falls and has_hole))


def _ask_about_holes(times: Times, within: Flags, lines: Int64s, reading: Reading) -> Flags:
    """Mark the long holes in a regular series, and ask whether to cut the series there."""
    (usual, regular), pauses = times.usual_pause(within), np.diff(times.values)
    holes = within & (pauses > _LONG_HOLE * usual) & (regular >= 2 / 3 and within.sum() >= 3)
    if holes.any():
        step = np.where(holes, pauses, 0).argmax()
        reading.ask(
            f"the times are regular, but the step from line {lines[step]} to line "
            f"{lines[step + 1]} spans {pauses[step] / usual:,.0f} of the usual ones. Pass "
            f"{option('gap', times.written(_LONG_HOLE * usual))} to cut at such holes, "
            f"{option('gap', NONE)} to count each as one step, or {option('every')} to fill them"
        )
    return np.asarray(holes)
