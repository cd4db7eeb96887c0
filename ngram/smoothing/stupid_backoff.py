"""Stupid back-off (Brants and others, 2007): relative frequencies and a fixed back-off."""

from ngram.runtime.arrays import Float32s, Int64s, Integers
from ngram.runtime.jit import lean_kernel
from ngram.runtime.workspace import Workspace
from ngram.smoothing.recursion import Recursion
from ngram.smoothing.request import Estimate, Request
from ngram.store.counts import Counts

_STUPID_WEIGHT = 0.4


def stupid_backoff(counts: Counts, request: Request, space: Workspace) -> Estimate:
    recursion = Recursion(counts, space)
    for k in range(1, counts.trie.order + 1):
        recursion.add_order(k, _stupid)
    return Estimate(recursion.tables())


@lean_kernel
def _stupid(starts: Int64s, counts: Integers, probs: Float32s, backoffs: Float32s) -> None:
    for row in range(len(backoffs)):
        total = 0
        for entry in range(starts[row], starts[row + 1]):
            total += counts[entry]
        backoffs[row] = _STUPID_WEIGHT if total else 1.0
        for entry in range(starts[row], starts[row + 1]):
            # A word never seen is one step of back-off below a word seen once.
            probs[entry] = max(counts[entry], _STUPID_WEIGHT) / total
