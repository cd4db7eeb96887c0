"""Measure what tuned discounts, the ensemble and adapting gain, and what they cost.

    NLTK_DATA=... python scripts/benchmark_prediction.py CORPORA [PART ...]

CORPORA is the folder that make_corpora.py wrote, and NLTK_DATA holds europarl_raw. Run it on an
idle Linux machine, with 4 GB free in the temporary folder.
"""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import nltk
from measuring import NGRAM, arguments, median_run, run, side_by_side

import ngram

ORDER = 5
LANGUAGES = ["german", "finnish", "french"]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def lines(*paths: Path) -> list[str]:
    return [line for path in paths for line in path.read_text("utf-8").splitlines()]


def compare(
    title: str, train: Sequence[str], dev: Sequence[str], test: Sequence[str], completion: bool
) -> None:
    fit = partial(ngram.train, train, ORDER, tokenizer="whitespace")
    plain, ensemble = fit(), fit(dev=dev, ensemble=True)
    typing = ["Top 1", "Top 3", "Keystrokes saved"] * completion
    heading(title, "Model", "Perplexity", "Of known tokens", *typing)
    for name, model, adapt in [
        ("Plain", plain, False),
        ("Tuned discounts", fit(dev=dev), False),
        ("Ensemble, without `dev`", fit(ensemble=True), False),
        ("Ensemble", ensemble, False),
        ("Plain, adaptive", plain, True),
        ("Ensemble, adaptive", ensemble, True),
    ]:
        result = model.evaluate(test, adapt=adapt, completion=completion)
        shares = (result.top1, result.top3, result.keystrokes_saved) if completion else ()
        perplexities = f"{result.perplexity:.1f}", f"{result.perplexity_known:.1f}"
        row(name, *perplexities, *(f"{share:.1%}" for share in shares))


def brown(corpora: Path, scratch: Path) -> None:
    train, dev, test = (lines(corpora / f"brown.{part}.txt") for part in ("train", "dev", "test"))
    compare("Brown", train, dev, test, completion=True)


def europarl(corpora: Path, scratch: Path) -> None:
    """Of each language's ten sittings, the last is the test text and the one before is dev."""
    for language in LANGUAGES:
        folder = Path(nltk.data.find(f"corpora/europarl_raw/{language}"))
        *train, dev, test = sorted(folder.iterdir())
        compare(f"Europarl, {language}", lines(*train), lines(dev), lines(test), completion=False)


def training(corpora: Path, name: str, model: Path, *options: object) -> list[object]:
    text = corpora / f"{name}.train.txt"
    settings = "--order", ORDER, "--tokenizer", "whitespace"
    return [*NGRAM, "train", text, "-o", model, *settings, *options]


def report_scoring(model: ngram.Model, test: list[str]) -> None:
    tokens = model.evaluate(test).tokens
    calls = {
        "Scoring, one thread": partial(model.score_many, test, threads=1),
        "Scoring, every core": partial(model.score_many, test),
        "Scoring while adapting": partial(model.evaluate, test, adapt=True),
    }
    for work, seconds in zip(calls, side_by_side(*calls.values()), strict=True):
        row(work, f"{tokens / seconds:,.0f} tokens a second")
    report_single_calls(model, test)


def microseconds_each(call: Callable[[Any], object], items: Sequence[object]) -> str:
    (seconds,) = side_by_side(lambda: [call(item) for item in items])
    return f"{seconds / len(items) * 1e6:,.1f}"


def report_single_calls(ensemble: ngram.Model, test: list[str]) -> None:
    """On sentences of 20 to 28 words, or their first four. The views have observed other text."""
    sentences = [line for line in test if 20 <= len(line.split()) <= 28][:200]
    prompts = [" ".join(line.split()[:4]) for line in sentences]
    blanked = [" ".join([*words[:6], "___", *words[7:]]) for words in map(str.split, sentences)]
    choices = ["cat", "house", "the", "was", "green"]
    plain = ensemble.smoothed("kneser-ney")
    views = {"Plain view": plain.adaptive(), "Ensemble view": ensemble.adaptive()}
    columns = {}
    for view in views.values():
        view.observe(test[-1_000:])
    for name, model in {"Plain": plain, "Ensemble": ensemble, **views}.items():
        calls = {
            "`step`": (partial(model.step, word="the"), list(map(model.start, prompts))),
            "`start`": (model.start, prompts),
            "`prob`": (partial(model.prob, "the"), prompts),
            "`score`": (model.score, sentences),
            "`explain`": (model.explain, sentences),
            "`predict`": (model.predict, prompts),
            "`distribution`": (model.distribution, prompts),
            "`fill`, five choices": (partial(model.fill, choices=choices), blanked),
            "`fill`, an open blank": (model.fill, blanked[:10]),
        }
        if name in views:
            calls["`observe`"] = views[name].observe, sentences
        columns[name] = {work: microseconds_each(*call) for work, call in calls.items()}
    heading("Single calls, in µs", "Call", *columns)
    for work in columns["Ensemble view"]:
        row(work, *(column.get(work, "") for column in columns.values()))


def speed(corpora: Path, scratch: Path) -> None:
    heading("Brown, time", "Work", "Cost")
    path, dev = scratch / "brown.ngram", ("--dev", corpora / "brown.dev.txt")
    for work, options in [
        ("Training with `--dev`", dev),
        ("Training with `--ensemble`", ("--ensemble",)),
        ("Training with both", ("--ensemble", *dev)),
    ]:
        cost = median_run(*training(corpora, "brown", path, *options), repeats=3)
        size = path.stat().st_size / 1e6
        row(work, f"{cost}; the file is {size:.0f} MB")
    report_scoring(ngram.load(path), lines(corpora / "brown.test.txt"))


def mix(corpora: Path, scratch: Path) -> None:
    heading("mix, without dev", "Work", "Result")
    path, test = scratch / "mix.ngram", lines(corpora / "mix.test.txt")
    for name, options in ("Plain", ()), ("Ensemble", ("--ensemble",)):
        cost, size = run(*training(corpora, "mix", path, *options)), path.stat().st_size / 1e9
        row(name, f"{cost.seconds:.0f} s, {cost.gigabytes:.2f} GB; the file is {size:.2f} GB")
        model = ngram.load(path)
        for label, adapt in (name, False), (f"{name}, adaptive", True):
            result = model.evaluate(test, adapt=adapt)
            row(label, f"perplexity {result.perplexity:.1f}, {result.perplexity_known:.1f} known")
    report_scoring(model, test)


PARTS = {part.__name__: part for part in (brown, europarl, speed, mix)}


def main() -> None:
    corpora, parts = arguments(__doc__, PARTS)
    with tempfile.TemporaryDirectory() as scratch:
        # So that no timing includes compiling.
        run(*NGRAM, "train", ngram.example("harbour.txt"), "--ensemble", "-o", Path(scratch, "m"))
        for part in parts:
            PARTS[part](corpora, Path(scratch))


if __name__ == "__main__":
    main()
