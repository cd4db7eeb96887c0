"""The gate: the weights of an ensemble's models, which depend on the context.

Each model's probability is the sum of three *parts*: what its unigrams, its bigrams and its longer
n-grams contribute. A part's *mass* is its sum over the vocabulary. The ensemble is

    P(w | h) = Σ g(h) part(w, h) / Σ g(h) mass(h)

so it sums to 1 whatever g is, and classes can stand in for the words' unigrams without diluting
what a long context knows. log g is linear in the *features* of h: for each model, the back-off
weight and the number of followers of its one-word context, and the same for the longer ones.
"""

import math
from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int32s, frozen
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.smoothing.tuning import minimise
from ngram.store.access import (
    backoff_of,
    level_start,
    link_of,
    logprob_of,
    prefetch_backoff,
    prefetch_link,
    prefetch_logprob,
    prefetch_row,
    row_start,
    row_stop,
)
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie

PARTS, FEATURES = 3, 4
# log g stays within this of 0, since a huge weight would magnify the tables' rounding errors.
_BOUND = 7.0
# The strength of a prior that keeps the weights near equal when there is little held-out text.
_PRIOR = 20.0
# How many tokens ahead a loop prefetches.
_AHEAD = 8
# log(1 + n) for the usual numbers of followers.
_LOGS = np.log1p(np.arange(1025))


class GateInputs(NamedTuple):
    """A row for each token, with the models' columns side by side. The last feature is 1."""

    features: Float64s
    masses: Float64s
    parts: Float64s


def gate_shape(models: int) -> tuple[int, int]:
    return FEATURES * models + 1, PARTS * models


def empty_inputs(tokens: int, models: int) -> GateInputs:
    features, parts = gate_shape(models)
    return GateInputs(np.ones((tokens, features)), *np.zeros((2, tokens, parts)))


