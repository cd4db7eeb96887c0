"""Writing files that are never left half done."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ngram.errors import NgramError, option
from ngram.io.files import STANDARD_INPUT, StrPath, decompressed

_PARTIAL = ".ngram-*.partial"
_DESCRIPTORS = re.compile(r"/dev/fd|/proc/\d+(/task/\d+)?/fd")
_MOST_LINKS = 40
# Bytes that a file's kind is judged by.
_HEAD = 1 << 16


class FileKind(NamedTuple):
    """A kind of file that a command writes, and so may replace."""

    name: str
    signature: bytes
    """A pattern that matches the start of such a file, once it is decompressed."""


def check_output(
    output: StrPath, inputs: Iterable[StrPath] = (), kind: FileKind | None = None
) -> None:
    """Refuse an output that cannot be written, is an input, or holds anything but `kind`."""
    target = Path(output)
    if output == STANDARD_INPUT or os.fspath(output).endswith(("/", os.sep)) or _is_stream(target):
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
    if kind and not is_empty_or(kind, target):
        raise NgramError(
            f"{output} exists and is not {kind.name}; "
            f"choose another output, or replace it with {option('force', True)}"
        )


def _is_stream(path: Path) -> bool:
    """Whether it names an open stream, as /dev/stdout does, which may lead to somebody's file."""
    for _ in range(_MOST_LINKS):
        folder = path.parent.resolve()
        if _DESCRIPTORS.fullmatch(folder.as_posix()):
            return True
        if not path.is_symlink():
            break
        path = folder / path.readlink()
    return False


def is_empty_or(kind: FileKind, path: Path) -> bool:
    with path.open("rb") as file:
        try:
            head = next(filter(None, decompressed(file, _HEAD)), b"")
        except Exception:  # each decompressor has its own error types
            return False
    return not head or re.match(kind.signature, head, re.DOTALL) is not None


@contextmanager
def atomic_write(path: StrPath, private: bool = False) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete and on disk.

    Only its owner can ever open a `private` one.
    """
    check_output(path)
    target = Path(path).resolve()
    try:
        remove_abandoned(target.parent)
        with _partial_file(target.parent, 0o600 if private else 0o666) as (partial, file):
            if target.exists() and not private:
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":
                file.close()  # elsewhere it stays open, and so locked, until it has its name
            _replace(partial, target)
    except OSError as error:
        # The scratch file's name would mean nothing to the user.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def _replace(partial: Path, target: Path) -> None:
    try:
        partial.replace(target)
    except PermissionError:
        if sys.platform != "win32" or not target.exists():
            raise
        raise NgramError(
            f"cannot replace {target}: it is read-only or in use, as a large model is while it is "
            "loaded. Save under a new name, or first end the programs that have it open"
        ) from None


@contextmanager
def _partial_file(folder: Path, mode: int) -> Iterator[tuple[Path, BinaryIO]]:
    while True:
        partial = folder / _PARTIAL.replace("*", secrets.token_hex(6))
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                _lock(file, wait=True)
                if partial.exists():  # else another writer cleared it away before it was locked
                    yield partial, file
                    return
        finally:
            partial.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Remove the partial files of writers that were killed, which no one has a lock on."""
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
