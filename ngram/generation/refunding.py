"""A stupid back-off model as a `Predictor`.

Its tables charge each word for all the steps down from the top order. This gives back those that a
short context never took (see `smoothing.stupid_backoff`), so its states count their context too.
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
from ngram.scoring.sentence import LOGPROB, STATE, TOKENS
from ngram.smoothing.stupid_backoff import refund
from ngram.tokens.ids import IdStream
from ngram.tokens.vocabulary import BOS, Vocabulary


class Refunding:
    def __init__(self, words: BackoffPredictor) -> None:
        self._words, self.contents = words, words.contents
        self._order = order = words.contents.tables.trie.order
        self.state_count = words.state_count * order
        self._refunds = [refund(order, context) for context in range(order)]

    @property
    def vocabulary(self) -> Vocabulary:
        return self._words.vocabulary

    @property
    def columns(self) -> Mapping[str, int]:
        return self._words.columns

    def word(self, column: int) -> str:
        return self._words.word(column)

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
