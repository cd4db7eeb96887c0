"""Single steps, paths, and where a walk is after some steps."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from ngram.chain import evolution
from ngram.chain.paths import likeliest_paths
from ngram.chain.questions.base import ChainBase
from ngram.chain.simulation import Simulator
from ngram.chain.states import Start, State, StateValues, Targets
from ngram.errors import NgramError, whole_number
from ngram.runtime.arrays import Float64s
from ngram.runtime.seeds import Seed, generator

if TYPE_CHECKING:
    pass


class StepQuestions(ChainBase):
    def transition(self, source: State, target: State) -> float:
        """Return the chance of one step.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.transition("rain", "sun")
        0.25
        """
        step = np.array([self._states.index(source), self._states.index(target)])
        return float(self._transitions.at(step[:1], step[1:])[0])

    def logprob(self, path: Iterable[State]) -> float:
        """Return the natural log of a path's probability, with the initial term if there is one.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.logprob(["sun"])
        0.0
        """
        with np.errstate(divide="ignore"):
            return float(np.log(self._terms(path)).sum())

    def prob(self, path: Iterable[State]) -> float:
        """Return a path's probability. With no `initial`, its first state is taken as given.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.prob(["sun", "rain", "rain"])
        0.375
        """
        return float(self._terms(path).prod())

    def paths(self, start: Start, target: Targets, k: int = 3) -> list[tuple[list[State], float]]:
        """Return the k likeliest paths that repeat no state, each with its chance from `start`.

        >>> from ngram import Chain
        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.paths("home", "buy")
        [(['home', 'cart', 'buy'], 0.25)]
        """
        sources = np.flatnonzero(self._amounts(start))
        if len(sources) > 1:
            raise NgramError(f"paths need one start, such as {self.states[sources[0]]!r}")
        found = likeliest_paths(self._transitions, int(sources[0]), self._goal(start, target))
        return [
            (self._states.pick(path), float(self._transitions.at(path[:-1], path[1:]).prod()))
            for path in map(np.array, islice(found, whole_number("k", k, 1, 100_000)))
        ]

    def simulate(self, length: int, start: Start = None, seed: Seed = None) -> list[State]:
        """Return a random walk of `length` states, the start included; fewer if it ends.

        >>> from ngram import Chain
        >>> chain = Chain.from_edges([("home", "cart", 1), ("home", "exit", 3), ("cart", "buy", 1)])
        >>> chain.simulate(5, "cart", seed=1)
        ['cart', 'buy']
        """
        length = whole_number("length", length, 1, 100_000_000)
        rng = generator(seed)
        return self._states.pick(self._simulator.walk(self._chances(start), length, rng))

    def distribution(self, start: Start = None, steps: int = 1) -> StateValues:
        """Return where a walk is after `steps` steps. Counts in give expected counts out.

        >>> from ngram import Chain
        >>> chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["sun", "rain"])
        >>> chain.distribution({"sun": 80}, steps=2)
        {'sun': 30, 'rain': 50}
        """
        steps = whole_number("steps", steps, 0)
        return self._values(evolution.advance(self._transitions, self._amounts(start), steps))

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self._transitions)

    def _terms(self, path: Iterable[State]) -> Float64s:
        steps, initial = self._states.path(path), self._parts.initial
        if steps.min() < 0:
            return np.zeros(1)
        first = 1.0 if initial is None else initial[steps[0]]
        return np.append(first, self._transitions.at(steps[:-1], steps[1:]))
