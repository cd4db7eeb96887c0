"""The commands that make a model from models, such as merge, prune and compact."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.inspecting import file_size, model_facts
from ngram.cli.options import amount, json_option, notice, print_json, report_left_out
from ngram.io.atomic import check_output
from ngram.io.files import StrPath

if TYPE_CHECKING:
    from ngram import Model

_models_argument = click.argument("paths", metavar="MODELS...", nargs=-1, required=True)
_output_option = click.option(
    "-o", "--output", required=True, metavar="MODEL", help="Where to save the new model."
)


@click.command()
@options.model_argument
@click.argument("target", metavar="[OUTPUT]", required=False)
@click.option("-o", "--output", metavar="OUTPUT", help="ARPA if it ends in .arpa, .arpa.gz, etc.")
@options.arpa_options
@options.force_option
@json_option
def convert(
    path: str, target: str | None, output: str | None, force: bool, as_json: bool, **how: Any
) -> None:
    """Turn an ARPA file or a KenLM trie into a model file, or a model into ARPA.

    It also takes a model or an adaptive view that ngram 0.2.0 pickled, and runs no code from it.
    """
    from ngram.formats.dispatch import load_old_pickle
    from ngram.model import model_of

    outputs = [name for name in (target, output) if name is not None]
    if len(outputs) != 1:
        raise click.UsageError("name one output, as in -o model.arpa or -o model.ngram")
    _check(outputs[0], force, [path, *options.tokenizer_files(how["tokenizer"])])
    pickled = load_old_pickle(path)
    if pickled and any(how.values()):
        raise click.UsageError("a pickle holds its own tokenizer; leave out the options for ARPA")
    _save(model_of(pickled, path) if pickled else ngram.load(path, **how), outputs[0], as_json)


@click.command()
@options.model_argument
@options.files_argument
@_output_option
@options.reading_options
@options.count_column_option
@options.threads_option
@options.force_option
@json_option
def update(
    path: str,
    files: tuple[str, ...],
    output: str,
    counts: str | None,
    threads: int | None,
    force: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Add text to a model, as if it had been trained on that too.

    The output may be MODEL itself, which is replaced only once the new one is whole.
    """
    corpus = ngram.read(*options.files_or_pipe(files), **how)
    _check(output, force, corpus.files)
    model = _load_model(path, threads).updated(corpus, counts=counts, threads=threads)
    _save(model, output, as_json, threads)
    report_left_out(corpus)


@click.command()
@_models_argument
@_output_option
@click.option(
    "--weights",
    type=options.count_or_counts,
    metavar="N,N,...",
    help="How many times each model's text counts.  [default: once]",
)
@options.threads_option
@options.force_option
@json_option
def merge(
    paths: tuple[str, ...],
    output: str,
    weights: list[int] | None,
    threads: int | None,
    force: bool,
    as_json: bool,
) -> None:
    """Add models' counts, giving the model of all their text."""
    _check(output, force, paths)
    models = [ngram.load(path, threads=threads) for path in paths]
    _save(ngram.merge(models, weights, threads=threads), output, as_json, threads)


