"""Worked examples, and what each question means at the edges."""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from pytest import approx, raises

from ngram import NgramError, example
from ngram.chain import Chain
from tests.chain.exact import assert_close

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())
CYCLE = Chain([[0, 1, 0], [0, 0, 1], [1, 0, 0]], ["a", "b", "c"])


@pytest.fixture
def market():
    return Chain.read(example("market.csv"))


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(case):
    args, expected = dict(case["args"]), case["expected"]
    chain = Chain(case["matrix"], case["states"], args.pop("initial", None))
    answer = getattr(chain, case["question"].replace("path", "prob"))(*args.values())
    assert_close(answer, list(expected.values()) if isinstance(expected, dict) else expected)


def test_the_sample_files(market):
    weather = Chain.read(example("weather.csv"))
    assert weather.prob(["sunny", "sunny", "cloudy", "sunny"]) == approx(0.0084)
    assert_close(market.distribution("Bear", 3), [0.3575, 0.56825, 0.07425])
    fleet = {"Working": 75, "Broken1": 20, "Broken2": 5}
    machines = Chain.read(example("machines.csv"))
    assert_close(machines.distribution(fleet, 4), [88.9655, 8.9055, 1.779, 0.35])
    insurance = Chain.read(example("insurance.csv"))
    assert insurance.power(2).transition("Standard", "Standard") == approx(0.52)
    assert insurance.avoid("Standard", "Substandard", 5) == approx(0.44428)
    assert insurance.avoid("Standard", ["Preferred", "Substandard"], 5) == approx(0.07776)
    assert Chain.read(example("health.csv")).stay("sick") == approx(5)


def test_a_million_steps_have_a_finite_log_probability():
    weather = Chain.read(example("weather.csv"))
    expected = math.log(0.1) + 500_000 * math.log(0.7) + 500_000 * math.log(0.4)
    assert weather.logprob(["sunny", "cloudy"] * 500_000 + ["sunny"]) == approx(expected, 1e-12)


def test_without_an_initial_distribution_a_path_starts_where_it_starts(market):
    assert market.initial is None
    assert market.prob(["Bull", "Bear"]) == approx(0.075)
    with raises(NgramError, match="give a start, such as start='Bull'"):
        market.distribution(steps=2)


@pytest.mark.parametrize("steps", [10**9, 10**30])
def test_very_many_steps(market, steps):
    assert_close(market.distribution("Bear", steps), [0.625, 0.3125, 0.0625], 1e-13)
    assert_close(market.power(steps).matrix.toarray(), [[0.625, 0.3125, 0.0625]] * 3, 1e-13)
    assert CYCLE.distribution("a", steps)["b"] == 1


def test_a_rare_step_adds_up_over_many():
    chain = Chain([[1, 1e-17], [0, 1]])
    assert chain.hit(0, 1, within=10**17) == approx(1 - math.exp(-1), 1e-9)
    assert chain.avoid(0, 1, 10**19) == approx(math.exp(-100), rel=1e-9, abs=0)
    assert chain.stay(0) == approx(1e17)
    assert chain.absorbing == [1]


def test_avoid_ignores_step_zero_and_hit_counts_it(market):
    assert market.hit("Bull", "Bull", within=0) == 1
    assert market.avoid("Bull", "Bull", 0) == 1
    assert market.avoid("Bull", "Bull", 1) == approx(0.1)
    assert market.passage("Bull", "Bull") == 0


def test_a_periodic_chain_has_an_average_but_a_limit_only_from_an_even_start():
    assert CYCLE.period() == 3
    with raises(NgramError, match=r"period 3.*average=True"):
        CYCLE.limit("a")
    assert_close(CYCLE.limit("a", average=True), [1 / 3] * 3)
    assert_close(CYCLE.limit([2, 2, 2]), [2, 2, 2])


def test_a_cycle_entered_in_both_phases_settles():
    edges = [("s", "a", 1), ("s", "wait", 1), ("wait", "a", 1), ("a", "b", 1), ("b", "a", 1)]
    chain = Chain.from_edges(edges)
    assert dict(chain.limit("s")) == approx({"s": 0, "wait": 0, "a": 0.5, "b": 0.5})
    with raises(NgramError, match="oscillating"):
        chain.limit("wait")


def test_several_closed_classes():
    chain = Chain([[1, 0, 0], [0.25, 0, 0.75], [0, 0, 1]])
    with raises(NgramError, match=r"2 closed classes.*`stationaries`"):
        chain.stationary()
    assert_close(np.array(chain.stationaries()), [[1, 0, 0], [0, 0, 1]])
    assert (chain.absorbing, chain.transient, chain.period(1)) == ([0, 2], [1], 0)


