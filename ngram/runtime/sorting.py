"""Sorting and gathering, as counting and smoothing need them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import Int32s, Int64s, Integers
from ngram.runtime.jit import ahead, at, lean_kernel, prefetch

# Above this length NumPy's vectorised sort repays the cost of calling it.
_SHORT = 48
LOW_HALF = 0xFFFFFFFF


def sort_rows(keys: Int64s, starts: Int32s, sizes: Int32s) -> None:
    """Sort each keys[start:start + size]. Callers pack a rank above a payload, 32 bits each."""
    _sort_short_rows(keys, starts, sizes)
    long = np.flatnonzero(sizes > _SHORT)
    for start, size in zip(starts[long].tolist(), sizes[long].tolist(), strict=True):
        keys[start : start + size].sort()


@lean_kernel
def gather(table: NDArray[Any], offset: int, places: Integers, found: NDArray[Any]) -> None:
    """Set found[i] to table[places[i] - offset], wherever the table reaches."""
    for i in range(len(places)):
        prefetch(table, ahead(places, i) - offset)
        if at(places[i] - offset) < at(len(table)):
            found[i] = table[at(places[i] - offset)]


@lean_kernel
def _sort_short_rows(keys: Int64s, starts: Int32s, sizes: Int32s) -> None:
    for row in range(len(starts)):
        if sizes[row] > _SHORT:
            continue
        start = starts[row]
        for i in range(start + 1, start + sizes[row]):
            key, j = keys[at(i)], i
            while j > start and keys[at(j - 1)] > key:
                keys[at(j)] = keys[at(j - 1)]
                j -= 1
            keys[at(j)] = key
