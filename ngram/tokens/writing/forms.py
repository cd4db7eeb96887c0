"""How each token is spelled and spaced when it is written."""

import regex

from ngram.tokens.spacing import EMOJIS, IDEOGRAPH_EDGE, IDEOGRAPHS, Spacing
from ngram.tokens.words import EMOJI, UNSPACED, WIDE_MARKS, WIDE_STOPS
from ngram.tokens.writing import traits as bits
from ngram.tokens.writing.quotes import CLOSER_OF, DASHES, MARKS, OPENER_OF, PAIRED

TIGHT = bits.TIGHT_LEFT | bits.TIGHT_RIGHT
_EMOJI_LEFT, _EMOJI_RIGHT = 1 << bits.LEFT_BOND, 1 << bits.RIGHT_BOND
_CUSTOMS = [
    (regex.compile(pattern, regex.VERSION1).fullmatch, spacing)
    for pattern, spacing in [
        (rf"-{{2,}}|[ —/\\\n{WIDE_STOPS}·་]|(?={UNSPACED})\X", TIGHT),
        (r"[.,;:!?…%‰°।॥؟،؛۔]+|(?i:n't|'s|'m|'d|'ll|'re|'ve)", bits.TIGHT_LEFT),
        (r"[¿¡#$£¥₹]", bits.TIGHT_RIGHT),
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
        ("()[]{}（）《》【】", bits.BRACKET),
        ("_", bits.EMPHASIS),
        (MARKS.difference("()[]{}（）《》【】_"), bits.QUOTE),
        (CLOSER_OF, bits.OPENER),
        ("\"'_", bits.STRAIGHT),
        ("»”", bits.REVERSIBLE),
        ("'’", bits.APOSTROPHE),
        ([*".!?…", "..."], bits.SENTENCE_END),
        (DASHES.union(",;:"), bits.PAUSE),
        (":", bits.COLON),
        (DASHES, bits.DASH),
        (".,;:!?)]}", bits.NEVER_QUOTED_FIRST),
        (_REPORTING_VERBS.split(), bits.REPORTING_VERB),
        (_PRONOUNS.split(), bits.PRONOUN),
    ]:
        for token in tokens:
            roles[token] = roles.get(token, 0) | trait
    for mark in MARKS:
        roles[mark] |= numbered(mark, CLOSER_OF.get(mark, ""), OPENER_OF.get(mark, ""))
    return roles


def numbered(mark: str, closer: str, opener: str) -> int:
    """The traits that say which mark this is, and which would close it or open it."""
    return (
        PAIRED.index(mark) << bits.OWN_NUMBER
        | PAIRED.index(closer) << bits.CLOSER_NUMBER
        | PAIRED.index(opener) << bits.OPENER_NUMBER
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
                inner = bits.HUGS_IF_OPENING if symbol == "«" else bits.HUGS_IF_CLOSING
                self._learned[symbol] = _custom(symbol) & ~inner if is_roomy else _custom(symbol)
                continue
            bonds = joins_emoji and _is_emoji(symbol)
            before = bits.TIGHT_LEFT if left > 0 else _EMOJI_LEFT if bonds else 0
            after = bits.TIGHT_RIGHT if right > 0 else _EMOJI_RIGHT if bonds else 0
            self._learned[symbol] = before | after

    def form(self, token: str) -> tuple[str, int]:
        traits = _ROLES.get(token, 0)
        if token[:1].isupper():
            traits |= bits.CAPITALISED
        if token[-2:].lower().endswith(("s", "in")):
            traits |= bits.TAKES_APOSTROPHE
        if token.isalnum() and token.isascii():
            return token, traits | bits.WORD
        if any(map(str.isalnum, token)):
            traits |= bits.WORD
        return token, traits | (self._learned[token] if token in self._learned else _custom(token))

    def finished(self, texts: list[str]) -> list[str]:
        if self._parts_ideographs:
            return [IDEOGRAPH_EDGE.sub(" ", text) for text in texts]
        return texts


def _custom(token: str) -> int:
    if token in MARKS:
        return TIGHT if token in WIDE_MARKS else bits.HUGS_IF_OPENING | bits.HUGS_IF_CLOSING
    return next((spacing for matches, spacing in _CUSTOMS if matches(token)), 0)


class TreebankStyle(ProseStyle):
    """The Treebank rules respell quotes and cut some words in two, which this undoes."""

    _HALVES = ("can", "not"), ("gon wan", "na"), ("got", "ta"), ("gim lem", "me"), ("'t", "is was")

    def form(self, token: str) -> tuple[str, int]:
        _, traits = super().form(token)
        for bond, (firsts, seconds) in enumerate(self._HALVES, 2):  # bond 1 is that of emoji
            if token.lower() in firsts.split():
                traits |= bond << bits.RIGHT_BOND
            elif token in seconds.split():
                traits |= bond << bits.LEFT_BOND
        return '"' if token in ("``", "''") else token, traits
