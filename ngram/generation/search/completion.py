"""Whole sentences that finish a prompt."""

from dataclasses import dataclass

from ngram.errors import NgramError
from ngram.generation.conditions import Conditions, added_lengths
from ngram.generation.derived import Derived
from ngram.generation.prompt import Prompt
from ngram.generation.search.best_first import MAX_PATHS, Space, best_endings
from ngram.generation.steps import Style


@dataclass(frozen=True)
class Completion:
    """A whole sentence, and the natural log-probability that it was ranked by."""

    text: str
    tokens: list[str]
    logprob: float

    def __str__(self) -> str:
        return self.text


def complete(
    derived: Derived, prompt: Prompt, k: int, lengths: Conditions, smoothed: bool
) -> list[Completion]:
    model = derived.model
    space = Space(
        model.tables,
        derived.steps(Style(smoothed)),
        derived.ranked(smoothed),
        model.vocabulary.is_punctuation,
        *added_lengths(lengths, prompt.tokens),
    )
    completions = []
    for words, logprob in best_endings(space, prompt.state, min(k, MAX_PATHS)):
        tokens = prompt.tokens + model.vocabulary.spell(words)
        completions.append(Completion(prompt.write(tokens), tokens, logprob))
    if not completions:
        names = " and ".join(lengths.given())
        within = f" within {names}; loosen that, or" if names else ";"
        raise NgramError(f"this prompt cannot be completed{within} try smoothed={not smoothed}")
    return completions
