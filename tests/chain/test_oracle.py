"""Every analysis against exact fractions, on seeded chains that are badly conditioned."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

from ngram import NgramError
from ngram.chain import Chain
from tests.chain import exact
from tests.chain.exact import assert_close


def smoothed(seed):
    """A fitted chain, whose sparse form has a relay, and its matrix by the plain formula."""
    rng = random.Random(seed)
    size, epsilon = rng.randint(2, 5), Fraction(1, rng.choice([10, 10**17]))
    walks = [[s, *rng.choices(range(size), k=rng.randint(0, 2))] for s in range(size)]
    end = rng.choice([None, size])
    chain = Chain.fit(walks, float(epsilon), end=False if end is None else end)
    size += end is not None
    counts = [[epsilon] * size for _ in range(size)]
    for walk in walks:
        for source, target in zip(walk, [*walk[1:], end], strict=True):
            if target is not None:
                counts[source][target] += 1
    if end is not None:
        counts[end] = [0] * end + [Fraction(1)]
    return chain, [[count / sum(row) for count in row] for row in counts]


@pytest.fixture(params=range(90))
def pair(request):
    seed = request.param
    if seed % 3 == 0:
        return smoothed(seed)
    matrix = exact.random_matrix(seed, connected=seed % 6 == 1, span=17 if seed % 4 else 40)
    return Chain(np.array(matrix, float)), matrix


def test_structure(pair):
    chain, matrix = pair
    closed = exact.closed_classes(matrix)
    assert chain.classes == exact.classes(matrix)
    assert chain.recurrent == sorted(state for members in closed for state in members)
    assert chain.absorbing == [members[0] for members in closed if len(members) == 1]
    links = (np.array(matrix) > 0).astype(float)
    for state in chain.states:
        returns = [n for n in range(1, 25) if np.linalg.matrix_power(links, n)[state, state]]
        assert chain.period(state) == math.gcd(*returns)


def test_long_run(pair):
    chain, matrix = pair
    shares = [exact.stationary(matrix, members) for members in exact.closed_classes(matrix)]
    assert_close(np.array(chain.stationaries()), shares)
    assert_close(
        chain.return_times(),
        [1 / s if s else math.inf for s in map(sum, zip(*shares, strict=True))],
    )
    assert_close(chain.limit(0, average=True), exact.average(matrix, 0))
    assert_close(chain.visits(0), exact.visits(matrix, 0))


def test_reaching(pair):
    chain, matrix = pair
    targets = sorted({len(matrix) - 1, len(matrix) * 2 // 3})
    chances = exact.hits(matrix, targets)
    assert_close(chain.hits(targets), chances)
    assert_close(chain.passages(targets), exact.passages(matrix, targets))
    assert_close(chain.stay(0), 1 / (1 - matrix[0][0]) if matrix[0][0] < 1 else math.inf)
    if chances[0]:
        left = [exact.hits(matrix, targets, without=state)[0] for state in chain.states]
        assert_close(chain.removal_effects(0, targets), [1 - rest / chances[0] for rest in left])
    else:
        with pytest.raises(NgramError, match="cannot be reached"):
            chain.removal_effects(0, targets)


def test_steps(pair):
    chain, matrix = pair
    start, last = [1] + [0] * (len(matrix) - 1), len(matrix) - 1
    assert_close(chain.matrix.toarray(), matrix)
    for steps in (0, 1, 7):
        assert_close(chain.distribution(0, steps), exact.step(matrix, start, steps))
        assert_close(chain.power(steps).distribution(0), exact.step(matrix, start, steps))
    assert_close((chain @ chain).distribution(0), exact.step(matrix, start, 2))
    outside = [[*row[:last], 0] for row in matrix]
    assert_close(chain.avoid(0, last, 4), sum(exact.step(outside, start, 4)))
    stopped = [*matrix[:last], [0] * last + [1]]
    assert_close(chain.hit(0, last, within=4), exact.step(stopped, start, 4)[last])


def test_likeliest_paths(pair):
    chain, matrix = pair
    targets = [len(matrix) - 1]
    every = {tuple(path): chance for path, chance in exact.simple_paths(matrix, [0], targets)}
    found = chain.paths(0, targets, k=12)
    assert_close([chance for _, chance in found], sorted(every.values(), reverse=True)[:12])
    assert_close([chance for _, chance in found], [every.pop(tuple(path)) for path, _ in found])


@pytest.mark.parametrize("seed", range(60))
def test_a_limit_exists_exactly_when_the_distribution_stops_moving(seed):
    rng = np.random.default_rng(seed)
    matrix = np.zeros((6, 6))
    for row in matrix:
        np.add.at(row, rng.integers(6, size=2 if rng.random() < 0.3 else 1).repeat(2)[[0, -1]], 0.5)
    late = np.linalg.matrix_power(matrix, 6000)[0]
    if np.allclose(late, late @ matrix):
        np.testing.assert_allclose(Chain(matrix).limit(0), late, atol=1e-12)
    else:
        with pytest.raises(NgramError, match="oscillating"):
            Chain(matrix).limit(0)


def test_rewards(pair):
    chain, matrix = pair
    states, discount = range(len(matrix)), Fraction(9, 10)
    pay = [3 + state for state in states]
    rows = [[1] + [0] * (len(matrix) - 1)]
    for _ in range(45):
        rows.append(exact.step(matrix, rows[-1]))
    paid = [sum(chance * amount for chance, amount in zip(row, pay, strict=True)) for row in rows]
    for steps in 0, 1, 45:  # the last is reached by squaring
        assert_close(chain.reward(pay, 0, steps), sum(paid[: steps + 1]))
        expected = sum(discount**step * paid[step] for step in range(steps + 1))
        assert_close(chain.reward(pay, 0, steps, 0.9), expected)
    faded = [[discount * chance for chance in row] for row in matrix]
    for steps in None, 10**6:
        assert_close(
            chain.reward(pay, 0, steps, 0.9), exact.totals(faded, states, pay.__getitem__)[0]
        )
    assert_close(chain.reward({0: -2}, 0), -2 * exact.visits(matrix, 0)[0])


def test_arrivals(pair):
    chain, matrix = pair
    start, last = [1] + [0] * (len(matrix) - 1), len(matrix) - 1
    stopped = [*matrix[:last], [0] * len(matrix)]
    assert_close(
        chain.arrivals(0, last, 6), [exact.step(stopped, start, n)[last] for n in range(7)]
    )
