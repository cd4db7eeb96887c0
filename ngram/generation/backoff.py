"""A plain back-off model as a `Predictor`, with what it remembers between queries."""

from functools import cached_property, partial

import numpy as np

from ngram.corpus.text import Text
from ngram.generation.endings import SentenceIndex
from ngram.generation.lexicon import Roles
from ngram.generation.likeliest import RowRanker
from ngram.generation.predictor import Predictor, Ranking
from ngram.generation.step_rows import StepCache
from ngram.runtime.arrays import Float32s, Float64s, Int32s, Int64s
from ngram.runtime.pinned import DirectCall
from ngram.scoring.scores import Scored
from ngram.scoring.sentence import STATE, SentenceScorer
from ngram.scoring.stream import score_stream
from ngram.scoring.word import word_scorer
from ngram.smoothing.methods import resmoothed
from ngram.smoothing.request import SmoothingRequest
from ngram.store.automaton import next_words
from ngram.store.batches import Distributions, advance_all
from ngram.store.contents import Contents
from ngram.tokens.ids import IdStream
from ngram.tokens.typesetter import Typesetter

_KNESER_NEY = SmoothingRequest("kneser-ney")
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
        """The same counts under Kneser-Ney. It is this model if that has no counts, or is compact
        and would take too much memory to unpack."""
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
