"""The copy of a kernel that other kernels call.

Numba would give each one a wrapper for calls from Python, optimise it and make machine code of it.
Only its LLVM code is ever used, inside its caller's, so leaving all that out halves compiling.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba.core import codegen
from numba.core.registry import CPUDispatcher

from ngram.runtime.variants import VariantCompiler


def callee_of(function: Callable[..., Any], options: dict[str, Any]) -> Any:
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
        """Once it is finished, Numba asks for this to write into machine code that is not there."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class _Compiler(VariantCompiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Unbuilt(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
