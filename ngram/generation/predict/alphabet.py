"""Finding the words that begin with what someone has typed.

People leave out capitals, accents and apostrophes, so a word is filed under a `loose` spelling
that has none. Nothing is sorted: the words of a prefix are picked from those of the prefix one
letter shorter, the first time that they are asked for.
"""

import unicodedata
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ngram.runtime.arrays import Bytes, Int32s
from ngram.store.contents import Contents
from ngram.tokens.vocabulary import MARKERS, Vocabulary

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


def loose(text: str) -> str:
    """The text without capitals, accents or apostrophes."""
    if text.isascii():
        return text.lower().replace("'", "")
    return _decomposed(text).translate(_LOOSENED)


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


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text.casefold()).replace("’", "'")


class _Group(NamedTuple):
    """The words whose loose spelling starts alike."""

    plain: Int32s
    """Those whose bytes tell their loose spelling, so far and for one more letter."""
    following: Bytes
    """That letter of each."""
    unusual: list[tuple[int, str]]
    """The rest, with their loose spellings."""


class Alphabet:
    """Threads that race find the same words twice."""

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


_ALPHABETS: WeakKeyDictionary[Contents, Alphabet] = WeakKeyDictionary()


def columns_starting(contents: Contents, prefix: str, loosely: bool) -> Int32s:
    """The columns, in order, of a model's words that begin with `prefix`."""
    alphabet = _ALPHABETS.get(contents) or _ALPHABETS.setdefault(
        contents, Alphabet(contents.vocabulary)
    )
    return alphabet.starting_with(typed_prefix(contents, prefix), loosely)


def typed_prefix(contents: Contents, prefix: str) -> str:
    # With a letter after it, the ’ of "don’" is inside a word, and is straightened.
    return contents.tokenizer.normalise(prefix + "x")[:-1]
