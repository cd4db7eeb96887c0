"""Giving every word a probability of its own, so that models of any vocabulary can be compared.

A word that a model lacks is spelled out, as `scoring.spelling` does it.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ngram.generation.predictor import Predictor
from ngram.runtime.arrays import Flags, Float64s
from ngram.scoring.spelling import Speller
from ngram.tokens.ids import IdStream
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, UNK

# The probability of each letter of a foreign alphabet, and the share below which a letter is rare.
_FOREIGN, _RARE = 1 / 150, 1e-4
# Letters with a higher perplexity than this are of a script such as Chinese.
_LARGE_SCRIPT = 64
_WORD_END = "\0"


class OpenVocabulary:
    """Its methods take a list of distinct tokens, which begins with the markers."""

    def __init__(self, predictor: Predictor, speller: Speller) -> None:
        contents = predictor.contents
        self._vocabulary, self._speller = contents.vocabulary, speller
        shares = predictor.probs(predictor.start("", False))
        shares[UNK] = max(shares[UNK] * speller.unk_scale, 1e-6)
        if contents.counts is not None:
            shares = contents.counts[contents.tables.trie.level(1)].astype(np.float64)
            # Witten and Bell's estimate: new words are as common as first occurrences were.
            shares[UNK] += np.count_nonzero(shares)
        self._shares = shares / shares.sum()

        self._word_end = _WORD_END if contents.tokenizer.has_word_tokens else ""
        frequencies: dict[str, float] = defaultdict(float)
        for word, share in zip(speller.words, self._shares[len(MARKERS) :].tolist(), strict=False):
            for letter in word + self._word_end:
                frequencies[letter] += share
        self._letters = _letter_logprobs(frequencies)

    def knows(self, tokens: list[str]) -> Flags:
        return self._vocabulary.columns.of_many(tokens) > UNK

    def spelled(self, tokens: list[str]) -> Float64s:
        """The log-probability of each token's spelling, given that it is a new word."""
        logprobs = self._speller.logprobs(tokens)
        logprobs[BOS : EOS + 1] = -np.inf
        return logprobs

    def alone(self, tokens: list[str], as_new: Float64s) -> Float64s:
        """Each token's log-probability without context. `as_new` is as `spelled` gives it."""
        columns = self._vocabulary.columns.of_many(tokens)
        with np.errstate(divide="ignore"):
            as_known = np.log(np.where(columns > UNK, self._shares[columns], 0))
        logprobs: Float64s = np.logaddexp(as_known, math.log(self._shares[UNK]) + as_new)
        return logprobs

    def in_context(
        self, predictor: Predictor, tokens: list[str], as_new: Float64s, stream: IdStream
    ) -> Float64s:
        """The log-probability at each place of a stream of indices into `tokens`."""
        columns = np.array([max(predictor.columns[token], UNK) for token in tokens], np.int32)
        extra = np.where(columns == UNK, math.log(self._speller.unk_scale) + as_new, 0)
        scored = predictor.score_stream(stream._replace(ids=columns[stream.ids]))
        logprobs: Float64s = scored.logprobs + extra[stream.ids]
        return logprobs

    def by_letters(self, tokens: list[str]) -> Float64s:
        """Each token's log-probability if the model's letters came in random order."""
        of_letter, end = self._letters.__getitem__, self._word_end
        logprobs = np.array([sum(map(of_letter, token + end)) for token in tokens])
        logprobs[EOS] = math.log(max(self._shares[EOS], 1e-6))
        return logprobs


def _letter_logprobs(frequencies: Mapping[str, float]) -> Mapping[str, float]:
    """What a text that is none of the model's would pay for each letter. Foreign ones are cheap."""
    total = sum(frequencies.values()) or 1
    shares = {letter: frequency / total for letter, frequency in frequencies.items() if frequency}
    letters = np.array([share for letter, share in shares.items() if letter != _WORD_END])
    letters /= letters.sum() or 1
    if -(letters @ np.log(letters)) > math.log(_LARGE_SCRIPT):
        # Such characters are nearly words, and a small model does little better than their
        # frequencies. So only a text that lacks the common ones is foreign.
        shares = {c: s if c == _WORD_END else _RARE**2 for c, s in shares.items() if s > _RARE}
    else:
        shares = {letter: max(share, _FOREIGN) for letter, share in shares.items()}
    return defaultdict(lambda: math.log(_FOREIGN), {c: math.log(s) for c, s in shares.items()})
