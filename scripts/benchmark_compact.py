"""Measure the compact model of mix beside KenLM's smallest, and beside the full model.

    KENLM_BIN=kenlm/build/bin python scripts/benchmark_compact.py CORPORA [PART ...]

CORPORA is the folder that make_corpora.py wrote. KENLM_BIN holds build_binary. Run it on an idle
Linux machine, with 5 GB free in the temporary folder.
"""

import math
import statistics
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from fixtures import Fixtures, run_parts
from measuring import NGRAM, Run, kenlm_program, median_run, report, run, side_by_side, timings

import ngram


class Benchmark(Fixtures):
    @cached_property
    def compact_file(self) -> Path:
        self.mix.compact().save(path := self.scratch / "compact.ngram")
        return path

    @cached_property
    def compact(self) -> ngram.Model:
        return ngram.load(self.compact_file)

    @cached_property
    def kenlm_building(self) -> Run:
        self.mix.save(arpa := self.scratch / "mix.arpa")
        options = "-q", 8, "-b", 8, "-a", 22, "trie"
        return run(kenlm_program("build_binary"), *options, arpa, self.scratch / "mix.trie")

    @cached_property
    def trie(self) -> Any:
        import kenlm

        _ = self.kenlm_building
        return kenlm.Model(str(self.scratch / "mix.trie"))

    def making(self) -> None:
        peer, command = self.kenlm_building, [*NGRAM, "compact", "-o", self.scratch / "made.ngram"]
        sources = {
            "from the model file": [self.mix_file],
            "with `--memory 400M`": [self.mix_file, "--memory", "400M"],
            "from ARPA": [self.scratch / "mix.arpa"],
        }
        for label, arguments in sources.items():
            ours = median_run(*command, *arguments, repeats=3)
            report(f"Making it, {label}", str(ours), str(peer), peer.seconds / ours.seconds)
        files = {"The file": self.compact_file, "Without counts": self.scratch / "made.ngram"}
        theirs = (self.scratch / "mix.trie").stat().st_size / 1e6
        for label, path in files.items():
            size = path.stat().st_size / 1e6
            report(label, f"{size:.1f} MB", f"{theirs:.1f} MB", theirs / size)

    def rounding(self) -> None:
        lines = self.lines("mix.test")
        exact, ours = (
            np.array([token.logprob for line in lines for token in model.explain(line)])
            for model in (self.mix, self.compact)
        )
        theirs = np.array([each[0] for line in lines for each in self.trie.full_scores(line)])
        theirs *= math.log(10)
        perplexities = (f"{math.exp(-each.mean()):.3f}" for each in (ours, theirs))
        report(f"Perplexity, {math.exp(-exact.mean()):.3f} in full", *perplexities)
        errors = (abs(each - exact) for each in (ours, theirs))
        shown = (f"{each.mean():.3f}; {np.quantile(each, 0.99):.3f}" for each in errors)
        report("A token's error in nats: mean; 99th percentile", *shown)

        prompts = [" ".join(before) for before, _ in self.contexts("mix.test", 500)]
        states = [self.compact.start(prompt) for prompt in prompts]
        sums = np.array([np.exp(self.compact.next_logprobs([each])).sum() for each in states])
        report("The sum of a context's probabilities", f"{sums.min():.3f} to {sums.max():.3f}")
        firsts: dict[str, Callable[[ngram.Model, str], object]] = {
            "suggestion": lambda model, prompt: model.suggest(f"{prompt} ", 1),
            "completion": lambda model, prompt: model.complete(prompt, partial=False)[0].text,
        }
        for label, first in firsts.items():
            same = [first(self.compact, prompt) == first(self.mix, prompt) for prompt in prompts]
            report(f"The same first {label} as the full model", f"{statistics.mean(same):.1%}")

    def scoring(self) -> None:
        import kenlm

        peer, model, lines = self.trie, self.compact, self.lines("mix.test")
        words = " ".join(lines[:5_000]).split()

        def our_steps() -> None:
            state = model.start()
            for word in words:
                _, state = model.step(state, word)

        def their_steps() -> None:
            state, following = kenlm.State(), kenlm.State()
            peer.BeginSentenceWrite(state)
            for word in words:
                peer.BaseScore(state, word, following)
                state, following = following, state

        many, single, loop = side_by_side(
            partial(model.score_many, lines, threads=1),
            lambda: [model.score(line) for line in lines],
            lambda: [peer.score(line) for line in lines],
        )
        millions = sum(len(line.split()) + 1 for line in lines) / 1e6
        for work, ours in ("`score_many`, one thread", many), ("`score`", single):
            report(work, f"{millions / ours:.2f} M/s", f"{millions / loop:.2f} M/s", loop / ours)
        ours, theirs = (each / len(words) * 1e6 for each in side_by_side(our_steps, their_steps))
        report("`step`", f"{ours:.2f} µs", f"{theirs:.2f} µs", theirs / ours)

    def generating(self) -> None:
        for command, *arguments in ["sample"], ["complete", "She said"], ["suggest", "She s"]:
            ours, full = (
                median_run(*NGRAM, command, path, *arguments, repeats=3)
                for path in (self.compact_file, self.mix_file)
            )
            report(f"`ngram {command}`", str(ours), f"in full {full}")
        prompts = [" ".join(before) for before, _ in self.contexts("mix.test", 300)]
        calls: dict[str, Callable[[ngram.Model, str], object]] = {
            "suggest": lambda model, prompt: model.suggest(f"{prompt} t"),
            "complete": lambda model, prompt: model.complete(prompt),
            "sample": lambda model, prompt: model.sample(1),
        }
        for name, call in calls.items():
            ours, full = (
                statistics.median(timings(partial(call, model, each) for each in prompts)) * 1e3
                for model in (self.compact, self.mapped)
            )
            report(f"`{name}`", f"{ours:.3g} ms", f"in full {full:.3g} ms")


if __name__ == "__main__":
    run_parts(Benchmark, __doc__, ["making", "rounding", "scoring", "generating"])
