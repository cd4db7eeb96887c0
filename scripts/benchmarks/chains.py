"""The CPU time of a chain's calls, readers and commands, and the coverage of its intervals."""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ngram import NgramError, example
from ngram.chain import Chain, attribute, read_sequences

from .shared import NGRAM, Bench, heading, part, peer_module, row, timings

ROWS = 1_000_000

# Each is given the chain, the walk that it was fitted to, and a folder.
CALLS: dict[str, Callable[[Chain, Any, Path], object]] = {
    "fit": lambda c, walk, _: Chain.fit([walk]),
    "fit, order 2": lambda c, walk, _: Chain.fit([walk], order=2),
    "orders": lambda c, walk, _: Chain.orders([walk]),
    "homogeneity": lambda c, walk, _: Chain.homogeneity(dict(enumerate(walk.reshape(2, 1, -1)))),
    "save .json": lambda c, _, folder: c.save(folder / "chain.json"),
    "read .json": lambda c, _, folder: Chain.read(folder / "chain.json"),
    "save .csv": lambda c, _, folder: c.save(folder / "chain.csv"),
    "read .csv": lambda c, _, folder: Chain.read(folder / "chain.csv"),
    "save .dot": lambda c, _, folder: c.save(folder / "chain.dot"),
    "save .cypher": lambda c, _, folder: c.save(folder / "chain.cypher"),
    "to_frame": lambda c, *_: c.to_frame(),
    "power(2)": lambda c, *_: c.power(2),
    "metropolis": lambda c, *_: Chain.metropolis(np.arange(len(c.states)) + 1, c),
    "classes": lambda c, *_: c.classes,
    "period": lambda c, *_: c.period(),
    "transition": lambda c, *_: c.transition(0, 1),
    "stay": lambda c, *_: c.stay(0),
    "logprob of the walk": lambda c, walk, _: c.logprob(walk),
    "simulate(1000)": lambda c, *_: c.simulate(1000, 0),
    "paths": lambda c, *_: c.paths(0, 1),
    "distribution, 20 steps": lambda c, *_: c.distribution(0, 20),
    "stationary": lambda c, *_: c.stationary(),
    "limit": lambda c, *_: c.limit(0),
    "entropy_rate": lambda c, *_: c.entropy_rate(),
    "hit": lambda c, *_: c.hit(0, 1),
    "hit within 20": lambda c, *_: c.hit(0, 1, 20),
    "avoid, 20 steps": lambda c, *_: c.avoid(0, 1, 20),
    "arrivals, 20 steps": lambda c, *_: c.arrivals(0, 1, 20),
    "passage": lambda c, *_: c.passage(0, 1),
    "visits": lambda c, *_: c.visits(0, 1),
    "removal_effects of one": lambda c, *_: c.removal_effects(0, 1, 2),
    "reward, 20 steps": lambda c, *_: c.reward({1: 1}, 0, 20),
    "reward, discounted": lambda c, *_: c.reward({1: 1}, 0, discount=0.99),
    "interval": lambda c, *_: c.interval(0, 1),
    "intervals": lambda c, *_: c.intervals(),
    "uncertainty of transition": lambda c, *_: c.uncertainty(lambda d: d.transition(0, 1)),
    "draw": lambda c, _, folder: c.draw().save(folder / "chain.png"),
    "heatmap": lambda c, _, folder: c.heatmap().save(folder / "chain.png"),
    "plot": lambda c, _, folder: c.plot(0).save(folder / "chain.png"),
}


def seconds(call: Callable[..., object], *arguments: object) -> float:
    return timings([partial(call, *arguments)], time.process_time)[0]


def random_walk(rng: np.random.Generator, states: int, length: int) -> Any:
    """A walk with up to ten steps out of each state, which ends where it began."""
    jumps = rng.integers(1, states, 5)
    walk = np.cumsum(rng.choice([*jumps, *-jumps], length)) % states
    walk = np.unique(walk, return_inverse=True)[1]
    walk[-1] = walk[0]
    return walk


@part
def chain_calls(bench: Bench) -> None:
    """Make every public call on a small chain and on a large one."""
    rng, folder = np.random.default_rng(0), bench.scratch
    walks = rng.integers(5, size=1000), random_walk(rng, *bench.size((100_000, 2 * ROWS), (9, 500)))
    Chain.fit([random_walk(rng, 5000, 100_000)]).stationary()  # loads the kernels of large chains
    heading("Call", "5 states, ms", "100,000 states, ms")
    for walk, name in zip(walks, "ab", strict=True):
        (folder / name).mkdir()
        Chain.fit([walk])
    for name, call in CALLS.items():
        cells = []
        for walk, place, repeats in zip(walks, "ab", (bench.size(3), 1), strict=True):
            try:  # on a fresh chain each time, so that nothing is remembered
                runs = [
                    seconds(call, Chain.fit([walk]), walk, folder / place) for _ in range(repeats)
                ]
                cells.append(f"{1000 * min(runs):,.{2 if min(runs) < 0.01 else 0}f}")
            except NgramError:
                if place == "a":  # only the large chain may be refused
                    raise
                cells.append("refused")
        row(name, *cells)


