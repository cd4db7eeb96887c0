"""Mixing a model's probabilities with the counts of observed text.

    P(w | h) = (P_model(w | h) + Σ g count(c, w)) / (1 + Σ g count(c))

The sums are over the last 0, 1 and 2 words as the context c, and over recent and total counts.
Over an ensemble there is one more term, P(class of w | h) P_observed(w | its class), which offers a
recent word just where its kind of word fits. Each g falls as count(c) grows, and is nudged after
every observed token towards what would have predicted it.
"""

import math
from typing import NamedTuple

import numpy as np

from ngram.adaptive.recent_counts import (
    Nodes,
    RecentCounts,
    add_followers,
    context_key,
    context_node,
    count_word,
    counts_of,
    word_node,
)
from ngram.runtime.arrays import Float32s, Float64s, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.scoring.by_length import opens_sentence
from ngram.tokens.ids import NO_CONTEXT
from ngram.tokens.vocabulary import UNK, UNSEEN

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


class Blend(NamedTuple):
    """What has been observed, and what is needed of the model."""

    nodes: Nodes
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
        context = context_node(nodes, _key(kind, far, near, word_class))
        counts = counts_of(nodes, word_node(nodes, context, word), time)
        totals = counts_of(nodes, context, time)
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
            used = count_word(nodes, key, max(learned, UNK), time, used)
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
        context = context_node(nodes, _key(kind, far, near, wide(0)))
        recent, ever = counts_of(nodes, context, time)
        of_recent, of_ever = (
            _weight(blend, kind, wide(0), recent),
            _weight(blend, kind, wide(1), ever),
        )
        add_followers(nodes, context, of_recent, of_ever, time, probs)
        mass += of_recent * recent + of_ever * ever
    if len(blend.classes) and time:
        of_recent, of_ever = (
            math.exp(blend.biases[BY_CLASS, 0]),
            math.exp(blend.biases[BY_CLASS, 1]),
        )
        mass += of_recent + of_ever
        for word_class in range(len(class_probs)):
            context = context_node(nodes, _key(wide(BY_CLASS), far, near, word_class))
            recent, ever = counts_of(nodes, context, time)
            per_recent = class_probs[word_class] * of_recent / (1 + recent)
            per_ever = class_probs[word_class] * of_ever / (1 + ever)
            add_followers(nodes, context, per_recent, per_ever, time, probs)
            # A known word has its share of the class as a count too.
            class_probs[word_class] = per_recent + per_ever
        for word in range(blend.width):
            probs[word] += class_probs[np.uint32(blend.classes[word])] * blend.shares[word]
    for word in range(len(probs)):
        probs[word] /= mass


@inlined
def _key(kind: int, far: int, near: int, word_class: int) -> int:
    if kind == BY_CLASS:
        return context_key(kind, wide(0), word_class)
    return context_key(kind, far if kind == 2 else 0, near if kind > 0 else 0)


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
