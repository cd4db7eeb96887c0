"""Arguments that several language-model commands share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from ngram.io.atomic import Kind

# What commands write. Without --force, each replaces only a file of its own kind.
MODEL = Kind(
    "a model",
    rb'.{4}\0{4}\{"__metadata__":\{[^}]*"ngram|(?:.*\n)?(?:\xef\xbb\xbf)?[ \t]*\\data\\\s',
)
PICTURE = Kind("a picture that ngram drew", rb"(?:\x89PNG|<\?xml).{0,999}Matplotlib v")

_Command = TypeVar("_Command", bound=Callable[..., Any])

model_argument = click.argument("path", metavar="MODEL")
files_argument = click.argument("files", nargs=-1)
encoding_option = click.option("--encoding", help="Of files not in UTF-8 or UTF-16: cp1252, say.")
column_option = click.option("--column", help="Where the text is, in CSV, JSON or Parquet.")
verbatim_option = click.option(
    "--verbatim", is_flag=True, help="Keep licences, subtitles' times and chats' stamps."
)
force_option = click.option("--force", is_flag=True, help="Replace the output, whatever it holds.")
threads_option = click.option("--threads", type=int, help="[default: one a core]")
split_option = click.option(
    "--split",
    default="auto",
    show_default=True,
    help="What a sentence is: lines, paragraphs, prose (hard-wrapped), stanzas or auto.",
)
bos_option = click.option("--bos/--no-bos", default=True, help="The text begins a sentence.")
eos_option = click.option("--eos/--no-eos", default=True, help="The text ends a sentence.")
smoothed_option = click.option(
    "--smoothed", is_flag=True, help="Also take steps that the corpus never took."
)
min_words_option = click.option("--min-words", type=int, help="Fewest tokens, with the prompt.")
max_words_option = click.option("--max-words", type=int, help="Most tokens, with the prompt.")


def reading_options(command: _Command) -> _Command:
    """The arguments of `ngram.read`."""
    return split_option(column_option(encoding_option(verbatim_option(command))))


def take_reading_options(settings: dict[str, Any]) -> dict[str, Any]:
    """Remove those arguments from a command's settings, and return them."""
    return {name: settings.pop(name) for name in ("split", "column", "encoding", "verbatim")}


def files_or_pipe(files: tuple[str, ...]) -> tuple[str, ...]:
    """With no files, read what is piped in; but do not sit waiting on a keyboard unasked."""
    if not files and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("name a text file or folder, or - for standard input")
    return files or ("-",)


def tokenizer_files(tokenizer: str | None) -> list[Path]:
    """The file that --tokenizer names, if any. It is an input, which no output may replace."""
    kind, _, name = (tokenizer or "").partition(":")
    return [Path(name).expanduser()] if kind == "hf" and name else []
