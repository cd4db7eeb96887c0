"""The log-probability of sentences and of their tokens."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.corpus.text import Text
from ngram.errors import NgramError, real_number
from ngram.runtime.arrays import Flags, Float64s, Int64s, Integers
from ngram.runtime.jit import lean_kernel
from ngram.runtime.parallel import parallel_map
from ngram.scoring.explanation import Explanation, TokenScore
from ngram.scoring.sentence import SentenceScorer
from ngram.scoring.stream import walk
from ngram.store.automaton import state_after
from ngram.store.contents import Contents
from ngram.tokens.ids import Encoder, Stream
from ngram.tokens.vocabulary import EOS, MARKERS, UNK, UNSEEN, without_markers

# Sentences in one task. Short tasks keep their arrays in the cache, and the threads level.
_WORTH_A_THREAD, _LONGEST_SHARE = 1_000, 4_000


class Scored(NamedTuple):
    """Some sentences' ids, with the log-probability and the matched entry of each."""

    stream: Stream
    logprobs: Float64s
    entries: Integers

    @property
    def tokens(self) -> Int64s:
        """How many tokens of each sentence were scored."""
        return np.diff(self.stream.offsets) - 1

    @property
    def unknown(self) -> Int64s:
        """How many of them were outside the vocabulary."""
        return np.add.reduceat(self.is_unknown, self.stream.offsets[:-1], dtype=np.int64)

    @property
    def is_unknown(self) -> Flags:
        return np.logical_and(self.stream.ids >= UNSEEN, self.stream.ids <= UNK)

    def totals(self, base: float | None = None, per_token: bool = False) -> Float64s:
        totals = np.empty(len(self.stream.offsets) - 1)
        _add_up(self.logprobs, self.stream.offsets, totals)
        totals /= log_of_base(base)
        return totals / np.maximum(self.tokens, 1) if per_token else totals


def log_of_base(base: float | None) -> float:
    if base is None:
        return 1.0
    if real_number("base", base, 0) in (0, 1):
        raise NgramError(f"a logarithm cannot have base {base}; use 2, 10, or None for e")
    return math.log(base)


def score_batch(model: Contents, sentences: Sequence[Text], **framing: bool) -> Scored:
    return _scorer(model, **framing)(sentences)


def score_batches(
    model: Contents, batches: Iterable[list[Text]], threads: int, **framing: bool
) -> Iterator[Scored]:
    def shares(batch: list[Text]) -> Iterator[list[Text]]:
        size = max(min(-(-len(batch) // threads), _LONGEST_SHARE), _WORTH_A_THREAD)
        return (batch[start : start + size] for start in range(0, len(batch), size))

    tasks = chain.from_iterable(map(shares, batches))
    return parallel_map(_scorer(model, **framing), tasks, threads)


def _scorer(model: Contents, **framing: bool) -> Callable[[Sequence[Text]], Scored]:
    encoder = Encoder(model.tokenizer, model.vocabulary.columns)

    def score(sentences: Sequence[Text]) -> Scored:
        stream = encoder.encode(sentences, **framing)
        return Scored(stream, *walk(model.tables, stream, model.vocabulary.unseen_share))

    return score


def context_state(model: Contents, context: Text, bos: bool = True) -> int:
    """The state of the automaton after `context`."""
    return state_after(model.tables.trie, SentenceScorer(model).score(context, bos, False)[2])


def explain(model: Contents, text: Text, bos: bool, eos: bool) -> Explanation:
    tokens = model.tokenizer.tokens(text)
    scored = score_batch(model, [tokens], bos=bos, eos=eos)
    columns = (scored.logprobs, model.tables.trie.lengths(scored.entries), scored.is_unknown)
    # The end marker is left over if it was not scored.
    shown = [*without_markers(tokens), MARKERS[EOS]]
    return Explanation(map(TokenScore, shown, *(column[1:].tolist() for column in columns)))


@lean_kernel
def _add_up(logprobs: Float64s, offsets: Int64s, totals: Float64s) -> None:
    """From left to right, so that a sentence scores the same alone as in a batch."""
    for sentence in range(len(totals)):
        total = 0.0
        for logprob in logprobs[offsets[sentence] : offsets[sentence + 1]]:
            total += logprob
        totals[sentence] = total
