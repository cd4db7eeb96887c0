"""A KenLM binary file as a `Predictor`.

An entry of a probing file does not tell its words, and the next search needs them. So a state is
the words of its context, as the digits of one number: each is a column plus 1, the latest lowest.
"""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import numpy as np

from ngram.corpus.text import Text
from ngram.generation.predictor import Predictor
from ngram.runtime.arrays import Bytes, Flags, Float64s, Int32s, Integers
from ngram.runtime.jit import kernel, wide
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.scoring.scores import Scored
from ngram.scoring.sentence import STATE, TOKENS, Totals
from ngram.store.contents import Contents
from ngram.store.kenlm import DAMAGED, KenlmTables, Layout, damaged, read_bits, score_ids
from ngram.tokens.ids import NO_CONTEXT, IdStream, encode, frame
from ngram.tokens.pieces import PADDING, PieceTable, find_pieces, scan_scratch
from ngram.tokens.vocabulary import BOS, UNK, UNSEEN

_LINE_END = b"\n" + PADDING
_SCAN_SHAPE = scan_scratch().shape
_Inputs = Pinned[tuple[Layout, PieceTable]]


class _Figures(NamedTuple):
    logprobs: Float64s
    orders: Int32s
    is_unknown: Flags


class KenlmPredictor(Predictor):
    """Threads may share one, since each call makes its own arrays."""

    is_quick = True

    def __init__(self, contents: Contents, tables: KenlmTables) -> None:
        self.contents, self._tables = contents, tables
        self._digit_bits = len(contents.vocabulary).bit_length()
        self.state_count = 1 << self._digit_bits * (self.order - 1)
        self._state_bytes = self.state_count.bit_length() // 8 + len(PADDING)
        self._layout = Pinned(tables.layout)
        self._step = DirectCall(_step, self._layout)
        inputs = Pinned((tables.layout, contents.vocabulary.columns.pieces.table))
        self._score_line = DirectCall(_score_line, inputs)
        self._explain_line = DirectCall(_explain_line, inputs)
        self._reads_bytes = contents.tokenizer.keeps_pieces and contents.tokenizer.splits_at_spaces

    @property
    def sizes(self) -> list[int]:
        return list(self._tables.sizes)

    @property
    def layout(self) -> str:
        return self._tables.kind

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
        """The log-probability, which is the file's even for <s>; the length matched; a state."""
        digits, bits = state.to_bytes(self._state_bytes, "little"), self._digit_bits
        logprob, length, kept = self._step.call(digits, bits, column)
        if kept == DAMAGED:
            raise damaged(self._tables.name)
        return logprob, length, (state << bits | max(column, UNK) + 1) & (1 << bits * kept) - 1

    def probs(self, state: int) -> NoReturn:
        self._tables.refuse()

    def score(
        self,
        text: Text,
        bos: bool,
        eos: bool,
        inspect: Callable[[_Figures, int], object] | None = None,
    ) -> Totals:
        """As `SentenceScorer.score`. Only text that is split at spaces can be inspected."""
        if not (self._reads_bytes and type(text) is str):
            return super().score(text, bos, eos)
        line = text.replace("\n", " ").encode("utf-8", "surrogatepass") + _LINE_END
        if inspect:
            totals, *figures = self._explain_line.call(line, bool(bos), bool(eos))
        else:
            totals = self._score_line.call(line, bool(bos), bool(eos))
        if totals[STATE] == DAMAGED:
            raise damaged(self._tables.name)
        if inspect:
            inspect(_Figures(*figures), totals[TOKENS])
        return totals  # type: ignore[no-any-return]

    def score_stream(self, stream: IdStream) -> Scored:
        logprobs, lengths = np.empty(len(stream.ids)), np.empty(len(stream.ids), np.int32)
        if _score_stream(self._layout, stream.ids, logprobs, lengths) == DAMAGED:
            raise damaged(self._tables.name)
        return Scored(stream, logprobs, lengths)

    def lengths(self, entries: Integers) -> Integers:
        return entries


@kernel
def _score_stream(layout: Pinned[Layout], ids: Int32s, logprobs: Float64s, lengths: Int32s) -> int:
    return score_ids(unpin(layout), ids, wide(0), wide(BOS), logprobs, lengths)


@kernel
def _score_line(inputs: _Inputs, line: Bytes, bos: bool, eos: bool) -> Totals:
    """Returning arrays to Python would take as long as the scoring."""
    return _explain_line(inputs, line, bos, eos)[0]


@kernel
def _explain_line(
    inputs: _Inputs, line: Bytes, bos: bool, eos: bool
) -> tuple[Totals, Float64s, Int32s, Flags]:
    """In place of a state, the totals end with what `score_ids` returned."""
    layout, words = unpin(inputs)
    room = len(line) // 2 + 2  # a token and the space after it take two bytes
    columns, ids, logprobs = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    size = find_pieces(words, line, np.empty(_SCAN_SHAPE, np.int64), columns) - 1
    for i in range(size):
        columns[i] = max(columns[i], UNSEEN)
    size = frame(columns, wide(0), size, bos, eos, ids, wide(0))
    lengths, is_unknown = np.empty(size, np.int32), np.empty(size, np.bool_)
    outcome = score_ids(layout, ids[:size], wide(0), wide(BOS), logprobs, lengths)
    total, known_total, known = 0.0, 0.0, 0
    for i in range(1, size):
        is_unknown[i] = ids[i] <= UNK
        total += logprobs[i]
        known_total += 0.0 if is_unknown[i] else logprobs[i]
        known += not is_unknown[i]
    return (total, size - 1, known_total, known, outcome), logprobs[1:], lengths[1:], is_unknown[1:]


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
