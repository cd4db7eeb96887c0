"""Dropping the sentences whose tokens have come before."""

import numpy as np

from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.spill import Spill, release_pages
from ngram.tokens.fingerprints import sentence_fingerprints
from ngram.tokens.vocabulary import EOS, UNK


class RepeatFilter:
    """Knows each sentence by a 64-bit digest, and holds about `capacity` of those in memory."""

    def __init__(self, capacity: int | None) -> None:
        self._capacity = capacity
        self._random = np.random.default_rng(0)
        self._token_hashes: Int64s = np.empty(0, np.int64)
        # Sorted runs of digests. Each of those in memory is at least twice as long as the next.
        self._in_memory: list[Int64s] = []
        self._on_disk: list[Int64s] = []

    def new_sentences(self, ids: Int32s) -> Int32s:
        """Return those of the sentences, each ending in </s>, that come for the first time."""
        ids = np.maximum(ids, UNK)  # a marker in mid-sentence is counted as <unk>
        if (lacking := int(ids.max(initial=EOS)) + 1 - len(self._token_hashes)) > 0:
            more = self._random.integers(1, 1 << 63, lacking)
            self._token_hashes = np.append(self._token_hashes, more)
        digests = sentence_fingerprints(ids, self._token_hashes)
        unseen, sentences = np.unique(digests, return_index=True)
        for run in (*self._in_memory, *self._on_disk):
            is_unseen = run.take(run.searchsorted(unseen), mode="clip") != unseen
            unseen, sentences = unseen[is_unseen], sentences[is_unseen]
            release_pages(run)
        if len(unseen):
            self._remember(unseen)
        is_new = np.zeros(len(digests), np.bool_)
        is_new[sentences] = True
        return ids[is_new.repeat(np.diff(np.flatnonzero(ids == EOS), prepend=-1))]

    def _remember(self, run: Int64s) -> None:
        while self._in_memory and len(self._in_memory[-1]) < 2 * len(run):
            run = np.sort(np.append(self._in_memory.pop(), run), kind="stable")
        if self._capacity is not None and 4 * len(run) > self._capacity:
            spill = Spill(np.int64)
            spill.append(run)
            self._on_disk.append(spill.mapped())
        else:
            self._in_memory.append(run)
