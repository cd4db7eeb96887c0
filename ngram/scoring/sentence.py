"""Scoring one sentence. Nearly all of its time is the cost of the call and waiting for memory."""

from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.runtime.arrays import Bytes, Flags, Float64s, Int32s, Int64s
from ngram.runtime.jit import at, brief_kernel, wide
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.scoring.by_length import Matches, find_matches, score_token
from ngram.scoring.explanation import Explanation, explanation_of
from ngram.store.automaton import state_after
from ngram.store.contents import Contents
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.ids import frame
from ngram.tokens.pieces import PADDING, PieceTable, find_pieces, scan_scratch
from ngram.tokens.vocabulary import UNK, UNSEEN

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


class _Arrays(NamedTuple):
    line: Bytes
    columns: Int32s
    """The sentence as it was given."""
    ids: Int32s
    """The same between markers."""
    matches: Matches
    scanning: Int64s
    logprobs: Float64s
    orders: Int32s
    is_unknown: Flags


_Inputs = Pinned[tuple[AnyTables, bool, float, PieceTable, _Arrays]]


class _Buffers:
    """The arrays for one sentence at a time, and the kernels bound to them."""

    def __init__(self, contents: Contents, capacity: int) -> None:
        size, vocabulary = capacity + 2, contents.vocabulary
        self.arrays = _Arrays(
            line=np.zeros(_USUAL_BYTES + _AFTER_LINE, np.uint8),
            columns=np.empty(size, np.int32),
            ids=np.empty(size, np.int32),
            matches=Matches.empty(contents.tables.trie.order, size),
            scanning=scan_scratch(),
            logprobs=np.empty(size),
            orders=np.empty(size, np.int32),
            is_unknown=np.empty(size, np.bool_),
        )
        words = vocabulary.columns.pieces.table
        inputs = Pinned(
            (contents.tables, contents.has_suffixes, vocabulary.unseen_share, words, self.arrays)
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
        try:
            line = text.encode() if self._reads_bytes and type(text) is str else None
        except UnicodeEncodeError:  # it has half of a surrogate pair
            line = None
        if line is not None and len(line) < _USUAL_BYTES:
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
        tokens = (
            text
            if self._reads_bytes and type(text) is str
            else self._contents.tokenizer.tokens(text)
        )
        figures = []

        def keep(arrays: _Arrays, size: int) -> None:
            for array in arrays.logprobs, arrays.orders, arrays.is_unknown:
                figures.append(array[:size].copy())

        self.score(tokens, bos, eos, keep)
        return explanation_of(tokens, *figures)


@brief_kernel
def _score_line(inputs: _Inputs, line: Bytes, bos: bool, eos: bool) -> Totals:
    _, _, _, words, arrays = unpin(inputs)
    padded = arrays.line[: len(line) + _AFTER_LINE]
    for i in range(len(line)):
        padded[i] = _SPACE if line[at(i)] == _LINE_END else line[at(i)]
    padded[len(line)] = _LINE_END
    size = find_pieces(words, padded, arrays.scanning, arrays.columns) - 1
    for i in range(size):
        arrays.columns[i] = max(arrays.columns[i], UNSEEN)
    return _score_columns(inputs, size, bos, eos)


@brief_kernel
def _score_columns(inputs: _Inputs, given: int, bos: bool, eos: bool) -> Totals:
    tables, has_suffixes, unseen_share, _, arrays = unpin(inputs)
    ids, found = arrays.ids, arrays.matches.found
    size = frame(arrays.columns, wide(0), given, bos, eos, ids, wide(0))
    find_matches(tables, has_suffixes, ids[:size], arrays.matches)

    total, known_total, known, entry = 0.0, 0.0, 0, max(found[1, 0], ROOT)
    for i in range(1, size):
        logprob, k = score_token(tables, unseen_share, ids, found, i)
        entry, is_unknown = found[k, i], ids[i] <= UNK
        total += logprob
        known_total += 0.0 if is_unknown else logprob
        known += not is_unknown
        arrays.logprobs[i - 1], arrays.orders[i - 1] = logprob, k
        arrays.is_unknown[i - 1] = is_unknown
    return total, size - 1, known_total, known, state_after(tables.trie, entry)
