"""The results of scoring: an `Explanation` of one sentence, and `Scored` batches of many."""

import math
from html import escape
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError, option, real_number
from ngram.io.escapes import printable
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import brief_kernel, lean_kernel, put_row
from ngram.tokens.ids import IdStream
from ngram.tokens.vocabulary import EOS, MARKERS, UNK, UNSEEN, without_markers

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
    """Of the `size` tokens that were scored. The arrays begin with a slot for <s>."""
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
    """Make the `TokenScore`s. Making them in Python takes twice as long as scoring does, and the
    garbage collector would then keep visiting them."""
    for i in range(size):
        put_row((scores, kind, names), i, (logprobs[i + 1], orders[i + 1], flags[i + 1]))


class Scored(NamedTuple):
    """Some sentences' ids, with the log-probability and the matched entry of each."""

    stream: IdStream
    logprobs: Float64s
    entries: Integers

    @property
    def tokens(self) -> Int64s:
        """How many tokens of each sentence were scored."""
        return np.diff(self.stream.offsets) - 1

    @property
    def unknown(self) -> Int64s:
        """How many of them were outside the vocabulary."""
        return np.add.reduceat(self.is_unknown, self.stream.offsets[:-1], dtype=np.int64)

    @property
    def is_unknown(self) -> Flags:
        return np.logical_and(self.stream.ids >= UNSEEN, self.stream.ids <= UNK)

    def totals(self, base: float | None = None, per_token: bool = False) -> Float64s:
        totals = np.empty(len(self.stream.offsets) - 1)
        _add_up(self.logprobs, self.stream.offsets, totals)
        totals /= log_of_base(base)
        return totals / np.maximum(self.tokens, 1) if per_token else totals


def log_of_base(base: float | None) -> float:
    if base is None:
        return 1.0
    if base != 10 and real_number("base", base, 0) in (0, 1):
        raise NgramError(f"{option('base')} cannot be {base}; use 2 or 10, or leave it out for e")
    return math.log(base)


@lean_kernel
def _add_up(logprobs: Float64s, offsets: Int64s, totals: Float64s) -> None:
    """From left to right, so that a sentence scores the same alone as in a batch."""
    for sentence in range(len(totals)):
        total = 0.0
        for logprob in logprobs[offsets[sentence] : offsets[sentence + 1]]:
            total += logprob
        totals[sentence] = total
