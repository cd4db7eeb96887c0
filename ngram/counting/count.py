"""Counting on this machine: a corpus, or a list of phrases with their counts.

In: sentences and a `Job`. Out: a `CountedCorpus`.

`count_locally` first has `index_corpus` turn the text into ids: it numbers the tokens, chooses
the vocabulary, and replaces the numbers by its columns. If the ids fit in memory, `count_ngrams`
sorts them into a suffix array, which puts equal n-grams side by side, and the trie is read off
that. If they do not, they go through `counting/disk.py`. `count_listed`, at the end, builds the
trie from a list instead.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ngram.corpus.blocks import lazy_blocks
from ngram.corpus.reading import LazyBlock
from ngram.corpus.text import CountedBlock, Text, check_total
from ngram.counting.disk import count_by_shard
from ngram.counting.suffix_array import counting_sort, sort_suffixes
from ngram.errors import NgramError, option
from ngram.runtime.arrays import MAX_SIZE, Float64s, Int32s, Int64s, spans
from ngram.runtime.memory import Budget, return_freed_pages
from ngram.runtime.workspace import GrowingArray, Sliceable, Workspace, chunks, parallel_map
from ngram.store.building.from_text import Ranks, counts_from_ranks, counts_from_run
from ngram.store.building.levels import Level, stack, union
from ngram.store.trie import BOS_ENTRY, MAX_ORDER, Counts, Trie, index_type
from ngram.tokens.ids import Encoder
from ngram.tokens.kept import (
    MAX_TOKENS,
    Batch,
    Fingerprints,
    KeptSentences,
    RepeatFilter,
    distinct,
    distinct_within,
    keep,
    sentence_fingerprints,
    token_hashes,
)
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import (
    BOS,
    END,
    EOS,
    MARKERS,
    UNK,
    Numbering,
    Vocabulary,
    as_lines,
    choose_vocabulary,
)

# Sorting more tokens than this leaves tens of megabytes free, which are worth giving back.
_WORTH_TRIMMING = 1 << 22
# Phrases of a list are tokenised this many at a time.
_BATCH = 1 << 16


class WordLimits(NamedTuple):
    """Which words stay in the vocabulary. The others are *folded*: counted as <unk>."""

    min_count: int = 1
    allowed: Sequence[str] | None = None


@dataclass(frozen=True)
class Job:
    """What to count, and with what resources."""

    order: int
    tokenizer: Tokenizer
    limits: WordLimits
    budget: Budget
    progress: Callable[[str, float], object] = lambda stage, share: None
    distinct: bool = False
    keep_sentences: bool = False

    def report(self, stage: str, share: float) -> None:
        """`share` is of the counting, which is about half of training."""
        self.progress(stage, 0.2 + share / 2)


class CountedCorpus(NamedTuple):
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    counts: Counts
    fingerprints: Fingerprints | None
    sentences: KeptSentences | None
    space: Workspace = Workspace(1)
    """Where the counts are kept, and so where they are smoothed."""


def count_locally(corpus: Iterable[Text], job: Job) -> CountedCorpus:
    order, threads = job.order, job.budget.threads
    text = index_corpus(corpus, job, job.budget.tokens(order))
    tokenizer, vocabulary, ids, fingerprints, sentences, weights = text
    width = len(vocabulary)
    # Weights, and the wider counts that they lead to, take up to as much memory again.
    fitting = -(-job.budget.tokens(order, width) // (1 if weights is None else 2))

    def report(k: int) -> None:
        job.report(f"Counting {k}-grams", (k - 1) / order)

    if isinstance(ids, np.ndarray) and len(ids) <= fitting:
        space = Workspace(threads)
        weights = None if weights is None else weights[:]
        counts = count_ngrams(ids, width, order, threads, report, weights)
    else:
        space = Workspace(threads, job.budget.room(width))
        run = count_by_shard(ids, weights, width, order, fitting, space, job.report)
        parts = chunks(slice(0, len(ids)))
        tokens = len(ids) if weights is None else sum(int(weights[part].sum()) for part in parts)
        counts = counts_from_run(run, width, order, tokens, space)
    return CountedCorpus(tokenizer, vocabulary, counts, fingerprints, sentences, space)


class IndexedCorpus(NamedTuple):
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    ids: Sliceable
    """All the sentences end to end, each between <s> and </s>."""
    fingerprints: Fingerprints
    sentences: KeptSentences | None
    weights: Sliceable | None = None
    """How many times each of the ids counts, if the sentences came with counts."""


def index_corpus(corpus: Iterable[Text], job: Job, capacity: int | None) -> IndexedCorpus:
    text = number_tokens(lazy_blocks(corpus, job.tokenizer.auto_split), job, capacity)
    tokenizer, vocabulary, columns = settle_vocabulary(text.census, job.tokenizer, job.limits)
    hashes = token_hashes(tokenizer.kind.plain(text.census.words), is_folded=columns == UNK)
    digests = GrowingArray(np.int64, capacity)

    def finish(part: slice) -> Batch:
        batch = text.in_columns(part, columns, hashes)
        text.ids[part] = batch.ids
        return batch

    def finished() -> Iterator[Batch]:
        for batch in parallel_map(finish, text.parts, job.budget.threads):
            digests.append(distinct(batch.digests))
            if job.keep_sentences:
                yield batch

    kept = keep(finished()).kept
    prints = Fingerprints.of_training(distinct_within(digests.values(), capacity), vocabulary)
    sentences = kept if job.keep_sentences else None
    return IndexedCorpus(tokenizer, vocabulary, text.ids, prints, sentences, text.weights)


class Census(NamedTuple):
    """The distinct tokens of a text, and how often each came."""

    words: list[str]
    """The markers, then the words as they were numbered, which depends on the threads' timing."""
    counts: Int64s


