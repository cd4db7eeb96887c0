"""Suggesting whole words from a model of subwords."""

import heapq
import math
from bisect import bisect_left
from weakref import WeakKeyDictionary

import numpy as np
import regex

from ngram.generation.predictor import Predictor
from ngram.runtime.arrays import Int64s
from ngram.store.contents import Contents
from ngram.store.trie import unigram_slice
from ngram.tokens.vocabulary import MARKERS

_WORD_PART = regex.compile(r" |[ '’-]?\w+").fullmatch
_OPENER = regex.compile(r"""(?:[(\[“‘]|(?<!\S)["'])\Z""").search
# Beginnings of words that are tried for each suggestion asked for.
_TRIES = 30


class WordFinder:
    """Searches, likeliest first, through the ways to spell one word in tokens."""

    def __init__(self, contents: Contents) -> None:
        self._trie = contents.tables.trie
        self._subwords = subwords = contents.tokenizer.subwords
        surfaces = map(subwords.surface, contents.vocabulary[len(MARKERS) :])
        self._texts = [""] * len(MARKERS) + [t if _WORD_PART(t) else "" for t in surfaces]
        self._begins = np.array([text.startswith(" ") for text in self._texts])
        self._continues = np.array(list(map(bool, self._texts))) & ~self._begins
        # Some tokenizers mark no space on a sentence's first word.
        is_marked = subwords.split("a") == subwords.split_inside(" a")
        self._opens = self._begins if is_marked else self._continues
        folded = [text.lstrip().casefold() for text in self._texts]
        self._columns = np.array(sorted(range(len(folded)), key=folded.__getitem__))
        self._sorted = sorted(folded)

    def words(
        self, predictor: Predictor, text: str, tokens: list[str], prefix: str, k: int
    ) -> dict[str, float]:
        """The k likeliest words after `tokens` that start with `prefix`, with which `text` ends.

        Each comes with the probability of its likeliest spelling.
        """
        before = text.removesuffix(prefix)[-2:]
        if not tokens or before.endswith("\n"):
            is_first = self._opens
        elif _OPENER(before) and self._subwords.keeps_spaces:
            is_first = self._continues
        else:
            is_first = self._begins
        state, prefix = predictor.start(tokens), prefix.casefold()
        found: dict[str, float] = {}
        # Minus the log-probability, the text, its last token (0: none yet; -1: whole), the state.
        waiting = [(0.0, "", 0, state)]
        for _ in range(_TRIES * k + len(prefix)):
            if not waiting or len(found) == k:
                break
            cost, word, last, state = heapq.heappop(waiting)
            if last < 0:
                found.setdefault(word, math.exp(-cost))
                continue
            probs, rest = predictor.probs(state)[: len(self._texts)], prefix[len(word.casefold()) :]
            if word and not rest and (ends := probs[~self._continues].sum()):
                heapq.heappush(waiting, (cost - np.log(ends), word, -1, state))
            columns = self._fitting(rest)
            columns = self._seen_after(last, columns) if last else columns[is_first[columns]]
            for column in columns[np.argsort(-probs[columns], kind="stable")[: 4 * k]].tolist():
                logprob, after = predictor.advance(state, column)
                if logprob > -np.inf:
                    longer = (word + self._texts[column]).lstrip()
                    heapq.heappush(waiting, (cost - logprob, longer, column, after))
        return found

    def _fitting(self, rest: str) -> Int64s:
        """The tokens that begin with `rest`, or that it begins with."""
        bounds = [(rest[:i], rest[:i] + "\0") for i in range(min(len(rest), 100))]
        spans = [
            self._columns[bisect_left(self._sorted, low) : bisect_left(self._sorted, high)]
            for low, high in [*bounds, (rest, rest + "\U0010ffff")]
        ]
        return np.sort(np.concatenate(spans))

    def _seen_after(self, last: int, columns: Int64s) -> Int64s:
        """Smoothing lets any piece follow any other, which would make up words."""
        trie = self._trie
        if trie.order == 1:
            return columns[:0]
        seen = trie.words_of(trie.entries(unigram_slice(last)))
        return columns[np.isin(columns, seen[self._continues[seen]])]


_FINDERS: WeakKeyDictionary[Contents, WordFinder] = WeakKeyDictionary()


def word_finder(contents: Contents) -> WordFinder:
    """One for each model, since making it takes a pass over the vocabulary."""
    if contents not in _FINDERS:
        _FINDERS[contents] = WordFinder(contents)
    return _FINDERS[contents]
