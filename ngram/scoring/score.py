"""Scoring with back-off tables: a stream of sentences, one sentence, or one word.

In: tables and token ids. Out: the log-probability of each token, and the n-gram that it matched.
All three give what `store.access.follow` gives. Scoring mostly waits for memory, so each orders its
reads in its own way, to make them overlap:

- `score_stream` advances many sentences together, each in its own *lane*.
- `SentenceScorer` finds all of a sentence's bigrams together, then its trigrams, and so on. That
  needs no suffix links, so `score_stream` does the same where those are not stored.
- `word_scorer` searches all the rows that a state backs off to at once.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.runtime.arrays import Bytes, Flags, Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import at, brief_kernel, inlined, lean_kernel, prefetch, wide
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.scoring.scores import Explanation, explanation_of
from ngram.store.access import (
    ABSENT,
    backoff_of,
    find,
    find_few,
    find_many,
    has_row,
    key_for,
    link_of,
    logprob_of,
    prefetch_backoff,
    prefetch_link,
    prefetch_logprob,
    prefetch_row,
    prefetch_search,
    row_start,
    state_after,
    unigram_of,
)
from ngram.store.contents import Contents
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT, IdStream, frame
from ngram.tokens.vocabulary import BOS, PADDING, UNK, UNSEEN, PieceTable, find_pieces, scan_scratch

# Up to this many searches at a time, `find_few` is quicker than `find_many`.
_FEW_SEARCHES = 48

# The sentences that advance together. Each prefetches its next read a turn ahead.
_LANES = 512
# The ids that are scored together without suffix links.
_RUN = 512

# Tokens that the arrays kept between calls have room for. A longer sentence gets its own.
_USUAL_CAPACITY = 1024
# A token and the space after it take two bytes, so a line of up to this many fits those arrays.
_USUAL_BYTES = 2 * _USUAL_CAPACITY
_SPACE, _LINE_END = b" \n"
_AFTER_LINE = 1 + len(PADDING)

Totals = tuple[float, int, float, int, int]
"""The log-probability and the number of all the tokens, the same for the known ones, and the state
after the last. It is a plain tuple because a named one takes a tenth of the call to make."""
LOGPROB: Final = 0
TOKENS: Final = 1
STATE: Final = 4


class _Matches(NamedTuple):
    found: Int64s
    """found[k, i] is the entry of the k words that end at token i, or ABSENT."""
    keys: Int32s
    searching: Int64s

    @classmethod
    def empty(cls, order: int, size: int) -> "_Matches":
        found = np.full((order + 1, size), ROOT, np.int64)
        return cls(found, np.empty(size, np.int32), np.empty((4, size), np.int64))


@inlined
def opens_sentence(token: int) -> bool:
    return (token == BOS) | (token == NO_CONTEXT)


@inlined
def _find_matches(tables: AnyTables, has_suffixes: bool, ids: Int32s, matches: _Matches) -> None:
    """With `has_suffixes`, no n-gram is looked for whose suffix was not found."""
    trie, found, keys = tables.trie, matches.found, matches.keys
    tokens, places = matches.searching[0], matches.searching[1]
    for i in range(len(ids)):
        found[1, i] = ABSENT if ids[i] == NO_CONTEXT else unigram_of(max(ids[i], UNK))
        prefetch_row(trie, found[1, i])
    for k in range(2, len(found)):
        # Each token is looked for in the row of the n-gram that ends just before it.
        shorter, longer, searches = found[k - 1], found[k], 0
        longer[0] = ABSENT
        for i in range(1, len(ids)):
            longer[i] = ABSENT
            tokens[at(searches)], places[at(searches)] = i, shorter[i - 1]
            may_exist = (shorter[i] != ABSENT) | (not has_suffixes)
            searches += (shorter[i - 1] != ABSENT) & may_exist & (not opens_sentence(ids[i]))
        for search in range(searches):
            i = tokens[search]
            keys[search] = key_for(trie, k, max(ids[i], UNK), shorter[i], found[k - 2, i - 1])
        if searches > _FEW_SEARCHES:
            find_many(trie, keys, places[:searches], matches.searching[2:])
        else:
            find_few(trie, keys, places[:searches], matches.searching[2:])
        for search in range(searches):
            longer[at(tokens[search])] = places[search]
            prefetch_row(trie, places[search])
    # Only a token's longest match is read, and the back-offs of the contexts that are longer.
    for i in range(1, len(ids)):
        prefetch_logprob(tables, found[len(found) - 1, i])
    for k in range(1, len(found) - 1):
        for i in range(1, len(ids)):
            if_no_longer = found[k + 1, i] >> 62  # all bits or none, which avoids a branch
            prefetch_logprob(tables, found[k, i] & if_no_longer)
            prefetch_backoff(tables, found[k, i - 1] & if_no_longer)


@inlined
def _score_token(
    tables: AnyTables, unseen_share: float, ids: Int32s, found: Int64s, i: int
) -> tuple[float, int]:
    """The log-probability of a token after the first, and the length of its longest match."""
    logprob, k = 0.0, len(found) - 1
    while found[k, i] == ABSENT:
        k -= 1
        if found[k, i - 1] != ABSENT:
            logprob += backoff_of(tables, found[k, i - 1])
    logprob += logprob_of(tables, found[k, i]) + (unseen_share if ids[i] == UNSEEN else 0.0)
    return logprob, k


def score_stream(
    tables: AnyTables, stream: IdStream, unseen_share: float = 0.0
) -> tuple[Float64s, Integers]:
    """Return each id's log-probability, 0 at a sentence's first slot, and its matched entry.

    An unseen word gets log P(<unk>) + `unseen_share`.
    """
    logprobs = np.zeros(len(stream.ids))
    entries = np.empty(len(stream.ids), tables.trie.entry_type)
    if not tables.trie.stores_links:
        matches = _Matches.empty(tables.trie.order, _RUN + tables.trie.order + 1)
        has_suffixes = tables.trie.has_suffixes
        _score_by_length(tables, has_suffixes, stream.ids, unseen_share, matches, logprobs, entries)
        return logprobs, entries
    scratch, words = np.empty((6, _LANES), np.int64), np.empty(_LANES, np.int32)
    _score_in_lanes(tables, *stream, unseen_share, scratch, words, logprobs, entries)
    return logprobs, entries


@lean_kernel
def _score_in_lanes(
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
    lanes = _assign_lanes(offsets, places, stops)
    states[:] = ROOT
    while lanes:
        for lane in range(lanes):
            token = ids[at(places[lane])]
            words[lane] = max(token, UNK)
            found[lane] = ROOT if opens_sentence(token) else states[lane]
        find_many(trie, words, found[:lanes], scratch[4:])

        # Sorting the lanes by what they found avoids a branch that could not be predicted.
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
    matches: _Matches,
    logprobs: Float64s,
    entries: Integers,
) -> None:
    found = matches.found
    for start in range(0, len(ids), _RUN):
        first = max(start - len(found), 0)  # the run begins with the first token's context
        run = ids[first : start + _RUN]
        _find_matches(tables, has_suffixes, run, matches)
        for i in range(start - first, len(run)):
            k = 1
            if not opens_sentence(run[i]):
                logprobs[first + i], k = _score_token(tables, unseen_share, run, found, i)
            entries[first + i] = max(found[k, i], ROOT)


@inlined
def _assign_lanes(offsets: Int64s, starts: Int64s, stops: Int64s) -> int:
    """Give each lane whole sentences, and about as many tokens as the others. Return the lanes."""
    lanes, start, tokens = 0, offsets[0], offsets[-1] - offsets[0]
    for end in offsets:
        if end > start and (end - offsets[0]) * len(starts) >= (lanes + 1) * tokens:
            starts[lanes], stops[lanes] = start, end
            lanes, start = lanes + 1, end
    return lanes


class Arrays(NamedTuple):
    """What the kernels need for one sentence. The last three have a slot for its <s> too."""

    line: Bytes
    scanning: Int64s
    columns: Int32s
    """The sentence as it was given."""
    ids: Int32s
    """The same between markers."""
    logprobs: Float64s
    orders: Int32s
    is_unknown: Flags


Inspect = Callable[[Arrays, int], object]
_Inputs = Pinned[tuple[AnyTables, bool, float, _Matches, PieceTable, Arrays]]
_Buffers = tuple[Arrays, DirectCall, DirectCall]


class SentenceScorer:
    """Threads may share one: each call takes buffers that no other is using."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents
        self._reads_bytes = contents.tokenizer.keeps_pieces and contents.tokenizer.splits_at_spaces
        self._idle: list[_Buffers] = []
        self._has_suffixes, self._order = contents.has_suffixes, len(contents.tables.sizes)

    def score(self, text: Text, bos: bool, eos: bool, inspect: Inspect | None = None) -> Totals:
        """`inspect` is shown the arrays, and the number of tokens, before they are reused."""
        try:
            kept = self._idle.pop()
        except IndexError:
            kept = self._buffers(_USUAL_CAPACITY)
        arrays, score_line, score_columns = kept
        try:
            line = text.encode() if self._reads_bytes and type(text) is str else None
        except UnicodeEncodeError:  # it has half of a surrogate pair
            line = None
        if line is not None and len(line) < _USUAL_BYTES:
            totals: Totals = score_line.call(line, bool(bos), bool(eos))
        else:
            tokens = self.contents.tokenizer.tokens(text)
            if len(tokens) > _USUAL_CAPACITY:
                arrays, _, score_columns = self._buffers(len(tokens))
            columns = self.contents.vocabulary.columns
            arrays.columns[: len(tokens)] = [columns[token] for token in tokens]
            totals = score_columns.call(len(tokens), bool(bos), bool(eos))
        if inspect:
            inspect(arrays, totals[TOKENS])
        self._idle.append(kept)
        return totals

    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        tokenizer, made = self.contents.tokenizer, []
        if self._reads_bytes and type(text) is str:
            tokens = tokenizer.kind.split(text)
        else:
            text = tokens = tokenizer.tokens(text)

        def keep(arrays: Arrays, size: int) -> None:
            made.append(
                explanation_of(tokens, size, arrays.logprobs, arrays.orders, arrays.is_unknown)
            )

        self.score(text, bos, eos, keep)
        return made[0]

    def _buffers(self, capacity: int) -> _Buffers:
        size = capacity + 2
        arrays = Arrays(
            line=np.zeros(_USUAL_BYTES + _AFTER_LINE, np.uint8),
            scanning=scan_scratch(),
            columns=np.empty(size, np.int32),
            ids=np.empty(size, np.int32),
            logprobs=np.empty(size),
            orders=np.empty(size, np.int32),
            is_unknown=np.empty(size, np.bool_),
        )
        return arrays, *self._kernels(self.contents.vocabulary.columns.pieces.table, arrays)

    def _kernels(self, words: PieceTable, arrays: Arrays) -> tuple[DirectCall, DirectCall]:
        """The kernels that score a line of bytes and a list of columns, bound to these arrays."""
        model = self.contents.tables, self._has_suffixes, self.contents.vocabulary.unseen_share
        inputs = Pinned((*model, _Matches.empty(self._order, len(arrays.ids)), words, arrays))
        return DirectCall(_score_line, inputs), DirectCall(_score_columns, inputs)


