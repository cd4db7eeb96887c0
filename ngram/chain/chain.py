"""The public class. Each method checks its arguments, turns names into positions, calls the
arithmetic in the files beside this one, and puts the names back on the answer.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ngram.chain import building, evolution, fitting, hypotheses, longrun, results, uncertainty
from ngram.chain.fitting import END_QUESTION
from ngram.chain.formats.chains import read_chain
from ngram.chain.formats.columns import ChainOptions, TableSource
from ngram.chain.formats.exports import write_chain
from ngram.chain.results import Description, StateValues, Table, labelled
from ngram.chain.states import Amounts, Sequences, Start, State, States, Targets, listed
from ngram.chain.transitions import MAX_ENTRIES, Arrays, Sparse, Transitions, entry_rows
from ngram.errors import NgramError, option, real_number, whole_number
from ngram.io.files import StrPath
from ngram.runtime.arrays import Flags, Float64s
from ngram.runtime.randomness import Seed, generator

if TYPE_CHECKING:
    from ngram.chain.pictures.picture import Picture

_FROM_TO = "from \\ to"


class Chain:
    """A Markov chain: `matrix[i][j]` is the chance of a step from state i to state j.

    >>> weather = Chain([[0.3, 0.7], [0.4, 0.6]], ["sunny", "cloudy"])
    >>> weather.distribution("sunny", steps=2)
    {'sunny': 0.37, 'cloudy': 0.63}

    A `start` is a state, a mapping from states to amounts, or an array, and defaults to
    `initial`. A `target` is a state or a list of states. A chain never changes once made.
    """

    _last_hitting: longrun.Hitting | None = None

    # Making and saving

    def __init__(
        self,
        matrix: Any,
        states: Iterable[State] | None = None,
        initial: Start | None = None,
        *,
        counts: bool = False,
    ) -> None:
        self._adopt(building.from_matrix(matrix, states, initial, counts))

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[Sequence[Any]],
        states: Iterable[State] | None = None,
        initial: Start | None = None,
        *,
        counts: bool | None = None,
    ) -> Self:
        """Build from (from, to, weight). Weights are counts if all are whole, or if `counts`.

        >>> Chain.from_edges([("home", "cart", 1), ("home", "exit", 3)]).transition("home", "cart")
        0.25
        """
        return cls._of(building.from_edges(edges, states, initial, counts))

    @classmethod
    def fit(
        cls,
        sequences: Sequences,
        epsilon: float = 0.0,
        order: int = 1,
        end: State = None,
        *,
        states: Iterable[State] | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """Count the steps in sequences, adding `epsilon` to every count.

        `order` is how many states are remembered. `end` names an absorbing state that closes
        each sequence; `end=False` says that they were merely cut short. One of the two is needed
        where it makes a difference. `states` gives their order, and may add some that were not
        seen. A sequence counts as often as its weight.

        >>> Chain.fit([["home", "buy"], ["home"]], end="exit", weights=[1, 3]).distribution("home")
        {'buy': 0.25, 'home': 0, 'exit': 0.75}
        """
        return cls._of(fitting.fit(sequences, epsilon, order, end, states, weights))

    @staticmethod
    def orders(
        sequences: Sequences, max_order: int = 3, end: State = None
    ) -> list[hypotheses.OrderScore]:
        """Score each order from 0, which remembers nothing, and test it against the one below.

        >>> [score.p_value < 0.01 for score in Chain.orders([list("ab" * 50)], max_order=2)[1:]]
        [True, False]
        """
        return hypotheses.score_orders(sequences, max_order, end)

    @staticmethod
    def homogeneity(
        groups: Mapping[Any, Sequences], order: int = 1, end: State = None
    ) -> hypotheses.Homogeneity:
        """Test whether the sequences of several groups or periods follow the same transitions.

        >>> groups = {"winter": [list("rrrrs" * 30)], "summer": [list("ssssr" * 30)]}
        >>> Chain.homogeneity(groups).p_value < 0.001
        True
        """
        return hypotheses.homogeneity(groups, order, end)

    @classmethod
    def metropolis(cls, weights: Amounts, proposal: Any) -> Self:
        """Return the Metropolis-Hastings chain whose stationary distribution follows `weights`.

        `proposal` is a chain, or a matrix with its rows in the order of the weights.

        >>> Chain.metropolis({"a": 1, "b": 3}, [[0, 1], [1, 0]]).stationary()
        {'a': 0.25, 'b': 0.75}
        """
        if not isinstance(proposal, Chain):
            proposal = Chain(proposal, weights.keys() if hasattr(weights, "keys") else None)
        return cls._of(building.metropolis(proposal._parts, weights))

    @classmethod
    def read(cls, path: TableSource, **options: Unpack[ChainOptions]) -> Self:
        """Read a saved chain, or a matrix or an edge list from a file or a DataFrame.

        The options settle what a table leaves ambiguous; an error names those that it needs.

        >>> from ngram import example
        >>> Chain.read(example("market.csv"))
        <Chain over 'Bull', 'Bear', 'Stagnant'>
        """
        return cls._of(read_chain(path, options))

    def save(self, path: StrPath, *, tables: bool = False) -> None:
        """Write .json, which loses nothing, or export to .csv, .tsv, .dot or .cypher.

        `tables` begins the Cypher with the declarations that ladybug needs and Neo4j refuses.

        >>> Chain([[0, 1], [1, 0]], ["tick", "tock"]).save("clock.json")
        >>> Chain.read("clock.json")
        <Chain over 'tick', 'tock'>
        """
        write_chain(self._parts, path, tables)

    # Other chains from this one

    def power(self, steps: int) -> Self:
        """Return the chain that takes `steps` steps at a time.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).power(2).transition("sun", "sun")
        0.375
        """
        moves = evolution.power(self._transitions, whole_number("steps", steps, 0))
        return self._of(self._parts._replace(transitions=moves, counts=None))

    __pow__ = power

    def __matmul__(self, other: "Chain") -> Self:
        """Return the chain that takes one step of this and then one of the other."""
        if not isinstance(other, Chain):
            return NotImplemented
        if odd := list(set(self.states) ^ set(other.states)):
            raise NgramError(f"both chains need the same states; only one has {listed(odd)}")
        second = other._transitions.reordered(other._states.path(self.states))
        moves = evolution.compose(self._transitions, second)
        return self._of(self._parts._replace(transitions=moves, counts=None))

    def changed(self, steps: Mapping[tuple[State, State], float]) -> Self:
        """Return the chain with new chances for some steps. The rest of each row is rescaled.

        >>> chain = Chain.from_edges([("cart", "buy", 1), ("cart", "home", 1), ("cart", "exit", 3)])
        >>> chain.changed({("cart", "buy"): 0.6}).distribution("cart")
        {'cart': 0, 'buy': 0.6, 'home': 0.1, 'exit': 0.3}
        """
        return self._of(building.changed(self._parts, steps))

    def without(self, states: Targets) -> Self:
        """Return the chain without some states. What is left of each row is rescaled.

        >>> chain = Chain.from_edges([("A", "A", 6), ("A", "B", 2), ("A", "withdrawn", 2)])
        >>> chain.without("withdrawn").distribution("A")
        {'A': 0.75, 'B': 0.25}
        """
        return self._of(building.without(self._parts, self._states.mask(states, anywhere=True)))

    def merged(self, names: Mapping[State, State], weights: Amounts | None = None) -> Self:
        """Return the chain with states renamed. Those that get one name become one state.

        Their rows are averaged by `weights`, or else by their counts or the time spent in each.

        >>> chain = Chain.from_edges([("AA+", "AA", 6), ("AA", "AA", 3), ("AA", "A", 1)])
        >>> chain.merged({"AA+": "AA"}).distribution("AA")
        {'AA': 0.9, 'A': 0.1}
        """
        return self._of(building.merged(self._parts, names, weights))

    # Its parts and its structure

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
        return None if self._parts.initial is None else self._distribution(self._parts.initial)

    def to_frame(self) -> Any:
        """Return the matrix as a pandas DataFrame, with the states as its index and its columns.

        >>> print(Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).to_frame().loc["rain", "sun"])
        0.25
        """
        if len(self._states) ** 2 > MAX_ENTRIES:
            raise NgramError("a dense table would be too large; use `matrix`, which is sparse")
        return results.frame(_FROM_TO, self.states, self.states, self._transitions.matrix.toarray())

    @property
    def classes(self) -> list[list[State]]:
        """The communicating classes: within one, each state can reach each other."""
        return [self._states.pick(members) for members in self._transitions.structure.members()]

    @property
    def recurrent(self) -> list[State]:
        """The states that a walk is sure to come back to."""
        return self._states.marked(self._transitions.structure.recurrent)

    @property
    def transient(self) -> list[State]:
        return self._states.marked(~self._transitions.structure.recurrent)

    @property
    def absorbing(self) -> list[State]:
        """The states that lead only to themselves."""
        classes = self._transitions.structure.classes
        alone = np.bincount(classes[: len(self._states)], minlength=classes.max() + 1) == 1
        return self._states.marked(self._transitions.structure.recurrent & alone[classes])

    @property
    def terminal(self) -> list[State]:
        """The states with no step out of them, where a walk ends."""
        return self._states.marked(self._transitions.terminal)

    def period(self, state: State = None) -> int:
        """Return the period of a state, or after how many steps all closed classes repeat.

        It is 0 where no walk can return.

        >>> Chain([[0, 1], [1, 0]]).period()
        2
        """
        structure = self._transitions.structure
        if state is not None:
            return int(structure.periods[structure.classes[self._states.index(state)]])
        return math.lcm(*set(structure.periods[structure.closed].tolist()) or [0])

    def describe(self) -> Description:
        """Return a summary that prints on one screen, and is a dict of its facts.

        >>> Chain([[0, 1], [1, 0]]).describe()["period"]
        2
        """
        stops, size = self.absorbing + self.terminal, len(self._states)
        facts = Description(states=size, order=self.order, classes=len(self.classes))
        facts |= {"period": self.period(), "recurrent": len(self.recurrent)}
        facts |= {"transient": len(self.transient), "absorbing": self.absorbing}
        facts["terminal"] = self.terminal
        columns: dict[str, StateValues] = {}
        try:
            if len(self.recurrent) > len(self.absorbing) or not self.transient:
                columns = {"stationary": self.stationary(), "return time": self.return_times()}
                facts["entropy rate"] = self.entropy_rate()
            else:  # every walk comes to a stop, so what matters is where and when
                columns["steps to stop"] = self.passages(stops)
                for stop in stops if 1 < len(stops) <= 3 else ():
                    columns[f"stops in {results.show(stop)}"] = self.hits([stop])
        except NgramError as error:
            facts["note"] = str(error)
        if (initial := self.initial) is not None:
            columns["initial"] = initial
        shown = list(self.states[: results.SHOWN])
        if size > len(shown) and columns:
            shown = [state for state, _ in next(iter(columns.values())).top(len(shown))]
        rows = ({name: each[state] for name, each in columns.items()} for state in shown)
        facts["rows"] = [{"state": s, **next(rows), "stay": self.stay(s)} for s in shown]
        facts.matrix = self._table().grids()[0] if size <= 6 else None
        return facts

    # Steps and paths

    def transition(self, source: State, target: State) -> float:
        """Return the chance of one step.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).transition("rain", "sun")
        0.25
        """
        step = np.array([self._states.index(source), self._states.index(target)])
        return float(self._transitions.at(step[:1], step[1:])[0])

    def logprob(self, path: Iterable[State]) -> float:
        """Return the natural log of a path's probability, with the initial term if there is one.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).logprob(["sun"])
        0.0
        """
        with np.errstate(divide="ignore"):
            return float(np.log(self._path_factors(path)).sum())

    def prob(self, path: Iterable[State]) -> float:
        """Return a path's probability. With no `initial`, its first state is taken as given.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).prob(["sun", "rain", "rain"])
        0.375
        """
        return float(self._path_factors(path).prod())

    def paths(self, start: Start, target: Targets, k: int = 3) -> list[tuple[list[State], float]]:
        """Return the k likeliest paths that repeat no state, each with its chance from `start`.

        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.paths("home", "buy")
        [(['home', 'cart', 'buy'], 0.25)]
        """
        chances, goal = self._route(start, target)
        if len(sources := np.flatnonzero(chances)) > 1:
            raise NgramError(f"paths need one start, such as {self.states[sources[0]]!r}")
        found = evolution.likeliest_paths(self._walks, int(sources[0]), goal)
        return [
            (self._states.pick(path), float(self._transitions.at(path[:-1], path[1:]).prod()))
            for path in map(np.array, islice(found, whole_number("k", k, 1, 100_000)))
        ]

    def simulate(self, length: int, start: Start = None, seed: Seed = None) -> list[State]:
        """Return a random walk of `length` states, the start included; fewer if it ends.

        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.simulate(5, "cart", seed=1)
        ['cart', 'buy']
        """
        length, rng = whole_number("length", length, 1, 100_000_000), generator(seed)
        walk = evolution.walk(self._running_sums, self._chances(start), length, rng)
        return self._states.pick(walk)

    def distribution(self, start: Start = None, steps: int = 1) -> StateValues:
        """Return where a walk is after `steps` steps. Counts in give expected counts out.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).distribution({"sun": 80}, steps=2)
        {'sun': 30, 'rain': 50}
        """
        steps = whole_number("steps", steps, 0)
        moves = self._walks if steps > 1 else self._transitions
        return self._distribution(evolution.advance(moves, self._parts.amounts(start), steps))

    # The long run

    def stationary(self) -> StateValues:
        """Return the distribution that a step leaves unchanged. There must be exactly one.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).stationary()
        {'sun': 0.333333, 'rain': 0.666667}
        """
        if (closed := self._count_closed_classes()) > 1:
            raise NgramError(
                f"the chain has {closed:,} closed classes, each with a stationary distribution. "
                "Ask for `stationaries` to get them all, or `limit` for where one start leads"
            )
        return self._distribution(self._shares)

    def stationaries(self) -> list[StateValues]:
        """Return the stationary distribution of each closed class.

        >>> Chain([[1, 0], [0, 1]]).stationaries()
        [{0: 1, 1: 0}, {0: 0, 1: 1}]
        """
        if (closed := self._count_closed_classes()) * len(self._states) > MAX_ENTRIES:
            raise NgramError(f"{closed:,} distributions are too many; ask for `limit`")
        classes = self._transitions.structure.classes[: len(self._states)]
        numbers = np.flatnonzero(self._transitions.structure.closed)
        wrap = labelled if closed <= results.SHOWN else StateValues  # lighter: not a dict
        return [wrap(self._states, self._shares * (classes == n), "probability") for n in numbers]

    def limit(self, start: Start = None, average: bool = False) -> StateValues:
        """Return where a walk is in the long run or, with `average`, its share of time there.

        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.limit("home")
        {'home': 0, 'cart': 0, 'exit': 0.75, 'buy': 0.25}
        """
        return self._distribution(longrun.limit(self._walks, self._parts.amounts(start), average))

    def return_times(self) -> StateValues:
        """Return the expected steps from each state back to itself; `inf` if it is transient.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).return_times()
        {'sun': 3, 'rain': 1.5}
        """
        with np.errstate(divide="ignore", over="ignore"):
            return labelled(self._states, 1 / self._shares, "steps")

    def entropy_rate(self, base: float = math.e) -> float:
        """Return the uncertainty of a step in the long run; `base=2` gives bits.

        >>> Chain([[0.5, 0.5], [0.5, 0.5]]).entropy_rate(base=2)
        1.0
        """
        nats = np.asarray(self.stationary()) @ longrun.row_entropies(self._transitions)
        return float(nats) / math.log(real_number("base", base, 1.01))

    # Targets and rewards

    def hit(self, start: Start, target: Targets, within: int | None = None) -> float:
        """Return the chance of being in the target at some step from 0 to `within`, or ever.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).hit("sun", "rain", within=2)
        0.75
        """
        chances, targets = self._route(start, target)
        if within is None:
            return min(1.0, longrun.expectation(chances, self._hitting(targets).chances))
        moves, steps = self._walks.ending_at(targets), whole_number("within", within, 0)
        return min(1.0, float(evolution.advance(moves, chances, steps)[targets].sum()))

    def arrivals(self, start: Start, target: Targets, steps: int) -> Float64s:
        """Return the chance of first being in the target at each step from 0 to `steps`.

        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.arrivals("sun", "rain", steps=3).tolist()
        [0.0, 0.5, 0.25, 0.125]
        """
        chances, targets = self._route(start, target)
        return evolution.arrivals(self._walks, chances, targets, whole_number("steps", steps, 0))

    def hits(self, target: Targets) -> StateValues:
        """Return the chance of ever being in the target, from each state.

        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.hits("buy")
        {'home': 0.25, 'cart': 1, 'exit': 0, 'buy': 1}
        """
        chances = self._hitting(self._states.mask(target)).chances
        return labelled(self._states, chances, "probability")

    def avoid(self, start: Start, target: Targets, steps: int) -> float:
        """Return the chance of being outside the target at every step from 1 to `steps`.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).avoid("sun", "rain", steps=3)
        0.125
        """
        chances, steps = self._chances(start), whole_number("steps", steps, 0)
        return evolution.avoid(self._walks, chances, self._states.mask(target), steps)

    def passage(self, start: Start, target: Targets) -> float:
        """Return the expected steps to the target: 0 if there, `inf` if it may never arrive.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).passage("rain", "sun")
        4.0
        """
        chances, targets = self._route(start, target)
        return longrun.expectation(chances, self._hitting(targets).times)

    def passages(self, target: Targets) -> StateValues:
        """Return the expected steps to the target, from each state.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).passages("sun")
        {'sun': 0, 'rain': 4}
        """
        return labelled(self._states, self._hitting(self._states.mask(target)).times, "steps")

    def stay(self, state: State) -> float:
        """Return the expected number of consecutive steps in a state, counting the first.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).stay("rain")
        4.0
        """
        index = self._states.index(state)
        # A sum, as 1 - P[i, i] would lose a small chance of leaving.
        if leaving := float(np.delete(self._transitions.row(index), index).sum()):
            return 1 / leaving
        return 1.0 if self._transitions.terminal[index] else math.inf

    def visits(self, start: Start = None, until: Targets = None) -> StateValues:
        """Return the expected visits to each state, from step 0 to the arrival in `until`.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).visits("rain", until="sun")
        {'sun': 1, 'rain': 4}
        """
        moves = self._walks
        if until is not None:
            moves = moves.ending_at(self._route(start, until)[1])
        return labelled(self._states, longrun.visits(moves, self._parts.amounts(start)), "visits")

    def removal_effects(self, start: Start, target: Targets, states: Targets = None) -> StateValues:
        """Return the share of the chance of reaching the target that is lost without each state.

        A walk that would enter the missing state is lost. `states` limits which ones are tried.

        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.removal_effects("home", "buy", ["cart", "exit"])
        {'cart': 1, 'exit': 0}
        """
        chances, targets = self._route(start, target)
        asked = np.ones(len(self.states), np.bool_) if states is None else self._states.mask(states)
        effects = self._hitting(targets).removal_effects(chances, asked)
        return labelled(self._states.subset(asked), effects[asked], "effect")

    def reward(
        self,
        rewards: Amounts,
        start: Start = None,
        steps: int | None = None,
        discount: float = 1.0,
        *,
        rate: float | None = None,
    ) -> float:
        """Return the expected sum of what each state pays, at steps 0 to `steps` or for ever.

        The pay at step t is multiplied by `discount ** t`, or divided by `(1 + rate) ** t`.

        >>> chain = Chain([[0.75, 0.25], [0, 1]], ["active", "lapsed"])
        >>> chain.reward({"active": 10}, "active"), chain.reward({"active": 10}, "active", steps=1)
        (40.0, 17.5)
        """
        pay, factor = self._states.payoffs(rewards), longrun.discount_factor(discount, rate)
        return longrun.reward(self._walks, self._parts.amounts(start), pay, steps, factor)

    # Whole tables

    def fundamental(self) -> Table:
        """Return the expected visits to each transient state from each: (I - Q)^-1.

        An irreducible chain has no transient states, and gets Kemeny and Snell's (I - P + W)^-1.

        >>> Chain([[0.5, 0.25, 0.25], [0, 0.5, 0.5], [0, 0, 1]], list("abz")).fundamental()
        from \\ to  a  b
        a          2  1
        b          0  2
        """
        self._check_cells(len(self._states), "visits")
        if self._walks.structure.closed.tolist() == [True]:
            z = np.linalg.inv(np.eye(len(self._states)) - self._walks.matrix + self._shares)
            return Table(_FROM_TO, self._states, self._states, np.asarray(z, np.float64))
        passing, visits, _ = longrun.absorption(self._walks)
        return Table(_FROM_TO, self._states.subset(passing), self._states.subset(passing), visits)

    def absorption(self) -> Table:
        """Return the chance, from each transient state, of being absorbed in each other state.

        >>> Chain.from_edges([("cart", "buy", 1), ("cart", "exit", 3)]).absorption()
        from \\ to  buy   exit
        cart       0.25  0.75
        """
        self._check_cells(len(self._states), "hits")
        passing, _, chances = longrun.absorption(self._walks)
        return Table(_FROM_TO, self._states.subset(passing), self._states.subset(~passing), chances)

    def passage_times(self) -> Table:
        """Return the expected steps from each state to each, as `passage` gives them.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).passage_times()
        from \\ to  sun  rain
        sun        0    2
        rain       4    0
        """
        self._check_cells(len(self._states), "passages")
        return Table(_FROM_TO, self._states, self._states, longrun.passage_times(self._walks))

    def trace(self, start: Start = None, steps: int = 20) -> Table:
        """Return the distribution at each step from 0 to `steps`. Counts in give counts out.

        >>> Chain([[0.9, 0.1], [0, 1]], ["alive", "dead"]).trace({"alive": 1000}, 2)
        step  alive  dead
        0     1000   0
        1     900    100
        2     810    190
        """
        rows = 1 + whole_number("steps", steps, 0)
        self._check_cells(rows, "distribution")
        history = list(islice(evolution.history(self._walks, self._parts.amounts(start)), rows))
        return Table("step", States(range(rows)), self._states, np.array(history))

    # How sure the answers are

    def interval(
        self, source: State, target: State, confidence: float = 0.95
    ) -> tuple[float, float]:
        """Return the Wilson interval for a transition, from the counts before any smoothing.

        >>> Chain.fit([["a", "a", "b", "a", "a", "a"]]).interval("a", "b")  # doctest: +ELLIPSIS
        (0.045..., 0.699...)
        """
        step = np.array([[self._states.index(source)], [self._states.index(target)]])
        low, high = uncertainty.proportions(self._parts, step[0], step[1], confidence)
        return float(low[0]), float(high[0])

    def intervals(self, confidence: float = 0.95) -> dict[tuple[State, State], tuple[float, float]]:
        """Return the Wilson interval of each transition that was seen.

        >>> Chain.fit([["a", "a", "b", "a", "a", "a"]]).intervals()["a", "b"]  # doctest: +ELLIPSIS
        (0.045..., 0.699...)
        """
        counts = self._parts.required_counts()
        rows = entry_rows(counts)
        low, high = uncertainty.proportions(self._parts, rows, counts.indices, confidence)
        steps = zip(self._states.pick(rows), self._states.pick(counts.indices), strict=True)
        return dict(zip(steps, zip(low.tolist(), high.tolist(), strict=True), strict=True))

    def uncertainty(
        self,
        question: Callable[[Self], Any],
        confidence: float = 0.95,
        seed: Seed = None,
        draws: int = 1000,
    ) -> tuple[Any, Any]:
        """Return (low, high) for any answer, from `draws` chains resampled from the counts.

        The question returns a number, an array, a table or a mapping. So does each bound.

        >>> chain = Chain.from_edges([("up", "up", 90), ("up", "down", 10), ("down", "up", 10)])
        >>> low, high = chain.uncertainty(lambda c: c.passage("up", "down"), seed=1)
        >>> 5 < low < 10 < high < 25
        True
        """
        if not callable(question):
            raise NgramError("the question must be a function, such as lambda c: c.stationary()")
        sampling = confidence, seed, draws
        return uncertainty.bounds(self._parts, lambda parts: question(self._of(parts)), *sampling)

    # Pictures, which need the `plot` extra, and printing

    def draw(
        self,
        *,
        title: str | None = None,
        percent: bool = False,
        threshold: float | None = None,
        start: Start = None,
    ) -> "Picture":
        """Return the state diagram, without the arrows whose chance is below `threshold`.

        The default threshold keeps it legible. `start`, or else `initial`, is marked.

        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> "75%" in chain.draw(title="Weather", percent=True)._repr_svg_()
        True
        """
        from ngram.chain.pictures.diagram import diagram

        begins = self._parts.initial if start is None else self._chances(start)
        return diagram(self._parts, begins, title, percent, threshold)

    def heatmap(self, *, title: str | None = None, percent: bool = False) -> "Picture":
        """Return the matrix as a labelled grid of shades.

        >>> Chain([[0.5, 0.5], [0.25, 0.75]]).heatmap().figure.axes[0].get_ylabel()
        'From'
        """
        from ngram.chain.pictures.picture import heatmap

        return heatmap(self._parts, title, percent)

    def plot(
        self,
        start: Start = None,
        steps: int = 20,
        *,
        title: str | None = None,
        interval: bool | None = None,
        confidence: float = 0.95,
        seed: Seed = 0,
    ) -> "Picture":
        """Return a picture of the distribution at each step from 0 to `steps`.

        `interval` shades each line's uncertainty. A small chain with counts has that by default.

        >>> len(Chain([[0.5, 0.5], [0.25, 0.75]]).plot(0).figure.axes[0].lines)
        2
        """
        from ngram.chain.pictures.picture import timeline

        parts = self._parts._replace(transitions=self._walks)
        return timeline(parts, start, steps, title, interval, confidence, seed)

    def _repr_svg_(self) -> str | None:
        small = len(self._states) <= results.SHOWN
        return self.draw()._repr_svg_() if small and find_spec("matplotlib") else None

    def _repr_html_(self) -> str | None:
        if len(self._states) > results.SHOWN:
            return None
        diagram = self._repr_svg_()
        return self._table()._repr_html_() + (diagram[diagram.index("<svg") :] if diagram else "")

    def __str__(self) -> str:
        return str(self._table()) if len(self._states) <= results.SHOWN else repr(self)

    def __repr__(self) -> str:
        return f"<Chain over {listed(self.states)}>"

    # Cached results, checks, and conversions between names and positions

    def _adopt(self, parts: building.Parts) -> Self:
        self._parts, self._states, self._transitions = parts, parts.states, parts.transitions
        return self

    @classmethod
    def _of(cls, parts: building.Parts) -> Self:
        return cls.__new__(cls)._adopt(parts)

    @cached_property
    def _shares(self) -> Float64s:
        return longrun.shares(self._transitions, self._transitions.structure.recurrent)

    @cached_property
    def _running_sums(self) -> Arrays:
        return evolution.running_sums(self._transitions)

    @property
    def _walks(self) -> Transitions:
        """The transitions, for a question whose answer depends on whether walks end."""
        if self._parts.may_have_ended:
            raise NgramError(f"with epsilon, this depends on how sequences ended. {END_QUESTION}")
        return self._transitions

    def _path_factors(self, path: Iterable[State]) -> Float64s:
        steps, initial = self._states.path(path), self._parts.initial
        if steps.min() < 0:
            return np.zeros(1)
        first = 1.0 if initial is None else initial[steps[0]]
        return np.append(first, self._transitions.at(steps[:-1], steps[1:]))

    def _hitting(self, targets: Flags) -> longrun.Hitting:
        """Cache the last solution, so that many starts with one target cost only one solve."""
        last = self._last_hitting
        if last is None or not np.array_equal(last.targets, targets):
            self._last_hitting = last = longrun.Hitting(self._walks, targets)
        return last

    def _route(self, start: Start, target: Targets) -> tuple[Float64s, Flags]:
        """Return the chances at step 0, and mark the targets.

        From `initial`, every symbol of the first tuple counts as reached.
        """
        return self._chances(start), self._states.mask(target, anywhere=start is None)

    def _chances(self, start: Start) -> Float64s:
        amounts = self._parts.amounts(start)
        return np.asarray(amounts / amounts.sum())

    def _distribution(self, vector: Float64s) -> StateValues:
        name = "probability" if math.isclose(vector.sum(), 1) else "count"
        return labelled(self._states, vector, name)

    def _table(self) -> Table:
        self._check_cells(len(self._states), "transition")
        return Table(_FROM_TO, self._states, self._states, self._transitions.matrix.toarray())

    def _check_cells(self, rows: int, instead: str) -> None:
        if rows * len(self._states) > results.MAX_CELLS:
            raise NgramError(
                f"a table holds up to {results.MAX_CELLS:,} numbers, not {rows:,} rows of "
                f"{len(self._states):,}; ask for `{instead}`, which gives a part of it"
            )

    def _count_closed_classes(self) -> int:
        if terminal := self.terminal:
            raise NgramError(
                f"no step out of {listed(terminal)} is known, so walks end there and nothing is "
                f"stationary. Fit with {option('epsilon', 0.1)}, or ask for `limit` to see "
                "where they end"
            )
        return int(self._transitions.structure.closed.sum())
