"""Random numbers for walks.

Each walk has its own SplitMix64 stream, seeded by its number, so what it draws does not depend on
the walks that run beside it.
"""

from ngram.runtime.arrays import Int64s
from ngram.runtime.jit import inlined

# SplitMix64's constants (Steele, Lea and Flood, 2014), as signed integers.
_GAMMA, _FIRST, _SECOND = (
    constant - (1 << 64)
    for constant in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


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
