"""Keeping the best of a stream of records, in memory that does not grow with it.

The records wait in a scratch file while the cut is found, and so come out in their own order.
"""

import math
from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ngram.io.spool import Spool
from ngram.runtime.arrays import Flags, Float64s

_Part = TypeVar("_Part")
_Ranks = NDArray[np.uint64]
# The cut is found this many bits at a time, in a pass over the ranks for each.
_DIGIT = 16


def best_of(
    parts: Iterable[tuple[_Part, Flags, Float64s]], wanted: int | None, share: float | None
) -> Iterator[tuple[_Part, Flags]]:
    """Of the flagged records, leave flags on the `wanted` of most merit, or else on a `share`.

    Of records that tie, the earlier are kept.
    """
    with Spool[tuple[_Part, Flags]]() as waiting, Spool[_Ranks]() as all_ranks:
        candidates = 0
        for part, is_candidate, merits in parts:
            waiting.add((part, is_candidate))
            all_ranks.add(_ranks(merits[is_candidate]))
            candidates += int(is_candidate.sum())
        if wanted is None:
            wanted = math.ceil(round(candidates * (share or 0), 6))
        cut, ties = _cut(all_ranks, min(wanted, candidates))
        for (part, is_candidate), ranks in zip(waiting, all_ranks, strict=True):
            is_kept, tied = ranks < cut, np.flatnonzero(ranks == cut)[:ties]
            is_kept[tied], ties = True, ties - len(tied)
            is_candidate[np.flatnonzero(is_candidate)] = is_kept
            yield part, is_candidate


def _ranks(merits: Float64s) -> _Ranks:
    """Whole numbers that fall as the merits rise. The bits of a negative float already do."""
    bits = (merits + 0.0).view(np.uint64)  # adding 0 takes the sign from -0
    return np.where(merits < 0, bits, bits ^ np.uint64(2**63 - 1))


def _cut(all_ranks: Iterable[_Ranks], wanted: int) -> tuple[np.uint64, int]:
    """The wanted records are those below the cut, and so many of those that are on it."""
    cut = 0
    for shift in range(64 - _DIGIT, -1, -_DIGIT):
        tally = np.zeros(1 << _DIGIT, np.int64)
        for ranks in all_ranks:
            digits = (ranks ^ np.uint64(cut)) >> np.uint64(shift)
            np.add.at(tally, digits[digits < len(tally)].astype(np.int64), 1)
        digit = int(tally.cumsum().searchsorted(wanted))
        cut, wanted = cut | digit << shift, wanted - int(tally[:digit].sum())
    return np.uint64(cut), wanted
