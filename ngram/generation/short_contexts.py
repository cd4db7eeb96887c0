"""Predictors for the smoothers whose tables are right only after a context of full length.

Those are stupid back-off, add-epsilon and mle. A trie row does not say whether a context is short
or was never seen, so these predictors keep the context's length in the state too.
"""

import math

import numpy as np

from ngram.corpus.text import Text
from ngram.generation.predictor import BackoffPredictor, BuiltOnWords, Ranking
from ngram.runtime.arrays import Float32s, Float64s, Int64s
from ngram.scoring.score import STATE, Totals
from ngram.scoring.scores import Scored
from ngram.smoothing.backoff import refund
from ngram.smoothing.methods import resmoothed
from ngram.store.tables import Smoothing
from ngram.store.trie import ROOT
from ngram.tokens.ids import IdStream
from ngram.tokens.vocabulary import BOS, MARKERS


class Refunding(BuiltOnWords):
    """Stupid back-off's tables include a penalty for each order below the top. A short context
    starts lower, so this removes the penalties for the orders that it never backed off from."""

    def __init__(self, words: BackoffPredictor) -> None:
        super().__init__(words)
        self._order = words.order
        self.state_count = words.state_count * self._order
        self._refunds = [refund(self._order, context) for context in range(self._order)]

    def start(self, context: Text, bos: bool = True) -> int:
        if isinstance(context, str):
            context = self.contents.tokenizer.prompt_tokens(context)
        return self.score(context, bos, eos=False)[STATE]

    def score(self, text: Text, bos: bool, eos: bool) -> Totals:
        """The known tokens' total is not corrected: only perplexity uses it, and there is none."""
        openings: list[int] = []
        logprob, tokens, known_logprob, known, row = self.words.score(
            text, bos, eos, lambda arrays, _: openings.append(arrays.ids.item(0))
        )
        first = int(openings[0] == BOS)  # the text may have its own <s>
        logprob += sum(self._refunds[first : first + tokens])
        return logprob, tokens, known_logprob, known, self._state(row, first + tokens)

    def advance(self, state: int, column: int) -> tuple[float, int]:
        row, context = divmod(state, self._order)
        logprob, row = self.words.advance(row, column)
        return logprob + self._refunds[context], self._state(row, context + 1)

    def probs(self, state: int) -> Float64s:
        row, context = divmod(state, self._order)
        return self.words.probs(row) * math.exp(self._refunds[context])

    def ranking(self, state: int) -> Ranking:
        row, context = divmod(state, self._order)
        rank, factor = self.words.ranking(row), math.exp(self._refunds[context])
        return lambda *asked: [(column, prob * factor) for column, prob in rank(*asked)]

    def score_stream(self, stream: IdStream) -> Scored:
        scored, openings = self.words.score_stream(stream), stream.offsets[:-1]
        has_bos, refunds = stream.ids[openings] == BOS, np.array(self._refunds)
        for before in range(self._order - 1):
            long_enough = scored.tokens > before
            places = openings[long_enough] + 1 + before
            scored.logprobs[places] += refunds[has_bos[long_enough] + before]
        return scored

    def _state(self, row: int, context: int) -> int:
        return row * self._order + min(context, self._order - 1)


class ShortContexts(BuiltOnWords):
    """Add-epsilon and mle never back off, so k words without <s> take the model of order k + 1.

    The state after a whole context is the word model's own, and those of short ones come later.
    """

    is_quick = True

    def __init__(self, words: BackoffPredictor) -> None:
        super().__init__(words)
        self._order = words.order
        self.word_states, self.state_count = words.state_count, words.state_count * self._order
        self._lower: dict[int, BackoffPredictor] = {}

    def start(self, context: Text, bos: bool = True) -> int:
        if bos:
            return self.words.start(context, bos)
        tokens = self.contents.tokenizer.prompt_tokens(context)
        length = self._order if tokens[:1] == [MARKERS[BOS]] else len(tokens)
        return self._state(self.words.start(tokens, bos), length)

    def score(self, text: Text, bos: bool, eos: bool) -> Totals:
        return self.words.score(text, bos, eos) if bos else super().score(text, bos, eos)

    def advance_all(self, states: Int64s, columns: Int64s, logprobs: Float64s) -> None:
        are_whole = states.max(initial=0) < self.word_states
        (self.words.advance_all if are_whole else super().advance_all)(states, columns, logprobs)

    def fill_logprobs(self, states: Int64s, out: Float32s) -> None:
        are_whole = states.max(initial=0) < self.word_states
        (self.words.fill_logprobs if are_whole else super().fill_logprobs)(states, out)

    def advance(self, state: int, column: int) -> tuple[float, int]:
        length, row = self._unpack(state)
        following = self._state(self.words.advance(row, column)[1], length + 1)
        return self._model(length).advance(row, column)[0], following

    def probs(self, state: int) -> Float64s:
        length, row = self._unpack(state)
        return self._model(length).probs(row)

    def ranking(self, state: int) -> Ranking:
        length, row = self._unpack(state)
        return self._model(length).ranking(row)

    def score_stream(self, stream: IdStream) -> Scored:
        scored, openings = self.words.score_stream(stream), stream.offsets[:-1]
        is_short = stream.ids[openings] != BOS
        for length in range(self._order - 1):
            if len(places := openings[is_short & (scored.tokens > length)] + 1 + length):
                scored.logprobs[places] = self._model(length).score_stream(stream).logprobs[places]
        return scored

    def _model(self, length: int) -> BackoffPredictor:
        """The model for contexts of that length. Its rows are numbered as the word model's are."""
        if length == self._order - 1:
            return self.words
        if length not in self._lower:
            smoothing = self.contents.smoothing
            request = Smoothing(smoothing.name, smoothing.epsilon)
            contents = resmoothed(self.contents.up_to(length + 1), request, threads=1)
            self._lower[length] = BackoffPredictor(contents)
        return self._lower[length]

    def _state(self, row: int, length: int) -> int:
        return max(self._order - 1 - length, 0) * self.words.state_count + row

    def _unpack(self, state: int) -> tuple[int, int]:
        lacking, row = divmod(state, self.words.state_count)
        length = self._order - 1 - lacking
        # The kernels check no bounds, and a state may be any number that the user gave.
        return length, row if row < self._model(length).state_count else ROOT
