"""Time every public call and command of a chain, and the readers.

    python scripts/benchmark_chain_calls.py [calls] [readers] [commands]

Times are CPU seconds. `benchmark_chains.py` compares the solvers with other libraries.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import NGRAM

from ngram import NgramError, example
from ngram.chain import Chain, attribute, read_sequences

RNG = np.random.default_rng(0)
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
    started = time.process_time()
    call(*arguments)
    return time.process_time() - started


def random_walk(states: int, length: int) -> Any:
    """A walk with up to ten steps out of each state, which ends where it began."""
    jumps = RNG.integers(1, states, 5)
    walk = np.cumsum(RNG.choice([*jumps, *-jumps], length)) % states
    walk = np.unique(walk, return_inverse=True)[1]
    walk[-1] = walk[0]
    return walk


def calls(folder: Path) -> None:
    walks = RNG.integers(5, size=1000), random_walk(100_000, 2 * ROWS)
    Chain.fit([random_walk(5000, 100_000)]).stationary()  # loads the kernels of large chains
    print("| Call | 5 states, ms | 100,000 states, ms |\n|---|---|---|")
    for walk, name in zip(walks, "ab", strict=True):
        (folder / name).mkdir()
        Chain.fit([walk])
    for name, call in CALLS.items():
        cells = []
        for walk, place, repeats in zip(walks, "ab", (3, 1), strict=True):
            try:  # on a fresh chain each time, so that nothing is remembered
                runs = [
                    seconds(call, Chain.fit([walk]), walk, folder / place) for _ in range(repeats)
                ]
                cells.append(f"{1000 * min(runs):,.{2 if min(runs) < 0.01 else 0}f}")
            except NgramError:
                cells.append("refused")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def readers(folder: Path) -> None:
    def names(prefix: str, count: int, size: int = ROWS) -> Any:
        return np.char.add(prefix, RNG.integers(count, size=size).astype(str))

    times = pd.Timestamp("2026-01-01") + pd.to_timedelta(RNG.integers(3e7, size=ROWS), "s")
    events = pd.DataFrame({"user": names("u", 100_000), "time": times, "page": names("p", 20)})
    events.to_csv(folder / "iso.csv", index=False)
    events.to_csv(folder / "us.csv", index=False, date_format="%m/%d/%Y %I:%M:%S %p")
    events.to_parquet(folder / "events.parquet")
    edges = {"from": names("s", 100_000), "to": names("s", 100_000)}
    pd.DataFrame(edges | {"count": RNG.integers(1, 99, ROWS)}).to_csv(
        folder / "edges.csv", index=False
    )
    paths = {" > ".join(names("c", 20, size)) for size in RNG.integers(1, 10, 15_000)}
    table = pd.DataFrame({"path": sorted(paths)[:: len(paths) // 10_000][:10_000]})
    table.assign(conversions=RNG.integers(3, size=10_000), nulls=9).to_csv(folder / "paths.csv")

    print("| Reading | Seconds |\n|---|---|")
    for name, *call in (
        ("A million events, CSV with ISO times", read_sequences, folder / "iso.csv"),
        ("The same with times like 03/14/2026 03:09:00 PM", read_sequences, folder / "us.csv"),
        ("The same from Parquet", read_sequences, folder / "events.parquet"),
        ("The same from a pandas DataFrame", read_sequences, events),
        ("A million edges among 100,000 states, CSV", Chain.read, folder / "edges.csv"),
        ("`attribute`, 10,000 paths over 20 channels", attribute, folder / "paths.csv"),
        ("The same at order 3", attribute, folder / "paths.csv", 3),
    ):
        print(f"| {name} | {min(seconds(*call) for _ in range(2)):.2f} |", flush=True)


def commands(folder: Path) -> None:
    def process(line: str, **variables: str) -> float:
        def spent() -> float:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        before = spent()
        arguments = [str(example(word[1:])) if word[0] == "@" else word for word in line.split()]
        subprocess.run(
            [*NGRAM, "chain", *arguments],
            cwd=folder,
            env=os.environ | variables,
            capture_output=True,
            check=True,
        )
        return spent() - before

    print("| `ngram chain` | First run, seconds | Compiled, seconds |\n|---|---|---|")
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
            cold = process(line, NUMBA_CACHE_DIR=empty, NGRAM_INTERPRET="1")
        warm = min(process(line) for _ in range(2))
        print(f"| `{line.replace('@', '')}` | {cold:.1f} | {warm:.1f} |", flush=True)


def main() -> None:
    parts = {"calls": calls, "readers": readers, "commands": commands}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))
        print()


if __name__ == "__main__":
    main()
