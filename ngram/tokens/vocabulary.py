"""The words a model knows, in column order."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import overload

import numpy as np
from numpy.typing import NDArray

from ngram.errors import NgramError
from ngram.runtime.arrays import Flags, Int32s, Int64s, frozen
from ngram.tokens.pieces import ABSENT, END, Pieces, as_lines, from_lines
from ngram.tokens.words import is_punctuation

MARKERS = ("<unk>", "<s>", "</s>")
UNK, BOS, EOS = range(3)
# The id of a word outside the vocabulary. It gets a share of P(<unk>); a literal <unk> gets all.
UNSEEN = -1
_SPACES = b" \t\r\f\v"
# Begins the piece of a word that is empty or has white space. No UTF-8 has this byte.
_ESCAPE = b"\xff"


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
        if column == ABSENT:
            return UNSEEN
        self[word] = column
        return column

    def of_pieces(self, lines: bytes) -> Int32s:
        """The column of each piece, or ABSENT, with END after each line."""
        return self.pieces.find(lines)

    def of_many(self, words: list[str]) -> Int32s:
        numbers = self.of_pieces(_as_pieces(words))
        columns: Int32s = np.maximum(numbers[numbers != END], UNSEEN)
        return columns


class Numbering:
    """Stands for `Columns` while a vocabulary is being found: a new word gets the next number.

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

        Were each given all of it, gibberish would score better than real text.
        """
        return -math.log(max(self.folded, 1))

    @cached_property
    def columns(self) -> Columns:
        return Columns(self._words)

    @cached_property
    def is_punctuation(self) -> Flags:
        flags = np.zeros(len(self), np.bool_)
        # Most words begin with an ASCII letter or digit, which settles it.
        initials = self.columns.pieces.initials()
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
