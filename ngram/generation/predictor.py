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
"""Given k, a prefix and whether it is for suggesting: the likeliest columns after one state, with
their probabilities. Suggestions are never punctuation, and match the prefix loosely."""


class Predictor(ABC):
    """A state is a whole number below `state_count`. Equal states have equal futures.

    Each kind of model has the four abstract methods. It overrides the others to be faster.
    """

    contents: Contents
    """The word model, on which any other is built."""
    state_count: int
    word_states = 0
    """The states below this are those of the word model, whose own kernels may answer for them."""
    is_quick = False
    """Whether a query on one sentence takes so little that batches and workers are not worth it."""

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
        """Those of the vocabulary that the word model lacks."""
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
        """Another word model of the same vocabulary, with whatever this one has observed."""
        return words

    @property
    def reranker(self) -> "Predictor | None":
        """What chooses among the sentences that the word model writes, if anything does."""
        return None

    @abstractmethod
    def start(self, context: Text, bos: bool = True) -> int: ...

    @abstractmethod
    def advance(self, state: int, column: int) -> tuple[float, int]:
        """The log-probability of a column, or of UNSEEN, and the state after it."""

    def advance_all(self, states: Int64s, columns: Int64s, logprobs: Float64s) -> None:
        """Replace each state by the one after its column, whose log-probability is noted."""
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
        """One sentence's totals. A model whose `start` needs no state from here may give 0."""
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
        predictor.contents.check_file()  # the text may come slowly, or be asked for slowly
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
