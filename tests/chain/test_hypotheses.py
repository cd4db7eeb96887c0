import math

import numpy as np
import pytest
from pytest import approx, raises
from scipy.stats import chi2, chi2_contingency

from ngram import NgramError, example
from ngram.chain import Chain, read_groups

STICKY = Chain([[0.6, 0.3, 0.1], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5]], initial=[1, 1, 1])


def g_statistic(table):
    return chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic


def test_an_order_is_tested_against_the_one_below():
    walk = STICKY.simulate(3000, seed=1)
    triples = np.zeros((3, 3, 3))
    np.add.at(triples, (walk[1:-1], walk[:-2], walk[2:]), 1)
    scores = Chain.orders([walk], 2)
    assert math.isnan(scores[0].p_value) and scores[1].p_value < 1e-100
    assert scores[2].p_value == approx(chi2.sf(sum(map(g_statistic, triples)), 12))
    assert [score.events for score in scores] == [2999, 2999, 2998]
    assert [score.parameters for score in scores] == [2, 6, 18]


def test_short_sequences_lose_no_events():
    rng = np.random.default_rng(0)
    walks = [STICKY.simulate(length, seed=rng) for length in rng.choice([2, 2, 2, 3, 4], 400)]
    scores = Chain.orders(walks, max_order=5, end=False)
    assert [score.events for score in scores[1:]] == [
        sum(max(0, len(walk) - order) for walk in walks) for order in (1, 2, 3)
    ]
    assert min(scores, key=lambda score: score.bic).order == 1
    fitted = Chain.fit(walks, end=False)
    assert scores[1].loglikelihood == approx(fitted.counts.data @ np.log(fitted.matrix.data))


def test_sparse_tables_do_not_find_an_order_that_is_not_there(monkeypatch):
    monkeypatch.setattr("ngram.chain.hypotheses._SHUFFLES", (50, 50))
    rng = np.random.default_rng(0)
    # The textbook distribution rejects in most of these.
    values = [Chain.orders([rng.integers(8, size=900)], 2)[2].p_value for _ in range(60)]
    assert np.mean(np.array(values) < 0.1) < 0.22 and 0.35 < np.median(values) < 0.65


def test_groups_against_scipy():
    groups = {seed: [STICKY.simulate(500, seed=seed)] for seed in range(3)}
    counts = np.array([Chain.fit(walks).counts.toarray() for walks in groups.values()])
    statistic = sum(g_statistic(counts[:, state]) for state in range(3))
    assert Chain.homogeneity(groups)[:4] == approx((chi2.sf(statistic, 12), statistic, 12, 1497))


def test_rain_follows_rain_more_in_winter():
    test = Chain.homogeneity(read_groups(example("rain.csv"), by="season"))
    assert test.p_value < 0.01 and test.events == 729
    most = test.differences[0]
    assert most[:2] == ("rain", "rain") and max(most.chances, key=most.chances.get) == "Dec-Feb"


def test_a_step_belongs_to_the_group_that_it_leaves(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("id,t,plan,state\nu,1,free,a\nu,2,paid,b\nu,3,paid,a\nv,1,free,b\n")
    groups = read_groups(path, by="plan")
    assert groups == {"free": [["a", "b"], ["b"]], "paid": [["b", "a"]]}
    assert [Chain.homogeneity(groups, end=end).events for end in (False, "exit")] == [2, 4]
    with raises(NgramError, match="end=False"):
        Chain.homogeneity(groups)
    with raises(NgramError, match="needs dates"):
        read_groups(path, by="month")


@pytest.mark.parametrize(
    "groups", [{"a": [[1, 2]]}, [[[1, 2]], [[2, 1]]], {"a": [[1, 2]], "b": [[1]]}]
)
def test_two_groups_are_needed(groups):
    with raises(NgramError, match="two"):
        Chain.homogeneity(groups)
