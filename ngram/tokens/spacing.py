"""What a model learns of how its text was typed: "so—then" or "so — then", "Oui !" or "Oui!".

Training counts every variant of every symbol. The commonest then goes by the bare symbol, so a text
that is regular, by whatever custom, has ordinary tokens. The others stay tokens of their own.
"""

from collections import Counter
from collections.abc import Callable, Iterable

import regex

from ngram.tokens.words import (
    EITHER,
    IDEOGRAPH,
    SPACED,
    TOUCHING,
    bare,
    is_variant,
    straightened,
)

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
