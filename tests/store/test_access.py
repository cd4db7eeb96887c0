"""The searches of a row, against reading all of it."""

import random

import ngram
from tests.store.scanning import assert_searches_agree


def test_both_searches_agree_with_a_scan():
    rng = random.Random(1)
    words = [f"w{i}" for i in range(40)]
    sentences = [rng.choices(words, range(1, 41), k=rng.randint(1, 9)) for _ in range(200)]
    trie = ngram.train(sentences, 2)._contents.tables.trie
    assert_searches_agree(trie, trie, range(trie.row_count))
