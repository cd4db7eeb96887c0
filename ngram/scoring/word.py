"""Scoring one word, as a decoder does."""

from ngram.runtime.jit import brief_kernel
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.store.access import prefetch_backoff, prefetch_link, prefetch_row
from ngram.store.automaton import follow, state_after
from ngram.store.contents import Contents
from ngram.store.tables import Tables
from ngram.tokens.vocabulary import UNK, UNSEEN


def word_scorer(contents: Contents) -> DirectCall:
    """Its call takes a state and a column, unchecked, and gives a log-probability and a state."""
    return DirectCall(_advance, Pinned((contents.tables, contents.vocabulary.unseen_share)))


@brief_kernel
def _advance(model: Pinned[tuple[Tables, float]], state: int, column: int) -> tuple[float, int]:
    tables, unseen_share = unpin(model)
    logprob, entry = follow(tables, state, max(column, UNK))
    state = state_after(tables.trie, entry)
    # The next call most likely starts here, and these arrive while Python gets to it.
    prefetch_row(tables.trie, state)
    prefetch_link(tables.trie, state)
    prefetch_backoff(tables, state)
    return logprob + (unseen_share if column == UNSEEN else 0.0), state
