"""The records of a table, a chat, a mailbox or a pattern, and picking the text out of them.

In: each record's fields, from the reader of its format. Out: batches of `Record`.
A `Picker` applies `column` and `where`, counts what it leaves out, and explains why nothing fits.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ngram.corpus.text import MAX_COUNT
from ngram.errors import NgramError, option
from ngram.io.files import DAMAGED
from ngram.io.tables import find_column, folded

# If this many records at the start of a file lack the field, its name is taken to be wrong.
_MOST_MISSES = 10_000
# How many records, and how many names or values, a hint is made from.
_MOST_HINTS = 50
_USUAL_NAME = re.compile(r"(?i)(?:^|[._ ])(?:text|content|body|message|post|comment|lyrics)$")
_WORD_START = re.compile(r" [^\W\dA-Z]|[^\0-\u2fff]")
_ABSENT = object()
# As spreadsheets write a whole number. 1.000 is refused, since it may be a thousand or one.
_COUNT = re.compile(r"\d{1,3}(?:[,'’ \xa0\u202f]\d{3})+|\d+(?:\.00?)?|\d(?:\.\d+)?[eE]\+?\d\d?")

Fields = Mapping[str, object]


@dataclass(frozen=True)
class ReadOptions:
    """The options of `ngram.read` that decide what a file's text is."""

    encoding: str | None = None
    column: str | None = None
    pattern: re.Pattern[str] | None = None
    where: Mapping[str, list[str]] = field(default_factory=dict)
    verbatim: bool = False
    skip_bad: bool = False
    is_split_given: bool = False
    """If the user chose a split, a file is read as text even if it looks like a table."""
    count_column: str | None = None
    """The field that says how many times a record counts."""

    @property
    def picks_records(self) -> bool:
        return bool(self.column is not None or self.pattern or self.where)


class Record(NamedTuple):
    text: str | None
    """None if the field is missing, null or an empty cell."""
    raw: str
    """The record as it stood in the file."""
    fields: Mapping[str, object] = {}
    times: int = 1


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
    """The header line of a delimited file."""
    arrow: Any = None
    """The Arrow batch, if the records are whole rows of a Parquet file."""


class NothingPicked(NgramError):
    """A file has no record of the kind that was asked for, though another in its folder may."""

    rank = 0
    """Of several such errors, the one with the highest gives the best hint."""


