"""Scoring a stream of ids.

A step is two or three reads from memory, each depending on the last and likely to miss the
cache. So many sentences advance together, and each asks for its next read a turn ahead.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import at, lean_kernel, prefetch, wide
from ngram.store.automaton import state_after
from ngram.store.tables import Tables
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT, Stream
from ngram.tokens.vocabulary import BOS, UNK, UNSEEN

_LANES = 512


def walk(tables: Tables, stream: Stream, share: float) -> tuple[Float64s, Integers]:
    """Return each id's log-probability, 0 at a sentence's first slot, and its matched entry.

    An unseen word gets log P(<unk>) + `share`.
    """
    logprobs, entries = (
        np.zeros(len(stream.ids)),
        np.empty(len(stream.ids), tables.trie.links.dtype),
    )
    # Unsigned, so that the kernel need not allow for negative indices.
    scratch = np.empty((8, _LANES), np.uint32 if entries.dtype == np.int32 else np.int64)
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
    place, stop, state, word = scratch[0], scratch[1], scratch[2], scratch[3]
    low, size, queue, missed = scratch[4], scratch[5], scratch[6], scratch[7]
    lanes, begun, tokens = 0, offsets[0], offsets[-1] - offsets[0]
    for end in offsets:  # each lane takes whole sentences, and about as many tokens as the others
        if end > begun and (end - offsets[0]) * len(place) >= (lanes + 1) * tokens:
            place[lanes], stop[lanes], state[lanes] = begun, end, ROOT
            lanes, begun = lanes + 1, end

    # No branch below depends on what is found: the lanes are sorted into queues instead.
    while lanes:
        searching = 0
        for lane in range(lanes):
            token = ids[place[lane]]
            word[lane] = column = max(token, UNK)
            start, end = trie.first[state[lane]], trie.first[at(state[lane] + 1)]
            is_unigram = (token == BOS) | (token == NO_CONTEXT) | (state[lane] == ROOT)
            low[lane] = 1 + column if is_unigram else start
            # A row is sorted, so word w is among its first w + 1. Common words are low.
            size[lane] = 1 if is_unigram else min(end - start, column + 1)
            prefetch(trie.words, low[lane] + (size[lane] >> 1))
            queue[at(searching)] = lane
            searching += size[lane] > 1

        while searching:  # every lane's binary search, one halving at a time
            waiting, searching = searching, 0
            for i in range(waiting):
                lane = queue[i]
                half = size[lane] >> 1
                low[lane] += half * (trie.words[low[lane] + half] <= word[lane])
                size[lane] -= half
                prefetch(trie.words, low[lane] + (size[lane] >> 1))
                queue[at(searching)] = lane
                searching += size[lane] > 1

        hits = misses = 0
        for lane in range(lanes):
            # An empty row may start at the very end.
            last = trie.words[at(min(wide(low[lane]), len(trie.words) - 1))]
            found = (size[lane] > 0) & (last == word[lane])
            queue[at(hits)] = missed[at(misses)] = lane
            hits, misses = hits + found, misses + (not found)
        for lane in missed[:misses]:
            prefetch(trie.links, state[lane])
            prefetch(tables.backoffs, state[lane])
        for lane in queue[:hits]:
            prefetch(tables.logprobs, low[lane])
            prefetch(trie.first if low[lane] < len(tables.backoffs) else trie.links, low[lane])

        for lane in missed[:misses]:
            logprobs[place[lane]] += tables.backoffs[state[lane]]
            state[lane] = trie.links[state[lane]]
            prefetch(trie.first, state[lane])
        for lane in queue[:hits][::-1]:
            i, token = place[lane], ids[place[lane]]
            entry = ROOT if token == NO_CONTEXT else wide(low[lane])
            logprob = tables.logprobs[at(entry)] + (share if token == UNSEEN else 0.0)
            logprobs[i] += 0.0 if (token == BOS) | (token == NO_CONTEXT) else logprob
            entries[i], state[lane], place[lane] = entry, state_after(trie, entry), i + 1
            prefetch(trie.first, state[lane])
            prefetch(ids, i + 8)
            prefetch(logprobs, i + 8)
            prefetch(entries, i + 8)
            if place[lane] == stop[lane]:
                lanes -= 1
                place[lane], stop[lane], state[lane] = place[lanes], stop[lanes], state[lanes]
