"""`ngram chain`: a subcommand for each question."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ngram.cli.chain_options import (
    Names,
    output_option,
    print_number,
    print_records,
    print_values,
    show,
    start_option,
    takes_chain,
    takes_sequences,
    target_option,
    top_option,
    unit,
)
from ngram.cli.output import json_option, notice, print_json, print_lines

if TYPE_CHECKING:
    from ngram.chain import Chain

Texts = Sequence[str]
Sequences = list[list[str]]

_chain_output = output_option(".json (loses nothing), .csv, .tsv, .dot or .cypher")
_picture_output = output_option(".svg or .png")


@click.group()
def chain() -> None:
    """Fit Markov chains, ask them anything, draw them.

    FILE is a saved chain, or a CSV or TSV file with a labelled matrix or an edge list.
    """


@chain.command()
@takes_sequences
@_chain_output
@click.option("--epsilon", default=0.0, help="Add this to every count.")
@click.option("--order", default=1, show_default=True, help="How many states to remember.")
def fit(sequences: Sequences, end: str | None, output: str, epsilon: float, order: int) -> None:
    """Fit a chain to an event log, or to one sequence a line."""
    from ngram.chain import Chain
    from ngram.chain.states import listed

    fitted = Chain.fit(sequences, epsilon, order, end)
    fitted.save(output)
    events = sum(map(len, sequences))
    notice(f"Fitted {events:,} events in {len(sequences):,} sequence(s): {listed(fitted.states)}")


@chain.command()
@takes_sequences
@click.option("--max-order", default=3, show_default=True)
@json_option
def orders(sequences: Sequences, end: str | None, max_order: int, as_json: bool) -> None:
    """Compare orders by AIC and BIC; lower is better."""
    from ngram.chain import Chain

    scores = Chain.orders(sequences, max_order, end)
    print_records([score._asdict() for score in scores], as_json)
    by_aic, by_bic = min(scores, key=lambda s: s.aic), min(scores, key=lambda s: s.bic)
    notice(f"AIC prefers order {by_aic.order}, and BIC order {by_bic.order}.")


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
@click.argument("source")
@click.argument("target")
@json_option
def transition(chain: "Chain", source: str, target: str, as_json: bool) -> None:
    """The chance of one step from SOURCE to TARGET."""
    print_number("probability", chain.transition(*Names(chain).many([source, target])), as_json)


@chain.command()
@takes_chain
@click.option("--confidence", default=0.95, show_default=True)
@json_option
def intervals(chain: "Chain", confidence: float, as_json: bool) -> None:
    """A Wilson interval for each transition that was seen."""
    records = [
        {"from": a, "to": b, "probability": chain.transition(a, b), "low": low, "high": high}
        for (a, b), (low, high) in chain.intervals(confidence).items()
    ]
    print_records(records, as_json)


@chain.command()
@takes_chain
@click.argument("path", nargs=-1, required=True)
@json_option
def prob(chain: "Chain", path: Texts, as_json: bool) -> None:
    """The probability of a path, and its natural log."""
    states = Names(chain).many(path)
    print_records([{"probability": chain.prob(states), "logprob": chain.logprob(states)}], as_json)


@chain.command()
@takes_chain
@start_option
@click.option("--steps", default=1, show_default=True)
@top_option
@json_option
def distribution(chain: "Chain", start: Texts, steps: int, k: int | None, as_json: bool) -> None:
    """Where a walk is after some steps."""
    amounts = Names(chain).amounts(start)
    print_values(unit(amounts), chain.distribution(amounts, steps), k, as_json)


@chain.command()
@takes_chain
@top_option
@json_option
def stationary(chain: "Chain", k: int | None, as_json: bool) -> None:
    """The distribution that a step leaves unchanged."""
    print_values("probability", chain.stationary(), k, as_json)


@chain.command()
@takes_chain
@json_option
def stationaries(chain: "Chain", as_json: bool) -> None:
    """The stationary distribution of each closed class."""
    records = [
        {"class": number, "state": state, "probability": value}
        for number, shares in enumerate(chain.stationaries(), 1)
        for state, value in shares.items()
        if value
    ]
    print_records(records, as_json)


@chain.command()
@takes_chain
@start_option
@click.option("--average", is_flag=True, help="Give the long-run share of time.")
@top_option
@json_option
def limit(chain: "Chain", start: Texts, average: bool, k: int | None, as_json: bool) -> None:
    """Where a walk is in the long run."""
    amounts = Names(chain).amounts(start)
    print_values(unit(amounts), chain.limit(amounts, average), k, as_json)


@chain.command()
@takes_chain
@start_option
@target_option
@click.option("--within", type=int, help="Allow only this many steps.")
@json_option
def hit(chain: "Chain", start: Texts, target: Texts, within: int | None, as_json: bool) -> None:
    """The chance of reaching the target."""
    names = Names(chain)
    print_number(
        "probability", chain.hit(names.amounts(start), names.many(target), within), as_json
    )


@chain.command()
@takes_chain
@target_option
@top_option
@json_option
def hits(chain: "Chain", target: Texts, k: int | None, as_json: bool) -> None:
    """The chance of reaching the target, from each state."""
    print_values("probability", chain.hits(Names(chain).many(target)), k, as_json)


@chain.command()
@takes_chain
@start_option
@target_option
@click.option("--steps", type=int, required=True)
@json_option
def avoid(chain: "Chain", start: Texts, target: Texts, steps: int, as_json: bool) -> None:
    """The chance of keeping out of the target for some steps."""
    names = Names(chain)
    print_number(
        "probability", chain.avoid(names.amounts(start), names.many(target), steps), as_json
    )


@chain.command()
@takes_chain
@start_option
@target_option
@json_option
def passage(chain: "Chain", start: Texts, target: Texts, as_json: bool) -> None:
    """The expected steps to the target."""
    names = Names(chain)
    print_number("steps", chain.passage(names.amounts(start), names.many(target)), as_json)


@chain.command()
@takes_chain
@target_option
@top_option
@json_option
def passages(chain: "Chain", target: Texts, k: int | None, as_json: bool) -> None:
    """The expected steps to the target, from each state."""
    print_values("steps", chain.passages(Names(chain).many(target)), k, as_json)


@chain.command()
@takes_chain
@click.argument("state")
@json_option
def stay(chain: "Chain", state: str, as_json: bool) -> None:
    """The expected consecutive steps in STATE."""
    print_number("steps", chain.stay(Names(chain).one(state)), as_json)


@chain.command()
@takes_chain
@top_option
@json_option
def return_times(chain: "Chain", k: int | None, as_json: bool) -> None:
    """The expected steps from each state back to itself."""
    print_values("steps", chain.return_times(), k, as_json)


@chain.command()
@takes_chain
@start_option
@click.option("--until", multiple=True, metavar="STATE", help="Stop counting on arriving here.")
@top_option
@json_option
def visits(chain: "Chain", start: Texts, until: Texts, k: int | None, as_json: bool) -> None:
    """The expected visits to each state."""
    names = Names(chain)
    print_values(
        "visits", chain.visits(names.amounts(start), names.many(until) or None), k, as_json
    )


@chain.command()
@takes_chain
@start_option
@target_option
@click.option("-k", default=3, show_default=True, help="How many paths.")
@json_option
def paths(chain: "Chain", start: Texts, target: Texts, k: int, as_json: bool) -> None:
    """The likeliest paths that repeat no state."""
    names = Names(chain)
    found = chain.paths(names.amounts(start), names.many(target), k)
    print_records([{"probability": chance, "path": path} for path, chance in found], as_json)
    if not found:
        notice("No path leads there.")


@chain.command()
@takes_chain
@start_option
@target_option
@click.option("--state", multiple=True, metavar="STATE", help="Try only these. Default: all.")
@top_option
@json_option
def removal_effects(
    chain: "Chain", start: Texts, target: Texts, state: Texts, k: int | None, as_json: bool
) -> None:
    """How far the chance of the target falls without each state."""
    names = Names(chain)
    effects = chain.removal_effects(
        names.amounts(start), names.many(target), names.many(state) or None
    )
    print_values("effect", effects, k or len(effects), as_json)


@chain.command()
@takes_chain
@click.option("--base", default=math.e, help="2 gives bits. Default: e, for nats.")
@json_option
def entropy_rate(chain: "Chain", base: float, as_json: bool) -> None:
    """The uncertainty of a step in the long run."""
    print_number("entropy_rate", chain.entropy_rate(base), as_json)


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
@_chain_output
def power(chain: "Chain", steps: int, output: str) -> None:
    """Write the chain that takes several steps at a time."""
    chain.power(steps).save(output)


@chain.command()
@takes_chain
@click.option("--weight", multiple=True, required=True, metavar="STATE=AMOUNT", help="Repeat it.")
@_chain_output
def metropolis(chain: "Chain", weight: Texts, output: str) -> None:
    """Write the MCMC chain for some weights; FILE proposes."""
    chain.metropolis(Names(chain).amounts(weight) or {}, chain).save(output)


@chain.command()
@takes_chain
@_chain_output
@click.option("--tables", is_flag=True, help="Begin Cypher with the tables that ladybug needs.")
def export(chain: "Chain", output: str, tables: bool) -> None:
    """Write the chain as JSON, CSV, TSV, DOT or Cypher."""
    chain.save(output, tables=tables)


@chain.command()
@takes_chain
@_picture_output
def draw(chain: "Chain", output: str) -> None:
    """Draw the state diagram."""
    chain.draw().save(output)


@chain.command()
@takes_chain
@_picture_output
@start_option
@click.option("--steps", default=20, show_default=True)
def plot(chain: "Chain", output: str, start: Texts, steps: int) -> None:
    """Plot the distribution over time."""
    chain.plot(Names(chain).amounts(start), steps).save(output)
