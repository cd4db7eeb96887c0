"""Models whose tables are right only after a whole context, as `Predictor`s.

A context may be short, at the start of a sentence or without <s>. A row of the tables cannot tell
that from one that was never seen, so the states here count their context too.
"""

import math
from collections.abc import Mapping

import numpy as np

from ngram.corpus.text import Text
from ngram.generation.backoff import BackoffPredictor
from ngram.generation.predictor import Ranking, StreamSentenceScorer
from ngram.runtime.arrays import Float64s
from ngram.scoring.explanation import Explanation
from ngram.scoring.scores import Scored
from ngram.scoring.sentence import LOGPROB, STATE, TOKENS, Totals
from ngram.smoothing.methods import resmoothed
from ngram.smoothing.request import SmoothingRequest
from ngram.smoothing.stupid_backoff import refund
from ngram.store.trie import ROOT
from ngram.tokens.ids import IdStream
from ngram.tokens.vocabulary import BOS, MARKERS, Vocabulary


class _CountingContext:
    def __init__(self, words: BackoffPredictor) -> None:
        self._words, self.contents = words, words.contents
        self._order = words.contents.tables.trie.order
        self.state_count = words.state_count * self._order

    @property
    def vocabulary(self) -> Vocabulary:
        return self._words.vocabulary

    @property
    def columns(self) -> Mapping[str, int]:
        return self._words.columns

    def word(self, column: int) -> str:
        return self._words.word(column)


class Refunding(_CountingContext):
    """Stupid back-off's tables charge each word for all the steps down from the top order. This
    gives back those that a short context never took (see `smoothing.stupid_backoff`)."""

    def __init__(self, words: BackoffPredictor) -> None:
        super().__init__(words)
        self._refunds = [refund(self._order, context) for context in range(self._order)]

    def start(self, context: Text, bos: bool = True) -> int:
        if isinstance(context, str):
            context = self.contents.tokenizer.prompt_tokens(context)
        return self.score(context, bos, eos=False)[2]

    def score(self, text: Text, bos: bool, eos: bool) -> tuple[float, int, int]:
        """One sentence's log-score, how many tokens it covers, and the state after it."""
        openings: list[int] = []
        totals = self._words.sentences.score(
            text, bos, eos, lambda arrays, _: openings.append(arrays.ids.item(0))
        )
        first = int(openings[0] == BOS)  # the text may have its own <s>
        logprob, stop = totals[LOGPROB], first + totals[TOKENS]
        return (
            logprob + sum(self._refunds[first:stop]),
            totals[TOKENS],
            self._state(totals[STATE], stop),
        )

    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        return StreamSentenceScorer(self).explain(text, bos, eos)

    def advance(self, state: int, column: int) -> tuple[float, int]:
        row, context = divmod(state, self._order)
        logprob, row = self._words.advance(row, column)
        return logprob + self._refunds[context], self._state(row, context + 1)

    def probs(self, state: int) -> Float64s:
        row, context = divmod(state, self._order)
        return self._words.probs(row) * math.exp(self._refunds[context])

    def ranking(self, state: int) -> Ranking:
        row, context = divmod(state, self._order)
        rank, factor = self._words.ranking(row), math.exp(self._refunds[context])
        return lambda *asked: [(column, prob * factor) for column, prob in rank(*asked)]

    def score_stream(self, stream: IdStream) -> Scored:
        scored, openings = self._words.score_stream(stream), stream.offsets[:-1]
        has_bos, refunds = stream.ids[openings] == BOS, np.array(self._refunds)
        for before in range(self._order - 1):
            long_enough = scored.tokens > before
            places = openings[long_enough] + 1 + before
            scored.logprobs[places] += refunds[has_bos[long_enough] + before]
        return scored

    def _state(self, row: int, context: int) -> int:
        return row * self._order + min(context, self._order - 1)


class ShortContexts(_CountingContext):
    """Add-epsilon and mle never back off, so k words without <s> take the model of order k + 1.

    The state after a whole context is the word model's own, and those of short ones come later.
    """

    def __init__(self, words: BackoffPredictor) -> None:
        super().__init__(words)
        self._lower: dict[int, BackoffPredictor] = {}

    def start(self, context: Text, bos: bool = True) -> int:
        if bos:
            return self._words.start(context, bos)
        tokens = self.contents.tokenizer.prompt_tokens(context)
        length = self._order if tokens[:1] == [MARKERS[BOS]] else len(tokens)
        return self._state(self._words.start(tokens, bos), length)

    def score(self, text: Text, bos: bool, eos: bool) -> Totals | tuple[float, int]:
        return (self._words.sentences if bos else StreamSentenceScorer(self)).score(text, bos, eos)

    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        return StreamSentenceScorer(self).explain(text, bos, eos)

    def advance(self, state: int, column: int) -> tuple[float, int]:
        length, row = self._unpack(state)
        following = self._state(self._words.advance(row, column)[1], length + 1)
        return self._model(length).advance(row, column)[0], following

    def probs(self, state: int) -> Float64s:
        length, row = self._unpack(state)
        return self._model(length).probs(row)

    def ranking(self, state: int) -> Ranking:
        length, row = self._unpack(state)
        return self._model(length).ranking(row)

    def score_stream(self, stream: IdStream) -> Scored:
        scored, openings = self._words.score_stream(stream), stream.offsets[:-1]
        is_short = stream.ids[openings] != BOS
        for length in range(self._order - 1):
            if len(places := openings[is_short & (scored.tokens > length)] + 1 + length):
                scored.logprobs[places] = self._model(length).score_stream(stream).logprobs[places]
        return scored

    def _model(self, length: int) -> BackoffPredictor:
        """The one for contexts of that length. Its rows are the word model's first."""
        if length == self._order - 1:
            return self._words
        if length not in self._lower:
            request = SmoothingRequest(
                self.contents.smoothing.name, self.contents.smoothing.epsilon
            )
            contents = resmoothed(self.contents.up_to(length + 1), request, threads=1)
            self._lower[length] = BackoffPredictor(contents)
        return self._lower[length]

    def _state(self, row: int, length: int) -> int:
        return max(self._order - 1 - length, 0) * self._words.state_count + row

    def _unpack(self, state: int) -> tuple[int, int]:
        lacking, row = divmod(state, self._words.state_count)
        length = self._order - 1 - lacking
        # The kernels check no bounds, and a state may be any number that the user gave.
        return length, row if row < self._model(length).state_count else ROOT
