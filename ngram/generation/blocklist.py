"""Words and phrases that must not be written: those of a model's blocklist, and of `avoid`.

The rule is about text, so it holds whatever the tokenizer. Every result is checked by `allows`.
Searches also keep away from the `banned` tokens, so that few of their results have to be dropped.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np
import regex

from ngram.corpus.text import Text
from ngram.errors import NgramError, option
from ngram.runtime.arrays import Int32s
from ngram.store.contents import Contents
from ngram.tokens.vocabulary import MARKERS
from ngram.tokens.words import LETTER

# A run of letters and digits, or one other sign. So "darn's", "_darn_" and "darn-fool" all have
# "darn", while "don't" does not have "don".
_WORDS = regex.compile(
    rf"[{LETTER}][{LETTER}\p{{M}}]*(?:'t\b)?|[^\s\p{{Pd}}\p{{Cf}}\p{{M}}]", regex.VERSION1
).findall
_SEPARATORS = regex.compile(r"[\r\n\t;]|,(?!\d)")
# Characters on each side of a result that a phrase may reach into.
_CONTEXT = 200
# A search is asked for more results, up to this many, until enough are allowed.
_MOST_TRIED = 4_096

_Result = TypeVar("_Result")


def _words_of(text: str) -> tuple[str, ...]:
    return tuple(_WORDS(unicodedata.normalize("NFKC", text).casefold().replace("’", "'")))


def entries_of(words: object) -> list[str]:
    """The entries of a list as people keep one: with blank lines, commas or quotes."""
    listed = [words] if isinstance(words, str) or not isinstance(words, Iterable) else list(words)
    entries: list[str] = []
    for item in listed:
        if not isinstance(item, str):
            raise NgramError(
                f"a blocklist is a list of strings, not {item!r:.60}; "
                "for a file, give Path(name).read_text().splitlines()"
            )
        entries += (part.strip(" \"'“”[]\ufeff") for part in _SEPARATORS.split(item))
    for entry in filter(None, entries):
        if entry.startswith("*") or not _words_of(entry):
            raise NgramError(
                f"cannot block {entry!r:.60}: an entry is a word or a phrase, "
                "and a * can stand only for the end of one, as in darn*"
            )
    return list(filter(None, entries))


class Blocklist:
    """An entry matches whole words in any letter case. A last * stands for any further letters."""

    def __init__(self, entries: Iterable[str], lists: "Blocklists") -> None:
        self._lists, self.is_stored = lists, bool(lists.stored)
        self._whole, self._open = set[tuple[str, ...]](), set[tuple[str, ...]]()
        for words in filter(None, map(_words_of, entries)):
            if len(words) > 1 and words[-1] == "*" and words[-2].isalnum():
                self._open.add(words[:-1])
            else:
                self._whole.add(words[:-2] if words[1:][-2:] == ("'", "s") else words)
        self._sizes = sorted(set(map(len, self._whole | self._open)))
        self._stems = tuple({phrase[-1] for phrase in self._open})
        self._last_words = {phrase[-1] for phrase in self._whole}

    def allows(self, added: str, before: str = "", after: str = "") -> bool:
        """Whether `added` is no part of an entry. What is around it is the user's own."""
        before = before[-_CONTEXT:]
        given, words = _words_of(before), _words_of(before + added)
        first = len(given) if words[: len(given)] == given else len(given) - 1
        last = len(words)
        if after:
            words = _words_of(before + added + after[:_CONTEXT])
        return not any(
            self._has(words[stop - size : stop])
            for stop in range(first + 1, len(words) + 1)
            if self._may_end_entry(words[stop - 1])
            for size in self._sizes
            if 0 <= stop - size < last
        )

    def allows_in(self, text: str, start: int, end: int, word: str | None = None) -> bool:
        """The same for text[start:end], or for a `word` in its place."""
        before, after = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
        return self.allows(text[start:end] if word is None else word, before, after)

    def _may_end_entry(self, word: str) -> bool:
        return word in self._last_words or word.startswith(self._stems)

    def _has(self, phrase: tuple[str, ...]) -> bool:
        *others, last = phrase
        stems = ((*others, last[:size]) for size in range(1, len(last) + 1))
        return phrase in self._whole or not self._open.isdisjoint(stems)

    @cached_property
    def banned(self) -> Int32s:
        """The columns, in order, of the tokens that have an entry in them."""
        columns = self._lists.columns_by_word
        words = self._last_words & columns.keys()
        if self._stems:
            words.update(word for word in columns if word.startswith(self._stems))
        suspects = sorted({column for word in words for column in columns[word]})
        return np.array([c for c in suspects if not self.allows(self._lists.tokens[c])], np.int32)


class Blocklists:
    """A model's own list, with whatever a call asks to avoid."""

    def __init__(self, contents: Contents) -> None:
        self.stored = contents.blocklist
        # A character or a subword is no word, so it is never banned.
        self.tokens = contents.vocabulary if contents.tokenizer.has_word_tokens else ()
        self._with = lru_cache(32)(lambda avoided: Blocklist([*self.stored, *avoided], self))

    def avoiding(self, avoid: Text | None = None) -> Blocklist | None:
        """None if there is nothing to block."""
        avoided = () if avoid is None else tuple(avoided_texts(avoid))
        return self._with(avoided) if avoided or self.stored else None

    @cached_property
    def columns_by_word(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, token in enumerate(self.tokens[len(MARKERS) :], len(MARKERS)):
            is_simple = token.isalnum() and token.isascii()
            for word in (token.lower(),) if is_simple else _words_of(token):
                columns[word].append(column)
        return dict(columns)


def avoided_texts(avoid: Iterable[Text]) -> list[str]:
    """`avoid` is one word or phrase, or a list of them. A phrase may be a list of tokens."""
    try:
        listed = [avoid] if isinstance(avoid, str) else avoid
        return [each if isinstance(each, str) else " ".join(each) for each in listed]
    except TypeError:
        raise NgramError(
            f"{option('avoid')} is a word or a list of words, not {avoid!r:.60}"
        ) from None


def best_allowed(
    blocklist: Blocklist | None,
    best: Callable[[int], Sequence[_Result]],
    k: int,
    written: Callable[[_Result], str],
    before: str = "",
) -> list[_Result]:
    """The first k results that may be written after `before`. `best(n)` gives the first n."""
    if blocklist is None:
        return list(best(k))
    asked = k
    while True:
        found = best(asked)
        allowed = [each for each in found if blocklist.allows(written(each), before)]
        if len(allowed) >= k or len(found) < asked or asked >= k + _MOST_TRIED:
            return allowed[:k]
        asked = 2 * asked + 2
