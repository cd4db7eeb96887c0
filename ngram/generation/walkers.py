"""Random walks on a back-off model that meet conditions.

In: a start state, a `Decoding` and the conditions as an automaton. Out: `Walks`.
`ForwardWalker` does rejection sampling. `GuidedWalker` first runs a backward pass, so that even
unlikely conditions are met at once. Both draw from the exact conditional distribution.
`sampler_transitions` gives the same chain as a sparse matrix.
"""

from collections.abc import Hashable
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ngram.generation.conditions import FAILED, MAX_TOKENS, ConditionAutomaton, progress_after
from ngram.generation.predictor import BackoffPredictor
from ngram.generation.steps import (
    BACKOFF,
    HEADER,
    MAX_TABLE_BYTES,
    Decoding,
    StepRows,
    StepTable,
    reachable_states,
    record_of,
    shorter_prob,
)
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import at, inlined, lean_kernel, prefetch, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.runtime.randomness import stream_of, uniform
from ngram.runtime.workspace import chunks
from ngram.store.access import (
    ABSENT,
    follow,
    level_start,
    link_of,
    row_start,
    row_stop,
    state_after,
    states_after,
    word_of,
)
from ngram.store.trie import MAX_ORDER, ROOT, AnyTrie, Trie
from ngram.tokens.vocabulary import BOS, EOS, MARKERS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Steps after which a call starts no further walk, so that its caller can change course.
ROUND = 50_000
# The initial size of the output buffer, in words for each walk.
_WORDS_A_WALK = 256

# A sweep is one step of the backward pass. With no length limit it is repeated until it converges.
_MAX_SWEEPS = 20_000
# The most entries times automaton states that sweeps may read, once _FEW_SWEEPS are done.
_MAX_WORK, _FEW_SWEEPS = 1_000_000_000, 400
_TOLERANCE = 1e-8
# Layers kept to extrapolate from, and the sweeps between them.
_REMEMBERED, _STRIDE = 10, 6
# How many entries ahead a sweep prefetches.
_AHEAD = 24
_WALKS_A_ROUND = 64


class Walks(NamedTuple):
    """Walk i added words[offsets[i]:offsets[i + 1]] and then </s>."""

    words: Int32s
    offsets: Int64s
    spent: int
    """Steps taken, by the rejected walks too."""

    @classmethod
    def of(cls, walks: list[Int32s], spent: int) -> "Walks":
        words = np.concatenate([np.empty(0, np.int32), *walks])
        return cls(words, np.cumsum([0, *map(len, walks)]), spent)

    def split(self) -> list[Int32s]:
        return [self.words[start:stop] for start, stop in pairwise(self.offsets.tolist())]


