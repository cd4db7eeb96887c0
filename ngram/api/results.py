"""The JSON shape of each result, which the commands' `--json` and the server both give."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, TypedDict

from ngram.generation.prompt import Completion
from ngram.generation.typos import Correction
from ngram.model import Model
from ngram.scoring.scores import TokenScore


class Suggestion(TypedDict):
    word: str


class Prediction(TypedDict):
    word: str
    probability: float


class Continuation(TypedDict):
    text: str
    added: str


class Sample(TypedDict):
    text: str


class Score(TypedDict):
    """What is added to a record that has been scored."""

    logprob: float | None
    perplexity: float | None
    tokens: int
    unknown: int


def suggestions(words: Iterable[str]) -> list[Suggestion]:
    return [{"word": word} for word in words]


def predictions(predicted: Iterable[tuple[str, float]]) -> list[Prediction]:
    return [{"word": word, "probability": prob} for word, prob in predicted]


def continuations(text: str, added: str) -> list[Continuation]:
    return [{"text": text + added, "added": added}]


def completions(found: Iterable[Completion]) -> list[dict[str, Any]]:
    return list(map(asdict, found))


def samples(texts: Iterable[str]) -> list[Sample]:
    return [{"text": text} for text in texts]


def corrections(found: Iterable[Correction]) -> list[dict[str, Any]]:
    return [correction._asdict() for correction in found]


def token_scores(scores: Iterable[TokenScore]) -> list[dict[str, Any]]:
    return [score._asdict() for score in scores]


def model_facts(model: Model, file_bytes: int | None) -> dict[str, Any]:
    sentences, tokens = model._contents.corpus_size() or (None, None)
    ensemble, kept = model.ensemble, model._contents.sentences
    return {
        "order": model.order,
        "smoothing": model.smoothing.name,
        "epsilon": model.smoothing.epsilon,
        "discounts": [order._asdict() for order in model.smoothing.discounts],
        "tuned": model.smoothing.tuned,
        "pruned": model.smoothing.pruned,
        "compact": model.is_compact,
        "weights": model.smoothing.weights,
        "ensemble": ensemble and {"classes": ensemble.classes, "ngrams": ensemble.ngrams},
        "tokenizer": {
            k: v
            for k, v in asdict(model.tokenizer).items()
            if k not in ("spacing", "definition", "revision", "variants")
        },
        "sentences": sentences,
        "tokens": tokens,
        "kept_sentences": len(kept.counts) if kept else 0,
        "vocabulary": len(model.vocabulary),
        "folded": model.vocabulary.folded,
        "ngrams": model.sizes,
        "bytes": file_bytes,
    }
