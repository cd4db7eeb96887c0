"""An ensemble's answers: the word model and the class models, weighted by the gate.

Its state is the states of all its models, packed into one whole number.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from ngram.corpus.text import Text
from ngram.ensemble.gate import (
    PARTS,
    Readings,
    blank_readings,
    part_weights,
    read_contexts,
    read_words,
)
from ngram.ensemble.rescoring import Rescorer, best_first
from ngram.ensemble.sampling import MixtureWalks
from ngram.generation.conditions import Conditions
from ngram.generation.derived import Derived
from ngram.generation.prompt import Prompt
from ngram.generation.sample.sampling import WalkSource
from ngram.generation.search.completion import Completion
from ngram.generation.steps import Style
from ngram.runtime.arrays import Float32s, Float64s, Int32s, frozen
from ngram.runtime.jit import lean_kernel
from ngram.runtime.parallel import parallel_map
from ngram.scoring import scores as scoring
from ngram.scoring.scores import Scored
from ngram.scoring.stream import walk
from ngram.store.automaton import follow, state_after, states_after
from ngram.store.class_models import ClassModel, Ensemble
from ngram.store.tables import Tables
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT, Stream
from ngram.tokens.vocabulary import EOS, MARKERS, UNK, UNSEEN

# Tokens read at once: few enough for their readings to stay in the processor's cache.
_BLOCK = 2048
# How many of the word model's completions are ranked again, beyond those asked for.
_COMPLETIONS = 200


def in_classes(classes: Int32s, stream: Stream) -> Stream:
    ids = np.where(stream.ids == NO_CONTEXT, stream.ids, classes[np.maximum(stream.ids, UNK)])
    return Stream(ids, stream.offsets)


def read_stream(words: Tables, members: Sequence[ClassModel], stream: Stream) -> Iterator[Readings]:
    """The readings of every id, block by block. Those of a sentence's first slot mean nothing."""
    models = [words, *(member.tables for member in members)]
    streams = [stream, *(in_classes(member.classes, stream) for member in members)]
    walks = [walk(tables, ids, 0.0) for tables, ids in zip(models, streams, strict=True)]
    states = [
        states_after(tables.trie, np.roll(entries, 1))
        for tables, (_, entries) in zip(models, walks, strict=True)
    ]
    for start in range(0, len(stream.ids), _BLOCK):
        block = slice(start, start + _BLOCK)
        known = np.maximum(stream.ids[block], UNK)
        shares = [np.ones(len(known), np.float32), *(member.shares[known] for member in members)]
        readings = blank_readings(len(known), len(models))
        for m, (tables, (logprobs, entries)) in enumerate(zip(models, walks, strict=True)):
            read_contexts(tables, states[m][block], m, readings)
            read_words(tables, logprobs[block], entries[block], shares[m], m, readings)
        yield readings


