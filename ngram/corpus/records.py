"""Tables and other files of records: reading them, and refusing one that is given as text."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath
from typing import IO

from ngram.corpus.cleaning import head_text
from ngram.corpus.delimited import has_column, looks_delimited, read_delimited
from ngram.corpus.fields import Batch, Field, Lines
from ngram.corpus.json_records import looks_like_json, read_json
from ngram.corpus.parquet import read_parquet
from ngram.corpus.passages import passages
from ngram.errors import NgramError, notify, option

_TABLE = re.compile(r"\.(csv|tsv|jsonl?|ndjson)(\.(gz|bz2|xz|zst))?\Z", re.IGNORECASE)
# Text that opens with a comment still counts as JSON, so that the error can name the comment.
_JSON = re.compile(rb'(?:\s*+(?:#|//|```).*+)*+\s*+(?:\{\s*(?:["}]|\Z)|\[\s*(?:[{\["\]]|\Z))')
_OTHER = {
    r"(?s)(?><!--.*?-->\s*)*(<!doctype html|<html[\s>]|<head>\s*<|<\?xml|<svg\s)": (
        "is HTML or XML; extract its text first"
    ),
    r"\\data\\\s+ngram": "is an ARPA model; give it where a model is asked for",
}
_CHAT_EXPORT = re.compile(r'"messages"\s*:\s*\[.{0,9999}?"(text|content)"\s*:', re.DOTALL)
_ALL_CHATS = re.compile(r'"chats"\s*:\s*\{')


def plain_text(chunks: Iterator[bytes], name: str, is_split_given: bool) -> Iterator[bytes]:
    """Pass on a text, unless it is a table or markup. Looks do not count if `is_split_given`."""
    first = next(chunks, b"")
    head = head_text(first)
    otherwise = f" (or, if it is text after all, give {option('split', 'lines')})"
    if head and _TABLE.search(PurePath(name).name):
        raise NgramError(_needs_column(name, head))
    if not is_split_given:
        if looks_like_json(head) or looks_delimited(head):
            raise NgramError(_needs_column(name, head) + otherwise)
        for start, fault in _OTHER.items():
            if re.match(start, head, re.IGNORECASE):
                raise NgramError(f"{name} {fault}{otherwise}")
    return chain([first] if first else [], chunks)


def is_table(name: str, head: str, column: str) -> bool:
    """Whether a file is a table by its name or its looks, or is one that has this column."""
    return bool(
        _TABLE.search(PurePath(name).name)
        or looks_like_json(head)
        or looks_delimited(head)
        or has_column(head, Field(column))
    )


def _needs_column(name: str, head: str) -> str:
    start = " ".join(head[:70].split())
    if chat := _CHAT_EXPORT.search(head):
        chats = "chats.list." if _ALL_CHATS.search(head) else ""
        advice = option("column", f"{chats}messages.{chat[1]}")
    elif looks_like_json(head):
        advice = f"a field's name, as in {option('column', 'text')}"
    else:
        advice = f"a name, as in {option('column', 'text')}, or a number if it has no header"
    return f"{name} is a table, beginning {start!r}. Say where its text is with {advice}"


def line_records(chunks: Iterator[bytes]) -> Iterator[Batch]:
    for passage in passages(chunks, "lines", promptly=True):
        yield Batch(Lines(passage), "text")


def table_records(chunks: Iterator[bytes], name: str, column: str, whole: bool) -> Iterator[Batch]:
    """The records of JSON, JSON Lines, CSV or TSV, in batches of what has arrived."""
    seen = b""
    for chunk in chunks:
        if (seen := seen + chunk).strip():
            break
    else:
        return
    chunks, field = chain([seen], chunks), Field(column)
    batches = (
        read_json(chunks, field) if _JSON.match(seen) else read_delimited(chunks, field, whole)
    )
    yield from _checked(batches, name, field)


def parquet_records(file: IO[bytes], name: str, column: str, whole: bool) -> Iterator[Batch]:
    """The rows of a Parquet file; with `whole`, each also as a JSON object."""
    field = Field(column)
    return _checked(read_parquet(file, field, whole), name, field)


def _checked(batches: Iterator[Batch], name: str, field: Field) -> Iterator[Batch]:
    try:
        yield from batches
        field.check_found()
    except NgramError as error:
        named = error.template.startswith(name)
        raise NgramError(error.template if named else f"{name}: {error.template}") from None
    if field.lacking:
        notify(f"Note: {field.lacking:,} records of {name} have no {field.column!r}.")
