"""The arguments that the `ngram chain` commands share."""

import functools
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ngram.cli.options import PICTURE, force_option
from ngram.errors import NgramError
from ngram.io.atomic import FileKind, check_output

if TYPE_CHECKING:
    from ngram.chain import Chain
    from ngram.chain.formats.reading import Reading
    from ngram.chain.formats.sheets import Sheet
    from ngram.chain.states import State

Command = Callable[..., None]


def _together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(decorators), command)


_file_options = _together(
    click.option(
        "--missing", type=click.Choice(["skip", "cut", "keep"]), help="At a blank or NA state."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The file's decimal mark."),
    click.option(
        "--case", type=click.Choice(["keep", "fold"]), help="Are Home and home two states?"
    ),
    click.option("--encoding", help="The file's encoding, if it is not UTF-8."),
    click.option("--sheet", help="Which sheet of a workbook."),
)
log_options = _together(
    click.option("--gap", metavar="30m", help="Cut a sequence at any longer pause, or none."),
    click.option("--id", metavar="COLUMN", help="Whose event it is, or none."),
    click.option("--time", metavar="COLUMN", help="When it happened, or none."),
    click.option("--state", metavar="COLUMN", help="What happened."),
    click.option("--dates", type=click.Choice(["dmy", "mdy", "ymd"]), help="How to read 03/04/26."),
    click.option("--zones", metavar="CST=+8", help="What a time zone's name means."),
    click.option("--separator", help="What stands between the states of a line or a path."),
    _file_options,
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
picture_options = _together(
    click.option("-o", "--output", required=True, metavar="FILE", help="A .svg or .png file."),
    click.option("--title"),
    force_option,
)
chain_output = _together(
    click.option(
        "-o",
        "--output",
        required=True,
        metavar="FILE",
        help="A .json (loses nothing), .csv, .tsv, .dot or .cypher file.",
    ),
    force_option,
)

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


def check_chain_output(options: dict[str, Any], inputs: Sequence[str]) -> None:
    """Refuse a bad output before any work is done, if the command has one."""
    force = options.pop("force", False)
    if options.get("output") is not None:
        kind = _KINDS.get(Path(options["output"]).suffix.lower())
        check_output(options["output"], inputs, None if force else kind)


def takes_chain(command: Command) -> Command:
    """Make the first argument a file, and hand the command the chain in it."""

    @functools.wraps(command)
    def run(file: str, counts: bool, **rest: Any) -> None:
        from ngram.chain import Chain

        check_chain_output(rest, [file])
        names = "columns", "rows", "missing", "decimal", "case", "encoding", "sheet"
        options = {name: rest.pop(name) for name in names}
        command(Chain.read(file, counts=counts or None, **options), **rest)

    reading = _together(
        click.option("--counts", is_flag=True, help="The file holds counts or weights."),
        click.option("--columns", metavar="FROM,TO[,WEIGHT]", help="An edge list's columns."),
        click.option("--rows", type=click.Choice(["from", "to"]), help="What a matrix's rows are."),
        _file_options,
    )
    return _own_first(reading, click.argument("file"), run)


class Observations(NamedTuple):
    """Files of sequences, and how to read them."""

    files: Sequence[str]
    end: "State"
    encoding: str | None
    sheet: str | None
    options: dict[str, Any]

    def sequences(self, files: Sequence[str], weight: str | None = None) -> list[list[str]]:
        from ngram.chain.formats.sequences import read_observations

        return [
            sequence
            for file in files
            for sequence in read_observations(*self._open(file), weight, needs_end=self.end is None)
        ]

    def groups(self, by: str) -> dict[str, list[list[str]]]:
        from ngram.chain.formats.sequences import group_observations

        groups: dict[str, list[list[str]]] = {}
        for file in self.files:
            for name, sequences in group_observations(*self._open(file), by).items():
                groups.setdefault(name, []).extend(sequences)
        return groups

    def _open(self, file: str) -> "tuple[Sheet | str, Reading]":
        from ngram.chain.formats.reading import Reading
        from ngram.chain.formats.sources import open_source, source_name

        source = open_source(file, self.encoding, self.sheet)
        return source, Reading(source_name(file), **self.options)


def takes_observations(command: Command) -> Command:
    """Make the arguments files, and hand the command their `Observations`."""

    @functools.wraps(command)
    def run(
        files: Sequence[str], end: str | None, no_end: bool, encoding: str, sheet: str, **rest: Any
    ) -> None:
        if end is not None and no_end:
            raise NgramError("pass either --end NAME or --no-end, not both")
        check_chain_output(rest, files)
        names = "id time state gap dates zones separator missing case decimal"
        options = {name: rest.pop(name) for name in names.split()}
        command(Observations(files, False if no_end else end, encoding, sheet, options), **rest)

    reading = _together(
        click.option(
            "--end", metavar="NAME", help="Close each sequence with this absorbing state."
        ),
        click.option("--no-end", is_flag=True, help="The sequences were merely cut short."),
        log_options,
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

    def route(
        self, start: Sequence[str], target: Sequence[str]
    ) -> "tuple[dict[State, float] | None, list[State]]":
        return self.amounts(start), self.many(target)

    def amounts(self, texts: Sequence[str]) -> "dict[State, float] | None":
        """Several states with no amounts are equally likely."""
        amounts = self.numbers(texts)
        if len(texts) > 1 and all(text in self._states for text in texts):
            return {state: amount / len(texts) for state, amount in amounts.items()}
        return amounts or None

    def numbers(self, texts: Sequence[str]) -> "dict[State, float]":
        """Read STATE=NUMBER, or STATE for 1."""
        from ngram.chain.formats.numbers import typed_number

        amounts: dict[State, float] = {}
        for text in texts:
            name, amount = text, "1"
            if "=" in text and text not in self._states:
                name, _, amount = text.rpartition("=")
            if (number := typed_number(amount)) is None:
                raise NgramError(f"{text!r} is neither a state nor STATE=NUMBER")
            amounts[self.one(name)] = amounts.get(self.one(name), 0) + number
        return amounts


def unit(amounts: "Mapping[State, float] | None") -> str:
    return "count" if amounts and not math.isclose(sum(amounts.values()), 1) else "probability"
