"""The likeliest tokens after a context, perhaps among those that begin with what was typed.

`largest` takes them from any distribution, and `RowRanker` from a back-off model's rows. Both keep
the best so far in a heap of (score, -column), so that ties go to the earlier column.
`columns_starting` finds the words of a model that begin with a prefix.
"""

import math
import unicodedata
from bisect import bisect_left, insort
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ngram.runtime.algorithms import pop, push
from ngram.runtime.arrays import Bytes, Flags, Float32s, Float64s, Int32s, frozen
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.runtime.pinned import Pinned, unpin
from ngram.store.access import (
    ABSENT,
    backoff_of,
    find,
    follow,
    link_of,
    logprob_of,
    row_start,
    row_stop,
    word_of,
)
from ngram.store.contents import Contents, once_per_model
from ngram.store.tables import AnyTables
from ngram.store.trie import ROOT
from ngram.tokens.vocabulary import BOS, EOS, MARKERS, Vocabulary

_NO_FLAGS = frozen(np.empty(0, np.bool_))
_ALL_WORDS = np.empty(0, np.int32)
# Looking a word up in a row costs about as much as passing over this many of its entries.
_LOOKUP_COST = 64
# Entries are skipped in blocks of 64.
_BLOCK_BITS = 6

# Letters whose accent is no separate character in Unicode.
_FUSED = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe", "\u0131": "i"}
_ACCENTS = "".join(map(chr, range(0x300, 0x370)))
_LOOSENED = str.maketrans(_FUSED | dict.fromkeys(_ACCENTS + "'’", ""))
# What each byte of a word is in its loose spelling, unless the word ends there or it takes more.
_ENDED, _UNUSUAL = 0xFE, 0xFF
_LOOSE_BYTES = np.array([*bytes(range(0x80)).lower(), *[_UNUSUAL] * 0x80], np.uint8)
_LOOSE_BYTES[[ord("\n"), ord("'")]] = _ENDED, _UNUSUAL
# Anything can be typed, so the prefixes that are kept start afresh past this many.
_MOST_PREFIXES = 50_000


def largest(
    contents: Contents, probs: Float64s, k: int, prefix: str, suggesting: bool
) -> list[tuple[int, float]]:
    """A `Ranking`, given the whole distribution."""
    columns = columns_starting(contents, prefix, suggesting) if prefix else _ALL_WORDS
    if prefix and not len(columns):
        return []
    heap = np.empty(2 * min(k, len(probs)) + 2)
    size = _from_distribution(probs, columns, _skipped(contents, suggesting), heap)
    return _best_first(heap, size)


