"""The model file. docs/file-format.md describes it."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngram.contents import Contents
from ngram.counting.trie import MAX_ORDER, Trie
from ngram.errors import NgramError, whole_number
from ngram.files import StrPath
from ngram.formats.container import Arrays, Container, Damaged, write_container
from ngram.parallel import chunks
from ngram.smoothing.tables import Discounts, Smoothing, Tables
from ngram.text.tokenizer import Tokenizer
from ngram.text.vocabulary import MARKERS, Vocabulary

FORMAT = "ngram-model"
VERSION = 2


def write_model(path: StrPath, model: Contents) -> None:
    tokenizer = asdict(model.tokenizer)
    definition = tokenizer.pop("definition")  # too long for the header
    settings = {
        "tokenizer": tokenizer,
        "smoothing": asdict(model.smoothing),
        "folded": model.vocabulary.folded,
    }
    words = json.dumps(list(model.vocabulary), ensure_ascii=False, separators=(",", ":"))
    arrays = {
        **model.tables.trie._asdict(),
        "logprobs": model.tables.logprobs,
        "backoffs": model.tables.backoffs,
        "counts": model.counts,
        "fingerprints": model.fingerprints,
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
    if version.isdecimal() and int(version) > VERSION:
        raise NgramError(
            f"{path} was saved by a newer ngram (format {version}; this one reads up to "
            f"{VERSION}); upgrade ngram to open it"
        )
    try:
        arrays = container.arrays()
        return _contents(json.loads(container.metadata["settings"]), arrays)
    except (Damaged, ValueError, LookupError, TypeError, RecursionError) as error:
        cause = error if isinstance(error, Damaged) else "its parts do not fit together"
        raise NgramError(f"{path} is damaged: {cause}. Copy or train it again") from None


def _contents(settings: dict[str, Any], arrays: Arrays) -> Contents:
    words = json.loads(arrays["vocabulary"].tobytes())
    tokenizer, smoothing = settings["tokenizer"], settings["smoothing"]
    tokenizer["spacing"] = tuple((str(s), int(a), int(b)) for s, a, b in tokenizer["spacing"])
    tokenizer["definition"] = bytes(arrays.get("tokenizer", b"")).decode()
    smoothing["discounts"] = tuple(
        Discounts(*order[:4], *map(tuple, order[4:])) for order in smoothing["discounts"]
    )
    trie = Trie(*(arrays[name] for name in Trie._fields))
    model = Contents(
        Tokenizer(**tokenizer),
        Vocabulary(words, whole_number("folded", settings["folded"], 0)),
        Smoothing(**smoothing),
        Tables(trie, arrays["logprobs"], arrays["backoffs"]),
        arrays.get("counts"),
        arrays.get("fingerprints"),
    )
    if not (_has_sound_shapes(model) and _has_sound_indices(trie)):
        raise Damaged("its parts do not fit together")
    return model


def _has_sound_shapes(model: Contents) -> bool:
    trie, logprobs, backoffs = model.tables
    levels, width = trie.levels, len(model.vocabulary)
    counts = trie.links if model.counts is None else model.counts
    arrays: list[NDArray[Any]] = [*trie, counts, logprobs, backoffs]
    return bool(
        [array.dtype for array in arrays] == ["i8", "i4", "i4", "i4", "i4", "f4", "f4"]
        and all(array.flags.aligned for array in arrays)
        and 1 <= trie.order <= MAX_ORDER
        and levels[:3].tolist() == [0, 1, 1 + width]
        and (np.diff(levels) >= 0).all()
        and {len(trie.words), len(trie.links), len(logprobs), len(counts)} == {levels[-1]}
        and len(trie.first) - 1 == len(backoffs) == levels[-2]
        and model.vocabulary[:3] == list(MARKERS)
        and set(map(type, model.vocabulary)) == {str}
    )


def _has_sound_indices(trie: Trie) -> bool:
    """Kernels check no bounds, and a checksum does not show who wrote the file."""
    width = trie.level(1).stop - 1
    # Read as unsigned, a negative index is too large.
    words, links = trie.words.view(np.uint32), trie.links.view(np.uint32)
    return bool(
        np.array_equal(trie.first[trie.levels[:-1]], trie.levels[1:])
        and np.array_equal(trie.words[: 1 + width], [0, *range(width)])
        and links[0] == 0
        and words.max() < width
        and all(
            links[trie.level(k)].max(initial=0) < trie.levels[k] for k in range(1, trie.order + 1)
        )
        and all(
            (trie.first[rows] <= trie.first[1:][rows]).all()
            for rows in chunks(slice(0, len(trie.first) - 1))
        )
    )
