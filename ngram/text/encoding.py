"""Sentences as one flat array of ids."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from typing import NamedTuple, cast

import numpy as np

from ngram.arrays import Int32s, Int64s
from ngram.errors import NgramError
from ngram.jit import lean_kernel
from ngram.text.corpus import Corpus
from ngram.text.pieces import END, number_pieces
from ngram.text.tokenizer import Text, Tokenizer
from ngram.text.vocabulary import BOS, EOS, UNSEEN

# Stands where <s> would, before words that do not begin a sentence.
NO_CONTEXT = -2
# Sentences encoded together, and the fewest for which numbering their pieces pays.
BATCH = 1 << 15
_FEW = 8


class Stream(NamedTuple):
    """Sentence i is ids[offsets[i]:offsets[i + 1]]: BOS or NO_CONTEXT, words, and perhaps EOS."""

    ids: Int32s
    offsets: Int64s


def batches(corpus: Iterable[Text], tokenizer: Tokenizer) -> Iterator[list[Text]]:
    """Check what the user gave as a corpus, and cut it into batches of sentences."""
    if isinstance(corpus, str | bytes | os.PathLike) or not isinstance(corpus, Iterable):
        raise NgramError(
            f"expected a corpus, not {corpus!r:.60}: "
            "use ngram.read(path) for a file, or [text] for one sentence"
        )
    sentences: Iterator[Text]
    if isinstance(corpus, Corpus):
        lines = "lines" if tokenizer.name == "whitespace" else None
        sentences = corpus.sentences(auto="stanzas" if tokenizer.newlines else lines)
    elif isinstance(corpus, Sequence):
        sentences = iter(corpus)
    else:
        # A generator may refill one list for every sentence, so each is copied as it comes.
        sentences = (tuple(text) if isinstance(text, list) else text for text in corpus)
    return iter(lambda: list(islice(sentences, BATCH)), [])


def encode(
    sentences: Sequence[Text],
    tokenizer: Tokenizer,
    columns: Mapping[str, int],
    *,
    bos: bool = True,
    eos: bool = True,
    keep_empty: bool = True,
) -> Stream:
    """Tokenise sentences, look each token up in `columns`, and add the markers."""
    if tokenizer.splits_at_spaces and len(sentences) > _FEW and {*map(type, sentences)} == {str}:
        words, offsets = _look_up_by_piece(cast(Sequence[str], sentences), tokenizer, columns)
    else:
        words, offsets = _look_up(sentences, tokenizer, columns)
    ids = np.empty(len(words) + 2 * len(sentences), np.int32)
    framed = np.zeros_like(offsets)
    kept = _frame(words, offsets, bool(bos), bool(eos), keep_empty, ids, framed)
    return Stream(ids[: framed[kept]], framed[: kept + 1])


def _look_up(
    texts: Sequence[Text], tokenizer: Tokenizer, columns: Mapping[str, int]
) -> tuple[Int32s, Int64s]:
    offsets = [0]

    def tokens(text: Text) -> list[str]:
        found = tokenizer.tokens(text)
        offsets.append(offsets[-1] + len(found))
        return found

    words = np.fromiter(map(columns.__getitem__, chain.from_iterable(map(tokens, texts))), np.int32)
    return words, np.array(offsets, np.int64)


def _look_up_by_piece(
    sentences: Sequence[str], tokenizer: Tokenizer, columns: Mapping[str, int]
) -> tuple[Int32s, Int64s]:
    """The same as `_look_up`, tokenising each distinct piece once, and most not at all."""
    numbers, pieces = number_pieces(sentences)
    is_whole = tokenizer.are_whole(pieces)
    whole = tokenizer.cased(compress(pieces, is_whole.tolist()))
    whole_words = np.fromiter(map(columns.__getitem__, whole), np.int32)
    other_words, bounds = _look_up(list(compress(pieces, (~is_whole).tolist())), tokenizer, columns)
    spans = np.empty((len(pieces), 2), np.int32)
    spans[~is_whole] = np.column_stack([bounds[:-1], bounds[1:]])
    spans[is_whole] = np.arange(len(whole_words))[:, None] + [bounds[-1], bounds[-1] + 1]
    words = np.empty(_expanded_size(numbers, spans), np.int32)
    offsets = np.zeros(len(sentences) + 1, np.int64)
    _expand(numbers, np.concatenate([other_words, whole_words]), spans, words, offsets)
    return words, offsets


@lean_kernel
def _expanded_size(numbers: Int32s, spans: Int32s) -> int:
    size = 0
    for piece in numbers:
        size += 0 if piece == END else spans[piece, 1] - spans[piece, 0]
    return size


@lean_kernel
def _expand(numbers: Int32s, table: Int32s, spans: Int32s, words: Int32s, offsets: Int64s) -> None:
    """Replace each piece by its span of `table`."""
    size = sentences = 0
    for piece in numbers:
        if piece == END:
            sentences += 1
            offsets[sentences] = size
            continue
        i = spans[piece, 0]
        while i < spans[piece, 1]:
            words[size] = table[i]
            size, i = size + 1, i + 1


@lean_kernel
def _frame(
    words: Int32s,
    offsets: Int64s,
    bos: bool,
    eos: bool,
    keep_empty: bool,
    ids: Int32s,
    framed: Int64s,
) -> int:
    """Add the markers. One already written at either end counts; elsewhere it is unseen."""
    size = kept = 0
    for sentence in range(len(offsets) - 1):
        start, stop = offsets[sentence], offsets[sentence + 1]
        opened = start < stop and words[start] == BOS
        closed = start < stop and words[stop - 1] == EOS
        start, stop = start + opened, stop - closed
        if start == stop and not keep_empty:
            continue
        ids[size] = BOS if bos or opened else NO_CONTEXT
        size += 1
        for i in range(start, stop):
            ids[size] = UNSEEN if BOS <= words[i] <= EOS else words[i]
            size += 1
        if eos or closed:
            ids[size] = EOS
            size += 1
        kept += 1
        framed[kept] = size
    return kept
