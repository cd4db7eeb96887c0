"""The JSON form of a chain, which gives back every bit of it."""

import json
import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ngram.chain.arrays import Sparse, entry_rows, row_sums
from ngram.chain.building import Parts, named_states
from ngram.chain.states import State
from ngram.chain.transitions import Transitions
from ngram.errors import NgramError

FORMAT, VERSION = "ngram-chain", 1


def dumps(parts: Parts) -> str:
    states, transitions, initial, counts, sequences = parts
    record = {
        "format": FORMAT,
        "version": VERSION,
        "order": states.order,
        "states": [_plain(name) for name in states.names],
        "initial": None if initial is None else initial.tolist(),
        "relays": transitions.relays,
        "transitions": _entries(transitions.graph),
        "counts": None if counts is None else _entries(counts),
        "sequences": sequences,
    }
    fields = (f'"{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in record.items())
    return "{" + ",\n ".join(fields) + "}"


def loads(text: str) -> Parts:
    try:
        record = json.loads(text)
        if record.get("format") != FORMAT:
            raise NgramError(
                "this JSON is not a saved chain; give one, a list of rows, or a CSV file"
            )
        if record["version"] > VERSION:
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
    transitions = Transitions(graph[:size, :size], graph[:size, size:], graph[size:, :size])
    whole = np.abs(row_sums(transitions.graph) - 1) < 1e-6
    _require(np.all(whole | transitions.nodes(transitions.terminal)), "a row does not sum to 1")
    _require(record["initial"] != [], "initial is empty")
    initial = None if record["initial"] is None else states.amounts("initial", record["initial"])
    _require(initial is None or abs(np.sum(initial) - 1) < 1e-6, "initial does not sum to 1")
    counts = None if record["counts"] is None else _matrix(record["counts"], size)
    sequences = record.get("sequences")  # absent from the earliest files
    _require(sequences is None or 0 < sequences < math.inf, "its sizes are wrong")
    return Parts(states, transitions, initial, counts, sequences)


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
