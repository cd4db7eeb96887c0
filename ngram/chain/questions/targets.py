"""Whether a walk reaches a target, when, and by way of which states."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ngram.chain import evolution, reaching
from ngram.chain.questions.base import ChainBase
from ngram.chain.states import Start, State, States, StateValues, Targets
from ngram.errors import whole_number
from ngram.runtime.arrays import Flags, Float64s

if TYPE_CHECKING:
    pass


class TargetQuestions(ChainBase):
    _last_reaching: reaching.Reaching | None = None

    def hit(self, start: Start, target: Targets, within: int | None = None) -> float:
        """Return the chance of being in the target at some step from 0 to `within`, or ever.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.hit("sun", "rain", within=2)
        0.75
        """
        chances, targets = self._chances(start), self._goal(start, target)
        if within is None:
            return min(1.0, reaching.expectation(chances, self._reaching(targets).chances))
        steps = whole_number("within", within, 0)
        return evolution.hit_within(self._transitions, chances, targets, steps)

    def arrivals(self, start: Start, target: Targets, steps: int) -> Float64s:
        """Return the chance of first being in the target at each step from 0 to `steps`.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.arrivals("sun", "rain", steps=3).tolist()
        [0.0, 0.5, 0.25, 0.125]
        """
        chances, steps = self._chances(start), whole_number("steps", steps, 0)
        return evolution.arrivals(self._transitions, chances, self._goal(start, target), steps)

    def hits(self, target: Targets) -> StateValues:
        """Return the chance of ever being in the target, from each state.

        >>> from ngram import Chain
        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.hits("buy")
        {'home': 0.25, 'cart': 1, 'exit': 0, 'buy': 1}
        """
        return self._values(self._reaching(self._states.mask(target)).chances)

    def avoid(self, start: Start, target: Targets, steps: int) -> float:
        """Return the chance of being outside the target at every step from 1 to `steps`.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.avoid("sun", "rain", steps=3)
        0.125
        """
        chances, steps = self._chances(start), whole_number("steps", steps, 0)
        return evolution.avoid(self._transitions, chances, self._states.mask(target), steps)

    def passage(self, start: Start, target: Targets) -> float:
        """Return the expected steps to the target: 0 if there, `inf` if it may never arrive.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.passage("rain", "sun")
        4.0
        """
        chances = self._chances(start)
        return reaching.expectation(chances, self._reaching(self._goal(start, target)).times)

    def passages(self, target: Targets) -> StateValues:
        """Return the expected steps to the target, from each state.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.passages("sun")
        {'sun': 0, 'rain': 4}
        """
        return self._values(self._reaching(self._states.mask(target)).times)

    def stay(self, state: State) -> float:
        """Return the expected number of consecutive steps in a state, counting the first.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.stay("rain")
        4.0
        """
        index = self._states.index(state)
        if leaving := self._transitions.leaving(index):
            return 1 / leaving
        return 1.0 if self._transitions.terminal[index] else math.inf

    def visits(self, start: Start = None, until: Targets = None) -> StateValues:
        """Return the expected visits to each state, from step 0 to the arrival in `until`.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.visits("rain", until="sun")
        {'sun': 1, 'rain': 4}
        """
        moves = self._transitions
        if until is not None:
            moves = moves.ending_at(self._goal(start, until))
        return self._values(reaching.visits(moves, self._amounts(start)))

    def removal_effects(self, start: Start, target: Targets, states: Targets = None) -> StateValues:
        """Return the share of the chance of reaching the target that is lost without each state.

        A walk that would enter the missing state is lost. `states` limits which ones are tried.

        >>> from ngram import Chain
        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.removal_effects("home", "buy", ["cart", "exit"])
        {'cart': 1, 'exit': 0}
        """
        reach = self._reaching(self._goal(start, target))
        asked = (
            np.ones(len(self._states), np.bool_) if states is None else self._states.mask(states)
        )
        effects = reach.removal_effects(self._chances(start), asked)
        return StateValues(States(self._where(asked), self.order), effects[asked])

    def _reaching(self, targets: Flags) -> reaching.Reaching:
        """Keep the last solution, so that asking from one start after another costs one solve."""
        last = self._last_reaching
        if last is None or not np.array_equal(last.targets, targets):
            self._last_reaching = last = reaching.Reaching(self._transitions, targets)
        return last
