"""What scoring and generation ask of any model: plain, an ensemble, a view or a KenLM file.

`Predictor` is that interface. `BackoffPredictor` is the word model, which reads the tables as they
are and holds the caches that generation builds. The functions at the end check a decoder's states
and columns, since the kernels do not.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike

from ngram.corpus.text import Text
from ngram.errors import NgramError, option
from ngram.generation.endings import Roles, SentenceIndex
from ngram.generation.likeliest import RowRanker, largest
from ngram.generation.steps import StepCache
from ngram.runtime.arrays import Float32s, Float64s, Int32s, Int64s, Integers
from ngram.runtime.pinned import DirectCall
from ngram.runtime.workspace import thread_count
from ngram.scoring.documents import BulkScorer
from ngram.scoring.score import STATE, SentenceScorer, Totals, score_stream, word_scorer
from ngram.scoring.scores import Explanation, Scored, explanation_of
from ngram.scoring.spelling import Speller
from ngram.smoothing.methods import resmoothed
from ngram.store.access import advance_all, fill_next_words, next_words
from ngram.store.class_models import ClassModel
from ngram.store.contents import Contents
from ngram.store.tables import Smoothing
from ngram.tokens.ids import Encoder, IdStream, encode
from ngram.tokens.vocabulary import UNK, UNSEEN, Vocabulary

_KNESER_NEY = Smoothing("kneser-ney")
# The most sentences that are scored without a batch.
_FEW = 100

Ranking = Callable[[int, str, bool], list[tuple[int, float]]]
"""Given k, a prefix and `suggesting`, returns the k likeliest columns after one state, with their
probabilities. With `suggesting`, punctuation is left out, and accents need not be typed."""


class Predictor(ABC):
    """A state is a whole number below `state_count` that stands for a context.

    A subclass implements the abstract methods, and may override the others for speed.
    """

    contents: Contents
    state_count: int
    word_states = 0
    """States below this are the word model's own, so callers may use its kernels directly."""
    is_quick = False
    """Whether one sentence is scored so fast that a few need no batch or worker thread."""
    members: Sequence[ClassModel] = ()
    """The class models that an ensemble mixes with its word model."""

    @property
    def vocabulary(self) -> Vocabulary:
        return self.contents.vocabulary

    @property
    def columns(self) -> Mapping[str, int]:
        """The vocabulary's columns. A view has them without building its vocabulary."""
        return self.contents.vocabulary.columns

    def word(self, column: int) -> str:
        """The reverse of `columns`."""
        return self.contents.vocabulary[column]

    @property
    def learned_words(self) -> Sequence[str]:
        """The words that a view has added to the word model's vocabulary."""
        return ()

    @cached_property
    def speller(self) -> Speller:
        unk_logprob, _ = self.advance(self.start("", False), UNK)
        return Speller(self.vocabulary, self.contents.tokenizer, math.exp(unk_logprob))

    @property
    def order(self) -> int:
        return len(self.contents.tables.sizes)

    @property
    @abstractmethod
    def words(self) -> "BackoffPredictor":
        """The word model, whose rows `sample`, `complete` and `fill` search."""

    @property
    def trained(self) -> "Predictor":
        """The model as it was trained, without what it has observed since."""
        return self

    def over_words(self, words: "Predictor") -> "Predictor":
        """What this one has observed, on top of another word model of the same vocabulary."""
        return words

    @property
    def backing_off(self) -> "Predictor":
        """This model over Kneser-Ney, since most other smoothers are lost in an unseen context."""
        words = self.words.kneser_ney
        return self if words is self.words else self.over_words(words)

    @property
    def reranker(self) -> "Predictor | None":
        """The model that reranks the word model's sentences, if there is one."""
        return None

    def member_states(self, state: int) -> list[int]:
        """The state of each of the `members`."""
        return []

    @abstractmethod
    def start(self, context: Text, bos: bool = True) -> int: ...

    @abstractmethod
    def advance(self, state: int, column: int) -> tuple[float, int]:
        """The log-probability of a column, or of UNSEEN, and the state after it."""

    def advance_all(self, states: Int64s, columns: Int64s, logprobs: Float64s) -> None:
        """Advance each state by its column, in place, and write the log-probabilities."""
        for i, pair in enumerate(zip(states.tolist(), columns.tolist(), strict=True)):
            logprobs[i], states[i] = self.advance(*pair)

    @abstractmethod
    def probs(self, state: int) -> Float64s:
        """What `advance` gives each column, as probabilities, in a new array."""

    def fill_logprobs(self, states: Int64s, out: Float32s) -> None:
        """Write the logarithms of each state's `probs` to a row."""
        with np.errstate(divide="ignore"):
            for row, state in zip(out, states.tolist(), strict=True):
                row[:] = np.log(self.probs(state))

    def ranking(self, state: int) -> Ranking:
        """The largest of `probs`, which some models find without working out the rest."""
        return partial(largest, self.contents, self.probs(state))

    @abstractmethod
    def score_stream(self, stream: IdStream) -> Scored:
        """What `advance` gives every token of many sentences. Threads may call it at once."""

    def lengths(self, entries: Integers) -> Integers:
        """How long the n-grams are that `score_stream` matched."""
        return self.contents.tables.trie.lengths(entries)

    def score(self, text: Text, bos: bool, eos: bool) -> Totals:
        """One sentence's totals. Their state may be 0 if the subclass's `start` does not use it."""
        scored = score_batch(self, [text], bos=bos, eos=eos)
        known = scored.logprobs[1:][~scored.is_unknown[1:]]
        return scored.totals().item(), len(scored.logprobs) - 1, known.sum().item(), len(known), 0

    def are_few(self, sentences: Iterable[Text]) -> TypeGuard[list[str]]:
        """Whether scoring them one by one would be over before a batch was set up."""
        if not self.is_quick or type(sentences) is not list or len(sentences) > _FEW:
            return False
        for text in sentences:  # noqa: SIM110 (all() is three times as slow on one sentence)
            if type(text) is not str:
                return False
        return True

    def bulk(
        self,
        threads: int | None,
        bos: bool = True,
        eos: bool = True,
        spell_unknown: bool = False,
        base: float | None = None,
        per_token: bool = False,
    ) -> BulkScorer:
        """A scorer of many sentences or documents, with these options."""
        encoder, workers = Encoder(self.contents.tokenizer, self.columns), thread_count(threads)
        speller = self.trained.speller if spell_unknown else None
        return BulkScorer(
            self.contents, self.score_stream, encoder, base, per_token, bos, eos, workers, speller
        )

    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        tokens = self.contents.tokenizer.tokens(text)
        scored = score_batch(self, [tokens], bos=bos, eos=eos)
        orders = self.lengths(scored.entries).astype(np.int32)
        return explanation_of(tokens, len(orders) - 1, scored.logprobs, orders, scored.is_unknown)


