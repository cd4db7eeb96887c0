"""A 64-bit digest of a sentence, by which a model knows its training sentences without the text.

It is made from the tokens' spellings, not their columns, so it does not depend on the vocabulary.
Model files hold these digests: a change here is a change of format.
"""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest

from ngram.arrays import Int64s
from ngram.jit import kernel
from ngram.text.encoding import Stream
from ngram.text.quotes import DASHES, MARKS

# Writing a sample out may drop these, so sentences that differ only in them count as the same.
_IGNORED = MARKS | DASHES | {"<s>", "</s>"}


def token_hashes(tokens: Iterable[str]) -> Int64s:
    hashes = (
        0 if token in _IGNORED else xxh3_64_intdigest(token.encode("utf-8", "surrogatepass"))
        for token in tokens
    )
    return np.fromiter(hashes, np.uint64).view(np.int64)


def fingerprint(tokens: list[str]) -> int:
    stream = Stream(np.arange(len(tokens), dtype=np.int32), np.array([0, len(tokens)], np.int64))
    return int(sentence_fingerprints(stream, token_hashes(tokens))[0])


def distinct(fingerprints: Int64s) -> Int64s:
    ordered = np.sort(fingerprints)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


@kernel
def sentence_fingerprints(stream: Stream, hashes: Int64s) -> Int64s:
    prints = np.empty(len(stream.offsets) - 1, np.int64)
    for sentence in range(len(prints)):
        digest = 0
        for i in range(stream.offsets[sentence], stream.offsets[sentence + 1]):
            if hashes[stream.ids[i]]:
                digest = (digest ^ (digest >> 29) ^ hashes[stream.ids[i]]) * 0x2545F4914F6CDD1D
        prints[sentence] = digest
    return prints
