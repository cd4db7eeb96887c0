"""Choosing a smoother from the user's options, and running it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal

from ngram.errors import NgramError, one_of, option, real_number
from ngram.runtime.workspace import Workspace
from ngram.smoothing.backoff import add_epsilon, katz, stupid_backoff
from ngram.smoothing.interpolated import absolute, kneser_ney, weighted_sum, witten_bell
from ngram.store.contents import Contents
from ngram.store.tables import INTERPOLATED, STUPID_BACKOFF, Smoothing, Tables
from ngram.store.trie import Counts

Epsilon = float | Literal["auto"] | None

_SMOOTHERS: dict[str, Callable[[Counts, Smoothing, Workspace], tuple[Tables, Smoothing]]] = {
    "kneser-ney": kneser_ney,
    "absolute": absolute,
    "witten-bell": witten_bell,
    "katz": katz,
    INTERPOLATED: weighted_sum,
    STUPID_BACKOFF: stupid_backoff,
    "add-epsilon": add_epsilon,
    "mle": add_epsilon,
}
METHODS = tuple(_SMOOTHERS)
_METHODS_WITH = {
    "epsilon": ["add-epsilon"],
    "discount": ["kneser-ney", "absolute"],
    "weights": [INTERPOLATED],
}

_ADD_ONE = f"{option('smoothing', 'add-epsilon')} with {option('epsilon', 1)}"
_ADD_SOME = f"{option('smoothing', 'add-epsilon')}, and {option('epsilon')} is the amount to add"
# What textbooks and other toolkits call these methods.
_OTHER_NAMES = {
    "laplace": _ADD_ONE,
    "add-one": _ADD_ONE,
    "add-1": _ADD_ONE,
    "add-k": _ADD_SOME,
    "lidstone": _ADD_SOME,
    "jelinek-mercer": f"{option('smoothing', INTERPOLATED)}, with or without {option('weights')}",
}


def choose_smoothing(
    name: str | None,
    epsilon: Epsilon,
    weights: Iterable[float] | None = None,
    discount: float | None = None,
) -> Smoothing:
    """Check the options before any work is done."""
    if name is None and weights is not None:
        name = INTERPOLATED
    elif name is None:
        name = "kneser-ney" if epsilon is None else "add-epsilon"
    if spelling := _OTHER_NAMES.get(str(name).lower().replace("_", "-").replace(" ", "-")):
        raise NgramError(f"here {name} smoothing is {spelling}")
    one_of("smoothing", name, METHODS)
    given = {"epsilon": epsilon, "discount": discount, "weights": weights}
    for setting, methods in _METHODS_WITH.items():
        is_implied = (name, setting, epsilon) == ("mle", "epsilon", 0)
        if given[setting] is not None and name not in methods and not is_implied:
            raise NgramError(
                f"{option(setting)} belongs to {' and '.join(methods)} smoothing, not {name}; "
                "drop one of them"
            )
    if weights is not None:
        return Smoothing(name, weights=_scaled(weights))
    if discount is not None:
        if not (amount := real_number("discount", discount, 0, 1)):
            raise NgramError(
                f"with a {option('discount')} of 0 nothing is left for unseen words; "
                f"raise it, or use {option('smoothing', 'mle')}"
            )
        return Smoothing(name, discount=amount)
    if epsilon is None or epsilon == "auto":
        return Smoothing(name, 0.0 if name == "mle" else None)
    return Smoothing(name, real_number("epsilon", epsilon, 0, 1e12))


def _scaled(weights: Iterable[float]) -> tuple[float, ...]:
    listed = weights if isinstance(weights, Iterable) else [weights]
    given = [real_number("a weight", weight, 0, 1e300) for weight in listed]
    if not any(given):
        raise NgramError(f"give {option('weights')} for the orders, and not all 0")
    return tuple(weight / math.fsum(given) for weight in given)


def request_of(smoothing: Smoothing) -> Smoothing:
    """What was asked for: the method, and the values that were given rather than estimated."""
    if smoothing.auto:
        return Smoothing(smoothing.name)
    return Smoothing(
        smoothing.name, smoothing.epsilon, weights=smoothing.weights, discount=smoothing.discount
    )


def check_weights(request: Smoothing, order: int) -> None:
    if request.weights and len(request.weights) - order not in (0, 1):
        raise NgramError(
            f"{option('weights')} has {len(request.weights)}, and {option('order', order)} needs "
            f"{order}, the unigrams' first; or {order + 1}, the uniform distribution's first"
        )


def smooth(counts: Counts, request: Smoothing, space: Workspace) -> tuple[Tables, Smoothing]:
    """Return the tables, and the request with the values that were estimated."""
    check_weights(request, counts.trie.order)
    return _SMOOTHERS[request.name](counts, request, space)


def resmoothed(contents: Contents, request: Smoothing, threads: int) -> Contents:
    """A plain model from the same counts."""
    counts = contents.counted("smoothed", threads)
    tables, smoothing = smooth(counts, request, Workspace(threads))
    return replace(
        contents, tables=tables, counts=counts.values, smoothing=smoothing, ensemble=None
    )


def shortened(contents: Contents, order: int, resmooth: bool, threads: int) -> Contents:
    """A plain model of a lower order, which shares this one's memory.

    Its probabilities are those that this one backs off to. With `resmooth`, and counts to do it
    from, they are instead those that training at that order would give.
    """
    short = contents.up_to(order)
    if not resmooth or not short.has_text_counts:
        return short
    request, dropped = request_of(contents.smoothing), contents.tables.trie.order - order
    weights = request.weights[: len(request.weights) - dropped]
    return resmoothed(short, replace(request, weights=weights), threads)
