"""Random walks on a back-off model that meet conditions.

In: a start state, a `Decoding` and the conditions as an automaton. Out: `Walks`.
`ForwardWalker` does rejection sampling. `GuidedWalker` first runs a backward pass, so that even
unlikely conditions are met at once. Both draw from the exact conditional distribution.
`sampler_transitions` gives the same chain as a sparse matrix.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ngram.generation.conditions import FAILED, MAX_TOKENS, Decoding, Rules, progress_after
from ngram.generation.predictor import BackoffPredictor
from ngram.generation.steps import (
    BACKOFF,
    HEADER,
    MAX_GAIN,
    MAX_TABLE_BYTES,
    TOTAL,
    StepRows,
    StepTable,
    record_of,
)
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s, spans
from ngram.runtime.jit import at, inlined, lean_kernel, prefetch, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.runtime.randomness import stream_of, uniform
from ngram.runtime.workspace import chunks
from ngram.store.access import (
    ABSENT,
    follow,
    link_of,
    row_start,
    row_stop,
    state_after,
    states_after,
    word_of,
)
from ngram.store.trie import MAX_ORDER, ROOT, Trie
from ngram.tokens.vocabulary import BOS, EOS, MARKERS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Steps after which a call starts no further walk, so that its caller can change course.
ROUND = 50_000
# The initial size of the output buffer, in words for each walk.
_WORDS_A_WALK = 256
# A step is given up after this many times the tries that it should take.
_TRIES = 100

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


class _Guide(NamedTuple):
    """The result of a backward pass, and scratch space for choosing a step by it."""

    trie: Trie
    steps: StepTable
    chances: Float64s
    """Of meeting the rules, by length, model state and automaton state."""
    is_offered: Flags
    options: Int64s
    running: Float64s


class ForwardWalker:
    """Rejection sampling. Each walk has its own random stream, from `key` and its number."""

    def __init__(
        self, model: BackoffPredictor, decoding: Decoding, rules: Rules, start: int, key: int
    ) -> None:
        self._steps, self._decoding, self._rules = model.steps, decoding, rules
        self._start, self._key = start, key
        self._walked = self._kept = 0

    def walks(self, wanted: int) -> Walks:
        # Where walks are being rejected, more are started than are wanted.
        count = min(wanted * (self._walked + 1) // (self._kept + 1), ROUND)
        return self._round(np.empty(count, np.int64), None)

    def _round(self, streams: Int64s, guide: _Guide | None) -> Walks:
        offsets, started = np.zeros(len(streams) + 1, np.int64), 0
        room, how = min(len(streams) * _WORDS_A_WALK, 2 * ROUND), (self._key, self._walked, ROUND)
        with self._steps.rows(self._decoding, is_ranked=False) as rows:
            while not started:
                words, room = np.empty(room, np.int32), 8 * room
                started, kept, spent = _walk(
                    rows, guide, self._rules, self._start, *how, streams.copy(), words, offsets
                )
        self._walked, self._kept = self._walked + started, self._kept + kept
        return Walks(words[: offsets[kept]], offsets[: kept + 1], spent)


@lean_kernel
def _walk(
    pinned: Pinned[StepRows],
    guide: _Guide | None,
    rules: Rules,
    start: int,
    key: int,
    first: int,
    enough_steps: int,
    streams: Int64s,
    words: Int32s,
    offsets: Int64s,
) -> tuple[int, int, int]:
    """Return the walks started and kept, and the steps taken, or zeros if `words` is too short."""
    trie = unpin(pinned).rule.tables.trie
    started = kept = spent = 0
    while started < len(streams) and spent < enough_steps:
        state, progress, length, stream = start, 0, 0, streams[started:]
        if guide is None:
            stream[0] = stream_of(key, first + started)
        while progress != FAILED and length <= rules.most:
            if guide is None:
                entry = _draw(pinned, state, stream)
            else:
                entry = _draw_guided(guide, rules, state, progress, length, stream)
            spent += 1
            if entry == ABSENT:
                break
            word = word_of(trie, entry)
            if word == EOS:
                if length >= rules.least and rules.accepts[progress]:
                    offsets[kept + 1] = offsets[kept] + length
                    kept += 1
                break
            if offsets[kept] + length == len(words):
                return 0, 0, 0
            words[offsets[kept] + length] = word
            state, progress = state_after(trie, entry), progress_after(rules, progress, word)
            length += 1
        started += 1
    return started, kept, spent


@lean_kernel
def _draw(pinned: Pinned[StepRows], state: int, stream: Int64s) -> int:
    """Draw from the rows that `state` backs off to, rejecting a word that a longer context has.

    That takes `total` tries on average, which in an interpolated model is at most its order.
    ABSENT means that there is no step to take.
    """
    rule, _, _, records = unpin(pinned)
    tables, trie, chance = rule.tables, rule.tables.trie, uniform(stream, 0)
    own = row_start(trie, state)
    # Most contexts were followed by one word alone, and need no record.
    if row_stop(trie, state) == own + 1 and not rule.smoothed and word_of(trie, own) > BOS:
        return own
    total = records[record_of(pinned, state) + TOTAL]
    if not total <= MAX_GAIN * MAX_ORDER:  # only in a damaged file
        return ABSENT
    for _ in range(int(_TRIES * total) + 1):
        entry = _entry_at(pinned, state, chance * total)
        if entry >= own:  # shorter contexts' rows come earlier
            return entry
        if entry != ABSENT and follow(tables, state, word_of(trie, entry))[1] == entry:
            return entry
        chance = uniform(stream, 0)
    return ABSENT


@inlined
def _entry_at(pinned: Pinned[StepRows], row: int, point: float) -> int:
    """The entry at a point of the running sum over a row and then those that it backs off to."""
    trie, records = unpin(pinned).rule.tables.trie, unpin(pinned).records
    while True:
        record, size = record_of(pinned, row), row_stop(trie, row) - row_start(trie, row)
        running, backoff = records[record + HEADER :], records[record + BACKOFF]
        own = running[size - 1] if size else 0.0
        if point < own:
            break
        if row == ROOT or not backoff:
            return wide(ABSENT)
        point, row = (point - own) / backoff, link_of(trie, row)
    low = 0
    while size > 1:
        half = size >> 1
        low, size = low + half * (running[at(low + half - 1)] <= point), size - half
    return row_start(trie, row) + low


@lean_kernel
def _draw_guided(
    guide: _Guide, rules: Rules, state: int, progress: int, length: int, stream: Int64s
) -> int:
    """Weight every step from `state` by the chance of success after it."""
    trie, steps, chances, is_offered, options, running = guide
    later, may_end = chances[min(length + 1, len(chances) - 1)], length >= rules.least
    size, total, scale, row = 0, 0.0, 1.0, state
    while scale > 0:
        for entry in range(row_start(trie, row), row_stop(trie, row)):
            if not is_offered[word_of(trie, entry)]:  # by a longer context
                is_offered[word_of(trie, entry)] = True
                after = _chance_after(trie, rules, entry, progress, may_end, later)
                total += scale * steps.probs[entry] * after
                options[size], running[size] = entry, total
                size += 1
        scale, row = scale * steps.backoffs[row], link_of(trie, row)
    point, drawn = uniform(stream, 0) * total, wide(ABSENT)
    for i in range(size - 1, -1, -1):
        is_offered[word_of(trie, options[i])] = False
        drawn = options[i] if running[i] > point else drawn
    return drawn


class NotConverged(Exception):
    """The backward pass did not converge, or its table would not fit in memory."""


class GuidedWalker(ForwardWalker):
    """A backward pass finds the chance of meeting the rules from each length, model state and
    automaton state. Weighting each step by that chance conditions the chain on success."""

    def __init__(
        self,
        model: BackoffPredictor,
        decoding: Decoding,
        rules: Rules,
        start: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(model, decoding, rules, start, key=0)
        chances, self._rng = _empty_table(model.state_count, rules), rng
        trie, steps = model.steps.full_trie, model.steps.table(decoding)
        sweep = partial(_sweep, trie, steps, rules, _reachable_states(trie, steps, start))
        if len(chances) <= rules.most + 1:
            affordable = max(_MAX_WORK // (trie.size * len(rules.accepts)), _FEW_SWEEPS)
            _converge(partial(sweep, True), chances, affordable, decoding.smoothed)
        for length in reversed(range(len(chances) - 1)):
            sweep(length >= rules.least, chances[length + 1], chances[length])
            # Where no walk may end, only ratios within a layer matter, so it can be kept in range.
            if length < rules.least and 0 < (top := chances[length].max()) < 1e-50:
                chances[length] /= top
        self.chance = float(chances[0, start, 0])
        """Of success, or a multiple of that if it is too small for a float."""
        scratch = np.zeros(trie.width, bool), np.empty(trie.width, np.int64), np.empty(trie.width)
        self._guide = _Guide(trie, steps, chances, *scratch)

    def walks(self, wanted: int) -> Walks:
        streams = self._rng.integers(1 << 63, size=min(wanted, _WALKS_A_ROUND))
        return self._round(streams, self._guide)


def _empty_table(states: int, rules: Rules) -> Float64s:
    """Without an upper bound on length, or if one is too far off to tabulate, the last layer holds
    for every length from `least` on, and walks that run too long are rejected."""
    room = MAX_TABLE_BYTES // (8 * states * len(rules.accepts))
    fits = rules.most + 2 <= min(room, max(_MAX_SWEEPS, rules.least + 2))
    if fits and rules.most < MAX_TOKENS:
        return np.zeros((rules.most + 2, states, len(rules.accepts)))
    if rules.least + 3 > room:
        raise NotConverged
    return np.zeros((rules.least + 1, states, len(rules.accepts)))


def _converge(
    sweep: Callable[[Float64s, Float64s], float], table: Float64s, sweeps: int, smoothed: bool
) -> None:
    """Iterate the last layer from zero to the fixed point, which keeps tiny chances accurate."""
    chances = table[-1]
    spare = (MAX_TABLE_BYTES - table.nbytes) // chances.nbytes - 1
    history = np.empty((min(_REMEMBERED, spare), chances.size))
    for done in range(min(sweeps, _MAX_SWEEPS)):
        # Sweeping in place takes half the sweeps, but backing off subtracts, and so must read
        # a layer that is not being changed.
        if sweep(chances.copy() if smoothed else chances, chances) < _TOLERANCE:
            return
        if done % _STRIDE == 0:
            place = done // _STRIDE % len(history)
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
    trie: Trie, rules: Rules, entry: int, progress: int, may_end: bool, later: Float64s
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
    rules: Rules,
    states: Int64s,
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
                    rest -= _shorter_prob(trie, steps, state, entry) * after
                chance += backoff * max(rest, 0.0)
            if chance and abs(chance - chances[state, progress]) > change * chance:
                change = abs(1 - chances[state, progress] / chance)
            chances[state, progress] = chance
    return change


@inlined
def _shorter_prob(trie: Trie, table: StepTable, row: int, entry: int) -> float:
    """The probability of an entry's word in the context that its row backs off to."""
    link, lower = link_of(trie, entry), link_of(trie, row)
    prob = table.probs[link]
    while link < row_start(trie, lower) and lower != ROOT:  # the suffix was pruned
        prob *= table.backoffs[lower]
        lower = link_of(trie, lower)
    return float(prob)


