"""What a model keeps of its training sentences: a hash of each, and many of them whole.

In: sentences of ids. Out: `Fingerprints`, which tell whether a sample copies the training text,
and `KeptSentences`, from which new sentences are made.

A fingerprint, or digest, is a 64-bit hash of the tokens' spellings. It does not use their columns,
so that models can be merged. A word that was folded counts as <unk>: otherwise, trying guesses
against the digests would reveal it. Model files hold the digests, so a change is a new format.

Of a large corpus, the sentences with the lowest digests are kept (bottom-k sampling). The choice
depends on no order, so threads, a cluster and a merge all arrive at the same sentences.
"""

import math
from collections.abc import Collection, Iterable
from itertools import repeat
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from ngram.runtime.arrays import Flags, Int32s, Int64s, frozen, spans
from ngram.runtime.jit import ahead, at, inlined, lean_kernel, prefetch, wide
from ngram.runtime.workspace import Sliceable, Spill, chunks, release_pages
from ngram.tokens.vocabulary import EOS, MARKERS, UNK, UNSEEN, Vocabulary, offsets_of
from ngram.tokens.writing.quotes import DASHES, MARKS

# How many tokens are kept, in about 4.5 MB. More would give no better samples, and be slower.
MAX_TOKENS = 2_000_000
# Anything longer is a document rather than a sentence.
LONGEST = 1_000
# Writing a sample out may drop these, so sentences that differ only in them count as the same.
_IGNORED = MARKS | DASHES | {"<s>", "</s>"}


class Fingerprints(NamedTuple):
    digests: Int64s
    """One for each distinct training sentence, sorted."""
    kept_words: tuple[Flags, ...] = ()
    """For each training run that folded words, which of the model's columns it kept."""
    reveals_folded: bool = False
    """Whether version 0.2 made them. It hashed the words as they were before folding."""

    @classmethod
    def of_training(cls, digests: Int64s, vocabulary: Vocabulary) -> "Fingerprints":
        return cls(digests, (np.ones(len(vocabulary), np.bool_),) if vocabulary.folded else ())

    def has(self, tokens: list[str], columns: Iterable[int]) -> bool:
        """`columns` are those of the tokens, and are read only if words were folded."""
        if self._has_digest_of(token_hashes(tokens)):
            return True
        ids = np.fromiter(columns if self.kept_words else (), np.int32)
        for kept in self.kept_words:
            is_folded = (ids == UNSEEN) | ~kept[ids]
            if is_folded.any() and self._has_digest_of(token_hashes(tokens, is_folded)):
                return True
        return False

    def _has_digest_of(self, hashes: Int64s) -> bool:
        digest = _digest_of_one(hashes)
        place = self.digests.searchsorted(digest)
        return bool(place < len(self.digests) and self.digests.item(place) == digest)


def token_hashes(tokens: Collection[str], is_folded: Flags | None = None) -> Int64s:
    spelled = map(str.encode, tokens, repeat("utf-8"), repeat("surrogatepass"))
    hashes = np.fromiter(map(xxh3_64_intdigest, spelled), np.uint64).view(np.int64)
    if is_folded is not None:
        hashes[is_folded] = _MARKER_HASHES[UNK]
    hashes[np.fromiter(map(_IGNORED.__contains__, tokens), np.bool_)] = 0
    return hashes


_MARKER_HASHES = token_hashes(MARKERS)


