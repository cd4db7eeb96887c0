"""Splitting a piece of text so that its tokens say exactly how it was spaced.

Every symbol comes out as a variant: `␣(‿` has a space before it and touches what follows. Two
tokens touch if either says so. Where both could, the one that usually does is made to say it, so
that a comma is `‿,␣` in both `yes, I` and `yes," I`, and ordinary prose has one variant a symbol.
"""

import re
import sys
from collections.abc import Iterator
from itertools import chain

import regex

from ngram.tokens.spacing import EMPHASES, IDEOGRAPH_EDGE
from ngram.tokens.words import EITHER, IDEOGRAPH, SPACED, TOUCHING, token_pattern

_STOPS = frozenset([*".,;:!?…%।॥؟،؛۔", "..."])
_CLOSING_BRACKETS = frozenset(")]}")
_OPENERS = frozenset("([{¿¡$£#")
_STRAIGHT_QUOTES = frozenset("\"'")
_TWO_SIDED = _STRAIGHT_QUOTES.union("“”‘’«»‹›„‚", ["''"], EMPHASES)
# The symbols that a quotation in prose may begin with, and end with.
_FIRST = frozenset([*"\"'“‘`_([¿¡$£—…", "--", "..."])
_LAST = _STOPS.union("\"'”’_)]—", ["--"])
_GRAPHEME = regex.compile(r"\X")
_has_latin = re.compile("[A-Za-z0-9]").search
_find_ideograph = regex.compile(IDEOGRAPH, regex.VERSION1).search
# Longer runs are taken in parts, and their tokens interned, to save memory.
_LONGEST_RUN = 1_000

_Token = tuple[str, str]
"""Its text, and its group in the pattern."""


def split_exactly(piece: str) -> list[str]:
    """The tokens of a piece, by revision 2."""
    spelled = chain.from_iterable(_spelled(_words_joined(run)) for run in _runs(piece))
    tokens = list(map(sys.intern, spelled) if len(piece) > _LONGEST_RUN else spelled)
    if not piece.isascii() and (found := _find_ideograph(piece)):
        _mark_one_ideograph(
            tokens, found[0], bool(_has_latin(piece) and IDEOGRAPH_EDGE.search(piece))
        )
    return tokens


def _mark_one_ideograph(tokens: list[str], ideograph: str, touches_latin: bool) -> None:
    """Have one ideograph of the piece carry its vote. No model keeps such a variant."""
    if ideograph in tokens:
        sign = TOUCHING if touches_latin else SPACED
        tokens[tokens.index(ideograph)] = sign + ideograph + sign


def _runs(piece: str) -> Iterator[list[_Token]]:
    """The tokens, in runs that touch. An invisible character parts two runs, as a space would."""
    run: list[_Token] = []
    end = 0
    for match in token_pattern(2).finditer(piece, concurrent=False):  # releasing the GIL costs more
        if match.start() > end and run:
            yield run
            run = []
        end, text, group = match.end(), match[0], match.lastgroup or ""
        if len(run) > _LONGEST_RUN and group != "word" and run[-1][1] != "symbol":
            yield run
            run = [("", "characters")]  # no token, but something for the next to touch
        run.append((text, group))
    if run:
        yield run


def _words_joined(run: list[_Token]) -> list[_Token]:
    """A word has no signs to say that it touches another, so the two become one: `#a#b`."""
    parts: list[tuple[list[str], str]] = []
    for text, group in run:
        if group == "word" and parts and parts[-1][1] in ("word", "link"):
            parts[-1][0].append(text)
        else:
            parts.append(([text], group))
    return [("".join(texts), group) for texts, group in parts]


def _spelled(run: list[_Token]) -> list[str]:
    touches_left, touches_right = _touches(run)
    tokens: list[str] = []
    for i, (text, group) in enumerate(run):
        left, right = touches_left[i], touches_right[i]
        if group == "characters":
            tokens += text
        elif group == "graphemes":
            tokens += _GRAPHEME.findall(text, concurrent=False)
        elif group != "symbol":
            tokens.append(text)
        elif text in _STRAIGHT_QUOTES and left != right and _is_ordinary(run, i, right):
            tokens.append(EITHER + text + EITHER)
        else:
            tokens.append((TOUCHING if left else SPACED) + text + (TOUCHING if right else SPACED))
    return tokens


def _is_ordinary(run: list[_Token], i: int, opens: bool) -> bool:
    """Whether a quote stands as it would in prose, where the writer can tell its side again."""
    text, group = run[i + 1 if opens else i - 1]
    return group != "symbol" or (text != run[i][0] and text in (_FIRST if opens else _LAST))


def _touches(run: list[_Token]) -> tuple[list[bool], list[bool]]:
    """For each symbol of a run, whether it is the one to say that it touches on each side."""
    left, right = [False] * len(run), [False] * len(run)
    opened: set[str] = set()
    follows_word = False
    for i, (text, group) in enumerate(run):
        has_left, has_right = i > 0, i + 1 < len(run)
        if group != "symbol":
            follows_word, left[i] = True, group == "link"
        elif text in _TWO_SIDED and has_left and has_right:
            before, after = run[i - 1], run[i + 1]
            ends_text = before[1] != "symbol" or before[0] in _CLOSING_BRACKETS
            ends_text |= before[0] in _TWO_SIDED and not right[i - 1]
            if after[1] not in ("symbol", "link") or after[0] in _OPENERS:
                left[i], right[i] = ends_text or before[0] in _STOPS or text in opened, True
            else:
                left[i] = ends_text or follows_word or text in opened
                right[i] = not left[i]
        elif text in _TWO_SIDED:
            left[i], right[i] = has_left, has_right
        else:
            left[i] = has_left and (text in _STOPS or text in _CLOSING_BRACKETS)
            right[i] = has_right and text in _OPENERS
        if text in _TWO_SIDED:
            (opened.add if right[i] and not left[i] else opened.discard)(text)
    for i in range(1, len(run)):
        if left[i] or right[i - 1]:
            continue
        text, group = run[i]
        leans_right = text in _TWO_SIDED or (text in _OPENERS and run[i - 1][0] not in _STOPS)
        if group == "symbol" and not (leans_right and run[i - 1][1] == "symbol"):
            left[i] = True
        else:
            right[i - 1] = True
    return left, right
