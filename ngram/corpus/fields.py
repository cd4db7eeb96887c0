"""A record, and the field of it that holds the text."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from ngram.errors import NgramError, option

# Records without the field, at the start of a file, after which its name is taken for a mistake.
_PATIENCE = 10_000
_ABSENT = object()

Fields = Mapping[str, object]


class Record(NamedTuple):
    text: str | None
    """None if the field is missing, null or an empty cell."""
    raw: str
    """The record as it stood in the file."""
    fields: Mapping[str, object] = {}


class Lines:
    """The lines of a passage as records, which are made only if they are asked for."""

    def __init__(self, passage: bytes) -> None:
        self.passage = passage

    def __iter__(self) -> Iterator[Record]:
        return (Record(line, line) for line in self.passage.decode().split("\n")[:-1])


class Batch(NamedTuple):
    records: list[Record] | Lines
    kind: Literal["text", "json", "delimited"]
    header: str | None = None
    """Of a delimited file, as it stood there."""
    arrow: Any = None
    """Of a Parquet file whose rows are the records: those rows, with their own types."""


class Field:
    """Finds a column by its name: as spelled, else in any letter case, else as a.nested.name.

    A nested name may lead through lists, as messages.text does. Each of their objects is a record.
    """

    def __init__(self, column: str) -> None:
        self.column = column
        self.lacking = 0
        """How many records had no such field."""
        self._is_found = False
        self._first_names: list[str] = []

    def places(self, names: Collection[str]) -> list[int]:
        exact = [i for i, name in enumerate(names) if name == self.column]
        return exact or [i for i, name in enumerate(names) if _folded(name) == _folded(self.column)]

    def top_name(self, names: list[str]) -> str:
        """Which of a table's columns is the field, or holds it."""
        if places := self.places(names) or Field(self.column.partition(".")[0]).places(names):
            return names[places[0]]
        raise self.not_among(names)

    def texts_in(self, record: Fields) -> list[tuple[Fields, str | None]]:
        """The record and its text, or else the records that are listed within it and theirs."""
        if isinstance(text := record.get(self.column), str):
            self._is_found = True
            return [(record, text)]
        found = _find(self.column, record, record)
        return [(fields, self._text(value, record)) for fields, value in found]

    def _text(self, value: object, record: Fields) -> str | None:
        if value is _ABSENT:
            self.lacking += 1
            self._first_names = self._first_names or list(dict.fromkeys(_paths(record)))
            if self.lacking == _PATIENCE:
                self.check_found()
            return None
        self._is_found = True
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, int | float) and not isinstance(value, bool):
            return None if value != value else str(value)  # NaN is how pandas writes a gap
        if isinstance(value, list) and (text := _styled_text(value)) is not None:
            return text
        raise NgramError(
            f"{self.column!r} holds {value!r:.60}, not text; name another {option('column')}"
        )

    def check_found(self) -> None:
        if self.lacking and not self._is_found:
            raise self.not_among(self._first_names)

    def not_among(self, names: list[str], otherwise: str = "") -> NgramError:
        listed = ", ".join(f"{name!r:.40}" for name in names[:30])
        return NgramError(f"there is no column {self.column!r}; name one of {listed}{otherwise}")


def _find(column: str, within: object, record: Fields) -> Iterator[tuple[Fields, object]]:
    """Yield (innermost record, value) for each value under a dotted name."""
    if isinstance(within, list):
        for item in within:
            yield from _find(column, item, item if isinstance(item, dict) else record)
    elif not isinstance(within, dict):
        yield record, _ABSENT
    elif (value := _get(within, column)) is not _ABSENT or "." not in column:
        yield record, value
    else:
        outer, _, inner = column.partition(".")
        yield from _find(inner, _get(within, outer), record)


def _get(record: Fields, name: str) -> object:
    if name in record:
        return record[name]
    return next((record[key] for key in record if _folded(key) == _folded(name)), _ABSENT)


def _paths(record: Fields, depth: int = 4) -> Iterator[str]:
    """The names that could be asked for."""
    for name, value in record.items():
        items = value[:3] if isinstance(value, list) else [value]
        inner = [item for item in items if isinstance(item, dict) and item and depth]
        yield from (f"{name}.{path}" for item in inner for path in _paths(item, depth - 1))
        if not inner:
            yield name


def _styled_text(spans: list[object]) -> str | None:
    """Telegram writes a message that has bold type or a link as a list of strings and objects."""
    objects = [span for span in spans if not isinstance(span, str)]
    if spans and not (
        objects and all(isinstance(each, dict) and "type" in each for each in objects)
    ):
        return None
    texts = [span.get("text") if isinstance(span, dict) else span for span in spans]
    return "".join(text for text in texts if isinstance(text, str))


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
