import math
import random
from collections import Counter
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx, raises
from scipy.stats import binomtest

from ngram import NgramError, train
from ngram.chain import Chain
from tests.chain.exact import assert_close

SENTENCES = [text.split() for text in ("i like dogs", "i like cats", "i love kangaroos")]


def test_the_three_sentences():
    smoothed = Chain.fit(SENTENCES, epsilon=0.1)
    assert smoothed.transition("i", "like") == approx(2.1 / 3.6)
    assert smoothed.initial["i"] == approx(3.1 / 3.6)
    plain = Chain.fit(SENTENCES)
    assert plain.transition("dogs", "i") == plain.hit("dogs", "i") == 0
    assert plain.terminal == ["cats", "dogs", "kangaroos"]


@pytest.mark.parametrize(
    ("order", "epsilon", "end"), list(product([1, 2, 3], [0, 0.5], [False, "z"]))
)
def test_against_counting_by_hand(order, epsilon, end):
    rng = random.Random(order)
    walks = [rng.choices("abc", k=rng.randint(0, 7)) for _ in range(12)]
    chain = Chain.fit(walks, epsilon, order, end)
    walks = [walk + [end] * order if end else walk for walk in walks if walk]
    runs = Counter(tuple(w[i : i + order + 1]) for w in walks for i in range(len(w) - order))
    starts = Counter(tuple(walk[:order]) for walk in walks if len(walk) >= order)
    ended, symbols = (end,) * order, "abcz" if end else "abc"

    def name(window):
        return window if order > 1 else window[0]

    windows = [state if order > 1 else (state,) for state in chain.states]
    assert set(windows) >= {run[1:] for run in runs} | set(starts)
    for window in windows:
        added = 0 if window == ended else epsilon
        total = sum(starts.values()) + epsilon * (len(windows) - bool(end))
        assert chain.initial[name(window)] == approx((starts[window] + added) / total)
        weights = {symbol: runs[(*window, symbol)] + epsilon for symbol in symbols}
        if window[-1] == end:
            weights = {end: 1}
        for symbol, weight in weights.items():
            if weight:
                step = chain.transition(name(window), name((*window[1:], symbol)))
                assert step == approx(weight / sum(weights.values()))
        assert (name(window) in chain.terminal) == (not any(weights.values()))


def test_a_higher_order_takes_plain_symbols_as_paths_and_targets():
    chain = Chain.fit(SENTENCES, order=2, end="stop")
    assert chain.prob(["i", "like", "dogs"]) == approx(1 / 3)
    assert chain.prob([("i", "like"), ("like", "dogs")]) == approx(1 / 3)
    assert chain.prob(["i", "love", "dogs"]) == 0
    assert chain.hit(None, "cats") == approx(1 / 3)
    assert chain.passage(("i", "like"), "stop") == approx(2)
    assert chain.absorbing == [("stop", "stop")]
    with raises(NgramError, match=r"no state \('i', 'cats'\)"):
        chain.hit(None, ("i", "cats"))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_arrays_fit_as_lists_do(dtype):
    table = np.random.default_rng(0).integers(3, 9, (20, 30)).astype(dtype)
    expected = Chain.fit(table.tolist())
    for form in table, list(table), (iter(row) for row in table):
        chain = Chain.fit(form)
        assert repr(chain.states) == "(3, 4, 5, 6, 7, 8)"
        assert (chain.matrix != expected.matrix).nnz == 0 and chain.initial == expected.initial


def test_many_scattered_numbers():
    ids = np.random.default_rng(0).integers(-(2**62), 2**62, 5000)
    chain = Chain.fit([np.tile(ids, 2)])
    assert chain.states == tuple(sorted(ids.tolist()))
    assert chain.simulate(5000, ids[0]) == ids.tolist()


def test_states_of_mixed_types_keep_the_order_they_came_in():
    assert Chain.fit([["b", 1, ("x", 2), "b"]]).states == ("b", 1, ("x", 2))


