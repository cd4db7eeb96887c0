"""Knowing which source this process runs, even if the package is upgraded beneath it."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))  # noqa: PTH100, PTH120


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    # The package may be in an archive, or half way through an upgrade.
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py") and not entry.name.startswith("."):
                status = entry.stat()
                yield entry.path, status.st_mtime_ns, status.st_size
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _stamps(entry.path)


# `import ngram` runs this before it reads any module that a kernel could depend on.
_AT_IMPORT = sorted(_stamps(PACKAGE))
FILES = [path for path, _, _ in _AT_IMPORT]


def is_on_disk() -> bool:
    """Whether the files are there, and as they were when `ngram` was imported."""
    return bool(_AT_IMPORT) and sorted(_stamps(PACKAGE)) == _AT_IMPORT


def is_of_one_version() -> bool:
    """Whether all the modules imported so far are those of the files at `import ngram`."""
    return _was_on_disk(sum(name.startswith("ngram.") for name in list(sys.modules)))


@lru_cache(maxsize=1)
def _was_on_disk(modules_imported: int) -> bool:
    """The files are looked at again only after another module has been imported."""
    return is_on_disk()
