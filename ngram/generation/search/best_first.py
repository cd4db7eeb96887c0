"""The k likeliest ways to finish a sentence, by best-first search.

The heap holds cursors into ranked rows rather than whole rows, so a step is looked at only once
every likelier one has been. A path's *wording* is its words without the punctuation. Of the paths
that reach one state, only the best of each wording matters, and only the best k + 1 wordings
(one may be empty), since whatever follows a later one follows those too, and better.

A least length rules out the likely short sentences, which can leave a plain search to try every
state at every length. Then it starts again as A*, guided by the cheapest way on from each state.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

from ngram.errors import NgramError
from ngram.generation.conditions import MAX_TOKENS
from ngram.generation.sample.backward import MAX_TABLE_BYTES
from ngram.generation.steps import Steps
from ngram.runtime.arrays import Flags, Float64s, Int32s, Integers
from ngram.runtime.jit import kernel, lean_kernel, wide
from ngram.store.automaton import follow, state_after
from ngram.store.tables import Tables
from ngram.store.trie import Trie
from ngram.tokens.vocabulary import EOS

MAX_PATHS = 2_000_000
_FIRST_LIMIT = 20_000
# Each path may stand for this many entries looked at, so that time is bounded as memory is.
_LOOKS_A_PATH = 200
_FINISHED, _NO_WORDS = -1, 0
_BEFORE_ALL = wide(-(1 << 62))
# Costs this close are tied: sums of logarithms differ in their last bits.
_TIE = 1e-10
# Lengths past the least that the guide looks ahead. Beyond them it assumes that ending is free.
_HORIZON = 24
_NO_GUIDE = np.empty((0, 0))

# (rounded cost, -length, parent path, word, place in the ranking, row, cost before the step).
# On a tie the longer path goes first, so that results come out in column order.
_Cursor = tuple[int, int, int, int, int, int, float]


class Space(NamedTuple):
    """What is searched."""

    tables: Tables
    steps: Steps
    ranked: Integers
    is_punctuation: Flags
    least: int
    most: int


def best_endings(space: Space, state: int, k: int) -> list[tuple[Int32s, float]]:
    """Return the added words and the log-probability of each ending, best first."""
    # Most searches are small, and should pay neither for a guide nor for a large one's room.
    guide, limit = _NO_GUIDE, _FIRST_LIMIT
    while True:
        ends, parents, words, costs, exhausted = _search(space, guide, state, k, limit)
        if not exhausted:
            break
        if limit >= MAX_PATHS:
            raise NgramError(
                f"the search passed its limit of {MAX_PATHS:,} partial sentences; "
                f"lower k{' or min_words' * (space.least > 0)}, or use sample"
            )
        if limit == _FIRST_LIMIT:
            guide = _guide(space)
        limit *= 10
    endings = []
    for end in ends:
        added, path = [], parents[end]
        while path:
            added.append(words[path])
            path = parents[path]
        endings.append((np.array(added[::-1], np.int32), 0.0 - float(costs[end])))
    return endings


def _guide(space: Space) -> Float64s:
    """For each length and state, a lower bound on the cost of ending from there."""
    states = len(space.steps.backoffs)
    layers = min(space.least + _HORIZON, space.most + 1) + 1
    if space.least < 2 or 8 * states * layers > MAX_TABLE_BYTES:
        return _NO_GUIDE
    guide = np.empty((layers, states))
    guide[-1] = 0 if layers - 1 <= space.most else np.inf
    with np.errstate(divide="ignore"):
        costs = Steps(-np.log(space.steps.probs), -np.log(space.steps.backoffs))
    for length in reversed(range(layers - 1)):
        ending = 0.0 if length >= space.least else np.inf
        _cheapest(space.tables.trie, costs, ending, guide[length + 1], guide[length])
    return guide


@lean_kernel
def _cheapest(trie: Trie, costs: Steps, ending: float, later: Float64s, best: Float64s) -> None:
    """Backing off is allowed for every word here, which can only make the guide more hopeful."""
    for row in range(len(best)):
        low = costs.backoffs[row] + best[trie.links[row]] if row else np.inf
        for entry in range(trie.first[row], trie.first[row + 1]):
            after = ending if trie.words[entry] == EOS else later[state_after(trie, entry)]
            low = min(low, costs.probs[entry] + after)
        best[row] = low


@kernel
def _search(
    space: Space, guide: Float64s, start: int, k: int, limit: int
) -> tuple[list[int], Int32s, Int32s, Float64s, bool]:
    """Return the finished paths; every path's parent, word and cost; and if the limit was hit."""
    trie = space.tables.trie
    parents, words = np.empty(limit, np.int32), np.empty(limit, np.int32)
    states, wordings, costs = np.empty(limit, np.int64), np.empty(limit, np.int32), np.empty(limit)
    states[0], wordings[0], paths = start, _NO_WORDS, 1
    # Paths of different lengths have the same future only once length has ceased to matter.
    horizon = space.least if space.most == MAX_TOKENS else space.most
    # A node is a state at a length. Pairs are packed into one integer, which compiles faster.
    nodes, longer_wording, reached = {start: 0}, {-1: _NO_WORDS}, {_NO_WORDS: 0}
    visits = np.zeros(limit, np.int32)
    heap = [(0, 0, 0, 0, 0, 0, 0.0) for _ in range(0)]
    ends, wordless = [0 for _ in range(0)], [0 for _ in range(0)]
    looks = _expand(heap, space, guide, wide(0), wide(0), start, 0.0)

    while heap and len(ends) < k:
        if max(paths, len(heap)) >= limit or looks > limit * _LOOKS_A_PATH:
            return ends, parents, words, costs, True
        cursor = heapq.heappop(heap)
        looks += 10 + _advance(heap, space, guide, cursor)
        length, parent, word, entry = -cursor[1], cursor[2], cursor[3], space.ranked[cursor[4]]
        if cursor[5] != states[parent] and follow(space.tables, states[parent], word)[1] != entry:
            continue  # a longer context has this word, and its own cursor comes to it
        state = state_after(trie, entry)
        place = min(length + 1, horizon) * len(trie.first) + state
        node = _number(nodes, _FINISHED if word == EOS else place)
        if visits[node] > k:
            continue
        wording = wide(wordings[parent])
        if word != EOS and not space.is_punctuation[word]:
            wording = _number(longer_wording, wording << 32 | word)
        if _number(reached, node << 32 | wording) < paths:
            continue
        visits[node] += 1
        parents[paths], words[paths], states[paths], wordings[paths] = parent, word, state, wording
        costs[paths] = cursor[6] - math.log(space.steps.probs[entry])
        if word == EOS:
            (wordless if wording == _NO_WORDS else ends).append(paths)
        else:
            looks += _expand(heap, space, guide, paths, length + 1, state, costs[paths])
        paths += 1
    return ends if ends else wordless, parents, words, costs, False


