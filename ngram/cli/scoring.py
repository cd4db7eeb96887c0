"""The commands that score text: `ngram score`, `classify`, `evaluate` and `explain`.

`score` and `classify` read records a batch at a time, and print each batch before the next is read.
`score_tables.py` writes the file that `score --output` names.
"""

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
from ngram.cli.options import json_option, model_command, notice, print_json, print_lines
from ngram.errors import NgramError, real_number, whole_number
from ngram.io.escapes import as_json_text, printable
from ngram.io.files import STANDARD_INPUT, StrPath, display_name

if TYPE_CHECKING:
    from ngram.corpus.records import Batch, Record
    from ngram.runtime.arrays import Flags
    from ngram.scoring.documents import Range, Scores
    from ngram.scoring.scores import Explanation


_Part = tuple["Batch", "Scores", "Flags"]
"""Some records, their scores, and which of them are kept."""

_MOSTLY_UNKNOWN = 0.3
_NONE = "none"

_prefix = click.option("--prefix", default="", help="For the names of the added fields.")
_scoring = options.together(
    options.bos_option,
    click.option("--eos/--no-eos", default=True, help="The text ends a sentence."),
    click.option("--spell-unknown", is_flag=True, help="Also score the letters of unknown words."),
    options.import_options,
)


@model_command(options.force_option, _prefix, options.threads_option)
@options.files_argument
@click.option("--base", type=float, help="Of the logarithm, such as 2 or 10.  [default: e]")
@click.option("--per-token", is_flag=True, help="Divide each score by its number of tokens.")
@_scoring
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
def score(
    path: str, files: tuple[str, ...], output: str | None, as_json: bool, **settings: Any
) -> None:
    """Print the log-probability of each line or record, or keep the best, or a range.

    With --json or --output, each record has its logprob, perplexity, tokens and unknown added.
    """
    from ngram.api.results import SCORE_FIELDS

    selection, how = _Selection(settings), options.take_reading_options(settings)
    corpus = ngram.read(*options.files_or_pipe(files), **how)
    _refuse_own_output(corpus.files)
    writer = _RecordWriter(settings.pop("prefix"), SCORE_FIELDS)
    force, tokenizer = settings.pop("force"), settings.pop("tokenizer")
    if output is not None:
        from ngram.cli.score_tables import ScoreFile

        file = ScoreFile(output)
        if as_json and not file.is_json:
            raise NgramError(f"{output} is a table; drop --json, or end the name in .jsonl")
        file.check([path, *options.tokenizer_files(tokenizer), *corpus.files], force)
    model = ngram.load(path, tokenizer=tokenizer, lowercase=settings.pop("lowercase"))
    if selection.perplexities and not model.smoothing.normalised:
        raise NgramError(
            f"{model.smoothing.name} gives no perplexity to filter by; train with another smoothing"
        )
    scorer = model._predictor.bulk(**settings)
    scored = ((batch, scorer.records(batch, how["split"])) for batch in corpus.records())
    parts, tally = selection.apply(scored), selection.tally
    if output is None:
        for part in parts:
            writer.print(*part, as_json=as_json, is_filter=selection.is_filter)
    elif file.is_json:
        file.write_lines(writer.json_lines(*part) for part in parts)
    else:
        file.write_table((writer.columns(*part) for part in parts), writer.names)
    if selection.is_filter:
        notice(f"Kept {tally['kept']:,} of {tally['records']:,}.")
    _warn_if_mostly_unknown(model, tally["unknown"], tally["tokens"])


