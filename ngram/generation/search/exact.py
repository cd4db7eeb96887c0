"""The k likeliest sentences that finish a prompt, however they read."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from ngram.errors import NgramError, option
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import ConditionAutomaton, Conditions, added_lengths, compile_rules
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Prompt
from ngram.generation.search import best_first
from ngram.generation.search.best_first import Goal, best_endings
from ngram.generation.search.completion import Completion
from ngram.generation.steps import Decoding
from ngram.tokens.vocabulary import EOS, MARKERS, UNK

# An ensemble is no back-off table, so it ranks again this many more of the word model's best.
_COMPLETIONS = 200


def exact_completions(
    model: BackoffPredictor, prompt: Prompt, k: int, conditions: Conditions, smoothed: bool
) -> list[Completion]:
    vocabulary, k = model.vocabulary, min(k, best_first.MAX_PATHS)
    goal = Goal(prompt.state, k, _rules(model, prompt, conditions), vocabulary.is_punctuation)
    completions = []
    for words, logprob in best_endings(model, Decoding(smoothed), goal):
        tokens = prompt.tokens + vocabulary.spell(words)
        added = prompt.added_in(prompt.write(tokens))
        completions.append(Completion(prompt.text + added, tokens, logprob, added))
    if not completions:
        names = " and ".join(map(option, conditions.given()))
        within = f" within {names}; loosen that, or" if names else ";"
        raise NgramError(
            f"this prompt cannot be completed{within} try {option('smoothed', not smoothed)}"
        )
    return completions


def _rules(model: BackoffPredictor, prompt: Prompt, conditions: Conditions) -> ConditionAutomaton:
    """What the prompt itself has of `avoid` is the user's own, so the rules begin after it."""
    tokens, sizes = tuple(prompt.tokens), set(map(len, conditions.avoid))
    starts = (
        i + 1 for i in range(len(tokens)) for n in sizes if tokens[i : i + n] in conditions.avoid
    )
    rules = compile_rules(conditions, model.vocabulary, tokens[max(starts, default=0) :])
    least, most = added_lengths(conditions, tokens)
    return rules._replace(least=least, most=most)


def rescored_completions(
    model: BackoffPredictor, predictor: Predictor, prompt: Prompt, k: int, conditions: Conditions
) -> list[Completion]:
    found = exact_completions(model, prompt, k + _COMPLETIONS, conditions, smoothed=True)
    start = predictor.start(prompt.tokens, prompt.bos)

    @cache
    def step(state: int, word: str) -> tuple[float, int]:
        """As in all generation, <unk> is dropped and the step renormalised."""
        logprob, following = predictor.advance(state, predictor.columns[word])
        unknown = math.exp(predictor.advance(state, UNK)[0])
        return logprob - np.log1p(-unknown).item(), following

    def score(completion: Completion) -> float:
        state, total = start, 0.0
        for word in (*completion.tokens[len(prompt.tokens) :], MARKERS[EOS]):
            logprob, state = step(state, word)
            total += logprob
        return total

    rescored = [replace(each, logprob=score(each)) for each in found]
    return sorted(
        (each for each in rescored if each.logprob > -math.inf), key=lambda each: -each.logprob
    )[:k]
