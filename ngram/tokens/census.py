"""Which words a training text has and how often, found while its tokens are given numbers."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ngram.corpus.reading import Block, LazyBlock
from ngram.corpus.text import CountedBlock, check_total
from ngram.errors import NgramError
from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.jit import ahead, at, lean_kernel, prefetch
from ngram.runtime.parallel import parallel_map
from ngram.tokens.ids import Encoder
from ngram.tokens.repeats import RepeatFilter
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, UNK, Numbering, Vocabulary, choose_vocabulary


class Census(NamedTuple):
    words: list[str]
    """The markers, then the words as they were numbered, which depends on the threads' timing."""
    counts: Int64s


class WordLimits(NamedTuple):
    """Which words stay in the vocabulary. The others are *folded*: counted as <unk>."""

    min_count: int = 1
    allowed: Sequence[str] | None = None


def take_census(
    blocks: Iterable[LazyBlock],
    tokenizer: Tokenizer,
    threads: int,
    on_ids: Callable[[Int32s, Int64s | None, int], object],
    repeats: RepeatFilter | None = None,
) -> Census:
    """`on_ids` gets the numbers of each block's tokens, in order, and the sentences so far.

    Between those it gets the tokens' *weights*, if there are any: how many times each counts.
    """
    numbers, counts = Numbering(), np.zeros(EOS + 1, np.int64)
    encoder = Encoder(tokenizer.learner, numbers)
    for ids, weights in parallel_map(lambda block: _encoded(encoder, block()), blocks, threads):
        if len(counts) < len(numbers):
            counts = np.append(counts, np.zeros(len(numbers), np.int64))
        if repeats:
            ids, weights = repeats.new_sentences(ids), None
        if weights is None:
            _count_words(ids, counts)
        else:
            check_total(counts.sum() + weights.sum(dtype=float))
            np.add.at(counts, ids, weights)
        on_ids(ids, weights, int(counts[EOS]))
    return Census(numbers.words(), counts[: len(numbers)])


def _encoded(encoder: Encoder, block: Block) -> tuple[Int32s, Int64s | None]:
    if not isinstance(block, CountedBlock):
        return encoder.encode(block, keep_empty=False).ids, None
    ids, offsets = encoder.encode(block)
    lengths = np.diff(offsets)
    has_words = lengths > 2
    weights = np.array(block.counts, np.int64).repeat(lengths * has_words)
    return np.maximum(ids if has_words.all() else ids[has_words.repeat(lengths)], UNK), weights


def joined(parts: Sequence[Census]) -> Census:
    numbers = Numbering()
    places = [numbers.of_many(part.words) for part in parts]
    counts = np.zeros(len(numbers), np.int64)
    for part, place in zip(parts, places, strict=True):
        counts[place] += part.counts
    check_total(counts.sum())
    return Census(numbers.words(), counts)


def settle_vocabulary(
    census: Census, tokenizer: Tokenizer, limits: WordLimits
) -> tuple[Tokenizer, Vocabulary, Int32s]:
    """Return the model's tokenizer, its vocabulary, and the column of each word of the census."""
    if not census.counts[EOS]:
        raise NgramError("there is nothing to train on; give text with at least one word")
    min_count, allowed = limits
    listed = None if allowed is None else dict.fromkeys(allowed)
    tokenizer = tokenizer.having_learned(
        *census, lambda word, count: count >= min_count and (listed is None or word in listed)
    )
    words, counts = tokenizer.kind.resolved(census.words), census.counts
    places: Int32s = np.arange(len(words), dtype=np.int32)
    if words != census.words or listed is not None:
        numbers = Numbering()
        places = numbers.of_many(words)
        # A listed word that the text lacks stays, unless the user asked for a minimum.
        numbers.of_many(list(listed or ()))
        words = numbers.words()
        counts = np.zeros(len(words), np.int64)
        np.add.at(counts, places, census.counts)
    is_kept = counts >= (min_count if min_count > 1 else 0)
    if listed is not None:
        is_kept &= np.fromiter(map(listed.__contains__, words), np.bool_)
    vocabulary, columns = choose_vocabulary(words, counts, is_kept)
    vocabulary.limited = min_count > 1 or listed is not None
    return tokenizer, vocabulary, columns[places]


@lean_kernel
def _count_words(ids: Int32s, counts: Int64s) -> None:
    """A marker in mid-sentence, which came as UNSEEN, becomes <unk>."""
    for i in range(len(ids)):
        prefetch(counts, ahead(ids, i))
        ids[i] = max(ids[i], UNK)
        counts[at(ids[i])] += 1
