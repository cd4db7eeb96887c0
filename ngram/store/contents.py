"""Everything a model is made of, and all that its file holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ngram.errors import NgramError, option
from ngram.io.watch import FileWatch
from ngram.runtime.arrays import Integers, frozen
from ngram.store.class_models import Ensemble
from ngram.store.counts import Counts
from ngram.store.tables import Smoothing, Tables
from ngram.tokens.fingerprints import Fingerprints
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary

_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Contents:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    smoothing: Smoothing
    tables: Tables
    counts: Integers | None
    """None in a model that was imported, mixed or pruned."""
    fingerprints: Fingerprints | None
    """None if the training sentences are not known."""
    ensemble: Ensemble | None = None
    """The class models that `tables` is mixed with; None in a plain model."""
    watch: FileWatch | None = None
    """Set if any of the arrays are mapped from a user's file. See `check_file`."""
    listed_bos: float = -np.inf
    """The log-probability that an ARPA file gave <s>. Only KenLM's interface scores it."""

    def __post_init__(self) -> None:
        _freeze((self.tables, self.counts, self.fingerprints, self.ensemble))

    def check_file(self) -> None:
        """Call this before reading the arrays. It raises if their file has been written over."""
        if self.watch is not None:
            self.watch.check()

    def checking_file(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """Yield the items, with a `check_file` before each, since a pipe may bring them slowly."""
        for item in items:
            self.check_file()
            yield item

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
                f"{option('novel')} and is_copy need digests of the training sentences, which "
                "this model does not have, as an imported one never does; train on the text"
            )
        columns = map(self.vocabulary.columns.__getitem__, tokens)
        return self.fingerprints.has(self.tokenizer.kind.plain(tokens), columns)

    def __reduce__(self) -> tuple[object, ...]:
        self.check_file()
        # Unpickled arrays come back writable unless they pass through __post_init__.
        return Contents, tuple((vars(self) | {"watch": None}).values())


def _freeze(part: object) -> None:
    if isinstance(part, np.ndarray):
        frozen(part)
    elif isinstance(part, tuple):
        for item in part:
            _freeze(item)
