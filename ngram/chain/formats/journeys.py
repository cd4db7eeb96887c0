"""Reading journeys and their outcomes from a table of paths, or a log with conversions."""

import logging
from typing import NamedTuple

import numpy as np

from ngram.chain.formats.columns import (
    Column,
    Field,
    best_columns,
    exact_columns,
    folded,
    is_number,
    missing_cells,
    read_numbers,
    without,
    words,
)
from ngram.chain.formats.events import ID_WORDS, Events, find_header, read_events
from ngram.chain.formats.lines import PATH_WORDS, find_path_header, path_events
from ngram.chain.formats.reading import NONE, JourneyOptions, Reading, TableSource
from ngram.chain.formats.sequences import known_states
from ngram.chain.formats.sheets import Sheet, Table, TextSheet
from ngram.chain.formats.sources import open_source
from ngram.chain.sequences import Numbered
from ngram.errors import NgramError, notify, option
from ngram.io.tables import PREAMBLE
from ngram.runtime.arrays import Flags, Float64s

# A column is taken only under one of these names, with or without "total" before it.
_NAMES = {
    "conversions": "conversions conversion converted conv convert isconversion isconverted orders purchases purchased",
    "value": "value revenue amount conversionvalue conversionsvalue",
    "nulls": "null nulls nonconversions nonconverting unconverted notconverted noconversion lost",
}
# If a role has no such column, one with these words in its name is asked about.
_HINTS = {"value": "value revenue amount sales price", "nulls": "null nulls non not lost"}
_CHANNELS = "channel channelname channelgroup channelgrouping", "touchpoint source medium campaign"
_JOURNEYS = "count n freq frequency journeys users"
_TRUTHS = {"true": "1", "yes": "1", "y": "1", "t": "1", "false": "0", "no": "0", "n": "0", "f": "0"}
_WON = {"conversion", "conv", "converted", "purchase", "sale", "order"}
_LOST = {"null", "nonconversion", "noconversion", "exit"}


class Journeys(NamedTuple):
    """Each journey's touches, and how often it converted, how often not, and for what in all."""

    touches: Numbered
    conversions: Float64s
    nulls: Float64s
    values: Float64s


def read_journeys(path: TableSource, options: JourneyOptions) -> Journeys:
    with Reading(path, options, JourneyOptions) as reading:
        source = open_source(reading)
        sheet = TextSheet(source, reading) if isinstance(source, str) else source
        is_log = not reading.path and (reading.id, reading.time, reading.state) != (None,) * 3
        header = None if is_log else find_path_header(sheet, reading.path)
        if header is None and not is_log:
            header = _single_touch_header(sheet)
        if header is not None:
            return _from_paths(Table(sheet, header), reading)
        if reading.path:
            raise NgramError(f"no column is named {reading.path!r}")
        if (header := find_header(sheet, reading)) is None:
            raise NgramError(
                "found neither the columns path,conversions,nulls nor a log such as "
                f"user,time,channel,conversion. Name a column of paths with {option('path')}, "
                f"or a log's with {option('id')}, {option('time')} and {option('state')}"
            )
        return _from_log(Table(sheet, header), reading)


def _single_touch_header(sheet: Sheet) -> int | None:
    """Find paths that have no arrows. In a log, `path` would be a page beside an id."""
    for row, names in enumerate(sheet.head[:PREAMBLE]):
        has_paths = best_columns(names, *PATH_WORDS) and best_columns(names, _NAMES["conversions"])
        if has_paths and len(names) > 1 and not best_columns(names, ID_WORDS):
            return row
    return None


