"""`ngram sample` and `ngram sources`."""

from typing import Any

import click

import ngram
from ngram.cli import options
from ngram.cli.output import json_option, print_json, print_lines
from ngram.errors import notify

# Sentences drawn at a time, so that a huge -n needs no more memory and `| head` ends soon.
_SENTENCES_AT_ONCE = 50_000


@click.command()
@options.model_argument
@click.argument("opening", metavar="[PROMPT]", default="")
@click.option("-n", default=5, show_default=True, help="How many.")
@click.option("--prompt", default="", help="How each sentence begins; the same as PROMPT.")
@click.option("--seed", type=click.IntRange(0), help="Gives the same text each time.")
@click.option("--temperature", default=1.0, help="Below 1 is tamer, above 1 wilder.")
@click.option("--top-k", type=int, help="Step only to the k likeliest tokens.")
@click.option("--top-p", type=float, help="Step only to the likeliest that make up this share.")
@options.smoothed_option
@click.option("--contains", multiple=True, metavar="WORD,WORD", help="Require up to four words.")
@click.option("--ends-with", metavar="PHRASE", help="The last words, punctuation aside.")
@options.avoid_option
@options.min_words_option
@options.max_words_option
@click.option("--max-chars", type=int, help="The longest text.")
@click.option("--about", metavar="MESSAGE", help="Reply to this, on the same subject.")
@click.option("--sentences", default=1, help="How many make up each text.")
@click.option("--order", type=int, help="Draw as a model of this lower order would.")
@click.option("--unique", is_flag=True, help="Repeat no sentence.")
@click.option(
    "--novel/--no-novel",
    default=None,
    help="Fail rather than copy the training text, or allow copies.  "
    "[default: copy only if the model has nothing else]",
)
@click.option("--raw", is_flag=True, help="Take the draws as they come, whatever they look like.")
@options.bos_option
@json_option
def sample(
    path: str, opening: str, prompt: str, n: int, seed: int | None, as_json: bool, **settings: Any
) -> None:
    """Write random sentences."""
    from numpy.random import default_rng

    from ngram.api import results

    if opening and prompt:
        raise click.UsageError("give the prompt once, as an argument or with --prompt")
    settings |= {name: options.listed_words(settings[name]) for name in ("contains", "avoid")}
    model, rng = ngram.load(path), default_rng(seed)
    at_once = n if settings["unique"] else _SENTENCES_AT_ONCE // max(settings["sentences"], 1)
    at_once = max(at_once, 1)
    # A blank line sets apart texts that may have lines or sentences of their own.
    gap = "\n" if model.tokenizer.newlines or settings["sentences"] > 1 else ""
    for done in range(0, max(n, 1), at_once):
        texts = model.sample(min(n - done, at_once), opening or prompt, seed=rng, **settings)
        if as_json:
            print_json(results.samples(texts))
        else:
            print_lines(text + gap for text in texts)


@click.command()
@options.model_argument
@click.argument("text")
@json_option
def sources(path: str, text: str, as_json: bool) -> None:
    """Show the training sentences that a text is made of."""
    from ngram.api import results

    found = ngram.load(path).sources(text)
    if as_json:
        print_json(results.samples(found))
    elif found:
        print_lines(found)
    else:
        notify("No kept sentence has two words in a row of that text.")
