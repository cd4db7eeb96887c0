"""N-gram language models and Markov chains on sparse matrices."""

from importlib import import_module
from typing import TYPE_CHECKING

from ngram.errors import NgramError
from ngram.runtime import source as _source  # noqa: F401  Notes the files before any more are read.

if TYPE_CHECKING:
    from ngram.api.classifying import classify
    from ngram.api.training import compare, from_counts, merge, mix, train
    from ngram.chain import Chain
    from ngram.corpus.reading import Corpus, read
    from ngram.evaluation import Evaluation
    from ngram.examples import example
    from ngram.generation.prompt import Completion
    from ngram.model import AdaptiveModel, Model, load

__all__ = [
    "AdaptiveModel",
    "Chain",
    "Completion",
    "Corpus",
    "Evaluation",
    "Model",
    "NgramError",
    "classify",
    "compare",
    "example",
    "from_counts",
    "load",
    "merge",
    "mix",
    "read",
    "train",
]

# Imported on first use: NumPy and Numba take longer to load than `ngram --help` may.
_HOMES = {
    "AdaptiveModel": "ngram.model",
    "Chain": "ngram.chain",
    "Completion": "ngram.generation.prompt",
    "Corpus": "ngram.corpus.reading",
    "Evaluation": "ngram.evaluation",
    "Model": "ngram.model",
    "classify": "ngram.api.classifying",
    "compare": "ngram.api.training",
    "example": "ngram.examples",
    "from_counts": "ngram.api.training",
    "load": "ngram.model",
    "merge": "ngram.api.training",
    "mix": "ngram.api.training",
    "read": "ngram.corpus.reading",
    "train": "ngram.api.training",
}


def __getattr__(name: str) -> object:
    if name in ("chain", "kenlm", "textbook"):
        return import_module(f"ngram.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ngram' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
