"""One number for each entry: a NumPy array, or in a compact model a packed stand-in for one."""

from typing import Any, Protocol, overload

from numpy.typing import NDArray

from ngram.runtime.arrays import Integers
from ngram.runtime.jit import at, inlined, prefetch


class Column(Protocol):
    """Python code indexes it, and kernels use the functions below."""

    @overload
    def __getitem__(self, index: int, /) -> Any: ...
    @overload
    def __getitem__(self, index: slice | Integers, /) -> NDArray[Any]: ...


@inlined
def item(column: Any, index: int) -> Any:
    return column[at(index)]


@inlined
def length_of(column: Any) -> int:
    return len(column)


@inlined
def prefetch_item(column: Any, index: int) -> None:
    """Any index is safe."""
    prefetch(column, index)
