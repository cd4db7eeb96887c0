"""Arguments that several language-model commands share."""

import sys
from pathlib import Path

import click

model_argument = click.argument("path", metavar="MODEL")
files_argument = click.argument("files", nargs=-1)
encoding_option = click.option("--encoding", help="Of the files, if not UTF-8, UTF-16 or cp1252.")
column_option = click.option("--column", help="Where the text is, in CSV, JSON or Parquet.")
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


def files_or_pipe(files: tuple[str, ...]) -> tuple[str, ...]:
    """With no files, read what is piped in; but do not sit waiting on a keyboard unasked."""
    if not files and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("name a text file or folder, or - for standard input")
    return files or ("-",)


def tokenizer_files(tokenizer: str | None) -> list[Path]:
    """The file that --tokenizer names, if any. It is an input, which no output may replace."""
    kind, _, name = (tokenizer or "").partition(":")
    return [Path(name).expanduser()] if kind == "hf" and name else []
