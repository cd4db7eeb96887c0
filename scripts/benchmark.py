"""Time bulk work beside KenLM and markovify, and print the ratios.

    KENLM_BIN=kenlm/build/bin python scripts/benchmark.py CORPORA [PART ...]

CORPORA is the folder that make_corpora.py wrote. KENLM_BIN holds lmplz, build_binary and
kenlm_benchmark. Install the peers' Python packages with `pip install ".[bench]"`. Run it on an idle
Linux machine, with 6 GB free in the temporary folder.
"""

import random
import re
import statistics
import subprocess
import time
from functools import partial

import numpy as np
from fixtures import Fixtures, run_parts
from measuring import (
    NGRAM,
    kenlm_program,
    median_run,
    report,
    run,
    side_by_side,
    timings,
)

import ngram
from ngram.scoring.score import score_stream
from ngram.tokens.ids import encode


class Benchmark(Fixtures):
    def perplexity(self) -> None:
        brown, test = self.lines("brown.train"), self.lines("brown.test")
        for order, epsilon in (2, None), (3, None), (5, None), (2, 0.005):
            model = ngram.train(brown, order, epsilon=epsilon, tokenizer="whitespace")
            work = f"Perplexity, Brown, order {order}, {model.smoothing}"
            report(work, f"{model.evaluate(test).perplexity:.3f}")
        result = self.mix.evaluate(self.lines("mix.test"))
        report("Perplexity, mix, order 5, kneser-ney", f"{result.perplexity:.3f}")

    def train(self) -> None:
        peer = self.kenlm_training
        for tokenizer in "words", "whitespace":
            ours = self.training(
                "mix.train", "--order", 5, "--tokenizer", tokenizer, "--split", "lines"
            )
            work = f"`ngram train`, mix, order 5, `{tokenizer}`"
            report(work, str(ours), f"KenLM {peer}", peer.seconds / ours.seconds)
        # A virtual machine returns freed memory to its host, and is slow to get it again.
        rested = self.training("mix.train", "--order", 5, "--tokenizer", "whitespace", pause=10)
        report("The same after a pause", str(rested), "", peer.seconds / rested.seconds)
        sizes = ((self.scratch / name).stat().st_size / 1e6 for name in ("mix.ngram", "mix.kenlm"))
        report("The model file", *map("{:.0f} MB".format, sizes))

    def pruning(self) -> None:
        """By turns, since a run is slowed by the memory that the machine has lately given back."""
        output = self.scratch / "pruning.ngram"
        train = [*NGRAM, "train", self.corpora / "mix.train.txt", "-o", output]
        train += ["--order", 5, "--tokenizer", "whitespace"]
        rounds = [(run(*train), run(*train, "--prune-below", "1,2")) for _ in range(7)]
        whole, pruned = (sorted(runs)[3] for runs in zip(*rounds, strict=True))
        work = "`ngram train --prune-below 1,2`, mix, order 5"
        report(work, str(pruned), f"unpruned {whole}", whole.seconds / pruned.seconds)

    def prose(self) -> None:
        for order in 3, 5:
            raw = self.training("mix.raw", "--order", order)
            tokenised = self.training("mix.train", "--order", order, "--tokenizer", "whitespace")
            work = f"`ngram train`, raw prose, order {order}"
            report(work, str(raw), f"tokenised {tokenised}", raw.seconds / tokenised.seconds)

    def lookups(self) -> None:
        _ = self.kenlm_training
        program = [kenlm_program("kenlm_benchmark"), "-m", self.scratch / "mix.kenlm"]
        text = (self.corpora / "mix.test.txt").read_bytes()
        (ids := self.scratch / "ids").write_bytes(
            subprocess.check_output([*program, "-v"], input=text)
        )
        stream = encode(self.lines("mix.test"), self.mix.tokenizer, self.mix.vocabulary.columns)
        models, ours, theirs = {"in memory": self.mix, "mapped": self.mapped}, [], []
        for _ in range(10):
            ours.append(
                timings(
                    partial(score_stream, m._contents.tables, stream, 0.0) for m in models.values()
                )
            )
            with ids.open("rb") as file:
                said = subprocess.run(
                    [*program, "-q", "-t", "1"], stdin=file, capture_output=True, text=True
                )
            theirs.append(float(re.findall(r"^Excluding load.*Wall: (.*)", said.stdout, re.M)[0]))
        millions = (len(stream.ids) - len(stream.offsets) + 1) / 1e6
        peer = millions / statistics.median(theirs[1:])
        for where, rate in zip(models, millions / np.median(ours[1:], axis=0), strict=True):
            work = f"Look-ups from ids, one thread, {where}"
            report(work, f"{rate:.1f} M/s", f"`kenlm_benchmark` {peer:.1f} M", rate / peer)

    def score(self) -> None:
        peer, lines = self.kenlm, self.lines("mix.test")
        expected = [peer.score(line) for line in lines]
        np.testing.assert_allclose(self.mix.score_many(lines, base=10), expected, rtol=1e-4)
        millions = sum(len(line.split()) + 1 for line in lines) / 1e6
        seconds = side_by_side(
            lambda: [peer.score(line) for line in lines],
            partial(self.mix.score_many, lines),
            partial(self.mapped.score_many, lines),
            partial(self.mapped.score_many, lines, threads=1),
        )
        theirs, *rates = (millions / each for each in seconds)
        labels = [
            "`score_many`, in memory",
            "`score_many`",
            "`score_many`, one thread",
        ]
        for label, ours in zip(labels, rates, strict=True):
            work = f"{label}, mix.test"
            report(work, f"{ours:.1f} M tokens/s", f"`kenlm` {theirs:.1f} M", ours / theirs)

    def sample(self) -> None:
        def markovify() -> list[str]:
            random.seed(1)
            return [self.markovify.make_sentence(test_output=False) for _ in range(20_000)]

        models = self.brown, ngram.train(self.lines("brown.train"), order=3)
        writers = [
            markovify,
            *(partial(model.sample, 20_000, seed=1, raw=True) for model in models),
        ]
        theirs, *rates = (
            sum(len(text.split()) for text in write()) / seconds / 1e6
            for write, seconds in zip(writers, side_by_side(*writers), strict=True)
        )
        for model, ours in zip(models, rates, strict=True):
            work = f"`sample(raw=True)`, Brown, order 3, `{model.tokenizer.name}`"
            report(work, f"{ours:.1f} M words/s", f"markovify {theirs:.2f} M", ours / theirs)

    def contains(self) -> None:
        word = self.brown.vocabulary[-1_000]  # seen twice, like the rarest words of this corpus
        self.brown.save(path := self.scratch / "brown.ngram")
        command = [*NGRAM, "sample", path, "-n", 100, "--contains", word, "--seed", 1, "--raw"]
        process = median_run(*command, repeats=3)
        [ours] = side_by_side(partial(self.brown.sample, 100, contains=word, seed=1, raw=True))
        random.seed(1)
        started, found = time.perf_counter(), 0
        while found < 100:
            found += word in self.markovify.chain.walk()
        theirs = time.perf_counter() - started
        work = f'100 samples that contain "{word}", Brown, order 3'
        shown = f"{ours:.1f} s; as a command {process.seconds:.1f} s, {process.gigabytes:.2f} GB"
        report(work, shown, f"markovify, by rejection, {theirs:.0f} s", theirs / ours)


PARTS = [
    "train",
    "pruning",
    "prose",
    "lookups",
    "score",
    "sample",
    "contains",
    "perplexity",
]


if __name__ == "__main__":
    run_parts(Benchmark, __doc__, PARTS)
