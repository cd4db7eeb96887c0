import math
from itertools import combinations

import numpy as np
import pandas as pd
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
    monkeypatch.setattr("ngram.chain.hypotheses.SHUFFLES", (50, 50))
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


def as_pairs(table):
    return {g: [["a", "x"]] * row[0] + [["a", "y"]] * row[1] for g, row in enumerate(table)}


def as_walks(table):
    return {
        g: [[state for pair in pairs for state in pair]] for g, pairs in as_pairs(table).items()
    }


@pytest.mark.parametrize("groups", [as_pairs, as_walks])
def test_sparse_tables_get_their_exact_p_value(groups):
    assert Chain.homogeneity(groups([[3, 0], [0, 3]])).p_value == approx(0.1, abs=0.015)
    assert Chain.homogeneity(groups([[3, 1], [1, 3]])).p_value == approx(34 / 70, abs=0.05)
    assert 0 < Chain.homogeneity(groups([[5, 0], [0, 5000]])).p_value < 1e-12


def person(rng, length, mean=0.5):
    switches = rng.random(length) < rng.beta(4 * mean, 4 - 4 * mean)
    return (np.cumsum(switches) % 2).tolist()


def test_the_p_value_is_that_of_all_ways_to_divide_the_sequences():
    rng = np.random.default_rng(3)
    people = [person(rng, 30) for _ in range(8)]

    def test(first):
        groups = {k: [p for i, p in enumerate(people) if (i in first) == k] for k in (True, False)}
        return Chain.homogeneity(groups)

    found = test(range(4))
    ways = [test({0, *rest}).statistic for rest in combinations(range(1, 8), 3)]
    assert found.p_value == approx(np.mean(np.array(ways) >= found.statistic - 1e-9), rel=0.15)


@pytest.mark.parametrize("sizes", [((15, 60), (15, 60)), ((6, 400), (60, 12))])
def test_people_who_differ_do_not_make_groups_differ(sizes, monkeypatch):
    monkeypatch.setattr("ngram.chain.hypotheses.SHUFFLES", (99, 99))
    rng = np.random.default_rng(0)

    def p_value(means):
        groups = [
            [person(rng, steps, m) for _ in range(n)]
            for (n, steps), m in zip(sizes, means, strict=True)
        ]
        return Chain.homogeneity(dict(enumerate(groups)), end=False).p_value

    assert 0.03 < np.mean([p_value((0.5, 0.5)) < 0.1 for _ in range(100)]) < 0.2
    assert p_value((0.1, 0.9)) < 0.02


def test_a_person_is_one_unit_and_is_compared_with_themselves():
    rng = np.random.default_rng(0)

    def p_value(rows):
        frame = pd.DataFrame(rows, columns=["id", "t", "group", "state"])
        return Chain.homogeneity(read_groups(frame, "group", gap=1), end=False).p_value

    # Two people a group, with many visits each.
    means = enumerate([0.1, 0.15, 0.85, 0.9])
    visits = [(i, v, person(rng, 20, mean)) for i, mean in means for v in range(9)]
    rows = [(i, 99 * v + t, i // 2, s) for i, v, walk in visits for t, s in enumerate(walk)]
    assert p_value(rows) == approx(1 / 3, abs=0.05)
    # One switches often and is seen mostly before; the other seldom, and mostly after.
    walks = [np.cumsum(rng.random(400) < chance) % 2 for chance in (0.8, 0.2)]
    rows = [(i, t, t > 350 - 300 * i, s) for i in (0, 1) for t, s in enumerate(walks[i])]
    assert p_value(rows) > 0.05
    assert (
        p_value(
            [(i, t, i == (t < 200), s) for i, t, _, s in rows]
            + [(0, 400 + t, True, 0) for t in range(200)]
        )
        < 0.001
    )


def test_groups_with_weights(tmp_path):
    path = tmp_path / "paths.csv"
    path.write_text("path,site,n\na > x,old,3\na > y,new,3\n")
    groups = read_groups(path, "site", weight="n")
    assert groups == {"old": [["a", "x"]] * 3, "new": [["a", "y"]] * 3}
    assert Chain.homogeneity(groups).p_value == approx(0.1, abs=0.015)
