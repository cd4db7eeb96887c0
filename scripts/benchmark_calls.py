"""Time single calls and short commands, beside KenLM and markovify where they have the like.

    KENLM_BIN=kenlm/build/bin python scripts/benchmark_calls.py CORPORA [PART ...]

It needs what benchmark.py does, and KenLM's `query`.
"""

import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from fixtures import Fixtures, run_parts
from measuring import NGRAM, kenlm_program, median_run, report, run, side_by_side, timings

import ngram

FIRST_CALL = """
import sys, time, ngram
model = ngram.load(sys.argv[1])
for call in sys.argv[2:]:
    started = time.perf_counter()
    eval(f"model.{call}")
print(time.perf_counter() - started)
"""


def loop(call: Callable[[Any], object], items: Iterable[Any]) -> Callable[[], None]:
    def each() -> None:
        for item in items:
            call(item)

    return each


def beside(
    work: str, peer: str, count: int, ours: Callable[[], object], theirs: Callable[[], object]
) -> None:
    own, other = (seconds / count * 1e6 for seconds in side_by_side(ours, theirs))
    report(work, f"{own:.3g} µs", f"{peer} {other:.3g} µs", other / own)


def latency(work: str, calls: Sequence[Callable[[], object]]) -> None:
    calls[0]()
    median, slow = np.percentile(timings(calls), [50, 99]) * 1e3
    report(work, f"{median:.2g} ms", f"99th percentile {slow:.2g} ms")


