"""`--learned`, and `ngram forget`."""

import click

import ngram
from ngram.cli import options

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
