"""Scoring a short run of ids by finding its bigrams together, then its trigrams, and so on.

Following the automaton would wait for each read in turn, while these searches are independent. They
also need no suffix links, which a compact model has to work out.
"""

from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Int32s, Int64s
from ngram.runtime.jit import at, inlined
from ngram.store.access import (
    ABSENT,
    backoff_of,
    find_few,
    find_many,
    key_for,
    logprob_of,
    prefetch_backoff,
    prefetch_logprob,
    prefetch_row,
    unigram_of,
)
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT
from ngram.tokens.vocabulary import BOS, UNK, UNSEEN

_FEW_SEARCHES = 48


class Matches(NamedTuple):
    found: Int64s
    """found[k, i] is the entry of the k words that end at token i, or ABSENT."""
    keys: Int32s
    searching: Int64s

    @classmethod
    def empty(cls, order: int, size: int) -> "Matches":
        found = np.full((order + 1, size), ROOT, np.int64)
        return cls(found, np.empty(size, np.int32), np.empty((4, size), np.int64))


@inlined
def opens_sentence(token: int) -> bool:
    return (token == BOS) | (token == NO_CONTEXT)


@inlined
def find_matches(tables: AnyTables, has_suffixes: bool, ids: Int32s, matches: Matches) -> None:
    """With `has_suffixes`, no n-gram is looked for whose suffix was not found."""
    trie, found, keys = tables.trie, matches.found, matches.keys
    tokens, places = matches.searching[0], matches.searching[1]
    for i in range(len(ids)):
        found[1, i] = ABSENT if ids[i] == NO_CONTEXT else unigram_of(max(ids[i], UNK))
        prefetch_row(trie, found[1, i])
    for k in range(2, len(found)):
        # Each token is looked for in the row of the n-gram that ends just before it.
        shorter, longer, searches = found[k - 1], found[k], 0
        longer[0] = ABSENT
        for i in range(1, len(ids)):
            longer[i] = ABSENT
            tokens[at(searches)], places[at(searches)] = i, shorter[i - 1]
            may_exist = (shorter[i] != ABSENT) | (not has_suffixes)
            searches += (shorter[i - 1] != ABSENT) & may_exist & (not opens_sentence(ids[i]))
        for search in range(searches):
            i = tokens[search]
            keys[search] = key_for(trie, k, max(ids[i], UNK), shorter[i], found[k - 2, i - 1])
        if searches > _FEW_SEARCHES:
            find_many(trie, keys, places[:searches], matches.searching[2:])
        else:
            find_few(trie, keys, places[:searches], matches.searching[2:])
        for search in range(searches):
            longer[at(tokens[search])] = places[search]
            prefetch_row(trie, places[search])
    # Only a token's longest match is read, and the back-offs of the contexts that are longer.
    for i in range(1, len(ids)):
        prefetch_logprob(tables, found[len(found) - 1, i])
    for k in range(1, len(found) - 1):
        for i in range(1, len(ids)):
            if_no_longer = found[k + 1, i] >> 62  # all bits or none, which spares a branch
            prefetch_logprob(tables, found[k, i] & if_no_longer)
            prefetch_backoff(tables, found[k, i - 1] & if_no_longer)


@inlined
def score_token(
    tables: AnyTables, unseen_share: float, ids: Int32s, found: Int64s, i: int
) -> tuple[float, int]:
    """The log-probability of a token after the first, and the length of its longest match."""
    logprob, k = 0.0, len(found) - 1
    while found[k, i] == ABSENT:
        k -= 1
        if found[k, i - 1] != ABSENT:
            logprob += backoff_of(tables, found[k, i - 1])
    logprob += logprob_of(tables, found[k, i]) + (unseen_share if ids[i] == UNSEEN else 0.0)
    return logprob, k
