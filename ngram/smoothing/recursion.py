"""The pass shared by every smoother that builds each order on the one below.

A *rule* turns some rows' counts, and the probabilities of their
entries' suffixes, into their own probabilities and back-off weights. Below the unigrams lies the
uniform distribution over every word but <s>.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from ngram.runtime.arrays import Int64s, frozen
from ngram.runtime.parallel import chunks
from ngram.runtime.sorting import gather
from ngram.runtime.spill import Sliceable, finished
from ngram.runtime.workspace import Workspace, shifted
from ngram.store.counts import Counts, RowTask
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, unigram_slice
from ngram.tokens.vocabulary import BOS

Rule = Callable[..., None]
"""Given row starts and counts, replaces the suffixes' probabilities and sets the back-offs."""


class Recursion:
    """Call `add_order` for each order from 1 up, then `tables`."""

    def __init__(self, counts: Counts, space: Workspace, precision: DTypeLike = np.float32) -> None:
        self._counts, self._trie, self._space = counts, counts.trie, space
        self._probs = space.empty(counts.trie.size, precision)
        self._backoffs = space.empty(counts.trie.row_count, np.float32)
        self._probs[ROOT : ROOT + 1] = [1 / counts.trie.outcomes]

    def add_order(
        self,
        k: int,
        rule: Rule,
        adjusted: Sliceable | None = None,
        with_words: bool = False,
        opening_rule: Rule | None = None,
    ) -> None:
        """Run the rule on the k-grams' counts, or on `adjusted`, which has one for each k-gram.

        Contexts that begin with <s> take `opening_rule`, if there is one.
        """
        level = self._trie.level(k)
        counts, offset = (self._counts.stored, 0) if adjusted is None else (adjusted, level.start)
        for window in self._space.windows(self._trie.level(k - 1), self._probs.dtype.itemsize):
            self._copy_suffixes(level, window)

        def apply(rule: Rule, task: RowTask) -> None:
            probs, backoffs = self._probs[task.entries], self._backoffs[task.rows]
            own = frozen(counts[shifted(task.entries, -offset)])
            words = [self._counts.words_of(task.entries)] if with_words else []
            rule(task.starts, own, probs, backoffs, *words)
            self._probs[task.entries] = probs
            with np.errstate(divide="ignore"):
                self._backoffs[task.rows] = np.log(backoffs, out=backoffs)

        rows = self._trie.level(k - 1)
        parts = [(rule, rows)]
        if opening_rule and k > 1:
            openings = list(self._trie.sentence_openings())[k - 2]
            before, after = slice(rows.start, openings.start), slice(openings.stop, rows.stop)
            parts = [(rule, before), (opening_rule, openings), (rule, after)]
        for chosen, part in parts:
            self._space.do(partial(apply, chosen), self._counts.row_tasks(part))

    def tables(self) -> Tables:
        probs, space = self._probs, self._space
        logprobs = probs if probs.dtype == np.float32 else space.empty(len(probs), np.float32)

        def take_logs(part: slice) -> None:
            values = probs[part]
            with np.errstate(divide="ignore"):
                logprobs[part] = np.log(values, out=values)

        space.do(take_logs, chunks(slice(0, len(probs))))
        logprobs[unigram_slice(BOS)] = [-np.inf]
        return Tables(self._trie, finished(logprobs), finished(self._backoffs))

    def _copy_suffixes(self, level: slice, window: slice) -> None:
        table = self._space.load(self._probs, window)

        def copy(part: slice) -> None:
            probs = self._probs[part]
            gather(table, window.start, self._counts.links_of(part), probs)
            self._probs[part] = probs

        self._space.do(copy, chunks(level))


def count_of_counts(counts: Sliceable, items: slice, most: int, space: Workspace) -> Int64s:
    """How many of the items have each count from 0 to `most`."""

    def of_chunk(part: slice) -> list[int]:
        values = counts[part]
        return [int(np.count_nonzero(values == count)) for count in range(most + 1)]

    return sum(map(np.array, space.map(of_chunk, chunks(items))), np.zeros(most + 1, np.int64))
