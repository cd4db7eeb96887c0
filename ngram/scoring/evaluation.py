"""How well a model predicts a corpus."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ngram.errors import NgramError, whole_number
from ngram.scoring.scores import Scored
from ngram.scoring.sentence import Totals
from ngram.tokens.vocabulary import UNSEEN, Vocabulary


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


def unknown_charge(vocabulary: Vocabulary, size: int | None) -> float:
    """What to add to an unknown word's log-probability if the language has `size` tokens.

    P(<unk>) is then shared by the tokens that the vocabulary lacks and <unk> itself, as in a mix.
    """
    if size is None:
        return 0.0
    sharers = whole_number("vocabulary_size", size, len(vocabulary)) - len(vocabulary) + 1
    return min(-math.log(sharers) - vocabulary.unseen_share, 0.0)


def evaluate(corpus: Iterable[Scored], normalised: bool = True, charge: float = 0.0) -> Evaluation:
    """`charge` is added for each word outside the vocabulary."""
    logprob = known_logprob = 0.0
    tokens = unknown = sentences = 0
    for scored in corpus:
        is_unknown = scored.is_unknown
        logprob += float(scored.logprobs.sum()) + charge * int((scored.stream.ids == UNSEEN).sum())
        known_logprob += float(scored.logprobs[~is_unknown].sum())
        tokens += int(scored.tokens.sum())
        unknown += int(is_unknown.sum())
        sentences += len(scored.tokens)
    return _evaluation(logprob, tokens, known_logprob, tokens - unknown, sentences, normalised)


def evaluate_few(
    score: Callable[[str, bool, bool], Totals], corpus: list[str], normalised: bool
) -> Evaluation:
    """`evaluate`, a sentence at a time."""
    logprob = known_logprob = 0.0
    tokens = known = sentences = 0
    for text in corpus:
        own_logprob, own_tokens, own_known_logprob, own_known, _ = score(text, True, True)
        if own_tokens > 1:  # else it has only </s>
            logprob += own_logprob
            tokens += own_tokens
            known_logprob += own_known_logprob
            known += own_known
            sentences += 1
    return _evaluation(logprob, tokens, known_logprob, known, sentences, normalised)


def _evaluation(
    logprob: float, tokens: int, known_logprob: float, known: int, sentences: int, normalised: bool
) -> Evaluation:
    if not sentences:
        raise NgramError("there is nothing to evaluate; give text with at least one word")
    # A frozen class's constructor would take a third as long as scoring a sentence does.
    result = object.__new__(Evaluation)
    vars(result).update(
        perplexity=_perplexity(logprob, tokens) if normalised else None,
        perplexity_known=_perplexity(known_logprob, known) if normalised else None,
        logprob=logprob,
        tokens=tokens,
        unknown=tokens - known,
        sentences=sentences,
    )
    return result


def _perplexity(logprob: float, tokens: int) -> float:
    try:
        return math.exp(-logprob / tokens)
    except OverflowError:
        return math.inf
