"""Tokenising much text by looking at each distinct piece of it only once.

Without this, training on 100 MB of lines takes 2.3 times as long, and so does `score_many`. The
second table, which numbers the tokens of new pieces, saves 13% of training on raw prose.
"""

import threading
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from itertools import chain, count

import numpy as np

from ngram.corpus.text import Text
from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.jit import ahead, at, lean_kernel, prefetch
from ngram.tokens.pieces import END, Pieces, from_lines
from ngram.tokens.shapes import Shapes
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import UNSEEN, Columns, Numbering

# A piece's code is its column if it is one token. Any other is numbered down from _OTHER.
_LINE_END, _OTHER = UNSEEN - 1, UNSEEN - 2
# From here on `Columns.of_many` is the quicker, which saves a quarter of `score_many`.
_WORTH_A_TABLE = 1_000


def look_up(
    texts: Iterable[Text], tokenizer: Tokenizer, columns: Mapping[str, int] | Numbering
) -> tuple[Int32s, Int64s]:
    """The columns of the texts' tokens, end to end, and where each text starts."""
    if isinstance(columns, Numbering):  # it takes words only in bulk
        distinct: dict[str, int] = defaultdict(count().__next__)
        places, starts = look_up(texts, tokenizer, distinct)
        return columns.of_many(list(distinct))[places], starts
    offsets = [0]

    def tokens(text: Text) -> list[str]:
        found = tokenizer.tokens(text)
        offsets.append(offsets[-1] + len(found))
        return found

    words = np.fromiter(map(columns.__getitem__, chain.from_iterable(map(tokens, texts))), np.int32)
    return words, np.array(offsets, np.int64)


class PieceCache:
    """The pieces met so far, and the columns of their tokens.

    Threads share one, so that no piece is tokenised twice. While one learns its new pieces, which
    takes the GIL, the next numbers its own, which does not.
    """

    def __init__(self, tokenizer: Tokenizer, columns: Mapping[str, int] | Numbering) -> None:
        self._tokenizer, self._columns = tokenizer, columns
        self._numbering, self._learning = threading.Lock(), threading.Lock()
        self._pieces, self._shapes, self._tokens = Pieces(), Shapes(tokenizer), Pieces()
        self._unlearned: deque[bytes] = deque()
        # The code of each piece, and of each token, at its number + 1, since END is -1.
        self._codes, self._token_codes = array("i", [_LINE_END]), array("i", [_LINE_END])
        # The columns, end to end, of the pieces that are not exactly one token.
        self._words, self._bounds = array("i"), array("q", [0])

    @property
    def nbytes(self) -> int:
        tables = self._pieces.nbytes + self._shapes.nbytes + self._tokens.nbytes
        return tables + 4 * len(self._words) + 8 * len(self._bounds)

    def look_up(self, lines: bytes) -> tuple[Int32s, Int64s]:
        """What the function `look_up` gives for each line."""
        if self._tokenizer.may_have_markers(lines):
            return look_up(from_lines(lines), self._tokenizer, self._columns)
        with self._numbering:
            numbers, new = self._pieces.number(lines)
            self._unlearned.append(new)
        with self._learning:
            while self._unlearned:
                # Out of the queue only once learned, so that no thread can go on past a failure.
                self._learn(self._unlearned[0])
                self._unlearned.popleft()
            return self._translate(numbers)

    def _translate(self, numbers: Int32s) -> tuple[Int32s, Int64s]:
        codes, tokens, bounds = map(np.asarray, (self._codes, self._words, self._bounds))
        size, sentences = _to_codes(numbers, codes, bounds)
        words, offsets = np.empty(size, np.int32), np.zeros(sentences + 1, np.int64)
        _expand(numbers, tokens, bounds, words, offsets)
        return words, offsets

    def _learn(self, pieces: bytes) -> None:
        if self._tokenizer.keeps_pieces:
            self._codes.frombytes(self._columns_of(from_lines(pieces)).tobytes())
            return
        numbers, new = self._tokens.number(self._shapes.tokenise(pieces))
        self._token_codes.frombytes(self._columns_of(self._shapes.tokens(new)).tobytes())
        found = np.asarray(self._token_codes)[numbers + 1]
        ends = np.flatnonzero(numbers == END)
        codes, sizes = found[ends - 1], np.diff(ends, prepend=-1) - 1
        is_other = sizes != 1
        codes[is_other] = _OTHER - (len(self._bounds) - 1) - np.arange(is_other.sum())
        self._codes.frombytes(codes.tobytes())
        self._bounds.frombytes((sizes[is_other].cumsum() + len(self._words)).tobytes())
        self._words.frombytes(found[is_other.repeat(sizes + 1) & (numbers != END)].tobytes())

    def _columns_of(self, tokens: list[str]) -> Int32s:
        if isinstance(self._columns, Numbering):
            return self._columns.of_many(tokens)
        if isinstance(self._columns, Columns) and len(tokens) > _WORTH_A_TABLE:
            return self._columns.of_many(tokens)
        return np.fromiter(map(self._columns.__getitem__, tokens), np.int32, len(tokens))


@lean_kernel
def _to_codes(numbers: Int32s, codes: Int32s, bounds: Int64s) -> tuple[int, int]:
    """Replace numbers by codes, and return how many tokens and lines they stand for."""
    size = lines = 0
    for i in range(len(numbers)):
        prefetch(codes, ahead(numbers, i) + 1)
        numbers[i] = code = codes[at(numbers[i] + 1)]
        size += code > _LINE_END
        lines += code == _LINE_END
        if code <= _OTHER:
            size += bounds[_OTHER - code + 1] - bounds[_OTHER - code]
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
