"""How hot loops are compiled."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use. It runs without the GIL and checks no bounds."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    try:
        compiled.enable_caching()
    except RuntimeError:
        logging.getLogger("ngram").debug("no writable folder to cache %s in", function.__name__)
    return cast(_Function, compiled)


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Explains the pause, once. Loading a kernel from the cache raises no event."""

    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].__module__.startswith("ngram."):
            self.announced = True
            logging.getLogger("ngram").info(
                "Compiling for this machine. It takes some seconds, the first time only."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompilation())
