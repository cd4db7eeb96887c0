"""Scoring and writing with a trained model: in bulk, in single calls, and as commands."""

import pickle
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

import ngram
import ngram.kenlm

from .shared import (
    NGRAM,
    Bench,
    heading,
    kenlm_program,
    loop,
    part,
    peer_module,
    report,
    report_heading,
    report_runs,
    row,
    run,
    timings,
)

BEAM = 256
FIRST_CALL = """
import sys, time, ngram
model = ngram.load(sys.argv[1])
for call in sys.argv[2:]:
    started = time.perf_counter()
    eval(f"model.{call}")
print(time.perf_counter() - started)
"""


def beside(bench: Bench, work: str, peer: str, count: int, *calls: Callable[[], object]) -> None:
    """Report the microseconds of one item, for our call and then the peer's, on `count` items."""
    ours, theirs = (seconds / count * 1e6 for seconds in bench.side_by_side(*calls))
    report(work, f"{ours:.3g} µs", f"{peer}: {theirs:.3g} µs", theirs / ours)


def scoring_rates(bench: Bench, peer: Any, calls: dict[str, Callable[[list[str]], object]]) -> None:
    """Report each call on mix's test text, beside a loop over the `score` of KenLM's model."""
    lines = bench.lines("mix.test")
    millions = sum(len(line.split()) + 1 for line in lines) / 1e6
    ways = each_of(peer.score), *calls.values()
    seconds = bench.side_by_side(*(partial(way, lines) for way in ways))
    theirs, *rates = (millions / each for each in seconds)
    for work, ours in zip(calls, rates, strict=True):
        report(work, f"{ours:.3g} M tokens/s", f"`kenlm`: {theirs:.3g} M", ours / theirs)


def each_of(call: Callable[[str], object]) -> Callable[[list[str]], object]:
    return lambda lines: [call(line) for line in lines]


def our_steps(model: ngram.Model, sentences: list[list[str]]) -> None:
    start = model.start()
    for words in sentences:
        state = start
        for word in words:
            _, state = model.step(state, word)


def kenlm_steps(module: Any, model: Any, method: str, sentences: list[list[str]]) -> None:
    state, following, step = module.State(), module.State(), getattr(model, method)
    for words in sentences:
        model.BeginSentenceWrite(state)
        for word in words:
            step(state, word, following)
            state, following = following, state


def report_steps(bench: Bench, model: ngram.Model, peer: Any, sentences: list[list[str]]) -> None:
    theirs = partial(kenlm_steps, peer_module("kenlm"), peer, "BaseScore", sentences)
    count = sum(map(len, sentences))
    beside(bench, "`step`", "`BaseScore`", count, partial(our_steps, model, sentences), theirs)


# In bulk.


@part
def lookups(bench: Bench) -> None:
    """Score token ids on one thread, beside kenlm_benchmark."""
    # No public call scores ids.
    from ngram.scoring.score import score_stream
    from ngram.tokens.ids import encode

    models = {"in memory": bench.mix_in_memory, "mapped": bench.mix}
    stream = encode(bench.lines("mix.test"), bench.mix.tokenizer, bench.mix.vocabulary.columns)
    calls = [partial(score_stream, m._contents.tables, stream, 0.0) for m in models.values()]
    if program := kenlm_program("kenlm_benchmark"):
        command = [program, "-m", bench.probing_file]
        ids = subprocess.check_output([*command, "-v"], input=bench.text("mix.test").read_bytes())
        (bench.scratch / "ids").write_bytes(ids)
    ours, theirs = [], []
    for _ in range(bench.size(10, 2)):
        ours.append(timings(calls))
        if program:
            with (bench.scratch / "ids").open("rb") as file:
                said = subprocess.check_output([*command, "-q", "-t", "1"], stdin=file, text=True)
            theirs.append(float(re.findall(r"^Excluding load.*Wall: (.*)", said, re.M)[0]))
    report_heading()
    millions = (len(stream.ids) - len(stream.offsets) + 1) / 1e6
    peer = theirs and millions / statistics.median(theirs[1:])
    for where, rate in zip(models, millions / np.median(ours[1:], axis=0), strict=True):
        shown = (f"`kenlm_benchmark`: {peer:.1f} M", rate / peer) if peer else ()
        report(f"Look-ups from ids, one thread, {where}", f"{rate:.1f} M tokens/s", *shown)


