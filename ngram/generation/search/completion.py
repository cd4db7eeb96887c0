"""Whole sentences that finish a prompt."""

from dataclasses import dataclass

from ngram.errors import NgramError, option
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import Conditions, added_lengths
from ngram.generation.prompt import Prompt
from ngram.generation.search import best_first
from ngram.generation.search.best_first import Goal, best_endings
from ngram.generation.steps import Decoding


@dataclass(frozen=True)
class Completion:
    """A whole sentence, and the natural log-probability that it was ranked by."""

    text: str
    tokens: list[str]
    logprob: float

    def __str__(self) -> str:
        return self.text


def exact_completions(
    model: BackoffPredictor, prompt: Prompt, k: int, lengths: Conditions, smoothed: bool
) -> list[Completion]:
    vocabulary, k = model.vocabulary, min(k, best_first.MAX_PATHS)
    goal = Goal(prompt.state, k, *added_lengths(lengths, prompt.tokens), vocabulary.is_punctuation)
    completions = []
    for words, logprob in best_endings(model, Decoding(smoothed), goal):
        tokens = prompt.tokens + vocabulary.spell(words)
        completions.append(Completion(prompt.write(tokens), tokens, logprob))
    if not completions:
        names = " and ".join(map(option, lengths.given()))
        within = f" within {names}; loosen that, or" if names else ";"
        raise NgramError(
            f"this prompt cannot be completed{within} try {option('smoothed', not smoothed)}"
        )
    return completions
