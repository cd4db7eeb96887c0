"""Reading users' text files."""

import math
import os
import sys
from pathlib import Path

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
