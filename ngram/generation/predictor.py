"""What generation asks of a model, whether it is plain, an ensemble or an adaptive view."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Protocol

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError
from ngram.runtime.arrays import Float64s
from ngram.scoring.explanation import Explanation, explanation_of
from ngram.scoring.scores import Scored, score_batches
from ngram.store.contents import Contents
from ngram.tokens.ids import Encoder, IdStream, encode
from ngram.tokens.vocabulary import UNSEEN, Vocabulary

Ranking = Callable[[int, str, bool], list[tuple[int, float]]]
"""Given k, a prefix and whether it is for suggesting: the likeliest columns after one state, with
their probabilities. Suggestions are never punctuation, and match the prefix loosely."""


class Predictor(Protocol):
    """A state is a whole number below `state_count`. Equal states have equal futures."""

    @property
    def contents(self) -> Contents:
        """The word model, on which any other is built."""

    @property
    def state_count(self) -> int: ...

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def columns(self) -> Mapping[str, int]:
        """The vocabulary's columns. A view has them without building its vocabulary."""

    def word(self, column: int) -> str:
        """The reverse of `columns`."""

    def start(self, context: Text, bos: bool = True) -> int: ...

    def advance(self, state: int, column: int) -> tuple[float, int]:
        """The log-probability of a column, or of UNSEEN, and the state after it."""

    def probs(self, state: int) -> Float64s:
        """What `advance` gives each column, as probabilities, in a new array."""

    def ranking(self, state: int) -> Ranking:
        """The largest of `probs`, which some models find without working out the rest."""

    def score_stream(self, stream: IdStream) -> Scored:
        """What `advance` gives every token of many sentences. Threads may call it at once."""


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


class StreamSentenceScorer:
    """What `SentenceScorer` does for a plain model, done for any by a batch of one."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def score(self, text: Text, bos: bool, eos: bool) -> tuple[float, int]:
        scored = score_batch(self._predictor, [text], bos=bos, eos=eos)
        return scored.totals().item(), scored.tokens.item()

    def explain(self, text: Text, bos: bool, eos: bool) -> Explanation:
        contents = self._predictor.contents
        tokens = contents.tokenizer.tokens(text)
        scored = score_batch(self._predictor, [tokens], bos=bos, eos=eos)
        figures = scored.logprobs, contents.tables.trie.lengths(scored.entries), scored.is_unknown
        return explanation_of(tokens, *(values[1:].tolist() for values in figures))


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
