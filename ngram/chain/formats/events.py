"""Reading an event log, which has a row for each (id, time, state), in any order."""

import logging
import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.chain.formats import chronology
from ngram.chain.formats.columns import (
    Column,
    best_columns,
    folded,
    joined,
    missing_cells,
    spelled_one_way,
    without,
    words,
)
from ngram.chain.formats.reading import NONE, Reading
from ngram.chain.formats.sheets import Sheet, Table
from ngram.chain.formats.times import Times, is_clock, looks_like_time
from ngram.chain.states import listed
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE
from ngram.runtime.arrays import Flags, Int32s

STATE_WORDS = (
    "state",
    "status event page action activity channel stage class rating grade category url path "
    "screen weather regime condition",
)
ID_WORDS = (
    "id session sessionid visit user userid uid visitor customer client account case "
    "subject patient person player machine device unit policy sequence journey cookie"
)
_WORDS = {"time": chronology.TIME_WORDS, "id": (ID_WORDS,), "state": STATE_WORDS}
_DURATION = re.compile(r"duration|time (spent|on|in)\b|(dwell|load|response) time")


class Events(NamedTuple):
    """Sequences end to end. A state may still be blank or missing."""

    states: Column
    firsts: Flags
    """Which events begin a sequence."""
    times: Times | None = None
    others: Sequence[Column] = ()
    """Any further columns that were asked for, in the same order of rows."""


def find_header(sheet: Sheet, reading: Reading) -> int | None:
    """Return the row that names an event log's columns, if this is one."""
    named = [name for name in (reading.time, reading.id, reading.state) if name and name != NONE]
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
    roles = _choose(table, reading, others)
    columns = table.read([*roles["time"], *roles["id"], *roles["state"], *others])
    states = joined([columns[index] for index in roles["state"]])
    owners = np.zeros(len(states.ids), np.int32)
    if roles["id"]:
        owners = _owners([columns[index] for index in roles["id"]], reading)
        if is_series and owners.max() + 1 == len(owners) > 1:
            raise NgramError(
                f"no two rows have the same {table.listed(roles['id'])}, so there are no steps to "
                f"count. Name another column with {option('id')}, or pass {option('id', NONE)} "
                "for one long sequence"
            )
    asked = len(reading.questions)
    keys = chronology.read_keys(table, {index: columns[index] for index in roles["time"]}, reading)
    order = chronology.in_order(owners, keys)
    within = np.diff(owners[order]) == 0
    lines = states.lines[order]
    times = keys[0]._replace(values=keys[0].values[order]) if keys else None

    if times is not None and len(reading.questions) == asked:
        names = [table.names[index] for index in roles["time"]]
        unit = chronology.unit_of(names[0])
        if reading.time is None and chronology.starts_again(owners, keys, order, unit):
            reading.ask(
                f"the times in {listed(names)} seem to start again, so sorting by them may "
                f"shuffle the events. Pass {option('time', NONE)} to keep the order of the file, "
                f"or {option('time', ','.join(names))} to sort all the same"
            )
        elif ties := np.count_nonzero(within & (chronology.step_signs(keys, order) == 0)):
            notify(
                f"{ties:,} event(s) have the time of the one before, so the file's order decides.",
                logging.WARNING,
            )
        if reading.gap is None and is_series and len(reading.questions) == asked:
            within &= ~chronology.ask_about_holes(times, within, lines, reading)
    if reading.gap not in (None, NONE):
        if times is None:
            raise NgramError(f"a gap needs times; name their column with {option('time')}")
        finer = [table.names[index] for index in roles["time"]][1 - len(keys) :]
        if len(keys) > 1 and not all(map(chronology.is_step, finer)):
            raise NgramError(
                "a gap needs one column of times, or a date and a clock time, not "
                + table.listed(roles["time"])
            )
        within &= ~times.pauses_over(reading.gap)
    states, *rest = (
        column._replace(ids=column.ids[order], lines=lines)
        for column in [states, *(columns[index] for index in others)]
    )
    return Events(states, np.append(True, ~within), times, rest)


