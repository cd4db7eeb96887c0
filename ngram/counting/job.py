"""The three ways from a corpus to its counts: in memory, through the disk, and on a cluster."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.counting.count import count_ngrams
from ngram.counting.disk.from_run import assemble
from ngram.counting.disk.shards import count_by_shard
from ngram.runtime.arrays import Int64s, Integers
from ngram.runtime.memory import Budget
from ngram.runtime.workspace import Workspace
from ngram.store.trie import Trie
from ngram.tokens.indexing import IndexedCorpus, index_corpus
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary


class Counted(NamedTuple):
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    trie: Trie
    counts: Integers
    fingerprints: Int64s
    space: Workspace
    """Where the trie and the counts are."""


@dataclass(frozen=True)
class Job:
    order: int
    tokenizer: Tokenizer
    min_count: int
    allowed: list[str] | None
    budget: Budget
    progress: Callable[[str, float], object]

    def index(self, corpus: Iterable[Text], capacity: int | None) -> IndexedCorpus:
        def report(sentences: int) -> None:
            self.progress(f"Read {sentences:,} sentences", 0.1)

        options = self.tokenizer, self.min_count, self.allowed, self.budget.threads
        return index_corpus(corpus, *options, report, capacity)

    def count(self, corpus: Iterable[Text]) -> Counted:
        tokenizer, vocabulary, ids, prints = self.index(corpus, self.budget.tokens(self.order))
        order, width, threads = self.order, len(vocabulary), self.budget.threads
        fitting = self.budget.tokens(order, width)
        if isinstance(ids, np.ndarray) and len(ids) <= fitting:
            space = Workspace(threads)
            counts = count_ngrams(
                ids,
                width,
                order,
                threads,
                lambda k: self._report(f"Counting {k}-grams", (k - 1) / order),
            )
        else:
            space = Workspace(threads, self.budget.room(width))
            run = count_by_shard(ids, width, order, fitting, space, self._report)
            counts = assemble(run, width, order, len(ids), space)
        return Counted(tokenizer, vocabulary, *counts, prints, space)

    def count_on(self, client: Any, corpus: Iterable[Text]) -> Counted:
        from ngram.counting.cluster.exchange import count_on_cluster
        from ngram.counting.cluster.tasks import tasks_on

        options = self.tokenizer, self.order, self.min_count, self.allowed
        with tasks_on(client) as tasks:
            tokenizer, vocabulary, tokens, run, prints = count_on_cluster(
                tasks, corpus, *options, self.budget, self._report
            )
            space = Workspace(self.budget.threads, self.budget.room(len(vocabulary)))
            counts = assemble(run, len(vocabulary), self.order, tokens, space)
        return Counted(tokenizer, vocabulary, *counts, prints, space)

    def _report(self, stage: str, share: float) -> None:
        self.progress(stage, 0.2 + share / 2)
