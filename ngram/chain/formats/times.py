"""Dates and times in their usual spellings -> seconds."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import cache
from typing import NamedTuple

import numpy as np

from ngram.chain.formats.numbers import is_number, read_numbers
from ngram.chain.formats.table import Table
from ngram.errors import NgramError, one_of, real_number
from ngram.runtime.arrays import Float64s

_MONTHS = "january february march april may june july august september october november december"
_SHORT_MONTHS = {name[:3] for name in _MONTHS.split()}
_FILLER = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|t)\b|\b(at|of|uhr)\b"
    r"|[年月日년월일]|\(.*\)"
)
# Hours from UTC, as Europe and North America use the names.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_CLOCK = re.compile(
    r"(?<!\d)(\d\d?)(?::(\d\d)(?::(\d\d)([.,]\d+)?)?|(?=\s*[ap]\.?m\b))\s*(?:([ap])\.?m\.?)?"
    rf"\s*(?:({'|'.join(_ZONES)})\b)?\s*(?:([-+])(\d\d?):?(\d\d)?(?!\d))?"
)
# Dates that pass for numbers, and would sort wrongly or have no unit as numbers.
_YEAR, _MONTH, _DAY = r"((?:19|20)\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_PACKED = (
    re.compile(_YEAR + _MONTH + _DAY),
    re.compile(rf"(0?[1-9]|[12]\d|3[01]){_DAY}{_YEAR}"),
    re.compile(rf"(0?[1-9]|1[0-2])\.{_YEAR}"),
)
_YEAR_DOT_MONTH = re.compile(rf"{_YEAR}\.(0?[1-9]|1[0-2])")
_NUMBERED = re.compile(r"([^\W\d]+)[ _]?(\d+)")  # week 9, t10
_UNITS = {
    0.001: "ms",
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "w week weeks",
}
_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)


class Times(NamedTuple):
    """Seconds, unless the column held `bare` numbers."""

    values: Float64s
    bare: bool

    def span(self, gap: str | float | timedelta) -> float:
        """Return a gap such as "30m" in the unit of the values."""
        amount, in_seconds = _duration(gap)
        if in_seconds != self.bare:
            return amount
        if not self.bare:
            raise NgramError(f"the gap needs a unit, as in {amount:g}m: s, m, h, d or w")
        for ticks in (1, 1e3, 1e6, 1e9):  # Unix time from 1989 to 2099
            if 6e8 * ticks < self.values.min() and self.values.max() < 4.1e9 * ticks:
                return amount * ticks
        raise NgramError(
            f"the times are plain numbers of no known unit, so give --gap as one too: {amount:g} "
            f"if they are seconds, {amount / 86400:.6g} if they are a spreadsheet's days"
        )


def looks_like_time(cell: str) -> bool:
    return bool(_CLOCK.search(cell) or re.fullmatch(r"\d+([-/.])\w+\1\d+", cell))


def is_clock(cell: str) -> bool:
    """Tell a time of day that has no date."""
    return bool(_CLOCK.fullmatch(cell.casefold()))


def read_times(
    table: Table, cells: Sequence[str], lines: Sequence[int], dates: str | None
) -> Times:
    if dates is not None:
        one_of("dates", dates, ("dmy", "mdy", "ymd"))
    cells = _respelled(cells)
    if is_number(cells[0]) and "/" not in cells[0] and all(map(is_number, cells)):
        return Times(read_numbers(table, cells, lambda row: f"line {lines[row]}"), bare=True)
    try:
        moments = list(map(datetime.fromisoformat, cells))
    except ValueError:
        moments = _spelled_out(cells, lines, dates)
    zoned = [moment.tzinfo is not None for moment in moments]
    if any(zoned) != all(zoned):
        raise NgramError(
            f"line {lines[zoned.index(True)]} has a time zone and line {lines[zoned.index(False)]} "
            "has none; give every time a zone, or none"
        )
    epoch = _UTC_EPOCH if zoned[0] else _EPOCH
    return Times(np.array([(moment - epoch).total_seconds() for moment in moments]), bare=False)


def _respelled(cells: Sequence[str]) -> Sequence[str]:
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


def _spelled_out(cells: Sequence[str], lines: Sequence[int], dates: str | None) -> list[datetime]:
    readings = cache(_date_readings)
    usual = {"dmy", "mdy", "ymd"} if re.match(r"\d\d-\d\d-\d\d\b", cells[0]) else {"dmy", "mdy"}
    orders = {dates} if dates else usual
    dateless = is_clock(cells[0])
    parsed, doubt = [], None
    for cell, line in zip(cells, lines, strict=True):
        try:
            rest, clock = _split_clock(cell.casefold())
            only_clock = dateless and cell and not rest.strip()
            days = dict.fromkeys(orders, date.min) if only_clock else readings(rest)
        except ValueError:
            days = {}
        if not days or (dateless and not only_clock):
            raise NgramError(
                f"line {line} has {cell!r} for a time. Write it like 2026-03-14 15:09, "
                "or pass --time none to take the rows in the order of the file"
            )
        if not (orders := orders & set(days)):
            raise NgramError(
                f"line {line} has the date {cell!r}, whose day and month are not in the order of "
                "the lines before it or of --dates; write all dates one way"
            )
        if doubt is None and len({days[order] for order in orders}) > 1:
            doubt = f"line {line} has the date {cell!r}"
        parsed.append((days, clock))
    if doubt and len(orders) > 1:
        raise NgramError(
            f"{doubt}, and nothing shows which number is the day. "
            f"Pass --dates {' or --dates '.join(sorted(orders))}"
        )
    order = orders.pop()
    return [datetime.combine(days[order], clock) for days, clock in parsed]


def _split_clock(text: str) -> tuple[str, time]:
    if not (match := _CLOCK.search(text)):
        return text, time()
    hours, minutes, seconds, fraction, half, zone, sign, ahead, ahead_minutes = match.groups("")
    hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
    clock = time.fromisoformat(f"{hour:02}:{minutes or '00'}:{seconds or '00'}{fraction}")
    if sign:
        offset = timedelta(hours=int(ahead), minutes=int(ahead_minutes or 0))
        clock = clock.replace(tzinfo=timezone(offset if sign == "+" else -offset))
    elif zone:
        clock = clock.replace(tzinfo=timezone(timedelta(hours=_ZONES[zone])))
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


def _duration(gap: str | float | timedelta) -> tuple[float, bool]:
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
