"""Back-off models as `Predictor`s.

`BackoffPredictor` reads the tables as they are, and holds the caches that generation builds.
The tables of stupid back-off, add-epsilon and mle are right only after a context of full length.
A trie row does not say whether a context is short or was never seen, so `Refunding` and
`ShortContexts` keep the context's length in the state too.
"""

import math
from functools import cached_property, partial

import numpy as np

from ngram.corpus.text import Text
from ngram.generation.endings import SentenceIndex
from ngram.generation.lexicon import Roles
from ngram.generation.likeliest import RowRanker
from ngram.generation.predictor import Predictor, Ranking
from ngram.generation.steps import StepCache
from ngram.runtime.arrays import Float32s, Float64s, Int32s, Int64s
from ngram.runtime.pinned import DirectCall
from ngram.scoring.score import STATE, SentenceScorer, Totals, score_stream, word_scorer
from ngram.scoring.scores import Scored
from ngram.smoothing.backoff import refund
from ngram.smoothing.methods import resmoothed
from ngram.store.access import Distributions, advance_all, next_words
from ngram.store.contents import Contents
from ngram.store.tables import Smoothing
from ngram.store.trie import ROOT
from ngram.tokens.detokenizer import Typesetter
from ngram.tokens.ids import IdStream
from ngram.tokens.vocabulary import BOS, MARKERS

_KNESER_NEY = Smoothing("kneser-ney")
# Smoothing this many n-grams again takes about 150 MB.
_MOST_UNPACKED = 4_000_000


class BackoffPredictor(SentenceScorer, Predictor):
    """Holds no lock, so a fork cannot hang. Threads that race build the same thing twice."""

    is_quick = True

    def __init__(self, contents: Contents) -> None:
        super().__init__(contents)
        self.state_count = self.word_states = contents.tables.trie.row_count
        self.contents, self.steps = contents, StepCache(contents)

    @cached_property
    def stepper(self) -> DirectCall:
        return word_scorer(self.contents)

    @cached_property
    def typesetter(self) -> Typesetter:
        return Typesetter(self.contents.tokenizer, self.contents.vocabulary)

    @cached_property
    def ranker(self) -> RowRanker:
        return RowRanker(self.contents)

    @cached_property
    def roles(self) -> Roles:
        return Roles(self.contents.tokenizer)

    @cached_property
    def bigram_ends(self) -> Int32s:
        """The last word of each bigram, which a compact model is slow to read."""
        trie = self.contents.tables.trie
        return trie.words_of(trie.level(2))

    @cached_property
    def index(self) -> SentenceIndex | None:
        """None if no sentences were kept."""
        kept = self.contents.sentences
        return SentenceIndex(self.contents, kept) if kept and len(kept.ids) else None

    @property
    def kneser_ney(self) -> "BackoffPredictor":
        """The same counts under Kneser-Ney. Returns this model if it has no counts, or if
        unpacking it would take too much memory."""
        contents = self.contents
        is_too_large = contents.is_compact and contents.tables.trie.size > _MOST_UNPACKED
        is_own = not contents.has_text_counts or contents.smoothing.name == _KNESER_NEY.name
        return self if is_own or is_too_large else self._resmoothed

    @cached_property
    def _resmoothed(self) -> "BackoffPredictor":
        return BackoffPredictor(resmoothed(self.contents, _KNESER_NEY, threads=1))

    @cached_property
    def _distributions(self) -> Distributions:
        return Distributions(self.contents.tables)

    def start(self, context: Text, bos: bool = True) -> int:
        tokenizer = self.contents.tokenizer
        if isinstance(context, str) and context and not tokenizer.keeps_pieces:
            context = tokenizer.prompt_tokens(context)
        return self.score(context, bos, False)[STATE]

    def advance(self, state: int, column: int) -> tuple[float, int]:
        result: tuple[float, int] = self.stepper.call(state, column)
        return result

    def advance_all(self, states: Int64s, columns: Int64s, logprobs: Float64s) -> None:
        advance_all(self.contents.tables, self.vocabulary.unseen_share, states, columns, logprobs)

    def fill_logprobs(self, states: Int64s, out: Float32s) -> None:
        self._distributions.fill(states, out)

    def probs(self, state: int) -> Float64s:
        logprobs = next_words(self.contents.tables, state)
        probs: Float64s = np.exp(logprobs, out=logprobs)
        return probs

    def ranking(self, state: int) -> Ranking:
        return partial(self.ranker.likeliest, state)

    def score_stream(self, stream: IdStream) -> Scored:
        share = self.vocabulary.unseen_share
        return Scored(stream, *score_stream(self.contents.tables, stream, share))


class Refunding(Predictor):
    """Stupid back-off's tables include a penalty for each order below the top. A short context
    starts lower, so this removes the penalties for the orders that it never backed off from."""

    def __init__(self, words: BackoffPredictor) -> None:
        self._words, self.contents, self._order = words, words.contents, words.order
        self.state_count = words.state_count * self._order
        self._refunds = [refund(self._order, context) for context in range(self._order)]

    def start(self, context: Text, bos: bool = True) -> int:
        if isinstance(context, str):
            context = self.contents.tokenizer.prompt_tokens(context)
        return self.score(context, bos, eos=False)[STATE]

    def score(self, text: Text, bos: bool, eos: bool) -> Totals:
        """The known tokens' total is not corrected: only perplexity uses it, and there is none."""
        openings: list[int] = []
        logprob, tokens, known_logprob, known, row = self._words.score(
            text, bos, eos, lambda arrays, _: openings.append(arrays.ids.item(0))
        )
        first = int(openings[0] == BOS)  # the text may have its own <s>
        logprob += sum(self._refunds[first : first + tokens])
        return logprob, tokens, known_logprob, known, self._state(row, first + tokens)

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


class ShortContexts(Predictor):
    """Add-epsilon and mle never back off, so k words without <s> take the model of order k + 1.

    The state after a whole context is the word model's own, and those of short ones come later.
    """

    is_quick = True

    def __init__(self, words: BackoffPredictor) -> None:
        self._words, self.contents, self._order = words, words.contents, words.order
        self.word_states, self.state_count = words.state_count, words.state_count * self._order
        self._lower: dict[int, BackoffPredictor] = {}

    def start(self, context: Text, bos: bool = True) -> int:
        if bos:
            return self._words.start(context, bos)
        tokens = self.contents.tokenizer.prompt_tokens(context)
        length = self._order if tokens[:1] == [MARKERS[BOS]] else len(tokens)
        return self._state(self._words.start(tokens, bos), length)

    def score(self, text: Text, bos: bool, eos: bool) -> Totals:
        return self._words.score(text, bos, eos) if bos else super().score(text, bos, eos)

    def advance_all(self, states: Int64s, columns: Int64s, logprobs: Float64s) -> None:
        are_whole = states.max(initial=0) < self.word_states
        (self._words.advance_all if are_whole else super().advance_all)(states, columns, logprobs)

    def fill_logprobs(self, states: Int64s, out: Float32s) -> None:
        are_whole = states.max(initial=0) < self.word_states
        (self._words.fill_logprobs if are_whole else super().fill_logprobs)(states, out)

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
        """The model for contexts of that length. Its rows are numbered as the word model's are."""
        if length == self._order - 1:
            return self._words
        if length not in self._lower:
            smoothing = self.contents.smoothing
            request = Smoothing(smoothing.name, smoothing.epsilon)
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
