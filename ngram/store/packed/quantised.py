"""Real numbers, each kept as the code of the nearest value in a short codebook."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from ngram.runtime.arrays import Float32s, Float64s, Int64s
from ngram.runtime.jit import at, inlined
from ngram.runtime.variants import variant_of
from ngram.store.columns import item, length_of, prefetch_item
from ngram.store.packed.integers import PackedIntegers, integer_at, items_of, prefetch_integer

_LLOYD_ROUNDS = 20


class _Fields(NamedTuple):
    codes: PackedIntegers
    codebook: Float32s


class Quantised(_Fields):
    __slots__ = ()

    @property
    def size(self) -> int:
        return self.codes.size

    def __getitem__(self, index: Any) -> Any:
        return items_of(self, index, np.float32)

    def up_to(self, size: int) -> "Quantised":
        return Quantised(self.codes._replace(size=size), self.codebook)


@variant_of(item, Quantised)
@inlined
def _item(column: Quantised, index: int) -> Any:
    # With the bound, no code in a file needs checking.
    return column.codebook[at(min(integer_at(column.codes, index), len(column.codebook) - 1))]


@variant_of(length_of, Quantised)
@inlined
def _length_of(column: Quantised) -> int:
    return column.codes.size


@variant_of(prefetch_item, Quantised)
@inlined
def _prefetch_item(column: Quantised, index: int) -> None:
    prefetch_integer(column.codes, index)


def k_means(values: Float64s, weights: Float64s, most: int) -> tuple[Int64s, Float64s]:
    """Group rising values so that the weighted squared error is low: k-means in one dimension.

    Return each value's group, and the groups' means. No group has values of different signs, and
    0 and minus infinity stay exact, even if that takes more than `most` groups.
    """
    if len(values) <= most:
        return np.arange(len(values)), values
    signs = np.where(np.isneginf(values), -2, np.sign(values))
    fixed = np.flatnonzero(np.diff(signs, prepend=np.nan))
    starts = _split(values, weights, fixed, most)
    for _ in range(_LLOYD_ROUNDS):
        means = _means(values, weights, starts)
        nearest = values.searchsorted((means[:-1] + means[1:]) / 2)
        starts = np.union1d(fixed, nearest[~np.isin(starts[1:], fixed)])
    groups = starts.searchsorted(np.arange(len(values)), side="right") - 1
    return groups, _means(values, weights, starts)


def _means(values: Float64s, weights: Float64s, starts: Int64s) -> Float64s:
    means: Float64s = np.add.reduceat(values * weights, starts) / np.add.reduceat(weights, starts)
    return means


def _split(values: Float64s, weights: Float64s, starts: Int64s, most: int) -> Int64s:
    """Cut the group with the greatest error at its mean, until there are `most` groups."""

    def group(start: int, stop: int) -> tuple[float, int, int, int]:
        if stop - start == 1:
            return 0.0, start, start, stop
        own, own_weights = values[start:stop], weights[start:stop]
        mean = (own * own_weights).sum() / own_weights.sum()
        middle = min(max(start + int(own.searchsorted(mean)), start + 1), stop - 1)
        return -((own - mean) ** 2 * own_weights).sum(), start, middle, stop

    groups = sorted(map(group, starts.tolist(), [*starts[1:].tolist(), len(values)]))
    while len(groups) < most and groups[0][0]:
        _, start, middle, stop = heapq.heappop(groups)
        heapq.heappush(groups, group(start, middle))
        heapq.heappush(groups, group(middle, stop))
    return np.sort([start for _, start, _, _ in groups])
