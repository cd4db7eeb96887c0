"""Smoothers that mix every order, and the pass from order to order that most smoothers share.

    P(w | h) = own(hw) + b(h) P(w | h without its first word)

Order: `Recursion` builds each order on the one below, by a *rule* that gives own(hw) and b(h). Then
come the rules of Kneser-Ney, absolute discounting, Witten-Bell and linear interpolation. Chen and
Goodman (1998) describe each of them.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngram.runtime.algorithms import gather
from ngram.runtime.arrays import Flags, Float32s, Float64s, Int32s, Int64s, Integers, frozen
from ngram.runtime.jit import ahead, at, lean_kernel, prefetch
from ngram.runtime.workspace import Pass, Sliceable, Workspace, chunks, finished, shifted, sliceable
from ngram.store.access import ABSENT
from ngram.store.tables import KNOTS, Discounts, Smoothing, Tables
from ngram.store.trie import BOS_ENTRY, EOS_ENTRY, ROOT, Counts, RowTask, Trie
from ngram.tokens.vocabulary import BOS

Rule = Callable[..., None]
"""Given row starts and counts, replaces the suffixes' probabilities and sets the back-offs."""


class Recursion:
    """Call `add_order` for each order from 1 up, then `tables`.

    Below the unigrams lies the uniform distribution over every word but <s>.
    """

    def __init__(self, counts: Counts, space: Workspace, precision: DTypeLike = np.float32) -> None:
        self._counts, self._trie, self._space = counts, counts.trie, space
        self._logprobs = space.empty(counts.trie.size, np.float32)
        self._backoffs = space.empty(counts.trie.row_count, np.float32)
        # The probabilities of the last order that was added.
        self._lower: Sliceable = np.full(1, 1 / counts.trie.outcomes, precision)
        self._logprobs[ROOT : ROOT + 1] = np.log(self._lower[:])

    def add_order(
        self,
        k: int,
        rule: Rule,
        adjusted: Sliceable | None = None,
        with_words: bool = False,
        opening_rule: Rule | None = None,
    ) -> None:
        """Run the rule on the k-grams' counts, or on `adjusted`, which has one for each k-gram.

        Contexts that begin with <s> take `opening_rule`, if there is one.
        """
        space, dtype = self._space, self._lower.dtype
        level, rows = self._trie.level(k), self._trie.level(k - 1)
        counts, offset = (self._counts.stored, 0) if adjusted is None else (adjusted, level.start)
        size = level.stop - level.start if k < self._trie.order else 0
        # To save memory, the probabilities wait for the next order where their logs will go.
        is_in_place = space.room is None and dtype == np.float32
        waits = is_in_place and 1 < k < self._trie.order
        kept = self._logprobs[level] if waits else space.empty(size, dtype)

        def apply(step: Pass, lower: NDArray[Any], rule: Rule, task: RowTask) -> None:
            entries, probs = task.entries, step.found(task.entries)
            gather(lower, rows.start + step.window.start, self._counts.links_of(entries), probs)
            if not step.is_last:
                step.keep(entries, probs)
                return
            backoffs = np.empty(task.rows.stop - task.rows.start, np.float32)
            words = [self._counts.words_of(entries)] if with_words else []
            rule(task.starts, frozen(counts[shifted(entries, -offset)]), probs, backoffs, *words)
            if size:
                kept[shifted(entries, -level.start)] = probs
            if k == 1:
                probs[BOS] = 0  # <s> is never predicted
            with np.errstate(divide="ignore"):
                if not waits:
                    self._logprobs[entries] = np.log(probs, out=probs)
                self._backoffs[task.rows] = np.log(backoffs, out=backoffs)

        parts = cut_at_openings(self._trie, k) if opening_rule else [(rows, False)]
        windows = space.windows(slice(0, len(self._lower)), dtype.itemsize)
        for step in space.passes(windows, level, dtype):
            lower = space.load(self._lower, step.window)
            for part, is_opening in parts:
                chosen = opening_rule if opening_rule and is_opening else rule
                space.do(partial(apply, step, lower, chosen), self._counts.row_tasks(part))
            del lower  # before the next is read
        if is_in_place and k > 2:
            space.do(lambda part: _take_logs(self._logprobs[part]), chunks(rows))
        self._lower = kept

    def tables(self) -> Tables:
        return Tables(self._trie, finished(self._logprobs), finished(self._backoffs))


