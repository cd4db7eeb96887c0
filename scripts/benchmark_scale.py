"""Time training past memory beside lmplz, and on a Dask cluster.

    KENLM_BIN=kenlm/build/bin python scripts/benchmark_scale.py CORPORA [memory] [cluster]

The first run adds mix.tenfold.txt, 1 GB sampled from the smoothed model of mix, to CORPORA. It
needs 40 GB free in the temporary folder, and takes about a quarter of an hour.
"""

import filecmp
import os
import tempfile
from pathlib import Path

import numpy as np
import psutil
from measuring import NGRAM, arguments, lmplz, report, run

import ngram

MIX_WORDS = 21_676_443
OPTIONS = "--order", 5, "--tokenizer", "whitespace"


def tenfold(corpora: Path) -> Path:
    if not (path := corpora / "mix.tenfold.txt").exists():
        model = ngram.train(ngram.read(corpora / "mix.train.txt"), 5, tokenizer="whitespace")
        rng, words = np.random.default_rng(1), 0
        with path.with_suffix(".part").open("w", encoding="utf-8") as file:
            while words < 10 * MIX_WORDS:
                text = "\n".join([*model.sample(50_000, smoothed=True, seed=rng, raw=True), ""])
                file.write(text)
                words += text.count(" ") + 50_000
        path.with_suffix(".part").rename(path)
    return path


def memory(corpora: Path, scratch: Path) -> None:
    text, output = tenfold(corpora), scratch / "bounded.ngram"
    ours = run(*NGRAM, "train", text, *OPTIONS, "--memory", "2G", "-o", output, TMPDIR=str(scratch))
    model = f"{sum(ngram.load(output).sizes):,} n-grams, {output.stat().st_size / 1e9:.1f} GB"
    output.unlink()
    peer = lmplz(text, Path(os.devnull), "2G", scratch)
    work = f"`ngram train --memory 2G`, ten times mix ({model})"
    report(work, str(ours), f"`lmplz -S 2G` {peer}", peer.seconds / ours.seconds)


def cluster(corpora: Path, scratch: Path) -> None:
    from distributed import LocalCluster

    def seconds(processes: list[psutil.Process]) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    command = [*NGRAM, "train", corpora / "mix.train.txt", *OPTIONS, "-o"]
    run(*command, scratch / "alone.ngram")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as local:
        workers = [psutil.Process(nanny.pid) for nanny in local.workers.values()]
        command += [scratch / "shared.ngram", "--scheduler", local.scheduler_address]
        run(*command)  # so that no timing includes compiling
        before = seconds(workers), sum(os.times()[2:4])
        whole = run(*command)
        spent = seconds(workers) - before[0], sum(os.times()[2:4]) - before[1]
    if not filecmp.cmp(scratch / "alone.ngram", scratch / "shared.ngram", shallow=False):
        raise SystemExit("the cluster's model differs from the single-process one")
    report("`ngram train --scheduler`, mix, two workers", str(whole))
    for where, cost in zip(["the workers", "the client"], spent, strict=True):
        report(f"Processor time on {where}", f"{cost / MIX_WORDS * 1e6:.2f} µs a word")


PARTS = {"memory": memory, "cluster": cluster}


def main() -> None:
    corpora, parts = arguments(__doc__, PARTS)
    with tempfile.TemporaryDirectory() as scratch:
        small = corpora / "brown.train.txt"
        run(*NGRAM, "train", small, *OPTIONS, "--memory", "100M", "-o", Path(scratch) / "warm")
        for part in parts:
            PARTS[part](corpora, Path(scratch))


if __name__ == "__main__":
    main()
