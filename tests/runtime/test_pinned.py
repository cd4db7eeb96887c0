import copy
from typing import NamedTuple

import numpy as np

from ngram.runtime.jit import brief_kernel
from ngram.runtime.pinned import DirectCall, Pinned, unpin


class Parts(NamedTuple):
    grid: np.ndarray
    scale: float
    is_on: bool


@brief_kernel
def _read(pinned, row):
    parts, offset, written = unpin(pinned)
    written[0] = row
    return parts.grid[row, 2] * parts.scale + offset + parts.is_on, len(parts.grid[row])


def pinned(dtype):
    return Pinned((Parts(np.arange(12, dtype=dtype).reshape(3, 4), -0.5, True), 7, np.zeros(1)))


def test_a_kernel_gets_the_value_back_whatever_its_types():
    for dtype in np.int32, np.int64, np.float32:
        value = pinned(dtype)
        direct = DirectCall(_read, value)
        assert _read(value, 1) == direct.call(1) == (5, 4)
        assert direct.call(2) == (3, 4)
        assert value.value[2].tolist() == [2]


def test_a_copy_points_at_its_own_arrays():
    first = pinned(np.int32)
    second = copy.deepcopy(first)
    _read(second, 2)
    assert (first.value[2][0], second.value[2][0]) == (0, 2)
