"""The smoothers that back off only for the words that a context lacks.

Order: add-epsilon, Katz back-off, stupid back-off, and one for lists that were cut off at a count.
"""

import math
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int64s, Integers, frozen
from ngram.runtime.jit import lean_kernel
from ngram.runtime.workspace import Workspace, finished
from ngram.smoothing.interpolated import Recursion, count_of_counts, cut_at_openings
from ngram.store.tables import Smoothing, Tables
from ngram.store.trie import BOS_ENTRY, EOS_ENTRY, ROOT, Counts, RowTask, Trie
from ngram.tokens.vocabulary import BOS, EOS

# Add-epsilon: P(w | h) = (count(hw) + ε) / (count(h) + εV).
#
# h is always the whole context, so only the top order's rows and those that begin with <s> hold
# the formula. They back off with weight εV / (count(h) + εV) to entries that are all 1/V.

_LEAST_EPSILON, _MOST_EPSILON = 1e-6, 1.0


def add_epsilon(counts: Counts, request: Smoothing, space: Workspace) -> tuple[Tables, Smoothing]:
    trie = counts.trie
    epsilon = _best_epsilon(counts, space) if request.epsilon is None else request.epsilon
    logprobs, backoffs = space.empty(trie.size, np.float32), space.empty(trie.row_count, np.float32)
    uniform, spread = -np.log(trie.outcomes) if epsilon else -np.inf, epsilon * trie.outcomes

    def fill(is_whole: bool, task: RowTask) -> None:
        if is_whole:
            own, starts = counts.stored[task.entries], task.starts
            sizes, denominators = np.diff(starts), _totals(own, starts) + spread
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.log((own + epsilon) / denominators.repeat(sizes))
                backoffs[task.rows] = np.where(sizes, np.log(spread) - np.log(denominators), 0)
        else:
            values = np.full(task.entries.stop - task.entries.start, uniform, np.float32)
            backoffs[task.rows] = np.zeros(task.rows.stop - task.rows.start, np.float32)
        if task.rows.start == ROOT:
            values[BOS] = -np.inf  # <s> is never predicted
        logprobs[task.entries] = values

    logprobs[ROOT : ROOT + 1] = [uniform]
    for rows, is_whole in _contexts(trie):
        space.do(partial(fill, is_whole), counts.row_tasks(rows))
    used = replace(request, epsilon=epsilon, auto=request.epsilon is None)
    return Tables(trie, finished(logprobs), finished(backoffs)), used


def _contexts(trie: Trie) -> list[tuple[slice, bool]]:
    """All the rows in ranges, and whether each range is of whole contexts."""
    shorter = [part for k in range(1, trie.order) for part in cut_at_openings(trie, k)]
    return [*shorter, (trie.level(trie.order - 1), True)]


def _best_epsilon(counts: Counts, space: Workspace) -> float:
    """Return the ε under which each token is likeliest, given all the others."""

    def histograms(task: RowTask) -> tuple[dict[int, int], dict[int, int]]:
        own = counts.stored[task.entries]
        return _histogram(own), _histogram(_totals(own, task.starts))

    of_ngrams, of_contexts = Counter[int](), Counter[int]()
    whole = (rows for rows, is_whole in _contexts(counts.trie) if is_whole)
    for ngrams, contexts in space.map(histograms, chain(*map(counts.row_tasks, whole))):
        of_ngrams.update(ngrams)
        of_contexts.update(contexts)

    def left_out(histogram: Counter[int], added: Float64s) -> Float64s:
        count, frequency = np.array(sorted(histogram.items()), np.int64).reshape(-1, 2).T
        total: Float64s = (count * frequency * np.log(count - 1 + added[:, None])).sum(axis=1)
        return total

    # The likelihood can have several peaks, so a grid is narrowed rather than a slope followed.
    low, high = _LEAST_EPSILON, _MOST_EPSILON
    for _ in range(5):
        grid = np.geomspace(low, high, 49)
        likelihood = left_out(of_ngrams, grid) - left_out(of_contexts, grid * counts.trie.outcomes)
        best = int(likelihood.argmax())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(f"{grid[best]:.5g}")


def _totals(counts: Integers, starts: Int64s) -> Int64s:
    running: Int64s = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    return np.diff(running[starts])


def _histogram(counts: Integers) -> dict[int, int]:
    """How often each positive count occurs."""
    distinct, frequencies = np.unique(counts[counts > 0], return_counts=True)
    return dict(zip(distinct.tolist(), frequencies.tolist(), strict=True))


