"""What a chain settles into."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ngram.chain import longrun
from ngram.chain.arrays import MAX_ENTRIES
from ngram.chain.questions.base import ChainBase
from ngram.chain.states import Start, StateValues, listed
from ngram.errors import NgramError, option, real_number
from ngram.runtime.arrays import Float64s

if TYPE_CHECKING:
    pass


class LongRunQuestions(ChainBase):
    def stationary(self) -> StateValues:
        """Return the distribution that a step leaves unchanged, if there is exactly one.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.stationary()
        {'sun': 0.333333, 'rain': 0.666667}
        """
        if (closed := self._closed_classes()) > 1:
            raise NgramError(
                f"the chain has {closed:,} closed classes, each with a stationary distribution. "
                "Ask for `stationaries` to get them all, or `limit` for where one start leads"
            )
        return self._values(self._shares)

    def stationaries(self) -> list[StateValues]:
        """Return the stationary distribution of each closed class.

        >>> from ngram import Chain
        >>> chain = Chain([[1, 0], [0, 1]])
        >>> chain.stationaries()
        [{0: 1, 1: 0}, {0: 0, 1: 1}]
        """
        if (closed := self._closed_classes()) * len(self._states) > MAX_ENTRIES:
            raise NgramError(f"{closed:,} distributions are too many; ask for `limit`")
        classes = self._structure.classes[: len(self._states)]
        numbers = np.flatnonzero(self._structure.closed)
        return [self._values(self._shares * (classes == number)) for number in numbers]

    def limit(self, start: Start = None, average: bool = False) -> StateValues:
        """Return where a walk is in the long run or, with `average`, its share of time there.

        >>> from ngram import Chain
        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.limit("home")
        {'home': 0, 'cart': 0, 'exit': 0.75, 'buy': 0.25}
        """
        return self._values(longrun.limit(self._transitions, self._amounts(start), average=average))

    def return_times(self) -> StateValues:
        """Return the expected steps from each state back to itself; `inf` if it is transient.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.return_times()
        {'sun': 3, 'rain': 1.5}
        """
        with np.errstate(divide="ignore", over="ignore"):
            return self._values(1 / self._shares)

    def entropy_rate(self, base: float = math.e) -> float:
        """Return the uncertainty of a step in the long run; `base=2` gives bits.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.5, 0.5]])
        >>> chain.entropy_rate(base=2)
        1.0
        """
        unit = math.log(real_number("base", base, 1.01))
        return (
            float(np.asarray(self.stationary()) @ longrun.row_entropies(self._transitions)) / unit
        )

    @cached_property
    def _shares(self) -> Float64s:
        return longrun.shares(self._transitions, self._structure, self._structure.recurrent)

    def _closed_classes(self) -> int:
        if self._transitions.terminal.any():
            terminal = self._where(self._transitions.terminal)
            raise NgramError(
                f"no step out of {listed(terminal)} is known, so walks end there and nothing is "
                f"stationary. Fit with {option('epsilon', 0.1)}, or ask for `limit` to see "
                "where they end"
            )
        return int(self._structure.closed.sum())
