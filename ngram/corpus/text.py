"""What a user may give as a sentence."""

from collections.abc import Iterable
from numbers import Real

# The missing values of pandas and NumPy, by name, so that neither has to be imported.
_NULL_TYPES = ("NAType", "NaTType", "MaskedConstant")

Text = str | Iterable[str]
"""A sentence as typed, or its tokens."""


class Words(list[str]):
    """A sentence of a corpus that comes in words. Tokenizers of smaller units cut them further."""


class _Missing(str):
    __slots__ = ()


MISSING: str = _Missing()
"""Stands for a missing text. It has no tokens, so training skips it, and it scores NaN."""


def is_missing(value: object) -> bool:
    """Whether it is None, NaN, a masked entry, or the null of pandas or Arrow."""
    if isinstance(value, list | tuple):
        return False
    if isinstance(value, Real):
        return bool(value != value)
    kind = type(value)
    if kind.__module__.startswith("pyarrow"):
        return getattr(value, "is_valid", True) is False
    return value is None or value is MISSING or kind.__name__ in _NULL_TYPES
