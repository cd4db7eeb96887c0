"""`ngram chain`: the commands that read data, describe a chain or write a file."""

import csv
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ngram.cli.chain_answers import (
    chance,
    draws_option,
    interval_option,
    print_records,
    seed_option,
    show,
)
from ngram.cli.chain_options import (
    Names,
    Observations,
    chain_output,
    check_chain_output,
    log_options,
    picture_options,
    start_option,
    takes_chain,
    takes_observations,
)
from ngram.cli.chain_questions import questions
from ngram.cli.options import force_option
from ngram.cli.output import aligned, json_option, notice, print_json, print_lines
from ngram.errors import NgramError

if TYPE_CHECKING:
    from ngram.chain import Chain

Texts = Sequence[str]

_order_option = click.option(
    "--order", default=1, show_default=True, help="How many states to remember."
)
_percent_option = click.option("--percent", is_flag=True, help="Write 7.5% for 0.075.")


@click.group(commands=dict(questions.commands))
def chain() -> None:
    """Fit Markov chains, ask them anything, draw them.

    FILE is a saved chain, or a matrix or an edge list in CSV, TSV, JSON, Parquet or a workbook.
    """


@chain.command()
@takes_observations
@chain_output
@click.option("--epsilon", default=0.0, help="Add this to every count.")
@_order_option
@click.option("--states", metavar="A,B,C", help="All the states, in the order to list them.")
@click.option("--weight", metavar="COLUMN", help="How many times each sequence counts.")
def fit(
    given: Observations,
    output: str,
    epsilon: float,
    order: int,
    states: str | None,
    weight: str | None,
) -> None:
    """Fit a chain to an event log, or to one sequence a line."""
    from ngram.chain import Chain
    from ngram.chain.formats.chains import extension
    from ngram.chain.states import listed

    extension(output)
    sequences = given.sequences(given.files, weight)
    names = (
        [name.strip() for name in next(csv.reader([states], skipinitialspace=True))]
        if states
        else None
    )
    fitted = Chain.fit(sequences, epsilon, order, given.end, states=names)
    fitted.save(output)
    events = sum(map(len, sequences))
    notice(f"Fitted {events:,} events in {len(sequences):,} sequence(s): {listed(fitted.states)}")


@chain.command()
@takes_observations
@click.option("--max-order", default=3, show_default=True)
@json_option
def orders(given: Observations, max_order: int, as_json: bool) -> None:
    """Compare orders by AIC, BIC and a likelihood-ratio test."""
    from ngram.chain import Chain

    scores = Chain.orders(given.sequences(given.files), max_order, given.end)
    print_records([score._asdict() for score in scores], as_json)
    by_aic, by_bic = min(scores, key=lambda s: s.aic), min(scores, key=lambda s: s.bic)
    notice(f"AIC prefers order {by_aic.order}, and BIC order {by_bic.order}.")


@chain.command()
@takes_observations
@click.option(
    "--by",
    metavar="COLUMN",
    help="A column, or year, season, quarter, month or weekday. Default: each file is a group.",
)
@_order_option
@json_option
def homogeneity(given: Observations, by: str | None, order: int, as_json: bool) -> None:
    """Test whether transitions differ between groups or periods."""
    from ngram.chain import Chain

    groups = given.groups(by) if by else {file: given.sequences([file]) for file in given.files}
    if len(groups) < 2:
        raise NgramError("there is only one group; give more files, or --by a column that varies")
    test = Chain.homogeneity(groups, order, given.end)
    if as_json:
        print_json([test._asdict() | {"differences": [d._asdict() for d in test.differences]}])
        return
    print_records([dict(zip(test._fields[:-1], test, strict=False))], as_json=False)
    shown = [group for group in groups if any(group in step.chances for step in test.differences)]
    rows = [
        [show(step.source), show(step.target), *(show(step.chances.get(g, "-")) for g in shown)]
        for step in test.differences
    ]
    if rows:
        print_lines(["", *aligned([["from", "to", *map(show, shown)], *rows])])
    verdict = "differ" if test.p_value < 0.05 else "are not shown to differ"
    notice(f"At the 5% level, the transitions {verdict}.")


