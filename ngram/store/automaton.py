"""The tables read as an automaton, whose state is the longest context that has a row."""

import numpy as np

from ngram.runtime.arrays import Float64s, Integers
from ngram.runtime.jit import inlined
from ngram.store.access import ABSENT, backoff_of, find, has_row, link_of, logprob_of
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie


@inlined
def state_after(trie: Trie, entry: int) -> int:
    return entry if has_row(trie, entry) else link_of(trie, entry)


def states_after(trie: Trie, entries: Integers) -> Integers:
    """`state_after` for many entries at once."""
    states = np.where(entries < len(trie.first) - 1, entries, trie.links[entries])
    return states.astype(trie.links.dtype)


@inlined
def follow(tables: Tables, state: int, word: int) -> tuple[float, int]:
    """Return log P(word | state), and the entry of the longest n-gram that matched."""
    logprob, row = 0.0, state
    while True:
        entry = find(tables.trie, row, word)
        if entry != ABSENT:
            return logprob + logprob_of(tables, entry), entry
        logprob += backoff_of(tables, row)
        row = link_of(tables.trie, row)


def backoff_chain(tables: Tables, state: int) -> list[tuple[slice, float]]:
    """The entries of each row from `state` down to the root, and the back-off that leads there."""
    trie, chain, backoff = tables.trie, [], 0.0
    while True:
        chain.append((slice(*trie.first[state : state + 2].tolist()), backoff))
        if state == ROOT:
            return chain
        backoff += tables.backoffs.item(state)
        state = trie.links.item(state)


def next_words(tables: Tables, state: int) -> tuple[Float64s, Integers]:
    """What `follow` returns, for every word at once."""
    width = tables.trie.level(1).stop - 1
    logprobs, entries = np.empty(width), np.empty(width, tables.trie.links.dtype)
    for row, backoff in reversed(backoff_chain(tables, state)):
        words = tables.trie.words[row]
        logprobs[words] = tables.logprobs[row] + np.float64(backoff)
        entries[words] = np.arange(row.start, row.stop, dtype=entries.dtype)
    return logprobs, entries
