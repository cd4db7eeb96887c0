"""Writing tokens as text, with the right spaces and with quotes and brackets in pairs.

In: sentences of tokens. Out: their texts.
Order: a `WritingStyle` gives each token its *form*, which is a spelling and the traits of `quotes`.
A `Writer` numbers the forms, and its kernel pairs the marks and lists the *pieces* of the text.
Form n has two pieces: 2n is its spelling, and 2n + 1 is the same after a space.
A *stray* is a quote, bracket or emphasis mark that has no partner in its sentence.
"""

import threading
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex

from ngram.runtime.arrays import Int64s
from ngram.runtime.jit import inlined, lean_kernel, wide
from ngram.tokens import words
from ngram.tokens.words import EITHER, EMPHASES, SPACED, TOUCHING, Spacing, SpacingHabits
from ngram.tokens.writing import quotes
from ngram.tokens.writing.quotes import (
    CLOSER_OF,
    DASHES,
    MARKS,
    NOWHERE,
    OPENER_OF,
    PAIRED,
    UNCLOSED,
    UNOPENED,
    match_marks,
    place_partners,
)

# What becomes of a stray mark: it stays as it is, it is left out, or it is given a partner.
KEEP, DROP, COMPLETE = range(3)

# The rows of the kernel's work space, which has a column for each token of a sentence and one more.
# `match_marks` fills _SIDES, and `place_partners` _PLACES. The strays whose partners go in gap g
# are a linked list, from _FIRST[g] through _NEXT.
_TRAITS, _SIDES, _PLACES, _FIRST, _NEXT, _SCRATCH, _WORK_ROWS = range(7)
_OPENED_QUOTE = regex.compile(r"""(?r)(?<![^\s(\[])["']$""")

_TIGHT = quotes.TIGHT_LEFT | quotes.TIGHT_RIGHT
_HUGS = quotes.HUGS_IF_OPENING | quotes.HUGS_IF_CLOSING
_EMOJI_LEFT, _EMOJI_RIGHT = 1 << quotes.LEFT_BOND, 1 << quotes.RIGHT_BOND
_DEFAULT_SPACING = [
    (regex.compile(pattern, regex.VERSION1).fullmatch, spacing)
    for pattern, spacing in [
        (rf"-{{2,}}|[ —/\\\n{words.WIDE_STOPS}·་]|(?={words.UNSPACED})\X", _TIGHT),
        (r"[.,;:!?…%‰°।॥؟،؛۔]+|(?i:n't|'s|'m|'d|'ll|'re|'ve)", quotes.TIGHT_LEFT),
        (r"[¿¡#$£¥₹]", quotes.TIGHT_RIGHT),
        (rf"(?={words.EMOJI})\X", _EMOJI_LEFT | _EMOJI_RIGHT),
    ]
]
_is_emoji = regex.compile(words.EMOJI).match
_PAUSES = frozenset(";:!?«»")

_REPORTING_VERBS = """said says cried replied asked answered added continued exclaimed observed
    returned repeated thought whispered shouted called muttered murmured remarked rejoined resumed
    saying"""
_PRONOUNS = "he she I they we you the his her my a an one"


def _roles() -> dict[str, int]:
    """The traits of the tokens that help to tell whether a quote opens or closes."""
    roles: dict[str, int] = {}
    for tokens, trait in [
        ("()[]{}（）《》【】", quotes.BRACKET),
        ("_", quotes.EMPHASIS),
        (MARKS.difference("()[]{}（）《》【】_"), quotes.QUOTE),
        (CLOSER_OF, quotes.OPENER),
        ("\"'_", quotes.STRAIGHT),
        ("»”", quotes.REVERSIBLE),
        ("'’", quotes.APOSTROPHE),
        ([*".!?…", "..."], quotes.SENTENCE_END),
        (DASHES.union(",;:"), quotes.PAUSE),
        (":", quotes.COLON),
        (DASHES, quotes.DASH),
        (".,;:!?)]}", quotes.NEVER_QUOTED_FIRST),
        (_REPORTING_VERBS.split(), quotes.REPORTING_VERB),
        (_PRONOUNS.split(), quotes.PRONOUN),
    ]:
        for token in tokens:
            roles[token] = roles.get(token, 0) | trait
    for mark in MARKS:
        roles[mark] |= _mark_numbers(mark, CLOSER_OF.get(mark, ""), OPENER_OF.get(mark, ""))
    return roles


