"""A wide table, with a row for each subject and a column for each time -> sequences."""

import logging
import re

import numpy as np

from ngram.chain.formats.table import Table, unpadded
from ngram.chain.formats.times import looks_like_time, read_times
from ngram.errors import NgramError
from ngram.io.tables import PREAMBLE


def read_panel(table: Table, dates: str | None) -> tuple[list[list[str]], list[list[int]]] | None:
    """Return the sequences and each event's line, if a header such as id,2024,2025 is there."""
    for header, names in enumerate(table.rows[:PREAMBLE]):
        columns = [column for column, name in enumerate(names) if re.search(r"\d", name)]
        times = [names[column] for column in columns]
        distinct = set(times)
        if not len(distinct) == len(times) >= max(2, len(unpadded(names)) - 1):
            continue
        body, lines = table.rows[header + 1 :], table.lines[header + 1 :]
        if (
            len(body) >= 2
            and all(len(row) <= len(names) and distinct.isdisjoint(row) for row in body)
            and all(map(distinct.isdisjoint, table.rows[:header]))
            and (order := _in_time_order(table, times, table.lines[header], dates))
        ):
            logging.getLogger("ngram").info(f"Took line {table.lines[header]} for the times.")
            padded = (row + [""] * (len(names) - len(row)) for row in body)
            sequences = [unpadded([row[columns[index]] for index in order]) for row in padded]
            places = [[line] * len(states) for line, states in zip(lines, sequences, strict=True)]
            return sequences, places
    return None


def _in_time_order(table: Table, names: list[str], line: int, dates: str | None) -> list[int]:
    """Sort names that are dates or that count, as week 1 and week 2 do. Others give no order."""
    stems = {re.sub(r"\d+", "0", name) for name in names}
    if len(stems) == 1 and stems.pop().count("0") == 1:
        values = [float(re.findall(r"\d+", name)[0]) for name in names]
    else:
        try:
            times = read_times(table, names, [line] * len(names), dates)
        except NgramError:
            if all(map(looks_like_time, names)):
                raise
            return []
        values = [] if times.bare else times.values.tolist()
    return list(np.argsort(values))
