"""What scoring and generation ask of any model: plain, an ensemble, a view or a KenLM file."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from ngram.corpus.text import Text
from ngram.errors import NgramError, option
from ngram.generation.likeliest import largest
from ngram.runtime.arrays import Float32s, Float64s, Int64s, Integers
from ngram.scoring.score import Totals
from ngram.scoring.scores import Explanation, Scored, explanation_of, score_batches
from ngram.scoring.spelling import Speller
from ngram.store.contents import Contents
from ngram.tokens.ids import Encoder, IdStream, encode
from ngram.tokens.vocabulary import UNK, UNSEEN, Vocabulary

Ranking = Callable[[int, str, bool], list[tuple[int, float]]]
"""Given k, a prefix and `suggesting`, returns the k likeliest columns after one state, with their
probabilities. With `suggesting`, punctuation is left out, and accents need not be typed."""


class Predictor(ABC):
    """A state is a whole number below `state_count` that stands for a context.

    A subclass implements the four abstract methods, and may override the others for speed.
    """

    contents: Contents
    """The word model, on which any other is built."""
    state_count: int
    word_states = 0
    """States below this are the word model's own, so callers may use its kernels directly."""
    is_quick = False
    """Whether one sentence is scored so fast that a few need no batch or worker thread."""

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
    def sizes(self) -> list[int]:
        return self.contents.tables.trie.sizes

    @property
    def order(self) -> int:
        return len(self.sizes)

    @property
    def layout(self) -> str:
        """How the n-grams are stored, if that is not the usual way."""
        return "compact, with rounded probabilities" if self.contents.is_compact else ""

    @property
    def trained(self) -> "Predictor":
        """The model as it was trained, without what it has observed since."""
        return self

    def over_words(self, words: "Predictor") -> "Predictor":
        """What this one has observed, on top of another word model of the same vocabulary."""
        return words

    @property
    def reranker(self) -> "Predictor | None":
        """The model that reranks the word model's sentences, if there is one."""
        return None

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

    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        tokens = self.contents.tokenizer.tokens(text)
        scored = score_batch(self, [tokens], bos=bos, eos=eos)
        orders = self.lengths(scored.entries).astype(np.int32)
        return explanation_of(tokens, len(orders) - 1, scored.logprobs, orders, scored.is_unknown)


def scored_batches(
    predictor: Predictor, batches: Iterable[list[Text]], threads: int, **framing: bool
) -> Iterator[Scored]:
    encoder = Encoder(predictor.contents.tokenizer, predictor.columns)

    def score(stream: IdStream) -> Scored:
        predictor.contents.check_file()  # the file may have changed since the last batch
        return predictor.score_stream(stream)

    return score_batches(score, encoder, batches, threads, **framing)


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


def whole_numbers(name: str, values: ArrayLike, allowed: range, remedy: str) -> Int64s:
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
