"""What an ensemble holds beside its word model: counts of word pairs, and class models."""

from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int32s, Int64s
from ngram.runtime.jit import lean_kernel
from ngram.store.tables import Tables
from ngram.store.trie import check_array, require

# The term of a token that is in no pair. It is the column of <unk>.
NO_TERM = 0
# No count or total can be more, in a corpus that fits in memory.
_LARGEST = 1e15


class Cooccurrences(NamedTuple):
    """How often two words shared a sentence: the lower triangle of a symmetric CSR matrix.

    Words that differ only in letter case or punctuation are one *term*, whose number is the column
    of the commonest of them.
    """

    terms: Int32s
    """Each word's term."""
    shares: Float32s
    """Each term's share of all the pairs, those that were too rare to keep included."""
    total: Float32s
    """The sum of all the pairs' counts, in both triangles, as its one item."""
    starts: Int64s
    """Row t is the items starts[t]:starts[t + 1] of the next two arrays."""
    partners: Int32s
    """Terms below t, in rising order."""
    counts: Float32s
    """How many sentences had both terms. A long sentence counts for less than 1."""

    def terms_of(self, columns: Int32s) -> Int32s:
        """Any column outside the vocabulary has NO_TERM."""
        is_known = (columns >= 0) & (columns < len(self.terms))
        return self.terms[np.where(is_known, columns, NO_TERM)]

    def seen(self, first: Int32s, second: Int32s) -> Float64s:
        """The count of each pair of terms, or 0 if it was not kept."""
        found = np.zeros(len(first))
        _look_up(self, first, second, found)
        return found

    def expected(self, first: Int32s, second: Int32s) -> Float64s:
        """What `seen` would average if words fell into sentences independently."""
        return self.shares[first].astype(np.float64) * self.shares[second] * self.total.item()

    def check(self, width: int) -> None:
        """Raise Damaged unless the arrays, which came from a file, are safe to query."""
        check_array(self.terms, width, "i4")
        check_array(self.shares, width, "f4")
        check_array(self.total, 1, "f4")
        check_array(self.starts, width + 1, "i8")
        check_array(self.partners, self.starts[-1], "i4")
        check_array(self.counts, self.starts[-1], "f4")
        require(self.terms[NO_TERM] == NO_TERM)
        require(self.terms.min() >= 0 and self.terms.max() < width)
        require(self.starts[0] == 0 and (self.starts[:-1] <= self.starts[1:]).all())
        for values, most in (self.shares, 1), (self.total, _LARGEST), (self.counts, _LARGEST):
            require(values.min(initial=0) >= 0 and values.max(initial=0) <= most)


@lean_kernel
def _look_up(pairs: Cooccurrences, first: Int32s, second: Int32s, found: Float64s) -> None:
    for i in range(len(found)):
        row, partner = max(first[i], second[i]), min(first[i], second[i])
        start, stop = pairs.starts[row], pairs.starts[row + 1]
        place = start + np.searchsorted(pairs.partners[start:stop], partner)
        if place < stop and pairs.partners[place] == partner:
            found[i] = pairs.counts[place]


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
