"""Learning how a corpus spaces its dashes and symbols: "so—then" or "so — then", "€5" or "5 €"."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import regex

from ngram.text.pieces import END, number_pieces
from ngram.text.tokenizer import Spacing, Text, Tokenizer

_SYMBOL = regex.compile(
    r"[[\p{S}\p{Pd}/\\#%&*@·§‰]--[`\p{Emoji_Presentation}\p{Regional_Indicator}]]+", regex.VERSION1
)

Votes = Counter[tuple[str, str]]
"""For a symbol's "left" or "right": how many more times it had no space there than had one."""


def count_votes(sentences: Iterable[Text], tokenizer: Tokenizer) -> Votes:
    votes: Votes = Counter()
    if tokenizer.name != "words":
        return votes
    numbers, pieces = number_pieces([text for text in sentences if isinstance(text, str)])
    frequencies = np.bincount(numbers - END)[1:].tolist()
    for piece, frequency in zip(pieces, frequencies, strict=True):
        if piece.isalnum() or not _SYMBOL.search(piece):
            continue
        for tokens in map(tokenizer.tokens, piece.split()):  # at non-breaking spaces too
            for i, token in enumerate(tokens):
                if _SYMBOL.fullmatch(token):
                    votes[token, "left"] += frequency if i else -frequency
                    # Punctuation that follows would touch it anyway, and so says nothing.
                    touches = -1 if i + 1 == len(tokens) else tokens[i + 1][0].isalnum()
                    votes[token, "right"] += frequency * touches
    return votes


def tally_spacing(votes: Votes) -> Spacing:
    symbols = sorted({symbol for symbol, _ in votes})
    return tuple((symbol, votes[symbol, "left"], votes[symbol, "right"]) for symbol in symbols)
