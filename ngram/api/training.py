"""From a corpus to a model, stage by stage."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ngram.api.model import Model
from ngram.corpus.reading import Corpus
from ngram.corpus.sources import TextFile
from ngram.corpus.text import Text
from ngram.counting.job import Counted, Job
from ngram.errors import NgramError, whole_number
from ngram.io.files import STANDARD_INPUT
from ngram.runtime.memory import choose_budget
from ngram.runtime.parallel import thread_count
from ngram.runtime.workspace import finished
from ngram.smoothing.kneser_ney import adjusted_counts
from ngram.smoothing.methods import Epsilon, choose_smoothing, smooth
from ngram.smoothing.tuning.fitting import check_tunable, tune
from ngram.store.contents import Contents
from ngram.store.tables import Smoothing
from ngram.store.trie import MAX_ORDER, Trie
from ngram.tokens.ids import Encoder, batches
from ngram.tokens.tokenizer import Tokenizer


def train(
    corpus: Iterable[Text],
    order: int = 3,
    *,
    smoothing: str | None = None,
    epsilon: Epsilon = None,
    tokenizer: str = "words",
    lowercase: bool = False,
    punctuation: bool = True,
    min_count: int = 1,
    vocabulary: Iterable[str] | None = None,
    dev: Iterable[Text] | None = None,
    ensemble: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    client: Any = None,
    progress: Callable[[str, float], object] | None = None,
) -> Model:
    """Train a model on `ngram.read(...)`, or on sentences given as strings or token lists.

    Args:
        order: The n of n-gram: order 3 conditions on two words.
        smoothing: "kneser-ney" (the default), "absolute", "witten-bell", "katz", "stupid-backoff",
            "add-epsilon" or "mle".
        epsilon: What add-epsilon adds to each count, or "auto". Giving it selects add-epsilon.
        tokenizer: "words", "whitespace", "chars", "nltk", or "hf:FILE" for a tokenizer.json.
        lowercase: Lower the case of all text, now and in every query.
        punctuation: If False, drop punctuation tokens, now and in every query.
        min_count: Count words seen fewer times as <unk>.
        vocabulary: Count every word outside this list as <unk>.
        dev: Held-out text to tune the discounts, and an ensemble's weights, on. Not training text.
        ensemble: Add models over word classes, which predict better.
        threads: By default, one a core. The model does not depend on it.
        memory: A size such as "2G", or bytes. What does not fit goes through scratch files, and
            the model is the same. By default, what the machine or container has free.
        client: A `dask.distributed.Client`, whose workers then read and count the text.
        progress: Called with what is being done and the share of the work finished.
    """
    order = whole_number("order", order, 1, MAX_ORDER)
    min_count = whole_number("min_count", min_count, 1)
    method, budget = (
        choose_smoothing(smoothing, epsilon),
        choose_budget(memory, thread_count(threads)),
    )
    stanzas = isinstance(corpus, Corpus) and corpus.split == "stanzas"
    splitter = Tokenizer(tokenizer, bool(lowercase), bool(punctuation), newlines=stanzas)
    if isinstance(vocabulary, str):
        raise NgramError("vocabulary must be a list of words, not one string; split it first")
    allowed = None if vocabulary is None else splitter.tokens(vocabulary)
    if dev is not None:
        check_tunable(method)
        _check_held_out(dev, corpus)
    job = Job(order, splitter, min_count, allowed, budget, progress or (lambda stage, share: None))

    if ensemble:
        from ngram.ensemble.training import check_options, train_ensemble

        check_options(order, method)
        if memory is not None or client is not None:
            raise NgramError(
                "an ensemble is trained in memory, on one machine; drop memory and client"
            )
        text = job.index(corpus, None)
        return Model(train_ensemble(text, order, method, dev, budget.threads, job.progress))
    held_out = None if dev is None else batches(dev, splitter)
    counted = job.count(corpus) if client is None else job.count_on(client, corpus)
    if held_out is not None:
        job.progress("Tuning", 0.75)
        method = _tuned(method, counted, held_out)
    job.progress("Smoothing", 0.8)
    splitter, words, trie, counts, fingerprints, space = counted
    tables, method = smooth(trie, counts, method, space.threads, space.room)
    return Model(Contents(splitter, words, method, tables, finished(counts), fingerprints))


def _check_held_out(dev: Iterable[Text], corpus: Iterable[Text]) -> None:
    harm = "and tuning on training text ruins the discounts"
    if dev is corpus:
        raise NgramError(f"dev is the corpus itself, {harm}; hold some sentences out for it")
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


def _tuned(method: Smoothing, counted: Counted, dev: Iterable[list[Text]]) -> Smoothing:
    tokenizer, vocabulary, trie, counts, _, space = counted
    encoder = Encoder(tokenizer, vocabulary.columns)
    streams = (encoder.encode(batch, keep_empty=False) for batch in dev)
    whole = Trie(trie.levels, *map(finished, trie[1:]))
    return tune(
        whole,
        finished(counts),
        method,
        streams,
        lambda k: finished(adjusted_counts(trie, counts, k, space)),
    )
