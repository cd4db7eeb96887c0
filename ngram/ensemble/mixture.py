"""Scoring and predicting with the word model and the class models, mixed by the gate.

A long text is scored one model at a time, as a batch. Setting up a batch takes far longer than
scoring a word or a sentence, so those go to a `_ShortScorer`, whose arrays are made once.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.ensemble.gate import GateInputs, empty_inputs, fill_contexts, fill_parts, mix, single_exp
from ngram.generation.predictor import BackoffPredictor, BuiltOnWords, Predictor
from ngram.runtime.arrays import Float32s, Float64s, Int32s, Integers, frozen
from ngram.runtime.jit import brief_kernel, lean_kernel, wide
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.scoring.score import score_stream
from ngram.scoring.scores import Scored
from ngram.store.access import (
    backoff_of,
    follow,
    level_start,
    link_of,
    logprob_of,
    row_start,
    row_stop,
    state_after,
    states_after,
    word_of,
)
from ngram.store.class_models import ClassModel, Ensemble
from ngram.store.tables import Tables
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT, IdStream, encode
from ngram.tokens.vocabulary import UNK, UNSEEN

# The most ids that a `_ShortScorer` takes.
_SHORT = 128
# Tokens mixed at once: few enough for the gate's inputs to stay in the processor's cache.
_BLOCK = 2048

_Walks = list[tuple[Tables, Float64s, Integers]]
"""For the word model and each class model: its tables, and what `score_stream` gave."""


class _Path(NamedTuple):
    """For each id: one model's state before it, and what that model found there."""

    states: Integers
    logprobs: Float64s
    entries: Integers
    shares: Float32s


_ModelJob = Pinned[tuple[ClassModel, int, Int32s, _Path, GateInputs]]


class _ShortScorer:
    """Put ids in `ids`, then call `score`. Only one thread may use it at a time."""

    def __init__(self, models: Sequence[ClassModel], gate: Float64s) -> None:
        self.ids, self.logprobs = np.empty(_SHORT, np.int32), np.empty(_SHORT)
        self.weights = np.empty(gate.shape[1])
        """The weight of each part at the last id."""
        paths, inputs = [_blank_path(model) for model in models], empty_inputs(_SHORT, len(models))
        self.entries = paths[0].entries
        """The n-gram that the word model matched at each id."""
        self._models = [
            DirectCall(_score_with_model, Pinned((model, number, self.ids, paths[number], inputs)))
            for number, model in enumerate(models)
        ]
        self._mixer = DirectCall(_mix, Pinned((gate, inputs, self.weights, self.logprobs)))

    def score(self, states: Sequence[int], size: int) -> list[int]:
        """Score the first `size` ids after each model's state, and return the states after them."""
        following = [model.call(states[m], size) for m, model in enumerate(self._models)]
        self._mixer.call(size)
        return following


def _blank_path(model: ClassModel) -> _Path:
    states, entries = np.empty((2, _SHORT), model.tables.trie.entry_type)
    return _Path(states, np.empty(_SHORT), entries, np.empty(_SHORT, np.float32))


@brief_kernel
def _score_with_model(job: _ModelJob, state: int, size: int) -> int:
    model, number, ids, path, inputs = unpin(job)
    for i in range(size):
        word = max(ids[i], UNK)
        logprob, entry = follow(model.tables, state, wide(model.classes[word]))
        entry = ROOT if ids[i] == NO_CONTEXT else entry
        path.states[i], path.logprobs[i], path.entries[i] = state, logprob, entry
        path.shares[i] = model.shares[word]
        state = state_after(model.tables.trie, entry)
    fill_contexts(model.tables, path.states[:size], number, inputs)
    fill_parts(model.tables, path.logprobs, path.entries[:size], path.shares, number, inputs)
    return state


@brief_kernel
def _mix(job: Pinned[tuple[Float64s, GateInputs, Float64s, Float64s]], size: int) -> None:
    gate, inputs, weights, logprobs = unpin(job)
    mix(gate, inputs, weights, logprobs[:size])


