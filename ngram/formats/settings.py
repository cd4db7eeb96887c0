"""A tokenizer and a list of words as the JSON that files hold."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ngram.errors import whole_number
from ngram.runtime.arrays import Bytes
from ngram.store.trie import Damaged, require
from ngram.tokens.tokenizer import REVISION, Tokenizer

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