def _reachable_states(trie: Trie, table: StepTable, start: int) -> Int64s:
    """The states that a walk from `start` can be in or back off to, shortest first."""
    is_reached = np.zeros(trie.row_count, np.bool_)
    _reach(trie, table, start, is_reached, np.empty(trie.row_count, np.int64))
    return np.flatnonzero(is_reached)


@lean_kernel
def _reach(trie: Trie, table: StepTable, start: int, is_reached: Flags, pending: Int64s) -> None:
    is_reached[start], pending[0], size = True, start, 1
    while size:
        size -= 1
        row = pending[size]
        shorter = link_of(trie, row)
        if table.backoffs[row] and not is_reached[shorter]:
            is_reached[shorter], pending[size] = True, shorter
            size += 1
        for entry in range(row_start(trie, row), row_stop(trie, row)):
            state = state_after(trie, entry)
            if table.probs[entry] and word_of(trie, entry) != EOS and not is_reached[state]:
                is_reached[state], pending[size] = True, state
                size += 1


def sampler_transitions(
    model: BackoffPredictor,
) -> tuple["csr_array[np.float64]", list[Sequence[str]], int]:
    """The raw sampler as a Markov chain: its matrix, its states and the first of them.

    The states are contexts, and then an absorbing "</s>".
    """
    from scipy.sparse import csr_array

    trie, steps, start = model.steps.full_trie, model.steps.table(Decoding()), model.start("")
    states = _reachable_states(trie, steps, start)
    rows, end = states.copy(), len(states)
    while (empty := steps.backoffs[rows] > 0).any():
        rows[empty] = trie.links_of(rows[empty])
    sizes = trie.row_sizes(rows)
    sources, entries = np.arange(end).repeat(sizes), spans(trie.first_entries(rows), sizes)
    sources, entries = (each[steps.probs[entries] > 0] for each in (sources, entries))
    after = states.searchsorted(states_after(trie, entries))
    targets = np.where(trie.words_of(entries) == EOS, end, after)
    edges = np.append(steps.probs[entries], 1), (np.append(sources, end), np.append(targets, end))

    by_length = (trie.ngrams_of(states[trie.lengths(states) == k], k) for k in range(trie.order))
    names = [*chain.from_iterable(map(model.vocabulary.spell_rows, by_length)), MARKERS[EOS]]
    return csr_array(edges, (end + 1, end + 1)), names, int(states.searchsorted(start))
