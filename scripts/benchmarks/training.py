"""Training, converting, pruning and compacting: the time, memory, size and perplexity of each.

Where KenLM's programs are not found, our own figures are printed alone.
"""

import filecmp
import math
import os
import statistics
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import ngram

from .shared import (
    NGRAM,
    ORDER_5,
    Bench,
    Run,
    heading,
    median_run,
    megabytes,
    part,
    peer_module,
    report,
    report_heading,
    report_runs,
    row,
    run,
    timings,
)

MIX_WORDS = 21_676_443


def training(bench: Bench, name: str, *options: object, pause: float = 0) -> Run:
    """The median of five runs, each of which writes a new file."""
    runs, output = [], bench.scratch / "trained.ngram"
    for _ in range(bench.size(5)):
        output.unlink(missing_ok=True)
        time.sleep(bench.size(pause, 0))
        runs.append(run(*NGRAM, "train", bench.text(name), "-o", output, *options))
    return median_run(runs)


@part
def train(bench: Bench) -> None:
    """Train on mix, beside lmplz and build_binary."""
    peer = "`lmplz` + `build_binary`"
    theirs = bench.kenlm_building and bench.kenlm_counting.then(bench.kenlm_building)
    report_heading()
    for tokenizer in "words", "whitespace":
        options = "--order", 5, "--tokenizer", tokenizer, "--split", "lines"
        ours = training(bench, "mix.train", *options)
        report_runs(f"`ngram train`, mix, order 5, `{tokenizer}`", ours, peer, theirs)
    size = megabytes(bench.scratch / "trained.ngram")
    report("The model file", size, megabytes(bench.probing_file) if theirs else "")


@part
def rested(bench: Bench) -> None:
    """Train on mix after a pause, in which a virtual machine gives freed memory to its host."""
    theirs = bench.kenlm_building and bench.kenlm_counting.then(bench.kenlm_building)
    report_heading()
    ours = training(bench, "mix.train", *ORDER_5, pause=10)
    report_runs("`ngram train`, after 10 s", ours, "`lmplz` + `build_binary`", theirs)


@part
def prose(bench: Bench) -> None:
    """Train on raw prose, beside the same text tokenised."""
    heading("Order", "Raw prose", "Tokenised", "Times as long")
    for order in bench.size([3, 5], [3]):
        raw = training(bench, "mix.raw", "--order", order)
        tokenised = training(bench, "mix.train", "--order", order, "--tokenizer", "whitespace")
        row(order, raw, tokenised, f"{raw.seconds / tokenised.seconds:.1f}")


@part
def arpa(bench: Bench) -> None:
    """Write and read ARPA, and convert KenLM's trie, beside lmplz and build_binary."""
    report_heading()
    written, convert = bench.scratch / "ours.arpa", ["convert", "-o", bench.scratch / "read.ngram"]
    writing = bench.command("train", *ORDER_5, "-o", written, bench.text("mix.train"))
    report_runs("Text to ARPA, mix, order 5", writing, "`lmplz`", bench.kenlm_counting)
    os.sync()
    # Both read lmplz's file, whose order of lines is not ours, and save what they made of it.
    source = bench.scratch / "lmplz.arpa" if bench.kenlm_counting else written
    reading = bench.command(*convert, source)
    report_runs("ARPA to a model file", reading, "`build_binary`", bench.kenlm_building)
    written.unlink()
    if bench.quick or bench.given.trie or bench.kenlm_compacting:
        report("KenLM's trie to a model file", bench.command(*convert, bench.trie_file, repeats=1))


@part
def pruned_training(bench: Bench) -> None:
    """Train on mix with --prune-below, in memory and within a bound, beside lmplz --prune."""
    report_heading()
    text, ours, arpa = bench.text("mix.train"), bench.scratch / "p.ngram", bench.scratch / "p.arpa"
    for memory, bound in ("4G", []), ("600M", ["--memory", "600M"]):
        counted = bench.lmplz(text, arpa, memory, "--prune", 0, 1)
        theirs = counted and counted.then(bench.build_binary(arpa, "p.probing"))
        trained = bench.command("train", *ORDER_5, "--prune-below", "1,2", *bound, "-o", ours, text)
        work = " ".join(["Training mix, order 5, pruned", *bound])
        report_runs(work, trained, f"`lmplz -S {memory} --prune 0 1` + `build_binary`", theirs)
    models = [ngram.load(path) for path in ([ours, arpa] if theirs else [ours])]
    test = ngram.read(bench.text("mix.test"))
    report("Its n-grams, by order", *(" + ".join(f"{n:,}" for n in m.sizes) for m in models))
    report("Its perplexity", *(f"{m.evaluate(test).perplexity:.2f}" for m in models))


