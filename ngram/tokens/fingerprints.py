"""A 64-bit digest of a sentence, by which a model knows its training sentences without the text.

It is made from the tokens' spellings, not their columns, so that models can be merged. A word that
was folded counts as <unk>: otherwise, trying each guess against the digests would reveal it.
Model files hold these digests: a change here is a change of format.
"""

from collections.abc import Collection, Iterable
from itertools import repeat
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from ngram.runtime.arrays import Flags, Int32s, Int64s, frozen
from ngram.runtime.jit import ahead, at, inlined, lean_kernel, prefetch, wide
from ngram.runtime.parallel import chunks
from ngram.runtime.spill import GrowingArray, Spill
from ngram.tokens.vocabulary import EOS, MARKERS, UNK, UNSEEN, Vocabulary
from ngram.tokens.writing.quotes import DASHES, MARKS

# Writing a sample out may drop these, so sentences that differ only in them count as the same.
_IGNORED = MARKS | DASHES | {"<s>", "</s>"}


class Fingerprints(NamedTuple):
    digests: Int64s
    """One for each distinct training sentence, sorted."""
    kept_words: tuple[Flags, ...] = ()
    """For each training run that folded words, which of the model's columns it kept."""
    reveals_folded: bool = False
    """True of those that version 0.2 made, from the words as they were before folding."""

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