def _take_logs(values: NDArray[Any]) -> None:
    with np.errstate(divide="ignore"):
        np.log(values, out=values)


def cut_at_openings(trie: Trie, k: int) -> list[tuple[slice, bool]]:
    """The contexts of the k-grams as ranges of rows, and whether each range begins with <s>."""
    rows = trie.level(k - 1)
    if k == 1:
        return [(rows, False)]
    openings = list(trie.sentence_openings())[k - 2]
    before, after = slice(rows.start, openings.start), slice(openings.stop, rows.stop)
    return [(before, False), (openings, True), (after, False)]


def count_of_counts(counts: Sliceable, items: slice, most: int, space: Workspace) -> Int64s:
    """How many of the items have each count from 0 to `most`."""

    def of_chunk(part: slice) -> list[int]:
        values = counts[part]
        return [int(np.count_nonzero(values == count)) for count in range(most + 1)]

    return sum(map(np.array, space.map(of_chunk, chunks(items))), np.zeros(most + 1, np.int64))


# Interpolated modified Kneser-Ney, as KenLM estimates it.
#
#     own(hw) = (a(hw) - D(a(hw))) / a(h·)
#
# a is the adjusted count, D its order's discount, and b(h) the share of a(h·) that was discounted.
# The discounts are estimated from the counts, unless they were given or tuned.

_FIXED_DISCOUNTS = Discounts(0.5, 1.0, 1.5, estimated=False)
_CHUNKS_A_ROUND = 16


def kneser_ney(counts: Counts, request: Smoothing, space: Workspace) -> tuple[Tables, Smoothing]:
    recursion, used, given = Recursion(counts, space), [], request.discounts
    if amount := request.discount:
        given = (Discounts(amount, amount, amount, estimated=False),) * counts.trie.order
    for k in range(1, counts.trie.order + 1):
        adjusted = adjusted_counts(counts, k, space)
        used.append(given[k - 1] if given else estimate_discounts(adjusted, space))
        if used[-1].slopes:
            recursion.add_order(k, partial(_sloped_rule, used[-1]), adjusted, with_words=True)
        else:
            recursion.add_order(k, partial(_interpolate, used[-1].table(), 0), adjusted)
    return recursion.tables(), replace(request, discounts=tuple(used))


