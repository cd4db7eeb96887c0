"""How a sentence's score comes about, token by token."""

import math
from html import escape
from typing import NamedTuple

from ngram.io.escapes import printable
from ngram.runtime.arrays import Flags, Float64s, Int32s
from ngram.runtime.jit import brief_kernel, put_row
from ngram.tokens.vocabulary import EOS, MARKERS, without_markers

# Backgrounds for black text, from the expected to the astonishing, a shade for each three bits.
_SHADES = ("#c7e9c0", "#edf8c4", "#fff3b0", "#fed98e", "#fdae6b", "#fb8a72")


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


class Explanation(list[TokenScore]):
    """A list of token scores that a notebook shows in colour."""

    __slots__ = ()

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


def explanation_of(
    tokens: list[str], size: int, logprobs: Float64s, orders: Int32s, is_unknown: Flags
) -> Explanation:
    """Of the `size` tokens that were scored. The arrays begin with the sentence's opener."""
    names = without_markers(tokens)
    if size > len(names):
        names.append(MARKERS[EOS])
    assert size == len(names)  # the kernel checks no bounds
    scores = Explanation(names)  # type: ignore[arg-type]  # the kernel replaces each
    _fill(id(scores), id(TokenScore), id(names), size, logprobs, orders, is_unknown)
    return scores


@brief_kernel
def _fill(
    scores: int, kind: int, names: int, size: int, logprobs: Float64s, orders: Int32s, flags: Flags
) -> None:
    """Python takes twice as long to make named tuples as scoring takes, and its garbage collector
    never stops visiting them, which is slower still for a program that keeps its results."""
    for i in range(size):
        put_row((scores, kind, names), i, (logprobs[i + 1], orders[i + 1], flags[i + 1]))
