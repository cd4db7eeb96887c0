"""The rest of a half-typed word, and the next few words as far as they are likely to be right.

In: typed text, and a confidence. Out: the longest run of words that is at least that likely.
`last_word` finds the ways to finish the last word, and a small beam search extends each of them.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ngram.corpus.text import Text
from ngram.generation.conditions import Blocklist
from ngram.generation.lexicon import END, MARK, PIECE, SPACE, Roles
from ngram.generation.likeliest import rest_of, word_key
from ngram.generation.predictor import BackoffPredictor, Predictor
from ngram.generation.prompt import Prompt, from_opening_quote, respelled
from ngram.generation.suggest import split_elision, with_typed_capitals, word_finder
from ngram.tokens.vocabulary import EOS, UNSEEN

# A model can be sure of a loop, so a run stops at about this many words.
_LONGEST = 30
# Ways to finish the last word that are followed further.
_ENDINGS = 4
# The chance that a word is finished as the model knows it, and not mistyped or in a new form.
_SPELLED_AS_KNOWN = 0.94

# A known word is taken for unfinished if one that it begins is this many times as likely.
_FAR_LIKELIER = 30
# Of the words that begin so: how many are ways to finish, and how many are summed for their total.
_WORDS, _SUMMED = 12, 300
# The unknown words assumed to have a prefix, for each known word that has it. A short prefix is
# given some even if no known word has it.
_UNSEEN_A_WORD = 2.0
# However small a vocabulary is, one unknown word is no likelier than one among this many.
_FEWEST_WORDS = 2_000
# A subword model's words are costly to list, so a few stand for all.
_SUBWORD_WORDS, _UNLISTED = 4, 1.3
# An unknown word with a capital and this many letters is more often a name than half a word.
_NAME_LENGTH = 4

# Runs of each length that are kept, and tokens after each that are looked at.
_WIDTH, _LOOKED_AT = 6, 16
# In books that it has not seen, a word that a model gives 0.5 comes about 0.41 of the time.
_OVERCONFIDENCE = 0.75


class _Offer(NamedTuple):
    length: int
    chance: float
    prompt: Prompt
    """With its last word finished."""
    tokens: list[str]


def continuation(
    model: BackoffPredictor,
    predictor: Predictor,
    text: Text,
    confidence: float,
    blocklist: Blocklist | None,
) -> str:
    """`predictor` is the word `model`, or an ensemble or a view that is built on it."""
    given = Prompt(model, text, raw=False)
    offers = _offers(model, predictor, given, isinstance(text, str), confidence)
    for offer in sorted(offers, key=lambda offer: (-offer.length, -offer.chance)):
        added = given.added_in(offer.prompt.write_as_it_is(offer.tokens))
        if blocklist is None or blocklist.allows(added, given.text):
            return added
    return ""


def _offers(
    model: BackoffPredictor, predictor: Predictor, given: Prompt, is_typed: bool, confidence: float
) -> Iterator[_Offer]:
    """Every run of whole words that is likely enough."""
    roles, longest = model.roles, round(_LONGEST * model.roles.tokens_a_word)
    if model.contents.tables.trie.order == 1:  # it would say its commonest word over and over
        longest = 0
    word = last_word(predictor, given.text if is_typed else "")
    for rest, prob in word.longer[:_ENDINGS] if word.is_unfinished else [("", word.whole)]:
        start = prob / word.total * (_SPELLED_AS_KNOWN if rest else 1)
        if not start or start < confidence:
            break
        prompt = Prompt(model, given.text + rest, raw=False) if rest else given
        context = from_opening_quote(predictor, prompt.tokens, prompt.text)
        state = predictor.start(respelled(predictor, context, True))
        first_roles = prompt.next_roles(roles, None)
        for run in _likely_runs(predictor, roles, state, first_roles, confidence / start, longest):
            chance, run_roles = start * run.chance * run.ends_word, [roles[t] for t in run.tokens]
            has_word = rest or any(role <= PIECE for role in run_roles)
            if chance >= confidence and has_word and run_roles[-1:] != [SPACE]:
                yield _Offer(len(run_roles), chance, prompt, [*prompt.tokens, *run.tokens])


class _Ending(NamedTuple):
    rest: str
    """What is left to type. Empty if the word is whole."""
    prob: float
    """Of the whole word, after the words before it."""


class LastWord(NamedTuple):
    whole: float
    """Its probability as it stands; 0 if it is unknown."""
    longer: list[_Ending]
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
        return LastWord(1.0, [], 1.0)
    if tokenizer.is_subword:
        finder = word_finder(predictor.contents)
        found = finder.words(predictor, text, tokens, typed, _SUBWORD_WORDS)
        return _by_rest(typed, list(found.items()), 0.0, sum(found.values()) * _UNLISTED)
    context = from_opening_quote(predictor, tokens, text.removesuffix(typed))
    state = predictor.start(respelled(predictor, context, bos), bos)
    ranking = predictor.ranking(state)
    elided, ranked = "", ranking(_SUMMED, typed, True)
    if not ranked and (parts := split_elision(typed)):
        elided, ranked = parts[0], ranking(_SUMMED, parts[1], True)
    words = [(elided + predictor.word(column), prob) for column, prob in ranked[:_WORDS]]
    even_share = 1 / max(len(predictor.contents.vocabulary), _FEWEST_WORDS)
    unknown = min(math.exp(predictor.advance(state, UNSEEN)[0]), even_share)
    unknown_words = len(ranked) + 1 / len(typed) ** 2
    total = sum(prob for _, prob in ranked) + unknown * _UNSEEN_A_WORD * unknown_words
    column = predictor.columns[respelled(predictor, [tokenizer.normalise(typed)], False)[0]]
    whole = math.exp(predictor.advance(state, column)[0]) if column > EOS else 0.0
    if tokens and len(typed) >= _NAME_LENGTH and typed.istitle() and not tokenizer.lowercase:
        words = [(word, prob) for word, prob in words if not word.islower()]
    return _by_rest(typed, words, whole, total)


def _by_rest(typed: str, words: list[tuple[str, float]], whole: float, total: float) -> LastWord:
    """Group words by what is left to type. Those that match the typed letters are preferred."""
    key, probs = word_key(typed), dict[str, float]()
    exact = [(word, prob) for word, prob in words if word_key(word).startswith(key)]
    for word, prob in exact if exact or whole else words:
        rest = rest_of(with_typed_capitals(word, typed), typed)
        rest = next((known for known in probs if word_key(known) == word_key(rest)), rest)
        probs[rest] = probs.get(rest, 0.0) + prob
    whole = max(whole, probs.pop("", 0.0))
    longer = sorted(map(_Ending._make, probs.items()), key=lambda each: -each.prob)
    return LastWord(whole, longer, max(total, whole) or 1.0)


class _Run(NamedTuple):
    tokens: tuple[str, ...]
    chance: float
    """That the text goes on with these tokens."""
    ends_word: float
    """The chance that the last of them is the end of a word, as a letter or subword may not be."""


def _likely_runs(
    predictor: Predictor,
    roles: Roles,
    state: int,
    first_roles: Collection[int],
    least_chance: float,
    longest: int,
) -> Iterator[_Run]:
    """Shorter runs come first, beginning with the empty one. None has a quote or a bracket."""
    level = [(1.0, tuple[str, ...](), state)]
    for _ in range(longest + 1):
        longer = []
        for chance, tokens, state in level:
            ranked = predictor.ranking(state)(_LOOKED_AT, "", False)
            steps = [(predictor.word(column), column, prob) for column, prob in ranked]
            ends_word = 1 - sum(prob for token, _, prob in steps if roles[token] == PIECE)
            is_in_word = bool(tokens) and roles[tokens[-1]] <= PIECE
            yield _Run(tokens, chance, ends_word if is_in_word else 1.0)
            possible = 1.0
            if not tokens:
                possible -= sum(prob for token, _, prob in steps if roles[token] not in first_roles)
                steps = [step for step in steps if roles[step[0]] in first_roles]
            for token, column, prob in steps[:_WIDTH]:
                after = chance * _calibrated(prob / max(possible, prob))
                if after >= least_chance and roles[token] not in (MARK, END):
                    longer.append((after, (*tokens, token), predictor.advance(state, column)[1]))
        level = sorted(longer, key=lambda run: -run[0])[:_WIDTH]


def _calibrated(prob: float) -> float:
    """Correct a probability for overconfidence, which is greatest in the middle of the range."""
    return prob * (1 - _OVERCONFIDENCE * prob * (1 - prob))
