"""Scoring one sentence, where the cost of a call and the wait for memory are all there is.

A lone walk would wait out each read in turn. But the n-grams that end at different tokens do not
depend on each other, so all the bigrams are looked up together, then all the trigrams, and so on.
"""

import numpy as np

from ngram.corpus.text import Text
from ngram.runtime.arrays import Float32s, Int32s, Integers
from ngram.runtime.jit import kernel, lean_kernel, prefetch
from ngram.store.access import ABSENT
from ngram.store.contents import Contents
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT, frame
from ngram.tokens.vocabulary import UNK, UNSEEN


class SentenceScorer:
    def __init__(self, model: Contents) -> None:
        trie, logprobs, backoffs = model.tables
        self._tokens, self._vocabulary = model.tokenizer.tokens, model.vocabulary
        # Flat, since Numba is slow to tell the type of a named tuple.
        self._model = (
            trie.words,
            trie.first,
            logprobs,
            backoffs,
            trie.order,
            model.vocabulary.unseen_share,
        )

    def score(self, text: Text, bos: bool, eos: bool) -> tuple[float, int, int]:
        """Return the log-probability, how many tokens it covers, and the last one's entry."""
        tokens = self._tokens(text)
        columns = np.fromiter(
            map(self._vocabulary.columns.__getitem__, tokens), np.int32, len(tokens)
        )
        return _score(*self._model, columns, bool(bos), bool(eos))


@kernel
def _score(
    words: Int32s,
    first: Integers,
    logprobs: Float32s,
    backoffs: Float32s,
    order: int,
    share: float,
    columns: Int32s,
    bos: bool,
    eos: bool,
) -> tuple[float, int, int]:
    ids = np.empty(len(columns) + 2, np.int32)
    size = frame(columns, 0, len(columns), bos, eos, ids, 0)
    # found[k, i] is the entry of the k words that end at token i. The last rows are scratch.
    found = np.empty((order + 3, size), np.int64)
    for i in range(size):
        found[0, i], found[1, i] = ROOT, ABSENT if ids[i] == NO_CONTEXT else 1 + max(ids[i], UNK)
    for k in range(2, order + 1):
        _extend(words, first, ids, found[k - 1], found[k], found[-1], found[-2])
        for i in range(size):
            prefetch(logprobs, found[k, i])
            prefetch(backoffs, found[k - 1, i])

    total, entry = 0.0, max(found[1, 0], ROOT)
    for i in range(1, size):
        logprob, k = 0.0, order
        while found[k, i] == ABSENT:
            k -= 1
            if found[k, i - 1] != ABSENT:
                logprob += backoffs[found[k, i - 1]]
        entry = found[k, i]
        total += logprob + (logprobs[entry] + (share if ids[i] == UNSEEN else 0.0))
    return total, size - 1, entry


@lean_kernel
def _extend(
    words: Int32s,
    first: Integers,
    ids: Int32s,
    shorter: Integers,
    longer: Integers,
    sizes: Integers,
    queue: Integers,
) -> None:
    """Look for each token in the row of the n-gram that ends just before it."""
    longer[0], searching = ABSENT, 0
    for i in range(1, len(longer)):
        longer[i], row = ABSENT, shorter[i - 1]
        if row != ABSENT and first[row] < first[row + 1]:
            longer[i], sizes[i] = first[row], min(first[row + 1] - first[row], max(ids[i], UNK) + 1)
            prefetch(words, longer[i] + (sizes[i] >> 1))
            queue[searching] = i
            searching += sizes[i] > 1
    while searching:
        waiting, searching = searching, 0
        for i in queue[:waiting]:
            half = sizes[i] >> 1
            longer[i] += half * (words[longer[i] + half] <= max(ids[i], UNK))
            sizes[i] -= half
            prefetch(words, longer[i] + (sizes[i] >> 1))
            queue[searching] = i
            searching += sizes[i] > 1
    for i in range(1, len(longer)):
        if longer[i] != ABSENT and words[longer[i]] != max(ids[i], UNK):
            longer[i] = ABSENT
        prefetch(first, longer[i])
