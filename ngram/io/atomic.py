"""Writing files that are never left half done."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ngram.errors import NgramError
from ngram.io.files import STANDARD_INPUT, StrPath

_PARTIAL = ".ngram-*.partial"


def check_output(output: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse an output path that cannot be written, or that is one of the inputs."""
    target = Path(output)
    if output == STANDARD_INPUT or os.fspath(output).endswith(("/", os.sep)):
        raise NgramError(f"cannot write to {output}; name a file")
    if not target.parent.is_dir():
        raise NgramError(f"cannot write {output}: there is no folder {target.parent}; create it")
    if target.exists() and not target.is_file():
        raise NgramError(f"cannot write {output}: it is a folder or a device; name a file")
    if not os.access(folder := Path(os.path.realpath(target)).parent, os.W_OK):
        raise NgramError(
            f"cannot write {output}: {folder} takes no new files; choose another folder"
        )
    if not target.exists():
        return
    for path in inputs:
        source = os.fstat(0) if path == STANDARD_INPUT else Path(path).stat()
        if os.path.samestat(source, target.stat()):
            raise NgramError(f"{output} is also an input and would be lost; choose another output")


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete and on disk."""
    check_output(path)
    target = Path(path).resolve()
    try:
        _remove_abandoned(target.parent)
        with _partial_file(target.parent) as (partial, file):
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":
                file.close()  # elsewhere it stays open, and so locked, until it has its name
            partial.replace(target)
    except OSError as error:
        # The scratch file's name would mean nothing to the user.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


@contextmanager
def _partial_file(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    while True:
        partial = folder / _PARTIAL.replace("*", secrets.token_hex(6))
        try:
            with partial.open("xb") as file:
                _lock(file, wait=True)
                if partial.exists():  # else another writer cleared it away before it was locked
                    yield partial, file
                    return
        finally:
            partial.unlink(missing_ok=True)


def _remove_abandoned(folder: Path) -> None:
    """A writer that is killed leaves its partial file, but not its lock on it."""
    for partial in folder.glob(_PARTIAL):
        with suppress(OSError):
            if sys.platform == "win32":
                partial.unlink()  # refused while it is open
            elif partial.is_file():
                with partial.open("r+b") as file:
                    if _lock(file, wait=False):
                        partial.unlink()


def _lock(file: BinaryIO, wait: bool) -> bool:
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # it is held, or the file system has no locks
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            return True
    return False
