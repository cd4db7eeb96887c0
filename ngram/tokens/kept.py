"""The training sentences that a model keeps, from which it writes new ones.

A large corpus is cut down to the sentences with the lowest digests. That choice is a fair sample,
and depends on no order, so threads, a cluster and a merge all arrive at the same sentences.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Flags, Int32s, Int64s
from ngram.tokens.fingerprints import sentence_fingerprints
from ngram.tokens.vocabulary import EOS

# More would read no better, and would be slower to index. These take about 4.5 MB in a file.
MAX_TOKENS = 2_000_000
# Anything longer is a document rather than a sentence.
LONGEST = 1_000


class KeptSentences(NamedTuple):
    ids: Int32s
    """Distinct sentences end to end, each between <s> and </s>, in the order of their digests."""
    counts: Int64s
    """How often each came."""

    @property
    def is_sample(self) -> bool:
        """Whether the corpus may have had more."""
        return len(self.ids) >= MAX_TOKENS

    @property
    def offsets(self) -> Int64s:
        """Sentence i is ids[offsets[i]:offsets[i + 1]]."""
        return offsets_of(self.ids)


class Batch(NamedTuple):
    """Sentences to choose from, in the model's columns. They may repeat each other."""

    ids: Int32s
    lengths: Int64s
    digests: Int64s
    counts: Int64s

    @classmethod
    def of(cls, ids: Int32s, digests: Int64s, counts: Int64s | None = None) -> "Batch":
        counts = np.ones(len(digests), np.int64) if counts is None else counts
        return cls(ids, np.diff(offsets_of(ids)), digests, counts)

    @property
    def kept(self) -> KeptSentences:
        return KeptSentences(self.ids, self.counts)

    def where(self, is_taken: Flags) -> "Batch":
        ids = self.ids[is_taken.repeat(self.lengths)]
        return Batch(ids, *(column[is_taken] for column in self[1:]))


class Keeper:
    """Chooses among batches, and holds about twice MAX_TOKENS at most."""

    def __init__(self, width: int) -> None:
        # A digest ignores quotes, so a second hash, of every column, tells sentences apart.
        self._hashes = np.random.PCG64(0).random_raw(width).view(np.int64) | 1
        self._batches = [Batch.of(np.empty(0, np.int32), np.empty(0, np.int64))]
        self._highest = np.iinfo(np.int64).max

    def promising(self, batch: Batch) -> Batch:
        """The sentences that may yet be kept. Threads may call this while another one adds."""
        return batch.where((batch.digests <= self._highest) & (batch.lengths <= LONGEST))

    def add(self, batch: Batch) -> None:
        """Take a batch that `promising` or `chosen` gave."""
        self._batches.append(batch)
        if sum(len(each.ids) for each in self._batches) > 2 * MAX_TOKENS:
            self._batches = [self.chosen()]

    def chosen(self) -> Batch:
        """The distinct sentences with the lowest digests, up to the one that passes MAX_TOKENS.

        That last one is kept so that a merge can tell that the set is full.
        """
        ids, lengths, digests, counts = map(np.concatenate, zip(*self._batches, strict=True))
        identities = sentence_fingerprints(ids, self._hashes)
        _, firsts, groups = np.unique(identities, return_index=True, return_inverse=True)
        totals = np.zeros(len(firsts), np.int64)
        np.add.at(totals, groups, counts)
        order = digests[firsts].argsort(kind="stable")
        if (last := lengths[firsts[order]].cumsum().searchsorted(MAX_TOKENS)) < len(order):
            self._highest = digests[firsts[order[last]]]
        order = order[digests[firsts[order]] <= self._highest]
        taken = firsts[order]
        places = spans((lengths.cumsum() - lengths)[taken], lengths[taken])
        return Batch(ids[places], lengths[taken], digests[taken], totals[order])


def keep(batches: Iterable[Batch], width: int) -> Batch:
    keeper = Keeper(width)
    for batch in batches:
        keeper.add(keeper.promising(batch))
    return keeper.chosen()


def spans(starts: Int64s, lengths: Int64s) -> Int64s:
    """The ranges of these lengths from these starts, end to end."""
    places: Int64s = (starts - lengths.cumsum() + lengths).repeat(lengths)
    places += np.arange(len(places))
    return places


def offsets_of(ids: Int32s) -> Int64s:
    return np.append(0, np.flatnonzero(ids == EOS) + 1)