def adjusted_counts(counts: Counts, k: int, space: Workspace) -> Sliceable:
    """For each k-gram, how many distinct words it follows.

    The longest n-grams and those that begin with <s> follow none, and keep their own counts.
    """
    trie, level = counts.trie, counts.trie.level(k)
    if k == trie.order:
        return sliceable(counts.values[level])
    adjusted = space.empty(level.stop - level.start, counts.values.dtype)
    openings, longer = list(trie.sentence_openings())[k - 1], chunks(trie.level(k + 1))

    def count_predecessors(window: slice) -> None:
        size = window.stop - window.start
        tallies = adjusted if isinstance(adjusted, np.ndarray) else np.empty(size, adjusted.dtype)
        # Each thread reads all the links, and tallies its own share: atomic additions cost more.
        step = -(-size // max(min(space.threads, len(longer)), 1))
        shares = [(window.start + i, tallies[i : i + step]) for i in range(0, size, step)]
        space.do(lambda part: tallies[part].fill(0), chunks(slice(0, size)))
        for i in range(0, len(longer), _CHUNKS_A_ROUND):
            some = longer[i : i + _CHUNKS_A_ROUND]
            space.do(partial(_tally, counts.links_of(slice(some[0].start, some[-1].stop))), shares)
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
        return _FIXED_DISCOUNTS
    y = n[1] / (n[1] + 2 * n[2])
    one, two, more = (float(c - (c + 1) * y * n[c + 1] / n[c]) for c in (1, 2, 3))
    # A discount of zero or less would leave nothing for the words not seen in a context.
    return Discounts(one, two, more, True) if min(one, two, more) > 1e-9 else _FIXED_DISCOUNTS


@lean_kernel
def _tally(links: Integers, share: tuple[int, Integers]) -> None:
    offset, tallies = share
    for i in range(len(links)):
        prefetch(tallies, min(at(ahead(links, i) - offset), at(len(tallies))))
        if at(links[i] - offset) < at(len(tallies)):
            tallies[at(links[i] - offset)] += 1


@lean_kernel
def _interpolate(
    discounts: Float64s,
    added: int,
    starts: Int64s,
    counts: Integers,
    probs: Float32s,
    backoffs: Float32s,
) -> None:
    """Raise each count but 0 by `added`, and pass its discount to the order below."""
    last = len(discounts) - 1
    for row in range(len(backoffs)):
        total, taken = 0, 0.0
        for entry in range(at(starts[row]), at(starts[row + 1])):
            total += counts[entry] + added * (counts[entry] > 0)
            taken += discounts[at(min(counts[entry], last))]
        backoffs[row] = backoff = taken / total if total else 1.0
        for entry in range(at(starts[row]), at(starts[row + 1])):
            count = counts[entry]
            own = (count + added * (count > 0) - discounts[at(min(count, last))]) / total
            probs[entry] = own + backoff * probs[entry]


def absolute(counts: Counts, request: Smoothing, space: Workspace) -> tuple[Tables, Smoothing]:
    """Take one discount from every count of an order: the given one, or n1 / (n1 + 2 n2)."""
    recursion, used = Recursion(counts, space), []
    for k in range(1, counts.trie.order + 1):
        _, once, twice = count_of_counts(counts.stored, counts.trie.level(k), 2, space).tolist()
        amount = once / (once + 2 * twice) if once and twice else _FIXED_DISCOUNTS.one
        amount, is_estimated = request.discount or amount, not request.discount and once * twice > 0
        used.append(Discounts(amount, amount, amount, is_estimated))
        recursion.add_order(k, partial(_interpolate, used[-1].table(), 0))
    return recursion.tables(), replace(request, discounts=tuple(used))


def witten_bell(counts: Counts, request: Smoothing, space: Workspace) -> tuple[Tables, Smoothing]:
    """Give the order below as many counts as the context has distinct followers."""
    recursion = Recursion(counts, space)
    for k in range(1, counts.trie.order + 1):
        recursion.add_order(k, partial(_interpolate, np.array([0.0, 1.0]), 1))
    return recursion.tables(), request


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


def _sloped_rule(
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


# The textbook's linear interpolation: a weighted sum of each order's relative frequency.
#
# With S(k) the sum of the weights up to order k, the orders up to k, rescaled, give
# P(k) = s f(k) + (1 - s) P(k - 1), where f(k) is the frequency and s = weight(k) / S(k). So the sum
# is exactly a back-off model, with no approximation.

# Leaving out more tokens than this adds time and no accuracy.
MOST_LEFT_OUT = 100_000
# Each order is credited with this much of a token, so that no learned weight is 0.
_PRIOR = 0.01
_MOST_ROUNDS, _SETTLED, _LEAST_WEIGHT = 500, 1e-6, 1e-12


def weighted_sum(counts: Counts, request: Smoothing, space: Workspace) -> tuple[Tables, Smoothing]:
    order = counts.trie.order
    used = request.weights or _weights_by_leaving_out(counts, space)
    weights = [0.0, *used][-order - 1 :]
    recursion = Recursion(counts, space)
    for k in range(1, order + 1):
        below = sum(weights[:k])
        # A context that begins a sentence stands for all the longer ones, as if padded with <s>.
        usual, opening = (
            partial(_mix_in, own / (own + below) if below else 1.0, below / (own + below or 1))
            for own in (weights[k], sum(weights[k:]))
        )
        recursion.add_order(k, usual, opening_rule=opening)
    return recursion.tables(), replace(request, weights=used, auto=not request.weights)


def learn_weights(
    counts: Counts, matches: Iterable[Iterable[Int64s]], left_out: int = 0
) -> tuple[float, ...]:
    """The weights that make some tokens likeliest, the uniform distribution's first.

    `matches` has, for each order, the row of each token's context and its entry there, or ABSENT.
    `left_out` is 1 if the tokens are among those that were counted.
    """
    frequencies, is_seen = [], []
    tokens = counts.values[counts.trie.level(1)].sum(dtype=np.int64)
    for rows, entries in matches:
        # A context is followed as often as it occurs, and <s> occurs as often as </s>.
        totals = np.where(
            rows == ROOT, tokens, counts.at(np.where(rows == BOS_ENTRY, EOS_ENTRY, rows))
        )
        totals = np.where(rows == ABSENT, 0, totals - left_out)
        own = np.where(entries == ABSENT, 0, counts.at(entries) - left_out)
        frequencies.append(own / np.maximum(totals, 1))
        is_seen.append(totals > 0)
    uniform = np.full(len(frequencies[0]), 1 / counts.trie.outcomes)
    weights = _maximised(np.array([uniform, *frequencies]), np.array(is_seen))
    return tuple(float(f"{weight:.6g}") for weight in weights)


def _maximised(probs: Float64s, is_seen: Flags) -> Float64s:
    """Expectation-maximisation of each order's share s, over the tokens whose context it saw."""
    weights = np.full(len(probs), 1 / len(probs))
    for _ in range(_MOST_ROUNDS):
        credit = weights[:, None] * probs
        running = credit.cumsum(axis=0)
        scale = 1 / running[-1]
        shares = (credit[1:] @ scale + _PRIOR) / ((running[1:] * is_seen) @ scale + 2 * _PRIOR)
        passed_down = np.append(np.cumprod(1 - shares[::-1])[::-1], 1)
        earlier, weights = weights, np.maximum(np.append(1, shares) * passed_down, _LEAST_WEIGHT)
        if np.abs(weights / earlier - 1).max() < _SETTLED:
            break
    return weights


def _weights_by_leaving_out(counts: Counts, space: Workspace) -> tuple[float, ...]:
    trie, entries, matches = counts.trie, _spaced_tokens(counts, space), []
    for k in range(trie.order, 0, -1):
        entries = np.where(trie.lengths(entries) > k, trie.links_of(entries), entries)
        matches.append((trie.rows_of(entries), entries))
        trie.release_pages()
    return learn_weights(counts, reversed(matches), left_out=1)


def _spaced_tokens(counts: Counts, space: Workspace) -> Int64s:
    """Evenly spaced tokens of the corpus, each as the longest n-gram that ends at it."""
    trie, stored = counts.trie, counts.stored
    spacing = 1 + int(counts.values[trie.level(1)].sum(dtype=np.int64)) // MOST_LEFT_OUT
    spans = *trie.sentence_openings(), trie.level(trie.order)
    parts = [part for span in spans for part in chunks(span)]
    totals = list(space.map(lambda part: int(stored[part].sum(dtype=np.int64)), parts))

    def pick(task: tuple[slice, int]) -> Int64s:
        part, passed = task
        running = passed + np.cumsum(stored[part], dtype=np.int64)
        picks = np.diff(running // spacing, prepend=passed // spacing)
        return np.arange(part.start, part.stop).repeat(picks)

    tasks = zip(parts, accumulate(totals, initial=0), strict=False)
    return np.concatenate(list(space.map(pick, tasks)))


@lean_kernel
def _mix_in(
    share: float, rest: float, starts: Int64s, counts: Integers, probs: Float32s, backoffs: Float32s
) -> None:
    for row in range(len(backoffs)):
        total = 0
        for entry in range(starts[row], starts[row + 1]):
            total += counts[entry]
        backoffs[row] = rest if total else 1.0
        for entry in range(starts[row], starts[row + 1]):
            probs[entry] = share * counts[entry] / total + rest * probs[entry]
