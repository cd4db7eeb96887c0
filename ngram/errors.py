"""The error a user can cause, and the checks on arguments that raise it."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class NgramError(ValueError):
    """Bad input or an impossible request. The message names the remedy."""


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """Return `value` as an int, if it is one and lies in the range."""
    if isinstance(value, float) and value.is_integer():  # as 1e9 is
        value = int(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    allowed = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise NgramError(f"{name} must be a whole number {allowed}, not {value!r}")


def real_number(name: str, value: object, least: float, most: float = math.inf) -> float:
    """Return `value` as a float, if it is finite and lies in the range."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and least <= number <= most:
            return number
    allowed = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    raise NgramError(f"{name} must be a number {allowed}, not {value!r}")


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value`, if it is among the choices."""
    if isinstance(value, str) and value in choices:
        return value
    raise NgramError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
