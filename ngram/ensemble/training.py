"""Training with held-out text."""

from collections.abc import Callable, Iterable

from ngram.contents import Contents
from ngram.counting.count import count_ngrams
from ngram.smoothing.methods import smooth
from ngram.smoothing.tables import Smoothing
from ngram.smoothing.tuning import check_tunable, held_out, tune
from ngram.text.encoding import batches, encode
from ngram.text.indexing import IndexedCorpus
from ngram.text.tokenizer import Text


def train_tuned(
    text: IndexedCorpus,
    order: int,
    method: Smoothing,
    dev: Iterable[Text] | None,
    ensemble: bool,
    threads: int,
    progress: Callable[[str, float], object] | None,
) -> Contents:
    if ensemble or dev is None:
        raise NotImplementedError
    check_tunable(method)
    tokenizer, vocabulary, ids, fingerprints = text
    held = held_out(
        encode(batch, tokenizer, vocabulary.columns, keep_empty=False)
        for batch in batches(dev, tokenizer)
    )
    trie, counts = count_ngrams(ids, len(vocabulary), order, threads, lambda k: None)
    tables, method = smooth(trie, counts, tune(trie, counts, method, [held]), threads)
    return Contents(tokenizer, vocabulary, method, tables, counts, fingerprints)
