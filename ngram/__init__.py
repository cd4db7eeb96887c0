"""N-gram language models and Markov chains on sparse matrices."""

from importlib import import_module
from typing import TYPE_CHECKING

from ngram.errors import NgramError

if TYPE_CHECKING:
    from ngram.adaptive import AdaptiveModel
    from ngram.chain import Chain
    from ngram.combine import merge, mix
    from ngram.comparison import compare
    from ngram.examples import example
    from ngram.model import Model, load
    from ngram.query.completion import Completion
    from ngram.query.evaluation import Evaluation
    from ngram.text.corpus import Corpus, read
    from ngram.training import train

__all__ = [
    "AdaptiveModel",
    "Chain",
    "Completion",
    "Corpus",
    "Evaluation",
    "Model",
    "NgramError",
    "compare",
    "example",
    "load",
    "merge",
    "mix",
    "read",
    "train",
]

# Imported on first use: NumPy and Numba take longer to load than `ngram --help` may.
_HOMES = {
    "AdaptiveModel": "ngram.adaptive",
    "Chain": "ngram.chain",
    "Completion": "ngram.query.completion",
    "Corpus": "ngram.text.corpus",
    "Evaluation": "ngram.query.evaluation",
    "Model": "ngram.model",
    "compare": "ngram.comparison",
    "example": "ngram.examples",
    "load": "ngram.model",
    "merge": "ngram.combine",
    "mix": "ngram.combine",
    "read": "ngram.text.corpus",
    "train": "ngram.training",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ngram' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