class _Selection:
    """Which records `score` keeps. It takes its options out of the command's `settings`."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.perplexities = _take_range(settings, "perplexity", math.inf)
        self._shares = _take_range(settings, "unknown", 1)
        self._best = best, share = settings.pop("best"), settings.pop("best_share")
        if best is not None and share is not None:
            raise NgramError("give --best or --best-share, but not both")
        whole_number("best", best or 0, 0)
        real_number("best_share", share or 0, 0, 1)
        self._is_ranked = best is not None or share is not None
        self.is_filter = bool(self.perplexities or self._shares or self._is_ranked)
        self.tally = Counter[str]()

    def apply(self, scored: Iterable[tuple["Batch", "Scores"]]) -> Iterator[_Part]:
        from ngram.scoring.documents import best_of

        parts: Iterable[Any] = ((part, self._within_limits(*part)) for part in scored)
        if self._is_ranked:
            parts = best_of(((part, is_kept, part[1].mean) for part, is_kept in parts), *self._best)
        for (batch, scores), is_kept in parts:
            self.tally["kept"] += int(is_kept.sum())
            yield batch, scores, is_kept

    def _within_limits(self, batch: "Batch", scores: "Scores") -> "Flags":
        self.tally.update(tokens=int(scores.tokens.sum()), unknown=int(scores.unknown.sum()))
        if not self.is_filter:  # all are kept, even those without words
            return scores.tokens >= 0
        self.tally["records"] += sum(bool(record.raw) for record in batch.records)
        return scores.within(self.perplexities, self._shares)


def _refuse_own_output(files: Iterable[StrPath]) -> None:
    """Output that is redirected into an input would be read again, until the disk was full."""
    with suppress(OSError):  # standard output need not be a file
        output = os.fstat(sys.stdout.fileno())
        for file in files if stat.S_ISREG(output.st_mode) else ():
            source = os.fstat(0) if file == STANDARD_INPUT else Path(file).stat()
            if os.path.samestat(source, output):
                raise NgramError(
                    f"{display_name(file)} is both an input and the output; "
                    "send the output elsewhere, outside any folder that is read"
                )


def _take_range(settings: dict[str, Any], name: str, limit: float) -> "Range":
    least, most = settings.pop(f"min_{name}"), settings.pop(f"max_{name}")
    if least is None and most is None:
        return None
    low = 0 if least is None else real_number(f"--min-{name}", least, 0, limit)
    return low, limit if most in (None, limit) else real_number(f"--max-{name}", most, low, limit)


class _RecordWriter:
    """Adds fields to records. The rest of a record stays as it was read, if its format allows."""

    def __init__(self, prefix: str, added: Iterable[str]) -> None:
        self.names = [prefix + name for name in added]
        self._format: tuple[str, str | None] | None = None

    def print(
        self, batch: "Batch", scores: "Scores", is_kept: "Flags", as_json: bool, is_filter: bool
    ) -> None:
        if as_json:
            print_lines(self.json_lines(batch, scores, is_kept))
        elif is_filter:
            options.print_unchanged(self._unchanged(batch, is_kept.tolist()))
        else:  # formatting them all in one call is three times as quick
            click.echo("%.6f\n" * len(is_kept) % tuple(scores.logprob.tolist()), nl=False)

    def json_lines(self, batch: "Batch", scores: "Scores", is_kept: "Flags") -> Iterator[str]:
        rows = zip(batch.records, *(values.tolist() for values in scores[:4]), strict=True)
        return (self.as_json(batch, *row) for row in compress(rows, is_kept.tolist()))

    def _unchanged(self, batch: "Batch", is_kept: list[bool]) -> Iterator[str]:
        if self._format is None:
            self._format = batch.kind, batch.header
            yield from filter(None, [batch.header])
        elif self._format != (batch.kind, batch.header):
            raise NgramError("the files have different columns; add --json, or filter one by one")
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
                "give the new fields other names, as with --prefix lm_"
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


def _warn_if_mostly_unknown(model: "ngram.Model", unknown: int, tokens: int) -> None:
    if unknown > _MOSTLY_UNKNOWN * tokens:
        notice(
            f"Note: {unknown / tokens:.0%} of the tokens are unknown to this model, so the scores "
            "say little. Is the text in the language, letter case and spacing it was trained on "
            f"(tokenizer {model.tokenizer.name})?"
        )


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
@_prefix
@options.threads_option
@json_option
def classify(files: tuple[str, ...], models: tuple[str, ...], as_json: bool, **how: Any) -> None:
    """Print the language, author or topic of each line or record, and its probability.

    The label is "none" for a text that is unlike all the models. With --json, each record has its
    label and probabilities added.
    """
    paths = dict(map(_labelled, models))
    if len(paths) < len(models) or _NONE in paths:
        raise NgramError(
            f"each model needs a label of its own, other than {_NONE}, as in --model en=a/m.ngram"
        )
    prefix, threads = how.pop("prefix"), how.pop("threads")
    corpus = ngram.read(*options.files_or_pipe(files), **how)
    loaded = {label: ngram.load(path) for label, path in paths.items()}
    writer = _RecordWriter(prefix, ["label", "probabilities"])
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


@model_command(options.reading_options, options.import_options, options.threads_option)
@options.files_argument
@click.option("--completion", is_flag=True, help="Also measure how well words are suggested.")
@click.option("--adapt", is_flag=True, help="Learn from each token once it has been scored.")
@click.option(
    "--vocabulary-size",
    type=int,
    help="To compare models fairly: assume this many words, and share <unk> among the unknown.",
)
def evaluate(path: str, files: tuple[str, ...], as_json: bool, **how: Any) -> None:
    """Print a model's perplexity on held-out text."""
    model = ngram.load(path, tokenizer=how.pop("tokenizer"), lowercase=how.pop("lowercase"))
    corpus = ngram.read(*options.files_or_pipe(files), **options.take_reading_options(how))
    result = model.evaluate(corpus, **how)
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
    if how["completion"]:
        rows += [
            ("next word, top 1", f"{result.top1:.1%}"),
            ("next word, top 3", f"{result.top3:.1%}"),
            ("keystrokes saved", f"{result.keystrokes_saved:.1%}"),
        ]
    unasked = () if how["completion"] else ("top1", "top3", "keystrokes_saved")
    record = {name: value for name, value in asdict(result).items() if name not in unasked}
    options.print_results(as_json, [record], options.aligned(rows))
    options.report_left_out(corpus)
    _warn_if_mostly_unknown(model, result.unknown, result.tokens)


@model_command(_scoring)
@click.argument("text")
def explain(path: str, text: str, as_json: bool, **how: Any) -> None:
    """Show each token's surprise, and the n-gram it matched."""
    model = ngram.load(path, tokenizer=how.pop("tokenizer"), lowercase=how.pop("lowercase"))
    scores = model.explain(text, **how)
    if as_json:
        print_json(token._asdict() for token in scores)
    else:
        _print_explanation(scores)
    _warn_if_mostly_unknown(model, sum(token.unknown for token in scores), len(scores))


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
