"""The `ngram chain` commands that ask a chain for numbers. Each takes `--interval`."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import click

from ngram.cli.chain_answers import Answer, answers
from ngram.cli.chain_options import (
    Command,
    Names,
    start_option,
    takes_chain,
    target_option,
    top_option,
    unit,
)
from ngram.cli.output import notice

Texts = Sequence[str]

questions = click.Group()


def question(command: Command) -> click.Command:
    return questions.command()(takes_chain(command))


@question
@click.argument("source")
@click.argument("target")
@answers
def transition(answer: Answer, source: str, target: str) -> None:
    """The chance of one step from SOURCE to TARGET."""
    step = Names(answer.chain).many([source, target])
    answer.number("probability", lambda chain: chain.transition(*step))


@question
@click.argument("path", nargs=-1, required=True)
@answers
def prob(answer: Answer, path: Texts) -> None:
    """The probability of a path, and its natural log."""
    states = Names(answer.chain).many(path)
    record = {"probability": answer.chain.prob(states), "logprob": answer.chain.logprob(states)}
    answer.records([record], lambda chain: [chain.prob(states)])


@question
@start_option
@click.option("--steps", default=1, show_default=True)
@top_option
@answers
def distribution(answer: Answer, start: Texts, steps: int, k: int | None) -> None:
    """Where a walk is after some steps."""
    amounts = Names(answer.chain).amounts(start)
    answer.values(unit(amounts), lambda chain: chain.distribution(amounts, steps), k)


@question
@top_option
@answers
def stationary(answer: Answer, k: int | None) -> None:
    """The distribution that a step leaves unchanged."""
    answer.values("probability", lambda chain: chain.stationary(), k)


@question
@answers
def stationaries(answer: Answer) -> None:
    """The stationary distribution of each closed class."""
    records = [
        {"class": number, "state": state, "probability": value}
        for number, shares in enumerate(answer.chain.stationaries(), 1)
        for state, value in shares.items()
        if value
    ]
    states = [record["state"] for record in records]
    answer.records(
        records, lambda chain: [1 / t for t in map(chain.return_times().__getitem__, states)]
    )


@question
@start_option
@click.option("--average", is_flag=True, help="Give the long-run share of time.")
@top_option
@answers
def limit(answer: Answer, start: Texts, average: bool, k: int | None) -> None:
    """Where a walk is in the long run."""
    amounts = Names(answer.chain).amounts(start)
    answer.values(unit(amounts), lambda chain: chain.limit(amounts, average), k)


@question
@start_option
@target_option
@click.option("--within", type=int, help="Allow only this many steps.")
@answers
def hit(answer: Answer, start: Texts, target: Texts, within: int | None) -> None:
    """The chance of reaching the target."""
    amounts, targets = Names(answer.chain).route(start, target)
    answer.number("probability", lambda chain: chain.hit(amounts, targets, within))


@question
@target_option
@top_option
@answers
def hits(answer: Answer, target: Texts, k: int | None) -> None:
    """The chance of reaching the target, from each state."""
    targets = Names(answer.chain).many(target)
    answer.values("probability", lambda chain: chain.hits(targets), k)


@question
@start_option
@target_option
@click.option("--steps", default=20, show_default=True)
@answers
def arrivals(answer: Answer, start: Texts, target: Texts, steps: int) -> None:
    """The chance of first reaching the target at each step."""
    amounts, targets = Names(answer.chain).route(start, target)
    chances = answer.chain.arrivals(amounts, targets, steps).tolist()
    records = [
        {"step": step, "cumulative": min(total, 1.0), "probability": chance}
        for step, (chance, total) in enumerate(zip(chances, accumulate(chances), strict=True))
    ]
    answer.records(records, lambda chain: chain.arrivals(amounts, targets, steps))


@question
@start_option
@target_option
@click.option("--steps", type=int, required=True)
@answers
def avoid(answer: Answer, start: Texts, target: Texts, steps: int) -> None:
    """The chance of keeping out of the target for some steps."""
    amounts, targets = Names(answer.chain).route(start, target)
    answer.number("probability", lambda chain: chain.avoid(amounts, targets, steps))


@question
@start_option
@target_option
@answers
def passage(answer: Answer, start: Texts, target: Texts) -> None:
    """The expected steps to the target."""
    amounts, targets = Names(answer.chain).route(start, target)
    answer.number("steps", lambda chain: chain.passage(amounts, targets))


@question
@target_option
@top_option
@answers
def passages(answer: Answer, target: Texts, k: int | None) -> None:
    """The expected steps to the target, from each state."""
    targets = Names(answer.chain).many(target)
    answer.values("steps", lambda chain: chain.passages(targets), k)


@question
@click.argument("state")
@answers
def stay(answer: Answer, state: str) -> None:
    """The expected consecutive steps in STATE."""
    named = Names(answer.chain).one(state)
    answer.number("steps", lambda chain: chain.stay(named))


@question
@top_option
@answers
def return_times(answer: Answer, k: int | None) -> None:
    """The expected steps from each state back to itself."""
    answer.values("steps", lambda chain: chain.return_times(), k)


@question
@start_option
@click.option("--until", multiple=True, metavar="STATE", help="Stop counting on arriving here.")
@top_option
@answers
def visits(answer: Answer, start: Texts, until: Texts, k: int | None) -> None:
    """The expected visits to each state."""
    amounts, stops = Names(answer.chain).route(start, until)
    answer.values("visits", lambda chain: chain.visits(amounts, stops or None), k)


@question
@click.option(
    "--reward",
    multiple=True,
    required=True,
    metavar="STATE=AMOUNT",
    help="What a state pays at each visit; repeat it.",
)
@start_option
@click.option("--steps", type=int, help="Count steps 0 to this one. Default: for ever.")
@click.option("--discount", default=1.0, help="What pay is worth a step later, such as 0.99.")
@answers
def reward(answer: Answer, reward: Texts, start: Texts, steps: int | None, discount: float) -> None:
    """The expected total or discounted payoff."""
    names = Names(answer.chain)
    pay, amounts = names.numbers(reward), names.amounts(start)
    answer.number("reward", lambda chain: chain.reward(pay, amounts, steps, discount))


@question
@start_option
@target_option
@click.option("-k", default=3, show_default=True, help="How many paths.")
@answers
def paths(answer: Answer, start: Texts, target: Texts, k: int) -> None:
    """The likeliest paths that repeat no state."""
    found = answer.chain.paths(*Names(answer.chain).route(start, target), k)
    steps = [list(pairwise(path)) for path, _ in found]
    answer.records(
        [{"probability": chance, "path": path} for path, chance in found],
        lambda chain: [math.prod(chain.transition(*step) for step in path) for path in steps],
    )
    if not found:
        notice("No path leads there.")


@question
@start_option
@target_option
@click.option(
    "--state", "states", multiple=True, metavar="STATE", help="Try only these. Default: all."
)
@top_option
@answers
def removal_effects(
    answer: Answer, start: Texts, target: Texts, states: Texts, k: int | None
) -> None:
    """How far the chance of the target falls without each state."""
    names = Names(answer.chain)
    (amounts, targets), tried = names.route(start, target), names.many(states) or None
    most = k or len(answer.chain.states)
    answer.values("effect", lambda chain: chain.removal_effects(amounts, targets, tried), most)


@question
@click.option("--base", default=math.e, help="2 gives bits. Default: e, for nats.")
@answers
def entropy_rate(answer: Answer, base: float) -> None:
    """The uncertainty of a step in the long run."""
    answer.number("entropy_rate", lambda chain: chain.entropy_rate(base))
