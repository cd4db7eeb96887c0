"""A binary min-heap for lean kernels, which cannot use `heapq`.

An item is `width` floats, compared as tuples are. Item i is heap[i * width : (i + 1) * width].
"""

from ngram.runtime.arrays import Float64s
from ngram.runtime.jit import at, inlined, lean_kernel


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
