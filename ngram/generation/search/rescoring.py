"""Filling blanks with a model that is no back-off table.

The word model is asked for many more fillings than are wanted, and those are ranked again.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.predictor import Predictor
from ngram.generation.search.affinity import weighted_affinities
from ngram.generation.search.blanks import Fillings, best_fillings, columns_of
from ngram.generation.search.completion import Completion
from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.tokens.ids import IdStream
from ngram.tokens.template import Template
from ngram.tokens.vocabulary import BOS, EOS

# How many fillings are ranked again, beyond those asked for. Each further open blank multiplies
# the search by its number.
_FILLINGS, _FILLINGS_OF_SEVERAL = 2_000, 40
# Fills out the rows of options that have fewer tokens than the longest. It is no column.
_PADDING = np.iinfo(np.int32).min
# Ids scored at once.
_BATCH = 1 << 18


def rescored_fillings(
    words: BackoffPredictor,
    predictor: Predictor,
    text: Text,
    k: int,
    choices: Iterable[Text] | None,
) -> list[Completion]:
    template = Template(words.contents.tokenizer, words.vocabulary, text, choices)
    more = _FILLINGS if template.options.count(None) < 2 else _FILLINGS_OF_SEVERAL
    try:
        options = best_fillings(words, template, k + more).options
    except NgramError:  # too wide a search, where one for k alone may still fit
        options = best_fillings(words, template, k).options
    segments = [np.array(columns_of(predictor, tokens), np.int32) for tokens in template.segments]
    blanks = [
        _blank_columns(predictor, offered, chosen)
        for offered, chosen in zip(template.options, options.T, strict=True)
    ]
    scores = _sentence_scores(predictor, segments, blanks)
    affinities = np.zeros(len(scores))
    ensemble = words.contents.ensemble
    if ensemble is not None and ensemble.cooccurrences is not None:
        typed = np.concatenate(segments)
        affinities = weighted_affinities(ensemble.cooccurrences, typed, blanks, choices is not None)
    best = np.argsort(-(scores + affinities), kind="stable")[:k]
    best = best[scores[best] > -np.inf]
    completions = Fillings(scores[best], options[best]).completions(template)
    return [
        replace(completion, affinity=affinity)
        for completion, affinity in zip(completions, affinities[best].tolist(), strict=True)
    ]


def _blank_columns(predictor: Predictor, offered: list[list[str]] | None, chosen: Int64s) -> Int32s:
    """A row for each filling, of the columns that it puts in one blank."""
    if offered is None:
        return chosen.astype(np.int32)[:, None]
    used, places = np.unique(chosen, return_inverse=True)
    phrases = [columns_of(predictor, offered[option]) for option in used.tolist()]
    rows = np.full((len(used), max(map(len, phrases), default=0)), _PADDING, np.int32)
    for row, phrase in zip(rows, phrases, strict=True):
        row[: len(phrase)] = phrase
    return rows[places]


def _sentence_scores(
    predictor: Predictor, segments: list[Int32s], blanks: list[Int32s]
) -> Float64s:
    count = len(blanks[0])
    typed = [np.broadcast_to(columns, (count, len(columns))) for columns in segments]
    start, end = (np.full((count, 1), marker, np.int32) for marker in (BOS, EOS))
    parts = [start, typed[0], *chain(*zip(blanks, typed[1:], strict=True)), end]
    scores, step = np.empty(count), 1 + _BATCH // sum(part.shape[1] for part in parts)
    for first in range(0, count, step):
        rows = np.hstack([part[first : first + step] for part in parts])
        is_token = rows != _PADDING
        stream = IdStream(rows[is_token], np.append(0, is_token.sum(axis=1).cumsum()))
        scores[first : first + step] = predictor.score_stream(stream).totals()
    return scores