@chain.command()
@click.argument("file")
@_order_option
@click.option("--path", metavar="COLUMN", help="The channels, as in mail > search.")
@click.option("--conversions", metavar="COLUMN", help="How many converted, or whether one did.")
@click.option("--value", metavar="COLUMN", help="What the conversions were worth, or none.")
@click.option("--nulls", metavar="COLUMN", help="How many did not convert, or none.")
@click.option("-o", "--output", metavar="FILE", help="Save the journeys' first-order chain too.")
@force_option
@interval_option
@seed_option
@draws_option
@json_option
@log_options
def attribute(
    file: str, confidence: float | None, seed: int, draws: int, as_json: bool, **options: Any
) -> None:
    """Credit conversions to channels, from paths or an event log."""
    import ngram.chain

    check_chain_output(options, [file])
    output = options.pop("output")
    credit = ngram.chain.attribute(file, **options)
    records = [{"channel": name, **each._asdict()} for name, each in credit.items()]
    headers = [
        "removal_effect share conversions first_touch last_touch linear",
        "value first_touch_value last_touch_value linear_value",
    ]
    if confidence:
        lows, highs = credit.uncertainty(confidence, seed, draws)
        for record, low, high in zip(records, lows.values(), highs.values(), strict=True):
            for name, least, most in zip(low._fields, low, high, strict=True):
                record |= {f"{name}_low": least, f"{name}_high": most}
        headers[1] += " value_low value_high"
        headers.insert(1, "removal_effect_low removal_effect_high conversions_low conversions_high")
    if output:
        credit.chain.save(output)
    if as_json:
        print_json(records)
    else:
        has_value = any(each.value for each in credit.values())
        for header in headers if has_value else headers[:-1]:
            if header != headers[0]:
                print_lines([""])
            names = ["channel", *header.split()]
            print_records([{name: r[name] for name in names} for r in records], as_json=False)
    notice(f"The chance of a conversion is {show(credit.conversion_probability)}.")


@chain.command()
@takes_chain
@json_option
def describe(chain: "Chain", as_json: bool) -> None:
    """Summarise a chain on one screen."""
    from ngram.cli.chain_summary import as_lines, summary

    if as_json:
        print_json([summary(chain)])
    else:
        print_lines(as_lines(chain, summary(chain)))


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
@click.option("--confidence", default=0.95, show_default=True)
@json_option
def intervals(chain: "Chain", confidence: float, as_json: bool) -> None:
    """A Wilson interval for each transition that was seen."""
    bounds = chain.intervals(confidence)
    records = [
        {"from": a, "to": b, "probability": chance, "low": low, "high": high}
        for ((a, b), (low, high)), chance in zip(bounds.items(), chain._seen_chances(), strict=True)
    ]
    print_records(records, as_json)


@chain.command()
@takes_chain
@click.argument("length", type=int)
@start_option
@click.option("--seed", type=int)
@json_option
def simulate(chain: "Chain", length: int, start: Texts, seed: int | None, as_json: bool) -> None:
    """A random walk of LENGTH states, one a line."""
    walk = chain.simulate(length, Names(chain).amounts(start), seed)
    if as_json:
        print_json({"state": state} for state in walk)
    else:
        print_lines(map({state: show(state) for state in set(walk)}.__getitem__, walk))


@chain.command()
@takes_chain
@click.option("--steps", type=int, required=True)
@chain_output
def power(chain: "Chain", steps: int, output: str) -> None:
    """Write the chain that takes several steps at a time."""
    chain.power(steps).save(output)


@chain.command()
@takes_chain
@click.option("--weight", multiple=True, required=True, metavar="STATE=AMOUNT", help="Repeat it.")
@chain_output
def metropolis(chain: "Chain", weight: Texts, output: str) -> None:
    """Write the MCMC chain for some weights; FILE proposes."""
    chain.metropolis(Names(chain).amounts(weight) or {}, chain).save(output)


@chain.command()
@takes_chain
@chain_output
@click.option("--tables", is_flag=True, help="Begin Cypher with the tables that ladybug needs.")
def export(chain: "Chain", output: str, tables: bool) -> None:
    """Write the chain as JSON, CSV, TSV, DOT or Cypher."""
    chain.save(output, tables=tables)


@chain.command()
@takes_chain
@picture_options
@_percent_option
@click.option(
    "--threshold",
    type=chance,
    metavar="0.05",
    help="Leave out smaller chances. Default: as needed.",
)
@start_option
def draw(
    chain: "Chain",
    output: str,
    title: str | None,
    percent: bool,
    threshold: float | None,
    start: Texts,
) -> None:
    """Draw the state diagram."""
    amounts = Names(chain).amounts(start)
    chain.draw(title=title, percent=percent, threshold=threshold, start=amounts).save(output)


@chain.command()
@takes_chain
@picture_options
@_percent_option
def heatmap(chain: "Chain", output: str, title: str | None, percent: bool) -> None:
    """Draw the matrix as a labelled heat map."""
    chain.heatmap(title=title, percent=percent).save(output)


@chain.command()
@takes_chain
@picture_options
@start_option
@click.option("--steps", default=20, show_default=True)
@interval_option
@click.option("--no-interval", is_flag=True, help="Leave out the band of a fitted chain.")
@seed_option
def plot(
    chain: "Chain",
    output: str,
    start: Texts,
    confidence: float | None,
    no_interval: bool,
    **options: Any,
) -> None:
    """Plot the distribution over time."""
    if confidence or no_interval:
        options |= {"interval": not no_interval, "confidence": confidence or 0.95}
    chain.plot(Names(chain).amounts(start), **options).save(output)