class BackoffPredictor(SentenceScorer, Predictor):
    """Holds no lock, so a fork cannot hang. Threads that race build the same thing twice."""

    is_quick = True

    def __init__(self, contents: Contents) -> None:
        super().__init__(contents)
        self.state_count = self.word_states = contents.tables.trie.row_count

    @property
    def words(self) -> "BackoffPredictor":
        return self

    @cached_property
    def steps(self) -> StepCache:
        return StepCache(self.contents)

    @cached_property
    def stepper(self) -> DirectCall:
        return word_scorer(self.contents)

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
        """The same counts under Kneser-Ney, or this model if they cannot be smoothed again."""
        is_other = self.contents.smoothing.name != _KNESER_NEY.name
        return self._resmoothed if is_other and self.contents.can_be_smoothed_cheaply else self

    @cached_property
    def _resmoothed(self) -> "BackoffPredictor":
        return BackoffPredictor(resmoothed(self.contents, _KNESER_NEY, threads=1))

    @cached_property
    def _unigrams(self) -> Float32s:
        """Their log-probabilities, which a compact model is slow to read."""
        tables = self.contents.tables
        return tables.logprobs_of(tables.trie.level(1))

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
        fill_next_words(self.contents.tables, self._unigrams, states, out)

    def probs(self, state: int) -> Float64s:
        logprobs = next_words(self.contents.tables, state)
        probs: Float64s = np.exp(logprobs, out=logprobs)
        return probs

    def ranking(self, state: int) -> Ranking:
        return partial(self.ranker.likeliest, state)

    def score_stream(self, stream: IdStream) -> Scored:
        share = self.vocabulary.unseen_share
        return Scored(stream, *score_stream(self.contents.tables, stream, share))