def _owners(columns: list[Column], reading: Reading) -> Int32s:
    """Number the ids in the order of their names."""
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
    return ranks[names.ids]


def _choose(table: Table, reading: Reading, others: Sequence[int]) -> dict[str, list[int]]:
    """Return the columns of the time, the id and the state, or ask for each that is unclear."""
    chosen: dict[str, list[int]] = {}
    for role in _WORDS:
        if (wanted := getattr(reading, role)) is not None:
            chosen[role] = [] if wanted == NONE and role != "state" else table.named(wanted)
    # A column such as time_on_page says how long, not when.
    durations = [i for i, n in enumerate(table.names) if _DURATION.search(" ".join(words(n)))]
    # A year can both group the events and order them.
    aside = durations + [column for column in others if not chronology.unit_of(table.names[column])]

    def free() -> list[str]:
        return without(table.names, [*aside, *(i for found in chosen.values() for i in found)])

    if len(clock := chosen.get("time", [])) == 1:
        chosen["time"] = _with_date(clock[0], free(), table)
    for role in [role for role in _WORDS if role not in chosen]:
        ways = _candidates(role, free(), table.sample[0])
        if ways:
            chosen[role] = [column for way in ways for column in way]
        if len(ways) > 1:
            reading.ask(
                f"the {role} could be in {table.listed(dict.fromkeys(chosen[role]))}; name one "
                f"with {option(role)}, or several that make it up, with commas between"
            )
    left = [i for i, name in enumerate(free()) if name and not chronology.unit_of(name)]
    if "state" not in chosen and len(left) == 1:
        chosen["state"] = [left.pop()]
    if reading.time is None and chosen.get("time"):
        if "id" in chosen:  # a column such as hit_number orders the events of one time
            steps = [i for i in left if chronology.is_step(table.names[i])]
            chosen["time"] += [i for i in steps if all(row[i].isdecimal() for row in table.sample)]
        # An `order` beside the time may be a shop's, and so the id.
        left += [i for i in chosen["time"][1:] if chronology.unit_of(table.names[i]) == "order"]
    for role in [role for role in _WORDS if role not in chosen]:
        chosen[role] = []
        if left or role == "state":
            other = f"{option(role, NONE)} if there is none"
            if role == "state":
                other = f"{option('separator')} if every line is a sequence"
            reading.ask(
                f"cannot tell which of the columns {listed(table.names)} holds the {role}. "
                f"Name it with {option(role)}, or pass {other}"
            )
    reading.stop_if_asked()
    found = (f"{role} in {table.listed(chosen[role])}" for role in _WORDS if chosen[role])
    notify(f"Reading an event log: {', '.join(found)}.")
    return chosen


def _with_date(column: int, free: list[str], table: Table) -> list[int]:
    """A clock time alone would shuffle the days together, and a date alone the hours."""
    names = ["time" if index == column else name for index, name in enumerate(free)]
    sample = table.sample[0]
    if is_clock(sample[column]):
        ways = chronology.time_columns(names, sample)
        if len(ways) > 1:
            raise NgramError(
                f"the date could be in {table.listed(way[0] for way in ways)}; name it and the "
                f"clock time, as in {option('time', 'DATE,TIME')}"
            )
        return ways[0] if column in ways[0] else [column]
    units = [chronology.unit_of(name) for name in free]
    if ":" not in sample[column] and looks_like_time(sample[column]) and "hour" in units:
        return [column, *(units.index(u) for u in ("hour", "minute", "second") if u in units)]
    return [column]


def _candidates(role: str, names: list[str], sample: list[str]) -> list[list[int]]:
    if role == "time":
        return chronology.time_columns(names, sample)
    found = best_columns(names, *_WORDS[role])
    if role == "id":  # a plain "id" beside a "user_id" often numbers the rows
        found = [column for column, name in enumerate(names) if best_columns([name], ID_WORDS)]
        of_states = [i for i in found if best_columns([names[i]], *STATE_WORDS)]
        found = [column for column in found if column not in of_states] or found
    return [[column] for column in found]
