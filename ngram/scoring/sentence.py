"""Scoring one sentence. Nearly all of its time is the cost of the call and waiting for memory.

Following the automaton would wait for each read in turn. But the n-grams that end at different
tokens are independent, so all the bigrams are looked up together, then all the trigrams, and so on.
"""

from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.runtime.arrays import Bytes, Flags, Float64s, Int32s, Int64s
from ngram.runtime.jit import at, brief_kernel, inlined, wide
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.scoring.explanation import Explanation, explanation_of
from ngram.store.access import (
    ABSENT,
    backoff_of,
    find_few,
    logprob_of,
    prefetch_backoff,
    prefetch_logprob,
    prefetch_row,
    unigram_of,
)
from ngram.store.automaton import state_after
from ngram.store.contents import Contents
from ngram.store.tables import Tables
from ngram.store.trie import ROOT
from ngram.tokens.ids import NO_CONTEXT, frame
from ngram.tokens.pieces import PADDING, PieceTable, find_pieces, scan_scratch
from ngram.tokens.vocabulary import UNK, UNSEEN

# Tokens that the arrays kept between calls have room for. A longer sentence gets its own.
_USUAL_CAPACITY = 1024
_LINE_END = b"\n" + PADDING

Totals = tuple[float, int, float, int, int]
"""The log-probability and the number of all the tokens, the same for the known ones, and the state
after the last. It is a plain tuple because a named one takes a tenth of the call to make."""
LOGPROB: Final = 0
TOKENS: Final = 1
STATE: Final = 4


class _Arrays(NamedTuple):
    columns: Int32s
    """The sentence as it was given."""
    ids: Int32s
    """The same between markers."""
    found: Int64s
    """found[k, i] is the entry of the k words that end at token i, or ABSENT."""
    words: Int32s
    searching: Int64s
    scanning: Int64s
    logprobs: Float64s
    orders: Int32s
    is_unknown: Flags


_Inputs = Pinned[tuple[Tables, bool, float, PieceTable, _Arrays]]


class _Buffers:
    """The arrays for one sentence at a time, and the kernels bound to them."""

    def __init__(self, contents: Contents, capacity: int) -> None:
        size, vocabulary = capacity + 2, contents.vocabulary
        self.arrays = _Arrays(
            columns=np.empty(size, np.int32),
            ids=np.empty(size, np.int32),
            words=np.empty(size, np.int32),
            found=np.empty((contents.tables.trie.order + 1, size), np.int64),
            searching=np.empty((4, size), np.int64),
            scanning=scan_scratch(),
            logprobs=np.empty(size),
            orders=np.empty(size, np.int32),
            is_unknown=np.empty(size, np.bool_),
        )
        words = vocabulary.columns.pieces.table
        # An imported model may have an n-gram without its suffix. A counted one cannot.
        has_suffixes = contents.counts is not None
        inputs = Pinned(
            (contents.tables, has_suffixes, vocabulary.unseen_share, words, self.arrays)
        )
        self.score_line = DirectCall(_score_line, inputs)
        self.score_columns = DirectCall(_score_columns, inputs)


