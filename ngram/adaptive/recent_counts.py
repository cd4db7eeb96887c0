"""Counts of the words that have followed each context so far, both recent and in all.

A hash table holds a node for each context and for each word after it. Recent counts fade with
every token. A node stores its count as of its last update, and the fading is applied on reading.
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
_KEY_SHIFTS = 2 * _COLUMN_BITS, _COLUMN_BITS, 0


class Nodes(NamedTuple):
    slots: Int64s
    """A hash table from each key to its node."""
    keys: Int64s
    """A context's is from `context_key`. A word's, from `_word_key`, is negative."""
    counts: Float64s
    """Recent, and in all."""
    times: Int64s
    """When the recent count was last brought up to date."""
    chain: Int32s
    """The next node in a linked list that starts at a context and holds all its words."""


def _blank(size: int) -> Nodes:
    return Nodes(
        hash_table(size),
        np.zeros(size, np.int64),
        np.zeros((size, 2)),
        np.zeros(size, np.int64),
        np.zeros(size, np.int32),
    )


class RecentCounts:
    def __init__(self) -> None:
        self.table = _blank(64)
        # How many nodes are in use, and how many tokens have been counted. The kernel that counts
        # updates these too, so Ctrl-C cannot leave them out of step with the nodes.
        self.progress = np.array([1, 0], np.int64)

    @classmethod
    def of(cls, keys: Int64s, counts: Float64s, times: Int64s, time: int) -> "RecentCounts":
        """The reverse of `nodes`, for keys that `are_sound`."""
        recent, used = cls(), len(keys)
        recent.table = nodes = _blank(1 << used.bit_length())
        nodes.keys[:used], nodes.counts[:used], nodes.times[:used] = keys, counts, times
        recent.progress[:] = used, time
        _rehash(nodes, used)
        _rechain(nodes, used)
        return recent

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
        used, nodes = int(self.progress[0]), self.table
        return nodes.keys[:used], nodes.counts[:used], nodes.times[:used]

    def as_table(self) -> tuple[Int64s, Float64s]:
        """A row for each word after each context: the three numbers of `context_key` and the
        word's column. Also its two counts, as they are now."""
        keys, counts, times = self.nodes()
        is_word = keys < 0
        contexts, words = np.divmod(~keys[is_word], 1 << _COLUMN_BITS)
        numbers = (keys[contexts, None] >> _KEY_SHIFTS) & _COLUMN_MASK
        counts = counts[is_word]
        counts[:, 0] *= np.exp((times[is_word] - self.time) / LIFE)
        return np.column_stack([numbers, words]), counts

    @classmethod
    def from_table(cls, table: Int64s, counts: Float64s) -> "RecentCounts":
        """The reverse of `as_table`."""
        contexts, places = np.unique((table[:, :3] << _KEY_SHIFTS).sum(1), return_inverse=True)
        totals = np.zeros((1 + len(contexts), 2))
        np.add.at(totals, 1 + places, counts)
        keys = np.concatenate([[_NONE], contexts, ~((1 + places) << _COLUMN_BITS | table[:, 3])])
        time = math.ceil(totals.max())  # every token is counted after the empty context
        return cls.of(keys, np.vstack([totals, counts]), np.full(len(keys), time), time)

    @property
    def time(self) -> int:
        return int(self.progress[1])

    def reserve(self, counts: int) -> None:
        """Make room for that many calls of `count_word`."""
        used = int(self.progress[0])
        if (needed := used + 2 * counts) > len(self.table.keys):
            larger = _blank(1 << needed.bit_length())
            for name in Nodes._fields[1:]:
                getattr(larger, name)[:used] = getattr(self.table, name)[:used]
            _rehash(larger, used)
            self.table = larger


@inlined
def context_key(kind: int, far: int, near: int) -> int:
    """There are up to four kinds of context, each given as two numbers."""
    return (kind << _COLUMN_BITS | far) << _COLUMN_BITS | near


@inlined
def context_node(nodes: Nodes, key: int) -> int:
    return value_of(nodes.slots, key)


@inlined
def word_node(nodes: Nodes, context: int, word: int) -> int:
    return value_of(nodes.slots, _word_key(context, word))


@inlined
def counts_of(nodes: Nodes, node: int, time: int) -> tuple[float, float]:
    """The recent count and the total."""
    return _recent(nodes, node, time), float(nodes.counts[node, 1])


@inlined
def count_word(nodes: Nodes, key: int, word: int, time: int, used: int) -> int:
    """Count a word after the context with that key. Return how many nodes are then in use."""
    context = _add(nodes, key, time, used)
    if context == used:
        used += 1
    node = _add(nodes, _word_key(context, word), time, used)
    if node == used:
        nodes.chain[node], nodes.chain[context] = nodes.chain[context], node
        used += 1
    return used


@lean_kernel
def add_followers(
    nodes: Nodes, context: int, of_recent: float, of_total: float, time: int, probs: Float64s
) -> None:
    """Add to `probs` the two counts of each word after the context, times their weights."""
    node = wide(nodes.chain[context])
    while node != _NONE:
        recent, total = counts_of(nodes, node, time)
        probs[~nodes.keys[node] & _COLUMN_MASK] += of_recent * recent + of_total * total
        node = wide(nodes.chain[node])


@inlined
def _word_key(context: int, word: int) -> int:
    return ~(context << _COLUMN_BITS | word)


@inlined
def _recent(nodes: Nodes, node: int, time: int) -> float:
    return float(nodes.counts[node, 0] * math.exp((nodes.times[node] - time) / LIFE))


@inlined
def _add(nodes: Nodes, key: int, time: int, spare: int) -> int:
    """Count a key once, in the `spare` node if it is new, and return its node."""
    node = set_default(nodes.slots, key, spare)
    nodes.keys[node] = key
    nodes.counts[node, 0] = _recent(nodes, node, time) + 1
    nodes.counts[node, 1] += 1
    nodes.times[node] = time
    return node


@lean_kernel
def _rehash(nodes: Nodes, used: int) -> None:
    for node in range(1, used):
        set_default(nodes.slots, nodes.keys[node], node)


@lean_kernel
def _rechain(nodes: Nodes, used: int) -> None:
    for node in range(1, used):
        if nodes.keys[node] < 0:
            context = ~nodes.keys[node] >> _COLUMN_BITS
            nodes.chain[node], nodes.chain[context] = nodes.chain[context], node
