"""Arithmetic as Numba does it, and the state of the call that is being interpreted.

An `int` stands for an int64 and a `float` for a float64. Numba widens an int32 before it computes,
so that is an `int` too. The types that follow other rules are subclasses.
"""

import ast
import ctypes
import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Unsupported(Exception):
    """The interpreter cannot be sure to do what compiled code would."""


class OverBudget(Exception):
    """The call has taken all the steps that it was allowed."""


class _Call(threading.local):
    steps_left: int
    overwritten: list[tuple[NDArray[Any], Any, Any]]
    """For each write: the array, the index and what was there. Other threads may be writing to
    other parts of the same arrays, so a copy of the whole would not do."""


current = _Call()


def take_step() -> bool:
    """Count one loop iteration or call. It returns True, to serve as a comprehension's `if`."""
    current.steps_left -= 1
    if current.steps_left < 0:
        raise OverBudget
    return True


def undo_writes() -> None:
    for array, index, before in reversed(current.overwritten):
        array[index] = before


class Unsigned(int):
    """Of any width. Two give a uint64, while one and a signed integer give an int64."""


class Short(int):
    """An int8 or int16. Unlike an int32, it does not widen a float32."""


class Single(float):
    """A float32."""


class MaybeSingle(float):
    """A float32 in a variable that Numba makes a float64 if it ever holds one."""


_PLAIN = frozenset((int, float, bool))
_SINGLES = frozenset((Single, MaybeSingle))
_SIGN_BIT, _ALL_BITS = 1 << 63, (1 << 64) - 1
_Operation = Callable[[Any, Any], Any]


def _truncated(number: float) -> int:
    if isinstance(number, float) and not -_SIGN_BIT <= number < _SIGN_BIT:
        raise Unsupported("a float beyond the integers")
    return int(number)


def _integer_cast(kind: type[np.integer[Any]], result: type[int]) -> Callable[[Any], int]:
    least, most = np.iinfo(kind).min, np.iinfo(kind).max

    def cast(number: float) -> int:
        if type(number) is int and least <= number <= most:
            return result(number)
        whole = _truncated(number)
        if isinstance(number, float) and not least <= whole <= most:
            raise Unsupported("a float beyond the integer type")
        return result((whole - least) % (most - least + 1) + least)

    return cast


def _to_single(number: float) -> float:
    return Single(ctypes.c_float(number).value)


INTEGER_KINDS: dict[Any, type[int]] = {
    **dict.fromkeys((np.int8, np.int16), Short),
    **dict.fromkeys((np.int32, np.int64), int),
    **dict.fromkeys((np.uint8, np.uint16, np.uint32, np.uint64), Unsigned),
}
CASTS: dict[Any, Callable[[Any], Any]] = {
    np.bool_: bool,
    np.float32: _to_single,
    np.float64: float,
    **{kind: _integer_cast(kind, result) for kind, result in INTEGER_KINDS.items()},
}
signed = CASTS[np.int64]


def maybe_widened(value: Any) -> Any:
    """Mark a float32 as one that Numba may have widened, to match a branch that was not taken."""
    if type(value) is Single:
        return MaybeSingle(value)
    return tuple(map(maybe_widened, value)) if type(value) is tuple else value


def _binary(operation: _Operation) -> _Operation:
    def apply(left: Any, right: Any) -> Any:
        if type(left) not in _PLAIN or type(right) not in _PLAIN:
            return _with_other_types(operation, left, right)
        result = operation(left, right)
        if type(result) is int and not -_SIGN_BIT <= result < _SIGN_BIT:
            return signed(result)
        return result

    return apply


def _with_other_types(operation: _Operation, left: Any, right: Any) -> Any:
    kinds = {type(left), type(right)}
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        raise Unsupported("arithmetic on whole arrays, tuples or lists")
    if kinds == {Single}:
        # A float64 is wide enough that rounding twice gives the same as rounding once.
        return _to_single(operation(float(left), float(right)))
    if kinds & _SINGLES and not kinds & {int, float}:
        raise Unsupported("arithmetic that may be in float32")
    if kinds & _SINGLES or float in kinds or operation is _divide:
        return operation(float(left), float(right))
    is_shift = operation in (_shift_left, _shift_right)
    if type(left) is Unsigned and (is_shift or type(right) is Unsigned):
        result = operation(left, right)
        if result < 0:
            raise Unsupported("a difference that may be unsigned")
        return Unsigned(result & _ALL_BITS)
    return signed(operation(signed(left), signed(right)))


def _divide(left: float, right: float) -> float:
    if right:
        return float(left) / float(right)
    with np.errstate(all="ignore"):
        return float(np.float64(left) / np.float64(right))


def _places(count: int) -> int:
    if not 0 <= count < 64:
        raise Unsupported("a shift whose result depends on the processor")
    return count


def _shift_left(bits: int, count: int) -> int:
    return bits << _places(count)


def _shift_right(bits: int, count: int) -> int:
    return bits >> _places(count)


def _of_integers(operation: _Operation) -> _Operation:
    def apply(left: Any, right: Any) -> Any:
        if isinstance(left, float) or isinstance(right, float):
            raise Unsupported("floor division of floats")
        return operation(left, right)

    return apply


def _negative(number: Any) -> Any:
    if type(number) in _SINGLES:
        return type(number)(-number)
    if type(number) not in (int, float):
        raise Unsupported("the negative of a narrow integer")
    return signed(-number) if type(number) is int else -number


def _inverted(bits: Any) -> Any:
    if type(bits) not in (int, bool):
        raise Unsupported("inverting a narrow integer")
    return not bits if type(bits) is bool else ~bits


OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _binary(operator.add),
    ast.Sub: _binary(operator.sub),
    ast.Mult: _binary(operator.mul),
    ast.Div: _binary(_divide),
    ast.FloorDiv: _binary(_of_integers(operator.floordiv)),
    ast.Mod: _binary(_of_integers(operator.mod)),
    ast.LShift: _binary(_shift_left),
    ast.RShift: _binary(_shift_right),
    ast.BitAnd: _binary(operator.and_),
    ast.BitOr: _binary(operator.or_),
    ast.BitXor: _binary(operator.xor),
    ast.USub: _negative,
    ast.Invert: _inverted,
    ast.Not: operator.not_,
}


def unified(chosen: Any, among: tuple[Any, ...]) -> Any:
    """`chosen`, in the one type that holds all the numbers it was chosen among."""
    kinds = set(map(type, among))
    if len(kinds) == 1 and isinstance(chosen, int | float):
        return chosen
    if kinds <= {int, bool, Short, Unsigned} and int in kinds and chosen < _SIGN_BIT:
        return int(chosen)
    if kinds <= _SINGLES:
        return MaybeSingle(chosen)
    if kinds & {int, float} and all(isinstance(each, int | float) for each in among):
        return float(chosen)
    raise Unsupported("choosing among narrow types")
