"""`ngram sample`."""

import sys
from typing import Any

import click

import ngram
from ngram.cli import options
from ngram.cli.output import json_option, notice, print_json, print_lines

# Samples drawn at a time, so that a huge -n needs no more memory and `| head` ends soon.
_SAMPLES_AT_ONCE = 50_000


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
@click.option("--novel", is_flag=True, help="Never repeat a sentence of the training text.")
@options.bos_option
@json_option
def sample(
    path: str, opening: str, prompt: str, n: int, seed: int | None, as_json: bool, **settings: Any
) -> None:
    """Write random sentences."""
    from numpy.random import default_rng

    if opening and prompt:
        raise click.UsageError("give the prompt once, as an argument or with --prompt")
    settings |= {name: options.listed_words(settings[name]) for name in ("contains", "avoid")}
    model, rng, copies = ngram.load(path), default_rng(seed), 0
    counting = sys.stdout.isatty() and not settings["novel"]
    for done in range(0, max(n, 1), _SAMPLES_AT_ONCE):
        texts = model.sample(
            min(n - done, _SAMPLES_AT_ONCE), opening or prompt, seed=rng, **settings
        )
        if as_json:
            print_json({"text": text} for text in texts)
        else:
            print_lines(text + "\n" * model.tokenizer.newlines for text in texts)
        copies += sum(map(model.is_copy, texts)) if counting else 0
    if copies:
        notice(
            f"{copies:,} of {n:,} ({copies / n:.0%}) copy the training text; --novel avoids that."
        )
