"""Deciding whether the last word in a text box is whole, and how it may go on if it is not."""

import math
from typing import NamedTuple

from ngram.generation.predict.alphabet import rest_of
from ngram.generation.predict.stand_ins import respelled
from ngram.generation.predict.suggestions import split_elision, with_typed_capitals, word_key
from ngram.generation.predict.whole_words import word_finder
from ngram.generation.predictor import Predictor
from ngram.tokens.vocabulary import EOS, UNSEEN

# A known word is taken for unfinished if one that it begins is this many times as likely.
_FAR_LIKELIER = 30
# Of the words that begin so: how many are ways to finish, and how many are summed for their total.
_WORDS, _SUMMED = 12, 300
# Unknown words that are taken to begin so, for each known one that does. A short beginning
# has some even if no known word does.
_UNSEEN_A_WORD = 2.0
# However small a vocabulary is, one unknown word is no likelier than one among this many.
_FEWEST_WORDS = 2_000
# A subword model's words are costly to list, so a few stand for all.
_SUBWORD_WORDS, _UNLISTED = 4, 1.3
# An unknown word with a capital and this many letters is more often a name than half a word.
_NAME_LENGTH = 4


class Ending(NamedTuple):
    rest: str
    """What is left to type. Empty if the word is whole."""
    prob: float
    """Of the whole word, after the words before it."""


class LastWord(NamedTuple):
    typed: str
    whole: float
    """Its probability as it stands; 0 if it is unknown."""
    longer: list[Ending]
    """Likeliest first."""
    total: float
    """The probability of all words that begin so, unknown ones included."""

    @property
    def is_unfinished(self) -> bool:
        return bool(self.longer) and self.longer[0].prob > _FAR_LIKELIER * self.whole


def last_word(predictor: Predictor, text: str, bos: bool = True) -> LastWord:
    tokenizer = predictor.contents.tokenizer
    tokens, typed = tokenizer.split_typing(text)
    if not any(map(str.isalnum, typed)):
        return LastWord("", 1.0, [], 1.0)
    if tokenizer.is_subword:
        finder = word_finder(predictor.contents)
        found = finder.words(predictor, text, tokens, typed, _SUBWORD_WORDS)
        return _sorted_out(typed, list(found.items()), 0.0, sum(found.values()) * _UNLISTED)
    state = predictor.start(respelled(predictor, tokens, bos), bos)
    ranking = predictor.ranking(state)
    elided, ranked = "", ranking(_SUMMED, typed, True)
    if not ranked and (parts := split_elision(typed)):
        elided, ranked = parts[0], ranking(_SUMMED, parts[1], True)
    words = [(elided + predictor.word(column), prob) for column, prob in ranked[:_WORDS]]
    even_share = 1 / max(len(predictor.contents.vocabulary), _FEWEST_WORDS)
    unknown = min(math.exp(predictor.advance(state, UNSEEN)[0]), even_share)
    total = sum(prob for _, prob in ranked) + unknown * _UNSEEN_A_WORD * (
        len(ranked) + 1 / len(typed) ** 2
    )
    column = predictor.columns[respelled(predictor, [tokenizer.normalise(typed)], False)[0]]
    whole = math.exp(predictor.advance(state, column)[0]) if column > EOS else 0.0
    if tokens and len(typed) >= _NAME_LENGTH and typed.istitle() and not tokenizer.lowercase:
        words = [(word, prob) for word, prob in words if not word.islower()]
    return _sorted_out(typed, words, whole, total)


def _sorted_out(typed: str, words: list[tuple[str, float]], whole: float, total: float) -> LastWord:
    """Letters that are typed cannot be changed, so words that need no change come first."""
    key, probs = word_key(typed), dict[str, float]()
    exact = [(word, prob) for word, prob in words if word_key(word).startswith(key)]
    for word, prob in exact if exact or whole else words:
        rest = rest_of(with_typed_capitals(word, typed), typed)
        rest = next((known for known in probs if word_key(known) == word_key(rest)), rest)
        probs[rest] = probs.get(rest, 0.0) + prob
    whole = max(whole, probs.pop("", 0.0))
    longer = sorted(map(Ending._make, probs.items()), key=lambda each: -each.prob)
    return LastWord(typed, whole, longer, max(total, whole) or 1.0)
