"""The options of one reading, and the questions that its file leaves open."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self, TypeAlias, TypedDict

from ngram.errors import NgramError, one_of
from ngram.io.files import StrPath, display_name

TableSource: TypeAlias = StrPath | Any
"""A path, or a DataFrame of pandas, Polars or PyArrow."""
Duration = str | float | timedelta
NONE = "none"  # as an option's value: there is no such column, or no gap
# What a workbook's cell is read as, if its formula was never worked out.
UNCOMPUTED = "#FORMULA with no saved value"
# How R, pandas, databases and spreadsheets write a missing value.
_MISSING = {"NA", "N/A", "n/a", "<NA>", "nan", "NaN", "NaT", "None", "null", "NULL", "\\N"}
_MISSING |= {"N/a", "n.a.", "N.A.", "NAN", "-nan", "Null", "(null)", "<null>", "(blank)"}
_MISSING |= {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}
_MISSING |= {"#NA", "#NV", "#N/D", "#N/B", "#Н/Д"}
_CHOICES = {
    "dates": ("dmy", "mdy", "ymd"),
    "missing": ("skip", "cut", "keep"),
    "case": ("keep", "fold"),
    "decimal": (".", ","),
    "rows": ("from", "to"),
    "totals": ("skip", "keep"),
}


class _FileOptions(TypedDict, total=False):
    missing: str | None
    case: str | None
    decimal: str | None
    comment: str | None
    encoding: str | None
    sheet: str | None


class ChainOptions(_FileOptions, total=False):
    counts: bool | None
    columns: str | None
    rows: str | None


class _LogOptions(_FileOptions, total=False):
    id: str | None
    time: str | None
    state: str | None
    gap: Duration | None
    dates: str | None
    time_format: str | None
    zones: str | None
    separator: str | None
    totals: str | None


class SequenceOptions(_LogOptions, total=False):
    weight: str | None
    every: Duration | None


class JourneyOptions(_LogOptions, total=False):
    path: str | None
    conversions: str | None
    value: str | None
    nulls: str | None


class Reading:
    """Has each option as an attribute. Its `with` block puts the source's name before any error.

    A reader that meets an ambiguity calls `ask` and goes on with a stand-in. The block then ends
    in one error that names every option needed.
    """

    def __init__(self, source: TableSource, options: Mapping[str, Any], known: Any) -> None:
        if unknown := sorted(set(options) - known.__optional_keys__):
            names = ", ".join(sorted(known.__optional_keys__))
            raise TypeError(f"there is no option {unknown[0]!r}; they are {names}")
        self.source, self.options = source, dict(options)
        is_file = isinstance(source, str | os.PathLike)
        self.name = display_name(source) if is_file else "the DataFrame"
        self.questions: list[str] = []
        self.delimiter = ","  # between the table's cells; it hints at the decimal mark
        self.blanks = {"", UNCOMPUTED, *(() if self.missing == "keep" else _MISSING)}
        for name, choices in _CHOICES.items():
            if options.get(name) is not None:
                one_of(name, options[name], choices)

    def __getattr__(self, name: str) -> Any:
        return self.options.get(name)

    def ask(self, question: str) -> None:
        if question not in self.questions:
            self.questions.append(question)

    def stop_if_asked(self) -> None:
        """Give up here if there are questions, because what follows depends on the answers."""
        if self.questions:
            raise NgramError(self.questions[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and not isinstance(error, NgramError):
            return
        # Reading went on with a guessed answer, which may have caused the error. So ask first.
        if message := ". Also, ".join(self.questions or ([error.template] if error else [])):
            is_named = re.match(f"{re.escape(self.name)} (is|has|cannot) ", message)
            raise NgramError(message if is_named else f"{self.name}: {message}") from None
