"""Making one model from several."""

from collections.abc import Iterable
from dataclasses import replace

from ngram.combining.merge import merge_contents
from ngram.combining.mix import mix_contents
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.model import AdaptiveModel, Model
from ngram.runtime.workspace import thread_count
from ngram.store.contents import Contents


def merge(
    models: Iterable[Model], weights: Iterable[int] | None = None, *, threads: int | None = None
) -> Model:
    """The model that training on all of their text together would give.

    Args:
        weights: A whole number for each model. Its text counts that many times.

    >>> from ngram import train
    >>> both = merge([train(["i like dogs"]), train(["i like cats"])])
    >>> both.score("i like cats") == train(["i like dogs", "i like cats"]).score("i like cats")
    True
    >>> merge([train(["i like dogs"]), train(["i like cats"])], weights=[2, 1]).count("like dogs")
    2
    """
    parts = _contents(models)
    return _blocking_all(parts, merge_contents(parts, weights, thread_count(threads)))


def mix(
    models: Iterable[Model],
    weights: Iterable[float] | None = None,
    *,
    dev: Iterable[Text] | None = None,
    threads: int | None = None,
) -> Model:
    """Interpolate models, of any orders and vocabularies, into one back-off model.

    Args:
        weights: One for each model, in proportion. They are equal by default.
        dev: Held-out text to learn the weights from. `.smoothing.weights` shows them.

    >>> from ngram import train
    >>> dogs, cats = (train([text], smoothing="mle") for text in ("i like dogs", "i like cats"))
    >>> round(mix([dogs, cats], [3, 1]).prob("dogs", "i like"), 2)
    0.75
    """
    parts = _contents(models)
    return _blocking_all(parts, mix_contents(parts, weights, dev, thread_count(threads)))


def _blocking_all(parts: list[Contents], combined: Contents) -> Model:
    blocklist = dict.fromkeys(entry for part in parts for entry in part.blocklist)
    return Model(replace(combined, blocklist=tuple(blocklist)))


def _contents(models: Iterable[Model]) -> list[Contents]:
    listed = list(models) if isinstance(models, Iterable) else []
    if not listed or not all(isinstance(model, Model) for model in listed):
        raise NgramError(f"expected a list of models, not {models!r:.60}; open files with load")
    if any(isinstance(model, AdaptiveModel) for model in listed):
        raise NgramError("what a view has observed cannot be combined; pass its .model")
    return [model._contents for model in listed]
