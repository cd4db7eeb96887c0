"""The written forms of tokens, for each kind of tokenizer."""

import regex

from ngram.tokens.spacing import (
    APOSTROPHES,
    EMOJIS,
    EMPHASES,
    IDEOGRAPH_EDGE,
    IDEOGRAPHS,
    Spacing,
    SpacingHabits,
)
from ngram.tokens.words import (
    EITHER,
    EMOJI,
    SPACED,
    TOUCHING,
    UNSPACED,
    WIDE_MARKS,
    WIDE_STOPS,
    bare,
    is_variant,
)
from ngram.tokens.writing import quotes
from ngram.tokens.writing.quotes import CLOSER_OF, DASHES, MARKS, OPENER_OF, PAIRED

# How each token is spelled and spaced when it is written.

TIGHT = quotes.TIGHT_LEFT | quotes.TIGHT_RIGHT
_EMOJI_LEFT, _EMOJI_RIGHT = 1 << quotes.LEFT_BOND, 1 << quotes.RIGHT_BOND
_CUSTOMS = [
    (regex.compile(pattern, regex.VERSION1).fullmatch, spacing)
    for pattern, spacing in [
        (rf"-{{2,}}|[ —/\\\n{WIDE_STOPS}·་]|(?={UNSPACED})\X", TIGHT),
        (r"[.,;:!?…%‰°।॥؟،؛۔]+|(?i:n't|'s|'m|'d|'ll|'re|'ve)", quotes.TIGHT_LEFT),
        (r"[¿¡#$£¥₹]", quotes.TIGHT_RIGHT),
        (rf"(?={EMOJI})\X", _EMOJI_LEFT | _EMOJI_RIGHT),
    ]
]
_is_emoji = regex.compile(EMOJI).match
PAUSES = frozenset(";:!?«»")

_REPORTING_VERBS = """said says cried replied asked answered added continued exclaimed observed
    returned repeated thought whispered shouted called muttered murmured remarked rejoined resumed
    saying"""
_PRONOUNS = "he she I they we you the his her my a an one"


def _roles() -> dict[str, int]:
    """The traits of the tokens that the rules for quotes name."""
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
        roles[mark] |= numbered(mark, CLOSER_OF.get(mark, ""), OPENER_OF.get(mark, ""))
    return roles


def numbered(mark: str, closer: str, opener: str) -> int:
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
    """The same, but with no space around a line break."""

    def form(self, token: str) -> tuple[str, int]:
        return token, TIGHT if token == "\n" else 0


class ProseStyle(WritingStyle):
    """Symbols spaced as revision 1's votes say, and else by English custom."""

    def __init__(self, spacing: Spacing = ()) -> None:
        lefts = {symbol: left for symbol, left, _ in spacing}
        self._parts_ideographs = lefts.get(IDEOGRAPHS, 1) <= 0
        joins_emoji = lefts.get(EMOJIS, 1) > 0
        # Tokenised text spaces all its punctuation, which no one wants back.
        is_tokenised = lefts.get(".", 0) < 0
        self._learned: dict[str, int] = {}
        for symbol, left, right in spacing:
            if symbol == "." or (is_tokenised and symbol in PAUSES):
                continue
            if symbol in MARKS:
                is_roomy = {"«": right, "»": left}.get(symbol, 0) < 0
                inner = quotes.HUGS_IF_OPENING if symbol == "«" else quotes.HUGS_IF_CLOSING
                self._learned[symbol] = _custom(symbol) & ~inner if is_roomy else _custom(symbol)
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
        return token, traits | (self._learned[token] if token in self._learned else _custom(token))

    def finished(self, texts: list[str]) -> list[str]:
        if self._parts_ideographs:
            return [IDEOGRAPH_EDGE.sub(" ", text) for text in texts]
        return texts


def _custom(token: str) -> int:
    if token in MARKS:
        return TIGHT if token in WIDE_MARKS else quotes.HUGS_IF_OPENING | quotes.HUGS_IF_CLOSING
    return next((spacing for matches, spacing in _CUSTOMS if matches(token)), 0)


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


# The forms of tokens that record how they were typed, as revision 2 of `words` makes them.

_HUGS = quotes.HUGS_IF_OPENING | quotes.HUGS_IF_CLOSING
_BONDS = quotes.FIELD << quotes.LEFT_BOND | quotes.FIELD << quotes.RIGHT_BOND
_SIDE_RULES = quotes.OPENER | quotes.STRAIGHT | quotes.REVERSIBLE
_NUMBERS = -1 << quotes.OWN_NUMBER
_NO_MARK = ~(quotes.MARK | quotes.APOSTROPHE | _SIDE_RULES | _NUMBERS)
_LINK = quotes.TIGHT_LEFT | quotes.BRACKET | quotes.NEVER_QUOTED_FIRST | numbered("]", "", "[")
_PUNCTUATION = MARKS.union(PAUSES, ".,…%", ["..."])
# Words that look as if an apostrophe might follow them and take none, and the other way round.
_WHOLE_WORDS = frozenset(
    ["is", "as", "was", "has", "his", "its", "this", "us", "in", "says", "does", "again", "within"]
)
_CLIPPED_AT_END = frozenset(
    ["o", "ol", "yo", "ya", "fo", "sho", "don", "gon", "wit", "lil", "n", "th"]
)
_CLIPPED_AT_START = frozenset(["s", "er", "im", "ere", "ave", "ead"])


class TypedStyle(ProseStyle):
    """A variant is spaced as it says, and a bare symbol as the variant that it stands for."""

    def __init__(self, spacing: Spacing, habits: SpacingHabits) -> None:
        super().__init__(tuple(row for row in spacing if row[0] != APOSTROPHES))
        self._is_curly = any(row[0] == APOSTROPHES and row[1] > row[2] for row in spacing)
        self._usual = habits.usual
        if habits.is_tokenised:  # such text spaces all its punctuation, which no one wants back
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
        if is_variant(variant):
            symbol = bare(variant)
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
        is_roomy = mark in ("«", "»") and self._usual.get(mark) == SPACED + mark + SPACED
        return mark, 0 if is_roomy else super().form(mark)[1] & TIGHT | _HUGS

    def _traits(self, symbol: str, left: str, right: str) -> int:
        traits = super().form(symbol)[1]
        if left == EITHER:
            return traits
        traits &= ~(TIGHT | _HUGS | _BONDS | quotes.WORD)
        traits |= quotes.TIGHT_LEFT if left == TOUCHING else 0
        traits |= quotes.TIGHT_RIGHT if right == TOUCHING else 0
        if symbol in EMPHASES and symbol not in self._quoting_backticks:
            traits = traits & _NO_MARK | quotes.EMPHASIS | quotes.OPENER
            traits |= numbered(symbol, symbol, symbol)
        if symbol == "''" and "``" not in self._usual:
            return traits & _NO_MARK
        if traits & quotes.BRACKET or not traits & quotes.MARK:
            return traits
        if left == right:  # an apostrophe, a bullet or a product, unless it could only be a mark
            is_mark = left == TOUCHING and (len(symbol) > 1 or symbol == "`")
            is_mark |= bool(traits & quotes.QUOTE) and not traits & quotes.APOSTROPHE
            return traits if is_mark else traits & _NO_MARK
        if left == SPACED:
            can_open = symbol in CLOSER_OF or symbol in EMPHASES
            return traits | quotes.ALWAYS_OPENS if can_open else traits & _NO_MARK
        can_close = symbol in OPENER_OF or bool(traits & quotes.EMPHASIS)
        return traits & ~_SIDE_RULES if can_close else traits & _NO_MARK
