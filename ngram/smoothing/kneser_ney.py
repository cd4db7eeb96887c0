"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998), as KenLM estimates it.

    P(w | h) = (a(hw) - D(a(hw))) / a(h·) + b(h) P(w | h without its first word)

a is the adjusted count, D its order's discount, and b(h) the share of a(h·) that was discounted.
"""

from functools import partial

import numpy as np

from ngram.runtime.arrays import Integers, frozen
from ngram.runtime.jit import ahead, at, increment, lean_kernel, prefetch
from ngram.runtime.parallel import chunks, thread_count
from ngram.runtime.workspace import Workspace
from ngram.smoothing.interpolated import discounting
from ngram.smoothing.recursion import Recursion, spectrum
from ngram.smoothing.sloped import sloped_rule
from ngram.store.tables import Discounts, Tables
from ngram.store.trie import Trie

FIXED_DISCOUNTS = Discounts(0.5, 1.0, 1.5, estimated=False)


def kneser_ney(
    trie: Trie, counts: Integers, given: tuple[Discounts, ...], space: Workspace
) -> tuple[Tables, tuple[Discounts, ...]]:
    recursion, used = Recursion(trie, space), []
    for k in range(1, trie.order + 1):
        adjusted = adjusted_counts(trie, counts, k, space)
        used.append(given[k - 1] if given else estimate_discounts(adjusted, space))
        offset = trie.level(k).start
        if used[-1].slopes:
            recursion.add_order(k, adjusted, offset, partial(sloped_rule, used[-1]), trie.words)
        else:
            recursion.add_order(k, adjusted, offset, discounting(used[-1]))
    return recursion.tables(), tuple(used)


def adjusted_counts(
    trie: Trie, counts: Integers, k: int, space: Workspace | None = None
) -> Integers:
    """Below the top order, count the distinct words that a k-gram follows, where any can."""
    level, space = trie.level(k), space or Workspace(thread_count(None))
    if k == trie.order and space.room is None:
        return counts[level]
    adjusted = space.empty(level.stop - level.start, counts.dtype)
    raw = level if k == trie.order else list(trie.sentence_openings())[k - 1]
    for window in space.windows(level, counts.dtype.itemsize) if k < trie.order else []:
        _count_predecessors(trie, k, window, adjusted, space)
    space.copy(counts, raw, adjusted, raw.start - level.start)
    return adjusted


def _count_predecessors(
    trie: Trie, k: int, window: slice, adjusted: Integers, space: Workspace
) -> None:
    size = window.stop - window.start
    tallies = adjusted if space.room is None else np.empty(size, adjusted.dtype)
    space.do(lambda part: tallies[part].fill(0), chunks(slice(0, size)))
    space.do(
        lambda part: _tally(frozen(trie.links[part]), window.start, tallies),
        chunks(trie.level(k + 1)),
    )
    if tallies is not adjusted:
        space.copy(tallies, slice(0, size), adjusted, window.start - trie.level(k).start)


def estimate_discounts(adjusted: Integers, space: Workspace | None = None) -> Discounts:
    """Chen and Goodman's equation 26, from how many n-grams have each count from 1 to 4."""
    n = spectrum(adjusted, slice(0, len(adjusted)), 4, space or Workspace(1))
    if not n[1:4].all():
        return FIXED_DISCOUNTS
    y = n[1] / (n[1] + 2 * n[2])
    one, two, more = (float(c - (c + 1) * y * n[c + 1] / n[c]) for c in (1, 2, 3))
    # A discount of zero or less would leave nothing for the words not seen in a context.
    return Discounts(one, two, more, True) if min(one, two, more) > 1e-9 else FIXED_DISCOUNTS


@lean_kernel
def _tally(links: Integers, offset: int, tallies: Integers) -> None:
    for i in range(len(links)):
        prefetch(tallies, ahead(links, i) - offset)
        if at(links[i] - offset) < at(len(tallies)):
            increment(tallies, links[i] - offset)
