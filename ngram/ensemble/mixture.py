"""Scoring and predicting with an ensemble."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.ensemble.gate import (
    PARTS,
    Readings,
    blank_readings,
    mix,
    read_contexts,
    read_words,
    single_exp,
)
from ngram.generation.predictor import Predictor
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
from ngram.store.contents import Contents
from ngram.store.tables import Tables
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT, IdStream, encode
from ngram.tokens.vocabulary import UNK, UNSEEN

# Reading a word or a sentence with all of an ensemble's models.
#
# Setting up a batch takes far longer than reading so little. So the arrays are made once, and each
# model is asked in a single call.

# The most ids that are read in one call.
CAPACITY = 128


class _Path(NamedTuple):
    """For each id: one model's state before it, and what that model found there."""

    states: Integers
    logprobs: Float64s
    entries: Integers
    shares: Float32s


_ModelJob = Pinned[tuple[ClassModel, int, Int32s, _Path, Readings]]


class ShortReader:
    """Put ids in `ids`, then call `walk` or `read`. Only one thread may use it at a time."""

    def __init__(self, models: Sequence[ClassModel], gate: Float64s) -> None:
        self.ids = np.empty(CAPACITY, np.int32)
        self.logprobs = np.empty(CAPACITY)
        """What `read` gave each id."""
        self.weights = np.empty(gate.shape[1])
        """The weight of each part at the last id that was read."""
        paths = [_blank_path(model) for model in models]
        self.entries = paths[0].entries
        """The n-gram that the first model matched at each id."""
        readings = blank_readings(CAPACITY, len(models))
        jobs = [
            Pinned((model, number, self.ids, paths[number], readings))
            for number, model in enumerate(models)
        ]
        self._walkers = [DirectCall(_walk, job) for job in jobs]
        self._readers = [DirectCall(_read, job) for job in jobs]
        self._mixer = DirectCall(_mix, Pinned((gate, readings, self.weights, self.logprobs)))

    def walk(self, size: int) -> list[int]:
        """Each model's state after the first `size` ids, with nothing before them."""
        return [walker.call(ROOT, size) for walker in self._walkers]

    def read(self, states: Sequence[int], size: int) -> list[int]:
        """Score the first `size` ids after `states`, and return the states after them."""
        following = [reader.call(states[m], size) for m, reader in enumerate(self._readers)]
        self._mixer.call(size)
        return following


def _blank_path(model: ClassModel) -> _Path:
    states, entries = np.empty((2, CAPACITY), model.tables.trie.entry_type)
    return _Path(states, np.empty(CAPACITY), entries, np.empty(CAPACITY, np.float32))


@brief_kernel
def _walk(job: _ModelJob, state: int, size: int) -> int:
    model, _, ids, path, _ = unpin(job)
    for i in range(size):
        word = max(ids[i], UNK)
        logprob, entry = follow(model.tables, state, wide(model.classes[word]))
        entry = ROOT if ids[i] == NO_CONTEXT else entry
        path.states[i], path.logprobs[i], path.entries[i] = state, logprob, entry
        path.shares[i] = model.shares[word]
        state = state_after(model.tables.trie, entry)
    return state


@brief_kernel
def _read(job: _ModelJob, state: int, size: int) -> int:
    model, number, _, path, readings = unpin(job)
    following = _walk(job, state, size)
    read_contexts(model.tables, path.states[:size], number, readings)
    read_words(model.tables, path.logprobs, path.entries[:size], path.shares, number, readings)
    return following


@brief_kernel
def _mix(job: Pinned[tuple[Float64s, Readings, Float64s, Float64s]], size: int) -> None:
    gate, readings, weights, logprobs = unpin(job)
    mix(gate, readings, weights, logprobs[:size])


# An ensemble's answers: the word model and the class models, weighted by the gate.
#
# Its state is the states of all its models, packed into one whole number.

# Tokens read at once: few enough for their readings to stay in the processor's cache.
_BLOCK = 2048

_Walks = list[tuple[Tables, Float64s, Integers]]
"""For the word model and each class model: its tables, and what `score_stream` gave."""


def in_classes(classes: Int32s, stream: IdStream) -> IdStream:
    """The same sentences, with each word replaced by its class."""
    ids = np.where(stream.ids == NO_CONTEXT, stream.ids, classes[np.maximum(stream.ids, UNK)])
    return IdStream(ids, stream.offsets)


def read_stream(
    words: Tables, members: Sequence[ClassModel], stream: IdStream
) -> Iterator[Readings]:
    """The readings of every id, block by block. Those of a sentence's <s> are to be ignored."""
    return _readings(_score_each(words, members, stream), members, stream)


def _score_each(words: Tables, members: Sequence[ClassModel], stream: IdStream) -> _Walks:
    streams = [(words, stream), *((m.tables, in_classes(m.classes, stream)) for m in members)]
    return [(tables, *score_stream(tables, ids)) for tables, ids in streams]


def _readings(walks: _Walks, members: Sequence[ClassModel], stream: IdStream) -> Iterator[Readings]:
    states = [states_after(tables.trie, np.roll(entries, 1)) for tables, _, entries in walks]
    for start in range(0, len(stream.ids), _BLOCK):
        block = slice(start, start + _BLOCK)
        known = np.maximum(stream.ids[block], UNK)
        shares = [np.ones(len(known), np.float32), *(member.shares[known] for member in members)]
        readings = blank_readings(len(known), len(walks))
        for m, (tables, logprobs, entries) in enumerate(walks):
            read_contexts(tables, states[m][block], m, readings)
            read_words(tables, logprobs[block], entries[block], shares[m], m, readings)
        yield readings


