"""Counting the text that a view observes, and mixing those counts with a model's probabilities.

    P(w | h) = (P_model(w | h) + Σ g count(c, w)) / (1 + Σ g count(c))

The sums are over the last 0, 1 and 2 words as the context c, and over recent and total counts.
Over an ensemble there is one more term, P(class of w | h) P_observed(w | its class), which offers a
recent word just where its kind of word fits. Each weight g falls as count(c) grows, and takes one
step of gradient ascent after every observed token.

`RecentCounts` is a hash table with a node for each context, and for each word after it. Recent
counts decay with every token. A node stores its count as of its last update, and decays on reading.
"""

import math
from typing import NamedTuple

import numpy as np

from ngram.runtime.algorithms import hash_table, set_default, value_of
from ngram.runtime.arrays import Float32s, Float64s, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.scoring.score import opens_sentence
from ngram.tokens.ids import NO_CONTEXT
from ngram.tokens.vocabulary import UNK, UNSEEN

# Tokens after which a recent count has decayed to 1/e.
LIFE = 400
# A node that is never used, and so has counts of 0.
_NONE = 0
_COLUMN_BITS = 30
_COLUMN_MASK = (1 << _COLUMN_BITS) - 1
_KEY_SHIFTS = 2 * _COLUMN_BITS, _COLUMN_BITS, 0

# The kinds of context are the last 0, 1 and 2 words, and then the word's own class.
KINDS, BY_CLASS = 4, 3
# Throughout, `near` is the last word of the context, and `far` the one before it.
# g = exp(bias) / (1 + count(c)) ** power. A row for each kind of context, and a column for recent
# and for total counts. Fitted on the Brown corpus's dev text.
BIASES = frozen(np.array([[-4.0, -4.5], [-2.2, -2.7], [-1.5, -2.7], [-1.7, -4.0]]))
POWERS = frozen(np.array([[0.65, 1.0], [0.8, 1.25], [0.9, 1.4], [0.0, 0.0]]))
# How far one token moves a bias, and how far it may go in all.
RATE, LEEWAY = 0.1, 4.0
# Added to the ids in a context, since keys and states may not be negative.
SHIFT = -NO_CONTEXT
# Stands for the id to count, when a token is only scored.
NOTHING = NO_CONTEXT


class _Nodes(NamedTuple):
    slots: Int64s
    """A hash table from each key to its node."""
    keys: Int64s
    """A context's is from `_key`. A word's, from `_word_key`, is negative."""
    counts: Float64s
    """Recent, and in all."""
    times: Int64s
    """When the recent count was last brought up to date."""
    chain: Int32s
    """The next node in a linked list that starts at a context and holds all its words."""


def _indexed(room: int, keys: Int64s, counts: Float64s, times: Int64s) -> _Nodes:
    """A table of these nodes, with space for more than `room` in all."""
    size, used = 1 << room.bit_length(), len(keys)
    new_keys, new_times = np.zeros((2, size), np.int64)
    nodes = _Nodes(
        hash_table(size), new_keys, np.zeros((size, 2)), new_times, np.zeros(size, np.int32)
    )
    nodes.keys[:used], nodes.counts[:used], nodes.times[:used] = keys, counts, times
    _index(nodes, used)
    return nodes


