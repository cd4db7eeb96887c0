"""Knowing which source this process runs, even if the package is upgraded beneath it."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

# pathlib is slow to import, and `ngram --help` comes through here.
PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))  # noqa: PTH100, PTH120


def _files(folder: str) -> Iterator[str]:
    # The package may be in an archive, or half way through an upgrade.
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py") and entry.is_file():
                yield entry.path
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _files(entry.path)


def _stamp(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        return status.st_mtime_ns, status.st_size
    return None


# `import ngram` runs this before it reads any module that a kernel could depend on.
FILES = sorted(_files(PACKAGE))
_STAMPS = list(map(_stamp, FILES))


def is_of_one_version() -> bool:
    """Whether all the modules imported so far are known to be those of `FILES`."""
    return _is_unchanged(len(sys.modules))


@lru_cache(maxsize=1)
def _is_unchanged(modules_imported: int) -> bool:
    """The files are looked at again only after another module has been imported."""
    return bool(FILES) and list(map(_stamp, FILES)) == _STAMPS
