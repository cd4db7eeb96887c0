"""Time writing and reading ARPA, and scoring with KenLM's binaries, beside KenLM; measure pruning.

    KENLM_BIN=kenlm/build/bin python scripts/benchmark_arpa.py CORPORA [PART ...]

CORPORA is the folder that make_corpora.py wrote. KENLM_BIN holds lmplz and build_binary. Run it on
an idle Linux machine, with 8 GB free in the temporary folder.
"""

import os
import tempfile
from pathlib import Path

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
)

import ngram
import ngram.kenlm

PARTS = ["speed", "binaries", "pruning", "pruned_training"]


def compare(work: str, ours: Run, peer: str, theirs: Run) -> None:
    report(work, str(ours), f"`{peer}` {theirs}", theirs.seconds / ours.seconds)


def speed(corpora: Path, scratch: Path) -> None:
    ours, theirs, text = scratch / "ours.arpa", scratch / "theirs.arpa", corpora / "mix.train.txt"
    train = [*NGRAM, "train", "--order", 5, "--tokenizer", "whitespace", "-o", ours]
    convert = [*NGRAM, "convert", "-o", scratch / "mix.ngram"]
    run(*train, corpora / "brown.train.txt")  # so that no timing includes compiling
    run(*convert, ours)

    writing = median_run(*train, text, repeats=3)
    ours.unlink()
    compare("Text to ARPA, mix, order 5", writing, "lmplz", lmplz(text, theirs, "4G", scratch))
    os.sync()
    # Both read lmplz's file, whose order of lines is not ours, and save what they made of it.
    reading = median_run(*convert, theirs, repeats=3)
    built = run(kenlm_program("build_binary"), theirs, scratch / "mix.kenlm")
    compare("ARPA to a model file, mix, order 5", reading, "build_binary", built)


def binaries(corpora: Path, scratch: Path) -> None:
    arpa, lines = scratch / "mix.arpa", (corpora / "mix.test.txt").read_text("utf-8").splitlines()
    lmplz(corpora / "mix.train.txt", arpa, "4G", scratch)
    for kind, *options in ["probing"], ["trie", "-q", 8, "-b", 8, "-a", 22]:
        run(kenlm_program("build_binary"), *options, kind, arpa, scratch / kind)
        os.sync()
        score_binary(scratch / kind, lines)
    convert = [*NGRAM, "convert", "-o", scratch / "mix.ngram"]
    run(*convert, ngram.example("harbour.klm"), NGRAM_INTERPRET="0")
    report("KenLM's trie to a model file, mix, order 5", str(run(*convert, scratch / "trie")))


def score_binary(path: Path, lines: list[str]) -> None:
    import kenlm

    model, ours, peer = ngram.load(path), ngram.kenlm.Model(path), kenlm.Model(str(path))
    tokens = model.evaluate(lines).tokens
    many, loop, theirs, opening = side_by_side(
        lambda: model.score_many(lines, threads=1),
        lambda: list(map(ours.score, lines)),
        lambda: list(map(peer.score, lines)),
        lambda: ngram.load(path),
    )
    for call, seconds in (
        ("`score_many`, one thread", many),
        ("A loop over `kenlm.Model.score`", loop),
    ):
        rates = (f"{tokens / each / 1e6:.1f}M tokens/s" for each in (seconds, theirs))
        report(f"{call}, KenLM's {path.name} file of mix", *rates, ratio=theirs / seconds)
    report(f"Opening it, with {len(model.vocabulary):,} words", f"{opening:.2f} s")


def pruning(corpora: Path, scratch: Path) -> None:
    text, test = corpora / "brown.train.txt", ngram.read(corpora / "brown.test.txt")
    lmplz(text, scratch / "pruned.arpa", "4G", scratch, "--prune", 0, 1)
    theirs = ngram.load(scratch / "pruned.arpa")
    size, peer = sum(theirs.sizes), f"`lmplz --prune 0 1` {theirs.evaluate(test).perplexity:.2f}"
    model = ngram.train(ngram.read(text), 5, tokenizer="whitespace")
    model.save(scratch / "whole.arpa")
    for label, whole in ("", model), (", without counts", ngram.load(scratch / "whole.arpa")):
        perplexity = whole.pruned(size=size).evaluate(test).perplexity
        report(f"Perplexity, Brown, order 5, pruned to {size:,}{label}", f"{perplexity:.2f}", peer)


def pruned_training(corpora: Path, scratch: Path) -> None:
    text, ours, arpa = corpora / "mix.train.txt", scratch / "mix.ngram", scratch / "theirs.arpa"
    train = [*NGRAM, "train", "--order", 5, "--tokenizer", "whitespace", "--prune-below", "1,2"]
    for memory in "100M", "4G":  # so that no timing includes compiling
        run(*train, "--memory", memory, "-o", ours, corpora / "brown.train.txt")
    for memory in "4G", "600M":
        counted = lmplz(text, arpa, memory, scratch, "--prune", 0, 1)
        built = run(kenlm_program("build_binary"), arpa, scratch / "mix.kenlm")
        theirs = Run(counted.seconds + built.seconds, max(counted.gigabytes, built.gigabytes))
        bound = ["--memory", memory] if memory == "600M" else []
        trained = median_run(*train, *bound, "-o", ours, text, repeats=3)
        work = " ".join(["Training mix, order 5, pruned", *bound])
        compare(work, trained, f"lmplz -S {memory} --prune 0 1 + build_binary", theirs)
    models, test = [ngram.load(ours), ngram.load(arpa)], ngram.read(corpora / "mix.test.txt")
    report("Its n-grams, by order", *(" + ".join(f"{n:,}" for n in m.sizes) for m in models))
    report("Its perplexity", *(f"{m.evaluate(test).perplexity:.2f}" for m in models))


def main() -> None:
    corpora, parts = arguments(__doc__, PARTS)
    print("| Work | ngram | Peer | Ratio |\n|---|---|---|---|")
    for part in parts:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](corpora, Path(scratch))


if __name__ == "__main__":
    main()
