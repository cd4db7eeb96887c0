"""Making a model smaller: pruning drops n-grams, and compacting rounds and bit-packs them.

In and out: a model's contents.

An n-gram that survives pruning keeps its probability, and the back-offs make up the rest. It also
keeps its prefix, which holds its row, and its suffix, which KenLM expects. Pruning by counts takes
a slice at a time, so it works on disk and on a cluster. Pruning to a size ranks all the n-grams in
memory.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ngram.corpus.text import MAX_COUNT
from ngram.errors import NgramError, notify, option, whole_number
from ngram.runtime.arrays import Flags, Float32s
from ngram.runtime.memory import Budget, choose_budget
from ngram.runtime.workspace import Sliceable, Workspace, chunks, sliceable
from ngram.store.building.levels import check_entries
from ngram.store.building.subsets import backed_off, fit_backoffs, row_totals, subset
from ngram.store.contents import Contents
from ngram.store.packed.compacting import FEWEST_BITS, MOST_BITS, compacted
from ngram.store.tables import Tables
from ngram.store.trie import BOS_ENTRY, EOS_ENTRY, Trie
from ngram.tokens.vocabulary import EOS

MinCounts = int | Sequence[int]

# Peak bytes for each n-gram when pruning by counts: both models, and two sums for each row.
_PRUNING_BYTES = 53
# The same when compacting: the full model, and the compact one with its copies.
_COMPACTING_BYTES = 30
# How much less often an n-gram is expected in new text than it was seen. Chosen on held-out text.
_DISCOUNT = 0.95
# Stands in for log 0, so that n-grams with nothing to back off to can still be ranked.
_FLOOR = -200.0


def prune_contents(
    contents: Contents,
    min_counts: MinCounts | None,
    size: int | None,
    memory: int | str | None,
    threads: int,
) -> Contents:
    if min_counts is None and size is None:
        raise NgramError(f"say how far to prune, with {option('min_counts')} or {option('size')}")
    contents.refuse_ensemble("pruning")
    check_prunable(contents.smoothing.name)
    trie, budget = contents.tables.trie, choose_budget(memory, threads)
    least = None if min_counts is None else least_counts("min_counts", min_counts, trie.order)
    if memory is not None and size is not None:
        raise NgramError(
            f"{option('size')} ranks all the n-grams in memory; drop {option('memory')}, "
            f"or prune with {option('min_counts')} alone"
        )
    if memory is not None and contents.is_compact:
        raise NgramError(
            f"a compact model is unpacked in memory to be pruned; drop {option('memory')}, "
            "or prune the model that it was made from"
        )
    contents = contents.unpacked(threads)
    if least and size is None:
        return prune_rare(contents, least, pruning_space(contents, budget))
    return _prune_to_size(contents, whole_number("size", size, 1), least, threads)


def check_prunable(smoothing: str) -> None:
    if smoothing in ("mle", "add-epsilon"):
        raise NgramError(
            f"{smoothing} does not back off to shorter contexts, so it could predict nothing after "
            f"a pruned context; use another {option('smoothing')}, such as kneser-ney"
        )


def _prune_to_size(
    contents: Contents, size: int, least: list[int] | None, threads: int
) -> Contents:
    trie = contents.full_tables(threads).trie
    check_entries(trie.size)
    if size < len(contents.vocabulary):
        raise NgramError(
            f"{option('size')} counts the {len(contents.vocabulary):,} unigrams, which all stay; "
            f"give at least that, or train with {option('min_count')} for a smaller vocabulary"
        )
    space = Workspace(threads)
    kept = _common(contents, least, space)[0][:] if least else np.ones(trie.size, np.bool_)
    if np.count_nonzero(kept) <= size + 1:
        return prune_rare(contents, least, space) if least else contents
    kept = _best(trie, np.where(kept, _worth(contents, threads), -np.inf), size + 1)
    return contents.pruned_to(_keep(contents, kept, threads))


def least_counts(name: str, given: MinCounts, order: int) -> list[int]:
    """Check the option of this name, and return the least count for each order from 1 up."""
    listed = list(given) if isinstance(given, Iterable) else [1, given]
    least = [max(whole_number(name, each, 0, MAX_COUNT), 1) for each in listed]
    if not least or least[0] > 1 or least != sorted(least):
        raise NgramError(
            f"{option(name)} has a count for each order from the unigrams up, starting at "
            f"1 and never falling, as in 1, 2, 2, not {least}; "
            f"to drop rare words, train with {option('min_count')}"
        )
    if isinstance(given, Iterable) and len(least) > order:
        raise NgramError(f"{option(name)} has {len(least)} counts; give at most the order, {order}")
    if least[-1] == 1 or 0 in listed:  # KenLM's lists begin with 0
        outcome = "this drops nothing" if least[-1] == 1 else "0 is the same as 1"
        notify(
            f"{option(name)} gives the least count that stays, so {outcome}. "
            "2 drops what was seen once, where KenLM's number is 1."
        )
    return (least + least[-1:] * order)[:order]


def pruning_space(contents: Contents, budget: Budget) -> Workspace:
    """In memory if the model and the most that could be kept of it fit there together."""
    trie = contents.tables.trie
    return Workspace.for_job(trie.size * _PRUNING_BYTES, budget.room(trie.width), budget.threads)


def prune_rare(contents: Contents, least: list[int], space: Workspace) -> Contents:
    """Drop the n-grams that were seen less often than `least` has for their order."""
    kept, dropped = _common(contents, least, space)
    if not dropped:
        return contents
    tables = contents.full_tables(space.threads)
    return contents.pruned_to(subset(tables, kept, space, contents.smoothing.normalised))


def _common(contents: Contents, least: list[int], space: Workspace) -> tuple[Sliceable, int]:
    """Flag the entries that were seen often enough. Also return how many were not."""
    trie = contents.tables.trie
    counts = sliceable(contents.full_counts(option("min_counts"), space.threads))
    kept, dropped = space.empty(trie.size, np.bool_), 0
    # The root and the unigrams stay, even those that were never seen.
    for k, count in enumerate([0, 0, *least[1:]]):
        dropped += sum(space.map(partial(_flag, counts, count, kept), chunks(trie.level(k))))
    if not contents.has_text_counts:
        # In a list, a phrase may be commoner than its parts, and the sentence ends have no counts.
        flags = kept[:]
        for k in range(trie.order, 1, -1):
            level, parents = trie.level(k), trie.parents(k)
            is_end = (trie.words_of(level) == EOS) & (counts[level] == 0)
            flags[level] |= is_end & np.isin(parents, parents[flags[level]])
            flags[parents[flags[level]]] = flags[trie.links_of(level)[flags[level]]] = True
        kept[:], dropped = flags, int(np.count_nonzero(~flags))
    return kept, dropped


def _flag(counts: Sliceable, least: int, kept: Sliceable, entries: slice) -> int:
    kept[entries] = flags = counts[entries] >= least
    return len(flags) - int(np.count_nonzero(flags))


def _worth(contents: Contents, threads: int) -> Float32s:
    """Roughly how much of the log-likelihood of new text would be lost with each entry."""
    tables = contents.full_tables(threads)
    trie, logprobs = tables.trie, tables.logprobs_of(slice(None))
    gain = np.maximum(logprobs, _FLOOR) - np.maximum(backed_off(tables, threads), _FLOOR)
    if contents.counts is not None:
        gain *= contents.full_counts("pruning", threads) - np.float32(_DISCOUNT)
        return gain
    # With no counts, the model's own probability of the whole n-gram says how common it is.
    joint = np.minimum(logprobs, 0)
    joint[BOS_ENTRY] = joint[EOS_ENTRY]  # as many sentences begin as end
    for k in range(2, trie.order + 1):
        joint[trie.level(k)] += joint[trie.parents(k)]
    # p log(p / q) - (p - q): relative entropy. p - q is what the row's other words gain.
    worth: Float32s = np.exp(joint) * (gain + np.expm1(np.minimum(-gain, 50)))
    return worth


def _best(trie: Trie, worth: Float32s, size: int) -> Flags:
    """Flag the `size` best entries. A prefix or suffix ranks as high as any n-gram that has it."""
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


def _keep(contents: Contents, kept: Flags, threads: int) -> Tables:
    """The tables of the kept entries.

    `subset` cannot refit them, since an imported model may lack some suffixes.
    """
    whole = contents.full_tables(threads)
    part = subset(whole, kept, Workspace(threads), refit=False)
    if not contents.smoothing.normalised:
        return part
    trie, logprobs = part.trie, part.logprobs_of(slice(None)).copy()
    spare = row_totals(whole, threads)[kept[: whole.trie.row_count]]
    for k in range(1, trie.order + 1):
        own = np.exp(logprobs[trie.level(k)], dtype=np.float64)
        spare -= np.bincount(trie.parents(k), own, len(spare))
    return fit_backoffs(trie, logprobs, spare, threads)


def compact_contents(
    contents: Contents, bits: int | None, memory: int | str | None, threads: int
) -> Contents:
    budget = choose_budget(memory, threads)
    contents.refuse_ensemble("compacting")
    if bits is not None:
        bits = whole_number("bits", bits, FEWEST_BITS, MOST_BITS)
    elif contents.is_compact:
        return contents
    if memory is not None and contents.is_compact:
        raise NgramError(
            f"a compact model is unpacked in memory to be rounded again; drop {option('memory')}, "
            "or compact the model that it was made from"
        )
    trie, threads = contents.tables.trie, budget.threads
    space = Workspace.for_job(trie.size * _COMPACTING_BYTES, budget.room(trie.width), threads)
    full_counts = None if contents.counts is None else contents.full_counts("compacting", threads)
    tables, counts = compacted(contents.full_tables(threads), full_counts, bits, space)
    return replace(contents, tables=tables, counts=counts)
