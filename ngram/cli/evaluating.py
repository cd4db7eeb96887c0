"""`ngram evaluate` and `ngram explain`."""

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.output import aligned, json_option, print_json, print_lines, report_left_out
from ngram.cli.scoring import warn_if_mostly_unknown

if TYPE_CHECKING:
    from ngram.scoring.explanation import Explanation


@click.command()
@options.model_argument
@options.files_argument
@options.reading_options
@options.import_options
@click.option("--completion", is_flag=True, help="Also measure how well words are suggested.")
@click.option("--adapt", is_flag=True, help="Learn from each token once it has been scored.")
@click.option(
    "--vocabulary-size",
    type=int,
    help="Share <unk> among the words that the model lacks of so many, to compare models fairly.",
)
@options.threads_option
@json_option
def evaluate(
    path: str,
    files: tuple[str, ...],
    tokenizer: str | None,
    lowercase: bool,
    completion: bool,
    adapt: bool,
    vocabulary_size: int | None,
    threads: int | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Print a model's perplexity on held-out text."""
    model = ngram.load(path, tokenizer=tokenizer, lowercase=lowercase)
    corpus = ngram.read(*options.files_or_pipe(files), **how)
    result = model.evaluate(
        corpus, completion=completion, adapt=adapt, vocabulary_size=vocabulary_size, threads=threads
    )
    if result.perplexity is None:
        rows = [
            ("perplexity", f"none: {model.smoothing.name} scores are not probabilities"),
            ("log-score", f"{result.logprob:.3f}"),
        ]
    else:
        rows = [
            ("perplexity", f"{result.perplexity:.3f}"),
            ("perplexity of known tokens", f"{result.perplexity_known:.3f}"),
            ("log-probability", f"{result.logprob:.3f}"),
        ]
    rows += [
        ("sentences", f"{result.sentences:,}"),
        ("tokens", f"{result.tokens:,}"),
        ("unknown", f"{result.unknown:,} ({result.unknown / result.tokens:.1%})"),
    ]
    if completion:
        rows += [
            ("next word, top 1", f"{result.top1:.1%}"),
            ("next word, top 3", f"{result.top3:.1%}"),
            ("keystrokes saved", f"{result.keystrokes_saved:.1%}"),
        ]
    if as_json:
        unasked = () if completion else ("top1", "top3", "keystrokes_saved")
        print_json([{name: value for name, value in asdict(result).items() if name not in unasked}])
    else:
        print_lines(aligned(rows))
    report_left_out(corpus)
    warn_if_mostly_unknown(model, result.unknown, result.tokens)


@click.command()
@options.model_argument
@click.argument("text")
@options.bos_option
@options.eos_option
@options.spell_unknown_option
@options.import_options
@json_option
def explain(
    path: str, text: str, tokenizer: str | None, lowercase: bool, as_json: bool, **settings: bool
) -> None:
    """Show each token's surprise, and the n-gram it matched."""
    from ngram.api import results

    model = ngram.load(path, tokenizer=tokenizer, lowercase=lowercase)
    scores = model.explain(text, **settings)
    if as_json:
        print_json(results.token_scores(scores))
    else:
        _print_explanation(scores)
    warn_if_mostly_unknown(model, sum(token.unknown for token in scores), len(scores))


def _print_explanation(scores: "Explanation") -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    numbers = Column("logprob", justify="right"), Column("bits", justify="right")
    table = Table(Column("token", overflow="fold"), *numbers, "matched", box=None, pad_edge=False)
    for token in scores:
        # Text, unlike a plain string, is never read as markup.
        label = Text(token.label, f"black on {token.colour}")
        matched = "unknown" if token.unknown else f"{token.order}-gram"
        table.add_row(label, f"{token.logprob:.3f}", f"{token.surprise:.1f}", matched)
    logprob, bits = sum(t.logprob for t in scores), sum(t.surprise for t in scores)
    table.add_row("total", f"{logprob:.3f}", f"{bits:.1f}", style="bold")
    Console(file=sys.stdout).print(table)
