"""Markov chains over any states."""

from ngram.chain.chain import Chain
from ngram.chain.formats.sequences import read_sequences
from ngram.chain.states import StateValues

__all__ = ["Chain", "StateValues", "read_sequences"]
