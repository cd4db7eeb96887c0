"""Time ngram's language models beside KenLM and markovify, and print the ratios.

    KENLM_BIN=kenlm/build/bin python scripts/benchmark.py CORPORA [PART ...]

CORPORA is the folder that make_corpora.py wrote. KENLM_BIN holds lmplz, build_binary and
kenlm_benchmark. Install the peers' Python packages with `pip install ".[bench]"`. Run it on an idle
Linux machine, with 6 GB free in the temporary folder.
"""

import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from measuring import (
    NGRAM,
    Run,
    arguments,
    kenlm_program,
    lmplz,
    median_run,
    report,
    run,
    side_by_side,
    timings,
)

import ngram
from ngram.scoring.stream import score_stream
from ngram.tokens.ids import encode


class Benchmark:
    def __init__(self, corpora: Path, scratch: Path) -> None:
        self.corpora, self.scratch = corpora, scratch

    def lines(self, name: str) -> list[str]:
        return (self.corpora / f"{name}.txt").read_text("utf-8").splitlines()

    def contexts(self, name: str, number: int) -> list[tuple[list[str], list[str]]]:
        """Held-out sentences, each cut in two at a random word."""
        rng = random.Random(1)
        sentences = [line.split() for line in rng.sample(self.lines(name), number)]
        cuts = [rng.randrange(len(words)) for words in sentences]
        return [(words[:cut], words[cut:]) for words, cut in zip(sentences, cuts, strict=True)]

    def training(self, name: str, *options: object) -> Run:
        runs, output = [], self.scratch / "mix.ngram"
        for _ in range(5):
            output.unlink(missing_ok=True)
            runs.append(run(*NGRAM, "train", self.corpora / f"{name}.txt", "-o", output, *options))
        return sorted(runs)[2]

    @cached_property
    def kenlm_training(self) -> Run:
        text, arpa = self.corpora / "mix.train.txt", self.scratch / "mix.arpa"
        runs = [
            lmplz(text, arpa, "4G", self.scratch),
            run(kenlm_program("build_binary"), arpa, self.scratch / "mix.kenlm"),
        ]
        arpa.unlink()
        return Run(sum(each.seconds for each in runs), max(each.gigabytes for each in runs))

    @cached_property
    def mix(self) -> ngram.Model:
        corpus = ngram.read(self.corpora / "mix.train.txt")
        return ngram.train(corpus, order=5, tokenizer="whitespace")

    @cached_property
    def mapped(self) -> ngram.Model:
        """The same model from its file, whose small pages cost more to reach."""
        self.mix.save(self.scratch / "kept.ngram")
        return ngram.load(self.scratch / "kept.ngram")

    @cached_property
    def brown(self) -> ngram.Model:
        return ngram.train(self.lines("brown.train"), order=3, tokenizer="whitespace")

    @cached_property
    def markovify(self) -> Any:
        import markovify

        sentences = [line.split() for line in self.lines("brown.train")]
        peer = markovify.Text(None, state_size=2, parsed_sentences=sentences, retain_original=False)
        return peer.compile()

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
        sizes = ((self.scratch / name).stat().st_size / 1e6 for name in ("mix.ngram", "mix.kenlm"))
        report("The model file", *map("{:.0f} MB".format, sizes))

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
        import kenlm

        _ = self.kenlm_training
        peer, lines = kenlm.Model(str(self.scratch / "mix.kenlm")), self.lines("mix.test")
        expected = [peer.score(line) for line in lines]
        np.testing.assert_allclose(self.mix.score_many(lines, base=10), expected, rtol=1e-4)
        millions = sum(len(line.split()) + 1 for line in lines) / 1e6
        seconds = side_by_side(
            lambda: [peer.score(line) for line in lines],
            partial(self.mix.score_many, lines),
            partial(self.mapped.score_many, lines),
            partial(self.mapped.score_many, lines, threads=1),
            lambda: [self.mapped.score(line) for line in lines],
        )
        theirs, *rates = (millions / each for each in seconds)
        labels = [
            "`score_many`, in memory",
            "`score_many`",
            "`score_many`, one thread",
            "A loop over `score`",
        ]
        for label, ours in zip(labels, rates, strict=True):
            work = f"{label}, mix.test"
            report(work, f"{ours:.1f} M tokens/s", f"`kenlm` {theirs:.1f} M", ours / theirs)

    def sample(self) -> None:
        def markovify() -> list[str]:
            random.seed(1)
            return [self.markovify.make_sentence(test_output=False) for _ in range(20_000)]

        models = self.brown, ngram.train(self.lines("brown.train"), order=3)
        writers = [markovify, *(partial(model.sample, 20_000, seed=1) for model in models)]
        theirs, *rates = (
            sum(len(text.split()) for text in write()) / seconds / 1e6
            for write, seconds in zip(writers, side_by_side(*writers), strict=True)
        )
        for model, ours in zip(models, rates, strict=True):
            work = f"`sample`, Brown, order 3, `{model.tokenizer.name}`"
            report(work, f"{ours:.1f} M words/s", f"markovify {theirs:.2f} M", ours / theirs)

    def start(self) -> None:
        self.brown.save(path := self.scratch / "brown.ngram")
        report("`ngram --help`", f"{median_run(*NGRAM, '--help', repeats=9).seconds:.2f} s")
        warm = median_run(*NGRAM, "complete", path, "it was", repeats=5)
        report("`ngram complete`, Brown, order 3", f"{warm.seconds:.2f} s")
        first = run(
            *NGRAM, "demo", NUMBA_CACHE_DIR=str(self.scratch / "empty"), NGRAM_INTERPRET="1"
        )
        report("`ngram demo`, first run", f"{first.seconds:.1f} s")

    def predict(self) -> None:
        cases = self.contexts("mix.test", 5_000)
        for letters in range(4):
            calls = [
                partial(self.mix.predict, " ".join(before), 10, prefix=after[0][:letters])
                for before, after in cases
            ]
            calls[0]()
            median, slow = np.percentile(timings(calls), [50, 99]) * 1e6
            work = f"`predict`, k = 10, mix, order 5, prefix of {letters}"
            report(work, f"{median:.0f} µs; {slow:.0f} µs at the 99th percentile")

    def search(self) -> None:
        cases = self.contexts("brown.test", 300)
        self.report_latency(
            "`complete`, k = 5, Brown, order 3",
            [partial(self.brown.complete, " ".join(before), 5) for before, _ in cases],
        )
        self.report_latency(
            "`fill`, one blank, Brown, order 3",
            [partial(self.brown.fill, " ".join([*a, "___", *b[1:]]), 5) for a, b in cases],
        )

    def report_latency(self, work: str, calls: Sequence[Callable[[], object]]) -> None:
        calls[0]()
        median, slow = np.percentile(timings(calls), [50, 99]) * 1e3
        report(work, f"{median:.1f} ms; {slow:.0f} ms at the 99th percentile")

    def contains(self) -> None:
        word = self.brown.vocabulary[-1_000]  # seen twice, like the rarest words of this corpus
        self.brown.save(path := self.scratch / "brown.ngram")
        command = [*NGRAM, "sample", path, "-n", 100, "--contains", word, "--seed", 1]
        process = median_run(*command, repeats=3)
        [ours] = side_by_side(partial(self.brown.sample, 100, contains=word, seed=1))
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
    "prose",
    "lookups",
    "score",
    "sample",
    "start",
    "predict",
    "search",
    "contains",
    "perplexity",
]


def main() -> None:
    corpora, parts = arguments(__doc__, PARTS)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(corpora, Path(scratch))
        run(*NGRAM, "compile")  # so that no timing includes compiling
        print("| Work | ngram | Peer | Ratio |\n|---|---|---|---|")
        for part in parts:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
