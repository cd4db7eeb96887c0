"""Random walks from a state, keeping those that end within the rules.

Like scoring, this waits on memory, so several *lanes* of walks advance together and read ahead.
"""

from typing import NamedTuple

import numpy as np

from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import FAILED, ConditionAutomaton, progress_after
from ngram.generation.step_rows import BACKOFF, HEADER, StepRows, record_of
from ngram.generation.steps import Decoding
from ngram.runtime.arrays import Flags, Float64s, Int32s, Int64s
from ngram.runtime.hashing import home_slot
from ngram.runtime.jit import at, inlined, lean_kernel, prefetch, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.runtime.random_streams import stream_of, uniform
from ngram.store.access import (
    ABSENT,
    level_start,
    link_of,
    prefetch_link,
    prefetch_row,
    prefetch_word,
    row_start,
    row_stop,
    word_of,
)
from ngram.store.automaton import follow, state_after
from ngram.store.trie import MAX_ORDER, ROOT
from ngram.tokens.vocabulary import BOS, EOS

# Steps after which a call starts no further walk, so that its caller can change course.
ROUND = 50_000
_LANES = 256
# Steps that the first try has room for, for each walk.
_STEPS_A_WALK = 256
_REJECTED = -1
# What each lane holds. The first four stay with a walk from step to step.
_WALK, _STATE, _PROGRESS, _STREAM, _DRAWN, _LOW, _SIZE, _QUEUE, _FIELDS = range(9)


class Walks(NamedTuple):
    """Walk i added words[offsets[i]:offsets[i + 1]] and then </s>."""

    words: Int32s
    offsets: Int64s
    spent: int
    """Steps taken, by the rejected walks too."""


class ForwardWalker:
    """Each walk has its own stream of random numbers, made from `key` and the walk's number."""

    def __init__(
        self,
        model: BackoffPredictor,
        decoding: Decoding,
        rules: ConditionAutomaton,
        start: int,
        key: int,
    ) -> None:
        self._steps, self._decoding, self._rules = model.steps, decoding, rules
        self._start, self._key, self._walked, self._room = start, key, 0, 0

    def walks(self, wanted: int) -> Walks:
        # Where walks are being rejected, more are started than are wanted.
        count = min(max(wanted, self._walked), ROUND)
        self._room = max(self._room, min(count * _STEPS_A_WALK, 2 * ROUND))
        return self._steps.with_rows(self._decoding, False, lambda rows: self._round(rows, count))

    def _round(self, rows: Pinned[StepRows], count: int) -> Walks:
        offsets = np.empty(count + 1, np.int64)
        while True:
            # Long walks need a longer log, and fewer of them at once, to keep it within bounds.
            width = min(count, _LANES, _LANES * 2 * ROUND // self._room or 1)
            lanes, log = np.empty((_FIELDS, width), np.int64), np.empty(3 * self._room, np.int32)
            started, kept, size, spent = _walk(
                rows,
                *self._rules,
                self._start,
                self._key,
                self._walked,
                ROUND,
                lanes,
                np.empty(width),
                log,
                offsets,
            )
            if spent < self._room:
                self._walked += started
                return Walks(log[:size], offsets[: kept + 1], spent)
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
    walked: int,
    enough_steps: int,
    lanes: Int64s,
    points: Float64s,
    log: Int32s,
    offsets: Int64s,
) -> tuple[int, int, int, int]:
    """Return the walks started and kept, the words kept, and the steps taken.

    The later thirds of `log` get each step's walk and word, and the first third the result.
    """
    rows, room = unpin(pinned), len(log) // 3
    rules = ConditionAutomaton(kinds, moves, accepts, least, most)
    trie, lengths = rows.rule.tables.trie, offsets[1:]
    walks, states, progress = lanes[_WALK], lanes[_STATE], lanes[_PROGRESS]
    logged_walks, logged_words = log[room:], log[2 * room :]
    active = started = spent = 0
    while spent + len(walks) < room:
        while active < len(walks) and started < len(lengths) and spent < enough_steps:
            walks[active], states[active], progress[active] = started, start, 0
            lanes[_STREAM, active], lengths[started] = stream_of(key, walked + started), 0
            active, started = active + 1, started + 1
        if not active:
            kept = _gather(logged_walks[:spent], logged_words, offsets[: started + 1], log)
            return started, kept, offsets[kept], spent
        _draw(pinned, lanes, active, points)
        for lane in range(active - 1, -1, -1):
            entry, walk = lanes[_DRAWN, lane], walks[lane]
            word = EOS if entry == ABSENT else word_of(trie, entry)
            logged_walks[spent], logged_words[spent] = walk, word
            spent += 1
            if word != EOS:
                states[lane] = state_after(trie, entry)
                progress[lane] = progress_after(rules, progress[lane], word)
                lengths[walk] += 1
                prefetch_row(trie, states[lane])
                prefetch(rows.places, 2 * home_slot(rows.places, states[lane]))
                if progress[lane] != FAILED and lengths[walk] <= most:
                    continue
            has_ended = word == EOS and entry != ABSENT
            if not (has_ended and lengths[walk] >= least and accepts[progress[lane]]):
                lengths[walk] = _REJECTED
            active -= 1
            for field in range(_DRAWN):  # the last active walk moves to this lane
                lanes[field, lane] = lanes[field, active]
    return started, 0, 0, room


