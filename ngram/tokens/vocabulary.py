"""The words that a model knows, and the hash table that gives each its number.

In: words, or lines of UTF-8 whose *pieces*, the text between spaces, are words. Out: their numbers.
Order: `Numbering` numbers the words of a training text as they come, `choose_vocabulary` sorts
them into a `Vocabulary`, and its `Columns` look words up. Both use the table `Pieces`, at the end.
"""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from ngram.errors import NgramError
from ngram.runtime.algorithms import LOW_HALF, MULTIPLIER
from ngram.runtime.arrays import Bytes, Flags, Int32s, Int64s, frozen
from ngram.runtime.jit import at, brief_kernel, eight_bytes, inlined, lean_kernel, prefetch, wide
from ngram.runtime.pinned import DirectCall, Pinned, unpin
from ngram.tokens.words import is_punctuation

MARKERS = ("<unk>", "<s>", "</s>")
UNK, BOS, EOS = range(3)
# The id of a word outside the vocabulary. It gets a share of P(<unk>); a literal <unk> gets all.
UNSEEN = -1
_SPACES = b" \t\r\f\v"
# Begins the piece of a word that is empty or has white space. No UTF-8 has this byte.
_ESCAPE = b"\xff"

# What `Pieces` gives in place of a number: for a piece that it lacks, and at a line's end.
ABSENT, END = UNSEEN, -2
_SPACE, _END_BYTE = b" \n"
# A piece of up to this many bytes is its own key. A longer one is hashed, and then compared.
_SHORT = 11
# Stands in the key of a longer piece, where a short one has its last bytes and its length.
_LONG = 127 << 24
# The slots for this many bytes of text are prefetched together, before any is read.
_STRIDE = 256
# Keys are read eight bytes at a time, so this follows any text that a kernel is given.
PADDING = bytes(16)
_PADDING_SIZE = len(PADDING)


class Vocabulary(Sequence[str]):
    """The three markers, then the words by falling count, ties by code point."""

    def __init__(self, words: Iterable[str], folded: int = 0, limited: bool = False) -> None:
        self._words = tuple(words)
        self.folded = folded
        """How many distinct training words were counted as <unk>."""
        self.limited = limited
        """Whether `min_count` or a list chose the words, so that more text could be folded too."""

    @property
    def unseen_share(self) -> float:
        """The log of the share of P(<unk>) that one unknown word gets.

        If each got all of it, gibberish would score better than real text.
        """
        return -math.log(max(self.folded, 1))

    @cached_property
    def columns(self) -> "Columns":
        return Columns(self._words)

    @cached_property
    def is_punctuation(self) -> Flags:
        flags = np.zeros(len(self), np.bool_)
        # Most words begin with an ASCII letter or digit, which settles it.
        initials = self.columns.pieces.bytes_at(np.arange(len(self), dtype=np.int32), 0)
        others = np.flatnonzero(~np.char.isalnum(initials.view("S1")))
        flags[others] = [is_punctuation(self._words[column]) for column in others.tolist()]
        return frozen(flags)

    @cached_property
    def _array(self) -> NDArray[np.object_]:
        return np.fromiter(self._words, object)

    def index(self, word: str, start: int = 0, stop: int | None = None) -> int:
        if word in self and self.columns[word] in range(len(self))[start:stop]:
            return self.columns[word]
        raise NgramError(f"{word!r} is not in the vocabulary; test with `in` first")

    def spell(self, ids: Int32s) -> list[str]:
        if len(ids) < len(self):
            return list(map(self._words.__getitem__, ids.tolist()))
        spelled: list[str] = self._array.take(ids).tolist()
        return spelled

    def spell_rows(self, ids: Int32s) -> list[tuple[str, ...]]:
        columns = [self.spell(column) for column in ids.T]
        return list(zip(*columns, strict=True)) if columns else [()] * len(ids)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        return list(self._words[index]) if isinstance(index, slice) else self._words[index]

    def __len__(self) -> int:
        return len(self._words)

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self.columns[word] != UNSEEN

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._words == tuple(other)

    def __reduce__(self) -> tuple[object, ...]:
        return Vocabulary, (self._words, self.folded, self.limited)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self._words[:8]))
        return f"<Vocabulary of {len(self):,}: {shown}{', ...' if len(self) > 8 else ''}>"


def without_markers(tokens: list[str]) -> list[str]:
    """The tokens less a first <s> and a last </s>."""
    start = 1 if tokens and tokens[0] == MARKERS[BOS] else 0
    stop = -1 if tokens and tokens[-1] == MARKERS[EOS] else None
    return tokens[start:stop]


def offsets_of(ids: Int32s) -> Int64s:
    """Where each sentence starts, and the last one ends."""
    return np.append(0, np.flatnonzero(ids == EOS) + 1)


def choose_vocabulary(
    words: list[str], counts: Int64s, is_kept: Flags
) -> tuple[Vocabulary, Int32s]:
    """Return the vocabulary, and the column of each of `words`, which begin with the markers."""
    by_spelling = _by_spelling(words, np.flatnonzero(is_kept[len(MARKERS) :]) + len(MARKERS))
    by_count = by_spelling[np.argsort(-counts[by_spelling], kind="stable")]
    order = np.append([UNK, BOS, EOS], by_count)
    columns = np.full(len(words), UNK, np.int32)
    columns[order] = np.arange(len(order))
    folded = int(np.count_nonzero(counts[1:][columns[1:] == UNK]))
    return Vocabulary(np.fromiter(words, object).take(order).tolist(), folded), columns


