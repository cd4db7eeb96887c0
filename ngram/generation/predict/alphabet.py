"""Finding the words that begin with what someone has typed.

People leave out capitals, accents and apostrophes, so a word is filed under a `loose` spelling
that has none. Nothing is sorted: the words of a prefix are picked from those of the prefix one
letter shorter, the first time that they are asked for.
"""

import unicodedata
from functools import cached_property
from itertools import compress
from weakref import WeakKeyDictionary

import numpy as np

from ngram.runtime.arrays import Bytes, Int32s
from ngram.store.contents import Contents
from ngram.tokens.vocabulary import MARKERS, Vocabulary

# Letters whose accent is no separate character in Unicode.
_FUSED = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe", "\u0131": "i"}
_ACCENTS = "".join(map(chr, range(0x300, 0x370)))
_LOOSENED = str.maketrans(_FUSED | dict.fromkeys(_ACCENTS + "'’", ""))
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


class Alphabet:
    """Threads that race find the same words twice."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._filed: dict[str, tuple[Int32s, list[str]]] = {}
        self._found: dict[tuple[str, bool], Int32s] = {}

    def starting_with(self, typed: str, loosely: bool) -> Int32s:
        """The columns, in order, of the words for which `begins_with` holds."""
        if (columns := self._found.get((typed, loosely))) is not None:
            return columns
        if len(self._found) + len(self._filed) > _MOST_PREFIXES:
            self._found, self._filed = {}, {}
        key = loose(typed)
        columns = self._under(key) if key else self._unusual[0]
        if not loosely or key != typed.casefold():
            words = self._vocabulary.spell(columns)
            columns = columns[np.array([begins_with(w, typed, loosely) for w in words], np.bool_)]
        self._found[typed, loosely] = columns
        return columns

    def _under(self, key: str) -> Int32s:
        """The words whose loose spelling starts with `key`."""
        filed = self._filed
        columns, spellings = filed.get(key[0]) or filed.setdefault(key[0], self._of_initial(key[0]))
        for length in range(2, len(key) + 1):
            if not spellings:
                break
            start = key[:length]
            if start not in filed:
                filed[start] = _narrowed(columns, spellings, start)
            columns, spellings = filed[start]
        return columns

    def _of_initial(self, initial: str) -> tuple[Int32s, list[str]]:
        columns = _narrowed(*self._unusual, initial)[0]
        if initial.isascii():
            is_usual = (self._initials == ord(initial)) | (self._initials == ord(initial.upper()))
            columns = np.sort(np.append(np.flatnonzero(is_usual), columns), kind="stable")
        columns = columns[columns >= len(MARKERS)].astype(np.int32)
        return columns, list(map(loose, self._vocabulary.spell(columns)))

    @cached_property
    def _initials(self) -> Bytes:
        return self._vocabulary.columns.pieces.initials()

    @cached_property
    def _unusual(self) -> tuple[Int32s, list[str]]:
        """The words whose first byte does not tell how their loose spelling starts."""
        is_unusual = (self._initials >= 0x80) | (self._initials == ord("'"))
        columns = np.flatnonzero(is_unusual).astype(np.int32)
        return columns, list(map(loose, self._vocabulary.spell(columns)))


def _narrowed(columns: Int32s, spellings: list[str], start: str) -> tuple[Int32s, list[str]]:
    fits = [spelling.startswith(start) for spelling in spellings]
    return columns[np.frombuffer(bytes(fits), np.bool_)], list(compress(spellings, fits))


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
