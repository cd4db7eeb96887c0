"""Which columns of a log say when, and the order of events that they give."""

import re
from collections.abc import Sequence

import numpy as np

from ngram.chain.arrays import Indices
from ngram.chain.formats.columns import Column, best_columns, joined, words
from ngram.chain.formats.numbers import is_number
from ngram.chain.formats.reading import NONE, Reading
from ngram.chain.formats.sheets import Table
from ngram.chain.formats.times import DAY, Times, is_clock, looks_like_time, read_times
from ngram.errors import option
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s

TIME_WORDS = (
    "time timestamp datetime date ts at when",
    "day week month quarter year period step t seq index order hour",
)
# Columns that together order the events, coarsest first.
_UNITS = (
    *("year", "quarter", "month", "week", "day", "date", "period", "hour", "time", "minute"),
    *("second", "t", "step", "seq", "order", "index"),
)
_FILLER = {"no", "nr", "num", "number", "event"}
_PLACES = {"step", "seq", "sequence", "index", "position", "pos", "hit"}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_DAYS = {"quarter": 92, "week": 7, "day": 1}
# The values after which a unit starts again.
_CYCLES = {"quarter": 4, "month": 12, "week": 53, "day": 31, "hour": 24, "minute": 60}
_YEAR = re.compile(r"(19|20)\d\d")
# When summer time ends, in either hemisphere.
_CHANGE_MONTHS = 3, 4, 10, 11
_LONG_HOLE = 4  # regular steps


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


def read_keys(table: Table, columns: dict[int, Column], reading: Reading) -> list[Times]:
    """Parse the time's columns into keys to sort by. A date takes in its time of day."""
    parts = [(unit_of(table.names[index]), column) for index, column in columns.items()]
    if size := _calendar_size(parts):
        parts[:size] = [("date", joined([column for _, column in parts[:size]]))]
    keys: list[Times] = []
    for unit, column in parts:
        times = read_times(column, reading, table.sheet.separator)
        scale = 1 if times.kind == "clock" else _SECONDS.get(unit or "")
        if len(keys) == 1 and keys[0].kind == "date" and scale:
            keys[0] = Times(keys[0].values + scale * times.values, "date")
        elif len(keys) == 1 and parts[0][0] == "year" and (day := _in_year(keys[0], times, unit)):
            keys[0] = day
        else:
            keys.append(times)
    return keys


def _in_year(years: Times, numbers: Times, unit: str | None) -> Times | None:
    """Make dates of a year and its quarter, week or day, so that a hole in them shows."""
    length = _DAYS.get(unit or "")
    if not length or years.kind != "number" or numbers.kind != "number":
        return None
    days = (numbers.values - 1) * length
    if years.values.min() < 1000 or numbers.values.min() < 0 or days.max() > 365:
        return None
    starts = (years.values - 1970).astype("datetime64[Y]").astype("datetime64[D]").astype(np.int64)
    # A week 0 comes after the last week of the year before.
    return Times((starts.astype(np.float64) + np.maximum(days, -0.5)) * DAY, "date")


def _calendar_size(parts: Sequence[tuple[str | None, Column]]) -> int:
    """Count the leading columns that hold a year, a month and perhaps a day, in any order."""
    cells = []
    for unit, column in parts[:3]:
        first = column.cells[0]
        if unit not in (None, "year", "month", "day") or not (first.isalpha() or is_number(first)):
            break
        cells.append(column.cells)
    others = [each for each in cells if not _YEAR.fullmatch(each[0])]
    has_month = any(all(c.isalpha() or re.fullmatch(r"0?\d|1[012]", c) for c in e) for e in others)
    return len(cells) if has_month and len(others) == len(cells) - 1 else 0


def in_order(owners: Int32s, keys: list[Times]) -> Int64s:
    """Sort by id and time. Ties keep the file's order, read upwards if the newest come first."""
    rows = _sorted_by(owners, np.arange(len(owners)))
    if not keys:
        return rows
    steps = step_signs(keys, rows)[np.diff(owners[rows]) == 0]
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


def step_signs(keys: list[Times], rows: Int64s) -> Float64s:
    """Return 1, 0 or -1 as each of the rows is earlier than the next, at its time, or later."""
    signs = np.zeros(len(rows) - 1)
    for key in keys:
        signs = np.where(signs, signs, np.sign(np.diff(key.values[rows])))
    return signs