def in_classes(classes: Int32s, stream: IdStream) -> IdStream:
    """The same sentences, with each word replaced by its class."""
    ids = np.where(stream.ids == NO_CONTEXT, stream.ids, classes[np.maximum(stream.ids, UNK)])
    return IdStream(ids, stream.offsets)


def stream_inputs(
    words: Tables, members: Sequence[ClassModel], stream: IdStream
) -> Iterator[GateInputs]:
    """The gate's inputs for every id, block by block. Ignore those of a sentence's <s>."""
    return _inputs(_score_each(words, members, stream), members, stream)


def _score_each(words: Tables, members: Sequence[ClassModel], stream: IdStream) -> _Walks:
    streams = [(words, stream), *((m.tables, in_classes(m.classes, stream)) for m in members)]
    return [(tables, *score_stream(tables, ids)) for tables, ids in streams]


def _inputs(walks: _Walks, members: Sequence[ClassModel], stream: IdStream) -> Iterator[GateInputs]:
    states = [states_after(tables.trie, np.roll(entries, 1)) for tables, _, entries in walks]
    for start in range(0, len(stream.ids), _BLOCK):
        block = slice(start, start + _BLOCK)
        known = np.maximum(stream.ids[block], UNK)
        shares = [np.ones(len(known), np.float32), *(member.shares[known] for member in members)]
        inputs = empty_inputs(len(known), len(walks))
        for m, (tables, logprobs, entries) in enumerate(walks):
            fill_contexts(tables, states[m][block], m, inputs)
            fill_parts(tables, logprobs[block], entries[block], shares[m], m, inputs)
        yield inputs


