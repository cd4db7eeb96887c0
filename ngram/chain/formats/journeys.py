"""Reading `Journeys` for attribution, from a table of paths or a log with conversions.

Either way, the columns of outcomes are found first. The paths or the log then become `Events`, from
which states that only name the start or the outcome are removed.
"""

import logging
import re
from typing import Any, NamedTuple

import numpy as np

from ngram.chain.fitting import Numbered
from ngram.chain.formats.columns import (
    NONE,
    Column,
    Field,
    JourneyOptions,
    Reading,
    TableSource,
    is_number,
    name_key,
    words,
)
from ngram.chain.formats.events import ID_WORDS, Events, find_log, read_events
from ngram.chain.formats.sequences import PATH_WORDS, find_paths, path_events
from ngram.chain.formats.sheets import Table, TextSheet, columns_named, open_source, without
from ngram.errors import NgramError, notify, option
from ngram.runtime.arrays import Flags, Float64s

# A column is taken only under one of these names, with or without "total" or "is" before it.
_NAMES = {
    "conversions": "conversions conversion converted conv convert orders purchases purchased",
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
    """Each journey's touches, how often it converted, how often not, and its total value."""

    touches: Numbered
    conversions: Float64s
    nulls: Float64s
    values: Float64s


def read_journeys(path: TableSource, options: JourneyOptions) -> Journeys:
    with Reading(path, options, JourneyOptions) as reading:
        source = open_source(reading)
        sheet = TextSheet(source, reading) if isinstance(source, str) else source
        is_log = not reading.path and (reading.id, reading.time, reading.state) != (None,) * 3
        if not is_log and (table := find_paths(sheet, reading.path) or sheet.table(_names_paths)):
            return _from_paths(table, reading)
        if reading.path or not (table := find_log(sheet, reading)):
            raise NgramError(
                "found neither the columns path,conversions,nulls nor a log such as "
                f"user,time,channel,conversion. Name a column of paths with {option('path')}, "
                f"or a log's with {option('id')}, {option('time')} and {option('state')}"
            )
        return _from_log(table, reading)


def _names_paths(names: list[str], below: object) -> bool:
    """Whether this header names paths and conversions. With an id, `path` is a log's page."""
    has_paths = columns_named(names, *PATH_WORDS) and columns_named(names, _NAMES["conversions"])
    return bool(has_paths) and len(names) > 1 and not columns_named(names, ID_WORDS)


def _outcome_columns(table: Table, reading: Reading, roles: list[str]) -> dict[str, int]:
    """Return the column of each role that has one, the conversions first."""
    given = {role: name for role in roles if (name := getattr(reading, role)) is not None}
    found = {role: table.named(name)[0] for role, name in given.items() if name != NONE}
    names = [re.sub("^(total|is) ", "", " ".join(words(name))) for name in table.names]
    names = without(names, [i for i, name in enumerate(table.names) if "%" in name])  # rates
    for role in [role for role in roles if role not in given]:
        columns = columns_named(without(names, found.values()), _NAMES[role], exactly=True)
        found |= {role: columns[0]} if len(columns) == 1 else {}
    if "conversions" not in found:
        reading.ask(
            f"cannot tell which column holds the conversions; name it with {option('conversions')}"
            f". For a log with only sums of money, give that column as {option('value')} too"
        )
    for role in [role for role in roles[1:] if role not in given and role not in found]:
        rest = without(names, found.values())
        if columns := columns_named(rest, f"{_NAMES[role]} {_HINTS[role]}"):
            reading.ask(
                f"cannot tell whether {table.listed(columns)} holds the {role}, as a sum for its "
                f"row. Name the column with {option(role)}, or pass {option(role, NONE)}"
            )
    reading.stop_if_asked()
    return {role: found[role] for role in roles if role in found}


def _amounts(field: Field, may_lack: Flags | bool, reading: Reading) -> Float64s:
    """A blank is 0, and yes and no are 1 and 0. A sum of money may have its currency's sign.

    NA, as a join leaves it, is 0 in the rows that `may_lack` marks. #REF! is always refused.
    """
    if (values := field.typed()) is not None:
        values, wrong = np.where(np.isnan(values), 0, values), np.zeros(len(values), np.bool_)
    else:
        column, blanks = field.text(), {m for m in reading.blanks if m[:1] != "#" or m == "#N/A"}
        known = _TRUTHS | dict.fromkeys(map(name_key, blanks), "0")
        cells = [known.get(name_key(cell), cell.strip("$€£¥ ")) for cell in column.cells]
        values = column.renamed(cells).numbers(reading)
        wrong = column.holds(blanks - {""}) & np.logical_not(may_lack)
    if np.any(wrong := wrong | ~np.isfinite(values) | (values < 0)):
        fault = f"line {field.lines[wrong][0]} holds {field.text().at(int(wrong.argmax()))!r}"
        raise NgramError(f"{fault}; put a number of 0 or more there")
    return values


def _check_counts(won: Float64s, name: str, may_be_money: bool, reading: Reading) -> None:
    """Ask if a column of conversions, found by its name alone, seems to hold rates or money."""
    is_rate = np.any(won % 1) and won.max() <= 1
    if reading.conversions is None and (is_rate or may_be_money):
        raise NgramError(
            f"{name!r} may hold rates or sums of money. If it counts conversions, pass "
            f"{option('conversions', name)}; if it is a log's money, {option('value', name)} too"
        )


def _from_paths(table: Table, reading: Reading) -> Journeys:
    columns = _outcome_columns(table, reading, list(_NAMES))
    rest = without(table.names, columns.values())
    if "nulls" not in columns and len(totals := columns_named(rest, _JOURNEYS, exactly=True)) == 1:
        columns["journeys"] = totals[0]
    events = path_events(table, reading, list(columns.values()))
    fields = dict(zip(columns, events.others, strict=True))
    won = _amounts(fields.pop("conversions"), False, reading)
    amounts = {r: _amounts(f, r == "value" and won == 0, reading) for r, f in fields.items()}
    name = table.names[columns["conversions"]]
    _check_counts(won, name, "value" not in columns and bool(np.any(won % 1)), reading)
    is_plural = name.lower().endswith("s")
    if "nulls" in amounts or reading.nulls == NONE:
        lost = amounts.get("nulls", np.zeros(len(won)))
    elif "journeys" in amounts and won.max() <= 1 and not is_plural:  # a flag and a count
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

    # Some tables spell out the start and the outcome, which are not channels.
    lasts, is_outcome = np.roll(events.firsts, -1), np.zeros(len(events.firsts), np.bool_)
    for places, names in (events.firsts, {"start"}), (lasts, _WON | _LOST):
        marked = _is_named(events.states, names)
        if np.array_equal(marked, places) and not np.all(events.firsts):
            is_outcome |= marked
    # A state such as `purchase` is the outcome too, if it occurs only to end each converted path.
    for names, ended in (_WON, lost == 0), (_LOST, won == 0):
        marked = _is_named(events.states, names)
        if not np.any(marked & ~lasts) and np.array_equal(marked[lasts], ended):
            is_outcome |= marked
    values = amounts.get("value", np.zeros(len(won)))
    return _journeys(events, ~is_outcome, (won, lost, values), reading)


def _from_log(table: Table, reading: Reading) -> Journeys:
    """A conversion ends a journey, and the same id's next event begins another."""
    columns = _outcome_columns(table, reading, ["conversions", "value"])
    channels = columns_named(without(table.names, columns.values()), *_CHANNELS, exactly=True)
    if reading.state is None and len(channels) == 1:
        reading.options["state"] = table.names[channels[0]]
    events = read_events(table, reading, list(columns.values()), is_series=False)
    won = _amounts(events.others[0], True, reading)
    values = _amounts(events.others[1], won == 0, reading) if "value" in columns else 0 * won
    won, values, name = won[events.rows], values[events.rows], table.names[columns["conversions"]]
    _check_counts(won, name, "value" not in columns and won.max() > 1, reading)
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
    no_touch = (won > 0) & events.states.holds(reading.blanks)
    if np.all(won[named_won] > 0):
        no_touch |= named_won
    owners = np.cumsum(firsts) - 1
    won = np.asarray(np.bincount(owners, won), np.float64)
    lost, values = (won == 0) * 1.0, np.asarray(np.bincount(owners, values), np.float64)
    return _journeys(events._replace(firsts=firsts), ~no_touch, (won, lost, values), reading)


def _is_named(states: Column, names: set[str]) -> Flags:
    return states.holds({cell for cell in states.cells if "".join(words(cell)) in names})


def _journeys(events: Events, is_touch: Flags, outcomes: Any, reading: Reading) -> Journeys:
    won, lost, values = outcomes
    if reading.missing == "cut":
        raise NgramError(f"a journey cannot be cut; pass {option('missing', 'skip')}")
    owners = np.cumsum(events.firsts) - 1
    is_touch = is_touch & (won + lost > 0)[owners]
    if not won[owners[is_touch]].any():
        raise NgramError("no journey with a channel in it converted, so there is nothing to credit")
    touches = Events(events.states, events.firsts, owners).take(np.flatnonzero(is_touch))
    touches = touches.cleaned(reading)
    channels, lengths = touches.states, np.bincount(touches.rows, minlength=len(won))
    if direct := won[lengths == 0].sum():
        notify(f"Left out {direct:g} conversion(s) with no channel before them.", logging.WARNING)
    if unearned := values[won == 0].sum():
        notify(f"Left out a value of {unearned:g} that no conversion earned.", logging.WARNING)
    kept, values = lengths > 0, np.where(won > 0, values, 0.0)
    numbered = Numbered(list(channels.cells), channels.ids, lengths[kept])
    return Journeys(numbered, won[kept], lost[kept], values[kept])
