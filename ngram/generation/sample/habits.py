"""What a corpus's own sentences look like, so that a sample can be told from a heading or a scrap.

A model holds no text, but plain walks begin and end as its sentences do. Whatever most of a few
such walks have, a sample must have too. So prose needs a capital and a full stop, and chat, verse
and names do not.
"""

import re
from collections.abc import Callable
from functools import cache
from statistics import median
from typing import NamedTuple

import numpy as np

from ngram.corpus.sentences import ENDS
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import Conditions, compile_rules
from ngram.generation.sample.forward import ForwardWalker
from ngram.generation.steps import Decoding
from ngram.runtime.arrays import Int32s
from ngram.store.access import ABSENT, find, unigram_of
from ngram.store.contents import Contents
from ngram.tokens.vocabulary import EOS

_WALKS, _LONGEST_WALK = 100, 400
# The share of those walks that must have a feature, for samples to need it.
_MOST = 2 / 3
# The least share of its uses in which a word must end a sentence, for a sample to end with it.
_ENDING = 0.03
# A longer walk has lost its thread. These also keep a sample within a post of 280 characters.
_POSTABLE_WORDS, _CHARACTERS_A_WORD = 28, 10
# Room above a length, for punctuation and for chance.
_LEEWAY = 1.3
# Words that may follow a prompt, however long it is.
_AFTER_A_PROMPT = 15
_OPENERS = "\"'“‘„‚«‹»「『（(`_*¿¡—–- \xa0\u202f"
_CLOSERS = "\"'”’“‘»›«」』）)]_* \xa0\u202f"
_ENDS = tuple(ENDS)
_HEADING = re.compile(r"\W*(?:[A-Z]{4,}\b|(?i:chapter|book|part|volume|section) [0-9IVXLC]+\b)")
_PRINTERS_MARK = re.compile(r"[\[{](?:(?i:pg|page|p)\W*)?\d+[\]}]|\[(?:Illustration|\w+note)")

_Test = Callable[[str], bool]


def _is_closed(text: str) -> bool:
    return text.rstrip(_CLOSERS).endswith(_ENDS)


def _opens_with_word(text: str) -> bool:
    return text.lstrip(_OPENERS)[:1].isalnum()


def _opens_with_capital(text: str) -> bool:
    first = text.lstrip(_OPENERS)[:1]
    return first.isalpha() and not first.islower()


def _is_running_text(text: str) -> bool:
    if text.isupper() or text.istitle() or _HEADING.match(text):
        return False
    return any(map(str.isalpha, text)) and not _PRINTERS_MARK.search(text)


def _is_more_than_a_phrase(text: str) -> bool:
    return len(text.split(maxsplit=3)) > 3


# A prompt settles these, as it is the user's.
_OF_OPENINGS = _opens_with_word, _opens_with_capital, _is_running_text


class SentenceShape(NamedTuple):
    """What a whole sentence must look like."""

    tests: tuple[_Test, ...]
    most_words: int
    most_tokens: int
    """Of those that the walk adds."""
    characters: range
    may_end_with: Callable[[int], bool]

    def fits(self, sentence: str, walk: Int32s) -> bool:
        if not 0 < len(walk) <= self.most_tokens or len(sentence) not in self.characters:
            return False
        for test in self.tests:
            if not test(sentence):
                return False
        if not self.may_end_with(walk.item(-1)):
            return False
        return len(sentence.split()) <= self.most_words

    def is_debris(self, sentence: str) -> bool:
        """Whether it is a heading or has no word, where the corpus is running text."""
        is_wordless = not any(map(str.isalpha, sentence))
        return _is_running_text in self.tests and (is_wordless or bool(_HEADING.match(sentence)))


class SentenceHabits(NamedTuple):
    tests: tuple[_Test, ...]
    most_words: int
    characters: range | None
    """In a corpus of single words, such as names, their usual lengths."""
    tokens_a_word: float
    """1 where tokens are words, whatever their punctuation."""
    may_end_with: Callable[[int], bool]

    @property
    def closes_sentences(self) -> bool:
        return _is_closed in self.tests

    def shape(self, opening: str, bos: bool, min_words: int) -> SentenceShape:
        """For sentences that begin with `opening` and have at least `min_words` tokens."""
        is_own_opening = bos and not opening
        tests = tuple(test for test in self.tests if is_own_opening or test not in _OF_OPENINGS)
        asked = round(_LEEWAY * min_words / self.tokens_a_word)
        words = max(self.most_words, asked, len(opening.split()) + _AFTER_A_PROMPT)
        characters = range(1, words * _CHARACTERS_A_WORD + 1)
        if self.characters and not min_words:
            characters = range(self.characters.start, max(self.characters.stop, len(opening) + 4))
        tokens = round(_LEEWAY * words * self.tokens_a_word)
        return SentenceShape(tests, words, tokens, characters, self.may_end_with)


def habits_of(model: BackoffPredictor) -> SentenceHabits:
    rules = compile_rules(Conditions(max_words=_LONGEST_WALK), model.vocabulary, [])
    words, offsets, _ = ForwardWalker(model, Decoding(), rules, model.start(""), 0).walks(_WALKS)
    texts = list(filter(str.strip, model.typesetter.texts(words, offsets, balance=True)))
    if not texts:
        return SentenceHabits((), _LONGEST_WALK, None, 1.0, _any_word)
    candidates = _is_closed, _is_more_than_a_phrase, *_OF_OPENINGS
    tests = tuple(test for test in candidates if sum(map(test, texts)) >= _MOST * len(texts))
    sizes = [len(text.split()) for text in texts]
    most_words = max(_POSTABLE_WORDS, round(1.5 * median(sizes)))  # as in stanzas
    if model.contents.tokenizer.has_word_tokens:
        ending = _any_word if _is_closed in tests else _ending_test(model.contents)
        return SentenceHabits(tests, most_words, None, 1.0, ending)
    characters = None
    if median(sizes) == 1:
        shortest, longest = np.quantile(list(map(len, texts)), [0.2, 0.85]).round().astype(int)
        characters = range(shortest, longest + 1)
    return SentenceHabits(tests, most_words, characters, len(words) / sum(sizes), _any_word)


def _any_word(word: int) -> bool:
    return True


def _ending_test(contents: Contents) -> Callable[[int], bool]:
    """Where no mark closes a line, one that stops at "the" or "and" was only wrapped there."""
    trie, counts = contents.tables.trie, contents.counts
    if counts is None or trie.order == 1:
        return _any_word

    @cache
    def may_end_with(word: int) -> bool:
        ending = find(trie, unigram_of(word), EOS)
        return ending != ABSENT and bool(counts[ending] >= _ENDING * counts[unigram_of(word)])

    return may_end_with
