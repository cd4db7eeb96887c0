"""The tables of a compact model, and the named arrays that its file holds."""

from typing import NamedTuple

import numpy as np

from ngram.runtime.arrays import Int64s
from ngram.store.damage import Arrays, check_array, require
from ngram.store.packed.integers import PackedIntegers
from ngram.store.packed.quantised import Quantised
from ngram.store.packed.trie import PackedTrie
from ngram.store.tables import AnyTables


class _Fields(NamedTuple):
    trie: PackedTrie
    logprobs: Quantised
    backoffs: Quantised


class PackedTables(_Fields, AnyTables):
    __slots__ = ()

    @classmethod
    def from_arrays(cls, arrays: Arrays, levels: Int64s) -> "PackedTables":
        """Raises Damaged unless they are safe to query. `levels` has been checked."""

        def quantised(name: str, size: int) -> Quantised:
            codebook = arrays[f"{name}.codebook"]
            check_array(codebook, len(codebook), "f4")
            require(codebook.max() < np.inf)  # which a NaN fails too
            return Quantised(PackedIntegers.of(arrays[f"{name}.codes"], size), codebook)

        trie = PackedTrie.of(levels, arrays["ranked"] != 0, arrays["keys"], arrays["starts"])
        return cls(trie, quantised("logprobs", trie.size), quantised("backoffs", trie.row_count))

    def to_arrays(self) -> Arrays:
        return {
            "levels": self.trie.levels,
            "ranked": self.trie.is_ranked.view(np.uint8),
            "keys": self.trie.keys.data,
            "starts": self.trie.first.stored.data,
            "logprobs.codes": self.logprobs.codes.data,
            "logprobs.codebook": self.logprobs.codebook,
            "backoffs.codes": self.backoffs.codes.data,
            "backoffs.codebook": self.backoffs.codebook,
        }

    def up_to(self, k: int) -> "PackedTables":
        trie = self.trie.up_to(k)
        return PackedTables(
            trie, self.logprobs.up_to(trie.size), self.backoffs.up_to(trie.row_count)
        )

    def ceiling(self) -> float:
        # Most models have nothing above 0, and then no code need be read.
        if max(self.logprobs.codebook.max(), self.backoffs.codebook.max()) <= 0:
            return 0.0
        return super().ceiling()
