"""The predictors behind a model, which its groups of methods share."""

from typing import NamedTuple

from ngram.adaptive.adapting import Adapting, ViewMemory
from ngram.ensemble.mixture import Mixture
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.predictor import Predictor, StreamSentenceScorer
from ngram.generation.refunding import Refunding, ShortContexts
from ngram.scoring.sentence import SentenceScorer
from ngram.store.contents import Contents
from ngram.store.tables import STUPID_BACKOFF


class _Parts(NamedTuple):
    """`trained` wraps `words`, and `predictor` wraps `trained`. A plain model has only one."""

    contents: Contents
    words: BackoffPredictor
    trained: Predictor
    predictor: Predictor
    scorer: SentenceScorer | Refunding | ShortContexts | StreamSentenceScorer


class ModelBase:
    """Holds a model's parts. Each property first checks that a mapped file was not written over.

    Code that reads `_unchecked` does that itself, or touches none of the model's large arrays.
    """

    def __init__(
        self,
        contents: Contents,
        memory: ViewMemory | None = None,
        beneath: "ModelBase | None" = None,
    ) -> None:
        """A view has a `memory`, and shares the predictors of the model `beneath` it."""
        words = beneath._words if beneath else BackoffPredictor(contents)
        trained = beneath._trained if beneath else _as_trained(words)
        predictor = trained if memory is None else Adapting(trained, memory)
        self._unchecked = _Parts(contents, words, trained, predictor, _scorer_of(predictor))
        self._watch = contents.watch
        self._is_plain = predictor is words or isinstance(predictor, ShortContexts)
        self._has_classes = isinstance(trained, Mixture)
        self._stepper = words.stepper
        self._plain_states = words.state_count if self._is_plain else 0
        """The states for which `step` may go straight to the stepper."""
        self._stepped: dict[str, int] = {}
        """The columns of the known words that `step` has been given, as they were spelled."""

    def _checked(self) -> _Parts:
        if self._watch is not None:
            self._watch.check()
        return self._unchecked

    @property
    def _contents(self) -> Contents:
        return self._checked().contents

    @property
    def _words(self) -> BackoffPredictor:
        """The word model, whose counts `complete` and `sample` follow."""
        return self._checked().words

    @property
    def _trained(self) -> Predictor:
        """The model as trained: `_words`, with any word classes or stupid back-off's refunds."""
        return self._checked().trained

    @property
    def _predictor(self) -> Predictor:
        """What answers queries: `_trained`, with whatever a view has observed."""
        return self._checked().predictor


def _as_trained(words: BackoffPredictor) -> Predictor:
    contents = words.contents
    if contents.ensemble is not None and contents.ensemble.members:
        return Mixture(contents, contents.ensemble)
    if contents.smoothing.epsilon is not None and contents.counts is not None:
        return ShortContexts(words)
    return Refunding(words) if contents.smoothing.name == STUPID_BACKOFF else words


def _scorer_of(
    predictor: Predictor,
) -> SentenceScorer | Refunding | ShortContexts | StreamSentenceScorer:
    if isinstance(predictor, BackoffPredictor):
        return predictor.sentences
    if isinstance(predictor, Refunding | ShortContexts):
        return predictor
    return StreamSentenceScorer(predictor)
