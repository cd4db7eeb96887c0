"""Running a kernel's own code in Python, for jobs that end sooner than compiling would.

A kernel and its arguments go in, and what the compiled kernel would give comes out, bit for bit.
Wherever that is in doubt the call is abandoned and undone, and the caller compiles instead.

Every value that the kernel sees is replaced by a stand-in that follows Numba's rules. First come
the numbers, then arrays, then the functions that kernels call. `interpret` is at the end.
"""

import builtins
import ctypes
import dis
import heapq
import math
import operator
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import numba
import numpy as np
from llvmlite import binding
from numba.core.dispatcher import Dispatcher
from numpy.typing import NDArray

from ngram.runtime import intrinsics
from ngram.runtime.pinned import Pinned, unpin
from ngram.runtime.variants import body_for

_LEAST, _SIGN_BIT, _ALL_BITS = -1 << 63, 1 << 63, (1 << 64) - 1
_Operator = Callable[[Any, Any], Any]


class Unsupported(Exception):
    """The interpreter cannot be sure to do what compiled code would."""


class OverBudget(Exception):
    """The call has taken all the steps that it was allowed."""


def _refuse(reason: str, /, *arguments: object) -> NoReturn:
    raise Unsupported(reason)


class _Call(threading.local):
    steps_left: int
    """Each load from an array, and each store, takes one."""
    overwritten: list[tuple[NDArray[Any], Any, Any]]
    """For each write: the array, the index and what was there. Other threads may be writing to
    other parts of the same arrays, so a copy of the whole would not do."""


current = _Call()


class _Number:
    """Its binary operators are added below."""

    def __neg__(self: Any) -> Any:
        if type(self) is Unsigned:
            raise Unsupported("the negative of an unsigned number")
        return type(self)(-float(self)) if isinstance(self, float) else Int(0) - self

    def __abs__(self: Any) -> Any:
        return -self if math.copysign(1, self) < 0 else self

    def __invert__(self: Any) -> Any:
        if type(self) not in (Int, Flag):
            raise Unsupported("inverting a narrow integer")
        return self ^ (Flag(True) if type(self) is Flag else Int(-1))

    def view(self: Any, dtype: Any) -> Any:
        kind = "f" if isinstance(self, float) else "u" if type(self) is Unsigned else "i"
        return Array(np.array([self], f"{kind}{np.dtype(dtype).itemsize}").view(dtype))[0]


class Int(_Number, int):
    """An int64, or an int32, which Numba widens before it computes."""


class Short(_Number, int):
    """An int8 or int16. Unlike an int32, it does not widen a float32."""


class Unsigned(_Number, int):
    """Of any width. Two give a uint64, while one and a signed integer give an int64."""


class Flag(_Number, int):
    """A truth value. Comparisons give one, since `~` and `+` on a bool follow Python's rules."""


class Double(_Number, float):
    """A float64."""


class Constant(Double):
    """A float64 that the compiler knows."""


class Single(_Number, float):
    """A float32, unless Numba has widened its variable to match a branch that was not taken."""


@cache
def _common_class(*classes: Any) -> Any:
    """The class in which Numba computes with numbers of these classes."""
    if not all(issubclass(each, int | float) for each in classes):
        raise Unsupported("arithmetic on whole arrays, tuples or lists")
    if Single in classes and not {Int, Double, Constant}.intersection(classes):
        raise Unsupported("arithmetic that may be in float32")
    if any(issubclass(each, float) for each in classes):
        return Double
    if set(classes) <= {Flag, bool}:
        return Flag
    return Unsigned if set(classes) == {Unsigned} else Int


def _signed(number: int) -> int:
    """The int64 that has the same low bits."""
    plain = int(number)
    return plain if _LEAST <= plain < _SIGN_BIT else (plain + _SIGN_BIT & _ALL_BITS) - _SIGN_BIT


def _arithmetic(name: str) -> _Operator:
    of_integers, of_floats = getattr(int, name), getattr(operator, name)
    is_shift, is_bitwise = "shift" in name, name in ("__and__", "__or__", "__xor__")

    def apply(left: Any, right: Any) -> Any:
        if is_shift and not 0 <= int(right) < 64:
            raise Unsupported("a shift whose result depends on the processor")
        if type(left) is Int is type(right):  # the usual case, kept quick
            result = of_integers(left, right)
            return Int(result if _LEAST <= result < _SIGN_BIT else _signed(result))
        common = _common_class(left.__class__, Unsigned if is_shift else right.__class__)
        if common is Double:
            return Double(of_floats(float(left), float(right)))
        if common is Unsigned:
            if (result := of_integers(left, right)) < 0:
                raise Unsupported("a difference that may be unsigned")
            return Unsigned(result & _ALL_BITS)
        result = _signed(of_integers(_signed(left), _signed(right)))
        return Flag(result) if is_bitwise and common is Flag else Int(result)

    return apply


