"""Reading a word or a sentence with all of an ensemble's models.

Setting up a batch takes far longer than reading so little. So the arrays are made once, and each
model is asked in a single call.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngram.ensemble.gate import Readings, blank_readings, mix, read_contexts, read_words
from ngram.runtime.arrays import Float32s, Float64s, Int32s, Integers
from ngram.runtime.jit import brief_kernel, wide
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.store.automaton import follow, state_after
from ngram.store.class_models import ClassModel
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT
from ngram.tokens.vocabulary import UNK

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
