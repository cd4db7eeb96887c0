"""The few steps from each state that are worth trying when a sentence is to read well.

This is plain Python over short slices. With what it remembers it is quick enough, and a first call
waits for no kernel.
"""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from operator import itemgetter

import numpy as np

from ngram.generation.predict.roles import Roles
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
_MOST_STATES = 20_000
_COST = itemgetter(0)


class CommonSteps:
    """Threads that race work out the same steps twice."""

    def __init__(self, contents: Contents) -> None:
        self._tables, self._counts = contents.tables, contents.counts
        self._vocabulary, tokenizer = contents.vocabulary, contents.tokenizer
        self.roles, self._is_characters = Roles(tokenizer), tokenizer.is_characters
        self.pair_length = 2 if tokenizer.has_word_tokens else 3 if tokenizer.is_subword else 8
        """How many tokens make about two words."""
        self._phrase_length = min(self.pair_length + 1, contents.tables.trie.order)
        trie = contents.tables.trie
        self._level_stops = [trie.level(length).stop for length in range(trie.order + 1)]
        self._extra_costs = [self._extra_cost(n, trie.order) for n in range(trie.order + 1)]
        self._known: dict[tuple[int, int, float], list[Step]] = {}

    def after(self, state: int, most: int, spread: float = np.inf) -> list[Step]:
        """The cheapest steps, cheapest first. It backs off for none `spread` above the best."""
        steps = self._known.get((state, most, spread))
        if steps is None:
            if len(self._known) > _MOST_STATES:
                self._known = {}
            self._known[state, most, spread] = steps = self._with_backing_off(state, most, spread)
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

    def _extra_cost(self, length: int, order: int) -> float:
        extra = _SHORT_OF_A_PHRASE * max(self._phrase_length - length, 0)
        extra += _SHORT_OF_THE_ORDER * min(order - max(length, self._phrase_length), 2)
        return extra + (_NO_CONTEXT if length == 1 < order else 0)

    def _with_backing_off(self, row: int, most: int, spread: float) -> list[Step]:
        tables, length = self._tables, bisect_right(self._level_stops, row) + 1
        steps = self._own(row, length, most)
        steps.sort(key=_COST)
        limit = steps[0][0] + spread if steps else np.inf
        if len(steps) >= most:
            limit = min(limit, steps[most - 1][0])
        if row != ROOT:
            backoff = -tables.backoffs_of(slice(row, row + 1)).item()
            if backoff + self._extra_costs[length - 1] < limit:
                link = tables.trie.links_of(slice(row, row + 1)).item()
                own = {step[1] for step in steps}
                steps += [
                    (cost + backoff, token, role, state)
                    for cost, token, role, state in self.after(link, most, spread)
                    if cost + backoff < limit and token not in own
                ]
                steps.sort(key=_COST)
        return steps[:most]

    def _own(self, row: int, length: int, most: int) -> list[Step]:
        """The likeliest steps that a row of n-grams of this length lists."""
        trie = self._tables.trie
        entries = trie.entries(slice(row, row + 1))
        best: slice | Int64s = entries
        if entries.stop - entries.start > most:
            # <unk> and <s> may be among them, and are never steps.
            best = _lowest(-self._tables.logprobs_of(entries), most + BOS + 1) + entries.start
        numbers = range(entries.start, entries.stop) if isinstance(best, slice) else best.tolist()
        is_top = length == len(self._level_stops) - 1
        extra, steps = self._extra_costs[length], []
        for entry, word, logprob, state, count in zip(
            numbers,
            trie.words_of(best).tolist(),
            self._tables.logprobs_of(best).tolist(),
            trie.links_of(best).tolist() if is_top else numbers,
            self._phrase_counts(best, length),
            strict=False,
        ):
            if word > BOS and logprob > -np.inf:
                cost = extra - logprob + (_PHRASE_SEEN_ONCE if count == 1 else 0)
                if word == EOS and length > 2:
                    cost += max(self._bigram_cost(entry) - _RARE_END, 0)
                steps.append((cost, token := self._vocabulary[word], self.roles[token], state))
        return steps

    def _bigram_cost(self, entry: int) -> float:
        while entry >= self._level_stops[2]:
            entry = self._tables.trie.links_of(slice(entry, entry + 1)).item()
        cost: float = -self._tables.logprobs_of(slice(entry, entry + 1)).item()
        return cost

    def _phrase_counts(self, entries: slice | Integers, length: int) -> Iterable[int]:
        """The count of the phrase that each n-gram ends with, or 0 if the model has no counts."""
        if self._counts is None:
            return repeat(0)
        for _ in range(length - self._phrase_length):
            entries = self._tables.trie.links_of(entries)
        counts: list[int] = self._counts[entries].tolist()
        return counts


def _lowest(costs: Float32s, k: int) -> Int64s:
    """The places of the k lowest, ties by place."""
    if len(costs) < 20 * k:
        return costs.argsort(kind="stable")[:k]
    places = np.flatnonzero(costs <= np.partition(costs, k)[k])
    return places[costs[places].argsort(kind="stable")[:k]]
