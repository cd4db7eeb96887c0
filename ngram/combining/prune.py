"""Dropping n-grams. Those that stay keep their probabilities, and the back-offs make up the rest.

An n-gram that stays keeps its prefix, which holds its row, and its suffix, which KenLM expects.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ngram.errors import NgramError, option, whole_number
from ngram.runtime.arrays import Flags, Float32s, frozen
from ngram.store.building.levels import check_entries
from ngram.store.building.set_operations import subset
from ngram.store.contents import Contents
from ngram.store.row_sums import backed_off, fit_backoffs, row_totals
from ngram.store.tables import Tables
from ngram.store.trie import BOS_ENTRY, EOS_ENTRY, Trie

# How much less often an n-gram is expected in new text than it was seen. Chosen on held-out text.
_DISCOUNT = 0.95
# Stands in for log 0, so that n-grams with nothing to back off to can still be ranked.
_FLOOR = -200.0


def prune_contents(
    contents: Contents, min_counts: int | Sequence[int] | None, size: int | None, threads: int
) -> Contents:
    if min_counts is None and size is None:
        raise NgramError(f"say how far to prune, with {option('min_counts')} or {option('size')}")
    contents.refuse_ensemble("pruning")
    trie = contents.tables.trie
    check_entries(trie.size)
    if size is not None and (size := whole_number("size", size, 1)) < len(contents.vocabulary):
        raise NgramError(
            f"{option('size')} counts the {len(contents.vocabulary):,} unigrams, which all stay; "
            f"give at least that, or train with {option('min_count')} for a smaller vocabulary"
        )
    kept = np.ones(trie.size, np.bool_)
    if min_counts is not None:
        counts = contents.counts_for(option("min_counts"))
        for k, least in enumerate(_thresholds(min_counts, trie.order)[1:], 2):
            kept[trie.level(k)] = counts[trie.level(k)] >= least
    if size is not None and size + 1 < np.count_nonzero(kept):
        kept = _best(trie, np.where(kept, _worth(contents, threads), -np.inf), size + 1)
    if kept.all():
        return contents
    tables = _keep(contents.tables, kept, contents.smoothing.normalised, threads)
    smoothing = replace(contents.smoothing, pruned=True)
    return replace(contents, tables=tables, smoothing=smoothing, counts=None)


def _thresholds(min_counts: int | Sequence[int], order: int) -> list[int]:
    """The least count for each order. The last one given holds for those above it."""
    given = list(min_counts) if isinstance(min_counts, Iterable) else [1, min_counts]
    least = [max(whole_number("min_counts", each, 0, 2**31 - 1), 1) for each in given]
    if not least or least[0] > 1 or least != sorted(least):
        raise NgramError(
            f"{option('min_counts')} has a count for each order from the unigrams up, starting at "
            f"1 and never falling, as in 1, 2, 2, not {least}; "
            f"to drop rare words, train with {option('min_count')}"
        )
    if isinstance(min_counts, Iterable) and len(least) > order:
        raise NgramError(
            f"{option('min_counts')} has {len(least)} counts; give at most the order, {order}"
        )
    return (least + least[-1:] * order)[:order]


def _worth(contents: Contents, threads: int) -> Float32s:
    """Roughly how much of the log-likelihood of new text would be lost with each entry."""
    trie = contents.tables.trie
    logprobs = contents.tables.logprobs_of(slice(0, trie.size))
    gain = np.maximum(logprobs, _FLOOR) - np.maximum(backed_off(contents.tables, threads), _FLOOR)
    if contents.counts is not None:
        gain *= contents.counts - np.float32(_DISCOUNT)
        return gain
    # With no counts, the model's own probability of the whole n-gram says how common it is.
    joint = np.minimum(logprobs, 0)
    joint[BOS_ENTRY] = joint[EOS_ENTRY]  # as many sentences begin as end
    for k in range(2, trie.order + 1):
        joint[trie.level(k)] += joint[trie.parents(k)]
    # p log(p / q) - (p - q): the second term is what the row's other words win or lose.
    worth: Float32s = np.exp(joint) * (gain + np.expm1(np.minimum(-gain, 50)))
    return worth


def _best(trie: Trie, worth: Float32s, size: int) -> Flags:
    """The `size` best entries, where each is worth as much as the best that depends on it."""
    for k in range(trie.order, 2, -1):
        level = worth[trie.level(k)].copy()
        np.maximum.at(worth, trie.parents(k), level)
        np.maximum.at(worth, trie.links_of(trie.level(k)), level)
    worth[: trie.level(1).stop] = np.inf
    least = np.partition(worth, -size)[-size]
    kept: Flags = worth > least
    # Ties go to the shorter, so nothing stays without what it depends on.
    kept[np.flatnonzero(worth == least)[: size - np.count_nonzero(kept)]] = True
    return kept


def _keep(old: Tables, kept: Flags, normalised: bool, threads: int) -> Tables:
    trie, entries = subset(old.trie, kept, threads), np.flatnonzero(kept)
    logprobs, rows = old.logprobs_of(entries), entries[: trie.row_count]
    if not normalised:
        return Tables(trie, frozen(logprobs), frozen(old.backoffs_of(rows)))
    spare = row_totals(old, threads)[rows]
    for k in range(1, trie.order + 1):
        own = np.exp(logprobs[trie.level(k)], dtype=np.float64)
        spare -= np.bincount(trie.parents(k), own, len(spare))
    return fit_backoffs(trie, logprobs, spare, threads)
