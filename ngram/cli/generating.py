"""`ngram predict`, `suggest`, `complete`, `fill` and `sample`."""

import re
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.output import json_option, notice, print_json, print_lines

if TYPE_CHECKING:
    from ngram import Completion

# Samples drawn at a time, so that a huge -n needs no more memory and `| head` ends soon.
_SAMPLES_AT_ONCE = 50_000
_SEPARATOR = re.compile(r"(?<=\D),(?=.)|(?<=\d),(?=.)(?!\d{3}\b)")


@click.command()
@options.model_argument
@click.argument("context", default="")
@click.option("-k", default=5, show_default=True, help="How many.")
@click.option("--prefix", default="", help="Only tokens that start so, in any letter case.")
@options.bos_option
@json_option
def predict(path: str, as_json: bool, **settings: Any) -> None:
    """List the likeliest next tokens, with their probabilities."""
    from ngram.io.escapes import printable

    predicted = ngram.load(path).predict(**settings)
    if as_json:
        print_json({"word": word, "probability": prob} for word, prob in predicted)
    else:
        print_lines(f"{prob:<10.4g}\t{printable(word)}" for word, prob in predicted)


@click.command()
@options.model_argument
@click.argument("text", default="")
@click.option("-k", default=3, show_default=True, help="How many.")
@json_option
def suggest(path: str, text: str, k: int, as_json: bool) -> None:
    """Suggest words for text being typed, finishing a half-typed one."""
    words = ngram.load(path).suggest(text, k)
    if as_json:
        print_json({"word": word} for word in words)
    else:
        print_lines(words)


@click.command()
@options.model_argument
@click.argument("prompt", default="")
@click.option("-k", default=3, show_default=True, help="How many.")
@options.min_words_option
@options.max_words_option
@options.smoothed_option
@options.bos_option
@json_option
def complete(path: str, as_json: bool, **settings: Any) -> None:
    """List the likeliest sentences that begin with a prompt."""
    _print_completions(ngram.load(path).complete(**settings), as_json)


@click.command()
@options.model_argument
@click.argument("text")
@click.option("-k", default=3, show_default=True, help="How many.")
@click.option("--choices", multiple=True, metavar="WORD,WORD", help="Fill only with these.")
@json_option
def fill(path: str, text: str, k: int, choices: tuple[str, ...], as_json: bool) -> None:
    """Fill each ___ in a sentence with the words that score best."""
    _print_completions(ngram.load(path).fill(text, k, choices=_listed(choices)), as_json)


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
@click.option("--avoid", multiple=True, metavar="WORD,WORD", help="Rule out these words.")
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
    settings |= {name: _listed(settings[name]) for name in ("contains", "avoid")}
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


def _listed(values: tuple[str, ...]) -> list[str] | None:
    """Words from a repeated option, split at commas, but not those in "1,000" or "," itself."""
    parts = (part for value in values for part in _SEPARATOR.split(value))
    return [part.strip() or part for part in parts] or None


def _print_completions(completions: "list[Completion]", as_json: bool) -> None:
    if as_json:
        print_json(map(asdict, completions))
    else:
        print_lines(
            f"{each.logprob:.3f}\t" + each.text.replace("\n", "\n\t") for each in completions
        )
