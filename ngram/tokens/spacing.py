"""Learning how a corpus spaces its symbols: "so—then" or "so — then", "Oui !" or "Oui!"."""

from collections import Counter
from collections.abc import Callable, Mapping

import regex

from ngram.tokens.words import EMOJI, IDEOGRAPH, UNSPACED

Spacing = tuple[tuple[str, int, int], ...]
"""Symbols, each with the votes for leaving out the space on its left and on its right."""

# Votes on whether ideographs touch Latin letters and digits, and emoji each other, go by these
# names, which no token has.
IDEOGRAPHS, EMOJIS = "<ideographs>", "<emoji>"

_SYMBOL = rf"[[\p{{S}}\p{{Pd}}\p{{Po}}«»]--[`.,'\"…\u3000-\u30ff\uff00-\uffef{UNSPACED}]]"
_has_symbol = regex.compile(_SYMBOL, regex.VERSION1).search
_is_symbol = regex.compile(rf"{_SYMBOL}+", regex.VERSION1).fullmatch
_is_emoji = regex.compile(EMOJI).match
_has_ideograph = regex.compile(IDEOGRAPH, regex.VERSION1).search
IDEOGRAPH_EDGE = regex.compile(
    rf"(?<={IDEOGRAPH})(?=[A-Za-z0-9])|(?<=[A-Za-z0-9])(?={IDEOGRAPH})", regex.VERSION1
)
# A piece does not show what stood beyond its spaces, so one case of touching outweighs many.
_TOUCH = 20
# A longer run of characters without a space is not worth tokenising a second time.
_LONGEST = 500

Votes = Counter[tuple[str, str]]
"""For a symbol's "left" or "right": how many more times it had no space there than had one."""


def count_votes(shapes: Mapping[str, int], split: Callable[[str], list[str]]) -> Votes:
    """From how often each shape came. Those of several texts add up to those of the whole."""
    votes: Votes = Counter()
    parts = ((part, n) for shape, n in shapes.items() for part in shape.split())  # at NBSP too
    for piece, frequency in parts:
        if piece[-1:] == ".":  # tokenised text is known by its full stops
            votes[".", "left"] += frequency if len(piece) > 1 else -frequency
        if not piece.isascii() and _has_ideograph(piece):
            touches = bool(IDEOGRAPH_EDGE.search(piece))
            votes[IDEOGRAPHS, "left"] += frequency * (_TOUCH if touches else -1)
        if len(piece) <= _LONGEST and _has_symbol(piece):
            _vote(split(piece), frequency, votes)
    return votes


def _vote(tokens: list[str], frequency: int, votes: Votes) -> None:
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token.isalnum():
            continue
        is_emoji = _is_emoji(token)
        if is_emoji or _is_symbol(token):
            follows_emoji = is_emoji and _is_emoji(before)
            if is_emoji:
                votes[EMOJIS, "left"] += frequency * (_TOUCH if follows_emoji else -1)
            if not follows_emoji:
                votes[token, "left"] += frequency if before else -frequency
            # Punctuation that follows would touch it anyway, and so says nothing.
            votes[token, "right"] += frequency * (after[0].isalnum() if after else -1)


def tally_spacing(votes: Votes) -> Spacing:
    symbols = sorted({symbol for symbol, _ in votes})
    return tuple((symbol, votes[symbol, "left"], votes[symbol, "right"]) for symbol in symbols)
