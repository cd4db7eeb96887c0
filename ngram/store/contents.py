"""Everything a model is made of, and all that its file holds."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from ngram.errors import NgramError, option
from ngram.io.large_files import FileWatch
from ngram.runtime.arrays import Integers, frozen
from ngram.store.class_models import Ensemble
from ngram.store.packed.compacting import unpacked_counts, unpacked_tables, unpacked_trie
from ngram.store.packed.trie import PackedTables
from ngram.store.tables import CUT_OFF, AnyTables, Smoothing, Tables
from ngram.store.trie import Column, Counts
from ngram.tokens.kept import Fingerprints, KeptSentences
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import EOS, Vocabulary

_Item = TypeVar("_Item")
# Unpacking this many n-grams and smoothing them again takes about 150 MB.
MOST_UNPACKED = 4_000_000


@dataclass(frozen=True, eq=False)
class Contents:
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    smoothing: Smoothing
    tables: AnyTables
    counts: Column | None
    """None in a model that was imported, mixed or pruned."""
    fingerprints: Fingerprints | None
    """None if the training sentences are not known."""
    sentences: KeptSentences | None = None
    """None in a model that was imported or pruned, or was asked to keep none."""
    ensemble: Ensemble | None = None
    """The class models that `tables` is mixed with; None in a plain model."""
    watch: FileWatch | None = None
    """Set if any of the arrays are mapped from a user's file. See `check_file`."""
    listed_bos: float = -np.inf
    """The log-probability that an ARPA file gave <s>. Only KenLM's interface scores it."""
    trained_on: tuple[int, int] | None = None
    """What `corpus_size` was, in a model that has given up its counts."""
    blocklist: tuple[str, ...] = ()
    """The words and phrases that are never written."""

    def __post_init__(self) -> None:
        _freeze((self.tables, self.counts, self.fingerprints, self.sentences, self.ensemble))

    def check_file(self) -> None:
        """Call this before reading the arrays. It raises if their file has been written over."""
        if self.watch is not None:
            self.watch.check()

    def checking_file(self, items: Iterable[_Item]) -> Iterator[_Item]:
        """Yield the items, with a `check_file` before each, since a pipe may bring them slowly."""
        for item in items:
            self.check_file()
            yield item

    def corpus_size(self) -> tuple[int, int] | None:
        """How many sentences and tokens the model was trained on, if that is known."""
        if self.counts is None:
            return self.trained_on
        words = self.counts[self.tables.trie.level(1)]
        return int(words[EOS]), int(words.sum(dtype=np.int64) - words[EOS])

    def pruned_to(self, tables: AnyTables) -> "Contents":
        """The model with these tables. The counts and sentences are dropped, to keep it small."""
        smoothing, size = replace(self.smoothing, pruned=True), self.corpus_size()
        return replace(
            self, tables=tables, smoothing=smoothing, counts=None, sentences=None, trained_on=size
        )

    def counts_for(self, purpose: str) -> Column:
        if self.counts is None:
            unpruned = f" without {option('prune_below')}" if self.smoothing.pruned else ""
            raise NgramError(
                f"{purpose} needs counts, which an imported, mixed or pruned model does not have; "
                f"use a model trained on the text{unpruned}"
            )
        return self.counts

    @property
    def has_text_counts(self) -> bool:
        """Whether it has counts that add up as a text's do, unlike those of most lists."""
        return self.counts is not None and self.smoothing.name != CUT_OFF

    @property
    def is_compact(self) -> bool:
        return isinstance(self.tables, PackedTables)

    @property
    def can_be_smoothed_cheaply(self) -> bool:
        """Whether it has counts to smooth in another way, and they take little memory to read."""
        is_too_large = self.is_compact and self.tables.trie.size > MOST_UNPACKED
        return self.has_text_counts and not is_too_large

    @property
    def safe_power(self) -> float:
        """The highest power that the probabilities bear. Quantisation can put a word below its
        backed-off probability, and a power magnifies that."""
        return 5 if self.is_compact else np.inf

    @property
    def has_suffixes(self) -> bool:
        """Whether every n-gram's suffix is known to be there. An imported model may lack some."""
        if isinstance(self.tables, PackedTables):
            return self.tables.trie.has_suffixes
        return self.counts is not None

    @property
    def counts_or_empty(self) -> Column:
        """The counts, or an empty column of their type, so that kernels are compiled only once."""
        if self.counts is not None and self.has_text_counts:
            return self.counts
        if isinstance(self.tables, PackedTables):
            return self.tables.trie.keys._replace(size=0)
        return frozen(np.empty(0, np.int32))

    def full_tables(self, threads: int) -> Tables:
        """For a job that passes over all the n-grams. A compact model's are unpacked each time."""
        if isinstance(self.tables, Tables):
            return self.tables
        assert isinstance(self.tables, PackedTables)
        return unpacked_tables(self.tables, threads)

    def full_counts(self, purpose: str, threads: int) -> Integers:
        counts = self.counts_for(purpose)
        if isinstance(counts, np.ndarray):
            return counts
        return unpacked_counts(counts, self.tables.trie, threads)

    def counted(self, purpose: str, threads: int = 1) -> Counts:
        self.refuse_list(purpose)
        counts = self.full_counts(purpose, threads)
        if isinstance(self.tables, PackedTables):  # its probabilities need no unpacking
            return Counts.of(unpacked_trie(self.tables.trie, threads), counts)
        return Counts.of(self.full_tables(threads).trie, counts)

    def up_to(self, order: int) -> "Contents":
        """The word model's shorter n-grams, in the same memory."""
        tables, counts = self.tables.up_to(order), self.counts
        if isinstance(counts, np.ndarray):  # packed counts are never read past the trie's end
            counts = counts[: tables.trie.size]
        return replace(self, tables=tables, counts=counts, ensemble=None)

    def unpacked(self, threads: int) -> "Contents":
        """The same model in the full layout, with the same states."""
        if not self.is_compact:
            return self
        counts = None if self.counts is None else self.full_counts("unpacking", threads)
        return replace(self, tables=self.full_tables(threads), counts=counts)

    def refuse_ensemble(self, purpose: str) -> None:
        if self.ensemble is not None:
            raise NgramError(
                f"{purpose} needs a single back-off model, and an ensemble mixes several; "
                f"train without {option('ensemble')}, or take its word model with model.smoothed()"
            )

    def refuse_list(self, purpose: str) -> None:
        if self.smoothing.name == CUT_OFF:
            raise NgramError(
                f"{purpose} needs all the counts of a text, and this model came from a list that "
                "lacks some; give from_counts all the lists at once, or use mix"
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


def once_per_model(make: Callable[[Contents], _Item]) -> Callable[[Contents], _Item]:
    """Caches what a function makes of a model, for as long as the model lives."""
    made: WeakKeyDictionary[Contents, _Item] = WeakKeyDictionary()

    def cached(contents: Contents) -> _Item:
        return made.get(contents) or made.setdefault(contents, make(contents))

    return cached


def _freeze(part: object) -> None:
    if isinstance(part, np.ndarray):
        frozen(part)
    elif isinstance(part, tuple):
        for item in part:
            _freeze(item)