class RecentCounts:
    def __init__(self) -> None:
        self.table = _indexed(32, np.zeros(1, np.int64), np.zeros((1, 2)), np.zeros(1, np.int64))
        # How many nodes are in use, and how many tokens have been counted. The kernel that counts
        # updates these too, so Ctrl-C cannot leave them out of step with the nodes.
        self.progress = np.array([1, 0], np.int64)

    @classmethod
    def of(cls, keys: Int64s, counts: Float64s, times: Int64s, time: int) -> "RecentCounts":
        """The reverse of `nodes`, for keys that `are_sound`."""
        recent = cls()
        recent.progress[:] = len(keys), time
        recent.table = _indexed(len(keys), keys, counts, times)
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
        """A row for each word after each context: the three numbers of `_key` and the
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
        """Make room for that many calls of `_count_word`."""
        if (needed := int(self.progress[0]) + 2 * counts) > len(self.table.keys):
            self.table = _indexed(needed, *self.nodes())


@inlined
def _counts_of(nodes: _Nodes, node: int, time: int) -> tuple[float, float]:
    """The recent count and the total."""
    decay = math.exp((nodes.times[node] - time) / LIFE)
    return float(nodes.counts[node, 0] * decay), float(nodes.counts[node, 1])


@inlined
def _count_word(nodes: _Nodes, key: int, word: int, time: int, used: int) -> int:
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
def _add_followers(
    nodes: _Nodes, context: int, of_recent: float, of_total: float, time: int, probs: Float64s
) -> None:
    """Add to `probs` the two counts of each word after the context, times their weights."""
    node = wide(nodes.chain[context])
    while node != _NONE:
        recent, total = _counts_of(nodes, node, time)
        probs[~nodes.keys[node] & _COLUMN_MASK] += of_recent * recent + of_total * total
        node = wide(nodes.chain[node])


@inlined
def _word_key(context: int, word: int) -> int:
    return ~(context << _COLUMN_BITS | word)


@inlined
def _add(nodes: _Nodes, key: int, time: int, spare: int) -> int:
    """Count a key once, in the `spare` node if it is new, and return its node."""
    node = set_default(nodes.slots, key, spare)
    nodes.keys[node] = key
    nodes.counts[node, 0] = _counts_of(nodes, node, time)[0] + 1
    nodes.counts[node, 1] += 1
    nodes.times[node] = time
    return node


@lean_kernel
def _index(nodes: _Nodes, used: int) -> None:
    """Fill the hash table and the linked lists."""
    for node in range(1, used):
        set_default(nodes.slots, nodes.keys[node], node)
        if nodes.keys[node] < 0:
            context = ~nodes.keys[node] >> _COLUMN_BITS
            nodes.chain[node], nodes.chain[context] = nodes.chain[context], node


class Blend(NamedTuple):
    """What has been observed, and what is needed of the model."""

    nodes: _Nodes
    progress: Int64s
    """How many nodes are in use, and how many tokens have been counted."""
    biases: Float64s
    rate: float
    width: int
    """How many words the model has. Higher columns are new words."""
    unseen_share: float
    classes: Int32s
    shares: Float32s
    """Those of one class model. Both are empty if the model is no ensemble."""


def renumbered(recent: RecentCounts, columns: Integers) -> RecentCounts:
    """The same counts, with each word moved to its place in `columns`."""
    shifted = np.concatenate([np.arange(SHIFT), columns + SHIFT])
    table, counts = recent.as_table()
    after_words = table[:, 0] != BY_CLASS
    table[after_words, 1:3], table[:, 3] = shifted[table[after_words, 1:3]], columns[table[:, 3]]
    return RecentCounts.from_table(table, counts)


def blank_terms() -> Float64s:
    """Scratch space: for each kind of context and of count, g count(c, w) and g count(c)."""
    return np.empty((KINDS, 2, 2))


@lean_kernel
def blend_token(
    blend: Blend,
    far: int,
    near: int,
    column: int,
    learned: int,
    logprob: float,
    class_logprob: float,
    terms: Float64s,
) -> float:
    """The log-probability of a column after two shifted ids, given what the model says of it.

    Then `learned` is counted in its place, unless it is NOTHING.
    """
    word = max(column, UNK)
    is_known = word < blend.width
    kinds, word_class = BY_CLASS, 0
    if len(blend.classes):
        kinds, word_class = KINDS, wide(blend.classes[word if is_known else UNK])
    nodes, time = blend.nodes, blend.progress[1]
    prob, mass = math.exp(logprob) if is_known else 0.0, 1.0
    for kind in range(kinds):
        context = value_of(nodes.slots, _key(kind, far, near, word_class))
        counts = _counts_of(nodes, value_of(nodes.slots, _word_key(context, word)), time)
        totals = _counts_of(nodes, context, time)
        for age in range(2):
            count, total = counts[age], totals[age]
            if kind == BY_CLASS:
                count += blend.shares[word] if is_known else 0.0
                count *= math.exp(class_logprob) / (1 + total)
                total = 1.0
            # Until it has seen something, the view is the model.
            weight = _weight(blend, kind, age, total) if time else 0.0
            terms[kind, age, 0], terms[kind, age, 1] = weight * count, weight * total
            prob += weight * count
            mass += weight * total
    if learned != NOTHING:
        if prob > 0:
            _nudge_biases(blend, terms[:kinds], prob, mass)
        used = blend.progress[0]
        for kind in range(kinds):
            key = _key(kind, far, near, word_class)
            used = _count_word(nodes, key, max(learned, UNK), time, used)
        blend.progress[0], blend.progress[1] = used, time + 1
    return math.log(prob / mass) + (blend.unseen_share if column == UNSEEN else 0.0)


@lean_kernel
def blend_range(
    blend: Blend,
    ids: Int32s,
    learned: Int32s,
    start: int,
    stop: int,
    logprobs: Float64s,
    class_logprobs: Float64s,
    terms: Float64s,
) -> None:
    """Replace the model's `logprobs` for some ids of a stream. `learned` is empty, or as long."""
    history = learned if len(learned) else ids
    for i in range(start, stop):
        if not opens_sentence(ids[i]):
            near = history[i - 1] + SHIFT
            far = near if opens_sentence(ids[i - 1]) else history[i - 2] + SHIFT
            counted = wide(learned[i]) if len(learned) else wide(NOTHING)
            logprobs[i] = blend_token(
                blend, far, near, wide(ids[i]), counted, logprobs[i], class_logprobs[i], terms
            )


