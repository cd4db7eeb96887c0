"""What a model keeps of its training sentences: a hash of each, and many of them whole.

In: sentences of ids. Out: `Fingerprints`, which tell whether a sample copies the training text,
and `KeptSentences`, from which new sentences are made.

A fingerprint, or digest, is a 64-bit hash of the tokens' spellings. It does not use their columns,
so that models can be merged. A word that was folded counts as <unk>: otherwise, trying guesses
against the digests would reveal it. Model files hold the digests, so a change is a new format.

Of a large corpus, the sentences with the lowest digests are kept (bottom-k sampling). The choice
depends on no order, so threads, a cluster and a merge all arrive at the same sentences.
"""

from collections.abc import Collection, Iterable
from itertools import repeat
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from ngram.runtime.arrays import Flags, Int32s, Int64s, frozen, spans
from ngram.runtime.jit import ahead, at, inlined, lean_kernel, prefetch, wide
from ngram.runtime.workspace import GrowingArray, Spill, chunks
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


def distinct_of_parts(parts: Iterable[Int64s], capacity: int | None) -> Int64s:
    """`distinct` for fingerprints that come in parts, holding about `capacity` of them at most."""
    gathered = GrowingArray(np.int64, capacity)
    for part in parts:
        gathered.append(distinct(part))
    values = gathered.values()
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

    def where(self, is_taken: Flags) -> "Batch":
        ids = self.ids[is_taken.repeat(self.lengths)]
        return Batch(ids, *(column[is_taken] for column in self[1:]))


class Keeper:
    """Chooses the sentences to keep, while holding at most about twice MAX_TOKENS."""

    def __init__(self, width: int) -> None:
        # A digest ignores quotes, so a second hash, of every column, tells sentences apart.
        self._hashes = np.random.PCG64(0).random_raw(width).view(np.int64) | 1
        self._batches = [Batch.of(np.empty(0, np.int32), np.empty(0, np.int64))]
        self._highest = np.iinfo(np.int64).max

    def candidates(self, batch: Batch) -> Batch:
        """The sentences that may yet be kept. Threads may call this while another one adds."""
        return batch.where((batch.digests <= self._highest) & (batch.lengths <= LONGEST))

    def add(self, batch: Batch) -> None:
        """Take a batch that `candidates` or `chosen` gave."""
        self._batches.append(batch)
        if sum(len(each.ids) for each in self._batches) > 2 * MAX_TOKENS:
            self._batches = [self.chosen()]

    def chosen(self) -> Batch:
        """The distinct sentences with the lowest digests, up to the one that passes MAX_TOKENS.

        That last one is kept so that a merge can tell that the set is full.
        """
        ids, lengths, digests, counts = map(np.concatenate, zip(*self._batches, strict=True))
        identities = sentence_fingerprints(ids, self._hashes)
        _, firsts, groups = np.unique(identities, return_index=True, return_inverse=True)
        totals = np.zeros(len(firsts), np.int64)
        np.add.at(totals, groups, counts)
        order = digests[firsts].argsort(kind="stable")
        if (last := lengths[firsts[order]].cumsum().searchsorted(MAX_TOKENS)) < len(order):
            self._highest = digests[firsts[order[last]]]
        order = order[digests[firsts[order]] <= self._highest]
        taken = firsts[order]
        places = spans((lengths.cumsum() - lengths)[taken], lengths[taken])
        return Batch(ids[places], lengths[taken], digests[taken], totals[order])


def keep(batches: Iterable[Batch], width: int) -> Batch:
    keeper = Keeper(width)
    for batch in batches:
        keeper.add(keeper.candidates(batch))
    return keeper.chosen()
