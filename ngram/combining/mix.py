"""Interpolating models into one back-off model.

Every n-gram of any part gets the weighted mean of what the parts give it, and the back-offs are
then set so that each context's probabilities sum to 1. A part divides its P(<unk>) among the words
that it lacks, so each is a distribution over the same vocabulary.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ngram.combining.merge import (
    join_fingerprints,
    join_sentences,
    join_tokenizers,
    join_vocabularies,
    newer_token,
)
from ngram.corpus.text import Text
from ngram.errors import NgramError, option, real_number
from ngram.runtime.arrays import Float64s, Int32s, frozen
from ngram.runtime.jit import lean_kernel, wide
from ngram.scoring.score import score_stream
from ngram.store.access import follow, row_start, row_stop, state_after, states_after, word_of
from ngram.store.building.levels import check_entries, union
from ngram.store.building.subsets import by_rows, fit_backoffs, row_totals
from ngram.store.contents import Contents
from ngram.store.tables import IMPORTED, MIXTURE, Smoothing, Tables
from ngram.store.trie import ROOT, Trie
from ngram.tokens.ids import IdStream, streams
from ngram.tokens.tokenizer import REVISION, Tokenizer
from ngram.tokens.vocabulary import BOS, UNK, Vocabulary

_MAX_ROUNDS, _TOLERANCE = 2_000, 1e-7
# What the counts of a mixture's sentences add up to. It is large so that rounding them is harmless.
_SENTENCES_IN_ALL = 1e8


class _Part(NamedTuple):
    """A model seen through the mixture's vocabulary."""

    tables: Tables
    columns: Int32s
    """The model's own column for each word."""
    shares: Float64s
    """How much of that column's probability the word gets."""
    scales: Float64s
    """What makes each row sum to 1. An ARPA file's may not, if only from rounding."""


def mix_contents(
    sources: Sequence[Contents],
    weights: Iterable[float] | None,
    dev: Iterable[Text] | None,
    threads: int,
) -> Contents:
    if weights is not None and dev is not None:
        raise NgramError(
            f"give {option('weights')}, or {option('dev')} text to learn them from, but not both"
        )
    for source in sources:
        source.refuse_ensemble("mixing")
        check_entries(source.tables.trie.size)
        if not source.smoothing.normalised:
            raise NgramError(
                f"the scores of {source.smoothing.name} are not probabilities, so it cannot be "
                "mixed; use another smoothing"
            )
    chosen = _checked([1] * len(sources) if weights is None else weights, len(sources))
    tokenizer, words = _shared_tokenizer(sources)
    unigrams = (
        np.exp(source.tables.logprobs_of(source.tables.trie.level(1)), dtype=np.float64) * weight
        for source, weight in zip(sources, chosen, strict=True)
    )
    vocabulary, columns = join_vocabularies(words, unigrams)
    width = len(vocabulary)
    parts = [_part(*each, width, threads) for each in zip(sources, columns, strict=True)]
    if dev is not None:
        chosen = _learn_weights(_held_out(parts, dev, tokenizer, vocabulary))

    trie = union([part.tables.trie for part in parts], columns, width, threads)[0]
    probs, spare = np.zeros(trie.size), np.ones(trie.row_count)
    for part, weight in zip(parts, chosen.tolist(), strict=True):
        _add_part(trie, part, weight, probs, spare, threads)
    with np.errstate(divide="ignore"):
        logprobs = np.log(probs, out=probs).astype(np.float32)
    del probs, parts
    # The words that a part counted as <unk>, less those that the other parts may have.
    folded = max(source.vocabulary.folded - (width - len(source.vocabulary)) for source in sources)
    kept = [source.sentences for source in sources]
    totals = [max(each.counts.sum(), 1) if each else 1 for each in kept]
    scales = (_SENTENCES_IN_ALL * chosen / totals).tolist()
    return Contents(
        tokenizer,
        Vocabulary(vocabulary, max(folded, 0)),
        Smoothing(MIXTURE, weights=tuple(chosen.tolist())),
        fit_backoffs(trie, logprobs, spare, threads),
        None,
        join_fingerprints([source.fingerprints for source in sources], columns, width),
        join_sentences(kept, columns, scales, tokenizer, vocabulary),
    )


def _checked(weights: Iterable[float], models: int) -> Float64s:
    listed = weights if isinstance(weights, Iterable) else [weights]
    given = np.array([real_number("a weight", weight, 0, 1e300) for weight in listed])
    if len(given) != models or not given.any():
        raise NgramError(f"give one weight for each of the {models} models, and not all 0")
    given /= given.sum()
    return given


