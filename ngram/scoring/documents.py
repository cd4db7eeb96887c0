"""Scoring documents, each by the sum over its sentences."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from ngram.corpus.blocks import blocks
from ngram.corpus.reading import Corpus, sentences_in
from ngram.corpus.records import Batch, Lines
from ngram.corpus.sentences import split_document
from ngram.corpus.text import MISSING, Text
from ngram.runtime.arrays import Flags, Float64s, Int64s
from ngram.runtime.parallel import parallel_map
from ngram.scoring.scores import Scored, log_of_base, score_batches
from ngram.scoring.spelling import Speller
from ngram.store.contents import Contents
from ngram.tokens.ids import Encoder, IdStream
from ngram.tokens.tokenizer import Tokenizer

Range = tuple[float, float] | None

# Bytes of lines in one task. Short tasks keep their arrays in the cache, and the threads level.
_SHARE = 1 << 18


class Scores(NamedTuple):
    """Arrays, with an item for each document."""

    logprob: Float64s
    """NaN where the text is missing."""
    perplexity: Float64s
    """NaN there too, and where the scores are not probabilities."""
    tokens: Int64s
    """With each sentence's </s>."""
    unknown: Int64s
    has_words: Flags
    mean: Float64s
    """The natural log-score of a token. It ranks as perplexity does, under any smoothing."""

    def within(self, perplexities: Range, unknown_shares: Range) -> Flags:
        """Which documents have words, and lie in both ranges, their ends included."""
        is_kept = self.has_words.copy()
        shares = self.unknown / np.maximum(self.tokens, 1)
        for values, limits in (self.perplexity, perplexities), (shares, unknown_shares):
            if limits:
                is_kept &= (limits[0] <= values) & (values <= limits[1])
        return is_kept


@dataclass(frozen=True)
class DocumentScorer:
    contents: Contents
    score: Callable[[IdStream], Scored]
    encoder: Encoder
    base: float | None
    per_token: bool
    bos: bool
    eos: bool
    threads: int
    speller: Speller | None = None
    """Given if unknown words are to be spelled out."""

    def records(self, batch: Batch, split: str) -> Scores:
        """Unless told otherwise, a line of a text file is one sentence."""
        way = "lines" if split == "auto" and batch.kind == "text" else split
        if way == "lines" and isinstance(batch.records, Lines):
            return self.lines(batch.records.passage)
        return self.documents([record.text for record in batch.records], way)

    def documents(self, texts: Sequence[Text | None], split: str) -> Scores:
        sentences, owners = sentences_of(texts, self.contents.tokenizer, split)
        scored = score_batches(
            self.score, self.encoder, [sentences], self.threads, bos=self.bos, eos=self.eos
        )
        if self.speller:
            scored = self.speller.charged(scored, sentences)
        figures = _side_by_side(map(_figures, scored))
        is_worded = self._have_words(figures)
        has_words = np.bincount(owners[is_worded], minlength=len(texts)) > 0
        # Training skips a sentence that has no tokens, such as a row of stars without punctuation.
        # A document with nothing else counts as one empty sentence.
        is_first = np.diff(owners, prepend=-1) > 0
        counted = is_worded | (is_first & ~has_words[owners])
        sums = np.array([np.bincount(owners[counted], row[counted], len(texts)) for row in figures])
        sums = sums.astype(np.float64)
        sums[0, [text is None or text is MISSING for text in texts]] = np.nan
        return self._scores(sums, has_words)

    def lines(self, passage: bytes) -> Scores:
        """Score each line of some UTF-8 as a sentence, without making a string of it."""
        if self.speller or not self.contents.tokenizer.splits_at_spaces:
            return self.documents(passage.decode().split("\n")[:-1], "lines")

        def score(share: bytes) -> Float64s:
            return _figures(self.score(self.encoder.encode(share, bos=self.bos, eos=self.eos)))

        figures = _side_by_side(parallel_map(score, _shares(passage), self.threads))
        return self._scores(figures, self._have_words(figures))

    def _have_words(self, figures: Float64s) -> Flags:
        """Which sentences have a token besides </s>."""
        _, tokens, _ = figures
        have_words: Flags = tokens > (1 if self.eos else 0)
        return have_words

    def _scores(self, figures: Float64s, has_words: Flags) -> Scores:
        natural, tokens, unknown = figures
        with np.errstate(over="ignore", invalid="ignore"):
            perplexity = np.exp(-natural / tokens)
        if not self.contents.smoothing.normalised:
            perplexity[:] = np.nan
        logprob = natural / log_of_base(self.base)
        if self.per_token:
            logprob /= np.maximum(tokens, 1)
        counts = tokens.astype(np.int64), unknown.astype(np.int64)
        return Scores(logprob, perplexity, *counts, has_words, natural / np.maximum(tokens, 1))


def document_batches(texts: Iterable[Text]) -> Iterable[Sequence[Text | None]]:
    """Check what the user gave as documents. Those of `ngram.read` are its records or lines."""
    if isinstance(texts, Corpus):
        return ([record.text for record in batch.records] for batch in texts.records())
    return map(sentences_in, blocks(texts))


def sentences_of(
    texts: Sequence[Text | None], tokenizer: Tokenizer, split: str
) -> tuple[list[Text], Int64s]:
    """The sentences of some documents, and the document that each belongs to.

    A document with no words is one empty sentence, and a list of tokens is one sentence.
    """
    if split == "auto" and tokenizer.kind.takes_documents_whole:
        return [text or "" for text in texts], np.arange(len(texts))
    way = (tokenizer.auto_split or split) if split == "auto" else split
    documents: list[Sequence[Text]] = [
        split_document(text or "", way) or [""] if isinstance(text, str | None) else [text]
        for text in texts
    ]
    owners = np.repeat(np.arange(len(texts)), np.fromiter(map(len, documents), np.int64))
    return list(chain.from_iterable(documents)), owners


def _figures(scored: Scored) -> Float64s:
    """Three rows: each sentence's log-probability, tokens and unknown tokens."""
    return np.stack([scored.totals(), scored.tokens, scored.unknown])


def _side_by_side(figures: Iterable[Float64s]) -> Float64s:
    return np.concatenate([np.empty((3, 0)), *figures], axis=1)


def _shares(passage: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(passage):
        stop = passage.find(b"\n", start + _SHARE) + 1 or len(passage)
        yield passage[start:stop]
        start = stop
