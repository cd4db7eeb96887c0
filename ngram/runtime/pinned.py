"""Passing many arrays to a kernel for the price of one number.

Numba inspects and unpacks every array of every call, which for a whole model takes longer than
scoring a word does. A `Pinned` value lists its arrays' addresses once, and the kernel gets the
value back with `unpin`.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Any, Generic, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

_Value = TypeVar("_Value")


class Pinned(Generic[_Value]):
    """Contiguous arrays and numbers, in tuples of any depth. It keeps the arrays alive."""

    def __init__(self, value: _Value) -> None:
        self.value = value
        self._record = np.fromiter(_flattened(value), np.int64)
        self._address: int = self._record.ctypes.data
        self._numba_type_ = _PinnedType(numba.typeof(value))

    def __int__(self) -> int:
        return self._address

    def __reduce__(self) -> tuple[object, ...]:
        return Pinned, (self.value,)  # a copy's arrays are at other addresses


class DirectCall:
    """Calls a kernel with a pinned first argument, and skips Numba's check of the types.

    Use `.call(...)`. Nothing checks the other arguments, so they must be of the same types in
    every call. While the kernel is being interpreted, calls go the usual way.
    """

    def __init__(self, kernel: Any, pinned: Pinned[Any]) -> None:
        self._kernel, self._pinned = kernel, pinned
        self.call: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: object) -> Any:
        result = self._kernel(self._pinned, *arguments)
        signature = tuple(map(numba.typeof, (self._pinned, *arguments)))
        if compiled := self._kernel.overloads.get(signature):
            self.call = partial(compiled.entry_point, int(self._pinned))
        return result


class _PinnedType(types.Integer):  # type: ignore[misc]
    """To Numba a pinned value is an address, whose type remembers what lies there."""

    def __init__(self, contents: Any) -> None:
        self.contents = contents
        super().__init__(f"pinned({contents})", 64, True)

    @property
    def key(self) -> Any:
        return self.contents

    def can_convert_to(self, context: Any, other: Any) -> None:
        return None


register_model(_PinnedType)(models.IntegerModel)


def _flattened(value: object) -> Iterator[int]:
    if isinstance(value, tuple):
        for item in value:
            yield from _flattened(item)
    elif isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        yield from (value.ctypes.data, *value.shape)
    elif isinstance(value, float):
        yield np.float64(value).view(np.int64).item()
    else:
        assert isinstance(value, int)
        yield value


def _unpin(typing_context: Any, pinned: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        record = builder.inttoptr(arguments[0], ir.IntType(64).as_pointer())
        fields = (builder.load(cgutils.gep_inbounds(builder, record, i)) for i in count())
        return _rebuild(context, builder, pinned.contents, fields.__next__)

    return pinned.contents(pinned), emit


def _rebuild(context: Any, builder: Any, kind: Any, read: Callable[[], Any]) -> Any:
    """Emit the code that undoes `_flattened`."""
    if isinstance(kind, types.BaseTuple):
        items = [_rebuild(context, builder, item, read) for item in kind]
        return context.make_tuple(builder, kind, items)
    if isinstance(kind, types.Float):
        return builder.bitcast(read(), ir.DoubleType())
    if not isinstance(kind, types.Array):
        return context.cast(builder, read(), types.int64, kind)
    item = context.get_data_type(kind.dtype)
    data = builder.inttoptr(read(), item.as_pointer())
    shape = [read() for _ in range(kind.ndim)]
    strides = [context.get_constant(types.intp, context.get_abi_sizeof(item))]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    array = context.make_array(kind)(context, builder)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


# In a kernel, unpin(pinned) is pinned.value.
unpin: Callable[[Pinned[_Value]], _Value] = intrinsic(_unpin)
