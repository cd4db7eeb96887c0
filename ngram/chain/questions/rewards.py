"""What a walk earns or costs."""

import math

import numpy as np

from ngram.chain import evolution, longrun, reaching
from ngram.chain.questions.base import ChainBase
from ngram.chain.states import Amounts, Start
from ngram.errors import NgramError, option, real_number, whole_number
from ngram.runtime.arrays import Float64s


class RewardQuestions(ChainBase):
    def reward(
        self, rewards: Amounts, start: Start = None, steps: int | None = None, discount: float = 1.0
    ) -> float:
        """Return the expected sum of what each state pays, at steps 0 to `steps` or for ever.

        The pay at step t is multiplied by `discount ** t`. A state that is not named pays 0.

        >>> from ngram import Chain
        >>> chain = Chain([[0.75, 0.25], [0, 1]], ["active", "lapsed"])
        >>> chain.reward({"active": 10}, "active"), chain.reward({"active": 10}, "active", steps=1)
        (40.0, 17.5)
        """
        pay, amounts = self._states.payoffs(rewards), self._amounts(start)
        discount = real_number("discount", discount, 0, 1)
        if steps is not None:
            steps = whole_number("steps", steps, 0, 10**300)
            visits = evolution.visits_within(self._transitions, amounts, steps, discount)
        elif discount < 1:
            visits = reaching.discounted_visits(self._transitions, amounts, discount)
        else:
            visits = reaching.visits(self._transitions, amounts)
        endless = np.where(np.isinf(visits), pay, 0.0)
        if endless.any():
            return math.copysign(math.inf, self._drift(endless, amounts))
        return float(visits[pay != 0] @ pay[pay != 0])

    def _drift(self, pay: Float64s, amounts: Float64s) -> float:
        """Return a number with the sign of the long-run pay a step."""
        if pay.min() >= 0 or pay.max() <= 0:
            return float(pay.sum())
        shares = longrun.limit(self._transitions, amounts, average=True)
        if abs(shares @ pay) <= 1e-9 * (shares @ np.abs(pay)):
            raise NgramError(
                "gains and losses go on for ever and cancel on average, so there is no total; "
                f"give {option('steps')} or {option('discount')}"
            )
        return float(shares @ pay)
