"""Building the `Parts` of a chain.

A matrix or a list of edges goes to `from_weights`, which checks and normalises it. The last four
functions derive one chain from another: `metropolis`, `changed`, `without` and `merged`.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ngram.chain import longrun
from ngram.chain.states import Amounts, Start, State, States, listed
from ngram.chain.transitions import (
    Indices,
    Sparse,
    Transitions,
    among,
    entry_rows,
    from_entries,
    normalised,
    row_sums,
    scaled_rows,
    with_loops,
    with_values,
)
from ngram.errors import NgramError, notify, option, real_number
from ngram.runtime.arrays import Flags, Float64s

_SLACK = 0.01 + 1e-12  # three times 0.33 is 0.99 only to within rounding
_AS_COUNTS = option("counts", True)
_ROUNDING = 1e-9
_Edges = tuple[Indices, Indices, Float64s]  # each one's source, target, and probability or count


class Parts(NamedTuple):
    """All that a chain is made of."""

    states: States
    transitions: Transitions
    initial: Float64s | None = None
    counts: "Sparse | None" = None
    sequences: float | None = None
    """How many sequences `initial` was counted from, if that is known."""
    may_have_ended: bool = False
    """Whether it was smoothed with no `end`, so that walks continue past the sequences' ends."""
    is_drawn: bool = False
    """Whether this chain was resampled from another, to compute an interval."""

    def amounts(self, start: Start) -> Float64s:
        """Return the amount in each state at step 0."""
        if start is not None:
            return self.states.amounts("start", start)
        if self.initial is None:
            example = option("start", self.states.names[0])
            raise NgramError(f"there is no initial distribution; give a start, such as {example}")
        return self.initial

    def required_counts(self) -> Sparse:
        if self.counts is None:
            raise NgramError(f"intervals need counts; fit the chain, or pass {option('counts')}")
        return self.counts


def from_matrix(
    matrix: Any, states: Iterable[State] | None, initial: Start | None, counts: bool
) -> Parts:
    if hasattr(matrix, "iloc") and hasattr(matrix, "columns"):  # from pandas
        # `read_csv` makes numbers of the rows' labels, but leaves the columns' as text.
        matrix = matrix.rename(columns={str(name): name for name in matrix.index})
        if set(matrix.columns) == set(matrix.index):
            states = named_states(matrix.index if states is None else states).names
            order = states if set(states) == set(matrix.index) else matrix.index
            matrix = matrix.iloc[tuple(named_states(side).path(order) for side in matrix.axes)]
        elif states is None and any(isinstance(n, str) and n in matrix for n in matrix.index):
            odd = list(matrix.index.symmetric_difference(matrix.columns))
            raise NgramError(
                f"only the rows or only the columns have {listed(odd)}; give each state both, "
                "or use Chain.read, which takes a state with no row for absorbing"
            )
    weights = _square(matrix)
    names = named_states(states, weights.shape[0])
    return from_weights(weights, names, initial, counts=counts, terminal=counts)


def from_edges(
    edges: Iterable[Sequence[Any]],
    states: Iterable[State] | None,
    initial: Start | None,
    counts: bool | None,
) -> Parts:
    try:
        triples = [(source, target, float(weight)) for source, target, weight in edges]
        mentioned = dict.fromkeys(name for triple in triples for name in triple[:2])
    except (TypeError, ValueError) as error:
        raise NgramError(f"each edge must be (from, to, probability or count): {error}") from None
    if not triples:
        raise NgramError("there are no edges; give at least one (from, to, probability or count)")
    names = named_states(mentioned if states is None else states)
    sources, targets = (np.array([names.index(edge[end]) for edge in triples]) for end in (0, 1))
    values = np.array([edge[2] for edge in triples])
    return from_positions((sources, targets, values), names, initial, counts)


