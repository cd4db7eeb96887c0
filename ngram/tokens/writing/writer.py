"""Writing tokens as text, with the right spaces and with quotes and brackets in pairs.

In: sentences of tokens. Out: their texts.
Order: a `WritingStyle` gives each token its *form*, which is a spelling and the traits of `quotes`.
A `Writer` keeps the forms in a table, and its kernels pair the marks and copy out the spellings.
A *stray* is a quote, bracket or emphasis mark that has no partner in its sentence.
"""

import threading
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import regex

from ngram.runtime.arrays import Bytes, Int32s, Int64s
from ngram.runtime.jit import eight_bytes, inlined, lean_kernel, put_eight_bytes, wide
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

# The columns of the table of forms. Row 0 is no form, and the marks follow in their own order.
_START, _SIZE, _FORM_TRAITS = range(3)
# The rows of the kernel's work space, which has a column for each token of a sentence and one more.
# `match_marks` fills _SIDES, and `place_partners` _PLACES. A token's text is from _BEGINS to _ENDS.
# The strays whose partners go in gap g are a linked list, from _FIRST[g] through _NEXT.
_TRAITS, _SIDES, _PLACES, _BEGINS, _ENDS, _FIRST, _NEXT, _SCRATCH = range(8)
_WORK_ROWS = 8
# Spellings are copied this many bytes at a time, so buffers have as many to spare.
_STRIDE = 8
_SPACE = ord(" ")
_OPENED_QUOTE = regex.compile(r"""(?r)(?<![^\s(\[])["']$""")

_TIGHT = quotes.TIGHT_LEFT | quotes.TIGHT_RIGHT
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
                has_inner_space = {"«": right, "»": left}.get(symbol, 0) < 0
                inner = quotes.HUGS_IF_OPENING if symbol == "«" else quotes.HUGS_IF_CLOSING
                self._learned[symbol] = (
                    _default_spacing(symbol) & ~inner
                    if has_inner_space
                    else _default_spacing(symbol)
                )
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
        return token, traits | (
            self._learned[token] if token in self._learned else _default_spacing(token)
        )

    def finished(self, texts: list[str]) -> list[str]:
        if self._parts_ideographs:
            return [words.IDEOGRAPH_EDGE.sub(" ", text) for text in texts]
        return texts


def _default_spacing(token: str) -> int:
    if token in MARKS:
        return (
            _TIGHT if token in words.WIDE_MARKS else quotes.HUGS_IF_OPENING | quotes.HUGS_IF_CLOSING
        )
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


_HUGS = quotes.HUGS_IF_OPENING | quotes.HUGS_IF_CLOSING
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
_CLIPPED_AT_END = frozenset(
    ["o", "ol", "yo", "ya", "fo", "sho", "don", "gon", "wit", "lil", "n", "th"]
)
_CLIPPED_AT_START = frozenset(["s", "er", "im", "ere", "ave", "ead"])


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


class _Prompt(NamedTuple):
    """How much of a sentence is the user's own."""

    given: int = 0
    """The number of the user's tokens, none of which is dropped."""
    typed: int = 0
    """How many of those are already in the user's text, and are not written again."""
    opened: int = -1
    """The position of a quote that is known to open."""


_Run = tuple[memoryview, Int64s, Int64s]
"""What the kernel `_write` fills: the text, the report and the work space."""


