"""Making a model small by rounding its probabilities and bit-packing all of it."""

from dataclasses import replace

from ngram.errors import whole_number
from ngram.runtime.memory import Budget
from ngram.runtime.workspace import Workspace
from ngram.store.contents import Contents
from ngram.store.packed.compacting import FEWEST_BITS, MOST_BITS, compacted

# The full model, which is read whole, and the compact one with its copies.
_BYTES_AN_ENTRY = 30


def compact_contents(contents: Contents, bits: int | None, budget: Budget) -> Contents:
    contents.refuse_ensemble("compacting")
    if bits is not None:
        bits = whole_number("bits", bits, FEWEST_BITS, MOST_BITS)
    elif contents.is_compact:
        return contents
    trie, threads = contents.tables.trie, budget.threads
    room = budget.room(trie.width)
    space = Workspace(threads, room if trie.size * _BYTES_AN_ENTRY > room else None)
    full_counts = None if contents.counts is None else contents.full_counts("compacting", threads)
    tables, counts = compacted(contents.full_tables(threads), full_counts, bits, space)
    return replace(contents, tables=tables, counts=counts)
