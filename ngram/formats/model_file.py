"""The model file: a model's contents as named arrays and JSON settings, and back.

First comes writing, then reading, and last what an adaptive view has learned, which is kept in its
model's file or alone. Whatever is read is checked before any kernel sees it.
docs/reference/file-format.md describes the format, and `container` handles the bytes.
"""

import json
import logging
import operator
from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from ngram.adaptive.adapting import Adapting, ViewMemory
from ngram.adaptive.blending import RecentCounts
from ngram.ensemble.gate import gate_shape
from ngram.errors import NgramError, notify, option, real_number, whole_number
from ngram.formats.container import Container, write_container
from ngram.generation.predictor import Predictor
from ngram.io.atomic import FileKind, is_empty_or
from ngram.io.files import StrPath
from ngram.io.large_files import FileWatch
from ngram.runtime.arrays import Bytes
from ngram.smoothing.backoff import charged
from ngram.smoothing.methods import METHODS
from ngram.store.class_models import ClassModel, Cooccurrences, Ensemble
from ngram.store.contents import Contents, once_per_model
from ngram.store.named_arrays import (
    LARGEST_LOG,
    counts_array,
    from_arrays,
    tables_and_counts,
    to_arrays,
)
from ngram.store.tables import (
    CUT_OFF,
    IMPORTED,
    KNOTS,
    MIXTURE,
    STUPID_BACKOFF,
    AnyTables,
    Discounts,
    Smoothing,
    Tables,
)
from ngram.store.trie import Arrays, Damaged, check_array, require
from ngram.tokens.kept import LONGEST, Fingerprints, KeptSentences
from ngram.tokens.tokenizer import REVISION, Tokenizer
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, Vocabulary

_FORMAT, VERSION = "ngram-model", 5
_LEARNED, _LEARNED_VERSION = "ngram-learned", "1"
# Stands in an array of 16-bit numbers for one that needs more bits.
_ESCAPE = 0xFFFF
_SAVED_VIEW = FileKind("a saved view", rb'.{8}\{"__metadata__".*"view\.keys"')
# How many n-grams go into a model's digest.
_SAMPLED = 1024

MALFORMED = (
    Damaged,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    AttributeError,
    RecursionError,
)
"""What reading settings raises when they have another shape than was written."""


class View(NamedTuple):
    memory: ViewMemory
    unfinished: int | None
    """The state inside a sentence that has been left open."""


class Stored(NamedTuple):
    contents: Contents
    view: View | None = None


def write_model(path: StrPath, stored: Stored) -> None:
    contents, view = stored
    tokenizer = asdict(contents.tokenizer)
    definition = tokenizer.pop("definition")  # too long for the header
    settings: dict[str, Any] = {
        "tokenizer": tokenizer,
        "smoothing": asdict(contents.smoothing),
        "folded": contents.vocabulary.folded,
        "limited": contents.vocabulary.limited,
    }
    if contents.smoothing.discount is None:
        del settings["smoothing"]["discount"]
    if contents.trained_on:
        settings["trained_on"] = contents.trained_on
    arrays = {
        **to_arrays(contents.tables),
        **(_ensemble_arrays(contents.ensemble) if contents.ensemble else {}),
        "counts": None if contents.counts is None else counts_array(contents.counts),
        **(_fingerprint_arrays(contents.fingerprints) if contents.fingerprints else {}),
        **(_sentence_arrays(contents.sentences) if contents.sentences else {}),
        "vocabulary": words_array(contents.vocabulary),
        "blocklist": words_array(contents.blocklist) if contents.blocklist else None,
        "tokenizer": np.frombuffer(definition.encode(), np.uint8) if definition else None,
    }
    if view is not None:
        view_arrays, settings["view"] = _view_parts(view)
        arrays |= view_arrays
    metadata = {"format": _FORMAT, "version": str(VERSION), "settings": json.dumps(settings)}
    write_container(path, metadata, {name: a for name, a in arrays.items() if a is not None})


