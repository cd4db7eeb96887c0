"""Markov chains over any states. Nothing here knows about words.

`formats` reads files. `building` makes `transitions` from a matrix or edges, and `fitting` from
sequences. `Chain` answers questions about them through `evolution` (some steps ahead), `longrun`
(with the linear algebra in `solve`), `uncertainty` and `hypotheses`. The answers are `results` and
`pictures`. `attribution` credits conversions to marketing channels.
"""

from ngram.chain.attribution import Attribution, Credit, attribute
from ngram.chain.chain import Chain
from ngram.chain.formats.sequences import read_groups, read_sequences
from ngram.chain.results import StateValues, Table

__all__ = [
    "Attribution",
    "Chain",
    "Credit",
    "StateValues",
    "Table",
    "attribute",
    "read_groups",
    "read_sequences",
]