def _outcome_columns(table: Table, reading: Reading, roles: list[str]) -> dict[str, int]:
    given = {role: name for role in roles if (name := getattr(reading, role)) is not None}
    found = {role: table.named(name)[0] for role, name in given.items() if name != NONE}
    names = [" ".join(words(name)).removeprefix("total ") for name in table.names]
    for role in [role for role in roles if role not in given]:
        if len(columns := exact_columns(without(names, found.values()), _NAMES[role])) == 1:
            found[role] = columns[0]
    for role in [role for role in roles if role not in given and role not in found]:
        if role == "conversions":
            reading.ask(
                f"cannot tell which column holds the conversions; name it with {option(role)}. "
                f"For a log with only sums of money, give that column as {option('value')} too"
            )
        elif columns := best_columns(
            without(names, found.values()), f"{_NAMES[role]} {_HINTS[role]}"
        ):
            reading.ask(
                f"cannot tell whether {table.listed(columns)} holds the {role}, as a sum for its "
                f"row. Name the column with {option(role)}, or pass {option(role, NONE)}"
            )
    reading.stop_if_asked()
    if "conversions" not in found:
        raise NgramError(f"attribution needs a column of {option('conversions')}")
    return found


def _all_amounts(
    roles: list[str], events: Events, reading: Reading, *, is_log: bool
) -> dict[str, Float64s]:
    """NA is 0 where a join leaves it: for a log's conversion, and for the value of none."""
    fields = dict(zip(roles, events.others, strict=True))
    found = {"conversions": _amounts(fields.pop("conversions"), is_log, reading)}
    for role, field in fields.items():
        found[role] = _amounts(
            field, found["conversions"] == 0 if role == "value" else False, reading
        )
    return {role: values[events.rows] for role, values in found.items()}


def _amounts(field: Field, may_lack: Flags | bool, reading: Reading) -> Float64s:
    """A blank is 0, and yes and no are 1 and 0. A sum of money may have its currency's sign."""
    if (values := field.numbers()) is not None:
        values, wrong = np.where(np.isnan(values), 0, values), np.zeros(len(values), np.bool_)
    else:
        # A spreadsheet's error, which begins with #, is no blank that a join left.
        column, marks = field.text(), missing_cells(reading)
        blanks = {mark for mark in marks if not mark.startswith("#") or mark == "#N/A"}
        cells = [
            "0" if c in blanks else _TRUTHS.get(folded(c), c.strip("$€£¥ ")) for c in column.cells
        ]
        values = read_numbers(column.renamed(cells), reading)
        wrong = column.holds(blanks - {""}) & np.logical_not(may_lack)
    if np.any(wrong := wrong | ~np.isfinite(values) | (values < 0)):
        row = int(wrong.argmax())
        raise NgramError(
            f"line {field.lines[row]} holds {field.text().at(row)!r}; put a number of 0 or more there"
        )
    return values


def _from_paths(table: Table, reading: Reading) -> Journeys:
    columns = _outcome_columns(table, reading, list(_NAMES))
    rest = without(table.names, columns.values())
    if "nulls" not in columns and len(totals := exact_columns(rest, _JOURNEYS)) == 1:
        columns["journeys"] = totals[0]
    events = path_events(table, reading, list(columns.values()))
    of_events = _all_amounts(list(columns), events, reading, is_log=False)
    amounts = {role: values[events.firsts] for role, values in of_events.items()}
    won = amounts["conversions"]
    is_plural = table.names[columns["conversions"]].lower().endswith("s")
    if "nulls" in amounts or reading.nulls == NONE:
        lost = amounts.get("nulls", np.zeros(len(won)))
    elif "journeys" in amounts and won.max() <= 1 and not is_plural:  # whether, and how many
        won, lost = won * amounts["journeys"], (1 - won) * amounts["journeys"]
    elif "journeys" in amounts and np.all(amounts["journeys"] >= won):
        lost = amounts["journeys"] - won
    elif "journeys" not in amounts and won.max() <= 1 and won.min() == 0:  # a row for each journey
        lost = 1 - won
    elif others := [i for i, name in enumerate(rest) if name and is_number(table.sample[0][i])]:
        raise NgramError(
            f"cannot tell whether {table.listed(others)} counts the journeys that did not convert. "
            f"Name their column with {option('nulls')}, or pass {option('nulls', NONE)}"
        )
    else:
        lost = np.zeros(len(won))

    # Some tables spell out the start and the outcome, which are no channels.
    lasts, is_outcome = np.roll(events.firsts, -1), np.zeros(len(events.firsts), np.bool_)
    for places, names in (events.firsts, {"start"}), (lasts, _WON | _LOST):
        marked = _is_named(events.states, names)
        if np.array_equal(marked, places) and not np.all(events.firsts):
            is_outcome |= marked
    # One that ends exactly the paths that converted, and occurs nowhere else, is the outcome too.
    for names, ended in (_WON, lost == 0), (_LOST, won == 0):
        marked = _is_named(events.states, names)
        if not np.any(marked & ~lasts) and np.array_equal(marked[lasts], ended):
            is_outcome |= marked
    values = amounts.get("value", np.zeros(len(won)))
    return _journeys(events, ~is_outcome, won, lost, values, reading)