@lean_kernel
def blend_distribution(
    blend: Blend, far: int, near: int, class_probs: Float64s, probs: Float64s
) -> None:
    """Replace the model's `probs`, which are 0 for new words. `class_probs` is overwritten."""
    nodes, time, mass = blend.nodes, blend.progress[1], 1.0
    for kind in range(BY_CLASS):
        context = value_of(nodes.slots, _key(kind, far, near, wide(0)))
        recent, ever = _counts_of(nodes, context, time)
        of_recent = _weight(blend, kind, wide(0), recent)
        of_ever = _weight(blend, kind, wide(1), ever)
        _add_followers(nodes, context, of_recent, of_ever, time, probs)
        mass += of_recent * recent + of_ever * ever
    if len(blend.classes) and time:
        of_recent = math.exp(blend.biases[BY_CLASS, 0])
        of_ever = math.exp(blend.biases[BY_CLASS, 1])
        mass += of_recent + of_ever
        for word_class in range(len(class_probs)):
            context = value_of(nodes.slots, _key(wide(BY_CLASS), far, near, word_class))
            recent, ever = _counts_of(nodes, context, time)
            per_recent = class_probs[word_class] * of_recent / (1 + recent)
            per_ever = class_probs[word_class] * of_ever / (1 + ever)
            _add_followers(nodes, context, per_recent, per_ever, time, probs)
            # A known word has its share of the class as a count too.
            class_probs[word_class] = per_recent + per_ever
        for word in range(blend.width):
            probs[word] += class_probs[np.uint32(blend.classes[word])] * blend.shares[word]
    for word in range(len(probs)):
        probs[word] /= mass


@inlined
def _key(kind: int, far: int, near: int, word_class: int) -> int:
    """A context's key has three numbers: its kind, and then its words or its class."""
    first = far if kind == 2 else 0
    second = word_class if kind == BY_CLASS else near if kind > 0 else 0
    return (kind << _COLUMN_BITS | first) << _COLUMN_BITS | second


@inlined
def _weight(blend: Blend, kind: int, age: int, total: float) -> float:
    return math.exp(blend.biases[kind, age] - POWERS[kind, age] * math.log1p(total))


@inlined
def _nudge_biases(blend: Blend, terms: Float64s, prob: float, mass: float) -> None:
    """One step up the gradient of log(prob / mass)."""
    for kind in range(len(terms)):
        for age in range(2):
            slope = terms[kind, age, 0] / prob - terms[kind, age, 1] / mass
            moved = blend.biases[kind, age] + blend.rate * slope - BIASES[kind, age]
            blend.biases[kind, age] = BIASES[kind, age] + min(max(moved, -LEEWAY), LEEWAY)
