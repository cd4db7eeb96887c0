"""Choosing a smoother from the user's options, and running it."""

from typing import Literal

from ngram.arrays import Int32s
from ngram.counting.trie import Trie
from ngram.errors import NgramError, one_of, real_number
from ngram.smoothing.additive import add_epsilon, best_epsilon
from ngram.smoothing.kneser_ney import kneser_ney
from ngram.smoothing.tables import Smoothing, Tables

Epsilon = float | Literal["auto"] | None
METHODS = ("kneser-ney", "add-epsilon", "mle")


def choose_smoothing(name: str | None, epsilon: Epsilon) -> Smoothing:
    """Check the options before any work is done. An epsilon of None is left to be estimated."""
    if name is None:
        name = "kneser-ney" if epsilon is None else "add-epsilon"
    one_of("smoothing", name, METHODS)
    if epsilon is not None and name != "add-epsilon" and (name, epsilon) != ("mle", 0):
        raise NgramError(f"epsilon belongs to add-epsilon smoothing, not {name}; drop one of them")
    if name == "mle":
        return Smoothing(name, 0.0)
    if epsilon is None or epsilon == "auto":
        return Smoothing(name)
    return Smoothing(name, real_number("epsilon", epsilon, 0, 1e12))


def smooth(trie: Trie, counts: Int32s, method: Smoothing, threads: int) -> tuple[Tables, Smoothing]:
    """Return the tables, and the method with its estimated values filled in."""
    if method.name == "kneser-ney":
        tables, discounts = kneser_ney(trie, counts, method.discounts, threads)
        return tables, Smoothing(method.name, discounts=discounts)
    epsilon = best_epsilon(trie, counts, threads) if method.epsilon is None else method.epsilon
    return add_epsilon(trie, counts, epsilon, threads), Smoothing(method.name, epsilon)
