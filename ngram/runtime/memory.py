"""How much memory training may use, and how much text fits in it."""

import ctypes
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import psutil

from ngram.errors import NgramError, option, whole_number
from ngram.runtime import address_space
from ngram.runtime.arrays import MAX_SIZE

# What Python, NumPy and Numba take, with a thread's buffers.
_OVERHEAD = 400 << 20
_BYTES_PER_THREAD = 100 << 20
_BYTES_PER_WORD = 250
# Arrays get this much, however small the budget is.
LEAST_ROOM = 1 << 20
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?b?|b|(%))\s*", re.IGNORECASE)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
# Where Linux keeps its control groups, and where it lists those of this process.
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The limits of both versions. Past memory.high a process is slowed almost to a halt.
_LIMITS = "memory.limit_in_bytes", "memory.max", "memory.high"


@dataclass(frozen=True)
class Budget:
    total: int
    threads: int

    def room(self, words: int = 0) -> int:
        """The bytes left for arrays. Some are left even if the budget is too small for Python."""
        taken = _OVERHEAD + _BYTES_PER_THREAD * (self.threads - 1) + _BYTES_PER_WORD * words
        return max(self.total - taken, self.total // 8, LEAST_ROOM)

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
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)  # version 2 names no controllers
        if controllers and "memory" not in controllers.split(","):
            continue
        root, group = CGROUPS / ("memory" if controllers else ""), Path(name.lstrip("/"))
        for folder, limit in product([group, *group.parents], _LIMITS):
            with suppress(OSError, ValueError):  # no such file, or no limit: "max"
                yield int((root / folder / limit).read_text()) - _used_by(root / folder)


def _used_by(group: Path) -> int:
    """The memory that the group uses, less its file cache, which the system can reclaim."""
    try:
        used = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
        own, shared = ("anon", "shmem") if "anon" in used else ("total_rss", "total_shmem")
        return int(used[own]) + int(used.get(shared, 0))
    except (OSError, ValueError, KeyError):  # some sandboxes give a limit and no statistics
        return int(psutil.Process().memory_info().rss)
