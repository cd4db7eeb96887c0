"""How a sentence's score comes about, token by token."""

import math
from collections import UserList
from collections.abc import Iterator
from functools import cached_property
from html import escape
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ngram.io.escapes import printable
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, MARKERS, without_markers

# Backgrounds for black text, from the expected to the astonishing, a shade for each three bits.
_SHADES = ("#c7e9c0", "#edf8c4", "#fff3b0", "#fed98e", "#fdae6b", "#fb8a72")
_WHITESPACE = Tokenizer("whitespace")


class TokenScore(NamedTuple):
    token: str
    logprob: float
    order: int
    """The length of the longest n-gram of the model that ends at this token."""
    unknown: bool

    @property
    def surprise(self) -> float:
        """In bits."""
        return 0.0 - self.logprob / math.log(2)  # a plain minus sign would give -0.0

    @property
    def colour(self) -> str:
        return _SHADES[int(min(max(self.surprise / 3, 0), len(_SHADES) - 1))]

    @property
    def label(self) -> str:
        """The token, with white space and control characters made visible."""
        return "␣" if self.token == " " else printable(self.token)


class Explanation(UserList[TokenScore]):
    """A list of token scores that a notebook shows in colour.

    They are made when first read. Python's garbage collector never stops visiting a named tuple,
    so a program that kept many explanations would spend most of its time there.
    """

    _tokens: list[str] | str
    _figures: tuple[ArrayLike, ...]

    @cached_property
    def data(self) -> list[TokenScore]:  # type: ignore[override]
        tokens = _WHITESPACE.tokens(self._tokens) if isinstance(self._tokens, str) else self._tokens
        figures = (np.asarray(each).tolist() for each in self._figures)
        # The end marker is left over if it was not scored.
        rows = zip([*without_markers(tokens), MARKERS[EOS]], *figures, strict=False)
        # This skips a named tuple's constructor, which would take longer than the scoring.
        return list(map(tuple.__new__, repeat(TokenScore), rows))

    def __iter__(self) -> Iterator[TokenScore]:
        return iter(self.data)

    def __copy__(self) -> "Explanation":
        return self.copy()

    def _repr_html_(self) -> str:
        cells = "".join(
            '<span style="display:inline-block;margin:1px;padding:2px 6px;border-radius:4px;'
            f'text-align:center;color:#000;background:{score.colour}">{escape(score.label)}<br>'
            f"<small>{score.surprise:.1f} bits<br>"
            f"{'unknown' if score.unknown else f'{score.order}-gram'}</small></span>"
            for score in self
        )
        # The classes keep MathJax from reading a user's dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{cells}</div>'


def explanation_of(tokens: list[str] | str, *figures: ArrayLike) -> Explanation:
    """`figures` are the log-probabilities, the orders and the flags of the unknown tokens, which
    the explanation keeps. A string is tokens with white space between them."""
    explanation = Explanation.__new__(Explanation)
    explanation._tokens, explanation._figures = tokens, figures
    return explanation