def test_a_walk_ends_in_a_terminal_state():
    chain = Chain.fit([["a", "b", "z"], ["a", "y"]])
    assert (chain.terminal, chain.absorbing, chain.recurrent) == (["y", "z"], [], [])
    assert chain.prob(["a", "y", "y"]) == 0
    assert chain.logprob(["a", "y", "y"]) == -math.inf
    for ends in chain.distribution(steps=9), chain.distribution(steps=10**9), chain.limit():
        assert_close(ends, [0, 0, 0.5, 0.5])
    assert_close(chain.visits(), [1, 0.5, 0.5, 0.5])
    assert chain.simulate(9, "b") == ["b", "z"]
    assert chain.power(3).terminal == (chain @ chain).terminal == ["y", "z"]
    assert chain.power(3).transition("a", "y") == 0.5
    assert (chain.stay("y"), chain.passage("a", "y"), chain.avoid("a", "y", 9)) == (
        1,
        math.inf,
        0.5,
    )
    with raises(NgramError, match=r"'y', 'z'.*epsilon"):
        chain.stationary()


def test_composing_matches_states_by_name():
    first = Chain([[0.5, 0.5], [0, 1]], ["a", "b"])
    second = Chain([[0, 1], [0.25, 0.75]], ["b", "a"])
    assert_close((first @ second).matrix.toarray(), [[0.875, 0.125], [1, 0]])
    with raises(NgramError, match="only one has 'c'"):
        first @ CYCLE


def test_entropy_rate():
    assert Chain([[0.5, 0.5], [1, 0]]).entropy_rate(base=2) == approx(2 / 3)
    rare = 1e-20
    sticky = Chain([[1, rare], [rare, 1]])
    assert_close(sticky.entropy_rate(), rare * (1 - math.log(rare)))


def test_simulation_follows_the_matrix_and_the_seed(market):
    walk = market.simulate(200_000, "Bear", seed=1)
    assert (len(walk), walk[0]) == (200_000, "Bear")
    assert walk == market.simulate(200_000, "Bear", seed=1) != market.simulate(200_000, "Bear", 2)
    fitted = Chain.fit([walk])
    for (source, target), (low, high) in fitted.intervals(0.9999).items():
        assert low < market.transition(source, target) < high


def test_a_result_is_a_mapping_and_a_vector(market):
    shares = market.stationary()
    assert repr(shares) == "{'Bull': 0.625, 'Bear': 0.3125, 'Stagnant': 0.0625}"
    assert shares.top(1) == [("Bull", approx(0.625))]
    assert "Ox" not in shares and shares.get("Ox") is None
    np.asarray(shares)[:] = 0
    market.matrix.data[:] = 0
    assert_close(market.distribution(shares), [0.625, 0.3125, 0.0625])
    assert pickle.loads(pickle.dumps(market)).stationary() == shares


def test_metropolis_has_the_wanted_distribution():
    weights = {"a": 1e-200, "b": 3, "c": 0, "d": 1}
    proposal = np.random.default_rng(0).dirichlet(np.ones(4), 4)
    chain = Chain.metropolis(weights, proposal)
    assert_close(chain.stationary(), [0.25e-200, 0.75, 0, 0.25])
    assert chain.transition("b", "d") == approx(min(proposal[1, 3], proposal[3, 1] / 3))
    with raises(NgramError, match="a step back"):
        Chain.metropolis([1, 2, 3], CYCLE)


def test_a_terminal_state_pays_once_and_counts_give_totals():
    chain = Chain.from_edges([("a", "a", 1), ("a", "z", 1)])
    pay = {"a": -1, "z": 10}
    assert chain.reward(pay, "a") == chain.reward(pay, "a", steps=10**9) == approx(8)
    assert chain.reward(pay, {"a": 100}, steps=2) == approx(100 * (-1.75 + 7.5))
    assert chain.reward(pay, "a", discount=0.5) == approx((-1 + 2.5) / 0.75)
    assert chain.reward(pay, "a", discount=0) == -1


def test_endless_gains_and_losses():
    assert CYCLE.reward({"a": 3, "b": -1}, "a") == math.inf
    assert CYCLE.reward({"a": 1, "b": -3}, "a") == -math.inf
    with raises(NgramError, match="cancel on average"):
        CYCLE.reward({"a": 1, "b": -1}, "a")


def test_rewards_and_arrivals_stay_sparse():
    ring = Chain.fit([np.arange(50_001) % 50_000], epsilon=1e-12)
    assert ring.reward({3: 1}, 0, discount=0.5) == approx(0.125)
    assert ring.reward({3: 1}, 0, steps=5) == approx(1)
    assert ring.arrivals(0, 3, 4) == approx([0, 0, 0, 1, 0], abs=1e-6)


def test_at_a_higher_order_a_symbol_pays_in_every_state_that_ends_in_it():
    assert Chain.fit([list("abcb")], order=2).reward({"b": 2}) == 4
