"""Chains too large for fractions, whose answers are known in closed form."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from ngram import NgramError
from ngram.chain import Chain
from ngram.chain.solve import ordering
from tests.chain.exact import assert_close


def chain_of(sources, targets, weights):
    """Return the chain with these weights both ways along each edge, and its stationary shares."""
    size = max(sources.max(), targets.max()) + 1
    one_way = sparse.csr_array((weights, (sources, targets)), (size, size))
    both = one_way + one_way.T
    totals = both.sum(axis=1)
    return Chain(both / totals[:, None]), totals / totals.sum()


def grid_edges(side):
    cells = np.arange(side * side).reshape(side, side)
    return np.append(cells[:-1], cells[:, :-1]), np.append(cells[1:], cells[:, 1:])


def tangle_edges(size, rng):
    states = np.arange(size)
    return np.tile(states, 3), np.append((states + 1) % size, rng.integers(size, size=2 * size))


def ladder(ups, downs):
    steps = sparse.diags_array([ups, downs], offsets=[1, -1], format="csr")
    return Chain(steps + sparse.diags_array(1 - steps.sum(axis=1)))


def sloping(sources, targets, heights):
    """Return a chain whose shares are in proportion to 2 ** heights, and those shares."""
    rows, columns = np.append(sources, targets), np.append(targets, sources)
    chances = np.ldexp(
        0.5 / np.bincount(rows).max(), np.minimum(heights[columns] - heights[rows], 0)
    )
    steps = sparse.csr_array((chances, (rows, columns)))
    weights = np.ldexp(1.0, heights - heights.max())
    return Chain(steps + sparse.diags_array(1 - steps.sum(axis=1))), weights / weights.sum()


@pytest.fixture
def no_elimination(monkeypatch):
    monkeypatch.setattr(ordering, "MAX_FRONT", -1)


@pytest.mark.parametrize("shape", ["line", "grid", "tangle", "tree", "wheel", "dense"])
def test_weights_over_thirty_orders(shape):
    rng, states = np.random.default_rng(1), np.arange(1, 2000)
    sources, targets = {
        "line": (states - 1, states),
        "grid": grid_edges(45),
        "tangle": tangle_edges(2000, rng),
        "tree": (rng.integers(states), states),
        "wheel": (np.append(states - 1, states % 3), np.append(states, states)),
        "dense": np.triu_indices(400),
    }[shape]
    chain, shares = chain_of(sources, targets, 10 ** rng.uniform(-30, 0, len(sources)))
    assert_close(chain.stationary(), shares, 1e-11)
    # Kac: a step and then the way back take 1 / share, and each state gets its share of that.
    back = chain.passage(chain.distribution(7), 7)
    assert_close(1 + back, 1 / shares[7], 1e-11)
    assert_close(chain.visits(chain.distribution(7), until=7), shares / shares[7], 1e-11)


@pytest.mark.parametrize("shape", ["line", "grid"])
def test_two_peaks_with_a_valley_too_deep_for_floats(shape):
    states = np.random.default_rng(0).permutation(1600)
    if shape == "line":
        edges, heights = (np.arange(1599), np.arange(1, 1600)), 2 * abs(np.arange(1600) - 799)
    else:
        edges, heights = grid_edges(40), 100 * abs(2 * (np.arange(1600) % 40) - 39)
    chain, shares = sloping(states[edges[0]], states[edges[1]], heights[np.argsort(states)])
    assert shares.min() == 0
    assert_close(chain.stationary(), shares, 1e-11)


def test_a_dense_chain_whose_entries_span_the_floats():
    heights = np.random.default_rng(0).integers(0, 990, 200)
    chain, shares = sloping(*np.triu_indices(200, 1), heights)
    assert_close(chain.stationary(), shares, 1e-11)


def test_a_passage_time_of_1e30_and_chances_of_1e_minus_286():
    times, climb = [Fraction(0)], Fraction(0)
    for _ in range(63):
        climb = 4 + 3 * climb
        times.append(times[-1] + climb)
    assert times[-1] > 1e30
    assert_close(ladder([0.25] * 63, [0.75] * 63).passages(63), [times[-1] - t for t in times])
    ruin = ladder([0] + [0.25] * 599, [0.75] * 600)
    assert_close(ruin.hits(600), [Fraction(3**i - 1, 3**600 - 1) for i in range(601)])


def test_a_long_line_and_a_wide_grid():
    rng = np.random.default_rng(2)
    for sources, targets in (np.arange(99_999), np.arange(1, 100_000)), grid_edges(150):
        chain, shares = chain_of(sources, targets, rng.random(len(sources)))
        assert_close(chain.stationary(), shares, 1e-11)


def test_iteration_agrees_with_elimination(monkeypatch):
    rng = np.random.default_rng(3)
    sources, targets = tangle_edges(1500, rng)
    edges = list(zip(sources, targets, 10 ** rng.uniform(-3, 0, len(sources)), strict=True))
    edges += [(5, "won", 1), (900, "lost", 1), ("won", "won", 1), ("lost", "lost", 1)]

    def answers():
        closed, leaky = (
            Chain.from_edges(edges[:-4], counts=True),
            Chain.from_edges(edges, counts=True),
        )
        asked = leaky.removal_effects(0, "won", [1, 2, 900])
        return (
            closed.stationary(),
            leaky.hits("won"),
            leaky.passages(["won", "lost"]),
            leaky.limit(0),
            asked,
        )

    eliminated = answers()
    monkeypatch.setattr(ordering, "MAX_FRONT", -1)
    for iterated, expected in zip(answers(), eliminated, strict=True):
        assert_close(iterated, np.asarray(expected))


def two_clusters(size, coupling):
    rng = np.random.default_rng(4)
    sources, targets = tangle_edges(size, rng)
    weights = np.r_[rng.random(3 * size), 5 * rng.random(3 * size), coupling]
    return chain_of(
        np.r_[sources, sources + size, 0], np.r_[targets, targets + size, size], weights
    )


@pytest.mark.parametrize("coupling", [1e-9, 1e-12, 1e-17])
def test_iteration_refuses_what_it_cannot_prove(no_elimination, coupling):
    with pytest.raises(NgramError, match="can be trusted"):
        two_clusters(1000, coupling)[0].stationary()


def test_iteration_crosses_a_single_bridge(no_elimination):
    chain, shares = two_clusters(1000, 0.1)
    assert_close(chain.stationary(), shares)


def test_iteration_solves_a_cube(no_elimination):
    cells = np.arange(30**3).reshape(30, 30, 30)
    sources, targets = (
        np.concatenate([np.delete(cells, face, axis).ravel() for axis in range(3)])
        for face in (-1, 0)
    )
    chain, shares = chain_of(sources, targets, np.random.default_rng(5).random(len(sources)))
    assert_close(chain.stationary(), shares)


def test_elimination_takes_over_when_iteration_fails():
    chain, shares = two_clusters(2500, 1e-12)
    assert_close(chain.stationary(), shares)


def test_smoothing_stays_sparse_in_every_analysis():
    size, epsilon = 60_000, 1e-5  # 29 GB if dense
    chain = Chain.fit([np.arange(size + 1) % size], epsilon)
    floor = epsilon / (1 + epsilon * size)
    ahead = 1 - size * floor
    assert chain.transition(0, 5) == pytest.approx(floor)
    assert_close(chain.stationary(), [1 / size] * size)
    assert_close(chain.limit(0), [1 / size] * size)
    assert_close(1 + chain.passage(chain.distribution(0), 0), size)
    assert chain.hit(1, 0) == 1 and chain.period() == 1 and len(chain.classes) == 1
    assert_close(chain.avoid(0, 9, 1), 1 - floor)
    assert_close(chain.stay(0), 1 / (1 - floor))
    cubed = chain.power(3)
    assert_close(cubed.transition(0, 3), ahead**3 + (1 - ahead**3) / size)
    assert_close(cubed.distribution(0), np.asarray(chain.distribution(0, 3)))
    assert_close(cubed.stationary(), [1 / size] * size)
    assert [path for path, _ in chain.paths(0, 2, k=2)] == [[0, 1, 2], [0, 2]]
    top = ahead + floor
    assert_close(chain.entropy_rate(), -top * np.log(top) - (1 - top) * np.log(floor))
    walk = np.array(chain.simulate(20_000, 0, seed=1))
    assert np.mean(np.diff(walk) == 1) == pytest.approx(top, abs=0.02)
    with pytest.raises(NgramError, match="3,600,000,000 probabilities"):
        _ = chain.matrix


def test_requests_past_the_limits_are_refused():
    chain = ladder([0.5] * 49_999, [0.5] * 49_999)
    with pytest.raises(NgramError, match="`limit`"):
        chain.distribution(0, 10**9)
    with pytest.raises(NgramError, match="up to 20 with states"):
        chain.removal_effects(0, 49_999)
    assert dict(chain.removal_effects(9, 49_999, [5, 20])) == pytest.approx(
        {5: 49_990 / 49_994, 20: 1}
    )
