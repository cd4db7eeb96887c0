"""Walks under top-k or top-p of the smoothed model.

There the cut falls across all the rows that a state backs off to, so it cannot be made in advance,
and each state is ranked over the whole vocabulary when a walk first comes to it. That also serves
where back-offs are too large for the other samplers' sums to be exact.
"""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from ngram.generation.conditions import FAILED, Rules
from ngram.generation.sample.forward import ROUND, Walks
from ngram.generation.steps import TOP_P_SLACK, Style
from ngram.store.automaton import next_words, states_after
from ngram.store.tables import Tables
from ngram.tokens.vocabulary import BOS, EOS, UNK

# Ranked words held at once, at 16 bytes each.
_MAX_REMEMBERED = 20_000_000


class NucleusWalker:
    def __init__(
        self, tables: Tables, style: Style, rules: Rules, start: int, rng: np.random.Generator
    ) -> None:
        self._rng = rng
        self._tables, self._style, self._rules, self._start = tables, style, rules, start
        self._options: dict[int, tuple[Sequence[float], Sequence[int], Sequence[int]]] = {}
        self._remembered = 0

    def walks(self, wanted: int) -> Walks:
        rules, rng = self._rules, self._rng
        kinds, moves = rules.kinds.data, rules.moves.tolist()
        words: list[int] = []
        offsets, spent = [0], 0
        while len(offsets) <= wanted and spent < ROUND:
            state, progress, word = self._start, 0, UNK
            while progress != FAILED and len(words) - offsets[-1] <= rules.most:
                spent += 1
                running, options, states = self._options.get(state) or self._rank(state)
                if not running:
                    break
                choice = bisect_right(running, rng.random() * running[-1])
                state, word = states[choice], options[choice]
                if word == EOS:
                    break
                words.append(word)
                progress = moves[progress][kinds[word]]
            if word == EOS and rules.accepts[progress] and len(words) - offsets[-1] >= rules.least:
                offsets.append(len(words))
            del words[offsets[-1] :]
        return Walks(np.array(words, np.int32), np.array(offsets, np.int64), spent)

    def _rank(self, state: int) -> tuple[Sequence[float], Sequence[int], Sequence[int]]:
        trie, style = self._tables.trie, self._style
        logprobs, entries = next_words(self._tables, state)
        logprobs[[UNK, BOS]] = -np.inf
        top_k = min(style.top_k or len(logprobs), len(logprobs))
        least = np.partition(logprobs, -top_k)[-top_k]
        words = np.flatnonzero((logprobs >= least) & (logprobs > -np.inf))
        words = words[np.argsort(-logprobs[words], kind="stable")[:top_k]]
        running = np.exp((logprobs[words] - logprobs[words[:1]]) / style.temperature).cumsum()
        if len(words):
            size = np.searchsorted(running, (style.top_p - TOP_P_SLACK) * running[-1]) + 1
            words, running = words[:size].astype(np.int32), running[:size].copy()
        states = states_after(trie, entries[words])
        self._remembered += len(words) + 50
        if self._remembered > _MAX_REMEMBERED:
            self._options, self._remembered = {}, 0
        self._options[state] = running.data, words.data, states.data
        return self._options[state]
