"""The public class: making and saving a chain. `questions` has the rest of its methods."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from ngram.chain import building, evolution, fitting, hypotheses
from ngram.chain.formats.chains import read_chain, write_chain
from ngram.chain.formats.reading import Reading
from ngram.chain.formats.sources import TableSource, open_source, source_name
from ngram.chain.questions.classes import ClassQuestions
from ngram.chain.questions.confidence import ConfidenceQuestions
from ngram.chain.questions.drawing import PictureQuestions
from ngram.chain.questions.long_run import LongRunQuestions
from ngram.chain.questions.rewards import RewardQuestions
from ngram.chain.questions.steps import StepQuestions
from ngram.chain.questions.targets import TargetQuestions
from ngram.chain.states import Amounts, Start, State, listed
from ngram.errors import NgramError, whole_number
from ngram.io.files import StrPath


class Chain(
    ClassQuestions,
    StepQuestions,
    LongRunQuestions,
    TargetQuestions,
    RewardQuestions,
    PictureQuestions,
    ConfidenceQuestions,
):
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
        sequences: Iterable[Iterable[State]],
        epsilon: float = 0.0,
        order: int = 1,
        end: State = None,
        *,
        states: Iterable[State] | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """Count the steps in sequences, adding `epsilon` to every count.

        `order` is how many states are remembered. `end` names an absorbing state that closes
        each sequence; `end=False` says that they were merely cut short. `states` gives their
        order, and may add some that were not seen. A sequence counts as often as its weight.

        >>> Chain.fit([["a", "b"], ["a", "a"]], states=["b", "a"], weights=[3, 1]).distribution("a")
        {'b': 0.75, 'a': 0.25}
        """
        return cls._of(fitting.fit(sequences, epsilon, order, end, states, weights))

    @staticmethod
    def orders(
        sequences: Iterable[Iterable[State]], max_order: int = 3, end: State = None
    ) -> list[hypotheses.OrderScore]:
        """Score each order from 0, which remembers nothing, and test it against the one below.

        >>> [score.p_value < 0.01 for score in Chain.orders([list("ab" * 50)], max_order=2)[1:]]
        [True, False]
        """
        return hypotheses.score_orders(sequences, max_order, end)

    @staticmethod
    def homogeneity(
        groups: Mapping[Any, Iterable[Iterable[State]]], order: int = 1, end: State = None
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
        path: TableSource,
        *,
        counts: bool | None = None,
        columns: str | None = None,
        rows: str | None = None,
        missing: str | None = None,
        decimal: str | None = None,
        case: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> Self:
        """Read a saved chain, or a matrix or an edge list from a file or a DataFrame.

        The options settle what a table leaves ambiguous; an error names those that it needs.

        >>> from ngram import example
        >>> Chain.read(example("market.csv"))
        <Chain over 'Bull', 'Bear', 'Stagnant'>
        """
        reading = Reading(
            source_name(path),
            counts=counts,
            columns=columns,
            rows=rows,
            missing=missing,
            decimal=decimal,
            case=case,
        )
        return cls._of(read_chain(open_source(path, encoding, sheet), reading))

    def save(self, path: StrPath, *, tables: bool = False) -> None:
        """Write .json, which loses nothing, or export to .csv, .tsv, .dot or .cypher.

        `tables` begins the Cypher with the declarations that ladybug needs and Neo4j refuses.

        >>> Chain([[0, 1], [1, 0]], ["tick", "tock"]).save("clock.json")
        >>> Chain.read("clock.json")
        <Chain over 'tick', 'tock'>
        """
        write_chain(self._parts, path, tables)

    def power(self, steps: int) -> Self:
        """Return the chain that takes `steps` steps at a time.

        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.power(2).transition("sun", "sun")
        0.375
        """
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

    def __repr__(self) -> str:
        return f"<Chain over {listed(self.states)}>"
