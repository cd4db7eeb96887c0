"""Printing: results go to standard output, notices to standard error."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import click

from ngram.io.escapes import without_controls
from ngram.io.json_text import as_json_text

if TYPE_CHECKING:
    from ngram import Corpus

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def notice(message: str) -> None:
    click.echo(without_controls(message), err=True)


def amount(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def report_left_out(corpus: "Corpus") -> None:
    parts = [
        f"{what} in {names[0] if len(names) == 1 else f'{len(names):,} files'}"
        for what, names in corpus.left_out.items()
        if not what[0].isdigit()  # the corpus itself has told of what it counted
    ]
    if parts:
        notice(f"Left out {'; '.join(parts)}. --verbatim keeps everything.")


def print_lines(lines: Iterable[str]) -> None:
    """Print text with its control characters escaped, so that none can drive the terminal."""
    _write(map(without_controls, lines))


def print_unchanged(lines: Iterable[str]) -> None:
    """Print the user's own records, which reach a file or a pipe just as they were."""
    _write(map(without_controls, lines) if sys.stdout.isatty() else lines)


def print_numbers(numbers: Sequence[float]) -> None:
    """Print one a line. Formatting them all in one call is three times as quick."""
    sys.stdout.write("%.6f\n" * len(numbers) % tuple(numbers))
    sys.stdout.flush()


def _write(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def print_json(records: Iterable[Mapping[str, object]]) -> None:
    """Print one object a line."""
    print_lines(map(as_json_text, records))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out rows of cells as lines, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