def _comparison(name: str) -> _Operator:
    of_integers, of_floats = getattr(int, name), getattr(float, name)
    flags = Flag(False), Flag(True)

    def apply(left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            return flags[of_integers(left, right)]
        return flags[of_floats(float(left), float(right))]

    return apply


def _divide(left: Any, right: Any) -> Double:
    _common_class(left.__class__, right.__class__)
    if right:
        return Double(float(left) / float(right))
    with np.errstate(all="ignore"):
        return Double(np.float64(left) / np.float64(right))


def _power(base: Any, exponent: Any) -> Double:
    # With a constant on either side, LLVM may work a power out in another way.
    if type(base) is not Double or type(exponent) is not Double:
        raise Unsupported("a power of anything but two float64 variables")
    return Double(_c_function("pow", 2)(base, exponent))


def _add_operator(name: str, apply: _Operator) -> None:
    setattr(_Number, f"__{name}__", apply)
    setattr(_Number, f"__r{name}__", lambda right, left: apply(left, right))


_add_operator("truediv", _divide)
_add_operator("pow", _power)
for _name in "add", "sub", "mul", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift":
    _add_operator(_name, _arithmetic(f"__{_name}__"))
for _name in "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__":
    setattr(_Number, _name, _comparison(_name))

_CLASSES: dict[Any, type] = {
    np.bool_: Flag,
    np.float32: Single,
    np.float64: Double,
    **dict.fromkeys((np.int8, np.int16), Short),
    **dict.fromkeys((np.int32, np.int64), Int),
    **dict.fromkeys((np.uint8, np.uint16, np.uint32, np.uint64), Unsigned),
}


def _integer_cast(dtype: Any) -> Callable[[Any], int]:
    least, most, result = np.iinfo(dtype).min, np.iinfo(dtype).max, _CLASSES[dtype]

    def cast(number: Any) -> Any:
        if least <= (whole := int(number)) <= most:
            return result(whole)
        if isinstance(number, float):
            raise Unsupported("a float beyond the integer type")
        return result((whole - least) % (most - least + 1) + least)  # it wraps around, as in C

    return cast


_CASTS: dict[Any, Any] = {
    np.bool_: lambda number: Flag(bool(number)),
    np.float32: lambda number: Single(ctypes.c_float(number).value),
    np.float64: lambda number: Double(number),
    **{dtype: _integer_cast(dtype) for dtype in _CLASSES if issubclass(dtype, np.integer)},
}
for _dtype, _cast in _CASTS.items():
    _cast.dtype = np.dtype(_dtype)  # so that NumPy takes it for the type that it stands in for
_POSITIONS = frozenset((int, Int, Short, Unsigned))


@cache
def _conversions(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """What converts an item when it is loaded and when it is stored. Records have neither."""
    # The type is looked up by name, since C has two types for some widths.
    kind = None if dtype.names else np.dtype(dtype.name).type
    return _CLASSES.get(kind), _CASTS.get(kind)


class Array:
    """Loads give the interpreter's numbers. Stores wrap around as in C, and can be undone."""

    def __init__(self, values: NDArray[Any]) -> None:
        self.values, self.dtype = values, values.dtype
        self._loaded, self._stored = _conversions(values.dtype)

    def __getattr__(self, name: str) -> Any:
        """NumPy's own, where it does what Numba does."""
        if name not in ("shape", "size", "ndim", "copy", "reshape", "view"):
            raise Unsupported(f"an array's {name}")
        found = getattr(self.values, name)
        return _converting(found) if callable(found) else _from_python(found)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if not self._take_step(index):
            return Array(self.values[index])
        if self._loaded is None:
            return _Record(self.values, index)
        return self._loaded(self.values.item(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        before = self.values[index] if self._take_step(index) else self.values[index].copy()
        current.overwritten.append((self.values, index, before))
        is_copy = type(value) is Array and value.dtype == self.dtype
        self.values[index] = value.values if is_copy else self._stored(value)

    def _as_a_whole(self, *others: object) -> NoReturn:
        raise Unsupported("an operator on a whole array")

    __eq__ = __bool__ = __add__ = __sub__ = __mul__ = __truediv__ = _as_a_whole

    def fill(self, value: Any) -> None:
        self[:] = value

    def _take_step(self, index: Any) -> bool:
        """Count one use of the array, and say whether the index is that of a single item."""
        current.steps_left = steps_left = current.steps_left - 1
        if steps_left < 0:
            raise OverBudget
        if type(index) in _POSITIONS:
            return self.values.ndim == 1
        kinds = list(map(type, index)) if type(index) is tuple else [type(index)]
        if not _POSITIONS.issuperset(kind for kind in kinds if kind is not slice):
            raise Unsupported("indexing by an array or a truth value")
        return len(kinds) == self.values.ndim and slice not in kinds


class _Record:
    """One item of a structured array."""

    def __init__(self, values: NDArray[Any], index: Any) -> None:
        vars(self).update(_values=values, _index=index)

    def __getattr__(self, field: str) -> Any:
        return Array(self._values[field])[self._index]

    def __setattr__(self, field: str, value: Any) -> None:
        Array(self._values[field])[self._index] = value


def _from_python(value: Any) -> Any:
    """An argument, or a library's result, as the interpreter holds it."""
    if isinstance(value, bytes | np.ndarray):
        return Array(np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value)
    if isinstance(value, np.generic):
        return _conversions(value.dtype)[0](value.item())
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_from_python, value))
    if type(value) is int:
        return Unsigned(value) if value >= _SIGN_BIT else Int(value)
    if type(value) in (bool, float):
        return Flag(value) if type(value) is bool else Double(value)
    if value is None or type(value) in (str, slice, Pinned):
        return value
    return partial(_refuse, f"the use of {value!r:.60}")


def _converting(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **keywords: _from_python(function(*arguments, **keywords))


def _to_python(value: Any) -> Any:
    """A result, as compiled code would return it."""
    if isinstance(value, int):
        return bool(value) if type(value) in (Flag, bool) else int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map(_to_python, value))
    return None if value is None else value.values


@cache
def _c_function(name: str, arguments: int) -> Callable[..., float]:
    """The very function that compiled code is linked to, since libraries differ in the last bit."""
    address = binding.address_of_symbol(name)
    if not address or numba.config.USING_SVML:
        raise Unsupported(f"a {name} that is not the C library's")
    return ctypes.PYFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * arguments)(address)


def _from_c(name: str, number: Any) -> Double:
    if not isinstance(number, Int | Double):
        raise Unsupported(f"{name} of what may be a float32")
    return Double(_c_function(name, 1)(number))


def _rounded(function: Callable[[float], float], number: Any) -> Any:
    if not isinstance(number, float):
        raise Unsupported("rounding an integer")
    return type(number)(function(number))


def _chosen(choose: Callable[..., Any], *numbers: Any) -> Any:
    """What `min` or `max` chooses, in the one type that holds all the numbers."""
    # From Python 3.14 on, a small int is not among a function's constants, so it has no stand-in.
    numbers = tuple(Int(each) if type(each) is int else each for each in numbers)
    classes, chosen = set(map(type, numbers)), choose(*numbers)
    if len(classes) == 1 and isinstance(chosen, _Number):
        return chosen
    common = _common_class(*classes)
    if common is Int and (Int not in classes or int(chosen) >= _SIGN_BIT):
        raise Unsupported("choosing among narrow types")
    return common(chosen)


class _Range:
    def __init__(self, *bounds: int) -> None:
        self._class = Unsigned if all(type(bound) is Unsigned for bound in bounds) else Int
        self._range = range(*map(_signed, bounds))

    def __iter__(self) -> Iterator[Any]:
        return map(self._class, self._range)

    def __len__(self) -> int:
        return len(self._range)


def _full(shape: Any, value: Any, dtype: Any = None) -> Array:
    if dtype is None and not isinstance(value, Double | Flag):
        raise Unsupported("an array of a number whose width is not known")
    array = Array(np.empty(shape, dtype or type(_to_python(value))))
    array.fill(value)
    return array


def _search_sorted(array: Array, value: Any, side: str = "left") -> Int:
    return Int((bisect_left if side == "left" else bisect_right)(array, value))


def _bytes_at(array: Array, index: int) -> Array:
    start = int(index) * array.dtype.itemsize
    eight = array.values.reshape(-1).view(np.uint8)[start : start + 8]
    if start < 0 or len(eight) < 8 or not array.values.flags.c_contiguous:
        raise Unsupported("bytes outside the array")
    return Array(eight.view(np.int64))


def _put_row(addresses: tuple[int, int, int], index: int, numbers: tuple[Any, ...]) -> None:
    rows, kind, names = (ctypes.cast(int(each), ctypes.py_object).value for each in addresses)
    types = list(kind.__annotations__.values())[1:]
    rows[index] = kind(names[index], *map(operator.call, types, numbers))


# A kernel that calls any other function is compiled.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **_CASTS,
    **{each: each for each in (abs, zip, np.iinfo, np.ndindex, heapq.heappush, heapq.heappop)},
    **{each: _converting(each) for each in (bool, math.isnan, math.isinf, math.isfinite)},
    **{each: _converting(each) for each in (np.empty, np.zeros, np.ones)},
    **{each: partial(_rounded, each) for each in (np.rint, np.floor, np.ceil)},
    **{each: partial(_chosen, each) for each in (min, max)},
    **{
        each: partial(_from_c, each.__name__)
        for each in (math.exp, math.expm1, math.log, math.log1p, math.sqrt, np.exp, np.log)
    },
    len: lambda items: Int(len(items)),
    range: _Range,
    enumerate: lambda items: ((Int(i), item) for i, item in enumerate(items)),
    int: lambda number: number if type(number) is Unsigned else _CASTS[np.int64](number),
    float: lambda number: number if isinstance(number, float) else Double(number),
    round: lambda number: _CASTS[np.int64](round(number, 0)),
    divmod: lambda left, right: (left // right, left % right),
    np.full: _full,
    np.empty_like: lambda array: Array(np.empty_like(array.values)),
    np.concatenate: lambda arrays: Array(np.concatenate([array.values for array in arrays])),
    np.searchsorted: _search_sorted,
    intrinsics.prefetch: lambda array, index: None,
    intrinsics.put_row: _put_row,
    intrinsics.eight_bytes: lambda array, index: _bytes_at(array, index)[0],
    intrinsics.put_eight_bytes: lambda array, index, number: _bytes_at(array, index).fill(number),
    intrinsics.count_bits: lambda bits: type(bits)((int(bits) & _ALL_BITS).bit_count()),
    intrinsics.bit_length: _converting(int.bit_length),
    intrinsics.stack_array: lambda: Array(np.zeros(intrinsics.STACK_ITEMS, np.int64)),
    unpin: lambda pinned: _from_python(pinned.value),
}


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        vars(self)[name] = found = _stand_in(getattr(self._module, name))
        return found


def _stand_in(value: Any) -> Any:
    """For a constant in a kernel's code, or for what one of its global names refers to."""
    if isinstance(value, Dispatcher):
        return partial(_call_kernel, value.py_func)
    if isinstance(value, ModuleType):
        return _Module(value)
    if isinstance(value, CodeType):
        if any(each.opname == "PUSH_EXC_INFO" for each in dis.get_instructions(value)):
            raise Unsupported("a try statement, which would catch the interpreter's errors")
        return value.replace(co_consts=tuple(map(_stand_in, value.co_consts)))
    if isinstance(value, type) and hasattr(value, "_fields"):  # a class of named tuples
        return value
    if callable(value) and value in FUNCTIONS:
        return FUNCTIONS[value]
    return Constant(value) if isinstance(value, float) else _from_python(value)


@cache
def with_stand_ins(function: FunctionType) -> Callable[..., Any]:
    """A copy of a kernel's function, whose constants and global names are stand-ins."""
    outer = vars(builtins) | function.__globals__
    names = {name: _stand_in(outer[name]) for name in function.__code__.co_names if name in outer}
    code, defaults = _stand_in(function.__code__), _from_python(function.__defaults__)
    return FunctionType(code, names | {"__builtins__": {}}, argdefs=defaults)


def _call_kernel(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    body = body_for(function, type(arguments[0]) if arguments else None)
    return with_stand_ins(body)(*arguments, **keywords)


def interpret(function: Callable[..., Any], arguments: Sequence[Any], budget: int) -> Any:
    """Call a kernel's function. Its writes are undone on any exception, even its own.

    Afterwards `current.steps_left` says how much of the budget is left.
    """
    current.steps_left, current.overwritten = budget, []
    try:
        return _to_python(_call_kernel(function, *map(_from_python, arguments)))
    except BaseException:
        for array, index, before in reversed(current.overwritten):
            array[index] = before
        raise
    finally:
        current.overwritten = []
