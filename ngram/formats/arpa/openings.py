"""Stupid back-off in ARPA, whose readers give no refund at the start of a sentence.

An n-gram that begins with <s> shows how short its context is, so the file holds the refund in its
score and in its back-off. Other toolkits then score exactly up to order 3, and above it everywhere
but after a sentence's first few words where those were never seen together.
"""

import numpy as np

from ngram.runtime.arrays import Float32s
from ngram.smoothing.stupid_backoff import refund
from ngram.store.tables import Tables
from ngram.store.trie import Trie


def add_refunds(trie: Trie, k: int, entries: slice, logprobs: Float32s, backoffs: Float32s) -> None:
    """Change the values of some k-grams in place."""
    if k < trie.order:
        openings = list(trie.sentence_openings())[k - 1]
        part = slice(max(openings.start - entries.start, 0), max(openings.stop - entries.start, 0))
        logprobs[part] += refund(trie.order, k - 1)
        backoffs[part] += refund(trie.order, k)


def with_refunds(tables: Tables) -> Tables:
    """The tables as their ARPA file has them."""
    trie, every = tables.trie, slice(None)
    logprobs, backoffs = tables.logprobs_of(every).copy(), tables.backoffs_of(every).copy()
    for k in range(1, trie.order):
        level = trie.level(k)
        add_refunds(trie, k, level, logprobs[level], backoffs[level])
    return Tables(trie, logprobs, backoffs)


def without_refunds(tables: Tables) -> Tables:
    trie, logprobs = tables.trie, tables.logprobs_of(slice(None)).copy()
    for k, openings in enumerate(trie.sentence_openings(), 1):
        logprobs[openings] -= refund(trie.order, k - 1)
    return Tables(trie, logprobs, np.zeros(trie.row_count, np.float32))
