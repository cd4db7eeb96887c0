"""Keeping compiled kernels on disk.

Numba's own cache is stamped with the kernel's file alone, so after an upgrade a kernel would keep
its old callees and constants. This one is keyed on all of the package's source. Each kernel is one
file with a checksum, and whatever goes wrong with it only means compiling again.
"""

import os
import pickle
import secrets
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs
from xxhash import xxh3_64_hexdigest, xxh3_128, xxh3_128_digest

_PACKAGE = Path(__file__).parent.parent
_CHECKSUM_SIZE = 16


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Takes the place of one dispatcher's cache."""

    def __init__(self, function: Callable[..., Any], is_lean: bool) -> None:
        self._function, self._is_lean = function, is_lean

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                checksum, payload = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
                if xxh3_128_digest(payload) == checksum:
                    return self._rebuild(payload, context)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = writable_folder()
        if folder is None or compiled.library.has_dynamic_globals:
            return
        payload = serialize.dumps(compiled._reduce())
        partial = folder / f"{secrets.token_hex(8)}.partial"
        with suppress(OSError):
            try:
                partial.write_bytes(xxh3_128_digest(payload) + payload)
                partial.replace(folder / self._file_name(signature, compiled.target_context))
            finally:
                partial.unlink(missing_ok=True)

    def _file_name(self, signature: Any, context: Any) -> str:
        name = f"{self._function.__module__}.{self._function.__qualname__}"
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        target = repr(([*map(str, signature)], context.codegen().magic_tuple(), versions))
        return f"{name}-{xxh3_64_hexdigest(target.encode())}"

    def _rebuild(self, payload: bytes, context: Any) -> Any:
        # A lean kernel needs none of the compiler, which takes a third of a second to get ready.
        if self._is_lean:
            rtsys.initialize(context)
        else:
            context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))


@cache
def writable_folder() -> Path | None:
    """Where new kernels go. Those of this installation's earlier source are removed."""
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                for earlier in set(folder.parent.iterdir()) - {folder}:
                    shutil.rmtree(earlier, ignore_errors=True)
                return folder
    return None


@cache
def _folders() -> list[Path]:
    """NUMBA_CACHE_DIR if it is set; else beside the package, then in the user's cache folder."""
    installation = "ngram-" + xxh3_64_hexdigest(os.fsencode(_PACKAGE))
    if chosen := numba.config.CACHE_DIR:
        places = [Path(chosen).absolute() / installation]
    else:
        users = AppDirs(appname="numba", appauthor=False).user_cache_dir
        places = [_PACKAGE / "__pycache__" / "kernels", Path(users) / installation]
    source = _source_digest()
    return [place / source for place in places]


def _source_digest() -> str:
    digest = xxh3_128()
    for path in sorted(_PACKAGE.rglob("*.py")):
        digest.update(path.relative_to(_PACKAGE).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()
