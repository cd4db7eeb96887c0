"""What several models have between them: their words and sentences."""

from collections.abc import Iterable, Sequence

import numpy as np

from ngram.errors import notify
from ngram.runtime.arrays import Float64s, Int32s, Integers
from ngram.tokens.fingerprints import Fingerprints, distinct, sentence_fingerprints, token_hashes
from ngram.tokens.kept import Batch, KeptSentences, keep
from ngram.tokens.tokenizer import Tokenizer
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


def join_fingerprints(
    parts: Sequence[Fingerprints | None], columns: Sequence[Int32s], width: int
) -> Fingerprints | None:
    """`columns` has, for each part, the new column of each of its words."""
    digests, kept_words, reveals_folded = [], {}, False
    for part, moved in zip(parts, columns, strict=True):
        if part is None:
            return None
        digests.append(part.digests)
        reveals_folded |= part.reveals_folded
        for old in part.kept_words:
            kept = np.zeros(width, np.bool_)
            kept[moved] = old
            kept_words[kept.tobytes()] = kept  # parts with the same words need only one
    return Fingerprints(
        distinct(np.concatenate(digests)), tuple(kept_words.values()), reveals_folded
    )


def join_sentences(
    parts: Sequence[KeptSentences | None],
    columns: Sequence[Int32s],
    weights: Sequence[float],
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
) -> KeptSentences | None:
    """Each part's counts are multiplied by its weight.

    If one part has no sentences then none are kept, or the model would write only like the others.
    """
    hashes, batches = token_hashes(tokenizer.kind.plain(list(vocabulary))), []
    for part, moved, weight in zip(parts, columns, weights, strict=True):
        if weight:
            if part is None:
                if any(each is not None for each in parts):
                    notify(
                        "One of the models keeps no sentences, so the result keeps none, and "
                        "its samples will read worse. Train that model again to mend this."
                    )
                return None
            ids, counts = moved[part.ids], np.ceil(part.counts * weight).astype(np.int64)
            batches.append(Batch.of(ids, sentence_fingerprints(ids, hashes), counts))
    return keep(batches, len(vocabulary)).kept