def _by_spelling(words: list[str], places: Int64s) -> Int64s:
    """Sort the places of some words by code point, which is also the order of their UTF-8."""
    spelled = map(str.encode, words, repeat("utf-8"), repeat("surrogatepass"))
    # NumPy sorts by the first eight bytes, and leaves only the ties to Python.
    openings = np.fromiter(spelled, "S8", len(words)).view(">u8").astype(np.uint64)
    places = places[np.argsort(openings[places])]
    repeats = np.flatnonzero(np.diff(openings[places]) == 0)
    is_tied = np.zeros(len(places), np.bool_)
    is_tied[repeats] = is_tied[repeats + 1] = True
    places[is_tied] = sorted(places[is_tied].tolist(), key=words.__getitem__)
    return places


class Columns(dict[str, int]):
    """Each word's column; any other string gives UNSEEN.

    The words are in a table of bytes, which kernels read too. The dict holds only those that have
    been asked for, since one of a large vocabulary takes longer to make than most jobs do.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self.pieces = Pieces()
        """A word's number here is its column."""
        self.pieces.number(_as_pieces(words))
        self._find = self.pieces.finder()

    def __missing__(self, word: str) -> int:
        column = self._find(_escaped(word.encode("utf-8", "surrogatepass")))
        if column != UNSEEN:
            self[word] = column
        return column

    def of_pieces(self, lines: bytes) -> Int32s:
        """The column of each piece, with END after each line."""
        return self.pieces.find(lines)

    def of_many(self, words: list[str]) -> Int32s:
        return self.of_pieces(_as_pieces(words))[::2].copy()  # every other one is END


class Numbering:
    """Like `Columns`, but for training: a new word gets the next number.

    Threads may share one.
    """

    def __init__(self) -> None:
        self._pieces, self._lock = Pieces(), threading.Lock()
        self.of_many(MARKERS)

    def __len__(self) -> int:
        return self._pieces.count

    def of_pieces(self, lines: bytes) -> Int32s:
        with self._lock:
            return self._pieces.number(lines)[0]

    def of_many(self, words: Sequence[str]) -> Int32s:
        return self.of_pieces(_as_pieces(words))[::2].copy()  # every other one is END

    def words(self) -> list[str]:
        lines = self._pieces.spellings()
        if _ESCAPE in lines:
            return [_unescaped(line).decode("utf-8", "surrogatepass") for line in lines.split()]
        return from_lines(lines)


def _as_pieces(words: Sequence[str]) -> bytes:
    """A piece for each word, and different ones for different words."""
    lines = as_lines(words)
    if (
        all(words)
        and lines.count(b"\n") == len(words)
        and not any(map(lines.__contains__, _SPACES))
    ):
        return lines
    return b"".join(_escaped(word.encode("utf-8", "surrogatepass")) + b"\n" for word in words)


def _escaped(word: bytes) -> bytes:
    return word if word.split() == [word] else _ESCAPE + word.hex().encode()


def _unescaped(piece: bytes) -> bytes:
    return bytes.fromhex(piece[1:].decode()) if piece.startswith(_ESCAPE) else piece


def as_lines(texts: Iterable[str]) -> bytes:
    return "\n".join([*texts, ""]).encode("utf-8", "surrogatepass")


def from_lines(lines: bytes) -> list[str]:
    return lines.decode("utf-8", "surrogatepass").split("\n")[:-1]


def scan_scratch() -> Int64s:
    return np.empty((4, _STRIDE), np.int64)


class PieceTable(NamedTuple):
    slots: Int64s
    """A hash table with linear probing. A slot has 12 bytes of key and a number, or is all 0."""
    starts: Int64s
    spellings: Bytes
    """The pieces, a line each."""


class Pieces:
    """Numbers pieces from 0 as it meets them, with no string for each. For one thread at a time.

    It is ten times as fast as `split` and a dict, with which training would take 50% longer.
    """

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
        if len(self.table.spellings) < used + len(lines) + _PADDING_SIZE:
            spellings = np.empty(2 * used + len(lines) + _PADDING_SIZE, np.uint8)
            spellings[:used] = self.table.spellings[:used]
            self.table = self.table._replace(spellings=spellings)
        return self._scan(lines, adds=True), self.spellings(used)

    def find(self, lines: bytes) -> Int32s:
        """The numbers, with ABSENT for a new piece. Threads may do this at once, after `number`."""
        return self._scan(lines, adds=False)

    def finder(self) -> Callable[[bytes], int]:
        """A function that finds one piece. No piece may be added after this."""
        direct = DirectCall(_find_one, Pinned(self.table))
        return lambda piece: direct.call(piece + PADDING)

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
        _index(self.table, self.count)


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
    """Prefetch a piece's first slot. Return that slot and the key, for `end_lookup`."""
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
    """Fill an empty hash table from the spellings."""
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
    """The top bits of the hash, which are the best mixed."""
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
