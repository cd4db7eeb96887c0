"""Keeping compiled kernels on disk.

Numba's own cache is stamped with the kernel's file alone, so after an upgrade a kernel would keep
its old callees and constants. This one is keyed on all of the package's source. Each kernel is one
file with a checksum, and whatever goes wrong with it only means compiling again.
"""

import os
import pickle
import shutil
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs
from xxhash import xxh3_64_hexdigest, xxh3_128, xxh3_128_digest

from ngram.runtime import source

_CHECKSUM_SIZE = 16
_SOURCE_FOLDERS = "[0-9a-f]" * 32
# Containers with different versions at the same path may be sharing the folder.
_OTHER_SOURCES_KEPT = 2
# In a shared folder, another user may have left a link or a pipe under a kernel's name.
_NO_LINKS_OR_PIPES = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

failed_saves: list[str] = []
"""Why this process could not keep a kernel. Only `ngram compile` treats that as an error."""


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Takes the place of one dispatcher's cache."""

    def __init__(self, function: Callable[..., Any], is_lean: bool) -> None:
        self._function, self._is_lean = function, is_lean
        # A kernel from elsewhere, such as a test's, could change while the key does not.
        self._is_kept = function.__module__.startswith("ngram.")

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in _folders() if self._is_kept else ():
            with suppress(OSError), open(folder / name, "rb", opener=_opener) as file:
                if not _is_trusted(os.fstat(file.fileno())):
                    continue
                checksum, payload = file.read(_CHECKSUM_SIZE), file.read()
                if checksum == _checksum(folder / name, payload):
                    # Only the runtime: Numba would set up its whole compiler, which is slow.
                    rtsys.initialize(context)
                    return _rebuilt(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = writable_folder()
        if folder is None or not self._is_kept or compiled.library.has_dynamic_globals:
            return
        path = folder / self._file_name(signature, compiled.target_context)
        payload = serialize.dumps(_serialised(compiled))
        partial = folder / f"{os.urandom(8).hex()}.partial"
        try:
            with open(partial, "xb", opener=_opener) as file:
                file.write(_checksum(path, payload) + payload)
            partial.replace(path)
        except OSError as error:
            failed_saves.append(error.strerror or str(error))
        finally:
            with suppress(OSError):
                partial.unlink()

    def _file_name(self, signature: Any, context: Any) -> str:
        name = f"{self._function.__module__}.{self._function.__name__}"
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = numba.config.BOUNDSCHECK, int(numba.config.OPT), numba.config.USING_SVML
        processor = context.codegen().magic_tuple()
        target = repr(([*map(str, signature)], self._is_lean, versions, settings, processor))
        return f"{name}-{xxh3_64_hexdigest(target.encode())}"


def _serialised(compiled: Any) -> tuple[Any, ...]:
    """A kernel's symbols, and what Numba would cache of it, without the LLVM bitcode.

    Parsing that would be most of the time that loading takes. It serves only to compile callers,
    and those use a copy of their own.
    """
    module = compiled.library._get_module_for_linking()
    values = chain(module.functions, module.global_variables)
    symbols = [value.name for value in values if not value.is_declaration]
    (name, kind, (machine_code, _)), *rest = compiled._reduce()
    return symbols, (name, kind, (machine_code, binding.parse_assembly("").as_bitcode())), *rest


def _rebuilt(context: Any, symbols: list[str], *reduced: Any) -> Any:
    context.codegen()._engine._defined_symbols.update(symbols)
    return compiler.CompileResult._rebuild(context, *reduced)


def _opener(path: str, flags: int) -> int:
    return os.open(path, flags | _NO_LINKS_OR_PIPES, 0o644)


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that code moved from another kernel or source is not used."""
    return xxh3_128_digest(f"{path.parent.name}/{path.name}".encode() + payload)


def _is_trusted(file: os.stat_result) -> bool:
    """A kernel is code, so only those who could change the package may have written it."""
    if sys.platform == "win32":
        return True
    package = Path(__file__).stat()
    others_may_write = file.st_mode & 0o022 & ~package.st_mode
    is_ours = file.st_uid in (0, os.geteuid(), package.st_uid)
    return stat.S_ISREG(file.st_mode) and is_ours and not others_may_write


def writable_folder() -> Path | None:
    """Where new kernels go."""
    for folder in _folders():
        with suppress(OSError):
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
                _remove_earlier_sources(folder)
            if os.access(folder, os.W_OK):
                return folder
    return None


def _remove_earlier_sources(folder: Path) -> None:
    others = set(folder.parent.glob(_SOURCE_FOLDERS)) - {folder}
    for earlier in sorted(others, key=os.path.getmtime, reverse=True)[_OTHER_SOURCES_KEPT:]:
        shutil.rmtree(earlier, ignore_errors=True)


def _folders() -> list[Path]:
    """NUMBA_CACHE_DIR if it is set; else beside the package, then in the user's cache folder.

    There is none for a process that may hold a mixture of two versions' modules.
    """
    with suppress(OSError):
        digest = source_digest()
        if source.is_of_one_version():
            return [place / digest for place in _places()]
    return []


@cache
def _places() -> list[Path]:
    installation = "ngram-" + xxh3_64_hexdigest(os.fsencode(source.PACKAGE))
    if chosen := numba.config.CACHE_DIR:
        return [Path(chosen).absolute() / installation]
    # Files inside the package would outlast `pip uninstall`, and leave `ngram` importable.
    beside = Path(source.PACKAGE).parent / "__pycache__" / "ngram-kernels"
    return [beside, Path(AppDirs(appname="numba", appauthor=False).user_cache_dir) / installation]


@cache
def source_digest() -> str:
    digest = xxh3_128()
    # The same on every system, since the machines of a cluster compare it.
    names = {path.removeprefix(source.PACKAGE).replace(os.sep, "/"): path for path in source.FILES}
    for name, path in sorted(names.items()):
        digest.update(os.fsencode(name) + b"\0" + Path(path).read_bytes() + b"\0")
    return digest.hexdigest()
