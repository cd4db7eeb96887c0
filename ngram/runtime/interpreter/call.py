"""The state of the kernel call that a thread is interpreting."""

import threading
from typing import Any

from numpy.typing import NDArray


class Unsupported(Exception):
    """The interpreter cannot be sure to do what compiled code would."""


class OverBudget(Exception):
    """The call has taken all the steps that it was allowed."""


class _Call(threading.local):
    steps_left: int
    overwritten: list[tuple[NDArray[Any], Any, Any]]
    """For each write: the array, the index and what was there. Other threads may be writing to
    other parts of the same arrays, so a copy of the whole would not do."""


current = _Call()


def take_step() -> bool:
    """Count one turn of a loop, or one call. True, so that it can be a comprehension's test."""
    current.steps_left -= 1
    if current.steps_left < 0:
        raise OverBudget
    return True


def undo_writes() -> None:
    for array, index, before in reversed(current.overwritten):
        array[index] = before
