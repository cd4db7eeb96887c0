"""Writing files that are never left half done."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ngram.errors import NgramError
from ngram.files import STANDARD_INPUT, StrPath


def check_output(output: StrPath, inputs: Iterable[StrPath] = ()) -> None:
    """Refuse an output path that cannot be written, or that is one of the inputs."""
    target = Path(output)
    if output == STANDARD_INPUT or os.fspath(output).endswith(("/", os.sep)):
        raise NgramError(f"cannot write to {output}; name a file")
    if not target.parent.is_dir():
        raise NgramError(f"cannot write {output}: there is no folder {target.parent}; create it")
    if not target.exists():
        return
    if not target.is_file():
        raise NgramError(f"cannot write {output}: it is a folder or a device; name a file")
    for path in inputs:
        source = os.fstat(0) if path == STANDARD_INPUT else Path(path).stat()
        if os.path.samestat(source, target.stat()):
            raise NgramError(f"{output} is also an input and would be lost; choose another output")


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete and on disk."""
    check_output(path)
    target = Path(path).resolve()
    partial = target.with_name(f".ngram-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        # The scratch file's name would mean nothing to the user.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)
