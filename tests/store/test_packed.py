"""The compact layout's parts, against the arrays that they stand for."""

import numpy as np
import pytest

import ngram
from ngram.runtime.workspace import Workspace
from ngram.store.packed.integers import MAX_WIDTH, PackedIntegers, k_means, pack
from ngram.store.trie import Damaged
from tests.arpa_oracle import imported, random_arpa
from tests.oracle import random_corpus
from tests.store.scanning import assert_searches_agree

SHAPES = {
    "zeros": lambda rng, n: np.zeros(n, np.int64),
    "even": lambda rng, n: rng.integers(1 << rng.integers(1, MAX_WIDTH + 1), size=n),
    "mostly one": lambda rng, n: rng.zipf(2.5, n),
    "rising": lambda rng, n: rng.geometric(0.01, n).cumsum() + (1 << 40),
    "steps": lambda rng, n: (rng.random(n) < 0.1).cumsum() * 1000,
    "extremes": lambda rng, n: rng.choice([0, 1, (1 << MAX_WIDTH) - 1], n),
}


def packed(values):
    return pack(values.__getitem__, len(values), Workspace(1))


@pytest.mark.parametrize("shape", SHAPES)
def test_integers_come_back(shape):
    rng = np.random.default_rng(1)
    for size in 1, 63, 64, 65, *rng.integers(1, 700, 30):
        column = packed(values := SHAPES[shape](rng, size))
        assert column[:].tolist() == values.tolist()
        places = rng.integers(-size, size, 20)
        assert column[places].tolist() == values[places].tolist()
        assert column[-1] == values[-1]
        with pytest.raises(IndexError):
            column[size]


@pytest.mark.parametrize(("shape", "bits"), [("zeros", 0.3), ("mostly one", 3), ("steps", 3.5)])
def test_a_few_large_numbers_do_not_widen_the_rest(shape, bits):
    values = SHAPES[shape](np.random.default_rng(1), 64_000)
    assert 8 * len(packed(values).data) < bits * len(values)


def test_data_of_another_length_is_refused():
    data = packed(np.arange(200) ** 3).data
    for other, size in (data[:-1], 200), (np.append(data, data[:1]), 200), (data, 1), (data, 2**60):
        with pytest.raises(Damaged):
            PackedIntegers.of(other, size)


def test_clusters_beat_equal_steps_and_equal_shares():
    values = np.sort(-np.random.default_rng(1).gamma(2, 1.5, 5_000))
    groups, means = k_means(values, np.ones(len(values)), 32)

    def error(groups):
        sizes = np.maximum(np.bincount(groups), 1)
        return ((values - (np.bincount(groups, values) / sizes)[groups]) ** 2).sum()

    assert len(means) <= 32
    assert ((values - means[groups]) ** 2).sum() == pytest.approx(error(groups))
    assert error(groups) < error(np.arange(len(values)) * 32 // len(values))
    assert error(groups) < error(np.digitize(values, np.linspace(values[0], 0, 33)[1:]))


def test_clusters_keep_signs_zero_and_minus_infinity():
    values = np.array([-np.inf, -230, *np.linspace(-3, -1e-9, 50), 0, 1e-9, 0.5, 230])
    groups, means = k_means(values, np.ones(len(values)), 8)
    assert np.sign(means[groups]).tolist() == np.sign(values).tolist()
    assert means[groups][[0, 1, -1]].tolist() == [-np.inf, -230, 230]


def assert_same_trie(model):
    compact = model.compact()._contents
    full, trie = model._contents.tables.trie, compact.tables.trie
    entries = np.arange(full.size)
    assert trie.words_of(entries)[1:].tolist() == full.words[1:].tolist()
    assert trie.links_of(entries).tolist() == full.links.tolist()
    assert trie.rows_of(entries[1:]).tolist() == full.rows_of(entries[1:]).tolist()
    for ours, theirs in zip(compact.full_tables(1).trie, full, strict=True):
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())
    assert_searches_agree(trie, full, range(0, full.row_count, 3))
    return trie


@pytest.mark.parametrize("order", [1, 2, 3, 5, 9, 64])
def test_a_counted_trie_is_read_from_ranks(order):
    corpus = [*random_corpus(order, sentences=60), list("ab" * 35)]
    assert assert_same_trie(ngram.train(corpus, order)).has_suffixes


def test_orders_that_lack_a_suffix_keep_their_words(tmp_path):
    patterns = set()
    for seed in range(24):
        text = random_arpa(seed, 3 + seed % 3, "ab", keep=[0.05, 0.35, 0.97, 0.995][seed % 4])
        trie = assert_same_trie(imported(tmp_path, text)[0])
        patterns.add(tuple(trie.is_ranked[3:5]))
    assert patterns >= {(False, False), (False, True), (True, False), (True, True)}
