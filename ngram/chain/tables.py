"""Whole tables for a small chain: the fundamental matrix, absorption and first-passage times.

They come from eliminating half of the states at a time, in dense blocks. As in `solve`, a pivot
is the sum of what leaves a state, so nothing is subtracted and small entries are right too.
"""

import numpy as np

from ngram.chain.longrun import Reaching
from ngram.chain.structure import Structure
from ngram.chain.transitions import Transitions
from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Float64s


def expected_visits(moves: Float64s, leak: Float64s) -> Float64s:
    """Return (I - moves)^-1, where `leak` is each row's chance of leaving these states."""
    if len(leak) <= 1:
        return np.diag(1 / leak)
    a, b = slice(len(leak) // 2), slice(len(leak) // 2, None)
    first = expected_visits(moves[a, a], leak[a] + moves[a, b].sum(axis=1))
    into, out = moves[b, a] @ first, first @ moves[a, b]
    visits = np.empty(moves.shape)
    visits[b, b] = expected_visits(moves[b, b] + into @ moves[a, b], leak[b] + into @ leak[a])
    visits[a, b], visits[b, a] = out @ visits[b, b], visits[b, b] @ into
    visits[a, a] = first + out @ visits[b, a]
    return visits


def passing_through(matrix: Float64s, inside: Flags) -> tuple[Float64s, Float64s]:
    """From each state inside, return the visits to each of them, and where a walk comes out."""
    exits = matrix[np.ix_(inside, ~inside)]
    with np.errstate(all="ignore"):
        visits = expected_visits(matrix[np.ix_(inside, inside)], exits.sum(axis=1))
    if not np.isfinite(visits).all():
        raise NgramError("a wait is too long for a table; ask for `hits`, `visits` or `passages`")
    return visits, np.minimum(visits @ exits, 1)


def passage_times(matrix: Float64s, transitions: Transitions, structure: Structure) -> Float64s:
    recurrent = structure.recurrent[: transitions.size]
    passing = ~recurrent & ~transitions.terminal
    visits, entries = passing_through(matrix, passing)
    times = np.full(matrix.shape, np.inf)
    for members in structure.members():
        if not recurrent[members[0]]:
            for state in members:
                times[:, state] = Reaching(transitions, np.arange(len(matrix)) == state).times
            continue
        within = _times_within(matrix[np.ix_(members, members)], np.ones(len(members)))
        times[np.ix_(members, members)] = within
        # From outside, the wait is finite only where no walk can end up elsewhere.
        ours = np.isin(np.flatnonzero(~passing), members)
        sure = ~entries[:, ~ours].any(axis=1)
        waits = visits[sure].sum(axis=1, keepdims=True) + entries[np.ix_(sure, ours)] @ within
        times[np.ix_(np.flatnonzero(passing)[sure], members)] = waits
    return times


def _times_within(matrix: Float64s, durations: Float64s) -> Float64s:
    """For one closed class, where a step from each state takes its duration."""
    times = np.zeros(matrix.shape)
    half = np.arange(len(matrix)) < len(matrix) // 2
    for kept in (half, ~half) if half.any() else ():
        # Watch the walk only while it is in the kept half. Its steps there take longer.
        visits, entries = passing_through(matrix, ~kept)
        away, leaving = visits @ durations[~kept], matrix[np.ix_(kept, ~kept)]
        watched = matrix[np.ix_(kept, kept)] + leaving @ entries
        within = _times_within(watched, durations[kept] + leaving @ away)
        times[np.ix_(kept, kept)] = within
        times[np.ix_(~kept, kept)] = away[:, None] + entries @ within
    return times
