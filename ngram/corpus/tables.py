"""The records of CSV, TSV, JSON and Parquet, and telling such a file from text.

In: chunks of UTF-8, or a Parquet file. Out: batches of the records that a `Picker` wants.
Order: `looks_like_table` detects a table, and `read_table` chooses the reader for its format.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from ngram.corpus.records import Batch, Picker, Record
from ngram.corpus.sentences import passages
from ngram.errors import NgramError
from ngram.io import tables
from ngram.io.escapes import as_json_text, python_rows
from ngram.io.files import DAMAGED
from ngram.io.tables import PREAMBLE, SEPARATORS, Layout, find_layout, first_rows, read_rows

PARQUET = b"PAR1\x15"
_PARQUET_ROWS = 1 << 10
_NAME = re.compile(r"(?:[^\W\d][\w ./-]{0,29}(?<!\.))?")
# What a data set has beside its text: an id, a score or a class.
_LABEL = re.compile(
    r"(?i)[-+]?\d+(?:\.\d+)?|spam|ham|pos(?:itive)?|neg(?:ative)?|neutral|true|false|__label__\S+"
)
# How many rows are read to recognise a table.
_JUDGED = 50
# With this many rows, a tab at the same place in each is no accident.
_MANY = 20
# The fields in which published web crawls have a page's text. The second is CCNet's.
_CRAWLED = "text", "raw_content"

# Numbers stay as they were written, and a tab or a line end inside a string does no harm.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
# A script that only assigns its data to a name, as those of Twitter's archive do.
_ASSIGNMENT = r"(?:\s*+(?:(?:var|let|const) )?[\w$.]+\s*=|\s*+export default)?"
_STRING = r'"(?:[^"\\\n]|\\.)*"'
_OBJECT = re.compile(rf"{_ASSIGNMENT}\s*(?:(?:\[\s*)?\{{\s*{_STRING}\s*:|\[\s*{_STRING},)")
# Text that opens with a comment still counts as JSON, so that the error can name the comment.
_JSON = re.compile(
    rf'(?:\s*+(?:#|//|```).*+)*+{_ASSIGNMENT}\s*+(?:\{{\s*(?:["}}]|\Z)|\[\s*(?:[{{\["\]]|\Z))'
)
JSON_LINES = re.compile(r'\s*\{[ \t]*("[^\n]*)?(\}[ \t]*\n|\Z)')
_BETWEEN = re.compile(rf"{_ASSIGNMENT}[\s,;\[\]]*")
_FIRST_KEY = re.compile(r'\{\s*"[^"\n]*"|\{')
_LINE_BREAK = re.compile(r'("(?:[^"\\]++|\\.)*+")|\n\s*', re.DOTALL)
_ESCAPED_BYTES = re.compile(r"\\\\|((?:\\u00[89a-fA-F][0-9a-fA-F]|[\x80-\xff])+)")
_META_FIELD = re.compile(r'timestamp(?:_ms)?"|"sender_name"|"participants"')


def looks_like_table(head: str) -> bool:
    """Whether it is JSON, or rows of equal width with a header or a column of labels."""
    for separator in SEPARATORS:
        if separator in (top := head.partition("\n")[0]) and not _is_punctuation(head, separator):
            rows = _even_rows(head, find_layout(head, separator=separator))
            if len(rows) > 2 and f"{separator} " not in top and _is_header(rows[0], rows[1:]):
                return True
            if len(rows) > 1 and _is_labelled(rows, separator):
                return True
    return _OBJECT.match(head) is not None


def has_column(head: str, column: str) -> bool:
    """Whether the text is an even table, with the column in its header or among its numbers."""
    if column.isdecimal():
        layout = find_layout(head)
        rows = _even_rows(head, layout) if layout.separator != " " else []
        return bool(rows) and not _is_punctuation(head, layout.separator)
    layout = find_layout(head, lambda names: tables.find_column(names, column))
    if len(layout.names) == 1:
        return layout.skipped == 1
    return any(len(row) == len(layout.names) for row in _even_rows(head, layout))


def _even_rows(head: str, layout: Layout) -> list[list[str]]:
    """The first rows, if they are all as wide."""
    rows = first_rows(head, layout).cells[:_JUDGED]
    if len(rows) > 2 and len(rows[-1]) < len(rows[0]) and not head.endswith("\n"):
        rows.pop()  # the head ends within it
    return rows if len(set(map(len, rows))) == 1 else []


def _is_punctuation(head: str, separator: str) -> bool:
    """In a sentence, a comma or semicolon comes before a space, or within a number."""
    return separator in ",;" and not re.search(rf"{separator}(?! |(?<=\d,)\d{{3}}\b)", head)


def _is_labelled(rows: list[list[str]], separator: str) -> bool:
    columns = list(zip(*rows, strict=True))
    others = [column for column in columns if all(cell.count(" ") < 2 for cell in column)]
    if len(others) in (0, len(columns)):
        return False
    if any(all(map(_LABEL.fullmatch, column)) for column in others):
        return True
    # A tab may also just indent a line, or follow a speaker's name.
    return separator == "\t" and sum(map(all, others)) >= (1 if len(rows) >= _MANY else 2)


def _is_header(names: list[str], rows: list[list[str]]) -> bool:
    """In chat, a play or a log, the first line is like the rest: a speaker, and what is said."""
    if sum(map(bool, names)) < 2 or not all(map(_NAME.fullmatch, names)):
        return False
    columns = list(zip(names, *(row for row in rows if row != names), strict=False))
    return not any(name and name in cells for name, *cells in columns) and any(
        name.count(" ") < 2 and any(cell.count(" ") > 1 for cell in cells)
        for name, *cells in columns
    )


def read_table(chunks: Iterator[bytes], head: str, picker: Picker, whole: bool) -> Iterator[Batch]:
    """Yield records as they arrive. With `whole`, each has all its fields and its raw text."""
    texts = (passage.decode() for passage in passages(chunks, "lines", promptly=True))
    if JSON_LINES.match(head):
        return _json_lines(texts, picker, whole)
    if _JSON.match(head):
        return _json_stream(map(bytes.decode, chunks), picker, whole)
    return _delimited(texts, picker, whole) if head else iter(())


def _delimited(texts: Iterator[str], picker: Picker, whole: bool) -> Iterator[Batch]:
    sample = ""
    for text in texts:
        sample += text
        # Do not wait for a slow pipe once it has given a header, unless it may be unquoted TSV.
        has_header = "\t" not in sample and picker.places(re.split('[;|,"\n]', sample))
        if has_header or len(sample) >= tables.SAMPLE:
            break
    layout, keys, place = _find_column(sample, picker)
    picker.column, width = keys[place], len(keys)
    yield Batch([], "delimited", layout.header)
    for rows in read_rows(chain([sample], texts), layout, picker.skip):
        records = []
        for cells, line, whole_line in zip(*rows, strict=True):
            raw = whole_line.removesuffix("\n")
            if width == 1 and any(cells[1:]):  # with one column, a comma is only a comma
                cells = [raw]
            elif any(map(str.strip, cells[width:])):
                size = f"{len(cells)} cells in a table of {width} columns"
                picker.skip(f"line {line:,} has {size}; check its quotes")
                continue
            cells += [""] * (place + 1 - len(cells))
            named = zip(keys, cells, strict=False)
            fields = dict(named) if whole or picker.where else {keys[place]: cells[place]}
            records += picker.flat_records(fields, raw)
        yield Batch(records, "delimited", layout.header)


def _find_column(sample: str, picker: Picker) -> tuple[Layout, list[str], int]:
    """Return the layout, a key for each column, and the place of the text among them."""
    number = int(picker.column[:9]) if picker.column and picker.column.isdecimal() else 0
    layout = find_layout(sample, None if number else picker.places)
    if names := list(layout.names):
        place, *others = picker.places(names)
        if others:
            raise NgramError(f"several columns are named {picker.column!r}; rename all but one")
        # A name that comes again gains its column's number, so that no cell is lost under it.
        firsts = {name: i for i, name in reversed(list(enumerate(names)))}
        keys = [name if firsts[name] == i else f"{name}.{i + 1}" for i, name in enumerate(names)]
        return layout, keys, place
    if layout.separator == " ":
        layout = layout._replace(separator=",")
    rows = first_rows(sample, layout).cells or [[]]
    usual = Counter(map(len, rows)).most_common(1)[0][0]
    keys = [str(i + 1) for i in range(min(max(usual, number), max(map(len, rows[:PREAMBLE]))))]
    if 1 <= number <= len(keys):
        return layout, keys, number - 1
    top, *below = [row for row in rows if len(row) == usual]
    is_named = all(name.count(" ") < 3 and _NAME.fullmatch(name) for name in top)
    for row in below or [top]:
        picker.survey(dict(zip(top if is_named else keys, row, strict=False)))
    raise NgramError(picker.refusal().template) if any(top) else NgramError("it has no rows")


def _json_lines(texts: Iterator[str], picker: Picker, whole: bool) -> Iterator[Batch]:
    number = 0
    for text in texts:
        records: list[Record] = []
        for line in text.split("\n")[:-1]:
            number += 1
            try:
                if line and not line.isspace():
                    records += _json_records(_DECODER.decode(line), line, picker, whole)
                elif not picker.where:
                    records.append(Record(None, ""))
            except (ValueError, RecursionError) as error:
                picker.skip(_damage(error, number, line))
        yield Batch(records, "json")


def _json_stream(texts: Iterator[str], picker: Picker, whole: bool) -> Iterator[Batch]:
    """Objects that follow one another, in an array or not, however they are laid out."""
    text, number, tried, depth = "", 1, 0, 0
    for more in chain(texts, [""]):
        text += more
        if more and len(text) < 2 * tried:  # a long object is not parsed again for every chunk
            continue
        records: list[Record] = []
        at = 0
        while (gap := _BETWEEN.match(text, at)) and (gap.end() < len(text) or not more):
            depth += gap[0].count("[") - gap[0].count("]")
            if (at := gap.end()) == len(text):
                break
            try:
                fields, end = _DECODER.raw_decode(text, at)
                records += _json_records(fields, text[at:end], picker, whole)
            except (ValueError, RecursionError) as error:
                place = getattr(error, "pos", at)  # an export is one long object
                if more and (str(error).startswith("Unterminated") or len(text) - place < 16):
                    break
                start = max(at, text.rfind("\n", 0, place) + 1)
                line = number + text.count("\n", 0, start)
                # The next record is the next object that begins as this one does.
                end = text.find(key[0] if (key := _FIRST_KEY.match(text, at)) else "{", at + 1)
                if end < 0 and more and picker.options.skip_bad:
                    break
                picker.skip(_damage(error, line, text[start : start + 99]))
                end, depth = (end, depth) if end >= 0 else (len(text), 0)
            at = end
        number += text.count("\n", 0, at)
        text = text[at:]
        tried = len(text)
        yield Batch(records, "json")
    if depth:
        picker.skip("the JSON array is cut short; get a fresh copy")


def _json_records(fields: object, raw: str, picker: Picker, whole: bool) -> list[Record]:
    """The object itself, written on one line, or else the records that are listed within it."""
    if not isinstance(fields, dict) or DAMAGED in raw:
        raise NgramError('each record must be an object, such as {"text": "..."}')
    if (spelled := _with_utf8_decoded(raw)) is not raw:
        fields = _DECODER.decode(spelled)
    if whole and picker.column is None:  # a crawl is scored without naming its field
        picker.column = next((name for name in _CRAWLED if isinstance(fields.get(name), str)), None)
    found = picker.texts_in(fields)
    if not (whole and found):
        return [Record(text, "", inner) for inner, text in found]
    if found[0][0] is fields:
        if "\n" in raw:
            raw = _LINE_BREAK.sub(lambda it: (it[1] or " ").replace("\n", "\\n"), raw)
        return [Record(text, raw, fields) for _, text in found]
    # These records have to be written anew, so they are parsed again, with numbers as numbers.
    found.clear()
    fields.clear()
    found = Picker(picker.options, picker.column).texts_in(json.loads(spelled, strict=False))
    return [Record(text, as_json_text(inner), inner) for inner, text in found]


def _with_utf8_decoded(raw: str) -> str:
    """Facebook and Instagram escape each byte of UTF-8 as if it were a character."""

    def decoded(run: re.Match[str]) -> str:
        return bytes(map(ord, json.loads(f'"{run[1]}"'))).decode() if run[1] else run[0]

    if ("\\u00" in raw or not raw.isascii()) and _META_FIELD.search(raw):
        with suppress(UnicodeDecodeError):  # then the escapes are characters after all
            return _ESCAPED_BYTES.sub(decoded, raw)
    return raw


def _damage(error: Exception, number: int, start: str) -> str:
    if isinstance(error, NgramError):
        return f"line {number:,}: {error.template}"
    cause, start = getattr(error, "msg", "nested too deeply"), start.partition("\n")[0]
    return f"line {number:,}, {start!r:.60}, is not JSON ({cause}); mend it"


def read_parquet(path: Path, picker: Picker, whole: bool) -> Iterator[Batch]:
    """With `whole`, a record has all the columns, and is also written as a JSON object."""
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        names = table.schema_arrow.names
        outer = Picker(picker.options, picker.column and picker.column.partition(".")[0])
        tops = [names[place] for place in picker.places(names) or outer.places(names)]
        needed = None if whole or picker.where else tops[:1] or None
        for batch in table.iter_batches(_PARQUET_ROWS, columns=needed):
            rows: list[Any] = python_rows(batch)
            found = chain.from_iterable(map(picker.texts_in, rows))
            records = [Record(text, as_json_text(row) if whole else "", row) for row, text in found]
            are_rows = whole and [id(record.fields) for record in records] == list(map(id, rows))
            yield Batch(records, "json", arrow=batch if are_rows else None)
    except (pyarrow.ArrowException, OSError, OverflowError) as error:
        raise NgramError(f"it cannot be read as Parquet ({error}); get a fresh copy") from None
