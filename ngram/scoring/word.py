"""Scoring one word, as a decoder does."""

from ngram.runtime.jit import brief_kernel, inlined
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.store.access import (
    backoff_of,
    find,
    link_of,
    logprob_of,
    prefetch_backoff,
    prefetch_link,
    prefetch_logprob,
    prefetch_row,
    prefetch_search,
    row_start,
    unigram_of,
)
from ngram.store.automaton import state_after
from ngram.store.contents import Contents
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.vocabulary import UNK, UNSEEN


def word_scorer(contents: Contents) -> DirectCall:
    """Its call takes a state and a column, unchecked, and gives a log-probability and a state."""
    return DirectCall(_advance, Pinned((contents.tables, contents.vocabulary.unseen_share)))


@brief_kernel
def _advance(model: Pinned[tuple[AnyTables, float]], state: int, column: int) -> tuple[float, int]:
    """What `follow` gives. It searches all the rows that `state` backs off to, not only until the
    word is found, because then their waits for memory overlap."""
    tables, unseen_share = unpin(model)
    trie, word, row = tables.trie, max(column, UNK), state
    while row != ROOT:
        prefetch_search(trie, row, word)
        row = link_of(trie, row)
    longest, row = unigram_of(word), state
    _prefetch_entry(tables, longest)
    while row != ROOT:
        entry = find(trie, row, word)
        _prefetch_entry(tables, entry)
        longest, row = max(longest, entry), link_of(trie, row)
    logprob, row = 0.0, state
    while longest < row_start(trie, row):  # shorter contexts' rows come earlier
        logprob += backoff_of(tables, row)
        row = link_of(trie, row)
    logprob += logprob_of(tables, longest)
    return logprob + (unseen_share if column == UNSEEN else 0.0), state_after(trie, longest)


@inlined
def _prefetch_entry(tables: AnyTables, entry: int) -> None:
    """The next call most likely has it as a context, and this arrives while Python gets there."""
    prefetch_logprob(tables, entry)
    prefetch_row(tables.trie, entry)
    prefetch_link(tables.trie, entry)
    prefetch_backoff(tables, entry)
