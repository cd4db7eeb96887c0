"""`Chain` beside QuantEcon and deeptime: the time, error and memory of each.

Each measurement has a process of its own, which loads only the library that it measures. It first
solves a small case, so that nothing is being compiled.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse

from .shared import ROOT, Bench, heading, part, row

PATIENCE = 60  # seconds for one process
RNG = np.random.default_rng(0)

Problem = tuple[Any, Any]  # what is given, and the right answer
Solvers = dict[str, Callable[[Any], Any]]


def reversible(sources: Any, targets: Any, weights: Any = None) -> Problem:
    """With the same weight both ways, a state's share is its part of the total weight."""
    size = max(sources.max(), targets.max()) + 1
    weights = RNG.uniform(0.1, 1, len(sources)) if weights is None else weights
    one_way = sparse.csr_array((weights, (sources, targets)), (size, size))
    both = one_way + one_way.T
    totals = both.sum(axis=1)
    return sparse.csr_array(both / totals[:, None]), totals / totals.sum()


def line(size: int) -> Problem:
    return reversible(np.arange(size - 1), np.arange(1, size))


def grid(size: int) -> Problem:
    cells = np.arange(size).reshape(round(size**0.5), -1)
    return reversible(np.append(cells[:-1], cells[:, :-1]), np.append(cells[1:], cells[:, 1:]))


def dense(size: int) -> Problem:
    matrix, shares = reversible(*np.triu_indices(size))
    return matrix.toarray(), shares


def random_graph(size: int) -> Problem:
    """Five steps from each state. Along random cycles, as much flows in as flows out."""
    cycles = [RNG.permutation(size) for _ in range(5)]
    edges = np.concatenate(cycles), np.concatenate([np.roll(cycle, 1) for cycle in cycles])
    flows = sparse.csr_array((np.repeat(RNG.dirichlet(np.ones(5) * 5), size), edges))
    moving = RNG.uniform(0.1, 1, size)
    matrix = sparse.diags_array(moving) @ flows + sparse.diags_array(1 - moving)
    return sparse.csr_array(matrix), 1 / moving / np.sum(1 / moving)


