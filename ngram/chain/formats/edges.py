"""Reading a chain from a table with a row for each edge, or for each step that was seen."""

import re

import numpy as np

from ngram.chain import building
from ngram.chain.building import Parts
from ngram.chain.formats.columns import (
    Column,
    are_row_numbers,
    best_columns,
    exact_columns,
    folded,
    is_number,
    missing_cells,
    mostly_single,
    read_numbers,
    spelled_one_way,
    without,
    words,
)
from ngram.chain.formats.events import ID_WORDS, TIME_WORDS
from ngram.chain.formats.exports import INITIAL, unguarded
from ngram.chain.formats.reading import Reading
from ngram.chain.formats.sheets import Sheet, Table
from ngram.errors import NgramError, option
from ngram.io.tables import PREAMBLE
from ngram.runtime.arrays import Flags

FROM_WORDS = "from source src origin", "prev previous before start old referrer referer"
TO_WORDS = "to target dst dest destination", "next after end new tomorrow"
_NOW = "current curr today", "state"  # the end of an edge that the other column leaves
_PROBABILITY = "probability prob p chance percent percentage pct share transitionprobability"
_COUNT = "count counts cnt n freq frequency transitions transitioncount"
_AMOUNT = "weight value total views visits clicks trips moves users sessions customers flow"
_NO_WEIGHT = " ".join([ID_WORDS, *TIME_WORDS]).split()
_NUMBER = {"no", "nr", "num", "number"}


def find_edge_header(sheet: Sheet, reading: Reading) -> int | None:
    wanted = {folded(name.strip()) for name in (reading.columns or "").split(",")}
    found = []
    for header, names in enumerate(sheet.head[:PREAMBLE]):
        body = sheet.head[header + 1 :]
        if reading.columns:
            found += [header] if wanted <= set(map(folded, names)) else []
        elif len(names) <= 100 and (ends := _ends(names, body)):
            # States may be called start and end too: in an edge, or above a matrix.
            recurs = any(names[end] in row for end in ends for row in sheet.head[:header] + body)
            square = len(body) == len(names) and all(is_number(c) for r in body for c in r if c)
            plain = best_columns(names, TO_WORDS[0], _PROBABILITY, _COUNT, "weight value")
            if not (recurs and any(map(is_number, names))) and (plain or not square):
                found.append(header)
    # A title may use such words too, but it fills fewer cells.
    default = 0 if reading.columns else None
    return max(found, key=lambda row: sum(map(bool, sheet.head[row])), default=default)


def _ends(names: list[str], body: list[list[str]]) -> tuple[int, int] | None:
    """Return the from and to columns. One known name is enough, as in next_page,page,count."""

    def cells(column: int) -> set[str]:
        return {row[column] for row in body if column < len(row)} - {""}

    # Columns such as start_time and end_date hold times, not the ends of an edge.
    names = ["" if best_columns([name], "time timestamp date") else name for name in names]
    targets = best_columns(names, *TO_WORDS)
    sources = best_columns(without(names, targets), *FROM_WORDS)
    if len(known := sources + targets) == 1:
        weights = best_columns(without(names, known), f"{_PROBABILITY} {_COUNT} {_AMOUNT}")
        rest, states = without(names, known + weights), cells(known[0])
        shared = [column for column, name in enumerate(rest) if name and states & cells(column)]
        now = [column for column in best_columns(rest, *_NOW) if targets or column in shared]
        other = now or (shared if states.isdisjoint(names) else [])
        sources, targets = sources or other, targets or other
    return (sources[0], targets[0]) if len(sources) == len(targets) == 1 else None


def named_edges(table: Table, reading: Reading) -> Parts:
    if reading.columns:
        columns = table.named(reading.columns)
        if len(set(columns)) != len(columns) or len(columns) not in (2, 3):
            raise NgramError(f"{option('columns')} must be FROM,TO or FROM,TO,WEIGHT")
    else:
        ends = list(_ends(table.names, table.sample) or ())
        columns = ends + _weight_column(table, ends, reading)
    if reading.counts is None and columns[2:]:
        name = table.names[columns[2]]
        if "%" in name or best_columns([name], _PROBABILITY):
            reading.options["counts"] = False
        elif best_columns([name], _COUNT):
            reading.options["counts"] = True
    return read_edges(table, columns, reading)


