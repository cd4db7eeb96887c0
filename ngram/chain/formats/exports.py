"""Saving a chain as JSON and loading it again exactly, and exporting it as CSV, DOT or Cypher.

An export always quotes a state's name, so that it stays text.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ngram.chain.building import Parts, named_states
from ngram.chain.results import rounded
from ngram.chain.states import State, label
from ngram.chain.transitions import Sparse, Transitions, entry_rows, row_sums
from ngram.errors import NgramError, one_of
from ngram.io.atomic import atomic_write
from ngram.io.files import StrPath

_FORMAT, _VERSION = "ngram-chain", 1
_EXTENSIONS = (".json", ".csv", ".tsv", ".dot", ".cypher")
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


def extension(path: StrPath) -> str:
    return one_of(f"the extension of {path}", Path(path).suffix.lower(), _EXTENSIONS)


def write_chain(parts: Parts, path: StrPath, tables: bool) -> None:
    kind = extension(path)
    if kind == ".json":
        lines = iter([_dumps(parts)])
    elif kind == ".dot":
        lines = _dot(parts)
    elif kind == ".cypher":
        lines = _cypher(parts, tables)
    else:
        lines = _spreadsheet(parts, "," if kind == ".csv" else "\t")
    with atomic_write(path) as file:
        file.writelines(f"{line}\n".encode(errors="backslashreplace") for line in lines)


def _dumps(parts: Parts) -> str:
    states, transitions, initial, counts, sequences, may_have_ended, _ = parts
    record = {
        "format": _FORMAT,
        "version": _VERSION,
        "order": states.order,
        "states": [_plain(name) for name in states.names],
        "initial": None if initial is None else initial.tolist(),
        "relays": transitions.relays,
        "transitions": _entries(transitions.graph),
        "counts": None if counts is None else _entries(counts),
        "sequences": sequences,
        "may_have_ended": may_have_ended,
    }
    fields = (f'"{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in record.items())
    return "{" + ",\n ".join(fields) + "}"


def loads(text: str) -> Parts:
    try:
        record = json.loads(text)
        if record.get("format") != _FORMAT:
            raise NgramError(
                "this JSON is not a saved chain; give one, a list of rows, or a CSV file"
            )
        if record["version"] > _VERSION:
            raise NgramError(f"it has format version {record['version']}; upgrade ngram to read it")
        return _parts(record)
    except NgramError:
        raise
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise NgramError(f"the saved chain is damaged ({error}); save it again") from None


def _plain(name: State) -> object:
    if isinstance(name, tuple):
        return [_plain(part) for part in name]
    value = name.item() if isinstance(name, np.generic) else name
    if type(value) in (str, int, bool, type(None)) or (
        type(value) is float and math.isfinite(value)
    ):
        return value
    raise NgramError(f"the state {name!r} cannot be saved; use text, numbers or tuples of them")


def _state(value: Any) -> State:
    return tuple(map(_state, value)) if isinstance(value, list) else value


def _entries(matrix: Sparse) -> dict[str, object]:
    rows, columns = entry_rows(matrix).tolist(), matrix.indices.tolist()
    return {"from": rows, "to": columns, "value": matrix.data.tolist()}


def _matrix(entries: dict[str, list[Any]], size: int) -> Sparse:
    values = np.array(entries["value"], np.float64)
    places = np.array(entries["from"], np.int32), np.array(entries["to"], np.int32)
    _require(np.all(np.isfinite(values) & (values > 0)), "an entry is not a positive number")
    return csr_array((values, places), (size, size))


def _parts(record: dict[str, Any]) -> Parts:
    states = named_states(map(_state, record["states"]))
    size, relays, states.order = len(states), record["relays"], record["order"]
    _require(size and 0 <= relays <= len(record["transitions"]["from"]), "its sizes are wrong")
    _require(
        states.order == 1
        or all(isinstance(name, tuple) and len(name) == states.order for name in states.names),
        "its states do not match its order",
    )
    graph = _matrix(record["transitions"], size + relays)
    transitions = Transitions(graph, relays)
    _require(not graph[size:, size:].nnz, "a relay leads to another")
    whole = np.abs(row_sums(transitions.graph) - 1) < 1e-6
    _require(np.all(whole | transitions.nodes(transitions.terminal)), "a row does not sum to 1")
    _require(record["initial"] != [], "initial is empty")
    initial = None if record["initial"] is None else states.amounts("initial", record["initial"])
    _require(initial is None or abs(np.sum(initial) - 1) < 1e-6, "initial does not sum to 1")
    counts = None if record["counts"] is None else _matrix(record["counts"], size)
    sequences = record.get("sequences")  # absent from the earliest files
    _require(sequences is None or 0 < sequences < math.inf, "its sizes are wrong")
    return Parts(
        states, transitions, initial, counts, sequences, bool(record.get("may_have_ended"))
    )


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _spreadsheet(parts: Parts, separator: str) -> Iterator[str]:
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


def _dot(parts: Parts) -> Iterator[str]:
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


def _cypher(parts: Parts, tables: bool) -> Iterator[str]:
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
    """Take off the apostrophe that `_spreadsheet` put before a name."""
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
