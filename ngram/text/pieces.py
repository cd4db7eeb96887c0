"""Numbering the distinct space-separated pieces of many sentences, without a string for each."""

from collections.abc import Iterable

import numpy as np

from ngram.arrays import Bytes, Int32s, Int64s
from ngram.jit import kernel

END = -1
# This byte is never part of UTF-8, so it can close each sentence.
_END_BYTE = 0xFF
_SPACE = ord(" ")
# A piece of up to seven bytes is its own key, as a number in base 257.
_SHORT = 7
_FULL = -1


def number_pieces(sentences: Iterable[str]) -> tuple[Int32s, list[str]]:
    """Return each piece's number, with END after each sentence, and the distinct pieces."""
    encoded = [sentence.encode("utf-8", "surrogatepass") for sentence in sentences]
    text = np.frombuffer(bytes([_END_BYTE]).join([*encoded, b""]), np.uint8)
    numbers = np.empty(len(text) // 2 + len(encoded) + 1, np.int32)
    spellings = np.empty_like(text)
    bits = max(6, min(len(text).bit_length() - 3, 18))
    while True:
        slots = np.zeros((1 << bits, 2), np.int64)
        starts = np.zeros(len(slots) // 2 + 2, np.int64)
        total, distinct = _number(text, slots, bits, starts, spellings, numbers)
        if total != _FULL:
            spelled = spellings[: starts[distinct]].tobytes().decode("utf-8", "surrogatepass")
            return numbers[:total], spelled.split(" ")[:-1]
        bits += 2


@kernel
def _number(
    text: Bytes, slots: Int64s, bits: int, starts: Int64s, spellings: Bytes, numbers: Int32s
) -> tuple[int, int]:
    """Intern the pieces in `slots`, an open hash table of (key, number), with 0 for no key."""
    total = distinct = end = 0
    while end < len(text):
        start, key = end, 0
        while not _is_separator(text[end]):
            key = key * 257 + text[end] + 1
            end += 1
        length = end - start
        if length:
            if length > _SHORT:
                key |= -(1 << 63)
            slot = (key * 0x2545F4914F6CDD1D >> (64 - bits)) & (len(slots) - 1)
            while slots[slot, 0] and not (
                slots[slot, 0] == key
                and (length <= _SHORT or _same(text, start, end, spellings, starts[slots[slot, 1]]))
            ):
                slot = (slot + 1) & (len(slots) - 1)
            if not slots[slot, 0]:
                if 2 * distinct >= len(slots):
                    return _FULL, distinct
                slots[slot, 0], slots[slot, 1] = key, distinct
                at = starts[distinct]
                for i in range(length):
                    spellings[at + i] = text[start + i]
                spellings[at + length] = _SPACE
                distinct += 1
                starts[distinct] = at + length + 1
            numbers[total] = slots[slot, 1]
            total += 1
        if text[end] == _END_BYTE:
            numbers[total] = END
            total += 1
        end += 1
    return total, distinct


@kernel
def _is_separator(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _END_BYTE) | ((byte >= 9) & (byte <= 13))


@kernel
def _same(text: Bytes, start: int, end: int, spellings: Bytes, at: int) -> bool:
    for i in range(end - start):
        if text[start + i] != spellings[at + i]:
            return False
    return bool(spellings[at + end - start] == _SPACE)