class RowRanker:
    """Ranks without reading most of a long row, by the highest score in each block of entries."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        # 0 until a block is first read. Threads that race write the same value.
        peaks = np.zeros((contents.tables.trie.size >> _BLOCK_BITS) + 1, np.float32)
        self._model = Pinned((contents.tables, peaks))

    def likeliest(
        self, state: int, k: int, prefix: str, suggesting: bool
    ) -> list[tuple[int, float]]:
        """A `Ranking`, given the state."""
        contents = self._contents
        columns = columns_starting(contents, prefix, suggesting) if prefix else _ALL_WORDS
        if prefix and not len(columns):
            return []
        heap = np.empty(2 * min(k, len(contents.vocabulary)) + 2)
        size = _from_rows(self._model, state, columns, _skipped(contents, suggesting), heap)
        return [(column, math.exp(logprob)) for column, logprob in _best_first(heap, size)]


def _skipped(contents: Contents, suggesting: bool) -> Flags:
    return contents.vocabulary.is_punctuation if suggesting else _NO_FLAGS


def _best_first(heap: Float64s, size: int) -> list[tuple[int, float]]:
    values = heap[: 2 * size].tolist()
    best = sorted(zip(values[::2], values[1::2], strict=True), reverse=True)
    return [(-int(column), score) for score, column in best]


@lean_kernel
def _from_distribution(probs: Float64s, columns: Int32s, skipped: Flags, heap: Float64s) -> int:
    size = 0
    for i in range(len(columns) if len(columns) else len(probs)):
        word = wide(columns[i]) if len(columns) else i
        if _would_place(heap, size, probs[word], word) and probs[word] and _is_shown(skipped, word):
            size = _place(heap, size, probs[word], word)
    return size


@lean_kernel
def _from_rows(
    model: Pinned[tuple[AnyTables, Float32s]],
    state: int,
    columns: Int32s,
    skipped: Flags,
    heap: Float64s,
) -> int:
    """Read each row that `state` backs off to. No `columns` means any word."""
    tables, peaks = unpin(model)
    trie, row, backoff, size = tables.trie, state, 0.0, 0
    while True:
        entry, stop = row_start(trie, row), row_stop(trie, row)
        if 0 < len(columns) * _LOOKUP_COST < stop - entry:
            for word in columns:
                found = find(trie, row, wide(word))
                if found != ABSENT:
                    size = _offer(tables, state, found, backoff, columns, skipped, heap, size)
            entry = stop
        while entry < stop:
            block = entry >> _BLOCK_BITS
            end = min((block + 1) << _BLOCK_BITS, stop)
            is_whole = end - entry == 1 << _BLOCK_BITS
            peak = backoff + _peak(tables, peaks, block) if is_whole else np.inf
            # Only a tie depends on the block's first word.
            if _would_place(heap, size, peak, word_of(trie, entry) if peak == heap[0] else 0):
                for each in range(entry, end):
                    size = _offer(tables, state, each, backoff, columns, skipped, heap, size)
            entry = end
        if row == ROOT:
            return size
        backoff, row = backoff + backoff_of(tables, row), link_of(trie, row)


@inlined
def _peak(tables: AnyTables, peaks: Float32s, block: int) -> float:
    if not peaks[block]:
        peak = -np.inf
        for entry in range(block << _BLOCK_BITS, (block + 1) << _BLOCK_BITS):
            peak = max(peak, logprob_of(tables, entry))
        peaks[block] = peak
    return float(peaks[block])


@inlined
def _offer(
    tables: AnyTables,
    state: int,
    entry: int,
    backoff: float,
    columns: Int32s,
    skipped: Flags,
    heap: Float64s,
    size: int,
) -> int:
    logprob = backoff + logprob_of(tables, entry)
    if not _would_place(heap, size, logprob, 0):  # a compact model's words are slow to read
        return size
    word = word_of(tables.trie, entry)
    if not _would_place(heap, size, logprob, word) or not _is_shown(skipped, word):
        return size
    if len(columns) and not _is_among(columns, word):
        return size
    if follow(tables, state, word)[1] != entry:  # a longer context has this word
        return size
    return _place(heap, size, logprob, word)


@inlined
def _is_among(columns: Int32s, word: int) -> bool:
    """A binary search. Loading a kernel that calls np.searchsorted would import SciPy."""
    low, size = 0, len(columns)
    while size > 1:
        if columns[low + (size >> 1)] <= word:
            low += size >> 1
        size -= size >> 1
    return bool(columns[low] == word)


@inlined
def _is_shown(skipped: Flags, word: int) -> bool:
    return word > EOS and not skipped[word] if len(skipped) else word > BOS


@inlined
def _would_place(heap: Float64s, size: int, score: float, word: int) -> bool:
    if 2 * size + 2 < len(heap):
        return score > -np.inf
    return bool(score > heap[0] or (score == heap[0] and -word > heap[1]))


@inlined
def _place(heap: Float64s, size: int, score: float, word: int) -> int:
    """Add to the heap, and drop its worst if it is then over k."""
    heap[2 * size], heap[2 * size + 1] = score, -word
    push(heap, 2, size)
    if 2 * size + 2 < len(heap):
        return size + 1
    pop(heap, 2, size + 1)
    return size


def loose(text: str) -> str:
    """The text without capitals, accents or apostrophes."""
    if text.isascii():
        return text.lower().replace("'", "")
    return _decomposed(text).translate(_LOOSENED)


def word_key(word: str) -> str:
    """The same for spellings that a reader takes for one word."""
    return word.casefold().replace("’", "'")


def begins_with(word: str, typed: str, loosely: bool) -> bool:
    """Case never matters. `loosely`, the word may have accents and apostrophes not typed."""
    if word.casefold().startswith(typed.casefold()):
        return True
    if not loosely:
        return False
    wanted = _decomposed(typed)
    for character in _decomposed(word):
        spelling = character if wanted.startswith(character) else character.translate(_LOOSENED)
        if not wanted or spelling.startswith(wanted):
            return True
        if not wanted.startswith(spelling):
            return False
        wanted = wanted[len(spelling) :]
    return not wanted


def rest_of(word: str, typed: str) -> str:
    """What is left to type of a word that `begins_with` what has been typed."""
    ends = (end for end in range(len(word)) if begins_with(word[:end], typed, loosely=True))
    return word[next(ends, len(word)) :]


def with_typed_capitals(word: str, typed: str) -> str:
    if typed == typed.lower() or word.startswith(typed):
        return word
    if typed.isupper() and sum(map(str.isalpha, typed)) > 1:
        return word.upper()
    capitals = [letter.isupper() for letter in typed if letter.isalnum()][::-1]
    return "".join(c.title() if c.isalnum() and capitals and capitals.pop() else c for c in word)


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text.casefold()).replace("’", "'")


class Alphabet:
    """A growing list of words, such as a view's, in the order of their `loose` spellings."""

    def __init__(self) -> None:
        self._sorted: list[tuple[str, int, str]] = []

    def add(self, words: Iterable[str], first_column: int) -> None:
        items = ((loose(word), column, word) for column, word in enumerate(words, first_column))
        for item in sorted(items):  # in order, so that few have to be moved
            insort(self._sorted, item)

    def starting_with(self, typed: str, loosely: bool) -> Int32s:
        """The columns, in order, of the words for which `begins_with` holds."""
        key, items = loose(typed), self._sorted
        found = items[bisect_left(items, (key,)) : bisect_left(items, (key + "\U0010ffff",))]
        if not loosely or key != typed.casefold():
            found = [item for item in found if begins_with(item[2], typed, loosely)]
        return np.sort(np.array([column for _, column, _ in found], np.int32))


