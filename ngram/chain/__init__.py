"""Markov chains over any states. Nothing here knows about words.

In go matrices, edges or `sequences` (`formats`, then `building` or `fitting`), which become
`transitions`. `Chain` answers questions about them, with the linear algebra in `solve`.
Out come `results`, `pictures` and files.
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
