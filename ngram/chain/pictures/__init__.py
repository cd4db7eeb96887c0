"""Pictures, with the `plot` extra. `diagram` draws the state diagram, and `picture` the charts."""

from ngram.errors import optional_module

optional_module("matplotlib", "plot")  # so that a missing extra is named
