"""Random sentences from an ensemble's smoothed distribution.

Each step is drawn from the whole mixture, and walks that break a condition are thrown away, which
is exact. If too few get through, the word model's sampler, which can steer, proposes sentences
that meet the conditions, and the mixture picks among them by importance resampling.
"""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ngram.errors import NgramError
from ngram.generation.conditions import FAILED, Conditions, compile_rules
from ngram.generation.prompt import Prompt
from ngram.generation.sample.forward import Walks
from ngram.generation.sample.sampling import WalkSource
from ngram.generation.steps import TOP_P_SLACK, Style
from ngram.runtime.arrays import Float64s, Int64s
from ngram.scoring import scores as scoring
from ngram.tokens.vocabulary import BOS, EOS, UNK

if TYPE_CHECKING:
    from ngram.ensemble.mixture import Mixture

# Steps without a finished walk before the proposals take over, or before giving up.
_BEFORE_PROPOSING, _PATIENCE = 2_000, 20_000
_PROPOSALS = 64
_MOST_AT_ONCE = 256


class MixtureWalks:
    def __init__(
        self,
        mixture: "Mixture",
        proposer: WalkSource,
        prompt: Prompt,
        style: Style,
        conditions: Conditions,
        rng: np.random.Generator,
    ) -> None:
        self._mixture, self._proposer, self._prompt = mixture, proposer, prompt
        self._style, self._conditions, self._rng = style, conditions, rng
        self._rules = compile_rules(conditions, mixture.vocabulary, prompt.tokens)
        self._start = mixture.start(prompt.tokens, prompt.bos)
        # Under a cut, the word model's walks may take steps that the mixture rules out.
        self._may_propose = bool(conditions.given()) and not style.cuts
        self._is_proposing = False

    def walks(self, wanted: int) -> Walks:
        if not self._is_proposing:
            words = self._walk(_BEFORE_PROPOSING if self._may_propose else _PATIENCE)
            if words is not None:
                return _joined([words])
            if not self._may_propose:
                raise self._gave_up()
            self._is_proposing = True
        return _joined(self._resampled(min(wanted, _MOST_AT_ONCE)))

    def _walk(self, patience: int) -> list[int] | None:
        rules, words, state, progress = self._rules, list[int](), self._start, 0
        for _ in range(patience):
            options, running = self._options(state)
            if not len(options) or not running[-1] > 0:
                return None
            word = options.item(
                running[:-1].searchsorted(self._rng.random() * running[-1], "right")
            )
            if word != EOS:
                words.append(word)
                state = self._mixture.after(state, word)
                progress = rules.moves[progress, rules.kinds[word]]
                if progress != FAILED and len(words) <= rules.most:
                    continue
            elif rules.accepts[progress] and len(words) >= rules.least:
                return words
            words, state, progress = [], self._start, 0
        return None

    def _options(self, state: int) -> tuple[Int64s, Float64s]:
        """The words that may come next, and the running sum of their weights."""
        style, probs = self._style, self._mixture.probs(state)
        probs[[UNK, BOS]] = 0
        words = np.arange(len(probs))
        if style.cuts:
            top_k = min(style.top_k or len(probs), len(probs))
            words = np.flatnonzero(probs >= np.partition(probs, -top_k)[-top_k])
            words = words[np.argsort(-probs[words], kind="stable")[:top_k]]
            probs = probs[words]
        if style.temperature != 1:
            probs = (probs / probs.max(initial=np.finfo(float).tiny)) ** (1 / style.temperature)
        running = probs.cumsum()
        if style.top_p < 1 and len(words):
            size = running.searchsorted((style.top_p - TOP_P_SLACK) * running[-1]) + 1
            return words[:size], running[:size]
        return words, running

    def _resampled(self, wanted: int) -> list[list[int]]:
        mixture, prompt, proposed = self._mixture, self._prompt, list[list[int]]()
        while len(proposed) < wanted * _PROPOSALS:
            words, offsets, _ = self._proposer.walks(wanted * _PROPOSALS - len(proposed))
            proposed += (words[start:stop].tolist() for start, stop in pairwise(offsets))
        del proposed[wanted * _PROPOSALS :]
        texts = [prompt.tokens + [mixture.vocabulary[w] for w in words] for words in proposed]
        plain = scoring.score_batch(mixture.model, texts, bos=prompt.bos)
        gains = (mixture.rescored(plain).totals() - plain.totals()) / self._style.temperature
        # The largest log-weight plus Gumbel noise is a draw in proportion to the weights.
        picks = (gains + self._rng.gumbel(size=len(gains))).reshape(wanted, -1).argmax(axis=1)
        return [proposed[i * _PROPOSALS + pick] for i, pick in enumerate(picks.tolist())]

    def _gave_up(self) -> NgramError:
        if names := " together with ".join(self._conditions.given()):
            return NgramError(
                f"no sample met {names} in {_PATIENCE:,} steps; with both smoothed and top_k or "
                "top_p it can only be tried for, so drop one"
            )
        return NgramError(
            f"the sample did not reach the end of a sentence in {_PATIENCE:,} steps; "
            "raise the temperature, top_k or top_p, or give max_words"
        )


def _joined(walks: list[list[int]]) -> Walks:
    words = np.array([word for walk in walks for word in walk], np.int32)
    return Walks(words, np.cumsum([0, *map(len, walks)]), len(words) + len(walks))
