"""The Markov chain that generation walks on.

Whatever the options, it is again a back-off model over the same trie, so the sampler, the search
and the backward pass need to know none of them. <unk> and <s> have probability 0 in it.
"""

import math
from typing import NamedTuple

import numpy as np

from ngram.errors import real_number, whole_number
from ngram.runtime.arrays import Flags, Float64s, Integers, frozen
from ngram.runtime.jit import inlined, kernel, lean_kernel, wide
from ngram.runtime.parallel import parallel_do, row_chunks, thread_count
from ngram.store.automaton import state_after
from ngram.store.contents import Contents
from ngram.store.row_sums import by_rows
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie
from ngram.tokens.vocabulary import BOS, EOS

# So that rounding cannot leave a set of words that holds exactly top_p just short of it.
TOP_P_SLACK = 1e-9
# The most that backing off may magnify a shorter context's probabilities, and so their rounding
# and the draws that are thrown away. In an interpolated model it never magnifies them.
MAX_GAIN = 1e6


class Style(NamedTuple):
    """How each step is drawn: temperature first, then top-k, then top-p of what is left."""

    smoothed: bool = False
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0

    @property
    def cuts(self) -> bool:
        return self.top_k is not None or self.top_p < 1


class Steps(NamedTuple):
    """P(w | h) is probs[hw] if hw is an entry, else backoffs[h] * P(w | links[h])."""

    probs: Float64s
    backoffs: Float64s


def choose_style(
    smoothed: bool, temperature: float, top_k: int | None, top_p: float | None
) -> Style:
    temperature = real_number("temperature", temperature, 0)
    top_k = None if top_k is None else whole_number("top_k", top_k, 1)
    top_p = 1.0 if top_p is None else real_number("top_p", top_p, 0, 1)
    if temperature < 1e-6:
        return Style(bool(smoothed), top_k=1)
    return Style(bool(smoothed), temperature, top_k, top_p)


def tempered_steps(model: Contents, smoothed: bool, temperature: float) -> Steps:
    trie = model.tables.trie
    steps = Steps(np.zeros(len(trie.words)), np.zeros(len(trie.first) - 1))
    log_totals = np.empty(len(steps.backoffs) if smoothed else 0)

    def fill(rows: slice) -> None:
        if smoothed:
            _temper_tables(model.tables, rows.start, rows.stop, 1 / temperature, log_totals, steps)
            return
        span = trie.entries(rows)
        if model.counts is None:
            steps.probs[span] = model.tables.logprobs[span]
        else:
            steps.probs[span] = model.counts[span]
        _temper_rows(trie, model.counts is None, rows.start, rows.stop, 1 / temperature, steps)

    by_rows(trie, fill, thread_count(None))
    return steps


def is_steady(trie: Trie, steps: Steps) -> bool:
    """Whether no run of back-offs multiplies by more than MAX_GAIN."""
    if steps.backoffs.max() <= 1:
        return True
    gains = steps.backoffs.copy()
    for k in range(1, trie.order):
        rows = trie.level(k)
        gains[rows] *= np.maximum(gains[trie.links[rows]], 1)
        if not (gains[rows] <= MAX_GAIN).all():
            return False
    return True


def cut_steps(trie: Trie, ranked: Integers, style: Style, steps: Steps) -> None:
    """Apply top-k and top-p in place. Only steps that are not smoothed can be cut row by row."""
    top_k = min(style.top_k or len(ranked), len(ranked))
    parallel_do(
        lambda rows: _cut(trie, ranked, rows.start, rows.stop, top_k, style.top_p, steps.probs),
        row_chunks(trie.first, slice(0, len(steps.backoffs))),
        thread_count(None),
    )


def reachable_states(trie: Trie, steps: Steps, start: int) -> Integers:
    """The states that a walk from `start` can be in or back off to, shortest first."""
    return frozen(np.flatnonzero(_reach(trie, steps, start)).astype(trie.links.dtype))


