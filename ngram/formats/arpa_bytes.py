"""Tokens as bytes that kernels can read, compare and copy eight at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir

from ngram.arrays import Bytes, Int64s

# Follows any text that is read eight bytes at a time.
PADDING = bytes(8)
TAB, NEWLINE, SPACE, PLUS, MINUS, POINT, ZERO, BACKSLASH = b"\t\n +-.0\\"


class Spellings(NamedTuple):
    """Token i is text[offsets[i]:offsets[i + 1]]."""

    text: Bytes
    offsets: Int64s

    @classmethod
    def of(cls, tokens: Sequence[bytes]) -> "Spellings":
        text = np.frombuffer(b"".join([*tokens, PADDING]), np.uint8)
        return cls(text, np.cumsum([0, *map(len, tokens)], dtype=np.int64))


def _store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())
        builder.store(arguments[2], address, align=1)
        return context.get_dummy_value()

    return numba.void(array, numba.int64, numba.int64), emit


# In a kernel, store(text, i, number) undoes eight_bytes(text, i).
store: Callable[[Bytes, int, int], None] = numba.extending.intrinsic(_store)