@part
def score(bench: Bench) -> None:
    """Score mix's test text with `score_many`, beside KenLM, whose scores it must match."""
    peer, lines = bench.probing, bench.lines("mix.test")
    expected = [peer.score(line) for line in lines]
    np.testing.assert_allclose(bench.mix.score_many(lines, base=10), expected, rtol=1e-4)
    report_heading()
    calls = {
        "`score_many`": bench.mix.score_many,
        "The same on one thread": partial(bench.mix.score_many, threads=1),
        "`score_many`, in memory": bench.mix_in_memory.score_many,
    }
    scoring_rates(bench, peer, calls)


@part
def binaries(bench: Bench) -> None:
    """Score with KenLM's probing and trie files, beside KenLM."""
    report_heading()
    for kind in "probing", "trie":
        peer, path = getattr(bench, kind), getattr(bench, f"{kind}_file")
        model, wrapped = ngram.load(path), ngram.kenlm.Model(path)
        calls = {
            f"`score_many`, one thread, {kind}": partial(model.score_many, threads=1),
            f"A loop over `ngram.kenlm.Model.score`, {kind}": each_of(wrapped.score),
        }
        scoring_rates(bench, peer, calls)
        (opening,) = bench.side_by_side(partial(ngram.load, path))
        report(f"Opening it, with {len(model.vocabulary):,} words", f"{opening:.2f} s")


@part
def compact_scoring(bench: Bench) -> None:
    """Score with the compact model, beside KenLM's smallest trie."""
    peer, model = bench.trie, bench.compact
    report_heading()
    many = partial(model.score_many, threads=1)
    scoring_rates(bench, peer, {"`score_many`, one thread": many, "`score`": each_of(model.score)})
    report_steps(bench, model, peer, [" ".join(bench.lines("mix.test")[:5_000]).split()])


@part
def sample(bench: Bench) -> None:
    """Draw raw samples from Brown in bulk, and ones that hold a rare word, beside markovify."""
    sentences = [line.split() for line in bench.lines("brown.train")]
    options = {"state_size": 2, "parsed_sentences": sentences, "retain_original": False}
    peer = peer_module("markovify").Text(None, **options).compile()
    count = bench.size(20_000, 50)

    def markovify() -> list[str]:
        random.seed(1)
        return [peer.make_sentence(test_output=False) for _ in range(count)]

    report_heading()
    models = bench.brown, ngram.train(bench.lines("brown.train"), order=3)
    writers = [markovify, *(partial(model.sample, count, seed=1, raw=True) for model in models)]
    theirs, *rates = (
        sum(len(text.split()) for text in write()) / seconds / 1e6
        for write, seconds in zip(writers, bench.side_by_side(*writers), strict=True)
    )
    for model, ours in zip(models, rates, strict=True):
        work = f"`sample(raw=True)`, Brown, order 3, `{model.tokenizer.name}`"
        report(work, f"{ours:.1f} M words/s", f"markovify: {theirs:.2f} M", ours / theirs)

    word, count = rare_word(bench, bench.brown), bench.size(100, 2)
    (ours,) = bench.side_by_side(
        partial(bench.brown.sample, count, contains=word, seed=1, raw=True)
    )
    random.seed(1)
    started, found = time.perf_counter(), 0
    while found < count:
        found += word in peer.chain.walk()
    theirs = time.perf_counter() - started
    work = f'{count} raw samples that contain "{word}"'
    report(work, f"{ours:.1f} s", f"markovify, by rejection: {theirs:.0f} s", theirs / ours)


