"""Dates and times in their usual spellings, as whole ticks, and lengths of time such as 30m."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from fractions import Fraction
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.chain.formats.columns import Column, Field, is_number, plain_numbers, read_numbers
from ngram.chain.formats.reading import NONE, Duration, Reading
from ngram.chain.transitions import MAX_ENTRIES
from ngram.errors import NgramError, option, real_number
from ngram.runtime.arrays import Flags, Int64s

DAY = 86400  # seconds
_MONTHS = "january february march april may june july august september october november december"
_SHORT_MONTHS = {name[:3] for name in _MONTHS.split()}
_FILLER = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|t)\b|\b(at|of|uhr)\b"
    r"|[年月日년월일]|\(.*\)"
)
_ZONE = r"(?!oct|sept|sat|at\b)(z|utc|msk|[a-z]{1,4}t)\b"
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?)(?::(\d\d)(?::(\d\d)([.,]\d+)?)?|(?=\s*[ap]\.?m\b))\s*(?:([ap])\.?m\.?)?"
    rf"\s*(?:{_ZONE})?\s*(?:([-+])(\d\d?):?(\d\d)?(?!\d))?"
)
_NANOSECONDS = re.compile(r"(?<=:\d\d[.,]\d{6})\d+")
_MINUTES = re.compile(r":([0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?)(?![:\d])(.*)\n")
# Dates that pass for numbers, and would sort wrongly or have no unit as numbers.
_YEAR, _MONTH, _DAY_OF_MONTH = r"((?:19|20)\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_PACKED = (
    re.compile(_YEAR + _MONTH),
    re.compile(_YEAR + _MONTH + _DAY_OF_MONTH),
    re.compile(rf"(0?[1-9]|[12]\d|3[01]){_DAY_OF_MONTH}{_YEAR}"),
    re.compile(rf"(0?[1-9]|1[0-2])\.{_YEAR}"),
)
_YEAR_DOT_MONTH = re.compile(rf"{_YEAR}\.(0?[1-9]|1[0-2])")
_NUMBERED = re.compile(r"([^\W\d]+)[ _]?(\d+)")  # week 9, t10
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SECONDS = {
    7 * DAY: "w week weeks",
    DAY: "d day days",
    3600: "h hr hrs hour hours",
    60: "m min mins minute minutes",
    1: "s sec secs second seconds",
    0.001: "ms",
}
_CALENDAR = {12: "y yr year years", 3: "q quarter quarters", 1: "mo month months"}
_EPOCH = datetime(1970, 1, 1)


class Times(NamedTuple):
    """A value for each row: ticks for a "date" or a "clock" time, or else a bare "number"."""

    values: NDArray[Any]
    kind: Literal["date", "clock", "number"]
    per_second: int = 0
    """How many ticks a second has; 0 for numbers of no known unit."""

    def take(self, rows: Flags | Int64s) -> "Times":
        return self._replace(values=self.values[rows])

    def length(self, name: str, duration: Duration) -> tuple[float, bool]:
        """Return a duration in ticks or in calendar months, and whether it is the latter."""
        amount, unit = _duration(name, duration)
        if not unit and self.kind != "number":
            raise NgramError(
                f"{option(name)} needs a unit, as in {amount:g}d: s, m, h, d, w, mo or y"
            )
        if unit and not self.per_second:
            raise NgramError(
                f"the times are plain numbers of no known unit, so give {option(name)} as a plain "
                "number too, in the unit that they have"
            )
        if unit == "seconds":
            amount *= self.per_second
        return (
            round(amount) if abs(amount - round(amount)) <= 1e-12 * amount else amount
        ), unit == "months"

    def pauses_over(self, gap: Duration) -> Flags:
        """Mark each step to the next row that takes longer than a gap such as "30m"."""
        length, in_months = self.length("gap", gap)
        if in_months:
            return np.asarray(self.values[1:] > self._later(self.values[:-1], int(length)))
        pauses = np.diff(self.values)
        return np.asarray((pauses.round(6) if pauses.dtype.kind == "f" else pauses) > length, bool)

    def periods(self, every: Duration, firsts: Flags, is_final: Flags) -> tuple[Int64s, "Times"]:
        """Return the row in force at each period from each sequence's first time, and that time.

        The periods stop at the last row, unless its state `is_final` and so holds at the next.
        """
        length, in_months = self.length("every", every)
        if not length:
            raise NgramError(f"{option('every')} must be more than 0")
        if re.search(r"\d ?m$", str(every).lower()) and not np.any(
            self.values % (DAY * self.per_second)
        ):
            raise NgramError(f"m stands for minutes. For months write {option('every', '1mo')}")
        origins = self.values[firsts][np.cumsum(firsts) - 1]
        elapsed = self.values - origins
        if in_months:  # a half stands for any part of a month
            months = self.months(self.values) - self.months(origins)
            elapsed = months + np.sign(self.values - self._later(origins, months)) / 2
        if elapsed.dtype.kind == "f" or length % 1:
            elapsed, unit = (elapsed.astype(np.float64) / length).round(6), 1.0
        else:
            unit = length
        if (elapsed // unit)[np.roll(firsts, -1)].sum(dtype=np.float64) > MAX_ENTRIES:
            raise NgramError(f"that makes over {MAX_ENTRIES:,} steps; lengthen {option('every')}")
        begins = (-(-elapsed // unit)).astype(np.int64)  # the first period that each row can fill
        ends = np.where(
            np.roll(firsts, -1), begins + (is_final | (elapsed % unit == 0)), np.roll(begins, -1)
        )
        rows = np.repeat(np.arange(len(begins)), np.maximum(ends - begins, 0))
        numbers = begins[rows] + np.arange(len(rows)) - np.searchsorted(rows, rows)
        ticks = (
            self._later(origins[rows], numbers * int(length))
            if in_months
            else origins[rows] + numbers * length
        )
        return rows, self._replace(values=ticks)

    def months(self, ticks: NDArray[Any]) -> Int64s:
        """Return the calendar month of each, counted from January 1970."""
        days = (ticks // (DAY * self.per_second)).astype("datetime64[D]")
        return days.astype("datetime64[M]").astype(np.int64)

    def _later(self, ticks: NDArray[Any], months: Int64s | int) -> NDArray[Any]:
        """Move times on by calendar months. The last day of a month stays the last."""
        days, clock = ticks // (DAY * self.per_second), ticks % (DAY * self.per_second)
        old = self.months(ticks)
        last = first_days(old + months + 1) - 1
        same = np.minimum(first_days(old + months) + days - first_days(old), last)
        return np.asarray(
            np.where(days == first_days(old + 1) - 1, last, same) * DAY * self.per_second + clock
        )

    def written(self, length: float) -> str:
        """Write a number of ticks in the largest unit that it fills, as an option takes it."""
        for seconds, names in _SECONDS.items() if self.per_second else ():
            if length >= seconds * self.per_second and seconds <= DAY:
                return f"{round(length / (seconds * self.per_second), 1):g}{names.split()[0]}"
        return f"{length / self.per_second:.9f}s" if self.per_second else f"{float(length):g}"


def first_days(months: Int64s) -> Int64s:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _duration(name: str, duration: Duration) -> tuple[float, str]:
    """Return an amount of "seconds", of "months", or of no unit."""
    if isinstance(duration, timedelta):
        return real_number(name, duration.total_seconds(), 0), "seconds"
    if not isinstance(duration, str):
        return real_number(name, duration, 0), ""
    if match := re.fullmatch(r"(\d+\.?\d*|\.\d+|) ?([a-z]*)", duration.strip().casefold()):
        amount = float(match[1] or 1)
        for kind, units in ("seconds", _SECONDS), ("months", _CALENDAR):
            for size, names in units.items():
                if match[2] in names.split() and (kind == "seconds" or amount * size % 1 == 0):
                    return amount * size, kind
        if match[1] and not match[2]:
            return amount, ""
    raise NgramError(
        f"{option(name)} must be like 45s, 30m, 1.5h, 7d, 2w, 3mo or 1y, not {duration!r}"
    )


def looks_like_time(cell: str) -> bool:
    return bool(_CLOCK.search(cell) or re.fullmatch(r"\d+([-/.])\w+\1\d+", cell))


def is_clock(cell: str) -> bool:
    """Whether the cell is a time of day with no date."""
    return bool(_CLOCK.fullmatch(cell.casefold()))


def read_times(field: Field | Column, reading: Reading) -> Times:
    if isinstance(field, Field) and (typed := _typed(field)) is not None:
        return typed
    column = field.text() if isinstance(field, Field) else field
    cells = _respelled(column.cells)
    if is_number(cells[0]) and "/" not in cells[0]:
        if (plain := plain_numbers(cells)) is not None:
            # A float has 16 digits. Where that would make two times one, keep them exact.
            if len(np.unique(plain)) < len(plain) and np.isfinite(plain).all():
                plain = np.array(list(map(Fraction, cells)))
            return _numbers(plain[column.ids])
        if all(map(is_number, cells)):
            return _numbers(read_numbers(column._replace(cells=cells), reading))
    return read_dates(column, cells, reading)


def _typed(field: Field) -> Times | None:
    """Take times that have a type, or that Arrow can give one: ISO 8601 and whole numbers."""
    import pyarrow

    array, types = field.array, pyarrow.types
    first = Field(array[:1], field.lines).text().cells[0]
    if array.null_count or any(pattern.fullmatch(first) for pattern in (*_PACKED, _YEAR_DOT_MONTH)):
        return None
    if types.is_string(array.type) or types.is_large_string(array.type):
        dates = [pyarrow.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
        for kind in ["int64", *dates]:
            with suppress(pyarrow.ArrowInvalid):
                array[:100].cast(kind)  # a cast that fails is slow, so try a few first
                array = array.cast(kind)
                break
    array = array.cast("timestamp[s]") if types.is_date(array.type) else array
    if types.is_timestamp(array.type) or types.is_duration(array.type):
        ticks = np.from_dlpack(array.view("int64"))
        return Times(
            ticks, "date" if types.is_timestamp(array.type) else "number", _TICKS[array.type.unit]
        )
    if types.is_signed_integer(array.type):
        return _numbers(np.from_dlpack(array).astype(np.int64))
    if types.is_float64(array.type) and np.isfinite(values := np.from_dlpack(array)).all():
        return _numbers(values)
    return None


def _numbers(values: NDArray[Any]) -> Times:
    """Bare numbers have a known unit only if they are Unix times, from 1989 to 2099."""
    least, most = values.min(), values.max()
    units = [ticks for ticks in _TICKS.values() if 6e8 * ticks < least and most < 4.1e9 * ticks]
    return Times(values, "number", units[0] if units else 0)


def read_dates(column: Column, cells: list[str], reading: Reading) -> Times:
    """Parse `cells`, which stand for those of the column."""
    finer = None
    if _NANOSECONDS.search("\n".join(cells)):  # Python's times stop at microseconds
        digits = ("".join(_NANOSECONDS.findall(cell)) for cell in cells)
        finer = np.array([int(each.ljust(3, "0")[:3]) for each in digits])
        cells = [_NANOSECONDS.sub("", cell) for cell in cells]
    hours, past = np.arange(len(cells), dtype=np.int32), np.zeros(len(cells), np.int64)
    try:
        moments = _formatted(column, cells, reading.time_format)
    except NgramError:
        if reading.time_format:
            raise
        whole_hours, past = _without_minutes(cells)
        hours, moments = whole_hours.ids, _spelled_out(whole_hours, column, reading)
    zoned = np.array([moment.tzinfo is not None for moment in moments])[hours][column.ids]
    if zoned.any() and not zoned.all():
        raise NgramError(
            f"line {column.lines[zoned][0]} has a time zone and line {column.lines[~zoned][0]} "
            "has none; give every time a zone, or none"
        )
    epoch, tick = _EPOCH.replace(tzinfo=UTC) if zoned.any() else _EPOCH, timedelta(microseconds=1)
    ticks = np.array([(moment - epoch) // tick for moment in moments])[hours] + past
    ticks, unit = (ticks, "us") if finer is None else (1000 * ticks + finer, "ns")
    has_date = (
        re.search("%[YyG]", reading.time_format) if reading.time_format else not is_clock(cells[0])
    )
    return Times(ticks[column.ids], "date" if has_date else "clock", _TICKS[unit])


def _formatted(column: Column, cells: list[str], form: str | None) -> list[datetime]:
    """Parse times in this format of `strptime`, or else in ISO 8601."""
    moments: list[datetime] = []
    try:
        for cell in cells:
            moments.append(datetime.strptime(cell, form) if form else datetime.fromisoformat(cell))
    except (ValueError, re.error) as error:
        line = column.line_of(column.cells[len(moments)])
        raise NgramError(f"on line {line}, {error}; correct {option('time_format')}") from None
    return moments


def _without_minutes(cells: list[str]) -> tuple[Column, Int64s]:
    """Split times into whole hours and the microseconds past them, since few hours are distinct."""
    parts = _MINUTES.split("\n".join(cells) + "\n")
    if len(parts) != 3 * len(cells) + 1:
        return Column.of(cells, []), np.zeros(len(cells), np.int64)
    minutes = Column.of(parts[1::3], [])
    past = [60 * int(cell[:2]) + float(cell[3:].replace(",", ".") or 0) for cell in minutes.cells]
    hours = map(":00".join, zip(parts[0::3], parts[2::3], strict=False))
    return Column.of(hours, []), np.rint(np.array(past) * 1e6).astype(np.int64)[minutes.ids]


def _respelled(cells: list[str]) -> list[str]:
    """Part the fields of 20260314 or 03.2026, and take the number from week 9, if all are so."""
    for pattern in _PACKED:
        if all(map(pattern.fullmatch, cells)):
            return ["/".join(match.groups()) for match in map(pattern.fullmatch, cells) if match]
    # As decimals, 2025.10 would come before 2025.9. Without a tenth month either reading will do.
    if all(map(_YEAR_DOT_MONTH.fullmatch, cells)) and any(cell[-3:-1] == ".1" for cell in cells):
        return [cell.replace(".", "/") for cell in cells]
    if (first := _NUMBERED.fullmatch(cells[0])) and first[1][:3].casefold() not in _SHORT_MONTHS:
        found = [match for match in map(_NUMBERED.fullmatch, cells) if match]
        if len(found) == len(cells) and all(match[1] == first[1] for match in found):
            return [match[2] for match in found]
    return cells


def _spelled_out(hours: Column, column: Column, reading: Reading) -> list[datetime]:
    """Parse `hours.cells`, which stand for the cells of `column`."""

    def where(cell: int) -> str:
        row = int(np.argmax(hours.ids[column.ids] == cell))
        return f"line {column.lines[row]} has {column.at(row)!r}"

    cells = [cell.casefold() for cell in hours.cells]
    readings, zones = cache(_date_readings), _zone_offsets(cells, reading)
    usual = {"dmy", "mdy", "ymd"} if re.match(r"\d\d-\d\d-\d\d\b", cells[0]) else {"dmy", "mdy"}
    orders = {reading.dates} if reading.dates else usual
    dateless = is_clock(cells[0])
    parsed, doubtful = [], None
    for index, cell in enumerate(cells):
        try:
            rest, clock = _split_clock(cell, zones)
            only_clock = dateless and cell and not rest.strip()
            days = dict.fromkeys(orders, _EPOCH.date()) if only_clock else readings(rest)
        except ValueError:
            days = {}
        if not days or (dateless and not only_clock):
            raise NgramError(
                f"{where(index)} for a time. Give its form, as in {option('time_format', '%d.%m.%Y %H:%M')}, "
                f"or pass {option('time', NONE)} to take the rows in the order of the file"
            )
        if not (orders := orders & set(days)):
            raise NgramError(
                f"{where(index)}, whose day and month are not in the order of the lines before "
                f"it or of {option('dates')}; write all dates one way"
            )
        if doubtful is None and len({days[order] for order in orders}) > 1:
            doubtful = index
        parsed.append((days, clock))
    if doubtful is not None and len(orders) > 1:
        reading.ask(
            f"{where(doubtful)}, and nothing shows which number is the day. Pass "
            + " or ".join(option("dates", order) for order in sorted(orders))
        )
    return [datetime.combine(days[min(orders)], clock) for days, clock in parsed]


def _zone_offsets(cells: list[str], reading: Reading) -> dict[str, float]:
    """Hours from UTC. A zone's name can mean several, and matters unless every time has it."""
    zones: dict[str, float] = {"z": 0, "utc": 0, "gmt": 0}
    for part in reading.zones.casefold().split(",") if reading.zones else ():
        if not (found := re.fullmatch(r" *([a-z]+) *= *([-+]?)(\d\d?)(?::([0-5]\d))? *", part)):
            raise NgramError(f"{option('zones')} must be like CST=+8,IST=+5:30, not {part!r}")
        zones[found[1]] = float(f"{found[2]}1") * (int(found[3]) + int(found[4] or 0) / 60)
    used = {clock[6] if (clock := _CLOCK.search(cell)) and not clock[7] else None for cell in cells}
    unknown = sorted(name for name in used if name and name not in zones)
    if unknown and len(used) > 1:
        example = ",".join(f"{name.upper()}=HOURS" for name in unknown)
        reading.ask(
            f"the times are in several zones. Give each name's hours from UTC, such as -5 or +5:30, with {option('zones', example)}"
        )
    return dict.fromkeys(unknown, 0.0) | zones


