"""What all smoothers share: their request, their result, and the pass from order to order.

Most smoothers build each order on the one below. Each gives `Recursion` a *rule*, which turns some
rows' counts, and the probabilities of their entries' suffixes, into their own probabilities and
back-off weights. Below the unigrams lies the uniform distribution over every word but <s>.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ngram.runtime.algorithms import gather
from ngram.runtime.arrays import Int64s, frozen
from ngram.runtime.workspace import Pass, Sliceable, Workspace, chunks, finished, shifted
from ngram.store.tables import Discounts, Tables
from ngram.store.trie import ROOT, Counts, RowTask
from ngram.tokens.vocabulary import BOS


class SmoothingRequest(NamedTuple):
    """A method, and those of its values that are settled. The smoother estimates the rest."""

    name: str
    epsilon: float | None = None
    discounts: tuple[Discounts, ...] = ()
    tuned: bool = False
    """Whether the values were chosen on held-out text."""
    weights: tuple[float, ...] = ()
    discount: float | None = None
    """One discount for every count and order, in place of `discounts`."""


class Estimate(NamedTuple):
    """The tables, and the values that they were made with."""

    tables: Tables
    epsilon: float | None = None
    discounts: tuple[Discounts, ...] = ()
    weights: tuple[float, ...] = ()


Rule = Callable[..., None]
"""Given row starts and counts, replaces the suffixes' probabilities and sets the back-offs."""


class Recursion:
    """Call `add_order` for each order from 1 up, then `tables`."""

    def __init__(self, counts: Counts, space: Workspace, precision: DTypeLike = np.float32) -> None:
        self._counts, self._trie, self._space = counts, counts.trie, space
        self._logprobs = space.empty(counts.trie.size, np.float32)
        self._backoffs = space.empty(counts.trie.row_count, np.float32)
        # The probabilities of the last order that was added.
        self._lower: Sliceable = np.full(1, 1 / counts.trie.outcomes, precision)
        self._logprobs[ROOT : ROOT + 1] = np.log(self._lower[:])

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
        space, dtype = self._space, self._lower.dtype
        level, rows = self._trie.level(k), self._trie.level(k - 1)
        counts, offset = (self._counts.stored, 0) if adjusted is None else (adjusted, level.start)
        is_needed = k < self._trie.order
        # To save memory, the probabilities wait for the next order where their logs will go.
        is_in_place = isinstance(self._logprobs, np.ndarray) and dtype == np.float32
        waits = is_needed and is_in_place and k > 1
        size = level.stop - level.start if is_needed else 0
        kept = self._logprobs[level] if waits else space.empty(size, dtype)

        def apply(step: Pass, lower: NDArray[Any], rule: Rule, task: RowTask) -> None:
            entries, probs = task.entries, step.found(task.entries)
            gather(lower, rows.start + step.window.start, self._counts.links_of(entries), probs)
            if not step.is_last:
                step.keep(entries, probs)
                return
            backoffs = np.empty(task.rows.stop - task.rows.start, np.float32)
            words = [self._counts.words_of(entries)] if with_words else []
            rule(task.starts, frozen(counts[shifted(entries, -offset)]), probs, backoffs, *words)
            if is_needed:
                kept[shifted(entries, -level.start)] = probs
            if k == 1:
                probs[BOS] = 0  # <s> is never predicted
            with np.errstate(divide="ignore"):
                if not waits:
                    self._logprobs[entries] = np.log(probs, out=probs)
                self._backoffs[task.rows] = np.log(backoffs, out=backoffs)

        parts = [(rule, rows)]
        if opening_rule and k > 1:
            openings = list(self._trie.sentence_openings())[k - 2]
            before, after = slice(rows.start, openings.start), slice(openings.stop, rows.stop)
            parts = [(rule, before), (opening_rule, openings), (rule, after)]
        windows = space.windows(slice(0, len(self._lower)), dtype.itemsize)
        for step in space.passes(windows, level, dtype):
            lower = space.load(self._lower, step.window)
            for chosen, part in parts:
                space.do(partial(apply, step, lower, chosen), self._counts.row_tasks(part))
            del lower  # before the next is read
        if is_in_place and k > 2:
            space.do(lambda part: _take_logs(self._logprobs[part]), chunks(rows))
        self._lower = kept

    def tables(self) -> Tables:
        return Tables(self._trie, finished(self._logprobs), finished(self._backoffs))


def _take_logs(values: NDArray[Any]) -> None:
    with np.errstate(divide="ignore"):
        np.log(values, out=values)


def count_of_counts(counts: Sliceable, items: slice, most: int, space: Workspace) -> Int64s:
    """How many of the items have each count from 0 to `most`."""

    def of_chunk(part: slice) -> list[int]:
        values = counts[part]
        return [int(np.count_nonzero(values == count)) for count in range(most + 1)]

    return sum(map(np.array, space.map(of_chunk, chunks(items))), np.zeros(most + 1, np.int64))