def rare_word(bench: Bench, model: ngram.Model) -> str:
    """In Brown, it is seen twice, like the rarest words there."""
    return model.vocabulary[bench.size(-1_000, 100)]


# Single calls.


@part
def step(bench: Bench) -> None:
    """Score one word at a time, beside KenLM."""
    report_heading()
    sentences = [[*line.split(), "</s>"] for line in bench.lines("mix.test")]
    report_steps(bench, bench.mix, bench.probing, sentences)


@part
def sentence(bench: Bench) -> None:
    """Score and explain one sentence at a time, beside KenLM."""
    model, peer, lines = bench.mix, bench.probing, bench.lines("mix.test")
    tens = [lines[i : i + 10] for i in range(0, len(lines), 10)]
    report_heading()
    for work, name, *calls in [
        ("`score`", "`score`", loop(model.score, lines), loop(peer.score, lines)),
        ("`score_many` of ten", "`score`", loop(model.score_many, tens), loop(peer.score, lines)),
        (
            "`evaluate([s])`",
            "`perplexity`",
            loop(lambda line: model.evaluate([line]).perplexity, lines),
            loop(lambda line: peer.perplexity(line), lines),
        ),
        (
            "`explain`, kept in a list",  # results that are kept cost the garbage collector time
            "`list(full_scores(s))`",
            lambda: [model.explain(line) for line in lines],
            lambda: [list(peer.full_scores(line)) for line in lines],
        ),
        (
            "`explain`, every token read",
            "`full_scores`",
            lambda: [[each.logprob for each in model.explain(line)] for line in lines],
            lambda: [[each[0] for each in peer.full_scores(line)] for line in lines],
        ),
    ]:
        beside(bench, work, name, len(lines), *calls)


@part
def one_sample(bench: Bench) -> None:
    """Draw one sample from Emma at a time, beside markovify."""
    novel = bench.text("emma")
    peer = peer_module("markovify").Text(novel.read_text("utf-8")).compile()
    model = ngram.train(ngram.read(novel))
    report_heading()
    for raw, count in (True, bench.size(5_000, 5)), (False, bench.size(1_000, 5)):
        ours = loop(lambda raw: model.sample(1, raw=raw), [raw] * count)
        theirs = loop(lambda raw: peer.make_sentence(test_output=not raw), [raw] * count)
        beside(bench, f"`sample(1, raw={raw})`", "markovify", count, ours, theirs)


@part
def kenlm_interface(bench: Bench) -> None:
    """Call `ngram.kenlm` on our model file, beside KenLM's module on its own."""
    sides = (ngram.kenlm, ngram.kenlm.Model(bench.mix_file)), (peer_module("kenlm"), bench.probing)
    lines = bench.lines("mix.test")[:20_000]
    split = [line.split() for line in lines]
    words = [word for each in split for word in each]
    report_heading()
    for name, items, job in [
        ("score", lines, lambda _, model: loop(model.score, lines)()),
        ("perplexity", lines, lambda _, model: loop(model.perplexity, lines)()),
        ("full_scores", lines, lambda _, model: loop(list, map(model.full_scores, lines))()),
        ("BaseScore", words, partial(kenlm_steps, method="BaseScore", sentences=split)),
        ("BaseFullScore", words, partial(kenlm_steps, method="BaseFullScore", sentences=split)),
        ("in", words, lambda _, model: [word in model for word in words]),
    ]:
        beside(bench, f"`{name}`", "`kenlm`", len(items), *(partial(job, *side) for side in sides))


