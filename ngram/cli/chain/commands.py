"""`ngram chain`: the commands that read data, describe a chain or write a file."""

import csv
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
from click import option

from ngram.cli.chain import options
from ngram.cli.chain.options import Decorator, chance, output_option, start_option, takes_chain
from ngram.cli.chain.questions import print_records, questions
from ngram.cli.output import json_option, notice, print_json, print_lines

if TYPE_CHECKING:
    from ngram.chain import Chain

_FORMATS = "A .json (loses nothing), .csv, .tsv, .dot or .cypher file."
_order_option = option("--order", default=1, show_default=True, help="How many states to remember.")


@click.group(commands=dict(questions.commands))
def chain() -> None:
    """Fit Markov chains, ask them anything, draw them.

    FILE is a saved chain, or a matrix or an edge list in CSV, TSV, JSON, Parquet or a workbook.
    """


@chain.command()
@options.takes_observations
@output_option(_FORMATS)
@option("--epsilon", default=0.0, help="Add this to every count.")
@_order_option
@option("--states", metavar="A,B,C", help="All the states, in the order to list them.")
def fit(files: Sequence[str], reading: Any, end: Any, output: str, states: str, **how: Any) -> None:
    """Fit a chain to an event log, or to one sequence a line."""
    from ngram.chain import Chain
    from ngram.chain.formats.exports import extension
    from ngram.chain.formats.sequences import read_files
    from ngram.chain.states import listed

    extension(output)
    sequences = read_files(files, reading, needs_end=end is None)
    names = states and [name.strip() for name in next(csv.reader([states], skipinitialspace=True))]
    fitted = Chain.fit(sequences, end=end, states=names or None, **how)
    fitted.save(output)
    rows = getattr(sequences, "sequences", sequences)  # without their weights
    notice(
        f"Fitted {sum(map(len, rows)):,} events in {len(rows):,} sequence(s): {listed(fitted.states)}"
    )


@chain.command()
@options.takes_observations
@option("--max-order", default=3, show_default=True)
@json_option
def orders(files: Sequence[str], reading: Any, end: Any, max_order: int, as_json: bool) -> None:
    """Compare orders by AIC, BIC and a likelihood-ratio test."""
    from ngram.chain import Chain
    from ngram.chain.formats.sequences import read_files

    scores = Chain.orders(read_files(files, reading, needs_end=end is None), max_order, end)
    print_records([score._asdict() for score in scores], as_json)
    by_aic, by_bic = min(scores, key=lambda s: s.aic), min(scores, key=lambda s: s.bic)
    notice(f"AIC prefers order {by_aic.order}, and BIC order {by_bic.order}.")


@chain.command()
@options.takes_observations
@option("--by", help="A column, or year, season, quarter, month or weekday. Default: the file.")
@_order_option
@json_option
def homogeneity(
    files: Sequence[str], reading: Any, end: Any, by: str | None, order: int, as_json: bool
) -> None:
    """Test whether transitions differ between groups or periods."""
    from ngram.chain import Chain, read_sequences
    from ngram.chain.formats.sequences import group_files

    if len(files) < 2 and not by:
        raise click.UsageError("there is only one group; give more files, or --by a column")
    groups = (
        group_files(files, by, reading) if by else {f: read_sequences(f, **reading) for f in files}
    )
    test = Chain.homogeneity(groups, order, end)
    steps = test.differences
    if as_json:
        print_json([test._asdict() | {"differences": [step._asdict() for step in steps]}])
        return
    print_records([dict(zip(test._fields[:-1], test, strict=False))])
    shown = [group for group in groups if any(group in step.chances for step in steps)]
    print_lines([""] if steps else [])
    chances = [{group: step.chances.get(group, "-") for group in shown} for step in steps]
    print_records(
        [{"from": s.source, "to": s.target} | c for s, c in zip(steps, chances, strict=True)]
    )
    verdict = "differ" if test.p_value < 0.05 else "are not shown to differ"
    notice(f"At the 5% level, the transitions {verdict}.")


@chain.command()
@click.argument("file")
@_order_option
@option("--path", metavar="COLUMN", help="The channels, as in mail > search.")
@option("--conversions", metavar="COLUMN", help="How many converted, or whether one did.")
@option("--value", metavar="COLUMN", help="What the conversions were worth, or none.")
@option("--nulls", metavar="COLUMN", help="How many did not convert, or none.")
@option("--plot", metavar="FILE", help="Draw the credit as bars, in a .svg or .png file.")
@output_option("Save the journeys' first-order chain too.", required=False)
@options.interval_options
@options.draws_option
@json_option
@options.log_options
def attribute(file: str, confidence: float | None, seed: int, draws: int, **given: Any) -> None:
    """Credit conversions to channels, from paths or an event log."""
    import ngram.chain

    options.check_outputs(given, [file])
    output, plot, as_json = given.pop("output"), given.pop("plot"), given.pop("as_json")
    credit = ngram.chain.attribute(file, **given)
    records = [{"channel": name, **each} for name, each in credit.items()]
    headers = credit.printed()
    if confidence is not None:
        lows, highs = credit.uncertainty(confidence, seed, draws)
        for record, low, high in zip(records, lows.values(), highs.values(), strict=True):
            for name, least, most in zip(low._fields, low, high, strict=True):
                record |= {f"{name}_low": least, f"{name}_high": most}
        bounded = [
            [n for n in header if f"{n}_low" in record and n != "share"] for header in headers
        ]
        headers += [[n + end for n in names for end in ("_low", "_high")] for names in bounded]
    if output:
        credit.chain.save(output)
    if plot:
        wanted = True if confidence else None
        credit.plot(interval=wanted, confidence=confidence or 0.95, seed=seed).save(plot)
    for header in [list(records[0])[1:]] if as_json else headers:
        print_lines([] if as_json or header == headers[0] else [""])
        print_records([{name: r[name] for name in ["channel", *header]} for r in records], as_json)
    notice(f"The chance of a conversion is {credit.conversion_probability:.6g}.")