def read_model(path: StrPath) -> Stored:
    try:
        container = Container(path)
        if container.metadata.get("format") == _LEARNED:
            raise NgramError(
                f"{path} holds only what a view learned; load its model and give this file to "
                "model.adaptive(), or to a command that takes what was learned"
            )
        if container.metadata.get("format") != _FORMAT:
            raise Damaged("its header names another format")
    except Damaged as error:
        raise NgramError(
            f"{path} is not an ngram model, or is damaged ({error}); make one with `ngram train`"
        ) from None
    version = str(container.metadata.get("version"))
    if version.isdecimal() and float(version) > VERSION:
        raise NgramError(
            f"{path} was saved by a newer ngram (format {version}; this one reads up to "
            f"{VERSION}); upgrade ngram to open it"
        )
    try:
        settings = json.loads(container.metadata["settings"])
        return stored_from(container.arrays(), settings, int(version), container.watch)
    except MALFORMED as error:
        cause = str(error) if isinstance(error, Damaged) else "its parts do not fit together"
    # A traceback keeps its frames alive, so raise outside `except` and drop the mapping first.
    del container
    raise NgramError(f"{path} is damaged: {cause}. Copy or train it again")


def _ensemble_arrays(ensemble: Ensemble) -> Arrays:
    arrays: dict[str, NDArray[Any]] = {"gate": ensemble.gate.ravel()}
    for i, (classes, shares, tables) in enumerate(ensemble.members):
        arrays |= {f"{i}.classes": classes, f"{i}.shares": shares, **to_arrays(tables, f"{i}.")}
    if ensemble.cooccurrences is not None:
        arrays |= {f"pairs.{name}": a for name, a in ensemble.cooccurrences._asdict().items()}
    return arrays


def _fingerprint_arrays(fingerprints: Fingerprints) -> Arrays:
    if fingerprints.reveals_folded:
        notify(
            "This model came from an older file, whose digests of the training sentences could "
            f"reveal words that {option('min_count')} or {option('vocabulary')} removed. They are "
            f"left out, so the saved model lacks {option('novel')} and is_copy. Train it again to "
            "have them.",
            logging.WARNING,
        )
        return {}
    arrays: dict[str, NDArray[Any]] = {"fingerprints": fingerprints.digests}
    if fingerprints.kept_words:
        arrays["kept_words"] = np.concatenate(fingerprints.kept_words).view(np.uint8)
    return arrays