def test_an_end_that_the_data_already_has_is_not_added_again():
    chain = Chain.fit([["a", "exit"], ["a", "z"]], end="exit")
    assert chain.states == ("a", "z", "exit")
    assert_close(chain.counts.toarray(), [[0, 1, 1], [0, 0, 1], [0, 0, 0]])
    with raises(NgramError, match="goes on after 'exit'"):
        Chain.fit([["a", "exit", "a"]], end="exit")


def test_wilson_intervals_match_scipy():
    chain = Chain.fit(SENTENCES, epsilon=0.1)
    for target, seen in ("like", 2), ("dogs", 0):
        expected = binomtest(seen, 3).proportion_ci(0.9, method="wilson")
        assert chain.interval("i", target, 0.9) == approx(tuple(expected))
    assert chain.interval("dogs", "i") == (0, 1)
    assert chain.intervals()["i", "like"] == chain.interval("i", "like")
    with raises(NgramError, match="need counts"):
        chain.power(2).intervals()


@pytest.mark.parametrize("order", [0, 1, 2])
def test_the_criteria_find_the_true_order(order):
    rng, walk = random.Random(1), [0, 1]
    for _ in range(3000):
        walk.append(walk[-order] if order and rng.random() < 0.5 else rng.randrange(3))
    scores = Chain.orders([walk])
    assert min(scores, key=lambda score: score.bic).order == order
    assert min(scores, key=lambda score: score.aic).order == order


def test_the_criteria_by_hand():
    # The scored events are a, b, a, b. After a come a, b, b, and after b comes a.
    free, first = Chain.orders([list("aabab")], max_order=1)
    assert free[:5] == approx((0, math.log(1 / 16), 1, 2 + math.log(256), math.log(4 * 256)))
    assert first[:3] == approx((1, math.log(4 / 27), 2))


@pytest.mark.parametrize(
    ("sequences", "options", "message"),
    [
        (["a", "b"], {}, r"\[sequence\]"),
        (np.arange(5), {}, r"\[sequence\]"),
        ("log.csv", {}, "read_sequences"),
        ([[], []], {}, "no events"),
        ([[1.0, math.nan]], {}, "NaN"),
        ([[["a"], ["b"]]], {}, "hashable"),
        (SENTENCES, {"epsilon": -1}, "epsilon must be"),
        (SENTENCES, {"order": 4}, "lower order"),
        (SENTENCES, {"end": True}, "must name a state"),
        ([range(1000)], {"order": 2, "epsilon": 1}, "1,000,000,000 transitions"),
    ],
)
def test_refusals(sequences, options, message):
    with raises(NgramError, match=message):
        Chain.fit(sequences, **options)


def test_a_symbol_among_the_first_of_a_sequence_is_reached():
    visits = [text.split() for text in ("home search", "home cart buy", "search home", "home")]
    chain = Chain.fit(visits, order=2, end="exit")
    assert chain.hit(None, "home") == chain.hit(None, "home", within=0) == 1
    assert chain.passage(None, "home") == 0
    assert chain.hit(None, "buy") == approx(0.25)
    assert chain.hit(("home", "cart"), "home") == 0  # from a given state, only what lies ahead
    with raises(NgramError, match="no step leads to 'i'"):
        Chain.fit(SENTENCES, order=2).hits("i")
    with raises(NgramError, match="Did you mean 'buy'"):
        chain.hits("buyy")


def test_words_are_targets_in_a_language_models_chain():
    chain = train(SENTENCES, order=3).chain()
    assert chain.hit(None, "like") == approx(2 / 3)
    assert chain.hit(None, ["cats", "kangaroos"]) == approx(2 / 3)
    assert chain.paths(None, "love") == [([("<s>",), ("<s>", "i"), ("i", "love")], approx(1 / 3))]
    with raises(NgramError, match="one start"):
        Chain.fit(SENTENCES, epsilon=0.1).paths(None, "dogs")


def test_a_set_is_no_sequence():
    with raises(NgramError, match="no order"):
        Chain.fit([{"a", "b"}])


