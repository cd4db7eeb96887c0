"""The error a user can cause, and the checks on arguments that raise it."""

import logging
import math
import os
import re
import sys
from collections.abc import Callable, Collection
from importlib import import_module
from numbers import Integral, Real
from typing import Any, Self

# Noncharacters, which no text should hold, set an option apart inside a message.
_OPTION = re.compile("\ufdd0(\\w+)\ufdd1([^\ufdd0\ufdd2]*)\ufdd2")

Spelling = Callable[[str, str], str]
"""Given an option's Python name and the `repr` of its value, or "", writes them for a user."""


def option(name: str, value: object = None) -> str:
    """Name an option inside a message, for each interface to spell in its own way.

    >>> str(NgramError(f"try {option('smoothed', True)}, or raise {option('max_words')}"))
    'try smoothed=True, or raise max_words'
    """
    written = "" if value is None else repr(_plain(value))
    if isinstance(value, re.Pattern):
        raw = f"r'{value.pattern}'"  # which is easier to edit than one with doubled backslashes
        written = repr(value.pattern) if "'" in value.pattern else raw
    return f"\ufdd0{name}\ufdd1{written}\ufdd2"


def _plain(value: object) -> object:
    """A path or one of NumPy's scalars, as a user would write it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if hasattr(value, "item") and getattr(value, "ndim", 1) == 0 else value


def _shown(value: object) -> str:
    """A refused value, kept short."""
    if isinstance(value, int) and value.bit_length() > 200:  # Python may refuse to print it
        return "a number that long"
    written = repr(_plain(value))
    return written if len(written) <= 60 else f"{written[:57]}..."


def in_python(name: str, value: str) -> str:
    return f"{name}={value}" if value else name


def spelled(template: str, spelling: Spelling = in_python) -> str:
    return _OPTION.sub(lambda found: spelling(found[1], found[2]), template)


class NgramError(ValueError):
    """Bad input or an impossible request. The message names the remedy."""

    def __init__(self, template: str) -> None:
        super().__init__(spelled(template))
        self.template = template
        """The message before its options are spelled. Build on this to wrap the error."""

    def within(self, before: str, after: str = "") -> Self:
        """The same error, with more words around its message."""
        self.template = before + self.template + after
        self.args = (spelled(self.template),)
        return self

    @property
    def options(self) -> list[str]:
        """The Python names of the options that the message speaks of."""
        return list(dict.fromkeys(name for name, _ in _OPTION.findall(self.template)))


def notify(template: str, level: int = logging.INFO) -> None:
    """Log a notice, which may name options as an error does. The command prints it."""
    logging.getLogger("ngram").log(level, "%s", spelled(template), extra={"template": template})


def optional_module(name: str, extra: str) -> Any:
    """Import a module that comes with one of the package's extras."""
    try:
        return import_module(name)
    except ImportError:
        raise NgramError(f"this needs an extra: pip install 'ngram-markov[{extra}]'") from None


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """Return `value` as an int, if it is one and lies in the range."""
    if type(value) is int and value >= least and most is None:  # the usual case, kept quick
        return value
    if isinstance(plain := _plain(value), float) and plain.is_integer():  # as 1e9 is
        value = int(plain)
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    allowed = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise NgramError(f"{_subject(name)} must be a whole number {allowed}, not {_shown(value)}")


def real_number(name: str, value: object, least: float, most: float = math.inf) -> float:
    """Return `value` as a float, if it is finite and lies in the range."""
    if type(value) is float and least <= value < most:  # the usual case, kept quick
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        # An int may be too large to become a float.
        is_huge = isinstance(value, int) and abs(value) > sys.float_info.max
        if not is_huge and math.isfinite(value) and least <= float(value) <= most:
            return float(value)
    allowed = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    raise NgramError(f"{_subject(name)} must be a number {allowed}, not {_shown(value)}")


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value`, if it is among the choices."""
    if isinstance(value, str) and value in choices:
        return value
    raise NgramError(f"{_subject(name)} must be one of {', '.join(choices)}, not {_shown(value)}")


def _subject(name: str) -> str:
    """`name` is an option's, or a phrase such as "a weight"."""
    return option(name) if name.isidentifier() else name
