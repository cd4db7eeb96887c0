"""The predictor behind a model, which its groups of methods share."""

from ngram.adaptive.adapting import Adapting, ViewMemory
from ngram.ensemble.mixture import Mixture
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.kenlm import KenlmPredictor
from ngram.generation.predictor import Predictor
from ngram.generation.refunding import Refunding, ShortContexts
from ngram.store.contents import Contents
from ngram.store.kenlm import KenlmTables
from ngram.store.tables import STUPID_BACKOFF


class ModelBase:
    """Holds a model's predictor. Each property first checks that its file was not written over.

    Code that reads `_unchecked` does that itself, or touches none of the model's large arrays.
    """

    def __init__(
        self,
        contents: Contents,
        memory: ViewMemory | None = None,
        beneath: "ModelBase | None" = None,
    ) -> None:
        """A view has a `memory`, and shares the predictors of the model `beneath` it."""
        words, trained = (beneath._words, beneath._trained) if beneath else _predictors(contents)
        self._word_model: BackoffPredictor | None = words
        self._unchecked: Predictor = trained if memory is None else Adapting(trained, memory)
        self._watch = contents.watch
        # `step` reads these on every call, so they are kept at hand.
        self._stepper, self._word_states = words and words.stepper, self._unchecked.word_states
        self._stepped: dict[str, int] = {}
        """The columns of the known words that `step` has been given, as they were spelled."""

    @property
    def _predictor(self) -> Predictor:
        """What answers queries."""
        if self._watch is not None:
            self._watch.check()
        return self._unchecked

    @property
    def _contents(self) -> Contents:
        return self._predictor.contents

    @property
    def _trained(self) -> Predictor:
        """The same, without what a view has observed."""
        return self._predictor.trained

    @property
    def _words(self) -> BackoffPredictor:
        """The word model, whose rows `complete` and `sample` follow."""
        contents = self._contents
        return self._word_model or BackoffPredictor(contents)  # tables without rows say why not


def _predictors(contents: Contents) -> tuple[BackoffPredictor | None, Predictor]:
    """The word model, and the model as it was trained. Only this asks what kind that is."""
    if isinstance(contents.tables, KenlmTables):
        return None, KenlmPredictor(contents, contents.tables)
    words = BackoffPredictor(contents)
    if contents.ensemble is not None and contents.ensemble.members:
        return words, Mixture(contents, contents.ensemble)
    if contents.smoothing.epsilon is not None and contents.counts is not None:
        return words, ShortContexts(words)
    return words, Refunding(words) if contents.smoothing.name == STUPID_BACKOFF else words