def _shared_tokenizer(sources: Sequence[Contents]) -> tuple[Tokenizer, list[list[str]]]:
    """ARPA names no tokenizer, so a model loaded with the default takes on a compatible one."""
    default = Tokenizer("whitespace")
    other = next((source.tokenizer for source in sources if source.tokenizer != default), default)

    def tokenizer(source: Contents) -> Tokenizer:
        adopts = (
            (source.smoothing.name, source.tokenizer) == (IMPORTED, default)
            and other.has_word_tokens
            and list(other.cased(source.vocabulary)) == list(source.vocabulary)
        )
        return replace(other, spacing=(), variants=()) if adopts else source.tokenizer

    parts = [(tokenizer(source), source.vocabulary) for source in sources]
    if newer_token(parts) is not None:
        # An older model is then read by today's rules. The new tokens are just words that it lacks.
        for i, (rules, words) in enumerate(parts):
            if rules.revision != REVISION:
                parts[i] = replace(rules, revision=REVISION, spacing=(), variants=()), words
    return join_tokenizers(parts, "mix")


def _part(source: Contents, moved: Int32s, width: int, threads: int) -> _Part:
    lacking = width - len(moved)
    share = 1 / max(source.vocabulary.folded, lacking + 1)
    columns, shares = np.full(width, UNK, np.int32), np.full(width, share)
    columns[moved], shares[moved] = np.arange(len(moved)), 1
    shares[UNK] = 1 - lacking * share
    tables = source.full_tables(threads)
    scales = row_totals(tables, threads)
    np.divide(1, scales, out=scales, where=scales > 1e-300)
    return _Part(tables, frozen(columns), shares, scales)


def _held_out(
    parts: Sequence[_Part], dev: Iterable[Text], tokenizer: Tokenizer, vocabulary: Vocabulary
) -> Float64s:
    """Each part's probability of each held-out token, a row for each part.

    Tokens that every part gives 0 are left out, and each column is scaled to a maximum of 1.
    """

    def probs(part: _Part, stream: IdStream) -> Float64s:
        words = np.maximum(stream.ids, UNK)
        logprobs, entries = score_stream(part.tables, stream._replace(ids=part.columns[words]))
        scales = part.scales[states_after(part.tables.trie, np.roll(entries, 1))]
        found: Float64s = (np.exp(logprobs) * part.shares[words] * scales)[words != BOS]
        return found

    blocks = [np.empty((len(parts), 0))]
    for stream in streams(dev, tokenizer, vocabulary.columns):
        blocks.append(np.array([probs(part, stream) for part in parts]))
    table = np.hstack(blocks)
    if not table.any():
        raise NgramError(
            f"{option('dev')} has nothing to learn weights from; give text that the models allow"
        )
    table = table[:, table.any(axis=0)]
    scaled: Float64s = table / table.max(axis=0)
    return scaled


def _learn_weights(probs: Float64s) -> Float64s:
    """Expectation-maximisation: each weight becomes the share of the tokens its part explains."""
    weights = np.full(len(probs), 1 / len(probs))
    for _ in range(_MAX_ROUNDS):
        earlier, weights = weights, weights * (probs @ (1 / (weights @ probs))) / probs.shape[1]
        if np.abs(weights - earlier).max() < _TOLERANCE:
            break
    return weights


def _add_part(
    trie: Trie, part: _Part, weight: float, probs: Float64s, spare: Float64s, threads: int
) -> None:
    add = partial(_add_rows, trie, part, weight, np.full(len(spare), ROOT, np.int32), probs, spare)
    by_rows(trie, lambda rows: add(rows.start, rows.stop), threads)


@lean_kernel
def _add_rows(
    trie: Trie,
    part: _Part,
    weight: float,
    states: Int32s,
    probs: Float64s,
    spare: Float64s,
    start: int,
    stop: int,
) -> None:
    """`states` has the part's own state for each of the mixture's contexts."""
    for row in range(start, stop):
        for entry in range(row_start(trie, row), row_stop(trie, row)):
            word = word_of(trie, entry)
            logprob, matched = follow(part.tables, wide(states[row]), wide(part.columns[word]))
            prob = weight * math.exp(logprob) * part.shares[word] * part.scales[states[row]]
            probs[entry] += prob
            spare[row] -= prob
            if entry < len(states):
                states[entry] = state_after(part.tables.trie, matched)
