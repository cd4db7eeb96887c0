"""The public class. It turns names into positions and leaves the work to the other modules."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ngram.chain import building, evolution, fitting, formats, longrun, reaching
from ngram.chain.arrays import MAX_ENTRIES, Sparse, entry_rows, row_sums
from ngram.chain.paths import likeliest_paths
from ngram.chain.states import Amounts, Start, State, States, StateValues, Targets, listed
from ngram.chain.structure import Structure
from ngram.chain.walking import Walker
from ngram.errors import NgramError, real_number, whole_number
from ngram.io.files import StrPath
from ngram.runtime.arrays import Flags, Float64s
from ngram.runtime.seeds import Seed, generator

if TYPE_CHECKING:
    from ngram.chain.pictures import Picture


class Chain:
    """A Markov chain: `matrix[i][j]` is the chance of a step from state i to state j.

    >>> weather = Chain([[0.3, 0.7], [0.4, 0.6]], ["sunny", "cloudy"])
    >>> weather.distribution("sunny", steps=2)
    {'sunny': 0.37, 'cloudy': 0.63}

    A `start` is a state, a mapping from states to amounts, or an array, and defaults to
    `initial`. A `target` is a state or a list of states. A chain never changes once made.
    """

    def __init__(
        self, matrix: Any, states: Iterable[State] | None = None, initial: Start | None = None
    ) -> None:
        self._adopt(building.from_matrix(matrix, states, initial))

    def _adopt(self, parts: building.Parts) -> Self:
        self._parts, self._states, self._transitions = parts, parts.states, parts.transitions
        self._last_reaching: reaching.Reaching | None = None
        return self

    @classmethod
    def _of(cls, parts: building.Parts) -> Self:
        return cls.__new__(cls)._adopt(parts)

    # Making a chain

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Sequence[Any]],
        states: Iterable[State] | None = None,
        initial: Start | None = None,
        *,
        counts: bool | None = None,
    ) -> Self:
        """Build from (from, to, weight). Weights are counts if all are whole, or if `counts`."""
        return cls._of(building.from_edges(edges, states, initial, counts))

    @classmethod
    def fit(
        cls,
        sequences: Iterable[Iterable[State]],
        epsilon: float = 0.0,
        order: int = 1,
        end: State = None,
    ) -> Self:
        """Count the steps in sequences, adding `epsilon` to every count.

        `order` is how many states are remembered. `end` names an absorbing state that closes
        each sequence; `end=False` says that they were merely cut short.
        """
        return cls._of(fitting.fit(sequences, epsilon, order, end))

    @staticmethod
    def orders(
        sequences: Iterable[Iterable[State]], max_order: int = 3, end: State = None
    ) -> list[fitting.OrderScore]:
        """Return AIC and BIC for each order from 0, which remembers nothing, to `max_order`."""
        return fitting.score_orders(sequences, max_order, end)

    @classmethod
    def metropolis(cls, weights: Amounts, proposal: Any) -> Self:
        """Return the Metropolis-Hastings chain whose stationary distribution follows `weights`.

        `proposal` is a chain, or a matrix with its rows in the order of the weights.
        """
        if not isinstance(proposal, Chain):
            proposal = Chain(proposal, weights.keys() if hasattr(weights, "keys") else None)
        wanted = proposal._states.amounts("weights", weights)
        moves = building.metropolis(wanted, proposal._transitions.holding().matrix)
        chain = cls._of(building.Parts(proposal._states, moves))
        if chain._structure.closed.sum() > 1:
            raise NgramError(
                "the proposal cannot carry a walk between all states of positive weight. "
                "Make it connect them, with a step back for each step forward"
            )
        return chain

    @classmethod
    def read(
        cls,
        path: StrPath,
        *,
        counts: bool | None = None,
        decimal: str | None = None,
        case: str | None = None,
        encoding: str | None = None,
    ) -> Self:
        """Read a saved chain, or a CSV or TSV file with a labelled matrix or an edge list."""
        return cls._of(formats.read_chain(path, counts, decimal, case, encoding))

    def save(self, path: StrPath, *, tables: bool = False) -> None:
        """Write .json, which loses nothing, or export to .csv, .tsv, .dot or .cypher.

        `tables` begins the Cypher with the declarations that ladybug needs and Neo4j refuses.
        """
        formats.write_chain(self._parts, path, tables)

    def power(self, steps: int) -> Self:
        """Return the chain that takes `steps` steps at a time."""
        moves = evolution.power(self._transitions, whole_number("steps", steps, 0))
        return self._of(self._parts._replace(transitions=moves, counts=None))

    def __matmul__(self, other: "Chain") -> Self:
        """Return the chain that takes one step of this and then one of the other."""
        if not isinstance(other, Chain):
            return NotImplemented
        if odd := list(set(self.states) ^ set(other.states)):
            raise NgramError(f"both chains need the same states; only one has {listed(odd)}")
        second = other._transitions.reordered(other._states.path(self.states))
        moves = evolution.compose(self._transitions, second)
        return self._of(self._parts._replace(transitions=moves, counts=None))

    # What it is

    @property
    def states(self) -> tuple[State, ...]:
        return self._states.names

    @property
    def order(self) -> int:
        """How many symbols a state remembers."""
        return self._states.order

    @property
    def matrix(self) -> Sparse:
        """A copy of the transition matrix, as a `scipy.sparse.csr_array`."""
        return self._transitions.matrix.copy()

    @property
    def counts(self) -> "Sparse | None":
        """A copy of how often each step was seen, if the chain was made from counts."""
        return None if self._parts.counts is None else self._parts.counts.copy()

    @property
    def initial(self) -> StateValues | None:
        return None if self._parts.initial is None else self._values(self._parts.initial)

    @property
    def classes(self) -> list[list[State]]:
        """The communicating classes: within one, each state can reach each other."""
        return [self._states.pick(members) for members in self._structure.members()]

    @property
    def recurrent(self) -> list[State]:
        """The states that a walk is sure to come back to."""
        return self._where(self._structure.recurrent)

    @property
    def transient(self) -> list[State]:
        return self._where(~self._structure.recurrent)

    @property
    def absorbing(self) -> list[State]:
        """The states that lead only to themselves."""
        classes = self._structure.classes
        alone = np.bincount(classes[: len(self._states)], minlength=classes.max() + 1) == 1
        return self._where(self._structure.recurrent & alone[classes])

    @property
    def terminal(self) -> list[State]:
        """The states with no step out of them, where a walk ends."""
        return self._where(self._transitions.terminal)

    def period(self, state: State = None) -> int:
        """Return the period of a state, or after how many steps all closed classes repeat.

        It is 0 where no walk can return.
        """
        structure = self._structure
        if state is not None:
            return int(structure.periods[structure.classes[self._states.index(state)]])
        return math.lcm(*set(structure.periods[structure.closed].tolist()) or [0])

    # Steps and paths

    def transition(self, source: State, target: State) -> float:
        step = np.array([self._states.index(source), self._states.index(target)])
        return float(self._transitions.at(step[:1], step[1:])[0])

    def interval(
        self, source: State, target: State, confidence: float = 0.95
    ) -> tuple[float, float]:
        """Return the Wilson interval for a transition, from the counts before any smoothing."""
        row = self._counted[[self._states.index(source)]].toarray()[0]
        low, high = fitting.wilson(row[self._states.index(target)], row.sum(), confidence)
        return float(low), float(high)

    def intervals(self, confidence: float = 0.95) -> dict[tuple[State, State], tuple[float, float]]:
        """Return the Wilson interval of each transition that was seen."""
        counts, rows = self._counted, entry_rows(self._counted)
        low, high = fitting.wilson(counts.data, row_sums(counts)[rows], confidence)
        steps = zip(self._states.pick(rows), self._states.pick(counts.indices), strict=True)
        return dict(zip(steps, zip(low.tolist(), high.tolist(), strict=True), strict=True))

    def logprob(self, path: Iterable[State]) -> float:
        """Return the natural log of a path's probability, with the initial term if there is one."""
        with np.errstate(divide="ignore"):
            return float(np.log(self._terms(path)).sum())

    def prob(self, path: Iterable[State]) -> float:
        """Return a path's probability. With no `initial`, its first state is taken as given."""
        return float(self._terms(path).prod())

    def paths(self, start: Start, target: Targets, k: int = 3) -> list[tuple[list[State], float]]:
        """Return the k likeliest paths that repeat no state, each with its chance from `start`."""
        sources = np.flatnonzero(self._amounts(start))
        if len(sources) > 1:
            raise NgramError(f"paths need one start, such as {self.states[sources[0]]!r}")
        found = likeliest_paths(self._transitions, int(sources[0]), self._goal(start, target))
        return [
            (self._states.pick(path), float(self._transitions.at(path[:-1], path[1:]).prod()))
            for path in map(np.array, islice(found, whole_number("k", k, 1, 100_000)))
        ]

    def simulate(self, length: int, start: Start = None, seed: Seed = None) -> list[State]:
        """Return a random walk of `length` states, the start included; fewer if it ends."""
        length = whole_number("length", length, 1, 100_000_000)
        rng = generator(seed)
        return self._states.pick(self._walker.walk(self._chances(start), length, rng))

    # Where it will be

    def distribution(self, start: Start = None, steps: int = 1) -> StateValues:
        """Return where a walk is after `steps` steps. Counts in give expected counts out."""
        steps = whole_number("steps", steps, 0)
        return self._values(evolution.advance(self._transitions, self._amounts(start), steps))

    def stationary(self) -> StateValues:
        """Return the distribution that a step leaves unchanged, if there is exactly one."""
        if (closed := self._closed_classes()) > 1:
            raise NgramError(
                f"the chain has {closed:,} closed classes, each with a stationary distribution. "
                "Ask for stationaries() to get them all, or limit(start) for where one start leads"
            )
        return self._values(self._shares)

    def stationaries(self) -> list[StateValues]:
        """Return the stationary distribution of each closed class."""
        if (closed := self._closed_classes()) * len(self._states) > MAX_ENTRIES:
            raise NgramError(f"{closed:,} distributions are too many; ask for limit(start)")
        classes = self._structure.classes[: len(self._states)]
        numbers = np.flatnonzero(self._structure.closed)
        return [self._values(self._shares * (classes == number)) for number in numbers]

    def limit(self, start: Start = None, average: bool = False) -> StateValues:
        """Return where a walk is in the long run or, with `average`, its share of time there."""
        return self._values(longrun.limit(self._transitions, self._amounts(start), average=average))

    def return_times(self) -> StateValues:
        """Return the expected steps from each state back to itself; `inf` if it is transient."""
        with np.errstate(divide="ignore", over="ignore"):
            return self._values(1 / self._shares)

    def entropy_rate(self, base: float = math.e) -> float:
        """Return the uncertainty of a step in the long run; `base=2` gives bits."""
        unit = math.log(real_number("base", base, 1.01))
        return (
            float(np.asarray(self.stationary()) @ longrun.row_entropies(self._transitions)) / unit
        )

    # What it will reach

    def hit(self, start: Start, target: Targets, within: int | None = None) -> float:
        """Return the chance of being in the target at some step from 0 to `within`, or ever."""
        chances, targets = self._chances(start), self._goal(start, target)
        if within is None:
            return min(1.0, reaching.expectation(chances, self._reaching(targets).chances))
        steps = whole_number("within", within, 0)
        return evolution.hit_within(self._transitions, chances, targets, steps)

    def hits(self, target: Targets) -> StateValues:
        """Return the chance of ever being in the target, from each state."""
        return self._values(self._reaching(self._states.mask(target)).chances)

    def avoid(self, start: Start, target: Targets, steps: int) -> float:
        """Return the chance of being outside the target at every step from 1 to `steps`."""
        chances, steps = self._chances(start), whole_number("steps", steps, 0)
        return evolution.avoid(self._transitions, chances, self._states.mask(target), steps)

    def passage(self, start: Start, target: Targets) -> float:
        """Return the expected steps to the target: 0 if there, `inf` if it may never arrive."""
        chances = self._chances(start)
        return reaching.expectation(chances, self._reaching(self._goal(start, target)).times)

    def passages(self, target: Targets) -> StateValues:
        """Return the expected steps to the target, from each state."""
        return self._values(self._reaching(self._states.mask(target)).times)

    def stay(self, state: State) -> float:
        """Return the expected number of consecutive steps in a state, counting the first."""
        index = self._states.index(state)
        if leaving := self._transitions.leaving(index):
            return 1 / leaving
        return 1.0 if self._transitions.terminal[index] else math.inf

    def visits(self, start: Start = None, until: Targets = None) -> StateValues:
        """Return the expected visits to each state, from step 0 to the arrival in `until`."""
        moves = self._transitions
        if until is not None:
            moves = moves.ending_at(self._goal(start, until))
        return self._values(reaching.visits(moves, self._amounts(start)))

    def removal_effects(self, start: Start, target: Targets, states: Targets = None) -> StateValues:
        """Return the share of the chance of reaching the target that is lost without each state.

        A walk that would enter the missing state is lost. `states` limits which ones are tried.
        """
        reach = self._reaching(self._goal(start, target))
        asked = (
            np.ones(len(self._states), np.bool_) if states is None else self._states.mask(states)
        )
        effects = reach.removal_effects(self._chances(start), asked)
        return StateValues(States(self._where(asked), self.order), effects[asked])

    # Pictures

    def draw(self) -> "Picture":
        """Return the state diagram. It shows in a notebook, and has `save(path)`."""
        from ngram.chain.pictures import diagram

        return diagram(self._states, self._transitions)

    def plot(self, start: Start = None, steps: int = 20) -> "Picture":
        """Return a picture of the distribution at each step from 0 to `steps`."""
        from ngram.chain.pictures import timeline

        return timeline(self._states, self._transitions, self._amounts(start), steps)

    def _repr_svg_(self) -> str | None:
        small = len(self._states) <= 12
        return self.draw()._repr_svg_() if small and find_spec("matplotlib") else None

    def __repr__(self) -> str:
        return f"<Chain over {listed(self.states)}>"

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._transitions)

    @cached_property
    def _shares(self) -> Float64s:
        return longrun.shares(self._transitions, self._structure, self._structure.recurrent)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._transitions)

    @property
    def _counted(self) -> Sparse:
        if self._parts.counts is None:
            raise NgramError("intervals need counts; fit the chain, or read counts or a saved fit")
        return self._parts.counts

    def _goal(self, start: Start, target: Targets) -> Flags:
        """A walk from `initial` has met every symbol of its first state, not only the last."""
        return self._states.mask(target, anywhere=start is None)

    def _reaching(self, targets: Flags) -> reaching.Reaching:
        """Keep the last solution, so that asking from one start after another costs one solve."""
        last = self._last_reaching
        if last is None or not np.array_equal(last.targets, targets):
            self._last_reaching = last = reaching.Reaching(self._transitions, targets)
        return last

    def _closed_classes(self) -> int:
        if self._transitions.terminal.any():
            raise NgramError(
                f"no step out of {listed(self.terminal)} is known, so walks end there and nothing "
                "is stationary. Fit with epsilon > 0, or ask for limit(start) to see where they end"
            )
        return int(self._structure.closed.sum())

    def _terms(self, path: Iterable[State]) -> Float64s:
        steps, initial = self._states.path(path), self._parts.initial
        if steps.min() < 0:
            return np.zeros(1)
        first = 1.0 if initial is None else initial[steps[0]]
        return np.append(first, self._transitions.at(steps[:-1], steps[1:]))

    def _amounts(self, start: Start) -> Float64s:
        if start is not None:
            return self._states.amounts("start", start)
        if self._parts.initial is None:
            raise NgramError(
                f"the chain has no initial distribution; give a start, such as {self.states[0]!r}"
            )
        return self._parts.initial

    def _chances(self, start: Start) -> Float64s:
        amounts = self._amounts(start)
        return np.asarray(amounts / amounts.sum())

    def _values(self, vector: Float64s) -> StateValues:
        return StateValues(self._states, vector)

    def _where(self, nodes: Flags) -> list[State]:
        return self._states.pick(np.flatnonzero(nodes[: len(self._states)]))
