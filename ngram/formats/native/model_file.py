"""The model file. docs/reference/file-format.md describes it."""

import json
import operator
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngram.ensemble.gate import gate_shape
from ngram.errors import NgramError, real_number, whole_number
from ngram.formats.native.container import Container, write_container
from ngram.formats.native.soundness import check_contents
from ngram.io.files import StrPath
from ngram.smoothing.methods import METHODS
from ngram.store.class_models import ClassModel, Ensemble
from ngram.store.contents import Contents
from ngram.store.named_arrays import Arrays, Damaged, from_arrays, require, to_arrays
from ngram.store.tables import KNOTS, Discounts, Smoothing
from ngram.tokens.tokenizer import REVISION, Tokenizer
from ngram.tokens.vocabulary import MARKERS, Vocabulary

FORMAT = "ngram-model"
VERSION = 2


def write_model(path: StrPath, contents: Contents) -> None:
    tokenizer = asdict(contents.tokenizer)
    definition = tokenizer.pop("definition")  # too long for the header
    settings = {
        "tokenizer": tokenizer,
        "smoothing": asdict(contents.smoothing),
        "folded": contents.vocabulary.folded,
        "limited": contents.vocabulary.limited,
    }
    words = json.dumps(list(contents.vocabulary), ensure_ascii=False, separators=(",", ":"))
    arrays = {
        **to_arrays(contents.tables),
        **(_ensemble_arrays(contents.ensemble) if contents.ensemble else {}),
        "counts": contents.counts,
        "fingerprints": contents.fingerprints,
        "vocabulary": np.frombuffer(words.encode("utf-8", "surrogatepass"), np.uint8),
        "tokenizer": np.frombuffer(definition.encode(), np.uint8) if definition else None,
    }
    metadata = {"format": FORMAT, "version": str(VERSION), "settings": json.dumps(settings)}
    write_container(path, metadata, {name: a for name, a in arrays.items() if a is not None})


def read_model(path: StrPath) -> Contents:
    try:
        container = Container(path)
        if container.metadata.get("format") != FORMAT:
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
        return _contents(container.arrays(), json.loads(container.metadata["settings"]))
    except (
        Damaged,
        ValueError,
        LookupError,
        TypeError,
        ArithmeticError,
        AttributeError,
        RecursionError,
    ) as error:
        cause = str(error) if isinstance(error, Damaged) else "its parts do not fit together"
    # Raised out here, and without the file's mapping, so that an error kept does not keep it open.
    del container
    raise NgramError(f"{path} is damaged: {cause}. Copy or train it again")


def _ensemble_arrays(ensemble: Ensemble) -> Arrays:
    arrays: dict[str, NDArray[Any]] = {"gate": ensemble.gate.ravel()}
    for i, (classes, shares, tables) in enumerate(ensemble.members):
        arrays |= {f"{i}.classes": classes, f"{i}.shares": shares, **to_arrays(tables, f"{i}.")}
    return arrays


def _contents(arrays: Arrays, settings: dict[str, Any]) -> Contents:
    words = json.loads(arrays["vocabulary"].tobytes())
    require(type(words) is list and words[:3] == list(MARKERS) and set(map(type, words)) == {str})
    contents = Contents(
        _tokenizer(settings["tokenizer"], bytes(arrays.get("tokenizer", b"")).decode()),
        Vocabulary(
            words,
            whole_number("folded", settings["folded"], 0, 1 << 62),
            bool(settings.get("limited")),
        ),
        _smoothing(settings["smoothing"]),
        from_arrays(arrays),
        arrays.get("counts"),
        arrays.get("fingerprints"),
        _ensemble(arrays) if "gate" in arrays else None,
    )
    check_contents(contents)
    return contents


def _tokenizer(settings: dict[str, Any], definition: str) -> Tokenizer:
    # As an option, a name with a colon would be a file to open.
    require(":" not in settings["name"])
    require(all(type(settings[flag]) is bool for flag in ("lowercase", "punctuation", "newlines")))
    settings["spacing"] = tuple((str(s), int(a), int(b)) for s, a, b in settings["spacing"])
    settings["variants"] = tuple((str(v), int(n)) for v, n in settings.get("variants", ()))
    settings["revision"] = whole_number("revision", settings.get("revision", 1), 1, REVISION)
    return Tokenizer(**settings, definition=definition)


def _smoothing(settings: dict[str, Any]) -> Smoothing:
    def amounts(values: list[object]) -> tuple[float, ...]:
        return tuple(real_number("amount", value, 0, 1e12) for value in values)

    def discounts(order: list[Any]) -> Discounts:
        one, two, more, *higher = values = amounts([*order[:3], *(order[4] if order[4:] else ())])
        slopes = tuple(real_number("slope", slope, -100, 100) for slope in (order[5:] or [[]])[0])
        require(len(values) <= len(KNOTS) and all(map(operator.le, values, KNOTS)))
        require(not slopes or (len(slopes), len(values)) == (2, len(KNOTS)))
        return Discounts(one, two, more, bool(order[3]), tuple(higher), slopes)

    name, epsilon = settings["name"], settings["epsilon"]
    require(name in (*METHODS, "imported", "mixture"))
    auto = settings.get("auto", None if name == "add-epsilon" else False)
    return Smoothing(
        name,
        None if epsilon is None else amounts([epsilon])[0],
        tuple(map(discounts, settings["discounts"])),
        bool(settings.get("pruned")),
        bool(settings.get("tuned")),
        None if auto is None else bool(auto),
        amounts(settings.get("weights", [])),
    )


def _ensemble(arrays: Arrays) -> Ensemble:
    members: list[ClassModel] = []
    while (prefix := f"{len(members)}.") + "classes" in arrays:
        parts = arrays[prefix + "classes"], arrays[prefix + "shares"]
        members.append(ClassModel(*parts, from_arrays(arrays, prefix)))
    return Ensemble(tuple(members), arrays["gate"].reshape(gate_shape(1 + len(members))))
