"""How well a model predicts a corpus."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ngram.errors import NgramError
from ngram.scoring.scores import Scored


@dataclass(frozen=True)
class Evaluation:
    """How well a model predicts a corpus. `tokens` counts the words and each sentence's </s>."""

    perplexity: float | None
    """None under stupid-backoff, whose scores are not probabilities."""
    perplexity_known: float | None
    """The perplexity of the tokens that are in the vocabulary."""
    logprob: float
    tokens: int
    unknown: int
    sentences: int
    top1: float | None = None
    """With `completion`: the share of words that were the first suggestion, before any letter."""
    top3: float | None = None
    keystrokes_saved: float | None = None
    """With `completion`: the share of keystrokes that three suggestions make unnecessary."""


def evaluate(corpus: Iterable[Scored], normalised: bool = True) -> Evaluation:
    logprob = known_logprob = 0.0
    tokens = unknown = sentences = 0
    for scored in corpus:
        is_unknown = scored.is_unknown
        logprob += float(scored.logprobs.sum())
        known_logprob += float(scored.logprobs[~is_unknown].sum())
        tokens += int(scored.tokens.sum())
        unknown += int(is_unknown.sum())
        sentences += len(scored.tokens)
    if not sentences:
        raise NgramError("there is nothing to evaluate; give text with at least one word")
    if not normalised:
        return Evaluation(None, None, logprob, tokens, unknown, sentences)
    with np.errstate(over="ignore"):
        overall, known = np.exp([-logprob / tokens, -known_logprob / (tokens - unknown)]).tolist()
    return Evaluation(overall, known, logprob, tokens, unknown, sentences)
