"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998), as KenLM estimates it.

    P(w | h) = (a(hw) - D(a(hw))) / a(h·) + b(h) P(w | h without its first word)

a is the adjusted count, D its order's discount, and b(h) the share of a(h·) that was discounted.
The discounts are estimated from the counts, unless they were given or tuned.
"""

from functools import partial

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import ahead, at, lean_kernel, prefetch
from ngram.runtime.workspace import Sliceable, Workspace, chunks
from ngram.smoothing.interpolated import discounting
from ngram.smoothing.recursion import Estimate, Recursion, SmoothingRequest, count_of_counts
from ngram.store.tables import KNOTS, Discounts
from ngram.store.trie import Counts

FIXED_DISCOUNTS = Discounts(0.5, 1.0, 1.5, estimated=False)
_CHUNKS_A_ROUND = 16


def kneser_ney(counts: Counts, request: SmoothingRequest, space: Workspace) -> Estimate:
    recursion, used, given = Recursion(counts, space), [], request.discounts
    if amount := request.discount:
        given = (Discounts(amount, amount, amount, estimated=False),) * counts.trie.order
    for k in range(1, counts.trie.order + 1):
        adjusted = adjusted_counts(counts, k, space)
        used.append(given[k - 1] if given else estimate_discounts(adjusted, space))
        if used[-1].slopes:
            recursion.add_order(k, partial(sloped_rule, used[-1]), adjusted, with_words=True)
        else:
            recursion.add_order(k, discounting(used[-1]), adjusted)
    return Estimate(recursion.tables(), discounts=tuple(used))


def adjusted_counts(counts: Counts, k: int, space: Workspace) -> Sliceable:
    """For each k-gram, how many distinct words it follows.

    The longest n-grams and those that begin with <s> follow none, and keep their own counts.
    """
    trie, level = counts.trie, counts.trie.level(k)
    if k == trie.order and space.room is None:
        return counts.values[level]
    adjusted = space.empty(level.stop - level.start, counts.values.dtype)
    if k == trie.order:
        space.copy(counts.stored, level, adjusted, 0)
        return adjusted
    openings = list(trie.sentence_openings())[k - 1]

    def count_predecessors(window: slice) -> None:
        size = window.stop - window.start
        tallies = adjusted if isinstance(adjusted, np.ndarray) else np.empty(size, adjusted.dtype)
        space.do(lambda part: tallies[part].fill(0), chunks(slice(0, size)))
        # Each thread reads all the links, and tallies its own share: atomic additions cost more.
        parts = chunks(trie.level(k + 1))
        step = -(-size // max(min(space.threads, len(parts)), 1))
        shares = [(window.start + i, tallies[i : i + step]) for i in range(0, size, step)]
        for i in range(0, len(parts), _CHUNKS_A_ROUND):
            some = parts[i : i + _CHUNKS_A_ROUND]
            links = counts.links_of(slice(some[0].start, some[-1].stop))
            space.do(partial(_tally, links), shares)
        raw = slice(max(openings.start, window.start), min(openings.stop, window.stop))
        space.copy(counts.stored, raw, tallies, raw.start - window.start)
        if tallies is not adjusted:
            space.copy(tallies, slice(0, size), adjusted, window.start - level.start)

    space.do_each(count_predecessors, space.windows(level, adjusted.dtype.itemsize))
    return adjusted


def estimate_discounts(adjusted: Sliceable, space: Workspace) -> Discounts:
    """Chen and Goodman's equation 26, from how many n-grams have each count from 1 to 4."""
    n = count_of_counts(adjusted, slice(0, len(adjusted)), 4, space)
    if not n[1:4].all():
        return FIXED_DISCOUNTS
    y = n[1] / (n[1] + 2 * n[2])
    one, two, more = (float(c - (c + 1) * y * n[c + 1] / n[c]) for c in (1, 2, 3))
    # A discount of zero or less would leave nothing for the words not seen in a context.
    return Discounts(one, two, more, True) if min(one, two, more) > 1e-9 else FIXED_DISCOUNTS


@lean_kernel
def _tally(links: Integers, share: tuple[int, Integers]) -> None:
    offset, tallies = share
    for i in range(len(links)):
        prefetch(tallies, min(at(ahead(links, i) - offset), at(len(tallies))))
        if at(links[i] - offset) < at(len(tallies)):
            tallies[at(links[i] - offset)] += 1


# Tuned discounts, which depend on the word as well as on its count.
#
# A rare word seen once after a context with few followers is less likely to come there again than a
# common word seen once among many. So the odds of the share of a count that is discounted are
# multiplied by (the word's rank / the context's followers) ** slope.

# A bound on the log-odds, so that every context leaves something for the words it has not seen.
_BOUND = 15


def discounted_shares(discounts: Discounts, capped: Int64s, rarity: Float64s) -> Float64s:
    """For counts from 1 to the last knot; `rarity` is log(rank / followers)."""
    plain = discounts.table()[1:] / np.arange(1, KNOTS[-1] + 1)
    slope_once, slope_more = discounts.slopes
    slopes = np.where(capped > 1, slope_more, slope_once)
    odds = np.log(plain / (1 - plain))[capped - 1] + slopes * rarity
    shares: Float64s = 1 / (1 + np.exp(-odds.clip(-_BOUND, _BOUND)))
    return shares


def sloped_rule(
    discounts: Discounts,
    starts: Int64s,
    counts: Integers,
    probs: Float32s,
    backoffs: Float32s,
    words: Int32s,
) -> None:
    """Interpolate some rows. Words are in order of falling count, so a column is a rank."""
    sizes = np.diff(starts)
    rows = np.arange(len(sizes)).repeat(sizes)
    capped = np.minimum(counts, KNOTS[-1], dtype=np.int64)
    rarity = np.log((words + 1) / sizes[rows])
    taken = capped * discounted_shares(discounts, np.maximum(capped, 1), rarity)
    totals, passed = (np.bincount(rows, values, len(sizes)) for values in (counts, taken))
    probs[:] = (counts - taken + passed[rows] * probs) / totals[rows]
    backoffs[:] = np.divide(passed, totals, out=np.ones(len(sizes)), where=totals > 0)
