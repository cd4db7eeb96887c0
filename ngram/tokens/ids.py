"""From sentences to one flat array of token ids, tokenising each distinct piece only once.

In: blocks of sentences, and the column of each token. Out: an `IdStream`.
Order: an `Encoder` cuts the text into *pieces* at its spaces. `_PieceCache` knows the columns of
the pieces met before, and `Shapes` tokenises the new ones. `frame` then adds the markers.
"""

import threading
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, repeat
from typing import NamedTuple, cast

import numpy as np

from ngram.corpus.blocks import blocks
from ngram.corpus.reading import sentences_in
from ngram.corpus.text import Text
from ngram.runtime.arrays import Bytes, Int32s, Int64s
from ngram.runtime.jit import ahead, at, inlined, lean_kernel, prefetch, wide
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import (
    BOS,
    END,
    EOS,
    UNSEEN,
    Columns,
    Numbering,
    Pieces,
    as_lines,
    from_lines,
)
from ngram.tokens.words import KEYWORD_NEIGHBOURS, KEYWORDS

# Stands where <s> would, before words that do not begin a sentence.
NO_CONTEXT = -2
# Up to this many sentences are quicker to tokenise one by one.
_FEW = 8
# The cache starts afresh past this size: in text without spaces, nearly every piece is new.
_CACHE_BYTES = 96 << 20
# The cache's code for a piece of one token is that token's column. The codes of other pieces count
# down from _SEVERAL.
_LINE_END, _SEVERAL = UNSEEN - 1, UNSEEN - 2


class IdStream(NamedTuple):
    """Sentence i is ids[offsets[i]:offsets[i + 1]]: BOS or NO_CONTEXT, words, and perhaps EOS."""

    ids: Int32s
    offsets: Int64s


class Encoder:
    """Tokenises sentences, looks each token up in `columns`, and adds the markers.

    Threads may share one, and it gets faster as it goes.
    """

    def __init__(self, tokenizer: Tokenizer, columns: Mapping[str, int] | Numbering) -> None:
        self._tokenizer, self._columns = tokenizer, columns
        self._cache: _PieceCache | None = None

    def encode(
        self,
        block: bytes | Sequence[Text],
        *,
        bos: bool = True,
        eos: bool = True,
        keep_empty: bool = True,
    ) -> IdStream:
        words, offsets = self._look_up(block)
        ids = np.empty(len(words) + 2 * len(offsets), np.int32)
        framed = np.zeros(len(offsets), np.int64)
        kept = _frame_all(words, offsets, bool(bos), bool(eos), keep_empty, ids, framed)
        return IdStream(ids[: framed[kept]], framed[: kept + 1])

    def _look_up(self, block: bytes | Sequence[Text]) -> tuple[Int32s, Int64s]:
        by_piece = self._tokenizer.splits_at_spaces
        if isinstance(block, bytes):
            if by_piece:
                return self._look_up_by_piece(block)
            block = sentences_in(block)
        if by_piece and len(block) > _FEW and {*map(type, block)} == {str}:
            lines = map(str.replace, cast(Sequence[str], block), repeat("\n"), repeat(" "))
            return self._look_up_by_piece(as_lines(lines))
        return _look_up_each(block, self._tokenizer, self._columns)

    def _look_up_by_piece(self, lines: bytes) -> tuple[Int32s, Int64s]:
        if self._tokenizer.keeps_pieces and isinstance(self._columns, Columns | Numbering):
            numbers = self._columns.of_pieces(lines)
            offsets = np.zeros(np.count_nonzero(numbers == END) + 1, np.int64)
            _drop_line_ends(numbers, offsets)
            return numbers[: offsets[-1]], offsets
        if self._tokenizer.may_have_markers(lines):
            return _look_up_each(from_lines(lines), self._tokenizer, self._columns)
        if self._cache is None or self._cache.nbytes > _CACHE_BYTES:
            self._cache = _PieceCache(self._tokenizer, self._columns)
        return self._cache.look_up(self._tokenizer.kind.prepared(lines))


def batches(corpus: Iterable[Text], tokenizer: Tokenizer) -> Iterator[list[Text]]:
    """Check what the user gave as a corpus, and cut it into batches of sentences."""
    return filter(None, map(sentences_in, blocks(corpus, tokenizer.auto_split)))


def streams(
    corpus: Iterable[Text], tokenizer: Tokenizer, columns: Mapping[str, int]
) -> Iterator[IdStream]:
    """Check a corpus at once, and encode its sentences that have tokens a batch at a time."""
    encoder = Encoder(tokenizer, columns)
    return (encoder.encode(batch, keep_empty=False) for batch in batches(corpus, tokenizer))


def encode(
    sentences: Sequence[Text], tokenizer: Tokenizer, columns: Mapping[str, int], **framing: bool
) -> IdStream:
    """Encode just one batch."""
    return Encoder(tokenizer, columns).encode(sentences, **framing)


@lean_kernel
def _drop_line_ends(numbers: Int32s, offsets: Int64s) -> None:
    """Turn what `of_pieces` gave into columns, and note where each line ends."""
    size = lines = 0
    for number in numbers:
        numbers[at(size)] = max(number, UNSEEN)
        size += number != END
        offsets[at(min(lines + 1, len(offsets) - 1))] = size
        lines += number == END


