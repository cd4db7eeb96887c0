"""What several models have between them: their words, spacing and sentences."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace

import numpy as np

from ngram.errors import NgramError, option
from ngram.runtime.arrays import Float64s, Int32s, Int64s, Integers
from ngram.tokens.fingerprints import distinct
from ngram.tokens.spacing import Votes, tally_spacing
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary, choose_vocabulary


def join_vocabularies(
    vocabularies: Sequence[Vocabulary], frequencies: Iterable[Integers | Float64s]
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


def join_tokenizers(tokenizers: Sequence[Tokenizer], verb: str) -> Tokenizer:
    """The tokenizer that they all are, with the spacing that they have learned together."""
    for name in (field.name for field in fields(Tokenizer) if field.name != "spacing"):
        values = list(dict.fromkeys(getattr(tokenizer, name) for tokenizer in tokenizers))
        if len(values) > 1:
            setting = "tokenizer" if name == "name" else name
            raise NgramError(
                f"cannot {verb} models that split text differently ({option(setting)} is "
                f"{values[0]!r:.30} in one and {values[1]!r:.30} in another); "
                "train or load them with the same options"
            )
    votes = Votes()
    for tokenizer in tokenizers:
        for symbol, left, right in tokenizer.spacing:
            votes.update({(symbol, "left"): left, (symbol, "right"): right})
    return replace(tokenizers[0], spacing=tally_spacing(votes))


def join_fingerprints(parts: Sequence[Int64s | None]) -> Int64s | None:
    known = [part for part in parts if part is not None]
    return distinct(np.concatenate(known)) if len(known) == len(parts) else None
