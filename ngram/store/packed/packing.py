"""Writing `PackedIntegers`, with each block in whichever form is the shortest."""

from collections.abc import Callable

import numpy as np

from ngram.runtime.arrays import Bytes, Int64s, Integers
from ngram.runtime.jit import at, bit_length, eight_bytes, inlined, lean_kernel, put_eight_bytes
from ngram.runtime.parallel import chunks
from ngram.runtime.spill import GrowingArray, finished
from ngram.runtime.workspace import Workspace
from ngram.store.packed.integers import (
    BLOCK,
    FLAG_BYTES,
    HEADER_BYTES,
    MAX_WIDTH,
    PADDING,
    PackedIntegers,
    header_of,
)

_LONGEST_BLOCK = HEADER_BYTES + (1 + BLOCK) * MAX_WIDTH // 8


def pack(values_of: Callable[[slice], Integers], size: int, space: Workspace) -> PackedIntegers:
    """Pack `size` numbers, which `values_of` gives a range at a time."""

    def pack_blocks(items: slice) -> Bytes:
        values = values_of(items)
        # The last block is filled up with its last number, which costs least.
        whole = np.full(len(values) + -len(values) % BLOCK, values[-1], np.int64)
        whole[: len(values)] = values
        whole.clip(0, (1 << MAX_WIDTH) - 1, out=whole)  # only a forged model has others
        data = np.zeros(len(whole) // BLOCK * _LONGEST_BLOCK + PADDING, np.uint8)
        return data[: _pack(whole, np.empty((2, MAX_WIDTH + 1), np.int64), data)]

    data = GrowingArray(np.uint8, None if space.room is None else 0)
    for part in space.map(pack_blocks, _whole_blocks(size)):
        data.append(part)
    data.append(np.zeros(PADDING, np.uint8))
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
        header = header_of(low_width, width - low_width, carries, base_bytes)
        put_eight_bytes(data, end, header | base << 8 * HEADER_BYTES)
        end += HEADER_BYTES + base_bytes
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
            _put_bits(data, start + FLAG_BYTES, flagged * high_width, high)
            flags, flagged, implied = flags | 1 << i, flagged + 1, high * carries
    put_eight_bytes(data, start, flags)
    return start + FLAG_BYTES + (flagged * high_width + 7) // 8


@inlined
def _put_bits(data: Bytes, start: int, skipped: int, value: int) -> None:
    place = start + (skipped >> 3)
    put_eight_bytes(data, place, eight_bytes(data, place) | value << (skipped & 7))
