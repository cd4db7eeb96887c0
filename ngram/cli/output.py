"""Printing: results go to standard output, notices to standard error."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def notice(message: str) -> None:
    click.echo(message, err=True)


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def print_json(records: Iterable[Mapping[str, object]]) -> None:
    """Print one object a line. JSON has no infinity, so what is not finite becomes null."""
    print_lines(json.dumps(_finite(record), ensure_ascii=False) for record in records)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Lay out rows of cells as lines, in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
