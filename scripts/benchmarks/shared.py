"""What the parts share: timing, printing tables, and the texts, models and peers."""

from __future__ import annotations  # naming `ngram.Model` must not load Numba beside a peer

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import ngram

ROOT = Path(__file__).parents[2]
NGRAM = [sys.executable, "-m", "ngram"]
ORDER_5 = "--order", 5, "--tokenizer", "whitespace"
SMALLEST_TRIE = "-q", 8, "-b", 8, "-a", 22, "trie"

PARTS: dict[str, Callable[[Bench], None]] = {}


def part(function: Callable[[Bench], None]) -> Callable[[Bench], None]:
    """Offer a function on the command line. Its docstring's first line goes into --help."""
    PARTS[function.__name__.replace("_", "-")] = function
    return function


class Missing(Exception):
    """A part needs an option, a program or a package that is not here."""


def peer_module(name: str) -> Any:
    if not find_spec(name):
        raise Missing(f"the Python package {name}")
    return import_module(name)


def kenlm_program(name: str) -> str | None:
    return shutil.which(name, path=os.environ.get("KENLM_BIN"))


class Run(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds > 3 else 2}f} s, {self.gigabytes:.2f} GB"

    def then(self, other: Run) -> Run:
        return Run(self.seconds + other.seconds, max(self.gigabytes, other.gigabytes))


def run(*command: object, stdin: Path = Path(os.devnull), **variables: str) -> Run:
    """Time a whole process, and take its peak resident memory."""
    started = time.perf_counter()
    with tempfile.NamedTemporaryFile("r") as peak, stdin.open("rb") as source:
        # Through GNU time, since a child of this process would inherit this process's peak.
        done = subprocess.run(
            ["time", "--format=%M", f"--output={peak.name}", *map(str, command)],
            # An installed package has its bytecode, so a checkout may keep some too.
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables,
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        if done.returncode:
            sys.stderr.buffer.write(done.stderr)
            done.check_returncode()
        return Run(time.perf_counter() - started, int(peak.read()) * 1024 / 1e9)


def median_run(runs: Iterable[Run]) -> Run:
    return statistics.median_low(runs)


def timings(calls: Iterable[Callable[[], object]], clock: Any = time.perf_counter) -> list[float]:
    seconds = []
    for call in calls:
        started = clock()
        call()
        seconds.append(clock() - started)
    return seconds


def loop(call: Callable[[Any], object], items: Iterable[Any]) -> Callable[[], None]:
    """A function that makes the call on each item, and keeps no result."""

    def each() -> None:
        for item in items:
            call(item)

    return each


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*columns: str) -> None:
    print()
    row(*columns)
    print("|---" * len(columns) + "|")


def report_heading() -> None:
    heading("Work", "ngram", "Peer", "Ratio")


def report(work: str, ours: object, peer: str = "", ratio: float | None = None) -> None:
    row(work, ours, peer, f"{ratio:.3g}×" if ratio else "")


def report_runs(work: str, ours: Run, peer: str, theirs: Run | None) -> None:
    """Without the peer's run, our own figure stands alone."""
    if theirs:
        report(work, ours, f"{peer}: {theirs}", theirs.seconds / ours.seconds)
    else:
        report(work, ours)


def megabytes(path: Path) -> str:
    return f"{path.stat().st_size / 1e6:.1f} MB"


def read_lines(*paths: Path) -> list[str]:
    return [line for path in paths for line in path.read_text("utf-8").splitlines()]


def nltk_folder(name: str = "") -> Path:
    if "NLTK_DATA" not in os.environ:
        raise Missing("NLTK_DATA, set to the folder that holds NLTK's corpora/")
    return Path(os.environ["NLTK_DATA"], "corpora", name)


