"""The commands that write text, from `ngram suggest` to `ngram sample`, and `ngram forget`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.options import json_option, print_json, print_lines, print_unchanged
from ngram.errors import notify

if TYPE_CHECKING:
    from ngram import Completion

# `--learned`, and `ngram forget`.

learned_option = click.option(
    "--learned", metavar="FILE", help="Also use what a view of the model has learned."
)


def load(path: str, learned: str | None) -> "ngram.Model":
    model = ngram.load(path)
    return model if learned is None else model.adaptive(learned)


@click.command()
@options.model_argument
@click.argument("words", nargs=-1, required=True)
@click.option("--learned", metavar="FILE", help="The file to change, unless MODEL is a saved view.")
def forget(path: str, words: tuple[str, ...], learned: str | None) -> None:
    """Remove words from what has been learned, and save the file again."""
    view = load(path, learned)
    if not isinstance(view, ngram.AdaptiveModel):
        raise click.UsageError(
            f"{path} has learned nothing; name the file that has, with --learned"
        )
    for word in words:
        view.forget(word)
    view.save(learned or path, model=learned is None)


# `ngram predict`, `suggest`, `correct`, `continuation` and `complete`.


@click.command()
@options.model_argument
@click.argument("context", default="")
@click.option("-k", default=5, show_default=True, help="How many.")
@click.option("--prefix", default="", help="Only tokens that start so, in any letter case.")
@options.bos_option
@learned_option
@json_option
def predict(path: str, learned: str | None, as_json: bool, **settings: Any) -> None:
    """List the likeliest next tokens, with their probabilities."""
    from ngram.api import results
    from ngram.io.escapes import printable

    predicted = load(path, learned).predict(**settings)
    if as_json:
        print_json(results.predictions(predicted))
    else:
        print_lines(f"{prob:<10.4g}\t{printable(word)}" for word, prob in predicted)


@click.command()
@options.model_argument
@click.argument("text", default="")
@click.option("-k", default=3, show_default=True, help="How many.")
@options.avoid_option
@learned_option
@json_option
def suggest(
    path: str, text: str, k: int, avoid: tuple[str, ...], learned: str | None, as_json: bool
) -> None:
    """Suggest words for text being typed, finishing a half-typed one or mending a typo."""
    from ngram.api import results

    words = load(path, learned).suggest(text, k, avoid=options.listed_words(avoid))
    if as_json:
        print_json(results.suggestions(words))
    else:
        print_lines(words)


@click.command()
@options.model_argument
@click.argument("text", default="-")
@options.encoding_option
@learned_option
@json_option
def correct(path: str, text: str, encoding: str | None, learned: str | None, as_json: bool) -> None:
    """Mend the typos in a text, or in what is piped in. --json lists the changes instead."""
    from ngram.io.files import read_text

    if is_piped := text == "-":
        text = read_text(options.files_or_pipe(())[0], encoding, keep_returns=True)
    elif os.path.isfile(text):  # noqa: PTH113  Unlike Path's, it takes a text of any length.
        raise click.UsageError(f"correct takes the text itself; for a file, end with < {text}")
    model = load(path, learned)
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
@learned_option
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

    added = load(path, learned).continuation(text, confidence, avoid=options.listed_words(avoid))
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
@learned_option
@json_option
def complete(
    path: str, avoid: tuple[str, ...], learned: str | None, as_json: bool, **settings: Any
) -> None:
    """List ways to finish a sentence, or to write the next one."""
    found = load(path, learned).complete(avoid=options.listed_words(avoid), **settings)
    print_completions(found, as_json)


def print_completions(completions: "list[Completion]", as_json: bool) -> None:
    from ngram.api import results

    if as_json:
        print_json(results.completions(completions))
    else:
        print_lines(
            f"{each.logprob:.3f}\t" + each.text.replace("\n", "\n\t") for each in completions
        )


# `ngram fill`.


@click.command()
@options.model_argument
@click.argument("text")
@click.option("-k", default=3, show_default=True, help="How many.")
@click.option("--choices", multiple=True, metavar="WORD,WORD", help="Fill only with these.")
@options.avoid_option
@learned_option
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
    model, words = load(path, learned), options.listed_words
    print_completions(model.fill(text, k, choices=words(choices), avoid=words(avoid)), as_json)


# `ngram sample` and `ngram sources`.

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
