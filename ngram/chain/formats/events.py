"""An event log, a row for each (id, time, state) in any order -> sequences."""

import logging
import re
from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from ngram.chain.formats.numbers import is_number
from ngram.chain.formats.table import Table, best_columns, folded, spellings, words
from ngram.chain.formats.times import is_clock, looks_like_time, read_times
from ngram.chain.states import listed
from ngram.errors import NgramError
from ngram.io.tables import PREAMBLE
from ngram.runtime.arrays import Float64s, Int64s

TIME_WORDS = (
    "time timestamp datetime date ts at when",
    "day week month quarter year period step t seq index order",
)
STATE_WORDS = (
    "state",
    "status event page action activity channel stage class rating grade category url path "
    "screen weather regime condition",
)
_WORDS = {
    "time": TIME_WORDS,
    "id": (
        "id session sessionid visit user userid uid visitor customer client account case "
        "subject patient person player machine device unit policy sequence journey",
    ),
    "state": STATE_WORDS,
}
_DURATION = re.compile(r"duration|time (spent|on|in)\b|(dwell|load|response) time")
NO_COLUMN = "none"


class Columns(NamedTuple):
    """The names that the user gave, if any."""

    time: str | None
    id: str | None
    state: str | None


def find_header(rows: list[list[str]], given: Columns) -> int | None:
    """Return the row that names an event log's columns, if this is one."""
    named = [name for name in given if name not in (None, NO_COLUMN)]
    wanted = {folded(part.strip()) for name in named for part in (name, *name.split(","))}
    best, most = None, (0, 0)
    for row, names in enumerate(rows[:PREAMBLE]):
        roles = sum(bool(best_columns(names[:100], *ranks)) for ranks in _WORDS.values())
        roles += 3 * len(wanted & set(map(folded, names)))
        filled = set(names) - {""}
        # A line of states may use such words too, but its states come again.
        around = (cells for cells in rows[row if roles > 1 else 0 : 1000] if cells != names)
        if roles == 1 and len(filled) < sum(map(bool, names)):
            continue
        if roles and (roles, len(filled)) > most and all(map(filled.isdisjoint, around)):
            best, most = row, (roles, len(filled))
    if best is None and named:
        raise NgramError(f"no column is named {named[0]!r}; the first row is {listed(rows[0])}")
    return best


def read_events(
    table: Table,
    header: int,
    given: Columns,
    gap: str | float | timedelta | None,
    dates: str | None,
    case: str | None,
) -> tuple[list[list[str]], list[list[int]]]:
    """Return the sequences, and the line of each event. A state may be blank."""
    names, (body, lines) = table.rows[header], table.below(header)
    time_columns, id_columns, state_columns = _choose(names, body[0], given)
    unnamed = [column for column in range(1, len(names)) if not names[column]]
    for row, line in zip(body, lines, strict=True) if unnamed else ():
        if any(row[column] for column in unnamed):
            raise NgramError(
                f"line {line} has more cells than the header; quote a cell with a comma"
            )

    def column(columns: Sequence[int]) -> list[str]:
        if len(columns) == 1:
            return [row[columns[0]] for row in body]
        return [" ".join(row[index] for index in columns) for row in body]

    states, ids = column(state_columns), column(id_columns)
    if id_columns and "" in ids:
        raise NgramError(f"line {lines[ids.index('')]} has no id; fill it in or remove the row")
    ids = list(map(spellings(ids, case, "id").__getitem__, ids))
    numbers = {name: number for number, name in enumerate(sorted(set(ids)))}
    if len(numbers) == len(ids) > 1:
        raise NgramError(
            f"no two rows have the same {names[id_columns[0]]!r}, so there are no steps to count. "
            "Name another column with --id, or pass --id none for one long sequence"
        )
    owners = np.array([numbers[name] for name in ids])
    if time_columns:
        cells = column(time_columns)
        if ":" not in cells[0] and not is_number(cells[0]) and (parts := _clock_parts(names)):
            clocks = (":".join(row[part].zfill(2) for part in parts) for row in body)
            minutes = ":00" * (len(parts) == 1)
            cells = [f"{day} {clock}{minutes}" for day, clock in zip(cells, clocks, strict=True)]
        times = read_times(table, cells, lines, dates)
        order = _in_order(owners, times.values)
        pauses = np.diff(times.values[order])
    elif gap is None:
        order = np.argsort(owners, kind="stable")
    else:
        raise NgramError("a gap needs times; name their column with --time")

    cuts = np.diff(owners[order]) != 0
    if time_columns and (ties := np.count_nonzero(~cuts & (pauses == 0))):
        logging.getLogger("ngram").warning(
            f"{ties:,} event(s) have the time of the one before, so the file's order decides."
        )
    if gap is not None:
        cuts |= pauses.round(6) > times.span(gap)
    bounds = [0, *(np.flatnonzero(cuts) + 1).tolist(), len(order)]
    states, lines = [states[row] for row in order.tolist()], np.array(lines)[order].tolist()
    spans = [slice(*pair) for pair in pairwise(bounds)]
    return [states[span] for span in spans], [lines[span] for span in spans]


