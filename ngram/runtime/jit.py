"""What kernels are written with: the decorators that compile them, casts and intrinsics."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ngram.runtime.dispatch import Kernel
from ngram.runtime.intrinsics import bit_length as bit_length
from ngram.runtime.intrinsics import count_bits as count_bits
from ngram.runtime.intrinsics import eight_bytes as eight_bytes
from ngram.runtime.intrinsics import prefetch as prefetch
from ngram.runtime.intrinsics import put_eight_bytes as put_eight_bytes
from ngram.runtime.intrinsics import put_row as put_row
from ngram.runtime.intrinsics import stack_array as stack_array

_Function = TypeVar("_Function", bound=Callable[..., Any])

# How many loop iterations it takes for a prefetch to arrive.
AHEAD = 64

# In a kernel, int() leaves an int32 as it is, and each mix of widths is compiled anew.
wide: Callable[[Any], int] = cast(Any, np.int64)
# In a kernel, float() leaves a float32 as it is.
double: Callable[[Any], float] = cast(Any, np.float64)
# In a kernel, an unsigned index spares the check for a negative one.
at: Callable[[Any], int] = cast(Any, np.uint64)


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use. It runs without the GIL and checks no bounds."""
    return _compiled(function, _nrt=True)


def lean_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing, and so needs no reference counting.

    Numba otherwise makes an atomic update for each array in each call between kernels, which can
    cost ten times as much as the work.
    """
    return _compiled(function, _nrt=False)


def brief_kernel(function: _Function) -> _Function:
    """A lean kernel that keeps the GIL, because releasing it would take longer than the work."""
    return _compiled(function, _nrt=False, nogil=False)


def inlined(function: _Function) -> _Function:
    """A lean kernel that is small enough to be copied into the loops that call it."""
    return _compiled(function, _nrt=False, forceinline=True)


def not_inlined(function: _Function) -> _Function:
    """A long lean kernel that inlined ones call. Numba would otherwise copy it with each."""
    return _compiled(function, _nrt=False, forceinline=False)


def _compiled(function: _Function, nogil: bool = True, **options: bool) -> _Function:
    common = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(_Function, Kernel(function, {**common, "nogil": nogil, **options}))


@inlined
def ahead(values: Any, i: int) -> int:
    """The value that a loop now at values[i] should prefetch for."""
    return wide(values[at(min(i + AHEAD, len(values) - 1))])