def _mark_numbers(mark: str, closer: str, opener: str) -> int:
    """The traits that say which mark this is, and which would close it or open it."""
    return (
        PAIRED.index(mark) << quotes.OWN_NUMBER
        | PAIRED.index(closer) << quotes.CLOSER_NUMBER
        | PAIRED.index(opener) << quotes.OPENER_NUMBER
    )


_ROLES = _roles()


class WritingStyle:
    """Tokens as they stand, with a space between each two."""

    def form(self, token: str) -> tuple[str, int]:
        """The token's spelling and its traits."""
        return token, 0

    def partner(self, mark: str) -> tuple[str, int]:
        """The form of a mark that is added to balance another."""
        return self.form(mark)

    def finished(self, texts: list[str]) -> list[str]:
        """The texts after any changes that do not go token by token."""
        return texts


class LineStyle(WritingStyle):
    """Tokens as they stand, with spaces between them but none around a line break."""

    def form(self, token: str) -> tuple[str, int]:
        return token, _TIGHT if token == "\n" else 0


class ProseStyle(WritingStyle):
    """Symbols spaced as a model of revision 1 learned them, and otherwise as in English."""

    def __init__(self, spacing: Spacing = ()) -> None:
        lefts = {symbol: left for symbol, left, _ in spacing}
        self._parts_ideographs = lefts.get(words.IDEOGRAPHS, 1) <= 0
        joins_emoji = lefts.get(words.EMOJIS, 1) > 0
        # Tokenised text has spaces around all punctuation, which are not written back.
        is_tokenised = lefts.get(".", 0) < 0
        self._learned: dict[str, int] = {}
        for symbol, left, right in spacing:
            if symbol == "." or (is_tokenised and symbol in _PAUSES):
                continue
            if symbol in MARKS:
                if {"«": right, "»": left}.get(symbol, 0) < 0:  # it has a space inside
                    outer = quotes.HUGS_IF_CLOSING if symbol == "«" else quotes.HUGS_IF_OPENING
                    self._learned[symbol] = outer
                continue
            bonds = joins_emoji and _is_emoji(symbol)
            before = quotes.TIGHT_LEFT if left > 0 else _EMOJI_LEFT if bonds else 0
            after = quotes.TIGHT_RIGHT if right > 0 else _EMOJI_RIGHT if bonds else 0
            self._learned[symbol] = before | after

    def form(self, token: str) -> tuple[str, int]:
        traits = _ROLES.get(token, 0)
        if token[:1].isupper():
            traits |= quotes.CAPITALISED
        if token[-2:].lower().endswith(("s", "in")):
            traits |= quotes.TAKES_APOSTROPHE
        if token.isalnum() and token.isascii():
            return token, traits | quotes.WORD
        if any(map(str.isalnum, token)):
            traits |= quotes.WORD
        return token, traits | self._learned.get(token, _default_spacing(token))

    def finished(self, texts: list[str]) -> list[str]:
        if self._parts_ideographs:
            return [words.IDEOGRAPH_EDGE.sub(" ", text) for text in texts]
        return texts


def _default_spacing(token: str) -> int:
    if token in MARKS:
        return _TIGHT if token in words.WIDE_MARKS else _HUGS
    return next((spacing for matches, spacing in _DEFAULT_SPACING if matches(token)), 0)


class TreebankStyle(ProseStyle):
    """The Treebank rules respell quotes and cut some words in two, which this undoes."""

    _HALVES = ("can", "not"), ("gon wan", "na"), ("got", "ta"), ("gim lem", "me"), ("'t", "is was")

    def form(self, token: str) -> tuple[str, int]:
        _, traits = super().form(token)
        for bond, (firsts, seconds) in enumerate(self._HALVES, 2):  # bond 1 is that of emoji
            if token.lower() in firsts.split():
                traits |= bond << quotes.RIGHT_BOND
            elif token in seconds.split():
                traits |= bond << quotes.LEFT_BOND
        return '"' if token in ("``", "''") else token, traits


