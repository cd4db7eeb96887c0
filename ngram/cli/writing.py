"""The commands that write text, from `ngram predict` to `ngram sample`, and `ngram forget`.

Most load the model, pass their options to its method of the same name, and print the results.
"""

import os
import re
import sys
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import click

import ngram
from ngram.cli import options
from ngram.cli.options import model_command, print_results, print_unchanged
from ngram.errors import notify
from ngram.io.escapes import printable
from ngram.io.files import read_text

# Sentences drawn at a time, so that a huge -n needs no more memory and `| head` ends soon.
_SENTENCES_AT_ONCE = 50_000
# A comma between words, but not the one in "1,000", nor a "," that is itself the word.
_SEPARATOR = re.compile(r"(?<=\D),(?=.)|(?<=\d),(?=.)(?!\d{3}\b)")

_Line = Callable[[dict[str, Any]], str]


def _words_option(flag: str, help: str) -> Callable[[options.Command], options.Command]:
    def split(context: click.Context, _: click.Parameter, values: tuple[str, ...]) -> object:
        return [word.strip() or word for each in values for word in _SEPARATOR.split(each)] or None

    return click.option(flag, multiple=True, metavar="WORD,WORD", callback=split, help=help)


_avoid = _words_option("--avoid", "Rule out these words.")
_k = click.option("-k", default=3, show_default=True, help="How many.")
_learned = click.option(
    "--learned", metavar="FILE", help="Also use what a view of the model has learned."
)
_lengths = options.together(
    click.option("--min-words", type=int, help="Fewest tokens, with the prompt."),
    click.option("--max-words", type=int, help="Most tokens, with the prompt."),
)


def _load(path: str, learned: str | None) -> "ngram.Model":
    model = ngram.load(path)
    return model if learned is None else model.adaptive(learned)


def _print_answer(
    method: str, model: "ngram.Model", settings: dict[str, Any], as_json: bool, line: _Line
) -> bool:
    """Print each result of a method as JSON, or as a `line`. Return whether there were any."""
    from ngram.api.results import answer

    records = answer(method, model, **settings)
    print_results(as_json, records, map(line, records))
    return bool(records)


def _prediction_line(record: dict[str, Any]) -> str:
    return f"{record['probability']:<10.4g}\t{printable(record['word'])}"


def _completion_line(record: dict[str, Any]) -> str:
    return f"{record['logprob']:.3f}\t{record['text']}".replace("\n", "\n\t")


@model_command(options.bos_option, _learned)
@click.argument("context", default="")
@click.option("-k", default=5, show_default=True, help="How many.")
@click.option("--prefix", default="", help="Only tokens that start so, in any letter case.")
def predict(path: str, learned: str | None, as_json: bool, **settings: Any) -> None:
    """List the likeliest next tokens, with their probabilities."""
    _print_answer("predict", _load(path, learned), settings, as_json, _prediction_line)


@model_command(_k, _avoid, _learned)
@click.argument("text", default="")
def suggest(path: str, learned: str | None, as_json: bool, **settings: Any) -> None:
    """Suggest words for text being typed, finishing a half-typed one or mending a typo."""
    _print_answer("suggest", _load(path, learned), settings, as_json, itemgetter("word"))


@model_command(options.encoding_option, _learned)
@click.argument("text", default="-")
def correct(path: str, text: str, encoding: str | None, learned: str | None, as_json: bool) -> None:
    """Mend the typos in a text, or in what is piped in. --json lists the changes instead."""
    if is_piped := text == "-":
        text = read_text(options.files_or_pipe(())[0], encoding, keep_returns=True)
    elif os.path.isfile(text):  # noqa: PTH113  Unlike Path's, it takes a text of any length.
        raise click.UsageError(f"correct takes the text itself; for a file, end with < {text}")
    model = _load(path, learned)
    if as_json:
        _print_answer("corrections", model, {"text": text}, as_json, str)
    elif is_piped and not sys.stdout.isatty():  # as bytes, or Windows would change the line ends
        click.echo(model.correct(text).encode(), nl=False)
    else:
        print_unchanged([model.correct(text).removesuffix("\n")])


