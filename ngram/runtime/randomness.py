"""Seeds and random numbers, for sampling from language models and chains.

In a kernel, each walk has its own SplitMix64 stream, seeded by its number. So what a walk draws
does not depend on the walks that run beside it.
"""

import os
import random

import numpy as np

from ngram.errors import whole_number
from ngram.runtime.arrays import Float64s, Int32s, Int64s
from ngram.runtime.jit import inlined, lean_kernel

Seed = int | np.random.Generator | None

# SplitMix64's constants (Steele, Lea and Flood, 2014), as signed integers.
_GAMMA, _FIRST, _SECOND = (
    constant - (1 << 64)
    for constant in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_UNSEEDED = random.Random()
if hasattr(os, "register_at_fork"):  # or else every forked worker would draw the same
    os.register_at_fork(after_in_child=_UNSEEDED.seed)


def generator(seed: Seed) -> np.random.Generator:
    """Check a user's `seed`. A generator is used as it is."""
    if seed is not None and not isinstance(seed, np.random.Generator):
        seed = whole_number("seed", seed, 0)
    return np.random.default_rng(seed)


class Randomness:
    """A call's seed. Without one, a generator is made only if needed, since that is slow."""

    def __init__(self, seed: Seed) -> None:
        self._generator = None if seed is None else generator(seed)

    @property
    def generator(self) -> np.random.Generator:
        self._generator = self._generator or generator(None)
        return self._generator

    def key(self) -> int:
        """63 random bits."""
        if self._generator is None:
            return _UNSEEDED.getrandbits(63)
        return int(self._generator.integers(1 << 63))


@lean_kernel
def accumulate_rows(starts: Int32s | Int64s, probs: Float64s) -> None:
    """Replace each row's probabilities by their running sum, in which a draw can be looked up."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row] + 1, starts[row + 1]):
            probs[entry] += probs[entry - 1]


@inlined
def stream_of(key: int, walk: int) -> int:
    return _mix(key + walk * _GAMMA)


@inlined
def uniform(streams: Int64s, i: int) -> float:
    """Advance stream i, and return a number in [0, 1)."""
    streams[i] += _GAMMA
    return _shift(_mix(streams[i]), 11) / (1 << 53)


@inlined
def _mix(bits: int) -> int:
    bits = (bits ^ _shift(bits, 30)) * _FIRST
    bits = (bits ^ _shift(bits, 27)) * _SECOND
    return bits ^ _shift(bits, 31)


@inlined
def _shift(bits: int, places: int) -> int:
    return (bits >> places) & ((1 << (64 - places)) - 1)
