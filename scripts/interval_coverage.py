"""How often `Chain.uncertainty` covers the truth, and the tests reject a true hypothesis.

    python scripts/interval_coverage.py [--repeats 300] [--nulls 1000]

Each case simulates data from a known chain, fits it, and asks for a 90% interval.
"""

import argparse

import numpy as np

from ngram.chain import Chain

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=300)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--nulls", type=int, default=1000, help="samples for each test")
    options = parser.parse_args()
    print("| Question | Covered | Truth below | Truth above |\n|---|---|---|---|")
    for name, (truth, count, length, end, question) in CASES.items() if options.repeats else ():
        right, bounds = question(truth), []
        for _ in range(options.repeats):
            walks = simulated(truth, count, length)
            fitted = Chain.fit(walks, end=False if end is None else end, states=truth.states)
            bounds.append(fitted.uncertainty(question, 0.9, RNG, options.draws))
        lows, highs = np.array(bounds).T
        below, above = np.mean(right < lows), np.mean(right > highs)
        print(f"| {name} | {1 - below - above:.0%} | {below:.0%} | {above:.0%} |", flush=True)

    print("\n| True hypothesis | Rejected at 5% |\n|---|---|")
    for name, test in NULLS.items():
        rejected = np.mean([test() < 0.05 for _ in range(options.nulls)])
        print(f"| {name} | {rejected:.1%} |", flush=True)


if __name__ == "__main__":
    main()
