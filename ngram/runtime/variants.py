"""Compiling a kernel for each class of first argument, and for calls from other kernels.

`variant_of` gives a kernel another body for one class of first argument, as `singledispatch` does.
The choice is made while compiling, so one algorithm runs on several layouts of its data at no cost.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from numba.core import codegen, compiler
from numba.core.registry import CPUDispatcher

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


def callee_of(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """The copy of a kernel that other kernels call.

    Only its LLVM code is used, inside its caller's. So it gets no Python wrapper, no optimising
    and no machine code of its own, which halves the time spent compiling.
    """
    without_wrapper = {**options, "no_cpython_wrapper": True}
    return CPUDispatcher(function, targetoptions=without_wrapper, pipeline_class=_Compiler)


class _Unbuilt(codegen.JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Numba calls `set_env` on a finished library, which here has no machine code to set."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class _Compiler(VariantCompiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Unbuilt(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
