"""Tokenising many pieces by tokenising their few shapes.

No rule cuts inside a run of ASCII letters or digits, and few care how one is spelled. A piece's
*shape* has a stand-in for each run, so `"Hello,` and `"Goodbye,` are both `"Xx,`. The shape is
tokenised once, and each piece's own runs are put back into the result. Without this, training on
100 MB of raw prose takes 2.2 times as long.
"""

from array import array

import numpy as np

from ngram.runtime.arrays import Bytes, Int32s, Int64s
from ngram.runtime.jit import at, inlined, lean_kernel, wide
from ngram.tokens.pieces import END, Pieces, as_lines, from_lines
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.words import KEYWORD_NEIGHBOURS, KEYWORDS

_OTHER, _NEIGHBOUR, _LETTER, _DIGIT = range(4)
_NEWLINE, _UPPER_X, _LOWER_X, _ONE, _LOWER_A = b"\nXx1a"
_KINDS = np.array(
    [
        _LETTER if c.isalpha() else _DIGIT if c.isdigit() else c in KEYWORD_NEIGHBOURS.encode()
        for c in (bytes([byte]) for byte in range(256))
    ],
    np.uint8,
)
_KEYWORD_KEYS = np.sort([int.from_bytes(run.encode()) for run in KEYWORDS])
_LONGEST_KEYWORD = max(map(len, KEYWORDS))
# Stands for the token " ". A no-break space is never a token itself, and does not end a piece.
_SPACE_TOKEN = "\xa0"


class Shapes:
    """Numbers shapes from 1 as it meets them; 0 is that of a piece with nothing left in it."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        # Which variants a model keeps depends on their spelling, so that waits for `tokens`.
        self._kind, self._tokenizer, self._numbers = tokenizer.kind, tokenizer.learner, Pieces()
        self._tokenised, self._bounds = array("B", b"\n"), array("q", [0, 1])

    @property
    def nbytes(self) -> int:
        return self._numbers.nbytes + len(self._tokenised)

    def tokenise(self, pieces: bytes) -> bytes:
        """For pieces a line each: their tokens, with spaces between."""
        normal = self._tokenizer.normalise(pieces.decode("utf-8", "surrogatepass"))
        text = np.frombuffer(normal.encode("utf-8", "surrogatepass"), np.uint8)
        shaped = np.empty_like(text)
        numbers, new = self._numbers.number(
            shaped[: _shape(text, _KINDS, _KEYWORD_KEYS, shaped)].tobytes()
        )
        self._learn(from_lines(new))
        shapes = numbers[np.flatnonzero(numbers == END) - 1] + 1
        bounds = np.asarray(self._bounds)
        spaced = np.empty(len(text) + (bounds[shapes + 1] - bounds[shapes]).sum(), np.uint8)
        size = _fill(text, shapes, np.asarray(self._tokenised), bounds, _KINDS, spaced)
        return spaced[:size].tobytes()

    def tokens(self, lines: bytes) -> list[str]:
        """Tokens cut from what `tokenise` gave, a line each, as the tokenizer has them."""
        tokens = from_lines(lines)
        if not self._kind.is_verbatim and _SPACE_TOKEN.encode() in lines:
            tokens = [" " if token == _SPACE_TOKEN else token for token in tokens]
        return self._kind.resolved(tokens)

    def _learn(self, shapes: list[str]) -> None:
        found = map(self._tokenizer.split_normalised, shapes)
        lines = as_lines(
            " ".join([_SPACE_TOKEN if t == " " else t for t in each]) for each in found
        )
        ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == _NEWLINE) + 1
        self._bounds.extend((ends + len(self._tokenised)).tolist())
        self._tokenised.frombytes(lines)


@lean_kernel
def _shape(text: Bytes, kinds: Bytes, keywords: Int64s, shaped: Bytes) -> int:
    start = size = 0
    while start < len(text):
        kind = kinds[text[start]]
        stop = start + 1 if kind < _LETTER else _run_end(text, start, kinds)
        if kind < _LETTER or _is_keyword(text, start, stop, kinds, keywords):
            for i in range(start, stop):
                shaped[size + i - start] = text[i]
            size += stop - start
        elif kind == _DIGIT:
            shaped[size] = _ONE
            size += 1
        else:  # one letter may be an initial, and the case of the first can end a word
            shaped[size], shaped[size + 1] = (
                _UPPER_X if text[start] < _LOWER_A else _LOWER_X,
                _LOWER_X,
            )
            size += min(stop - start, 2)
        start = stop
    return size


@lean_kernel
def _fill(
    text: Bytes, shapes: Int32s, tokenised: Bytes, bounds: Int64s, kinds: Bytes, spaced: Bytes
) -> int:
    """Copy out each tokenised shape, with the text's next run in place of each of its own."""
    read = size = 0
    for shape in shapes:
        i = bounds[shape]
        while i < bounds[shape + 1]:
            if kinds[tokenised[i]] < _LETTER:
                spaced[size] = tokenised[i]
                size, i = size + 1, i + 1
                continue
            while read < len(text) and kinds[text[read]] < _LETTER:
                read += 1
            stop = _run_end(text, read, kinds) if read < len(text) else read
            for j in range(read, stop):
                spaced[size + j - read] = text[j]
            size, read, i = size + stop - read, stop, _run_end(tokenised, i, kinds)
    return size


@inlined
def _run_end(text: Bytes, start: int, kinds: Bytes) -> int:
    stop = start + 1
    while kinds[text[at(stop)]] == kinds[text[start]]:
        stop += 1
    return stop


@inlined
def _is_keyword(text: Bytes, start: int, stop: int, kinds: Bytes, keywords: Int64s) -> bool:
    if stop - start > _LONGEST_KEYWORD or kinds[text[start - 1]] == kinds[text[stop]] == _OTHER:
        return False
    key = 0
    for i in range(start, stop):
        key = key << 8 | wide(text[i]) | 0x20
    # A kernel that calls np.searchsorted imports SciPy when it is loaded, in 0.15 s.
    low, size = 0, len(keywords)
    while size > 1:
        half = size >> 1
        low, size = low + half * (keywords[at(low + half)] <= key), size - half
    return bool(keywords[low] == key)
