"""Files made of records: telling one when it is given as text, and reading any kind."""

import logging
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath
from typing import IO

from ngram.corpus.delimited import looks_delimited, read_delimited
from ngram.corpus.fields import Batch, Field, Record
from ngram.corpus.json_records import looks_like_json, read_json
from ngram.corpus.passages import passages
from ngram.errors import NgramError
from ngram.io.json_text import as_json_text

PARQUET = b"PAR1\x15"

_TABLE = re.compile(r"\.(csv|tsv|jsonl?|ndjson)(\.(gz|bz2|xz|zst))?\Z", re.IGNORECASE)
# Below a comment it is still JSON, so that the comment is named as the fault.
_JSON = re.compile(rb'(?:\s*+(?:#|//|```).*+)*+\s*+(?:\{\s*(?:["}]|\Z)|\[\s*(?:[{\["\]]|\Z))')
_OTHER = {
    r"(?s)(?><!--.*?-->\s*)*(<!doctype html|<html[\s>]|<head>\s*<|<\?xml|<svg\s)": (
        "is HTML or XML; extract its text first"
    ),
    r"\\data\\\s+ngram": "is an ARPA model; give it where a model is asked for",
}
# Bytes that a file's kind is judged by, and rows of Parquet that are read together.
_HEAD = 1 << 16
_ROWS = 1 << 10


def plain_text(chunks: Iterator[bytes], name: str, insisted: bool) -> Iterator[bytes]:
    """Pass on a text, unless it is a table or markup. Looks do not count if `insisted`."""
    first = next(chunks, b"")
    head = first[:_HEAD].decode(errors="ignore").lstrip()
    otherwise = " (or, if it is text after all, give --split)"
    if head and _TABLE.search(PurePath(name).name):
        raise _needs_column(name, head, "")
    if not insisted:
        if looks_like_json(head) or looks_delimited(head):
            raise _needs_column(name, head, otherwise)
        for start, fault in _OTHER.items():
            if re.match(start, head, re.IGNORECASE):
                raise NgramError(f"{name} {fault}{otherwise}")
    return chain([first] if first else [], chunks)


def _needs_column(name: str, head: str, otherwise: str) -> NgramError:
    start = " ".join(head[:70].split())
    return NgramError(
        f"{name} is a table, beginning {start!r}. "
        f"Say where its text is with --column (column= in Python){otherwise}"
    )


def line_records(chunks: Iterator[bytes]) -> Iterator[Batch]:
    for passage in passages(chunks, "lines", prompt=True):
        yield Batch([Record(line, line) for line in passage.decode().split("\n")[:-1]], "text")


def table_records(chunks: Iterator[bytes], name: str, column: str) -> Iterator[Batch]:
    """The records of JSON, JSON Lines, CSV or TSV, in batches of what has arrived."""
    seen = b""
    for chunk in chunks:
        if (seen := seen + chunk).strip():
            break
    else:
        return
    chunks, field = chain([seen], chunks), Field(column)
    read = read_json if _JSON.match(seen) else read_delimited
    yield from _checked(read(chunks, field), name, field)


def parquet_records(file: IO[bytes], name: str, column: str, whole: bool) -> Iterator[Batch]:
    """The rows of a Parquet file; with `whole`, each also as a JSON object."""
    field = Field(column)
    return _checked(_read_parquet(file, field, whole), name, field)


def _read_parquet(file: IO[bytes], field: Field, whole: bool) -> Iterator[Batch]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise NgramError("Parquet needs an extra: pip install 'ngram-markov[parquet]'") from None
    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        top = field.top_name(table.schema_arrow.names)
        for batch in table.iter_batches(_ROWS, columns=None if whole else [top]):
            rows = batch.to_pylist()
            records = [Record(field.text_of(r), as_json_text(r) if whole else "", r) for r in rows]
            yield Batch(records, "json")
    except (pyarrow.ArrowException, OSError) as error:
        raise NgramError(f"it cannot be read as Parquet ({error}); get a fresh copy") from None


def _checked(batches: Iterator[Batch], name: str, field: Field) -> Iterator[Batch]:
    try:
        yield from batches
        field.check_found()
    except NgramError as error:
        message = str(error)
        raise NgramError(message if message.startswith(name) else f"{name}: {message}") from None
    if field.lacking:
        logging.getLogger("ngram").info(
            "Note: %s records of %s have no %r.", f"{field.lacking:,}", name, field.column
        )
