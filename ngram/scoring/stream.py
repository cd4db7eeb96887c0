"""Scoring a stream of ids.

A step is two or three reads from memory, each depending on the last and likely to miss the
cache. So many *lanes* of sentences advance together, and each asks for its next read a turn ahead.
That follows suffix links, which are slow in a compact model, so it is scored as a sentence is.
"""

import numpy as np

from ngram.runtime.arrays import Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import at, inlined, lean_kernel, prefetch
from ngram.scoring.by_length import Matches, find_matches, opens_sentence, score_token
from ngram.store.access import (
    ABSENT,
    backoff_of,
    find_many,
    has_row,
    link_of,
    logprob_of,
    prefetch_backoff,
    prefetch_link,
    prefetch_logprob,
    prefetch_row,
)
from ngram.store.automaton import state_after
from ngram.store.packed.tables import PackedTables
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT, IdStream
from ngram.tokens.vocabulary import UNK, UNSEEN

_LANES = 512
# A compact model's ids are scored this many at a time.
_RUN = 512


def score_stream(
    tables: AnyTables, stream: IdStream, unseen_share: float = 0.0
) -> tuple[Float64s, Integers]:
    """Return each id's log-probability, 0 at a sentence's first slot, and its matched entry.

    An unseen word gets log P(<unk>) + `unseen_share`.
    """
    logprobs = np.zeros(len(stream.ids))
    entries = np.empty(len(stream.ids), tables.trie.entry_type)
    if isinstance(tables, PackedTables):
        matches = Matches.empty(tables.trie.order, _RUN + tables.trie.order + 1)
        has_suffixes = tables.trie.has_suffixes
        _score_by_length(tables, has_suffixes, stream.ids, unseen_share, matches, logprobs, entries)
        return logprobs, entries
    scratch, words = np.empty((6, _LANES), np.int64), np.empty(_LANES, np.int32)
    _score(tables, *stream, unseen_share, scratch, words, logprobs, entries)
    return logprobs, entries


@lean_kernel
def _score(
    tables: AnyTables,
    ids: Int32s,
    offsets: Int64s,
    unseen_share: float,
    scratch: Int64s,
    words: Int32s,
    logprobs: Float64s,
    entries: Integers,
) -> None:
    trie = tables.trie
    places, stops, states, found = scratch[0], scratch[1], scratch[2], scratch[3]
    hits, misses = scratch[4], scratch[5]
    lanes = _share_out(offsets, places, stops)
    states[:] = ROOT
    while lanes:
        for lane in range(lanes):
            token = ids[at(places[lane])]
            words[lane] = max(token, UNK)
            found[lane] = ROOT if opens_sentence(token) else states[lane]
        find_many(trie, words, found[:lanes], scratch[4:])

        # Sorting the lanes by what they found spares a branch that could not be predicted.
        hit = missed = 0
        for lane in range(lanes):
            hits[at(hit)] = misses[at(missed)] = lane
            hit += found[lane] != ABSENT
            missed += found[lane] == ABSENT
        for i in range(missed):
            prefetch_link(trie, states[at(misses[i])])
            prefetch_backoff(tables, states[at(misses[i])])
        for i in range(hit):
            entry = found[at(hits[i])]
            prefetch_logprob(tables, entry)
            if not has_row(trie, entry):
                prefetch_link(trie, entry)

        for i in range(missed):  # these try the same word again, after a shorter context
            lane = at(misses[i])
            logprobs[at(places[lane])] += backoff_of(tables, states[lane])
            states[lane] = link_of(trie, states[lane])
            prefetch_row(trie, states[lane])
        for i in range(hit - 1, -1, -1):  # from the last, whose place a finished lane takes
            lane = at(hits[i])
            place = at(places[lane])
            entry = ROOT if ids[place] == NO_CONTEXT else found[lane]
            logprob = logprob_of(tables, entry) + (unseen_share if ids[place] == UNSEEN else 0.0)
            logprobs[place] += 0.0 if opens_sentence(ids[place]) else logprob
            entries[place], states[lane] = entry, state_after(trie, entry)
            places[lane] += 1
            prefetch_row(trie, states[lane])
            prefetch(ids, places[lane] + 8)
            prefetch(logprobs, places[lane] + 8)
            prefetch(entries, places[lane] + 8)
            if places[lane] == stops[lane]:
                lanes -= 1
                places[lane], stops[lane], states[lane] = places[lanes], stops[lanes], states[lanes]


@lean_kernel
def _score_by_length(
    tables: AnyTables,
    has_suffixes: bool,
    ids: Int32s,
    unseen_share: float,
    matches: Matches,
    logprobs: Float64s,
    entries: Integers,
) -> None:
    found = matches.found
    for start in range(0, len(ids), _RUN):
        first = max(start - len(found), 0)  # the run begins with the first token's context
        run = ids[first : start + _RUN]
        find_matches(tables, has_suffixes, run, matches)
        for i in range(start - first, len(run)):
            k = 1
            if not opens_sentence(run[i]):
                logprobs[first + i], k = score_token(tables, unseen_share, run, found, i)
            entries[first + i] = max(found[k, i], ROOT)


@inlined
def _share_out(offsets: Int64s, starts: Int64s, stops: Int64s) -> int:
    """Give each lane whole sentences, and about as many tokens as the others. Return the lanes."""
    lanes, start, tokens = 0, offsets[0], offsets[-1] - offsets[0]
    for end in offsets:
        if end > start and (end - offsets[0]) * len(starts) >= (lanes + 1) * tokens:
            starts[lanes], stops[lanes] = start, end
            lanes, start = lanes + 1, end
    return lanes
