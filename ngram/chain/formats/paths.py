"""Reading events from a table with a path such as `mail > search` in each row."""

import re
from collections.abc import Sequence

import numpy as np

from ngram.chain.formats.chronology import TIME_WORDS
from ngram.chain.formats.columns import best_columns
from ngram.chain.formats.events import Events
from ngram.chain.formats.lines import ARROW
from ngram.chain.formats.reading import Reading
from ngram.chain.formats.sheets import Sheet, Table, flattened
from ngram.errors import NgramError, option
from ngram.io.tables import PREAMBLE

PATH_WORDS = "path paths", "journey journeys sequence touchpoints channels"
_TOTALS = {"total", "totals", "grand total", "sum"}
_BETWEEN = re.compile(r"[-=]?>|→")
# A list as Python, NumPy, JSON or R writes it, and each name in it.
_LIST = re.compile(r"""(?:[\[(]|c\()\s*["'].*[\])]|\[\]""", re.DOTALL)
_LISTED = re.compile(r"""(["'])(.*?)\1( × \d+)?""")
_REPEATED = re.compile(r"(.*\S) × ([1-9]\d?)\s*")


def find_path_header(sheet: Sheet, name: str | None = None) -> int | None:
    """Return the row that heads a column of paths with arrows in them, or the column `name`."""
    found = []
    for row, names in enumerate(sheet.head[:PREAMBLE]):
        if name is not None and name.casefold() in map(str.casefold, names):
            return row
        if name is None and not best_columns(names, TIME_WORDS[0]):
            cells = (c for cells in sheet.head[row + 1 :] for c in cells[: len(names)])
            if best_columns(names, *PATH_WORDS) and not any(map(ARROW.search, names)):
                found += [row] if any(ARROW.search(c) or _LIST.fullmatch(c) for c in cells) else []
    # A title may use such words too, but it fills fewer cells.
    return max(found, key=lambda row: sum(map(bool, sheet.head[row])), default=None)


def path_events(table: Table, reading: Reading, name: str | None, others: Sequence[int]) -> Events:
    """Split the paths of the column `name`. Each event gets its row's cells of the `others`."""
    found = table.named(name) if name else best_columns(table.names, *PATH_WORDS)
    arrowed = [i for i in found if any(_BETWEEN.search(row[i]) for row in table.sample)]
    if len(found := arrowed or found) != 1:
        raise NgramError(f"cannot tell which column holds the paths; name it with {option('path')}")
    columns = table.read([*found, *others])
    totals = {cell for cell in columns[found[0]].cells if cell.casefold() in _TOTALS}
    if totals and not (is_total := columns[found[0]].holds(totals)).all():
        columns = {index: column.take(~is_total) for index, column in columns.items()}
    paths = columns[found[0]]
    steps = _split(paths.cells, reading)
    rows = [steps[cell] for cell in paths.ids.tolist()]
    states = flattened(rows, paths.lines)
    owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return Events(
        states.renamed(list(map(str.strip, states.cells))),
        np.diff(owners, prepend=-1) > 0,
        None,
        [columns[i]._replace(ids=columns[i].ids[owners], lines=states.lines) for i in others],
    )


def _split(paths: list[str], reading: Reading) -> list[list[str]]:
    between = re.compile(re.escape(reading.separator)) if reading.separator else _BETWEEN
    text = "".join(path for path in paths if not _LIST.fullmatch(path))
    if not (reading.separator or between.search(text)) and (mark := re.search("[,;|]", text)):
        reading.ask(
            f"the paths have no arrows. If {mark[0]!r} stands between their steps, pass "
            f"{option('separator', mark[0])}; if it is part of a name, {option('separator', '>')}"
        )

    def steps(path: str) -> list[str]:
        if _LIST.fullmatch(path):
            found = [name + times for _, name, times in _LISTED.findall(path)] or [""]
        else:
            found = between.split(path)
        return [name for step in found for name in _written_out(step)] if "×" in path else found

    return list(map(steps, paths))


def _written_out(step: str) -> list[str]:
    """Reports of web analytics shorten `Direct > Direct` to `Direct × 2`."""
    match = _REPEATED.fullmatch(step)
    return [match[1]] * int(match[2]) if match else [step]
