"""`ngram train` and `ngram info`."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.output import aligned, json_option, notice, print_json, print_lines
from ngram.files import check_output, read_text

if TYPE_CHECKING:
    from ngram import Corpus, Model


def _epsilon(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ValueError(f"{text!r} is neither a number nor auto") from None


@click.command()
@options.files_argument
@click.option("-o", "--output", required=True, metavar="MODEL", help="Where to save the model.")
@click.option("--order", default=3, show_default=True, help="The n of n-gram.")
@click.option("--smoothing", help="kneser-ney, add-epsilon or mle.  [default: kneser-ney]")
@click.option("--epsilon", type=_epsilon, metavar="NUMBER|auto", help="Selects add-epsilon.")
@click.option(
    "--tokenizer", default="words", show_default=True, help="words, whitespace, chars or nltk."
)
@options.split_option
@click.option("--lowercase", is_flag=True, help="Lower the case of all text.")
@click.option("--punctuation/--no-punctuation", default=True, help="Keep punctuation tokens.")
@click.option("--min-count", default=1, help="Count rarer words as <unk>.")
@click.option("--vocabulary", metavar="FILE", help="Count words not listed there as <unk>.")
@options.encoding_option
@options.threads_option
@json_option
def train(
    files: tuple[str, ...],
    output: str,
    split: str,
    encoding: str | None,
    vocabulary: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a model on text files, folders, or - for standard input."""
    started = time.perf_counter()
    from ngram.formats.model_file import check_model_name

    check_model_name(output)
    corpus = ngram.read(*options.files_or_pipe(files), split=split, encoding=encoding)
    check_output(output, [*corpus.files, *filter(None, [vocabulary])])
    listed = None if vocabulary is None else _listed_words(vocabulary, encoding)
    with _progress_bar() as progress:
        model = ngram.train(corpus, vocabulary=listed, progress=progress, **settings)
        progress("Saving", 0.95)
        model.save(output)
    facts = _facts(model, output)
    if as_json:
        print_json([facts | {"splits": corpus.splits}])
        return
    notice(
        f"Read {_files_read(corpus)}: {facts['sentences']:,} sentences, {facts['tokens']:,} tokens."
    )
    notice(
        f"Order {model.order}, {model.smoothing}: {len(model.vocabulary):,} in the vocabulary, "
        f"{sum(model.sizes):,} n-grams."
    )
    notice(f"Saved {output} ({_size(facts['bytes'])}) in {time.perf_counter() - started:.1f} s.")


@click.command()
@options.model_argument
@json_option
def info(path: str, as_json: bool) -> None:
    """Show what a model holds and how it was trained."""
    model = ngram.load(path)
    facts = _facts(model, path)
    if as_json:
        print_json([facts])
        return
    tokenizer, folded = model.tokenizer, model.vocabulary.folded
    traits = {
        "lowercase": tokenizer.lowercase,
        "no punctuation": not tokenizer.punctuation,
        "line breaks are tokens": tokenizer.newlines,
    }
    summary = [
        ("order", str(model.order)),
        ("smoothing", str(model.smoothing)),
        ("tokenizer", ", ".join([tokenizer.name, *filter(traits.get, traits)])),
        ("trained on", f"{facts['sentences']:,} sentences, {facts['tokens']:,} tokens"),
        (
            "vocabulary",
            f"{len(model.vocabulary):,}" + f" ({folded:,} more as <unk>)" * (folded > 0),
        ),
        ("file", _size(facts["bytes"])),
    ]
    discounts = [
        " ".join(f"{amount:.4f}" for amount in order[:3])
        + ("" if order.estimated else "  (fixed: could not be estimated)")
        for order in model.smoothing.discounts
    ]
    orders = [("order", "n-grams", "discounts" if discounts else "")]
    for k, size in enumerate(model.sizes, 1):
        orders.append((str(k), f"{size:,}", discounts[k - 1] if discounts else ""))
    print_lines([*aligned(summary), "", *aligned(orders)])


def _listed_words(path: str, encoding: str | None) -> list[str]:
    from ngram.text.tokenizer import Tokenizer

    return Tokenizer("whitespace").tokens(read_text(path, encoding))


def _facts(model: "Model", path: str) -> dict[str, Any]:
    from ngram.text.vocabulary import EOS

    sentences = int(model.word_counts[EOS])
    return {
        "order": model.order,
        "smoothing": model.smoothing.name,
        "epsilon": model.smoothing.epsilon,
        "discounts": [order._asdict() for order in model.smoothing.discounts],
        "tokenizer": {k: v for k, v in asdict(model.tokenizer).items() if k != "spacing"},
        "sentences": sentences,
        "tokens": int(model.word_counts.sum(dtype=int)) - sentences,
        "vocabulary": len(model.vocabulary),
        "folded": model.vocabulary.folded,
        "ngrams": model.sizes,
        "bytes": Path(path).stat().st_size,
    }


def _files_read(corpus: "Corpus") -> str:
    if len(corpus.splits) == 1:
        return ", ".join(f"{name} as {split}" for name, split in corpus.splits.items())
    tally = Counter(corpus.splits.values()).most_common()
    return f"{len(corpus.splits):,} files, " + ", ".join(f"{n:,} as {split}" for split, n in tally)


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


@contextmanager
def _progress_bar() -> Iterator[Callable[[str, float], None]]:
    if not sys.stderr.isatty():
        yield lambda stage, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), BarColumn(), TimeElapsedColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading", total=1)
        yield lambda stage, share: bar.update(task, description=stage, completed=share)
