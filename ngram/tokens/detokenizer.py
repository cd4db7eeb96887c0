"""Writing one sentence's tokens back as a person would type them."""

from collections.abc import Sequence

from ngram.tokens.kinds import Written
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.writing.writer import COMPLETE, DROP


def detokenize(
    tokenizer: Tokenizer,
    tokens: Sequence[str],
    given: int = 0,
    typed: str | None = None,
    balance: bool = False,
) -> str:
    """Return the text of `tokens`. A stray mark is dropped, or with `balance` given a partner.

    The first `given` are the user's, and none of them is dropped. `typed` is how the user wrote
    them, if not as tokens.

    >>> tokens = 'Is it ? " said Filby .'.split()
    >>> print(detokenize(Tokenizer(), tokens), detokenize(Tokenizer(), tokens, balance=True))
    Is it? said Filby. "Is it?" said Filby.
    """
    return tokenizer.kind.write(tokens, given, typed, COMPLETE if balance else DROP).text


def balanced(
    tokenizer: Tokenizer, tokens: Sequence[str], given: int = 0, typed: str | None = None
) -> Written:
    """The text that `detokenize` gives with `balance`, and what it took to balance it."""
    return tokenizer.kind.write(tokens, given, typed, COMPLETE)


def may_drop(tokenizer: Tokenizer, token: str) -> bool:
    """Whether the token is one that is left out, as it stands, where it would be a stray."""
    return tokenizer.kind.may_drop(token)
