"""Giving each unknown word a probability of its own, by its spelling.

Smoothing leaves some probability for new words. Here that is shared among all possible words,
under a model of the letters of the words that are known. That takes only the vocabulary.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import compress, pairwise

import numpy as np

from ngram.corpus.text import Text
from ngram.counting.count import Job, WordLimits, count_locally
from ngram.runtime.arrays import Float64s
from ngram.runtime.memory import choose_budget
from ngram.scoring.score import score_stream
from ngram.scoring.scores import Explanation, Scored
from ngram.smoothing.methods import choose_smoothing, smooth
from ngram.tokens.ids import encode
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import MARKERS, UNK, UNSEEN, Vocabulary, without_markers

# Spelling is learned from so many of the commonest words.
_ORDER, _MOST_WORDS = 5, 50_000
# A letter that a model has never seen is taken to be one of this many.
_ALL_LETTERS = 10_000


class Speller:
    def __init__(self, vocabulary: Vocabulary, tokenizer: Tokenizer, unk_prob: float) -> None:
        """`unk_prob` is the model's P(<unk>) without context."""
        self._tokenizer, self._unseen_share = tokenizer, vocabulary.unseen_share
        outcomes = len(vocabulary) - 1
        # Unless <unk> had counts, it has only an even share of what was left for new words.
        self.unk_scale = outcomes if unk_prob * outcomes <= 1.001 else 1
        """What turns P(<unk>) into the probability that some new word comes."""
        self.words = vocabulary[len(MARKERS) : _MOST_WORDS] or [MARKERS[UNK]]
        job = Job(_ORDER, Tokenizer("whitespace"), WordLimits(1, None), choose_budget(None, 1))
        counted = count_locally(map(list, self.words), job)
        self._splitter, self._letters = counted.tokenizer, counted.vocabulary
        self._tables, _ = smooth(counted.counts, choose_smoothing(None, None), counted.space)

    def logprobs(self, words: list[str]) -> Float64s:
        """The log-probability of each word's spelling, given that it is a new word."""
        stream = encode(list(map(list, words)), self._splitter, self._letters.columns)
        share = math.log(min(len(self._letters) / _ALL_LETTERS, 1))
        return Scored(stream, *score_stream(self._tables, stream, share)).totals()

    def charges(self, words: list[str]) -> Float64s:
        """What spelling adds to each unknown word's log-probability. It is at most 0, or a short
        misspelling could score above a rare word that the model knows."""
        spelled = self.logprobs(words) + math.log(self.unk_scale)
        return np.minimum(spelled - self._unseen_share, 0)

    def charged(self, batches: Iterable[Scored], sentences: Iterable[Text]) -> Iterator[Scored]:
        """The scores of those sentences, with their unknown words spelled out."""
        texts = iter(sentences)
        for scored in batches:
            is_unseen, words = scored.stream.ids == UNSEEN, list[str]()
            for start, stop in pairwise(scored.stream.offsets.tolist()):
                text, flags = next(texts), is_unseen[start + 1 : stop].tolist()
                if True in flags:  # an id does not say which word it was
                    words += compress(without_markers(self._tokenizer.tokens(text)), flags)
            scored.logprobs[is_unseen] += self.charges(words)
            yield scored

    def explained(self, scores: Explanation) -> Explanation:
        """The same for one sentence. A literal <unk> has no spelling."""
        places = [i for i, each in enumerate(scores) if each.unknown and each.token != MARKERS[UNK]]
        if places:
            charges = self.charges([scores[i].token for i in places])
            for i, charge in zip(places, charges.tolist(), strict=True):
                scores[i] = scores[i]._replace(logprob=scores[i].logprob + charge)
        return scores
