"""Making a model: `train` and `from_counts`, `compare`, which tries several, `merge` and `mix`."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from ngram.combining.merge import merge_contents
from ngram.combining.mix import mix_contents
from ngram.combining.shrink import (
    MinCounts,
    check_prunable,
    least_counts,
    prune_rare,
    pruning_space,
)
from ngram.corpus.blocks import with_counts
from ngram.corpus.lists import read_counts
from ngram.corpus.reading import Corpus
from ngram.corpus.sources import TextFile
from ngram.corpus.text import Text
from ngram.counting.count import (
    CountedCorpus,
    IndexedCorpus,
    Job,
    WordLimits,
    count_listed,
    count_locally,
    index_corpus,
)
from ngram.errors import NgramError, option, whole_number
from ngram.evaluation import summed
from ngram.io.files import STANDARD_INPUT, StrPath
from ngram.model import AdaptiveModel, Model
from ngram.runtime.arrays import spans
from ngram.runtime.dispatch import end_job
from ngram.runtime.memory import choose_budget
from ngram.runtime.workspace import Workspace, thread_count
from ngram.scoring.score import score_stream
from ngram.scoring.scores import Scored
from ngram.smoothing.backoff import cut_off, is_whole
from ngram.smoothing.methods import METHODS, Epsilon, check_weights, choose_smoothing, smooth
from ngram.smoothing.tuning import check_tunable, tune
from ngram.store.contents import Contents
from ngram.store.tables import CUT_OFF, STUPID_BACKOFF, Smoothing
from ngram.store.trie import MAX_ORDER
from ngram.tokens.ids import Encoder, batches, streams
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import offsets_of

# Order 3 writes markedly worse, and order 5 little better for a third more memory.
_DEFAULT_ORDER = 4


def train(
    corpus: Iterable[Text],
    order: int | None = None,
    *,
    counts: Iterable[int] | str | None = None,
    smoothing: str | None = None,
    epsilon: Epsilon = None,
    weights: Iterable[float] | None = None,
    discount: float | None = None,
    tokenizer: str = "words",
    lowercase: bool = False,
    punctuation: bool = True,
    min_count: int = 1,
    vocabulary: Iterable[str] | None = None,
    prune_below: MinCounts | None = None,
    distinct: bool = False,
    keep_sentences: bool = True,
    dev: Iterable[Text] | None = None,
    ensemble: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    client: Any = None,
    progress: Callable[[str, float], object] | None = None,
) -> Model:
    """Train a model on `ngram.read(...)`, or on sentences given as strings or token lists.

    Args:
        order: The n of n-gram: order 3 conditions on two words. By default 4, or as many as there
            are `weights`.
        counts: How many times each sentence counts, as if it came that often. For files, the name
            of the column that has those numbers.
        smoothing: "kneser-ney" (the default), "absolute", "witten-bell", "katz", "interpolated",
            "stupid-backoff", "add-epsilon" or "mle".
        epsilon: What add-epsilon adds to each count, or "auto". Giving it selects add-epsilon.
        weights: For interpolated, which they select: the unigrams' first, or one more before it
            for the uniform distribution. By default they are learned.
        discount: For kneser-ney and absolute: what to take from every count, up to 1, as 0.75 is
            in textbooks. By default each order's discounts are estimated.
        tokenizer: "words", "whitespace", "chars", "nltk", "hf:FILE" for a tokenizer.json,
            "sp:FILE" for a SentencePiece model, or "ccnet:FILE" for one after CCNet's normalising.
        lowercase: Lower the case of all text, now and in every query.
        punctuation: If False, drop punctuation tokens, now and in every query.
        min_count: Count words seen fewer times as <unk>.
        vocabulary: Count every word outside this list as <unk>.
        prune_below: Drop the n-grams seen fewer times than this, as `Model.pruned` does with
            `min_counts`. A list has a count for each order from 1: [1, 1, 2] keeps every bigram.
        distinct: Count a sentence once, however often its tokens are repeated.
        keep_sentences: If False, keep none of the sentences that `sample` and `complete` write
            from. The model is then smaller, writes worse, and is no safer to share.
        dev: Held-out text to tune the discounts, and an ensemble's weights, on. Not training text.
        ensemble: Add models over word classes, which predict better.
        threads: By default, one a core. The model does not depend on it.
        memory: A size such as "2G", or bytes. What does not fit goes through scratch files, and
            the model is the same. By default, what the machine or container has free.
        client: A `dask.distributed.Client`, whose workers then do most of the work.
        progress: Called with what is being done and the share of the work finished.

    >>> model = train(["i like dogs", "i like cats", "i love kangaroos"], 2, smoothing="mle")
    >>> round(model.prob("like", "i"), 3)
    0.667
    >>> train(["red shoes", "red socks"], counts=[3, 12000]).complete("re")[0].text
    'red socks'
    """
    min_count = whole_number("min_count", min_count, 1)
    request = choose_smoothing(smoothing, epsilon, weights, discount)
    if order is None:
        order = len(request.weights) if request.weights else _DEFAULT_ORDER
    order = whole_number("order", order, 1, MAX_ORDER)
    check_weights(request, order)
    least = None if prune_below is None else least_counts("prune_below", prune_below, order)
    if least:
        check_prunable(request.name)
    budget = choose_budget(memory, thread_count(threads))
    splitter = choose_tokenizer(corpus, tokenizer, lowercase, punctuation)
    if isinstance(vocabulary, str):
        raise NgramError(
            f"{option('vocabulary')} must be a list of words, not one string; split it first"
        )
    limits = WordLimits(min_count, None if vocabulary is None else splitter.tokens(vocabulary))
    if dev is not None:
        check_tunable(request)
        _check_held_out(dev, corpus)
    corpus = with_counts(corpus, counts)
    progress = progress or (lambda stage, share: None)
    keeps_sentences = bool(keep_sentences) and not (least and least[-1] > 1)  # pruning drops them
    job = Job(order, splitter, limits, budget, progress, bool(distinct), keeps_sentences)

    if ensemble:
        from ngram.ensemble.training import check_options, train_ensemble

        check_options(order, request)
        for name, value, reason in (
            ("discount", discount, "tunes its own discounts"),
            ("prune_below", least, "cannot be pruned"),
            ("memory", memory, "is trained in memory, on one machine"),
            ("client", client, "is trained in memory, on one machine"),
        ):
            if value is not None:
                raise NgramError(
                    f"an ensemble {reason}; drop {option(name)} or {option('ensemble')}"
                )
        text = _written_out(index_corpus(corpus, job, None), budget.tokens(order))
        return Model(train_ensemble(text, order, dev, budget.threads, job.progress))
    held_out = None if dev is None else batches(dev, splitter)
    with _counted(corpus, job, client) as (splitter, words, ngrams, fingerprints, kept, space):
        if held_out is not None:
            job.progress("Tuning", 0.75)
            encoder = Encoder(splitter, words.columns)
            streams = (encoder.encode(batch, keep_empty=False) for batch in held_out)
            request = tune(ngrams, request, streams, space)
        job.progress("Smoothing", 0.8)
        tables, used = smooth(ngrams, request, space)
        contents = Contents(splitter, words, used, tables, ngrams.values, fingerprints, kept)
        if least:
            job.progress("Pruning", 0.9)
            space = space if space.room else pruning_space(contents, budget)
            contents = prune_rare(contents, least, space)
    end_job()
    return Model(contents)


def from_counts(
    source: Mapping[Any, int] | StrPath | Iterable[StrPath],
    *,
    tokenizer: str = "words",
    lowercase: bool = False,
    column: str | None = None,
    count_column: str | None = None,
    encoding: str | None = None,
) -> Model:
    """A model of phrases of any lengths and their counts, whose order is that of the longest.

    Args:
        source: A mapping of phrases, or of tuples of tokens, to counts. Or files and folders of
            them: word lists, tables, Google Books n-grams, or AOSP keyboard dictionaries.
        tokenizer: How queries are split. A listed phrase is split at its spaces alone.
        lowercase: Lower the case of the phrases, adding up their counts, and of every query.
        column: Where the phrases are, in a table that has more than phrases and counts.
        count_column: Where the counts are, in such a table.
        encoding: That of files that are not UTF-8 and have no byte-order mark.

    >>> model = from_counts({"the": 900, "this": 140, "thaw": 3, "spring": 8, "spring thaw": 2})
    >>> model.suggest("th"), model.suggest("spring th")
    (['the', 'this', 'thaw'], ['thaw', 'the', 'this'])
    """
    splitter, threads = Tokenizer(tokenizer, bool(lowercase)), thread_count(None)
    if not splitter.has_word_tokens:
        raise NgramError(
            f"a list's counts are of words; for this {option('tokenizer')}, "
            f"train on the phrases with {option('counts')}"
        )
    listed = read_counts(source, column, count_column, encoding)
    vocabulary, counts, phrases = count_listed(listed, splitter, threads)
    if is_whole(counts):
        tables, used = smooth(counts, choose_smoothing(None, None), Workspace(threads))
    else:
        tables, used = cut_off(counts), Smoothing(CUT_OFF)
    return Model(Contents(splitter, vocabulary, used, tables, counts.values, None, phrases))


def choose_tokenizer(
    corpus: Iterable[Text], name: str, lowercase: bool, punctuation: bool
) -> Tokenizer:
    stanzas = isinstance(corpus, Corpus) and corpus.split == "stanzas"
    return Tokenizer(name, bool(lowercase), bool(punctuation), newlines=stanzas)


def _counted(
    corpus: Iterable[Text], job: Job, client: Any
) -> AbstractContextManager[CountedCorpus]:
    """The workspace of a cluster lasts only as long as the context."""
    if client is None:
        return nullcontext(count_locally(corpus, job))
    if job.distinct:
        raise NgramError(
            "a cluster's workers cannot see each other's sentences; "
            f"drop {option('distinct')}, or train on one machine without {option('client')}"
        )
    from ngram.counting.cluster.exchange import count_on_cluster

    return count_on_cluster(client, corpus, job)


def _written_out(text: IndexedCorpus, room: int) -> IndexedCorpus:
    """With each sentence really repeated, since an ensemble holds some of the copies out."""
    if text.weights is None:
        return text
    if (tokens := int(text.weights[:].sum())) > room:
        raise NgramError(
            f"an ensemble needs every repeat in memory, and {tokens:,} tokens do not fit; "
            f"drop {option('ensemble')}, or divide the {option('counts')} by a common number"
        )
    offsets = offsets_of(text.ids[:])
    starts, times = offsets[:-1], text.weights[:][offsets[:-1]]
    places = spans(starts.repeat(times), np.diff(offsets).repeat(times))
    return text._replace(ids=text.ids[:][places], weights=None)


def _check_held_out(dev: Iterable[Text], corpus: Iterable[Text]) -> None:
    harm = "and tuning on training text ruins the discounts"
    if dev is corpus:
        raise NgramError(
            f"{option('dev')} is the corpus itself, {harm}; hold some sentences out for it"
        )
    if isinstance(dev, Corpus) and isinstance(corpus, Corpus):
        trained = _origins(corpus)
        for origin, name in _origins(dev).items():
            if origin in trained:
                raise NgramError(
                    f"{name} is both dev and training text, {harm}; keep it out of the training "
                    "files and folders"
                )


def _origins(corpus: Corpus) -> dict[object, str]:
    """The name of each file, under a key that is the same by whichever path it was reached."""
    names: dict[object, str] = {}
    for source in corpus._sources:
        origin: object = source.name
        if isinstance(source, TextFile):
            path = source.place if isinstance(source.place, Path) else source.place.path
            if path != STANDARD_INPUT:
                status = Path(path).stat()
                # Some network drives number no files.
                origin = (status.st_dev, status.st_ino) if status.st_ino else Path(path).resolve()
        names[origin] = source.name
    return names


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
    epsilon: Epsilon | Iterable[Epsilon] = None,
    tokenizer: str = "words",
    lowercase: bool = False,
    punctuation: bool = True,
    min_count: int = 1,
    distinct: bool = False,
    threads: int | None = None,
) -> list[Trial]:
    """Count `train` once, and evaluate each smoother on `test` at every order up to `order`.

    By default the smoothers are all that give unseen n-grams a probability. `epsilon` is for
    add-epsilon, which otherwise estimates one for each order. Each of a list is tried, under a name
    such as "add-epsilon 0.1". The rest are as in `ngram.train`.

    >>> trials = compare(["a b c", "a b d", "b c d"], ["a b c d"], 2, smoothing="kneser-ney")
    >>> [(trial.order, round(trial.perplexity, 1)) for trial in trials]
    [(1, 5.5), (2, 2.2)]
    """
    requests, order = _requests(smoothing, epsilon), whole_number("order", order, 1, MAX_ORDER)
    job = Job(
        order,
        choose_tokenizer(train, tokenizer, lowercase, punctuation),
        WordLimits(whole_number("min_count", min_count, 1)),
        choose_budget(None, thread_count(threads)),
        distinct=bool(distinct),
    )
    splitter, vocabulary, counts, *_, space = count_locally(train, job)
    encoded = list(streams(test, splitter, vocabulary.columns))
    share = vocabulary.unseen_share

    def trial(k: int, name: str, request: Smoothing) -> Trial:
        # The counts of a lower order are the first levels of the same trie.
        tables, _ = smooth(counts.up_to(k), request, space)
        result = summed(Scored(stream, *score_stream(tables, stream, share)) for stream in encoded)
        perplexities = cast(tuple[float, float], (result.perplexity, result.perplexity_known))
        return Trial(k, name, *perplexities, sum(tables.trie.sizes))

    return [trial(k, *named) for k in range(1, order + 1) for named in requests.items()]


def _requests(
    smoothing: str | Iterable[str] | None, epsilon: Epsilon | Iterable[Epsilon]
) -> dict[str, Smoothing]:
    if smoothing is None:
        smoothing = [name for name in METHODS if name not in (STUPID_BACKOFF, "mle")]
    is_one = isinstance(smoothing, str) or not isinstance(smoothing, Iterable)
    names = list(dict.fromkeys([str(smoothing)] if is_one else smoothing))
    is_list = isinstance(epsilon, Iterable) and not isinstance(epsilon, str)
    epsilons = list(cast(Iterable[Epsilon], epsilon if is_list else [epsilon])) or [None]
    if epsilons != [None] and "add-epsilon" not in names:
        raise NgramError(
            f"{option('epsilon')} belongs to add-epsilon smoothing; compare that too, or drop it"
        )
    if not names or STUPID_BACKOFF in names:
        raise NgramError("name smoothers that have a perplexity, which stupid-backoff does not")
    requests = {}
    for name in names:
        tried = epsilons if name == "add-epsilon" else [None]
        for each in tried:
            requests[f"{name} {each}" if len(tried) > 1 else name] = choose_smoothing(name, each)
    return requests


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