# Katz back-off (1987): Good-Turing discounts, and a shorter context only for unseen words.

# Katz's k: counts above it are taken as they are.
_RELIABLE = 5
# What rounding may leave of a distribution whose every word was subtracted.
_NOTHING = 1e-12


def katz(counts: Counts, request: Smoothing, space: Workspace) -> tuple[Tables, Smoothing]:
    # A back-off divides by 1 less a sum of probabilities, which single precision would lose.
    recursion = Recursion(counts, space, np.float64)
    for k in range(1, counts.trie.order + 1):
        n = count_of_counts(counts.stored, counts.trie.level(k), _RELIABLE + 1, space)
        recursion.add_order(k, partial(_katz, _good_turing(n), k == 1))
    return recursion.tables(), request


def _good_turing(n: Int64s) -> Float64s:
    """What is taken from each count, up to the highest k at which every amount makes sense."""
    for k in range(_RELIABLE, 1, -1):
        if n[1 : k + 2].all() and n[1] > (k + 1) * n[k + 1]:
            r, common = np.arange(1, k + 1), (k + 1) * n[k + 1] / n[1]
            taken = (r - (r + 1) * n[r + 1] / n[r]) / (1 - common)
            if ((taken > 1e-9) & (taken < r - 1e-9)).all():
                return np.array([0, *taken, 0])
    return np.array([0, 0.5])


@lean_kernel
def _katz(
    discounts: Float64s,
    is_root: bool,
    starts: Int64s,
    counts: Integers,
    probs: Float64s,
    backoffs: Float32s,
) -> None:
    last = len(discounts) - 1
    for row in range(len(backoffs)):
        entries = range(starts[row], starts[row + 1])
        total, taken, unseen = 0, 0.0, 1.0
        for entry in entries:
            total += counts[entry]
            taken += discounts[min(counts[entry], last)]
            unseen -= probs[entry]
        # Where no count is low enough to discount, the unseen words get one more.
        spare, total = (taken, total) if taken else (1.0, total + 1)
        # All words share what the unigrams give up. With all of it, <unk> would beat real words.
        evenly = spare / total if is_root else 0.0
        if is_root or unseen > _NOTHING:
            backoffs[row] = 1.0 if is_root else spare / total / unseen
            kept = float(total)
        else:
            backoffs[row], kept = 1.0, total - spare
        for entry in entries:
            own = (counts[entry] - discounts[min(counts[entry], last)]) / kept
            probs[entry] = own + evenly * probs[entry]


# Stupid back-off (Brants and others, 2007): relative frequencies, times 0.4 for each step down.
#
# A step down from a context that was never seen has no row to hold its cost. So each k-gram's own
# score is *charged* for all the steps from the top order down to k, and every back-off is 1. That
# is too much only where the context is shorter than the order allows, as at the start of a
# sentence, and there the scorer adds a `refund`.

_STEP = 0.4


def stupid_backoff(
    counts: Counts, request: Smoothing, space: Workspace
) -> tuple[Tables, Smoothing]:
    recursion, order = Recursion(counts, space), counts.trie.order
    for k in range(1, order + 1):
        recursion.add_order(k, partial(_frequencies, _STEP ** (order - k)))
    return recursion.tables(), request


def refund(order: int, context: int) -> float:
    """What to add to the tables' log-score of a word that has `context` tokens before it."""
    return -math.log(_STEP) * max(order - 1 - context, 0)


def charged(tables: Tables) -> Tables:
    """Convert tables that hold plain frequencies, as files written by version 0.2 do."""
    trie, logprobs = tables.trie, tables.logprobs_of(slice(None)).copy()
    for k in range(1, trie.order):
        logprobs[trie.level(k)] -= refund(trie.order, k - 1)
    return Tables(trie, frozen(logprobs), frozen(np.zeros(trie.row_count, np.float32)))


@lean_kernel
def _frequencies(
    charge: float, starts: Int64s, counts: Integers, probs: Float32s, backoffs: Float32s
) -> None:
    for row in range(len(backoffs)):
        total, backoffs[row] = 0, 1.0
        for entry in range(starts[row], starts[row + 1]):
            total += counts[entry]
        for entry in range(starts[row], starts[row + 1]):
            # A word never seen is one step of back-off below a word seen once.
            probs[entry] = charge * max(counts[entry], _STEP) / total


