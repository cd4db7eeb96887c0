"""What a user may give as a sentence."""

from collections.abc import Iterable

Text = str | Iterable[str]
"""A sentence as typed, or its tokens."""


class Words(list[str]):
    """A sentence of a corpus that comes in words. Tokenizers of smaller units cut them further."""