class NumberedText(NamedTuple):
    census: Census
    ids: Sliceable
    """Each token's place in the census."""
    weights: Sliceable | None
    parts: list[slice]
    """Ranges of whole sentences."""

    def in_columns(self, part: slice, columns: Int32s, hashes: Int64s) -> Batch:
        """Some sentences, given the column and the hash of each word of the census."""
        ids = self.ids[part]
        counts = None if self.weights is None else self.weights[part][ids == EOS]
        return Batch.of(columns.take(ids), sentence_fingerprints(ids, hashes), counts)


def number_tokens(blocks: Iterable[LazyBlock], job: Job, capacity: int | None) -> NumberedText:
    """`capacity` is how many tokens, and how many sentences, may be held in memory."""
    numbers, counts = Numbering(), np.zeros(EOS + 1, np.int64)
    encoder, repeats = Encoder(job.tokenizer.learner, numbers), RepeatFilter(capacity)
    numbered, weighted = GrowingArray(np.int32, capacity), GrowingArray(np.int64, capacity)
    for ids, weights in parallel_map(partial(_encoded, encoder), blocks, job.budget.threads):
        if len(counts) < len(numbers):
            counts = np.append(counts, np.zeros(len(numbers), np.int64))
        if job.distinct:
            ids, weights = repeats.new_sentences(ids), None
        if weights is not None:
            check_total(counts.sum() + weights.sum(dtype=float))
            weighted.append(weights)
        np.add.at(counts, ids, 1 if weights is None else weights)
        numbered.append(ids)
        job.progress(f"Read {counts[EOS]:,} sentences", 0.1)
    census = Census(numbers.words(), counts[: len(numbers)])
    all_weights = weighted.values() if weighted.parts else None
    return NumberedText(census, numbered.values(), all_weights, numbered.parts)


def _encoded(encoder: Encoder, read: LazyBlock) -> tuple[Int32s, Int64s | None]:
    """The ids, and how often each counts. A marker in mid-sentence is counted as <unk>."""
    block, weights = read(), None
    ids, offsets = encoder.encode(block, keep_empty=isinstance(block, CountedBlock))
    if isinstance(block, CountedBlock):
        lengths = np.diff(offsets)
        has_words = lengths > 2
        weights = np.array(block.counts, np.int64).repeat(lengths * has_words)
        ids = ids if has_words.all() else ids[has_words.repeat(lengths)]
    return np.maximum(ids, UNK, out=ids), weights


