"""The runs of tokens that have at least some chance of coming next."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ngram.generation.predict.roles import END, MARK, PIECE, Roles
from ngram.generation.predictor import Predictor

# Runs of each length that are kept, and tokens after each that are looked at.
_WIDTH, _LOOKED_AT = 6, 16
# In books that it has not seen, a word that a model gives 0.5 comes about 0.41 of the time.
_OVERCONFIDENCE = 0.75


class Run(NamedTuple):
    tokens: tuple[str, ...]
    chance: float
    """That the text goes on with these tokens."""
    ends_word: float
    """The chance that the last of them is the end of a word, as a letter or subword may not be."""


def likely_runs(
    predictor: Predictor,
    roles: Roles,
    state: int,
    first_roles: Collection[int],
    least_chance: float,
    longest: int,
) -> Iterator[Run]:
    """Shorter runs come first, beginning with the empty one. None has a quote or a bracket."""
    level = [(1.0, tuple[str, ...](), state)]
    for _ in range(longest + 1):
        longer = []
        for chance, tokens, state in level:
            ranked = predictor.ranking(state)(_LOOKED_AT, "", False)
            steps = [(predictor.word(column), column, prob) for column, prob in ranked]
            ends_word = 1 - sum(prob for token, _, prob in steps if roles[token] == PIECE)
            is_in_word = bool(tokens) and roles[tokens[-1]] <= PIECE
            yield Run(tokens, chance, ends_word if is_in_word else 1.0)
            possible = 1.0
            if not tokens:
                possible -= sum(prob for token, _, prob in steps if roles[token] not in first_roles)
                steps = [step for step in steps if roles[step[0]] in first_roles]
            for token, column, prob in steps[:_WIDTH]:
                after = chance * _honest(prob / max(possible, prob))
                if after >= least_chance and roles[token] not in (MARK, END):
                    longer.append((after, (*tokens, token), predictor.advance(state, column)[1]))
        level = sorted(longer, key=lambda run: -run[0])[:_WIDTH]


def _honest(prob: float) -> float:
    """The chance of a token, given the model's probability. Middling ones are the most inflated."""
    return prob * (1 - _OVERCONFIDENCE * prob * (1 - prob))
