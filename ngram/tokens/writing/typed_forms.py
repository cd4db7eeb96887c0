"""The forms of tokens that record how they were typed, as revision 2 of `words` makes them."""

from ngram.tokens.spacing import APOSTROPHES, EMPHASES, Spacing, SpacingHabits
from ngram.tokens.words import EITHER, SPACED, TOUCHING, bare, is_variant
from ngram.tokens.writing import traits as bits
from ngram.tokens.writing.forms import PAUSES, TIGHT, ProseStyle, numbered
from ngram.tokens.writing.quotes import CLOSER_OF, MARKS, OPENER_OF

_HUGS = bits.HUGS_IF_OPENING | bits.HUGS_IF_CLOSING
_BONDS = bits.FIELD << bits.LEFT_BOND | bits.FIELD << bits.RIGHT_BOND
_SIDE_RULES = bits.OPENER | bits.STRAIGHT | bits.REVERSIBLE
_NUMBERS = -1 << bits.OWN_NUMBER
_NO_MARK = ~(bits.MARK | bits.APOSTROPHE | _SIDE_RULES | _NUMBERS)
_LINK = bits.TIGHT_LEFT | bits.BRACKET | bits.NEVER_QUOTED_FIRST | numbered("]", "", "[")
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
            return symbol, self._traits(symbol, variant[0], variant[-1]) | bits.REVISED
        if token.startswith("]("):
            return token, _LINK
        spelling, traits = super().form(token)
        if token.lower() in _WHOLE_WORDS or token.endswith(("'s", "ss")):
            traits &= ~bits.TAKES_APOSTROPHE
        elif token.lower() in _CLIPPED_AT_END:
            traits |= bits.TAKES_APOSTROPHE
        if token.isdigit():
            traits |= bits.NUMBER | (bits.FOLLOWS_APOSTROPHE if len(token) == 2 else 0)
        elif token.lower() in _CLIPPED_AT_START:
            traits |= bits.FOLLOWS_APOSTROPHE
        elif token.startswith("@"):
            traits |= bits.CAPITALISED
        if self._is_curly and traits & bits.WORD and "/" not in token:
            spelling = token.replace("'", "’")
        return spelling, traits

    def partner(self, mark: str) -> tuple[str, int]:
        is_roomy = mark in ("«", "»") and self._usual.get(mark) == SPACED + mark + SPACED
        return mark, 0 if is_roomy else super().form(mark)[1] & TIGHT | _HUGS

    def _traits(self, symbol: str, left: str, right: str) -> int:
        traits = super().form(symbol)[1]
        if left == EITHER:
            return traits
        traits &= ~(TIGHT | _HUGS | _BONDS | bits.WORD)
        traits |= bits.TIGHT_LEFT if left == TOUCHING else 0
        traits |= bits.TIGHT_RIGHT if right == TOUCHING else 0
        if symbol in EMPHASES and symbol not in self._quoting_backticks:
            traits = traits & _NO_MARK | bits.EMPHASIS | bits.OPENER
            traits |= numbered(symbol, symbol, symbol)
        if symbol == "''" and "``" not in self._usual:
            return traits & _NO_MARK
        if traits & bits.BRACKET or not traits & bits.MARK:
            return traits
        if left == right:  # an apostrophe, a bullet or a product, unless it could only be a mark
            is_mark = left == TOUCHING and (len(symbol) > 1 or symbol == "`")
            is_mark |= bool(traits & bits.QUOTE) and not traits & bits.APOSTROPHE
            return traits if is_mark else traits & _NO_MARK
        if left == SPACED:
            can_open = symbol in CLOSER_OF or symbol in EMPHASES
            return traits | bits.ALWAYS_OPENS if can_open else traits & _NO_MARK
        can_close = symbol in OPENER_OF or bool(traits & bits.EMPHASIS)
        return traits & ~_SIDE_RULES if can_close else traits & _NO_MARK
