"""What every way of counting is given, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ngram.corpus.text import Text
from ngram.runtime.memory import Budget
from ngram.runtime.workspace import Workspace
from ngram.store.counts import Counts
from ngram.tokens.census import WordLimits
from ngram.tokens.fingerprints import Fingerprints
from ngram.tokens.indexing import IndexedCorpus, index_corpus
from ngram.tokens.kept import KeptSentences
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary


class CountedCorpus(NamedTuple):
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    counts: Counts
    fingerprints: Fingerprints | None
    sentences: KeptSentences | None
    space: Workspace = Workspace(1)
    """Where the counts are kept, and so where they are smoothed."""


@dataclass(frozen=True)
class Job:
    order: int
    tokenizer: Tokenizer
    limits: WordLimits
    budget: Budget
    progress: Callable[[str, float], object] = lambda stage, share: None
    distinct: bool = False
    keep_sentences: bool = False

    def index(self, corpus: Iterable[Text], capacity: int | None) -> IndexedCorpus:
        def report(sentences: int) -> None:
            self.progress(f"Read {sentences:,} sentences", 0.1)

        return index_corpus(
            corpus,
            self.tokenizer,
            self.limits,
            self.budget.threads,
            report,
            capacity,
            self.distinct,
            self.keep_sentences,
        )

    def report(self, stage: str, share: float) -> None:
        """`share` is of the counting, which is about half of training."""
        self.progress(stage, 0.2 + share / 2)
