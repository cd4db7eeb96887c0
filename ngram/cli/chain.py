"""`ngram chain`: the shared options, then the commands that are written out, then the rest.

Most commands only call the method of `Chain` with their name, so `_derived`, `_picture` and
`_question` make each of them from one line. The library is reached through `ngram.chain`, which is
imported on first use, to keep `--help` quick.
"""

import csv
import functools
import math
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import Choice, argument, option

import ngram
from ngram.cli.options import (
    PICTURE,
    aligned,
    force_option,
    json_option,
    notice,
    print_json,
    print_lines,
    print_results,
    together,
)
from ngram.errors import NgramError
from ngram.io.atomic import FileKind, check_output

if TYPE_CHECKING:
    from ngram.chain import Chain
    from ngram.chain.states import State

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
Record = Mapping[Any, object]
Answer = tuple[Sequence[Record], Callable[["Chain"], Any]]
"""The records to print, and a function that gets their numbers from a resampled chain."""


def chance(text: str) -> float:
    number = ngram.chain.formats.columns.typed_number(str(text))
    if number is None or number < 0:
        raise click.BadParameter(f"give a share, such as 0.9 or 90%, not {text!r}")
    return number


_file_options = together(
    option("--missing", type=Choice(["skip", "cut", "keep"]), help="What to do with NA states."),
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
_log_options = together(
    option("--gap", metavar="30m", help="Cut a sequence at any longer pause, or none."),
    option("--id", metavar="COLUMN", help="Whose event it is, or none."),
    option("--time", metavar="COLUMN", help="When it happened, or none."),
    option("--state", metavar="COLUMN", help="What happened."),
    option("--dates", type=Choice(["dmy", "mdy", "ymd"]), help="How to read 03/04/26."),
    option("--time-format", metavar="%d.%m.%Y", help="How times are written, as for strptime."),
    option("--zones", metavar="CST=+8", help="What a time zone's name means."),
    option("--separator", help="What stands between the states of a line or a path."),
    option("--totals", type=Choice(["skip", "keep"]), help="What to do with a row named Total."),
    _file_options,
)
_sequence_options = together(
    option("--end", metavar="NAME", help="Close each sequence with this absorbing state."),
    option("--no-end", is_flag=True, help="The sequences were merely cut short."),
    option("--every", metavar="1y", help="Take the state in force at each such period."),
    option("--weight", metavar="COLUMN", help="How many times each sequence counts."),
    _log_options,
)
_LEVEL = "Give an interval too: 0.95, or the level that follows."
_level = functools.partial(option, type=chance, is_flag=False, flag_value=0.95, metavar="[LEVEL]")
_interval_options = together(
    _level("--interval", "confidence", help=_LEVEL),
    option("--seed", default=0, help="For the interval's random draws."),
)
_draws_option = option("--draws", default=1000, help="How many the interval takes.")


def _states_option(*names: str, help: str, metavar: str = "STATE", **more: Any) -> Decorator:
    return option(*names, multiple=True, metavar=metavar, help=help, **more)


def _output_option(help: str, *, required: bool = True) -> Decorator:
    output = option("-o", "--output", required=required, metavar="FILE", help=help)
    return together(output, force_option)


_STARTS = "Where walks begin; repeat it for a mix. Default: the initial distribution."
_start_option = _states_option("--start", metavar="STATE[=AMOUNT]", help=_STARTS)
_order_option = option("--order", default=1, show_default=True, help="How many states to remember.")
_FORMATS = "A .json (loses nothing), .csv, .tsv, .dot or .cypher file."

# An output may be replaced only if it begins as `Chain.save` writes it, so a user's table is safe.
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


def _check_outputs(options: dict[str, Any], inputs: Sequence[str]) -> None:
    """Refuse a bad output before any work is done, if the command has one."""
    force = options.pop("force", False)
    for path in filter(None, [options.get("output"), options.get("plot")]):
        check_output(path, inputs, None if force else _KINDS.get(Path(path).suffix.lower()))


def _on_chain(
    *parameters: Decorator, name: str | None = None, help: str | None = None
) -> Decorator:
    """Add a command that takes a FILE. It gets that chain, and the states that were named."""

    def add(command: Command) -> Command:
        @functools.wraps(command)
        def run(file: str, **rest: Any) -> None:
            _check_outputs(rest, [file])
            keys = ngram.chain.formats.columns.ChainOptions.__optional_keys__
            names = _Names(found := ngram.Chain.read(file, **{key: rest.pop(key) for key in keys}))
            command(found, **{key: names.parsed(key, value) for key, value in rest.items()})

        declare = together(argument("file"), *parameters, _chain_options)
        return chain.command(name, help=help)(declare(run))

    return add


def _on_sequences(*parameters: Decorator) -> Decorator:
    """Add a command that takes FILES. It gets those, the options to read them, and the `end`."""

    def add(command: Command) -> Command:
        @functools.wraps(command)
        def run(files: Sequence[str], end: str | None, no_end: bool, **rest: Any) -> None:
            if end is not None and no_end:
                raise NgramError("pass either --end NAME or --no-end, not both")
            _check_outputs(rest, files)
            keys = ngram.chain.formats.columns.SequenceOptions.__optional_keys__
            reading = {key: rest.pop(key) for key in keys}
            command(files, reading, False if no_end else end, **rest)

        first = argument("files", nargs=-1, required=True)
        return chain.command()(together(first, *parameters, _sequence_options)(run))

    return add


class _Names:
    """Finds the states that the user typed. A saved chain's may be numbers or tuples."""

    def __init__(self, chain: "Chain") -> None:
        label = ngram.chain.states.label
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
        amounts: dict[State, float] = {}
        for text in texts:
            name, amount = text, "1"
            if "=" in text and text not in self._states:
                name, _, amount = text.rpartition("=")
            if (number := ngram.chain.formats.columns.typed_number(amount)) is None:
                raise NgramError(f"{text!r} is neither a state nor STATE=NUMBER")
            amounts[self._one(name)] = amounts.get(self._one(name), 0) + number
        return amounts


@click.group()
def chain() -> None:
    """Fit Markov chains, ask them anything, draw them.

    FILE is a saved chain, or a matrix or an edge list in CSV, TSV, JSON, Parquet or a workbook.
    """


@_on_sequences(
    _output_option(_FORMATS),
    option("--epsilon", default=0.0, help="Add this to every count."),
    _order_option,
    option("--states", metavar="A,B,C", help="All the states, in the order to list them."),
)
def fit(files: Sequence[str], reading: Any, end: Any, output: str, states: str, **how: Any) -> None:
    """Fit a chain to an event log, or to one sequence a line."""
    ngram.chain.formats.exports.extension(output)
    sequences = ngram.chain.formats.sequences.read_files(files, reading, needs_end=end is None)
    names = states and [name.strip() for name in next(csv.reader([states], skipinitialspace=True))]
    fitted = ngram.Chain.fit(sequences, end=end, states=names or None, **how)
    fitted.save(output)
    rows = getattr(sequences, "sequences", sequences)  # without their weights
    size = f"{sum(map(len, rows)):,} events in {len(rows):,} sequence(s)"
    notice(f"Fitted {size}: {ngram.chain.states.listed(fitted.states)}")


@_on_sequences(option("--max-order", default=3, show_default=True), json_option)
def orders(files: Sequence[str], reading: Any, end: Any, max_order: int, as_json: bool) -> None:
    """Compare orders by AIC, BIC and a likelihood-ratio test."""
    sequences = ngram.chain.formats.sequences.read_files(files, reading, needs_end=end is None)
    scores = ngram.Chain.orders(sequences, max_order, end)
    _print_records([score._asdict() for score in scores], as_json)
    by_aic, by_bic = min(scores, key=lambda s: s.aic), min(scores, key=lambda s: s.bic)
    notice(f"AIC prefers order {by_aic.order}, and BIC order {by_bic.order}.")


@_on_sequences(
    option("--by", help="A column, or year, season, quarter, month or weekday. Default: the file."),
    _order_option,
    json_option,
)
def homogeneity(
    files: Sequence[str], reading: Any, end: Any, by: str | None, order: int, as_json: bool
) -> None:
    """Test whether transitions differ between groups or periods."""
    if len(files) < 2 and not by:
        raise click.UsageError("there is only one group; give more files, or --by a column")
    apart = {file: ngram.chain.read_sequences(file, **reading) for file in files if not by}
    groups = ngram.chain.formats.sequences.group_files(files, by, reading) if by else apart
    test = ngram.Chain.homogeneity(groups, order, end)
    steps = test.differences
    if as_json:
        print_json([test._asdict() | {"differences": [step._asdict() for step in steps]}])
        return
    _print_records([dict(zip(test._fields[:-1], test, strict=False))])
    shown = {group: "-" for group in groups if any(group in step.chances for step in steps)}
    print_lines([""] if steps else [])
    _print_records([{"from": s.source, "to": s.target} | shown | s.chances for s in steps])
    verdict = "differ" if test.p_value < 0.05 else "are not shown to differ"
    notice(f"At the 5% level, the transitions {verdict}.")


@chain.command()
@argument("file")
@_order_option
@option("--path", metavar="COLUMN", help="The channels, as in mail > search.")
@option("--conversions", metavar="COLUMN", help="How many converted, or whether one did.")
@option("--value", metavar="COLUMN", help="What the conversions were worth, or none.")
@option("--nulls", metavar="COLUMN", help="How many did not convert, or none.")
@option("--plot", metavar="FILE", help="Draw the credit as bars, in a .svg or .png file.")
@option("--title", help="For the picture.")
@_output_option("Save the journeys' first-order chain too.", required=False)
@_interval_options
@_draws_option
@json_option
@_log_options
def attribute(file: str, confidence: float | None, seed: int, draws: int, **given: Any) -> None:
    """Credit conversions to channels, from paths or an event log."""
    _check_outputs(given, [file])
    output, plot, title, as_json = map(given.pop, ["output", "plot", "title", "as_json"])
    credit = ngram.chain.attribute(file, **given)
    records = [{"channel": name, **each} for name, each in credit.items()]
    headers = [grid[0][1:] for grid in credit.grids()]
    if confidence is not None:
        lows, highs = credit.uncertainty(confidence, seed, draws)
        for record, low, high in zip(records, lows.values(), highs.values(), strict=True):
            for name in low:
                record |= {f"{name}_low": low[name], f"{name}_high": high[name]}
        bounded = [[name for name in each if name in low and name != "share"] for each in headers]
        headers += [[name + end for name in each for end in ("_low", "_high")] for each in bounded]
    if output:
        credit.chain.save(output)
    if plot:
        credit.plot(title, True if confidence else None, confidence or 0.95).save(plot)
    for header in [list(records[0])[1:]] if as_json else headers:
        print_lines([] if as_json or header == headers[0] else [""])
        _print_records([{name: r[name] for name in ["channel", *header]} for r in records], as_json)
    notice(f"The chance of a conversion is {credit.conversion_probability:.6g}.")


@_on_chain(json_option)
def describe(chain: "Chain", as_json: bool) -> None:
    """Summarise a chain on one screen."""
    facts = chain.describe()
    print_results(as_json, [facts], [str(facts)])


@_on_chain(json_option)
def classes(chain: "Chain", as_json: bool) -> None:
    """List the communicating classes, with kind and period."""
    names = "transient", "recurrent", "absorbing", "terminal"
    kinds = {state: kind for kind in names for state in getattr(chain, kind)}
    records = [
        {"kind": kinds[states[0]], "period": chain.period(states[0]), "states": states}
        for states in chain.classes
    ]
    _print_records(records, as_json)


@_on_chain(option("--confidence", default=0.95, show_default=True), json_option)
def intervals(chain: "Chain", confidence: float, as_json: bool) -> None:
    """A Wilson interval for each transition that was seen."""
    bounds = chain.intervals(confidence).items()
    chances = chain._transitions.at(*chain._parts.required_counts().nonzero()).tolist()
    records = [
        {"from": a, "to": b, "probability": chance, "low": low, "high": high}
        for ((a, b), (low, high)), chance in zip(bounds, chances, strict=True)
    ]
    _print_records(records, as_json)


@_on_chain(argument("length", type=int), _start_option, option("--seed", type=int), json_option)
def simulate(chain: "Chain", as_json: bool, **given: Any) -> None:
    """A random walk of LENGTH states, one a line."""
    walk, show = chain.simulate(**given), ngram.chain.results.show
    shown = {state: show(state) for state in set(walk)}
    print_results(as_json, ({"state": state} for state in walk), map(shown.__getitem__, walk))


@_on_chain(
    _output_option(_FORMATS),
    option("--tables", is_flag=True, help="Begin Cypher with the tables that ladybug needs."),
)
def export(chain: "Chain", output: str, tables: bool) -> None:
    """Write the chain as JSON, CSV, TSV, DOT or Cypher."""
    chain.save(output, tables=tables)


def _derived(name: str, help: str, *parameters: Decorator) -> None:
    """Add the command for a method that returns another chain."""

    def run(chain: "Chain", output: str | None, **given: Any) -> None:
        given |= {"steps": given.pop("changes")} if name == "changed" else {}
        given |= {"proposal": chain} if name == "metropolis" else {}
        result = getattr(chain, name)(**given)
        if output:
            result.save(output)
        else:
            print_lines([result._table().whole()])

    output = _output_option(f"{_FORMATS} Default: print the matrix.", required=False)
    _on_chain(*parameters, output, name=name, help=help)(run)


def _picture(name: str, help: str, *parameters: Decorator) -> None:
    def run(chain: "Chain", output: str, no_interval: bool = False, **given: Any) -> None:
        if name == "plot":
            given["interval"] = False if no_interval else bool(given["confidence"]) or None
            given["confidence"] = given["confidence"] or 0.95
        getattr(chain, name)(**given).save(output)

    shared = _output_option("A .svg or .png file."), option("--title")
    _on_chain(*shared, *parameters, name=name, help=help)(run)


def _weights(help: str, **more: Any) -> Decorator:
    return _states_option("--weight", "weights", metavar="STATE=AMOUNT", help=help, **more)


_derived("power", "Take several steps at a time.", option("--steps", type=int, required=True))
_derived("metropolis", "Make an MCMC chain from proposals.", _weights("Repeat it.", required=True))
_pairs = functools.partial(option, multiple=True, required=True)
_changes = _pairs("--step", "changes", type=(str, str, chance), metavar="FROM TO CHANCE")
_derived("changed", "Give steps new chances, and rescale the others.", _changes)
_derived("without", "Drop STATES, and rescale.", argument("states", nargs=-1, required=True))
_names = _pairs("--merge", "names", nargs=2, metavar="OLD NEW")
_derived("merged", "Merge states by renaming them.", _names, _weights("How common each is."))
_percent = option("--percent", is_flag=True, help="Write 7.5% for 0.075.")
_threshold = option("--threshold", type=chance, metavar="0.05", help="Leave out smaller chances.")
_picture("draw", "Draw the state diagram.", _percent, _threshold, _start_option)
_picture("heatmap", "Draw the matrix as a labelled heat map.", _percent)
_span = option("--steps", default=20, show_default=True)
_band = option("--no-interval", is_flag=True, help="Leave out the band of a fitted chain.")
_picture("plot", "Plot each state over time.", _start_option, _span, _interval_options, _band)


def _print_records(records: Sequence[Record], as_json: bool = False) -> None:
    if as_json:
        print_json(records)
    elif records:
        rows = [records[0], *(record.values() for record in records)]
        print_lines(aligned([list(map(ngram.chain.results.show, row)) for row in rows]))


def _question(name: str, help: str, *parameters: Decorator, answer: Any = "probability") -> None:
    """Add the command for a method of `Chain`. `answer` heads its numbers, or makes its records."""

    def run(
        chain: "Chain", as_json: bool, confidence: Any, seed: int, draws: int, **given: Any
    ) -> None:
        if isinstance(answer, str):
            records, ask = _plain(chain, name, answer, not (as_json or confidence), given)
        else:
            records, ask = answer(chain, **given)
        if confidence is not None and records:
            lows, highs = chain.uncertainty(ask, confidence, seed, draws)
            rows = zip(records, lows.tolist(), highs.tolist(), strict=True)
            records = [{**record, "low": low, "high": high} for record, low, high in rows]
        _print_records(records, as_json)

    shared = _interval_options, _draws_option, json_option
    _on_chain(*parameters, *shared, name=name.replace("_", "-"), help=help)(run)


def _plain(chain: "Chain", method: str, heading: str, bare: bool, given: dict[str, Any]) -> Answer:
    """Make a record of each number. If `bare`, print a lone number or a table as it is."""
    import numpy as np

    from ngram.chain.results import StateValues, Table, show

    k = given.pop("k", None) or (len(chain.states) if method == "removal_effects" else None)
    found = getattr(chain, method)(**given)
    numbers = np.ravel(found)
    shown = np.argsort(-numbers, kind="stable")[:k] if k else np.arange(len(numbers))
    labels: list[Record] = [{}]
    if isinstance(found, StateValues):
        labels, heading = [{"state": state} for state in found], found.name
    elif isinstance(found, Table) and not bare:
        sides = ("step", "state") if found.corner == "step" else ("from", "to")
        labels = [dict(zip(sides, pair, strict=True)) for pair in product(found.rows, found)]
    elif bare:
        print_lines([found.whole() if isinstance(found, Table) else show(found)])
        shown = shown[:0]
    records = [{**labels[i], heading: float(numbers[i])} for i in shown.tolist()]
    return records, lambda drawn: np.ravel(getattr(drawn, method)(**given))[shown]


def _prob(chain: "Chain", path: list[Any]) -> Answer:
    record = {"probability": chain.prob(path), "logprob": chain.logprob(path)}
    return [record], lambda drawn: [drawn.prob(path)]


def _stationaries(chain: "Chain") -> Answer:
    records = [
        {"class": number, "state": state, "probability": value}
        for number, shares in enumerate(chain.stationaries(), 1)
        for state, value in shares.items()
        if value
    ]
    states = [record["state"] for record in records]
    return records, lambda drawn: [1 / t for t in map(drawn.return_times().__getitem__, states)]


def _arrivals(chain: "Chain", **given: Any) -> Answer:
    chances = chain.arrivals(**given).tolist()
    records = [
        {"step": step, "cumulative": min(total, 1.0), "probability": chance}
        for step, (chance, total) in enumerate(zip(chances, accumulate(chances), strict=True))
    ]
    return records, lambda drawn: drawn.arrivals(**given)


def _paths(chain: "Chain", **given: Any) -> Answer:
    if not (found := chain.paths(**given)):
        notice("No path leads there.")
    steps = [list(pairwise(path)) for path, _ in found]
    records = [{"probability": chance, "path": path} for path, chance in found]
    return records, lambda drawn: [math.prod(drawn.transition(*s) for s in path) for path in steps]


_target = _states_option("--target", required=True, help="Repeat it for a set.")
_route = together(_start_option, _target)
_top = option("-k", type=click.IntRange(1), help="Show only the k largest.")
_ends = together(argument("source"), argument("target"))
_path = argument("path", nargs=-1, required=True)
_average = option("--average", is_flag=True, help="Give the long-run share of time.")
_within = option("--within", type=int, help="Allow only this many steps.")
_length = option("--steps", type=int, required=True)
_one_step = option("--steps", default=1, show_default=True)
_until = _states_option("--until", help="Stop counting on arriving here.")
_tried = _states_option("--state", "states", help="Try only these. Default: all.")
_number = option("-k", default=3, show_default=True, help="How many paths.")
_base = option("--base", default=math.e, help="2 gives bits. Default: e, for nats.")
_pay = together(
    _states_option("--reward", "rewards", required=True, metavar="STATE=AMOUNT", help="Repeat it."),
    _start_option,
    option("--steps", type=int, help="Count steps 0 to this one. Default: for ever."),
    option("--rate", type=chance, metavar="3.5%", help="The discount rate of a step."),
    option("--discount", default=1.0, help="Or the discount factor of a step, such as 0.99."),
)

_question("transition", "The chance of one step from SOURCE to TARGET.", _ends)
_question("prob", "The probability of a path, and its natural log.", _path, answer=_prob)
_question("distribution", "Where a walk is after some steps.", _start_option, _one_step, _top)
_question("stationary", "The distribution that a step leaves unchanged.", _top)
_question("stationaries", "The stationary distribution of each closed class.", answer=_stationaries)
_question("limit", "Where a walk is in the long run.", _start_option, _average, _top)
_question("hit", "The chance of reaching the target.", _route, _within)
_question("hits", "The chance of reaching the target, from each state.", _target, _top)
_question("arrivals", "The chance of arriving at each step.", _route, _span, answer=_arrivals)
_question("avoid", "The chance of keeping out of the target for some steps.", _route, _length)
_question("passage", "The expected steps to the target.", _route, answer="steps")
_question("passages", "The expected steps to the target, from each state.", _target, _top)
_question("stay", "The expected consecutive steps in STATE.", argument("state"), answer="steps")
_question("return_times", "The expected steps from each state back to itself.", _top)
_question("visits", "The expected visits to each state.", _start_option, _until, _top)
_question("reward", "The expected total or discounted payoff.", _pay, answer="reward")
_question("paths", "The likeliest paths that repeat no state.", _route, _number, answer=_paths)
_question("removal_effects", "How much `hit` falls without each state.", _route, _tried, _top)
_question("entropy_rate", "The long-run uncertainty of a step.", _base, answer="entropy_rate")
_question("fundamental", "The expected visits between transient states.", answer="visits")
_question("absorption", "Where a walk from each transient state is absorbed.")
_question("passage_times", "The expected steps from each state to each.", answer="steps")
_question("trace", "Where a cohort is at each step.", _start_option, _span, answer="amount")
