"""The texts, models and peers that the benchmarks share, each made when first needed."""

import random
import tempfile
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from measuring import (
    NGRAM,
    Run,
    arguments,
    kenlm_program,
    lmplz,
    run,
)

import ngram


class Fixtures:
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

    def training(self, name: str, *options: object, pause: float = 0) -> Run:
        runs, output = [], self.scratch / "mix.ngram"
        for _ in range(5):
            output.unlink(missing_ok=True)
            time.sleep(pause)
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
    def mix_file(self) -> Path:
        self.mix.save(path := self.scratch / "kept.ngram")
        return path

    @cached_property
    def mapped(self) -> ngram.Model:
        """The same model from its file."""
        return ngram.load(self.mix_file)

    @cached_property
    def kenlm(self) -> Any:
        import kenlm

        _ = self.kenlm_training
        return kenlm.Model(str(self.scratch / "mix.kenlm"))

    @cached_property
    def brown(self) -> ngram.Model:
        return ngram.train(self.lines("brown.train"), order=3, tokenizer="whitespace")

    @cached_property
    def markovify(self) -> Any:
        import markovify

        sentences = [line.split() for line in self.lines("brown.train")]
        peer = markovify.Text(None, state_size=2, parsed_sentences=sentences, retain_original=False)
        return peer.compile()


def run_parts(kind: type[Fixtures], description: str, names: list[str]) -> None:
    corpora, parts = arguments(description, names)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = kind(corpora, Path(scratch))
        run(*NGRAM, "compile")  # so that no timing includes compiling
        print("| Work | ngram | Peer | Ratio |\n|---|---|---|---|")
        for part in parts:
            getattr(benchmark, part)()
