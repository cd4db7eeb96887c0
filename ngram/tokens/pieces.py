"""Numbering the distinct space-separated pieces of much text, without a string for each.

It is ten times as fast as `split` and a dict, with which training would take 50% longer.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ngram.runtime.algorithms import LOW_HALF, MULTIPLIER
from ngram.runtime.arrays import Bytes, Int32s, Int64s
from ngram.runtime.jit import at, brief_kernel, eight_bytes, inlined, lean_kernel, prefetch, wide
from ngram.runtime.pinned import DirectCall, Pinned, unpin

END, ABSENT = -1, -2
_SPACE, _END_BYTE = b" \n"
# A piece of up to this many bytes is its own key. A longer one is hashed, and then compared.
_SHORT = 11
# Stands in the key of a longer piece, where a short one has its last bytes and its length.
_LONG = 127 << 24
# Bytes whose pieces are all found before any is looked up, to give their slots time to load.
_STRIDE = 256
# Keys are read eight bytes at a time, so this follows any text that a kernel is given.
PADDING = bytes(16)
_PADDING_SIZE = len(PADDING)


def as_lines(texts: Iterable[str]) -> bytes:
    return "\n".join([*texts, ""]).encode("utf-8", "surrogatepass")


def from_lines(lines: bytes) -> list[str]:
    return lines.decode("utf-8", "surrogatepass").split("\n")[:-1]


def scan_scratch() -> Int64s:
    return np.empty((4, _STRIDE), np.int64)


class PieceTable(NamedTuple):
    slots: Int64s
    """An open hash table. A slot has 12 bytes of key and then a number, or is all 0."""
    starts: Int64s
    spellings: Bytes
    """The pieces, a line each."""


class Pieces:
    """Numbers pieces from 0 as it meets them. It is for one thread at a time."""

    def __init__(self) -> None:
        self.table = PieceTable(
            np.zeros((0, 2), np.int64), np.zeros(1, np.int64), np.empty(0, np.uint8)
        )
        self.count = 0

    @classmethod
    def of(cls, spellings: Sequence[bytes]) -> "Pieces":
        """Number distinct spellings in order. They may hold any white space but a line end."""
        pieces = cls()
        pieces._grow(4 * len(spellings))
        text = np.frombuffer(bytearray(b"\n".join([*spellings, PADDING])), np.uint8)
        pieces.table, pieces.count = pieces.table._replace(spellings=text), len(spellings)
        pieces.table.starts[1 : 1 + pieces.count] = np.flatnonzero(text == _END_BYTE) + 1
        _index(pieces.table, pieces.count)
        return pieces

    @property
    def nbytes(self) -> int:
        return self.table.slots.nbytes + int(self.table.starts[self.count])

    def number(self, lines: bytes) -> tuple[Int32s, bytes]:
        """Return each piece's number, with END after each line, and the new pieces, a line each."""
        used = int(self.table.starts[self.count])
        if len(self.table.spellings) < used + len(lines):
            spellings = np.empty(2 * used + len(lines), np.uint8)
            spellings[:used] = self.table.spellings[:used]
            self.table = self.table._replace(spellings=spellings)
        return self._scan(lines, adds=True), self.spellings(used)

    def find(self, lines: bytes) -> Int32s:
        """The numbers, with ABSENT for a new piece. Threads may do this at once, after `number`."""
        return self._scan(lines, adds=False)

    def finder(self) -> Callable[[bytes], int]:
        """`find` for one piece at a time, for once no more are to be added."""
        direct = DirectCall(_find_one, Pinned(self.table))
        return lambda piece: direct.call(piece + PADDING)

    def initials(self) -> Bytes:
        """The first byte of each piece."""
        return self.table.spellings[self.table.starts[: self.count]]

    def bytes_at(self, numbers: Int32s, place: int) -> Bytes:
        """One byte of each of some pieces. Just past its end, a piece has a line break."""
        return self.table.spellings[place:].take(self.table.starts.take(numbers))

    def _scan(self, lines: bytes, adds: bool) -> Int32s:
        text = np.frombuffer(lines + PADDING, np.uint8)
        numbers, pending = np.empty(len(lines) + 1, np.int32), scan_scratch()
        place = total = 0
        while place < len(lines):
            if adds and self.count + _STRIDE >= len(self.table.starts):
                self._grow(min(len(lines) // 16, 1 << 17))
            place, total, self.count = _number(
                text, place, len(lines), self.table, self.count, adds, pending, numbers, total
            )
        return numbers[:total]

    def spellings(self, start: int = 0) -> bytes:
        return self.table.spellings[start : self.table.starts[self.count]].tobytes()

    def _grow(self, least: int) -> None:
        old = self.table
        size = 1 << max(2 * len(old.slots), least, 4 * _STRIDE).bit_length() - 1
        self.table = PieceTable(
            np.zeros((size, 2), np.int64), np.zeros(size // 2, np.int64), old.spellings
        )
        self.table.starts[: len(old.starts)] = old.starts
        _rehash(old.slots, self.table.slots)


@lean_kernel
def _number(
    text: Bytes,
    start: int,
    size: int,
    table: PieceTable,
    count: int,
    adds: bool,
    pending: Int64s,
    numbers: Int32s,
    total: int,
) -> tuple[int, int, int]:
    """Go on from `start` until the text ends or the table is half full."""
    slots, place = table.slots, start
    ends, heads, tails, homes = pending[0], pending[1], pending[2], pending[3]
    while place < size and (not adds or count + _STRIDE < len(table.starts)):
        found, stretch = 0, text[place : min(place + _STRIDE, size)]
        for i in range(len(stretch)):
            ends[at(found)] = place + i
            found += (stretch[i] == _SPACE) | (np.uint8(stretch[i] - 9) <= 4)
        place += len(stretch)

        before = start
        for i in range(found):
            heads[i], tails[i] = _key(text, before, ends[i] - before)
            homes[i] = _home(heads[i], tails[i], len(slots))
            prefetch(slots, 2 * homes[i])
            before = ends[i] + 1

        for i in range(found):
            if start < ends[i]:
                slot = _probe(table, homes[i], heads[i], tails[i], text, start, ends[i])
                if adds and not slots[slot, 1]:
                    slots[slot, 0], slots[slot, 1] = heads[i], count << 32 | tails[i]
                    _spell(table, count, text, start, ends[i])
                    count += 1
                numbers[at(total)] = slots[slot, 1] >> 32 if slots[slot, 1] else ABSENT
                total += 1
            numbers[at(total)] = END
            total += text[at(ends[i])] == _END_BYTE
            start = ends[i] + 1
    return start if place < size else size, total, count


@inlined
def find_pieces(table: PieceTable, text: Bytes, scratch: Int64s, numbers: Int32s) -> int:
    """`Pieces.find` for kernels, on padded lines. Return how many numbers there are."""
    size, zero = len(text) - _PADDING_SIZE, wide(0)
    return _number(text, zero, size, table, zero, False, scratch, numbers, zero)[1]


@inlined
def begin_lookup(table: PieceTable, text: Bytes, start: int, end: int) -> tuple[int, int, int]:
    """A piece's key and its home slot, which starts to load. `end_lookup` takes all three."""
    head, tail = _key(text, start, end - start)
    home = _home(head, tail, len(table.slots))
    prefetch(table.slots, 2 * home)
    return home, head, tail


@inlined
def end_lookup(
    table: PieceTable, text: Bytes, start: int, end: int, home: int, head: int, tail: int
) -> int:
    """The piece's number, or ABSENT."""
    held = table.slots[_probe(table, home, head, tail, text, start, end), 1]
    return int(held >> 32) if held else ABSENT


@lean_kernel
def _index(table: PieceTable, count: int) -> None:
    for piece in range(count):
        start, end = table.starts[piece], table.starts[piece + 1] - 1
        home, head, tail = begin_lookup(table, table.spellings, start, end)
        slot = _probe(table, home, head, tail, table.spellings, start, end)
        table.slots[slot, 0], table.slots[slot, 1] = head, piece << 32 | tail


@brief_kernel
def _find_one(pinned: Pinned[PieceTable], text: Bytes) -> int:
    table, size = unpin(pinned), len(text) - _PADDING_SIZE
    home, head, tail = begin_lookup(table, text, wide(0), size)
    return end_lookup(table, text, wide(0), size, home, head, tail)


@inlined
def _probe(
    table: PieceTable, slot: int, head: int, tail: int, text: Bytes, start: int, end: int
) -> int:
    """The slot that holds the piece, or the empty one where it would go."""
    while table.slots[at(slot), 1]:
        held = table.slots[at(slot), 1]
        has_key = (table.slots[at(slot), 0] == head) & (held & LOW_HALF == tail)
        if has_key and (tail != _LONG or _is_spelled(table, held >> 32, text, start, end)):
            break
        slot = (slot + 1) & (len(table.slots) - 1)
    return at(slot)


@lean_kernel
def _rehash(old: Int64s, slots: Int64s) -> None:
    for i in range(len(old)):
        if old[i, 1]:
            slot = _home(old[i, 0], old[i, 1] & LOW_HALF, len(slots))
            while slots[slot, 1]:
                slot = (slot + 1) & (len(slots) - 1)
            slots[slot, 0], slots[slot, 1] = old[i, 0], old[i, 1]


@inlined
def _key(text: Bytes, start: int, size: int) -> tuple[int, int]:
    head = _first_bytes(text, start, min(size, 8))
    if size <= _SHORT:
        return head, _first_bytes(text, start + 8, max(size - 8, 0)) | size << 24
    for i in range(8, size, 8):
        head = (head ^ head >> 29) * MULTIPLIER + _first_bytes(text, start + i, min(size - i, 8))
    return head, _LONG


@inlined
def _first_bytes(text: Bytes, start: int, size: int) -> int:
    # In two steps, since a shift by all 64 bits is undefined.
    return eight_bytes(text, start) & ((1 << 4 * size << 4 * size) - 1)


@inlined
def _home(head: int, tail: int, slots: int) -> int:
    """The top bits of the hash, so that a table that grows is refilled from left to right."""
    return (((head ^ head >> 32 ^ tail << 30) * MULTIPLIER >> 33) & 0x7FFFFFFF) * slots >> 31


@inlined
def _is_spelled(table: PieceTable, piece: int, text: Bytes, start: int, end: int) -> bool:
    place = table.starts[piece]
    for i in range(end - start):
        if text[start + i] != table.spellings[place + i]:
            return False
    return bool(table.spellings[place + end - start] == _END_BYTE)


@inlined
def _spell(table: PieceTable, piece: int, text: Bytes, start: int, end: int) -> None:
    place = table.starts[piece]
    for i in range(end - start):
        table.spellings[place + i] = text[start + i]
    table.spellings[place + end - start] = _END_BYTE
    table.starts[piece + 1] = place + end - start + 1
