"""Tokenising much text by tokenising each distinct piece of it once, and most not at all."""

import threading
from array import array
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import chain, compress

import numpy as np

from ngram.arrays import Int32s, Int64s
from ngram.jit import ahead, at, lean_kernel, prefetch
from ngram.text.pieces import Pieces
from ngram.text.tokenizer import Text, Tokenizer
from ngram.text.vocabulary import UNSEEN

# A piece's code is its column if it is one token. Any other is numbered down from _OTHER.
_LINE_END, _OTHER = UNSEEN - 1, UNSEEN - 2
_AT_A_TIME = 2_000


def look_up(
    texts: Iterable[Text], tokenizer: Tokenizer, columns: Mapping[str, int]
) -> tuple[Int32s, Int64s]:
    """The columns of the texts' tokens, end to end, and where each text starts."""
    offsets = [0]

    def tokens(text: Text) -> list[str]:
        found = tokenizer.tokens(text)
        offsets.append(offsets[-1] + len(found))
        return found

    words = np.fromiter(map(columns.__getitem__, chain.from_iterable(map(tokens, texts))), np.int32)
    return words, np.array(offsets, np.int64)


class Lexicon:
    """The pieces met so far, and the columns of their tokens.

    Threads share one, so that no piece is tokenised twice. While one learns its new pieces, which
    takes the GIL, the next numbers its own, which does not.
    """

    def __init__(self, tokenizer: Tokenizer, columns: Mapping[str, int]) -> None:
        self._tokenizer, self._columns = tokenizer, columns
        self._numbering, self._learning = threading.Lock(), threading.Lock()
        self._pieces = Pieces()
        self._unlearned: deque[list[str]] = deque()
        self._codes = array("i", [_LINE_END])  # one place on, to make room for END
        self._others = bytearray()
        self._tokens, self._bounds, self._uses = array("i"), array("q", [0]), array("q")

    @property
    def nbytes(self) -> int:
        return self._pieces.nbytes + len(self._others) + 4 * len(self._tokens)

    def take_others(self) -> tuple[bytes, Int64s]:
        """The pieces that had to be tokenised, a line each, and how often each came since last."""
        with self._learning:
            uses, self._uses = np.array(self._uses), array("q", bytes(8 * len(self._uses)))
            return bytes(self._others), uses

    def look_up(self, lines: bytes) -> tuple[Int32s, Int64s]:
        """What the function `look_up` gives for each line."""
        with self._numbering:
            numbers, new = self._pieces.number(lines)
            # A few at a time, their tokens are still in the processor's cache when looked up.
            self._unlearned.extend(new[i : i + _AT_A_TIME] for i in range(0, len(new), _AT_A_TIME))
        with self._learning:
            while self._unlearned:
                self._learn(self._unlearned[0])
                self._unlearned.popleft()
            return self._translate(numbers)

    def _translate(self, numbers: Int32s) -> tuple[Int32s, Int64s]:
        codes, tokens, bounds, uses = map(
            np.asarray, (self._codes, self._tokens, self._bounds, self._uses)
        )
        size, sentences = _to_codes(numbers, codes, bounds, uses)
        words, offsets = np.empty(size, np.int32), np.zeros(sentences + 1, np.int64)
        _expand(numbers, tokens, bounds, words, offsets)
        return words, offsets

    def _learn(self, pieces: list[str]) -> None:
        tokenizer, codes = self._tokenizer, np.empty(len(pieces), np.int32)
        is_whole = tokenizer.are_whole(pieces)
        whole = tokenizer.cased(compress(pieces, is_whole.tolist()))
        codes[is_whole] = np.fromiter(map(self._columns.__getitem__, whole), np.int32)
        others = [pieces[i] for i in np.flatnonzero(~is_whole).tolist()]
        codes[~is_whole] = _OTHER - len(self._uses) - np.arange(len(others))
        found = tokenizer.tokens_of_pieces(others)
        tokens = np.fromiter(map(self._columns.__getitem__, chain.from_iterable(found)), np.int32)
        ends = np.fromiter(map(len, found), np.int64).cumsum()
        self._others += "\n".join([*others, ""]).encode("utf-8", "surrogatepass")
        self._codes.frombytes(codes.tobytes())
        self._bounds.frombytes((ends + len(self._tokens)).tobytes())
        self._tokens.frombytes(tokens.tobytes())
        self._uses.frombytes(bytes(8 * len(others)))


@lean_kernel
def _to_codes(numbers: Int32s, codes: Int32s, bounds: Int64s, uses: Int64s) -> tuple[int, int]:
    """Replace numbers by codes, and return how many tokens and lines they stand for."""
    size = lines = 0
    for i in range(len(numbers)):
        prefetch(codes, ahead(numbers, i) + 1)
        numbers[i] = code = codes[at(numbers[i] + 1)]
        size += code > _LINE_END
        lines += code == _LINE_END
        if code <= _OTHER:
            size += bounds[_OTHER - code + 1] - bounds[_OTHER - code]
            uses[_OTHER - code] += 1
    return size, lines


@lean_kernel
def _expand(codes: Int32s, tokens: Int32s, bounds: Int64s, words: Int32s, offsets: Int64s) -> None:
    size = lines = 0
    for code in codes:
        if code > _LINE_END:
            words[at(size)] = code
            size += 1
        elif code == _LINE_END:
            lines += 1
            offsets[lines] = size
        else:
            i = bounds[_OTHER - code]
            while i < bounds[_OTHER - code + 1]:
                words[size] = tokens[i]
                size, i = size + 1, i + 1
