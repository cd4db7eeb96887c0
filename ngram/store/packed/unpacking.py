"""From a compact model back to a full one, for the jobs that pass over all of it.

A level at a time, each link is one step from a shorter n-gram's, which is far quicker than reading
every entry by itself. Probabilities stay as they were rounded.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngram.runtime.arrays import Integers
from ngram.runtime.memory import available_memory
from ngram.runtime.parallel import chunks
from ngram.runtime.spill import Sliceable, finished
from ngram.runtime.workspace import Workspace
from ngram.store.columns import Column
from ngram.store.counts import RowTask, row_tasks
from ngram.store.packed.tables import PackedTables
from ngram.store.packed.trie import PackedTrie
from ngram.store.tables import Tables
from ngram.store.trie import AnyTrie, Trie, index_type
from ngram.tokens.vocabulary import EOS

_FULL_BYTES_AN_ENTRY = 24


def unpacked_tables(tables: PackedTables, threads: int) -> Tables:
    trie, space = tables.trie, _space_for(tables.trie, threads)
    return Tables(
        unpacked_trie(trie, threads),
        _unpacked(tables.logprobs, trie.size, np.float32, space),
        _unpacked(tables.backoffs, trie.row_count, np.float32, space),
    )


def unpacked_counts(counts: Column, trie: AnyTrie, threads: int) -> Integers:
    words = counts[trie.level(1)]
    tokens = int(words.sum() + words[EOS])  # each sentence has an <s> too
    return _unpacked(counts, trie.size, index_type(tokens), _space_for(trie, threads))


def _space_for(trie: AnyTrie, threads: int) -> Workspace:
    """Memory if the model would take under half of what is free, and otherwise scratch files."""
    return Workspace.for_job(trie.size * _FULL_BYTES_AN_ENTRY, available_memory() // 2, threads)


def _unpacked(column: Column, size: int, dtype: DTypeLike, space: Workspace) -> NDArray[Any]:
    array = space.empty(size, dtype)

    def copy(part: slice) -> None:
        array[part] = column[part]

    space.do(copy, chunks(slice(0, size)))
    return finished(array)


def unpacked_trie(packed: PackedTrie, threads: int) -> Trie:
    space = _space_for(packed, threads)
    first = _unpacked(packed.first, packed.row_count + 1, packed.entry_type, space)
    words, links = space.empty(packed.size, np.int32), space.empty(packed.size, packed.entry_type)
    trie = Trie(packed.levels, _as_written(words), _as_written(links), first)

    def copy(entries: slice) -> None:
        words[entries], links[entries] = packed.words_of(entries), packed.links_of(entries)

    def follow_ranks(last_shorter: int, task: RowTask) -> None:
        starts = first[trie.links[task.rows]].repeat(np.diff(task.starts))
        found = np.minimum(starts + packed.keys[task.entries], last_shorter)
        words[task.entries], links[task.entries] = trie.words[found], found

    for k in range(trie.order + 1):
        if packed.is_ranked[k]:
            work = partial(follow_ranks, trie.level(k).start - 1)
            space.do(work, row_tasks(first, trie.level(k - 1)))
        else:
            space.do(copy, chunks(trie.level(k)))
    return trie


def _as_written(array: Sliceable) -> NDArray[Any]:
    """A read-only view, which shows what is written to the array later."""
    return finished(array.view() if isinstance(array, np.ndarray) else array)