class BuiltOnWords(Predictor):
    """A predictor that changes or adds to what a word model says."""

    def __init__(self, words: BackoffPredictor) -> None:
        self._words, self.contents = words, words.contents

    @property
    def words(self) -> BackoffPredictor:
        return self._words


def score_batch(predictor: Predictor, sentences: Sequence[Text], **framing: bool) -> Scored:
    stream = encode(sentences, predictor.contents.tokenizer, predictor.columns, **framing)
    return predictor.score_stream(stream)


def checked_state(predictor: Predictor, state: object) -> int:
    if not isinstance(state, int | np.integer) or not 0 <= int(state) < predictor.state_count:
        raise NgramError(f"{state!r:.60} is not a state of this model; get one from start()")
    return int(state)


def column_of(predictor: Predictor, word: str) -> int:
    """The column of what the user gave as one word, or UNSEEN."""
    if not isinstance(word, str):
        raise NgramError(f"a word is one string, not {word!r:.60}; use score for several")
    column = predictor.columns[predictor.contents.tokenizer.normalise(word)]
    if column == UNSEEN and len(word.split()) > 1:
        raise NgramError(f"{word!r:.60} is several words; give one, or use score")
    return column


def next_logprobs(predictor: Predictor, states: ArrayLike, out: Float32s | None) -> Float32s:
    given = _checked_states(predictor, states)
    shape = len(given), len(predictor.vocabulary)
    if out is None:
        out = np.empty(shape, np.float32)
    is_array = isinstance(out, np.ndarray) and out.flags.carray
    if not (is_array and out.shape == shape and out.dtype == np.float32):
        raise NgramError(f"{option('out')} must be a contiguous float32 array of shape {shape}")
    predictor.fill_logprobs(given, out)
    return out


def advance(predictor: Predictor, states: ArrayLike, columns: ArrayLike) -> tuple[Float64s, Int64s]:
    moved = _checked_states(predictor, states)
    remedy = "give places in the vocabulary, or -1 for an unknown word"
    words = _whole_numbers("columns", columns, range(UNSEEN, len(predictor.vocabulary)), remedy)
    if len(words) != len(moved):
        raise NgramError(f"give a column for each state, not {len(words)} for {len(moved)}")
    logprobs = np.empty(len(moved))
    predictor.advance_all(moved, words, logprobs)
    return logprobs, moved


def _checked_states(predictor: Predictor, states: ArrayLike) -> Int64s:
    allowed = range(predictor.state_count)
    if allowed.stop > 2**63:  # some models' states need Python's integers
        listed = np.array(states, object, ndmin=1)
        return np.array([checked_state(predictor, state) for state in listed], object)
    return _whole_numbers("states", states, allowed, "get them from start() and advance()")


def _whole_numbers(name: str, values: ArrayLike, allowed: range, remedy: str) -> Int64s:
    """A copy of the values, which no other thread can change once they have been checked."""
    try:
        given = np.array(values)
    except ValueError:  # rows of unequal length
        given = np.array(None)
    if given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
        raise NgramError(f"{option(name)} must be a flat list or array of whole numbers; {remedy}")
    for extreme in (int(given.min()), int(given.max())) if len(given) else ():
        if extreme not in allowed:
            raise NgramError(f"{extreme} is not among this model's {name}; {remedy}")
    return given.astype(np.int64, copy=False)
