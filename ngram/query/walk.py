"""Scoring a stream of ids.

A step is two or three reads from memory, each depending on the last and likely to miss the
cache. So many sentences advance together, and each asks for its next read a turn ahead.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngram.arrays import Float64s, Int32s, Int64s, Integers
from ngram.counting.trie import ROOT
from ngram.jit import lean_kernel, prefetch, wide
from ngram.query.automaton import state_after
from ngram.smoothing.tables import Tables
from ngram.text.encoding import NO_CONTEXT, Stream
from ngram.text.vocabulary import BOS, UNK, UNSEEN

_LANES = 256


def walk(tables: Tables, stream: Stream, share: float) -> tuple[Float64s, Integers]:
    """Return each id's log-probability, 0 at a sentence's first slot, and its matched entry.

    An unseen word gets log P(<unk>) + `share`.
    """
    logprobs, entries = (
        np.zeros(len(stream.ids)),
        np.empty(len(stream.ids), tables.trie.links.dtype),
    )
    # Unsigned, so that the kernel need not allow for negative indices.
    scratch = np.empty((7, _LANES), np.uint32 if entries.dtype == np.int32 else np.int64)
    _walk(tables, *stream, share, scratch, logprobs, entries)
    return logprobs, entries


@lean_kernel
def _walk(
    tables: Tables,
    ids: Int32s,
    offsets: Int64s,
    share: float,
    scratch: NDArray[np.integer[Any]],
    logprobs: Float64s,
    entries: Integers,
) -> None:
    trie = tables.trie
    at, stop, state, word = scratch[0], scratch[1], scratch[2], scratch[3]
    low, size, queue = scratch[4], scratch[5], scratch[6]
    sentences = len(offsets) - 1
    lanes = min(_LANES, sentences)
    for lane in range(lanes):
        at[lane] = offsets[sentences * lane // lanes]
        stop[lane] = offsets[sentences * (lane + 1) // lanes]

    while lanes:
        searching = 0
        for lane in range(lanes):
            word[lane] = max(ids[at[lane]], UNK)
            if ids[at[lane]] == BOS or ids[at[lane]] == NO_CONTEXT or state[lane] == ROOT:
                low[lane], size[lane] = 1 + word[lane], 1
            else:
                low[lane] = trie.first[state[lane]]
                # A row is sorted, so word w is among its first w + 1. Common words are low.
                size[lane] = min(trie.first[state[lane] + 1] - low[lane], word[lane] + 1)
            prefetch(trie.words, low[lane] + (size[lane] >> 1))
            queue[searching] = lane
            searching += size[lane] > 1

        while searching:  # every lane's binary search, one halving at a time
            waiting, searching = searching, 0
            for i in range(waiting):
                lane = queue[i]
                half = size[lane] >> 1
                low[lane] += half * (trie.words[low[lane] + half] <= word[lane])
                size[lane] -= half
                prefetch(trie.words, low[lane] + (size[lane] >> 1))
                queue[searching] = lane
                searching += size[lane] > 1

        for lane in range(lanes):
            if size[lane] and trie.words[low[lane]] == word[lane]:
                prefetch(tables.logprobs, low[lane])
                prefetch(trie.first if low[lane] < len(tables.backoffs) else trie.links, low[lane])
            else:
                size[lane] = 0
                prefetch(tables.backoffs, state[lane])
                prefetch(trie.links, state[lane])

        for lane in range(lanes - 1, -1, -1):
            i, entry = at[lane], wide(low[lane])
            if not size[lane]:
                logprobs[i] += tables.backoffs[state[lane]]
                state[lane] = trie.links[state[lane]]
            else:
                if ids[i] == NO_CONTEXT:
                    entry = ROOT
                elif ids[i] != BOS:
                    logprobs[i] += tables.logprobs[entry] + (share if ids[i] == UNSEEN else 0.0)
                entries[i] = entry
                state[lane] = state_after(trie, entry)
                at[lane] += 1
            prefetch(trie.first, state[lane])
            if at[lane] == stop[lane]:
                lanes -= 1
                at[lane], stop[lane], state[lane] = at[lanes], stop[lanes], state[lanes]