@inlined
def _gather(walks: Int32s, logged_words: Int32s, offsets: Int64s, words: Int32s) -> int:
    """Put the kept walks' words end to end. `offsets` comes in as 0 and then their lengths."""
    places, size = offsets[1:], 0
    for walk in range(len(places)):
        if places[walk] != _REJECTED:
            places[walk], size = size, size + places[walk]
    for step in range(len(walks)):
        walk = at(walks[step])
        if logged_words[step] != EOS and places[walk] != _REJECTED:
            words[at(places[walk])] = logged_words[step]
            places[walk] += 1
    offsets[0] = kept = 0
    for end in places:
        if end != _REJECTED:
            kept += 1
            offsets[kept] = end
    return kept


@lean_kernel
def _draw(pinned: Pinned[StepRows], lanes: Int64s, active: int, points: Float64s) -> None:
    """Draw an entry for each lane, or ABSENT. The binary searches take turns, a halving each."""
    rows = unpin(pinned)
    trie, records, searching = rows.rule.tables.trie, rows.records, 0
    states, streams, drawn = lanes[_STATE], lanes[_STREAM], lanes[_DRAWN]
    lows, sizes, queue = lanes[_LOW], lanes[_SIZE], lanes[_QUEUE]
    for lane in range(active):
        drawn[lane] = row_start(trie, states[lane])
        sizes[lane] = row_stop(trie, states[lane]) - drawn[lane]
        prefetch_word(trie, drawn[lane])
        if sizes[lane] > 1:
            record = record_of(pinned, states[lane])
            prefetch(records, record)
            prefetch(records, record + HEADER + sizes[lane] - 1)
    for lane in range(active):
        chance = uniform(streams, lane)
        # Most contexts were followed by one word alone, and need no record.
        if sizes[lane] == 1 and not rows.rule.smoothed and word_of(trie, drawn[lane]) > BOS:
            continue
        drawn[lane], lows[lane], sizes[lane], points[lane], _ = _aim(pinned, states[lane], chance)
        prefetch(records, lows[lane] + (sizes[lane] >> 1) - 1)
        queue[at(searching)] = lane
        searching += sizes[lane] > 1
    while searching:
        waiting, searching = searching, 0
        for turn in range(waiting):
            i = at(queue[turn])
            passed, sizes[i] = _halve(records, lows[i], sizes[i], points[i])
            lows[i] += passed
            drawn[i] += passed
            prefetch(records, lows[i] + (sizes[i] >> 1) - 1)
            queue[at(searching)] = i
            searching += sizes[i] > 1
    for lane in range(active):
        if not _is_own(pinned, states[lane], drawn[lane]):
            drawn[lane] = _draw_again(pinned, states[lane], streams, lane)
        prefetch_word(trie, drawn[lane])
        prefetch_link(trie, drawn[lane])


@lean_kernel
def _draw_again(pinned: Pinned[StepRows], state: int, streams: Int64s, lane: int) -> int:
    """Draw until the word is not one that a longer context has, or give up with ABSENT.

    That takes `total` tries on average, which in an interpolated model is at most its order.
    Coarse rounding or a forged file can make it more than reading every word would take.
    """
    tries, width = 0, level_start(unpin(pinned).rule.tables.trie, 2)
    while True:
        entry, low, size, point, total = _aim(pinned, state, uniform(streams, lane))
        if total > max(width, MAX_ORDER):
            return _draw_from_all(pinned, state, streams, lane)
        while size > 1:
            passed, size = _halve(unpin(pinned).records, low, size, point)
            low, entry = low + passed, entry + passed
        if _is_own(pinned, state, entry):
            return entry
        tries += 1
        if not tries < 1000 * total:
            return ABSENT


@lean_kernel
def _draw_from_all(pinned: Pinned[StepRows], state: int, streams: Int64s, lane: int) -> int:
    """Read every word, and let each replace the drawn one by its share of the weight so far."""
    rows = unpin(pinned)
    trie, drawn, total, scale, row = rows.rule.tables.trie, wide(ABSENT), 0.0, 1.0, state
    while scale > 0:
        record, size, _ = _row_weight(pinned, row)
        running = rows.records[record + HEADER :]
        for i in range(size):
            entry, weight = row_start(trie, row) + i, running[i] - (running[i - 1] if i else 0.0)
            if _is_own(pinned, state, entry):
                total += scale * weight
                drawn = entry if uniform(streams, lane) * total < scale * weight else drawn
        scale, row = scale * rows.records[record + BACKOFF], link_of(trie, row)
    return drawn


@lean_kernel
def _aim(pinned: Pinned[StepRows], state: int, chance: float) -> tuple[int, int, int, float, float]:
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
def _halve(running: Float64s, low: int, size: int, point: float) -> tuple[int, int]:
    """How many entries lie surely before the point, and how many are left."""
    half = size >> 1
    return half * (running[at(low + half - 1)] <= point), size - half


@inlined
def _is_own(pinned: Pinned[StepRows], state: int, entry: int) -> bool:
    """Whether `state` reaches the entry's word there, and not in a longer context."""
    tables = unpin(pinned).rule.tables
    if entry >= row_start(tables.trie, state):  # shorter contexts' rows come earlier
        return True
    return entry != ABSENT and follow(tables, state, word_of(tables.trie, entry))[1] == entry