@lean_kernel
def _frame_all(
    words: Int32s,
    offsets: Int64s,
    bos: bool,
    eos: bool,
    keep_empty: bool,
    ids: Int32s,
    framed: Int64s,
) -> int:
    size = kept = 0
    for sentence in range(len(offsets) - 1):
        start, stop = offsets[sentence], offsets[sentence + 1]
        end = frame(words, start, stop, bos, eos, ids, size)
        markers = 1 + (ids[end - 1] == EOS)
        if keep_empty or end - size > markers:
            kept += 1
            framed[kept] = size = end
    return kept


@inlined
def frame(
    words: Int32s, start: int, stop: int, bos: bool, eos: bool, ids: Int32s, size: int
) -> int:
    """Put words[start:stop] between markers at ids[size], and return where they end.

    A marker already written at either end counts; elsewhere it is unseen.
    """
    opened = start < stop and words[start] == BOS
    closed = start < stop and words[stop - 1] == EOS
    ids[size], inner = BOS if bos or opened else NO_CONTEXT, words[start + opened : stop - closed]
    placed = ids[size + 1 :]
    for i in range(len(inner)):
        placed[i] = UNSEEN if (inner[i] == BOS) | (inner[i] == EOS) else inner[i]
    placed[len(inner)] = EOS
    return size + 1 + len(inner) + (eos or closed)


def _look_up_each(
    texts: Iterable[Text], tokenizer: Tokenizer, columns: Mapping[str, int] | Numbering
) -> tuple[Int32s, Int64s]:
    """The columns of the texts' tokens, end to end, and where each text starts."""
    if isinstance(columns, Numbering):  # it takes words only in bulk
        distinct: dict[str, int] = defaultdict(count().__next__)
        places, starts = _look_up_each(texts, tokenizer, distinct)
        return columns.of_many(list(distinct))[places], starts
    offsets = [0]

    def tokens(text: Text) -> list[str]:
        found = tokenizer.tokens(text)
        offsets.append(offsets[-1] + len(found))
        return found

    words = np.fromiter(map(columns.__getitem__, chain.from_iterable(map(tokens, texts))), np.int32)
    return words, np.array(offsets, np.int64)


class _PieceCache:
    """The pieces met so far, and the columns of their tokens.

    Without it, training on 100 MB of lines takes 2.3 times as long, and so does `score_many`. Its
    second table, which numbers the tokens of new pieces, saves 13% of training on raw prose.

    Threads share one. While one thread tokenises its new pieces, which needs the GIL, the next
    numbers its own, which does not.
    """

    def __init__(self, tokenizer: Tokenizer, columns: Mapping[str, int] | Numbering) -> None:
        self._columns = columns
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
        """What `_look_up_each` gives for the lines."""
        with self._numbering:
            numbers, new = self._pieces.number(lines)
            self._unlearned.append(new)
        with self._learning:
            while self._unlearned:
                # If this fails the pieces stay in the queue, so other threads fail too.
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
        numbers, new = self._tokens.number(self._shapes.tokenise(pieces))
        self._token_codes.frombytes(self._columns_of(self._shapes.tokens(new)).tobytes())
        found = np.asarray(self._token_codes)[numbers + 1]
        ends = np.flatnonzero(numbers == END)
        codes, sizes = found[ends - 1], np.diff(ends, prepend=-1) - 1
        is_other = sizes != 1
        codes[is_other] = _SEVERAL - (len(self._bounds) - 1) - np.arange(is_other.sum())
        self._codes.frombytes(codes.tobytes())
        self._bounds.frombytes((sizes[is_other].cumsum() + len(self._words)).tobytes())
        self._words.frombytes(found[is_other.repeat(sizes + 1) & (numbers != END)].tobytes())

    def _columns_of(self, tokens: list[str]) -> Int32s:
        if isinstance(self._columns, Columns | Numbering):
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
        if code <= _SEVERAL:
            size += bounds[_SEVERAL - code + 1] - bounds[_SEVERAL - code]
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
            i = bounds[_SEVERAL - code]
            while i < bounds[_SEVERAL - code + 1]:
                words[size] = tokens[i]
                size, i = size + 1, i + 1


# Tokenising many pieces by tokenising their few shapes.
#
# No rule cuts inside a run of ASCII letters or digits, and few care how one is spelled. A piece's
# *shape* has a stand-in for each run, so `"Hello,` and `"Goodbye,` are both `"Xx,`. The shape is
# tokenised once, and each piece's own runs are put back into the result. Without this, training on
# 100 MB of raw prose takes 2.2 times as long.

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
    """Numbers shapes from 1 as it meets them; 0 is for a piece that normalising left empty."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        # A shape keeps all signs of spacing. `tokens` removes them once the spelling is known.
        self._kind, self._tokenizer, self._numbers = tokenizer.kind, tokenizer.learner, Pieces()
        self._tokenised, self._bounds = array("B", b"\n"), array("q", [0, 1])

    @property
    def nbytes(self) -> int:
        return self._numbers.nbytes + len(self._tokenised)

    def tokenise(self, pieces: bytes) -> bytes:
        """Turn each line, which is one piece, into its tokens with spaces between them."""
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
        """Spell some of the tokens that `tokenise` gave, a line each, as the tokenizer does."""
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
            shaped[size] = _UPPER_X if text[start] < _LOWER_A else _LOWER_X
            shaped[size + 1] = _LOWER_X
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
