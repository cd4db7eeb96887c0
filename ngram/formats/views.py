"""What an adaptive view has learned, as arrays and settings: in its model's file, or alone."""

import json
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import xxhash

from ngram.adaptive.adapting import Adapting, ViewMemory
from ngram.adaptive.blending import RecentCounts
from ngram.errors import NgramError, whole_number
from ngram.formats.container import Container, write_container
from ngram.formats.settings import MALFORMED, words_array, words_from
from ngram.generation.predictor import Predictor
from ngram.io.atomic import FileKind, is_empty_or
from ngram.io.files import StrPath
from ngram.store.contents import Contents
from ngram.store.trie import Arrays, check_array, require
from ngram.tokens.vocabulary import Vocabulary

LEARNED, _VERSION = "ngram-learned", "1"
_SAVED_VIEW = FileKind("a saved view", rb'.{8}\{"__metadata__".*"view\.keys"')
# How many n-grams go into a model's digest.
_SAMPLED = 1024
_DIGESTS: WeakKeyDictionary[Contents, str] = WeakKeyDictionary()


class View(NamedTuple):
    memory: ViewMemory
    unfinished: int | None
    """The state inside a sentence that has been left open."""


def view_parts(view: View) -> tuple[Arrays, dict[str, Any]]:
    memory = view.memory
    keys, counts, times = memory.recent.nodes()
    arrays: Arrays = {
        "view.keys": keys,
        "view.counts": counts.ravel(),
        "view.times": times,
        "view.biases": memory.biases.ravel(),
        "view.words": words_array(memory.words),
    }
    return arrays, {"time": memory.recent.time, "unfinished": view.unfinished}


def view_from(arrays: Arrays, settings: dict[str, Any], known: Vocabulary) -> View:
    """The view, in memory of its own. Only its predictor can check the unfinished state."""
    keys, counts, times = (arrays[f"view.{name}"] for name in ("keys", "counts", "times"))
    time, unfinished = whole_number("time", settings["time"], 0, 1 << 53), settings["unfinished"]
    require(unfinished is None or type(unfinished) is int)
    check_array(keys, len(keys), "i8")
    check_array(counts, 2 * len(keys), "f8")
    check_array(times, len(keys), "i8")
    require(counts.min() >= 0 and counts.max() <= time and not counts[:2].any())
    require(times.min() >= 0 and times.max() <= time)

    words, memory = words_from(arrays["view.words"]), ViewMemory()
    require(len(set(words)) == len(words) and not any(word in known for word in words))
    memory.add_words(words, len(known))
    require(RecentCounts.are_sound(keys, len(known) + len(words)))
    memory.recent = RecentCounts.of(keys, counts.reshape(-1, 2), times, time)
    check_array(arrays["view.biases"], memory.biases.size, "f8")
    memory.biases[:] = arrays["view.biases"].reshape(memory.biases.shape)
    require(memory.has_sound_biases())
    return View(memory, unfinished)


def write_learned(path: StrPath, view: View, contents: Contents) -> None:
    if Path(path).is_file() and not is_empty_or(_SAVED_VIEW, Path(path)):
        raise NgramError(
            f"{path} is not {_SAVED_VIEW.name}, and would be lost; choose another name"
        )
    arrays, settings = view_parts(view)
    metadata = {"format": LEARNED, "version": _VERSION, "model": _digest_of(contents)}
    write_container(path, metadata | {"settings": json.dumps(settings)}, arrays, private=True)


def read_learned(path: StrPath, model: Predictor) -> View:
    if not isinstance(path, str | PathLike):
        raise NgramError(f"adaptive takes a file's name, not {path!r:.60}; give text to observe")
    try:
        container = Container(path)
        metadata, arrays = container.metadata, container.arrays()
        if metadata["format"] != LEARNED:
            fault = "is not a file of what a view learned; open a model or a whole view with load"
        elif metadata["version"] != _VERSION:
            fault = "was saved by a newer ngram; upgrade ngram to open it"
        elif metadata["model"] != _digest_of(model.contents):
            fault = "was learned on another model; open it on that one, or begin a new file"
        else:
            view = view_from(arrays, json.loads(metadata["settings"]), model.vocabulary)
            state = view.unfinished
            require(state is None or Adapting(model, view.memory).is_state(state))
            return view
    except MALFORMED:
        fault = "is damaged, or is not what a view learned; copy it again, or begin a new file"
    raise NgramError(f"{path} {fault}")


def _digest_of(contents: Contents) -> str:
    """Identifies a model. It leaves out probabilities, which a compact copy rounds.

    Learned files hold it, so what goes into it must never change.
    """
    if contents not in _DIGESTS:
        trie, tokenizer, smoothing = contents.tables.trie, contents.tokenizer, contents.smoothing
        options = tokenizer.name, bool(tokenizer.lowercase), smoothing.name
        digest = xxhash.xxh3_128(json.dumps([*options, float(smoothing.epsilon or 0)]).encode())
        digest.update(words_array(contents.vocabulary).data)
        entries = 1 + np.arange(_SAMPLED) * (trie.size - 1) // _SAMPLED
        numbers = [np.array(trie.sizes), trie.words_of(entries)]
        if contents.counts is not None:
            numbers += contents.counts[trie.level(1)], contents.counts[entries]
        if contents.ensemble is not None:
            numbers += (member.classes for member in contents.ensemble.members)
        digest.update(np.concatenate(numbers).astype("<i8").data)
        _DIGESTS[contents] = digest.hexdigest()
    return _DIGESTS[contents]
