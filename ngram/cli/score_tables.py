"""Writing scored records as JSON Lines, CSV or Parquet.

Any record may bring a new field, or a value of another type. So a table's batches wait in a scratch
file until the columns are known.
"""

import csv
import io
import json
import operator
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet
from xopen import xopen

from ngram.cli.options import amount, notice
from ngram.errors import NgramError
from ngram.io.atomic import FileKind, atomic_write, check_output
from ngram.io.escapes import as_cell, python_rows
from ngram.io.files import StrPath
from ngram.io.large_files import Spool

_Columns = dict[str, Any]

_NAME = re.compile(r"\.(jsonl|ndjson|csv|tsv|parquet\Z)(?:\.(gz|bz2|xz|zst))?\Z")
_SEPARATORS = {"csv": ",", "tsv": "\t"}
_SCORES = FileKind(
    "a file of scores", rb'[^\n]*logprob[,\t"][^\n]*perplexity[^\n]*unknown(?:": \d+\})?\r?\n'
)
_ROW_GROUP_BYTES = 16 << 20
_CONVERSION_ERRORS = pyarrow.ArrowException, OverflowError, UnicodeError


class ScoreFile:
    """The file that `score --output` names. The name gives its format and its compression."""

    def __init__(self, path: str) -> None:
        if not (found := _NAME.findall(path.lower())):
            raise NgramError(
                f"--output cannot tell the format of {path}; end the name in .jsonl, .csv or .tsv, "
                "perhaps with .gz, .bz2, .xz or .zst after it, or in .parquet. To keep records as "
                "they came, without scores, redirect the output"
            )
        self._path, [(self._format, self._compression)] = path, found
        self.is_json = self._format in ("jsonl", "ndjson")

    def check(self, inputs: Iterable[StrPath], force: bool) -> None:
        check_output(self._path, inputs)
        # _SCORES looks at the start of a file, but Parquet lists its columns at the end.
        with suppress(pyarrow.ArrowException, OSError, IndexError):
            names = pyarrow.parquet.read_schema(Path(self._path).absolute()).names
            force = force or (names[-4].endswith("logprob") and names[-1].endswith("unknown"))
        check_output(self._path, kind=None if force else _SCORES)

    def write_lines(self, batches: Iterable[Iterable[str]]) -> None:
        with self._opened() as file:
            for lines in batches:
                # UTF-8 cannot hold a lone surrogate, so that is written as a JSON escape.
                text = "".join(f"{line}\n" for line in lines if line)
                file.write(text.encode(errors="backslashreplace"))

    def write_table(self, batches: Iterable[_Columns], last: list[str]) -> None:
        """The columns named in `last` come after the rest. All batches have them."""
        separator = _SEPARATORS.get(self._format)
        types: dict[str, Any] = {}
        with Spool[_Columns]() as spool:
            for columns in batches:
                spool.add(columns)
                for name, values in columns.items():
                    known = types.get(name, pyarrow.null())
                    types[name] = None if separator else _common_type(known, values)
            types |= {name: types.pop(name, pyarrow.float64()) for name in last}
            filled = (
                [columns.get(name, [None] * len(columns[last[0]])) for name in types]
                for columns in spool
            )
            with self._opened() as file:
                if separator:
                    _write_delimited(file, list(types), filled, separator)
                    return
                try:
                    _write_parquet(file, types, filled)
                except _CONVERSION_ERRORS as error:
                    raise NgramError(
                        f"Parquet cannot hold the records ({error}); use CSV"
                    ) from None

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with atomic_write(self._path) as file:
            if self._compression:
                with xopen(file, "wb", threads=0, format=self._compression) as compressed:
                    yield compressed
            else:
                yield file


def _common_type(known: Any, values: Any) -> Any:
    """The type that holds these values and the earlier ones, or None if only text does."""
    if known is None:
        return None
    try:
        schemas = [pyarrow.schema({"": kind}) for kind in (known, pyarrow.array(values).type)]
        common = pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except _CONVERSION_ERRORS:
        return None
    return None if "struct<>" in str(common) else common  # Parquet has no empty object


def _write_parquet(file: BinaryIO, types: dict[str, Any], batches: Iterable[list[Any]]) -> None:
    schema = pyarrow.schema({name: kind or pyarrow.string() for name, kind in types.items()})
    group, size = [], 0
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for columns in batches:
            arrays = [
                pyarrow.array(values if kind else _texts(values), field.type, from_pandas=True)
                for values, kind, field in zip(columns, types.values(), schema, strict=True)
            ]
            group.append(pyarrow.record_batch(arrays, schema=schema))
            if (size := size + group[-1].nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pyarrow.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pyarrow.Table.from_batches(group))


def _write_delimited(
    file: BinaryIO, names: list[str], batches: Iterable[list[Any]], separator: str
) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer, guarded = csv.writer(text, delimiter=separator), 0
    writer.writerow(map(as_cell, names))
    for columns in batches:
        given = list(map(_texts, columns))
        cells = [[cell and as_cell(cell) for cell in column] for column in given]
        guarded += sum(sum(map(operator.ne, *pair)) for pair in zip(given, cells, strict=True))
        writer.writerows(zip(*cells, strict=True))
    text.detach()
    if guarded:
        notice(
            f"Note: put ' before {amount(guarded, 'cell')} that a spreadsheet would run as a "
            "formula. Parquet and --json keep all text as it is."
        )


def _texts(values: Any) -> list[str | None]:
    if isinstance(values, pyarrow.Array):
        values = python_rows(pyarrow.record_batch({"": values}))
        return [_text(row[""]) for row in values]
    return list(map(_text, values if isinstance(values, list) else values.tolist()))


def _text(value: object) -> str | None:
    if value is None or value != value:
        return None
    is_json = isinstance(value, list | dict | bool)
    text = json.dumps(value, ensure_ascii=False, default=str) if is_json else str(value)
    # JSON input can hold a lone surrogate, which UTF-8 cannot.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
