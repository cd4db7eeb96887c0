"""Fill-in-the-blank questions, made from sentences that a model was not trained on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import ngram

BLANK = "___"
DECOYS = 4
# The greatest share of the training text that a rare word has, and the least count of any choice.
RARE, LEAST_COUNT = 1e-4, 3
COMMON_WORDS = 100
# So many words are drawn to fit the left side of a blank, and the best few of them on the right.
DRAWN, SHORTLISTED = 150, 30
# A decoy is within this factor of the answer's frequency.
SIMILAR = 10


class Question(NamedTuple):
    tokens: list[str]
    answer: str
    choices: list[str] | None


class QuestionSetter:
    """Sets at most one question of a kind on each sentence of 10 to 40 tokens.

    Only words in lower case are removed or offered, so that no name gives an answer away.
    """

    def __init__(self, model: ngram.Model, counts: Counter[str], sentences: Sequence[str]) -> None:
        self._model, self._random = model, np.random.default_rng(1)
        self._sentences = [words for words in map(str.split, sentences) if 10 <= len(words) <= 40]
        self._random.shuffle(self._sentences)
        self._counts = np.array([counts[word] for word in model.vocabulary])
        is_word = np.array([word.isalpha() and word.islower() for word in model.vocabulary])
        self._is_word = is_word & (self._counts >= LEAST_COUNT)
        self._is_rare = self._is_word & (self._counts < RARE * counts.total())
        self._is_common = self._is_word & (self._is_word.cumsum() <= COMMON_WORDS)

    def rare(self) -> Iterator[Question]:
        """A rare word, among rare decoys that suit the words on either side."""
        for before, answer, after in self._gaps(self._is_rare):
            count = self._counts[self._model.vocabulary.index(answer)]
            is_similar = (self._counts <= count * SIMILAR) & (self._counts * SIMILAR >= count)
            drawn = self._draw(before, answer, self._is_rare & is_similar, DRAWN)
            fits = [self._model.prob(after[0], [*before[-2:], word], bos=False) for word in drawn]
            shortlist = [drawn[i] for i in np.argsort(fits, kind="stable")[-SHORTLISTED:]]
            decoys = self._random.choice(shortlist, DECOYS, replace=False).tolist()
            yield Question([*before, BLANK, *after], answer, sorted([answer, *decoys]))

    def common(self) -> Iterator[Question]:
        """One of the commonest words, among others of them that suit the words before."""
        return self._among(self._is_common)

    def ordinary(self) -> Iterator[Question]:
        """Any word, among any others that suit the words before."""
        return self._among(self._is_word)

    def open(self) -> Iterator[Question]:
        """Any word, with no choices."""
        for before, answer, after in self._gaps(self._is_word):
            yield Question([*before, BLANK, *after], answer, None)

    def _among(self, is_allowed: np.ndarray) -> Iterator[Question]:
        for before, answer, after in self._gaps(is_allowed):
            decoys = self._draw(before, answer, is_allowed, DECOYS)
            yield Question([*before, BLANK, *after], answer, sorted([answer, *decoys]))

    def _gaps(self, is_allowed: np.ndarray) -> Iterator[tuple[list[str], str, list[str]]]:
        allowed = {self._model.vocabulary[column] for column in np.flatnonzero(is_allowed)}
        for words in self._sentences:
            if places := [i for i in range(1, len(words) - 1) if words[i] in allowed]:
                place = self._random.choice(places)
                yield words[:place], words[place], words[place + 1 :]

    def _draw(self, before: list[str], answer: str, is_allowed: np.ndarray, n: int) -> list[str]:
        vocabulary, columns = self._model.vocabulary, np.flatnonzero(is_allowed)
        columns = columns[columns != vocabulary.index(answer)]
        probs = np.asarray(self._model.distribution(before), np.float64)[columns]
        drawn = self._random.choice(columns, n, replace=False, p=probs / probs.sum())
        return [vocabulary[column] for column in drawn]
