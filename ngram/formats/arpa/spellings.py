"""Tokens as bytes that kernels can copy eight at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Bytes, Int64s
from ngram.tokens.pieces import PADDING

TAB, NEWLINE, SPACE, PLUS, MINUS, POINT, ZERO, BACKSLASH = b"\t\n +-.0\\"


class Spellings(NamedTuple):
    """Token i is text[offsets[i]:offsets[i + 1]]."""

    text: Bytes
    offsets: Int64s

    @classmethod
    def of(cls, tokens: Sequence[bytes]) -> "Spellings":
        text = np.frombuffer(b"".join([*tokens, PADDING]), np.uint8)
        return cls(text, np.cumsum([0, *map(len, tokens)], dtype=np.int64))