def joined(parts: Sequence[Census]) -> tuple[Census, list[Int32s]]:
    """Add up the counts of equal words. Also return the new place of each part's words."""
    numbers = Numbering()
    places = [numbers.of_many(part.words) for part in parts]
    counts = np.zeros(len(numbers), np.int64)
    for part, place in zip(parts, places, strict=True):
        np.add.at(counts, place, part.counts)
    return Census(numbers.words(), counts), places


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
        # A listed word that the text lacks stays, unless the user asked for a minimum.
        unseen = Census(list(listed or ()), np.zeros(len(listed or ()), np.int64))
        (words, counts), (places, _) = joined([Census(words, counts), unseen])
    is_kept = counts >= (min_count if min_count > 1 else 0)
    if listed is not None:
        is_kept &= np.fromiter(map(listed.__contains__, words), np.bool_)
    vocabulary, columns = choose_vocabulary(words, counts, is_kept)
    vocabulary.limited = min_count > 1 or listed is not None
    return tokenizer, vocabulary, columns[places]


def count_ngrams(
    ids: Int32s,
    width: int,
    order: int,
    threads: int,
    on_order: Callable[[int], object] = lambda k: None,
    weights: Int64s | None = None,
) -> Counts:
    """Count the n-grams of `ids`, which are below `width`. The array is overwritten.

    `ids` are sentences end to end, each between <s> and </s>.
    An n-gram counts as many times as the weight of its first id.
    """
    if len(ids) > MAX_SIZE:
        raise NgramError(
            f"at most {MAX_SIZE:,} tokens can be counted in memory; "
            f"use less text, or train without {option('ensemble')}"
        )
    on_order(1)
    suffixes = sort_suffixes(ids, width, order, threads, preceding=weights is None)
    running = None
    if weights is not None:
        running = np.zeros(len(weights) + 1, np.int64)
        weights.take(suffixes.positions, out=running[1:], mode="clip")
        running.cumsum(out=running)
        suffixes = suffixes._replace(positions=ids.take(suffixes.positions - 1))
    # `positions` now holds the word before each suffix: the Burrows-Wheeler transform. A stable
    # sort of that gives, for each rank, the rank of the next position in the text.
    counting_sort(suffixes.positions, width, ids, threads)
    ranks = Ranks(suffixes.lcp, suffixes.lengths, following=ids)
    buckets, tasks = suffixes.buckets, suffixes.tasks()
    del suffixes
    if len(ids) > _WORTH_TRIMMING:
        return_freed_pages()
    return counts_from_ranks(ranks, buckets, tasks, order, threads, on_order, running)


def count_listed(
    listed: Iterable[tuple[str, int]], tokenizer: Tokenizer, threads: int
) -> tuple[Vocabulary, Counts, KeptSentences | None]:
    """Count (phrase, count) pairs. If no phrase has </s>, the commonest are kept as sentences."""
    words, ids, lengths, counts = _numbered(listed, tokenizer)
    has_ends = bool((ids[lengths.cumsum() - 1][lengths >= min(lengths.max(), 2)] == EOS).any())
    trie, entries = _trie_of_parts(ids, lengths, len(words), not has_ends, threads)
    values = _with_unlisted(trie, np.bincount(entries, counts, trie.size).astype(float))
    check_total(values.max())
    values[BOS_ENTRY] = 0  # it is never predicted
    word_counts = values[trie.level(1)].astype(np.int64)
    vocabulary, columns = choose_vocabulary(words, word_counts, word_counts > 0)
    trie, [moved] = union([trie], [columns], len(vocabulary), threads)
    in_order = np.bincount(moved, values).astype(index_type(int(values.sum())))
    kept = None if has_ends else _as_sentences(columns[ids], lengths, counts, vocabulary)
    return vocabulary, Counts.of(trie, in_order), kept