class Mixture(Rescorer):
    def __init__(self, derived: Derived, ensemble: Ensemble) -> None:
        super().__init__(derived)
        self.members, self._gate = ensemble.members, frozen(ensemble.gate.astype(np.float64))
        self._models = [self.model.tables, *(member.tables for member in self.members)]
        self._radices = [len(tables.backoffs) for tables in self._models]

    @property
    def state_count(self) -> int:
        return math.prod(self._radices)

    def rescored(self, scored: Scored) -> Scored:
        stream = scored.stream
        blocks = map(self._mixed, read_stream(self.model.tables, self.members, stream))
        logprobs = np.concatenate([np.empty(0), *blocks])
        logprobs[stream.ids == UNSEEN] += self.model.vocabulary.unseen_share
        logprobs[stream.offsets[:-1]] = 0
        return scored._replace(logprobs=logprobs)

    def score_batches(
        self, batches: Iterable[list[Text]], threads: int, **options: bool
    ) -> Iterator[Scored]:
        return parallel_map(
            self.rescored, super().score_batches(batches, threads, **options), threads
        )

    def start(self, context: Text, bos: bool = True) -> int:
        return self._states(context, bos, slice(-1, None))[0]

    def states(self, tokens: list[str]) -> Iterable[int]:
        return self._states(tokens, True, slice(None))

    def advance(self, state: int, column: int) -> tuple[float, int]:
        readings, known = self._read_state(state), max(column, UNK)
        shares = [1.0, *(member.shares[known] for member in self.members)]
        for m, (tables, logprob, entry) in enumerate(self._follow(state, known)):
            found = np.array([logprob]), np.array([entry], np.int32)
            read_words(tables, *found, np.array([shares[m]], np.float32), m, readings)
        share = self.model.vocabulary.unseen_share if column == UNSEEN else 0.0
        return self._mixed(readings).item() + share, self.after(state, known)

    def after(self, state: int, column: int) -> int:
        return self._pack(
            [state_after(tables.trie, entry) for tables, _, entry in self._follow(state, column)]
        )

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

    def complete(
        self, prompt: Prompt, k: int, lengths: Conditions, smoothed: bool
    ) -> list[Completion]:
        if not smoothed:
            return super().complete(prompt, k, lengths, smoothed)
        found = super().complete(prompt, k + _COMPLETIONS, lengths, smoothed)
        start, steps = self.start(prompt.tokens, prompt.bos), {}

        def written(words: list[str]) -> float:
            """As in all generation, <unk> is dropped and each step renormalised."""
            state, total = start, 0.0
            for word in (*words, MARKERS[EOS]):
                if (state, word) not in steps:
                    logprob, following = self.advance(state, self.columns[word])
                    unknown = math.exp(self.advance(state, UNK)[0])
                    steps[state, word] = logprob - np.log1p(-unknown).item(), following
                logprob, state = steps[state, word]
                total += logprob
            return total

        return best_first(found, [written(each.tokens[len(prompt.tokens) :]) for each in found], k)

    def walks(
        self, prompt: Prompt, style: Style, conditions: Conditions, rng: np.random.Generator
    ) -> WalkSource:
        plain = super().walks(prompt, style, conditions, rng)
        return (
            MixtureWalks(self, plain, prompt, style, conditions, rng) if style.smoothed else plain
        )

    @cached_property
    def _unigrams(self) -> list[Float64s]:
        return [
            np.exp(tables.logprobs[tables.trie.level(1)], dtype=np.float64)
            for tables in self._models
        ]

    def _mixed(self, readings: Readings) -> Float64s:
        probs = np.einsum("tp,tp->t", part_weights(self._gate, readings), readings.parts)
        with np.errstate(divide="ignore"):
            logprobs: Float64s = np.log(probs)
        return logprobs

    def _states(self, context: Text, bos: bool, places: slice) -> list[int]:
        stream, _, entries = scoring.score_batch(self.model, [context], bos=bos, eos=False)
        found = [entries]
        found += (walk(m.tables, in_classes(m.classes, stream), 0.0)[1] for m in self.members)
        columns = (
            states_after(tables.trie, each[places]).tolist()
            for tables, each in zip(self._models, found, strict=True)
        )
        return list(map(self._pack, zip(*columns, strict=True)))

    def _read_state(self, state: int) -> Readings:
        readings, states = blank_readings(1, len(self._models)), self.unpack(state)
        for m, tables in enumerate(self._models):
            read_contexts(tables, np.array(states[m : m + 1], np.int32), m, readings)
        return readings

    def _follow(self, state: int, column: int) -> list[tuple[Tables, float, int]]:
        ids = [column, *(member.classes.item(column) for member in self.members)]
        return [
            (tables, *follow(tables, own, word))
            for tables, own, word in zip(self._models, self.unpack(state), ids, strict=True)
        ]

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
        passed *= math.exp(tables.backoffs[row])
        row = trie.links[row]
    for word in range(len(probs)):
        probs[word] = weights[0] * passed * unigrams[word]
    row, passed = state, 1.0
    while row != ROOT:
        backoff, is_long = math.exp(tables.backoffs[row]), row >= trie.levels[2]
        weight = passed * (weights[2] if is_long else weights[1])
        for entry in range(trie.first[row], trie.first[row + 1]):
            word = trie.words[entry]
            lower = math.exp(tables.logprobs[trie.links[entry]]) if is_long else unigrams[word]
            probs[word] += weight * max(math.exp(tables.logprobs[entry]) - backoff * lower, 0.0)
        row, passed = trie.links[row], passed * backoff


@lean_kernel
def _share_out(classes: Int32s, shares: Float32s, by_class: Float64s, probs: Float64s) -> None:
    for word in range(len(probs)):
        probs[word] += by_class[np.uint32(classes[word])] * shares[word]
