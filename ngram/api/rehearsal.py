"""Using every feature once on the built-in story, so that each kernel is compiled.

A kernel is compiled for the types of its arguments, and only real calls say what those are. A new
feature with kernels of its own needs a line here.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from ngram import kenlm
from ngram.api.training import from_counts, merge, mix, train
from ngram.chain import Chain
from ngram.corpus.reading import read
from ngram.errors import NgramError
from ngram.examples import example
from ngram.generation.conditions import NO_RULES
from ngram.generation.walks import AnchoredWalker
from ngram.model import Model, load

_SENTENCE, _PROMPT = "The keeper looked at the sea.", "The keeper"
_SMOOTHERS = (
    "absolute",
    "witten-bell",
    "katz",
    "interpolated",
    "stupid-backoff",
    "add-epsilon",
    "mle",
)
# The least that can be asked for, so that even the story is counted on disk.
_TINY_MEMORY = "1k"
# Enough for iteration to be tried before elimination.
_MANY_STATES = 5_000
# The trigram's context is not listed, as happens in files that other toolkits have pruned.
_ARPA_WITH_A_GAP = (
    "\\data\\\nngram 1=3\nngram 2=1\nngram 3=1\n\n"
    "\\1-grams:\n-1 <s> -1\n-1 </s>\n-1 a -1\n\n"
    "\\2-grams:\n-1 a </s>\n\n\\3-grams:\n-1 <s> a </s>\n\n\\end\\\n"
)


class Rehearsal:
    """Its files go in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def stages(self) -> dict[str, Callable[[], None]]:
        return {
            "Reading text": self._read,
            "Training": self._train,
            "Smoothing": self._smooth,
            "Training on disk": self._train_on_disk,
            "Training from counts": self._train_from_counts,
            "Scoring": lambda: self._score(self._model),
            "Predicting": lambda: self._predict(self._model),
            "Completing": lambda: self._search(self._model),
            "Sampling": lambda: self._sample(self._model),
            "Sampling rare words": lambda: self._sample_as_a_large_model(self._model),
            "Sampling without punctuation": self._sample_unpunctuated,
            "Model files": lambda: self._use(self._reloaded(self._model, "plain.ngram")),
            "ARPA files": self._arpa,
            "KenLM's files": self._kenlm,
            "Combining models": self._combine,
            "Compact models": self._compact,
            "Ensembles": self._ensemble,
            "Adapting": lambda: self._adapt(self._model),
            "Markov chains": self._chains,
        }

    def answer(self, has_ensemble: bool, has_compact: bool) -> None:
        """Only what a server does."""
        self._use(self._model)
        self._sample_as_a_large_model(self._model)
        self._sample_unpunctuated()
        self._adapt(self._model)
        if has_ensemble:
            self._ensemble()
        if has_compact:
            self._compact()

    @cached_property
    def _story(self) -> list[str]:
        return list(map(str, read(example("harbour.txt"))))

    @cached_property
    def _model(self) -> Model:
        return train(self._story, 4)

    def _read(self) -> None:
        # Long passages are split by a kernel.
        book = self._folder / "book.txt"
        book.write_bytes(example("harbour.txt").read_bytes() * 20)
        for split in "prose", "paragraphs", "lines":
            train(read(book, split=split), 2)

    def _train(self) -> None:
        for tokenizer in "whitespace", "chars":
            self._score(train(self._story, 1, tokenizer=tokenizer))
        train([sentence.split() for sentence in self._story], 9)
        train(self._story, lowercase=True, punctuation=False, min_count=2)
        train(self._story, vocabulary=_SENTENCE.split())

    def _smooth(self) -> None:
        train(self._story[50:], dev=self._story[:50])
        for name in _SMOOTHERS:
            train(self._story, smoothing=name)
            self._model.smoothed(name)

    def _train_on_disk(self) -> None:
        for name in "kneser-ney", *_SMOOTHERS:
            model = train(self._story * 4, smoothing=name, memory=_TINY_MEMORY)
        self._score(model)

    def _train_from_counts(self) -> None:
        # Counts past 32 bits take kernels of their own.
        model = train(self._story, counts=[10**10] * len(self._story))
        self._use(model)
        self._use(from_counts(dict(model.most_common(2, 500))))

    def _use(self, model: Model) -> None:
        for use in self._score, self._predict, self._search, self._sample:
            use(model)

    def _score(self, model: Model) -> None:
        model.score(_SENTENCE)
        model.score(_SENTENCE.split())
        model.explain(_SENTENCE)
        model.step(model.start(_PROMPT), "looked")
        model.prob("looked", _PROMPT)
        model.advance([model.start()], [-1])
        for sentences in self._story[:1], self._story[:10], self._story * 5:
            model.score_many(sentences)
            model.evaluate(sentences)

    def _predict(self, model: Model) -> None:
        model.distribution(_PROMPT)
        model.next_logprobs([model.start()])
        model.predict(_PROMPT)
        model.predict(_PROMPT, prefix="l")
        model.suggest(f"{_PROMPT} l")
        model.correct("Teh keeper lit the lmap.")
        model.continuation(f"{_PROMPT} l")
        model.evaluate(self._story[:5], completion=True)

    def _search(self, model: Model) -> None:
        model.fill("The ___ looked at the ___.")
        model.fill("The ___ looked.", choices=["keeper", "cat"])
        with suppress(NgramError):  # not every kind of model can meet every condition
            model.complete(_PROMPT, smoothed=True, max_words=6)
            model.complete(f"{_PROMPT} loo")
            model.complete(_PROMPT, raw=True)
            model.complete(_PROMPT, 1, min_words=60, raw=True)  # a hard search takes another way

    def _sample(self, model: Model) -> None:
        with suppress(NgramError):
            model.sample(1, seed=1, smoothed=True)
            model.sample(3, seed=1, smoothed=True, top_k=5, top_p=0.9, temperature=0.8)
            model.sample(300, seed=1, raw=True)
            model.sample(3, _PROMPT, seed=1, sentences=2, order=2)
            model.sample(1, seed=1, top_k=5, top_p=0.9, temperature=0.8)
            model.sample(1, seed=1, contains="lamp", ends_with="the sea", max_words=30)
            model.sample(1, seed=1, novel=True, max_chars=80)
            model.sample(1, seed=1, contains=["lamp", "baker", "cat"])  # as do rare conditions
            model.is_copy(_SENTENCE)

    def _sample_as_a_large_model(self, model: Model) -> None:
        """Only a model far larger than the story grows its samples from a rare word."""
        lamp = model.vocabulary.index("lamp")
        AnchoredWalker(model._words, NO_RULES, lamp, np.random.default_rng(0)).walks(1)

    def _sample_unpunctuated(self) -> None:
        train(self._story, punctuation=False).sample(20, seed=1)

    def _arpa(self) -> None:
        self._use(self._reloaded(self._model, "plain.arpa"))
        (path := self._folder / "gaps.arpa").write_text(_ARPA_WITH_A_GAP, "utf-8")
        load(path)
        for name in "gaps.arpa", "plain.arpa":
            self._score_as_kenlm(self._folder / name)

    def _score_as_kenlm(self, path: Path) -> None:
        model = kenlm.Model(path)
        model.score(_SENTENCE)
        list(model.full_scores(_SENTENCE))

    def _kenlm(self) -> None:
        """The same kernels read a trie and a probing file."""
        model = load(example("harbour.klm"))
        self._score(model)
        self._score_as_kenlm(example("harbour.klm"))
        self._reloaded(model, "converted.ngram")

    def _combine(self) -> None:
        first, second = train(self._story[:200]), train(self._story[200:])
        merge([first, self._reloaded(second, "second.ngram")])
        first.updated(self._story[200:])
        first.counts(2)
        first.count(_PROMPT)
        first.chain()
        self._use(mix([first, second], dev=self._story[::9]))
        self._use(self._model.pruned(size=3_000))
        self._model.pruned(min_counts=2)

    def _compact(self) -> None:
        model = self._reloaded(self._model.compact(), "compact.ngram")
        self._use(model)
        self._sample_as_a_large_model(model)
        self._adapt(model)
        model.most_common(2)
        model.count(_PROMPT)
        self._score_as_kenlm(self._folder / "compact.ngram")

    def _ensemble(self) -> None:
        model = train(self._story, 4, ensemble=True)
        self._use(model)
        self._use(self._reloaded(model, "ensemble.ngram"))
        self._adapt(model)

    def _adapt(self, model: Model) -> None:
        view = model.adaptive()
        view.observe(self._story)
        self._reloaded(view, "view.ngram").score(_SENTENCE)
        self._predict(view)
        self._sample(view)
        model.evaluate(self._story[:20], adapt=True)

    def _reloaded(self, model: Model, name: str) -> Model:
        model.save(self._folder / name)
        return load(self._folder / name, tokenizer="words" if name.endswith(".arpa") else None)

    def _chains(self) -> None:
        steps = np.random.default_rng(1).integers(_MANY_STATES, size=20 * _MANY_STATES)
        Chain.orders([steps % 3])
        Chain.orders([steps[:40] % 3])  # sparse tables are shuffled
        Chain.fit([[str(step) for step in steps % 3]], epsilon=0.5, order=2).stationary()
        for chain in Chain.read(example("market.csv")), Chain.fit([steps]):
            start, target = chain.states[:2]
            chain.stationary()
            chain.simulate(10, start, seed=1)
            chain.passage(start, target)
            chain.visits(start, until=target)
            chain.paths(start, target, k=1)
