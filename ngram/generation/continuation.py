"""The rest of a half-typed word, and the next few words as far as they are likely to be right.

In: typed text, and a confidence. Out: the longest run of words that is at least that likely.
`complete.last_word` finds the ways to finish the last word, and a small beam search extends them.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ngram.corpus.text import Text
from ngram.generation.complete import last_word
from ngram.generation.conditions import Blocklist
from ngram.generation.endings import END, MARK, PIECE, SPACE, Roles
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Prompt, from_opening_quote, respelled
from ngram.tokens.writing.writer import KEEP

# A model can be sure of a loop, so a run stops at about this many words.
_LONGEST = 30
# Ways to finish the last word that are followed further.
_ENDINGS = 4
# The chance that a word is finished as the model knows it, and not mistyped or in a new form.
_SPELLED_AS_KNOWN = 0.94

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
    predictor: Predictor, text: Text, confidence: float, blocklist: Blocklist | None
) -> str:
    given = Prompt(predictor.words, text, raw=False)
    offers = _offers(predictor, given, isinstance(text, str), confidence)
    for offer in sorted(offers, key=lambda offer: (-offer.length, -offer.chance)):
        added = given.added_in(offer.prompt.write(offer.tokens, KEEP))
        if blocklist is None or blocklist.allows(added, given.text):
            return added
    return ""


def _offers(
    predictor: Predictor, given: Prompt, is_typed: bool, confidence: float
) -> Iterator[_Offer]:
    """Every run of whole words that is likely enough."""
    model = predictor.words
    roles, longest = model.roles, round(_LONGEST * model.roles.tokens_a_word)
    if model.order == 1:  # it would say its commonest word over and over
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
