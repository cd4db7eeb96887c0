"""Time training past memory beside lmplz, and on a Dask cluster.

    KENLM_BIN=kenlm/build/bin python scripts/benchmark_scale.py CORPORA [memory] [cluster]

The first run adds mix.tenfold.txt, 1 GB sampled from the smoothed model of mix, to CORPORA. It
needs 40 GB free in the temporary folder, and takes about a quarter of an hour. That is all for
`memory`: `cluster` alone needs only mix, 4 GB and two minutes.
"""

import filecmp
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from measuring import NGRAM, Run, arguments, lmplz, report, run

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


class ClusterRun(NamedTuple):
    whole: Run
    processor: dict[str, float]
    """The seconds of processor time that the client, the workers and the scheduler took."""
    busy: list[float]
    """For how many seconds no task was running, one was, and so on."""


def cluster(corpora: Path, scratch: Path) -> None:
    command = [*NGRAM, "train", corpora / "mix.train.txt", *OPTIONS, "-o"]
    alone, shared = scratch / "alone.ngram", scratch / "shared.ngram"
    run(*command, alone)
    for workers in 1, 2:
        whole, processor, busy = on_cluster([*command, shared], workers)
        if not filecmp.cmp(alone, shared, shallow=False):
            raise SystemExit("the cluster's model differs from the single-process one")
        report(f"`ngram train --scheduler`, mix, workers: {workers}", str(whole))
        for where, cost in processor.items():
            each = f"{cost / MIX_WORDS * 1e6:.2f} µs a word"
            report(f"Processor time on the {where}", f"{cost:.1f} s, {each}")
        share = processor["client"] / (processor["client"] + processor["workers"])
        report("The client's share, of its own and the workers'", f"{share:.0%}")
        for running, seconds in enumerate(busy):
            report(f"Time with tasks running: {running}", f"{seconds:.1f} s")


def on_cluster(command: list[object], workers: int) -> ClusterRun:
    """The median of three runs. The scheduler is in this process."""
    from distributed import Client, LocalCluster, get_task_stream

    def processor_times() -> dict[str, float]:
        pids = (nanny.pid for nanny in local.workers.values())
        on_workers = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)
        times = os.times()
        return {"client": sum(times[2:4]), "workers": on_workers, "scheduler": sum(times[:2])}

    def measured() -> ClusterRun:
        before = processor_times()
        with get_task_stream(client) as stream:
            whole = run(*command, "--scheduler", local.scheduler_address)
        spent = {where: now - before[where] for where, now in processor_times().items()}
        steps = [step for task in stream.data for step in task["startstops"]]
        spans = np.array([(s["start"], s["stop"]) for s in steps if s["action"] == "compute"])
        order = spans.ravel().argsort()
        running = np.where(order % 2, -1, 1).cumsum()[:-1].clip(0, workers)
        busy = np.bincount(running, np.diff(spans.ravel()[order]), workers + 1)[1:]
        return ClusterRun(whole, spent, [whole.seconds - busy.sum(), *busy])

    options = {"n_workers": workers, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as local, Client(local) as client:
        measured()  # so that no timing includes compiling
        return sorted((measured() for _ in range(3)), key=lambda each: each.whole)[1]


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
