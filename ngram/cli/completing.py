"""`ngram predict`, `suggest`, `correct`, `continuation` and `complete`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from ngram.cli import learning, options
from ngram.cli.output import json_option, print_json, print_lines, print_unchanged

if TYPE_CHECKING:
    from ngram import Completion


@click.command()
@options.model_argument
@click.argument("context", default="")
@click.option("-k", default=5, show_default=True, help="How many.")
@click.option("--prefix", default="", help="Only tokens that start so, in any letter case.")
@options.bos_option
@learning.learned_option
@json_option
def predict(path: str, learned: str | None, as_json: bool, **settings: Any) -> None:
    """List the likeliest next tokens, with their probabilities."""
    from ngram.api import results
    from ngram.io.escapes import printable

    predicted = learning.load(path, learned).predict(**settings)
    if as_json:
        print_json(results.predictions(predicted))
    else:
        print_lines(f"{prob:<10.4g}\t{printable(word)}" for word, prob in predicted)


@click.command()
@options.model_argument
@click.argument("text", default="")
@click.option("-k", default=3, show_default=True, help="How many.")
@options.avoid_option
@learning.learned_option
@json_option
def suggest(
    path: str, text: str, k: int, avoid: tuple[str, ...], learned: str | None, as_json: bool
) -> None:
    """Suggest words for text being typed, finishing a half-typed one or mending a typo."""
    from ngram.api import results

    words = learning.load(path, learned).suggest(text, k, avoid=options.listed_words(avoid))
    if as_json:
        print_json(results.suggestions(words))
    else:
        print_lines(words)


@click.command()
@options.model_argument
@click.argument("text", default="-")
@options.encoding_option
@learning.learned_option
@json_option
def correct(path: str, text: str, encoding: str | None, learned: str | None, as_json: bool) -> None:
    """Mend the typos in a text, or in what is piped in. --json lists the changes instead."""
    from ngram.io.files import read_text

    if is_piped := text == "-":
        text = read_text(options.files_or_pipe(())[0], encoding, keep_returns=True)
    elif os.path.isfile(text):  # noqa: PTH113  Unlike Path's, it takes a text of any length.
        raise click.UsageError(f"correct takes the text itself; for a file, end with < {text}")
    model = learning.load(path, learned)
    if as_json:
        print_json(each._asdict() for each in model.corrections(text))
    elif is_piped and not sys.stdout.isatty():  # as bytes, or Windows would change the line ends
        click.echo(model.correct(text).encode(), nl=False)
    else:
        print_unchanged([model.correct(text).removesuffix("\n")])


@click.command()
@options.model_argument
@click.argument("text", default="")
@click.option(
    "--confidence", default=0.3, show_default=True, help="The least chance of being right."
)
@options.avoid_option
@learning.learned_option
@json_option
def continuation(
    path: str,
    text: str,
    confidence: float,
    avoid: tuple[str, ...],
    learned: str | None,
    as_json: bool,
) -> None:
    """Print the next few words, as far as they are likely to be right."""
    from ngram.api import results

    added = learning.load(path, learned).continuation(
        text, confidence, avoid=options.listed_words(avoid)
    )
    if as_json:
        print_json(results.continuations(text, added))
    else:
        print_lines([added])


@click.command()
@options.model_argument
@click.argument("prompt", default="")
@click.option("-k", default=3, show_default=True, help="How many.")
@options.min_words_option
@options.max_words_option
@options.avoid_option
@click.option(
    "--partial/--no-partial",
    default=None,
    help="The last word is unfinished.  [default: as it seems]",
)
@click.option("--raw", is_flag=True, help="Exactly the likeliest sentences, however they read.")
@click.option("--smoothed", is_flag=True, help="As --raw, with steps that the corpus never took.")
@options.bos_option
@learning.learned_option
@json_option
def complete(
    path: str, avoid: tuple[str, ...], learned: str | None, as_json: bool, **settings: Any
) -> None:
    """List ways to finish a sentence, or to write the next one."""
    found = learning.load(path, learned).complete(avoid=options.listed_words(avoid), **settings)
    print_completions(found, as_json)


def print_completions(completions: "list[Completion]", as_json: bool) -> None:
    from ngram.api import results

    if as_json:
        print_json(results.completions(completions))
    else:
        print_lines(
            f"{each.logprob:.3f}\t" + each.text.replace("\n", "\n\t") for each in completions
        )