class Picker:
    """Picks the wanted records of one file, and their text.

    A field is found by its name: as spelled, else in any letter case, else as a.nested.name. A
    nested name may lead through lists, as messages.text does. Each of their objects is a record.
    """

    def __init__(self, options: ReadOptions, column: str | None) -> None:
        self.options, self.column, self.where = options, column, options.where
        self.left_out = Counter[str]()
        """How many things of each kind gave no text. {s} marks the plural."""
        self._is_found, self._damage, self._total = False, "", 0
        self._likeness = Counter[str]()  # how much each field looks like text
        self._values: dict[str, dict[str, None]] = {name: {} for name in self.where}

    def places(self, names: Iterable[str]) -> list[int]:
        return find_column(names, self.column)

    def texts_in(self, record: Fields) -> list[tuple[Fields, str | None]]:
        """The record and its text, or else the records that are listed within it and theirs."""
        if not self.where and isinstance(text := record.get(self.column or ""), str):
            self._is_found = True
            return [(record, text)]
        picked = [
            (inner, self._text(value))
            for inner, scopes, value in _find(self.column, record, record, ())
            if all(self._has(name, scopes) for name in self.where)
        ]
        if not self._is_found and len(self._likeness) < _MOST_HINTS:
            self.survey(record)
        return picked

    def _has(self, name: str, scopes: tuple[Fields, ...]) -> bool:
        """Whether the field has a wanted value, beside the text or else in an outer object."""
        path, column = name.split("."), (self.column or "").split(".")
        while path[1:] and column[1:] and find_column(path[:1], column[0]):
            path, column, scopes = path[1:], column[1:], scopes[1:]
        for scope in reversed(scopes):
            found = [it for *_, it in _find(".".join(path), scope, scope, ()) if it is not _ABSENT]
            if values := [str(each) for value in found for each in listed(value)]:
                if len(self._values[name]) < _MOST_HINTS:
                    self._values[name][values[0]] = None
                return not {*map(folded, values)}.isdisjoint(map(folded, self.where[name]))
        return False

    def _text(self, value: object) -> str | None:
        if value is _ABSENT:
            self.left_out[f"record{{s}} with no {self.column!r}"] += 1
            return None
        if isinstance(value, list):
            value = _styled_text(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            value = None if value != value else str(value)  # NaN is how pandas writes a gap
        if not isinstance(value, str | None):
            remedy = f"name another {option('column')}"
            raise NgramError(f"{self.column!r} holds {value!r:.60}, not text; {remedy}")
        self._is_found = True
        return value

    def _counted(self, records: Iterable[Record]) -> Iterator[Record]:
        """The records that have text and a count above 0, with that count."""
        name = self.options.count_column or ""
        for text, raw, fields, _ in filter(lambda record: record.text, records):
            if (value := _get(fields, name)) is _ABSENT:
                raise NgramError(
                    f"there is no column {name!r} for {option('counts')}; "
                    f"name one of {_quoted(fields)}"
                )
            if (count := parse_count(str(value))) is None:
                self.skip(f"the count of {text!r:.60} is {value!r:.30}; make it a whole number")
            elif count and not is_total(text, count, self._total):
                self._total += count
                yield Record(text, raw, fields, count)

    def flat_records(self, fields: Fields, raw: str) -> list[Record]:
        """The record, unless it is damaged or not wanted."""
        if DAMAGED in raw:
            self.skip(f"a record has bytes that are not text; name the {option('encoding')}")
            return []
        found = self.texts_in(fields)
        return [Record(found[0][1] or None, raw, fields)] if found else []

    def skip(self, damage: str) -> None:
        """Count a damaged record, if the user allows that."""
        if not self.options.skip_bad:
            raise NgramError(f"{damage}, or leave it out with {option('skip_bad', True)}")
        self._damage = self._damage or damage
        self.left_out["damaged record{s}"] += 1

    def checked(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Add any counts, and hold the batches back until one shows that the options fit."""
        held: list[Batch] = []
        for batch in batches:
            if self.options.count_column is not None:
                batch = batch._replace(records=list(self._counted(batch.records)))
            held.append(batch)
            if self._is_found:
                yield from held
                held.clear()
            elif self._likeness and not self.where and self.left_out.total() >= _MOST_MISSES:
                break
        if not self._is_found and (self._likeness or self.left_out):
            raise NgramError(self._damage) if self._damage else self.refusal()
        yield from held

    def survey(self, record: Fields) -> None:
        """Note which fields there are, and how much each looks like text, for `refusal`."""
        for name, value in _leaves(record, depth=5):
            words = len(_WORD_START.findall(str(value), 0, 999))
            self._likeness[name] += words + 1_000 * bool(_USUAL_NAME.search(name))

    def refusal(self) -> NothingPicked:
        """Say why nothing was picked, and what the file does have."""
        if not self._likeness:
            return NothingPicked(
                f"nothing fits {option('pattern' if self.options.pattern else 'column')}"
            )
        [(best, rank)] = self._likeness.most_common(1)
        names = f"name one of {_quoted(self._likeness)}"
        absent = [name for name, values in self._values.items() if not values]
        if self.column is None:
            cause = f"say where its text is, as with {option('column', best)}, or {names}"
        elif not self.where or any("with no" in what for what in self.left_out):
            cause = f"there is no column {self.column!r}; {names}, as in {option('column', best)}"
        elif absent:
            cause = f"there is no field {absent[0]!r} for {option('where')}; {names}"
        else:
            seen = "; ".join(f"{name} is {_quoted(it)}" for name, it in self._values.items())
            cause = f"no record fits {option('where')}: {seen}"
        error = NothingPicked(cause)
        error.rank = rank
        return error


def parse_count(cell: str) -> int | None:
    """None unless it is a whole number from 0 to MAX_COUNT."""
    if not (cell.isdecimal() or _COUNT.fullmatch(cell := cell.strip())):
        return None
    count = float(cell if cell.isdecimal() else re.sub(r"[,'’\s]", "", cell))
    return int(count) if count <= MAX_COUNT and count.is_integer() else None


def is_total(text: str | None, count: int, above: int) -> bool:
    """Whether a row is a spreadsheet's sum of the counts above it."""
    return count == above and folded(text or "").rstrip(":") in ("total", "grand total", "sum")


def listed(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"{name!r:.60}" for name in list(names)[:_MOST_HINTS])


def _find(
    column: str | None, within: object, record: Fields, scopes: tuple[Fields, ...]
) -> Iterator[tuple[Fields, tuple[Fields, ...], object]]:
    """Yield (innermost record, objects on the way, value) for each value under a dotted name."""
    if isinstance(within, list):
        for item in within:
            yield from _find(column, item, item if isinstance(item, dict) else record, scopes)
    elif not isinstance(within, dict) or column is None:
        yield record, scopes, _ABSENT
    elif (value := _get(within, column)) is not _ABSENT or "." not in column:
        yield record, (*scopes, within), value
    else:
        outer, _, inner = column.partition(".")
        yield from _find(inner, _get(within, outer), record, (*scopes, within))


def _get(record: Fields, name: str) -> object:
    if name in record:
        return record[name]
    return list(record.values())[found[0]] if (found := find_column(record, name)) else _ABSENT


def _leaves(record: Fields, depth: int) -> Iterator[tuple[str, object]]:
    """The names that could be asked for, with their values."""
    for name, value in record.items():
        for item in listed(value)[:_MOST_HINTS]:
            if not isinstance(item, dict):
                yield name, item
            elif depth:
                yield from ((f"{name}.{path}", leaf) for path, leaf in _leaves(item, depth - 1))


def _styled_text(spans: list[object]) -> object:
    """Telegram writes a message that has bold type or a link as a list of strings and objects."""
    objects = [span for span in spans if not isinstance(span, str)]
    if spans and not (objects and all(isinstance(it, dict) and "type" in it for it in objects)):
        return spans
    texts = [span.get("text") if isinstance(span, dict) else span for span in spans]
    return "".join(text for text in texts if isinstance(text, str))
