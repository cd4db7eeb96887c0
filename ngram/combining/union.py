"""What several models have between them: their words and sentences."""

from collections.abc import Iterable, Sequence

import numpy as np

from ngram.runtime.arrays import Float64s, Int32s, Int64s, Integers
from ngram.tokens.fingerprints import distinct
from ngram.tokens.vocabulary import Vocabulary, choose_vocabulary


def join_vocabularies(
    vocabularies: Sequence[Sequence[str]], frequencies: Iterable[Integers | Float64s]
) -> tuple[Vocabulary, list[Int32s]]:
    """Order all the words by their summed frequencies. Also return each old column's new one."""
    numbers: dict[str, int] = {}
    numbered = [
        np.array([numbers.setdefault(word, len(numbers)) for word in vocabulary])
        for vocabulary in vocabularies
    ]
    sums = np.zeros(len(numbers))
    for places, frequency in zip(numbered, frequencies, strict=True):
        sums[places] += frequency
    ranks = np.unique(sums, return_inverse=True)[1]
    vocabulary, columns = choose_vocabulary(list(numbers), ranks, np.ones(len(sums), np.bool_))
    return vocabulary, [columns[places] for places in numbered]


def join_fingerprints(parts: Sequence[Int64s | None]) -> Int64s | None:
    known = [part for part in parts if part is not None]
    return distinct(np.concatenate(known)) if len(known) == len(parts) else None
