"""Back-off tables, which every smoother makes and every query reads, and how they were made."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Integers
from ngram.runtime.workspace import chunks, in_blocks, release_pages
from ngram.store.trie import AnyTrie, Column, Trie

# Stands for the smoothing of a model that came from an ARPA file.
IMPORTED = "imported"
INTERPOLATED = "interpolated"
# The smoothing of a model whose counts came from a list, and need not add up as a text's do.
CUT_OFF = "cut-off"
MIXTURE = "mixture"
STUPID_BACKOFF = "stupid-backoff"
# The counts at which tuning sets a discount. Those between lie on straight lines.
KNOTS = (1, 2, 3, 4, 8, 16, 32, 64, 128)


class AnyTables(ABC):
    """log P(w | h) is logprobs[hw] if hw is an entry, else backoffs[h] + log P(w | links[h]).

    Queries take either layout: `Tables` below, or the `PackedTables` of a compact model.
    """

    __slots__ = ()

    @property
    def kind(self) -> str:
        """How the n-grams are stored, in words for a user, if that is not the usual way."""
        return ""

    @property
    def sizes(self) -> list[int]:
        return self.trie.sizes

    @property
    @abstractmethod
    def trie(self) -> AnyTrie: ...

    @property
    @abstractmethod
    def logprobs(self) -> Column: ...

    @property
    @abstractmethod
    def backoffs(self) -> Column: ...

    @abstractmethod
    def up_to(self, k: int) -> "AnyTables":
        """The tables of order k, which share these ones' memory."""

    def logprobs_of(self, entries: slice | Integers) -> Float32s:
        return self.logprobs[entries]

    def backoffs_of(self, rows: slice | Integers) -> Float32s:
        return self.backoffs[rows]

    def ceiling(self) -> float:
        """No log-probability is higher than this, however far it backs off."""
        levels = map(self.trie.level, range(self.trie.order))
        backoffs = sum(_peak(self.backoffs, level) for level in levels)
        return backoffs + _peak(self.logprobs, slice(0, self.trie.size))


def _peak(values: Column, items: slice) -> float:
    """The highest value, or 0 if that is more. A NaN among them gives NaN."""
    peaks = [block.max() for part in chunks(items) for block in in_blocks(values[part])]
    return float(np.max(peaks, initial=0))


class _Arrays(NamedTuple):
    trie: Trie
    logprobs: Float32s
    backoffs: Float32s


class Tables(_Arrays, AnyTables):
    __slots__ = ()

    def up_to(self, k: int) -> "Tables":
        trie = self.trie.up_to(k)
        return Tables(trie, self.logprobs[: trie.size], self.backoffs[: trie.row_count])

    def release_pages(self) -> None:
        """Give back the memory that reading took, if the arrays are in scratch files."""
        self.trie.release_pages()
        release_pages(self.logprobs)
        release_pages(self.backoffs)


class Discounts(NamedTuple):
    """What Kneser-Ney takes from the counts of one order."""

    one: float
    two: float
    more: float
    estimated: bool
    """False where the text was too small or too repetitive, and fixed values stand in."""
    higher: tuple[float, ...] = ()
    """After tuning, `more` is for count 3 alone, and these are for the rest of `KNOTS`."""
    slopes: tuple[float, ...] = ()
    """After tuning, how the discounts of count 1 and of higher counts grow with a word's rank."""

    def table(self) -> Float64s:
        """The discount of each count from 0 up. Higher counts take the last."""
        values = (0, self.one, self.two, self.more, *self.higher)
        knots = (0, *KNOTS)[: len(values)]
        return np.interp(np.arange(knots[-1] + 1), knots, values)


@dataclass(frozen=True)
class Smoothing:
    """How a model's tables were made: the method, and the values that it used."""

    name: str
    epsilon: float | None = None
    discounts: tuple[Discounts, ...] = ()
    pruned: bool = False
    tuned: bool = False
    """Whether its values were chosen on held-out text."""
    auto: bool | None = False
    """Whether epsilon or the weights were estimated. None if a file of format 1 does not say."""
    weights: tuple[float, ...] = ()
    """Of the models that were mixed, or of the orders that were interpolated."""
    discount: float | None = None
    """The one discount of every count and order, if it was given and not estimated."""

    @property
    def normalised(self) -> bool:
        """Whether the scores are probabilities."""
        return self.name != STUPID_BACKOFF

    def __str__(self) -> str:
        parts = [self.name]
        if self.epsilon:
            parts.append(f"epsilon {self.epsilon:.4g}")
        if self.discount:
            parts.append(f"discount {self.discount:.4g}")
        if self.weights:
            parts.append("weights " + " ".join(f"{weight:.2f}" for weight in self.weights))
        if self.tuned:
            parts.append("tuned")
        if self.pruned:
            parts.append("pruned")
        return ", ".join(parts)