@part
def perplexity(bench: Bench) -> None:
    """The perplexity of Brown and of mix, and of Brown pruned beside lmplz --prune."""
    report_heading()
    brown, test = bench.lines("brown.train"), bench.lines("brown.test")
    for order, epsilon in (2, 0.005), (2, None), (3, None), (5, None):
        model = ngram.train(brown, order, epsilon=epsilon, tokenizer="whitespace")
        report(f"Brown, order {order}, {model.smoothing}", f"{model.evaluate(test).perplexity:.3f}")
    report("mix, order 5", f"{bench.mix.evaluate(bench.lines('mix.test')).perplexity:.3f}")

    arpa = bench.scratch / "brown-pruned.arpa"
    size, peer = sum(model.pruned(min_counts=2).sizes), ""
    if bench.lmplz(bench.text("brown.train"), arpa, "4G", "--prune", 0, 1):
        theirs = ngram.load(arpa)
        size = sum(theirs.sizes)
        peer = f"`lmplz --prune 0 1`: {theirs.evaluate(test).perplexity:.2f}"
    without_counts = ngram.load(bench.saved(model, "brown.arpa"))
    for label, whole in ("", model), (", without counts", without_counts):
        result = whole.pruned(size=size).evaluate(test)
        report(f"Brown, order 5, pruned to {size:,}{label}", f"{result.perplexity:.2f}", peer)


@part
def counts(bench: Bench) -> None:
    """Train on Brown with counts, and smooth lists of n-grams that were cut off."""
    train, test = bench.lines("brown.train"), bench.lines("brown.test")
    zipf = np.random.default_rng(0).zipf(2, len(train))
    trials = {"None": None, "Small": zipf, "Trillions of tokens": zipf * 10**5}
    calls = [partial(ngram.train, train, counts=counts) for counts in trials.values()]
    best = np.min([timings(calls, time.process_time) for _ in range(bench.size(5))], axis=0)
    heading("Counts", "Seconds of CPU")
    for name, each in zip(trials, best, strict=True):
        row(name, f"{each:.2f}")

    heading("Least count", "`from_counts`", "Pruned Kneser-Ney")
    listed = dict(each for n in (1, 2, 3) for each in bench.brown.most_common(n, None))
    for least in 2, 5, 40:
        cut = {gram: n for gram, n in listed.items() if n >= least or len(gram) == 1}
        pair = ngram.from_counts(cut, tokenizer="whitespace"), bench.brown.pruned(min_counts=least)
        row(least, *(f"{each.evaluate(test).perplexity_known:.0f}" for each in pair))


@part
def compact_size(bench: Bench) -> None:
    """Make the compact model of mix from its model file, beside KenLM's smallest trie."""
    report_heading()
    theirs = None if bench.given.trie else bench.kenlm_compacting
    ours = bench.command("compact", bench.mix_file, "-o", made := bench.scratch / "made.ngram")
    report_runs("Making it from the model file", ours, "`build_binary`", theirs)
    report_size(bench, "The file", made)


@part
def compact_making(bench: Bench) -> None:
    """Make the compact model of mix within a bound on memory, and from ARPA."""
    report_heading()
    for label, *arguments in [
        ("with `--memory 400M`", bench.mix_file, "--memory", "400M"),
        ("from ARPA", bench.arpa_file),
    ]:
        ours = bench.command("compact", *arguments, "-o", made := bench.scratch / "made.ngram")
        report_runs(f"Making it {label}", ours, "`build_binary`", bench.kenlm_compacting)
    report_size(bench, "The file, without counts", made)


def report_size(bench: Bench, label: str, path: Path) -> None:
    if bench.given.trie or bench.kenlm_compacting:
        ratio = bench.trie_file.stat().st_size / path.stat().st_size
        report(label, megabytes(path), megabytes(bench.trie_file), ratio)
    else:
        report(label, megabytes(path))


