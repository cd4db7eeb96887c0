"""A chain in, a `Picture` out: a diagram, a heat map or a timeline. They need the `plot` extra."""

from importlib.util import find_spec

from ngram.errors import NgramError

if find_spec("matplotlib") is None:
    raise NgramError(
        'pictures need the plot extra: run pip install ".[plot]" in the project\'s folder'
    )

from ngram.chain.pictures.diagram import diagram
from ngram.chain.pictures.heatmap import heatmap
from ngram.chain.pictures.picture import Picture

__all__ = ["Picture", "diagram", "heatmap"]