def weak_link(size: int) -> Problem:
    weights = RNG.uniform(0.1, 1, size - 1)
    weights[size // 3] = 1e-17
    matrix, shares = reversible(np.arange(size - 1), np.arange(1, size), weights)
    return matrix.toarray(), shares


def ladder(ups: Any, downs: Any) -> Any:
    steps = np.diag(ups, 1) + np.diag(downs, -1)
    return steps + np.diag(1 - steps.sum(axis=1))


def valley(size: int) -> Problem:
    """Two peaks; at 2,000 states the way between them is 600 orders of magnitude down."""
    heights = 2 * np.abs(np.arange(size) - size // 2)
    climbs, weights = np.diff(heights), np.ldexp(1.0, heights - heights.max())
    matrix = ladder(np.ldexp(0.4, np.minimum(climbs, 0)), np.ldexp(0.4, np.minimum(-climbs, 0)))
    return matrix, weights / weights.sum()


def uphill(size: int) -> Problem:
    steps = size - 1
    climbs = [2 * (3 ** (rung + 1) - 1) for rung in range(steps)]
    return ladder([0.25] * steps, [0.75] * steps), float(sum(climbs))


def events(states: int, size: int) -> Problem:
    walk = RNG.integers(min(states, size // 10), size=size)
    after = walk[1:][walk[:-1] == walk[0]]
    return walk, np.mean(after == walk[1])


def our_stationary(matrix: Any) -> Any:
    from ngram.chain import Chain

    return Chain(matrix).stationary()


def quantecon_stationary(matrix: Any) -> Any:
    from quantecon import MarkovChain

    return MarkovChain(matrix).stationary_distributions[0]


def deeptime_stationary(matrix: Any) -> Any:
    from deeptime.markov.tools.analysis import stationary_distribution

    return stationary_distribution(
        matrix if isinstance(matrix, np.ndarray) else sparse.csr_matrix(matrix)
    )


def our_passage(matrix: Any) -> Any:
    from ngram.chain import Chain

    return Chain(matrix).passage(0, len(matrix) - 1)


def deeptime_passage(matrix: Any) -> Any:
    from deeptime.markov.tools.analysis import mfpt

    return mfpt(matrix, len(matrix) - 1)[0]


def our_fit(walk: Any) -> Any:
    from ngram.chain import Chain

    return Chain.fit([walk]).transition(walk[0], walk[1])


def quantecon_fit(walk: Any) -> Any:
    from quantecon.markov import estimate_mc

    chain = estimate_mc(walk)
    return chain.P[tuple(np.searchsorted(chain.state_values, walk[:2]))]


def deeptime_fit(walk: Any) -> Any:
    from deeptime.markov.tools.estimation import count_matrix

    counts = count_matrix([walk], 1, sparse_return=True).tocsr()
    return counts[walk[0], walk[1]] / counts[[walk[0]]].sum()


STATIONARY: Solvers = {
    "ngram": our_stationary,
    "QuantEcon": quantecon_stationary,
    "deeptime": deeptime_stationary,
}
PASSAGE: Solvers = {"ngram": our_passage, "deeptime": deeptime_passage}
FIT: Solvers = {"ngram": our_fit, "QuantEcon": quantecon_fit, "deeptime": deeptime_fit}

# The maker of each problem, its size, a size to warm up with, and who solves it.
CASES: dict[str, tuple[Callable[[int], Problem], int, int, Solvers]] = {
    "dense": (dense, 2_000, 100, STATIONARY),
    "weak-link": (weak_link, 2_000, 100, STATIONARY),
    "valley": (valley, 2_000, 100, STATIONARY),
    "passage": (uphill, 64, 8, PASSAGE),
    "random-5k": (random_graph, 5_000, 100, STATIONARY),
    "random": (random_graph, 10**6, 100, STATIONARY),
    "line": (line, 10**6, 100, STATIONARY),
    "grid": (grid, 10**6, 100, STATIONARY),
    "fit": (partial(events, 1_000), 10**7, 1_000, FIT),
    "fit-wide": (partial(events, 10**6), 10**7, 1_000, FIT),
}


def measure(case: str, library: str, quick: bool = False) -> dict[str, float]:
    make, size, small, solvers = CASES[case]
    solvers[library](make(small)[0])
    if library == "ngram":
        our_stationary(random_graph(5_000)[0])  # only a large random graph starts the iteration
    given, right = make(small if quick else size)
    started = time.perf_counter()
    answer = solvers[library](given)
    seconds = time.perf_counter() - started
    shown = np.asarray(right) > 1e-300
    error = np.abs(np.asarray(answer)[shown] / np.asarray(right)[shown] - 1).max()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"seconds": seconds, "error": float(error), "peak": peak}


def in_own_process(case: str, library: str) -> dict[str, float] | str:
    command = [sys.executable, "-W", "ignore", "-m", __name__, case, library]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, cwd=ROOT)
    except subprocess.TimeoutExpired:
        return f"stopped after {PATIENCE} s"
    if done.returncode:
        last = (done.stderr.strip().splitlines() or ["killed"])[-1]
        return f"failed: {last.split(':')[0].rsplit('.')[-1]}"
    return dict(json.loads(done.stdout))


@part
def solvers(bench: Bench) -> None:
    """Solve and fit chains, beside QuantEcon and deeptime where they are installed."""
    heading("Case", "Library", "Seconds", "Times ngram's", "Worst relative error", "Peak GB")
    measured = bench.size(in_own_process, partial(measure, quick=True))
    for case, (*_, libraries) in CASES.items():
        results = {name: measured(case, name) for name in libraries if find_spec(name.lower())}
        ours = results["ngram"]
        for library, result in results.items():
            if isinstance(result, str):
                row(case, library, result, "", "", "")
                continue
            seconds, error, peak = result["seconds"], result["error"], result["peak"]
            ratio = "" if isinstance(ours, str) else f"{seconds / ours['seconds']:.2f}"
            row(case, library, f"{seconds:.3g}", ratio, f"{error:.0e}", f"{peak:.2f}")


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
