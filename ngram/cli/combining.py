"""The commands that make a model from models, such as merge, prune and compact.

Each checks that its output may be written, then makes the new model, saves it and reports on it.
"""

from collections.abc import Iterable
from typing import Any

import click

import ngram
from ngram.cli import options
from ngram.cli.inspecting import file_size, model_facts
from ngram.cli.options import amount, model_command, notice, print_json, threads_option
from ngram.io.atomic import check_output
from ngram.io.files import StrPath, read_text

_Names = tuple[str, ...]

_models = click.argument("paths", metavar="MODELS...", nargs=-1, required=True)
_output = click.option(
    "-o", "--output", required=True, metavar="MODEL", help="Where to save the new model."
)
_saving = _output, options.force_option


class _Output:
    """Where the new model goes. Making one checks the file, before any work is done."""

    def __init__(self, inputs: Iterable[StrPath], output: str, force: bool, as_json: bool) -> None:
        from ngram.formats.dispatch import saved_format

        check_output(output, inputs, None if force else options.MODEL)
        self.path, self._as_json = output, as_json
        self.is_arpa, _ = saved_format(output)

    def save(self, model: "ngram.Model", threads: int | None = None) -> None:
        model.save(self.path, threads=threads)
        facts = model_facts(model, self.path)
        if self._as_json:
            print_json([facts])
            return
        layout = ", compact" if model.is_compact and not self.is_arpa else ""
        notice(
            f"Saved {self.path} ({file_size(facts['bytes'])}): "
            f"order {model.order}, {model.smoothing}{layout}; "
            f"{len(model.vocabulary):,} in the vocabulary, {sum(model.sizes):,} n-grams."
        )


@model_command(options.import_options, options.encoding_option, options.force_option)
@click.argument("target", metavar="[OUTPUT]", required=False)
@click.option("-o", "--output", metavar="OUTPUT", help="ARPA if it ends in .arpa, .arpa.gz, etc.")
def convert(
    path: str, target: str | None, output: str | None, force: bool, as_json: bool, **how: Any
) -> None:
    """Turn an ARPA file or a KenLM trie into a model file, or a model into ARPA.

    It also takes a model or an adaptive view that ngram 0.2.0 pickled, and runs no code from it.
    """
    from ngram.formats.dispatch import load_old_pickle
    from ngram.model import model_of

    names = [name for name in (target, output) if name is not None]
    if len(names) != 1:
        raise click.UsageError("name one output, as in -o model.arpa or -o model.ngram")
    file = _Output([path, *options.tokenizer_files(how["tokenizer"])], names[0], force, as_json)
    pickled = load_old_pickle(path)
    if pickled and any(how.values()):
        raise click.UsageError("a pickle holds its own tokenizer; leave out the options for ARPA")
    file.save(model_of(pickled, path) if pickled else ngram.load(path, **how))


@model_command(*_saving, options.reading_options, options.count_column_option, threads_option)
@options.files_argument
def update(
    path: str, files: _Names, counts: str | None, threads: int | None, **settings: Any
) -> None:
    """Add text to a model, as if it had been trained on that too.

    The output may be MODEL itself, which is replaced only once the new one is whole.
    """
    corpus = ngram.read(*options.files_or_pipe(files), **options.take_reading_options(settings))
    file = _Output(corpus.files, **settings)
    file.save(_load_model(path, threads).updated(corpus, counts=counts, threads=threads), threads)
    options.report_left_out(corpus)


@model_command(*_saving, threads_option, first=_models)
@click.option(
    "--weights",
    type=options.count_or_counts,
    metavar="N,N,...",
    help="How many times each model's text counts.  [default: once]",
)
def merge(paths: _Names, weights: list[int] | None, threads: int | None, **saving: Any) -> None:
    """Add models' counts, giving the model of all their text."""
    file = _Output(paths, **saving)
    models = [ngram.load(path, threads=threads) for path in paths]
    file.save(ngram.merge(models, weights, threads=threads), threads)


@model_command(*_saving, threads_option, first=_models)
@click.option("--weights", type=options.numbers, metavar="W,W,...", help="[default: equal]")
@click.option(
    "--dev", metavar="FILE", multiple=True, help="Held-out text to learn the weights from."
)
@options.reading_options
def mix(
    paths: _Names, weights: list[float] | None, dev: _Names, threads: int | None, **settings: Any
) -> None:
    """Interpolate models of any orders and vocabularies into one."""
    from ngram.corpus.reading import read_held_out

    how = options.take_reading_options(settings)
    held_out = read_held_out(*dev, **how) if dev else None
    file = _Output([*paths, *(held_out.files if held_out else ())], **settings)
    models = [ngram.load(path, threads=threads) for path in paths]
    file.save(ngram.mix(models, weights, dev=held_out, threads=threads), threads)


@model_command(*_saving, threads_option, options.memory_option)
@click.option("--size", type=int, help="Keep this many n-grams, unigrams included.")
@click.option(
    "--min-counts",
    type=options.count_or_counts,
    metavar="N|1,N,...",
    help="Keep n-grams seen this often: one count, or one for each order from 1.",
)
def prune(path: str, output: str, force: bool, as_json: bool, **how: Any) -> None:
    """Make a model smaller, by dropping the n-grams that matter least."""
    if how["size"] is None and how["min_counts"] is None:
        raise click.UsageError("say how far to prune, with --size or --min-counts")
    file = _Output([path], output, force, as_json)
    file.save(_load_model(path, how["threads"]).pruned(**how), how["threads"])


@model_command(*_saving, options.import_options, options.encoding_option, threads_option)
@click.option("--bits", type=int, help="Bits for each probability, 2 to 16.  [default: 6 to 8]")
@options.memory_option
def compact(
    path: str, output: str, force: bool, as_json: bool, memory: str | None, **how: Any
) -> None:
    """Make a model many times smaller, by rounding and packing it.

    It keeps every n-gram and count, and every command takes it. An ARPA file is read into memory
    first, whatever --memory says.
    """
    file = _Output([path, *options.tokenizer_files(how["tokenizer"])], output, force, as_json)
    if file.is_arpa:
        raise ngram.NgramError(
            f"cannot write {output}: ARPA is text, so it would be rounded but no smaller; "
            "give a name without .arpa"
        )
    bits, threads = how.pop("bits"), how["threads"]
    file.save(ngram.load(path, **how).compact(bits=bits, threads=threads, memory=memory), threads)


@model_command(*_saving, options.encoding_option)
@click.argument("lists", metavar="[FILES]...", nargs=-1)
@click.option("--words", multiple=True, metavar="WORD,WORD", help="Block these too.")
@click.option("--replace", is_flag=True, help="Drop the list that the model has.")
def block(
    path: str, lists: _Names, words: _Names, replace: bool, encoding: str | None, **saving: Any
) -> None:
    """Make a model that never writes some words or phrases.

    A file has one a line. Letter case is ignored, and darn* is any word that begins so. The output
    may be MODEL itself.
    """
    if not (lists or words or replace):
        raise click.UsageError("name a file of words, or give them with --words")
    file = _Output(lists, **saving)
    entries = [*words, *(read_text(name, encoding) for name in lists)]
    model = ngram.load(path).blocking(entries, replace=replace)
    file.save(model)
    notice(f"It blocks {amount(len(model.blocklist), 'word')}.")


def _load_model(path: str, threads: int | None) -> "ngram.Model":
    model = ngram.load(path, threads=threads)
    if isinstance(model, ngram.AdaptiveModel):
        raise ngram.NgramError(
            f"{path} is an adaptive view, and what it has observed would be lost; "
            "give the model that it was made from"
        )
    return model
