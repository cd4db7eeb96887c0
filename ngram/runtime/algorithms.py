"""A hash table, a heap and a sort, for kernels.

The hash table maps integers to positive integers. It is an array of (key, value) slots with linear
probing, and a slot whose value is 0 is empty.

The heap is a binary min-heap, for lean kernels, which cannot use `heapq`. An item is `width`
floats, compared as tuples are. Item i is heap[i * width : (i + 1) * width].
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import Float64s, Int32s, Int64s, Integers
from ngram.runtime.jit import ahead, at, inlined, lean_kernel, prefetch

_KEY, _VALUE = 0, 1
# An odd number whose bits are well mixed, from Vigna's xorshift* generator.
MULTIPLIER = 0x2545F4914F6CDD1D
# For longer rows, NumPy's vectorised sort is worth the cost of calling it.
_SHORT = 48
LOW_HALF = 0xFFFFFFFF


def hash_table(capacity: int) -> Int64s:
    """An empty table that is at most half full with `capacity` keys."""
    return np.zeros((2 << (capacity - 1).bit_length(), 2), np.int64)


@inlined
def _slot_of(table: Int64s, key: int) -> int:
    """Where the key is, or would go."""
    slot = ((key ^ (key >> 29)) * MULTIPLIER >> 32) & (len(table) - 1)
    while table[at(slot), _VALUE] and table[at(slot), _KEY] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@inlined
def value_of(table: Int64s, key: int) -> int:
    """0 if the key is absent."""
    return int(table[at(_slot_of(table, key)), _VALUE])


@inlined
def set_default(table: Int64s, key: int, value: int) -> int:
    """As `dict.setdefault`."""
    slot = at(_slot_of(table, key))
    if not table[slot, _VALUE]:
        table[slot, _KEY], table[slot, _VALUE] = key, value
    return int(table[slot, _VALUE])


@lean_kernel
def push(heap: Float64s, width: int, size: int) -> None:
    """Take in the item that was written just after the heap's `size` items."""
    child = size
    while child and _is_less(heap, width, child, (child - 1) >> 1):
        _swap(heap, width, child, (child - 1) >> 1)
        child = (child - 1) >> 1


@lean_kernel
def pop(heap: Float64s, width: int, size: int) -> None:
    """Move the least item to place size - 1, just after the rest. Popping all sorts them."""
    _swap(heap, width, 0, size - 1)
    _sift_down(heap, width, size - 1, 0)


@lean_kernel
def heapify(heap: Float64s, width: int, size: int) -> None:
    for parent in range(size // 2 - 1, -1, -1):
        _sift_down(heap, width, size, parent)


@inlined
def _sift_down(heap: Float64s, width: int, size: int, parent: int) -> None:
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and _is_less(heap, width, child + 1, child):
            child += 1
        if not _is_less(heap, width, child, parent):
            return
        _swap(heap, width, child, parent)
        parent = child


@inlined
def _is_less(heap: Float64s, width: int, a: int, b: int) -> bool:
    for i in range(width):
        left, right = heap[at(a * width + i)], heap[at(b * width + i)]
        if left != right:
            return bool(left < right)
    return False


@inlined
def _swap(heap: Float64s, width: int, a: int, b: int) -> None:
    for i in range(width):
        left, right = at(a * width + i), at(b * width + i)
        heap[left], heap[right] = heap[right], heap[left]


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
