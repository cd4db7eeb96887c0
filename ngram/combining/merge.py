"""Adding models' counts together, which gives exactly the model of their joined text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ngram.combining.union import join_fingerprints, join_tokenizers, join_tries, join_vocabularies
from ngram.corpus.reading import Corpus
from ngram.corpus.text import Text
from ngram.counting.count import count_ngrams
from ngram.errors import NgramError
from ngram.runtime.arrays import frozen
from ngram.smoothing.methods import smooth
from ngram.store.contents import Contents
from ngram.store.tables import Smoothing, Tables
from ngram.store.trie import index_type
from ngram.tokens.indexing import index_corpus
from ngram.tokens.vocabulary import EOS

_INSTEAD = "train on all the text together, or use mix"


def merge_contents(models: Sequence[Contents], threads: int) -> Contents:
    methods = [_method(model, "merging") for model in models]
    if len(orders := {model.tables.trie.order for model in models}) > 1:
        listed = " and ".join(map(str, sorted(orders)))
        raise NgramError(f"cannot merge models of orders {listed}; {_INSTEAD}")
    if other := next((method for method in methods if method != methods[0]), None):
        raise NgramError(
            f"cannot merge models smoothed differently ({methods[0]}; {other}); "
            "make them alike with model.smoothed(...), or use mix"
        )
    return _add(models, methods[0], threads)


def update_contents(model: Contents, corpus: Iterable[Text], threads: int) -> Contents:
    method = _method(model, "updating")
    if isinstance(corpus, Corpus) and corpus.split == "stanzas" and not model.tokenizer.newlines:
        raise NgramError(
            "this model was not trained on stanzas, so it has no token for a line break; "
            "choose another split, or train on all the text as stanzas"
        )
    text = index_corpus(corpus, replace(model.tokenizer, spacing=()), 1, None, threads, _ignore)
    order, width = model.tables.trie.order, len(text.vocabulary)
    trie, counts = count_ngrams(text.ids, width, order, threads, _ignore)
    unsmoothed = Tables(trie, *np.empty((2, 0), np.float32))
    added = Contents(text.tokenizer, text.vocabulary, method, unsmoothed, counts, text.fingerprints)
    return _add([model, added], method, threads)


def _ignore(progress: int) -> None:
    pass


def _method(model: Contents, purpose: str) -> Smoothing:
    """The smoothing that the model was asked for, if more text can be added to it exactly."""
    model.refuse_ensemble(purpose)
    word_counts = model.counts_for(purpose)[model.tables.trie.level(1)]
    # The first file format did not record a limit, but its effects show.
    if model.vocabulary.limited or model.vocabulary.folded or not word_counts[EOS:].all():
        raise NgramError(
            f"{purpose} cannot be exact for a model trained with min_count or vocabulary, as "
            f"the words left out are not kept; {_INSTEAD}"
        )
    if model.smoothing.tuned:
        raise NgramError(
            f"{purpose} cannot be exact for a model tuned on dev text, which it does not hold; "
            f"undo the tuning with model.smoothed(), {_INSTEAD}"
        )
    if model.smoothing.auto is None:
        raise NgramError(
            f"{purpose} must know whether epsilon was given or estimated, which this older file "
            'does not say; settle it with model.smoothed(epsilon=...), a number or "auto"'
        )
    return Smoothing(
        model.smoothing.name, None if model.smoothing.auto else model.smoothing.epsilon
    )


def _add(models: Sequence[Contents], method: Smoothing, threads: int) -> Contents:
    tokenizer = join_tokenizers([model.tokenizer for model in models], "merge")
    tries = [model.tables.trie for model in models]
    parts = [model.counts_for("merging") for model in models]
    word_counts = [part[trie.level(1)] for part, trie in zip(parts, tries, strict=True)]
    vocabulary, columns = join_vocabularies([model.vocabulary for model in models], word_counts)
    trie, moved = join_tries(tries, columns, len(vocabulary), threads)
    # As training reckons them: with each sentence's <s>, which has no count.
    tokens = sum(int(each.sum(dtype=np.int64)) + int(each[EOS]) for each in word_counts)
    counts = np.zeros(len(trie.words), index_type(tokens))
    for part in parts:
        counts[moved.pop(0)] += part
    tables, method = smooth(trie, frozen(counts), method, threads)
    return Contents(tokenizer, vocabulary, method, tables, counts, join_fingerprints(models))
