"""A chain for other programs. A state's name is always quoted, so that it stays text."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from ngram.chain.arrays import entry_rows
from ngram.chain.building import Parts
from ngram.chain.states import label, rounded
from ngram.errors import NgramError

INITIAL = "(initial)"  # the row of a table that holds the initial distribution
# Names that get a leading apostrophe: a spreadsheet would run them or make a number or a date of
# them (007, 1/2, SEPT2), or the reader would take them for something else.
_GUARDED = re.compile(
    r"[-=+@'\s\d.(#$]|(true|false|)$"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]?\d+$",
    re.IGNORECASE,
)
_MAX_COLUMNS = 250
_BATCH = 500


def spreadsheet(parts: Parts, separator: str) -> Iterator[str]:
    """Yield a labelled matrix or, where that would be vast or have an empty row, an edge list."""
    names = [_cell(name) for name in _labels(parts)]
    initial = None if parts.initial is None else parts.initial.tolist()
    rows: Iterator[list[object]]
    if len(names) <= _MAX_COLUMNS and not parts.transitions.terminal.any():
        header = ["from", *names]
        matrix = parts.transitions.matrix.toarray().tolist()
        rows = ([name, *row] for name, row in zip(names, matrix, strict=True))
        starts = [[INITIAL, *initial]] if initial else []
    else:
        header = ["from", "to", "probability"]
        # A state that no edge touches is kept by an edge of probability 0.
        touched = np.bincount(parts.transitions.matrix.indices, minlength=len(names)) > 0
        alone = np.flatnonzero(parts.transitions.terminal & ~touched).tolist()
        edges = chain(_edges(parts), ((state, state, 0.0) for state in alone))
        rows = ([names[source], names[target], value] for source, target, value in edges)
        starts = [[INITIAL, name, value] for name, value in zip(names, initial or [], strict=False)]
    yield "\ufeff" + separator.join(header)  # without the mark, Excel misreads UTF-8
    for block in (starts, rows):
        yield from (separator.join(map(str, row)) for row in block)


def dot(parts: Parts) -> Iterator[str]:
    yield "digraph chain {"
    yield "  rankdir=LR;"
    for number, name in enumerate(_labels(parts)):
        # Graphviz expands backslash sequences and HTML entities even in a quoted label.
        text = name.translate(
            {ord("\\"): r"\\", ord('"'): r"\"", ord("&"): "&amp;", ord("\n"): r"\n"}
        )
        yield f'  {number} [label="{text}"];'
    for source, target, value in _edges(parts):
        yield f'  {source} -> {target} [label="{rounded(value, 4)}", probability="{value!r}"];'
    yield "}"


def cypher(parts: Parts, tables: bool) -> Iterator[str]:
    if tables:
        yield "CREATE NODE TABLE State(id INT64 PRIMARY KEY, name STRING, initial DOUBLE);"
        yield "CREATE REL TABLE NEXT(FROM State TO State, probability DOUBLE);"
    for number, name in enumerate(_labels(parts)):
        text = name.replace("\\", "\\\\").replace("'", "\\'")
        initial = "" if parts.initial is None else f", initial: {float(parts.initial[number])!r}"
        yield f"CREATE (:State {{id: {number}, name: '{text}'{initial}}});"
    edges = _edges(parts)
    while batch := list(islice(edges, _BATCH)):
        yield "UNWIND ["
        yield ",\n".join(f"  {{source: {i}, target: {j}, probability: {p!r}}}" for i, j, p in batch)
        yield "] AS edge"
        yield "MATCH (a:State {id: edge.source}), (b:State {id: edge.target})"
        yield "CREATE (a)-[:NEXT {probability: edge.probability}]->(b);"


def _cell(name: str) -> str:
    guarded = f"'{name}" if _GUARDED.match(name) else name
    return '"' + guarded.replace('"', '""') + '"'


def unguarded(cell: str) -> str:
    """Take off the apostrophe that `spreadsheet` put before a name."""
    return cell[1:] if cell.startswith("'") and _GUARDED.match(cell[1:]) else cell


def _labels(parts: Parts) -> list[str]:
    labels = [label(name) for name in parts.states.names]
    text, times = Counter(labels).most_common(1)[0]
    if times > 1:
        raise NgramError(f"{times} states would be written {text!r}; rename them, or save as .json")
    return labels


def _edges(parts: Parts) -> Iterator[tuple[int, int, float]]:
    matrix = parts.transitions.matrix
    columns = entry_rows(matrix).tolist(), matrix.indices.tolist(), matrix.data.tolist()
    return zip(*columns, strict=True)
