"""Choosing a smoother's discounts, epsilon or weights so that held-out text is likeliest.

In: counts, and held-out sentences. Out: a `Smoothing` with those values filled in.
Order: the rows that the text visits are summarised, copies of the training text are screened out,
and the likelihood of the rest is maximised.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ngram.errors import NgramError, option
from ngram.runtime.arrays import Float64s, Int32s, Int64s, Integers, spans
from ngram.runtime.workspace import Workspace, finished, row_chunks
from ngram.smoothing.interpolated import (
    adjusted_counts,
    count_of_counts,
    discounted_shares,
    estimate_discounts,
    learn_weights,
)
from ngram.store.access import ABSENT, find_entries
from ngram.store.tables import INTERPOLATED, KNOTS, Discounts, Smoothing
from ngram.store.trie import ROOT, Counts, Trie
from ngram.tokens.ids import IdStream
from ngram.tokens.vocabulary import BOS, EOS, UNK

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Each row that held-out text visits is summarised as a histogram, so that trying a discount is
# quick. A *cell* of it has the entries of one count and of about one log(rank / followers).
_LAST_KNOT, _BINS, _BINS_A_NAT = KNOTS[-1], 180, 4
_CELLS = (_LAST_KNOT + 1) * _BINS


class Visits(NamedTuple):
    """The held-out tokens whose context of one length was seen in training."""

    tokens: Int64s
    rows: Int64s
    """For each token, its place among the distinct contexts."""
    counts: Int64s
    cells: Int64s
    totals: Float64s
    tallies: "csr_array[np.float64]"
    """For each distinct context, how many of its entries fall in each cell."""
    capped: Int64s
    rarity: Float64s
    """Each cell's count and rarity."""


def matches(trie: Trie, ids: Int32s) -> Iterator[tuple[Int64s, Int64s]]:
    """For each order, the row of each token's context and its entry there, or ABSENT."""
    rows = np.full(len(ids), ROOT, np.int64)
    for _ in range(trie.order):
        entries = find_entries(trie, rows, ids)
        trie.release_pages()
        yield np.where(ids == BOS, ABSENT, rows), entries
        rows = np.where(ids == BOS, ABSENT, np.roll(entries, 1))


def padded_matches(trie: Trie, ids: Int32s) -> list[Int64s]:
    """`matches`, where a context that reaches <s> stands for all the longer ones."""
    places = np.arange(len(ids))
    contexts = places - np.maximum.accumulate(places * (ids == BOS))
    found: list[Int64s] = []
    for k, level in enumerate(matches(trie, ids)):
        found.append(np.where(contexts >= k, level, found[-1]) if k else np.array(level))
    return found