@model_command(_avoid, _learned)
@click.argument("text", default="")
@click.option(
    "--confidence", default=0.3, show_default=True, help="The least chance of being right."
)
def continuation(path: str, learned: str | None, as_json: bool, **settings: Any) -> None:
    """Print the next few words, as far as they are likely to be right."""
    _print_answer("continuation", _load(path, learned), settings, as_json, itemgetter("added"))


@model_command(_k, _lengths, _avoid, options.bos_option, _learned)
@click.argument("prompt", default="")
@click.option(
    "--partial/--no-partial", default=None, help="The last word is unfinished.  [default: guessed]"
)
@click.option("--raw", is_flag=True, help="Exactly the likeliest sentences, however they read.")
@click.option("--smoothed", is_flag=True, help="As --raw, with steps that the corpus never took.")
def complete(path: str, learned: str | None, as_json: bool, **settings: Any) -> None:
    """List ways to finish a sentence, or to write the next one."""
    _print_answer("complete", _load(path, learned), settings, as_json, _completion_line)


@model_command(_k, _words_option("--choices", "Fill only with these."), _avoid, _learned)
@click.argument("text")
def fill(path: str, learned: str | None, as_json: bool, **settings: Any) -> None:
    """Fill each ___ in a sentence with the words that score best."""
    _print_answer("fill", _load(path, learned), settings, as_json, _completion_line)


@model_command(_avoid, _lengths, options.bos_option)
@click.argument("opening", metavar="[PROMPT]", default="")
@click.option("-n", default=5, show_default=True, help="How many.")
@click.option("--prompt", default="", help="How each sentence begins; the same as PROMPT.")
@click.option("--seed", type=click.IntRange(0), help="Gives the same text each time.")
@click.option("--temperature", default=1.0, help="Below 1 is tamer, above 1 wilder.")
@click.option("--top-k", type=int, help="Step only to the k likeliest tokens.")
@click.option("--top-p", type=float, help="Step only to the likeliest that make up this share.")
@click.option("--smoothed", is_flag=True, help="Also take steps that the corpus never took.")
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
@click.option("--max-chars", type=int, help="The longest text.")
@click.option("--ends-with", metavar="PHRASE", help="The last words, punctuation aside.")
@_words_option("--contains", "Require up to four words.")
def sample(
    path: str, opening: str, prompt: str, n: int, seed: int | None, as_json: bool, **settings: Any
) -> None:
    """Write random sentences."""
    from numpy.random import default_rng

    if opening and prompt:
        raise click.UsageError("give the prompt once, as an argument or with --prompt")
    model, rng = ngram.load(path), default_rng(seed)
    at_once = n if settings["unique"] else _SENTENCES_AT_ONCE // max(settings["sentences"], 1)
    at_once = max(at_once, 1)
    # A blank line sets apart texts that may have lines or sentences of their own.
    gap = "\n" if model.tokenizer.newlines or settings["sentences"] > 1 else ""
    for done in range(0, max(n, 1), at_once):
        texts = model.sample(min(n - done, at_once), opening or prompt, seed=rng, **settings)
        print_results(as_json, ({"text": text} for text in texts), (text + gap for text in texts))


@model_command()
@click.argument("text")
def sources(path: str, as_json: bool, **settings: Any) -> None:
    """Show the training sentences that a text is made of."""
    has_any = _print_answer("sources", ngram.load(path), settings, as_json, itemgetter("text"))
    if not (has_any or as_json):
        notify("No kept sentence has two words in a row of that text.")


@click.command()
@options.model_argument
@click.argument("words", nargs=-1, required=True)
@click.option("--learned", metavar="FILE", help="The file to change, unless MODEL is a saved view.")
def forget(path: str, words: tuple[str, ...], learned: str | None) -> None:
    """Remove words from what has been learned, and save the file again."""
    view = _load(path, learned)
    if not isinstance(view, ngram.AdaptiveModel):
        raise click.UsageError(
            f"{path} has learned nothing; name the file that has, with --learned"
        )
    for word in words:
        view.forget(word)
    view.save(learned or path, model=learned is None)