@inlined
def shadowed(trie: Trie, steps: Steps, row: int, entry: int) -> float:
    """The probability of an entry's word in the context that its row backs off to."""
    link, lower = trie.links[entry], wide(trie.links[row])
    prob = steps.probs[link]
    while link < trie.first[lower] and lower != ROOT:  # the suffix was pruned
        prob *= steps.backoffs[lower]
        lower = wide(trie.links[lower])
    return float(prob)


@lean_kernel
def _temper_rows(
    trie: Trie, are_logs: bool, start: int, stop: int, power: float, steps: Steps
) -> None:
    """Follow the corpus, backing off only from a context that no known word follows.

    The probabilities come in as counts, or as log-probabilities.
    """
    probs = steps.probs
    for row in range(start, stop):
        entries = range(trie.first[row], trie.first[row + 1])
        top, total = -np.inf, 0.0
        for entry in entries:
            top = max(top, probs[entry] if trie.words[entry] > BOS else -np.inf)
        for entry in entries:
            if trie.words[entry] <= BOS:
                probs[entry] = 0
            elif probs[entry] == top:
                probs[entry] = 1
            elif are_logs:
                probs[entry] = math.exp(power * (probs[entry] - top))
            else:
                probs[entry] = probs[entry] / top if power == 1 else (probs[entry] / top) ** power
            total += probs[entry]
        if not total:
            steps.backoffs[row] = row != ROOT
            continue
        for entry in entries:
            probs[entry] /= total


@lean_kernel
def _temper_tables(
    tables: Tables, start: int, stop: int, power: float, log_totals: Float64s, steps: Steps
) -> None:
    """Raise the smoothed model to a power. Each row is scaled by its top, against underflow."""
    trie = tables.trie
    for row in range(start, stop):
        entries = range(trie.first[row], trie.first[row + 1])
        top, own, covered, lacking = -np.inf, 0.0, 0.0, trie.levels[2] - trie.levels[1] - EOS
        for entry in entries:
            if trie.words[entry] > BOS:
                top, lacking = max(top, power * tables.logprobs[entry]), lacking - 1
        # The back-off of a row that has every word means nothing: Sphinx writes 10^100 there.
        below = power * tables.backoffs[row] + log_totals[trie.links[row]] if lacking else -np.inf
        log_totals[row] = top = max(top, below)
        if top == -np.inf:
            continue
        for entry in entries:
            if trie.words[entry] > BOS:
                steps.probs[entry] = math.exp(power * tables.logprobs[entry] - top)
                own += steps.probs[entry]
                covered += shadowed(trie, steps, row, entry)
        backoff = math.exp(below - top)
        total = own + backoff * max(1 - covered, 1e-300)
        for entry in entries:
            steps.probs[entry] /= total
        steps.backoffs[row] = backoff / total
        log_totals[row] += math.log(total)


@lean_kernel
def _cut(
    trie: Trie, ranked: Integers, start: int, stop: int, top_k: int, top_p: float, probs: Float64s
) -> None:
    for row in range(start, stop):
        entries = ranked[trie.first[row] : trie.first[row + 1]]
        mass, kept, size = 0.0, 0.0, 0
        for entry in entries[:top_k]:
            mass += probs[entry]
        enough = np.inf if top_p == 1 else (top_p - TOP_P_SLACK) * mass
        while size < min(top_k, len(entries)) and (size == 0 or kept < enough):
            kept += probs[entries[size]]
            size += 1
        for i in range(len(entries)):
            probs[entries[i]] = probs[entries[i]] / kept if i < size and kept else 0.0


@kernel
def _reach(trie: Trie, steps: Steps, start: int) -> Flags:
    reached = np.zeros(len(steps.backoffs), np.bool_)
    reached[start] = True
    pending = [start]
    while pending:
        row = pending.pop()
        if steps.backoffs[row] and not reached[trie.links[row]]:
            reached[trie.links[row]] = True
            pending.append(trie.links[row])
        for entry in range(trie.first[row], trie.first[row + 1]):
            state = state_after(trie, entry)
            if steps.probs[entry] and trie.words[entry] != EOS and not reached[state]:
                reached[state] = True
                pending.append(state)
    return reached