def test_the_order_of_the_states():
    walks, grades = [["AA", "A", "D"], ["A", "AAA"]], ["AAA", "AA", "A", "B", "D"]
    for end in False, "D":
        chain = Chain.fit(walks, end=end, states=grades)
        assert chain.states == tuple(grades) and "B" in chain.terminal
        assert chain.transition("A", "AAA") == 0.5
    assert Chain.fit(walks, end="D", states=grades[:-1]).states == tuple(grades)
    assert Chain.fit(walks, order=2, end=False, states=grades).states[0] == ("AA", "A")
    with raises(NgramError, match="also hold 'AAA'"):
        Chain.fit(walks, states=grades[1:])


@pytest.mark.parametrize(("order", "epsilon", "end"), list(product([1, 2], [0, 0.5], [False, "z"])))
def test_a_weight_is_a_number_of_repeats(order, epsilon, end):
    walks, weights = ["abca", "", "b", "cab", "xy", "aab"], [3, 2, 4, 1, 0, 2]
    weighed = Chain.fit(map(list, walks), epsilon, order, end, weights=weights)
    copies = [list(walk) for walk, times in zip(walks, weights, strict=True) for _ in range(times)]
    repeated = Chain.fit(copies, epsilon, order, end)
    assert (weighed.states, weighed.initial) == (repeated.states, repeated.initial)
    assert (weighed.counts != repeated.counts).nnz == (weighed.matrix != repeated.matrix).nnz == 0


@pytest.mark.parametrize("weights", [[1], [1, -1, 1], [1, math.nan, 1], "abc"])
def test_bad_weights(weights):
    with raises(NgramError, match="3 numbers of 0 or more"):
        Chain.fit(SENTENCES, weights=weights)


VISITS = [["home", "cart", "buy"], ["home"], ["home"], ["home", "cart"]]


@pytest.mark.parametrize(
    "ask", [Chain.fit, Chain.orders, lambda s: Chain.homogeneity({0: s, 1: s})]
)
def test_how_sequences_ended_is_asked_whatever_their_source(ask):
    frame = pd.DataFrame([(i, page) for i, visit in enumerate(VISITS) for page in visit])
    for sequences in VISITS, frame.groupby(0)[1].apply(list), np.array([[0, 1, 2], [0, 1, 1]]):
        with raises(NgramError, match=r"end='exit'.*end=False"):
            ask(sequences)


def test_the_end_is_not_asked_where_it_makes_no_difference():
    assert Chain.fit(VISITS, end="exit").hit(None, "buy") == approx(0.25)
    assert Chain.fit([["home", "buy"], ["home", "leave"]]).hit(None, "buy") == 0.5
    assert Chain.fit([list("aab" * 4), list("aba" * 4)]).absorbing == []
    for sequences, options in (
        ([list("aba")], {"weights": [9]}),
        ([["a", "b"], ["c"]], {"order": 2}),
    ):
        with raises(NgramError, match="end=False"):
            Chain.fit(sequences, **options)


def test_a_smoothed_chain_asks_before_it_sends_everyone_to_buy(tmp_path):
    visits = [["home", "buy"], ["home", "leave"]]
    Chain.fit(visits, epsilon=0.01).save(tmp_path / "shop.json")
    shop = Chain.read(tmp_path / "shop.json")
    for chain in shop, shop.without("leave"), shop.merged({"leave": "home"}), shop**2:
        for ask in chain.hits, chain.passages, chain.limit, chain.visits, partial(chain.hit, None):
            with raises(NgramError, match=r"end='exit'.*end=False"):
                ask("buy")
    for ask in shop.trace, shop.plot, shop.fundamental, partial(shop.distribution, steps=2):
        with raises(NgramError, match=r"end='exit'.*end=False"):
            ask()
    assert shop.distribution("home")["buy"] == approx(1.01 / 2.03)
    assert Chain.fit(visits, 0.01, end="exit").hit(None, "buy") == approx(0.5, abs=0.02)
    assert Chain.fit(visits, 0.01, end=False).hit(None, "buy") == 1
