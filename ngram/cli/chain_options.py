"""The arguments that the `ngram chain` commands share, and how their answers are printed."""

import functools
import inspect
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from ngram.cli.output import aligned, print_json, print_lines
from ngram.errors import NgramError
from ngram.io.atomic import check_output

if TYPE_CHECKING:
    from ngram.chain import Chain, StateValues
    from ngram.chain.states import State

Command = Callable[..., None]


def _together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(decorators), command)


_file_options = _together(
    click.option("--decimal", type=click.Choice([".", ","]), help="The file's decimal mark."),
    click.option(
        "--case", type=click.Choice(["keep", "fold"]), help="Are Home and home two states?"
    ),
    click.option("--encoding", help="The file's encoding, if it is not detected."),
)
start_option = click.option(
    "--start",
    multiple=True,
    metavar="STATE[=AMOUNT]",
    help="Where walks begin; repeat it for a mix. Default: the initial distribution.",
)
target_option = click.option(
    "--target", multiple=True, required=True, metavar="STATE", help="Repeat it for a set."
)
top_option = click.option("-k", type=click.IntRange(1), help="Show only the k largest.")
end_options = _together(
    click.option("--end", metavar="NAME", help="Close each sequence with this absorbing state."),
    click.option("--no-end", is_flag=True, help="The sequences were merely cut short."),
)


def output_option(kinds: str) -> Callable[[Command], Command]:
    return click.option("-o", "--output", required=True, metavar="FILE", help=f"A {kinds} file.")


def takes_chain(command: Command) -> Command:
    """Make the first argument a file, and hand the command the chain in it."""

    @functools.wraps(command)
    def run(file: str, counts: bool, decimal: str, case: str, encoding: str, **rest: Any) -> None:
        from ngram.chain import Chain

        if "output" in rest:
            check_output(rest["output"], [file])
        options = {"decimal": decimal, "case": case, "encoding": encoding}
        command(Chain.read(file, counts=counts or None, **options), **rest)

    counts = click.option("--counts", is_flag=True, help="The file holds counts or weights.")
    return _own_first(_together(counts, _file_options), click.argument("file"), run)


def takes_sequences(command: Command) -> Command:
    """Make the arguments files, and hand the command their sequences and what ends them."""

    @functools.wraps(command)
    def run(files: Sequence[str], end: str | None, no_end: bool, **rest: Any) -> None:
        from ngram.chain import read_sequences
        from ngram.chain.fitting import Visits

        if end is not None and no_end:
            raise NgramError("pass either --end NAME or --no-end, not both")
        if "output" in rest:
            check_output(rest["output"], files)
        names = inspect.signature(read_sequences).parameters.keys() - {"path"}
        options = {name: rest.pop(name) for name in names}
        read = [read_sequences(file, **options) for file in files]
        kind = Visits if any(isinstance(part, Visits) for part in read) else list
        command(kind(run for part in read for run in part), False if no_end else end, **rest)

    reading = _together(
        end_options,
        click.option("--gap", metavar="30m", help="Cut a sequence at any longer pause."),
        click.option("--id", metavar="COLUMN", help="Whose event it is, or none."),
        click.option("--time", metavar="COLUMN", help="When it happened, or none."),
        click.option("--state", metavar="COLUMN", help="What happened."),
        click.option(
            "--dates", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 03/04/26."
        ),
        click.option("--separator", help="Each line is a sequence, with this between states."),
        click.option("--missing", type=click.Choice(["skip", "cut"]), help="At a blank state."),
        _file_options,
    )
    return _own_first(reading, click.argument("files", nargs=-1, required=True), run)


def _own_first(
    shared: Callable[[Command], Command],
    argument: Callable[[Command], Command],
    run: Command,
) -> Command:
    """List a command's own options above the shared ones in its help."""
    own = vars(run).pop("__click_params__", [])
    vars(shared(run))["__click_params__"].extend(own)
    return argument(run)


class Names:
    """Finds the states that the user typed. A saved chain's may be numbers or tuples."""

    def __init__(self, chain: "Chain") -> None:
        from ngram.chain.states import label

        symbols: Any = chain.states if chain.order > 1 else ()
        self._states: dict[str, State] = {label(part): part for state in symbols for part in state}
        self._states |= {label(state): state for state in chain.states}

    def one(self, text: str) -> "State":
        return self._states.get(text, self._states.get(unicodedata.normalize("NFC", text), text))

    def many(self, texts: Iterable[str]) -> list["State"]:
        return [self.one(text) for text in texts]

    def amounts(self, texts: Sequence[str]) -> "dict[State, float] | None":
        from ngram.chain.formats.numbers import typed_number

        amounts: dict[State, float] = {}
        for text in texts:
            name, amount = text, "1"
            if "=" in text and text not in self._states:
                name, _, amount = text.rpartition("=")
            if (number := typed_number(amount)) is None:
                raise NgramError(f"{text!r} is neither a state nor STATE=NUMBER")
            amounts[self.one(name)] = amounts.get(self.one(name), 0) + number
        if len(texts) > 1 and all(text in self._states for text in texts):
            return {state: amount / len(texts) for state, amount in amounts.items()}
        return amounts or None


def unit(amounts: "Mapping[State, float] | None") -> str:
    return "count" if amounts and not math.isclose(sum(amounts.values()), 1) else "probability"


def show(value: object) -> str:
    """Return a number, a state or a path as text on one line."""
    from ngram.chain.states import label, rounded

    if isinstance(value, float):
        return rounded(value)
    if isinstance(value, list):
        return ", ".join(map(show, value))
    text = label(value)
    return text if text.isprintable() else repr(text)


def print_number(name: str, value: float, as_json: bool) -> None:
    if as_json:
        print_json([{name: value}])
    else:
        print_lines([show(value)])


def print_records(records: Sequence[Mapping[str, object]], as_json: bool) -> None:
    if as_json:
        print_json(records)
    elif records:
        print_lines(aligned([list(records[0]), *([*map(show, r.values())] for r in records)]))


def print_values(name: str, values: "StateValues", k: int | None, as_json: bool) -> None:
    import numpy as np

    pairs = values.top(k) if k else zip(values, np.asarray(values).tolist(), strict=True)
    print_records([{"state": state, name: value} for state, value in pairs], as_json)
