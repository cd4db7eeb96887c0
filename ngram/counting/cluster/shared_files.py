"""Scratch files that workers open by name, and sending work that refers to them."""

import io
import os
import pickle
import secrets
import subprocess
import tempfile
import weakref
from collections.abc import Container
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import DTypeLike

from ngram.io.atomic import remove_abandoned
from ngram.runtime.spill import Spill, place_in_spill, scratch_errors, scratch_folder

# It waits for a line, or for its input to close, as that does even when the client is killed.
_CLEANER = 'trap "" HUP INT TERM; read line; command -p rm -f -- "$0"*'
_SHELL = "/bin/sh"


class SharedFiles:
    """Only their owner can read them, and they lose their names when the context ends.

    Should the cleaner be killed along with the client, the next run in the folder removes them.
    """

    def __init__(self) -> None:
        self._folder = Path(scratch_folder()).absolute()
        self._prefix = f".ngram-{secrets.token_hex(8)}-"
        self._spills = weakref.WeakSet[Spill]()

    def __enter__(self) -> "SharedFiles":
        remove_abandoned(self._folder)
        self._cleaner = subprocess.Popen(
            [_SHELL, "-c", _CLEANER, self._folder / self._prefix],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        return self

    def __exit__(self, *error: object) -> None:
        self._cleaner.communicate(b"\n")

    def create(self, size: int, dtype: DTypeLike) -> Spill:
        with scratch_errors(str(self._folder)):
            spill = Spill(dtype, size, self._new_file())
            weakref.finalize(spill, Path(spill.file.name).unlink, missing_ok=True)
            spill.file.truncate(size * spill.dtype.itemsize)
        self._spills.add(spill)
        return spill

    def _new_file(self) -> io.FileIO:
        while True:
            descriptor, path = tempfile.mkstemp(".partial", self._prefix, self._folder)
            os.close(descriptor)
            with suppress(FileNotFoundError):  # another run cleared it away before it was locked
                return _open(path)

    def synchronise(self) -> None:
        """On a network, closing a file sends what was written, and opening it shows what is new."""
        with scratch_errors(str(self._folder)):
            for spill in list(self._spills):
                Path(spill.file.name).open("r+b").close()

    def pickled(self, value: object) -> bytes:
        """Shared arrays, and slices that are mapped from them, go by name. The rest is copied."""
        buffer = io.BytesIO()
        _Pickler(buffer, self._spills).dump(value)
        return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, buffer: io.BytesIO, shared: Container[Spill]) -> None:
        super().__init__(buffer)
        self._shared = shared

    def persistent_id(self, value: object) -> tuple[object, ...] | None:
        spill, mapped = value, None
        if isinstance(value, np.ndarray) and (place := place_in_spill(value)):
            spill, mapped = place[0], slice(place[1], place[1] + len(value))
        if isinstance(spill, Spill) and spill in self._shared:
            return spill.file.name, spill.dtype, len(spill), mapped
        return None


class Unpickler(pickle.Unpickler):
    """Undoes `SharedFiles.pickled`. Closing `files` sends what was written to them."""

    def __init__(self, data: bytes, files: ExitStack) -> None:
        super().__init__(io.BytesIO(data))
        self._files = files
        self._spills: dict[str, Spill] = {}

    def persistent_load(self, reference: Any) -> Any:
        path, dtype, size, mapped = reference
        if path not in self._spills:
            self._spills[path] = Spill(dtype, size, self._files.enter_context(_open(path)))
        return self._spills[path] if mapped is None else self._spills[path].mapped()[mapped]


def _open(path: str) -> io.FileIO:
    """The lock tells `remove_abandoned` that the file is in use.

    It also stops Linux from widening a write over NFS to a whole page, which would undo what
    another machine wrote beside it.
    """
    import fcntl

    file = io.FileIO(path, "r+")
    try:
        fcntl.flock(file, fcntl.LOCK_SH)
        Path(path).stat()  # it may have been removed just before
    except OSError:
        file.close()
        raise
    return file
