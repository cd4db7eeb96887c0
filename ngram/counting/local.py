"""Counting on this machine: in memory if the text fits, and otherwise through the disk."""

from collections.abc import Iterable

import numpy as np

from ngram.corpus.text import Text
from ngram.counting.count import count_ngrams
from ngram.counting.disk.shards import count_by_shard
from ngram.counting.job import CountedCorpus, Job
from ngram.runtime.workspace import Workspace
from ngram.store.building.from_run import counts_from_run


def count_locally(corpus: Iterable[Text], job: Job) -> CountedCorpus:
    order, threads = job.order, job.budget.threads
    tokenizer, vocabulary, ids, fingerprints, sentences = job.index(
        corpus, job.budget.tokens(order)
    )
    width = len(vocabulary)
    fitting = job.budget.tokens(order, width)

    def report(k: int) -> None:
        job.report(f"Counting {k}-grams", (k - 1) / order)

    if isinstance(ids, np.ndarray) and len(ids) <= fitting:
        space = Workspace(threads)
        counts = count_ngrams(ids, width, order, threads, report)
    else:
        space = Workspace(threads, job.budget.room(width))
        run = count_by_shard(ids, width, order, fitting, space, job.report)
        counts = counts_from_run(run, width, order, len(ids), space)
    return CountedCorpus(tokenizer, vocabulary, counts, fingerprints, sentences, space)
