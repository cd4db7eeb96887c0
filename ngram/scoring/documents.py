"""Scoring documents, each by the sum over its sentences."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np

from ngram.corpus.sentences import split_document
from ngram.runtime.arrays import Flags, Float64s, Int64s
from ngram.scoring.scores import Scored
from ngram.store.tables import Smoothing
from ngram.tokens.tokenizer import Tokenizer

Range = tuple[float, float] | None


class Scorer(Protocol):
    @property
    def tokenizer(self) -> Tokenizer: ...
    @property
    def smoothing(self) -> Smoothing: ...
    def score_batches(
        self, sentences: list[str], *, bos: bool, eos: bool, threads: int | None
    ) -> Iterable[Scored]: ...


class Scores(NamedTuple):
    logprob: Float64s
    perplexity: Float64s
    """NaN where there is no text, or the scores are not probabilities."""
    tokens: Int64s
    unknown: Int64s
    has_words: Flags

    def within(self, perplexities: Range, unknown_shares: Range) -> Flags:
        """Which documents have words, and lie in both ranges, their ends included."""
        is_kept = self.has_words.copy()
        shares = self.unknown / np.maximum(self.tokens, 1)
        for values, limits in (self.perplexity, perplexities), (shares, unknown_shares):
            if limits:
                is_kept &= (limits[0] <= values) & (values <= limits[1])
        return is_kept


def score_documents(
    model: Scorer,
    texts: Sequence[str | None],
    split: str,
    base: float | None,
    per_token: bool,
    *,
    bos: bool,
    eos: bool,
    threads: int | None,
) -> Scores:
    """A document with no words is scored as one empty sentence."""
    way = (model.tokenizer.auto_split or split) if split == "auto" else split
    documents = [split_document(text or "", way) or [""] for text in texts]
    sentences = list(chain.from_iterable(documents))
    figures: list[Any] = [np.empty((4, 0))]
    for batch in model.score_batches(sentences, bos=bos, eos=eos, threads=threads):
        figures.append(np.stack([batch.totals(base), batch.totals(), batch.tokens, batch.unknown]))
    table = np.concatenate(figures, axis=1)
    owners = np.repeat(np.arange(len(texts)), np.fromiter(map(len, documents), np.int64))
    is_worded = table[2] > eos
    has_words = np.bincount(owners[is_worded], minlength=len(texts)) > 0
    # Training skips a sentence that has no tokens, such as a row of stars without punctuation.
    counted = is_worded | (~has_words[owners] & (np.diff(owners, prepend=-1) > 0))
    logprob, natural, tokens, unknown = (
        np.bincount(owners[counted], row[counted], len(texts)).astype(np.float64) for row in table
    )
    with np.errstate(over="ignore", invalid="ignore"):
        perplexity = np.exp(-natural / tokens)
    perplexity[[text is None or not model.smoothing.normalised for text in texts]] = np.nan
    if per_token:
        logprob /= np.maximum(tokens, 1)
    return Scores(logprob, perplexity, tokens.astype(np.int64), unknown.astype(np.int64), has_words)
