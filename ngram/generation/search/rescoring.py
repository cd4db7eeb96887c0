"""Filling blanks with a model that is no back-off table.

The word model is asked for many more results than are wanted, and those are ranked again.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.predictor import Predictor, score_batch
from ngram.generation.search.blanks import fill
from ngram.generation.search.completion import Completion
from ngram.tokens.template import Template

# How many results are ranked again, beyond those asked for. Each further open blank multiplies the
# search by its number.
_FILLINGS, _FILLINGS_OF_SEVERAL = 2_000, 40


def rescored_fillings(
    model: BackoffPredictor,
    predictor: Predictor,
    text: Text,
    k: int,
    choices: Iterable[Text] | None,
) -> list[Completion]:
    # Both may be generators, and are read more than once.
    text, choices = _reusable(text), _reusable(choices)
    options = Template(model.contents.tokenizer, model.vocabulary, text, choices).options
    width = _FILLINGS if options.count(None) < 2 else _FILLINGS_OF_SEVERAL
    found = None
    with suppress(NgramError):  # too wide a search, where one for k alone may still fit
        found = fill(model, text, k + width, choices)
    found = found or fill(model, text, k, choices)
    if not found:
        return []
    return _best(
        found, score_batch(predictor, [each.tokens for each in found]).totals().tolist(), k
    )


def _best(found: list[Completion], scores: Iterable[float], k: int) -> list[Completion]:
    ranked = sorted(zip(found, scores, strict=True), key=lambda pair: -pair[1])[:k]
    return [replace(each, logprob=score) for each, score in ranked if score > -math.inf]


def _reusable(items: Any) -> Any:
    return list(items) if isinstance(items, Iterator) else items