def distinct(fingerprints: Int64s) -> Int64s:
    ordered = np.sort(fingerprints)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def distinct_within(values: Sliceable, capacity: int | None) -> Int64s:
    """`distinct` for fingerprints that may be on disk, holding about `capacity` of them at most."""
    if capacity is None or isinstance(values, np.ndarray):
        return distinct(values[:])
    # Digests are spread evenly, so their top bits cut them into equal shares.
    bits, found = (len(values) // capacity).bit_length(), Spill(np.int64)
    for top in range(-(1 << (bits - 1)), 1 << (bits - 1)):
        read = (values[part] for part in chunks(slice(0, len(values))))
        found.append(distinct(np.concatenate([part[part >> (64 - bits) == top] for part in read])))
    return found.mapped()


def sentence_fingerprints(ids: Int32s, hashes: Int64s) -> Int64s:
    """One for each sentence of `ids`, which end in </s>."""
    prints = np.empty(np.count_nonzero(ids == EOS), np.int64)
    _digest(frozen(ids[:]), hashes, prints)
    return prints


def identities(ids: Int32s) -> Int64s:
    """A hash of each sentence's ids. Unlike a fingerprint, it does not ignore quotes."""
    hashes = np.random.PCG64(0).random_raw(ids.max(initial=EOS) + 1).view(np.int64) | 1
    return sentence_fingerprints(ids, hashes)


@inlined
def _extended(digest: int, token_hash: int) -> int:
    return (digest ^ (digest >> 29) ^ token_hash) * 0x2545F4914F6CDD1D if token_hash else digest


@lean_kernel
def _digest_of_one(hashes: Int64s) -> int:
    digest = wide(0)
    for token_hash in hashes:
        digest = _extended(digest, token_hash)
    return digest


@lean_kernel
def _digest(ids: Int32s, hashes: Int64s, prints: Int64s) -> None:
    digest = sentence = wide(0)
    for i in range(len(ids)):
        prefetch(hashes, ahead(ids, i))
        digest = _extended(digest, hashes[at(ids[i])])
        if ids[i] == EOS:
            prints[sentence], digest = digest, 0
            sentence += 1


class RepeatFilter:
    """Drops repeated sentences, by 64-bit hashes. It holds about `capacity` hashes in memory."""

    def __init__(self, capacity: int | None) -> None:
        self._capacity = capacity
        # Sorted runs of digests. Each of those in memory is at least twice as long as the next.
        self._in_memory: list[Int64s] = []
        self._on_disk: list[Int64s] = []

    def new_sentences(self, ids: Int32s) -> Int32s:
        """Return those of the sentences, each ending in </s>, that come for the first time."""
        digests = identities(ids)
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


class KeptSentences(NamedTuple):
    ids: Int32s
    """Distinct sentences end to end, each between <s> and </s>, in the order of their digests."""
    counts: Int64s
    """How often each came."""

    @property
    def is_sample(self) -> bool:
        """Whether the corpus may have had more."""
        return len(self.ids) >= MAX_TOKENS

    @property
    def offsets(self) -> Int64s:
        """Sentence i is ids[offsets[i]:offsets[i + 1]]."""
        return offsets_of(self.ids)


class Batch(NamedTuple):
    """Sentences to choose from, in the model's columns. They may repeat each other."""

    ids: Int32s
    lengths: Int64s
    digests: Int64s
    counts: Int64s

    @classmethod
    def of(cls, ids: Int32s, digests: Int64s, counts: Int64s | None = None) -> "Batch":
        counts = np.ones(len(digests), np.int64) if counts is None else counts
        return cls(ids, np.diff(offsets_of(ids)), digests, counts)

    @property
    def kept(self) -> KeptSentences:
        return KeptSentences(self.ids, self.counts)

    def take(self, sentences: Int64s) -> "Batch":
        lengths = self.lengths[sentences]
        ids = self.ids[spans(self.lengths.cumsum()[sentences] - lengths, lengths)]
        return Batch(ids, lengths, self.digests[sentences], self.counts[sentences])


def keep(batches: Iterable[Batch]) -> Batch:
    """Choose the sentences to keep, while holding at most about twice MAX_TOKENS."""
    held, highest = [Batch.of(np.empty(0, np.int32), np.empty(0, np.int64))], math.inf
    for batch in batches:
        may_stay = (batch.digests <= highest) & (batch.lengths <= LONGEST)
        held.append(batch.take(np.flatnonzero(may_stay)))
        if sum(len(each.ids) for each in held) > 2 * MAX_TOKENS:
            held = [_lowest(held)]
            highest = held[0].digests[-1] if held[0].kept.is_sample else highest
    return _lowest(held)


def _lowest(batches: list[Batch]) -> Batch:
    """The distinct sentences with the lowest digests, up to the one that passes MAX_TOKENS.

    That last one is kept so that a merge can tell that the set is full.
    """
    whole = Batch._make(map(np.concatenate, zip(*batches, strict=True)))
    _, firsts, groups = np.unique(identities(whole.ids), return_index=True, return_inverse=True)
    totals = np.zeros_like(whole.counts)
    np.add.at(totals, firsts[groups], whole.counts)
    order = firsts[whole.digests[firsts].argsort(kind="stable")]
    if (last := whole.lengths[order].cumsum().searchsorted(MAX_TOKENS)) < len(order):
        order = order[whole.digests[order] <= whole.digests[order[last]]]
    return whole._replace(counts=totals).take(order)