class Writer:
    """Keeps the forms of the tokens that it has met, a row each. Threads may share one."""

    def __init__(self, style: WritingStyle) -> None:
        self._style, self._lock = style, threading.Lock()
        self._arrays = np.zeros((256, 3), np.int64), np.zeros(2048, np.uint8)
        self.size = self._used = 0
        """How many rows there are."""
        self._rows: dict[str, int] = {}
        self._add(map(style.partner, PAIRED))

    def learn(self, tokens: Iterable[str]) -> range:
        """Add a row for each token, and return those rows."""
        return self._add(map(self._style.form, tokens))

    def _add(self, new: Iterable[tuple[str, int]]) -> range:
        cells: list[int] = []
        spellings = bytearray()
        with self._lock:
            for spelling, traits in new:
                spelled = spelling.encode("utf-8", "surrogatepass")
                cells += self._used + len(spellings), len(spelled), traits
                spellings += spelled
            rows, used = range(self.size, self.size + len(cells) // 3), self._used + len(spellings)
            forms, spelt = self._arrays
            if rows.stop > len(forms):
                forms = np.concatenate([forms, np.zeros((rows.stop, 3), np.int64)])
            if used + _STRIDE > len(spelt):
                spelt = np.concatenate([spelt, np.zeros(used, np.uint8)])
            forms.ravel()[3 * rows.start : 3 * rows.stop] = cells
            spelt.data[self._used : used] = spellings
            self._arrays, self.size, self._used = (forms, spelt), rows.stop, used
        return rows

    def write_rows(self, rows: Int32s, offsets: Int64s, strays: int) -> tuple[list[str], Int64s]:
        """The sentences' texts, and a row each of their `added` and `guessed` counts."""
        text, report, _ = self._run(rows, offsets, strays, _Prompt())
        spans = pairwise(report[0].tolist())
        texts = [str(text[start:stop], "utf-8", "surrogatepass") for start, stop in spans]
        return self._style.finished(texts), report[1:, 1:]

    def write(self, tokens: Sequence[str], given: int, typed: str | None, strays: int) -> Written:
        """The text of a sentence whose first `given` tokens are the user's, perhaps as `typed`."""
        start, prompt = "", _Prompt(given)
        if typed and given:
            start = typed if tokens[given - 1] == "\n" else typed.rstrip()
            prompt = _Prompt(given, given, given - 1 if _OPENED_QUOTE.match(typed) else -1)
        spelled, report, _ = self._run_one(tokens, strays, prompt)
        # The style may put a space after the prompt's last character.
        text = self._style.finished([start[-1:] + str(spelled, "utf-8", "surrogatepass")])[0]
        return Written(start[:-1] + text, *report[1:, 1].tolist())

    def write_into(
        self, typed: Sequence[str], tokens: Sequence[str], spans: Iterable[slice]
    ) -> str:
        """Write each span of the sentence's `tokens` between two neighbouring `typed` parts."""
        spelled, _, work = self._run_one(tokens, KEEP, _Prompt())
        traits, begins, ends = work[[_TRAITS, _BEGINS, _ENDS]].tolist()
        text = typed[0]
        for span, after in zip(spans, typed[1:], strict=True):
            first, last = span.start, span.stop - 1
            filling = str(spelled[begins[first] : ends[last]], "utf-8", "surrogatepass")
            if begins[first] < ends[first] and traits[first] & quotes.TIGHT_LEFT:
                text = text.rstrip(" ")
            else:
                filling = filling.removeprefix(" ")
            if not filling or (begins[last] < ends[last] and traits[last] & quotes.TIGHT_RIGHT):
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
        _, report, work = self._run_one(tokens, strays, _Prompt(given, given))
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
        return Written(text, added, int(report[2, 1]))

    def _run_one(self, tokens: Sequence[str], strays: int, prompt: _Prompt) -> _Run:
        if new := set(tokens).difference(self._rows):
            self._rows.update(zip(new, self.learn(new), strict=True))
        rows = np.fromiter(map(self._rows.__getitem__, tokens), np.int32, len(tokens))
        return self._run(rows, np.array([0, len(rows)]), strays, prompt)

    def _run(self, rows: Int32s, offsets: Int64s, strays: int, prompt: _Prompt) -> _Run:
        forms, spellings = self._arrays
        room, longest = _measure(rows, offsets, forms)
        text, work = np.empty(room, np.uint8), np.empty((_WORK_ROWS, longest + 1), np.int64)
        report = np.zeros((3, len(offsets)), np.int64)
        _write(rows, offsets, forms, spellings, strays, *prompt, work, text, report)
        return text.data[: report[0, -1]], report, work


@lean_kernel
def _measure(rows: Int32s, offsets: Int64s, forms: Int64s) -> tuple[int, int]:
    """Enough bytes for the text, and the length of the longest sentence."""
    room, longest = _STRIDE, 0
    for sentence in range(len(offsets) - 1):
        longest = max(longest, offsets[sentence + 1] - offsets[sentence])
    for i in range(offsets[0], offsets[-1]):
        room += forms[rows[i], _SIZE] + 1
        if forms[rows[i], _FORM_TRAITS] & quotes.MARK:
            room += _STRIDE  # for its partner
    return room, longest


@lean_kernel
def _write(
    rows: Int32s,
    offsets: Int64s,
    forms: Int64s,
    spellings: Bytes,
    strays: int,
    given: int,
    typed: int,
    opened: int,
    work: Int64s,
    text: Bytes,
    report: Int64s,
) -> None:
    """Column s + 1 of `report` gets where sentence s ends, its added marks, and its guesses."""
    size = wide(0)
    for sentence in range(len(offsets) - 1):
        start = offsets[sentence]
        count = offsets[sentence + 1] - start
        for i in range(count):
            work[_TRAITS, i] = forms[rows[start + i], _FORM_TRAITS]
        report[2, sentence + 1] = _settle(work, count, strays, given, typed, opened)

        before = wide(quotes.TIGHT_RIGHT)  # the traits of what was written last
        for gap in range(count + 1):
            # Partners that close go before those that open, and each list is in nesting order.
            for side in range(UNCLOSED, UNOPENED - 1, -1):
                stray = work[_FIRST, gap]
                while stray != NOWHERE:
                    if work[_SIDES, stray] == side:
                        field = quotes.CLOSER_NUMBER if side == UNCLOSED else quotes.OPENER_NUMBER
                        row = work[_TRAITS, stray] >> field & quotes.FIELD
                        traits = _hugging(forms[row, _FORM_TRAITS], side == UNOPENED)
                        size = _put(forms, row, spellings, _is_spaced(before, traits), text, size)
                        before = traits
                        report[1, sentence + 1] += 1
                    stray = work[_NEXT, stray]
            if gap == count:
                break
            work[_BEGINS, gap] = size
            if work[_SCRATCH, gap]:
                traits, row = work[_TRAITS, gap], wide(rows[start + gap])
                if gap >= typed:
                    size = _put(forms, row, spellings, _is_spaced(before, traits), text, size)
                before = traits
            work[_ENDS, gap] = size
        report[0, sentence + 1] = size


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
    work[_FIRST, count] = NOWHERE
    for i in range(count):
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


@inlined
def _put(forms: Int64s, row: int, spellings: Bytes, is_spaced: bool, text: Bytes, size: int) -> int:
    text[size] = _SPACE
    size += is_spaced
    for done in range(0, forms[row, _SIZE], _STRIDE):
        put_eight_bytes(text, size + done, eight_bytes(spellings, forms[row, _START] + done))
    return wide(size + forms[row, _SIZE])