@inlined
def find_columns(words: PieceTable, line: Bytes, arrays: Arrays) -> int:
    """Note the column of each of a line's pieces, and return how many they are."""
    padded = arrays.line[: len(line) + _AFTER_LINE]
    for i in range(len(line)):
        padded[i] = _SPACE if line[at(i)] == _LINE_END else line[at(i)]
    padded[len(line)] = _LINE_END
    size = find_pieces(words, padded, arrays.scanning, arrays.columns) - 1
    for i in range(size):
        arrays.columns[i] = max(arrays.columns[i], UNSEEN)
    return size


@inlined
def add_up(arrays: Arrays, size: int, state: int) -> Totals:
    """The totals of `size` ids that have been scored. It also notes which are unknown."""
    total, known_total, known = 0.0, 0.0, 0
    for i in range(1, size):
        logprob, is_unknown = arrays.logprobs[at(i)], arrays.ids[at(i)] <= UNK
        arrays.is_unknown[at(i)] = is_unknown
        total += logprob
        known_total += 0.0 if is_unknown else logprob
        known += not is_unknown
    return total, size - 1, known_total, known, state


@brief_kernel
def _score_line(inputs: _Inputs, line: Bytes, bos: bool, eos: bool) -> Totals:
    _, _, _, _, words, arrays = unpin(inputs)
    return _score_columns(inputs, find_columns(words, line, arrays), bos, eos)


