"""The pass shared by every smoother that builds each order on the one below.

In: the trie and its counts. A *rule* turns some rows' counts, and the probabilities of their
entries' suffixes, into their own probabilities and back-off weights. Below the unigrams lies the
uniform distribution over every word but <s>.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngram.runtime.arrays import Int64s, Integers, frozen
from ngram.runtime.parallel import chunks
from ngram.runtime.sorting import gather
from ngram.runtime.workspace import Rows, Workspace, row_tasks, shifted
from ngram.store.tables import Tables
from ngram.store.trie import ROOT, Trie
from ngram.tokens.vocabulary import BOS

Rule = Callable[..., None]
"""Given row starts and counts, replaces the suffixes' probabilities and sets the back-offs."""


class Recursion:
    """Call `add_order` for each order from 1 up, then `tables`."""

    def __init__(self, trie: Trie, space: Workspace, precision: DTypeLike = np.float32) -> None:
        self._trie, self._space = trie, space
        self._probs = space.empty(len(trie.words), precision)
        self._backoffs = space.empty(len(trie.first) - 1, np.float32)
        self._probs[ROOT : ROOT + 1] = [1 / trie.outcomes]

    def add_order(
        self, k: int, counts: Integers, offset: int, rule: Rule, *more: NDArray[Any]
    ) -> None:
        """The count of entry e is counts[e - offset]. The rule also gets its part of `more`."""
        for window in self._space.windows(self._trie.level(k - 1), self._probs.dtype.itemsize):
            self._copy_suffixes(self._trie.level(k), window)

        def apply(task: Rows) -> None:
            probs, backoffs = self._probs[task.entries], self._backoffs[task.rows]
            own = frozen(counts[shifted(task.entries, -offset)])
            rule(task.starts, own, probs, backoffs, *(array[task.entries] for array in more))
            self._probs[task.entries] = probs
            self._backoffs[task.rows] = np.log(backoffs, out=backoffs)

        self._space.do(apply, row_tasks(self._trie.first, self._trie.level(k - 1)))

    def tables(self) -> Tables:
        probs, space = self._probs, self._space
        logprobs = probs if probs.dtype == np.float32 else space.empty(len(probs), np.float32)

        def take_logs(part: slice) -> None:
            values = probs[part]
            with np.errstate(divide="ignore"):
                logprobs[part] = np.log(values, out=values)

        space.do(take_logs, chunks(slice(0, len(probs))))
        logprobs[1 + BOS : 2 + BOS] = [-np.inf]
        return Tables(self._trie, logprobs, self._backoffs)

    def _copy_suffixes(self, level: slice, window: slice) -> None:
        table = self._space.load(self._probs, window)

        def copy(part: slice) -> None:
            probs = self._probs[part]
            gather(table, window.start, frozen(self._trie.links[part]), probs)
            self._probs[part] = probs

        self._space.do(copy, chunks(level))


def spectrum(counts: Integers, items: slice, most: int, space: Workspace) -> Int64s:
    """How many of the items have each count from 0 to `most`."""

    def of_chunk(part: slice) -> list[int]:
        values = counts[part]
        return [int(np.count_nonzero(values == count)) for count in range(most + 1)]

    return sum(map(np.array, space.map(of_chunk, chunks(items))), np.zeros(most + 1, np.int64))