def visits(trie: Trie, counts: Integers, offset: int, rows: Int64s, entries: Int64s) -> Visits:
    """The count of entry e is counts[e - offset]."""
    from scipy.sparse import csr_array, vstack

    tokens = np.flatnonzero((rows != ABSENT) & (trie.row_sizes(np.maximum(rows, ROOT)) > 0))
    distinct, places = np.unique(rows[tokens], return_inverse=True)
    sizes = trie.row_sizes(distinct).astype(np.int64)

    def counts_and_cells(entries: Int64s, followers: Int64s) -> Int64s:
        own = counts[entries - offset]
        bins = np.rint(np.log((trie.words_of(entries) + 1) / followers) * _BINS_A_NAT).astype(int)
        return np.array([own, np.minimum(own, _LAST_KNOT) * _BINS + _BINS // 2 + bins])

    totals, histograms = np.zeros(len(distinct)), [csr_array((0, _CELLS))]
    for part in row_chunks(np.append(0, sizes.cumsum()), slice(0, len(distinct))):
        some, starts = sizes[part], np.append(0, sizes[part].cumsum())
        members = spans(trie.first_entries(distinct[part]).astype(np.int64), some)
        own, cells = counts_and_cells(members, some.repeat(some))
        totals[part] = np.add.reduceat(own, starts[:-1])
        # Converting puts repeats side by side, so that they are summed with no sort.
        histogram = csr_array((np.ones(len(own)), cells, starts), (len(some), _CELLS)).tocsc()
        histogram.sum_duplicates()
        histograms.append(histogram.tocsr())
    found, is_seen = np.zeros((2, len(tokens)), np.int64), entries[tokens] != ABSENT
    found[:, is_seen] = counts_and_cells(entries[tokens[is_seen]], sizes[places[is_seen]])
    trie.release_pages()
    tallies = csr_array(vstack(histograms))
    used = np.append(0, np.flatnonzero(tallies.sum(axis=0)))  # unseen words are in cell 0
    capped, bins = np.divmod(used, _BINS)
    cells, rarity = used.searchsorted(found[1]), (bins - _BINS // 2) / _BINS_A_NAT
    return Visits(tokens, places, found[0], cells, totals[places], tallies[:, used], capped, rarity)


# Keeping out the dev text that would ruin a model: copies of the training text, and foreign text.
#
# Logs and names repeat by nature, so a sentence seen before proves nothing. But by Good and
# Turing's estimate, the n-grams of fresh text that were seen once in training, and those that were
# never seen, come in the ratio 2 N2 : N1, where Nr n-grams have count r. A copy has no unseen ones.

# Fresh dev text may be this much more familiar than the estimate.
_SLACK = 1.5
# Text is left out only if the log-likelihood ratio for copying is at least this, for each order.
_EVIDENCE = 5.0
# With a smaller share left, the rest is likely to be scraps of the same copy.
_LEAST_LEFT = 0.25
# Fewer words than this say nothing of a text's language, and cannot overcome tuning's prior.
_LEAST_WORDS = 20


def screened(counts: Counts, dev: IdStream) -> IdStream:
    """A user's dev text, less what was copied from the training text."""
    trie = counts.trie
    _refuse_foreign(trie, counts.values, dev)
    entries = padded_matches(trie, np.maximum(dev.ids, UNK))[-1][1]
    is_seen = entries != ABSENT
    if trie.order == 1:  # new words are all that shows text to be fresh, even if <unk> has a count
        is_seen &= dev.ids >= UNK
    return _without_leaks(counts, dev, np.where(is_seen, counts.at(entries), 0))


def _refuse_foreign(trie: Trie, counts: Integers, dev: IdStream) -> None:
    """Refuse text with under half of the known words that fresh text would have."""
    words, seen = dev.ids[(dev.ids != BOS) & (dev.ids != EOS)], counts[trie.level(1)]
    repeated = seen[EOS + 1 :][seen[EOS + 1 :] > 1].sum()
    due = len(words) * repeated / max(seen[EOS + 1 :].sum() + seen[UNK], 1)
    if due >= _LEAST_WORDS and (known := np.count_nonzero(words >= UNK)) < due / 2:
        raise NgramError(
            f"{1 - known / len(words):.0%} of the words in {option('dev')} are unknown, and tuning "
            "on it would ruin the model; give text of the training text's language and form, "
            f"or drop {option('dev')}"
        )


def _without_leaks(counts: Counts, dev: IdStream, met: Int64s) -> IdStream:
    """Drop the most familiar sentences, until the rest is as new as fresh text would be.

    `met` has the training count of the longest n-gram that ends at each id.
    """
    once, never = (
        np.add.reduceat((met == count) & (dev.ids != BOS), dev.offsets[:-1]) for count in (1, 0)
    )
    odds, order = _expected_odds(counts), counts.trie.order
    # One repeated word shows in `order` n-grams, which are one piece of evidence.
    if _evidence(int(once.sum()), int(never.sum()), odds * _SLACK) < _EVIDENCE * order:
        return dev
    # A copy that is cut into other sentences has a few new n-grams, so low odds are raised first.
    suspects = np.flatnonzero(once > max(odds, math.sqrt(odds)) * never)
    suspects = suspects[np.argsort(-once[suspects] / (never[suspects] + 1), kind="stable")]
    excess = once - odds * never
    needed = excess.sum() - np.cumsum(excess[suspects]) + excess[suspects] > 0
    is_kept, lengths = np.ones(len(once), np.bool_), np.diff(dev.offsets)
    is_kept[suspects[needed]] = False
    if not never[is_kept].any() or lengths[is_kept].sum() < _LEAST_LEFT * len(dev.ids):
        raise NgramError(
            f"{option('dev')} repeats the training text, and tuning on it would ruin the model; "
            f"take those sentences out of the training text, or drop {option('dev')}"
        )
    return IdStream(dev.ids[is_kept.repeat(lengths)], np.append(0, lengths[is_kept].cumsum()))


def _expected_odds(counts: Counts) -> float:
    """2 N2 / N1, of the longest n-grams and the shorter ones that begin a sentence."""
    longest = [counts.trie.level(counts.trie.order), *list(counts.trie.sentence_openings())[1:]]
    n = np.sum([count_of_counts(counts.stored, span, 2, Workspace(1)) for span in longest], axis=0)
    return float((2 * n[2] + 1) / (n[1] + 1))


def _evidence(once: int, never: int, odds: float) -> float:
    """The log-likelihood ratio of the odds that were met to those expected, if they are higher."""
    if once <= odds * never:
        return 0.0
    unit = (once + never) / (1 + odds)
    return sum(n * math.log(n / due) for n, due in ((once, odds * unit), (never, unit)) if n)


# Choosing a smoother's values so that held-out text is as likely as it can be.

# More held-out tokens than this add time and no accuracy.
MAX_TOKENS = 250_000
# The precision of a Gaussian prior at each estimate, so that a few sentences cannot move it far.
_PRIOR = 2.0
# Slopes multiply rarities of several nats, so they are searched for in smaller units.
_SLOPE_SCALE = 0.2
# Row c - 1: how the discount of count c is made up from those at the knots.
_BLEND = np.column_stack(
    [np.interp(np.arange(1, KNOTS[-1] + 1), KNOTS, unit) for unit in np.eye(len(KNOTS))]
)


def check_tunable(request: Smoothing) -> None:
    dev = option("dev")
    if request.discount or (request.name == "add-epsilon" and request.epsilon is not None):
        given = option("discount" if request.discount else "epsilon")
        raise NgramError(f"{dev} would choose {given}, which is given too; drop one of them")
    if request.weights:
        raise NgramError(
            f"{dev} would choose {option('weights')}, which are given too; drop one of them"
        )
    if request.name not in ("kneser-ney", "add-epsilon", INTERPOLATED):
        raise NgramError(
            f"{dev} tunes kneser-ney, add-epsilon and interpolated, not {request.name}; "
            f"drop {dev}, or use one of them"
        )


def held_out(streams: Iterable[IdStream]) -> IdStream:
    """Join the streams, keeping evenly spaced sentences if there are more than tuning needs."""
    ids = np.concatenate([np.empty(0, np.int32), *(stream.ids for stream in streams)])
    if not len(ids):
        raise NgramError(
            f"{option('dev')} has nothing to tune on; give text with at least one word"
        )
    sentences, spacing = np.cumsum(ids == BOS) - 1, math.ceil(len(ids) / MAX_TOKENS)
    ids = ids[sentences % spacing == 0]
    return IdStream(ids, np.append(np.flatnonzero(ids == BOS), len(ids)))


def tune(
    counts: Counts, request: Smoothing, dev: Iterable[IdStream], space: Workspace
) -> Smoothing:
    """Return the request with its discounts, epsilon or weights fitted to a user's dev text."""
    return fit(counts, request, screened(counts, held_out(dev)), space)


def fit(counts: Counts, request: Smoothing, held: IdStream, space: Workspace) -> Smoothing:
    """`tune`, on whole sentences that are known to be held out."""
    ids = np.maximum(held.ids, UNK)
    if request.name == "add-epsilon":
        return Smoothing(request.name, _best_epsilon(counts, ids), tuned=True)
    if request.name == INTERPOLATED:
        found = (level[:, ids != BOS] for level in padded_matches(counts.trie, ids))
        return Smoothing(request.name, weights=learn_weights(counts, found), tuned=True)
    return Smoothing(request.name, discounts=_best_discounts(counts, ids, space), tuned=True)


def minimise(
    loss: Callable[[Float64s], tuple[float, Float64s]], start: Float64s, steps: int
) -> Float64s:
    """Descend a function that also returns its gradient."""
    from scipy.optimize import minimize

    best: Float64s = minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": 1e-7}
    ).x
    return best


def _best_epsilon(counts: Counts, ids: Int32s) -> float:
    trie = counts.trie
    seen, outcomes = visits(trie, counts.values, 0, *padded_matches(trie, ids)[-1]), trie.outcomes

    def likelihood(epsilon: float) -> float:
        return float(np.log((seen.counts + epsilon) / (seen.totals + epsilon * outcomes)).sum())

    coarse = max(np.geomspace(1e-6, 1, 61), key=likelihood)
    fine = np.geomspace(max(coarse / 1.3, 1e-6), min(coarse * 1.3, 1), 61)
    return float(f"{max(fine, key=likelihood):.3g}")


def _best_discounts(counts: Counts, ids: Int32s, space: Workspace) -> tuple[Discounts, ...]:
    trie = counts.trie
    levels, start = [], np.zeros((trie.order, len(KNOTS) + 2))
    for k, (rows, entries) in enumerate(matches(trie, ids), 1):
        adjusted = adjusted_counts(counts, k, space)
        levels.append(visits(trie, finished(adjusted), trie.level(k).start, rows, entries))
        table = estimate_discounts(adjusted, space).table()
        # A discount is a share of its count, and the log-odds of that share can take any value.
        shares = np.clip(table[np.minimum(KNOTS, len(table) - 1)] / KNOTS, 1e-3, 1 - 1e-3)
        start[k - 1, :-2] = np.log(shares / (1 - shares))

    def discounts(values: Float64s, digits: int = 15) -> list[Discounts]:
        bounded = values.reshape(start.shape).clip(-8, 8)
        amounts = (KNOTS / (1 + np.exp(-bounded[:, :-2]))).round(digits).tolist()
        slopes = (bounded[:, -2:] * _SLOPE_SCALE).round(digits).tolist()
        return [
            Discounts(one, two, more, True, tuple(higher), tuple(pair))
            for (one, two, more, *higher), pair in zip(amounts, slopes, strict=True)
        ]

    def loss(values: Float64s) -> tuple[float, Float64s]:
        moved, uniform = values - start.ravel(), np.full(len(ids), 1 / trie.outcomes)
        likelihood, gradient = _likelihood(levels, discounts(values), uniform)
        return _PRIOR * np.square(moved).sum() / 2 - likelihood, _PRIOR * moved - gradient.ravel()

    return tuple(discounts(minimise(loss, start.ravel(), 60), 4))


def _likelihood(
    levels: list[Visits], discounts: list[Discounts], probs: Float64s
) -> tuple[float, Float64s]:
    """The held-out log-likelihood, and its gradient along each log-odds and each slope."""
    passed = []
    for level, order in zip(levels, discounts, strict=True):
        shares = discounted_shares(order, np.maximum(level.capped, 1), level.rarity)
        amounts, lower = level.capped * shares, probs[level.tokens]
        taken = np.asarray(level.tallies @ amounts)[level.rows]
        probs[level.tokens] = (level.counts - amounts[level.cells] + taken * lower) / level.totals
        passed.append((amounts * (1 - shares), lower, taken))
    gradient, by_prob = np.empty((len(levels), len(KNOTS) + 2)), 1 / probs
    for k, level in reversed(list(enumerate(levels))):
        (rise, lower, taken), here = passed[k], by_prob[level.tokens] / level.totals
        by_prob[level.tokens] = here * taken
        by_row = np.bincount(level.rows, here * lower, level.tallies.shape[0])
        by_cell = rise * (by_row @ level.tallies - np.bincount(level.cells, here, len(rise)))
        gradient[k, -2:] = np.bincount(level.capped > 1, by_cell * level.rarity, 2) * _SLOPE_SCALE
        # The chain rule, from the log-odds at each count to those at the knots.
        table, whole = discounts[k].table()[1:], np.arange(1, KNOTS[-1] + 1)
        spread = table * (1 - table / whole)
        by_count = np.bincount(level.capped, by_cell, len(whole) + 1)[1:] / spread
        gradient[k, :-2] = by_count @ _BLEND * spread[np.subtract(KNOTS, 1)]
    return float(np.log(probs).sum()), gradient
