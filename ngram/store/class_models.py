"""What an ensemble holds beside its word model."""

from typing import NamedTuple

from ngram.runtime.arrays import Float32s, Int32s
from ngram.store.cooccurrences import Cooccurrences
from ngram.store.tables import Tables


class ClassModel(NamedTuple):
    """P(w | h) = P(class of w | classes of h) P(w | its class)."""

    classes: Int32s
    """Each word's class. <s> and </s> each have a class to themselves, numbered as they are."""
    shares: Float32s
    """P(w | its class)."""
    tables: Tables
    """An n-gram model whose words are the classes."""

    @property
    def size(self) -> int:
        return self.tables.trie.width


class Ensemble(NamedTuple):
    members: tuple[ClassModel, ...]
    gate: Float32s
    """What turns the features of a context into the weights of the mixture."""
    cooccurrences: Cooccurrences | None = None
    """Read by `fill` alone. Absent without members, in a character model, or in format 2."""

    @property
    def classes(self) -> list[int]:
        """How many classes each member has."""
        return [member.size for member in self.members]

    @property
    def ngrams(self) -> int:
        return sum(len(member.tables.logprobs) - 1 for member in self.members)