def _in_order(owners: Int64s, times: Float64s) -> Int64s:
    """Sort by id and time. Ties keep the file's order, read upwards if the newest come first."""
    rows = np.argsort(owners, kind="stable")
    steps = np.diff(times[rows])[np.diff(owners[rows]) == 0]
    newest_first = np.any(steps < 0) and not np.any(steps > 0)
    return np.lexsort((np.arange(len(times)) * (-1 if newest_first else 1), times, owners))


def _choose(names: list[str], sample: list[str], given: Columns) -> list[list[int]]:
    """Return the columns of the time, the id and the state. A date and a clock time make two."""
    chosen: dict[str, list[int]] = {}
    durations = [i for i, name in enumerate(names) if _is_duration(name)]
    for role, wanted in zip(_WORDS, given, strict=True):
        if wanted == NO_COLUMN and role != "state":
            chosen[role] = []
        elif wanted is not None:
            chosen[role] = _named(names, wanted)

    def free() -> list[str]:
        taken = {column for columns in (durations, *chosen.values()) for column in columns}
        return ["" if column in taken else name for column, name in enumerate(names)]

    for role, ranks in _WORDS.items():
        if role not in chosen and (found := _candidates(role, free(), sample, ranks)):
            chosen[role] = found
    if len(clock := chosen.get("time", [])) == 1 and is_clock(sample[clock[0]]):
        chosen["time"] = _date_column(free(), sample) + clock
    for role in ("state", "time", "id"):
        left = [column for column, name in enumerate(free()) if name]
        if role in chosen:
            continue
        if role == "state" and len(left) == 1:
            chosen[role] = left
        elif left or role == "state":
            none = "" if role == "state" else f", or pass --{role} none if there is none"
            raise NgramError(
                f"cannot tell which of the columns {listed(names)} holds the {role}. "
                f"Name it with --{role}{none}. If every line is a sequence, pass --separator"
            )
    roles = (f"{role} in {listed([names[i] for i in at])}" for role, at in chosen.items() if at)
    logging.getLogger("ngram").info(f"Reading an event log: {', '.join(roles)}.")
    return [chosen.get(role, []) for role in _WORDS]


def _named(names: list[str], wanted: str) -> list[int]:
    """Return the column of this name, or those of several names, as in user,session."""
    known = [folded(name) for name in names]
    parts = [wanted] if folded(wanted) in known else [part.strip() for part in wanted.split(",")]
    for part in parts:
        if folded(part) not in known:
            raise NgramError(f"no column is named {part!r}; they are {listed(names)}")
    return [known.index(folded(part)) for part in parts]


def _date_column(names: list[str], sample: list[str]) -> list[int]:
    """Return what goes with a clock time, which alone would shuffle the days together."""
    others = ["" if is_clock(cell) else name for name, cell in zip(names, sample, strict=True)]
    dated = [i for i, name in enumerate(others) if name and looks_like_time(sample[i])]
    found = dated or _calendar(others) or best_columns(others, "date day")
    if len(dated) > 1:
        raise NgramError(
            f"the date could be in {listed([names[column] for column in dated])}; "
            "name it and the clock time with --time DATE,TIME"
        )
    return found


def _calendar(names: list[str]) -> list[int]:
    """Return the columns year, month and perhaps day, which together make a date."""
    known = [folded(name) for name in names]
    parts = ("year", "month", "day") if {"year", "month"} <= set(known) else ()
    return [known.index(part) for part in parts if part in known]


def _clock_parts(names: list[str]) -> list[int]:
    """Return the columns hour and perhaps minute and second, which order the events of a day."""
    known = [folded(name) for name in names]
    return [
        known.index(part) for part in takewhile(known.__contains__, ("hour", "minute", "second"))
    ]


def _is_duration(name: str) -> bool:
    """A column such as time_on_page says how long, not when."""
    return bool(_DURATION.search(" ".join(words(name))))


def _candidates(role: str, names: list[str], sample: list[str], ranks: Sequence[str]) -> list[int]:
    found = best_columns(names, *ranks)
    if role == "time":
        if (calendar := _calendar(names)) and not best_columns(names, TIME_WORDS[0]):
            return calendar
        found = found or [i for i, name in enumerate(names) if name and looks_like_time(sample[i])]
        if len(found) == 2 and sum(":" in sample[column] for column in found) == 1:
            return sorted(found, key=lambda column: ":" in sample[column])
    if role == "id":  # a plain "id" beside a "user_id" often numbers the rows
        found = [column for column, name in enumerate(names) if best_columns([name], *ranks)]
        of_states = [i for i in found if best_columns([names[i]], *STATE_WORDS)]
        found = [column for column in found if column not in of_states] or found
    if len(found) > 1:
        raise NgramError(
            f"the {role} could be in {listed([names[column] for column in found])}; "
            f"name one with --{role}, or several that make it up, with commas between"
        )
    return found
