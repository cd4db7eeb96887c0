"""The log-probability of sentences and of their tokens."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.arrays import Flags, Float64s, Int32s, Int64s
from ngram.contents import Contents
from ngram.errors import NgramError, real_number
from ngram.parallel import parallel_map
from ngram.query.automaton import follow, state_after
from ngram.query.explanation import Explanation, TokenScore
from ngram.query.walk import walk
from ngram.text.encoding import Stream, encode
from ngram.text.tokenizer import Text
from ngram.text.vocabulary import EOS, MARKERS, UNK, UNSEEN, without_markers

_WORTH_A_THREAD = 1_000  # sentences


class Scored(NamedTuple):
    """Some sentences' ids, with the log-probability and the matched entry of each."""

    stream: Stream
    logprobs: Float64s
    entries: Int32s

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
        totals: Float64s = np.add.reduceat(self.logprobs, self.stream.offsets[:-1])
        if base is not None:
            if real_number("base", base, 0) in (0, 1):
                raise NgramError(f"a logarithm cannot have base {base}; use 2, 10, or None for e")
            totals /= math.log(base)
        return totals / np.maximum(self.tokens, 1) if per_token else totals


def score_batch(
    model: Contents,
    sentences: Sequence[Text],
    *,
    bos: bool = True,
    eos: bool = True,
    keep_empty: bool = True,
) -> Scored:
    columns = model.vocabulary.columns
    stream = encode(sentences, model.tokenizer, columns, bos=bos, eos=eos, keep_empty=keep_empty)
    return Scored(stream, *walk(model.tables, stream, model.vocabulary.unseen_share))


def score_batches(
    model: Contents, batches: Iterable[list[Text]], threads: int, **options: bool
) -> Iterator[Scored]:
    def shares(batch: list[Text]) -> Iterator[list[Text]]:
        size = max(-(-len(batch) // threads), _WORTH_A_THREAD)
        return (batch[start : start + size] for start in range(0, len(batch), size))

    tasks = chain.from_iterable(map(shares, batches))
    return parallel_map(lambda share: score_batch(model, share, **options), tasks, threads)


def context_state(model: Contents, context: Text, bos: bool = True) -> int:
    """The state of the automaton after `context`."""
    entries = score_batch(model, [context], bos=bos, eos=False).entries
    return state_after(model.tables.trie, entries.item(-1))


def step(model: Contents, state: int, word: str) -> tuple[float, int]:
    """Return log P(word | state), and the state after the word."""
    if not isinstance(word, str):
        raise NgramError(f"a word is one string, not {word!r:.60}; use score for several")
    column = model.vocabulary.columns[model.tokenizer.normalise(word)]
    if column == UNSEEN and len(word.split()) > 1:
        raise NgramError(f"{word!r:.60} is several words; give one, or use score")
    logprob, entry = follow(model.tables, state, max(column, UNK))
    if column == UNSEEN:
        logprob += model.vocabulary.unseen_share
    return logprob, state_after(model.tables.trie, entry)


def explain(model: Contents, text: Text, bos: bool, eos: bool) -> Explanation:
    tokens = model.tokenizer.tokens(text)
    scored = score_batch(model, [tokens], bos=bos, eos=eos)
    columns = (scored.logprobs, model.tables.trie.lengths(scored.entries), scored.is_unknown)
    # The end marker is left over if it was not scored.
    shown = [*without_markers(tokens), MARKERS[EOS]]
    return Explanation(map(TokenScore, shown, *(column[1:].tolist() for column in columns)))
