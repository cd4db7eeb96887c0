"""Add-epsilon smoothing: P(w | h) = (count(hw) + ε) / (count(h) + εV).

h is always the whole context, so only the top order's rows and those that begin with <s> hold
the formula. They back off with weight εV / (count(h) + εV) to entries that are all 1/V.
"""

import numpy as np

from ngram.arrays import Float64s, Int32s, Int64s, frozen
from ngram.counting.trie import Trie
from ngram.parallel import parallel_do, parallel_map, row_chunks
from ngram.smoothing.tables import Tables
from ngram.text.vocabulary import BOS

_LEAST_EPSILON, _MOST_EPSILON = 1e-6, 1.0


def add_epsilon(trie: Trie, counts: Int32s, epsilon: float, threads: int) -> Tables:
    outcomes = _outcomes(trie)
    uniform = -np.log(outcomes) if epsilon else -np.inf
    logprobs = np.full(len(counts), uniform, np.float32)
    backoffs = np.zeros(len(trie.first) - 1, np.float32)

    def fill(rows: slice) -> None:
        totals, entries = _totals(trie, counts, rows), trie.entries(rows)
        sizes = np.diff(trie.first[rows.start : rows.stop + 1])
        denominators = totals + epsilon * outcomes
        with np.errstate(divide="ignore", invalid="ignore"):
            logprobs[entries] = np.log((counts[entries] + epsilon) / denominators.repeat(sizes))
            backoffs[rows] = np.where(sizes, np.log(epsilon * outcomes) - np.log(denominators), 0)

    parallel_do(fill, _whole_contexts(trie), threads)
    logprobs[1 + BOS] = -np.inf
    return Tables(trie, frozen(logprobs), frozen(backoffs))


def best_epsilon(trie: Trie, counts: Int32s, threads: int) -> float:
    """Return the ε under which each token is likeliest, given all the others."""

    def histograms(rows: slice) -> tuple[Int64s, Int64s]:
        return _histogram(counts[trie.entries(rows)]), _histogram(_totals(trie, counts, rows))

    parts = zip(*parallel_map(histograms, _whole_contexts(trie), threads), strict=True)
    of_ngrams, of_contexts = map(np.hstack, parts)

    def left_out(histogram: Int64s, added: Float64s) -> Float64s:
        count, frequency = histogram
        total: Float64s = (count * frequency * np.log(count - 1 + added[:, None])).sum(axis=1)
        return total

    # The likelihood can have several peaks, so a grid is narrowed rather than a slope followed.
    low, high = _LEAST_EPSILON, _MOST_EPSILON
    for _ in range(5):
        grid = np.geomspace(low, high, 49)
        likelihood = left_out(of_ngrams, grid) - left_out(of_contexts, grid * _outcomes(trie))
        best = int(likelihood.argmax())
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(f"{grid[best]:.5g}")


def _outcomes(trie: Trie) -> int:
    """V: every word but <s>."""
    return int(trie.levels[2] - trie.levels[1]) - 1


def _whole_contexts(trie: Trie) -> list[slice]:
    shorter = list(trie.sentence_openings())[:-1]
    ranges = [*shorter, trie.level(trie.order - 1)]
    return [chunk for rows in ranges for chunk in row_chunks(trie.first, rows)]


def _totals(trie: Trie, counts: Int32s, rows: slice) -> Int64s:
    entries = trie.entries(rows)
    running = np.concatenate([[0], np.cumsum(counts[entries], dtype=np.int64)])
    bounds: Int64s = running[trie.first[rows.start : rows.stop + 1] - entries.start]
    return np.diff(bounds)


def _histogram(counts: Int32s | Int64s) -> Int64s:
    """The distinct positive counts, above how often each occurs."""
    return np.array(np.unique(counts[counts > 0], return_counts=True), np.int64)
