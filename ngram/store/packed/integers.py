"""Whole numbers from 0 up, bit-packed in blocks of 64, any of which can be read by itself.

A number is its block's `base + low + (high << low_width)`. Every number has a low part, but only
those that are *flagged* have a high part, so a few large numbers do not widen the rest. In a block
that *carries*, an unflagged number shares the last high part before it, which suits rising ones.

A block is these fields, little-endian and end to end:

    header   2 bytes: low width (6 bits), high width (6), whether it carries (1), base's bytes (3)
    base     0 to 6 bytes
    lows     64 of the low width
    flags    64 bits, unless the high width is 0
    highs    one of the high width for each flag, padded to a whole byte
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import Bytes, Int64s, Integers, frozen
from ngram.runtime.jit import at, count_bits, eight_bytes, inlined, lean_kernel, prefetch, wide
from ngram.runtime.spill import release_pages
from ngram.runtime.variants import variant_of
from ngram.store.columns import item, length_of, prefetch_item
from ngram.store.damage import check_array, require
from ngram.store.trie import index_type

BLOCK_BITS = 6
BLOCK = 1 << BLOCK_BITS
HEADER_BYTES, FLAG_BYTES = 2, BLOCK // 8
# The most bits in a base, or in a low and a high part together.
MAX_WIDTH = 48
# Reads take eight bytes at a time, and flags are read even where a block has none.
PADDING = 16


class _Fields(NamedTuple):
    data: Bytes
    offsets: Integers
    """Where each block starts, and the last one ends. A file leaves them out."""
    size: int


class PackedIntegers(_Fields):
    __slots__ = ()

    @classmethod
    def of(cls, data: Bytes, size: int) -> "PackedIntegers":
        """Raises Damaged unless the data holds `size` numbers."""
        check_array(data, len(data), "u1")
        blocks = -(-size // BLOCK)
        require(0 < HEADER_BYTES * blocks <= len(data) - PADDING)
        offsets = np.empty(blocks + 1, index_type(len(data)))
        require(_find_blocks(frozen(data), offsets))
        release_pages(data)
        return cls(data, frozen(offsets), size)

    def __getitem__(self, index: Any) -> Any:
        return items_of(self, index, np.int64)


def items_of(column: Any, index: int | slice | Integers, dtype: type) -> Any:
    """What `column[index]` would be if the column were an array."""
    indices = as_indices(index, column.size)
    values: NDArray[Any] = np.empty(len(indices), dtype)
    _gather(column, indices, values)
    return values if isinstance(index, slice | np.ndarray) else values[0]


def as_indices(index: int | slice | Integers, size: int) -> Int64s:
    """A new array of the places that an index picks. Negative ones count from the end."""
    if isinstance(index, slice):
        return np.arange(*index.indices(size))
    indices = np.array(index, np.int64, ndmin=1)
    if not _wrap(indices, size):
        raise IndexError(f"an index is outside {size} items")
    return indices


@lean_kernel
def _wrap(indices: Int64s, size: int) -> bool:
    for i in range(len(indices)):
        if not -size <= indices[i] < size:
            return False
        indices[i] += size if indices[i] < 0 else 0
    return True


@lean_kernel
def _gather(column: Any, indices: Int64s, values: Any) -> None:
    for i in range(len(indices)):
        values[i] = item(column, indices[i])


@inlined
def header_of(low_width: int, high_width: int, carries: int, base_bytes: int) -> int:
    return low_width | high_width << 6 | carries << 12 | base_bytes << 13


@inlined
def _header_fields(header: int) -> tuple[int, int, int, int]:
    return header & 63, header >> 6 & 63, header >> 12 & 1, header >> 13 & 7


@inlined
def _bits(data: Bytes, start: int, skipped: int, width: int) -> int:
    """The number of `width` bits that comes `skipped` bits after byte `start`."""
    return eight_bytes(data, start + (skipped >> 3)) >> (skipped & 7) & ((1 << width) - 1)


@variant_of(item, PackedIntegers)
@inlined
def integer_at(column: PackedIntegers, index: int) -> int:
    data, place = column.data, wide(index) & (BLOCK - 1)
    start = wide(column.offsets[at(wide(index) >> BLOCK_BITS)])
    header = eight_bytes(data, start)
    low_width, high_width, carries, base_bytes = _header_fields(header)
    base = header >> 8 * HEADER_BYTES & ((1 << 8 * base_bytes) - 1)
    lows = start + HEADER_BYTES + base_bytes
    low = _bits(data, lows, place * low_width, low_width)

    # The shift drops the later flags, and makes this number's own the sign.
    flags = eight_bytes(data, lows + 8 * low_width) << (BLOCK - 1 - place)
    highs, flagged = lows + 8 * low_width + FLAG_BYTES, count_bits(flags)
    high = _bits(data, highs, max(flagged - 1, 0) * high_width, high_width)
    has_high = min(wide(flags < 0) | carries, flagged)
    return base + low + (high * has_high << low_width)


@variant_of(length_of, PackedIntegers)
@inlined
def _length_of(column: PackedIntegers) -> int:
    return column.size


@variant_of(prefetch_item, PackedIntegers)
@inlined
def prefetch_integer(column: PackedIntegers, index: int) -> None:
    block = min(max(wide(index) >> BLOCK_BITS, 0), len(column.offsets) - 2)
    prefetch(column.data, column.offsets[at(block)])
    prefetch(column.data, column.offsets[at(block + 1)] - 1)


@lean_kernel
def _find_blocks(data: Bytes, offsets: Integers) -> bool:
    """Return whether the blocks fill the data exactly, and none is too wide."""
    end, limit = wide(0), len(data) - PADDING
    offsets[0] = end
    for block in range(1, len(offsets)):
        low_width, high_width, _, base_bytes = _header_fields(eight_bytes(data, end))
        end += HEADER_BYTES + base_bytes + 8 * low_width
        if high_width and end <= limit:
            end += FLAG_BYTES + (count_bits(eight_bytes(data, end)) * high_width + 7) // 8
        if end > limit or max(low_width + high_width, 8 * base_bytes) > MAX_WIDTH:
            return False
        offsets[block] = end
    return end == limit
