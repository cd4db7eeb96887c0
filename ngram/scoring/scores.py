"""The log-probability of sentences and of their tokens."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from ngram.corpus.text import MISSING, Text
from ngram.errors import NgramError, option, real_number
from ngram.runtime.arrays import Flags, Float64s, Int64s, Integers
from ngram.runtime.jit import lean_kernel
from ngram.runtime.parallel import parallel_map
from ngram.tokens.ids import Encoder, IdStream
from ngram.tokens.vocabulary import UNK, UNSEEN

# Sentences in one task. Short tasks stay in the cache, and keep the threads equally busy.
_WORTH_A_THREAD, _LONGEST_SHARE = 1_000, 4_000


class Scored(NamedTuple):
    """Some sentences' ids, with the log-probability and the matched entry of each."""

    stream: IdStream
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
    if base != 10 and real_number("base", base, 0) in (0, 1):
        raise NgramError(f"{option('base')} cannot be {base}; use 2 or 10, or leave it out for e")
    return math.log(base)


def score_batches(
    score: Callable[[IdStream], Scored],
    encoder: Encoder,
    batches: Iterable[list[Text]],
    threads: int,
    **framing: bool,
) -> Iterator[Scored]:
    def shares(batch: list[Text]) -> Iterator[list[Text]]:
        size = max(min(math.ceil(len(batch) / threads), _LONGEST_SHARE), _WORTH_A_THREAD)
        return (batch[start : start + size] for start in range(0, len(batch), size))

    def score_share(share: list[Text]) -> Scored:
        scored = score(encoder.encode(share, **framing))
        if framing.get("keep_empty", True) and any(map(operator.is_, share, repeat(MISSING))):
            starts = scored.stream.offsets[:-1][[text is MISSING for text in share]]
            scored.logprobs[starts] = np.nan
        return scored

    return parallel_map(score_share, chain.from_iterable(map(shares, batches)), threads)


@lean_kernel
def _add_up(logprobs: Float64s, offsets: Int64s, totals: Float64s) -> None:
    """From left to right, so that a sentence scores the same alone as in a batch."""
    for sentence in range(len(totals)):
        total = 0.0
        for logprob in logprobs[offsets[sentence] : offsets[sentence + 1]]:
            total += logprob
        totals[sentence] = total