def _numbered(
    listed: Iterable[tuple[str, int]], tokenizer: Tokenizer
) -> tuple[list[str], Int32s, Int64s, Int64s]:
    """The words, the numbers of all the phrases' words end to end, and their lengths and counts."""
    pieces, numbers, rows = Numbering(), Numbering(), (row for row in listed if row[1])
    parts, tallies = [np.empty(0, np.int32)], list[int]()
    while batch := list(islice(rows, _BATCH)):
        lines = as_lines(text.replace("\n", " ") for text, _ in batch)
        if not tokenizer.kind.is_verbatim:
            lines = lines.replace("\N{NO-BREAK SPACE}".encode(), b" ")
        parts.append(pieces.of_pieces(lines))
        tallies += (count for _, count in batch)
    found, kind = np.concatenate(parts), tokenizer.kind
    # Google's web n-grams, and so Norvig's, have the markers in capitals.
    spelled = [
        w.lower() if w.lower() in MARKERS else kind.normalise(w) or w for w in pieces.words()
    ]
    ids = numbers.of_many(kind.resolved(spelled))[found[found != END]]
    lengths = np.diff(np.flatnonzero(found == END), prepend=-1) - 1
    # Some toolkits pad with several markers, or count across the ends of sentences.
    phrases = np.arange(len(lengths)).repeat(lengths)
    is_inner = phrases[1:] == phrases[:-1]
    is_kept = lengths > 0
    is_kept[phrases[1:][is_inner & ((ids[1:] == BOS) | (ids[:-1] == EOS))]] = False
    ids, lengths = ids[is_kept[phrases]], lengths[is_kept]
    if not (ids > EOS).any():
        raise NgramError("there is nothing to count; give at least one word with a count above 0")
    if lengths.max() > MAX_ORDER:
        raise NgramError(
            f"a phrase has {lengths.max():,} words, but the highest order is {MAX_ORDER}; "
            f"if these are sentences, train on them with {option('counts')}"
        )
    return numbers.words(), ids, lengths, np.array(tallies, np.int64)[is_kept]


def _trie_of_parts(
    ids: Int32s, lengths: Int64s, width: int, add_ends: bool, threads: int
) -> tuple[Trie, Int64s]:
    """The trie of every part of every phrase, and each phrase's entry in it.

    With `add_ends`, any context that a word can follow can also be followed by </s>.
    """
    stops = lengths.cumsum()
    firsts, remaining = stops - lengths, stops.repeat(lengths) - np.arange(len(ids))
    # For each position, the place in the latest level of the n-gram that starts there.
    places, levels = ids.astype(np.int64), [Level.of_words(width)]
    for k in range(2, lengths.max() + 1):
        starts = np.flatnonzero(remaining >= k)
        keys = places[starts] * width + ids[starts + k - 1]
        ends = np.unique(places[starts]) * width + EOS if add_ends else keys[:0]
        keys, found = np.unique(np.append(keys, ends), return_inverse=True)
        places[starts] = found[: len(starts)]
        rows = (keys // width).searchsorted(np.arange(len(levels[-1]) + 1))
        levels.append(Level(rows, (keys % width).astype(np.int32)))
    trie = stack(levels, threads)
    return trie, np.cumsum([0, 1, *map(len, levels)])[lengths] + places[firsts]


def _with_unlisted(trie: Trie, counts: Float64s) -> Float64s:
    """Give each unlisted part of a phrase the least count that it can have had.

    That is the sum over the n-grams that begin with it, or over those that end with it.
    """
    for k in range(trie.order, 1, -1):
        longer, shorter = trie.level(k), trie.level(k - 1)
        sides = trie.parents(k), trie.links_of(longer)
        sums = [np.bincount(side, counts[longer], shorter.stop)[shorter] for side in sides]
        counts[shorter] = np.where(counts[shorter], counts[shorter], np.maximum(*sums))
    return counts


def _as_sentences(
    ids: Int32s, lengths: Int64s, counts: Int64s, vocabulary: Vocabulary
) -> KeptSentences:
    starts = lengths.cumsum() - lengths
    best = np.argsort(-counts, kind="stable")
    best = best[np.minimum.reduceat(ids, starts)[best] > EOS]
    best = best[(lengths[best] + 2).cumsum() < MAX_TOKENS]
    ids, stops = ids[spans(starts[best], lengths[best])], lengths[best].cumsum()
    bounds = np.column_stack([stops - lengths[best], stops]).ravel()
    ids = np.insert(ids, bounds, np.tile([BOS, EOS], len(best)))
    digests = sentence_fingerprints(ids, token_hashes(vocabulary))
    return keep([Batch.of(ids, digests, counts[best])]).kept
