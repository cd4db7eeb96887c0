"""Walks drawn straight from the conditional distribution, however unlikely the conditions.

A backward pass finds, for each length, state of the model and state of the rules, the chance that
a walk from there ends within the rules. Weighting each step by the chance it leads to then gives
exactly the chain conditioned on success.
"""

import numpy as np

from ngram.generation.conditions import FAILED, MAX_TOKENS, ConditionAutomaton, progress_after
from ngram.generation.forward import ROUND, Walks
from ngram.generation.steps import MAX_TABLE_BYTES, StepTable, reachable_states, shorter_prob
from ngram.runtime.arrays import Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import inlined, lean_kernel, prefetch
from ngram.runtime.parallel import chunks
from ngram.runtime.random_streams import uniform
from ngram.store.access import link_of, row_start, row_stop, word_of
from ngram.store.automaton import state_after
from ngram.store.trie import AnyTrie, Trie
from ngram.tokens.vocabulary import EOS

_MAX_SWEEPS = 20_000
# Entries times rule states that settling may read, if that allows at least _FEW_SWEEPS.
_MAX_WORK, _FEW_SWEEPS = 1_000_000_000, 400
_SETTLED = 1e-8
# Layers kept to extrapolate from, and the sweeps between them.
_REMEMBERED, _STRIDE = 10, 6
# How many entries ahead a sweep prefetches.
_AHEAD = 24
_WALKS_A_ROUND = 64


class Unsettled(Exception):
    """Walks run too long for the chances at unbounded length to be worked out."""


def table_shape(trie: AnyTrie, rules: ConditionAutomaton) -> tuple[int, int, int] | None:
    """(lengths, states, rule states) of the table of chances, or None if it would be too large.

    Without an upper bound on length, or if one is too far off to tabulate, the last layer holds
    for every length from `least` on, and walks that run too long are rejected.
    """
    layer = (trie.row_count, len(rules.accepts))
    room = MAX_TABLE_BYTES // (8 * layer[0] * layer[1])
    if rules.most + 2 <= min(room, max(_MAX_SWEEPS, rules.least + 2)) and rules.most < MAX_TOKENS:
        return rules.most + 2, *layer
    return (rules.least + 1, *layer) if rules.least + 3 <= room else None


class GuidedWalker:
    def __init__(
        self,
        trie: Trie,
        steps: StepTable,
        rules: ConditionAutomaton,
        start: int,
        smoothed: bool,
        rng: np.random.Generator,
    ) -> None:
        shape = table_shape(trie, rules)
        assert shape, "callers check that the table fits"
        self._chain, self._start, self._rng = (trie, steps, rules), start, rng
        self._trie, self._smoothed = trie, smoothed
        self._states = reachable_states(trie, steps, start)
        self._chances = chances = np.zeros(shape)
        if len(chances) <= rules.most + 1:
            self._settle(chances[-1])
        for length in reversed(range(len(chances) - 1)):
            may_end = length >= rules.least
            _sweep(*self._chain, self._states, may_end, chances[length + 1], chances[length])
            # Where no walk may end, only ratios within a layer matter, so it can be kept in range.
            if not may_end and 0 < (top := chances[length].max()) < 1e-50:
                chances[length] /= top

    @property
    def can_succeed(self) -> bool:
        return bool(self._chances[0, self._start, 0] > 0)

    def walks(self, wanted: int) -> Walks:
        trie, _, rules = self._chain
        streams = self._rng.integers(1 << 63, size=min(wanted, _WALKS_A_ROUND))
        words = np.empty(ROUND + rules.most, np.int32)
        offsets = np.zeros(len(streams) + 1, np.int64)
        scratch = np.zeros((2, trie.width), np.int64), np.empty(trie.width)
        kept, spent = _walk(
            *self._chain, self._chances, self._start, streams, *scratch, words, offsets
        )
        return Walks(words[: offsets[kept]], offsets[: kept + 1], spent)

    def _settle(self, chances: Float64s) -> None:
        """Sweep up from zero to the fixed point. Sums of positive terms keep tiny chances right."""
        # Sweeping in place takes half the sweeps, but backing off subtracts, and needs the layer
        # that it reads to hold still.
        later = chances.copy() if self._smoothed else chances
        spare = (MAX_TABLE_BYTES - self._chances.nbytes) // chances.nbytes - 1
        history = np.empty((min(_REMEMBERED, spare), chances.size))
        affordable = _MAX_WORK // (self._trie.size * chances.shape[1])
        for sweep in range(min(max(affordable, _FEW_SWEEPS), _MAX_SWEEPS)):
            if self._smoothed:
                later[:] = chances
            if _sweep(*self._chain, self._states, True, later, chances) < _SETTLED:
                return
            if sweep % _STRIDE == 0:
                place = sweep // _STRIDE % len(history)
                history[place] = chances.ravel()
                if len(history) > 2 and place == len(history) - 1:
                    _extrapolate(history, chances.ravel())
        raise Unsettled


