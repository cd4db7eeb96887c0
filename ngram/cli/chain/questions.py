"""The `ngram chain` commands that ask a chain for numbers. Each takes `--interval`."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise, product
from typing import TYPE_CHECKING, Any

import click
from click import argument, option

from ngram.cli.chain import options
from ngram.cli.chain.options import Decorator, start_option, states_option, together
from ngram.cli.output import aligned, json_option, notice, print_json, print_lines

if TYPE_CHECKING:
    from ngram.chain import Chain

Record = Mapping[Any, object]
Answer = tuple[Sequence[Record], Callable[["Chain"], Any]]
"""What to print, and a question that gives the number in each record that an interval is for."""

questions = click.Group()


def print_records(records: Sequence[Record], as_json: bool = False) -> None:
    from ngram.chain.results import show

    if as_json:
        print_json(records)
    elif records:
        rows = [records[0], *(record.values() for record in records)]
        print_lines(aligned([list(map(show, row)) for row in rows]))


def _question(
    name: str,
    help: str,
    *parameters: Decorator,
    answer: Callable[..., Answer] | str = "probability",
) -> None:
    """Add the command for a method of `Chain`. `answer` heads its numbers, or makes its records."""

    def run(
        chain: "Chain", as_json: bool, confidence: float | None, seed: int, draws: int, **given: Any
    ) -> None:
        if isinstance(answer, str):
            records, ask = _plain(chain, name, answer, not (as_json or confidence), given)
        else:
            records, ask = answer(chain, **given)
        if confidence is not None and records:
            lows, highs = chain.uncertainty(ask, confidence, seed, draws)
            rows = zip(records, lows.tolist(), highs.tolist(), strict=True)
            records = [{**record, "low": low, "high": high} for record, low, high in rows]
        print_records(records, as_json)

    shared = options.interval_options, options.draws_option, json_option
    command = together(options.takes_chain, *parameters, *shared)(run)
    questions.command(name.replace("_", "-"), help=help)(command)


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


def _steps(default: int) -> Decorator:
    return option("--steps", default=default, show_default=True)


_target = states_option("--target", required=True, help="Repeat it for a set.")
_route = together(start_option, _target)
_top = option("-k", type=click.IntRange(1), help="Show only the k largest.")
_ends = together(argument("source"), argument("target"))
_path = argument("path", nargs=-1, required=True)
_average = option("--average", is_flag=True, help="Give the long-run share of time.")
_within = option("--within", type=int, help="Allow only this many steps.")
_span = option("--steps", type=int, required=True)
_until = states_option("--until", help="Stop counting on arriving here.")
_tried = states_option("--state", "states", help="Try only these. Default: all.")
_number = option("-k", default=3, show_default=True, help="How many paths.")
_base = option("--base", default=math.e, help="2 gives bits. Default: e, for nats.")
_pay = together(
    states_option("--reward", "rewards", required=True, metavar="STATE=AMOUNT", help="Repeat it."),
    start_option,
    option("--steps", type=int, help="Count steps 0 to this one. Default: for ever."),
    option("--rate", type=options.chance, metavar="3.5%", help="The discount rate of a step."),
    option("--discount", default=1.0, help="Or what pay is worth a step later, such as 0.99."),
)

_question("transition", "The chance of one step from SOURCE to TARGET.", _ends)
_question("prob", "The probability of a path, and its natural log.", _path, answer=_prob)
_question("distribution", "Where a walk is after some steps.", start_option, _steps(1), _top)
_question("stationary", "The distribution that a step leaves unchanged.", _top)
_question("stationaries", "The stationary distribution of each closed class.", answer=_stationaries)
_question("limit", "Where a walk is in the long run.", start_option, _average, _top)
_question("hit", "The chance of reaching the target.", _route, _within)
_question("hits", "The chance of reaching the target, from each state.", _target, _top)
_question("arrivals", "The chance of arriving at each step.", _route, _steps(20), answer=_arrivals)
_question("avoid", "The chance of keeping out of the target for some steps.", _route, _span)
_question("passage", "The expected steps to the target.", _route, answer="steps")
_question("passages", "The expected steps to the target, from each state.", _target, _top)
_question("stay", "The expected consecutive steps in STATE.", argument("state"), answer="steps")
_question("return_times", "The expected steps from each state back to itself.", _top)
_question("visits", "The expected visits to each state.", start_option, _until, _top)
_question("reward", "The expected total or discounted payoff.", _pay, answer="reward")
_question("paths", "The likeliest paths that repeat no state.", _route, _number, answer=_paths)
_question("removal_effects", "What is lost of `hit` without each state.", _route, _tried, _top)
_question("entropy_rate", "The long-run uncertainty of a step.", _base, answer="entropy_rate")
_question("fundamental", "The expected visits between transient states.", answer="visits")
_question("absorption", "Where a walk from each transient state comes to rest.")
_question("passage_times", "The expected steps from each state to each.", answer="steps")
_question("trace", "Where a cohort is at each step.", start_option, _steps(20), answer="amount")
