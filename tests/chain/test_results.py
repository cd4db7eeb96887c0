"""Whole tables, what-if chains, and how answers print and reach pandas."""

import json
import pickle
import random
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pytest import approx, raises

from ngram import NgramError, example
from ngram.chain import Chain, attribute
from tests.chain import exact
from tests.chain.exact import assert_close

WALK = Chain.from_edges([(i, i + s, 1) for i in (1, 2, 3) for s in (-1, 1)], states=range(5))
MARKET = Chain.read(example("market.csv"))


@pytest.mark.parametrize("seed", range(40))
def test_tables_against_exact_fractions(seed):
    matrix = exact.random_matrix(seed, connected=seed % 4 == 0)
    chain, states = Chain(np.array(matrix, float)), range(len(matrix))
    assert_close(np.array(chain.passage_times()).T, [exact.passages(matrix, [j]) for j in states])
    steps = [exact.step(matrix, [7 * (i == 0) for i in states], n) for n in range(4)]
    assert_close(chain.trace({0: 7}, 3), steps)
    if passing := chain.transient:
        visits = [exact.visits(matrix, i) for i in passing]
        assert_close(chain.fundamental(), [[row[j] for j in passing] for row in visits])
        held = [row if i in passing else [i == j for j in states] for i, row in enumerate(matrix)]
        hits = [exact.hits(held, [j]) for j in chain.recurrent]
        assert_close(chain.absorption(), [[column[i] for column in hits] for i in passing])


def test_the_drunkards_walk():
    assert np.array(WALK.fundamental()) == approx(np.array([[3, 2, 1], [2, 4, 2], [1, 2, 3]]) / 2)
    table = WALK.absorption()
    assert (table.rows, table.columns, table[1, 4], table[0][1]) == ((1, 2, 3), (0, 4), 0.25, 0.75)
    assert WALK.passage_times()[1, 4] == np.inf


def test_the_fundamental_matrix_of_an_irreducible_chain_gives_its_passage_times():
    z, shares = np.array(MARKET.fundamental()), np.array(MARKET.stationary())
    assert (z.diagonal() - z) / shares == approx(np.array(MARKET.passage_times()))
    with raises(NgramError, match="none is absorbed"):
        MARKET.absorption()


def test_a_table_has_a_limit():
    ring = Chain.fit([np.arange(3001) % 3000])
    for ask in ring.fundamental, ring.absorption, ring.passage_times, lambda: ring.trace(0, 2000):
        with raises(NgramError, match="5,000,000 numbers"):
            ask()
    assert str(ring.trace(0, 70)).splitlines()[-1] == "and 11 more" and str(ring) == repr(ring)


def test_pandas_keeps_the_labels():
    times = MARKET.passage_times()
    by_hand = pd.DataFrame({state: MARKET.passages(state) for state in MARKET.states})
    for frame in pd.DataFrame(times), times.to_frame(), by_hand:
        assert list(frame.index) == list(frame.columns) == list(MARKET.states)
        assert frame.loc["Bear", "Bull"] == approx(MARKET.passage("Bear", "Bull"))
    assert pd.Series(MARKET.stationary())["Bull"] == approx(0.625)
    credit = attribute(example("journeys.csv"))
    assert pd.DataFrame(credit).T.equals(credit.to_frame())


def test_results_can_be_kept_but_not_changed():
    shares = MARKET.stationary()
    for result in shares, WALK.absorption(), attribute(example("journeys.csv")):
        again = pickle.loads(pickle.dumps(result))
        assert again == result and str(again) == str(result)
    assert json.loads(json.dumps(shares)) == shares
    with raises(TypeError, match="read-only"):
        shares["Bull"] = 1


