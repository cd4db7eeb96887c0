"""Bit-packed arrays, any item of which can be read by itself.

`PackedIntegers` holds whole numbers from 0 up, in blocks of 64, and `pack` writes it. `Quantised`
holds real numbers, each as the packed code of the nearest value in a short codebook.

A number is its block's `base + low + (high << low_width)`. Every number has a low part, but only
those that are *flagged* have a high part, so a few large numbers do not widen the rest. In a
block that *carries*, an unflagged number shares the last high part before it, which suits rising
ones.

A block is these fields, little-endian and end to end:

    header   2 bytes: low width (6 bits), high width (6), whether it carries (1), base's bytes (3)
    base     0 to 6 bytes
    lows     64 of the low width
    flags    64 bits, unless the high width is 0
    highs    one of the high width for each flag, padded to a whole byte
"""

import heapq
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.arrays import Bytes, Float32s, Float64s, Int64s, Integers, frozen
from ngram.runtime.jit import (
    at,
    bit_length,
    count_bits,
    eight_bytes,
    inlined,
    lean_kernel,
    prefetch,
    put_eight_bytes,
    wide,
)
from ngram.runtime.variants import variant_of
from ngram.runtime.workspace import GrowingArray, Workspace, chunks, finished, release_pages
from ngram.store.trie import check_array, index_type, item, length_of, prefetch_item, require

BLOCK_BITS = 6
BLOCK = 1 << BLOCK_BITS
_HEADER_BYTES, _FLAG_BYTES = 2, BLOCK // 8
# The most bits in a base, or in a low and a high part together.
MAX_WIDTH = 48
# Reads take eight bytes at a time, and flags are read even where a block has none.
_PADDING = 16
_LONGEST_BLOCK = _HEADER_BYTES + (1 + BLOCK) * MAX_WIDTH // 8
_LLOYD_ROUNDS = 20


class _IntegerFields(NamedTuple):
    data: Bytes
    offsets: Integers
    """Where each block starts, and the last one ends. A file leaves them out."""
    size: int


