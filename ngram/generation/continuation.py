"""The next few words of a text, as far as they are likely to be right."""

from collections.abc import Iterator
from typing import NamedTuple

from ngram.corpus.text import Text
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.predict.last_word import last_word
from ngram.generation.predict.roles import PIECE, SPACE
from ngram.generation.predict.runs import likely_runs
from ngram.generation.predict.stand_ins import respelled
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Prompt

# A model can be sure of a loop, so a run stops at about this many words.
_LONGEST = 30
# Ways to finish the last word that are followed further.
_ENDINGS = 4
# However plain it is how a word goes on, people mistype it or use a form that the model lacks.
_SPELLED_AS_KNOWN = 0.94


class _Offer(NamedTuple):
    length: int
    chance: float
    prompt: Prompt
    """With its last word finished."""
    tokens: list[str]


def continuation(
    model: BackoffPredictor, predictor: Predictor, text: Text, confidence: float
) -> str:
    """`predictor` is the word `model`, or an ensemble or a view that is built on it."""
    given = Prompt(model, text, raw=False)
    offers = _offers(model, predictor, given, isinstance(text, str), confidence)
    best = max(offers, key=lambda offer: (offer.length, offer.chance), default=None)
    return given.added_in(best.prompt.write_as_it_is(best.tokens)) if best else ""


def _offers(
    model: BackoffPredictor, predictor: Predictor, given: Prompt, is_typed: bool, confidence: float
) -> Iterator[_Offer]:
    """Every run of whole words that is likely enough."""
    roles, longest = model.roles, round(_LONGEST * model.roles.tokens_a_word)
    word = last_word(predictor, given.text if is_typed else "")
    for rest, prob in word.longer[:_ENDINGS] if word.is_unfinished else [("", word.whole)]:
        start = prob / word.total * (_SPELLED_AS_KNOWN if rest else 1)
        if not start or start < confidence:
            break
        prompt = Prompt(model, given.text + rest, raw=False) if rest else given
        state = predictor.start(respelled(predictor, prompt.tokens, True))
        first_roles = prompt.next_roles(roles, None)
        for run in likely_runs(predictor, roles, state, first_roles, confidence / start, longest):
            chance, played = start * run.chance * run.ends_word, [roles[t] for t in run.tokens]
            has_word = rest or any(role <= PIECE for role in played)
            if chance >= confidence and has_word and played[-1:] != [SPACE]:
                yield _Offer(len(played), chance, prompt, [*prompt.tokens, *run.tokens])
