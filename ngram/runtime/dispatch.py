"""Choosing how a kernel runs when this process has no machine code for a call.

Code in the disk cache is loaded. Failing that, a small job is interpreted, until the kernel has
spent about as long on that as compiling takes. Anything else is compiled.
"""

import os
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numba.core import event, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import OmittedArg
from numba.core.registry import CPUDispatcher

from ngram.errors import notify
from ngram.runtime import address_space
from ngram.runtime.interpreter import current, interpret
from ngram.runtime.kernel_cache import KernelCache, writable_folder
from ngram.runtime.variants import VariantCompiler, callee_of

# The steps that one kernel may take in the interpreter: about a second's work.
BUDGET = 600_000
# What reaching the interpreter costs, in the same steps.
_STEPS_OF_A_CALL = 800
# With more array items than this in one call, the job is the size of a book.
_LARGE = 400_000


class _Mode:
    may_interpret = os.environ.get("NGRAM_INTERPRET") != "0"
    # Set by the first large call: interpreting the rest of that job would waste time.
    is_large_job = False


def end_job() -> None:
    """The calls that come next may be small, however large the last ones were."""
    _Mode.is_large_job = False


@contextmanager
def compiling_everything() -> Iterator[None]:
    before, _Mode.may_interpret = _Mode.may_interpret, False
    try:
        yield
    finally:
        _Mode.may_interpret = before


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """Numba's dispatcher. A call for which it has machine code never reaches these methods."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=VariantCompiler)
        self._cache = KernelCache(function, is_lean=not options["_nrt"])
        self._steps: Counter[Any] = Counter()

    @cached_property
    def _numba_type_(self) -> Any:
        """The type that calling kernels see. It holds its dispatcher weakly, so it is kept here."""
        self._callee = callee_of(self.py_func, self.targetoptions)
        return types.Dispatcher(self._callee)

    def __reduce__(self) -> str:
        """Pickle by name, as a function is."""
        return str(self.py_func.__qualname__)

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Numba calls this, and then calls what it returns with the same arguments."""
        signature = tuple(
            types.Omitted(each.value) if isinstance(each, OmittedArg) else self.typeof_pyval(each)
            for each in arguments
        )
        if loaded := self._load(signature):
            return loaded
        if _items(arguments) > _LARGE:
            _Mode.is_large_job = True
        if _Mode.may_interpret and not _Mode.is_large_job and self._steps[signature] < BUDGET:
            return partial(self._interpret, signature)
        return self._compile(arguments)

    def _load(self, signature: Any) -> Any:
        with _deferring_ctrl_c(), global_compiler_lock:
            if signature in self.overloads:  # another thread was first
                return self.overloads[signature].entry_point
            compiled = self._cache.load_overload(signature, self.targetctx)
            if compiled is None:
                return None
            entry_point = compiled.entry_point
            self.targetctx.insert_user_function(entry_point, compiled.fndesc, [compiled.library])
            self.add_overload(compiled)
            return entry_point

    def _interpret(self, signature: Any, *arguments: Any) -> Any:
        given = [each.value if isinstance(each, OmittedArg) else each for each in arguments]
        budget = BUDGET - self._steps[signature]
        try:
            return interpret(self.py_func, given, budget)
        except Exception:
            # Over the budget, or beyond the interpreter. Nothing that it wrote remains.
            pass
        finally:
            self._steps[signature] += budget - current.steps_left + _STEPS_OF_A_CALL
        return self._compile(arguments)(*arguments)

    def _compile(self, arguments: tuple[Any, ...]) -> Any:
        address_space.require_room_to_compile()
        _announce()
        with _deferring_ctrl_c():
            return super()._compile_for_args(*arguments)


def _items(value: object) -> int:
    """The size of a job. A pinned argument does not count, since it is the model, not the input."""
    if isinstance(value, tuple):
        return sum(map(_items, value))
    if isinstance(value, bytes):
        return len(value)
    return value.size if isinstance(value, np.ndarray) else 0


@cache
def _announce() -> None:
    """Explain the pause, once."""
    remedy = "Set NUMBA_CACHE_DIR to a writable folder to do it only once."
    notify(
        "Compiling what this job needs for this machine. "
        + ("It is done only once." if writable_folder() else remedy)
    )


@contextmanager
def _deferring_ctrl_c() -> Iterator[None]:
    """Hold Ctrl-C until the compiler is between two passes.

    LLVM calls back into Python, and Python drops an exception that is raised in such a callback.
    """
    handler, presses = signal.getsignal(signal.SIGINT), list[int]()
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # no KeyboardInterrupt can be raised here
        return

    def deliver() -> None:
        if presses and threading.current_thread() is threading.main_thread():
            presses.clear()
            handler(signal.SIGINT, None)

    class BetweenPasses(event.Listener):  # type: ignore[misc]
        on_start = on_end = staticmethod(lambda pass_event: deliver())

    signal.signal(signal.SIGINT, lambda number, frame: presses.append(number))
    try:
        with event.install_listener("numba:run_pass", BetweenPasses()):
            yield
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver()