class Mixture(Predictor):
    """Threads may share one: each call takes a reader that no other is using."""

    def __init__(self, contents: Contents, ensemble: Ensemble) -> None:
        self.contents, self.members = contents, ensemble.members
        self._gate = frozen(ensemble.gate.astype(np.float64))
        self._word_tables = contents.full_tables(threads=1)
        self._tables = [self._word_tables, *(member.tables for member in self.members)]
        self._radices = [tables.trie.row_count for tables in self._tables]
        self.state_count = math.prod(self._radices)
        self._idle: list[ShortReader] = []

    @property
    def reranker(self) -> Predictor:
        return self

    def score_stream(self, stream: IdStream) -> Scored:
        score = self._score_short if len(stream.ids) <= CAPACITY else self._score_long
        logprobs, entries = score(stream)
        logprobs[stream.ids == UNSEEN] += self.vocabulary.unseen_share
        logprobs[stream.offsets[:-1]] = 0
        return Scored(stream, logprobs, entries)

    def start(self, context: Text, bos: bool = True) -> int:
        tokenizer = self.contents.tokenizer
        tokens = tokenizer.prompt_tokens(context) if isinstance(context, str) else context
        stream = encode([tokens], tokenizer, self.columns, bos=bos, eos=False)
        # No model's state depends on more ids than these.
        ids, reader = stream.ids[-self.contents.tables.trie.order :], self._take_reader()
        reader.ids[: len(ids)] = ids
        states = reader.walk(len(ids))
        self._idle.append(reader)
        return self._pack(states)

    def advance(self, state: int, column: int) -> tuple[float, int]:
        reader = self._take_reader()
        reader.ids[0] = column
        states = reader.read(self.unpack(state), 1)
        logprob = reader.logprobs.item(0)
        self._idle.append(reader)
        if column == UNSEEN:
            logprob += self.vocabulary.unseen_share
        return logprob, self._pack(states)

    def probs(self, state: int) -> Float64s:
        states = self.unpack(state)
        weights = self._part_weights(states)
        probs, *by_class = [np.empty(len(unigrams)) for unigrams in self._unigrams]
        for m, target in enumerate([probs, *by_class]):
            _sum_parts(self._tables[m], states[m], self._unigrams[m], weights[m], target)
        for member, class_probs in zip(self.members, by_class, strict=True):
            _share_out(member.classes, member.shares, class_probs, probs)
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

    def _take_reader(self) -> ShortReader:
        try:
            return self._idle.pop()
        except IndexError:
            return ShortReader(self._models, self._gate)

    def _score_short(self, stream: IdStream) -> tuple[Float64s, Integers]:
        reader, size = self._take_reader(), len(stream.ids)
        reader.ids[:size] = stream.ids
        reader.read([ROOT] * len(self._tables), size)
        found = reader.logprobs[:size].copy(), reader.entries[:size].copy()
        self._idle.append(reader)
        return found

    def _score_long(self, stream: IdStream) -> tuple[Float64s, Integers]:
        walks = _score_each(self._word_tables, self.members, stream)
        logprobs, weights = np.empty(len(stream.ids)), np.empty(self._gate.shape[1])
        for block, readings in enumerate(_readings(walks, self.members, stream)):
            mix(self._gate, readings, weights, logprobs[block * _BLOCK :][:_BLOCK])
        _, _, word_entries = walks[0]
        return logprobs, word_entries

    def _part_weights(self, states: Sequence[int]) -> Float64s:
        """A row for each model. The weights depend only on the context, so any word will do."""
        reader = self._take_reader()
        reader.ids[0] = UNK
        reader.read(states, 1)
        weights = reader.weights.reshape(-1, PARTS).copy()
        self._idle.append(reader)
        return weights

    def _pack(self, states: Sequence[int]) -> int:
        packed = 0
        for state, radix in zip(states[::-1], self._radices[::-1], strict=True):
            packed = packed * radix + state
        return packed

    def unpack(self, packed: int) -> list[int]:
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
    # `passed` is the product of the back-off weights of the rows that are longer than `row`.
    trie, row, passed = tables.trie, state, 1.0
    while row != ROOT:
        passed *= single_exp(backoff_of(tables, row))
        row = link_of(trie, row)
    for word in range(len(probs)):
        probs[word] = weights[0] * passed * unigrams[word]
    row, passed = state, 1.0
    while row != ROOT:
        backoff, is_long = single_exp(backoff_of(tables, row)), row >= level_start(trie, 2)
        weight = passed * (weights[2] if is_long else weights[1])
        for entry in range(row_start(trie, row), row_stop(trie, row)):
            word = word_of(trie, entry)
            lower = (
                single_exp(logprob_of(tables, link_of(trie, entry))) if is_long else unigrams[word]
            )
            probs[word] += weight * max(
                single_exp(logprob_of(tables, entry)) - backoff * lower, 0.0
            )
        row, passed = link_of(trie, row), passed * backoff


@lean_kernel
def _share_out(classes: Int32s, shares: Float32s, by_class: Float64s, probs: Float64s) -> None:
    """Add to each word its share of what its class has."""
    for word in range(len(probs)):
        probs[word] += by_class[np.uint32(classes[word])] * shares[word]