def _weight_column(table: Table, ends: list[int], reading: Reading) -> list[int]:
    """Numbers are weights only under an exact name, and are not if it names an id or a time."""
    names = without(table.names, ends)
    ranks = (_COUNT, _PROBABILITY) if reading.counts else (_PROBABILITY, _COUNT)
    percent = ["pct" if re.fullmatch(r"\W*(%|per cent)\W*", n.lower()) else n for n in names]
    if len(found := exact_columns(percent, ranks[0]) or exact_columns(percent, ranks[1])) == 1:
        return found
    numeric = [column for column, name in enumerate(names) if name and _may_weigh(table, column)]
    # A sum of money or a weight in kilograms is known by the other words in its name.
    plain = {*_AMOUNT.split(), "num", "number", "of"}
    amounts = [i for i in numeric if words(names[i]) and set(words(names[i])) <= plain]
    if not found and len(amounts) == len(numeric) <= 1:
        return amounts
    candidates = found or numeric
    both = ",".join(table.names[end] for end in ends)
    raise NgramError(
        f"cannot tell whether {table.listed(candidates)} weighs the edges. Pass "
        f"{option('columns', f'{both},{names[candidates[0]]}')} to weigh them, or "
        f"{option('columns', both)} if each row is one step that was seen"
    )


def _may_weigh(table: Table, column: int) -> bool:
    name, cells = words(table.names[column]), [row[column] for row in table.sample[:100]]
    if set(name) <= _NUMBER:  # "#" and "No." may number the rows or count the steps
        return any(map(is_number, cells)) and not (column == 0 and are_row_numbers(cells))
    is_id_or_time = set(name) <= _NUMBER.union(_NO_WEIGHT) or name[-1] == "id"
    return any(map(is_number, cells)) and not is_id_or_time


def read_edges(table: Table, columns: list[int], reading: Reading) -> Parts:
    """`columns` are from, to and any weight. With no weight, each row is one step."""
    fields = table.read(columns)
    sources, targets, weights = fields[0].text(), fields[1].text(), fields[2:]
    if not (kept := _edge_rows(sources, targets, reading)).all():
        sources, targets = sources.take(kept), targets.take(kept)
    if not kept.any():
        raise NgramError("there are no edges in it; export it again")
    values = read_numbers(weights[0].take(kept), reading) if weights else np.ones(kept.sum())

    is_start = sources.holds({INITIAL})
    both = Column.of(sources.cells + targets.cells, np.repeat(sources.lines, 2))
    pairs = np.c_[both.ids[sources.ids], both.ids[len(sources.cells) + targets.ids]]
    pairs[is_start, 0] = pairs[is_start, 1]
    ends = both._replace(ids=pairs.ravel())
    # Two spellings are two states if each has its own probabilities, or its own start.
    if reading.case or reading.counts is not False or not np.isin(pairs, pairs[:, 0]).all():
        ends = spelled_one_way(ends, reading)
    if not (weights or reading.columns) and mostly_single(ends):
        reading.ask(
            f"nearly every state occurs only once, as {ends.at(0)[:40]!r} does, so the file seems "
            f"misread. Name the columns with {option('columns', 'FROM,TO')}"
        )
    reading.stop_if_asked()

    # The states are listed in the order in which they are first mentioned.
    mentions = np.full(len(ends.cells), len(ends.ids))
    np.minimum.at(mentions, ends.ids, np.arange(len(ends.ids)))
    order = np.argsort(mentions)
    names = [
        unguarded(ends.cells[cell]) for cell in order[mentions[order] < len(ends.ids)].tolist()
    ]
    pairs = np.argsort(order)[ends.ids].reshape(-1, 2)
    initial = None
    if is_start.any():
        starts, amounts = pairs[is_start, 0], values[is_start]
        if reading.counts is False and len(set(starts.tolist())) < len(starts):
            raise NgramError(f"a state has two edges from {INITIAL}; remove one")
        initial = np.bincount(starts, amounts, len(names))
    edges = building.Edges(pairs[~is_start, 0], pairs[~is_start, 1], values[~is_start])
    states = building.named_states(names)
    return building.from_positions(edges, states, initial, reading.counts, percent=True)


def _edge_rows(sources: Column, targets: Column, reading: Reading) -> Flags:
    """Mark the rows that are edges. A first one with neither end is a line of units."""
    kept = np.ones(len(sources.ids), np.bool_)
    kept[0] = bool(sources.at(0) or targets.at(0))
    # Among probabilities, which must sum to 1, NA can only be a state.
    marks = {""} if reading.counts is False else missing_cells(reading)
    lacking = kept & (sources.holds(marks) | targets.holds(marks))
    if lacking.any() and reading.missing not in ("skip", "cut"):
        row = int(lacking.argmax())
        mark = sources.at(row) if sources.at(row) in marks else targets.at(row)
        reading.ask(
            f"line {sources.lines[row]} lacks a from or a to state. Pass "
            f"{option('missing', 'skip')} to leave out such rows"
            + (f" or, if {mark!r} is a state, {option('missing', 'keep')}" if mark else "")
        )
    return kept & ~lacking