@click.command()
@_models_argument
@_output_option
@click.option("--weights", type=options.numbers, metavar="W,W,...", help="[default: equal]")
@click.option(
    "--dev", metavar="FILE", multiple=True, help="Held-out text to learn the weights from."
)
@options.reading_options
@options.threads_option
@options.force_option
@json_option
def mix(
    paths: tuple[str, ...],
    output: str,
    weights: list[float] | None,
    dev: tuple[str, ...],
    threads: int | None,
    force: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Interpolate models of any orders and vocabularies into one."""
    from ngram.corpus.reading import read_held_out

    held_out = read_held_out(*dev, **how) if dev else None
    _check(output, force, [*paths, *(held_out.files if held_out else ())])
    mixed = ngram.mix(
        [ngram.load(path, threads=threads) for path in paths],
        weights,
        dev=held_out,
        threads=threads,
    )
    _save(mixed, output, as_json, threads)


@click.command()
@options.model_argument
@_output_option
@click.option("--size", type=int, help="Keep this many n-grams, unigrams included.")
@click.option(
    "--min-counts",
    type=options.count_or_counts,
    metavar="N|1,N,...",
    help="Keep n-grams seen this often: one count, or one for each order from 1.",
)
@options.threads_option
@options.memory_option
@options.force_option
@json_option
def prune(
    path: str, output: str, threads: int | None, force: bool, as_json: bool, **how: Any
) -> None:
    """Make a model smaller, by dropping the n-grams that matter least."""
    if how["size"] is None and how["min_counts"] is None:
        raise click.UsageError("say how far to prune, with --size or --min-counts")
    _check(output, force, [path])
    _save(_load_model(path, threads).pruned(threads=threads, **how), output, as_json, threads)


@click.command()
@options.model_argument
@_output_option
@click.option("--bits", type=int, help="Bits for each probability, 2 to 16.  [default: 6 to 8]")
@options.arpa_options
@options.threads_option
@options.memory_option
@options.force_option
@json_option
def compact(
    path: str,
    output: str,
    bits: int | None,
    threads: int | None,
    memory: str | None,
    force: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Make a model about a ninth of the size, by rounding and packing it.

    It keeps every n-gram and count, and every command takes it. An ARPA file is read into memory
    first, whatever --memory says.
    """
    from ngram.formats.dispatch import saved_format

    _check(output, force, [path, *options.tokenizer_files(how["tokenizer"])])
    is_arpa, _ = saved_format(output)
    if is_arpa:
        raise ngram.NgramError(
            f"cannot write {output}: ARPA is text, so it would be rounded but no smaller; "
            "give a name without .arpa"
        )
    model = ngram.load(path, threads=threads, **how)
    _save(model.compact(bits=bits, threads=threads, memory=memory), output, as_json, threads)


@click.command()
@options.model_argument
@click.argument("lists", metavar="[FILES]...", nargs=-1)
@click.option("--words", multiple=True, metavar="WORD,WORD", help="Block these too.")
@click.option("--replace", is_flag=True, help="Drop the list that the model has.")
@_output_option
@options.encoding_option
@options.force_option
@json_option
def block(
    path: str,
    lists: tuple[str, ...],
    words: tuple[str, ...],
    replace: bool,
    output: str,
    encoding: str | None,
    force: bool,
    as_json: bool,
) -> None:
    """Make a model that never writes some words or phrases.

    A file has one a line. Letter case is ignored, and darn* is any word that begins so. The output
    may be MODEL itself.
    """
    from ngram.io.files import read_text

    if not (lists or words or replace):
        raise click.UsageError("name a file of words, or give them with --words")
    _check(output, force, lists)
    entries = [*words, *(read_text(name, encoding) for name in lists)]
    model = ngram.load(path).blocking(entries, replace=replace)
    _save(model, output, as_json)
    notice(f"It blocks {amount(len(model.blocklist), 'word')}.")


def _load_model(path: str, threads: int | None = None) -> "Model":
    model = ngram.load(path, threads=threads)
    if isinstance(model, ngram.AdaptiveModel):
        raise ngram.NgramError(
            f"{path} is an adaptive view, and what it has observed would be lost; "
            "give the model that it was made from"
        )
    return model


def _check(output: str, force: bool, inputs: Iterable[StrPath]) -> None:
    from ngram.formats.dispatch import saved_format

    check_output(output, inputs, None if force else options.MODEL)
    saved_format(output)


def _save(model: "Model", output: str, as_json: bool, threads: int | None = None) -> None:
    from ngram.formats.dispatch import saved_format

    model.save(output, threads=threads)
    facts = model_facts(model, output)
    if as_json:
        print_json([facts])
        return
    is_arpa, _ = saved_format(output)
    kind = f"{model.smoothing}, compact" if model.is_compact and not is_arpa else model.smoothing
    notice(
        f"Saved {output} ({file_size(facts['bytes'])}): order {model.order}, {kind}; "
        f"{len(model.vocabulary):,} in the vocabulary, {sum(model.sizes):,} n-grams."
    )
