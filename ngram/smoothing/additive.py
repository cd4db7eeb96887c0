"""Add-epsilon smoothing: P(w | h) = (count(hw) + ε) / (count(h) + εV).

h is always the whole context, so only the top order's rows and those that begin with <s> hold
the formula. They back off with weight εV / (count(h) + εV) to entries that are all 1/V.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ngram.runtime.arrays import Float64s, Int64s, Integers
from ngram.runtime.spill import finished
from ngram.runtime.workspace import Workspace
from ngram.smoothing.request import Estimate, SmoothingRequest
from ngram.store.counts import Counts, RowTask
from ngram.store.tables import Tables
from ngram.store.trie import unigram_slice
from ngram.tokens.vocabulary import BOS

_LEAST_EPSILON, _MOST_EPSILON = 1e-6, 1.0


def add_epsilon(counts: Counts, request: SmoothingRequest, space: Workspace) -> Estimate:
    trie = counts.trie
    epsilon = _best_epsilon(counts, space) if request.epsilon is None else request.epsilon
    logprobs, backoffs = space.empty(trie.size, np.float32), space.empty(trie.row_count, np.float32)
    uniform = -np.log(trie.outcomes) if epsilon else -np.inf
    for table, value in (logprobs, uniform), (backoffs, 0):
        everything = slice(0, len(table))
        space.copy(np.broadcast_to(np.float32(value), len(table)), everything, table, 0)

    def fill(task: RowTask) -> None:
        own, sizes = counts.stored[task.entries], np.diff(task.starts)
        spread = epsilon * trie.outcomes
        denominators = _totals(own, task.starts) + spread
        with np.errstate(divide="ignore", invalid="ignore"):
            logprobs[task.entries] = np.log((own + epsilon) / denominators.repeat(sizes))
            backoffs[task.rows] = np.where(sizes, np.log(spread) - np.log(denominators), 0)

    space.do(fill, _whole_contexts(counts))
    logprobs[unigram_slice(BOS)] = [-np.inf]
    return Estimate(Tables(trie, finished(logprobs), finished(backoffs)), epsilon)


def _best_epsilon(counts: Counts, space: Workspace) -> float:
    """Return the ε under which each token is likeliest, given all the others."""

    def histograms(task: RowTask) -> tuple[dict[int, int], dict[int, int]]:
        own = counts.stored[task.entries]
        return _histogram(own), _histogram(_totals(own, task.starts))

    of_ngrams, of_contexts = Counter[int](), Counter[int]()
    for ngrams, contexts in space.map(histograms, _whole_contexts(counts)):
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


def _whole_contexts(counts: Counts) -> Iterator[RowTask]:
    trie = counts.trie
    for rows in [*list(trie.sentence_openings())[:-1], trie.level(trie.order - 1)]:
        yield from counts.row_tasks(rows)


def _totals(counts: Integers, starts: Int64s) -> Int64s:
    running: Int64s = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    return np.diff(running[starts])


def _histogram(counts: Integers) -> dict[int, int]:
    """How often each positive count occurs."""
    distinct, frequencies = np.unique(counts[counts > 0], return_counts=True)
    return dict(zip(distinct.tolist(), frequencies.tolist(), strict=True))