class ForwardWalker:
    """Rejection sampling. Each walk has its own random stream, from `key` and its number."""

    def __init__(
        self,
        model: BackoffPredictor,
        decoding: Decoding,
        rules: ConditionAutomaton,
        start: int,
        key: int,
    ) -> None:
        self._steps, self._decoding, self._rules = model.steps, decoding, rules
        self._start, self._key, self._room = start, key, 0
        self._walked = self._kept = 0

    def walks(self, wanted: int) -> Walks:
        # Where walks are being rejected, more are started than are wanted.
        count = min(wanted * (self._walked + 1) // (self._kept + 1), ROUND)
        self._room = max(self._room, min(count * _WORDS_A_WALK, 2 * ROUND))
        return self._steps.with_rows(self._decoding, False, lambda rows: self._round(rows, count))

    def _round(self, rows: Pinned[StepRows], count: int) -> Walks:
        offsets, stream = np.zeros(count + 1, np.int64), np.empty(1, np.int64)
        while True:
            words, first = np.empty(self._room, np.int32), self._walked
            started, kept, spent = _walk(
                rows, *self._rules, self._start, self._key, first, ROUND, stream, words, offsets
            )
            if started:
                self._walked, self._kept = self._walked + started, self._kept + kept
                return Walks(words[: offsets[kept]], offsets[: kept + 1], spent)
            self._room *= 8


@lean_kernel
def _walk(
    pinned: Pinned[StepRows],
    kinds: Int32s,
    moves: Int32s,
    accepts: Flags,
    least: int,
    most: int,
    start: int,
    key: int,
    first: int,
    enough_steps: int,
    stream: Int64s,
    words: Int32s,
    offsets: Int64s,
) -> tuple[int, int, int]:
    """Return the walks finished and kept, and the steps taken. It stops when `words` is full."""
    trie = unpin(pinned).rule.tables.trie
    rules = ConditionAutomaton(kinds, moves, accepts, least, most)
    finished = kept = spent = 0
    while finished < len(offsets) - 1 and spent < enough_steps:
        stream[0] = stream_of(key, first + finished)
        state, progress, length = start, 0, 0
        while progress != FAILED and length <= most:
            entry = _draw(pinned, state, stream)
            spent += 1
            if entry == ABSENT:
                break
            word = word_of(trie, entry)
            if word == EOS:
                if length >= least and accepts[progress]:
                    offsets[kept + 1] = offsets[kept] + length
                    kept += 1
                break
            if offsets[kept] + length == len(words):
                return finished, kept, spent
            words[offsets[kept] + length] = word
            state, progress = state_after(trie, entry), progress_after(rules, progress, word)
            length += 1
        finished += 1
    return finished, kept, spent


@lean_kernel
def _draw(pinned: Pinned[StepRows], state: int, stream: Int64s) -> int:
    """Draw from the rows that `state` backs off to, rejecting a word that a longer context has.

    That takes `total` tries on average, which in an interpolated model is at most its order. If
    quantisation or a damaged file makes it huge, every word is read instead. ABSENT means failure.
    """
    rows, chance, tries = unpin(pinned), uniform(stream, 0), 0
    trie = rows.rule.tables.trie
    entry = row_start(trie, state)
    # Most contexts were followed by one word alone, and need no record.
    if row_stop(trie, state) == entry + 1 and not rows.rule.smoothed and word_of(trie, entry) > BOS:
        return entry
    while True:
        entry, low, size, point, total = _pick_row(pinned, state, chance)
        if tries and total > max(level_start(trie, 2), MAX_ORDER):
            return _draw_from_all(pinned, state, stream)
        while size > 1:
            half = size >> 1
            passed = half * (rows.records[at(low + half - 1)] <= point)
            low, entry, size = low + passed, entry + passed, size - half
        if _is_own(pinned, state, entry):
            return entry
        if not tries < 1000 * total:
            return ABSENT
        chance, tries = uniform(stream, 0), tries + 1


@lean_kernel
def _draw_from_all(pinned: Pinned[StepRows], state: int, stream: Int64s) -> int:
    """Weighted reservoir sampling over every word."""
    rows = unpin(pinned)
    trie, drawn, total, scale, row = rows.rule.tables.trie, wide(ABSENT), 0.0, 1.0, state
    while scale > 0:
        record, size, _ = _row_weight(pinned, row)
        running = rows.records[record + HEADER :]
        for i in range(size):
            entry, weight = row_start(trie, row) + i, running[i] - (running[i - 1] if i else 0.0)
            if _is_own(pinned, state, entry):
                total += scale * weight
                drawn = entry if uniform(stream, 0) * total < scale * weight else drawn
        scale, row = scale * rows.records[record + BACKOFF], link_of(trie, row)
    return drawn


@lean_kernel
def _pick_row(
    pinned: Pinned[StepRows], state: int, chance: float
) -> tuple[int, int, int, float, float]:
    """Pick a point in all the rows that `state` backs off to.

    Return its row's first entry, where that row's running sum starts, the row's size, the point's
    place in it, and the rows' total weight.
    """
    rows = unpin(pinned)
    trie, total, scale, row = rows.rule.tables.trie, 0.0, 1.0, state
    while scale > 0:
        record, _, own = _row_weight(pinned, row)
        total += scale * own
        scale *= rows.records[record + BACKOFF]
        row = link_of(trie, row) if scale > 0 else row
    point, row = chance * total, state
    while True:
        record, size, own = _row_weight(pinned, row)
        if point < own:
            return row_start(trie, row), record + HEADER, size, point, total
        backoff = rows.records[record + BACKOFF]
        if row == ROOT or not backoff:
            return wide(ABSENT), record, wide(0), point, total
        point, row = (point - own) / backoff, link_of(trie, row)


@inlined
def _row_weight(pinned: Pinned[StepRows], row: int) -> tuple[int, int, float]:
    """The row's record, its size, and what its own entries add up to."""
    rows = unpin(pinned)
    trie, record = rows.rule.tables.trie, record_of(pinned, row)
    size = row_stop(trie, row) - row_start(trie, row)
    return record, size, rows.records[at(record + HEADER + size - 1)] if size else 0.0


@inlined
def _is_own(pinned: Pinned[StepRows], state: int, entry: int) -> bool:
    """Whether `state` reaches the entry's word there, and not in a longer context."""
    tables = unpin(pinned).rule.tables
    if entry >= row_start(tables.trie, state):  # shorter contexts' rows come earlier
        return True
    return entry != ABSENT and follow(tables, state, word_of(tables.trie, entry))[1] == entry


def sampler_transitions(
    model: BackoffPredictor,
) -> tuple["csr_array[np.float64]", list[Hashable], int]:
    """The raw sampler as a Markov chain: its matrix, its states and the first of them.

    The states are contexts, and then an absorbing "</s>".
    """
    from scipy.sparse import csr_array

    steps = model.steps.table(Decoding())
    trie, start = model.steps.full_trie, model.start("")
    states = reachable_states(trie, steps, start)
    rows = states.copy()
    while (empty := steps.backoffs[rows] > 0).any():
        rows[empty] = trie.links_of(rows[empty])

    sizes = trie.row_sizes(rows)
    sources = np.arange(len(rows)).repeat(sizes)
    starts = trie.row_starts(slice(0, trie.row_count))[rows]
    entries = np.arange(len(sources)) + (starts - (sizes.cumsum() - sizes)).repeat(sizes)
    taken = steps.probs[entries] > 0
    sources, entries = sources[taken], entries[taken]
    after = states_after(trie, entries)
    end = len(states)
    targets = np.where(trie.words_of(entries) == EOS, end, states.searchsorted(after))
    edges = np.append(steps.probs[entries], 1), (np.append(sources, end), np.append(targets, end))

    names: list[Hashable] = []
    lengths = trie.lengths(states)
    for k in np.unique(lengths).tolist():
        ngrams = trie.ngrams(k)[states[lengths == k] - trie.level(k).start]
        names += model.vocabulary.spell_rows(ngrams)
    return (
        csr_array(edges, (end + 1, end + 1)),
        [*names, MARKERS[EOS]],
        int(states.searchsorted(start)),
    )


class NotConverged(Exception):
    """The backward pass did not converge, or its table would not fit in memory."""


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
    """A backward pass finds the chance of meeting the rules from each length, model state and
    automaton state. Weighting each step by that chance conditions the chain on success."""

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
            self._converge(chances[-1])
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
        kept, spent = _guided_walk(
            *self._chain, self._chances, self._start, streams, *scratch, words, offsets
        )
        return Walks(words[: offsets[kept]], offsets[: kept + 1], spent)

    def _converge(self, chances: Float64s) -> None:
        """Iterate from zero to the fixed point, which keeps tiny chances accurate."""
        # Sweeping in place takes half the sweeps, but backing off subtracts, and so must read
        # a layer that is not being changed.
        later = chances.copy() if self._smoothed else chances
        spare = (MAX_TABLE_BYTES - self._chances.nbytes) // chances.nbytes - 1
        history = np.empty((min(_REMEMBERED, spare), chances.size))
        affordable = _MAX_WORK // (self._trie.size * chances.shape[1])
        for sweep in range(min(max(affordable, _FEW_SWEEPS), _MAX_SWEEPS)):
            if self._smoothed:
                later[:] = chances
            if _sweep(*self._chain, self._states, True, later, chances) < _TOLERANCE:
                return
            if sweep % _STRIDE == 0:
                place = sweep // _STRIDE % len(history)
                history[place] = chances.ravel()
                if len(history) > 2 and place == len(history) - 1:
                    _extrapolate(history, chances.ravel())
        raise NotConverged


def _extrapolate(history: Float64s, latest: Float64s) -> None:
    """Jump to the mix of past sweeps whose changes cancel best (reduced rank extrapolation).

    Plain sweeps converge slowly where walks can loop for long, as at a low temperature.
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
def _guided_walk(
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