_BONDS = quotes.FIELD << quotes.LEFT_BOND | quotes.FIELD << quotes.RIGHT_BOND
_SIDE_RULES = quotes.OPENER | quotes.STRAIGHT | quotes.REVERSIBLE
_NUMBERS = -1 << quotes.OWN_NUMBER
_NO_MARK = ~(quotes.MARK | quotes.APOSTROPHE | _SIDE_RULES | _NUMBERS)
_LINK = quotes.TIGHT_LEFT | quotes.BRACKET | quotes.NEVER_QUOTED_FIRST | _mark_numbers("]", "", "[")
_PUNCTUATION = MARKS.union(_PAUSES, ".,…%", ["..."])
# Words that end in -s or -in but take no apostrophe, and clipped words that do take one.
_WHOLE_WORDS = frozenset(
    ["is", "as", "was", "has", "his", "its", "this", "us", "in", "says", "does", "again", "within"]
)
_CLIPPED_AT_END = {"o", "ol", "yo", "ya", "fo", "sho", "don", "gon", "wit", "lil", "n", "th"}
_CLIPPED_AT_START = {"s", "er", "im", "ere", "ave", "ead"}


class TypedStyle(ProseStyle):
    """For revision 2: a variant is spaced as it says, and a bare symbol as its usual variant."""

    def __init__(self, spacing: Spacing, habits: SpacingHabits) -> None:
        super().__init__(tuple(row for row in spacing if row[0] != words.APOSTROPHES))
        self._is_curly = any(row[0] == words.APOSTROPHES and row[1] > row[2] for row in spacing)
        self._usual = habits.usual
        if habits.is_tokenised:  # its spaces around punctuation are not written back
            self._usual = {k: v for k, v in habits.usual.items() if k not in _PUNCTUATION}
        # Older texts quote `like this'. There a backtick seldom closes anything.
        self._quoting_backticks = {
            mark
            for mark in ("`", "``")
            if 4 * habits.counts.get(TOUCHING + mark + SPACED, 0)
            <= habits.counts.get(SPACED + mark + TOUCHING, 0)
        }

    def form(self, token: str) -> tuple[str, int]:
        variant = self._usual.get(token, token)
        if words.is_variant(variant):
            symbol = words.bare(variant)
            return symbol, self._traits(symbol, variant[0], variant[-1]) | quotes.REVISED
        if token.startswith("]("):
            return token, _LINK
        spelling, traits = super().form(token)
        if token.lower() in _WHOLE_WORDS or token.endswith(("'s", "ss")):
            traits &= ~quotes.TAKES_APOSTROPHE
        elif token.lower() in _CLIPPED_AT_END:
            traits |= quotes.TAKES_APOSTROPHE
        if token.isdigit():
            traits |= quotes.NUMBER | (quotes.FOLLOWS_APOSTROPHE if len(token) == 2 else 0)
        elif token.lower() in _CLIPPED_AT_START:
            traits |= quotes.FOLLOWS_APOSTROPHE
        elif token.startswith("@"):
            traits |= quotes.CAPITALISED
        if self._is_curly and traits & quotes.WORD and "/" not in token:
            spelling = token.replace("'", "’")
        return spelling, traits

    def partner(self, mark: str) -> tuple[str, int]:
        has_inner_space = mark in ("«", "»") and self._usual.get(mark) == SPACED + mark + SPACED
        return mark, 0 if has_inner_space else super().form(mark)[1] & _TIGHT | _HUGS

    def _traits(self, symbol: str, left: str, right: str) -> int:
        traits = super().form(symbol)[1]
        if left == EITHER:
            return traits
        traits &= ~(_TIGHT | _HUGS | _BONDS | quotes.WORD)
        traits |= quotes.TIGHT_LEFT if left == TOUCHING else 0
        traits |= quotes.TIGHT_RIGHT if right == TOUCHING else 0
        if symbol in EMPHASES and symbol not in self._quoting_backticks:
            traits = traits & _NO_MARK | quotes.EMPHASIS | quotes.OPENER
            traits |= _mark_numbers(symbol, symbol, symbol)
        if symbol == "''" and "``" not in self._usual:
            return traits & _NO_MARK
        if traits & quotes.BRACKET or not traits & quotes.MARK:
            return traits
        if left == right:  # an apostrophe, a bullet or a times sign, unless it can only be a mark
            is_mark = left == TOUCHING and (len(symbol) > 1 or symbol == "`")
            is_mark |= bool(traits & quotes.QUOTE) and not traits & quotes.APOSTROPHE
            return traits if is_mark else traits & _NO_MARK
        if left == SPACED:
            can_open = symbol in CLOSER_OF or symbol in EMPHASES
            return traits | quotes.ALWAYS_OPENS if can_open else traits & _NO_MARK
        can_close = symbol in OPENER_OF or bool(traits & quotes.EMPHASIS)
        return traits & ~_SIDE_RULES if can_close else traits & _NO_MARK


