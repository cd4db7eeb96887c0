"""`ngram chain describe`: what there is to know about a chain, on one screen."""

import math
from typing import Any

from ngram.chain import Chain, StateValues
from ngram.cli.chain_answers import show
from ngram.cli.output import aligned
from ngram.errors import NgramError

_ROWS = 12
_MATRIX = 6  # the most states whose matrix fits beside their names


def summary(chain: Chain) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "states": len(chain.states),
        "order": chain.order,
        "classes": len(chain.classes),
        "period": chain.period(),
        "recurrent": len(chain.recurrent),
        "transient": len(chain.transient),
        "absorbing": chain.absorbing,
        "terminal": chain.terminal,
    }
    columns: dict[str, StateValues] = {}
    try:
        if len(chain.recurrent) > len(chain.absorbing) or not chain.transient:
            columns["stationary"] = chain.stationary()
            columns["return time"] = chain.return_times()
            facts["entropy rate"] = chain.entropy_rate()
        else:  # every walk comes to a stop, so what matters is where and when
            stops = chain.absorbing + chain.terminal
            columns["steps to stop"] = chain.passages(stops)
            for stop in stops if 1 < len(stops) <= 3 else ():
                columns[f"stops in {show(stop)}"] = chain.hits([stop])
    except NgramError as error:
        facts["note"] = str(error)
    if chain.initial is not None:
        columns["initial"] = chain.initial

    shown = list(chain.states[:_ROWS])
    if len(chain.states) > _ROWS and columns:
        shown = [state for state, _ in next(iter(columns.values())).top(_ROWS)]
    facts["rows"] = [
        {"state": state, **{name: column[state] for name, column in columns.items()}}
        | {"stay": chain.stay(state)}
        for state in shown
    ]
    return facts


def as_lines(chain: Chain, facts: dict[str, Any]) -> list[str]:
    size, classes = facts["states"], facts["classes"]
    heads = [
        ["States", f"{size:,}" + (f", of {chain.order} symbols each" if chain.order > 1 else "")],
        ["Classes", "1 (irreducible)" if classes == 1 else f"{classes:,}"],
        ["Recurrent", f"{facts['recurrent']:,} ({facts['transient']:,} transient)"],
    ]
    if period := facts["period"]:
        heads.append(["Period", "1 (aperiodic)" if period == 1 else f"{period:,}"])
    for kind in ("absorbing", "terminal"):
        if states := facts[kind]:
            more = f" and {len(states) - 5:,} more" if len(states) > 5 else ""
            heads.append([kind.capitalize(), show(states[:5]) + more])
    if "entropy rate" in facts:
        rate = facts["entropy rate"]
        heads.append(["Entropy rate", f"{show(rate)} nats, {show(rate / math.log(2))} bits a step"])

    blocks = [aligned(heads)]
    if size <= _MATRIX:
        rows = zip(chain.states, chain.matrix.toarray().tolist(), strict=True)
        header = ["from \\ to", *map(show, chain.states)]
        blocks.append(aligned([header, *([show(s), *map(show, row)] for s, row in rows)]))
    rows = facts["rows"]
    blocks.append(aligned([list(rows[0]), *([*map(show, row.values())] for row in rows)]))
    if size > _ROWS:
        blocks[-1].append(f"and {size - _ROWS:,} more")
    if "note" in facts:
        blocks.append([f"Note: {facts['note']}"])
    return [line for block in blocks for line in ["", *block]][1:]
