"""The arguments that the `ngram chain` commands share, and how they reach the library."""

import functools
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import Choice, option

from ngram.cli.options import PICTURE, force_option
from ngram.errors import NgramError
from ngram.io.atomic import FileKind, check_output

if TYPE_CHECKING:
    from ngram.chain import Chain
    from ngram.chain.states import State

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def together(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(decorators), command)


def chance(text: str) -> float:
    from ngram.chain.formats.columns import typed_number

    number = typed_number(str(text))
    if number is None or number < 0:
        raise click.BadParameter(f"give a share, such as 0.9 or 90%, not {text!r}")
    return number


_file_options = together(
    option("--missing", type=Choice(["skip", "cut", "keep"]), help="At a blank or NA state."),
    option("--decimal", type=Choice([".", ","]), help="The file's decimal mark."),
    option("--case", type=Choice(["keep", "fold"]), help="Are Home and home two states?"),
    option("--comment", metavar="#", help="Leave out the lines that begin with this, or none."),
    option("--encoding", help="The file's encoding, if it is not UTF-8."),
    option("--sheet", help="Which sheet of a workbook."),
)
_chain_options = together(
    option("--counts", is_flag=True, default=None, help="The file holds counts or weights."),
    option("--columns", metavar="FROM,TO[,WEIGHT]", help="An edge list's columns."),
    option("--rows", type=Choice(["from", "to"]), help="What a matrix's rows are."),
    _file_options,
)
log_options = together(
    option("--gap", metavar="30m", help="Cut a sequence at any longer pause, or none."),
    option("--id", metavar="COLUMN", help="Whose event it is, or none."),
    option("--time", metavar="COLUMN", help="When it happened, or none."),
    option("--state", metavar="COLUMN", help="What happened."),
    option("--dates", type=Choice(["dmy", "mdy", "ymd"]), help="How to read 03/04/26."),
    option("--time-format", metavar="%d.%m.%Y", help="How times are written, as for strptime."),
    option("--zones", metavar="CST=+8", help="What a time zone's name means."),
    option("--separator", help="What stands between the states of a line or a path."),
    option("--totals", type=Choice(["skip", "keep"]), help="At a path named Total."),
    _file_options,
)
_sequence_options = together(
    option("--end", metavar="NAME", help="Close each sequence with this absorbing state."),
    option("--no-end", is_flag=True, help="The sequences were merely cut short."),
    option("--every", metavar="1y", help="Take the state in force at each such period."),
    option("--weight", metavar="COLUMN", help="How many times each sequence counts."),
    log_options,
)
_LEVEL = "Give an interval too: 0.95, or the level that follows."
_level = functools.partial(option, type=chance, is_flag=False, flag_value=0.95, metavar="[LEVEL]")
interval_options = together(
    _level("--interval", "confidence", help=_LEVEL),
    option("--seed", default=0, help="For the interval's random draws."),
)
draws_option = option("--draws", default=1000, help="How many the interval takes.")


def states_option(*names: str, help: str, metavar: str = "STATE", **more: Any) -> Decorator:
    return option(*names, multiple=True, metavar=metavar, help=help, **more)


def output_option(help: str, *, required: bool = True) -> Decorator:
    output = option("-o", "--output", required=required, metavar="FILE", help=help)
    return together(output, force_option)


_STARTS = "Where walks begin; repeat it for a mix. Default: the initial distribution."
start_option = states_option("--start", metavar="STATE[=AMOUNT]", help=_STARTS)

# Only what `Chain.save` writes: a user's own table does not quote its states in just this way.
_TABLE = FileKind("a table that ngram wrote", rb'\xef\xbb\xbffrom[,\t](to[,\t]probability\n)?"')
_KINDS = {
    ".json": FileKind("a saved chain", rb'\s*\{\s*"format":\s*"ngram-chain"'),
    ".csv": _TABLE,
    ".tsv": _TABLE,
    ".dot": FileKind("a chain's graph", rb"digraph chain \{\n"),
    ".cypher": FileKind("a chain's graph", rb"CREATE (NODE TABLE State\(id|\(:State \{id: 0,)"),
    ".svg": PICTURE,
    ".png": PICTURE,
}


def check_outputs(options: dict[str, Any], inputs: Sequence[str]) -> None:
    """Refuse a bad output before any work is done, if the command has one."""
    force = options.pop("force", False)
    for path in filter(None, [options.get("output"), options.get("plot")]):
        check_output(path, inputs, None if force else _KINDS.get(Path(path).suffix.lower()))


def takes_chain(command: Command) -> Command:
    """Make the first argument a file. Hand the command its chain, and states as it has them."""

    @functools.wraps(command)
    def run(file: str, **rest: Any) -> None:
        from ngram.chain import Chain
        from ngram.chain.formats.reading import ChainOptions

        check_outputs(rest, [file])
        reading = {name: rest.pop(name) for name in ChainOptions.__optional_keys__}
        chain = Chain.read(file, **reading)
        names = Names(chain)
        command(chain, **{key: names.parsed(key, value) for key, value in rest.items()})

    return _own_first(_chain_options, click.argument("file"), run)


def takes_observations(command: Command) -> Command:
    """Make the arguments files. Hand the command those, the options to read them, and the `end`."""

    @functools.wraps(command)
    def run(files: Sequence[str], end: str | None, no_end: bool, **rest: Any) -> None:
        from ngram.chain.formats.reading import SequenceOptions

        if end is not None and no_end:
            raise NgramError("pass either --end NAME or --no-end, not both")
        check_outputs(rest, files)
        reading = {name: rest.pop(name) for name in SequenceOptions.__optional_keys__}
        command(files, reading, False if no_end else end, **rest)

    return _own_first(_sequence_options, click.argument("files", nargs=-1, required=True), run)


def _own_first(shared: Decorator, argument: Decorator, run: Command) -> Command:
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

    def parsed(self, parameter: str, given: Any) -> Any:
        """Return an argument as the parameter of this name takes it in Python."""
        if parameter in ("source", "target", "state", "states", "until", "path"):
            return self._one(given) if isinstance(given, str) else [*map(self._one, given)] or None
        if parameter in ("start", "weights") and all(text in self._states for text in given):
            return {state: n / len(given) for state, n in self._numbers(given).items()} or None
        if parameter in ("start", "weights", "rewards"):
            return self._numbers(given)
        if parameter == "changes":
            return {(self._one(source), self._one(target)): p for source, target, p in given}
        if parameter == "names":
            return {self._one(old): self._one(new) for old, new in given}
        return given

    def _one(self, text: str) -> "State":
        return self._states.get(text, self._states.get(unicodedata.normalize("NFC", text), text))

    def _numbers(self, texts: Sequence[str]) -> "dict[State, float]":
        """Read STATE=NUMBER, or STATE for 1."""
        from ngram.chain.formats.columns import typed_number

        amounts: dict[State, float] = {}
        for text in texts:
            name, amount = text, "1"
            if "=" in text and text not in self._states:
                name, _, amount = text.rpartition("=")
            if (number := typed_number(amount)) is None:
                raise NgramError(f"{text!r} is neither a state nor STATE=NUMBER")
            amounts[self._one(name)] = amounts.get(self._one(name), 0) + number
        return amounts