@part
def decoding(bench: Bench) -> None:
    """Step a beam of states, over 1,024 pieces and over 50,000 words."""
    peer_module("sentencepiece").SentencePieceTrainer.train(
        input=bench.text("mix.test"),
        model_prefix=bench.scratch / "sp",
        vocab_size=bench.size(1024, 100),
        minloglevel=2,
    )
    text, test = ngram.read(bench.text("mix.train")), bench.lines("mix.test")[:5_000]
    listed = re.findall(r"(?m)^(.*)\t", (bench.scratch / "sp.vocab").read_text("utf-8"))
    tokenizer = f"sp:{bench.scratch / 'sp.model'}"
    pieces = ngram.train(islice(text, 200_000), 5, tokenizer=tokenizer, vocabulary=listed)
    common = ngram.train(text, 1, tokenizer="whitespace").vocabulary[3:50_000]
    heading(f"{BEAM} states, ms", "`next_logprobs`", "With `out=`", "Filling `out`", "`advance`")
    for model in pieces, ngram.train(text, 5, tokenizer="whitespace", vocabulary=common):
        # Each call has other states, as the steps of a search do.
        states = [model.start(words[:8]) for words in map(model.tokenizer.tokens, test)]
        beams = np.array(states[: len(states) // BEAM * BEAM]).reshape(-1, BEAM)
        out = model.next_logprobs(beams[0])
        columns = np.arange(BEAM) % len(model.vocabulary)
        seconds = bench.side_by_side(
            loop(model.next_logprobs, beams),
            loop(partial(model.next_logprobs, out=out), beams),
            loop(out.fill, range(len(beams))),
            loop(partial(model.advance, columns=columns), beams),
        )
        row(f"{len(model.vocabulary):,} words", *(f"{s * 1e3 / len(beams):.3f}" for s in seconds))


# Latency.


def latency(work: str, calls: Sequence[Callable[[], object]]) -> None:
    calls[0]()
    row(work, *(f"{1e3 * each:.3g} ms" for each in np.percentile(timings(calls), [50, 99])))


@part
def latencies(bench: Bench) -> None:
    """Predict, suggest and complete, after test sentences cut at a random word."""
    heading("Call", "Median", "99th percentile")
    mix, cases = bench.mix, [(" ".join(a), b[0]) for a, b in bench.contexts("mix.test", 2_000)]
    latency("`predict`, k = 10", [partial(mix.predict, a, 10) for a, _ in cases])
    latency("`suggest`, a letter typed", [partial(mix.suggest, f"{a} {b[0]}") for a, b in cases])
    latency("`prob`", [partial(mix.prob, b, a) for a, b in cases])
    latency("`is_copy`", [partial(mix.is_copy, a) for a, _ in cases])
    latency("`distribution`", [partial(mix.distribution, a) for a, _ in cases[:200]])
    latency("`most_common(5)`", [partial(mix.most_common, 5)] * 9)
    prompts = [" ".join(before) for before, _ in bench.contexts("brown.test", 300)]
    for name, model in ("Brown, order 3", bench.brown), ("mix", mix):
        latency(f"`complete`, {name}", [partial(model.complete, each) for each in prompts])
        latency(f"`continuation`, {name}", [partial(model.continuation, each) for each in prompts])
    raw = [partial(bench.brown.complete, each, raw=True) for each in prompts]
    latency("`complete(raw=True)`, Brown, order 3", raw)


@part
def fill(bench: Bench) -> None:
    """Fill one open blank, with the models of Brown and of mix, full and compact."""
    heading("Call", "Median", "99th percentile")
    texts = [" ".join([*a, "___", *b[1:]]) for a, b in bench.contexts("brown.test", 300)]
    models = {"Brown, order 3": bench.brown, "mix": bench.mix, "mix, compact": bench.compact}
    for name, model in models.items():
        latency(f"`fill`, {name}", [partial(model.fill, text) for text in texts])


@part
def compact_writing(bench: Bench) -> None:
    """Suggest, complete and sample with the compact model, beside the full one."""
    heading("Call", "Compact", "Full")
    for name, *arguments in ["suggest", "She s"], ["complete", "She said"], ["sample"]:
        files = bench.size([bench.compact_file, bench.mix_file], [bench.compact_file])
        row(f"`ngram {name}`", *(bench.command(name, path, *arguments) for path in files))
    prompts = [" ".join(before) for before, _ in bench.contexts("mix.test", 300)]
    for name, call in {
        "suggest": lambda model, prompt: model.suggest(f"{prompt} t"),
        "complete": lambda model, prompt: model.complete(prompt),
        # With a seed, since most samples without one are served from an earlier call's batch.
        "sample": lambda model, prompt: model.sample(1, seed=len(prompt)),
    }.items():
        models = bench.compact, bench.mix
        seconds = (timings(partial(call, model, each) for each in prompts) for model in models)
        row(f"`{name}`", *(f"{statistics.median(each) * 1e3:.3g} ms" for each in seconds))


@part
def first(bench: Bench) -> None:
    """Make the first call in a new process, straight after `load`."""
    heading("The first call", "Time")
    cases = [
        ["sample()", "sample(temperature=0.8)"],
        ["sample()"],
        ["sample(raw=True)"],
        ["predict('It was')"],
        ["suggest('It was a l')"],
        ["complete('It was')"],
    ]
    # Only a process's last call is timed, so a quick run makes them all in one.
    for calls in bench.size(cases, [[call for each in cases for call in each]]):
        command = [sys.executable, "-c", FIRST_CALL, bench.mix_file, *calls]
        seconds = np.median([float(subprocess.check_output(command)) for _ in range(bench.size(5))])
        row(f"`{calls[-1]}`", f"{seconds * 1e3:.0f} ms")


@part
def whole_models(bench: Bench) -> None:
    """Make the calls that pass over a whole model, on a small one and a large one."""
    heading("Call", "Seconds")
    path = bench.scratch / "other.ngram"
    for name, model in ("Brown, order 3", bench.brown), ("mix", bench.mix):
        calls = {
            "save": partial(model.save, path),
            "load": partial(ngram.load, path),
            "counts(2)": partial(model.counts, 2),
            "smoothed": partial(model.smoothed, "witten-bell"),
            "pruned": partial(model.pruned, min_counts=2),
            "updated": partial(model.updated, bench.lines("brown.test")),
            "pickle.dumps": partial(pickle.dumps, model),
            "sample(contains=a rare word)": partial(model.sample, contains=rare_word(bench, model)),
        }
        for call, seconds in zip(calls, timings(calls.values()), strict=True):
            row(f"`{call}`, {name}", f"{seconds:.2g}")


@part
def commands(bench: Bench) -> None:
    """Run short commands, and `ngram score` beside KenLM's query."""
    report_heading()
    (one := bench.scratch / "one.txt").write_text(bench.lines("mix.test")[0] + "\n", "utf-8")
    query = kenlm_program("query")
    for text in bench.size([bench.text("mix.train"), bench.text("mix.test"), one], [one]):
        ours = bench.command("score", bench.mix_file, text)
        theirs = query and run(query, "-v", "sentence", bench.probing_file, stdin=text)
        report_runs(f"`ngram score`, {text.stem}", ours, "`query`", theirs)
    report("`ngram --help`", bench.command("--help", repeats=9))
    for name, *arguments in [
        ["info"],
        ["explain", "it was late"],
        ["evaluate", bench.text("brown.test")],
        ["suggest", "it was l"],
        ["complete", "it was"],
        ["fill", "it was ___ ."],
        ["sample"],
    ]:
        report(f"`ngram {name}`, Brown, order 3", bench.command(name, bench.brown_file, *arguments))


@part
def cold(bench: Bench) -> None:
    """Run commands with nothing compiled yet."""
    heading("Command", "First run")
    cases = [["chain", "describe", ngram.example("market.csv")], ["demo"], ["compile"]]
    for command in bench.size(cases, cases[:1]):
        cache = str(bench.scratch / f"cache-{command[0]}")
        cost = run(*NGRAM, *command, NUMBA_CACHE_DIR=cache, NGRAM_INTERPRET="1")
        row(f"`ngram {' '.join(command[:2])}`", cost)