def _split_clock(text: str, zones: dict[str, float]) -> tuple[str, time]:
    if not (match := _CLOCK.search(text)):
        return text, time()
    hours, minutes, seconds, fraction, half, zone, sign, ahead, ahead_minutes = match.groups("")
    hour = int(hours) % 12 + (12 if half == "p" else 0) if half else int(hours)
    clock = time.fromisoformat(f"{hour:02}:{minutes or '00'}:{seconds or '00'}{fraction}")
    if sign:
        offset = timedelta(hours=int(ahead), minutes=int(ahead_minutes or 0))
        clock = clock.replace(tzinfo=timezone(offset if sign == "+" else -offset))
    elif zone:
        clock = clock.replace(tzinfo=timezone(timedelta(hours=zones[zone])))
    return f"{text[: match.start()]} {text[match.end() :]}", clock


def _date_readings(text: str) -> dict[str, date]:
    """Return the day that the text names under each order of day, month and year that fits."""
    parts = re.findall(r"\d+|[^\W\d]+", _FILLER.sub(" ", text))
    numbers = [part for part in parts if part.isdecimal()]
    names = [part for part in parts if not part.isdecimal()]
    fields: dict[str, Sequence[str]]
    if names == ["q"] and len(numbers) == 2:
        quarter, year = sorted(numbers, key=len)
        settled = [year, str(3 * int(quarter) - 2), "1"]
    elif len(names) == 1 and len(names[0]) >= 3 and len(numbers) in (1, 2):
        [month] = [n for n, name in enumerate(_MONTHS.split(), 1) if name.startswith(names[0])]
        year, *day = numbers if len(numbers[0]) == 4 else numbers[::-1]
        settled = [year, str(month), *(day or "1")] if day or len(year) == 4 else []
    elif names or len(numbers) not in (2, 3):
        return {}
    elif len(numbers) == 2:
        month_text, year = sorted(numbers, key=len)
        settled = [year, month_text, "1"] if len(year) == 4 else []
    else:
        settled = numbers if len(numbers[0]) == 4 else []
    if settled:
        fields = dict.fromkeys(("dmy", "mdy", "ymd"), settled)
    else:
        first, second, third = numbers
        fields = {"dmy": (third, second, first), "ymd": (first, second, third)}
        if "." not in text:  # those who write dots put the day first
            fields["mdy"] = third, first, second
    return {order: found for order, field in fields.items() if (found := _date(*field))}


def _date(year: str, month: str, day: str) -> date | None:
    century = 0 if len(year) > 2 else 2000 if int(year) < 69 else 1900
    try:
        return date(century + int(year), int(month), int(day))
    except (ValueError, OverflowError):
        return None
