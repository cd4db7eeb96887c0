"""Walks that grow both ways from a rare word, where a backward pass would take minutes.

A chain that follows a corpus's counts can be run backwards by the same counts. Doing so from a word
to <s>, and forwards from it to </s>, gives each sentence in proportion to its probability times how
often it has the word. Keeping one in that many leaves exactly the sentences that have it.
"""

from functools import lru_cache

import numpy as np

from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import NO_RULES, ConditionAutomaton, are_met
from ngram.generation.forward import ForwardWalker, Walks
from ngram.generation.steps import Decoding
from ngram.runtime.arrays import Int32s, Int64s
from ngram.store.access import ABSENT, unigram_of
from ngram.store.contents import Contents
from ngram.store.lookup import find_entries
from ngram.tokens.vocabulary import BOS

# From this size a backward pass takes many seconds. Plain walks soon meet the commonest words.
_MANY_CONTEXTS, _COMMON_WORDS = 1_000_000, 5_000
# A step to the left searches many rows, and counts as this many plain steps.
_STEP_COST = 100
_MOST_AT_ONCE, _MOST_REMEMBERED = 32, 1_000


def is_anchor(contents: Contents, column: int) -> bool:
    """Whether the model is large, the word is rare, and the counts can be run backwards."""
    trie, counts = contents.tables.trie, contents.counts
    if trie.row_count < _MANY_CONTEXTS or column < _COMMON_WORDS or counts is None:
        return False
    return trie.order > 1 and contents.has_text_counts and bool(counts[unigram_of(column)])


class AnchoredWalker:
    def __init__(
        self,
        model: BackoffPredictor,
        rules: ConditionAutomaton,
        anchor: int,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._rules, self._anchor, self._rng = model, rules, anchor, rng
        self._trie, self._counts = model.contents.tables.trie, model.contents.counts_for("sample")
        self._first_state = model.start("")
        self._extensions = lru_cache(_MOST_REMEMBERED)(self._find_extensions)

    def walks(self, wanted: int) -> Walks:
        tried = [self._walk() for _ in range(min(wanted, _MOST_AT_ONCE))]
        offsets = np.cumsum([0, *map(len, tried)])
        is_met = are_met(self._rules, [(np.concatenate(tried), offsets[:-1], offsets[1:])])
        kept = [words for words, is_kept in zip(tried, is_met, strict=True) if is_kept]
        words = np.concatenate([tried[0][:0], *kept])
        return Walks(words, np.cumsum([0, *map(len, kept)]), _STEP_COST * (offsets.item(-1) + 1))

    def _walk(self) -> Int32s:
        """A sentence that has the anchor, or no words if it is not to be kept."""
        model, start = self._model, self.start(self._rules.most)
        state = self._first_state
        for word in start.tolist():
            state = model.advance(state, word)[1]
        key = int(self._rng.integers(1 << 63))
        rest, offsets, _ = ForwardWalker(model, Decoding(), NO_RULES, state, key).walks(1)
        words = np.concatenate([start, rest])
        is_kept = self._rng.random() * np.count_nonzero(words == self._anchor) < 1
        return words if is_kept and len(offsets) > 1 else words[:0]

    def start(self, longest: int) -> Int32s:
        """The words of a sentence up to the anchor. It stops when they are over `longest`."""
        words = [self._anchor]
        while len(words) <= longest:
            _, firsts, running = self._extensions(tuple(words[: self._trie.order - 1]))
            if not len(running) or not running[-1]:  # only in a forged file
                break
            word = firsts.item(running.searchsorted(self._rng.random() * running[-1], side="right"))
            if word == BOS:
                break
            words.insert(0, word)
        return np.array(words, np.int32)

    def _find_extensions(self, context: tuple[int, ...]) -> tuple[Int64s, Int32s, Int64s]:
        """The n-grams that are one word and then the context, those words, and the running sum of
        their counts."""
        trie = self._trie
        if len(context) == 1:
            entries = trie.level(2).start + np.flatnonzero(self._model.bigram_ends == context[0])
            firsts = trie.words_of(trie.rows_of(entries))
        else:
            shorter, firsts, _ = self._extensions(context[:-1])
            entries = find_entries(trie, shorter, np.full(len(shorter), context[-1]))
            entries, firsts = entries[entries != ABSENT], firsts[entries != ABSENT]
        return entries, firsts, self._counts[entries].cumsum(dtype=np.int64)