class Written(NamedTuple):
    text: str
    added: int = 0
    """How many marks were added to balance it."""
    guessed: int = 0
    """How many strays had no natural place for a partner. Such a sentence may read badly."""


class Writer(dict[str, int]):
    """The number of each token's form, which is added when first asked for. Threads may share one.

    >>> writer, tokens = Writer(ProseStyle()), 'Is it ? " said Filby .'.split()
    >>> print(*(writer.write(tokens, 0, None, strays).text for strays in (DROP, COMPLETE)))
    Is it? said Filby. "Is it?" said Filby.
    """

    def __init__(self, style: WritingStyle) -> None:
        self._style, self._lock, self._size = style, threading.Lock(), 0
        self._traits, self._pieces = np.zeros(256, np.int64), np.empty((256, 2), object)
        for mark in PAIRED:  # so that a mark's number is also that of its form as a partner
            self._add(*style.partner(mark))

    def __missing__(self, token: str) -> int:
        self[token] = number = self._add(*self._style.form(token))
        return number

    def _add(self, spelling: str, traits: int) -> int:
        with self._lock:
            number, self._size = self._size, self._size + 1
            if number == len(self._traits):
                self._traits, self._pieces = np.tile(self._traits, 2), np.tile(self._pieces, (2, 1))
            self._traits[number], self._pieces[number] = traits, (spelling, f" {spelling}")
        return number

    def write(self, tokens: Sequence[str], given: int, typed: str | None, strays: int) -> Written:
        """The text of a sentence whose first `given` tokens are the user's, perhaps as `typed`."""
        start, skipped, opened = "", 0, NOWHERE
        if typed and given:
            start = typed if tokens[given - 1] == "\n" else typed.rstrip()
            skipped, opened = given, given - 1 if _OPENED_QUOTE.match(typed) else NOWHERE
        pieces, _, added, guessed = self._pieces_of(tokens, strays, given, skipped, opened)
        # The style may put a space after the prompt's last character.
        [text] = self._style.finished([start[-1:] + "".join(pieces)])
        return Written(start[:-1] + text, added, guessed)

    def write_many(self, tokens: Sequence[str], offsets: Int64s) -> list[str]:
        """The text of each tokens[offsets[i]:offsets[i + 1]], without its strays."""
        (forms, work, numbers), bounds = self._arrays(tokens), np.zeros_like(offsets)
        _write_many(forms, offsets, self._traits, work, numbers, bounds)
        pieces = self._pieces.take(numbers[: bounds[-1]]).tolist()
        return self._style.finished(["".join(pieces[a:b]) for a, b in pairwise(bounds.tolist())])

    def write_into(
        self, typed: Sequence[str], tokens: Sequence[str], spans: Iterable[slice]
    ) -> str:
        """Write each span of the sentence's `tokens` between two neighbouring `typed` parts."""
        pieces, work, _, _ = self._pieces_of(tokens, KEEP)  # one for each token
        traits, text = work[_TRAITS].tolist(), typed[0]
        for span, after in zip(spans, typed[1:], strict=True):
            filling = "".join(pieces[span])
            if traits[span.start] & quotes.TIGHT_LEFT:
                text = text.rstrip(" ")
            else:
                filling = filling.removeprefix(" ")
            if not filling or traits[span.stop - 1] & quotes.TIGHT_RIGHT:
                after = after.lstrip(" ")
            text += self._style.finished([filling])[0] + after
        return text

    def mend(self, text: str, kept: int, strays: int, closes_prompt: bool) -> Written:
        """Drop or pair the strays of a text that is already spaced, after `kept` characters.

        With `closes_prompt`, what the kept characters leave open is closed even under DROP.
        """
        if strays == KEEP or MARKS.isdisjoint(text):
            return Written(text)
        spans = words.word_spans(text)
        given = sum(start < kept for start, _ in spans)
        tokens = [text[start:stop] for start, stop in spans]
        _, work, _, guessed = self._pieces_of(tokens, strays, given, given)
        characters, added = [*text, ""], 0
        closers, openers = [""] * len(characters), [""] * len(characters)
        for i, (side, gap, traits) in enumerate(work[[_SIDES, _PLACES, _TRAITS], :-1].T.tolist()):
            if side not in (UNCLOSED, UNOPENED):
                continue
            if gap < 0 and i >= given:
                characters[slice(*spans[i])] = [""] * len(tokens[i])
            elif gap >= 0 and (strays == COMPLETE or closes_prompt):
                added += 1
                if side == UNOPENED:
                    marks, field, place = openers, quotes.OPENER_NUMBER, spans[gap][0]
                else:
                    marks, field = closers, quotes.CLOSER_NUMBER
                    place = spans[gap - 1][1] if strays == COMPLETE else len(text)
                marks[place] = PAIRED[traits >> field & quotes.FIELD] + marks[place]
        text = "".join(map("".join, zip(closers, openers, characters, strict=True)))
        return Written(text, added, guessed)

    def _pieces_of(
        self, tokens: Sequence[str], strays: int, given: int = 0, typed: int = 0, opened: int = -1
    ) -> tuple[list[str], Int64s, int, int]:
        """One sentence's pieces, the work space, and the counts that `Written` has."""
        forms, work, numbers = self._arrays(tokens)
        size, added, guessed = _write(
            forms, self._traits, strays, given, typed, opened, work, numbers
        )
        return self._pieces.take(numbers[:size]).tolist(), work, added, guessed

    def _arrays(self, tokens: Sequence[str]) -> tuple[Int64s, Int64s, Int64s]:
        """The tokens' forms, a work space, and room for their pieces and those of partners."""
        forms = np.fromiter(map(self.__getitem__, tokens), np.int64, len(tokens))
        work = np.empty((_WORK_ROWS, len(tokens) + 1), np.int64)
        return forms, work, np.empty(2 * len(tokens), np.int64)


