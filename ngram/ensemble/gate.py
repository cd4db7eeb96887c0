"""The weights of an ensemble, which depend on the context.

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
# The strength of a prior that keeps the mixture even when there is little held-out text.
_PRIOR = 20.0
# How many tokens ahead a loop prefetches.
_AHEAD = 8
# log(1 + n) for the usual numbers of followers.
_LOGS = np.log1p(np.arange(1025))


class Readings(NamedTuple):
    """A row for each token, with the models' columns side by side. The last feature is 1."""

    features: Float64s
    masses: Float64s
    parts: Float64s


def gate_shape(models: int) -> tuple[int, int]:
    return FEATURES * models + 1, PARTS * models


def blank_readings(tokens: int, models: int) -> Readings:
    features, parts = gate_shape(models)
    return Readings(np.ones((tokens, features)), *np.zeros((2, tokens, parts)))


def fit_gate(readings: Readings) -> Float32s:
    """The gate under which the tokens that were read are likeliest."""
    mean, spread = readings.features.mean(axis=0), readings.features.std(axis=0) + 0.1
    mean[-1], spread[-1] = 0, 1
    standard = readings._replace(features=(readings.features - mean) / spread)
    start = np.zeros(gate_shape(models := readings.parts.shape[1] // PARTS))
    start[-1, PARTS:] = -math.log(max(models - 1, 1))

    def loss(values: Float64s) -> tuple[float, Float64s]:
        gate = values.reshape(start.shape)
        moved, scratch = gate - start, np.empty(start.shape[1])
        slopes = _PRIOR * moved
        fit = _descend(frozen(gate.copy()), standard, scratch, slopes)
        return fit + _PRIOR * float(np.square(moved).sum()) / 2, slopes.ravel()

    gate = minimise(loss, start.ravel(), 50).reshape(start.shape) / spread[:, None]
    gate[-1] -= (gate * mean[:, None]).sum(axis=0)
    return frozen(np.array(gate.round(4), np.float32))


@lean_kernel
def read_contexts(tables: Tables, states: Int32s, model: int, readings: Readings) -> None:
    """Fill in one model's features and masses."""
    trie, features, masses = tables.trie, readings.features, readings.masses
    for i in range(len(states)):
        # Prefetch three coming states. A nearer one's first links have already arrived.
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
        passed = math.exp(longer) if longer else 1.0
        masses[i, p] = passed * math.exp(features[i, f])
        masses[i, p + 1], masses[i, p + 2] = passed - masses[i, p], 1 - passed


@lean_kernel
def read_words(
    tables: Tables,
    logprobs: Float64s,
    entries: Int32s,
    shares: Float32s,
    model: int,
    readings: Readings,
) -> None:
    """Fill in one model's parts, after its masses, from what its walk found."""
    trie, masses, parts, p = tables.trie, readings.masses, readings.parts, PARTS * model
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
                passed = masses[i, p] + masses[i, p + 1]
                short = min(passed * single_exp(logprob_of(tables, entry)), whole)
            unigram = min(
                masses[i, p] * single_exp(logprob_of(tables, link_of(trie, entry))), short
            )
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
def _weigh(gate: Float64s, readings: Readings, i: int, weights: Float64s) -> float:
    """Set `weights` to token i's g, scaled so that the weighted masses sum to 1. Return P."""
    for p in range(len(weights)):
        weights[p] = 0
    for f in range(len(gate)):
        feature = readings.features[i, f]
        for p in range(len(weights)):
            weights[p] += feature * gate[f, p]
    total = 0.0
    for p in range(len(weights)):
        weights[p] = math.exp(min(max(weights[p], -_BOUND), _BOUND))
        total += weights[p] * readings.masses[i, p]
    prob = 0.0
    for p in range(len(weights)):
        weights[p] /= total
        prob += weights[p] * readings.parts[i, p]
    return prob


@lean_kernel
def mix(gate: Float64s, readings: Readings, weights: Float64s, logprobs: Float64s) -> None:
    """Set each token's log-probability. `weights` is left with those of the last one's parts."""
    for i in range(len(logprobs)):
        logprobs[i] = math.log(_weigh(gate, readings, i, weights))


@lean_kernel
def _descend(gate: Float64s, readings: Readings, weights: Float64s, slopes: Float64s) -> float:
    """Return minus the log-likelihood, and add its gradient to `slopes`."""
    loss = 0.0
    for i in range(len(readings.parts)):
        prob = _weigh(gate, readings, i, weights)
        loss -= math.log(prob)
        for p in range(len(weights)):
            weights[p] *= readings.masses[i, p] - readings.parts[i, p] / prob
        for f in range(len(gate)):
            feature = readings.features[i, f]
            for p in range(len(weights)):
                slopes[f, p] += feature * weights[p]
    return loss
