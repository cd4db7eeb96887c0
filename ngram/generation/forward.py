"""Random walks from a state, keeping those that end within the rules."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ngram.generation.backoff import BackoffPredictor
from ngram.generation.conditions import FAILED, ConditionAutomaton, progress_after
from ngram.generation.step_rows import BACKOFF, HEADER, StepRows, record_of
from ngram.generation.steps import Decoding, reachable_states
from ngram.runtime.arrays import Flags, Int32s, Int64s
from ngram.runtime.jit import at, inlined, lean_kernel, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.runtime.random_streams import stream_of, uniform
from ngram.store.access import (
    ABSENT,
    level_start,
    link_of,
    row_start,
    row_stop,
    word_of,
)
from ngram.store.automaton import follow, state_after, states_after
from ngram.store.trie import MAX_ORDER, ROOT
from ngram.tokens.vocabulary import BOS, EOS, MARKERS

# Steps after which a call starts no further walk, so that its caller can change course.
ROUND = 50_000
# Words that the first try has room for, for each walk.
_WORDS_A_WALK = 256

if TYPE_CHECKING:
    from scipy.sparse import csr_array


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
    """Draw an entry until its word is not one that a longer context has, or give up with ABSENT.

    That takes `total` tries on average, which in an interpolated model is at most its order.
    Coarse rounding or a forged file can make it more than reading every word would take.
    """
    rows, chance, tries = unpin(pinned), uniform(stream, 0), 0
    trie = rows.rule.tables.trie
    entry = row_start(trie, state)
    # Most contexts were followed by one word alone, and need no record.
    if row_stop(trie, state) == entry + 1 and not rows.rule.smoothed and word_of(trie, entry) > BOS:
        return entry
    while True:
        entry, low, size, point, total = _aim(pinned, state, chance)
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
                drawn = entry if uniform(stream, 0) * total < scale * weight else drawn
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