@chain.command()
@takes_chain
@json_option
def describe(chain: "Chain", as_json: bool) -> None:
    """Summarise a chain on one screen."""
    if as_json:
        print_json([chain.describe()])
    else:
        print_lines([str(chain.describe())])


@chain.command()
@takes_chain
@json_option
def classes(chain: "Chain", as_json: bool) -> None:
    """List the communicating classes, with kind and period."""
    kinds = {
        state: kind
        for kind in ("transient", "recurrent", "absorbing", "terminal")
        for state in getattr(chain, kind)
    }
    records = [
        {"kind": kinds[states[0]], "period": chain.period(states[0]), "states": states}
        for states in chain.classes
    ]
    print_records(records, as_json)


@chain.command()
@takes_chain
@option("--confidence", default=0.95, show_default=True)
@json_option
def intervals(chain: "Chain", confidence: float, as_json: bool) -> None:
    """A Wilson interval for each transition that was seen."""
    bounds = chain.intervals(confidence).items()
    records = [
        {"from": a, "to": b, "probability": chance, "low": low, "high": high}
        for ((a, b), (low, high)), chance in zip(bounds, chain._seen_chances(), strict=True)
    ]
    print_records(records, as_json)


@chain.command()
@takes_chain
@click.argument("length", type=int)
@start_option
@option("--seed", type=int)
@json_option
def simulate(chain: "Chain", as_json: bool, **given: Any) -> None:
    """A random walk of LENGTH states, one a line."""
    from ngram.chain.results import show

    walk = chain.simulate(**given)
    if as_json:
        print_json({"state": state} for state in walk)
    else:
        print_lines(map({state: show(state) for state in set(walk)}.__getitem__, walk))


@chain.command()
@takes_chain
@output_option(_FORMATS)
@option("--tables", is_flag=True, help="Begin Cypher with the tables that ladybug needs.")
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

    output = output_option(f"{_FORMATS} Default: print the matrix.", required=False)
    chain.command(name, help=help)(options.together(takes_chain, *parameters, output)(run))


def _picture(name: str, help: str, *parameters: Decorator) -> None:
    def run(chain: "Chain", output: str, no_interval: bool = False, **given: Any) -> None:
        if name == "plot":
            given["interval"] = False if no_interval else bool(given["confidence"]) or None
            given["confidence"] = given["confidence"] or 0.95
        getattr(chain, name)(**given).save(output)

    shared = takes_chain, output_option("A .svg or .png file."), option("--title")
    chain.command(name, help=help)(options.together(*shared, *parameters)(run))


def _weights(help: str, **more: Any) -> Decorator:
    return options.states_option("--weight", "weights", metavar="STATE=AMOUNT", help=help, **more)


_derived("power", "Take several steps at a time.", option("--steps", type=int, required=True))
_derived("metropolis", "Make the MCMC chain; FILE proposes.", _weights("Repeat it.", required=True))
_derived(
    "changed",
    "Give steps new chances, and rescale the rest of their rows.",
    option(
        "--step",
        "changes",
        type=(str, str, chance),
        multiple=True,
        required=True,
        metavar="FROM TO CHANCE",
    ),
)
_derived("without", "Drop STATES, and rescale.", click.argument("states", nargs=-1, required=True))
_derived(
    "merged",
    "Rename states, and merge those that get one name.",
    option("--merge", "names", nargs=2, multiple=True, required=True, metavar="OLD NEW"),
    _weights("How common each is, if the chain does not show it."),
)
_percent = option("--percent", is_flag=True, help="Write 7.5% for 0.075.")
_threshold = option("--threshold", type=chance, metavar="0.05", help="Leave out smaller chances.")
_picture("draw", "Draw the state diagram.", _percent, _threshold, start_option)
_picture("heatmap", "Draw the matrix as a labelled heat map.", _percent)
_picture(
    "plot",
    "Plot the distribution over time.",
    start_option,
    option("--steps", default=20, show_default=True),
    options.interval_options,
    option("--no-interval", is_flag=True, help="Leave out the band of a fitted chain."),
)
