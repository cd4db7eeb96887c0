"""Sentences as one flat array of ids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import NamedTuple, cast

import numpy as np

from ngram.corpus.blocks import blocks
from ngram.corpus.reading import sentences_in
from ngram.corpus.text import Text
from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.jit import at, inlined, lean_kernel
from ngram.tokens.piece_cache import PieceCache, look_up
from ngram.tokens.pieces import END, as_lines
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import BOS, EOS, UNSEEN, Columns, Numbering

# Stands where <s> would, before words that do not begin a sentence.
NO_CONTEXT = -2
# Up to this many sentences are tokenised one by one, which is then the quicker.
_FEW = 8
# The cache starts afresh past this size: in text without spaces, nearly every piece is new.
_CACHE_BYTES = 96 << 20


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
        self._cache = PieceCache(tokenizer, columns)

    def encode(
        self,
        block: bytes | Sequence[Text],
        *,
        bos: bool = True,
        eos: bool = True,
        keep_empty: bool = True,
    ) -> IdStream:
        return _framed(*self._look_up(block), bos, eos, keep_empty)

    def _look_up(self, block: bytes | Sequence[Text]) -> tuple[Int32s, Int64s]:
        by_piece = self._tokenizer.splits_at_spaces
        if isinstance(block, bytes):
            if by_piece:
                return self._look_up_by_piece(block)
            block = sentences_in(block)
        if by_piece and len(block) > _FEW and {*map(type, block)} == {str}:
            return self._look_up_by_piece(_one_a_line(cast(Sequence[str], block)))
        return look_up(block, self._tokenizer, self._columns)

    def _look_up_by_piece(self, lines: bytes) -> tuple[Int32s, Int64s]:
        if self._tokenizer.keeps_pieces and isinstance(self._columns, Columns | Numbering):
            numbers = self._columns.of_pieces(lines)
            offsets = np.zeros(np.count_nonzero(numbers == END) + 1, np.int64)
            _drop_line_ends(numbers, offsets)
            return numbers[: offsets[-1]], offsets
        if self._cache.nbytes > _CACHE_BYTES:
            self._cache = PieceCache(self._tokenizer, self._columns)
        return self._cache.look_up(self._tokenizer.prepared(lines))


def _one_a_line(sentences: Sequence[str]) -> bytes:
    return as_lines(map(str.replace, sentences, repeat("\n"), repeat(" ")))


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
    if len(sentences) <= _FEW:  # an encoder would take longer to make than to use
        words, offsets = look_up(sentences, tokenizer, columns)
        return _framed(words, offsets, **framing)
    return Encoder(tokenizer, columns).encode(sentences, **framing)


def _framed(
    words: Int32s, offsets: Int64s, bos: bool = True, eos: bool = True, keep_empty: bool = True
) -> IdStream:
    ids = np.empty(len(words) + 2 * len(offsets), np.int32)
    framed = np.zeros(len(offsets), np.int64)
    kept = _frame_all(words, offsets, bool(bos), bool(eos), keep_empty, ids, framed)
    return IdStream(ids[: framed[kept]], framed[: kept + 1])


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