@kernel
def _number(numbers: dict[int, int], key: int) -> int:
    """Number the keys as they first come."""
    if key not in numbers:
        numbers[key] = len(numbers)
    return numbers[key]


@kernel
def _expand(
    heap: list[_Cursor],
    space: Space,
    guide: Float64s,
    path: int,
    length: int,
    row: int,
    cost: float,
) -> int:
    """Start a cursor on each row that a path can go on from."""
    looks = 0
    while cost < np.inf:
        before = wide(space.tables.trie.first[row]) - 1
        cursor = (_BEFORE_ALL, -length, path, _BEFORE_ALL, before, wide(row), cost)
        looks += _advance(heap, space, guide, cursor)
        cost -= math.log(space.steps.backoffs[row])
        row = space.tables.trie.links[row]
    return looks


@kernel
def _advance(heap: list[_Cursor], space: Space, guide: Float64s, cursor: _Cursor) -> int:
    """Push the next best step of a cursor's row, and return how many entries were looked at."""
    rounded, depth, parent, last_word, place, row, cost = cursor
    trie, length, guided = space.tables.trie, -depth, len(guide) > 0
    best = (np.iinfo(np.int64).max, 0, -1)
    # The guide changes the order of a row, so with one the whole row is looked through.
    places = range(trie.first[row] if guided else place + 1, trie.first[row + 1])
    looks = 0
    for at in places:
        looks += 1
        entry = space.ranked[at]
        word = wide(trie.words[entry])
        if (length < space.least) if word == EOS else (length == space.most):
            continue
        total = cost - math.log(space.steps.probs[entry])
        if guided and word != EOS:
            total += guide[min(length + 1, len(guide) - 1), state_after(trie, entry)]
        if total < np.inf:
            step = (round(total / _TIE), word, at)
            if step < best and (not guided or step[:2] > (rounded, last_word)):
                best = step
        if not guided:
            break
    if best[2] >= 0:
        heapq.heappush(heap, (best[0], depth, parent, best[1], best[2], row, cost))
    return looks
