"""`ngram classify`."""

from pathlib import Path
from typing import Any

import click

import ngram
from ngram.cli import options
from ngram.cli.output import json_option, print_lines
from ngram.cli.scoring import RecordWriter
from ngram.errors import NgramError
from ngram.io.escapes import printable

_NONE = "none"


@click.command()
@options.files_argument
@click.option(
    "-m",
    "--model",
    "models",
    metavar="[LABEL=]MODEL",
    multiple=True,
    required=True,
    help="One to choose among; repeat it. The label is otherwise the file's name.",
)
@options.record_options
@options.prefix_option
@options.threads_option
@json_option
def classify(
    files: tuple[str, ...],
    models: tuple[str, ...],
    prefix: str,
    threads: int | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Print the language, author or topic of each line or record, and its probability.

    The label is "none" for a text that is unlike all the models. With --json, each record has its
    label and probabilities added.
    """
    paths = dict(map(_labelled, models))
    if len(paths) < len(models) or _NONE in paths:
        raise NgramError(
            f"each model needs a label of its own, other than {_NONE}, as in --model en=a/m.ngram"
        )
    corpus = ngram.read(*options.files_or_pipe(files), **how)
    loaded = {label: ngram.load(path) for label, path in paths.items()}
    writer = RecordWriter(prefix, ["label", "probabilities"])
    for batch in corpus.records():
        texts = [record.text or "" for record in batch.records]
        found = ngram.classify(loaded, texts, threads=threads)
        if as_json:
            pairs = zip(batch.records, found, strict=True)
            print_lines(writer.as_json(batch, record, *each) for record, each in pairs)
        else:
            print_lines(
                _NONE if label is None else f"{printable(label)}\t{probabilities[label]:.3f}"
                for label, probabilities in found
            )


def _labelled(given: str) -> tuple[str, str]:
    label, _, path = given.partition("=")
    if path and not Path(given).exists():
        return label, path
    return Path(given).name.removesuffix(".gz").rsplit(".", 1)[0], given
