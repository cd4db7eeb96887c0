"""Telling from the counts alone whether a sample nearly copies the training text.

A *near-copy* shares a run of more than 70% of its words, or more than 15, with that text. The chain
expects a run to occur count(its first n-gram) × Π P(each later step) times. A run that it expects
far less than once was almost surely put together by the walk.
"""

import numpy as np

from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s, frozen
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.store.access import ABSENT, find, level_start
from ngram.store.automaton import follow, state_after
from ngram.store.columns import Column, item
from ngram.store.contents import Contents
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.vocabulary import BOS, EOS, UNK

NEW, PROBABLY_NEW, NEAR_COPY, COPY, UNREAD = range(5)
# How often a sample's likeliest run may be expected, for it to be new or probably new.
_NEW_UP_TO, _PROBABLY_NEW_UP_TO = 0.01, 0.3
_SHARE, _MOST_WORDS = 0.7, 15
# Under characters or subwords, a shorter sample is like a name: only an exact copy is not new.
_FEWEST_WORDS = 3
_NO_FLAGS = frozen(np.empty(0, np.bool_))

_Model = Pinned[tuple[AnyTables, Column, int, Flags, float]]


class CopyFinder:
    """A model without counts, or of order 1, cannot tell, and takes every sample for new."""

    def __init__(self, contents: Contents, tokens_a_word: float) -> None:
        trie, counts, vocabulary = contents.tables.trie, contents.counts, contents.vocabulary
        self._columns = vocabulary.columns
        self._model: _Model | None = None
        if counts is not None and trie.order > 1:
            marks = vocabulary.is_punctuation if contents.tokenizer.has_word_tokens else _NO_FLAGS
            self._model = Pinned((contents.tables, counts, trie.order, marks, tokens_a_word))

    def verdicts(
        self, prompt: list[str], words: Int32s, offsets: Int64s, longest: int
    ) -> list[int]:
        """NEW, PROBABLY_NEW or NEAR_COPY for each walk, given that it is no exact copy.

        Those over `longest` tokens are of no use, and may be left UNREAD.
        """
        found = np.zeros(len(offsets) - 1, np.int64)
        if self._model is not None:
            ids = np.empty(len(prompt) + len(words) + 2, np.int32)
            ids[: len(prompt) + 1] = [BOS, *(max(self._columns[token], UNK) for token in prompt)]
            scratch = np.empty((2, len(ids)))
            _judge(self._model, words, offsets, longest, ids, len(prompt) + 1, scratch, found)
        verdicts: list[int] = found.tolist()
        return verdicts


@lean_kernel
def _judge(
    model: _Model,
    words: Int32s,
    offsets: Int64s,
    longest: int,
    ids: Int32s,
    given: int,
    scratch: Float64s,
    verdicts: Int64s,
) -> None:
    for walk in range(len(verdicts)):
        if offsets[walk + 1] - offsets[walk] > longest:
            verdicts[walk] = UNREAD
            continue
        size = given
        for i in range(offsets[walk], offsets[walk + 1]):
            ids[size] = words[i]
            size += 1
        ids[size] = EOS
        expected = _likeliest_run(model, ids[: size + 1], scratch[0], scratch[1])
        if expected > _PROBABLY_NEW_UP_TO:
            verdicts[walk] = NEAR_COPY
        elif expected > _NEW_UP_TO:
            verdicts[walk] = PROBABLY_NEW
        else:
            verdicts[walk] = NEW


@inlined
def _likeliest_run(model: _Model, ids: Int32s, ngrams: Float64s, steps: Float64s) -> float:
    """How often the run is expected that most likely makes this sentence a near-copy."""
    tables, counts, order, marks, tokens_a_word = unpin(model)
    units = 0
    for i in range(1, len(ids) - 1):
        units += _is_unit(marks, ids[i])
    if not len(marks) and units < _FEWEST_WORDS * tokens_a_word:
        return 0.0
    run = min(int(min(_SHARE * units, _MOST_WORDS * tokens_a_word)) + 1, units)
    state = wide(ROOT)
    # ngrams[i] is the count of the full-length n-gram that ends at i, and steps[i] its probability.
    for i in range(len(ids)):
        entry = follow(tables, state, wide(ids[i]))[1]
        ngrams[i] = item(counts, entry) if entry >= level_start(tables.trie, order) else 0
        context = item(counts, state) if ngrams[i] else 0
        steps[i] = ngrams[i] / context if context else 0.0
        state = state_after(tables.trie, entry)

    likeliest, start, held = 0.0, 1, 0
    for last in range(1, len(ids) - 1):
        if not _is_unit(marks, ids[last]):
            continue
        held += 1
        while held > run or not _is_unit(marks, ids[start]):
            held -= _is_unit(marks, ids[start])
            start += 1
        if held == run:
            likeliest = max(likeliest, _expected(model, ids, start, last + 1, ngrams, steps))
    # The count of a sentence that fits in one n-gram is exact. Any other is taken to be no exact
    # copy, which the caller checks, so its chance of being one is left out.
    if run == units and len(ids) > order:
        likeliest -= _expected(model, ids, wide(0), len(ids), ngrams, steps)
    return likeliest


@inlined
def _is_unit(marks: Flags, token: int) -> bool:
    """Lengths count words where tokens are words, and otherwise all tokens."""
    return not (len(marks) and marks[token])


@lean_kernel
def _expected(
    model: _Model, ids: Int32s, start: int, stop: int, ngrams: Float64s, steps: Float64s
) -> float:
    tables, counts, order, _, _ = unpin(model)
    if stop - start >= order:
        expected = ngrams[start + order - 1]
        for i in range(start + order, stop):
            expected *= steps[i]
        return float(expected)
    entry = wide(ROOT)
    for i in range(start, stop):
        entry = find(tables.trie, entry, wide(ids[i]))
        if entry == ABSENT:
            return 0.0
    return float(item(counts, entry))
