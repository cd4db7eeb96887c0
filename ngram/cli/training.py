"""`ngram train` and `from-counts`, then `demo` and `compile`, which train on the built-in story."""

import logging
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.inspecting import file_size, model_facts
from ngram.cli.options import amount, json_option, notice, print_json, report_left_out
from ngram.errors import NgramError, optional_module
from ngram.io.atomic import check_output
from ngram.io.files import read_text

if TYPE_CHECKING:
    from ngram import Corpus, Model

_CONNECT_SECONDS = 10
_HELD_OUT = 10  # the demo holds out every tenth sentence
_REMEDY = "set NUMBA_CACHE_DIR to a folder that can be written, here and wherever ngram runs"


@click.command()
@options.files_argument
@click.option("-o", "--output", required=True, metavar="MODEL", help="Where to save the model.")
@options.force_option
@click.option("--order", type=int, help="The n of n-gram.  [default: 4, or one for each weight]")
@click.option(
    "--smoothing",
    help="kneser-ney (the default), absolute, witten-bell, katz, interpolated, stupid-backoff, "
    "add-epsilon or mle.",
)
@click.option("--epsilon", type=options.epsilon, metavar="NUMBER|auto", help="Selects add-epsilon.")
@click.option(
    "--weights",
    type=options.numbers,
    metavar="W,W",
    help="Of the orders, the unigrams' first. Selects interpolated.  [default: learned]",
)
@click.option("--discount", type=float, help="For kneser-ney or absolute.  [default: estimated]")
@click.option(
    "--tokenizer",
    default="words",
    show_default=True,
    help="words, whitespace, chars, nltk, hf:FILE, sp:FILE or ccnet:FILE.",
)
@options.reading_options
@options.count_column_option
@click.option("--lowercase", is_flag=True, help="Lower the case of all text.")
@click.option("--punctuation/--no-punctuation", default=True, help="Keep punctuation tokens.")
@click.option("--min-count", default=1, help="Count rarer words as <unk>.")
@click.option("--vocabulary", metavar="FILE", help="Count words not listed there as <unk>.")
@click.option(
    "--prune-below",
    type=options.count_or_counts,
    metavar="N|1,N,...",
    help="Drop n-grams seen less often: one count, or one for each order from 1.",
)
@options.distinct_option
@click.option(
    "--keep-sentences/--no-keep-sentences",
    default=True,
    help="Keep training sentences in the model, which writes better with them.",
)
@click.option("--dev", metavar="FILE", multiple=True, help="Held-out text to tune on.")
@click.option("--ensemble", is_flag=True, help="Add word classes: slower, and predicts better.")
@options.threads_option
@options.memory_option
@click.option("--scheduler", "client", metavar="ADDRESS", help="Train on this Dask cluster.")
@json_option
def train(
    files: tuple[str, ...],
    output: str,
    force: bool,
    vocabulary: str | None,
    dev: tuple[str, ...],
    client: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Train a model on text files, folders, or - for standard input."""
    started = time.perf_counter()
    from ngram.corpus.reading import read_held_out
    from ngram.formats.dispatch import saved_format

    is_arpa, _ = saved_format(output)
    if is_arpa and settings["ensemble"]:
        raise NgramError("ARPA cannot hold an ensemble; save it as .ngram, or drop --ensemble")
    how = options.take_reading_options(settings)
    corpus = ngram.read(*options.files_or_pipe(files), **how)
    held_out = read_held_out(*dev, **how) if dev else None
    others = vocabulary, *options.tokenizer_files(settings["tokenizer"])
    inputs = [*corpus.files, *(held_out.files if held_out else ()), *filter(None, others)]
    check_output(output, inputs, None if force else options.MODEL)
    listed = None if vocabulary is None else _listed_words(vocabulary, how["encoding"])
    with _connected(client) as cluster, _progress_bar() as progress:
        model = ngram.train(
            corpus, vocabulary=listed, dev=held_out, client=cluster, progress=progress, **settings
        )
        progress("Saving", 0.95)
        model.save(output, threads=settings["threads"])
    facts = model_facts(model, output)
    if as_json:
        print_json([facts | {"splits": corpus.splits, "left_out": corpus.left_out}])
        return
    sentences, tokens = amount(facts["sentences"], "sentence"), amount(facts["tokens"], "token")
    notice(f"Read {_files_read(corpus)}: {sentences}, {tokens}.")
    report_left_out(corpus)
    _report(model, facts["bytes"], output, started)


@click.command("from-counts")
@options.files_argument
@click.option("-o", "--output", required=True, metavar="MODEL", help="Where to save the model.")
@options.force_option
@click.option("--tokenizer", default="words", help="For queries: words, whitespace or nltk.")
@click.option("--lowercase", is_flag=True, help="Lower the case of all text.")
@click.option("--column", help="Where the phrases are, in a wider table.")
@click.option("--count-column", metavar="COLUMN", help="Where the counts are, in a wider table.")
@options.encoding_option
@json_option
def from_counts(
    files: tuple[str, ...], output: str, force: bool, as_json: bool, **settings: Any
) -> None:
    """Make a model from lists of words or phrases with their counts."""
    started, files = time.perf_counter(), options.files_or_pipe(files)
    check_output(output, ngram.read(*files).files, None if force else options.MODEL)
    model = ngram.from_counts(files, **settings)
    model.save(output)
    facts = model_facts(model, output)
    if as_json:
        print_json([facts])
    else:
        _report(model, facts["bytes"], output, started)


def _report(model: "Model", size: int, output: str, started: float) -> None:
    notice(
        f"Order {model.order}, {model.smoothing}: {len(model.vocabulary):,} in the vocabulary, "
        f"{sum(model.sizes):,} n-grams."
    )
    notice(f"Saved {output} ({file_size(size)}) in {time.perf_counter() - started:.1f} s.")


def _listed_words(path: str, encoding: str | None) -> list[str]:
    from ngram.tokens.tokenizer import Tokenizer

    return Tokenizer("whitespace").tokens(read_text(path, encoding))


def _files_read(corpus: "Corpus") -> str:
    if len(corpus.splits) == 1:
        return ", ".join(f"{name} as {split}" for name, split in corpus.splits.items())
    tally = Counter(corpus.splits.values()).most_common()
    return f"{len(corpus.splits):,} files, " + ", ".join(f"{n:,} as {split}" for split, n in tally)


@contextmanager
def _connected(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    distributed = optional_module("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NgramError(
            f"no Dask scheduler answers at {scheduler!r} ({error}); start one with `dask scheduler`"
        ) from None
    with client:
        yield client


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


@click.command()
def demo() -> None:
    """Train on the built-in story, then score, complete and sample."""
    sentences = list(ngram.read(ngram.example("harbour.txt")))
    held_out = sentences[::_HELD_OUT]
    del sentences[::_HELD_OUT]
    model = ngram.train(sentences)

    _heading(f"Trained on {len(sentences)} sentences of a model-written story")
    click.echo(f"  order {model.order}, {model.smoothing}, {sum(model.sizes):,} n-grams")

    _heading("Scores (log-probability: nearer 0 is likelier)")
    for text in "The keeper looked at the sea.", "The sea at looked the keeper.":
        click.echo(f"  {model.score(text):6.1f}  {text}")

    prompt = "The grey cat"
    _heading(f'Next words after "{prompt}"')
    for word, prob in model.predict(prompt, k=3):
        click.echo(f"  {prob:6.1%}  {word}")

    prompt = "The old captain"
    _heading(f'Ways to finish "{prompt}"')
    for completion in model.complete(prompt, k=3):
        click.echo(f"  {completion.text}")

    typed = "The keeper walked d"
    _heading(f'While "{typed}" is being typed')
    click.echo(f"  suggestions: {', '.join(model.suggest(typed))}")
    click.echo(f"  grey text:   {typed}" + click.style(model.continuation(typed), dim=True))

    _heading("Random sentences that are not in the story")
    for text in model.sample(3, seed=3):
        click.echo(f"  {text}")

    _heading(f"Perplexity on {len(held_out)} held-out sentences (lower is better)")
    for each in model.smoothed("add-epsilon"), model:
        click.echo(f"  {each.evaluate(held_out).perplexity:6.1f}  {each.smoothing.name}")
    click.echo(
        "  Kneser-Ney is the default: after an unseen context it falls back on a shorter one."
    )

    _heading("Now on your own text")
    click.echo("  ngram train book.txt -o book.ngram\n  ngram sample book.ngram")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


@click.command("compile")
def compile_everything() -> None:
    """Compile everything now, so that no later job pauses.

    For images and servers. It takes a minute or two, and is needed again after an upgrade.
    """
    from ngram.api.rehearsal import STAGES, rehearse
    from ngram.runtime import kernel_cache
    from ngram.runtime.dispatch import compiling_everything

    if (cache := kernel_cache.writable_folder()) is None:
        raise click.ClickException(f"there is nowhere to keep compiled code; {_REMEDY}")
    started, numbers = time.monotonic(), count(1)
    logging.getLogger("ngram").setLevel(logging.ERROR)  # hide the notices of the warm-up calls

    def check_saved() -> None:
        if kernel_cache.failed_saves:
            raise click.ClickException(f"{cache}: {kernel_cache.failed_saves[0]}; {_REMEDY}")

    def begin(stage: str) -> None:
        check_saved()
        notice(f"[{next(numbers)}/{STAGES}] {stage}")

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, compiling_everything():
        rehearse(Path(folder), begin)
    check_saved()
    notice(f"Ready in {time.monotonic() - started:.0f} s. The compiled code is in {cache}.")