class Bench:
    """The options of a run, and its inputs, each made when first needed."""

    def __init__(self, given: argparse.Namespace, scratch: Path) -> None:
        self.given, self.scratch, self.quick = given, scratch, given.quick

    def size(self, full: Any, quick: Any = 1) -> Any:
        return quick if self.quick else full

    def option(self, name: str) -> Path:
        if path := getattr(self.given, name.replace("-", "_")):
            return path
        raise Missing(f"--{name}")

    # Timing.

    def side_by_side(self, *calls: Callable[[], object]) -> list[float]:
        """The median time of each call. They take turns, so a slow spell falls on all alike."""
        warm_ups = self.size(1, 0)
        rounds = [timings(calls) for _ in range(self.size(10))][warm_ups:]
        return [statistics.median(column) for column in zip(*rounds, strict=True)]

    def command(self, *arguments: object, repeats: int = 3) -> Run:
        return median_run(run(*NGRAM, *arguments) for _ in range(self.size(repeats)))

    # Texts.

    def text(self, name: str) -> Path:
        return self.option("corpora") / f"{name}.txt"

    def lines(self, name: str) -> list[str]:
        return read_lines(self.text(name))

    def contexts(self, name: str, number: int) -> list[tuple[list[str], list[str]]]:
        """Held-out sentences, each cut in two at a random word."""
        rng = random.Random(1)
        sentences = [line.split() for line in rng.sample(self.lines(name), self.size(number, 5))]
        cuts = [rng.randrange(len(words)) for words in sentences]
        return [(words[:cut], words[cut:]) for words, cut in zip(sentences, cuts, strict=True)]

    # Our models.

    def saved(self, model: ngram.Model, name: str) -> Path:
        model.save(path := self.scratch / name)
        return path

    @cached_property
    def brown(self) -> ngram.Model:
        return ngram.train(self.lines("brown.train"), 3, tokenizer="whitespace")

    @cached_property
    def brown_file(self) -> Path:
        return self.saved(self.brown, "brown.ngram")

    @cached_property
    def mix_in_memory(self) -> ngram.Model:
        return ngram.train(ngram.read(self.text("mix.train")), 5, tokenizer="whitespace")

    @cached_property
    def mix_file(self) -> Path:
        return self.given.model or self.saved(self.mix_in_memory, "mix.ngram")

    @cached_property
    def mix(self) -> ngram.Model:
        """The model of mix, mapped from its file."""
        return ngram.load(self.mix_file)

    @cached_property
    def arpa_file(self) -> Path:
        return self.saved(self.mix, "mix.arpa")

    @cached_property
    def compact_file(self) -> Path:
        return self.given.compact or self.saved(self.mix.compact(), "compact.ngram")

    @cached_property
    def compact(self) -> ngram.Model:
        return ngram.load(self.compact_file)

    # KenLM. Each of its runs is None if its program is not here.

    def lmplz(self, text: Path, arpa: Path, memory: str, *more: object) -> Run | None:
        if not (program := kenlm_program("lmplz")):
            return None
        options = self.size(["-S", memory], ["-S", "100M", "--discount_fallback"])
        files = "-T", self.scratch, "--text", text, "--arpa", arpa
        return run(program, "-o", 5, *options, *more, *files)

    def build_binary(self, arpa: Path, name: str, *options: object) -> Run | None:
        if not (program := kenlm_program("build_binary")):
            return None
        return run(program, *options, arpa, self.scratch / name)

    @cached_property
    def kenlm_counting(self) -> Run | None:
        return self.lmplz(self.text("mix.train"), self.scratch / "lmplz.arpa", "4G")

    @cached_property
    def kenlm_building(self) -> Run | None:
        return self.kenlm_counting and self.build_binary(self.scratch / "lmplz.arpa", "probing")

    @cached_property
    def kenlm_compacting(self) -> Run | None:
        if not kenlm_program("build_binary"):
            return None
        return self.build_binary(self.arpa_file, "trie", *SMALLEST_TRIE)

    @cached_property
    def probing_file(self) -> Path:
        if self.quick:
            # From our ARPA file, since lmplz's estimates differ slightly on so small a text.
            built = self.build_binary(self.arpa_file, "ours.probing")
            return self.scratch / "ours.probing" if built else self.arpa_file
        if self.given.probing or self.kenlm_building:
            return self.given.probing or self.scratch / "probing"
        raise Missing("--probing, or lmplz and build_binary in KENLM_BIN")

    @cached_property
    def trie_file(self) -> Path:
        if self.given.trie or self.kenlm_compacting:
            return self.given.trie or self.scratch / "trie"
        if self.quick:
            return ngram.example("harbour.klm")
        raise Missing("--trie, or build_binary in KENLM_BIN")

    @cached_property
    def probing(self) -> Any:
        return peer_module("kenlm").Model(str(self.probing_file))

    @cached_property
    def trie(self) -> Any:
        return peer_module("kenlm").Model(str(self.trie_file))
