"""How the `ngram chain` commands print their answers."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ngram.cli.output import aligned, json_option, print_json, print_lines
from ngram.io.escapes import printable

if TYPE_CHECKING:
    from ngram.chain import Chain, StateValues

Record = Mapping[str, object]


def chance(text: str) -> float:
    from ngram.chain.formats.numbers import typed_number

    number = typed_number(str(text))
    if number is None or not 0 <= number <= 1:
        raise click.BadParameter(f"give a chance, such as 0.9 or 90%, not {text!r}")
    return number


def _level(text: str) -> float:
    if (level := chance(text)) in (0, 1):
        raise click.BadParameter("it must lie between 0 and 1, as 0.95 does")
    return level


interval_option = click.option(
    "--interval",
    "confidence",
    type=_level,
    is_flag=False,
    flag_value=0.95,
    metavar="[LEVEL]",
    help="Give an interval too: 0.95, or the level that follows.",
)
seed_option = click.option("--seed", default=0, help="For the interval's random draws.")
draws_option = click.option("--draws", default=1000, help="How many the interval takes.")


class Answer(NamedTuple):
    """Asks a chain a question, and prints the answer with its interval if one is wanted."""

    chain: "Chain"
    as_json: bool
    confidence: float | None
    seed: int
    draws: int

    def number(self, name: str, question: Callable[["Chain"], float]) -> None:
        if self.as_json or self.confidence:
            self.records([{name: question(self.chain)}], lambda chain: [question(chain)])
        else:
            print_lines([show(question(self.chain))])

    def values(
        self, name: str, question: Callable[["Chain"], "StateValues"], k: int | None
    ) -> None:
        import numpy as np

        values = question(self.chain)
        states, numbers = list(values), np.asarray(values)
        shown = np.argsort(-numbers, kind="stable")[:k] if k else np.arange(len(numbers))
        pairs = zip(shown.tolist(), numbers[shown].tolist(), strict=True)
        records = [{"state": states[index], name: value} for index, value in pairs]
        self.records(records, lambda chain: np.asarray(question(chain))[shown])

    def records(self, records: Sequence[Record], question: Callable[["Chain"], Any]) -> None:
        """`question` gives the number in each record that the interval is for."""
        if self.confidence and records:
            lows, highs = self.chain.uncertainty(question, self.confidence, self.seed, self.draws)
            rows = zip(records, lows.tolist(), highs.tolist(), strict=True)
            records = [{**record, "low": low, "high": high} for record, low, high in rows]
        print_records(records, self.as_json)


def answers(command: Callable[..., None]) -> Callable[..., None]:
    """Hand the command an `Answer` in place of its chain."""

    @functools.wraps(command)
    def run(
        chain: "Chain", as_json: bool, confidence: float | None, seed: int, draws: int, **rest: Any
    ) -> None:
        command(Answer(chain, as_json, confidence, seed, draws), **rest)

    return interval_option(seed_option(draws_option(json_option(run))))


def show(value: object) -> str:
    """Return a number, a state or a path as text on one line."""
    from ngram.chain.states import label, rounded

    if isinstance(value, float):
        return "-" if math.isnan(value) else rounded(value)
    if isinstance(value, list):
        return ", ".join(map(show, value))
    return printable(label(value))


def print_records(records: Sequence[Record], as_json: bool) -> None:
    if as_json:
        print_json(records)
    elif records:
        print_lines(aligned([list(records[0]), *([*map(show, r.values())] for r in records)]))
