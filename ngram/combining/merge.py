"""Adding models' counts together, which gives exactly the model of their joined text."""

from collections.abc import Iterable, Sequence

import numpy as np

from ngram.combining.union import join_fingerprints, join_sentences, join_vocabularies
from ngram.corpus.blocks import with_counts
from ngram.corpus.reading import Corpus
from ngram.corpus.text import Text, check_total
from ngram.counting.job import CountedCorpus, Job
from ngram.counting.local import count_locally
from ngram.errors import NgramError, option, whole_number
from ngram.runtime.memory import choose_budget
from ngram.runtime.workspace import Workspace
from ngram.smoothing.methods import request_of, smooth
from ngram.smoothing.request import SmoothingRequest
from ngram.store.building.set_operations import union
from ngram.store.contents import Contents
from ngram.store.counts import Counts
from ngram.store.tables import Smoothing
from ngram.store.trie import index_type
from ngram.tokens.census import WordLimits
from ngram.tokens.joining import join_tokenizers, repeated
from ngram.tokens.vocabulary import EOS

_INSTEAD = "train on all the text together, or use mix"


def merge_contents(
    parts: Sequence[Contents], weights: Iterable[int] | None, threads: int
) -> Contents:
    times = [1] * len(parts) if weights is None else _checked(weights, len(parts))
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
    return _add([_counted(part, threads) for part in parts], times, requests[0], threads)


def _checked(weights: Iterable[int], models: int) -> list[int]:
    listed = list(weights) if isinstance(weights, Iterable) else [weights]
    if len(listed) != models or any(isinstance(each, float) and each % 1 for each in listed):
        raise NgramError(
            f"{option('weights')} says how many times each model's text counts, so give "
            f"{models} whole numbers, one for each model; for fractions, use mix"
        )
    return [whole_number("a weight", weight, 1, 1 << 62) for weight in listed]


def update_contents(
    old: Contents, corpus: Iterable[Text], counts: Iterable[int] | str | None, threads: int
) -> Contents:
    request = _request(old, "updating")
    if isinstance(corpus, Corpus) and corpus.split == "stanzas" and not old.tokenizer.newlines:
        raise NgramError(
            "this model was not trained on stanzas, so it has no token for a line break; "
            f"choose another {option('split')}, or train on all the text as stanzas"
        )
    order, budget, keeps = old.tables.trie.order, choose_budget(None, threads), bool(old.sentences)
    job = Job(order, old.tokenizer, WordLimits(), budget, keep_sentences=keeps)
    new = count_locally(with_counts(corpus, counts), job)
    return _add([_counted(old, threads), new], [1, 1], request, threads)


def _counted(part: Contents, threads: int) -> CountedCorpus:
    counts = part.counted("merging", threads)
    return CountedCorpus(part.tokenizer, part.vocabulary, counts, part.fingerprints, part.sentences)


def _request(contents: Contents, purpose: str) -> SmoothingRequest:
    """The smoothing that the model was asked for, if more text can be added to it exactly."""
    contents.refuse_ensemble(purpose)
    contents.refuse_list(purpose)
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


def _add(
    parts: Sequence[CountedCorpus], weights: list[int], request: SmoothingRequest, threads: int
) -> Contents:
    word_counts, rules, tokens = [], [], 0
    for part, weight in zip(parts, weights, strict=True):
        counts = part.counts.values[part.counts.trie.level(1)].astype(np.int64)
        # As training reckons them: with each sentence's <s>, which has no count.
        tokens += weight * int(counts.sum() + counts[EOS])
        word_counts.append(weight * counts)
        rules.append((repeated(part.tokenizer, weight), part.vocabulary))
    check_total(tokens)
    tokenizer, words = join_tokenizers(rules, "merge")
    vocabulary, columns = join_vocabularies(words, word_counts)
    trie, moved = union([part.counts.trie for part in parts], columns, len(vocabulary), threads)
    sums = np.zeros(trie.size, index_type(tokens))
    for part, weight in zip(parts, weights, strict=True):
        sums[moved.pop(0)] += np.multiply(part.counts.values, weight, dtype=sums.dtype)
    tables, smoothing = smooth(Counts.of(trie, sums), request, Workspace(threads))
    fingerprints = join_fingerprints([part.fingerprints for part in parts], columns, trie.width)
    kept = [part.sentences for part in parts]
    sentences = join_sentences(kept, columns, weights, tokenizer, vocabulary)
    return Contents(tokenizer, vocabulary, smoothing, tables, sums, fingerprints, sentences)
