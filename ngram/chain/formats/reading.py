"""The options of one reading, and the questions that its file leaves open."""

from dataclasses import dataclass, field
from datetime import timedelta
from types import TracebackType
from typing import Self

from ngram.errors import NgramError, one_of

Gap = str | float | timedelta
NONE = "none"  # as an option's value: there is no such column, or no gap

_CHOICES = {
    "dates": ("dmy", "mdy", "ymd"),
    "missing": ("skip", "cut", "keep"),
    "case": ("keep", "fold"),
    "decimal": (".", ","),
    "rows": ("from", "to"),
}


@dataclass
class Reading:
    """Use it in a `with` block, which puts the source's name before any error.

    A reader that meets an ambiguity calls `ask` and goes on with a stand-in. The block then ends
    in one error that names every option needed.
    """

    name: str
    id: str | None = None
    time: str | None = None
    state: str | None = None
    gap: Gap | None = None
    dates: str | None = None
    zones: str | None = None
    separator: str | None = None
    missing: str | None = None
    case: str | None = None
    decimal: str | None = None
    counts: bool | None = None
    columns: str | None = None
    rows: str | None = None
    questions: list[str] = field(default_factory=list)

    def __enter__(self) -> Self:
        for name, choices in _CHOICES.items():
            if getattr(self, name) is not None:
                one_of(name, getattr(self, name), choices)
        for name in "id", "time", "state":  # a DataFrame's columns may be named by numbers
            if getattr(self, name) is not None:
                setattr(self, name, str(getattr(self, name)))
        return self

    def ask(self, question: str) -> None:
        if question not in self.questions:
            self.questions.append(question)

    def stop_if_asked(self) -> None:
        """Give up here if there are questions, because what follows depends on the answers."""
        if self.questions:
            raise NgramError(self.questions[0])

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None and not isinstance(error, NgramError):
            return
        # Reading went on with a guessed answer, which may have caused the error. So ask first.
        if causes := self.questions or ([error.template] if error else []):
            raise NgramError(f"{self.name}: {'. Also, '.join(causes)}") from None
