"""A first run compiles nothing and gives the same results; after `ngram compile`, nor does any."""

import doctest
import importlib
import os
import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core.registry import CPUDispatcher

import ngram
from ngram.runtime import variants
from ngram.runtime.dispatch import Kernel
from tests.cli.running import run
from tests.runtime.both_ways import both_ways

README = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
SMALL_CHAIN = """
import ngram
chain = ngram.Chain([[0.9, 0.075, 0.025], [0.15, 0.8, 0.05], [0.25, 0.25, 0.5]], list("abc"))
answers = chain.stationary(), chain.passages("c"), chain.limit("a"), chain.visits("a", until="c")
print([list(map(float.hex, answer.values())) for answer in answers])
print(chain.hit("a", "c"), chain.paths("a", "c"), chain.period(), chain.entropy_rate())
print(ngram.Chain.fit([chain.simulate(50, "a", seed=1)], order=2).matrix.data.tolist())
"""
THREE_SENTENCES = """
import ngram
print(ngram.train(["I like cats.", "I like dogs a lot.", "We like cats a lot."]).sample(3, seed=1))
"""
TYPICAL_COMMANDS = """
demo
train book.txt -o m.ngram --order 5
train book.txt -o chars.ngram --tokenizer chars --smoothing witten-bell
train book.txt -o disk.ngram --memory 1M
score m.ngram book.txt
score chars.ngram book.txt --json
evaluate m.ngram book.txt
explain m.ngram "It was late."
predict m.ngram "It was"
suggest m.ngram "It w"
complete m.ngram "It was"
complete m.ngram "It was" --raw --avoid late
continuation m.ngram "It w"
fill m.ngram "It was ___."
sample m.ngram -n 20 --temperature 0.7
sample m.ngram --contains harbour --novel
sample m.ngram --about "the bell" --sentences 2
sources m.ngram "It was late."
convert m.ngram m.arpa
score m.arpa book.txt
merge m.ngram m.ngram -o merged.ngram
prune m.ngram --size 4000 -o small.ngram
compact m.ngram -o compact.ngram
score compact.ngram book.txt
sample compact.ngram -n 20
complete compact.ngram "It w"
convert compact.ngram compact.arpa
compare book.txt book.txt --order 2
chain describe market.csv
chain simulate market.csv 9 --start Bull
"""


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "ngram", "demo"],
        ["-m", "ngram", "chain", "describe", str(ngram.example("market.csv"))],
        ["-c", SMALL_CHAIN],
        ["-c", THREE_SENTENCES],
    ],
    ids=["demo", "chain command", "chain in Python", "three sentences"],
)
def test_a_first_run_compiles_nothing_and_prints_the_same(tmp_path, arguments):
    cold, warm = (
        subprocess.check_output([sys.executable, *arguments], env=os.environ | settings)
        for settings in ({"NUMBA_CACHE_DIR": str(tmp_path), "NGRAM_INTERPRET": "1"}, {})
    )
    assert cold == warm
    assert list(tmp_path.glob("*/*/*")) == []


def test_interpreted_kernels_give_the_bits_of_compiled_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", README))
    with both_ways(budget=400_000, most_calls=2) as first_runs:
        run("demo")
        exec(SMALL_CHAIN, {})
    with both_ways(budget=20_000, most_calls=4) as the_rest:
        exec(doctest.script_from_examples(examples), {})
        run("compile")
    assert not first_runs.differed + the_rest.differed
    assert not first_runs.declined
    assert len(first_runs.agreed + the_rest.agreed) > 50


@pytest.fixture
def calls(monkeypatch):
    """The kernels that Python calls, each with its arguments' types."""
    made = set()

    def call(kernel, *arguments):
        made.add((kernel, tuple(map(numba.typeof, arguments))))
        return CPUDispatcher.__call__(kernel, *arguments)

    monkeypatch.setattr(Kernel, "__call__", call, raising=False)
    return made


def kernels_in(namespace, names):
    return {namespace[name] for name in names if isinstance(namespace.get(name), Kernel)}


def test_after_compile_there_is_nothing_left_to_compile(calls, tmp_path, monkeypatch):
    *stages, last = run("compile").stderr.splitlines()
    assert stages[-1].startswith(f"[{len(stages)}/{len(stages)}]")
    assert last.startswith("Ready in")
    readied = calls.copy()

    monkeypatch.chdir(tmp_path)
    Path("book.txt").write_bytes(ngram.example("harbour.txt").read_bytes() * 3)
    Path("market.csv").write_bytes(ngram.example("market.csv").read_bytes())
    for command in TYPICAL_COMMANDS.strip().splitlines():
        run(*shlex.split(command))
    assert calls - readied == set()

    reached, waiting = set(), {kernel for kernel, _ in readied}
    while waiting:
        reached.add(kernel := waiting.pop())
        function = kernel.py_func
        waiting |= kernels_in(function.__globals__, function.__code__.co_names) - reached
        for (generic, _), body in variants._VARIANTS.items():
            if generic is function:
                waiting |= {body.__globals__[body.__name__]} - reached
    modules = pkgutil.walk_packages(ngram.__path__, "ngram.")
    namespaces = [vars(importlib.import_module(module.name)) for module in modules]
    kernels = set().union(*(kernels_in(each, each) for each in namespaces))
    # Inlined helpers and the shared containers are compiled only with their callers.
    missed = [each for each in kernels - reached if not each.targetoptions.get("forceinline")]
    names = [f"{each.__module__}.{each.__name__}" for each in missed]
    assert [name for name in names if not name.startswith("ngram.runtime.algorithms")] == []


def test_compile_says_when_it_cannot_keep_its_work(monkeypatch):
    monkeypatch.setattr("ngram.runtime.kernel_cache.failed_saves", ["No space left on device"])
    assert "No space left on device; set NUMBA_CACHE_DIR" in run("compile", fails=True).stderr
    monkeypatch.setattr("ngram.runtime.kernel_cache.writable_folder", lambda: None)
    assert "nowhere to keep" in run("compile", fails=True).stderr
