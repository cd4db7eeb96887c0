"""`ngram demo` and `ngram compile`, which both run on the built-in story."""

import logging
import sys
import tempfile
import time
from pathlib import Path

import click

import ngram
from ngram.cli.options import notice

_HELD_OUT = 10  # the demo holds out every tenth sentence
_REMEDY = "set NUMBA_CACHE_DIR to a folder that can be written, here and wherever ngram runs"


@click.command()
def demo() -> None:
    """Train on the built-in story, then score, complete and sample."""
    sentences = list(ngram.read(ngram.example("harbour.txt")))
    held_out = sentences[::_HELD_OUT]
    del sentences[::_HELD_OUT]
    model = ngram.train(sentences)

    _heading(f"Trained on {len(sentences)} sentences of a model-written story")
    click.echo(f"  order {model.order}, {model.smoothing}, {sum(model.sizes):,} n-grams")

    _heading("Scores (log-probability: nearer 0 is likelier)")
    for text in "The keeper looked at the sea.", "The sea at looked the keeper.":
        click.echo(f"  {model.score(text):6.1f}  {text}")

    prompt = "The grey cat"
    _heading(f'Next words after "{prompt}"')
    for word, prob in model.predict(prompt, k=3):
        click.echo(f"  {prob:6.1%}  {word}")

    prompt = "The old captain"
    _heading(f'Ways to finish "{prompt}"')
    for completion in model.complete(prompt, k=3):
        click.echo(f"  {completion.text}")

    typed = "The keeper walked d"
    _heading(f'While "{typed}" is being typed')
    click.echo(f"  suggestions: {', '.join(model.suggest(typed))}")
    click.echo(f"  grey text:   {typed}" + click.style(model.continuation(typed), dim=True))

    _heading("Random sentences that are not in the story")
    for text in model.sample(3, seed=3):
        click.echo(f"  {text}")

    _heading(f"Perplexity on {len(held_out)} held-out sentences (lower is better)")
    for each in model.smoothed("add-epsilon"), model:
        click.echo(f"  {each.evaluate(held_out).perplexity:6.1f}  {each.smoothing.name}")
    click.echo(
        "  Kneser-Ney is the default: after an unseen context it falls back on a shorter one."
    )

    _heading("Now on your own text")
    click.echo("  ngram train book.txt -o book.ngram\n  ngram sample book.ngram")


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


@click.command("compile")
def compile_everything() -> None:
    """Compile everything now, so that no later job pauses.

    For images and servers. It takes a minute or two, and is needed again after an upgrade.
    """
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    from ngram.api.rehearsal import Rehearsal
    from ngram.runtime import kernel_cache
    from ngram.runtime.dispatch import compiling_everything

    if (folder := kernel_cache.writable_folder()) is None:
        raise click.ClickException(f"there is nowhere to keep compiled code; {_REMEDY}")
    started, is_terminal = time.monotonic(), sys.stderr.isatty()
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not is_terminal)
    logging.getLogger("ngram").setLevel(logging.ERROR)  # hide the notices of the warm-up calls
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, bar:
        stages = Rehearsal(Path(scratch)).stages()
        task = bar.add_task("", total=len(stages))
        for done, (name, stage) in enumerate(stages.items()):
            bar.update(task, description=name, completed=done)
            if not is_terminal:
                notice(f"[{done + 1}/{len(stages)}] {name}")
            with compiling_everything():
                stage()
            if kernel_cache.failed_saves:
                raise click.ClickException(f"{folder}: {kernel_cache.failed_saves[0]}; {_REMEDY}")
    notice(f"Ready in {time.monotonic() - started:.0f} s. The compiled code is in {folder}.")