class _Group(NamedTuple):
    """The words whose loose spelling starts alike."""

    plain: Int32s
    """Those whose bytes tell their loose spelling, so far and for one more letter."""
    following: Bytes
    """That letter of each."""
    unusual: list[tuple[int, str]]
    """The rest, with their loose spellings."""


class _PrefixIndex:
    """Finds the words that begin with what someone has typed. Threads that race do it twice.

    People leave out capitals, accents and apostrophes, so a word is filed under a `loose` spelling
    that has none. Sorting a large vocabulary would delay the first keystroke by half a second, so
    nothing is sorted: the words of a prefix are picked from those of the prefix one letter
    shorter, the first time that they are asked for.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._all = self._group(np.arange(len(MARKERS), len(vocabulary), dtype=np.int32), [], 0)
        self._groups: dict[str, _Group] = {}
        self._found: dict[tuple[str, bool], Int32s] = {}

    def starting_with(self, typed: str, loosely: bool) -> Int32s:
        """The columns, in order, of the words for which `begins_with` holds."""
        if (columns := self._found.get((typed, loosely))) is not None:
            return columns
        if len(self._found) + len(self._groups) > _MOST_PREFIXES:
            self._found, self._groups = {}, {}
        key = loose(typed)
        columns, _, unusual = self._under(key)
        if key != typed.casefold():
            columns = columns[:0]  # a plain word has no accent or apostrophe so early
        if not loosely or key != typed.casefold():
            words = self._vocabulary
            unusual = [each for each in unusual if begins_with(words[each[0]], typed, loosely)]
        if unusual:
            others = np.array([column for column, _ in unusual], np.int32)
            columns = np.sort(np.append(columns, others), kind="stable")
        if len(columns):  # what begins no word may be of any length, and seldom comes again
            self._found[typed, loosely] = columns
        return columns

    def _under(self, key: str) -> _Group:
        groups, group = self._groups, self._all
        for length, letter in enumerate(key, 1):
            if not (len(group.plain) or group.unusual):
                break
            if (start := key[:length]) not in groups:
                plain = (
                    group.plain[group.following == ord(letter)]
                    if letter.isascii()
                    else group.plain[:0]
                )
                unusual = [each for each in group.unusual if each[1].startswith(start)]
                groups[start] = self._group(plain, unusual, length)
            group = groups[start]
        return group

    def _group(self, columns: Int32s, unusual: list[tuple[int, str]], length: int) -> _Group:
        following = _LOOSE_BYTES.take(self._vocabulary.columns.pieces.bytes_at(columns, length))
        others = columns[following == _UNUSUAL]
        if len(others):
            unusual += zip(others.tolist(), map(loose, self._vocabulary.spell(others)), strict=True)
            columns, following = columns[following != _UNUSUAL], following[following != _UNUSUAL]
        return _Group(columns, following, unusual)


_prefix_index = once_per_model(lambda contents: _PrefixIndex(contents.vocabulary))


def columns_starting(contents: Contents, prefix: str, loosely: bool) -> Int32s:
    """The columns, in order, of a model's words that begin with `prefix`."""
    return _prefix_index(contents).starting_with(typed_prefix(contents, prefix), loosely)


def typed_prefix(contents: Contents, prefix: str) -> str:
    # With a letter after it, the ’ of "don’" is inside a word, and is straightened.
    return contents.tokenizer.normalise(prefix + "x")[:-1]
