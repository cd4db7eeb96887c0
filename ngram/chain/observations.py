"""Lists of states that remember how they were observed.

The marks are on each sequence, and not on the list of them, so that they survive slicing,
filtering, shuffling and joining.
"""

from collections.abc import Collection
from typing import Any

from ngram.chain.states import State
from ngram.errors import NgramError, option

END_QUESTION = (
    "the log holds several sequences. If each one ended, as a visit does, name a state for that, "
    f"as in {option('end', 'exit')}. If you merely stopped watching, pass {option('end', False)}. "
    "The answers differ greatly"
)


class Observed(list[str]):
    """A sequence with the weight that its table gave it."""

    weight = 1.0

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if not isinstance(index, slice):
            return found
        part = type(self)(found)
        vars(part).update(vars(self))
        return part

    def copy(self) -> "Observed":
        part: Observed = self[:]
        return part


class Visit(Observed):
    """A sequence from an event log, which does not say whether it ended or was cut short."""


class Stretch(list[str]):
    """The part of a sequence that lies in one group. The sequence goes on in another."""


def check_end(sequences: Collection[object], end: State) -> None:
    if end is None and len(sequences) > 1 and Visit in set(map(type, sequences)):
        raise NgramError(END_QUESTION)
    if end is True or not isinstance(end, State) or end == "":
        raise NgramError(f"{option('end')} must name a state, such as 'exit', not {end!r}")