def from_positions(
    edges: _Edges, states: States, initial: Any, counts: bool | None, *, percent: bool = False
) -> Parts:
    """Build from edges between numbered states. With `percent`, a row may also sum to 100."""
    sources, targets, values = edges
    _check_values(states, *edges)  # before repeated edges are added, which can hide a negative
    if counts is None:
        counts = bool(np.all(values == np.round(values)))
    if not counts:
        pairs = np.sort(sources.astype(np.int64) * len(states) + targets)
        if len(repeated := pairs[1:][pairs[1:] == pairs[:-1]]):
            source, target = states.pick(np.array(divmod(repeated[0], len(states))))
            raise NgramError(
                f"the edge from {source!r} to {target!r} is given twice; remove one or, "
                f"if these are weights, pass {_AS_COUNTS}"
            )
    weights = from_entries(*edges, len(states))
    if percent and not counts:
        weights, initial = from_percent(weights, initial)
    return from_weights(weights, states, initial, counts=counts, terminal=True)


def from_percent(weights: Sparse, initial: Float64s | None) -> tuple[Sparse, Float64s | None]:
    """Divide by 100 if the rows that are not empty sum to that."""
    sums = row_sums(weights)
    if not sums.any() or not _is_near(sums[sums > 0], 100).all():
        return weights, initial
    if initial is not None and _is_near(initial.sum(), 100):
        initial = initial / 100
    return with_values(weights, weights.data / 100), initial


def sum_to_one_or_100(sums: Float64s) -> bool:
    """Whether all these sums are 1, or all are 100."""
    return bool(_is_near(sums, 1).all() or _is_near(sums, 100).all())


def _is_near(sums: Float64s | float, whole: int) -> Flags:
    return np.asarray(np.abs(sums / whole - 1) <= _SLACK)


def from_weights(
    weights: Sparse,
    states: States,
    initial: Start | None,
    *,
    counts: bool,
    terminal: bool,
    absorbing: Flags | None = None,
) -> Parts:
    """Check and normalise probabilities or counts.

    An empty row is allowed if `terminal`. The rows marked `absorbing` are empty, and get a loop.
    """
    _check_values(states, entry_rows(weights), weights.indices, weights.data)
    checked = (np.diff(weights.indptr) > 0) | (not terminal)
    if not counts:
        _check_sums(states, weights, checked if absorbing is None else checked & ~absorbing)
    moves = weights if absorbing is None else with_loops(weights, absorbing)
    parts = Parts(states, Transitions(normalised(moves)), counts=weights if counts else None)
    if initial is None:
        return parts
    total = float((amounts := states.amounts("initial", initial)).sum())
    if not _is_near(total, 1) and np.any(amounts != np.round(amounts)):
        raise NgramError(
            f"the initial distribution sums to {total:g}; give probabilities that sum to 1, "
            "or whole counts"
        )
    sequences = total if counts and total >= 2 else None
    return parts._replace(initial=amounts / total, sequences=sequences)


def named_states(states: Iterable[State] | None, size: int | None = None) -> States:
    if states is None:
        return States(range(size or 0))
    if isinstance(states, str | set | frozenset) or not isinstance(states, Iterable):
        raise NgramError(f"states must be a list of names in the order of the rows, not {states!r}")
    named = States(states.tolist() if isinstance(states, np.ndarray) else list(states))
    if size not in (None, len(named)):
        raise NgramError(f"the matrix has {size:,} rows but {len(named):,} states; name each row")
    try:
        distinct = len(named.positions)
    except TypeError as error:
        raise NgramError(f"a state must be hashable, as text or a tuple is: {error}") from None
    if distinct < len(named):
        twice = Counter(named.names).most_common(1)[0][0]
        rows = [row + 1 for row, name in enumerate(named.names) if name is twice or name == twice]
        raise NgramError(f"rows {listed(rows)} are all named {twice!r}; give each its own name")
    return named


