"""Counting on this machine: in memory if the text fits, and otherwise through the disk."""

from collections.abc import Iterable

import numpy as np

from ngram.corpus.text import Text
from ngram.counting.count import count_ngrams
from ngram.counting.disk.shards import count_by_shard
from ngram.counting.job import CountedCorpus, Job
from ngram.runtime.parallel import chunks
from ngram.runtime.workspace import Workspace
from ngram.store.building.from_run import counts_from_run


def count_locally(corpus: Iterable[Text], job: Job) -> CountedCorpus:
    order, threads = job.order, job.budget.threads
    tokenizer, vocabulary, ids, fingerprints, sentences, weights = job.index(
        corpus, job.budget.tokens(order)
    )
    width = len(vocabulary)
    # Weights, and the wider counts that they lead to, take up to as much memory again.
    fitting = -(-job.budget.tokens(order, width) // (1 if weights is None else 2))

    def report(k: int) -> None:
        job.report(f"Counting {k}-grams", (k - 1) / order)

    if isinstance(ids, np.ndarray) and len(ids) <= fitting:
        space = Workspace(threads)
        counts = count_ngrams(
            ids, width, order, threads, report, weights if weights is None else weights[:]
        )
    else:
        space = Workspace(threads, job.budget.room(width))
        run = count_by_shard(ids, weights, width, order, fitting, space, job.report)
        parts = chunks(slice(0, len(ids)))
        tokens = len(ids) if weights is None else sum(int(weights[part].sum()) for part in parts)
        counts = counts_from_run(run, width, order, tokens, space)
    return CountedCorpus(tokenizer, vocabulary, counts, fingerprints, sentences, space)
