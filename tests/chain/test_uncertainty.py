"""`python -m scripts.benchmarks intervals` has the longer simulations."""

import json
import math

import numpy as np
import pytest
from pytest import approx, raises
from scipy.optimize import brentq
from scipy.stats import binom

from ngram import NgramError
from ngram.chain import Chain


def proportion(seen, trials):
    edges = [("a", "b", seen), ("a", "c", trials - seen), ("b", "a", 5), ("c", "a", 1e9)]
    return Chain.from_edges(edges)


@pytest.mark.parametrize(("seen", "trials"), [(0, 30), (1, 30), (6, 20), (39, 40)])
def test_one_proportion_gets_about_the_mid_p_interval(seen, trials):
    def bound(tail):
        return brentq(
            lambda p: binom.cdf(seen, trials, p) - binom.pmf(seen, trials, p) / 2 - tail, 0, 1
        )

    chain = proportion(seen, trials)
    found = chain.uncertainty(lambda c: c.transition("a", "b"), 0.9, seed=1, draws=3000)
    assert found == approx((bound(0.95) if seen else 0, bound(0.05)), abs=0.015)


@pytest.mark.parametrize("rare", [0.02, 0.3])
def test_coverage_from_a_short_walk(rare):
    truth = Chain([[0.7 - rare, 0.3, rare], [0.5, 0.5, 0], [0.4, 0.1, 0.5]])
    right, rng, covered = truth.hit(1, 2, within=4), np.random.default_rng(0), []
    for _ in range(100):
        fitted = Chain.fit([truth.simulate(60, 0, rng)], states=range(3))
        low, high = fitted.uncertainty(lambda c: c.hit(1, 2, within=4), 0.9, rng, draws=60)
        covered.append(low <= right <= high)
    assert 0.83 <= np.mean(covered) <= 0.99


def test_the_starts_are_uncertain_too_and_survive_saving(tmp_path):
    def ask(chain):
        return chain.uncertainty(lambda c: c.initial["a"], seed=1, draws=300)

    chain, path = Chain.fit([["a"], ["b"]], end="x", weights=[30, 70]), tmp_path / "chain.json"
    assert ask(chain) == approx((0.215, 0.395), abs=0.02)
    chain.save(path)
    assert ask(Chain.read(path)) == ask(chain)
    record = json.loads(path.read_text())
    del record["sequences"]  # as the earliest files are
    path.write_text(json.dumps(record))
    assert ask(Chain.read(path)) == (0.3, 0.3)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_every_draw_is_a_chain_with_the_same_end(order, epsilon):
    chain = Chain.fit([list("abab"), list("baa"), list("bb")], epsilon, order, "x")

    def checked(drawn):
        assert np.allclose(drawn.matrix.sum(axis=1), 1) and drawn.absorbing == chain.absorbing
        return drawn.passage(None, "x")

    low, high = chain.uncertainty(checked, seed=1, draws=50)
    assert low < chain.passage(None, "x") < high < math.inf


def test_bounds_have_the_shape_of_the_answer():
    chain = proportion(6, 20)
    low, high = chain.uncertainty(lambda c: c.stationary(), seed=1, draws=50)
    assert low["a"] < chain.stationary()["a"] < high["a"] and list(low) == ["a", "b", "c"]
    assert chain.uncertainty(lambda c: c.matrix.toarray(), draws=20)[0].shape == (3, 3)
    assert list(chain.uncertainty(lambda c: {"x": c.stay("a")}, draws=20)[1]) == ["x"]


def test_a_wait_for_what_was_never_seen_has_a_finite_lower_bound():
    low, high = proportion(0, 100).uncertainty(lambda c: c.passage("a", "b"), 0.9, seed=1)
    assert (low, high) == (approx(2 * 43, rel=0.15), math.inf)


def test_a_state_that_was_never_left_does_not_leak_in_the_long_run():
    edges = [("a", "won", 30), ("a", "lost", 70), ("won", "won", 9), ("lost", "lost", 9)]
    found = Chain.from_edges(edges).uncertainty(lambda c: c.hit("a", "won"), seed=1, draws=300)
    assert found == approx((0.215, 0.395), abs=0.02)


def test_an_unseen_step_is_found_among_many_states():
    chain = Chain.fit([list(range(50)) * 20])
    low, high = chain.uncertainty(lambda c: c.transition(7, 30), 0.9, seed=1, draws=400)
    assert (low, high) == (0, approx(1 - 0.1 ** (1 / 20), rel=0.2))


def test_refusals():
    with raises(NgramError, match="need counts"):
        Chain([[1]]).uncertainty(lambda c: 1)
    with raises(NgramError, match="must return a number"):
        proportion(1, 2).uncertainty(lambda c: c.states)
    with raises(NgramError, match="between 0 and 1"):
        proportion(1, 2).uncertainty(lambda c: 1, confidence=1)


def test_the_whole_matrix_can_be_asked_for():
    chain = proportion(30, 100)
    questions = lambda c: c.matrix, Chain.to_frame, lambda c: c.transition("a", "b")
    matrices, frames, numbers = (chain.uncertainty(each, seed=1, draws=50) for each in questions)
    assert [matrix[0, 1] for matrix in matrices] == approx(numbers)
    assert [frame.loc["a", "b"] for frame in frames] == approx(numbers)


@pytest.mark.parametrize("order", [1, 2])
def test_the_dead_stay_dead(order):
    lives = [list("aaaaaaab"), list("aaabbbbz"), list("abzzzzzz"), list("aaaaaaaa")]
    chain = Chain.fit(lives, order=order, end=False)
    dead = "z" if order == 1 else ("b", "z")
    assert chain.uncertainty(lambda c: c.hit(dead, ["a", "b"], 9), seed=1, draws=40) == (0, 0)
    if order == 1:
        assert (chain.interval("z", "a"), chain.intervals()["z", "z"]) == ((0, 0), (1, 1))


@pytest.mark.parametrize("sign", [1, -1])
def test_no_bound_passes_what_is_possible(sign):
    chain = Chain([[2, 1, 0], [1, 30, 1], [0, 0, 1]], list("abz"), counts=True)
    pay = {"a": sign, "b": sign}
    bounds = chain.uncertainty(lambda c: c.reward(pay, "b", 4), 0.999, seed=1, draws=400)
    assert all(1 <= sign * bound <= 5 for bound in bounds)
    low, high = chain.uncertainty(lambda c: c.trace({"a": 1000}, 9), 0.999, seed=1, draws=400)
    assert np.min(low) >= 0 and np.max(high) <= 1000 + 1e-9 and low[3, "b"] < high[3, "b"]
    assert chain.uncertainty(lambda c: c.passage("a", "z"), 0.999, seed=1, draws=400)[0] >= 1
