"""A chain in, a `Picture` out: a diagram, a heat map or a timeline. They need the `plot` extra."""

from ngram.errors import optional_module

# Before the imports below, so that a missing extra is named.
optional_module("matplotlib", "plot")

from ngram.chain.pictures.diagram import diagram  # noqa: E402
from ngram.chain.pictures.heatmap import heatmap  # noqa: E402
from ngram.chain.pictures.picture import Picture  # noqa: E402

__all__ = ["Picture", "diagram", "heatmap"]
