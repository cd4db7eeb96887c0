"""A view of a model that also learns from the text it is shown."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from ngram.adaptive.adapting import Adapting, Memory
from ngram.api.model import Model
from ngram.corpus.reading import Corpus
from ngram.corpus.sentences import SPLITTERS
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.io.files import StrPath
from ngram.tokens.ids import batches
from ngram.tokens.vocabulary import EOS, without_markers


class AdaptiveModel(Model):
    """What `Model.adaptive` returns. Only `observe` changes it, and nothing changes its `model`.

    Its vocabulary is the model's, followed by the new words it has observed. `complete`, `sample`
    and all that reads the corpus's counts are the model's own.
    """

    def __init__(self, model: Model, memory: Memory, unfinished: int | None = None) -> None:
        self.model = model
        self._contents, self._derived = model._contents, model._derived
        self._predictor = Adapting(model._predictor, memory)
        self._learner = Adapting(model._predictor, memory, learns=True)
        self._unfinished = unfinished
        """The state inside a sentence that `observe` has left open."""

    def __reduce__(self) -> tuple[object, ...]:
        return AdaptiveModel, (self.model, self._learner.memory, self._unfinished)

    def adaptive(self) -> "AdaptiveModel":
        """A second view, which knows what this one does and from now on learns apart from it."""
        return AdaptiveModel(self.model, deepcopy(self._learner.memory), self._unfinished)

    def observe(self, text: Text | Iterable[Text], *, eos: bool = True) -> None:
        """Learn from a string of any length, a list of tokens, or a corpus as `train` takes it.

        With `eos=False` the last sentence is unfinished, and the next text goes on with it.
        """
        last: Text | None = None
        for batch in batches(self._sentences(text), self.tokenizer):
            *whole, last = batch if last is None else [last, *batch]
            self._finish(whole)
        if eos:
            self._finish([last or []])
        else:
            self._extend(last or [])

    def save(self, path: StrPath, *, threads: int | None = None) -> None:
        raise NgramError(
            "a model file does not hold what a view has observed; pickle the view, or save "
            "its .model"
        )

    def _sentences(self, text: Text | Iterable[Text]) -> Iterable[Text]:
        if isinstance(text, Corpus):
            return text
        if isinstance(text, str):
            split = "lines" if self.tokenizer.name == "whitespace" else "paragraphs"
            return SPLITTERS["stanzas" if self.tokenizer.newlines else split](text)
        if isinstance(text, bytes) or not isinstance(text, Iterable):
            raise NgramError(f"observe takes a string, tokens or sentences, not {text!r:.60}")
        items: list[Any] = list(text)
        return [items] if all(map(self._is_token, items)) else items

    def _is_token(self, item: object) -> bool:
        return isinstance(item, str) and (len(item.split()) < 2 or item in self.model.vocabulary)

    def _finish(self, sentences: list[Text]) -> None:
        if sentences and self._unfinished is not None:
            self._extend(sentences.pop(0))
            self._learner.advance(self._unfinished, EOS)
            self._unfinished = None
        if sentences:
            self._learner.score_batch(sentences, keep_empty=False)

    def _extend(self, text: Text) -> None:
        for word in without_markers(self.tokenizer.tokens(text)):
            state = self._learner.start(()) if self._unfinished is None else self._unfinished
            self._unfinished = self._learner.read(state, word)
