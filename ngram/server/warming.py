"""Doing before the port opens all that would make a first request slow."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ngram.api.model import Model
from ngram.api.rehearsal import Rehearsal
from ngram.errors import NgramError
from ngram.runtime.dispatch import compiling_everything
from ngram.server.routes import explain_sentences, hints

_COMMON_WORDS = 2_000


def warm_up(models: Mapping[str, Model]) -> None:
    """Ready the kernels on the built-in story, and then the indexes of each model."""
    logger = logging.getLogger("ngram")
    logger.addFilter(_explains_the_wait)
    with compiling_everything(), TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        Rehearsal(Path(scratch)).answer(
            has_ensemble=any(model.ensemble for model in models.values()),
            has_compact=any(model.is_compact for model in models.values()),
        )
        for model in models.values():
            _build_indexes(model)
    logger.removeFilter(_explains_the_wait)


def _explains_the_wait(notice: logging.LogRecord) -> bool:
    return notice.getMessage().startswith("Compiling")


def _build_indexes(model: Model) -> None:
    # The longest rows follow the commonest words, and a row is indexed when it is first read.
    for common in model.vocabulary[:_COMMON_WORDS] if model._word_states else ():
        model.predict([common], bos=False)
    word = next(filter(str.isalpha, model.vocabulary), "a")
    text = f"{word} {word[0]}"
    calls: list[tuple[Any, ...]] = [
        (hints, model, text),
        (_hint_after_reading, model, text),
        (explain_sentences, model, f"{text}. " * 3_000),  # a kernel splits a long text
        (model.score, text),
        (model.score, text.split()),
        (partial(model.score, spell_unknown=True), f"{text} {word}zqxj"),
        (model.complete, text),
        (model.corrections, f"{word} teh {word}"),
        (model.fill, f"{word} ___"),
        (model.sample, 1),
    ]
    for call, *arguments in calls:
        with suppress(NgramError):  # not every kind of model can do everything
            call(*arguments)


def _hint_after_reading(model: Model, text: str) -> None:
    view = model.adaptive()
    view.observe(text)
    hints(view, text)