@part
def chain_readers(bench: Bench) -> None:
    """Read a million events or edges, and attribute 10,000 paths."""
    pd, rng, folder = peer_module("pandas"), np.random.default_rng(0), bench.scratch
    rows, journeys = bench.size((ROWS, 10_000), (1_000, 100))

    def names(prefix: str, count: int, size: int = rows) -> Any:
        return np.char.add(prefix, rng.integers(count, size=size).astype(str))

    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(3e7, size=rows), "s")
    events = pd.DataFrame({"user": names("u", rows // 10), "time": times, "page": names("p", 20)})
    events.to_csv(folder / "iso.csv", index=False)
    events.to_csv(folder / "us.csv", index=False, date_format="%m/%d/%Y %I:%M:%S %p")
    events.to_parquet(folder / "events.parquet")
    edges = {"from": names("s", rows // 10), "to": names("s", rows // 10)}
    pd.DataFrame(edges | {"count": rng.integers(1, 99, rows)}).to_csv(
        folder / "edges.csv", index=False
    )
    paths = {" > ".join(names("c", 20, size)) for size in rng.integers(1, 10, journeys * 3 // 2)}
    table = pd.DataFrame({"path": sorted(paths)[:: len(paths) // journeys][:journeys]})
    table.assign(conversions=rng.integers(3, size=journeys), nulls=9).to_csv(folder / "paths.csv")

    heading("Reading", "Seconds")
    for name, *call in (
        ("A million events, CSV with ISO times", read_sequences, folder / "iso.csv"),
        ("The same with times like 03/14/2026 03:09:00 PM", read_sequences, folder / "us.csv"),
        ("The same from Parquet", read_sequences, folder / "events.parquet"),
        ("The same from a pandas DataFrame", read_sequences, events),
        ("A million edges among 100,000 states, CSV", Chain.read, folder / "edges.csv"),
        ("`attribute`, 10,000 paths over 20 channels", attribute, folder / "paths.csv"),
        ("The same at order 3", attribute, folder / "paths.csv", 3),
    ):
        row(name, f"{min(seconds(*call) for _ in range(bench.size(2))):.2f}")


@part
def chain_commands(bench: Bench) -> None:
    """Run `ngram chain` with nothing compiled, and compiled."""

    def process(line: str, **variables: str) -> float:
        def spent() -> float:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        before = spent()
        arguments = [str(example(word[1:])) if word[0] == "@" else word for word in line.split()]
        subprocess.run(
            [*NGRAM, "chain", *arguments],
            cwd=bench.scratch,
            env=os.environ | variables,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return spent() - before

    heading("`ngram chain`", "First run, seconds", "Compiled, seconds")
    for line in (
        "describe @market.csv",
        "fit @clicks.csv --gap 30m --end exit -o shop.json",
        "hit shop.json --target purchase",
        "hit shop.json --target purchase --interval",
        "orders @rain.csv",
        "homogeneity @rain.csv --by season",
        "attribute @journeys.csv",
        "draw shop.json -o shop.png",
    ):
        with tempfile.TemporaryDirectory() as empty:
            cold = 0 if bench.quick else process(line, NUMBA_CACHE_DIR=empty, NGRAM_INTERPRET="1")
        warm = min(process(line) for _ in range(bench.size(2)))
        row(f"`{line.replace('@', '')}`", f"{cold:.1f}", f"{warm:.1f}")


# Intervals and tests. Each case simulates data from a known chain.

RNG = np.random.default_rng(0)
MARKET = Chain([[0.9, 0.075, 0.025], [0.15, 0.8, 0.05], [0.25, 0.25, 0.5]], initial=[1, 1, 1])
RARE = Chain([[0.99, 0.01], [0.5, 0.5]], initial=[9, 1])
# Seven grades, best first, and default.
RATINGS = Chain(
    [
        [0.91, 0.08, 0.01, 0, 0, 0, 0, 0],
        [0.01, 0.9, 0.08, 0.01, 0, 0, 0, 0],
        [0, 0.02, 0.91, 0.06, 0.009, 0, 0, 0.001],
        [0, 0.003, 0.06, 0.87, 0.05, 0.012, 0.002, 0.003],
        [0, 0, 0.01, 0.08, 0.8, 0.09, 0.01, 0.01],
        [0, 0, 0, 0.005, 0.065, 0.84, 0.04, 0.05],
        [0, 0, 0, 0.01, 0.03, 0.11, 0.65, 0.2],
        [0, 0, 0, 0, 0, 0, 0, 1],
    ],
    initial=[1, 2, 4, 4, 3, 3, 1, 0],
)
# Home, product, cart, purchase and exit.
SHOP = Chain(
    [
        [0, 0.6, 0, 0, 0.4],
        [0.1, 0.2, 0.15, 0, 0.55],
        [0, 0.2, 0, 0.3, 0.5],
        [0, 0, 0, 0, 1],
        [0, 0, 0, 0, 1],
    ],
    initial=[7, 3, 0, 0, 0],
)
WIDE = Chain(RNG.dirichlet(np.full(15, 0.5), 15), initial=np.ones(15))

# The true chain, how many sequences of what length, the end, and the question.
CASES = {
    "A stationary share, 100 steps": (MARKET, 1, 100, None, lambda c: c.limit(0, True)[1]),
    "The same, 2,000 steps": (MARKET, 1, 2000, None, lambda c: c.limit(0, True)[1]),
    "A passage time, 60 steps": (MARKET, 1, 60, None, lambda c: c.passage(0, 1)),
    "A step of 1%, 100 steps": (RARE, 10, 11, None, lambda c: c.transition(0, 1)),
    "The same, 500 steps": (RARE, 50, 11, None, lambda c: c.transition(0, 1)),
    "Default within 5 years, 60 firms": (RATINGS, 60, 6, None, lambda c: c.hit(3, 7, 5)),
    "The same, 500 firms": (RATINGS, 500, 6, None, lambda c: c.hit(3, 7, 5)),
    "A purchase, 50 visits": (SHOP, 50, 30, 4, lambda c: c.hit(None, 3, 30)),
    "Discounted pay, 15 states, 300 steps": (
        WIDE,
        1,
        300,
        None,
        lambda c: c.reward({0: 1}, 1, 50, 0.9),
    ),
}


def simulated(truth: Chain, count: int, length: int) -> list[list[object]]:
    return [truth.simulate(length, seed=RNG) for _ in range(count)]


def people(count: int, length: int) -> list[list[int]]:
    """Walks between two states, each person switching at a rate of their own."""
    switches = RNG.random((count, length)) < RNG.beta(2, 2, (count, 1))
    return (np.cumsum(switches, axis=1) % 2).tolist()


def order(truth: Chain, count: int, length: int) -> float:
    return Chain.orders(simulated(truth, count, length), 2, end=False)[2].p_value


def groups(*members: list[list[int]]) -> float:
    return Chain.homogeneity(dict(enumerate(members)), end=False).p_value


def alike(truth: Chain, count: int, *lengths: int) -> float:
    return groups(*(simulated(truth, count, length) for length in lengths))


NULLS = {
    "Order 1: 3 states, 300 steps": lambda: order(MARKET, 1, 300),
    "Order 1: 3 states, 40 steps": lambda: order(MARKET, 1, 40),
    "Order 1: 15 states, 300 steps": lambda: order(WIDE, 1, 300),
    "Order 1: 8 ratings, 200 firms of 6 years": lambda: order(RATINGS, 200, 6),
    "Two series alike: 3 states, 300 steps each": lambda: alike(MARKET, 1, 300, 300),
    "Two series alike: 15 states, 300 steps each": lambda: alike(WIDE, 1, 300, 300),
    "Two series alike: a step of 1%, 20 and 5,000 steps": lambda: alike(RARE, 1, 20, 5000),
    "Two groups alike: 8 ratings, 60 firms each": lambda: alike(RATINGS, 60, 6, 6),
    "People who differ: 15 of 60 steps a group": lambda: groups(people(15, 60), people(15, 60)),
    "The same: 6 of 400 steps, and 60 of 12": lambda: groups(people(6, 400), people(60, 12)),
}


@part
def intervals(bench: Bench) -> None:
    """How often a 90% interval covers the truth, and a test rejects a true hypothesis."""
    repeats, draws, nulls = bench.size((200, 200, 500), (1, 20, 1))
    heading("Question", "Covered", "Truth below", "Truth above")
    for name, (truth, count, length, end, question) in CASES.items():
        right, bounds = question(truth), []
        for _ in range(repeats):
            walks = simulated(truth, count, length)
            fitted = Chain.fit(walks, end=False if end is None else end, states=truth.states)
            bounds.append(fitted.uncertainty(question, 0.9, RNG, draws))
        lows, highs = np.array(bounds).T
        below, above = np.mean(right < lows), np.mean(right > highs)
        row(name, f"{1 - below - above:.0%}", f"{below:.0%}", f"{above:.0%}")

    heading("True hypothesis", "Rejected at 5%")
    for name, test in NULLS.items():
        row(name, f"{np.mean([test() < 0.05 for _ in range(nulls)]):.1%}")
