"""A column of times in, whole ticks out: seconds, microseconds or nanoseconds, say.

`Times` holds the result, and measures gaps and periods such as 30m. `read_times` tries a typed
column or ISO 8601, then a `strptime` format, then bare numbers, and last the usual ways of writing
a date.
"""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from fractions import Fraction
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.chain.formats.columns import (
    NONE,
    Column,
    Duration,
    Field,
    Reading,
    is_number,
    plain_numbers,
)
from ngram.chain.transitions import MAX_ENTRIES
from ngram.errors import NgramError, option, real_number
from ngram.runtime.arrays import Flags, Int64s

DAY = 86400  # seconds
_EPOCH = datetime(1970, 1, 1)
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_MONTHS = "january february march april may june july august september october november december"
_FILLER = r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|t)\b|\b(at|of|uhr)\b|\(.*\)"
# The order of a date's fields, by their kinds: a year, a month's name, or another number.
_SHAPES = {"Ynn": "ymd", "YMn": "ymd", "nMY": "dmy", "nMn": "dmy", "MnY": "mdy", "Mnn": "mdy"}
_SHAPES |= {"Yn": "ym", "YM": "ym", "nY": "my", "MY": "my"}
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?)(?::(\d\d)[:\d.,]*|(?=\s*[ap]\.?m\b))\s*(?:([ap])\.?m\.?)?\s*"
    r"(?:(?!oct|sept|sat|at\b)(z|utc|msk|[a-z]{1,4}t)\b)?\s*(?:([-+]\d\d?):?(\d\d)?(?!\d))?"
)
_MINUTES = r":([0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?)(?![:\d])(.*)\n"
_ZONED = r"(?i)(:\d\d[.,\d]* ?(?:[ap]m)?) ?(?:(?:utc|gmt)?[-+]\d\d?:?\d*|z|utc|[a-z]{1,4}t)\b"
# Times that must not be read as plain numbers (20260314, 14032026, 03.2026), and `week 9`.
_YEAR, _MONTH, _DAY = r"((?:19|20)\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_PACKED = (
    rf"{_YEAR}{_MONTH}{_DAY}?",
    rf"(0?[1-9]|[12]\d|3[01]){_DAY}{_YEAR}",
    rf"(0?[1-9]|1[0-2])\.{_YEAR}|{_YEAR}\.(0?[1-9]|1[0-2])",
    r"(?i:(?:[a-z]|week|day|month|year|step|wave|visit|period)[ _]?)(\d+)",
)
# Lengths of time, in seconds or in calendar months.
_SECONDS = {DAY: "d day", 3600: "h hr hour", 60: "m min minute", 1: "s sec second", 0.001: "ms"}
_CALENDAR = {12: "y yr year", 3: "q quarter", 1: "mo month"}