@brief_kernel
def _score_columns(inputs: _Inputs, given: int, bos: bool, eos: bool) -> Totals:
    tables, has_suffixes, unseen_share, matches, _, arrays = unpin(inputs)
    ids, found = arrays.ids, matches.found
    size = frame(arrays.columns, wide(0), given, bos, eos, ids, wide(0))
    _find_matches(tables, has_suffixes, ids[:size], matches)
    entry = max(found[1, 0], ROOT)
    for i in range(1, size):
        logprob, k = _score_token(tables, unseen_share, ids, found, i)
        arrays.logprobs[i], arrays.orders[i], entry = logprob, k, found[k, i]
    return add_up(arrays, size, state_after(tables.trie, entry))


def word_scorer(contents: Contents) -> DirectCall:
    """Its call takes a state and a column, unchecked, and gives a log-probability and a state."""
    return DirectCall(_advance, Pinned((contents.tables, contents.vocabulary.unseen_share)))


@brief_kernel
def _advance(model: Pinned[tuple[AnyTables, float]], state: int, column: int) -> tuple[float, int]:
    """What `follow` gives. It searches all the rows that `state` backs off to, not only until the
    word is found, because then their waits for memory overlap."""
    tables, unseen_share = unpin(model)
    trie, word, row = tables.trie, max(column, UNK), state
    while row != ROOT:
        prefetch_search(trie, row, word)
        row = link_of(trie, row)
    longest, row = unigram_of(word), state
    _prefetch_entry(tables, longest)
    while row != ROOT:
        entry = find(trie, row, word)
        _prefetch_entry(tables, entry)
        longest, row = max(longest, entry), link_of(trie, row)
    logprob, row = 0.0, state
    while longest < row_start(trie, row):  # shorter contexts' rows come earlier
        logprob += backoff_of(tables, row)
        row = link_of(trie, row)
    logprob += logprob_of(tables, longest)
    return logprob + (unseen_share if column == UNSEEN else 0.0), state_after(trie, longest)


@inlined
def _prefetch_entry(tables: AnyTables, entry: int) -> None:
    """The entry is probably the next call's state, so it is fetched while Python runs."""
    prefetch_logprob(tables, entry)
    prefetch_row(tables.trie, entry)
    prefetch_link(tables.trie, entry)
    prefetch_backoff(tables, entry)
