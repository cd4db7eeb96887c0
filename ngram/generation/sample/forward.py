"""Random walks from a state, keeping those that end within the rules."""

from typing import NamedTuple

import numpy as np

from ngram.generation.conditions import FAILED, Rules
from ngram.generation.steps import Steps
from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.runtime.jit import inlined, lean_kernel, prefetch, wide
from ngram.runtime.random_streams import stream_of, uniform
from ngram.store.access import ABSENT
from ngram.store.automaton import follow, state_after
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie
from ngram.tokens.vocabulary import EOS

# Steps after which a call starts no further walk, so that its caller can look up.
ROUND = 50_000
_LANES = 256
_REJECTED = -1


class Walks(NamedTuple):
    """Walk i added words[offsets[i]:offsets[i + 1]] and then </s>."""

    words: Int32s
    offsets: Int64s
    spent: int
    """Steps taken, by the rejected walks too."""


class Walker:
    def __init__(
        self, tables: Tables, running: Steps, rules: Rules, start: int, rng: np.random.Generator
    ) -> None:
        self._arguments = tables, running, rules, start, int(rng.integers(1 << 63))
        self._walked = 0
        self._room = 2 * ROUND

    def walks(self, wanted: int) -> Walks:
        # Where walks are being rejected, more are started than are wanted.
        lengths = np.empty(min(max(wanted, self._walked), ROUND), np.int64)
        while True:
            # Long walks need a longer log, and fewer of them at once, to keep it within bounds.
            width = max(1, _LANES * 2 * ROUND // self._room)
            lanes = np.empty((7, min(width, len(lengths))), np.int64)
            points = np.empty(lanes.shape[1])
            log = np.empty((self._room, 2), np.int32)
            started, spent = _walk(*self._arguments, self._walked, lanes, points, log, lengths)
            if spent < len(log):
                break
            self._room *= 8
        self._walked += started
        ends = np.maximum(lengths[:started], 0).cumsum()
        words = np.empty(ends[-1], np.int32)
        _gather(log[:spent], lengths, ends.copy(), words)
        return Walks(words, np.append(0, ends[lengths[:started] != _REJECTED]), spent)


@lean_kernel
def _walk(
    tables: Tables,
    running: Steps,
    rules: Rules,
    start: int,
    key: int,
    walked: int,
    lanes: Int64s,
    points: Float64s,
    log: Int32s,
    lengths: Int64s,
) -> tuple[int, int]:
    """Log (walk, word) for each step, and set each walk's length. Return the walks and the steps.

    Like scoring, this waits on memory, so several walks advance together and read ahead.
    """
    trie = tables.trie
    walk, state, progress, streams, drawn = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]
    active = started = spent = 0
    while spent + len(walk) < len(log):
        while active < len(walk) and started < len(lengths) and spent < ROUND:
            walk[active], state[active], progress[active], lengths[started] = started, start, 0, 0
            streams[active] = stream_of(key, walked + started)
            active, started = active + 1, started + 1
        if not active:
            return started, spent
        _draw(tables, running, state[:active], streams, drawn, lanes[5], lanes[6], points)
        for lane in range(active - 1, -1, -1):
            entry, length = drawn[lane], lengths[walk[lane]]
            word = EOS if entry == ABSENT else trie.words[entry]
            log[spent, 0], log[spent, 1] = walk[lane], word
            spent += 1
            if word != EOS:
                state[lane] = state_after(trie, entry)
                progress[lane] = rules.moves[progress[lane], rules.kinds[word]]
                lengths[walk[lane]] += 1
                prefetch(trie.first, state[lane])
                prefetch(running.backoffs, state[lane])
                if progress[lane] != FAILED and length < rules.most:
                    continue
            if (
                entry == ABSENT
                or word != EOS
                or length < rules.least
                or not rules.accepts[progress[lane]]
            ):
                lengths[walk[lane]] = _REJECTED
            active -= 1
            for field in range(4):
                lanes[field, lane] = lanes[field, active]
    return started, len(log)


