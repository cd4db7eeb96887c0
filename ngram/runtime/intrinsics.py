"""Machine instructions that Python has no way to write. Kernels import them from `jit`.

Each has a stand-in in `interpreter.py`.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils

# One item for each length of n-gram, from 0 to the highest order.
STACK_ITEMS = 65

# A kernel calls an intrinsic without its first argument, `typing_context`.
_intrinsic: Callable[[Any], Callable[..., int]] = numba.extending.intrinsic
_array_intrinsic: Callable[[Any], Callable[[], Any]] = numba.extending.intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of array.flat[index], for an intrinsic that starts with those two."""
    array, index = signature.args[:2]
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.gep(data, [context.cast(builder, arguments[1], index, numba.intp)])


@_intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading array.flat[index], without waiting for it. Any index is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        address = builder.bitcast(address, cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        call = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(call, [address, flag(0), flag(3), flag(1)])  # read, keep close, data
        return context.get_dummy_value()

    return numba.void(array, index), emit


@_intrinsic
def eight_bytes(typing_context: Any, array: Any, index: Any) -> Any:
    """The eight bytes from array[index] on, as one little-endian number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.int64(array, index), emit


@_intrinsic
def put_eight_bytes(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Write what `eight_bytes` reads."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)
        return context.get_dummy_value()

    return numba.void(array, numba.int64, numba.int64), emit


@_intrinsic
def count_bits(typing_context: Any, number: Any) -> Any:
    """As `int.bit_count`."""
    return number(number), lambda context, builder, signature, given: builder.ctpop(given[0])


@_intrinsic
def bit_length(typing_context: Any, number: Any) -> Any:
    """As `int.bit_length`, for a number that is not negative."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = builder.ctlz(arguments[0], cgutils.false_bit)
        return builder.sub(context.get_constant(numba.int64, 64), zeros)

    return numba.int64(numba.int64), emit


@_array_intrinsic
def stack_array(typing_context: Any) -> Any:
    """np.empty(STACK_ITEMS, np.int64), even in a lean kernel. It lasts until that returns."""
    kind = numba.int64[::1]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = cgutils.alloca_once(builder, ir.IntType(64), STACK_ITEMS)
        size, step = (context.get_constant(numba.intp, each) for each in (STACK_ITEMS, 8))
        array = context.make_array(kind)(context, builder)
        context.populate_array(
            array, data=data, shape=[size], strides=[step], itemsize=step, meminfo=None
        )
        return array._getvalue()

    return kind(), emit


@_intrinsic
def put_row(typing_context: Any, addresses: Any, index: Any, numbers: Any) -> Any:
    """put_row((id(rows), id(kind), id(names)), i, numbers) is rows[i] = kind(names[i], *numbers).

    `rows` and `names` are lists, and `kind` is a class of named tuples. The kernel must keep the
    GIL. The garbage collector does not track the row, as with a plain tuple of strings and numbers.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python, i = context.get_python_api(builder), arguments[1]
        given = cgutils.unpack_tuple(builder, arguments[0])
        rows, kind, names = (builder.inttoptr(each, python.pyobj) for each in given)
        values = zip(numbers, cgutils.unpack_tuple(builder, arguments[2]), strict=True)
        fields = [python.list_getitem(names, i), *(python.from_native_value(*v) for v in values)]
        python.incref(fields[0])
        row = python.tuple_new(len(fields))
        for place, field in enumerate(fields):
            python.tuple_setitem(row, place, field)
        # A named tuple is laid out as a plain one. This is Py_SET_TYPE: the type ends the header.
        header = builder.bitcast(row, python.pyobjptr)
        builder.store(kind, cgutils.gep_inbounds(builder, header, object.__basicsize__ // 8 - 1))
        python.incref(kind)
        takes_one = ir.FunctionType(ir.VoidType(), [python.pyobj])
        untrack = cgutils.get_or_insert_function(builder.module, takes_one, "PyObject_GC_UnTrack")
        builder.call(untrack, [row])
        python.list_setitem(rows, i, row)
        return context.get_dummy_value()

    return numba.void(addresses, numba.intp, numbers), emit
