"""From a training corpus to a vocabulary and token ids.

In: a corpus and a tokenizer. Out: an `IndexedCorpus`.
Order: `index_corpus` runs the steps. `take_census` numbers and counts the tokens,
`settle_vocabulary` chooses and sorts the words, and the numbers are then replaced by their columns.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ngram.corpus.blocks import lazy_blocks
from ngram.corpus.reading import Block, LazyBlock
from ngram.corpus.text import CountedBlock, Text, check_total
from ngram.errors import NgramError
from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.jit import ahead, at, lean_kernel, prefetch
from ngram.runtime.workspace import GrowingArray, Sliceable, Spill, parallel_map, release_pages
from ngram.tokens.ids import Encoder
from ngram.tokens.kept import (
    Batch,
    Fingerprints,
    Keeper,
    KeptSentences,
    distinct_of_parts,
    sentence_fingerprints,
    token_hashes,
)
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, UNK, Numbering, Vocabulary, choose_vocabulary


class RepeatFilter:
    """Drops repeated sentences, by 64-bit hashes. It holds about `capacity` hashes in memory."""

    def __init__(self, capacity: int | None) -> None:
        self._capacity = capacity
        self._random = np.random.default_rng(0)
        self._token_hashes: Int64s = np.empty(0, np.int64)
        # Sorted runs of digests. Each of those in memory is at least twice as long as the next.
        self._in_memory: list[Int64s] = []
        self._on_disk: list[Int64s] = []

    def new_sentences(self, ids: Int32s) -> Int32s:
        """Return those of the sentences, each ending in </s>, that come for the first time."""
        ids = np.maximum(ids, UNK)  # a marker in mid-sentence is counted as <unk>
        if (lacking := int(ids.max(initial=EOS)) + 1 - len(self._token_hashes)) > 0:
            more = self._random.integers(1, 1 << 63, lacking)
            self._token_hashes = np.append(self._token_hashes, more)
        digests = sentence_fingerprints(ids, self._token_hashes)
        unseen, sentences = np.unique(digests, return_index=True)
        for run in (*self._in_memory, *self._on_disk):
            is_unseen = run.take(run.searchsorted(unseen), mode="clip") != unseen
            unseen, sentences = unseen[is_unseen], sentences[is_unseen]
            release_pages(run)
        if len(unseen):
            self._remember(unseen)
        is_new = np.zeros(len(digests), np.bool_)
        is_new[sentences] = True
        return ids[is_new.repeat(np.diff(np.flatnonzero(ids == EOS), prepend=-1))]

    def _remember(self, run: Int64s) -> None:
        while self._in_memory and len(self._in_memory[-1]) < 2 * len(run):
            run = np.sort(np.append(self._in_memory.pop(), run), kind="stable")
        if self._capacity is not None and 4 * len(run) > self._capacity:
            spill = Spill(np.int64)
            spill.append(run)
            self._on_disk.append(spill.mapped())
        else:
            self._in_memory.append(run)


class Census(NamedTuple):
    """The distinct tokens of a text, and how often each came."""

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
    """Number and count the tokens.

    For each block in order, `on_ids` gets the tokens' numbers, how many times each token counts
    (None for once), and the number of sentences so far.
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


class IndexedCorpus(NamedTuple):
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    ids: Sliceable
    """All the sentences end to end, each between <s> and </s>."""
    fingerprints: Fingerprints
    sentences: KeptSentences | None
    weights: Sliceable | None = None
    """How many times each of the ids counts, if the sentences came with counts."""


def index_corpus(
    corpus: Iterable[Text],
    tokenizer: Tokenizer,
    limits: WordLimits,
    threads: int,
    on_sentences: Callable[[int], object] = lambda sentences: None,
    capacity: int | None = None,
    distinct: bool = False,
    keep_sentences: bool = False,
) -> IndexedCorpus:
    """`capacity` is how many tokens, and how many sentences, may be held in memory."""
    numbered, weighted = GrowingArray(np.int32, capacity), GrowingArray(np.int64, capacity)

    def keep(ids: Int32s, weights: Int64s | None, sentences: int) -> None:
        numbered.append(ids)
        if weights is not None:
            weighted.append(weights)
        on_sentences(sentences)

    repeats = RepeatFilter(capacity) if distinct else None
    blocks = lazy_blocks(corpus, tokenizer.auto_split)
    census = take_census(blocks, tokenizer, threads, keep, repeats)
    tokenizer, vocabulary, columns = settle_vocabulary(census, tokenizer, limits)
    hashes = token_hashes(tokenizer.kind.plain(census.words), is_folded=columns == UNK)
    ids, keeper = numbered.values(), Keeper(len(vocabulary))
    weights = weighted.values() if weighted.parts else None

    def finish(part: slice) -> tuple[Int64s, Batch | None]:
        numbers = ids[part]
        fingerprints = sentence_fingerprints(numbers, hashes)
        ids[part] = numbers = columns.take(numbers)
        if not keep_sentences:
            return fingerprints, None
        counts = None if weights is None else weights[part][numbers == EOS]
        return fingerprints, keeper.candidates(Batch.of(numbers, fingerprints, counts))

    def finished() -> Iterator[Int64s]:
        for fingerprints, batch in parallel_map(finish, numbered.parts, threads):
            if batch is not None:
                keeper.add(batch)
            yield fingerprints

    digests = Fingerprints.of_training(distinct_of_parts(finished(), capacity), vocabulary)
    sentences = keeper.chosen().kept if keep_sentences else None
    return IndexedCorpus(tokenizer, vocabulary, ids, digests, sentences, weights)
