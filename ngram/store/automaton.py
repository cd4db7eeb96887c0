"""The tables read as an automaton, whose state is the longest context that has a row."""

import numpy as np

from ngram.runtime.arrays import Float64s, Integers
from ngram.runtime.jit import inlined
from ngram.store.access import ABSENT, backoff_of, find, has_row, link_of, logprob_of, row_start
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT, AnyTrie


@inlined
def state_after(trie: AnyTrie, entry: int) -> int:
    return entry if has_row(trie, entry) else link_of(trie, entry)


def states_after(trie: AnyTrie, entries: Integers) -> Integers:
    """`state_after` for many entries at once."""
    states = np.where(entries < trie.row_count, entries, trie.links_of(entries))
    return states.astype(trie.entry_type)


@inlined
def follow(tables: AnyTables, state: int, word: int) -> tuple[float, int]:
    """Return log P(word | state), and the entry of the longest n-gram that matched."""
    logprob, row = 0.0, state
    while True:
        entry = find(tables.trie, row, word)
        if entry != ABSENT:
            return logprob + logprob_of(tables, entry), entry
        logprob += backoff_of(tables, row)
        row = link_of(tables.trie, row)


@inlined
def shorter_logprob(tables: AnyTables, row: int, entry: int) -> float:
    """log P(the entry's word | the context that its row backs off to)."""
    trie = tables.trie
    link, lower = link_of(trie, entry), link_of(trie, row)
    logprob = logprob_of(tables, link)
    while link < row_start(trie, lower) and lower != ROOT:  # the suffix was pruned
        logprob += backoff_of(tables, lower)
        lower = link_of(trie, lower)
    return logprob


def next_words(tables: AnyTables, state: int) -> Float64s:
    """The log-probability that `follow` gives, for every word at once."""
    trie, rows, backoff = tables.trie, [], 0.0
    while True:
        row = slice(state, state + 1)
        rows.append((trie.entries(row), backoff))
        if state == ROOT:
            break
        backoff += tables.backoffs[row].item()
        state = trie.links_of(row).item()
    logprobs: Float64s = np.add(tables.logprobs[rows.pop()[0]], backoff, dtype=np.float64)
    for entries, backoff in reversed(rows):
        logprobs[trie.words_of(entries)] = tables.logprobs[entries] + np.float64(backoff)
    return logprobs
