"""A chain in, a `Picture` out: a `diagram` or a chart. They need the `plot` extra."""

from ngram.errors import optional_module

optional_module("matplotlib", "plot")  # so that a missing extra is named
