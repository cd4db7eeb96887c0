"""The public face of a language model."""

import dataclasses
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Self

from ngram.adaptive.adapting import Adapting, ViewMemory
from ngram.adaptive.observing import Observer
from ngram.api.counting import CountingMethods
from ngram.api.decoding import DecodingMethods
from ngram.api.sampling import SamplingMethods
from ngram.api.scoring import ScoringMethods
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.formats.dispatch import load_model, save_model, saved_format
from ngram.formats.native.model_file import Stored
from ngram.formats.native.views import View, read_learned, write_learned
from ngram.generation.blocklist import entries_of
from ngram.generation.forward import sampler_transitions
from ngram.io.files import StrPath
from ngram.runtime.parallel import thread_count
from ngram.smoothing.methods import Epsilon, choose_smoothing, resmoothed
from ngram.store.class_models import Ensemble
from ngram.store.contents import Contents
from ngram.store.tables import Smoothing
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from ngram.chain import Chain


class Model(CountingMethods, ScoringMethods, DecodingMethods, SamplingMethods):
    """An n-gram language model, from `ngram.train` or `ngram.load`. It never changes.

    Wherever it takes text it takes a list of tokens too. Text begins a sentence unless `bos` is
    False, and logarithms are natural unless a `base` is given.
    """

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self._contents,)

    def __repr__(self) -> str:
        mixed = "" if self._unchecked.contents.ensemble is None else ", ensemble"
        compact = ", compact" if self.is_compact else ""
        return (
            f"<{type(self).__name__} of order {self.order}, {self.smoothing}{mixed}{compact}: "
            f"{len(self.vocabulary):,} words, {sum(self.sizes):,} n-grams>"
        )

    @property
    def order(self) -> int:
        return self._unchecked.order

    @property
    def vocabulary(self) -> Vocabulary:
        return self._unchecked.vocabulary

    @property
    def tokenizer(self) -> Tokenizer:
        return self._unchecked.contents.tokenizer

    @property
    def smoothing(self) -> Smoothing:
        return self._unchecked.contents.smoothing

    @property
    def ensemble(self) -> Ensemble | None:
        """The class models that the word model is mixed with; None in a plain model."""
        return self._contents.ensemble

    @property
    def is_compact(self) -> bool:
        """Whether `compact` made it, so that its probabilities are rounded."""
        return self._unchecked.contents.is_compact

    @property
    def sizes(self) -> list[int]:
        """How many distinct n-grams there are of each length, from 1 up."""
        return self._unchecked.sizes

    def smoothed(
        self,
        smoothing: str | None = None,
        *,
        epsilon: Epsilon = None,
        weights: Iterable[float] | None = None,
        threads: int | None = None,
    ) -> Self:
        """A new model from the same counts. It is plain, even if this one is an ensemble.

        >>> model.smoothed("mle").prob("lamp", "The keeper")
        0.0
        """
        request = choose_smoothing(smoothing, epsilon, weights)
        return self._with(resmoothed(self._contents, request, thread_count(threads)))

    def updated(
        self,
        corpus: Iterable[Text],
        *,
        counts: Iterable[int] | str | None = None,
        threads: int | None = None,
    ) -> Self:
        """The model that training on the old text and this together would give; `counts` as there.

        >>> "quokka" in model.updated(["The quokka ate the bread."]).vocabulary
        True
        """
        from ngram.combining.merge import update_contents

        return self._with(update_contents(self._contents, corpus, counts, thread_count(threads)))

    def pruned(
        self,
        *,
        min_counts: int | Sequence[int] | None = None,
        size: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> Self:
        """A smaller model: of the n-grams seen often enough, or of the `size` that matter most.

        With `min_counts` alone it works within `memory`, as `train` does. A compact model gives a
        compact one.

        >>> sum(model.pruned(size=2000).sizes)
        2000
        """
        from ngram.combining.prune import prune_contents

        threads = thread_count(threads)
        pruned = self._with(prune_contents(self._contents, min_counts, size, memory, threads))
        return pruned.compact(threads=threads) if self.is_compact else pruned

    def compact(
        self,
        *,
        bits: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
    ) -> Self:
        """The same n-grams and counts in about a ninth of the bytes, with rounded probabilities.

        `bits` is what each probability takes: by default 8, or 6 or 7 for a large model's long
        n-grams. It works within `memory`, as `train` does.

        >>> small = model.compact()
        >>> small.sizes == model.sizes, small.sample(3, seed=1) == model.sample(3, seed=1)
        (True, True)
        """
        from ngram.combining.compact import compact_contents

        return self._with(compact_contents(self._contents, bits, memory, thread_count(threads)))

    @property
    def blocklist(self) -> list[str]:
        """The words and phrases that it never writes."""
        return list(self._contents.blocklist)

    def blocking(self, words: str | Iterable[str], *, replace: bool = False) -> Self:
        """The same model, which never writes these words or phrases. Its scores do not change.

        Letter case and possessives are ignored, and "darn*" is any word that begins so. The words
        are added to those that are blocked already, unless they `replace` them.

        >>> model.blocking(["walk*"]).suggest("The keeper w")
        ['was', 'watched', 'with']
        """
        entries = dict.fromkeys([*([] if replace else self.blocklist), *entries_of(words)])
        return self._of(dataclasses.replace(self._contents, blocklist=tuple(entries)))

    def _with(self, contents: Contents) -> Self:
        """A model of other contents, with this one's blocklist."""
        return self._of(dataclasses.replace(contents, blocklist=self._contents.blocklist))

    def _of(self, contents: Contents) -> Self:
        """A view gives a view, which knows what it does."""
        return type(self)(contents)

    def save(self, path: StrPath, *, threads: int | None = None) -> None:
        """Write the model to one file, as ARPA if its name ends in .arpa, .arpa.gz or the like.

        An earlier file there stays whole until this one is. A KenLM trie is saved as a full model.

        >>> model.save("story.arpa")
        >>> ngram.load("story.arpa").sizes == model.sizes
        True
        """
        save_model(path, Stored(self._contents), thread_count(threads))

    def adaptive(self, path: StrPath | None = None) -> "AdaptiveModel":
        """A view of this model that also learns from the text given to its `observe`.

        It starts from what is in `path`, which a view of this model saved with `model=False`.

        >>> view = model.adaptive()
        >>> view.observe("The quokka ate the bread.")
        >>> view.suggest("He saw a quo")
        ['quokka']
        """
        if path is None:
            return AdaptiveModel(self, ViewMemory())
        return AdaptiveModel(self, *read_learned(path, self._trained))

    def is_copy(self, text: Text) -> bool:
        """Whether the text, quotes and brackets aside, was a sentence of the training corpus.

        >>> pets = ngram.train(["i like dogs", "you like cats"])
        >>> pets.is_copy("i like dogs"), pets.is_copy("i like cats")
        (True, False)
        """
        return self._contents.is_copy(self.tokenizer.tokens(text))

    def chain(self) -> "Chain":
        """The raw sampler as a Markov chain over contexts, ending in the state "</s>".

        >>> chain = ngram.train(["i like dogs", "i like cats"], 2).chain()
        >>> chain.transition(("like",), ("cats",))
        0.5
        """
        from ngram.chain import Chain

        matrix, states, start = sampler_transitions(self._words)
        return Chain(matrix, states=states, initial={states[start]: 1.0})


class AdaptiveModel(Model):
    """What `Model.adaptive` returns. `observe` and `forget` change it, but never its `model`.

    Its vocabulary is the model's, followed by the new words it has observed. `complete`, `sample`
    and all that reads the corpus's counts are the model's own. `updated`, `pruned`, `smoothed` and
    `compact` give a view of the new model, which knows what this one does.
    """

    def __init__(self, model: Model, memory: ViewMemory, unfinished: int | None = None) -> None:
        super().__init__(model._contents, memory, model)
        self.model, self._memory = model, memory
        self._observer = Observer(Adapting(self._trained, memory), unfinished)

    def __reduce__(self) -> tuple[object, ...]:
        return AdaptiveModel, (self.model, self._memory, self._observer.unfinished)

    def adaptive(self, path: StrPath | None = None) -> "AdaptiveModel":
        """A second view, which knows what this one does and from now on learns apart from it.

        With a `path`, it knows what is in that file instead.

        >>> first = model.adaptive()
        >>> second = first.adaptive()
        >>> second.observe("The quokka ate the bread.")
        >>> "quokka" in first.vocabulary, "quokka" in second.vocabulary
        (False, True)
        """
        if path is not None:
            return self.model.adaptive(path)
        return AdaptiveModel(self.model, deepcopy(self._memory), self._observer.unfinished)

    def _of(self, contents: Contents) -> Self:
        model = Model(contents)
        return type(self)(model, *self._observer.moved_to(model._trained))

    def observe(self, text: Text | Iterable[Text], *, eos: bool = True) -> None:
        """Learn from a string of any length, a list of tokens, or a corpus as `train` takes it.

        With `eos=False` the last sentence is unfinished, and the next text goes on with it.
        What looks like a secret is learned only from its second sighting.

        >>> view, text = model.adaptive(), "The baker lit the oven."
        >>> view.observe(text)
        >>> view.score(text) > model.score(text)
        True
        """
        self._observer.observe(text, eos)

    def forget(self, word: str) -> None:
        """Remove all that was learned of a word, in any letter case and as a possessive.

        >>> view = model.adaptive()
        >>> view.observe("The Quokka's bread is stale.")
        >>> view.forget("quokka")
        >>> [word for word in view.vocabulary if "uokka" in word]
        []
        """
        AdaptiveModel.__init__(self, self.model, *self._observer.forgetting(word))

    def save(self, path: StrPath, *, model: bool = True, threads: int | None = None) -> None:
        """Write the model and all that the view has learned to one file, for `ngram.load`.

        With `model=False` the file has only what was learned, for `Model.adaptive`, and only its
        owner may read it.

        >>> view = model.adaptive()
        >>> view.observe("The quokka ate the bread.")
        >>> view.save("view.ngram")
        >>> ngram.load("view.ngram").suggest("He saw a quo")
        ['quokka']
        """
        view = View(self._memory, self._observer.unfinished)
        is_arpa = saved_format(path)[0]  # which save_model refuses
        if model or is_arpa:
            save_model(path, Stored(self._contents, view), thread_count(threads))
        else:
            write_learned(path, view, self._contents)


def load(
    path: StrPath,
    *,
    tokenizer: str | None = None,
    lowercase: bool = False,
    encoding: str | None = None,
    threads: int | None = None,
) -> Model:
    """Open a model file, an ARPA file or a KenLM binary. A saved view comes back as a view.

    The options are for other toolkits' files, whose tokenizer is "whitespace" by default.

    >>> model.save("story.ngram")
    >>> load("story.ngram").sizes == model.sizes
    True
    """
    return model_of(load_model(path, tokenizer, lowercase, encoding, thread_count(threads)), path)


def model_of(stored: Stored, path: StrPath) -> Model:
    model = Model(stored.contents)
    model.start()  # indexes the vocabulary, so that the first query is as quick as the rest
    if stored.view is None:
        return model
    view, state = AdaptiveModel(model, *stored.view), stored.view.unfinished
    if state is not None and not view._observer.view.is_state(state):
        raise NgramError(f"{path} is damaged: its parts do not fit together. Copy it again")
    return view
