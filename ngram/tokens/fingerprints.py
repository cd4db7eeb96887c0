"""A 64-bit digest of a sentence, by which a model knows its training sentences without the text.

It is made from the tokens' spellings, not their columns, so it does not depend on the vocabulary.
Model files hold these digests: a change here is a change of format.
"""

from collections.abc import Collection, Iterable
from itertools import repeat

import numpy as np
from xxhash import xxh3_64_intdigest

from ngram.runtime.arrays import Int32s, Int64s, frozen
from ngram.runtime.jit import ahead, at, lean_kernel, prefetch
from ngram.runtime.parallel import chunks
from ngram.runtime.spill import GrowingArray, Spill
from ngram.tokens.vocabulary import EOS, MARKERS
from ngram.tokens.writing.quotes import DASHES, MARKS

# Writing a sample out may drop these, so sentences that differ only in them count as the same.
_IGNORED = MARKS | DASHES | {"<s>", "</s>"}


def token_hashes(tokens: Collection[str]) -> Int64s:
    spelled = map(str.encode, tokens, repeat("utf-8"), repeat("surrogatepass"))
    hashes = np.fromiter(map(xxh3_64_intdigest, spelled), np.uint64).view(np.int64)
    hashes[np.fromiter(map(_IGNORED.__contains__, tokens), np.bool_)] = 0
    return hashes


def fingerprint(tokens: list[str]) -> int:
    ids = np.array([*range(EOS + 1, EOS + 1 + len(tokens)), EOS], np.int32)
    return int(sentence_fingerprints(ids, token_hashes([*MARKERS, *tokens]))[0])


def distinct(fingerprints: Int64s) -> Int64s:
    ordered = np.sort(fingerprints)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def distinct_of_parts(parts: Iterable[Int64s], capacity: int | None) -> Int64s:
    """The same for fingerprints that come in parts, holding about `capacity` of them at most."""
    gathered = GrowingArray(np.int64, capacity)
    for part in parts:
        gathered.append(distinct(part))
    values = gathered.values()
    if capacity is None or isinstance(values, np.ndarray):
        return distinct(values[:])
    # Digests are spread evenly, so their top bits cut them into equal shares.
    bits, found = (len(values) // capacity).bit_length(), Spill(np.int64)
    for top in range(-1 << bits - 1, 1 << bits - 1):
        read = (values[part] for part in chunks(slice(0, len(values))))
        found.append(distinct(np.concatenate([part[part >> 64 - bits == top] for part in read])))
    return found.mapped()


def sentence_fingerprints(ids: Int32s, hashes: Int64s) -> Int64s:
    """One for each sentence of `ids`, which end in </s>."""
    prints = np.empty(np.count_nonzero(ids == EOS), np.int64)
    _digest(frozen(ids[:]), hashes, prints)
    return prints


@lean_kernel
def _digest(ids: Int32s, hashes: Int64s, prints: Int64s) -> None:
    digest = sentence = 0
    for i in range(len(ids)):
        prefetch(hashes, ahead(ids, i))
        if hashes[at(ids[i])]:
            digest = (digest ^ (digest >> 29) ^ hashes[at(ids[i])]) * 0x2545F4914F6CDD1D
        if ids[i] == EOS:
            prints[sentence], digest = digest, 0
            sentence += 1
