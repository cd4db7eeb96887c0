"""The commands that score text: `ngram score`, `classify`, `evaluate` and `explain`."""

import json
import math
import os
import stat
import string
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ngram
from ngram.cli import options
from ngram.cli.options import (
    aligned,
    json_option,
    notice,
    print_json,
    print_lines,
    print_numbers,
    print_unchanged,
    report_left_out,
)
from ngram.errors import NgramError, real_number, whole_number
from ngram.io.escapes import as_json_text, printable
from ngram.io.files import STANDARD_INPUT, StrPath, display_name

if TYPE_CHECKING:
    from ngram import Corpus, Model
    from ngram.corpus.records import Batch, Record
    from ngram.runtime.arrays import Flags
    from ngram.scoring.documents import DocumentScorer, Range, Scores
    from ngram.scoring.scores import Explanation

# `ngram score`.

_Part = tuple["Batch", "Scores", "Flags"]
"""Some records, their scores, and which of them are kept."""

_MOSTLY_UNKNOWN = 0.3


@click.command()
@options.model_argument
@options.files_argument
@click.option("--base", type=float, help="Of the logarithm, such as 2 or 10.  [default: e]")
@options.bos_option
@options.eos_option
@click.option("--per-token", is_flag=True, help="Divide each score by its number of tokens.")
@options.spell_unknown_option
@options.import_options
@options.record_options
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
@click.option("--best", type=int, metavar="N", help="Keep the N records of lowest perplexity.")
@click.option("--best-share", type=float, metavar="SHARE", help="Keep that share, from 0 to 1.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write the records with scores: .jsonl, .csv, .tsv (also .gz and so on), .parquet.",
)
@options.force_option
@options.prefix_option
@options.threads_option
@json_option
def score(
    path: str,
    files: tuple[str, ...],
    tokenizer: str | None,
    lowercase: bool,
    split: str,
    min_perplexity: float | None,
    max_perplexity: float | None,
    min_unknown: float | None,
    max_unknown: float | None,
    best: int | None,
    best_share: float | None,
    output: str | None,
    force: bool,
    prefix: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Print the log-probability of each line or record, or keep the best, or a range.

    With --json or --output, each record has its logprob, perplexity, tokens and unknown added.
    """
    from ngram.api.results import Score

    perplexities = _range("perplexity", min_perplexity, max_perplexity, math.inf)
    shares = _range("unknown", min_unknown, max_unknown, 1)
    if best is not None and best_share is not None:
        raise NgramError("give --best or --best-share, but not both")
    whole_number("best", best or 0, 0)
    real_number("best_share", best_share or 0, 0, 1)
    is_ranked = best is not None or best_share is not None
    limits = (perplexities, shares) if perplexities or shares or is_ranked else None
    how = options.take_reading_options(settings)
    corpus = ngram.read(*options.files_or_pipe(files), split=split, **how)
    _refuse_own_output(corpus.files)
    writer = RecordWriter(prefix, Score.__annotations__)
    if output is not None:
        from ngram.cli.score_tables import ScoreFile

        file = ScoreFile(output)
        if as_json and not file.is_json:
            raise NgramError(f"{output} is a table; drop --json, or end the name in .jsonl")
        file.check([path, *options.tokenizer_files(tokenizer), *corpus.files], force)
    model = ngram.load(path, tokenizer=tokenizer, lowercase=lowercase)
    if perplexities and not model.smoothing.normalised:
        raise NgramError(
            f"{model.smoothing.name} gives no perplexity to filter by; train with another smoothing"
        )
    tally = Counter[str]()
    parts = _scored(corpus, split, model._document_scorer(**settings), limits, tally)
    if is_ranked:
        parts = _best(parts, best, best_share)
    parts = _counting_kept(parts, tally)
    if output is None:
        for part in parts:
            writer.print(*part, as_json=as_json, is_filter=limits is not None)
    elif file.is_json:
        file.write_lines(writer.json_lines(*part) for part in parts)
    else:
        file.write_table((writer.columns(*part) for part in parts), writer.names)
    if limits is not None:
        notice(f"Kept {tally['kept']:,} of {tally['records']:,}.")
    warn_if_mostly_unknown(model, tally["unknown"], tally["tokens"])


def _scored(
    corpus: "Corpus",
    split: str,
    scorer: "DocumentScorer",
    limits: tuple["Range", "Range"] | None,
    tally: Counter[str],
) -> Iterator[_Part]:
    """With no `limits`, even records without words are kept."""
    import numpy as np

    for batch in corpus.records():
        scores = scorer.records(batch, split)
        tally.update(tokens=int(scores.tokens.sum()), unknown=int(scores.unknown.sum()))
        if limits is None:
            yield batch, scores, np.ones(len(scores.tokens), np.bool_)
        else:
            tally["records"] += sum(bool(record.raw) for record in batch.records)
            yield batch, scores, scores.within(*limits)


def _best(parts: Iterable[_Part], wanted: int | None, share: float | None) -> Iterator[_Part]:
    from ngram.scoring.documents import best_of

    ranked = (((batch, scores), is_kept, scores.mean) for batch, scores, is_kept in parts)
    return ((*part, is_kept) for part, is_kept in best_of(ranked, wanted, share))


def _counting_kept(parts: Iterable[_Part], tally: Counter[str]) -> Iterator[_Part]:
    for batch, scores, is_kept in parts:
        tally["kept"] += int(is_kept.sum())
        yield batch, scores, is_kept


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


class RecordWriter:
    """Prints records without spelling any part of them anew, wherever their format allows."""

    def __init__(self, prefix: str, added: Iterable[str]) -> None:
        self.names = [prefix + name for name in added]
        self._format: tuple[str, str | None] | None = None

    def print(
        self, batch: "Batch", scores: "Scores", is_kept: "Flags", as_json: bool, is_filter: bool
    ) -> None:
        if as_json:
            print_lines(self.json_lines(batch, scores, is_kept))
        elif is_filter:
            print_unchanged(self._unchanged(batch, is_kept.tolist()))
        else:
            print_numbers(scores.logprob.tolist())

    def json_lines(self, batch: "Batch", scores: "Scores", is_kept: "Flags") -> Iterator[str]:
        rows = zip(batch.records, *(values.tolist() for values in scores[:4]), strict=True)
        return (self.as_json(batch, *row) for row in compress(rows, is_kept.tolist()))

    def _unchanged(self, batch: "Batch", is_kept: list[bool]) -> Iterator[str]:
        if self._format is None:
            self._format = batch.kind, batch.header
            yield from filter(None, [batch.header])
        elif self._format != (batch.kind, batch.header):
            raise NgramError("the files have different columns; add --json, or filter each apart")
        yield from (record.raw for record in compress(batch.records, is_kept))

    def columns(self, batch: "Batch", scores: "Scores", is_kept: "Flags") -> dict[str, Any]:
        """The kept records and their scores. A column is a list, or an array that has its type."""
        if batch.kind == "json":  # a blank line is no record
            is_kept = is_kept.copy()
            is_kept[[i for i, record in enumerate(batch.records) if not record.raw]] = False
        records = list(compress(batch.records, is_kept.tolist()))
        rows = [self._fields(batch, record) for record in records]
        if batch.arrow is not None:
            table = batch.arrow.filter(is_kept)
            own = dict(zip(table.column_names, table.columns, strict=True))
        else:
            if batch.kind == "json":  # reading left its numbers as strings
                rows = [json.loads(record.raw, strict=False) for record in records]
            names = dict.fromkeys(name for row in rows for name in row)
            own = {name: [row.get(name) for row in rows] for name in names}
        return own | {name: a[is_kept] for name, a in zip(self.names, scores, strict=False)}

    def _fields(self, batch: "Batch", record: "Record") -> Mapping[str, object]:
        if taken := record.fields.keys() & self.names:
            raise NgramError(
                f"a record already has a field {min(taken)!r}; "
                "name the new fields apart, as with --prefix lm_"
            )
        return (
            {"text": record.raw.strip(string.whitespace)} if batch.kind == "text" else record.fields
        )

    def as_json(self, batch: "Batch", record: "Record", *values: object) -> str:
        """The record, with a value for each of the added names."""
        fields, added = self._fields(batch, record), dict(zip(self.names, values, strict=True))
        if batch.kind != "json":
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


# `ngram classify`.

_NONE = "none"


@click.command()
@options.files_argument
@click.option(
    "-m",
    "--model",
    "models",
    metavar="[LABEL=]MODEL",
    multiple=True,
    required=True,
    help="One to choose among; repeat it. The label is otherwise the file's name.",
)
@options.record_options
@options.prefix_option
@options.threads_option
@json_option
def classify(
    files: tuple[str, ...],
    models: tuple[str, ...],
    prefix: str,
    threads: int | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Print the language, author or topic of each line or record, and its probability.

    The label is "none" for a text that is unlike all the models. With --json, each record has its
    label and probabilities added.
    """
    paths = dict(map(_labelled, models))
    if len(paths) < len(models) or _NONE in paths:
        raise NgramError(
            f"each model needs a label of its own, other than {_NONE}, as in --model en=a/m.ngram"
        )
    corpus = ngram.read(*options.files_or_pipe(files), **how)
    loaded = {label: ngram.load(path) for label, path in paths.items()}
    writer = RecordWriter(prefix, ["label", "probabilities"])
    for batch in corpus.records():
        texts = [record.text or "" for record in batch.records]
        found = ngram.classify(loaded, texts, threads=threads)
        if as_json:
            pairs = zip(batch.records, found, strict=True)
            print_lines(writer.as_json(batch, record, *each) for record, each in pairs)
        else:
            print_lines(
                _NONE if label is None else f"{printable(label)}\t{probabilities[label]:.3f}"
                for label, probabilities in found
            )


def _labelled(given: str) -> tuple[str, str]:
    label, _, path = given.partition("=")
    if path and not Path(given).exists():
        return label, path
    return Path(given).name.removesuffix(".gz").rsplit(".", 1)[0], given


# `ngram evaluate` and `ngram explain`.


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
