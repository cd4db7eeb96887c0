"""Converting a model or a view that version 0.2.0 pickled.

Nothing that the pickle names is imported or called, not even in NumPy. Each permitted name gets a
stand-in that only keeps its arguments. Those become the arrays and settings of a model file, and
pass the same checks.
"""

import pickle
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ngram.errors import NgramError
from ngram.formats.model_file import Stored, stored_from, words_array
from ngram.store.tables import STUPID_BACKOFF
from ngram.store.trie import require

_PERMITTED = {
    "ngram.adaptive": {"AdaptiveModel"},
    "ngram.contents": {"Contents"},
    "ngram.counting.trie": {"Trie"},
    "ngram.ensemble.adapting": {"Memory"},
    "ngram.ensemble.cache": {"Cache", "_Nodes"},
    "ngram.ensemble.parts": {"ClassModel", "Ensemble"},
    "ngram.model": {"Model"},
    "ngram.smoothing.tables": {"Discounts", "Smoothing", "Tables"},
    "ngram.text.tokenizer": {"Tokenizer"},
    "ngram.text.vocabulary": {"Vocabulary"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct"},
    "numpy._core.numeric": {"_frombuffer"},
    # How the oldest protocols spell bytes and instances.
    "_codecs": {"encode"},
    "copy_reg": {"_reconstructor"},
    "__builtin__": {"bytes", "object", "tuple"},
}
_TOKENIZER_FIELDS = "name", "lowercase", "punctuation", "newlines", "spacing"
_TABLE_FIELDS = "levels", "words", "links", "first", "logprobs", "backoffs"
_NUMBER_TYPES = "i4", "i8", "f4", "f8"
# A view's state is its model's state, shifted left by this many bits to hold two token ids.
_HISTORY_BITS = 60


class _Refused(Exception):
    """The pickle names something that is not permitted."""


class _StandIn:
    name: str
    arguments: tuple[Any, ...]
    state: Any

    def __new__(cls, *arguments: Any) -> Any:
        if cls.name == "_reconstructor":
            kind, _, items = arguments
            return kind(*items or ())
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _PERMITTED.get(module, ()):
            raise _Refused(f"{module}.{name}")
        return type(name, (_StandIn,), {"name": name})  # a new class, as a pickle can alter one


def read_old_pickle(file: BinaryIO, name: str) -> Stored:
    try:
        return _stored(_Unpickler(file).load())
    except _Refused as refused:
        fault = f"it names {str(refused)!r:.80}"
    except OSError:
        raise
    except Exception:  # unpickling damaged data can raise nearly anything
        fault = "it is damaged, or holds something else"
    raise NgramError(
        f"{name} is not a pickle of one model or view from ngram 0.2.0: {fault}. "
        "Unpickle it with the version that made it, and save or pickle each model by itself"
    )


def _stored(root: _StandIn) -> Stored:
    require(root.name in ("Model", "AdaptiveModel"))
    model, memory, unfinished = (root, None, None) if root.name == "Model" else root.arguments
    arrays, settings = _model_parts(*model.arguments[0].arguments)
    if memory is not None:
        nodes = memory.state["cache"].state["_nodes"].arguments
        used, time = _array(memory.state["cache"].state["_progress"]).tolist()
        keys, counts, times = map(_array, nodes[1:4])
        arrays |= {
            "view.keys": keys[:used],
            "view.counts": counts[: 2 * used],
            "view.times": times[:used],
            "view.biases": _array(memory.state["biases"]),
            "view.words": words_array(memory.state["words"]),
        }
        if unfinished is not None and settings["smoothing"]["name"] == STUPID_BACKOFF:
            # Today's state also has its context's length. 0.2.0 did not save it, so use the most.
            order = len(arrays["levels"]) - 2
            row, history = divmod(unfinished, 1 << _HISTORY_BITS)
            unfinished = (row * order + order - 1) << _HISTORY_BITS | history
        settings["view"] = {"time": time, "unfinished": unfinished}
    return stored_from(arrays, settings, version=2)


def _model_parts(
    tokenizer: _StandIn,
    vocabulary: _StandIn,
    smoothing: _StandIn,
    tables: _StandIn,
    counts: _StandIn | None,
    fingerprints: _StandIn | None,
    ensemble: _StandIn | None,
) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    (*options, definition), (words, folded, limited) = tokenizer.arguments, vocabulary.arguments
    discounts = [order.arguments for order in smoothing.state["discounts"]]
    settings = {
        "tokenizer": dict(zip(_TOKENIZER_FIELDS, options, strict=True)),
        "smoothing": smoothing.state | {"discounts": discounts},
        "folded": folded,
        "limited": limited,
    }
    found = _table_parts(tables, "") | {"counts": counts, "fingerprints": fingerprints}
    if ensemble is not None:
        members, found["gate"] = ensemble.arguments
        for i, member in enumerate(members):
            found[f"{i}.classes"], found[f"{i}.shares"], member_tables = member.arguments
            found |= _table_parts(member_tables, f"{i}.")
    arrays = {name: _array(part) for name, part in found.items() if part is not None}
    arrays["vocabulary"] = words_array(words)
    arrays["tokenizer"] = np.frombuffer(definition.encode(), np.uint8)
    return arrays, settings


def _table_parts(tables: _StandIn, prefix: str) -> dict[str, _StandIn | None]:
    trie, *values = tables.arguments
    parts = zip(_TABLE_FIELDS, [*trie.arguments, *values], strict=True)
    return {prefix + name: part for name, part in parts}


def _array(pickled: _StandIn) -> NDArray[Any]:
    """A flat copy of an array of numbers."""
    if pickled.name == "_frombuffer":
        data, dtype, _, layout = pickled.arguments
    else:
        _, _, dtype, is_fortran, data = pickled.state
        layout = "F" if is_fortran else "C"
    if isinstance(data, _StandIn):  # before protocol 3, bytes are Latin-1 text, or bytes()
        data = data.arguments[0].encode("latin-1") if data.arguments else b""
    require(layout == "C" and dtype.arguments[0] in _NUMBER_TYPES and dtype.state[1] == "<")
    return np.frombuffer(data, dtype.arguments[0]).copy()
