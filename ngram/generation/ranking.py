"""Each row's entries from the likeliest down."""

import numpy as np

from ngram.runtime.arrays import Integers, frozen
from ngram.runtime.parallel import parallel_do, row_chunks, thread_count
from ngram.runtime.sorting import LOW_HALF, sort_rows
from ngram.store.contents import Contents
from ngram.tokens.vocabulary import BOS


def rank(model: Contents, smoothed: bool) -> Integers:
    """Reorder each row by smoothed probability or by count, ties by column, <unk> and <s> last."""
    trie = model.tables.trie
    ranked = np.zeros(len(trie.words), trie.links.dtype)

    def fill(rows: slice) -> None:
        span = trie.entries(rows)
        if smoothed or model.counts is None:
            # Floats sort as their bits do, once those of the negative ones are turned round.
            ranks = (0 - model.tables.logprobs[span]).view(np.int32)
            ranks[ranks < 0] ^= np.iinfo(np.int32).max
        elif model.counts.dtype == np.int32:
            ranks = -model.counts[span]
        else:
            ranks = np.unique(-model.counts[span], return_inverse=True)[1].astype(np.int32)
        ranks[trie.words[span] <= BOS] = np.iinfo(np.int32).max
        keys = ranks.astype(np.int64) << 32 | np.arange(len(ranks))
        starts = (trie.first[rows.start : rows.stop + 1] - span.start).astype(np.int32)
        sort_rows(keys, starts[:-1], np.diff(starts))
        ranked[span] = span.start + (keys & LOW_HALF)

    parallel_do(fill, row_chunks(trie.first, slice(0, len(trie.first) - 1)), thread_count(None))
    return frozen(ranked)
