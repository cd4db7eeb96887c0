"""The one form that every smoother produces and every query reads."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ngram.arrays import Float32s, Float64s
from ngram.counting.trie import Trie


class Tables(NamedTuple):
    """log P(w | h) is logprobs[hw] if hw is an entry, else backoffs[h] + log P(w | links[h])."""

    trie: Trie
    logprobs: Float32s
    backoffs: Float32s


class Discounts(NamedTuple):
    """What Kneser-Ney takes from the counts of one order."""

    one: float
    two: float
    more: float
    estimated: bool
    """False where the text was too small or too repetitive, and fixed values stand in."""

    def table(self) -> Float64s:
        """The discount of each count from 0 up. Higher counts take the last."""
        return np.array([0, self.one, self.two, self.more])


@dataclass(frozen=True)
class Smoothing:
    """A smoothing method, and the values it ended up using."""

    name: str
    epsilon: float | None = None
    discounts: tuple[Discounts, ...] = ()
    pruned: bool = False

    @property
    def normalised(self) -> bool:
        """Whether the scores are probabilities."""
        return self.name != "stupid-backoff"

    def __str__(self) -> str:
        return self.name if not self.epsilon else f"{self.name}, epsilon {self.epsilon:.4g}"
