"""Names for the array types that pass between the stages, and two helpers for arrays."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Integers = NDArray[np.signedinteger[Any]]
"""Entries or counts: 32-bit, or 64-bit in a model too large for that."""
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]

# Up to here entries and counts are 32-bit, as they always are when counting in memory.
MAX_SIZE = np.iinfo(np.int32).max - 1

_Array = TypeVar("_Array", bound=NDArray[Any])


def frozen(array: _Array) -> _Array:
    """Make `array` read-only, like one mapped from a file, so that kernels compile only once."""
    array.flags.writeable = False
    return array


def spans(starts: Integers, lengths: Integers) -> Int64s:
    """The ranges of these lengths from these starts, end to end."""
    places: Int64s = (starts - lengths.cumsum(dtype=np.int64) + lengths).repeat(lengths)
    places += np.arange(len(places))
    return places
