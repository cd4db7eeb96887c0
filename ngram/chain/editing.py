"""What if: a chain with some steps changed, or some states dropped or merged."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ngram.chain.building import Parts
from ngram.chain.states import State, States, listed
from ngram.chain.transitions import (
    Sparse,
    Transitions,
    among,
    entry_rows,
    from_entries,
    normalised,
    with_values,
)
from ngram.errors import NgramError, notify, option, real_number
from ngram.runtime.arrays import Flags, Float64s

_ROUNDING = 1e-9


def changed(parts: Parts, steps: Mapping[tuple[State, State], float]) -> Parts:
    states, moves = parts.states, parts.transitions
    if not hasattr(steps, "items") or not all(
        type(s) is tuple and len(s) == 2 for s, _ in steps.items()
    ):
        raise NgramError("give each step with its new chance, as in {('cart', 'buy'): 0.3}")
    wanted: dict[int, dict[int, float]] = {}
    for (source, target), chance in steps.items():
        chances = wanted.setdefault(states.index(source), {})
        chances[states.index(target)] = real_number("a step's chance", chance, 0, 1)
    moves = moves.ending_at(np.isin(np.arange(len(states)), list(wanted)))
    for source, chances in wanted.items():
        row, left = parts.transitions.row(source), 1 - sum(chances.values())
        row[list(chances)] = 0
        if left < -_ROUNDING or (left > _ROUNDING and not row.any()):
            raise NgramError(
                f"the steps from {states.names[source]!r} would sum to {1 - left:g}. "
                + ("Lower one" if left < 0 else "It has no others, so say where the rest goes")
            )
        row = row * left / row.sum() if left > 0 and row.any() else row * 0
        row[list(chances)] = list(chances.values())
        targets = np.flatnonzero(row)
        added = from_entries(np.full_like(targets, source), targets, row[targets], len(row))
        moves = replace(moves, direct=csr_array(moves.direct + added))
    return parts._replace(transitions=moves, counts=None)


def without(parts: Parts, dropped: Flags) -> Parts:
    kept, initial, sequences = ~dropped, parts.initial, parts.sequences
    if not kept.any():
        raise NgramError("that would drop every state; keep at least one")
    states = States(parts.states.pick(np.flatnonzero(kept)), parts.states.order)
    moves = Transitions.plain(normalised(among(parts.transitions.matrix, kept)))
    if len(stranded := np.flatnonzero(moves.terminal & ~parts.transitions.terminal[kept])):
        notify(f"No step is left from {listed(states.pick(stranded))}.", logging.WARNING)
    if initial is not None:
        share = initial[kept].sum()
        initial, sequences = (
            (initial[kept] / share, sequences and sequences * share) if share else (None, None)
        )
    counts = None if parts.counts is None else among(parts.counts, kept)
    return Parts(states, moves, initial, counts, sequences)


def merged(parts: Parts, names: Mapping[State, State], weights: Float64s) -> Parts:
    """The row of a merged state is the mean of its members' rows, by their `weights`."""
    if not isinstance(names, Mapping):
        raise NgramError("give each state with its new name, as in {'AA+': 'AA', 'AA-': 'AA'}")
    old: Any = parts.states.names
    parts.states.mask(list(names), anywhere=True)  # refuses a name that is unknown
    if parts.states.order > 1:
        new = [names.get(name, tuple(names.get(part, part) for part in name)) for name in old]
    else:
        new = [names.get(name, name) for name in old]
    states = States(list(dict.fromkeys(new)), parts.states.order)
    groups, size = states.path(new), len(states)

    def pooled(matrix: Sparse) -> Sparse:
        return from_entries(groups[entry_rows(matrix)], groups[matrix.indices], matrix.data, size)

    # Where the weights say nothing, the members must step alike, and then any weights will do.
    totals = np.bincount(groups, weights)
    unknown = ~(np.isfinite(totals) & (totals > 0))[groups]
    matrix, weights = parts.transitions.matrix, np.where(unknown, 1.0, weights)
    moves = normalised(pooled(with_values(matrix, matrix.data * weights[entry_rows(matrix)])))
    own = csr_array((matrix.data, (entry_rows(matrix), groups[matrix.indices])), (len(old), size))
    differences = np.asarray(abs(own - moves[groups]).sum(axis=1))
    if parts.counts is None and len(odd := np.flatnonzero(unknown & (differences > _ROUNDING))):
        raise NgramError(
            f"the states that become {new[odd[0]]!r} step differently, and the chain does not "
            f"show how common each is. Give their numbers with {option('weights')}"
        )
    return parts._replace(
        states=states,
        transitions=Transitions.plain(moves),
        initial=None if parts.initial is None else np.bincount(groups, parts.initial),
        counts=None if parts.counts is None else pooled(parts.counts),
    )
