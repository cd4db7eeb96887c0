"""A KenLM binary file as a `Predictor`.

An entry of a probing file does not tell its words, and the next search needs them. So a state is
the words of its context, as the digits of one number: each is a column plus 1, the latest lowest.
"""

from typing import NoReturn

import numpy as np

from ngram.corpus.text import Text
from ngram.generation.predictor import Predictor
from ngram.runtime.arrays import Bytes, Float64s, Int32s, Integers
from ngram.runtime.jit import kernel, wide
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.scoring.score import STATE, Arrays, Inspect, SentenceScorer, Totals, add_up, find_columns
from ngram.scoring.scores import Scored
from ngram.store.contents import Contents
from ngram.store.kenlm import DAMAGED, KenlmTables, Layout, damaged, read_bits, score_ids
from ngram.tokens.ids import NO_CONTEXT, IdStream, encode, frame
from ngram.tokens.vocabulary import BOS, PADDING, UNK, PieceTable

_Inputs = Pinned[tuple[Layout, PieceTable, Arrays]]


class KenlmPredictor(SentenceScorer, Predictor):
    is_quick = True

    def __init__(self, contents: Contents, tables: KenlmTables) -> None:
        super().__init__(contents)
        self._tables = tables
        self._digit_bits = len(contents.vocabulary).bit_length()
        self.state_count = 1 << self._digit_bits * (self.order - 1)
        self._state_bytes = self.state_count.bit_length() // 8 + len(PADDING)
        self._layout = Pinned(tables.layout)
        self._step = DirectCall(_step, self._layout)

    @property
    def words(self) -> NoReturn:
        self._tables.refuse()

    def start(self, context: Text, bos: bool = True) -> int:
        tokenizer, state = self.contents.tokenizer, 0
        tokens = tokenizer.prompt_tokens(context) if isinstance(context, str) else context
        ids = encode([tokens], tokenizer, self.columns, bos=bos, eos=False).ids
        for column in ids[ids != NO_CONTEXT][1 - self.order :].tolist():
            state = self.advance(state, column)[1]
        return state

    def advance(self, state: int, column: int) -> tuple[float, int]:
        logprob, _, state = self.follow(state, column)
        return -np.inf if column == BOS else logprob, state

    def follow(self, state: int, column: int) -> tuple[float, int, int]:
        """The file's log-probability, even for <s>; the n-gram length matched; the next state."""
        digits, bits = state.to_bytes(self._state_bytes, "little"), self._digit_bits
        logprob, length, kept = self._step.call(digits, bits, column)
        if kept == DAMAGED:
            raise damaged(self._tables.name)
        return logprob, length, (state << bits | max(column, UNK) + 1) & (1 << bits * kept) - 1

    def probs(self, state: int) -> NoReturn:
        self._tables.refuse()

    def score(self, text: Text, bos: bool, eos: bool, inspect: Inspect | None = None) -> Totals:
        totals = SentenceScorer.score(self, text, bos, eos, inspect)
        if totals[STATE] == DAMAGED:
            raise damaged(self._tables.name)
        return totals

    def score_stream(self, stream: IdStream) -> Scored:
        logprobs, lengths = np.empty(len(stream.ids)), np.empty(len(stream.ids), np.int32)
        if _score_stream(self._layout, stream.ids, logprobs, lengths) == DAMAGED:
            raise damaged(self._tables.name)
        return Scored(stream, logprobs, lengths)

    def lengths(self, entries: Integers) -> Integers:
        return entries

    def _kernels(self, words: PieceTable, arrays: Arrays) -> tuple[DirectCall, DirectCall]:
        inputs = Pinned((self._tables.layout, words, arrays))
        return DirectCall(_score_line, inputs), DirectCall(_score_columns, inputs)


@kernel
def _score_stream(layout: Pinned[Layout], ids: Int32s, logprobs: Float64s, lengths: Int32s) -> int:
    return score_ids(unpin(layout), ids, wide(0), wide(BOS), logprobs, lengths)


@kernel
def _score_line(inputs: _Inputs, line: Bytes, bos: bool, eos: bool) -> Totals:
    _, words, arrays = unpin(inputs)
    return _score_columns(inputs, find_columns(words, line, arrays), bos, eos)


@kernel
def _score_columns(inputs: _Inputs, given: int, bos: bool, eos: bool) -> Totals:
    """In place of a state, the totals end with what `score_ids` returned."""
    layout, _, arrays = unpin(inputs)
    size = frame(arrays.columns, wide(0), given, bos, eos, arrays.ids, wide(0))
    kept = score_ids(layout, arrays.ids[:size], wide(0), wide(BOS), arrays.logprobs, arrays.orders)
    return add_up(arrays, size, kept)


@kernel
def _step(pinned: Pinned[Layout], state: Bytes, bits: int, column: int) -> tuple[float, int, int]:
    """The context is looked up again, for its back-offs. A state may be any number at all."""
    layout = unpin(pinned)
    size = len(layout.fields)
    while size > 1 and not read_bits(state, bits * (size - 2), bits):
        size -= 1
    ids, logprobs, lengths = np.empty(size, np.int32), np.empty(size), np.empty(size, np.int32)
    for i in range(size - 1):
        ids[i] = min(read_bits(state, bits * (size - 2 - i), bits), len(layout.numbers)) - 1
    ids[size - 1] = column
    kept = score_ids(layout, ids, size - 1, wide(NO_CONTEXT), logprobs, lengths)
    return logprobs[size - 1], wide(lengths[size - 1]), kept
