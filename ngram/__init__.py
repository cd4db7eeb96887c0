"""N-gram language models and Markov chains on sparse matrices."""

from importlib import import_module
from typing import TYPE_CHECKING

from ngram.errors import NgramError

if TYPE_CHECKING:
    from ngram.examples import example

__all__ = ["NgramError", "example"]

# Imported on first use: NumPy and Numba take longer to load than `ngram --help` may.
_HOMES = {
    "example": "ngram.examples",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ngram' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
