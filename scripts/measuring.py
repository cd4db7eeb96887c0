"""What the benchmarks of language models share: timing, KenLM's programs, and their arguments."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

NGRAM = [sys.executable, "-m", "ngram"]
# A small warm-up must compile its kernels, not interpret them.
os.environ["NGRAM_INTERPRET"] = "0"


class Run(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def run(*command: object, **variables: str) -> Run:
    """Time a whole process, and take its peak resident memory."""
    started = time.perf_counter()
    with tempfile.NamedTemporaryFile("r") as peak:
        # Through GNU time, since a child of this process would inherit this process's peak.
        subprocess.run(
            ["time", "--format=%M", f"--output={peak.name}", *map(str, command)],
            # An installed package has its bytecode, so a checkout may keep some too.
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        return Run(time.perf_counter() - started, int(peak.read()) * 1024 / 1e9)


def kenlm_program(name: str) -> Path:
    return Path(os.environ["KENLM_BIN"]) / name


def lmplz(text: Path, arpa: Path, memory: str, scratch: Path, *more: object) -> Run:
    options = "-o", 5, "-S", memory, "-T", scratch, *more
    return run(kenlm_program("lmplz"), *options, "--text", text, "--arpa", arpa)


def median_run(*command: object, repeats: int) -> Run:
    return sorted(run(*command) for _ in range(repeats))[repeats // 2]


def timings(calls: Iterable[Callable[[], object]]) -> list[float]:
    seconds = []
    for call in calls:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return seconds


def side_by_side(*calls: Callable[[], object]) -> list[float]:
    """The median time of each call. They take turns, so a slow spell falls on all alike."""
    rounds = [timings(calls) for _ in range(10)][1:]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def report(work: str, ours: str, peer: str = "", ratio: float | None = None) -> None:
    print(f"| {work} | {ours} | {peer} | {f'{ratio:.3g}×' if ratio else ''} |", flush=True)


def arguments(description: str, parts: Collection[str]) -> tuple[Path, Collection[str]]:
    """The folder of corpora, and the parts to run."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpora", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    given = parser.parse_args()
    if unknown := set(given.parts).difference(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    return given.corpora.absolute(), given.parts or parts
