"""Working under `ulimit -v`, which limits the addresses that a process may reserve.

Two libraries cannot report running out. OpenBLAS retries for ever while it is being loaded, and
LLVM aborts the process. So the room is checked before they are reached.
"""

import os
import sys

from ngram.errors import NgramError

# Python with NumPy, SciPy and Numba loaded, and OpenBLAS on one thread.
_TO_START = 390 << 20
# The compiler's own memory. Numba also loads SciPy's copy of OpenBLAS for it.
_TO_COMPILE, _TO_LOAD_BLAS, _A_BLAS_THREAD = 40 << 20, 70 << 20, 40 << 20


def limit() -> int | None:
    """In bytes. Only Linux enforces one."""
    if sys.platform != "linux":
        return None
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if soft == resource.RLIM_INFINITY else soft


def room() -> int | None:
    """How much of the limit is left."""
    if (most := limit()) is None:
        return None
    import psutil

    return int(most - psutil.Process().memory_info().vms)


def prepare_to_start() -> None:
    """For a process of our own, before it imports NumPy."""
    if (most := limit()) is not None:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        _require("start", _TO_START - most)


def require_room_to_compile() -> None:
    if (left := room()) is None:
        return
    needed = _TO_COMPILE
    if "scipy.linalg" not in sys.modules:
        chosen = os.environ.get("OPENBLAS_NUM_THREADS", "")
        threads = int(chosen) if chosen.isdecimal() else os.cpu_count() or 1
        needed += _TO_LOAD_BLAS + _A_BLAS_THREAD * threads
    _require("compile", needed - left)


def _require(purpose: str, lacking: int) -> None:
    if lacking > 0:
        enough = ((limit() or 0) + lacking) // 1024 + 100_000
        raise NgramError(
            f"too little address space to {purpose}; "
            f"raise `ulimit -v` to {round(enough, -5)} or more"
        )
