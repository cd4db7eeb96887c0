"""The arrays and the functions that an interpreted kernel sees.

`from_python` converts the arguments, and `to_python` the result. `FUNCTIONS` has a stand-in for
each function that a kernel may call. A kernel that calls any other is compiled.
"""

import ast
import ctypes
import heapq
import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NoReturn

import numba
import numpy as np
from llvmlite import binding
from numpy.typing import NDArray

from ngram.runtime import intrinsics
from ngram.runtime.interpreter.numbers import (
    CASTS,
    INTEGER_KINDS,
    OPERATORS,
    Single,
    Unsigned,
    Unsupported,
    current,
    signed,
    unified,
)
from ngram.runtime.pinned import Pinned, unpin

_LOADED_AS: dict[Any, type] = {
    np.bool_: bool,
    np.float32: Single,
    np.float64: float,
    **INTEGER_KINDS,
}
_POSITIONS = frozenset(INTEGER_KINDS.values())


@cache
def _conversions(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The functions that convert an item when it is loaded and when it is stored, if any."""
    # The type is looked up by name, since C has two types for some widths.
    kind = None if dtype.names else np.dtype(dtype.name).type
    return _LOADED_AS.get(kind), CASTS.get(kind)


class Array:
    """Loads give the interpreter's numbers. Stores wrap around as in C, and can be undone."""

    __slots__ = ("_cast", "_loaded", "dtype", "ndim", "shape", "size", "values")

    def __init__(self, values: NDArray[Any]) -> None:
        self.values, self.dtype = values, values.dtype
        self.ndim, self.shape, self.size = values.ndim, values.shape, values.size
        self._loaded, self._cast = _conversions(values.dtype)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if not self._is_one_item(index):
            return Array(self.values[_checked(index)])
        if self._loaded is None:
            return _Record(self.values, index)
        return self._loaded(self.values.item(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        if self._is_one_item(index):
            before, value = self.values[index], self._cast(value)
        else:
            before = self.values[_checked(index)].copy()
            if isinstance(value, Array) and value.dtype != self.dtype:
                raise Unsupported("copying between types")
            value = value.values if isinstance(value, Array) else self._cast(value)
        current.overwritten.append((self.values, index, before))
        self.values[index] = value

    def __eq__(self, other: object) -> NoReturn:
        raise Unsupported("comparing whole arrays")

    def __bool__(self) -> NoReturn:
        raise Unsupported("the truth of an array")

    def fill(self, value: Any) -> None:
        self[:] = value

    def copy(self) -> "Array":
        return Array(self.values.copy())

    def reshape(self, *shape: Any) -> "Array":
        return Array(self.values.reshape(*shape))

    def _is_one_item(self, index: Any) -> bool:
        if type(index) is tuple:
            return len(index) == self.ndim and _POSITIONS.issuperset(map(type, index))
        return self.ndim == 1 and type(index) in _POSITIONS


def _checked(index: Any) -> Any:
    for each in index if type(index) is tuple else (index,):
        if type(each) not in _POSITIONS and type(each) is not slice:
            raise Unsupported("indexing by an array or a truth value")
    return index


class _Record:
    """One item of a structured array."""

    def __init__(self, values: NDArray[Any], index: Any) -> None:
        vars(self).update(_values=values, _index=index)

    def __getattr__(self, field: str) -> Any:
        return Array(self._values[field])[self._index]

    def __setattr__(self, field: str, value: Any) -> None:
        Array(self._values[field])[self._index] = value


def from_python(value: Any) -> Any:
    """An argument or a constant, as the interpreter holds it."""
    if isinstance(value, np.ndarray):
        return Array(value)
    if isinstance(value, bytes):
        return Array(np.frombuffer(value, np.uint8))
    if isinstance(value, np.generic):
        return Array(np.array([value]))[0]
    if isinstance(value, tuple):
        return _each(from_python, value)
    if type(value) is int and value >= 1 << 63:
        return Unsigned(value)
    if value is None or type(value) in (int, float, bool, str, Pinned) or isinstance(value, type):
        return value
    raise Unsupported(f"a value of {type(value)}")


def to_python(value: Any) -> Any:
    """A result, as compiled code would return it."""
    if isinstance(value, Array):
        return value.values
    if isinstance(value, tuple):
        return _each(to_python, value)
    if isinstance(value, list):
        return list(map(to_python, value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    raise Unsupported(f"a result of {type(value)}")


def _each(convert: Callable[[Any], Any], items: Any) -> Any:
    """Convert the items of a tuple, named or not."""
    return getattr(items, "_make", tuple)(map(convert, items))


@cache
def _c_function(name: str, kind: Any, arguments: int = 1) -> Callable[..., float]:
    """The very function that compiled code is linked to, since libraries differ in the last bit."""
    address = binding.address_of_symbol(name)
    if not address or numba.config.USING_SVML:
        raise Unsupported(f"a {name} that is not the C library's")
    return ctypes.PYFUNCTYPE(kind, *[kind] * arguments)(address)


def _from_c(name: str) -> Callable[[Any], float]:
    def call(number: Any) -> float:
        if type(number) is Single:
            return Single(_c_function(f"{name}f", ctypes.c_float)(number))
        if type(number) not in (int, float):
            raise Unsupported(f"{name} of what may be a float32")
        return _c_function(name, ctypes.c_double)(number)

    return call


def power(base: Any, exponent: Any) -> float:
    if type(base) is not float or type(exponent) is not float:
        raise Unsupported("a power of anything but float64")
    return _c_function("pow", ctypes.c_double, 2)(base, exponent)


def _exact(function: Callable[[float], Any]) -> Callable[[Any], float]:
    """For a function of floats that involves no rounding error."""

    def call(number: Any) -> float:
        if not isinstance(number, float):
            raise Unsupported(f"{function} of an integer")
        return type(number)(function(number))

    return call


def _range(*bounds: int) -> Iterable[int]:
    if all(type(bound) is Unsigned for bound in bounds):
        return map(Unsigned, range(*bounds))
    return range(*map(signed, bounds))


def _abs(number: Any) -> Any:
    if type(number) is int:
        return signed(abs(number))
    if not isinstance(number, float):
        raise Unsupported("abs of a narrow integer")
    return type(number)(abs(number))


def _allocation(allocate: Callable[..., Any]) -> Callable[..., Array]:
    return lambda shape, dtype=np.float64: Array(allocate(shape, dtype))


def _full(shape: Any, value: Any, dtype: Any = None) -> Array:
    if dtype is None and type(value) not in (float, bool):
        raise Unsupported("an array of a number whose width is not known")
    array = Array(np.empty(shape, dtype or type(value)))
    array.fill(value)
    return array


def _search_sorted(array: Array, value: Any, side: str = "left") -> int:
    if isinstance(value, Array):
        raise Unsupported("searching for a whole array")
    return (bisect_left if side == "left" else bisect_right)(array, value)


def view(value: Any, dtype: Any) -> Any:
    """`value.view(dtype)`, which in a kernel numbers have too."""
    if isinstance(value, Array):
        return Array(value.values.view(dtype))
    width = np.dtype(dtype).itemsize
    kind = "f" if isinstance(value, float) else "u" if type(value) is Unsigned else "i"
    return Array(np.array([value], f"{kind}{width}").view(dtype))[0]


def _bytes_at(array: Array, index: int) -> Array:
    start = index * array.dtype.itemsize
    eight = array.values.reshape(-1).view(np.uint8)[start : start + 8]
    if start < 0 or len(eight) < 8 or not array.values.flags.c_contiguous:
        raise Unsupported("bytes outside the array")
    return Array(eight.view(np.int64))


def _put_row(addresses: tuple[int, int, int], index: int, numbers: tuple[Any, ...]) -> None:
    rows, kind, names = (ctypes.cast(int(each), ctypes.py_object).value for each in addresses)
    types = list(kind.__annotations__.values())[1:]
    rows[index] = kind(names[index], *map(operator.call, types, numbers))


def _put_eight_bytes(array: Array, index: int, number: int) -> None:
    _bytes_at(array, index)[0] = number


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **CASTS,
    **{each: each for each in (len, bool, enumerate, zip, np.ndindex)},
    **{each: each for each in (math.isnan, math.isinf, math.isfinite)},
    **{each: each for each in (heapq.heappush, heapq.heappop)},
    **{getattr(math, name): _from_c(name) for name in ("exp", "expm1", "log", "log1p", "sqrt")},
    **{each: _exact(each) for each in (np.rint, np.floor, np.ceil)},
    np.exp: _from_c("exp"),
    np.log: _from_c("log"),
    range: _range,
    abs: _abs,
    int: lambda number: number if type(number) is Unsigned else signed(number),
    float: lambda number: number if isinstance(number, float) else float(number),
    round: lambda number: signed(round(number, 0)),
    min: lambda *numbers: unified(min(*numbers), numbers),
    max: lambda *numbers: unified(max(*numbers), numbers),
    divmod: lambda a, b: (OPERATORS[ast.FloorDiv](a, b), OPERATORS[ast.Mod](a, b)),
    np.empty: _allocation(np.empty),
    np.zeros: _allocation(np.zeros),
    np.ones: _allocation(np.ones),
    np.full: _full,
    np.empty_like: lambda array: Array(np.empty_like(array.values)),
    np.concatenate: lambda arrays: Array(np.concatenate([array.values for array in arrays])),
    np.searchsorted: _search_sorted,
    np.iinfo: np.iinfo,
    intrinsics.prefetch: lambda array, index: None,
    intrinsics.put_row: _put_row,
    intrinsics.eight_bytes: lambda array, index: _bytes_at(array, index)[0],
    intrinsics.put_eight_bytes: _put_eight_bytes,
    intrinsics.count_bits: lambda bits: type(bits)(CASTS[np.uint64](bits).bit_count()),
    intrinsics.bit_length: int.bit_length,
    intrinsics.stack_array: lambda: Array(np.zeros(intrinsics.STACK_ITEMS, np.int64)),
    unpin: lambda pinned: from_python(pinned.value),
}
