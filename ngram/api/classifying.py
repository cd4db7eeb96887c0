"""Choosing, among models, the language, author or topic of a text.

Models with different vocabularies can be compared only if each gives every word a probability.
So `OpenVocabulary` has a model spell out the words that it lacks, and `classify` weighs the scores.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.predictor import Predictor
from ngram.model import Model
from ngram.runtime.arrays import Flags, Float64s
from ngram.runtime.workspace import parallel_map, thread_count
from ngram.scoring.documents import document_batches, sentences_of
from ngram.scoring.spelling import Speller
from ngram.tokens.ids import Encoder, IdStream
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, UNK

# The probability of each letter of a foreign alphabet, and the share below which a letter is rare.
_FOREIGN, _RARE = 1 / 150, 1e-4
# Letters with a higher perplexity than this are of a script such as Chinese.
_LARGE_SCRIPT = 64
_WORD_END = "\0"


class OpenVocabulary:
    """Its methods take a list of distinct tokens, which begins with the markers."""

    def __init__(self, predictor: Predictor, speller: Speller) -> None:
        contents = predictor.contents
        self._vocabulary, self._speller = contents.vocabulary, speller
        shares = predictor.probs(predictor.start("", False))
        shares[UNK] = max(shares[UNK] * speller.unk_scale, 1e-6)
        if contents.counts is not None:
            shares = contents.counts[contents.tables.trie.level(1)].astype(np.float64)
            # Witten and Bell's estimate: new words are as common as first occurrences were.
            shares[UNK] += np.count_nonzero(shares)
        self._shares = shares / shares.sum()

        self._word_end = _WORD_END if contents.tokenizer.has_word_tokens else ""
        frequencies: dict[str, float] = defaultdict(float)
        for word, share in zip(speller.words, self._shares[len(MARKERS) :].tolist(), strict=False):
            for letter in word + self._word_end:
                frequencies[letter] += share
        self._letters = _letter_logprobs(frequencies)

    def knows(self, tokens: list[str]) -> Flags:
        return self._vocabulary.columns.of_many(tokens) > UNK

    def spelled(self, tokens: list[str]) -> Float64s:
        """The log-probability of each token's spelling, given that it is a new word."""
        logprobs = self._speller.logprobs(tokens)
        logprobs[BOS : EOS + 1] = -np.inf
        return logprobs

    def alone(self, tokens: list[str], as_new: Float64s) -> Float64s:
        """Each token's log-probability without context. `as_new` is as `spelled` gives it."""
        columns = self._vocabulary.columns.of_many(tokens)
        with np.errstate(divide="ignore"):
            as_known = np.log(np.where(columns > UNK, self._shares[columns], 0))
        logprobs: Float64s = np.logaddexp(as_known, math.log(self._shares[UNK]) + as_new)
        return logprobs

    def in_context(
        self, predictor: Predictor, tokens: list[str], as_new: Float64s, stream: IdStream
    ) -> Float64s:
        """The log-probability at each place of a stream of indices into `tokens`."""
        columns = np.array([max(predictor.columns[token], UNK) for token in tokens], np.int32)
        extra = np.where(columns == UNK, math.log(self._speller.unk_scale) + as_new, 0)
        scored = predictor.score_stream(stream._replace(ids=columns[stream.ids]))
        logprobs: Float64s = scored.logprobs + extra[stream.ids]
        return logprobs

    def by_letters(self, tokens: list[str]) -> Float64s:
        """Each token's log-probability if the model's letters came in random order."""
        of_letter, end = self._letters.__getitem__, self._word_end
        logprobs = np.array([sum(map(of_letter, token + end)) for token in tokens])
        logprobs[EOS] = math.log(max(self._shares[EOS], 1e-6))
        return logprobs


