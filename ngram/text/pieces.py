"""Numbering the distinct space-separated pieces of many sentences, without a string for each."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from ngram.arrays import Bytes, Int32s, Int64s
from ngram.jit import inlined, lean_kernel, prefetch

END = -1
_SPACE, _END_BYTE = b" \n"
# A piece of up to seven bytes is its own key, as a number in base 257.
_SHORT = 7
_FULL = -1


def number_pieces(sentences: Sequence[str]) -> tuple[Int32s, list[str]]:
    """Return each piece's number, with END after each sentence, and the distinct pieces."""
    lines = "\n".join([*map(str.replace, sentences, repeat("\n"), repeat(" ")), ""])
    text = np.frombuffer(lines.encode("utf-8", "surrogatepass"), np.uint8)
    numbers = np.empty(len(text) // 2 + len(sentences) + 1, np.int32)
    spellings = np.empty_like(text)
    pending = np.empty((64, 3), np.int64)
    bits = max(6, min(len(text).bit_length() - 3, 18))
    while True:
        slots = np.zeros((1 << bits, 2), np.int64)
        starts = np.zeros(len(slots) // 2 + 2, np.int64)
        total, distinct = _number(text, slots, bits, starts, spellings, pending, numbers)
        if total != _FULL:
            spelled = spellings[: starts[distinct]].tobytes().decode("utf-8", "surrogatepass")
            return numbers[:total], spelled.split(" ")[:-1]
        bits += 2


@lean_kernel
def _number(
    text: Bytes,
    slots: Int64s,
    bits: int,
    starts: Int64s,
    spellings: Bytes,
    pending: Int64s,
    numbers: Int32s,
) -> tuple[int, int]:
    """Intern the pieces in `slots`, an open hash table of (key, number), with 0 for no key."""
    total = distinct = end = 0
    while end < len(text):
        # A few pieces are found before any is looked up, to give their slots time to load.
        found = 0
        while found < len(pending) and end < len(text):
            start, key = end, 0
            while not _is_separator(text[end]):
                key = key * 257 + text[end] + 1
                end += 1
            key |= (end - start > _SHORT) << 63
            pending[found, 0], pending[found, 1], pending[found, 2] = start, end, key
            prefetch(slots, 2 * _home(key, bits))
            found, end = found + 1, end + 1

        for piece in range(found):
            start, stop, key = pending[piece, 0], pending[piece, 1], pending[piece, 2]
            if start < stop:
                slot = _home(key, bits)
                while slots[slot, 0] and not (
                    slots[slot, 0] == key
                    and (key > 0 or _same(text, start, stop, spellings, starts[slots[slot, 1]]))
                ):
                    slot = (slot + 1) & (len(slots) - 1)
                if not slots[slot, 0]:
                    if 2 * distinct >= len(slots):
                        return _FULL, distinct
                    slots[slot, 0], slots[slot, 1] = key, distinct
                    for i in range(stop - start):
                        spellings[starts[distinct] + i] = text[start + i]
                    distinct += 1
                    starts[distinct] = starts[distinct - 1] + stop - start + 1
                    spellings[starts[distinct] - 1] = _SPACE
                numbers[total] = slots[slot, 1]
                total += 1
            if text[stop] == _END_BYTE:
                numbers[total] = END
                total += 1
    return total, distinct


@inlined
def _home(key: int, bits: int) -> int:
    return (key * 0x2545F4914F6CDD1D >> (64 - bits)) & ((1 << bits) - 1)


@inlined
def _is_separator(byte: int) -> bool:
    return (byte == _SPACE) | ((byte >= 9) & (byte <= 13))


@inlined
def _same(text: Bytes, start: int, end: int, spellings: Bytes, at: int) -> bool:
    for i in range(end - start):
        if text[start + i] != spellings[at + i]:
            return False
    return bool(spellings[at + end - start] == _SPACE)
