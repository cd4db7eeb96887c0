"""The JSON shape of each result, which the commands' `--json` and the server both give."""

from dataclasses import asdict, astuple
from typing import Any, get_type_hints

from ngram.generation.prompt import Completion
from ngram.generation.typos import Correction
from ngram.model import Model
from ngram.scoring.scores import TokenScore

Record = dict[str, Any]

FIELDS: dict[str, dict[str, Any]] = {
    "suggest": {"word": str},
    "continuation": {"text": str, "added": str},
    "predict": {"word": str, "probability": float},
    "complete": get_type_hints(Completion),
    "fill": get_type_hints(Completion),
    "sample": {"text": str},
    "sources": {"text": str},
    "correct": {"text": str},
    "corrections": get_type_hints(Correction),
    "explain": get_type_hints(TokenScore),
}
"""For some methods of `Model`, the fields of each result and their types."""
SCORE_FIELDS = {"logprob": float | None, "perplexity": float | None, "tokens": int, "unknown": int}
"""What is added to a record that has been scored."""


def answer(method: str, model: Model, **arguments: object) -> list[Record]:
    """Call one of the methods in FIELDS, and give each of its results as a record."""
    found = getattr(model, method)(**arguments)
    if method == "continuation":
        found = [(arguments["text"] + found, found)]
    results = [found] if isinstance(found, str) else found
    return [dict(zip(FIELDS[method], _values(each), strict=True)) for each in results]


def _values(result: str | Completion | tuple[object, ...]) -> tuple[object, ...]:
    if isinstance(result, Completion):
        return astuple(result)
    return (result,) if isinstance(result, str) else result


def model_facts(model: Model, file_bytes: int | None) -> Record:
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
