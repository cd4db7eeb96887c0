"""Arrays as an interpreted kernel sees them, and the conversion of values on the way in and out."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ngram.runtime.interpreter.call import Unsupported, current
from ngram.runtime.interpreter.numbers import CASTS, INTEGER_KINDS, Single, Unsigned
from ngram.runtime.pinned import Pinned

_LOADED_AS: dict[Any, type] = {
    np.bool_: bool,
    np.float32: Single,
    np.float64: float,
    **INTEGER_KINDS,
}
_POSITIONS = frozenset(INTEGER_KINDS.values())


@cache
def _conversions(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """For a load and for a store. Records have neither."""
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
