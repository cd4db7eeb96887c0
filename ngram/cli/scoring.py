"""`ngram score`."""

import math
import os
import stat
import string
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.output import json_option, notice, print_lines, print_numbers, print_unchanged
from ngram.errors import NgramError, real_number
from ngram.io.files import STANDARD_INPUT, StrPath, display_name
from ngram.io.json_text import as_json_text

if TYPE_CHECKING:
    from ngram import Model
    from ngram.corpus.fields import Batch, Record

_MOSTLY_UNKNOWN = 0.3


@click.command()
@options.model_argument
@options.files_argument
@click.option("--base", type=float, help="Of the logarithm, such as 2 or 10.  [default: e]")
@options.bos_option
@options.eos_option
@click.option("--per-token", is_flag=True, help="Divide each score by its number of tokens.")
@options.column_option
@click.option(
    "--split",
    default="auto",
    help="What a sentence is within a record: lines, paragraphs, prose or stanzas.  "
    "[default: a line of text is one sentence, and a --column holds documents]",
)
@click.option("--min-perplexity", type=float, help="Print only the records of at least this.")
@click.option("--max-perplexity", type=float, help="Print only the records of at most this.")
@click.option("--min-unknown", type=float, metavar="SHARE", help="Of the tokens, from 0 to 1.")
@click.option("--max-unknown", type=float, metavar="SHARE", help="Of the tokens, from 0 to 1.")
@click.option("--prefix", default="", help="For the names of the fields that --json adds.")
@options.encoding_option
@options.threads_option
@json_option
def score(
    path: str,
    files: tuple[str, ...],
    column: str | None,
    split: str,
    min_perplexity: float | None,
    max_perplexity: float | None,
    min_unknown: float | None,
    max_unknown: float | None,
    prefix: str,
    encoding: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Print the log-probability of each line or record, or keep those within a range.

    With --json, each record is printed with its logprob, perplexity, tokens and unknown added.
    """
    from ngram.corpus.fields import Lines

    perplexities = _range("perplexity", min_perplexity, max_perplexity, math.inf)
    shares = _range("unknown", min_unknown, max_unknown, 1)
    model = ngram.load(path)
    if perplexities and not model.smoothing.normalised:
        raise NgramError(
            f"{model.smoothing.name} gives no perplexity to filter by; train with another smoothing"
        )
    corpus = ngram.read(
        *options.files_or_pipe(files), split=split, column=column, encoding=encoding
    )
    _refuse_own_output(corpus.files)
    is_filter = bool(perplexities or shares)
    scorer, writer = model._document_scorer(**settings), _Writer(prefix)
    tokens = unknown = records = kept = 0
    for batch in corpus.records():
        way = "lines" if split == "auto" and batch.kind == "text" else split
        if way == "lines" and isinstance(batch.records, Lines):
            scores = scorer.lines(batch.records.passage)
        else:
            scores = scorer.documents([record.text for record in batch.records], way)
        tokens, unknown = tokens + int(scores.tokens.sum()), unknown + int(scores.unknown.sum())
        is_kept = [True] * len(scores.tokens)
        if is_filter:
            is_kept = scores.within(perplexities, shares).tolist()
            records, kept = records + sum(bool(r.raw) for r in batch.records), kept + sum(is_kept)
        if as_json:
            rows = zip(batch.records, *(values.tolist() for values in scores[:4]), strict=True)
            print_lines(writer.scored(batch, *row) for row in compress(rows, is_kept))
        elif is_filter:
            print_unchanged(writer.unchanged(batch, is_kept))
        else:
            print_numbers(scores.logprob.tolist())
    if is_filter:
        notice(f"Kept {kept:,} of {records:,}.")
    warn_if_mostly_unknown(model, unknown, tokens)


def _refuse_own_output(files: Iterable[StrPath]) -> None:
    """What is printed would be read and printed again, until the disk was full."""
    with suppress(OSError):  # standard output need not be a file
        output = os.fstat(sys.stdout.fileno())
        for file in files if stat.S_ISREG(output.st_mode) else ():
            source = os.fstat(0) if file == STANDARD_INPUT else Path(file).stat()
            if os.path.samestat(source, output):
                raise NgramError(
                    f"{display_name(file)} is both an input and the output; "
                    "send the output elsewhere, outside any folder that is read"
                )


def _range(
    name: str, least: float | None, most: float | None, limit: float
) -> tuple[float, float] | None:
    if least is None and most is None:
        return None
    low = 0 if least is None else real_number(f"--min-{name}", least, 0, limit)
    return low, limit if most in (None, limit) else real_number(f"--max-{name}", most, low, limit)


class _Writer:
    """Prints records without spelling any part of them anew, wherever their format allows."""

    def __init__(self, prefix: str) -> None:
        from ngram.api.results import Score

        self._names = [prefix + name for name in Score.__annotations__]
        self._format: tuple[str, str | None] | None = None

    def unchanged(self, batch: "Batch", is_kept: list[bool]) -> Iterator[str]:
        if self._format is None:
            self._format = batch.kind, batch.header
            yield from filter(None, [batch.header])
        elif self._format != (batch.kind, batch.header):
            raise NgramError("the files have different columns; add --json, or filter each apart")
        yield from (record.raw for record in compress(batch.records, is_kept))

    def scored(self, batch: "Batch", record: "Record", *values: float) -> str:
        if taken := record.fields.keys() & self._names:
            raise NgramError(
                f"a record already has a field {min(taken)!r}; "
                "name the new fields apart, as with --prefix lm_"
            )
        added = dict(zip(self._names, values, strict=True))
        if batch.kind != "json":
            fields = (
                {"text": record.raw.strip(string.whitespace)}
                if batch.kind == "text"
                else record.fields
            )
            return as_json_text({**fields, **added})
        if not record.fields:
            return as_json_text(added) if record.raw else ""
        return f"{record.raw.rstrip()[:-1].rstrip()}, {as_json_text(added)[1:]}"


def warn_if_mostly_unknown(model: "Model", unknown: int, tokens: int) -> None:
    if unknown > _MOSTLY_UNKNOWN * tokens:
        notice(
            f"Note: {unknown / tokens:.0%} of the tokens are unknown to this model, so the scores "
            "say little. Is the text in the language, letter case and spacing it was trained on "
            f"(tokenizer {model.tokenizer.name})?"
        )
