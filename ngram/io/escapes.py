"""Writing users' text so that a terminal, a spreadsheet or a JSON parser takes it as text."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

# Control characters other than tab and line feed.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
# A cell that a spreadsheet would evaluate: any after "=", and a call, link or sum after + - or @.
_FORMULA = re.compile(r"\s*(?:=.|[-+@](?:.*?(?:\w\s*\(|\|)|\S*?[^\seE][-+*/^&!]\w))", re.DOTALL)
# Persian, the Indic scripts and emoji are spelled with these.
_JOINERS = "\u200c\u200d"
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str)


def printable(label: str) -> str:
    r"""Return a token or a name on one line, with an escape for each character that does not show.

    >>> print(printable("a\tb\x1b[31m"))
    a\tb\x1b[31m
    """
    if label.isprintable():
        return label
    return "".join(c if c.isprintable() or c in _JOINERS else repr(c)[1:-1] for c in label)


def without_controls(text: str) -> str:
    r"""Return running text with its control characters escaped. Tabs and line feeds stay.

    >>> without_controls("a\tb\x1b[31m")
    'a\tb\\u001b[31m'
    """
    # These are JSON's escapes, so a line of JSON keeps its value.
    return text if text.isprintable() else _CONTROL.sub(lambda it: f"\\u{ord(it[0]):04x}", text)


def as_cell(text: str) -> str:
    """Return text for a CSV file, with an apostrophe in front if it would be run as a formula.

    >>> [as_cell(text) for text in ("=1+1", "@SUM(A1)", "-1e-5", "@ann hello", "=")]
    ["'=1+1", "'@SUM(A1)", '-1e-5', '@ann hello', '=']
    """
    return f"'{text}" if _FORMULA.match(text) else text


def as_json_text(record: Mapping[str, object]) -> str:
    """JSON has no infinity, so what is not finite becomes null. A date or the like is a string."""
    try:
        return _ENCODER.encode(dict(record))
    except ValueError:
        return _ENCODER.encode(_finite(record))


def _finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def python_rows(batch: Any) -> list[dict[str, Any]]:
    """The rows of an Arrow batch."""
    import pyarrow

    schema = pyarrow.schema(map(_without_nanoseconds, batch.schema))
    rows: list[dict[str, Any]] = batch.cast(schema).to_pylist()
    return rows


def _without_nanoseconds(column: Any) -> Any:
    """The column with strings for times in nanoseconds, which Python's own types cannot hold."""
    import pyarrow

    kind = column.type
    if getattr(kind, "unit", None) == "ns":
        return column.with_type(pyarrow.string())
    if pyarrow.types.is_struct(kind):
        return column.with_type(pyarrow.struct(map(_without_nanoseconds, kind)))
    if pyarrow.types.is_map(kind):
        return column.with_type(pyarrow.map_(*map(_without_nanoseconds, kind.field(0).type)))
    if hasattr(kind, "value_field"):
        return column.with_type(pyarrow.large_list(_without_nanoseconds(kind.value_field)))
    return column
