"""Reading users' text files, and writing files that are never left half done."""

import math
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ngram.errors import NgramError

StrPath = str | os.PathLike[str]
STANDARD_INPUT = "-"
# In order of preference. Offered every code page, the library reads Spanish as Central European.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_GARBLED = 0.2  # the library's own default


def display_name(path: StrPath) -> str:
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


def read_text(path: StrPath, encoding: str | None = None) -> str:
    """Return the text of a file, compressed or not, or of standard input, with "\\n" line ends."""
    name = display_name(path)
    text = _decode(_read_bytes(path), encoding, name).removeprefix("\ufeff")
    if "\0" in text:
        raise NgramError(
            f"{name} holds NUL characters, so it is not plain text. "
            "Save it as text or, if it is UTF-16, say so with --encoding utf-16"
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_bytes(path: StrPath) -> bytes:
    from xopen import xopen

    if path == STANDARD_INPUT:
        return sys.stdin.buffer.read()
    with Path(path).open("rb") as raw:
        try:
            with xopen(raw, "rb", threads=0) as file:
                return file.read()
        except MemoryError:
            raise
        except Exception as error:  # each decompressor has its own error types
            raise NgramError(f"{path} cannot be read ({error}); get a fresh copy") from error


def _decode(data: bytes, encoding: str | None, name: str) -> str:
    from charset_normalizer import from_bytes

    if encoding is not None:
        try:
            return data.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise NgramError(
                f"{name} cannot be read as {encoding} ({error}); give another --encoding"
            ) from None
    # The threshold is lifted so that no oddness of the text can rule out valid UTF-8.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos >= _GARBLED):
        raise NgramError(
            f"{name} does not look like text in UTF-8, UTF-16 or Windows-1252. "
            "If it is text, name its encoding with --encoding (encoding= in Python)"
        )
    return str(match)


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
