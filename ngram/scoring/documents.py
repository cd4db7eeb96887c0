"""Scoring much text: by document, to keep the best, or as one corpus.

In: documents or lines, and a function that scores sentences. Out: their sums.
`DocumentScorer` scores each document, `best_of` keeps the best of a stream of them, and `evaluate`
gives a corpus's perplexity.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ngram.corpus.blocks import blocks
from ngram.corpus.reading import Corpus, sentences_in
from ngram.corpus.records import Batch, Lines
from ngram.corpus.sentences import split_document
from ngram.corpus.text import MISSING, Text
from ngram.errors import NgramError, whole_number
from ngram.io.large_files import Spool
from ngram.runtime.arrays import Flags, Float64s, Int64s
from ngram.runtime.workspace import parallel_map
from ngram.scoring.score import Totals
from ngram.scoring.scores import Scored, log_of_base, score_batches
from ngram.scoring.spelling import Speller
from ngram.store.contents import Contents
from ngram.tokens.ids import Encoder, IdStream
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import UNSEEN, Vocabulary

Range = tuple[float, float] | None

# Bytes of lines in one task. Short tasks keep their arrays in the cache, and threads equally busy.
_BLOCK_BYTES = 1 << 18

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


@dataclass(frozen=True)
class Evaluation:
    """How well a model predicts a corpus. `tokens` counts the words and each sentence's </s>."""

    perplexity: float | None
    """None under stupid-backoff, whose scores are not probabilities."""
    perplexity_known: float | None
    """The perplexity of the tokens that are in the vocabulary."""
    logprob: float
    tokens: int
    unknown: int
    sentences: int
    top1: float | None = None
    """With `completion`: the share of words that were the first suggestion, before any letter."""
    top3: float | None = None
    keystrokes_saved: float | None = None
    """With `completion`: the share of keystrokes that three suggestions make unnecessary."""


def unknown_charge(vocabulary: Vocabulary, size: int | None) -> float:
    """What to add to an unknown word's log-probability if the language has `size` tokens.

    P(<unk>) is then shared by the tokens that the vocabulary lacks and <unk> itself, as in a mix.
    """
    if size is None:
        return 0.0
    sharers = whole_number("vocabulary_size", size, len(vocabulary)) - len(vocabulary) + 1
    return min(-math.log(sharers) - vocabulary.unseen_share, 0.0)


def evaluate(corpus: Iterable[Scored], normalised: bool = True, charge: float = 0.0) -> Evaluation:
    """`charge` is added for each word outside the vocabulary."""
    logprob = known_logprob = 0.0
    tokens = unknown = sentences = 0
    for scored in corpus:
        is_unknown = scored.is_unknown
        logprob += float(scored.logprobs.sum()) + charge * int((scored.stream.ids == UNSEEN).sum())
        known_logprob += float(scored.logprobs[~is_unknown].sum())
        tokens += int(scored.tokens.sum())
        unknown += int(is_unknown.sum())
        sentences += len(scored.tokens)
    return _evaluation(logprob, tokens, known_logprob, tokens - unknown, sentences, normalised)


def evaluate_few(
    score: Callable[[str, bool, bool], Totals], corpus: list[str], normalised: bool
) -> Evaluation:
    """`evaluate`, a sentence at a time."""
    logprob = known_logprob = 0.0
    tokens = known = sentences = 0
    for text in corpus:
        own_logprob, own_tokens, own_known_logprob, own_known, _ = score(text, True, True)
        if own_tokens > 1:  # else it has only </s>
            logprob += own_logprob
            tokens += own_tokens
            known_logprob += own_known_logprob
            known += own_known
            sentences += 1
    return _evaluation(logprob, tokens, known_logprob, known, sentences, normalised)


def _evaluation(
    logprob: float, tokens: int, known_logprob: float, known: int, sentences: int, normalised: bool
) -> Evaluation:
    if not sentences:
        raise NgramError("there is nothing to evaluate; give text with at least one word")
    # A frozen class's constructor would take a third as long as scoring a sentence does.
    result = object.__new__(Evaluation)
    vars(result).update(
        perplexity=_perplexity(logprob, tokens) if normalised else None,
        perplexity_known=_perplexity(known_logprob, known) if normalised else None,
        logprob=logprob,
        tokens=tokens,
        unknown=tokens - known,
        sentences=sentences,
    )
    return result


def _perplexity(logprob: float, tokens: int) -> float:
    try:
        return math.exp(-logprob / tokens)
    except OverflowError:
        return math.inf
