"""Telling what a text has in common with the training text.

A *near-copy* shares a run of more than 70% of its words, or more than 15, with one sentence of that
text. Kept sentences tell that exactly. A model that lacks them can only estimate it.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ngram.errors import NgramError, option
from ngram.runtime.arrays import Flags, Int32s, Int64s
from ngram.scoring.score import score_stream
from ngram.store.access import states_after, unigram_of
from ngram.store.contents import Contents
from ngram.tokens.ids import IdStream
from ngram.tokens.kept import MAX_TOKENS
from ngram.tokens.vocabulary import BOS, EOS, MARKERS
from ngram.tokens.writing.quotes import MARKS

NEW, PROBABLY_NEW, NEAR_COPY, COPY = range(4)
SHARE_COPIED, MOST_COPIED = 0.7, 15
# With characters or subwords, a shorter sample, such as a name, is new unless it copies exactly.
_FEWEST_WORDS = 3
# A longer run is looked up by its parts, which saves a table for each length.
_LONGEST_LOOKED_UP = 8
# A run counts as new, or probably new, if a walk had at least this many possible paths within it.
_NEW_WAYS, _PROBABLY_NEW_WAYS = 400, 8
_MULTIPLIERS = np.random.PCG64(0).random_raw(1 << 12).view(np.int64) | 1


def run_hashes(ids: Int32s, length: int) -> Int64s:
    """A hash of each run of this many ids."""
    if len(ids) < length:
        return np.empty(0, np.int64)
    return np.correlate(ids.astype(np.int64), _MULTIPLIERS[:length])


class CopyFinder:
    """Threads that race build the same table twice."""

    def __init__(self, contents: Contents, tokens_a_word: float) -> None:
        self._contents, self._tokens_a_word = contents, tokens_a_word
        self._kept, self._runs = contents.sentences, dict[int, Int64s]()
        self._has_words = contents.tokenizer.has_word_tokens
        kept, counts = contents.sentences, contents.counts
        self._has_all = kept is not None and 0 < len(kept.ids) < MAX_TOKENS
        if kept is not None and counts is not None:  # the very longest sentences are never kept
            self._has_all = kept.counts.sum() >= counts[unigram_of(EOS)]

    def verdict(self, ids: Int32s, is_walk: bool) -> int:
        """NEW, PROBABLY_NEW or NEAR_COPY, for a sentence without its markers."""
        is_counted = self._is_counted.take(ids)
        size = int(np.count_nonzero(is_counted))
        if not size or (not self._has_words and size < _FEWEST_WORDS * self._tokens_a_word):
            return NEW
        run = min(int(min(SHARE_COPIED * size, MOST_COPIED * self._tokens_a_word)) + 1, size)
        if self._kept is not None and self._has_run(ids[is_counted], run):
            return NEAR_COPY
        # A join copies only kept sentences, but a walk may copy any.
        if self._has_all or not is_walk:
            return NEW
        ways = self._fewest_ways(ids, is_counted, run)
        return (
            NEW if ways >= _NEW_WAYS else PROBABLY_NEW if ways >= _PROBABLY_NEW_WAYS else NEAR_COPY
        )

    @cached_property
    def _is_counted(self) -> Flags:
        """By column, and last for UNSEEN. Lengths count only words, where tokens are words."""
        flags = np.append(~(self._contents.vocabulary.is_punctuation & self._has_words), True)
        flags[: len(MARKERS)] = True
        return flags

    @cached_property
    def _kept_words(self) -> Int32s:
        assert self._kept is not None
        return self._kept.ids[self._is_counted.take(self._kept.ids)]

    def _has_run(self, words: Int32s, run: int) -> bool:
        length = run if run <= _LONGEST_LOOKED_UP else 1 << run.bit_length() - 1
        length = min(length, len(_MULTIPLIERS))
        if (known := self._runs.get(length)) is None:
            known = self._runs[length] = np.sort(np.append(run_hashes(self._kept_words, length), 0))
        hashes = run_hashes(words, length)
        is_known = known.take(known.searchsorted(hashes), mode="clip") == hashes
        return b"\1" * (run - length + 1) in is_known.tobytes()

    def _fewest_ways(self, ids: Int32s, is_counted: Flags, run: int) -> float:
        """How many ways the chain could have gone, in the run where it had least choice."""
        tables, framed = self._contents.tables, np.append(np.int32(BOS), ids)
        trie = tables.trie
        entries = score_stream(tables, IdStream(framed, np.array([0, len(framed)])), 0.0)[1]
        ways = np.maximum(trie.row_sizes(states_after(trie, entries[:-1])), 1).astype(float)
        # A row for each run, and a column for each token in it.
        counted = np.flatnonzero(is_counted)
        firsts, lasts = counted[: len(counted) - run + 1, None], counted[run - 1 :, None]
        before = np.arange((lasts - firsts).max() + 1)
        places, is_in_run = np.minimum(firsts + before, lasts), firsts + before <= lasts
        lengths = trie.lengths(entries[1:])[places]
        is_unlisted = is_in_run & (lengths < np.minimum(before + 1, trie.order))
        # With counts, the corpus never had such an n-gram. Without, it may have been pruned.
        choices = np.where(is_unlisted, ways[places] ** 2, ways[places])
        # The first n-gram may have come any number of times, so only later steps count.
        totals = np.log(choices).sum(axis=1, where=is_in_run & (lengths <= before))
        if self._contents.counts is not None:
            totals[is_unlisted.any(axis=1)] = np.inf
        return float(np.exp(min(totals.min(), np.log(2 * _NEW_WAYS))).round())


class SourceFinder:
    """Finds the kept sentences that a text is made of. Quotes and brackets are left aside."""

    def __init__(self, contents: Contents) -> None:
        if contents.sentences is None:
            raise NgramError(
                "sources needs the training sentences, which an imported, pruned or older model "
                f"does not keep; train on the text, without {option('keep_sentences', False)}"
            )
        self._contents, self._offsets = contents, contents.sentences.offsets
        tokenizer, self._columns = contents.tokenizer, contents.vocabulary.columns
        self._ids = ids = contents.sentences.ids
        marks = [self._columns[each] for mark in MARKS for each in tokenizer.kind.spellings(mark)]
        self._marks = np.array([mark for mark in marks if mark > EOS])
        self._plain = ids[~np.isin(ids, self._marks)]
        self._ends = np.flatnonzero(self._plain == EOS)
        self._is_punctuation = contents.vocabulary.is_punctuation

    def numbers(self, tokens: list[str]) -> Iterator[int]:
        """The source sentences, found greedily: each has the longest match of the next tokens."""
        ids = np.array([BOS, *map(self._columns.__getitem__, tokens), EOS], np.int32)
        ids, done = ids[~np.isin(ids, self._marks)], 0
        while done < len(ids) - 1:
            places = np.flatnonzero(self._plain == ids[done])
            places, stop = self._followed(places, ids, done, 1)
            places, start = self._followed(places, ids, done, -1)
            run = ids[start + 1 : stop]
            # One word in common is chance, unless it is all that there is.
            is_enough = np.count_nonzero((run > EOS) & ~self._is_punctuation[run]) > 1
            if len(places) and (is_enough or len(run) == len(ids)):
                yield int(self._ends.searchsorted(places[0]))
                done = stop
            else:
                done += 1

    def text(self, number: int) -> str:
        ids = self._ids[self._offsets[number] + 1 : self._offsets[number + 1] - 1]
        return self._contents.tokenizer.join(self._contents.vocabulary.spell(ids))

    def _followed(self, places: Int64s, ids: Int32s, at: int, step: int) -> tuple[Int64s, int]:
        """The places that match longest from ids[at] in one direction, and where that ends."""
        reach = at + step
        while 0 <= reach < len(ids):
            matching = places[self._plain.take(places + reach - at, mode="clip") == ids[reach]]
            if not len(matching):
                break
            places, reach = matching, reach + step
        return places, reach