def test_printing(monkeypatch):
    monkeypatch.setattr(Chain, "_repr_svg_", lambda chain: None)
    chain = Chain([[0.5, 0.5], [0.25, 0.75]], ["<b>&", "r\x1b"])
    assert str(chain) == "from \\ to  <b>&  r\\x1b\n<b>&       0.5   0.5\nr\\x1b      0.25  0.75"
    assert str(chain.stationary()).split()[:4] == ["state", "probability", "<b>&", "0.333333"]
    for result in chain, chain.stationary(), chain.passage_times(), chain.describe():
        page = ElementTree.fromstring(f"<p>{result._repr_html_()}</p>")
        assert "<b>&" in [cell.text for cell in page.iter("th")]


def test_a_changed_step_rescales_the_rest_of_its_row():
    chain = MARKET.changed({("Bear", "Bull"): 0.32, ("Bull", "Bull"): 0.5, ("Bull", "Bear"): 0.5})
    assert_close(chain.matrix.toarray(), [[0.5, 0.5, 0], [0.32, 0.64, 0.04], [0.25, 0.25, 0.5]])
    assert MARKET.transition("Bear", "Bull") == 0.15 and (MARKET**2).states == chain.states
    smoothed = Chain.fit([list("abcab")], epsilon=1)
    assert_close(
        smoothed.changed({("a", "a"): 0.6}).matrix.toarray()[:2],
        [[0.6, 0.3, 0.1], [0.25, 0.25, 0.5]],
    )
    assert WALK.changed({(0, 0): 1}).absorbing == [0]
    for steps, message in [
        ({(1, 0): 0.7, (1, 2): 0.7}, "sum to 1.4"),
        ({(0, 1): 0.5}, "add one for the rest"),
        ({(1, 9): 0.5}, "no state 9"),
        ({1: 0.5}, "each step"),
    ]:
        with raises(NgramError, match=message):
            WALK.changed(steps)


def test_dropping_a_state():
    chain = Chain.fit([list("abxab"), list("xaab"), list("bab")], end=False).without("x")
    assert chain.states == ("a", "b") and chain.initial == {"a": 0.5, "b": 0.5}
    assert chain.counts.toarray().tolist() == [[1, 4], [1, 0]] and chain.transition("b", "a") == 1
    assert WALK.without([0, 2]).terminal == [1, 4]
    assert Chain.fit([list("abxab")], order=2).without("x").states == (("a", "b"),)


@pytest.mark.parametrize("order", [1, 2])
def test_merging_states_is_fitting_with_them_merged(order):
    rng, names = random.Random(order), {"A+": "A", "A-": "A", "C": "low"}
    walks = [rng.choices(["A", "A+", "A-", "B", "C"], k=rng.randint(2, 9)) for _ in range(9)]
    found = Chain.fit(walks, order=order, end="x").merged(names)
    expected = Chain.fit([[names.get(s, s) for s in walk] for walk in walks], order=order, end="x")
    assert found.intervals() == expected.intervals() and found.initial == approx(
        dict(expected.initial)
    )
    assert all(
        found.distribution(s) == approx(dict(expected.distribution(s))) for s in found.states
    )


def test_merging_without_counts():
    assert MARKET.merged({"Stagnant": "Bear"}).stationary() == approx(
        {"Bull": 0.625, "Bear": 0.375}
    )
    matrix = [[0.5, 0.25, 0.25, 0], [0, 0.5, 0, 0.5], [0, 0, 1, 0], [0, 0, 0, 1]]
    chain = Chain(matrix, list("abyz"))
    assert chain.merged({"y": "z"}).absorbing == ["z"]
    with raises(NgramError, match="weights"):
        chain.merged({"b": "a"})
    assert chain.merged({"b": "a"}, {"a": 3, "b": 1}).transition("a", "z") == 0.125
    assert Chain(matrix, list("abyz"), "a").merged({"b": "a"}).hit("a", "z") == approx(0.5)


def test_a_rate_of_discount():
    pay = {"Bull": 1, "Bear": 1, "Stagnant": 1}
    assert MARKET.reward(pay, "Bull", rate=0.04) == approx(26)
    with raises(NgramError, match=r"rate=0.04.*rate=24"):
        MARKET.reward(pay, "Bull", discount=0.04)
    with raises(NgramError, match="not both"):
        MARKET.reward(pay, "Bull", discount=0.9, rate=0.04)