@lean_kernel
def _write_many(
    forms: Int64s, offsets: Int64s, traits_of: Int64s, work: Int64s, pieces: Int64s, bounds: Int64s
) -> None:
    drop, none, nowhere = wide(DROP), wide(0), wide(NOWHERE)
    for i in range(len(offsets) - 1):
        sentence, room = forms[offsets[i] : offsets[i + 1]], pieces[bounds[i] :]
        size = _write(sentence, traits_of, drop, none, none, nowhere, work, room)[0]
        bounds[i + 1] = bounds[i] + size


@lean_kernel
def _write(
    forms: Int64s,
    traits_of: Int64s,
    strays: int,
    given: int,
    typed: int,
    opened: int,
    work: Int64s,
    pieces: Int64s,
) -> tuple[int, int, int]:
    """List a sentence's pieces. Return how many there are, and the counts that `Written` has.

    The first `given` tokens are the user's, and none of them is dropped. The first `typed` are
    already in the user's text, and get no pieces. A quote at `opened` is known to open.
    """
    for i in range(len(forms)):
        work[_TRAITS, i] = traits_of[forms[i]]
    guessed = _settle(work, len(forms), strays, given, typed, opened)
    size = added = 0
    before = wide(quotes.TIGHT_RIGHT)  # the traits of what was written last
    for gap in range(len(forms) + 1):
        # Partners that close go before those that open, and each list is in nesting order.
        for side in range(UNCLOSED, UNOPENED - 1, -1):
            stray = work[_FIRST, gap]
            while stray != NOWHERE:
                if work[_SIDES, stray] == side:
                    field = quotes.CLOSER_NUMBER if side == UNCLOSED else quotes.OPENER_NUMBER
                    partner = work[_TRAITS, stray] >> field & quotes.FIELD
                    traits = _hugging(traits_of[partner], side == UNOPENED)
                    pieces[size] = 2 * partner + _is_spaced(before, traits)
                    size, added, before = size + 1, added + 1, traits
                stray = work[_NEXT, stray]
        if gap < len(forms) and work[_SCRATCH, gap]:
            if gap >= typed:
                pieces[size] = 2 * forms[gap] + _is_spaced(before, work[_TRAITS, gap])
                size += 1
            before = work[_TRAITS, gap]
    return size, added, guessed


