"""How much memory training may use, and how much text fits in it."""

import ctypes
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from ngram.errors import NgramError, option, whole_number
from ngram.runtime import address_space
from ngram.runtime.arrays import MAX_SIZE

# What Python, NumPy and Numba take, with a thread's buffers.
_OVERHEAD = 400 << 20
_BYTES_PER_THREAD = 100 << 20
_BYTES_PER_WORD = 250
_LEAST_ROOM = 1 << 20
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?b?|b|(%))\s*", re.IGNORECASE)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class _CgroupLayout(NamedTuple):
    """The files that hold a control group's limits, and two keys of its memory.stat."""

    limits: tuple[str, ...]
    anonymous: str
    shared: str


_VERSION_1 = _CgroupLayout(("memory.limit_in_bytes",), "total_rss", "total_shmem")
# Past memory.high a process is not killed, but slowed almost to a halt.
_VERSION_2 = _CgroupLayout(("memory.max", "memory.high"), "anon", "shmem")


@dataclass(frozen=True)
class Budget:
    total: int
    threads: int

    def room(self, words: int = 0) -> int:
        """The bytes left for arrays. Some are left even if the budget is too small for Python."""
        taken = _OVERHEAD + _BYTES_PER_THREAD * (self.threads - 1) + _BYTES_PER_WORD * words
        return max(self.total - taken, self.total // 8, _LEAST_ROOM)

    def tokens(self, order: int, words: int = 0) -> int:
        """How many tokens can be trained on in memory, even if every n-gram is distinct."""
        return max(min(self.room(words) // (32 * order), (MAX_SIZE - words) // order - 1), 1)


def choose_budget(memory: int | str | None, threads: int) -> Budget:
    total = int(0.8 * available_memory()) if memory is None else _bytes(memory)
    return Budget(total, max(min(threads, total // (4 * _BYTES_PER_THREAD)), 1))


def available_memory() -> int:
    """What is free on the machine, within the limits on this process and its container."""
    return max(min(psutil.virtual_memory().available, *_limits(), 1 << 62), 0)


def return_freed_pages() -> None:
    """Call this between the stages of a large job.

    glibc keeps the memory that small arrays have freed, and never uses it for large ones.
    """
    if sys.platform == "linux":
        with suppress(AttributeError):  # another C library
            ctypes.CDLL(None).malloc_trim(0)


def _bytes(memory: int | str) -> int:
    if not isinstance(memory, str):
        return whole_number(f"{option('memory')}, in bytes,", memory, 1 << 10)
    if memory.isdecimal() and len(memory) < 20:
        return _bytes(int(memory))
    if not (match := _SIZE.fullmatch(memory)) or not 0 < float(match[1]) < 1e18:
        raise NgramError(
            f"{option('memory')} must be a size such as 500M, 2G or 50%, not {memory!r:.60}"
        )
    number, prefix, percent = match.groups(default="")
    unit = available_memory() / 100 if percent else _UNITS[prefix.lower()]
    return int(float(number) * unit)


def _limits() -> Iterator[int]:
    if (room := address_space.room()) is not None:
        yield room
    for folder, layout in _cgroups():
        for name in layout.limits:
            with suppress(OSError, ValueError):  # no such group, or no limit: "max"
                yield int((folder / name).read_text()) - _used_by(folder, layout)


def _used_by(folder: Path, layout: _CgroupLayout) -> int:
    """The memory that the group uses, less its file cache, which the system can reclaim."""
    try:
        used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        return int(used[layout.anonymous]) + int(used.get(layout.shared, 0))
    except (OSError, ValueError, KeyError):  # some sandboxes give a limit and no statistics
        return int(psutil.Process().memory_info().rss)


def _cgroups() -> Iterator[tuple[Path, _CgroupLayout]]:
    """This process's Linux control groups and those above them."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for each in group, *group.parents:
            if not controllers:
                yield _CGROUPS / each, _VERSION_2
            elif "memory" in controllers.split(","):
                yield _CGROUPS / "memory" / each, _VERSION_1
