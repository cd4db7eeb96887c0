"""Scoring much text, on several threads: by sentence, by document, or to keep the best.

In: sentences, documents or lines, and a function that scores ids. Out: their scores, in order.
`BulkScorer` scores them, and `best_of` keeps the best of a stream of documents.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat, tee
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ngram.corpus.blocks import blocks
from ngram.corpus.reading import Corpus, sentences_in
from ngram.corpus.records import Batch, Lines
from ngram.corpus.sentences import SPLITTERS, split_document
from ngram.corpus.text import MISSING, Text
from ngram.errors import one_of
from ngram.io.large_files import Spool
from ngram.runtime.arrays import Flags, Float64s, Int64s
from ngram.runtime.workspace import parallel_map
from ngram.scoring.scores import Scored, log_of_base
from ngram.scoring.spelling import Speller
from ngram.store.contents import Contents
from ngram.tokens.ids import Encoder, IdStream
from ngram.tokens.tokenizer import Tokenizer

Range = tuple[float, float] | None

# The fewest and the most sentences in a task, and its bytes if it is given lines. Short tasks keep
# their arrays in the cache, and threads equally busy.
FEWEST_IN_TASK, _MOST_IN_TASK, _BLOCK_BYTES = 1_000, 4_000, 1 << 18

_Part = TypeVar("_Part")
_Ranks = NDArray[np.uint64]
# The cut is found this many bits at a time, in a pass over the ranks for each.
_DIGIT = 16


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
class BulkScorer:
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

    def sentences(self, batches: Iterable[list[Text]], keep_empty: bool = True) -> Iterator[Scored]:
        """Score lazily. A missing sentence scores NaN, unless empty ones are left out."""

        def tasks(batch: list[Text]) -> Iterator[list[Text]]:
            size = max(min(math.ceil(len(batch) / self.threads), _MOST_IN_TASK), FEWEST_IN_TASK)
            return (batch[start : start + size] for start in range(0, len(batch), size))

        def score(task: list[Text]) -> Scored:
            stream = self.encoder.encode(task, bos=self.bos, eos=self.eos, keep_empty=keep_empty)
            self.contents.check_file()  # it may have changed since the last task
            scored = self.score(stream)
            if keep_empty and any(map(operator.is_, task, repeat(MISSING))):
                scored.logprobs[stream.offsets[:-1][[text is MISSING for text in task]]] = np.nan
            return scored

        if self.speller:
            batches, again = tee(batches)
        scored = parallel_map(score, chain.from_iterable(map(tasks, batches)), self.threads)
        return self.speller.charged(scored, chain.from_iterable(again)) if self.speller else scored

    def corpus(self, texts: Iterable[Text], split: str) -> Scores:
        """The scores of all the documents that a user gave."""
        if split == "auto" and isinstance(texts, Corpus):
            split = texts.split
        one_of("split", split, ["auto", *SPLITTERS])
        watched, scores = self.contents.checking_file, [self.documents([], split)]
        if isinstance(texts, Corpus):
            scores += (self.records(batch, split) for batch in watched(texts.records()))
        else:
            scores += (self.documents(part, split) for part in watched(document_batches(texts)))
        return Scores._make(map(np.concatenate, zip(*scores, strict=True)))

    def records(self, batch: Batch, split: str) -> Scores:
        """Unless told otherwise, a line of a text file is one sentence."""
        way = "lines" if split == "auto" and batch.kind == "text" else split
        if way == "lines" and isinstance(batch.records, Lines):
            return self.lines(batch.records.passage)
        return self.documents([record.text for record in batch.records], way)

    def documents(self, texts: Sequence[Text | None], split: str) -> Scores:
        sentences, owners = sentences_of(texts, self.contents.tokenizer, split)
        figures = _side_by_side(map(_figures, self.sentences([sentences])))
        is_worded = figures[1] > bool(self.eos)  # it has a token besides </s>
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

        def score(block: bytes) -> Float64s:
            return _figures(self.score(self.encoder.encode(block, bos=self.bos, eos=self.eos)))

        figures = _side_by_side(parallel_map(score, _blocks_of_lines(passage), self.threads))
        return self._scores(figures, figures[1] > bool(self.eos))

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


def _blocks_of_lines(passage: bytes) -> Iterator[bytes]:
    start = 0
    while start < len(passage):
        stop = passage.find(b"\n", start + _BLOCK_BYTES) + 1 or len(passage)
        yield passage[start:stop]
        start = stop


def best_of(
    parts: Iterable[tuple[_Part, Flags, Float64s]], wanted: int | None, share: float | None
) -> Iterator[tuple[_Part, Flags]]:
    """Keep flags only on the `wanted` flagged records that score highest, or else on a `share`.

    Ties go to the earlier record. The records wait in a scratch file while a radix selection finds
    the cut, so memory stays constant and they come out in their own order.
    """
    with Spool[tuple[_Part, Flags]]() as waiting, Spool[_Ranks]() as all_ranks:
        candidates = 0
        for part, is_candidate, scores in parts:
            waiting.add((part, is_candidate))
            all_ranks.add(_ranks(scores[is_candidate]))
            candidates += int(is_candidate.sum())
        if wanted is None:
            wanted = math.ceil(round(candidates * (share or 0), 6))
        cut, ties = _cut(all_ranks, min(wanted, candidates))
        for (part, is_candidate), ranks in zip(waiting, all_ranks, strict=True):
            is_kept, tied = ranks < cut, np.flatnonzero(ranks == cut)[:ties]
            is_kept[tied], ties = True, ties - len(tied)
            is_candidate[np.flatnonzero(is_candidate)] = is_kept
            yield part, is_candidate


def _ranks(scores: Float64s) -> _Ranks:
    """Whole numbers that fall as the scores rise. The bits of a negative float already do."""
    bits = (scores + 0.0).view(np.uint64)  # adding 0 takes the sign from -0
    return np.where(scores < 0, bits, bits ^ np.uint64(2**63 - 1))


def _cut(all_ranks: Iterable[_Ranks], wanted: int) -> tuple[np.uint64, int]:
    """The wanted records are those below the cut, and so many of those that are on it."""
    cut = 0
    for shift in range(64 - _DIGIT, -1, -_DIGIT):
        tally = np.zeros(1 << _DIGIT, np.int64)
        for ranks in all_ranks:
            digits = (ranks ^ np.uint64(cut)) >> np.uint64(shift)
            np.add.at(tally, digits[digits < len(tally)].astype(np.int64), 1)
        digit = int(tally.cumsum().searchsorted(wanted))
        cut, wanted = cut | digit << shift, wanted - int(tally[:digit].sum())
    return np.uint64(cut), wanted