@lean_kernel
def _settle(work: Int64s, count: int, strays: int, given: int, typed: int, opened: int) -> int:
    """Space the marks by their sides, list the partners to add, and flag the tokens to keep.

    The flags are in the row _SCRATCH. Return how many places were guesses.
    """
    traits, sides, places, kept = work[_TRAITS][:count], work[_SIDES], work[_PLACES], work[_SCRATCH]
    has_strays = match_marks(traits, opened, sides, kept) > 0
    ends_in_dash = strays != KEEP and count > max(2, given) and _has_trailing_dash(traits)
    guesses = 0
    if has_strays and strays == COMPLETE:
        guesses = place_partners(traits[: count - ends_in_dash], sides, given, typed, kept, places)
    for i in range(count + 1):
        work[_FIRST, i], kept[i] = NOWHERE, 1
    for i in range(count):
        side = sides[i]
        if side == quotes.NO_SIDE:
            continue
        traits[i] = _hugging(traits[i], side in (quotes.OPENS, UNCLOSED, quotes.LONE_BEFORE))
        if side != UNCLOSED and side != UNOPENED:
            continue
        if strays != COMPLETE:
            # A prompt is kept as given, so what it opened is closed instead of dropped.
            is_closed = strays == DROP and i < given and side == UNCLOSED
            places[i] = count if is_closed else NOWHERE
        if places[i] != NOWHERE:
            work[_NEXT, i], work[_FIRST, places[i]] = work[_FIRST, places[i]], i
        elif i >= given and strays != KEEP:
            # Under COMPLETE this is a mark that would enclose nothing.
            kept[i] = 0
    if ends_in_dash:
        kept[count - 1] = 0
    return guesses


@inlined
def _has_trailing_dash(traits: Int64s) -> bool:
    """Whether a dash follows the sentence's final stop, as it does before another sentence."""
    before = traits[-3] if traits[-2] & quotes.MARK else traits[-2]
    return bool(traits[-1] & quotes.DASH) and bool(before & quotes.SENTENCE_END)


@inlined
def _hugging(traits: int, opens: bool) -> int:
    if opens:
        return traits | quotes.TIGHT_RIGHT if traits & quotes.HUGS_IF_OPENING else traits
    return traits | quotes.TIGHT_LEFT if traits & quotes.HUGS_IF_CLOSING else traits


@inlined
def _is_spaced(before: int, after: int) -> bool:
    bond = before >> quotes.RIGHT_BOND & quotes.FIELD
    is_bonded = (bond != 0) & (bond == after >> quotes.LEFT_BOND & quotes.FIELD)
    return not (before & quotes.TIGHT_RIGHT | after & quotes.TIGHT_LEFT | is_bonded)
