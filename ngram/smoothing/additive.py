"""Add-epsilon smoothing: P(w | h) = (count(hw) + ε) / (count(h) + εV).

h is always the whole context, so only the top order's rows and those that begin with <s> hold
the formula. They back off with weight εV / (count(h) + εV) to entries that are all 1/V.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from ngram.runtime.arrays import Float64s, Int64s, Integers
from ngram.runtime.workspace import Sliceable, Workspace, chunks, finished
from ngram.smoothing.recursion import Estimate, SmoothingRequest
from ngram.store.tables import Tables
from ngram.store.trie import Counts, RowTask, Trie, unigram_slice
from ngram.tokens.vocabulary import BOS

_LEAST_EPSILON, _MOST_EPSILON = 1e-6, 1.0


def add_epsilon(counts: Counts, request: SmoothingRequest, space: Workspace) -> Estimate:
    trie = counts.trie
    epsilon = _best_epsilon(counts, space) if request.epsilon is None else request.epsilon
    logprobs, backoffs = space.empty(trie.size, np.float32), space.empty(trie.row_count, np.float32)
    uniform = -np.log(trie.outcomes) if epsilon else -np.inf
    contexts = _whole_contexts(trie)

    def fill_between(table: Sliceable, spans: list[slice], value: float) -> None:
        def fill(part: slice) -> None:
            table[part] = np.full(part.stop - part.start, value, np.float32)

        starts = [0, *(span.stop for span in spans)]
        stops = [*(span.start for span in spans), len(table)]
        space.do(fill, chain.from_iterable(map(chunks, map(slice, starts, stops))))

    def apply_formula(task: RowTask) -> None:
        own, starts = counts.stored[task.entries], task.starts
        sizes, spread = np.diff(starts), epsilon * trie.outcomes
        denominators = _totals(own, starts) + spread
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.log((own + epsilon) / denominators.repeat(sizes))
            backoffs[task.rows] = np.where(sizes, np.log(spread) - np.log(denominators), 0)
        if trie.order == 1:
            values[BOS] = -np.inf
        logprobs[task.entries] = values

    formula = [trie.entries(rows) for rows in contexts]
    if trie.order > 1:
        formula.insert(0, unigram_slice(BOS))
        logprobs[unigram_slice(BOS)] = [-np.inf]
    fill_between(logprobs, formula, uniform)
    fill_between(backoffs, contexts, 0)
    space.do(apply_formula, _formula_tasks(counts))
    return Estimate(Tables(trie, finished(logprobs), finished(backoffs)), epsilon)


def _best_epsilon(counts: Counts, space: Workspace) -> float:
    """Return the ε under which each token is likeliest, given all the others."""

    def histograms(task: RowTask) -> tuple[dict[int, int], dict[int, int]]:
        own = counts.stored[task.entries]
        return _histogram(own), _histogram(_totals(own, task.starts))

    of_ngrams, of_contexts = Counter[int](), Counter[int]()
    for ngrams, contexts in space.map(histograms, _formula_tasks(counts)):
        of_ngrams.update(ngrams)
        of_contexts.update(contexts)

    def left_out(histogram: Counter[int], added: Float64s) -> Float64s:
        count, frequency = np.array(sorted(histogram.items()), np.int64).reshape(-1, 2).T
        total: Float64s = (count * frequency * np.log(count - 1 + added[:, None])).sum(axis=1)
        return total

    # The likelihood can have several peaks, so a grid is narrowed rather than a slope followed.
    low, high = _LEAST_EPSILON, _MOST_EPSILON
    for _ in range(5):
        grid = np.geomspace(low, high, 49)
        likelihood = left_out(of_ngrams, grid) - left_out(of_contexts, grid * counts.trie.outcomes)
        best = int(likelihood.argmax())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(f"{grid[best]:.5g}")


def _whole_contexts(trie: Trie) -> list[slice]:
    return [*list(trie.sentence_openings())[:-1], trie.level(trie.order - 1)]


def _formula_tasks(counts: Counts) -> Iterator[RowTask]:
    return chain.from_iterable(map(counts.row_tasks, _whole_contexts(counts.trie)))


def _totals(counts: Integers, starts: Int64s) -> Int64s:
    running: Int64s = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    return np.diff(running[starts])


def _histogram(counts: Integers) -> dict[int, int]:
    """How often each positive count occurs."""
    distinct, frequencies = np.unique(counts[counts > 0], return_counts=True)
    return dict(zip(distinct.tolist(), frequencies.tolist(), strict=True))
