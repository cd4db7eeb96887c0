"""`ngram fill`."""

import click

from ngram.cli import learning, options
from ngram.cli.completing import print_completions
from ngram.cli.output import json_option


@click.command()
@options.model_argument
@click.argument("text")
@click.option("-k", default=3, show_default=True, help="How many.")
@click.option("--choices", multiple=True, metavar="WORD,WORD", help="Fill only with these.")
@options.avoid_option
@learning.learned_option
@json_option
def fill(
    path: str,
    text: str,
    k: int,
    choices: tuple[str, ...],
    avoid: tuple[str, ...],
    learned: str | None,
    as_json: bool,
) -> None:
    """Fill each ___ in a sentence with the words that score best."""
    model, words = learning.load(path, learned), options.listed_words
    print_completions(model.fill(text, k, choices=words(choices), avoid=words(avoid)), as_json)
