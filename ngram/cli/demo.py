"""`ngram demo`: a short tour on the built-in story."""

import click

import ngram

_HELD_OUT = 10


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
