"""A tokenizer as the JSON that both kinds of file hold."""

from dataclasses import asdict
from typing import Any

from ngram.errors import whole_number
from ngram.store.named_arrays import Damaged, require
from ngram.tokens.tokenizer import REVISION, Tokenizer

MISFITS = (
    Damaged,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    AttributeError,
    RecursionError,
)
"""What reading settings raises when they have another shape than was written."""


def tokenizer_settings(tokenizer: Tokenizer) -> dict[str, Any]:
    return asdict(tokenizer)


def tokenizer_from(settings: dict[str, Any]) -> Tokenizer:
    # As an option, a name with a colon would be a file to open.
    require(":" not in settings["name"] and type(settings["definition"]) is str)
    require(all(type(settings[flag]) is bool for flag in ("lowercase", "punctuation", "newlines")))
    spacing = tuple((str(s), int(left), int(right)) for s, left, right in settings["spacing"])
    variants = tuple((str(variant), int(n)) for variant, n in settings.get("variants", ()))
    revision = whole_number("revision", settings.get("revision", 1), 1, REVISION)
    checked: dict[str, Any] = {"spacing": spacing, "variants": variants, "revision": revision}
    return Tokenizer(**settings | checked)
