"""Walks on any predictor, one step at a time.

This serves an ensemble, and a smoothed model under top-k or top-p, where the cut falls across all
the rows that a state backs off to. It also serves where back-offs are too large for the other
samplers' sums to be exact. Each state is ranked when a walk first comes to it.
"""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from ngram.generation.conditions import FAILED, ConditionAutomaton, progress_after
from ngram.generation.predictor import Predictor
from ngram.generation.sample.forward import Walks
from ngram.generation.steps import TOP_P_SLACK, Decoding
from ngram.runtime.arrays import Float64s, Int64s
from ngram.tokens.vocabulary import BOS, EOS, UNK

# Steps after which a call starts no further walk, so that its caller can change course.
ROUND = 500
# Ranked words held at once, at 16 bytes each.
_MAX_REMEMBERED = 20_000_000
# Remembering a state takes as much memory as this many more words.
_WORDS_A_STATE = 50
# Up to here a predictor's own ranking is quicker than sorting its distribution.
_FEW = 1_000


class StepwiseWalker:
    def __init__(
        self,
        predictor: Predictor,
        decoding: Decoding,
        rules: ConditionAutomaton,
        start: int,
        rng: np.random.Generator,
    ) -> None:
        self._predictor, self._decoding, self._rules = predictor, decoding, rules
        self._start, self._rng = start, rng
        self._options: dict[int, tuple[Sequence[int], Sequence[float], dict[int, int]]] = {}
        self._remembered = 0

    def walks(self, wanted: int) -> Walks:
        words: list[int] = []
        offsets, spent = [0], 0
        while len(offsets) <= wanted and spent < ROUND:
            walk, is_kept = self._walk()
            spent += len(walk) + 1
            if is_kept:
                words += walk
                offsets.append(len(words))
        return Walks(np.array(words, np.int32), np.array(offsets, np.int64), spent)

    def _walk(self) -> tuple[list[int], bool]:
        rules, walk, state, progress = self._rules, list[int](), self._start, 0
        while progress != FAILED and len(walk) <= rules.most:
            words, running, states = self._options.get(state) or self._remember(state)
            if not running:
                break
            word = words[bisect_right(running, self._rng.random() * running[-1], hi=len(words) - 1)]
            if word == EOS:
                return walk, bool(rules.accepts[progress]) and len(walk) >= rules.least
            walk.append(word)
            if word not in states:
                states[word] = self._predictor.advance(state, word)[1]
            state = states[word]
            progress = progress_after(rules, progress, word) if len(rules.kinds) else progress
        return walk, False

    def _remember(self, state: int) -> tuple[Sequence[int], Sequence[float], dict[int, int]]:
        """The words that may come next, the running sum of their weights, and where they lead."""
        words, probs = self._candidates(state)
        if self._decoding.power != 1 and len(probs):
            probs = (probs / probs.max()) ** self._decoding.power
        running = probs.cumsum()
        if self._decoding.top_p < 1 and len(words):
            size = running.searchsorted((self._decoding.top_p - TOP_P_SLACK) * running[-1]) + 1
            words, running = words[:size].copy(), running[:size].copy()
        self._remembered += len(words) + _WORDS_A_STATE
        if self._remembered > _MAX_REMEMBERED:
            self._options, self._remembered = {}, 0
        self._options[state] = words.data, running.data, {}
        return self._options[state]

    def _candidates(self, state: int) -> tuple[Int64s, Float64s]:
        """Under a cut they are in order, likeliest first."""
        top_k = self._decoding.top_k
        if top_k and top_k <= _FEW:
            best = np.array(self._predictor.ranking(state)(top_k, "", False)).reshape(-1, 2)
            return best[:, 0].astype(np.int64), best[:, 1]
        probs = self._predictor.probs(state)
        probs[[UNK, BOS]] = 0
        words = np.flatnonzero(probs)
        if self._decoding.cuts:
            words = words[np.argsort(-probs[words], kind="stable")[:top_k]]
        return words, probs[words]
