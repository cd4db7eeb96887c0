"""The tokenizer of a model that is made from several others."""

from collections.abc import Sequence
from dataclasses import replace

from ngram.errors import NgramError, option
from ngram.tokens.spacing import add_variants, add_votes
from ngram.tokens.tokenizer import Tokenizer
from ngram.tokens.vocabulary import MARKERS

_OPTIONS = "name", "lowercase", "punctuation", "newlines", "definition"


def join_tokenizers(
    parts: Sequence[tuple[Tokenizer, Sequence[str]]], verb: str
) -> tuple[Tokenizer, list[list[str]]]:
    """Given each model's tokenizer and words, return the joint one and the words as it has them.

    A bare symbol stands for its commonest variant, which may be another in the joined text.
    """
    tokenizers = [tokenizer for tokenizer, _ in parts]
    for name in _OPTIONS:
        values = list(dict.fromkeys(getattr(tokenizer, name) for tokenizer in tokenizers))
        if len(values) > 1:
            setting = "tokenizer" if name == "name" else name
            raise NgramError(
                f"cannot {verb} models that split text differently ({option(setting)} is "
                f"{values[0]!r:.30} in one and {values[1]!r:.30} in another); "
                "train or load them with the same options"
            )
    if (token := newer_token(parts)) is not None:
        raise NgramError(
            f"cannot {verb} these models, as one was saved by an earlier ngram, whose rules "
            f"have no such token as {token!r:.40}; train that one again, update it with "
            "the other's text, or use mix"
        )
    revision = min(tokenizer.revision for tokenizer in tokenizers)
    oldest = [tokenizer for tokenizer in tokenizers if tokenizer.revision == revision]
    joint = replace(
        oldest[0],
        spacing=add_votes(tokenizer.spacing for tokenizer in oldest),
        variants=add_variants(tokenizer.variants or () for tokenizer in oldest),
    )
    respelled = []
    for tokenizer, words in parts:
        if tokenizer.revision == revision:
            respelled.append(joint.kind.resolved(tokenizer.kind.exact(list(words))))
        else:
            respelled.append(list(words))
    return joint, respelled


def repeated(tokenizer: Tokenizer, times: int) -> Tokenizer:
    """What the tokenizer would have learned from its text, repeated that many times."""
    spacing = tuple((name, one * times, other * times) for name, one, other in tokenizer.spacing)
    variants = tuple((variant, count * times) for variant, count in tokenizer.variants or ())
    return replace(tokenizer, spacing=spacing, variants=variants)


def newer_token(parts: Sequence[tuple[Tokenizer, Sequence[str]]]) -> str | None:
    """A token of one of the models that the rules of the oldest could not have made."""
    oldest = min((tokenizer for tokenizer, _ in parts), key=lambda each: each.revision)
    for tokenizer, words in parts:
        if tokenizer.name == oldest.name and type(tokenizer.kind) is not type(oldest.kind):
            for word in words[len(MARKERS) :]:
                if not word.isalnum() and not word.isspace() and oldest.tokens(word) != [word]:
                    return word
    return None