# Back-off for a list that was cut off at a least count, whose orders may be of different scales.
#
#     P(w | h) = count(hw) / total(h) if hw is listed, and else a(h) P(w | shorter h) / total(h)
#
# Other smoothers learn from the rare n-grams, which such a list lacks. Here a(h) is the count that
# goes to the unlisted words. It is what the listed ones leave of count(h), and at least the order's
# least count for each listed word, as in Witten-Bell. It is capped so that no unlisted word is as
# likely as a listed one, since such a word would have been listed too.

# The chance of </s> after every context, in a list that does not say where sentences end.
_END = 0.01
# The most that an unlisted word gets, as a share of what the rarest listed one does.
_BELOW = 0.9


def is_whole(counts: Counts) -> bool:
    """Whether these are all the n-grams of some sentences, so that any smoother suits them."""
    trie, values = counts.trie, counts.values.astype(float)
    values[BOS_ENTRY] = values[EOS_ENTRY]
    for k, openings in enumerate(trie.sentence_openings(), 1):
        level, longer = trie.level(k), trie.level(k + 1)
        after, before = (
            np.bincount(side, values[longer], level.stop)
            for side in (trie.parents(k + 1), trie.links_of(longer))
        )
        before[openings] = values[openings]
        is_followed = (after[level] == values[level]) | (trie.words_of(level) == EOS)
        if not (is_followed & (before[level] == values[level])).all():
            return False
    return trie.order > 1 and bool(values[EOS_ENTRY])


def cut_off(counts: Counts) -> Tables:
    trie, values = counts.trie, counts.values.astype(float)
    probs, backoffs = np.ones(trie.size), np.ones(trie.row_count)
    unigrams, is_end = trie.level(1), trie.words_of(slice(None)) == EOS
    lacks_ends = not values[is_end].all()
    values[is_end] *= not lacks_ends
    # <unk> is an unlisted word.
    values[unigrams.start] = values[unigrams.start] or _BELOW * _least(values[unigrams])
    probs[unigrams] = values[unigrams] / values[unigrams].sum()
    values[BOS_ENTRY] = counts.values[EOS_ENTRY]
    for k in range(2, trie.order + 1):
        level, rows = trie.level(k), trie.level(k - 1)
        parents, own = trie.parents(k) - rows.start, values[level]
        listed, sizes, covered = (
            np.bincount(parents, each, rows.stop - rows.start)
            for each in (own, own > 0, probs[trie.links_of(level)])
        )
        least = np.full(len(listed), np.inf)
        np.minimum.at(least, parents[own > 0], own[own > 0])
        unlisted = np.maximum(1 - covered, 1e-15)
        spare = np.maximum(values[rows] - listed, sizes * _least(own))
        scale = np.minimum(spare / unlisted, _BELOW * least / _best_unlisted(trie, probs, k))
        totals = listed + scale * unlisted
        probs[level] = own / totals[parents]
        np.divide(scale, totals, out=backoffs[rows], where=sizes > 0)
    if lacks_ends:
        probs[ROOT + 1 :] *= 1 - _END
        probs[is_end] = _END
    with np.errstate(divide="ignore"):
        return Tables(
            trie, *(frozen(np.log(each).astype(np.float32)) for each in (probs, backoffs))
        )


def _least(counts: Float64s) -> float:
    return float(counts[counts > 0].min())


def _best_unlisted(trie: Trie, probs: Float64s, k: int) -> Float64s:
    """For each row of k-grams, at least what the shorter context gives any word that it lacks."""
    rows, level = trie.level(k - 1), trie.level(k)
    first = trie.row_starts(slice(0, rows.stop))
    # The shorter rows' entries from the likeliest down, and each entry's rank in its row.
    owners = trie.parents(k - 1)
    ranked: Int64s = rows.start + np.lexsort((-probs[rows], owners))
    ranks = np.empty(rows.stop, np.int64)
    ranks[ranked] = np.arange(rows.start, rows.stop) - first[owners]
    # A row's best missing word has the first rank that none of its own words has.
    parents, taken = trie.parents(k), ranks[trie.links_of(level)]
    is_unbroken = (
        taken[np.lexsort((taken, parents))] == np.arange(level.start, level.stop) - first[parents]
    )
    missing = np.bincount(parents[is_unbroken], minlength=rows.stop)[rows]
    # If it has them all, the rest are less likely than the last. Zeros, such as <s>, do not count.
    shorter = trie.links_of(rows)
    sizes = np.bincount(owners[probs[rows] > 0], minlength=rows.start)[shorter]
    places = first[shorter] + np.minimum(missing, sizes - 1) - rows.start
    best: Float64s = probs[ranked.take(places, mode="clip")]
    return np.where(sizes > 0, best, 1.0)
