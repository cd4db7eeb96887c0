"""Reading dates and times, in their usual spellings, as seconds."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from ngram.chain.formats.columns import Column
from ngram.chain.formats.numbers import is_number, plain_numbers, read_numbers
from ngram.chain.formats.reading import NONE, Gap, Reading
from ngram.errors import NgramError, option, real_number
from ngram.runtime.arrays import Flags, Float64s

DAY = 86400  # seconds
_MONTHS = "january february march april may june july august september october november december"
_SHORT_MONTHS = {name[:3] for name in _MONTHS.split()}
_FILLER = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|t)\b|\b(at|of|uhr)\b"
    r"|[年月日년월일]|\(.*\)"
)
# Hours from UTC.
_AMERICAN = {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES: dict[str, float] = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2}
_ZONES |= {"eet": 2, "eest": 3, "msk": 3, "ist": 5.5, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
_ZONES |= _AMERICAN
# Names that the tz database gives to several zones.
_SHARED = {
    "cst": "Chicago, China or Cuba",
    "cdt": "Chicago or Cuba",
    "pst": "California or the Philippines",
    "ist": "India, Ireland or Israel",
}
_ZONE = re.compile(rf"(?<![a-z])(?:{'|'.join(_ZONES)})\b")
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?)(?::(\d\d)(?::(\d\d)([.,]\d+)?)?|(?=\s*[ap]\.?m\b))\s*(?:([ap])\.?m\.?)?"
    rf"\s*(?:({'|'.join(_ZONES)})\b)?\s*(?:([-+])(\d\d?):?(\d\d)?(?!\d))?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[:.\d]*Z?")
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
_UNITS = {
    0.001: "ms",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    DAY: "d day days",
    7 * DAY: "w week weeks",
}
_EPOCH = datetime(1970, 1, 1)


class Times(NamedTuple):
    """A value for each row: seconds for a "date" or a "clock" time, or else a bare "number"."""

    values: Float64s
    kind: Literal["date", "clock", "number"]

    def in_seconds(self) -> Float64s | None:
        """Bare numbers have a known unit only if they are Unix times, from 1989 to 2099."""
        if self.kind != "number":
            return self.values
        for ticks in (1, 1e3, 1e6, 1e9):
            if 6e8 * ticks < self.values.min() and self.values.max() < 4.1e9 * ticks:
                return self.values / ticks
        return None

    def pauses_over(self, gap: Gap) -> Flags:
        """Mark each step to the next row that takes longer than a gap such as "30m"."""
        amount, has_unit = _duration(gap)
        if not has_unit and self.kind != "number":
            raise NgramError(f"the gap needs a unit, as in {amount:g}m: s, m, h, d or w")
        values = self.in_seconds() if has_unit else self.values
        if values is None:
            raise NgramError(
                f"the times are plain numbers of no known unit, so give {option('gap')} as one "
                f"too: {amount:g} if they are seconds, {amount / DAY:.6g} if they are a "
                "spreadsheet's days"
            )
        return np.diff(values).round(6) > amount


def looks_like_time(cell: str) -> bool:
    return bool(_CLOCK.search(cell) or re.fullmatch(r"\d+([-/.])\w+\1\d+", cell))


def is_clock(cell: str) -> bool:
    """Whether the cell is a time of day with no date."""
    return bool(_CLOCK.fullmatch(cell.casefold()))


def read_times(column: Column, reading: Reading, separator: str) -> Times:
    cells = _respelled(column.cells)
    if is_number(cells[0]) and "/" not in cells[0]:
        if (plain := plain_numbers(cells)) is not None:
            return Times(plain[column.ids], "number")
        if all(map(is_number, cells)):
            return Times(read_numbers(column._replace(cells=cells), reading, separator), "number")
    if (seconds := _uniform_iso(cells)) is not None:
        return Times(seconds[column.ids], "date")
    try:
        moments = list(map(datetime.fromisoformat, cells))
        hours, past = np.arange(len(cells), dtype=np.int32), np.zeros(len(cells))
    except ValueError:
        whole_hours, past = _without_minutes(cells)
        hours = whole_hours.ids
        moments = _spelled_out(whole_hours, column, reading)
    epoch = _EPOCH.replace(tzinfo=UTC) if moments[0].tzinfo else _EPOCH
    try:
        seconds = np.array([(moment - epoch).total_seconds() for moment in moments])
    except TypeError:
        zoned = np.array([moment.tzinfo is not None for moment in moments])[hours][column.ids]
        raise NgramError(
            f"line {column.lines[zoned][0]} has a time zone and line {column.lines[~zoned][0]} "
            "has none; give every time a zone, or none"
        ) from None
    return Times((seconds[hours] + past)[column.ids], "clock" if is_clock(cells[0]) else "date")


def _uniform_iso(cells: list[str]) -> Float64s | None:
    """NumPy reads ISO times of one length five times quicker than `datetime`, but has no zones."""
    if not _ISO.fullmatch(cells[0]) or len(set(map(len, cells))) > 1:
        return None
    if cells[0].endswith("Z"):
        cells = [cell[:-1] if cell[-1] == "Z" else "not in UTC" for cell in cells]
    try:
        with warnings.catch_warnings(action="error"):  # it only warns of a zone
            return np.array(cells, "datetime64[us]").astype(np.int64) / 1e6
    except (ValueError, Warning):
        return None


def _without_minutes(cells: list[str]) -> tuple[Column, Float64s]:
    """Split times into whole hours and the seconds past them, since few hours are distinct."""
    parts = _MINUTES.split("\n".join(cells) + "\n")
    if len(parts) != 3 * len(cells) + 1:
        return Column.of(cells, []), np.zeros(len(cells))
    minutes = Column.of(parts[1::3], [])
    past = [60 * int(cell[:2]) + float(cell[3:].replace(",", ".") or 0) for cell in minutes.cells]
    hours = map(":00".join, zip(parts[0::3], parts[2::3], strict=False))
    return Column.of(hours, []), np.array(past)[minutes.ids]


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
                f"{where(index)} for a time. Write it like 2026-03-14 15:09, or pass "
                f"{option('time', NONE)} to take the rows in the order of the file"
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
    """Hours from UTC. Ask about a shared name, unless it is alone or among American ones."""
    zones = {}
    for part in reading.zones.casefold().split(",") if reading.zones else ():
        found = re.fullmatch(r" *([a-z]+) *= *([-+]?)(\d\d?)(?::([0-5]\d))? *", part)
        if not found or found[1] not in _ZONES:
            raise NgramError(f"{option('zones')} must be like CST=+8,IST=+5:30, not {part!r}")
        zones[found[1]] = float(f"{found[2]}1") * (int(found[3]) + int(found[4] or 0) / 60)
    text = "\n".join(cells)
    used = set(_ZONE.findall(text))
    for name in sorted(used & set(_SHARED) - set(zones)):
        is_alone = text.count(name) == len(cells)
        if not is_alone and not (name in _AMERICAN and len(used & set(_AMERICAN)) > 1):
            hours, minutes = divmod(int(_ZONES[name] * 60), 60)
            reading.ask(
                f"{name.upper()} may be the time of {_SHARED[name]}. Give its hours from UTC, as "
                f"in {option('zones', f'{name.upper()}={hours:+}:{minutes:02}')} for the first"
            )
    return _ZONES | zones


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


def _duration(gap: Gap) -> tuple[float, bool]:
    """Return the amount, and whether it had a unit and so is in seconds."""
    if isinstance(gap, timedelta):
        return real_number("gap", gap.total_seconds(), 0), True
    if not isinstance(gap, str):
        return real_number("gap", gap, 0), False
    if match := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", gap.strip().casefold()):
        if not match[2]:
            return float(match[1]), False
        for seconds, names in _UNITS.items():
            if match[2] in names.split():
                return float(match[1]) * seconds, True
    raise NgramError(f"the gap must be like 45s, 30m, 1.5h, 7d or 2w, not {gap!r}")
