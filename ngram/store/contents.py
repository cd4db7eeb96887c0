"""Everything a model is made of, and all that its file holds."""

from dataclasses import dataclass

import numpy as np

from ngram.errors import NgramError, option
from ngram.runtime.arrays import Int64s, Integers, frozen
from ngram.store.class_models import Ensemble
from ngram.store.counts import Counts
from ngram.store.tables import Smoothing, Tables
from ngram.tokens.fingerprints import fingerprint
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Contents:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    smoothing: Smoothing
    tables: Tables
    counts: Integers | None
    """None in a model that was imported, mixed or pruned."""
    fingerprints: Int64s | None
    """One for each distinct training sentence, sorted."""
    ensemble: Ensemble | None = None
    """The class models that `tables` is mixed with; None in a plain model."""

    def __post_init__(self) -> None:
        _freeze((self.tables, self.counts, self.fingerprints, self.ensemble))

    def counts_for(self, purpose: str) -> Integers:
        if self.counts is None:
            raise NgramError(
                f"{purpose} needs counts, which an imported, mixed or pruned model does not have; "
                "use a model trained on the text"
            )
        return self.counts

    def counted(self, purpose: str) -> Counts:
        return Counts.of(self.tables.trie, self.counts_for(purpose))

    def refuse_ensemble(self, purpose: str) -> None:
        if self.ensemble is not None:
            raise NgramError(
                f"{purpose} needs a single back-off model, and an ensemble mixes several; "
                f"train without {option('ensemble')}, or take its word model with model.smoothed()"
            )

    def is_copy(self, tokens: list[str]) -> bool:
        """Whether the tokens, quotes and brackets aside, were a sentence of the training text."""
        if self.fingerprints is None:
            raise NgramError(
                f"{option('novel')} and is_copy need the training sentences, which an imported "
                "model does not have; use a model trained on the text"
            )
        key = fingerprint(self.tokenizer.kind.plain(tokens))
        place = self.fingerprints.searchsorted(key)
        return bool(place < len(self.fingerprints) and self.fingerprints[place] == key)

    def __reduce__(self) -> tuple[object, ...]:
        # Unpickled arrays come back writable unless they pass through __post_init__.
        return Contents, tuple(vars(self).values())


def _freeze(part: object) -> None:
    if isinstance(part, np.ndarray):
        frozen(part)
    elif isinstance(part, tuple):
        for item in part:
            _freeze(item)