class Mixture(BuiltOnWords):
    """A state is the states of all the models, packed into one integer. It is thread-safe."""

    def __init__(self, words: BackoffPredictor, ensemble: Ensemble) -> None:
        super().__init__(words)
        self.members = ensemble.members
        self._gate = frozen(ensemble.gate.astype(np.float64))
        self._word_tables = words.contents.full_tables(threads=1)
        self._tables = [self._word_tables, *(member.tables for member in self.members)]
        self._radices = [tables.trie.row_count for tables in self._tables]
        self.state_count = math.prod(self._radices)
        self._idle: list[_ShortScorer] = []  # each call takes one that no other thread is using

    @property
    def reranker(self) -> Predictor:
        return self

    def member_states(self, state: int) -> list[int]:
        return self._unpack(state)[1:]

    def score_stream(self, stream: IdStream) -> Scored:
        if (size := len(stream.ids)) <= _SHORT:
            _, logprobs, entries, _ = self._score_short(stream.ids)
        else:
            walks = _score_each(self._word_tables, self.members, stream)
            logprobs, weights = np.empty(size), np.empty(self._gate.shape[1])
            for block, inputs in enumerate(_inputs(walks, self.members, stream)):
                mix(self._gate, inputs, weights, logprobs[block * _BLOCK :][:_BLOCK])
            _, _, entries = walks[0]
        logprobs[stream.ids == UNSEEN] += self.vocabulary.unseen_share
        logprobs[stream.offsets[:-1]] = 0
        return Scored(stream, logprobs, entries)

    def start(self, context: Text, bos: bool = True) -> int:
        tokenizer = self.contents.tokenizer
        tokens = tokenizer.prompt_tokens(context) if isinstance(context, str) else context
        stream = encode([tokens], tokenizer, self.columns, bos=bos, eos=False)
        # No model's state depends on more ids than these.
        return self._pack(self._score_short(stream.ids[-self._word_tables.trie.order :])[0])

    def advance(self, state: int, column: int) -> tuple[float, int]:
        scorer = self._take_scorer()
        scorer.ids[0] = column
        states = scorer.score(self._unpack(state), 1)
        logprob = scorer.logprobs.item(0)
        self._idle.append(scorer)
        if column == UNSEEN:
            logprob += self.vocabulary.unseen_share
        return logprob, self._pack(states)

    def probs(self, state: int) -> Float64s:
        states = self._unpack(state)
        # The weights depend only on the context, so any word will do.
        weights = self._score_short([UNK], states)[3].reshape(len(states), -1)
        probs, *by_class = [np.empty(len(unigrams)) for unigrams in self._unigrams]
        for m, target in enumerate([probs, *by_class]):
            _sum_parts(self._tables[m], states[m], self._unigrams[m], weights[m], target)
        for member, class_probs in zip(self.members, by_class, strict=True):
            _add_class_shares(member.classes, member.shares, class_probs, probs)
        return probs

    @cached_property
    def _unigrams(self) -> list[Float64s]:
        return [
            np.exp(tables.logprobs_of(tables.trie.level(1)), dtype=np.float64)
            for tables in self._tables
        ]

    @cached_property
    def _models(self) -> list[ClassModel]:
        """The word model comes first, as a class model in which each word is its own class."""
        width = len(self.vocabulary)
        classes, shares = np.arange(width, dtype=np.int32), np.ones(width, np.float32)
        return [ClassModel(frozen(classes), frozen(shares), self._word_tables), *self.members]

    def _take_scorer(self) -> _ShortScorer:
        try:
            return self._idle.pop()
        except IndexError:
            return _ShortScorer(self._models, self._gate)

    def _score_short(
        self, ids: Int32s | list[int], states: Sequence[int] = ()
    ) -> tuple[list[int], Float64s, Integers, Float64s]:
        """The states after the ids, and copies of a scorer's logprobs, entries and weights."""
        scorer, size = self._take_scorer(), len(ids)
        scorer.ids[:size] = ids
        following = scorer.score(states or [ROOT] * len(self._tables), size)
        found = scorer.logprobs[:size].copy(), scorer.entries[:size].copy(), scorer.weights.copy()
        self._idle.append(scorer)
        return following, *found

    def _pack(self, states: Sequence[int]) -> int:
        packed = 0
        for state, radix in zip(states[::-1], self._radices[::-1], strict=True):
            packed = packed * radix + state
        return packed

    def _unpack(self, packed: int) -> list[int]:
        """The state of the word model, then that of each member."""
        states = []
        for radix in self._radices:
            packed, state = divmod(packed, radix)
            states.append(state)
        return states


@lean_kernel
def _sum_parts(
    tables: Tables, state: int, unigrams: Float64s, weights: Float64s, probs: Float64s
) -> None:
    """Set `probs` to the weighted sum of one model's three parts, for each of its words."""
    # `backed_off` is the product of the back-off weights of the rows that are longer than `row`.
    trie, row, backed_off = tables.trie, state, 1.0
    while row != ROOT:
        backed_off *= single_exp(backoff_of(tables, row))
        row = link_of(trie, row)
    for word in range(len(probs)):
        probs[word] = weights[0] * backed_off * unigrams[word]
    row, backed_off = state, 1.0
    while row != ROOT:
        backoff, is_long = single_exp(backoff_of(tables, row)), row >= level_start(trie, 2)
        weight = backed_off * (weights[2] if is_long else weights[1])
        for entry in range(row_start(trie, row), row_stop(trie, row)):
            word = word_of(trie, entry)
            prob, lower = single_exp(logprob_of(tables, entry)), unigrams[word]
            if is_long:
                lower = single_exp(logprob_of(tables, link_of(trie, entry)))
            probs[word] += weight * max(prob - backoff * lower, 0.0)
        row, backed_off = link_of(trie, row), backed_off * backoff


@lean_kernel
def _add_class_shares(
    classes: Int32s, shares: Float32s, by_class: Float64s, probs: Float64s
) -> None:
    """Add to each word its share of what its class has."""
    for word in range(len(probs)):
        probs[word] += by_class[np.uint32(classes[word])] * shares[word]
