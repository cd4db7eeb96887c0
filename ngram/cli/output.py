"""Printing: results go to standard output, notices to standard error."""

import sys
from collections.abc import Iterable, Mapping, Sequence

import click

from ngram.io.json_text import as_json_text

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def notice(message: str) -> None:
    click.echo(message, err=True)


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def print_json(records: Iterable[Mapping[str, object]]) -> None:
    """Print one object a line."""
    print_lines(map(as_json_text, records))


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out rows of cells as lines, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
