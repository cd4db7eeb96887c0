"""`ngram shell`: typing with a model's help."""

import sys

import click

import ngram
from ngram.cli import options


@click.command()
@options.model_argument
@click.option("--learned", metavar="FILE", help="Keep what is learned in this file, for next time.")
def shell(path: str, learned: str | None) -> None:
    """Type with the next words in grey. Tab takes them, Enter scores the line, Ctrl-D leaves.

    Suggestions adapt to what is typed. The scores, and the model's file, do not.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise click.UsageError("the shell needs a terminal; in a pipe, use suggest or score")
    from ngram.cli.editor import run_editor

    run_editor(ngram.load(path), learned)