def _sentence_arrays(sentences: KeptSentences) -> Arrays:
    """Nearly all columns and counts fit in 16 bits, which keeps a compact model small."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, values in sentences._asdict().items():
        arrays[f"sentences.{name}"] = np.minimum(values, _ESCAPE).astype(np.uint16)
        arrays[f"sentences.large_{name}"] = values[values >= _ESCAPE]
    return arrays


def words_array(words: Sequence[str]) -> Bytes:
    text = json.dumps(list(words), ensure_ascii=False, separators=(",", ":"))
    return np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)


def words_from(array: Bytes) -> list[str]:
    words: list[str] = json.loads(array.tobytes())
    require(type(words) is list and set(map(type, words)) <= {str})
    return words


def tokenizer_from(settings: dict[str, Any]) -> Tokenizer:
    # As an option, a name with a colon would be a file to open.
    require(":" not in settings["name"] and type(settings["definition"]) is str)
    require(all(type(settings[flag]) is bool for flag in ("lowercase", "punctuation", "newlines")))
    spacing = tuple((str(s), int(left), int(right)) for s, left, right in settings["spacing"])
    variants = tuple((str(variant), int(n)) for variant, n in settings.get("variants", ()))
    revision = whole_number("revision", settings.get("revision", 1), 1, REVISION)
    checked: dict[str, Any] = {"spacing": spacing, "variants": variants, "revision": revision}
    return Tokenizer(**settings | checked)


def stored_from(
    arrays: Arrays, settings: dict[str, Any], version: int, watch: FileWatch | None = None
) -> Stored:
    """Check the arrays and settings, and make the model. Bad ones raise one of MALFORMED."""
    words = words_from(arrays["vocabulary"])
    require(words[:3] == list(MARKERS))
    folded = whole_number("folded", settings["folded"], 0, 1 << 62)
    definition = bytes(arrays.get("tokenizer", b"")).decode()
    smoothing = _smoothing(settings["smoothing"])
    tables, counts = tables_and_counts(arrays)
    require(tables.trie.width == len(words) and len(smoothing.discounts) in (0, tables.trie.order))
    if not isinstance(tables, Tables):
        require(version >= 4 and "gate" not in arrays)
    elif version < 3 and smoothing.name == STUPID_BACKOFF:
        tables = charged(tables)
    # A mixture does not record whether any of its parts had folded words.
    reveals_folded = version < 3 and (folded > 0 or smoothing.name == MIXTURE)
    contents = Contents(
        tokenizer_from(settings["tokenizer"] | {"definition": definition}),
        Vocabulary(words, folded, bool(settings.get("limited"))),
        smoothing,
        tables,
        counts,
        _fingerprints(arrays, len(words), reveals_folded),
        _sentences(arrays, len(words)) if "sentences.ids" in arrays else None,
        _ensemble(arrays, tables) if "gate" in arrays else None,
        watch,
        trained_on=_corpus_size(settings["trained_on"]) if "trained_on" in settings else None,
        blocklist=tuple(words_from(arrays["blocklist"])) if "blocklist" in arrays else (),
    )
    if "view" not in settings:
        return Stored(contents)
    return Stored(contents, _view_from(arrays, settings["view"], contents.vocabulary))


def _corpus_size(numbers: list[object]) -> tuple[int, int]:
    sentences, tokens = (whole_number("trained_on", number, 0, 1 << 62) for number in numbers)
    return sentences, tokens


def _fingerprints(arrays: Arrays, width: int, reveals_folded: bool) -> Fingerprints | None:
    if "fingerprints" not in arrays:
        return None
    check_array(arrays["fingerprints"], len(arrays["fingerprints"]), "i8")
    kept_words = arrays.get("kept_words", np.empty(0)).reshape(-1, width) != 0
    return Fingerprints(arrays["fingerprints"], tuple(kept_words), reveals_folded)


def _sentences(arrays: Arrays, width: int) -> KeptSentences:
    def widened(name: str, dtype: str) -> NDArray[Any]:
        small, large = arrays[f"sentences.{name}"], arrays[f"sentences.large_{name}"]
        check_array(small, len(small), "u2")
        check_array(large, int(np.count_nonzero(small == _ESCAPE)), dtype)
        values = small.astype(dtype)
        values[small == _ESCAPE] = large
        return values

    sentences = KeptSentences(widened("ids", "i4"), widened("counts", "i8"))
    (ids, counts), offsets = sentences, sentences.offsets
    require(ids.min(initial=0) >= 0 and ids.max(initial=0) < width and counts.min(initial=1) > 0)
    require(len(offsets) == len(counts) + 1 and offsets[-1] == len(ids))
    require(np.array_equal(np.flatnonzero(ids == BOS), offsets[:-1]))
    require(np.diff(offsets).max(initial=0) <= LONGEST)
    return sentences


def _smoothing(settings: dict[str, Any]) -> Smoothing:
    def amounts(values: list[object]) -> tuple[float, ...]:
        return tuple(real_number("amount", value, 0, 1e12) for value in values)

    def discounts(order: list[Any]) -> Discounts:
        given = Discounts(*order)  # the first format has no higher discounts or slopes
        one, two, more, *higher = values = amounts([*given[:3], *given.higher])
        slopes = tuple(real_number("slope", slope, -100, 100) for slope in given.slopes)
        require(len(values) <= len(KNOTS) and all(map(operator.le, values, KNOTS)))
        require(not slopes or (len(slopes), len(values)) == (2, len(KNOTS)))
        return Discounts(one, two, more, bool(given.estimated), tuple(higher), slopes)

    name, epsilon = settings["name"], settings["epsilon"]
    require(name in (*METHODS, CUT_OFF, IMPORTED, MIXTURE))
    auto = settings.get("auto", None if name == "add-epsilon" else False)
    return Smoothing(
        name,
        None if epsilon is None else amounts([epsilon])[0],
        tuple(map(discounts, settings["discounts"])),
        bool(settings.get("pruned")),
        bool(settings.get("tuned")),
        None if auto is None else bool(auto),
        amounts(settings.get("weights", [])),
        real_number("discount", settings["discount"], 0, 1) if "discount" in settings else None,
    )


def _ensemble(arrays: Arrays, word_tables: AnyTables) -> Ensemble:
    width, members = word_tables.trie.width, list[ClassModel]()
    while (prefix := f"{len(members)}.") + "classes" in arrays:
        classes, shares = arrays[prefix + "classes"], arrays[prefix + "shares"]
        members.append(ClassModel(classes, shares, from_arrays(arrays, prefix)))
        check_array(classes, width, "i4")
        check_array(shares, width, "f4")
        require(classes[BOS] == BOS and classes[EOS] == EOS)
        require(classes.min() >= 0 and classes.max() < members[-1].size)
        require(shares.min() > 0 and shares.max() <= 1)
    for tables in (word_tables, *(member.tables for member in members)):
        backoffs = tables.backoffs_of(slice(None))
        require(backoffs.min() >= -LARGEST_LOG and backoffs.max() <= 0 and tables.ceiling() < 1)
    gate, cooccurrences = arrays["gate"].reshape(gate_shape(1 + len(members))), None
    check_array(gate, gate.size, "f4")
    require(np.isfinite(gate).all())
    if "pairs.terms" in arrays:
        cooccurrences = Cooccurrences._make(arrays[f"pairs.{n}"] for n in Cooccurrences._fields)
        cooccurrences.check(width)
    return Ensemble(tuple(members), gate, cooccurrences)


def _view_parts(view: View) -> tuple[Arrays, dict[str, Any]]:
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


def _view_from(arrays: Arrays, settings: dict[str, Any], known: Vocabulary) -> View:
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
    arrays, settings = _view_parts(view)
    metadata = {"format": _LEARNED, "version": _LEARNED_VERSION, "model": _digest_of(contents)}
    write_container(path, metadata | {"settings": json.dumps(settings)}, arrays, private=True)


def read_learned(path: StrPath, model: Predictor) -> View:
    if not isinstance(path, str | PathLike):
        raise NgramError(f"adaptive takes a file's name, not {path!r:.60}; give text to observe")
    try:
        container = Container(path)
        metadata, arrays = container.metadata, container.arrays()
        if metadata["format"] != _LEARNED:
            fault = "is not a file of what a view learned; open a model or a whole view with load"
        elif metadata["version"] != _LEARNED_VERSION:
            fault = "was saved by a newer ngram; upgrade ngram to open it"
        elif metadata["model"] != _digest_of(model.contents):
            fault = "was learned on another model; open it on that one, or begin a new file"
        else:
            view = _view_from(arrays, json.loads(metadata["settings"]), model.vocabulary)
            state = view.unfinished
            require(state is None or Adapting(model, view.memory).is_state(state))
            return view
    except MALFORMED:
        fault = "is damaged, or is not what a view learned; copy it again, or begin a new file"
    raise NgramError(f"{path} {fault}")


@once_per_model
def _digest_of(contents: Contents) -> str:
    """Identifies a model. It leaves out probabilities, which a compact copy rounds.

    Learned files hold it, so what goes into it must never change.
    """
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
    return digest.hexdigest()
