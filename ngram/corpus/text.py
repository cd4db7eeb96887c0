"""What a user may give as a sentence."""

from collections.abc import Iterable
from numbers import Real

from ngram.errors import NgramError

# A compact model holds a count in 48 bits. Sums of floats are exact further than that.
MAX_COUNT = (1 << 48) - 1

# The missing values of pandas and NumPy, by name, so that neither has to be imported.
_NULL_TYPES = ("NAType", "NaTType", "MaskedConstant")

Text = str | Iterable[str]
"""A sentence as typed, or its tokens."""


class Words(list[str]):
    """A sentence of a corpus that comes in words. Tokenizers of smaller units cut them further."""


class CountedBlock(list[Text]):
    """Sentences, each of which counts as often as `counts` says."""

    def __init__(self, sentences: Iterable[Text], counts: Iterable[int]) -> None:
        super().__init__(sentences)
        self.counts = list(counts)


def check_total(tokens: float) -> None:
    if tokens > MAX_COUNT:
        raise NgramError(
            f"that is too many to count: {tokens:.3g} tokens, where a model holds "
            f"{MAX_COUNT:.3g}; divide the counts or weights by a common number"
        )


class _Missing(str):
    __slots__ = ()


MISSING: str = _Missing()
"""Stands for a missing text. It has no tokens, so training skips it, and it scores NaN."""


def is_missing(value: object) -> bool:
    """Whether it is None, NaN, a masked entry, or the null of pandas or Arrow."""
    if isinstance(value, list | tuple):
        return False
    if isinstance(value, Real):
        return bool(value != value)
    kind = type(value)
    if kind.__module__.startswith("pyarrow"):
        return getattr(value, "is_valid", True) is False
    return value is None or value is MISSING or kind.__name__ in _NULL_TYPES


def is_reader(corpus: object) -> bool:
    """Whether it is one of NLTK's corpora. This does not import NLTK."""
    kinds = (kind.__name__ for kind in type(corpus).__mro__ if kind.__module__.startswith("nltk."))
    return not {"CorpusReader", "LazyCorpusLoader"}.isdisjoint(kinds)
