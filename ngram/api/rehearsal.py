"""Using every feature once on the built-in story, so that each kernel is compiled.

A kernel is compiled for the types of its arguments, and only real calls say what those are. A new
feature with kernels of its own needs a line here.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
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
from ngram.smoothing.methods import METHODS

STAGES = 13
"""How many times `rehearse` calls `begin`."""

_SENTENCE, _PROMPT = "The keeper looked at the sea.", "The keeper"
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


def rehearse(folder: Path, begin: Callable[[str], None]) -> None:
    """Files go in `folder`. `begin` is told the name of each stage."""
    begin("Reading text")
    story = _story()
    # Long passages are split by a kernel.
    (book := folder / "book.txt").write_bytes(example("harbour.txt").read_bytes() * 20)
    for split in "prose", "paragraphs", "lines":
        train(read(book, split=split), 2)

    begin("Training")
    model = train(story, 4)
    for tokenizer in "whitespace", "chars":
        _score(train(story, 1, tokenizer=tokenizer))
    train([sentence.split() for sentence in story], 9)
    train(story, lowercase=True, punctuation=False, min_count=2)
    train(story, vocabulary=_SENTENCE.split())

    begin("Smoothing")
    train(story[50:], dev=story[:50])
    for name in METHODS:
        train(story, smoothing=name)
        model.smoothed(name)

    begin("Training on disk")
    for name in METHODS:
        on_disk = train(story * 4, smoothing=name, memory=_TINY_MEMORY)
    _score(on_disk)

    begin("Predicting, completing and sampling")
    rehearse_answers(folder)

    begin("Training from counts")
    # Counts past 32 bits take kernels of their own.
    counted = train(story, counts=[10**10] * len(story))
    _use(counted)
    _use(from_counts(dict(counted.most_common(2, 500))))

    begin("Model files")
    _use(_reloaded(model, folder / "plain.ngram"))

    begin("ARPA files")
    _use(_reloaded(model, folder / "plain.arpa"))
    (path := folder / "gaps.arpa").write_text(_ARPA_WITH_A_GAP, "utf-8")
    load(path)
    for name in "gaps.arpa", "plain.arpa":
        _score_as_kenlm(folder / name)

    begin("KenLM's files")
    binary = load(example("harbour.klm"))  # the same kernels read a trie and a probing file
    _score(binary)
    _score_as_kenlm(example("harbour.klm"))
    _reloaded(binary, folder / "converted.ngram")

    begin("Combining models")
    first, second = train(story[:200]), train(story[200:])
    merge([first, _reloaded(second, folder / "second.ngram")])
    first.updated(story[200:])
    first.counts(2)
    first.count(_PROMPT)
    first.chain()
    _use(mix([first, second], dev=story[::9]))
    _use(model.pruned(size=3_000))
    model.pruned(min_counts=2)

    begin("Compact models")
    compact = _reloaded(model.compact(), folder / "compact.ngram")
    _answer(compact, folder)
    compact.most_common(2)
    compact.count(_PROMPT)
    _score_as_kenlm(folder / "compact.ngram")

    begin("Ensembles")
    ensemble = train(story, 4, ensemble=True)
    _use(ensemble)
    _answer(_reloaded(ensemble, folder / "ensemble.ngram"), folder)

    begin("Markov chains")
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


def rehearse_answers(folder: Path, has_ensemble: bool = False, has_compact: bool = False) -> None:
    """Only what a server does."""
    model = train(story := _story(), 4)
    _answer(model, folder)
    train(story, punctuation=False).sample(20, seed=1)
    if has_ensemble:
        _answer(_reloaded(train(story, 4, ensemble=True), folder / "ensemble.ngram"), folder)
    if has_compact:
        _answer(_reloaded(model.compact(), folder / "compact.ngram"), folder)


def _answer(model: Model, folder: Path) -> None:
    _use(model)
    # Only a model far larger than the story grows its samples from a rare word.
    lamp = model.vocabulary.index("lamp")
    AnchoredWalker(model._words, NO_RULES, lamp, np.random.default_rng(0)).walks(1)
    view = model.adaptive()
    view.observe(_story())
    _reloaded(view, folder / "view.ngram").score(_SENTENCE)
    _predict(view)
    _sample(view)
    model.evaluate(_story()[:20], adapt=True)


def _use(model: Model) -> None:
    _score(model)
    _predict(model)
    model.fill("The ___ looked at the ___.")
    model.fill("The ___ looked.", choices=["keeper", "cat"])
    with suppress(NgramError):  # not every kind of model can meet every condition
        model.complete(_PROMPT, smoothed=True, max_words=6)
        model.complete(f"{_PROMPT} loo")
        model.complete(_PROMPT, raw=True)
        model.complete(_PROMPT, 1, min_words=60, raw=True)  # a hard search takes another way
    _sample(model)


def _score(model: Model) -> None:
    model.score(_SENTENCE)
    model.score(_SENTENCE.split())
    model.explain(_SENTENCE)
    model.step(model.start(_PROMPT), "looked")
    model.prob("looked", _PROMPT)
    model.advance([model.start()], [-1])
    for sentences in _story()[:1], _story()[:10], _story() * 5:
        model.score_many(sentences)
        model.evaluate(sentences)


def _predict(model: Model) -> None:
    model.distribution(_PROMPT)
    model.next_logprobs([model.start()])
    model.predict(_PROMPT)
    model.predict(_PROMPT, prefix="l")
    model.suggest(f"{_PROMPT} l")
    model.correct("Teh keeper lit the lmap.")
    model.continuation(f"{_PROMPT} l")
    model.evaluate(_story()[:5], completion=True)


def _sample(model: Model) -> None:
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


def _score_as_kenlm(path: Path) -> None:
    model = kenlm.Model(path)
    model.score(_SENTENCE)
    list(model.full_scores(_SENTENCE))


def _reloaded(model: Model, path: Path) -> Model:
    model.save(path)
    return load(path, tokenizer="words" if path.suffix == ".arpa" else None)


@cache
def _story() -> list[str]:
    return list(map(str, read(example("harbour.txt"))))