@part
def compact_rounding(bench: Bench) -> None:
    """What rounding costs the compact model of mix, and KenLM's smallest trie."""
    peer_module("kenlm")
    report_heading()
    full, compact, lines = bench.mix, bench.compact, bench.lines("mix.test")
    exact, ours = (
        np.array([token.logprob for line in lines for token in model.explain(line)])
        for model in (full, compact)
    )
    theirs = np.array([each[0] for line in lines for each in bench.trie.full_scores(line)])
    theirs *= math.log(10)
    perplexities = (f"{math.exp(-each.mean()):.3f}" for each in (ours, theirs))
    report(f"Perplexity, {math.exp(-exact.mean()):.3f} in full", *perplexities)
    errors = (abs(each - exact) for each in (ours, theirs))
    shown = (f"{each.mean():.3f}; {np.quantile(each, 0.99):.3f}" for each in errors)
    report("A token's error in nats: mean; 99th percentile", *shown)

    prompts = [" ".join(before) for before, _ in bench.contexts("mix.test", 500)]
    sums = [np.exp(compact.next_logprobs([compact.start(each)])).sum() for each in prompts]
    report("The sum of a context's probabilities", f"{min(sums):.3f} to {max(sums):.3f}")
    for label, first in {
        "suggestion": lambda model, prompt: model.suggest(f"{prompt} ", 1),
        "completion": lambda model, prompt: model.complete(prompt, partial=False)[0].text,
    }.items():
        same = [first(compact, prompt) == first(full, prompt) for prompt in prompts]
        report(f"The same first {label} as the full model", f"{statistics.mean(same):.1%}")


@part
def memory(bench: Bench) -> None:
    """Train on ten times mix in 2 GB, beside lmplz. It needs 40 GB of disk and 15 minutes."""
    report_heading()
    text, output = tenfold(bench), bench.scratch / "bounded.ngram"
    options = *ORDER_5, "--memory", "2G", "-o", output
    ours = run(*NGRAM, "train", text, *options, TMPDIR=str(bench.scratch))
    model = f"{sum(ngram.load(output).sizes):,} n-grams, {megabytes(output)}"
    output.unlink()
    theirs = bench.lmplz(text, Path(os.devnull), "2G")
    report_runs(f"`--memory 2G`, ten times mix ({model})", ours, "`lmplz -S 2G`", theirs)


def tenfold(bench: Bench) -> Path:
    """1 GB sampled from the smoothed model of mix. It is kept with the other corpora."""
    if not (path := bench.text("mix.tenfold")).exists():
        rng, words, batch = np.random.default_rng(1), 0, bench.size(50_000, 1_000)
        with path.with_suffix(".part").open("w", encoding="utf-8") as file:
            while words < bench.size(10 * MIX_WORDS):
                text = "\n".join([*bench.mix.sample(batch, smoothed=True, seed=rng, raw=True), ""])
                file.write(text)
                words += text.count(" ") + batch
        path.with_suffix(".part").rename(path)
    return path


class ClusterRun(NamedTuple):
    whole: Run
    processor: dict[str, float]
    """The seconds of processor time that the client, the workers and the scheduler took."""
    busy: list[float]
    """For how many seconds no task was running, one was, and so on."""


@part
def cluster(bench: Bench) -> None:
    """Train on mix with --scheduler, on a Dask cluster on this machine."""
    report_heading()
    command = [*NGRAM, "train", bench.text("mix.train"), *ORDER_5, "-o"]
    alone, shared = bench.scratch / "alone.ngram", bench.scratch / "shared.ngram"
    run(*command, alone)
    for workers in bench.size([1, 2], [1]):
        whole, processor, busy = on_cluster(bench, [*command, shared], workers)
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


def on_cluster(bench: Bench, command: list[object], workers: int) -> ClusterRun:
    """The median of three runs. The scheduler is in this process."""
    distributed = peer_module("distributed")

    def processor_times() -> dict[str, float]:
        pids = (nanny.pid for nanny in local.workers.values())
        on_workers = sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)
        times = os.times()
        return {"client": sum(times[2:4]), "workers": on_workers, "scheduler": sum(times[:2])}

    def measured() -> ClusterRun:
        before = processor_times()
        with distributed.get_task_stream(client) as stream:
            whole = run(*command, "--scheduler", local.scheduler_address)
        spent = {where: now - before[where] for where, now in processor_times().items()}
        steps = [step for task in stream.data for step in task["startstops"]]
        spans = np.array([(s["start"], s["stop"]) for s in steps if s["action"] == "compute"])
        order = spans.ravel().argsort()
        running = np.where(order % 2, -1, 1).cumsum()[:-1].clip(0, workers)
        busy = np.bincount(running, np.diff(spans.ravel()[order]), workers + 1)[1:]
        return ClusterRun(whole, spent, [whole.seconds - busy.sum(), *busy])

    options = {"n_workers": workers, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as local,
        distributed.Client(local) as client,
    ):
        if not bench.quick:
            measured()  # so that no timing includes compiling
        runs = sorted((measured() for _ in range(bench.size(3))), key=lambda each: each.whole)
        return runs[len(runs) // 2]