@lean_kernel
def _gather(log: Int32s, lengths: Int64s, ends: Int64s, words: Int32s) -> None:
    for step in range(len(log) - 1, -1, -1):
        walk, word = log[step, 0], log[step, 1]
        if word != EOS and lengths[walk] != _REJECTED:
            ends[walk] -= 1
            words[ends[walk]] = word


@lean_kernel
def _draw(
    tables: Tables,
    running: Steps,
    states: Int64s,
    streams: Int64s,
    drawn: Int64s,
    sizes: Int64s,
    queue: Int64s,
    points: Float64s,
) -> None:
    """Draw an entry for each lane, or ABSENT. The binary searches take turns, a halving each."""
    trie, searching = tables.trie, 0
    for state in states:
        prefetch(running.probs, trie.first[state + 1] - 1)
    for lane in range(len(states)):
        drawn[lane], sizes[lane], points[lane], _ = _aim(trie, running, states[lane], streams, lane)
        prefetch(running.probs, drawn[lane] + (sizes[lane] >> 1) - 1)
        queue[searching] = lane
        searching += sizes[lane] > 1
    while searching:
        waiting, searching = searching, 0
        for lane in queue[:waiting]:
            drawn[lane], sizes[lane] = _halve(running, drawn[lane], sizes[lane], points[lane])
            prefetch(running.probs, drawn[lane] + (sizes[lane] >> 1) - 1)
            queue[searching] = lane
            searching += sizes[lane] > 1
    for lane in range(len(states)):
        if not _is_own(tables, states[lane], drawn[lane]):
            drawn[lane] = _draw_again(tables, running, states[lane], streams, lane)
        prefetch(trie.words, drawn[lane])
        prefetch(trie.links, drawn[lane])


@lean_kernel
def _draw_again(tables: Tables, running: Steps, state: int, streams: Int64s, lane: int) -> int:
    """One draw in `total` is kept: one in `order` at worst, if the model is interpolated."""
    tries = 0
    while True:
        low, size, point, total = _aim(tables.trie, running, state, streams, lane)
        while size > 1:
            low, size = _halve(running, low, size, point)
        if _is_own(tables, state, low):
            return low
        if not (tries := tries + 1) < 1000 * total:
            return ABSENT


@inlined
def _aim(
    trie: Trie, running: Steps, state: int, streams: Int64s, lane: int
) -> tuple[int, int, float, float]:
    """Pick a point in all the rows that `state` backs off to.

    Return its row's start and size, its place in the row, and the rows' total weight.
    """
    total, scale, row = 0.0, 1.0, state
    while scale > 0:
        if trie.first[row] < trie.first[row + 1]:
            total += scale * running.probs[trie.first[row + 1] - 1]
        scale *= running.backoffs[row]
        row = trie.links[row] if scale > 0 else row
    point, row = uniform(streams, lane) * total, state
    while True:
        low, size = wide(trie.first[row]), wide(trie.first[row + 1] - trie.first[row])
        own = running.probs[low + size - 1] if size else 0.0
        if point < own:
            return low, size, point, total
        if row == ROOT or not running.backoffs[row]:
            return wide(ABSENT), wide(0), point, total
        point, row = (point - own) / running.backoffs[row], trie.links[row]


@inlined
def _halve(running: Steps, low: int, size: int, point: float) -> tuple[int, int]:
    half = size >> 1
    return low + half * (running.probs[low + half - 1] <= point), size - half


@inlined
def _is_own(tables: Tables, state: int, entry: int) -> bool:
    """Whether `state` reaches the entry's word there, and not in a longer context."""
    if entry >= tables.trie.first[state]:  # shorter contexts' rows come earlier
        return True
    return entry != ABSENT and follow(tables, state, tables.trie.words[entry])[1] == entry