class SentenceScorer:
    """Threads may share one: each call takes buffers that no other is using."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._reads_bytes = contents.tokenizer.keeps_pieces and contents.tokenizer.splits_at_spaces
        self._idle: list[_Buffers] = []

    def score(
        self,
        text: Text,
        bos: bool,
        eos: bool,
        inspect: Callable[[_Arrays, int], object] | None = None,
    ) -> Totals:
        """`inspect` is shown the arrays, and how many tokens they hold, before they are reused."""
        try:
            kept = self._idle.pop()
        except IndexError:
            kept = _Buffers(self._contents, _USUAL_CAPACITY)
        used = kept
        # A token and the space after it take two characters, so such a line fits the buffers.
        if self._reads_bytes and type(text) is str and len(text) < 2 * _USUAL_CAPACITY:
            line = text.replace("\n", " ").encode("utf-8", "surrogatepass") + _LINE_END
            totals: Totals = used.score_line.call(line, bool(bos), bool(eos))
        else:
            tokens = self._contents.tokenizer.tokens(text)
            if len(tokens) > _USUAL_CAPACITY:
                used = _Buffers(self._contents, len(tokens))
            columns = self._contents.vocabulary.columns
            used.arrays.columns[: len(tokens)] = [columns[token] for token in tokens]
            totals = used.score_columns.call(len(tokens), bool(bos), bool(eos))
        if inspect:
            inspect(used.arrays, totals[TOKENS])
        self._idle.append(kept)
        return totals

    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        tokens, figures = self._contents.tokenizer.tokens(text), []

        def keep(arrays: _Arrays, size: int) -> None:
            for array in arrays.logprobs, arrays.orders, arrays.is_unknown:
                figures.append(array[:size].tolist())

        self.score(text if type(text) is str and self._reads_bytes else tokens, bos, eos, keep)
        return explanation_of(tokens, *figures)


@brief_kernel
def _score_line(inputs: _Inputs, line: Bytes, bos: bool, eos: bool) -> Totals:
    _, _, _, words, arrays = unpin(inputs)
    size = find_pieces(words, line, arrays.scanning, arrays.columns) - 1
    for i in range(size):
        arrays.columns[i] = max(arrays.columns[i], UNSEEN)
    return _score_columns(inputs, size, bos, eos)


@brief_kernel
def _score_columns(inputs: _Inputs, given: int, bos: bool, eos: bool) -> Totals:
    tables, has_suffixes, unseen_share, _, arrays = unpin(inputs)
    ids, found = arrays.ids, arrays.found
    size = frame(arrays.columns, wide(0), given, bos, eos, ids, wide(0))
    _find_ngrams(tables, has_suffixes, arrays, size)

    total, known_total, known, entry = 0.0, 0.0, 0, max(found[1, 0], ROOT)
    for i in range(1, size):
        logprob, k = 0.0, len(found) - 1
        while found[k, i] == ABSENT:
            k -= 1
            if found[k, i - 1] != ABSENT:
                logprob += backoff_of(tables, found[k, i - 1])
        entry, is_unknown = found[k, i], ids[i] <= UNK
        logprob += logprob_of(tables, entry) + (unseen_share if ids[i] == UNSEEN else 0.0)
        total += logprob
        known_total += 0.0 if is_unknown else logprob
        known += not is_unknown
        arrays.logprobs[i - 1], arrays.orders[i - 1] = logprob, k
        arrays.is_unknown[i - 1] = is_unknown
    return total, size - 1, known_total, known, state_after(tables.trie, entry)


@inlined
def _find_ngrams(tables: Tables, has_suffixes: bool, arrays: _Arrays, size: int) -> None:
    trie, ids, found, words = tables.trie, arrays.ids, arrays.found, arrays.words
    tokens, places = arrays.searching[0], arrays.searching[1]
    for i in range(size):
        found[1, i] = ABSENT if ids[i] == NO_CONTEXT else unigram_of(max(ids[i], UNK))
        prefetch_row(trie, found[1, i])
    for k in range(2, len(found)):
        # Each token is looked for in the row of the n-gram that ends just before it.
        shorter, longer, searches = found[k - 1], found[k], 0
        longer[0] = ABSENT
        for i in range(1, size):
            longer[i] = ABSENT
            tokens[at(searches)], places[at(searches)] = i, shorter[i - 1]
            words[at(searches)] = max(ids[i], UNK)
            may_exist = (shorter[i] != ABSENT) | (not has_suffixes)
            searches += (shorter[i - 1] != ABSENT) & may_exist
            prefetch_backoff(tables, shorter[i - 1])
        find_few(trie, words, places[:searches], arrays.searching[2:])
        for search in range(searches):
            longer[at(tokens[search])] = places[search]
            prefetch_row(trie, places[search])
            prefetch_logprob(tables, places[search])