def fit_gate(inputs: GateInputs) -> Float32s:
    """The gate under which these tokens are likeliest."""
    mean, spread = inputs.features.mean(axis=0), inputs.features.std(axis=0) + 0.1
    mean[-1], spread[-1] = 0, 1
    standard = inputs._replace(features=(inputs.features - mean) / spread)
    start = np.zeros(gate_shape(models := inputs.parts.shape[1] // PARTS))
    start[-1, PARTS:] = -math.log(max(models - 1, 1))

    def loss(values: Float64s) -> tuple[float, Float64s]:
        gate = values.reshape(start.shape)
        moved, scratch = gate - start, np.empty(start.shape[1])
        gradient = _PRIOR * moved
        fit = _loss_and_gradient(frozen(gate.copy()), standard, scratch, gradient)
        return fit + _PRIOR * float(np.square(moved).sum()) / 2, gradient.ravel()

    gate = minimise(loss, start.ravel(), 50).reshape(start.shape) / spread[:, None]
    gate[-1] -= (gate * mean[:, None]).sum(axis=0)
    return frozen(np.array(gate.round(4), np.float32))


@lean_kernel
def fill_contexts(tables: Tables, states: Int32s, model: int, inputs: GateInputs) -> None:
    """Fill in one model's features and masses."""
    trie, features, masses = tables.trie, inputs.features, inputs.masses
    for i in range(len(states)):
        # Prefetch for three later tokens, each one suffix link further along than the last.
        for steps in range(3):
            ahead = wide(states[min(i + (3 - steps) * _AHEAD, len(states) - 1)])
            for _ in range(steps):
                ahead = link_of(trie, ahead)
            prefetch_link(trie, ahead)
            prefetch_row(trie, ahead)
            prefetch_backoff(tables, ahead)
        row, longer, pair = wide(states[i]), 0.0, ROOT
        while row >= level_start(trie, 2):
            longer += backoff_of(tables, row)
            pair, row = row, link_of(trie, row)
        f, p = FEATURES * model, PARTS * model
        features[i, f] = 0.0 if row == ROOT else backoff_of(tables, row)
        features[i, f + 1] = _log_followers(trie, row)
        features[i, f + 2], features[i, f + 3] = longer, _log_followers(trie, pair)
        backed_off = math.exp(longer) if longer else 1.0
        masses[i, p] = backed_off * math.exp(features[i, f])
        masses[i, p + 1], masses[i, p + 2] = backed_off - masses[i, p], 1 - backed_off


@lean_kernel
def fill_parts(
    tables: Tables,
    logprobs: Float64s,
    entries: Int32s,
    shares: Float32s,
    model: int,
    inputs: GateInputs,
) -> None:
    """Fill in one model's parts, from its scores and matched entries. Its masses come first."""
    trie, masses, parts, p = tables.trie, inputs.masses, inputs.parts, PARTS * model
    for i in range(len(entries)):
        prefetch_link(trie, entries[min(i + 2 * _AHEAD, len(entries) - 1)])
        ahead = link_of(trie, entries[min(i + _AHEAD, len(entries) - 1)])
        prefetch_link(trie, ahead)
        prefetch_logprob(tables, ahead)
        whole, entry = math.exp(logprobs[i]), wide(entries[i])
        unigram = short = whole
        if entry >= level_start(trie, 2):
            if entry >= level_start(trie, 3):
                while entry >= level_start(trie, 3):
                    entry = link_of(trie, entry)
                backed_off = masses[i, p] + masses[i, p + 1]
                short = min(backed_off * single_exp(logprob_of(tables, entry)), whole)
            lowest = single_exp(logprob_of(tables, link_of(trie, entry)))
            unigram = min(masses[i, p] * lowest, short)
        parts[i, p] = unigram * shares[i]
        parts[i, p + 1] = (short - unigram) * shares[i]
        parts[i, p + 2] = (whole - short) * shares[i]


@inlined
def single_exp(logprob: float) -> float:
    # Single precision is quicker, and the tables hold no more.
    return math.exp(np.float32(logprob))


@inlined
def _log_followers(trie: Trie, row: int) -> float:
    count = 0 if row == ROOT else row_stop(trie, row) - row_start(trie, row)
    return float(_LOGS[count]) if count < len(_LOGS) else math.log1p(count)


@inlined
def _weigh(gate: Float64s, inputs: GateInputs, i: int, weights: Float64s) -> float:
    """Set `weights` to token i's g, scaled so that the weighted masses sum to 1. Return P."""
    for p in range(len(weights)):
        weights[p] = 0
    for f in range(len(gate)):
        feature = inputs.features[i, f]
        for p in range(len(weights)):
            weights[p] += feature * gate[f, p]
    total = 0.0
    for p in range(len(weights)):
        weights[p] = math.exp(min(max(weights[p], -_BOUND), _BOUND))
        total += weights[p] * inputs.masses[i, p]
    prob = 0.0
    for p in range(len(weights)):
        weights[p] /= total
        prob += weights[p] * inputs.parts[i, p]
    return prob


@lean_kernel
def mix(gate: Float64s, inputs: GateInputs, weights: Float64s, logprobs: Float64s) -> None:
    """Set each token's log-probability. `weights` is left with those of the last one's parts."""
    for i in range(len(logprobs)):
        logprobs[i] = math.log(_weigh(gate, inputs, i, weights))


@lean_kernel
def _loss_and_gradient(
    gate: Float64s, inputs: GateInputs, weights: Float64s, gradient: Float64s
) -> float:
    """Return minus the log-likelihood, and add its gradient to `gradient`."""
    loss = 0.0
    for i in range(len(inputs.parts)):
        prob = _weigh(gate, inputs, i, weights)
        loss -= math.log(prob)
        for p in range(len(weights)):
            weights[p] *= inputs.masses[i, p] - inputs.parts[i, p] / prob
        for f in range(len(gate)):
            feature = inputs.features[i, f]
            for p in range(len(weights)):
                gradient[f, p] += feature * weights[p]
    return loss
