"""An ensemble's answers: the word model and the class models, weighted by the gate.

Its state is the states of all its models, packed into one whole number.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np

from ngram.corpus.text import Text
from ngram.ensemble.gate import (
    PARTS,
    Readings,
    blank_readings,
    part_weights,
    read_contexts,
    read_words,
    single_exp,
)
from ngram.generation.predict.likeliest import largest
from ngram.generation.predictor import Ranking
from ngram.runtime.arrays import Float32s, Float64s, Int32s, Integers, frozen
from ngram.runtime.jit import lean_kernel
from ngram.scoring.scores import Scored
from ngram.scoring.stream import score_stream
from ngram.store.access import (
    backoff_of,
    level_start,
    link_of,
    logprob_of,
    row_start,
    row_stop,
    word_of,
)
from ngram.store.automaton import follow, state_after, states_after
from ngram.store.class_models import ClassModel, Ensemble
from ngram.store.contents import Contents
from ngram.store.tables import Tables
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT, Stream, encode
from ngram.tokens.vocabulary import UNK, UNSEEN, Vocabulary

# Tokens read at once: few enough for their readings to stay in the processor's cache.
_BLOCK = 2048

_Walks = list[tuple[Tables, Float64s, Integers]]
"""For the word model and each class model: its tables, and what `score_stream` gave."""


def in_classes(classes: Int32s, stream: Stream) -> Stream:
    ids = np.where(stream.ids == NO_CONTEXT, stream.ids, classes[np.maximum(stream.ids, UNK)])
    return Stream(ids, stream.offsets)


def read_stream(words: Tables, members: Sequence[ClassModel], stream: Stream) -> Iterator[Readings]:
    """The readings of every id, block by block. Those of a sentence's first slot mean nothing."""
    return _readings(_score_each(words, members, stream), members, stream)


def _score_each(words: Tables, members: Sequence[ClassModel], stream: Stream) -> _Walks:
    streams = [(words, stream), *((m.tables, in_classes(m.classes, stream)) for m in members)]
    return [(tables, *score_stream(tables, ids)) for tables, ids in streams]


def _readings(walks: _Walks, members: Sequence[ClassModel], stream: Stream) -> Iterator[Readings]:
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


class Mixture:
    """A `Predictor`."""

    def __init__(self, contents: Contents, ensemble: Ensemble) -> None:
        self.contents, self.members = contents, ensemble.members
        self._gate = frozen(ensemble.gate.astype(np.float64))
        self._models = [contents.tables, *(member.tables for member in self.members)]
        self._radices = [tables.trie.row_count for tables in self._models]
        self.state_count = math.prod(self._radices)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.contents.vocabulary

    @property
    def columns(self) -> Mapping[str, int]:
        return self.contents.vocabulary.columns

    def word(self, column: int) -> str:
        return self.contents.vocabulary[column]

    def score_stream(self, stream: Stream) -> Scored:
        walks = _score_each(self.contents.tables, self.members, stream)
        blocks = map(self._mixed, _readings(walks, self.members, stream))
        logprobs = np.concatenate([np.empty(0), *blocks])
        logprobs[stream.ids == UNSEEN] += self.vocabulary.unseen_share
        logprobs[stream.offsets[:-1]] = 0
        return Scored(stream, logprobs, walks[0][2])

    def start(self, context: Text, bos: bool = True) -> int:
        tokens = self.contents.tokenizer.prompt_tokens(context)
        stream = encode([tokens], self.contents.tokenizer, self.columns, bos=bos, eos=False)
        walks = _score_each(self.contents.tables, self.members, stream)
        return self._pack(
            [state_after(tables.trie, entries.item(-1)) for tables, _, entries in walks]
        )

    def advance(self, state: int, column: int) -> tuple[float, int]:
        readings, known, states = self._read_state(state), max(column, UNK), []
        words = [known, *(member.classes.item(known) for member in self.members)]
        shares = [1.0, *(member.shares[known] for member in self.members)]
        for m, (tables, own) in enumerate(zip(self._models, self.unpack(state), strict=True)):
            logprob, entry = follow(tables, own, words[m])
            found = np.array([logprob]), np.array([entry], np.int32)
            read_words(tables, *found, np.array([shares[m]], np.float32), m, readings)
            states.append(state_after(tables.trie, entry))
        share = self.vocabulary.unseen_share if column == UNSEEN else 0.0
        return self._mixed(readings).item() + share, self._pack(states)

    def ranking(self, state: int) -> Ranking:
        return partial(largest, self.contents, self.probs(state))

    def probs(self, state: int) -> Float64s:
        weights = part_weights(self._gate, self._read_state(state)).reshape(-1, PARTS)
        spreads = [np.empty(len(unigrams)) for unigrams in self._unigrams]
        for arguments in zip(
            self._models, self.unpack(state), self._unigrams, weights, spreads, strict=True
        ):
            _spread(*arguments)
        probs = spreads[0]
        for member, by_class in zip(self.members, spreads[1:], strict=True):
            _share_out(member.classes, member.shares, by_class, probs)
        return probs

    @cached_property
    def _unigrams(self) -> list[Float64s]:
        return [
            np.exp(tables.logprobs_of(tables.trie.level(1)), dtype=np.float64)
            for tables in self._models
        ]

    def _mixed(self, readings: Readings) -> Float64s:
        probs = np.einsum("tp,tp->t", part_weights(self._gate, readings), readings.parts)
        with np.errstate(divide="ignore"):
            logprobs: Float64s = np.log(probs)
        return logprobs

    def _read_state(self, state: int) -> Readings:
        readings, states = blank_readings(1, len(self._models)), self.unpack(state)
        for m, tables in enumerate(self._models):
            read_contexts(tables, np.array(states[m : m + 1], np.int32), m, readings)
        return readings

    def _pack(self, states: Sequence[int]) -> int:
        packed = 0
        for state, radix in zip(states[::-1], self._radices[::-1], strict=True):
            packed = packed * radix + state
        return packed

    def unpack(self, packed: int) -> list[int]:
        states = []
        for radix in self._radices:
            packed, state = divmod(packed, radix)
            states.append(state)
        return states


@lean_kernel
def _spread(
    tables: Tables, state: int, unigrams: Float64s, weights: Float64s, probs: Float64s
) -> None:
    """Set `probs` to the weighted sum of one model's three parts, for each of its words."""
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
    for word in range(len(probs)):
        probs[word] += by_class[np.uint32(classes[word])] * shares[word]
