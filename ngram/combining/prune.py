"""Dropping n-grams. Those that stay keep their probabilities, and the back-offs make up the rest.

An n-gram that stays keeps its prefix, which holds its row, and its suffix, which KenLM expects.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ngram.errors import NgramError, whole_number
from ngram.runtime.arrays import Flags, Float32s, frozen
from ngram.runtime.parallel import thread_count
from ngram.store.assembly import Level, check_entries, stack
from ngram.store.contents import Contents
from ngram.store.row_sums import backed_off, fit_backoffs, row_totals
from ngram.store.tables import Tables
from ngram.store.trie import Trie
from ngram.tokens.vocabulary import BOS, EOS

# How much less often an n-gram is expected in new text than it was seen. Chosen on held-out text.
_OPTIMISM = 0.95
# Stands in for log 0, so that n-grams with nothing to back off to can still be ranked.
_FLOOR = -200.0


def prune_contents(
    model: Contents, min_counts: int | Sequence[int] | None, size: int | None
) -> Contents:
    if min_counts is None and size is None:
        raise NgramError("say how far to prune, with min_counts or size")
    model.refuse_ensemble("pruning")
    trie, threads = model.tables.trie, thread_count(None)
    check_entries(len(trie.words))
    if size is not None and (size := whole_number("size", size, 1)) < len(model.vocabulary):
        raise NgramError(
            f"size counts the {len(model.vocabulary):,} unigrams, which all stay; "
            "give at least that, or train with min_count for a smaller vocabulary"
        )
    kept = np.ones(len(trie.words), np.bool_)
    if min_counts is not None:
        counts = model.counts_for("min_counts")
        for k, least in enumerate(_thresholds(min_counts, trie.order)[1:], 2):
            kept[trie.level(k)] = counts[trie.level(k)] >= least
    if size is not None and size + 1 < np.count_nonzero(kept):
        kept = _best(trie, np.where(kept, _worth(model, threads), -np.inf), size + 1)
    if kept.all():
        return model
    tables = _keep(model.tables, kept, model.smoothing.normalised, threads)
    smoothing = replace(model.smoothing, pruned=True)
    return replace(model, tables=tables, smoothing=smoothing, counts=None)


def _thresholds(min_counts: int | Sequence[int], order: int) -> list[int]:
    """The least count for each order. The last one given holds for those above it."""
    given = list(min_counts) if isinstance(min_counts, Iterable) else [1, min_counts]
    least = [max(whole_number("min_counts", each, 0, 2**31 - 1), 1) for each in given]
    if not least or least[0] > 1 or least != sorted(least):
        raise NgramError(
            "min_counts has a count for each order from the unigrams up, starting at 1 and never "
            f"falling, as in 1, 2, 2, not {least}; to drop rare words, train with min_count"
        )
    if isinstance(min_counts, Iterable) and len(least) > order:
        raise NgramError(f"min_counts has {len(least)} counts; give at most the order, {order}")
    return (least + least[-1:] * order)[:order]


def _worth(model: Contents, threads: int) -> Float32s:
    """Roughly how much of the log-likelihood of new text would be lost with each entry."""
    trie, logprobs, _ = model.tables
    gain = np.maximum(logprobs, _FLOOR) - np.maximum(backed_off(model.tables, threads), _FLOOR)
    if model.counts is not None:
        gain *= model.counts - np.float32(_OPTIMISM)
        return gain
    # With no counts, the model's own probability of the whole n-gram says how common it is.
    joint = np.minimum(logprobs, 0)
    joint[1 + BOS] = joint[1 + EOS]
    for k in range(2, trie.order + 1):
        joint[trie.level(k)] += joint[trie.level(k - 1)][Level.of_trie(trie, k).parents()]
    # p log(p / q) - (p - q): the second term is what the row's other words win or lose.
    worth: Float32s = np.exp(joint) * (gain + np.expm1(np.minimum(-gain, 50)))
    return worth


def _best(trie: Trie, worth: Float32s, size: int) -> Flags:
    """The `size` best entries, where each is worth as much as the best that depends on it."""
    for k in range(trie.order, 2, -1):
        level = worth[trie.level(k)].copy()
        np.maximum.at(worth[trie.level(k - 1)], Level.of_trie(trie, k).parents(), level)
        np.maximum.at(worth, trie.links[trie.level(k)], level)
    worth[: trie.level(1).stop] = np.inf
    least = np.partition(worth, -size)[-size]
    kept: Flags = worth > least
    # Ties go to the shorter, so nothing stays without what it depends on.
    kept[np.flatnonzero(worth == least)[: size - np.count_nonzero(kept)]] = True
    return kept


def _keep(old: Tables, kept: Flags, normalised: bool, threads: int) -> Tables:
    levels = []
    for k in range(1, old.trie.order + 1):
        starts, words = Level.of_trie(old.trie, k).select(kept[old.trie.level(k)])
        levels.append(Level(starts[np.append(kept[old.trie.level(k - 1)], True)], words))
    trie, logprobs, rows = stack(levels, threads), old.logprobs[kept], kept[: len(old.backoffs)]
    if not normalised:
        return Tables(trie, frozen(logprobs), frozen(old.backoffs[rows]))
    spare = row_totals(old, threads)[rows]
    parents = Level(trie.first, trie.words).parents()
    spare -= np.bincount(parents, np.exp(logprobs[1:], dtype=np.float64), len(spare))
    return fit_backoffs(trie, logprobs, spare, threads)
