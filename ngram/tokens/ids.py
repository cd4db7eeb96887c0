"""From sentences to one flat array of token ids, tokenising each distinct piece only once.

In: blocks of sentences, and the column of each token. Out: an `IdStream`.
Order: an `Encoder` cuts the text into *pieces* at its spaces. `_PieceCache` knows the columns of
the pieces met before, and `Shapes` tokenises the new ones. `frame` then adds the markers.
"""

import re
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
from ngram.tokens.words import KEYWORD_NEIGHBOURS, KEYWORDS, bind_phrases

# Stands where <s> would, before words that do not begin a sentence.
NO_CONTEXT = -2
# Up to this many sentences are quicker to tokenise one by one.
_FEW = 8
# The cache starts afresh past this size: in text without spaces, nearly every piece is new.
CACHE_BYTES = 96 << 20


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
        words = self._look_up(block)
        offsets = np.zeros(np.count_nonzero(words == END) + 1, np.int64)
        ids = np.empty(len(words) + len(offsets), np.int32)
        kept = _frame_all(words, bool(bos), bool(eos), keep_empty, ids, offsets)
        return IdStream(ids[: offsets[kept]], offsets[: kept + 1])

    def _look_up(self, block: bytes | Sequence[Text]) -> Int32s:
        """The column of each token, with END after each sentence."""
        tokenizer, columns = self._tokenizer, self._columns
        if not isinstance(block, bytes):
            if not tokenizer.splits_at_spaces or len(block) <= _FEW or {*map(type, block)} != {str}:
                return _look_up_each(block, tokenizer, columns)
            texts = cast(Sequence[str], block)
            block = as_lines(map(str.replace, texts, repeat("\n"), repeat(" ")))
        elif not tokenizer.splits_at_spaces:
            return _look_up_each(sentences_in(block), tokenizer, columns)
        # Whether "<s>" is a marker depends on its whole line.
        if tokenizer.kind.reads_markers and b"<" in block and re.search(b"</?s>", block):
            return _look_up_each(from_lines(block), tokenizer, columns)
        if tokenizer.keeps_pieces and isinstance(columns, Columns | Numbering):
            return columns.of_pieces(block)
        if self._cache is None or self._cache.nbytes > CACHE_BYTES:
            self._cache = _PieceCache(tokenizer, columns)
        return self._cache.look_up(block if tokenizer.kind.is_verbatim else bind_phrases(block))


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
def _frame_all(
    words: Int32s, bos: bool, eos: bool, keep_empty: bool, ids: Int32s, offsets: Int64s
) -> int:
    start = size = kept = 0
    for stop in range(len(words)):
        if words[stop] == END:
            end = frame(words, start, stop, bos, eos, ids, size)
            start, markers = stop + 1, 1 + (ids[end - 1] == EOS)
            if keep_empty or end - size > markers:
                kept += 1
                offsets[kept] = size = end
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
) -> Int32s:
    if isinstance(columns, Numbering):  # it takes words only in bulk
        distinct: dict[str, int] = defaultdict(count().__next__)
        places = _look_up_each(texts, tokenizer, distinct)
        table = np.full(len(distinct) + 2, END, np.int32)  # table[END] is END
        table[: len(distinct)] = columns.of_many(list(distinct))
        return table[places]
    lines = (map(columns.__getitem__, tokenizer.tokens(text)) for text in texts)
    parts = chain.from_iterable(zip(lines, repeat([END])))
    return np.fromiter(chain.from_iterable(parts), np.int32)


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
        # Both tables are indexed by a number plus 2, since END is -2 and UNSEEN is -1.
        # Piece i has the columns _found[_bounds[i + 2] : _bounds[i + 3]].
        self._found, self._bounds = array("i", [END]), array("q", [0, 1, 1])
        self._token_columns = array("i", [END, UNSEEN])

    @property
    def nbytes(self) -> int:
        tables = self._pieces.nbytes + self._shapes.nbytes + self._tokens.nbytes
        return tables + 4 * len(self._found) + 8 * len(self._bounds)

    def look_up(self, lines: bytes) -> Int32s:
        with self._numbering:
            numbers, new = self._pieces.number(lines)
            self._unlearned.append(new)
        with self._learning:
            while self._unlearned:
                # If this fails the pieces stay in the queue, so other threads fail too.
                self._learn(self._unlearned[0])
                self._unlearned.popleft()
            words = np.empty(_expanded_size(numbers, np.asarray(self._bounds)), np.int32)
            _expand(numbers, np.asarray(self._found), np.asarray(self._bounds), words)
            return words

    def _learn(self, pieces: bytes) -> None:
        numbers, new = self._tokens.number(self._shapes.tokenise(pieces))
        tokens = self._shapes.tokens(new)
        if isinstance(self._columns, Columns | Numbering):
            self._token_columns.frombytes(self._columns.of_many(tokens).tobytes())
        else:
            self._token_columns.extend(map(self._columns.__getitem__, tokens))
        ends = np.flatnonzero(numbers == END)
        self._bounds.frombytes((ends - np.arange(len(ends)) + len(self._found)).tobytes())
        self._found.frombytes(
            np.asarray(self._token_columns)[numbers[numbers != END] + 2].tobytes()
        )


@lean_kernel
def _expanded_size(numbers: Int32s, bounds: Int64s) -> int:
    size = 0
    for number in numbers:
        size += bounds[at(number + 3)] - bounds[at(number + 2)]
    return size


@lean_kernel
def _expand(numbers: Int32s, found: Int32s, bounds: Int64s, words: Int32s) -> None:
    size = 0
    for i in range(len(numbers)):
        prefetch(found, bounds[at(ahead(numbers, i) + 2)])
        j, stop = bounds[at(numbers[i] + 2)], bounds[at(numbers[i] + 3)]
        while j < stop:
            words[at(size)] = found[at(j)]
            size, j = size + 1, j + 1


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
_KEYWORD_KEYS = np.array([int.from_bytes(run.encode()) for run in KEYWORDS])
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
        shapes = np.maximum(numbers[np.flatnonzero(numbers == END) - 1] + 1, 0)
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
    matches = 0
    for keyword in keywords:
        matches += keyword == key
    return matches > 0