def _letter_logprobs(frequencies: Mapping[str, float]) -> Mapping[str, float]:
    """A baseline for text in another language, which does not find unknown letters surprising."""
    total = sum(frequencies.values()) or 1
    shares = {letter: frequency / total for letter, frequency in frequencies.items() if frequency}
    letters = np.array([share for letter, share in shares.items() if letter != _WORD_END])
    letters /= letters.sum() or 1
    if -(letters @ np.log(letters)) > math.log(_LARGE_SCRIPT):
        # Such characters are nearly words, and a small model does little better than their
        # frequencies. So only a text that lacks the common ones is foreign.
        shares = {c: s if c == _WORD_END else _RARE**2 for c, s in shares.items() if s > _RARE}
    else:
        shares = {letter: max(share, _FOREIGN) for letter, share in shares.items()}
    return defaultdict(lambda: math.log(_FOREIGN), {c: math.log(s) for c, s in shares.items()})


# These were chosen on the dev text of the benchmark `classify-dev`.
# The share of an unknown word's probability that comes from the other models, which may know it.
_BORROWED = 0.2
# The share of a token's probability that ignores its context, so that no zero decides the matter.
_FLOOR = 0.02
# The same at a sentence's first word and its end, since a text may be a fragment.
_EDGE_FLOOR = 0.5
# How much the tokens' plain frequencies count, beside their probabilities in context.
_ALONE = 0.3
# Tokens are not independent evidence: log-odds are scaled by this over the root of the length.
_SCALE = 1.8
# A model fits if it beats letters in random order by this ratio, give or take so many nats.
_RATIO, _SLACK = 0.95, 6.0
# Emoji, numbers, addresses and tags say nothing of a language, unless some model knows them.
_NO_WORD = re.compile(r"^\W+$|[\d/@#=<>]")

_opened: WeakKeyDictionary[Model, OpenVocabulary] = WeakKeyDictionary()


class Classification(NamedTuple):
    label: Any
    """The key of the likeliest model, or None if the text is unlike them all."""
    probabilities: dict[Any, float]
    """For each key, likeliest first, given that the text is one of them."""


def classify(
    models: Mapping[Any, Model], texts: Iterable[Text], *, threads: int | None = None
) -> list[Classification]:
    """For each text, the model that it is likeliest under. A text may have many sentences.

    The models must split text alike, but may differ in vocabulary and in the amount of training
    text. Each spells out the words that it lacks, so all are judged on the same characters.
    The texts of `ngram.read` are its records, or its lines as they stand.

    >>> import ngram
    >>> french = ngram.train(["Le gardien allume la lampe.", "La mer est calme ce soir."])
    >>> found = classify({"en": model, "fr": french}, ["at the sea", "la mer", "Море спокойно"])
    >>> [each.label for each in found]
    ['en', 'fr', None]
    """
    labels, workers = _checked_labels(models), thread_count(threads)
    for model in models.values():
        if model not in _opened:
            _opened[model] = OpenVocabulary(model._trained, model._trained.speller)
    results = []
    for batch in document_batches(texts):
        evidence, margins, lengths = _weigh_any_case(list(models.values()), batch, workers)
        gaps = evidence - evidence.max(axis=1, keepdims=True)
        odds = np.exp(gaps * _SCALE / np.sqrt(lengths.max(axis=1, keepdims=True).clip(1)))
        has_words = lengths.any(axis=1)
        odds[~has_words] = 1
        fits = has_words & (margins.max(axis=1) > -_SLACK)
        shares, rankings = odds / odds.sum(axis=1, keepdims=True), np.argsort(-gaps, kind="stable")
        for fit, row, ranking in zip(fits, shares.tolist(), rankings.tolist(), strict=True):
            label = labels[ranking[0]] if fit else None
            results.append(Classification(label, {labels[i]: row[i] for i in ranking}))
    return results


