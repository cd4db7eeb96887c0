"""Perplexity by order and smoother. The lower orders' counts are the first levels of the top's."""

from collections.abc import Iterable
from typing import NamedTuple, cast

from ngram.api.training import train as train_model
from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.runtime.parallel import thread_count
from ngram.scoring.evaluation import evaluate
from ngram.scoring.scores import Scored
from ngram.scoring.stream import walk
from ngram.smoothing.methods import METHODS, choose_smoothing, smooth
from ngram.store.tables import Smoothing
from ngram.store.trie import Trie
from ngram.tokens.ids import streams


class Trial(NamedTuple):
    order: int
    smoothing: str
    perplexity: float
    perplexity_known: float
    ngrams: int


def compare(
    train: Iterable[Text],
    test: Iterable[Text],
    order: int = 5,
    *,
    smoothing: str | Iterable[str] | None = None,
    epsilon: float | None = None,
    tokenizer: str = "words",
    lowercase: bool = False,
    punctuation: bool = True,
    min_count: int = 1,
    threads: int | None = None,
) -> list[Trial]:
    """Count `train` once, and evaluate each smoother on `test` at every order up to `order`.

    By default the smoothers are all that give unseen n-grams a probability. `epsilon` is for
    add-epsilon, which otherwise estimates one for each order. The rest are as in `ngram.train`.
    """
    methods, threads = _methods(smoothing, epsilon), thread_count(threads)
    model = train_model(
        train,
        order,
        smoothing="mle",  # the cheapest: only the counts are used
        tokenizer=tokenizer,
        lowercase=lowercase,
        punctuation=punctuation,
        min_count=min_count,
        threads=threads,
    )._contents
    encoded = list(streams(test, model.tokenizer, model.vocabulary.columns))

    def trial(k: int, method: Smoothing) -> Trial:
        trie, share = _up_to(model.tables.trie, k), model.vocabulary.unseen_share
        counts = model.counts_for("compare")[: len(trie.words)]
        tables = smooth(trie, counts, method, threads)[0]
        result = evaluate(Scored(stream, *walk(tables, stream, share)) for stream in encoded)
        perplexities = cast(tuple[float, float], (result.perplexity, result.perplexity_known))
        return Trial(k, method.name, *perplexities, len(counts) - 1)

    return [trial(k, method) for k in range(1, model.tables.trie.order + 1) for method in methods]


def _methods(smoothing: str | Iterable[str] | None, epsilon: float | None) -> list[Smoothing]:
    if smoothing is None:
        smoothing = [name for name in METHODS if Smoothing(name).normalised and name != "mle"]
    is_one = isinstance(smoothing, str) or not isinstance(smoothing, Iterable)
    names = list(dict.fromkeys([str(smoothing)] if is_one else smoothing))
    if epsilon is not None and "add-epsilon" not in names:
        raise NgramError("epsilon belongs to add-epsilon smoothing; compare that too, or drop it")
    methods = [choose_smoothing(name, epsilon if name == "add-epsilon" else None) for name in names]
    if not methods or not all(method.normalised for method in methods):
        raise NgramError("name smoothers that have a perplexity, which stupid-backoff does not")
    return methods


def _up_to(trie: Trie, k: int) -> Trie:
    entries = trie.level(k)
    return Trie(
        trie.levels[: k + 2],
        trie.words[: entries.stop],
        trie.links[: entries.stop],
        trie.first[: entries.start + 1],
    )