def _square(matrix: Any) -> Sparse:
    try:
        table: Any = matrix if sparse.issparse(matrix) else np.asarray(matrix)
        if table.dtype.kind in "cSU":
            raise TypeError
        table = table.astype(np.float64)
    except (TypeError, ValueError):
        raise NgramError(
            "the matrix must be rows of real numbers, all of one length. "
            "For a file or a table use Chain.read, and for named transitions Chain.from_edges"
        ) from None
    if table.ndim != 2 or table.shape[0] != table.shape[1] or not table.shape[0]:
        raise NgramError(
            f"the matrix has shape {table.shape}; it needs one row and one column for each state"
        )
    weights: Sparse = sparse.csr_array(table)
    weights.sum_duplicates()
    weights.eliminate_zeros()
    return weights


def _check_values(states: States, rows: Any, columns: Any, values: Float64s) -> None:
    wrong = np.flatnonzero(~(np.isfinite(values) & (values >= 0)))
    if len(wrong):
        source, target = states.names[rows[wrong[0]]], states.names[columns[wrong[0]]]
        value = values[wrong[0]]
        fault = "NaN" if np.isnan(value) else f"the negative {value:g}" if value < 0 else "infinity"
        raise NgramError(
            f"row {source!r} has {fault} in column {target!r}; put a number of 0 or more there"
        )


def _check_sums(states: States, weights: Sparse, checked: Flags) -> None:
    sums = row_sums(weights)
    wrong, is_percent = checked & ~_is_near(sums, 1), _is_near(sums, 100)
    if not wrong.any():
        return
    row, fault = wrong.argmax(), "not 1"
    if _is_near(weights.sum(axis=0), 1).all():
        remedy = "The columns do, so the matrix looks transposed: make row = from, column = to"
    elif is_percent[checked].all():
        remedy = "The numbers look like percent: divide by 100"
    elif sums[row] == 0:
        remedy = "For a state that is never left, put 1 in its own column"
    elif is_percent[checked].any():
        row, fault = np.argmax(checked & ~is_percent), "where others sum to 100"
        remedy = f"Correct it or, if these are not percentages, pass {_AS_COUNTS}"
    elif np.all(weights.data == np.round(weights.data)):
        remedy = f"If the numbers are counts, divide by the sum, or pass {_AS_COUNTS}"
    else:
        remedy = f"Correct it to within 0.01 or, if these are weights, pass {_AS_COUNTS}"
    raise NgramError(f"row {states.names[row]!r} sums to {sums[row]:.6g}, {fault}. {remedy}")


def metropolis(proposal: Parts, wanted: Amounts) -> Parts:
    """Accept a proposed step from i to j with chance min(1, w[j] q[j, i] / (w[i] q[i, j]))."""
    weights, steps = proposal.states.amounts("weights", wanted), proposal.transitions
    matrix = steps.with_absorbing().matrix
    sources, targets, offered = entry_rows(matrix), matrix.indices, matrix.data
    back = Transitions(matrix).at(targets, sources)
    with np.errstate(all="ignore"):
        balanced = np.where(back > 0, weights[targets] / weights[sources] * back, 0.0)
    accepted = np.where(weights[sources] > 0, np.minimum(offered, balanced), offered)
    rows, columns = np.append(sources, sources), np.append(targets, sources)
    values = np.append(accepted, offered - accepted)
    moves = Transitions(from_entries(rows, columns, values, len(weights)))
    if moves.structure.closed.sum() > 1:
        raise NgramError(
            "the proposal cannot carry a walk between all states of positive weight. "
            "Make it connect them, with a step back for each step forward"
        )
    return Parts(proposal.states, moves)