def starts_again(owners: Int32s, keys: list[Times], order: Int64s, unit: str | None) -> bool:
    """Tell times that wrap, as 23:58 to 00:10 does, from rows that are merely shuffled."""
    first = keys[0]
    cycle = DAY if first.kind == "clock" else _CYCLES.get(unit or "", 0)
    if first.kind == "number" and first.in_seconds() is not None:
        return False
    if unit == "day" and first.values.max() <= 7:  # of the week
        cycle = 7
    rows = _sorted_by(owners, np.arange(len(owners)))
    within = np.diff(owners[rows]) == 0
    pauses = np.diff(first.values[rows])[within]
    if first.kind == "date":
        return _clocks_go_back(first.values[rows][1:][within], pauses)
    as_filed = step_signs(keys, rows)[within]
    rises, falls = np.count_nonzero(as_filed > 0), np.count_nonzero(as_filed < 0)
    if not falls:
        return False
    ties = np.count_nonzero(step_signs(keys, order)[within] == 0)
    # A counter that restarts meets the same values again, and not on neighbouring rows.
    repeats = ties - np.count_nonzero(as_filed == 0)
    is_in_runs = rises > 0 and max(rises, falls) >= 2 * min(rises, falls)
    hole = np.diff(first.values[order])[within].max()
    has_two_runs = is_in_runs and hole > np.ptp(first.values) / 2
    if not cycle or first.values.max() > cycle:
        return bool(4 * repeats > len(as_filed) or has_two_runs)
    leap = np.abs(pauses).max()
    is_turning = is_in_runs and (first.kind == "clock" or leap > cycle / 2)
    return bool(repeats or is_turning or has_two_runs or hole > cycle / 2)


def _clocks_go_back(moments: Float64s, pauses: Float64s) -> bool:
    """Whether the rows are in order but for the hour that repeats when summer time ends."""
    is_newest_first = np.count_nonzero(pauses < 0) > np.count_nonzero(pauses > 0)
    is_against = pauses > 0 if is_newest_first else pauses < 0
    moments, pauses = moments[is_against], pauses[is_against]
    weekdays = (moments / DAY + 3) % 7  # from a Monday
    months = moments.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    is_sunday_night = (weekdays >= 6) & (moments % DAY < 4 * 3600)
    fits = is_sunday_night & np.isin(months, _CHANGE_MONTHS) & (np.abs(pauses) < 3600)
    return bool(len(fits) and fits.all())


def ask_about_holes(times: Times, within: Flags, lines: Int64s, reading: Reading) -> Flags:
    """Mark the long holes in a regular series, and ask about them, as no step crosses one."""
    seconds = times.in_seconds() if times.kind != "clock" else None
    values = times.values if seconds is None else seconds
    if seconds is not None:
        weeks, days = np.divmod(seconds / DAY + 3, 7)  # from a Monday
        if days.max() < 5:  # working days only, so a weekend takes no time
            values = seconds - 2 * DAY * weeks
    pauses = np.diff(values)
    if np.count_nonzero(within) < 3 or not (usual := float(np.median(pauses[within]))):
        return np.zeros_like(within)
    regular = np.abs(pauses[within] - usual) <= 0.15 * usual  # months differ by this much
    holes = within & (pauses > _LONG_HOLE * usual) & (regular.mean() >= 2 / 3)
    if holes.any():
        step = np.where(holes, pauses, 0).argmax()
        gap = f"{_LONG_HOLE * usual:g}" if seconds is None else _rounded_up(_LONG_HOLE * usual)
        reading.ask(
            f"the times are regular, but the step from line {lines[step]} to line "
            f"{lines[step + 1]} spans {pauses[step] / usual:,.0f} of the usual ones. Pass "
            f"{option('gap', gap)} to cut the sequence at such holes, or {option('gap', NONE)} "
            "to count each as one step"
        )
    return np.asarray(holes)


def _rounded_up(seconds: float) -> str:
    for unit, size in ("d", DAY), ("h", 3600), ("m", 60):
        if seconds >= size:
            return f"{np.ceil(seconds / size):g}{unit}"
    return f"{seconds:g}s"
