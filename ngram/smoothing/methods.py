"""Choosing a smoother from the user's options, and running it."""

from dataclasses import replace
from typing import Literal

from ngram.errors import NgramError, one_of, real_number
from ngram.runtime.arrays import Integers
from ngram.runtime.workspace import Workspace, finished
from ngram.smoothing.additive import add_epsilon, best_epsilon
from ngram.smoothing.interpolated import absolute, witten_bell
from ngram.smoothing.katz_and_stupid import katz, stupid_backoff
from ngram.smoothing.kneser_ney import kneser_ney
from ngram.store.tables import Smoothing, Tables
from ngram.store.trie import Trie

Epsilon = float | Literal["auto"] | None
METHODS = ("kneser-ney", "absolute", "witten-bell", "katz", "stupid-backoff", "add-epsilon", "mle")
_WITHOUT_VALUES = {"witten-bell": witten_bell, "katz": katz, "stupid-backoff": stupid_backoff}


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


def smooth(
    trie: Trie, counts: Integers, method: Smoothing, threads: int, room: int | None = None
) -> tuple[Tables, Smoothing]:
    """Return the tables, and the method with its estimated values filled in.

    With `room`, the bytes of memory that may be used, the arrays given and made are on disk.
    """
    space = Workspace(threads, room)
    if method.name in _WITHOUT_VALUES:
        tables = _WITHOUT_VALUES[method.name](trie, counts, space)
    elif method.name == "kneser-ney":
        tables, discounts = kneser_ney(trie, counts, method.discounts, space)
        method = replace(method, discounts=discounts)
    elif method.name == "absolute":
        tables, discounts = absolute(trie, counts, space)
        method = replace(method, discounts=discounts)
    else:
        epsilon = best_epsilon(trie, counts, space) if method.epsilon is None else method.epsilon
        tables = add_epsilon(trie, counts, epsilon, space)
        method = replace(method, epsilon=epsilon, auto=method.epsilon is None)
    whole = Trie(trie.levels, *map(finished, trie[1:]))
    return Tables(whole, finished(tables.logprobs), finished(tables.backoffs)), method