def _from_log(table: Table, reading: Reading) -> Journeys:
    """A conversion ends a journey, and the same id's next event begins another."""
    columns = _outcome_columns(table, reading, ["conversions", "value"])
    names = without(table.names, columns.values())
    channels = exact_columns(names, _CHANNELS[0]) or exact_columns(names, _CHANNELS[1])
    if reading.state is None and len(channels) == 1:
        reading.options["state"] = table.names[channels[0]]
    events = read_events(table, reading, list(columns.values()), is_series=False)
    amounts = _all_amounts(list(columns), events, reading, is_log=True)
    won = amounts["conversions"]
    values = amounts.get("value", np.zeros(len(won)))
    if columns["conversions"] == columns.get("value"):  # a sum of money marks one conversion
        won = np.sign(won)
    later = ~events.firsts[1:]
    if not np.any(np.diff(won)[later]) and np.any(won[1:][later]):
        notify("Took the conversion on every row of a journey for one conversion.", logging.WARNING)
        counted = np.roll(events.firsts, -1)
        won = won * counted
        values = values if np.any(np.diff(values)[later]) else values * counted
    firsts = events.firsts | np.roll(won > 0, 1)
    # The row of a conversion is a touch too, unless it has no channel or names the outcome.
    named_won = _is_named(events.states, _WON)
    no_touch = (won > 0) & events.states.holds(missing_cells(reading))
    if np.all(won[named_won] > 0):
        no_touch |= named_won
    owners = np.cumsum(firsts) - 1
    conversions = np.asarray(np.bincount(owners, won), np.float64)
    values = np.where(conversions > 0, np.bincount(owners, values), 0.0)
    lost = (conversions == 0).astype(np.float64)
    return _journeys(events._replace(firsts=firsts), ~no_touch, conversions, lost, values, reading)


def _is_named(states: Column, names: set[str]) -> Flags:
    return states.holds({cell for cell in states.cells if "".join(words(cell)) in names})


def _journeys(
    events: Events,
    is_touch: Flags,
    won: Float64s,
    lost: Float64s,
    values: Float64s,
    reading: Reading,
) -> Journeys:
    if reading.missing == "cut":
        raise NgramError(f"a journey cannot be cut; pass {option('missing', 'skip')}")
    owners = np.cumsum(events.firsts) - 1
    is_touch = is_touch & (won + lost > 0)[owners]
    if not won[owners[is_touch]].any():
        raise NgramError("no journey with a channel in it converted, so there is nothing to credit")
    touches = known_states(
        Events(events.states.take(is_touch), events.firsts[is_touch], owners[is_touch]), reading
    )
    channels, lengths = touches.states, np.bincount(touches.rows, minlength=len(won))
    if untouched := won[lengths == 0].sum():
        notify(
            f"Left out {untouched:g} conversion(s) with no channel before them.", logging.WARNING
        )
    kept = lengths > 0
    numbered = Numbered(list(channels.cells), channels.ids, lengths[kept])
    return Journeys(numbered, won[kept], lost[kept], values[kept])
