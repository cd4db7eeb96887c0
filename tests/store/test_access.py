"""The searches of a row, against reading all of it."""

import random

import ngram
from ngram.store.access import ABSENT, find, find_from


def test_both_searches_agree_with_a_scan():
    rng = random.Random(1)
    words = [f"w{i}" for i in range(40)]
    sentences = [rng.choices(words, range(1, 41), k=rng.randint(1, 9)) for _ in range(200)]
    trie = ngram.train(sentences, 2)._contents.tables.trie
    for row in range(trie.row_count):
        entries = range(trie.first[row], trie.first[row + 1])
        for word in range(trie.width):
            later = [entry for entry in entries if trie.words[entry] >= word]
            same = [entry for entry in later if trie.words[entry] == word]
            assert find_from(trie, row, word) == min(later, default=ABSENT)
            assert find(trie, row, word) == min(same, default=ABSENT)
