import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ngram import NgramError, example
from ngram.chain import Chain
from tests.chain.exact import assert_close

AB = ["a", "b"]


@pytest.mark.parametrize(
    "form", [list, np.array, sparse.coo_array, sparse.csc_matrix, sparse.dok_array]
)
def test_a_row_near_one_is_normalised(form):
    given = form([[0.33, 0.33, 0.33], [0.5, 0.51, 0], [0, 0, 1.0]])
    chain = Chain(given)
    assert chain.states == (0, 1, 2)
    assert_close(chain.matrix.toarray(), [[1 / 3] * 3, [50 / 101, 51 / 101, 0], [0, 0, 1]])


def test_pandas_labels_are_followed():
    chain = Chain(pd.DataFrame([[0.75, 0.25], [1, 0]], index=["a", "b"], columns=["b", "a"]))
    assert chain.transition("a", "b") == 0.75
    assert_close(chain.distribution(pd.Series({"b": 2, "a": 4})), [1, 5])


def test_a_stored_zero_is_no_transition_and_the_callers_matrix_is_left_alone():
    given = sparse.csr_array(([0.995, 0.0, 1.0], [0, 1, 1], [0, 2, 3]))
    assert Chain(given).absorbing == [0, 1]
    assert given.data.tolist() == [0.995, 0, 1]


@pytest.mark.parametrize(
    ("matrix", "states", "message"),
    [
        ([[1, 0], [0.5, 0.48]], AB, "row 'b' sums to 0.98"),
        ([[0.9, 0.5], [0.1, 0.5]], AB, "row 'a' sums to 1.4.*transposed"),
        ([[90, 10], [50, 50]], AB, "row 'a'.*percent"),
        ([[9, 1], [2, 2]], AB, "row 'a'.*counts"),
        ([[1, 0], [0, 0]], AB, "row 'b' sums to 0.*never left"),
        ([[1, 0], [1.5, -0.5]], AB, "row 'b' has the negative -0.5"),
        ([[1, 0], [math.nan, 1]], AB, "row 'b' has NaN"),
        ([[1, 0], [None, 1]], AB, "row 'b' has NaN"),
        ([[1, 0], [0, 1]], ["a", "a"], "rows 1, 2 are all named 'a'"),
        ([[1, 0], [0, 1]], ["a"], "2 rows but 1 states"),
        ([[1, 0], [0, 1]], {"a", "b"}, "in the order of the rows"),
        ([[1, 0], [1]], AB, "all of one length"),
        ([[1, 0]], AB, r"shape \(1, 2\)"),
        ([], None, "shape"),
        ("market.csv", None, "Chain.read"),
    ],
)
def test_a_bad_matrix(matrix, states, message):
    with pytest.raises(NgramError, match=message):
        Chain(matrix, states)


def test_edges_are_counts_or_probabilities():
    counted = Chain.from_edges([("a", "b", 1), ("a", "c", 2), ("a", "b", 5)])
    assert (counted.transition("a", "b"), counted.terminal) == (0.75, ["b", "c"])
    assert Chain.from_edges([("a", "b", 0.5), ("a", "a", 1.5)], counts=True).stay("a") == 4
    with pytest.raises(NgramError, match=r"row 'a' sums to 0\.5"):
        Chain.from_edges([("a", "b", 0.5)])
    with pytest.raises(NgramError, match="from 'a' to 'b' is given twice"):
        Chain.from_edges([("a", "b", 0.5), ("a", "b", 0.5)])
    with pytest.raises(NgramError, match="negative"):
        Chain.from_edges([("a", "b", 3), ("a", "b", -1)])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda c: c.stay("bul"), "no state 'bul'. Did you mean 'Bull'"),
        (lambda c: c.stationary()["Baer"], "Did you mean 'Bear'"),
        (lambda c: c.hit("Bear", [7]), "The states are 'Bull', 'Bear', 'Stagnant'"),
        (lambda c: c.hit("Bear", []), "empty"),
        (lambda c: c.distribution([1, 0]), "3 numbers"),
        (lambda c: c.distribution({"Bull": -1}), "none negative"),
        (lambda c: c.distribution("Bull", 1.5), "steps must be a whole number"),
        (lambda c: c.prob("Bull"), "a list of states"),
        (lambda c: c.prob([]), "too short"),
        (lambda c: c.simulate(5, "Bull", seed=-1), "seed must be"),
        (lambda c: Chain(c.matrix, initial=[0.5, 0.2, 0]), "sums to 0.7"),
    ],
)
def test_a_bad_question(ask, message):
    with pytest.raises(NgramError, match=message):
        ask(Chain.read(example("market.csv")))