class Times(NamedTuple):
    """A value for each row: ticks for a "date" or a "clock" time, or else a bare "number"."""

    values: NDArray[Any]
    kind: Literal["date", "clock", "number"]
    per_second: int = 0
    """How many ticks a second has; 0 for numbers of no known unit."""
    unit: str = ""
    """What such numbers count, if their column's name says: "year" or "day", say."""

    def take(self, rows: Flags | Int64s) -> "Times":
        return self._replace(values=self.values[rows])

    def length(self, name: str, given: Duration) -> tuple[float, bool]:
        """Return a duration in ticks or in calendar months, and whether it is the latter."""
        if not isinstance(given, str | timedelta):
            given = np.format_float_positional(real_number(name, given, 0), trim="-")
        if isinstance(given, timedelta):
            given = f"{real_number(name, given.total_seconds(), 0):f}s"
        found = re.fullmatch(r"(\d+\.?\d*|\.\d+|) ?([a-z]*)", given.strip().casefold())
        if found and found[1] and not found[2] and self.kind == "number":
            return (float if "." in found[1] else int)(found[1]), False
        fixed = {0.001: "ms", 7 * DAY: "w week"} | _SECONDS  # ms first, or it would be read as m
        for in_months, units in (True, _CALENDAR), (False, fixed):
            for size, names in units.items():
                if found and {found[2], found[2].removesuffix("s")} & set(names.split()):
                    if not self.per_second and self.unit in names.split():
                        return float(found[1] or 1), False
                    if not self.per_second:
                        raise NgramError(f"times of no known unit need {option(name)} as a number")
                    amount = float(found[1] or 1) * size * (1 if in_months else self.per_second)
                    if not in_months or amount.is_integer():
                        return (round(amount) if amount > 1e3 or in_months else amount), in_months
        raise NgramError(f"{option(name)} needs a unit, like 45s, 30m, 1.5h, 7d, 2w, 3mo or 1y")

    def written(self, length: float) -> str:
        """Write a number of ticks in the largest unit that it fills, as an option takes it."""
        if not self.per_second:
            return f"{length:g}"
        size = next((size for size in _SECONDS if length >= size * self.per_second), 0.001)
        return f"{length / self.per_second / size:.3g}{_SECONDS[size].split()[0]}"

    def pauses_over(self, gap: Duration) -> Flags:
        """Mark each step to the next row that takes longer than a gap such as "30m"."""
        (length, in_months), pauses = self.length("gap", gap), np.diff(self.values)
        if in_months:
            return np.asarray(self.values[1:] > self._later(self.values[:-1], int(length)))
        return np.asarray((pauses.round(6) if pauses.dtype.kind == "f" else pauses) > length, bool)

    def usual_pause(self, within: Flags) -> tuple[float, float]:
        """Return the median time between events, and the share of steps that take about that."""
        pauses = np.diff(self.values)[within].astype(np.float64)
        usual = float(np.median(pauses)) if len(pauses) else 0.0
        is_usual = np.abs(pauses - usual) <= 0.15 * usual  # months differ by this much
        return usual, float(is_usual.mean()) if usual else 0.0

    def periods(self, every: Duration, firsts: Flags, is_final: Flags) -> tuple[Int64s, "Times"]:
        """Return the row in force at each period from each sequence's first time, and that time.

        The periods stop at a sequence's last row. If its state `is_final`, one more is taken.
        """
        (length, in_months), lasts = self.length("every", every), np.roll(firsts, -1)
        if re.search(r"\d ?[mM]$", str(every)) and not any(self.values % (DAY * self.per_second)):
            raise NgramError(f"m stands for minutes. For months write {option('every', '1mo')}")
        origins = self.values[firsts][np.cumsum(firsts) - 1]
        elapsed, unit = self.values - origins, length
        if in_months:  # a half stands for any part of a month
            months = self.months(self.values) - self.months(origins)
            elapsed = months + np.sign(self.values - self._later(origins, months)) / 2
        if elapsed[lasts].sum(dtype=np.float64) >= MAX_ENTRIES * length:
            raise NgramError(f"that makes over {MAX_ENTRIES:,} steps; lengthen {option('every')}")
        if elapsed.dtype.kind == "f" or length % 1:  # so that 0.3 is three periods of 0.1
            elapsed, unit = (elapsed.astype(np.float64) / length).round(6), 1
        begins = (-(-elapsed // unit)).astype(np.int64)  # the first period that each row can fill
        ends = np.where(lasts, begins + (is_final | (elapsed % unit == 0)), np.roll(begins, -1))
        rows = np.repeat(np.arange(len(begins)), np.maximum(ends - begins, 0))
        since = (begins[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)) * length
        ticks = self._later(origins[rows], since) if in_months else origins[rows] + since
        return rows, self._replace(values=ticks)

    def months(self, ticks: NDArray[Any]) -> Int64s:
        """Return the calendar month of each, counted from January 1970."""
        days = (ticks // (DAY * self.per_second)).astype("datetime64[D]")
        return np.asarray(days.astype("datetime64[M]"), np.int64)

    def _later(self, ticks: NDArray[Any], months: Any) -> NDArray[Any]:
        """Move times on by calendar months. The last day of a month stays the last."""
        days, old = ticks // (DAY * self.per_second), self.months(ticks)
        last = first_days(old + months + 1) - 1
        same = np.minimum(first_days(old + months) + days - first_days(old), last)
        moved = np.where(days == first_days(old + 1) - 1, last, same) - days
        return np.asarray(ticks + moved * DAY * self.per_second)


def first_days(months: Int64s) -> Int64s:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def looks_like_time(cell: str) -> bool:
    return bool(_CLOCK.search(cell) or re.fullmatch(r"\d+([-/.])\w+\1\d+", cell))


def is_clock(cell: str) -> bool:
    """Whether the cell is a time of day with no date."""
    return bool(_CLOCK.fullmatch(cell.casefold()))


def without_zone(field: Field) -> Field:
    """Return the local times, with their zones or offsets dropped."""
    from pyarrow import ArrowInvalid, compute

    if "string" in str(field.array.type):
        return field._replace(array=compute.replace_substring_regex(field.array, _ZONED, r"\1"))
    if getattr(field.array.type, "tz", None):
        with suppress(ArrowInvalid):  # Arrow may have no table of zones, as on Windows
            return field._replace(array=compute.local_timestamp(field.array))
    return field


def read_times(field: Field | Column, reading: Reading, form: str | None = None) -> Times:
    """Parse a column of times. `form` is a format for `strptime`, and applies only to text."""
    if isinstance(field, Field) and (typed := _typed(field, form)) is not None:
        return typed
    column = field.text() if isinstance(field, Field) else field
    if form or re.match(r"\d{4}-?W\d|\d{8}T", column.cells[0]):  # rarer forms of ISO 8601
        return _formatted(column, form)
    cells = column.cells
    for pattern in map(re.compile, _PACKED):
        if all(map(pattern.fullmatch, cells)):
            matches = filter(None, map(pattern.fullmatch, cells))
            cells = ["/".join(filter(None, match.groups())) for match in matches]
    if (plain := plain_numbers(cells)) is not None:
        # A float has 16 digits. Where that would make two times one, keep them exact.
        is_exact = len(np.unique(plain)) == len(plain) or np.isinf(plain).any()
        return _numbers((plain if is_exact else np.array(list(map(Fraction, cells))))[column.ids])
    if "/" not in cells[0] and all(map(is_number, cells)):
        return _numbers(column.numbers(reading))
    return _spelled_out(column, cells, reading)


def _typed(field: Field, form: str | None) -> Times | None:
    """Take times that have a type, or that Arrow can give one: ISO 8601 and whole numbers."""
    from pyarrow import ArrowInvalid, timestamp, types

    array, first = field.array, Field(field.array[:1], field.lines).text().cells[0]
    is_plain = not form and not any(re.fullmatch(pattern, first) for pattern in _PACKED)
    dates = [timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
    for kind in ["int64", *dates] if is_plain and "string" in str(array.type) else ():
        with suppress(ArrowInvalid):
            array[:100].cast(kind)  # a cast that fails is slow, so try a few first
            array = array.cast(kind)
            break
    array = array.cast("timestamp[s]") if types.is_date(array.type) else array
    if array.null_count:
        return None
    if (is_date := types.is_timestamp(array.type)) or types.is_duration(array.type):
        ticks = np.from_dlpack(array.view("int64"))
        return Times(ticks, "date" if is_date else "number", _TICKS[array.type.unit])
    values = np.from_dlpack(array) if is_plain and str(array.type) in ("int64", "double") else None
    return _numbers(values) if values is not None and np.isfinite(values).all() else None


def _numbers(values: NDArray[Any]) -> Times:
    """Bare numbers have a known unit only if they are Unix times, from 1989 to 2099."""
    least, most = values.min(), values.max()
    units = [ticks for ticks in _TICKS.values() if 6e8 * ticks < least and most < 4.1e9 * ticks]
    return Times(values, "number", units[0] if units else 0)


def _formatted(column: Column, form: str | None) -> Times:
    # `strptime` ignores the number of a week unless it is given a day of that week.
    lacks_day = form and re.search("%[UWV]", form) and not re.search("%[uwaA]", form)
    ticks, (day, code) = [], (" 1", " %u") if lacks_day else ("", "")
    for cell in column.cells:
        try:
            moment = (
                datetime.strptime(cell + day, form + code) if form else datetime.fromisoformat(cell)
            )
        except (ValueError, re.error) as error:
            fault = f"on line {column.line_of(cell)}, {error}"
            raise NgramError(f"{fault}; correct {option('time_format')}") from None
        since = moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta()) - _EPOCH
        ticks.append(since // timedelta(microseconds=1))
    has_date = not form or re.search("%[YyG]", form)
    return Times(np.array(ticks)[column.ids], "date" if has_date else "clock", _TICKS["us"])


def _spelled_out(column: Column, cells: list[str], reading: Reading) -> Times:
    """Parse times such as `14 Mar 2026 3:09 PM`. `cells` are the column's, with dates unpacked."""
    # For speed, split off the minutes and seconds, and parse each distinct date and hour once.
    text = "\0".join([*cells, ""]).translate({0: "\n", 10: " "}).casefold()
    if len(parts := re.split(_MINUTES, text)) == 3 * len(cells) + 1:
        hours = Column.of(map(":00".join, zip(parts[0::3], parts[2::3], strict=False)), [])
    else:  # some have no minutes
        parts = re.split(_MINUTES + "|\n", text)
        hours = Column.of(re.sub(_MINUTES, r":00\2\n", text).split("\n")[:-1], [])
    minutes, ids = Column.of(parts[1::3], []), hours.ids[column.ids]
    past = np.array([_nanoseconds(each or "00") for each in minutes.cells])[minutes.ids[column.ids]]
    clocks = [_CLOCK.search(cell) for cell in hours.cells]

    def where(wrong: Any) -> str:
        row = int(np.asarray(wrong)[ids].argmax())
        return f"line {column.lines[row]} has {column.at(row)!r}"

    zoned = np.array([bool(clock and (clock[4] or clock[5])) for clock in clocks])
    seconds, days = _seconds(clocks, reading), _days(hours.cells, reading)
    fitting = {order: each for order, each in days.items() if not np.isnan(each + seconds).any()}
    if not fitting:
        best = max((np.isnan(each + seconds) for each in days.values()), key=np.argmax)
        raise NgramError(
            f"{where(best)} for a time. Write all times one way, and give any unusual form as in "
            f"{option('time_format', '%d.%m.%Y %H.%M')}. Or pass {option('time', NONE)} to take "
            "the rows in the order of the file"
        )
    if np.any(doubtful := np.ptp(list(fitting.values()), axis=0) > 0):
        choices = " or ".join(option("dates", order) for order in fitting)
        reading.ask(f"{where(doubtful)}, and nothing shows which number is the day. Pass {choices}")
    if zoned.any() and not zoned.all():
        raise NgramError(f"{where(~zoned)}, with no time zone; give every time a zone, or none")
    whole = (DAY * fitting[min(fitting)] + seconds).astype(np.int64)[ids]
    ticks = _TICKS["ns" if np.any(past % 1000) else "us"]
    return Times(whole * ticks + past // (10**9 // ticks), "clock" if "" in days else "date", ticks)


def _nanoseconds(minutes: str) -> int:
    """Read 09, 09:26 or 09:26.535."""
    return (60 * int(minutes[:2]) + int(minutes[3:5] or 0)) * 10**9 + int(f"{minutes[6:15]:0<9}")


def _seconds(clocks: list[re.Match[str] | None], reading: Reading) -> NDArray[Any]:
    """Return each whole hour in UTC, or NaN. A zone's name that all times share is ignored."""
    zones = {"": "+0", "z": "+0", "utc": "+0", "gmt": "+0"}
    for part in reading.zones.casefold().split(",") if reading.zones else ():
        if not (found := re.fullmatch(r" *([a-z]+) *= *([-+]?\d\d?(:[0-5]\d)?) *", part)):
            raise NgramError(f"{option('zones')} must be like CST=+8,IST=+5:30, not {part!r}")
        zones[found[1]] = found[2]
    used = {clock[4] or "" if clock and not clock[5] else "" for clock in clocks}
    if len(used) > 1 and (unknown := sorted(used - set(zones))):
        example = option("zones", ",".join(f"{name.upper()}=HOURS" for name in unknown))
        reading.ask(f"zone names are ambiguous. Give the hours from UTC, as in {example}")

    def seconds(clock: re.Match[str]) -> float:
        hour, minutes, half, zone, ahead, more = clock.groups("")
        ahead, _, more = (f"{ahead}:{more}" if ahead else zones.get(zone, "0")).partition(":")
        offset = 60 * int(ahead) + int(more or 0) * (-1 if ahead[0] == "-" else 1)
        hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
        return 3600 * hours - 60 * offset if hours < 24 and minutes in ("", "00") else np.nan

    return np.array([seconds(clock) if clock else 0 for clock in clocks])


def _days(cells: list[str], reading: Reading) -> dict[str, NDArray[Any]]:
    """Return the days since 1970, or NaN, for each possible order of day, month and year."""
    dates = [_CLOCK.sub(" ", cell, count=1) for cell in cells]
    if is_clock(cells[0]):
        return {"": np.array([0 if is_clock(cell) else np.nan for cell in cells])}
    orders = ["dmy"] if "." in dates[0] else ["dmy", "mdy"]  # with dots, the day comes first
    orders += ["ymd"] if re.match(r"\d\d-\d\d-\d\d\b", dates[0]) else []
    orders, day = [reading.dates] if reading.dates else orders, cache(_day)
    return {order: np.array([day(text, order) for text in dates]) for order in orders}


def _day(text: str, order: str) -> float:
    months = _MONTHS.split()
    text = re.sub(r"q([1-4])", lambda quarter: f" {months[3 * int(quarter[1]) - 3]} ", text)
    parts = re.findall(r"\d+|[^\W\d年月日년월일]+", re.sub(_FILLER, " ", text))
    shape = "".join("M" if part.isalpha() else "Y" if len(part) == 4 else "n" for part in parts)
    order = order if shape in ("nnY", "nnn") else _SHAPES.get(shape, "")
    fields = {"d": "1"} | dict(zip(order, parts, strict=False))
    try:
        year, month = fields["y"], fields["m"]
        century = 0 if len(year) > 2 else 2000 if int(year) < 69 else 1900
        named = [n for n, name in enumerate(months, 1) if len(month) > 2 and name.startswith(month)]
        found = date(century + int(year), named[0] if named else int(month), int(fields["d"]))
    except (KeyError, ValueError, OverflowError):
        return np.nan
    return (found - _EPOCH.date()).days