def changed(parts: Parts, steps: Mapping[tuple[State, State], float]) -> Parts:
    states, moves = parts.states, parts.transitions
    if not isinstance(steps, Mapping) or not all(type(s) is tuple and len(s) == 2 for s in steps):
        raise NgramError("give each step with its new chance, as in {('cart', 'buy'): 0.3}")
    wanted: dict[int, dict[int, float]] = {}
    for (source, target), chance in steps.items():
        chances = wanted.setdefault(states.index(source), {})
        chances[states.index(target)] = real_number("a step's chance", chance, 0, 1)
    graph = moves.ending_at(np.isin(np.arange(len(states)), list(wanted))).graph
    for source, chances in wanted.items():
        row, left = moves.row(source), 1 - sum(chances.values())
        row[list(chances)] = 0
        if left < -_ROUNDING or (left > _ROUNDING and not row.any()):
            raise NgramError(
                f"the steps from {states.names[source]!r} would sum to {1 - left:g}. "
                + ("Lower one" if left < 0 else "It has no other steps; add one for the rest")
            )
        row = row * left / row.sum() if left > 0 and row.any() else row * 0
        row[list(chances)] = list(chances.values())
        targets = np.flatnonzero(row)
        added = from_entries(np.full_like(targets, source), targets, row[targets], graph.shape[0])
        graph = csr_array(graph + added)
    return parts._replace(transitions=Transitions(graph, moves.relays), counts=None)


def without(parts: Parts, dropped: Flags) -> Parts:
    kept, initial = ~dropped, parts.initial
    if not kept.any():
        raise NgramError("that would drop every state; keep at least one")
    states = parts.states.subset(kept)
    moves = Transitions(normalised(among(parts.transitions.matrix, kept)))
    if stranded := states.marked(moves.terminal & ~parts.transitions.terminal[kept]):
        notify(f"No step is left from {listed(stranded)}.", logging.WARNING)
    share = 0.0 if initial is None else float(initial[kept].sum())
    initial = initial[kept] / share if initial is not None and share else None
    counts = None if parts.counts is None else among(parts.counts, kept)
    sequences = (parts.sequences or 0) * share or None
    return Parts(states, moves, initial, counts, sequences, parts.may_have_ended)


def merged(parts: Parts, names: Mapping[State, State], given: Amounts | None) -> Parts:
    """The row of a merged state is a weighted mean of its members' rows."""
    if not isinstance(names, Mapping) or not all(isinstance(n, State) for n in names.values()):
        raise NgramError("give each state with its new name, as in {'AA+': 'AA', 'AA-': 'AA'}")
    old = parts.states.names
    parts.states.mask(list(names), anywhere=True)  # refuses a name that is unknown
    if parts.states.order > 1:
        new = [names.get(name, tuple(names.get(part, part) for part in name)) for name in old]
    else:
        new = [names.get(name, name) for name in old]
    states = States(list(dict.fromkeys(new)), parts.states.order)
    groups, size = states.path(new), len(states)

    def pooled(matrix: Sparse) -> Sparse:
        return from_entries(groups[entry_rows(matrix)], groups[matrix.indices], matrix.data, size)

    old_moves, structure = parts.transitions, parts.transitions.structure
    if given is not None:
        parts, weights = parts._replace(counts=None), parts.states.amounts("weights", given)
    elif parts.counts is not None:
        weights = row_sums(parts.counts)
    elif parts.initial is not None and not structure.recurrent.all():
        weights = longrun.visits(old_moves, parts.initial)
    else:  # the long-run shares, if the chain is irreducible
        weights = longrun.shares(old_moves, structure.recurrent & (len(structure.closed) == 1))
    # A group with no usable weights can be merged only if its members have equal rows.
    totals = np.bincount(groups, weights)
    unknown = ~(np.isfinite(totals) & (totals > 0))[groups]
    matrix, weights = old_moves.matrix, np.where(unknown, 1.0, weights)
    moves = normalised(pooled(scaled_rows(matrix, weights)))
    own = csr_array((matrix.data, (entry_rows(matrix), groups[matrix.indices])), (len(old), size))
    differences = row_sums(abs(own - moves[groups]))
    if parts.counts is None and len(odd := np.flatnonzero(unknown & (differences > _ROUNDING))):
        raise NgramError(
            f"the states that become {new[odd[0]]!r} step differently, and the chain does not "
            f"show how common each is. Give their numbers with {option('weights')}"
        )
    initial: Any = None if parts.initial is None else np.bincount(groups, parts.initial)
    counts = None if parts.counts is None else pooled(parts.counts)
    return Parts(states, Transitions(moves), initial, counts, *parts[4:])
