"""The objects in JSON Lines, or in a JSON array of any length."""

import json
import re
from collections.abc import Iterator
from itertools import chain

from ngram.corpus.fields import Batch, Field, Record
from ngram.corpus.passages import passages
from ngram.errors import NgramError
from ngram.io.json_text import as_json_text

# Numbers stay as they were written, and a tab or a line end inside a string does no harm.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_OBJECT = re.compile(r'(\[\s*)?\{\s*"(?:[^"\\\n]|\\.)*"\s*:')
_BETWEEN = re.compile(r"[\s,\[\]]*")
_LINE_BREAK = re.compile(r'("(?:[^"\\]++|\\.)*+")|\n\s*', re.DOTALL)


def looks_like_json(head: str) -> bool:
    return _OBJECT.match(head) is not None


def is_json_lines(head: bytes) -> bool:
    """Whether the text begins with an object that is not spread over lines."""
    return re.match(rb'\s*\{[ \t]*("[^\n]*)?(\}[ \t]*\n|\Z)', head) is not None


def read_json(chunks: Iterator[bytes], field: Field) -> Iterator[Batch]:
    first = next(chunks)
    return (_lines if is_json_lines(first) else _spread)(chain([first], chunks), field)


def _lines(chunks: Iterator[bytes], field: Field) -> Iterator[Batch]:
    number = 0
    for passage in passages(chunks, "lines", promptly=True):
        records: list[Record] = []
        for line in passage.decode().split("\n")[:-1]:
            number += 1
            try:
                if not line or line.isspace():
                    records.append(Record(None, ""))
                else:
                    records += _records(_DECODER.decode(line), line, field)
            except (ValueError, RecursionError) as error:
                raise _damaged(error, number, line) from None
        yield Batch(records, "json")


def _spread(chunks: Iterator[bytes], field: Field) -> Iterator[Batch]:
    """Objects that follow one another, in an array or not, however they are laid out."""
    text, number, tried, depth = "", 1, 0, 0
    for chunk in chain(chunks, [b""]):
        text += chunk.decode()
        if chunk and len(text) < 2 * tried:  # a long object is not parsed again for every chunk
            continue
        records: list[Record] = []
        at = 0
        while gap := _BETWEEN.match(text, at):
            depth += gap[0].count("[") - gap[0].count("]")
            if (at := gap.end()) == len(text):
                break
            try:
                fields, end = _DECODER.raw_decode(text, at)
                records += _records(fields, text[at:end], field)
            except (ValueError, RecursionError) as error:
                if chunk and _is_cut_short(error):
                    break
                if isinstance(error, json.JSONDecodeError):  # an export is one long object
                    at = max(at, text.rfind("\n", 0, error.pos) + 1)
                line = text[at : at + 99].partition("\n")[0]
                raise _damaged(error, number + text.count("\n", 0, at), line) from None
            at = end
        number += text.count("\n", 0, at)
        text = text[at:]
        tried = len(text)
        yield Batch(records, "json")
    if depth:
        raise NgramError("the JSON array is cut short; get a fresh copy")


def _unbroken(string: str | None) -> str:
    return " " if string is None else string.replace("\n", "\\n")


def _records(fields: object, raw: str, field: Field) -> list[Record]:
    """The object itself, spelled on one line, or else the records that are listed within it."""
    if not isinstance(fields, dict):
        raise NgramError('each record must be an object, such as {"text": "..."}')
    found = field.texts_in(fields)
    if len(found) == 1 and found[0][0] is fields:
        line = _LINE_BREAK.sub(lambda match: _unbroken(match[1]), raw) if "\n" in raw else raw
        return [Record(found[0][1], line, fields)]
    # These records have to be spelled anew, so they are parsed again, with numbers as numbers.
    found.clear()
    fields.clear()
    found = Field(field.column).texts_in(json.loads(raw, strict=False))
    return [Record(text, as_json_text(inner), inner) for inner, text in found]


def _is_cut_short(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or len(error.doc) - error.pos < 16
    )


def _damaged(error: Exception, number: int, start: str) -> NgramError:
    if isinstance(error, NgramError):
        return NgramError(f"line {number:,}: {error.template}")
    cause = error.msg if isinstance(error, json.JSONDecodeError) else "nested too deeply"
    return NgramError(f"line {number:,}, {start!r:.60}, is not JSON ({cause}); mend or remove it")
