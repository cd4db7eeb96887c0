"""Which states lead to which, whatever the probabilities."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ngram.chain.questions.base import ChainBase
from ngram.chain.states import State

if TYPE_CHECKING:
    pass


class ClassQuestions(ChainBase):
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

        >>> from ngram import Chain
        >>> chain = Chain([[0, 1], [1, 0]])
        >>> chain.period()
        2
        """
        structure = self._structure
        if state is not None:
            return int(structure.periods[structure.classes[self._states.index(state)]])
        return math.lcm(*set(structure.periods[structure.closed].tolist()) or [0])