def _weigh_any_case(models: list[Model], texts: Sequence[Text | None], threads: int) -> Float64s:
    """A text in capitals is read in ordinary case, unless some model expects capitals."""
    figures = _weigh(models, texts, threads)
    leads = figures[1].max(axis=1)
    recased = {
        place: text.capitalize()
        for place, text in enumerate(texts)
        if isinstance(text, str) and text.isupper() and leads[place] < 0
    }
    if recased:
        places, again = np.array(list(recased)), _weigh(models, list(recased.values()), threads)
        fits_better = again[1].max(axis=1) > leads[places]
        figures[:, places[fits_better]] = again[:, fits_better]
    return figures


def _weigh(models: list[Model], texts: Sequence[Text | None], threads: int) -> Float64s:
    """For each text and model: the score, its lead over random letters, and the letters scored."""
    sentences, owners = sentences_of(texts, models[0].tokenizer, "auto")
    # Each token is numbered as it is met.
    numbering = defaultdict(count(len(MARKERS)).__next__, zip(MARKERS, count()))
    encoded = {
        way: Encoder(way, numbering).encode(sentences)
        for way in dict.fromkeys(model.tokenizer for model in models)
    }
    tokens, opened = list(numbering), [_opened[model] for model in models]
    lengths = np.array([0] * len(MARKERS) + list(map(len, tokens[len(MARKERS) :])))
    is_word = np.array([not _NO_WORD.search(token) for token in tokens])
    is_evidence = np.any([is_word, *(each.knows(tokens) for each in opened)], axis=0)
    spelled = list(parallel_map(lambda each: each.spelled(tokens), opened, threads))
    alone = [each.alone(tokens, own) for each, own in zip(opened, spelled, strict=True)]
    pooled = np.logaddexp.reduce(alone) - math.log(len(models))

    sums = []
    for model, each, own in zip(models, opened, spelled, strict=True):
        stream, as_new = encoded[model.tokenizer], _mixed(own, pooled, _BORROWED)
        ids = np.maximum(stream.ids, UNK)
        plain = each.alone(tokens, as_new)[ids]
        in_context = each.in_context(model._predictor, tokens, as_new, stream._replace(ids=ids))
        at_edge = (ids == EOS) | (np.roll(ids, 1) == BOS)
        logprobs = _mixed(in_context, plain, np.where(at_edge, _EDGE_FLOOR, _FLOOR))
        evidence = (1 - _ALONE) * logprobs + _ALONE * plain
        margin = logprobs - _RATIO * each.by_letters(tokens)[ids]
        is_scored, places = (ids != BOS) & is_evidence[ids], owners.repeat(np.diff(stream.offsets))
        rows = evidence, margin, lengths[ids]
        sums.append([np.bincount(places[is_scored], row[is_scored], len(texts)) for row in rows])
    return np.array(sums).transpose(1, 2, 0)


def _mixed(usual: Float64s, other: Float64s, share: float | Float64s) -> Float64s:
    """The logarithm of a weighted mean of two probabilities, given as logarithms."""
    mean: Float64s = np.logaddexp(usual + np.log(1 - share), other + np.log(share))
    return mean


def _checked_labels(models: Mapping[Any, Model]) -> list[Hashable]:
    is_mapping = isinstance(models, Mapping) and len(models) > 0 and None not in models
    if not is_mapping or not all(isinstance(model, Model) for model in models.values()):
        raise NgramError('give a model for each label, as in {"en": english, "fr": french}')
    ways = {}
    for label, model in models.items():
        if not model.smoothing.normalised:
            raise NgramError(
                f"the scores of {label!r} are not probabilities, so they cannot be compared; "
                f"use another smoothing than {model.smoothing.name}"
            )
        way = model.tokenizer
        ways[way.name, way.lowercase, way.punctuation, way.newlines, way.definition] = label
    if len(ways) > 1:
        first, second, *_ = ways.values()
        raise NgramError(
            f"{first!r} and {second!r} split text differently, so their scores cannot be compared; "
            "train them with the same tokenizer, lowercase and punctuation"
        )
    return list(models)
