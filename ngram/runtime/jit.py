"""How hot loops are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event

from ngram.runtime.kernel_cache import KernelCache, writable_folder

_Function = TypeVar("_Function", bound=Callable[..., Any])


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
    """A kernel that allocates nothing, and so counts no references.

    Counting them is atomic, for each array of each argument of each call between kernels, and
    can cost ten times what the work does.
    """
    return _compiled(function, _nrt=False)


def brief_kernel(function: _Function) -> _Function:
    """A lean kernel that keeps the GIL, because it is over sooner than handing that over is."""
    return _compiled(function, _nrt=False, nogil=False)


def inlined(function: _Function) -> _Function:
    """A lean kernel that is small enough to be copied into the loops that call it."""
    return _compiled(function, _nrt=False, forceinline=True)


def _compiled(function: _Function, nogil: bool = True, **options: bool) -> _Function:
    compiled = numba.njit(
        function, nogil=nogil, error_model="numpy", no_cfunc_wrapper=True, **options
    )
    compiled._cache = KernelCache(function, is_lean=not options["_nrt"])
    return cast(_Function, compiled)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of array.flat[index], for an intrinsic that starts with those two."""
    array, index = signature.args[:2]
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.gep(data, [context.cast(builder, arguments[1], index, numba.intp)])


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        address = builder.bitcast(address, cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        call = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(call, [address, flag(0), flag(3), flag(1)])  # read, keep close, data
        return context.get_dummy_value()

    return numba.void(array, index), emit


# In a kernel, prefetch(array, i) starts loading array.flat[i] without waiting. Any i is safe.
prefetch: Callable[[Any, Any], None] = numba.extending.intrinsic(_prefetch)


def _increment(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.atomic_rmw("add", address, context.get_constant(array.dtype, 1), "monotonic")
        return context.get_dummy_value()

    return numba.void(array, index), emit


# In a kernel, increment(array, i) adds 1 to array.flat[i], safely beside other threads.
increment: Callable[[Any, Any], None] = numba.extending.intrinsic(_increment)


def _eight_bytes(typing_context: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.int64(array, index), emit


# In a kernel, eight_bytes(text, i) is text[i : i + 8] as one little-endian number.
eight_bytes: Callable[[Any, Any], int] = numba.extending.intrinsic(_eight_bytes)


def _store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)
        return context.get_dummy_value()

    return numba.void(array, numba.int64, numba.int64), emit


# In a kernel, store(text, i, number) undoes eight_bytes(text, i).
store: Callable[[Any, int, int], None] = numba.extending.intrinsic(_store)


def _count_bits(typing_context: Any, number: Any) -> Any:
    return number(number), lambda context, builder, signature, given: builder.ctpop(given[0])


# In a kernel, int.bit_count.
count_bits: Callable[[Any], int] = numba.extending.intrinsic(_count_bits)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Explains the pause, once. Loading a kernel from the cache raises no event."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith("ngram."):
            self.announced = True
            logging.getLogger("ngram").info(
                "Compiling what this job needs for this machine. %s",
                "It is done only once."
                if writable_folder()
                else "Set NUMBA_CACHE_DIR to a writable folder to do it only once.",
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


# How many turns of a loop it takes for a prefetch to arrive.
AHEAD = 64


@inlined
def ahead(values: Any, i: int) -> int:
    """The value that a loop now at values[i] should prefetch for."""
    return wide(values[at(min(i + AHEAD, len(values) - 1))])
