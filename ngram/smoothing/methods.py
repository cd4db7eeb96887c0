"""Choosing a smoother from the user's options, and running it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from ngram.errors import NgramError, one_of, option, real_number
from ngram.runtime.workspace import Workspace
from ngram.smoothing.additive import add_epsilon
from ngram.smoothing.interpolated import absolute, witten_bell
from ngram.smoothing.katz import katz
from ngram.smoothing.kneser_ney import kneser_ney
from ngram.smoothing.request import Estimate, Request
from ngram.smoothing.stupid_backoff import stupid_backoff
from ngram.store.contents import Contents
from ngram.store.counts import Counts
from ngram.store.tables import STUPID_BACKOFF, Smoothing, Tables

Epsilon = float | Literal["auto"] | None

_SMOOTHERS: dict[str, Callable[[Counts, Request, Workspace], Estimate]] = {
    "kneser-ney": kneser_ney,
    "absolute": absolute,
    "witten-bell": witten_bell,
    "katz": katz,
    STUPID_BACKOFF: stupid_backoff,
    "add-epsilon": add_epsilon,
    "mle": add_epsilon,
}
METHODS = tuple(_SMOOTHERS)


def choose_smoothing(name: str | None, epsilon: Epsilon) -> Request:
    """Check the options before any work is done."""
    if name is None:
        name = "kneser-ney" if epsilon is None else "add-epsilon"
    one_of("smoothing", name, METHODS)
    if epsilon is not None and name != "add-epsilon" and (name, epsilon) != ("mle", 0):
        raise NgramError(
            f"{option('epsilon')} belongs to add-epsilon smoothing, not {name}; drop one of them"
        )
    if name == "mle":
        return Request(name, 0.0)
    if epsilon is None or epsilon == "auto":
        return Request(name)
    return Request(name, real_number("epsilon", epsilon, 0, 1e12))


def smooth(counts: Counts, request: Request, space: Workspace) -> tuple[Tables, Smoothing]:
    """Return the tables, and the record of how they were made."""
    tables, epsilon, discounts = _SMOOTHERS[request.name](counts, request, space)
    is_auto = epsilon is not None and request.epsilon is None
    return tables, Smoothing(request.name, epsilon, discounts, tuned=request.tuned, auto=is_auto)


def resmoothed(contents: Contents, request: Request, threads: int) -> Contents:
    """A plain model from the same counts."""
    tables, smoothing = smooth(contents.counted("smoothed"), request, Workspace(threads))
    return replace(contents, tables=tables, smoothing=smoothing, ensemble=None)


def shortened(contents: Contents, order: int, resmooth: bool, threads: int) -> Contents:
    """A plain model of a lower order, which shares this one's memory.

    Its probabilities are those that this one backs off to. With `resmooth`, and counts to do it
    from, they are instead those that training at that order would give.
    """
    tables, counts = contents.tables.up_to(order), contents.counts
    counts = None if counts is None else counts[: tables.trie.size]
    short = replace(contents, tables=tables, counts=counts, ensemble=None)
    if not resmooth or counts is None:
        return short
    smoothing = contents.smoothing
    request = Request(smoothing.name, None if smoothing.auto else smoothing.epsilon)
    return resmoothed(short, request, threads)
