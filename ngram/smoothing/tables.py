"""The one form that every smoother produces and every query reads."""

from dataclasses import dataclass
from typing import NamedTuple

from ngram.arrays import Float32s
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


@dataclass(frozen=True)
class Smoothing:
    """A smoothing method, and the values it ended up using."""

    name: str
    epsilon: float | None = None
    discounts: tuple[Discounts, ...] = ()

    def __str__(self) -> str:
        return self.name if not self.epsilon else f"{self.name}, epsilon {self.epsilon:.4g}"
