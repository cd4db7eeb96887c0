"""Making a model small by rounding its probabilities and bit-packing all of it."""

from dataclasses import replace

from ngram.errors import NgramError, option, whole_number
from ngram.runtime.memory import choose_budget
from ngram.runtime.workspace import Workspace
from ngram.store.contents import Contents
from ngram.store.packed.compacting import FEWEST_BITS, MOST_BITS, compacted

# The full model, which is read whole, and the compact one with its copies.
_BYTES_AN_ENTRY = 30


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
    space = Workspace.for_job(trie.size * _BYTES_AN_ENTRY, budget.room(trie.width), threads)
    full_counts = None if contents.counts is None else contents.full_counts("compacting", threads)
    tables, counts = compacted(contents.full_tables(threads), full_counts, bits, space)
    return replace(contents, tables=tables, counts=counts)
