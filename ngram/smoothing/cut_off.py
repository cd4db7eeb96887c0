"""Back-off for a list that was cut off at a least count, whose orders may be of different scales.

    P(w | h) = count(hw) / total(h) if hw is listed, and else a(h) P(w | shorter h) / total(h)

Other smoothers learn from the rare n-grams, which such a list lacks. Here a(h) gives the unlisted
words what is missing of count(h), and at least Witten and Bell's share, in units of the order's
least count. But it gives no such word as much as a listed one, or that word would be listed too.
"""

import numpy as np

from ngram.runtime.arrays import Float64s, Int64s, frozen
from ngram.store.counts import Counts
from ngram.store.tables import Tables
from ngram.store.trie import BOS_ENTRY, EOS_ENTRY, ROOT, Trie
from ngram.tokens.vocabulary import EOS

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
