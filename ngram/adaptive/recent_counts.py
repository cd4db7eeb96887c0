"""Counts of the words that have followed each context so far, both recent and in all.

A hash table holds a node for each context and for each word after it. Recent counts fade with
every token, which a node catches up on when it is next looked at.
"""

import math
from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.runtime.hashing import hash_table, set_default, value_of
from ngram.runtime.jit import inlined, lean_kernel, wide

# Tokens after which a recent count has faded to 1/e.
LIFE = 400
# A node that is never used, and so has counts of 0.
_NONE = 0
_COLUMN_BITS = 30
_COLUMN_MASK = (1 << _COLUMN_BITS) - 1


class _Nodes(NamedTuple):
    slots: Int64s
    """A hash table from each key to its node."""
    keys: Int64s
    """A context's is given, and not negative. A word's is ~(its context's node, its column)."""
    counts: Float64s
    """Recent, and in all."""
    times: Int64s
    chain: Int32s
    """From a context through all its words."""


def _blank(size: int) -> _Nodes:
    return _Nodes(
        hash_table(size),
        np.zeros(size, np.int64),
        np.zeros((size, 2)),
        np.zeros(size, np.int64),
        np.zeros(size, np.int32),
    )


def context_keys(*contexts: tuple[Int64s | int, Int64s | int]) -> Int64s:
    """A column of keys for each of up to four kinds of context, given as two numbers apiece."""
    keys = (
        ((kind << _COLUMN_BITS) + far << _COLUMN_BITS) + near
        for kind, (far, near) in enumerate(contexts)
    )
    return np.column_stack(np.broadcast_arrays(*keys))


class Cache:
    def __init__(self) -> None:
        self._nodes = _blank(64)
        # The nodes in use and the tokens counted. The kernel updates them along with the nodes,
        # so that Ctrl-C cannot come between.
        self._progress = np.array([1, 0], np.int64)

    @classmethod
    def of(cls, keys: Int64s, counts: Float64s, times: Int64s, time: int) -> "Cache":
        """The reverse of `nodes`, for keys that `are_sound`."""
        cache, used = cls(), len(keys)
        cache._nodes = nodes = _blank(1 << used.bit_length())
        nodes.keys[:used], nodes.counts[:used], nodes.times[:used] = keys, counts, times
        cache._progress[:] = used, time
        _rehash(nodes, used)
        _rechain(nodes, used)
        return cache

    @staticmethod
    def are_sound(keys: Int64s, columns: int) -> bool:
        """Whether the keys differ, and each word's has a context before it and a real column."""
        words = np.flatnonzero(keys < 0)
        contexts = ~keys[words] >> _COLUMN_BITS
        return bool(
            len(np.unique(keys[1:])) == len(keys) - 1
            and ((contexts > _NONE) & (contexts < words)).all()
            and (keys[contexts] >= 0).all()
            and (~keys[words] & _COLUMN_MASK < columns).all()
        )

    def nodes(self) -> tuple[Int64s, Float64s, Int64s]:
        """The keys, counts and times of the nodes in use."""
        used, nodes = int(self._progress[0]), self._nodes
        return nodes.keys[:used], nodes.counts[:used], nodes.times[:used]

    @property
    def time(self) -> int:
        return int(self._progress[1])

    def counts(self, contexts: Int64s, words: Int64s) -> Float64s:
        """For each token and kind of context: the word's two counts, then the context's."""
        return self.learn(contexts, words, words[:0])

    def learn(self, contexts: Int64s, words: Int64s, learned: Int64s) -> Float64s:
        """The same, counting each of `learned` once its word has been looked up."""
        used = int(self._progress[0])
        if (needed := used + 2 * contexts.shape[1] * len(learned)) > len(self._nodes.keys):
            larger = _blank(1 << needed.bit_length())
            for name in _Nodes._fields[1:]:
                getattr(larger, name)[:used] = getattr(self._nodes, name)[:used]
            _rehash(larger, used)
            self._nodes = larger
        found = np.empty((*contexts.shape, 2, 2))
        _count(self._nodes, contexts, words, learned, self._progress, found)
        return found

    def spread(self, contexts: Int64s, weights: Float64s, probs: Float64s) -> None:
        """Add to `probs` the counts of the words after each context, times its two weights."""
        _spread(self._nodes, contexts, weights, self.time, probs)


@inlined
def _word_key(context: int, word: int) -> int:
    return ~(context << _COLUMN_BITS | word)


@inlined
def _recent(nodes: _Nodes, node: int, time: int) -> float:
    return float(nodes.counts[node, 0] * math.exp((nodes.times[node] - time) / LIFE))


@inlined
def _add(nodes: _Nodes, key: int, time: int, spare: int) -> int:
    """Count a key once, in the `spare` node if it is new, and return its node."""
    node = set_default(nodes.slots, key, spare)
    nodes.keys[node] = key
    nodes.counts[node, 0] = _recent(nodes, node, time) + 1
    nodes.counts[node, 1] += 1
    nodes.times[node] = time
    return node


@lean_kernel
def _rehash(nodes: _Nodes, used: int) -> None:
    for node in range(1, used):
        set_default(nodes.slots, nodes.keys[node], node)


@lean_kernel
def _rechain(nodes: _Nodes, used: int) -> None:
    for node in range(1, used):
        if nodes.keys[node] < 0:
            context = ~nodes.keys[node] >> _COLUMN_BITS
            nodes.chain[node], nodes.chain[context] = nodes.chain[context], node


@lean_kernel
def _count(
    nodes: _Nodes,
    contexts: Int64s,
    words: Int64s,
    learned: Int64s,
    progress: Int64s,
    found: Float64s,
) -> None:
    used, time = progress[0], progress[1]
    for i in range(len(words)):
        for kind in range(contexts.shape[1]):
            context = value_of(nodes.slots, contexts[i, kind])
            word = value_of(nodes.slots, _word_key(context, words[i]))
            for which, node in enumerate((word, context)):
                found[i, kind, which, 0] = _recent(nodes, node, time)
                found[i, kind, which, 1] = nodes.counts[node, 1]
            if len(learned):
                context = _add(nodes, contexts[i, kind], time, used)
                used += context == used
                word = _add(nodes, _word_key(context, learned[i]), time, used)
                if word == used:
                    nodes.chain[word], nodes.chain[context] = nodes.chain[context], word
                    used += 1
        time += len(learned) > 0
    progress[0], progress[1] = used, time


@lean_kernel
def _spread(nodes: _Nodes, contexts: Int64s, weights: Float64s, time: int, probs: Float64s) -> None:
    for i in range(len(contexts)):
        node = wide(nodes.chain[value_of(nodes.slots, contexts[i])])
        while node != _NONE:
            recent, ever = _recent(nodes, node, time), nodes.counts[node, 1]
            probs[~nodes.keys[node] & _COLUMN_MASK] += weights[i, 0] * recent + weights[i, 1] * ever
            node = wide(nodes.chain[node])