def _extrapolate(history: Float64s, latest: Float64s) -> None:
    """Jump to the mix of past sweeps whose changes cancel best (reduced rank extrapolation).

    Plain sweeps creep where walks can circle for long, as they do at a low temperature.
    """
    gram = np.zeros((len(history) - 1,) * 2)
    for part in chunks(slice(0, len(latest))):
        changes = np.diff(history[:, part], axis=0) / (history[:, part].max(axis=0) + 1e-300)
        gram += changes @ changes.T
    weights = np.linalg.solve(gram + 1e-13 * np.diag(gram.diagonal() + 1e-200), np.ones(len(gram)))
    np.clip(weights / weights.sum() @ history[1:], latest / 2, 1, out=latest)


@inlined
def _chance_after(
    trie: Trie, rules: ConditionAutomaton, entry: int, progress: int, may_end: bool, later: Float64s
) -> float:
    word = word_of(trie, entry)
    if word == EOS:
        return 1.0 if may_end and rules.accepts[progress] else 0.0
    moved = progress_after(rules, progress, word)
    return 0.0 if moved == FAILED else float(later[state_after(trie, entry), moved])


@lean_kernel
def _sweep(
    trie: Trie,
    steps: StepTable,
    rules: ConditionAutomaton,
    states: Integers,
    may_end: bool,
    later: Float64s,
    chances: Float64s,
) -> float:
    """Fill `chances` from those one token later, and return the largest relative change."""
    change, width, last = 0.0, len(rules.accepts), row_stop(trie, states[-1]) - 1
    for state in states:
        backoff = steps.backoffs[state]
        entries = range(row_start(trie, state), row_stop(trie, state))
        for entry in entries:
            prefetch(later, state_after(trie, min(entry + _AHEAD, last)) * width)
        for progress in range(width):
            chance = 0.0
            for entry in entries:
                after = _chance_after(trie, rules, entry, progress, may_end, later)
                chance += steps.probs[entry] * after
            if backoff:
                # All that the shorter context offers, less the words that this row has itself.
                rest = chances[link_of(trie, state), progress]
                for entry in entries:
                    link = link_of(trie, entry)
                    after = _chance_after(trie, rules, link, progress, may_end, later)
                    rest -= shorter_prob(trie, steps, state, entry) * after
                chance += backoff * max(rest, 0.0)
            if chance and abs(chance - chances[state, progress]) > change * chance:
                change = abs(1 - chances[state, progress] / chance)
            chances[state, progress] = chance
    return change


@lean_kernel
def _walk(
    trie: Trie,
    steps: StepTable,
    rules: ConditionAutomaton,
    chances: Float64s,
    start: int,
    streams: Int64s,
    scratch: Int64s,
    running: Float64s,
    words: Int32s,
    offsets: Int64s,
) -> tuple[int, int]:
    options, offered = scratch[0], scratch[1]
    kept = spent = 0
    for walk in range(len(streams)):
        if offsets[kept] + rules.most >= len(words):
            break
        state, progress = start, 0
        for length in range(rules.most + 1):
            spent += 1
            later, may_end = chances[min(length + 1, len(chances) - 1)], length >= rules.least
            size, total, scale, row = 0, 0.0, 1.0, state
            while scale > 0:
                for entry in range(row_start(trie, row), row_stop(trie, row)):
                    if offered[word_of(trie, entry)] != spent:  # else a longer context had it
                        offered[word_of(trie, entry)] = spent
                        after = _chance_after(trie, rules, entry, progress, may_end, later)
                        total += scale * steps.probs[entry] * after
                        options[size], running[size] = entry, total
                        size += 1
                scale, row = scale * steps.backoffs[row], link_of(trie, row)
            point, choice = uniform(streams, walk) * total, 0
            while choice < size and running[choice] <= point:
                choice += 1
            if choice == size:
                break
            word = word_of(trie, options[choice])
            if word == EOS:
                offsets[kept + 1] = offsets[kept] + length
                kept += 1
                break
            words[offsets[kept] + length] = word
            state = state_after(trie, options[choice])
            progress = progress_after(rules, progress, word)
    return kept, spent
