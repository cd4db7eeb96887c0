"""Adding models' counts together, which gives exactly the model of their joined text."""

from collections.abc import Iterable, Sequence

import numpy as np

from ngram.combining.union import join_fingerprints, join_vocabularies
from ngram.corpus.reading import Corpus
from ngram.corpus.text import Text
from ngram.counting.count import count_ngrams
from ngram.counting.job import CountedCorpus
from ngram.errors import NgramError, option
from ngram.runtime.workspace import Workspace
from ngram.smoothing.methods import request_of, smooth
from ngram.smoothing.request import SmoothingRequest
from ngram.store.building.set_operations import union
from ngram.store.contents import Contents
from ngram.store.counts import Counts
from ngram.store.tables import Smoothing
from ngram.store.trie import index_type
from ngram.tokens.census import WordLimits
from ngram.tokens.indexing import index_corpus
from ngram.tokens.joining import join_tokenizers
from ngram.tokens.vocabulary import EOS

_INSTEAD = "train on all the text together, or use mix"


def merge_contents(parts: Sequence[Contents], threads: int) -> Contents:
    requests = [_request(part, "merging") for part in parts]
    if len(orders := {part.tables.trie.order for part in parts}) > 1:
        listed = " and ".join(map(str, sorted(orders)))
        raise NgramError(f"cannot merge models of orders {listed}; {_INSTEAD}")
    if len(set(requests)) > 1:
        asked = (Smoothing(r.name, r.epsilon, weights=r.weights) for r in dict.fromkeys(requests))
        listed = "; ".join(map(str, asked))
        raise NgramError(
            f"cannot merge models smoothed differently ({listed}); "
            "make them alike with model.smoothed(...), or use mix"
        )
    return _add([_counted(part, threads) for part in parts], requests[0], threads)


def update_contents(old: Contents, corpus: Iterable[Text], threads: int) -> Contents:
    request = _request(old, "updating")
    if isinstance(corpus, Corpus) and corpus.split == "stanzas" and not old.tokenizer.newlines:
        raise NgramError(
            "this model was not trained on stanzas, so it has no token for a line break; "
            f"choose another {option('split')}, or train on all the text as stanzas"
        )
    text = index_corpus(corpus, old.tokenizer, WordLimits(), threads)
    counts = count_ngrams(text.ids[:], len(text.vocabulary), old.tables.trie.order, threads)
    new = CountedCorpus(text.tokenizer, text.vocabulary, counts, text.fingerprints)
    return _add([_counted(old, threads), new], request, threads)


def _counted(part: Contents, threads: int) -> CountedCorpus:
    return CountedCorpus(
        part.tokenizer, part.vocabulary, part.counted("merging", threads), part.fingerprints
    )


def _request(contents: Contents, purpose: str) -> SmoothingRequest:
    """The smoothing that the model was asked for, if more text can be added to it exactly."""
    contents.refuse_ensemble(purpose)
    vocabulary, smoothing = contents.vocabulary, contents.smoothing
    word_counts = contents.counts_for(purpose)[contents.tables.trie.level(1)]
    # The first file format did not record a limit, but its effects show.
    if vocabulary.limited or vocabulary.folded or not word_counts[EOS:].all():
        raise NgramError(
            f"{purpose} cannot be exact for a model trained with {option('min_count')} or "
            f"{option('vocabulary')}, as the words left out are not kept; {_INSTEAD}"
        )
    if smoothing.tuned:
        raise NgramError(
            f"{purpose} cannot be exact for a model tuned on dev text, which it does not hold; "
            f"undo the tuning with model.smoothed(), {_INSTEAD}"
        )
    if smoothing.auto is None:
        raise NgramError(
            f"{purpose} must know whether epsilon was given or estimated, which this older file "
            'does not say; settle it with model.smoothed(epsilon=...), a number or "auto"'
        )
    return request_of(smoothing)


def _add(parts: Sequence[CountedCorpus], request: SmoothingRequest, threads: int) -> Contents:
    tokenizer, words = join_tokenizers(
        [(part.tokenizer, part.vocabulary) for part in parts], "merge"
    )
    word_counts = [part.counts.values[part.counts.trie.level(1)] for part in parts]
    vocabulary, columns = join_vocabularies(words, word_counts)
    trie, moved = union([part.counts.trie for part in parts], columns, len(vocabulary), threads)
    # As training reckons them: with each sentence's <s>, which has no count.
    tokens = sum(int(each.sum(dtype=np.int64)) + int(each[EOS]) for each in word_counts)
    sums = np.zeros(trie.size, index_type(tokens))
    for part in parts:
        sums[moved.pop(0)] += part.counts.values
    tables, smoothing = smooth(Counts.of(trie, sums), request, Workspace(threads))
    fingerprints = join_fingerprints([part.fingerprints for part in parts], columns, trie.width)
    return Contents(tokenizer, vocabulary, smoothing, tables, sums, fingerprints)
