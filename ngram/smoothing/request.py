"""What a smoother is asked for, and what it gives back."""

from typing import NamedTuple

from ngram.store.tables import Discounts, Tables


class SmoothingRequest(NamedTuple):
    """A method, and those of its values that are settled. The smoother estimates the rest."""

    name: str
    epsilon: float | None = None
    discounts: tuple[Discounts, ...] = ()
    tuned: bool = False
    """Whether the values were chosen on held-out text."""
    weights: tuple[float, ...] = ()


class Estimate(NamedTuple):
    """The tables, and the values that they were made with."""

    tables: Tables
    epsilon: float | None = None
    discounts: tuple[Discounts, ...] = ()
    weights: tuple[float, ...] = ()
