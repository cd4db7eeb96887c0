"""Scoring one sentence. Nearly all of its time is the cost of the call and waiting for memory."""

from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.runtime.arrays import Bytes, Flags, Float64s, Int32s, Int64s
from ngram.runtime.jit import at, brief_kernel, inlined, wide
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


class Arrays(NamedTuple):
    """What the kernels need for one sentence. The last three have a place for its opener too."""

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
_Inputs = Pinned[tuple[AnyTables, bool, float, Matches, PieceTable, Arrays]]
_Buffers = tuple[Arrays, DirectCall, DirectCall]


class SentenceScorer:
    """Threads may share one: each call takes buffers that no other is using."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._reads_bytes = contents.tokenizer.keeps_pieces and contents.tokenizer.splits_at_spaces
        self._idle: list[_Buffers] = []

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
            tokens = self._contents.tokenizer.tokens(text)
            if len(tokens) > _USUAL_CAPACITY:
                arrays, _, score_columns = self._buffers(len(tokens))
            columns = self._contents.vocabulary.columns
            arrays.columns[: len(tokens)] = [columns[token] for token in tokens]
            totals = score_columns.call(len(tokens), bool(bos), bool(eos))
        if inspect:
            inspect(arrays, totals[TOKENS])
        self._idle.append(kept)
        return totals

    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        tokenizer, made = self._contents.tokenizer, []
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
        return arrays, *self._kernels(self._contents.vocabulary.columns.pieces.table, arrays)

    def _kernels(self, words: PieceTable, arrays: Arrays) -> tuple[DirectCall, DirectCall]:
        """Those that score a line of bytes and a number of columns, bound to these arrays."""
        contents = self._contents
        model = contents.tables, contents.has_suffixes, contents.vocabulary.unseen_share
        matches = Matches.empty(contents.tables.trie.order, len(arrays.ids))
        inputs = Pinned((*model, matches, words, arrays))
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
    find_matches(tables, has_suffixes, ids[:size], matches)
    entry = max(found[1, 0], ROOT)
    for i in range(1, size):
        logprob, k = score_token(tables, unseen_share, ids, found, i)
        arrays.logprobs[i], arrays.orders[i], entry = logprob, k, found[k, i]
    return add_up(arrays, size, state_after(tables.trie, entry))
