"""Kernels whose body depends on the class of their first argument, as `singledispatch` does.

The choice is made while compiling, so it costs nothing. It lets one algorithm run on several
layouts of its data.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.core import compiler

_Function = TypeVar("_Function", bound=Callable[..., Any])

_VARIANTS: dict[tuple[Callable[..., Any], type | None], Callable[..., Any]] = {}


def variant_of(kernel: Any, named_tuple: type) -> Callable[[_Function], _Function]:
    """Decorates the kernel that stands in for `kernel` when given this class.

    Its parameters have the same names. It cannot call `kernel`, which Numba takes for recursion.
    """

    def register(variant: _Function) -> _Function:
        _VARIANTS[kernel.py_func, named_tuple] = cast(Any, variant).py_func
        return variant

    return register


def body_for(function: Callable[..., Any], first_class: type | None) -> Callable[..., Any]:
    return _VARIANTS.get((function, first_class), function)


class VariantCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        first_type = next(iter(self.state.args), None)
        return super().compile_extra(
            body_for(function, getattr(first_type, "instance_class", None))
        )