class Calls(Fixtures):
    def step(self) -> None:
        import kenlm

        model, peer = self.mapped, self.kenlm
        sentences = [[*line.split(), "</s>"] for line in self.lines("mix.test")]

        def ours() -> None:
            start = model.start()
            for words in sentences:
                state = start
                for word in words:
                    _, state = model.step(state, word)

        def theirs() -> None:
            state, following = kenlm.State(), kenlm.State()
            for words in sentences:
                peer.BeginSentenceWrite(state)
                for word in words:
                    peer.BaseScore(state, word, following)
                    state, following = following, state

        beside("`step`", "`BaseScore`", sum(map(len, sentences)), ours, theirs)

    def sentence(self) -> None:
        model, peer, lines = self.mapped, self.kenlm, self.lines("mix.test")
        tens = [lines[i : i + 10] for i in range(0, len(lines), 10)]
        for work, name, ours, theirs in [
            ("`score`", "`score`", loop(model.score, lines), peer.score),
            ("`score_many` of ten", "`score`", loop(model.score_many, tens), peer.score),
            (
                "`evaluate([s])`",
                "`perplexity`",
                loop(lambda line: model.evaluate([line]).perplexity, lines),
                lambda line: peer.perplexity(line),
            ),
        ]:
            beside(work, name, len(lines), ours, loop(theirs, lines))
        # Results that are kept cost the garbage collector time.
        beside(
            "`explain`, kept in a list",
            "`list(full_scores(s))`",
            len(lines),
            lambda: [model.explain(line) for line in lines],
            lambda: [list(peer.full_scores(line)) for line in lines],
        )
        beside(
            "`explain`, every token read",
            "`full_scores`",
            len(lines),
            lambda: [[each.logprob for each in model.explain(line)] for line in lines],
            lambda: [[each[0] for each in peer.full_scores(line)] for line in lines],
        )

    def sample(self) -> None:
        import markovify

        novel = self.corpora / "emma.txt"
        model, peer = ngram.train(ngram.read(novel)), markovify.Text(novel.read_text()).compile()
        ours = loop(lambda _: model.sample(1, raw=True), range(5_000))
        theirs = loop(lambda _: peer.make_sentence(test_output=False), range(5_000))
        beside("`sample(1, raw=True)`, Emma", "markovify, untested,", 5_000, ours, theirs)
        ours = loop(lambda _: model.sample(1), range(1_000))
        theirs = loop(lambda _: peer.make_sentence(), range(1_000))
        beside("`sample(1)`, Emma", "`make_sentence()`", 1_000, ours, theirs)

    def first(self) -> None:
        """Each in a new process, straight after `load`."""
        for calls in [
            ["predict('It was')"],
            ["suggest('It was a l')"],
            ["complete('It was')"],
            ["sample(raw=True)"],
            ["sample()"],
            ["sample()", "sample(temperature=0.8)"],
        ]:
            command = [sys.executable, "-c", FIRST_CALL, self.mix_file, *calls]
            seconds = np.median([float(subprocess.check_output(command)) for _ in range(5)])
            report(f"The first `{calls[-1]}`", f"{seconds * 1e3:.0f} ms")

    def latencies(self) -> None:
        cases = [(" ".join(a), b) for a, b in self.contexts("mix.test", 2_000)]
        mix = self.mapped
        latency("`predict`, k = 10", [partial(mix.predict, a, 10) for a, _ in cases])
        latency(
            "`suggest`, a letter typed", [partial(mix.suggest, f"{a} {b[0][0]}") for a, b in cases]
        )
        latency("`prob`", [partial(mix.prob, b[0], a) for a, b in cases])
        latency("`is_copy`", [partial(mix.is_copy, a) for a, _ in cases])
        latency("`distribution`", [partial(mix.distribution, a) for a, _ in cases[:200]])
        cases = [(" ".join(a), " ".join(b[1:])) for a, b in self.contexts("brown.test", 300)]
        for name, model in ("Brown, order 3", self.brown), ("mix", mix):
            latency(f"`complete`, {name}", [partial(model.complete, a) for a, _ in cases])
            latency(f"`continuation`, {name}", [partial(model.continuation, a) for a, _ in cases])
            latency(f"`fill`, {name}", [partial(model.fill, f"{a} ___ {b}") for a, b in cases])
        latency(
            "`complete(raw=True)`, Brown, order 3",
            [partial(self.brown.complete, a, raw=True) for a, _ in cases],
        )

    def whole_models(self) -> None:
        """Calls that pass over a model, on a small one and a large one."""
        for name, model in ("Brown, order 3", self.brown), ("mix", self.mapped):
            path = self.scratch / "other.ngram"
            calls = {
                "save": partial(model.save, path),
                "load": partial(ngram.load, path),
                "counts(2)": partial(model.counts, 2),
                "smoothed": partial(model.smoothed, "witten-bell"),
                "pruned": partial(model.pruned, min_counts=2),
                "updated": partial(model.updated, self.lines("brown.test")),
                "pickle.dumps": partial(pickle.dumps, model),
                "sample(contains=a rare word)": partial(
                    model.sample, contains=model.vocabulary[-1_000]
                ),
            }
            for call, seconds in zip(calls, timings(calls.values()), strict=True):
                report(f"`{call}`, {name}", f"{seconds:.2g} s")

    def commands(self) -> None:
        _ = self.kenlm_training
        (one := self.scratch / "one.txt").write_text(self.lines("mix.test")[0] + "\n", "utf-8")
        query = [kenlm_program("query"), "-v", "sentence", self.scratch / "mix.kenlm"]
        for text in self.corpora / "mix.train.txt", self.corpora / "mix.test.txt", one:
            ours = median_run(*NGRAM, "score", self.mix_file, text, repeats=3).seconds
            with text.open("rb") as file:
                started = time.perf_counter()
                subprocess.run(
                    query,
                    stdin=file,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    check=True,
                )
                theirs = time.perf_counter() - started
            report(
                f"`ngram score`, {text.stem}",
                f"{ours:.2f} s",
                f"`query` {theirs:.2f} s",
                theirs / ours,
            )
        self.brown.save(path := self.scratch / "brown.ngram")
        report("`ngram --help`", f"{median_run(*NGRAM, '--help', repeats=9).seconds:.2f} s")
        for name, *arguments in [
            ["info"],
            ["explain", "it was late"],
            ["evaluate", self.corpora / "brown.test.txt"],
            ["suggest", "it was l"],
            ["complete", "it was"],
            ["fill", "it was ___ ."],
            ["sample"],
        ]:
            seconds = median_run(*NGRAM, name, path, *arguments, repeats=3).seconds
            report(f"`ngram {name}`, Brown, order 3", f"{seconds:.2f} s")

    def cold(self) -> None:
        """With nothing compiled yet."""
        for i, command in enumerate(
            [["demo"], ["chain", "describe", ngram.example("market.csv")], ["compile"]]
        ):
            cache = str(self.scratch / f"empty-{i}")
            first = run(*NGRAM, *command, NUMBA_CACHE_DIR=cache, NGRAM_INTERPRET="1")
            report(f"`ngram {' '.join(command[:2])}`, first run", f"{first.seconds:.1f} s")


PARTS = ["step", "sentence", "sample", "first", "latencies", "whole_models", "commands", "cold"]

if __name__ == "__main__":
    run_parts(Calls, __doc__, PARTS)
