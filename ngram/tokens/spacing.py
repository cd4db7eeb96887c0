"""Tokens that record how they were spaced, and what a model learns from them."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import regex

from ngram.tokens.words import (
    EITHER,
    IDEOGRAPH,
    SPACED,
    TOUCHING,
    bare,
    is_variant,
    straightened,
    token_pattern,
)

# What a model learns of how its text was typed: "so—then" or "so — then", "Oui !" or "Oui!".
#
# Training counts every variant of every symbol. The commonest then goes by the bare symbol, so a
# text that is regular, by whatever custom, has ordinary tokens. The others stay tokens of their
# own.

Variants = tuple[tuple[str, int], ...]
"""The variants that a model knows, the commonest of each symbol too, and how often each came.

A word with a ’ in it is also a variant, of the word with a '.
"""

Spacing = tuple[tuple[str, int, int], ...]
"""Votes that add up over texts. In revision 1, for a symbol touching on each of its sides."""

Keeps = Callable[[str, int], bool]
"""Whether a token with this count may be in the vocabulary."""

# The votes that are not about one symbol go by these names, which no token has. They are for
# ideographs touching Latin letters and digits, for emoji touching each other, and for ’ and for '.
IDEOGRAPHS, EMOJIS, APOSTROPHES = "<ideographs>", "<emoji>", "<apostrophes>"

EMPHASES = frozenset(["*", "**", "***", "_", "__", "~~", "||", "`", "``"])
IDEOGRAPH_EDGE = regex.compile(
    rf"(?<={IDEOGRAPH})(?=[A-Za-z0-9])|(?<=[A-Za-z0-9])(?={IDEOGRAPH})", regex.VERSION1
)
_is_ideograph = regex.compile(IDEOGRAPH, regex.VERSION1).fullmatch
# A piece does not show what stood beyond its spaces, so one case of touching outweighs many.
_TOUCH = 20
# Past this share of the apostrophes, keeping ’ apart would split the counts of common words.
_RARELY_CURLY = 0.1


def learn(counted: Iterable[tuple[str, int]], keeps: Keeps) -> tuple[Spacing, Variants]:
    """From a text's exact tokens and their counts. A variant that is not kept is left out."""
    symbols, curly = {}, {}
    straight = ideographs = 0
    for token, count in counted:
        if not is_variant(token):
            if "’" in token and straightened(token) != token:
                curly[token] = count
            elif "'" in token[:-1]:
                straight += count
        elif _is_ideograph(token[1:-1]):
            ideographs += count * (_TOUCH if token[0] == TOUCHING else -1)
        else:
            symbols[token] = count
    votes = [(APOSTROPHES, sum(curly.values()), straight), (IDEOGRAPHS, ideographs, 0)]
    is_rare = sum(curly.values()) < _RARELY_CURLY * (sum(curly.values()) + straight)
    totals = Counter[str]()
    for variant, count in symbols.items():
        totals[bare(variant)] += count
    habits = SpacingHabits(tuple(symbols.items()))
    usual = {variant for symbol, variant in habits.usual.items() if keeps(symbol, totals[symbol])}
    variants = (symbols | curly if is_rare else symbols).items()
    kept = (row for row in variants if row[0] in usual or keeps(*row))
    return add_votes([votes]), tuple(sorted(kept))


def add_votes(parts: Iterable[Iterable[tuple[str, int, int]]]) -> Spacing:
    lefts, rights = Counter[str](), Counter[str]()
    for part in parts:
        for name, left, right in part:
            lefts[name] += left
            rights[name] += right
    return tuple(
        (name, lefts[name], rights[name]) for name in sorted(lefts) if lefts[name] or rights[name]
    )


def add_variants(parts: Iterable[Variants]) -> Variants:
    counts = Counter[str]()
    for part in parts:
        counts.update(dict(part))
    return tuple(sorted(counts.items()))


class SpacingHabits:
    """Maps a token as it was typed, with its spacing, to the token that the model has for it."""

    def __init__(self, variants: Variants) -> None:
        self.counts = dict(variants)
        self._forms: dict[str, list[str]] = {}
        for variant in sorted(self.counts, key=lambda variant: (-self.counts[variant], variant)):
            self._forms.setdefault(plain(variant), []).append(variant)
        self.usual = {
            symbol: forms[0] for symbol, forms in self._forms.items() if is_variant(forms[0])
        }
        """The variant that each bare symbol stands for."""
        self._own = self.counts.keys() - self.usual.values()

    def resolve(self, token: str) -> str:
        """A variant that the model never saw is taken for the usual one."""
        return token if token in self._own else plain(token)

    def resolve_at_edge(self, token: str, knows_left: bool, knows_right: bool) -> str:
        """The same where a text stops, and so may not show the spacing on one side or both."""
        if not is_variant(token):
            return self.resolve(token)
        for form in self._forms.get(bare(token), []):
            fits_left = not knows_left or form[0] == token[0]
            fits_right = not knows_right or form[-1] == token[-1]
            if form[0] == EITHER or (fits_left and fits_right):
                return self.resolve(form)
        return bare(token)

    def spellings(self, token: str) -> list[str]:
        """Each token of the model that differs from this one only in how it was typed."""
        forms = map(self.resolve, self._forms.get(plain(token), []))
        return list(dict.fromkeys([plain(token), *forms]))

    @property
    def is_tokenised(self) -> bool:
        """Text that was tokenised beforehand is known by its full stops."""
        return self.usual.get(".") == f"{SPACED}.{SPACED}"


def plain(token: str) -> str:
    """The token with no trace of how it was typed."""
    return token[1:-1] if is_variant(token) else straightened(token)


# Splitting a piece of text so that its tokens say exactly how it was spaced.
#
# Every symbol comes out as a variant: `␣(‿` has a space before it and touches what follows. Two
# tokens touch if either says so. Where both could, the one that usually does is made to say it, so
# that a comma is `‿,␣` in both `yes, I` and `yes," I`, and ordinary prose has one variant a symbol.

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
