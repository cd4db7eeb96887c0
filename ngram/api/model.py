"""The public face of a language model."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ngram.adaptive.adapting import Adapting, Memory
from ngram.corpus.text import Text
from ngram.ensemble.mixture import Mixture
from ngram.errors import NgramError, whole_number
from ngram.formats.dispatch import load_contents, save_contents
from ngram.generation.conditions import choose_conditions
from ngram.generation.derived import Derived
from ngram.generation.predict import suggestions as autocomplete
from ngram.generation.predictor import Predictor
from ngram.generation.prompt import Prompt
from ngram.generation.sample import sampling
from ngram.generation.sample.transitions import sampler_transitions
from ngram.generation.search.completion import Completion
from ngram.generation.steps import choose_style
from ngram.io.files import StrPath
from ngram.runtime.arrays import Float64s, Integers
from ngram.runtime.parallel import thread_count
from ngram.runtime.seeds import Seed, generator
from ngram.scoring.evaluation import Evaluation, evaluate
from ngram.scoring.explanation import Explanation
from ngram.scoring.scores import Scored, log_of_base
from ngram.smoothing.methods import Epsilon, choose_smoothing, resmoothed
from ngram.store.class_models import Ensemble
from ngram.store.contents import Contents
from ngram.store.matrices import count_matrix
from ngram.store.tables import Smoothing
from ngram.tokens.ids import batches
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from ngram.api.adaptive import AdaptiveModel
    from ngram.chain import Chain


class Model:
    """An n-gram language model, from `ngram.train` or `ngram.load`. It never changes.

    Wherever it takes text it takes a list of tokens too. Text begins a sentence unless `bos` is
    False, and logarithms are natural unless a `base` is given.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._derived, ensemble = Derived(contents), contents.ensemble
        self._predictor = (
            Mixture(self._derived, ensemble)
            if ensemble is not None and ensemble.members
            else Predictor(self._derived)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self._contents,)

    def __repr__(self) -> str:
        mixed = ", ensemble" * (self.ensemble is not None)
        return (
            f"<{type(self).__name__} of order {self.order}, {self.smoothing}{mixed}: "
            f"{len(self.vocabulary):,} words, {sum(self.sizes):,} n-grams>"
        )

    @property
    def order(self) -> int:
        return self._contents.tables.trie.order

    @property
    def vocabulary(self) -> Vocabulary:
        return self._predictor.vocabulary

    @property
    def tokenizer(self) -> Tokenizer:
        return self._contents.tokenizer

    @property
    def smoothing(self) -> Smoothing:
        return self._contents.smoothing

    @property
    def ensemble(self) -> Ensemble | None:
        """The class models that the word model is mixed with; None in a plain model."""
        return self._contents.ensemble

    @property
    def sizes(self) -> list[int]:
        """How many distinct n-grams there are of each length, from 1 up."""
        sizes: list[int] = np.diff(self._contents.tables.trie.levels[1:]).tolist()
        return sizes

    @property
    def word_counts(self) -> Integers:
        """How often each word of the vocabulary occurred; </s> counts the sentences."""
        return self._contents.counts_for("word_counts")[self._contents.tables.trie.level(1)]

    def counts(self, k: int) -> "csr_array[np.int64]":
        """The k-gram counts: a row for each of `contexts(k)`, a column for each word."""
        k = whole_number("k", k, 1, self.order)
        return count_matrix(self._contents.tables.trie, self._contents.counts_for("counts"), k)

    def contexts(self, k: int) -> list[tuple[str, ...]]:
        """The k - 1 words that each row of `counts(k)` stands for."""
        k = whole_number("k", k, 1, self.order)
        return self.vocabulary.spell_rows(self._contents.tables.trie.ngrams(k - 1))

    def smoothed(
        self, smoothing: str | None = None, *, epsilon: Epsilon = None, threads: int | None = None
    ) -> "Model":
        """A new model from the same counts. It is plain, even if this one is an ensemble."""
        request = choose_smoothing(smoothing, epsilon)
        return Model(resmoothed(self._contents, request, thread_count(threads)))

    def updated(self, corpus: Iterable[Text], *, threads: int | None = None) -> "Model":
        """The model that training on the old text and this together would give."""
        from ngram.combining.merge import update_contents

        return Model(update_contents(self._contents, corpus, thread_count(threads)))

    def pruned(
        self,
        *,
        min_counts: int | Sequence[int] | None = None,
        size: int | None = None,
        threads: int | None = None,
    ) -> "Model":
        """A smaller model: of the n-grams seen often enough, or of the `size` that matter most."""
        from ngram.combining.prune import prune_contents

        return Model(prune_contents(self._contents, min_counts, size, thread_count(threads)))

    def save(self, path: StrPath, *, threads: int | None = None) -> None:
        """Write the model to one file, as ARPA if its name ends in .arpa, .arpa.gz or the like.

        An earlier file there stays whole until this one is.
        """
        save_contents(path, self._contents, thread_count(threads))

    def prob(self, word: str, context: Text = "", *, bos: bool = True) -> float:
        """P(word | context)."""
        return math.exp(self._predictor.step(self.start(context, bos=bos), word)[0])

    def distribution(self, context: Text = "", *, bos: bool = True) -> Float64s:
        """P(word | context) for every word of the vocabulary."""
        return self._predictor.distribution(self.start(context, bos=bos))

    def start(self, context: Text = "", *, bos: bool = True) -> int:
        """The state to begin `step` from. Equal states have equal futures."""
        return self._predictor.start(context, bos)

    def step(self, state: int, word: str) -> tuple[float, int]:
        """The log-probability of one more token, and the state after it. "</s>" ends a sentence."""
        return self._predictor.step(self._predictor.checked_state(state), word)

    def score(
        self,
        text: Text,
        *,
        base: float | None = None,
        bos: bool = True,
        eos: bool = True,
        per_token: bool = False,
    ) -> float:
        """The log-probability of one sentence; with `per_token`, its mean over the tokens."""
        total, tokens = self._predictor.score(text, bos, eos)
        return total / log_of_base(base) / (max(tokens, 1) if per_token else 1)

    def score_many(
        self,
        sentences: Iterable[Text],
        *,
        base: float | None = None,
        bos: bool = True,
        eos: bool = True,
        per_token: bool = False,
        threads: int | None = None,
    ) -> Float64s:
        """The `score` of each sentence, many times faster than a loop."""
        scored = self.score_batches(sentences, bos=bos, eos=eos, threads=threads)
        return np.concatenate([np.empty(0), *(batch.totals(base, per_token) for batch in scored)])

    def score_batches(
        self,
        sentences: Iterable[Text],
        *,
        bos: bool = True,
        eos: bool = True,
        threads: int | None = None,
    ) -> Iterator[Scored]:
        """Score lazily. A batch has `.totals()`, `.tokens` and `.unknown` for each sentence."""
        parts, workers = batches(sentences, self.tokenizer), thread_count(threads)
        return self._predictor.score_batches(parts, workers, bos=bos, eos=eos)

    def explain(self, text: Text, *, bos: bool = True, eos: bool = True) -> Explanation:
        """Each token's share of the score, and the length of the n-gram that it matched."""
        return self._predictor.explain(text, bos, eos)

    def evaluate(
        self,
        corpus: Iterable[Text],
        *,
        completion: bool = False,
        adapt: bool = False,
        threads: int | None = None,
    ) -> Evaluation:
        """Perplexity on held-out text and, with `completion`, how well `suggest` does on it.

        With `adapt`, an `adaptive` view observes each token after scoring it, and is then dropped.
        """

        def reader() -> Predictor:
            return Adapting.over(self._predictor, learns=True) if adapt else self._predictor

        sentences, workers = batches(corpus, self.tokenizer), thread_count(threads)
        if typist := autocomplete.Typist(reader()) if completion else None:
            sentences = typist.following(sentences)
        scored = reader().score_batches(sentences, workers, keep_empty=False)
        result = evaluate(scored, self.smoothing.normalised)
        return typist.report(result) if typist else result

    def adaptive(self) -> "AdaptiveModel":
        """A view of this model that also learns from the text given to its `observe`."""
        from ngram.api.adaptive import AdaptiveModel

        return AdaptiveModel(self, Memory())

    def predict(
        self, context: Text = "", k: int = 5, *, prefix: str = "", bos: bool = True
    ) -> list[tuple[str, float]]:
        """The k likeliest next tokens and their probabilities; `prefix` ignores letter case."""
        if not isinstance(prefix, str | None):
            raise NgramError(f"prefix must be a string, not {prefix!r:.60}")
        k = whole_number("k", k, 1)
        return self._predictor.ranking(self.start(context, bos=bos))(k, prefix, False)

    def suggest(self, text: str, k: int = 3) -> list[str]:
        """The k likeliest words for raw text as it is being typed, half a word included."""
        return autocomplete.suggest(self._predictor, text, whole_number("k", k, 1))

    def complete(
        self,
        prompt: Text = "",
        k: int = 3,
        *,
        min_words: int | None = None,
        max_words: int | None = None,
        smoothed: bool = False,
        bos: bool = True,
    ) -> list[Completion]:
        """Exactly the k likeliest sentences that begin with `prompt`, best first.

        Each step is one that the corpus took, unless `smoothed`. Lengths count tokens, the
        prompt's included. An ensemble's smoothed search is not exact: see docs/guide/ensemble.md.
        """
        lengths = choose_conditions(self.tokenizer, min_words=min_words, max_words=max_words)
        start, k = Prompt(self._contents, prompt, bos), whole_number("k", k, 1)
        return self._predictor.complete(start, k, lengths, bool(smoothed))

    def fill(
        self, text: Text, k: int = 3, *, choices: Iterable[str] | None = None
    ) -> list[Completion]:
        """The k best-scoring ways to fill each ___ with a token, or with one of `choices`."""
        return self._predictor.fill(text, whole_number("k", k, 1), choices)

    def sample(
        self,
        n: int = 1,
        prompt: Text = "",
        *,
        seed: Seed = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        smoothed: bool = False,
        bos: bool = True,
        contains: str | Iterable[str] | None = None,
        ends_with: Text | None = None,
        avoid: str | Iterable[str] | None = None,
        min_words: int | None = None,
        max_words: int | None = None,
        max_chars: int | None = None,
        novel: bool = False,
    ) -> list[str]:
        """Draw n whole sentences from among those that meet every condition.

        Args:
            seed: A number, for the same text each time, or a generator to draw from.
            temperature: Below 1 favours likely steps, above 1 evens them out; 0 takes the best.
            top_k: Each step is among the k likeliest.
            top_p: Each step is among the fewest that hold this share of the probability.
            smoothed: Draw from the smoothed model, not just the steps that the corpus took.
            contains: A word, or up to four, that must all appear.
            ends_with: The last words, closing punctuation aside.
            avoid: Words that must not appear.
            min_words: The fewest tokens, the prompt's included.
            max_words: The most. A sentence is never cut short to fit.
            max_chars: The longest text.
            novel: Never return a sentence of the training text.
        """
        conditions = choose_conditions(
            self.tokenizer,
            contains=contains,
            ends_with=ends_with,
            avoid=avoid,
            min_words=min_words,
            max_words=max_words,
        )
        n, start = whole_number("n", n, 0), Prompt(self._contents, prompt, bos)
        style, rng = choose_style(smoothed, temperature, top_k, top_p), generator(seed)
        max_chars = None if max_chars is None else whole_number("max_chars", max_chars, 1)
        walks = self._predictor.walks(start, style, conditions, rng)
        return sampling.sample(self._derived, walks, n, start, conditions, max_chars, novel)

    def is_copy(self, text: Text) -> bool:
        """Whether the text, quotes and brackets aside, was a sentence of the training corpus."""
        return self._contents.is_copy(self.tokenizer.tokens(text))

    def chain(self) -> "Chain":
        """The default sampler as a Markov chain over contexts, ending in the state "</s>"."""
        from ngram.chain import Chain

        matrix, states, start = sampler_transitions(self._derived)
        return Chain(matrix, states=states, initial={states[start]: 1.0})


def load(
    path: StrPath,
    *,
    tokenizer: str | None = None,
    lowercase: bool = False,
    encoding: str | None = None,
    threads: int | None = None,
) -> Model:
    """Open a model file, which is checked and mapped into memory, or an ARPA file.

    The options are for ARPA, which does not record them. Its tokenizer is "whitespace" by default.
    """
    return Model(load_contents(path, tokenizer, lowercase, encoding, thread_count(threads)))
