"""A record, and the field of it that holds the text."""

import unicodedata
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from ngram.errors import NgramError

# Records without the field, at the start of a file, after which its name is taken for a mistake.
_PATIENCE = 10_000
_ABSENT = object()


class Record(NamedTuple):
    text: str | None
    """None if the field is missing or null."""
    raw: str
    """The record as it stood in the file."""
    fields: Mapping[str, object] = {}


class Batch(NamedTuple):
    records: list[Record]
    kind: Literal["text", "json", "delimited"]
    header: str | None = None
    """Of a delimited file, as it stood there."""


class Field:
    """Finds a column by its name: as spelled, else in any letter case, else as a.nested.name."""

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

    def text_of(self, record: Mapping[str, object]) -> str | None:
        value = record[self.column] if self.column in record else self._look_for(record)
        if value is _ABSENT:
            self.lacking += 1
            self._first_names = self._first_names or list(record)
            if self.lacking == _PATIENCE:
                self.check_found()
            return None
        self._is_found = True
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, int | float) and not isinstance(value, bool):
            return None if value != value else str(value)  # NaN is how pandas writes a gap
        raise NgramError(f"{self.column!r} holds {value!r:.60}, not text; name another --column")

    def check_found(self) -> None:
        if self.lacking and not self._is_found:
            raise self.not_among(self._first_names)

    def not_among(self, names: list[str], otherwise: str = "") -> NgramError:
        listed = ", ".join(f"{name!r:.40}" for name in names[:20])
        return NgramError(f"there is no column {self.column!r}; name one of {listed}{otherwise}")

    def _look_for(self, record: Mapping[str, object]) -> object:
        if places := self.places(record):
            return list(record.values())[places[0]]
        outer, dot, inner = self.column.partition(".")
        within = record.get(outer) if dot else None
        return Field(inner)._look_for(within) if isinstance(within, Mapping) else _ABSENT


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
