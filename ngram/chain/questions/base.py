"""What every question needs: the chain's parts, and names turned into positions."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ngram.chain import building
from ngram.chain.arrays import MAX_ENTRIES, Sparse
from ngram.chain.states import Start, State, StateValues, Targets
from ngram.chain.structure import Structure
from ngram.errors import NgramError, option, optional_module
from ngram.runtime.arrays import Flags, Float64s

if TYPE_CHECKING:
    pass


class ChainBase:
    def _adopt(self, parts: building.Parts) -> Self:
        self._parts, self._states, self._transitions = parts, parts.states, parts.transitions
        return self

    @classmethod
    def _of(cls, parts: building.Parts) -> Self:
        return cls.__new__(cls)._adopt(parts)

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

    def to_frame(self) -> Any:
        """Return the matrix as a pandas DataFrame, with the states as its index and its columns.

        >>> from ngram import Chain
        >>> print(Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"]).to_frame().loc["rain", "sun"])
        0.25
        """
        if len(self._states) ** 2 > MAX_ENTRIES:
            raise NgramError(
                f"{len(self._states):,} states are too many for a dense table; "
                "use `matrix`, which is sparse, or save an edge list as .csv"
            )
        pandas = optional_module("pandas", "pandas")
        names = pandas.Index(list(self.states), tupleize_cols=False)
        return pandas.DataFrame(
            self._transitions.matrix.toarray(), names.rename("from"), names.rename("to")
        )

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._transitions)

    def _goal(self, start: Start, target: Targets) -> Flags:
        """A walk from `initial` has met every symbol of its first state, not only the last."""
        return self._states.mask(target, anywhere=start is None)

    def _amounts(self, start: Start) -> Float64s:
        if start is not None:
            return self._states.amounts("start", start)
        if self._parts.initial is None:
            raise NgramError(
                "the chain has no initial distribution; give a start, such as "
                + option("start", self.states[0])
            )
        return self._parts.initial

    def _chances(self, start: Start) -> Float64s:
        amounts = self._amounts(start)
        return np.asarray(amounts / amounts.sum())

    def _values(self, vector: Float64s) -> StateValues:
        return StateValues(self._states, vector)

    def _where(self, nodes: Flags) -> list[State]:
        return self._states.pick(np.flatnonzero(nodes[: len(self._states)]))
