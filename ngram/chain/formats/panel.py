"""Reading a wide table, with a row for each subject and a column for each time."""

import re

import numpy as np

from ngram.chain.formats.columns import Column
from ngram.chain.formats.reading import Reading
from ngram.chain.formats.sheets import Batch, Sheet, unpadded
from ngram.chain.formats.times import looks_like_time, read_times
from ngram.errors import NgramError, notify
from ngram.io.tables import PREAMBLE


def read_panel(sheet: Sheet, reading: Reading) -> Batch | None:
    """Return each subject's states in order, if a header such as id,2024,2025 is there."""
    for header, names in enumerate(sheet.head[:PREAMBLE]):
        columns = [column for column, name in enumerate(names) if re.search(r"\d", name)]
        times = [names[column] for column in columns]
        distinct = set(times)
        if not len(distinct) == len(times) >= max(2, len(unpadded(names)) - 1):
            continue
        body = sheet.head[header + 1 :]
        if (
            len(body) >= 2
            and all(len(row) <= len(names) and distinct.isdisjoint(row) for row in body)
            and all(map(distinct.isdisjoint, sheet.head[:header]))
            and not any(len(unpadded(row)) >= len(unpadded(names)) for row in sheet.head[:header])
            and (order := _in_time_order(times, sheet.lines[header], reading))
        ):
            notify(f"Took line {sheet.lines[header]} for the times.")
            rows, lines = sheet.all_rows()
            padded = (row + [""] * (len(names) - len(row)) for row in rows[header + 1 :])
            states = [unpadded([row[columns[index]] for index in order]) for row in padded]
            return states, lines[header + 1 :]
    return None


def _in_time_order(names: list[str], line: int, reading: Reading) -> list[int]:
    """Sort names that are dates or that count, as week 1 and week 2 do. Others give no order."""
    stems = {re.sub(r"\d+", "0", name) for name in names}
    if len(stems) == 1 and stems.pop().count("0") == 1:
        return list(np.argsort([float(re.findall(r"\d+", name)[0]) for name in names]))
    try:
        times = read_times(Column.of(names, [line] * len(names)), reading, ",")
    except NgramError:
        if all(map(looks_like_time, names)):
            raise
        return []
    return [] if times.kind == "number" else list(np.argsort(times.values))