class PackedIntegers(_IntegerFields):
    __slots__ = ()

    @classmethod
    def of(cls, data: Bytes, size: int) -> "PackedIntegers":
        """Raises Damaged unless the data holds `size` numbers."""
        check_array(data, len(data), "u1")
        blocks = -(-size // BLOCK)
        require(0 < _HEADER_BYTES * blocks <= len(data) - _PADDING)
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
    base = header >> 8 * _HEADER_BYTES & ((1 << 8 * base_bytes) - 1)
    lows = start + _HEADER_BYTES + base_bytes
    low = _bits(data, lows, place * low_width, low_width)

    # The shift drops the later flags, and makes this number's own the sign.
    flags = eight_bytes(data, lows + 8 * low_width) << (BLOCK - 1 - place)
    highs, flagged = lows + 8 * low_width + _FLAG_BYTES, count_bits(flags)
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
    end, limit = wide(0), len(data) - _PADDING
    offsets[0] = end
    for block in range(1, len(offsets)):
        low_width, high_width, _, base_bytes = _header_fields(eight_bytes(data, end))
        end += _HEADER_BYTES + base_bytes + 8 * low_width
        if high_width and end <= limit:
            end += _FLAG_BYTES + (count_bits(eight_bytes(data, end)) * high_width + 7) // 8
        if end > limit or max(low_width + high_width, 8 * base_bytes) > MAX_WIDTH:
            return False
        offsets[block] = end
    return end == limit


def pack(values_of: Callable[[slice], Integers], size: int, space: Workspace) -> PackedIntegers:
    """Pack `size` numbers, which `values_of` gives a range at a time, in the shortest form."""

    def pack_blocks(items: slice) -> Bytes:
        values = values_of(items)
        # The last block is filled up with its last number, which costs least.
        whole = np.full(len(values) + -len(values) % BLOCK, values[-1], np.int64)
        whole[: len(values)] = values
        whole.clip(0, (1 << MAX_WIDTH) - 1, out=whole)  # only a forged model has others
        data = np.zeros(len(whole) // BLOCK * _LONGEST_BLOCK + _PADDING, np.uint8)
        return data[: _pack(whole, np.empty((2, MAX_WIDTH + 1), np.int64), data)]

    data = GrowingArray(np.uint8, None if space.room is None else 0)
    for part in space.map(pack_blocks, _whole_blocks(size)):
        data.append(part)
    data.append(np.zeros(_PADDING, np.uint8))
    return PackedIntegers.of(finished(data.values()), size)


def _whole_blocks(size: int) -> list[slice]:
    """Ranges of about a chunk, each of which begins a block."""
    starts = sorted({part.start - part.start % BLOCK for part in chunks(slice(0, size))})
    return list(map(slice, starts, [*starts[1:], size]))


@lean_kernel
def _pack(values: Int64s, tallies: Int64s, data: Bytes) -> int:
    """Write into zeroed `data`, and return the bytes written. `values` is overwritten."""
    end = 0
    for first in range(0, len(values), BLOCK):
        block = values[first : first + BLOCK]
        base, top = block[0], block[0]
        for value in block:
            base, top = min(base, value), max(top, value)
        for i in range(BLOCK):
            block[i] -= base
        width, base_bytes = bit_length(top - base), (bit_length(base) + 7) // 8
        low_width, carries = _shortest_form(block, width, tallies)
        header = low_width | (width - low_width) << 6 | carries << 12 | base_bytes << 13
        put_eight_bytes(data, end, header | base << 8 * _HEADER_BYTES)
        end += _HEADER_BYTES + base_bytes
        for i in range(BLOCK if low_width else 0):
            _put_bits(data, end, i * low_width, block[i] & ((1 << low_width) - 1))
        end += 8 * low_width
        if low_width < width:
            end = _put_highs(block, low_width, width - low_width, carries, data, end)
    return end


@inlined
def _shortest_form(block: Int64s, width: int, tallies: Int64s) -> tuple[int, int]:
    """The low width, and whether to carry."""
    # A number needs a flag if it differs above the low bits: from 0, or from the one before it.
    for bits in range(width + 1):
        tallies[0, bits] = tallies[1, bits] = 0
    before = 0
    for value in block:
        tallies[0, at(bit_length(value))] += 1
        tallies[1, at(bit_length(value ^ before))] += 1
        before = value
    shortest, form = BLOCK * width, (width, 0)
    for carries in range(2):
        flagged = 0
        for low_width in range(width - 1, -1, -1):
            flagged += tallies[carries, low_width + 1]
            bits = BLOCK * low_width + BLOCK + flagged * (width - low_width)
            if bits < shortest:
                shortest, form = bits, (low_width, carries)
    return form


@inlined
def _put_highs(
    block: Int64s, low_width: int, high_width: int, carries: int, data: Bytes, start: int
) -> int:
    flags = flagged = implied = 0
    for i in range(BLOCK):
        high = block[i] >> low_width
        if high != implied:
            _put_bits(data, start + _FLAG_BYTES, flagged * high_width, high)
            flags, flagged, implied = flags | 1 << i, flagged + 1, high * carries
    put_eight_bytes(data, start, flags)
    return start + _FLAG_BYTES + (flagged * high_width + 7) // 8


@inlined
def _put_bits(data: Bytes, start: int, skipped: int, value: int) -> None:
    place = start + (skipped >> 3)
    put_eight_bytes(data, place, eight_bytes(data, place) | value << (skipped & 7))


class _QuantisedFields(NamedTuple):
    codes: PackedIntegers
    codebook: Float32s


class Quantised(_QuantisedFields):
    __slots__ = ()

    @property
    def size(self) -> int:
        return self.codes.size

    def __getitem__(self, index: Any) -> Any:
        return items_of(self, index, np.float32)

    def up_to(self, size: int) -> "Quantised":
        return Quantised(self.codes._replace(size=size), self.codebook)


@variant_of(item, Quantised)
@inlined
def _item(column: Quantised, index: int) -> Any:
    # The code is clamped, so a file's codes need no checking when it is loaded.
    return column.codebook[at(min(integer_at(column.codes, index), len(column.codebook) - 1))]


@variant_of(length_of, Quantised)
@inlined
def _quantised_length(column: Quantised) -> int:
    return column.codes.size


@variant_of(prefetch_item, Quantised)
@inlined
def _prefetch_item(column: Quantised, index: int) -> None:
    prefetch_integer(column.codes, index)


def k_means(values: Float64s, weights: Float64s, most: int) -> tuple[Int64s, Float64s]:
    """Group rising values so that the weighted squared error is low: k-means in one dimension.

    Return each value's group, and the groups' means. No group has values of different signs, and
    0 and minus infinity stay exact, even if that takes more than `most` groups.
    """
    if len(values) <= most:
        return np.arange(len(values)), values
    signs = np.where(np.isneginf(values), -2, np.sign(values))
    fixed = np.flatnonzero(np.diff(signs, prepend=np.nan))
    starts = _split(values, weights, fixed, most)
    for _ in range(_LLOYD_ROUNDS):
        means = _means(values, weights, starts)
        nearest = values.searchsorted((means[:-1] + means[1:]) / 2)
        starts = np.union1d(fixed, nearest[~np.isin(starts[1:], fixed)])
    groups = starts.searchsorted(np.arange(len(values)), side="right") - 1
    return groups, _means(values, weights, starts)


def _means(values: Float64s, weights: Float64s, starts: Int64s) -> Float64s:
    means: Float64s = np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
    return means


def _split(values: Float64s, weights: Float64s, starts: Int64s, most: int) -> Int64s:
    """Cut the group with the greatest error at its mean, until there are `most` groups."""

    def group(start: int, stop: int) -> tuple[float, int, int, int]:
        if stop - start == 1:
            return 0.0, start, start, stop
        own, own_weights = values[start:stop], weights[start:stop]
        mean = (own * own_weights).sum() / own_weights.sum()
        middle = min(max(start + int(own.searchsorted(mean)), start + 1), stop - 1)
        return -((own - mean) ** 2 * own_weights).sum(), start, middle, stop

    groups = sorted(map(group, starts.tolist(), [*starts[1:].tolist(), len(values)]))
    while len(groups) < most and groups[0][0]:
        _, start, middle, stop = heapq.heappop(groups)
        heapq.heappush(groups, group(start, middle))
        heapq.heappush(groups, group(middle, stop))
    return np.sort([start for _, start, _, _ in groups])
