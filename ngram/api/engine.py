"""The predictors behind a model, which its groups of methods share."""

from ngram.adaptive.adapting import Adapting, Memory
from ngram.ensemble.mixture import Mixture
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.predictor import Predictor, StreamSentenceScorer
from ngram.store.contents import Contents


class Engine:
    """Each predictor is the one before it, unless the model adds something."""

    def __init__(
        self, contents: Contents, memory: Memory | None = None, beneath: "Engine | None" = None
    ) -> None:
        """A view has a `memory`, and shares the predictors of the model `beneath` it."""
        self._contents = contents
        self._words: BackoffPredictor = beneath._words if beneath else BackoffPredictor(contents)
        """The word model, whose counts `complete` and `sample` follow."""
        self._trained: Predictor = beneath._trained if beneath else _with_classes(self._words)
        """With an ensemble's classes."""
        self._predictor = self._trained if memory is None else Adapting(self._trained, memory)
        """With what a view has observed."""
        self._is_plain = self._predictor is self._words
        self._scorer = (
            self._words.sentences if self._is_plain else StreamSentenceScorer(self._predictor)
        )
        self._stepped: dict[str, int] = {}
        """The columns of the known words that `step` has been given, as they were spelled."""


def _with_classes(words: BackoffPredictor) -> Predictor:
    ensemble = words.contents.ensemble
    return Mixture(words.contents, ensemble) if ensemble is not None and ensemble.members else words
