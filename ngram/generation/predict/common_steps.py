"""The few steps from each state that are worth trying when a sentence is to read well.

This is plain Python over short slices. With what it remembers it is quick enough, and a first call
waits for no kernel.
"""

from bisect import bisect_right
from functools import cached_property
from operator import itemgetter

import numpy as np

from ngram.generation.predict.roles import END, Roles
from ngram.runtime.arrays import Float32s, Int64s, Integers
from ngram.store.contents import Contents
from ngram.store.trie import ROOT
from ngram.tokens.vocabulary import BOS, EOS

Step = tuple[float, str, int, int]
"""Its cost, its token, the token's role, and the state after it."""

# A step costs minus its log-probability, and these nats more. A *phrase* is about three words.
# For each token by which it falls short of a phrase that the corpus had, and of anything longer.
_SHORT_OF_A_PHRASE, _SHORT_OF_THE_ORDER = 2.0, 0.5
_PHRASE_SEEN_ONCE = 2.0
_NO_CONTEXT = 3.0
# A line that ends after a word such as "the" was only wrapped there. So what an end costs beyond
# this, after its last word alone, is added too.
_RARE_END = 3.0

# In German more than this share of the commonest words have a capital, so one marks no name.
_COMMONEST, _CAPITALISED = 1_000, 0.3
_USUAL_WORDS = 20
_MOST_STATES = 100_000


class CommonSteps:
    """Threads that race work out the same steps twice."""

    def __init__(self, contents: Contents) -> None:
        self._tables, self._counts = contents.tables, contents.counts
        self._vocabulary, tokenizer = contents.vocabulary, contents.tokenizer
        self.roles, self._is_characters = Roles(tokenizer), tokenizer.is_characters
        self.pair_length = 2 if tokenizer.has_word_tokens else 3 if tokenizer.is_subword else 8
        """How many tokens make about two words."""
        self._phrase_length = min(self.pair_length + 1, contents.tables.trie.order)
        self._known: dict[tuple[int, int], list[Step]] = {}

    def after(self, state: int, most: int) -> list[Step]:
        """The cheapest steps, cheapest first."""
        steps = self._known.get((state, most))
        if steps is None:
            if len(self._known) > _MOST_STATES:
                self._known = {}
            self._known[state, most] = steps = self._with_backing_off(state, most)
        return steps

    def is_name(self, capitalised: str, before: str) -> bool:
        """Whether a word with a capital, after another word, begins a name. "I'm" does not."""
        return self._has_names and capitalised[1:2].isalpha() and not before[0].isupper()

    @cached_property
    def sentence_length(self) -> float:
        """The mean number of tokens in the corpus's sentences, or a guess if it has no counts."""
        if self._counts is None:
            return _USUAL_WORDS * self.pair_length / 2
        counts = self._counts[self._tables.trie.level(1)]
        return int(counts[EOS + 1 :].sum()) / max(counts.item(EOS), 1)

    @cached_property
    def lists_words(self) -> bool:
        """Whether it is a model of characters whose sentences are as short as names are."""
        return self._is_characters and self.sentence_length < 2 * self.pair_length

    @cached_property
    def _has_names(self) -> bool:
        words = self._vocabulary[:_COMMONEST]
        return sum(word[:1].isupper() for word in words) < _CAPITALISED * len(words)

    @cached_property
    def _level_stops(self) -> list[int]:
        trie = self._tables.trie
        return [trie.level(length).stop for length in range(trie.order + 1)]

    def _with_backing_off(self, row: int, most: int) -> list[Step]:
        tables, steps = self._tables, self._own(row, most)
        if row != ROOT:
            backoff = -tables.backoffs_of(slice(row, row + 1)).item()
            link = tables.trie.links_of(slice(row, row + 1)).item()
            own = {step[1] for step in steps}
            steps += [
                (cost + backoff, token, role, state)
                for cost, token, role, state in self.after(link, most)
                if token not in own and backoff < np.inf
            ]
        steps.sort(key=itemgetter(0))
        return steps[:most]

    def _own(self, row: int, most: int) -> list[Step]:
        """The likeliest steps that a row lists."""
        trie, length = self._tables.trie, bisect_right(self._level_stops, row) + 1
        entries = trie.entries(slice(row, row + 1))
        costs = -self._tables.logprobs_of(entries)
        places = _lowest(costs, most + BOS + 1)  # <unk> and <s> are never steps
        best = places + entries.start
        words = trie.words_of(best).tolist()
        states = best if length < trie.order else trie.links_of(best)
        extra = _SHORT_OF_A_PHRASE * max(self._phrase_length - length, 0)
        extra += _SHORT_OF_THE_ORDER * min(trie.order - max(length, self._phrase_length), 2)
        extra += _NO_CONTEXT if length == 1 < trie.order else 0
        vocabulary, roles = self._vocabulary, self.roles
        steps = [
            (
                cost + extra + _PHRASE_SEEN_ONCE * is_once,
                token := vocabulary[word],
                roles[token],
                state,
            )
            for cost, word, state, is_once in zip(
                costs[places].tolist(),
                words,
                states.tolist(),
                self._seen_once(best, length),
                strict=True,
            )
            if word > BOS and cost < np.inf
        ]
        if length > 2 and EOS in words:
            doubt = max(self._bigram_cost(best.item(words.index(EOS))) - _RARE_END, 0)
            return [(step[0] + doubt, *step[1:]) if step[2] == END else step for step in steps]
        return steps

    def _bigram_cost(self, entry: int) -> float:
        while entry >= self._level_stops[2]:
            entry = self._tables.trie.links_of(slice(entry, entry + 1)).item()
        cost: float = -self._tables.logprobs_of(slice(entry, entry + 1)).item()
        return cost

    def _seen_once(self, entries: Int64s, length: int) -> list[bool]:
        """Whether the phrase that each n-gram ends with was. Only counts can tell."""
        if self._counts is None:
            return [False] * len(entries)
        phrases: Integers = entries
        for _ in range(length - self._phrase_length):
            phrases = self._tables.trie.links_of(phrases)
        return [count == 1 for count in self._counts[phrases].tolist()]


def _lowest(costs: Float32s, k: int) -> Int64s:
    """The places of the k lowest, ties by place."""
    if len(costs) < 20 * k:
        return costs.argsort(kind="stable")[:k]
    places = np.flatnonzero(costs <= np.partition(costs, k)[k])
    return places[costs[places].argsort(kind="stable")[:k]]
