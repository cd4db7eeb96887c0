"""`ngram score`."""

from itertools import islice, tee
from typing import TYPE_CHECKING

import click

import ngram
from ngram.cli import options
from ngram.cli.output import json_option, notice, print_json, print_lines

if TYPE_CHECKING:
    from ngram import Model

_MOSTLY_UNKNOWN = 0.3
_FIELDS = ("text", "logprob", "tokens", "unknown")


@click.command()
@options.model_argument
@options.files_argument
@click.option("--base", type=float, help="Of the logarithm, such as 2 or 10.  [default: e]")
@options.bos_option
@options.eos_option
@click.option("--per-token", is_flag=True, help="Divide each score by its number of tokens.")
@options.encoding_option
@options.threads_option
@json_option
def score(
    path: str,
    files: tuple[str, ...],
    base: float | None,
    bos: bool,
    eos: bool,
    per_token: bool,
    encoding: str | None,
    threads: int | None,
    as_json: bool,
) -> None:
    """Print the log-probability of each line of text."""
    model = ngram.load(path)
    corpus = ngram.read(*options.files_or_pipe(files), encoding=encoding)
    lines, echoed = tee(corpus.lines())
    tokens = unknown = 0
    for batch in model.score_batches(lines, bos=bos, eos=eos, threads=threads):
        scores = batch.totals(base, per_token).tolist()
        texts = list(islice(echoed, len(scores)))
        if as_json:
            rows = zip(texts, scores, batch.tokens.tolist(), batch.unknown.tolist(), strict=True)
            print_json(dict(zip(_FIELDS, row, strict=True)) for row in rows)
        else:
            print_lines(f"{logprob:.6f}" for logprob in scores)
        tokens += int(batch.tokens.sum())
        unknown += int(batch.unknown.sum())
    warn_if_mostly_unknown(model, unknown, tokens)


def warn_if_mostly_unknown(model: "Model", unknown: int, tokens: int) -> None:
    if unknown > _MOSTLY_UNKNOWN * tokens:
        notice(
            f"Note: {unknown / tokens:.0%} of the tokens are unknown to this model, so the scores "
            "say little. Is the text in the language, letter case and spacing it was trained on "
            f"(tokenizer {model.tokenizer.name})?"
        )
